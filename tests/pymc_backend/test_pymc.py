"""The PyMC models, against enumeration and with PyMC's own functions."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import bayes_dgtm as dg
from bayes_dgtm.kernels.prior import unconstrain
from tests import oracle

# Interpreting a graph is far quicker than compiling it, for a handful of evaluations.
QUICK = {"mode": "FAST_COMPILE"}
DATA = oracle.threshold_data("gamma", 32, np.random.default_rng(0))
DATA["tau"] = DATA["tau"].round(1)
NORMAL = dict.fromkeys(("mean", "dispersion"), dg.Prior("Normal", mu=0, sigma=2))


def gamma_model(**changes):
    arguments = {"family": "gamma", "dispersion": "~ eta", "threshold": "tau", "delay": [1, 2]}
    return dg.DGTM("y ~ x", DATA, **arguments | changes)


def row_densities(beta, gamma, mean, dispersion):
    eta = beta[2 * mean] + beta[2 * mean + 1] * DATA["x"][2:]
    with np.errstate(all="ignore"):
        phi = np.exp(gamma[2 * dispersion] + gamma[2 * dispersion + 1] * eta)
        return np.nan_to_num(
            oracle.log_density("gamma", DATA["y"][2:], np.exp(eta), phi), nan=-np.inf
        )


def enumerated(theta, regimes, own):
    beta, gamma = np.split(theta, 2)
    splits = oracle.enumerate_splits([DATA["tau"][1:-1], DATA["tau"][:-2]], [5] * regimes, own)
    likelihood = logsumexp(
        [row_densities(beta, gamma, m, d).sum() + prior for *_, m, d, prior in splits]
    )
    return likelihood + stats.norm.logpdf(theta, 0, 2).sum()


@pytest.mark.parametrize(("regimes", "own"), [(2, False), (3, False), (2, True)])
def test_density_and_gradient_equal_enumeration(regimes, own):
    model = gamma_model(
        regimes=regimes, dispersion_threshold="own" if own else "shared", priors=NORMAL
    ).to_pymc()
    theta = np.random.default_rng(1).normal(0, 0.4, 4 * regimes)
    point = dict(zip(("beta", "gamma"), np.split(theta, 2), strict=True))
    assert model.compile_logp(**QUICK)(point) == pytest.approx(
        enumerated(theta, regimes, own), abs=1e-9
    )
    steps = 1e-6 * np.eye(len(theta))
    expected = [
        (enumerated(theta + h, regimes, own) - enumerated(theta - h, regimes, own)) / 2e-6
        for h in steps
    ]
    assert_allclose(model.compile_dlogp(**QUICK)(point), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("far", [42.0, 900.0])
def test_a_row_that_overflows_in_the_other_regime(far):
    rng = np.random.default_rng(2)
    tau, x, y = np.arange(30.0), rng.normal(size=30), rng.gamma(3, 1 / 3, 30)
    x[20] = -far
    model = dg.DGTM(
        "y ~ 0 + x", {"y": y, "x": x, "tau": tau}, family="gamma", threshold="tau", priors=NORMAL
    ).to_pymc()

    def expected(theta):
        with np.errstate(all="ignore"):
            terms = [
                oracle.log_density(
                    "gamma", y, np.exp(theta[regime] * x), np.exp(theta[2 + regime])
                ).sum()
                + prior
                for _, _, regime, _, prior in oracle.enumerate_splits([tau], [5, 5])
            ]
        return logsumexp(np.nan_to_num(terms, nan=-np.inf)) + stats.norm.logpdf(theta, 0, 2).sum()

    theta = np.array([1.0, 0.0, -1.0, -1.0])
    point = {"beta": theta[:2], "gamma": theta[2:]}
    assert model.compile_logp(**QUICK)(point) == pytest.approx(expected(theta), abs=1e-9)
    gradient = [(expected(theta + h) - expected(theta - h)) / 2e-7 for h in 1e-7 * np.eye(4)]
    assert_allclose(model.compile_dlogp(**QUICK)(point), gradient, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "priors",
    [
        None,
        {
            "mean": {"x": {1: dg.Prior("HalfNormal", sigma=1), 2: dg.Prior("Laplace", mu=0, b=1)}},
            "dispersion": {"eta": dg.Prior("Uniform", lower=-2, upper=1)},
        },
    ],
    ids=["default", "bounded"],
)
def test_the_step_uses_the_models_density(priors):
    model = gamma_model(priors=priors)
    fit, summed = model.fit(random_seed=1, progressbar=False), model.to_pymc()
    log_density = summed.compile_logp(**QUICK)
    assert "lp" not in fit.idata.sample_stats
    splits = list(oracle.enumerate_splits([DATA["tau"][1:-1], DATA["tau"][:-2]], [5, 5]))
    for draw in range(0, 4000, 800):
        drawn = fit.parameters[draw]
        beta, gamma = np.split(drawn.coefficients, 2)
        terms = np.array(
            [row_densities(beta, gamma, m, d).sum() + prior for *_, m, d, prior in splits]
        )
        own = max(
            k
            for k, (index, r, *_) in enumerate(splits)
            if index + 1 == drawn.delay and r <= drawn.thresholds
        )
        free = np.empty(len(drawn.coefficients))
        assert unconstrain(fit.model.prior.arrays(), drawn.coefficients, free)
        values = np.split(free, 2)
        point = {
            variable.name: value for variable, value in zip(summed.value_vars, values, strict=True)
        }
        joint = log_density(point) + terms[own] - logsumexp(terms)
        assert fit.idata.sample_stats["joint_lp"].to_numpy().ravel()[draw] == pytest.approx(
            joint, abs=1e-8
        )


@pytest.fixture(scope="module")
def fit():
    return gamma_model().fit(random_seed=1, progressbar=False)


@pytest.mark.parametrize("changes", [{}, {"regimes": 3}, {"dispersion_threshold": "own"}], ids=str)
def test_the_explicit_model_accepts_our_draws(changes):
    fit = gamma_model(**changes).fit(random_seed=1, progressbar=False)
    few, explicit = fit.idata.isel(draw=slice(5)), fit.model.to_pymc(marginalize=False)
    found = pm.compute_log_likelihood(
        few, model=explicit, extend_inferencedata=False, progressbar=False, compile_kwargs=QUICK
    )
    for draw in range(5):
        drawn = fit.parameters[draw]
        tau = DATA["tau"][2 - drawn.delay : -drawn.delay]
        regimes = (np.searchsorted(r, tau) for r in (drawn.thresholds, drawn.dispersion_thresholds))
        assert_allclose(
            found["y"][0, draw], row_densities(*np.split(drawn.coefficients, 2), *regimes)
        )
    assert np.isfinite(explicit.compile_logp(**QUICK)(explicit.initial_point()))


def test_posterior_prediction_has_a_right_and_a_loud_wrong_route(fit):
    explicit = fit.model.to_pymc(marginalize=False)
    y = pm.sample_posterior_predictive(
        fit.idata, explicit, random_seed=1, progressbar=False
    ).posterior_predictive["y"]
    drawn = fit.parameters
    upper = np.array([DATA["tau"][1:-1], DATA["tau"][:-2]])[drawn.delay - 1] > drawn.thresholds
    b0, b1, g0, g1 = (
        np.take_along_axis(drawn.coefficients, k + 2 * upper, 1) for k in (0, 1, 4, 5)
    )
    eta = b0 + b1 * DATA["x"][2:]
    uniform = oracle.distribution("gamma", np.exp(eta), np.exp(g0 + g1 * eta)).cdf(
        y.to_numpy().reshape(4000, -1)
    )
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 0.001
    with pytest.raises(ValueError, match="marginalize=False"):
        pm.sample_posterior_predictive(fit.idata, fit.model.to_pymc(), progressbar=False)


@pytest.mark.parametrize("marginalize", [True, False])
def test_prior_prediction_and_graph(marginalize):
    model = gamma_model(delay_weights=[3, 1])
    built = model.to_pymc(marginalize)
    drawn = pm.sample_prior_predictive(1000, built, random_seed=1)
    y = drawn.prior_predictive["y"]
    assert y.shape == (1, 1000, 30)
    assert np.isfinite(y).all()
    assert (y > 0).all()
    assert drawn.prior["beta"].sel(mean_term="1: x").std() == pytest.approx(
        model.prior.priors[1].student[1] * (7 / 5) ** 0.5, rel=0.1
    )
    if not marginalize:
        assert (drawn.prior["delay"] == 1).mean() == pytest.approx(0.75, abs=0.05)
    assert ("delay" in pm.model_to_graphviz(built).source) != marginalize


def test_stock_sampling_agrees_with_ours(fit):
    built, ours = fit.model.to_pymc(), fit.coefficients().loc["mean"]
    options = {"model": built, "chains": 2, "cores": 1, "random_seed": 1, "quiet": True}
    for idata in (
        pm.sample(400, tune=300, **options),
        pm.sample(step=fit.model.step(built), **options),
    ):
        assert (
            np.abs(idata.posterior["beta"].mean(("chain", "draw")).to_numpy() - ours["mean"])
            < 0.4 * ours["sd"]
        ).all()


def test_the_building_block_in_a_hierarchical_model():
    rng, slopes = np.random.default_rng(3), [0.3, 0.5]
    series = []
    for slope in slopes:
        tau, x = rng.random(60), rng.normal(size=60)
        series.append((2.0 * (np.roll(tau, 1) > 0.5) + slope * x + rng.normal(0, 0.3, 60), tau, x))
    with pm.Model() as model:
        slope = pm.Normal("slope", pm.Normal("centre"), 0.3, shape=2)
        level, zeta = pm.Normal("level", 0, 2, shape=2), pm.Normal("zeta", -2, 1)
        for k, (y, tau, x) in enumerate(series):
            eta = [level[j] + slope[k] * x for j in (0, 1)]
            dg.threshold_likelihood(f"y{k}", y, tau, eta, [zeta, zeta], delay=[1, 2], trim=0.15)
    point = {"centre": 0.4, "slope": np.array(slopes), "level": np.array([0.0, 2.0]), "zeta": 0.0}
    idata = az.from_dict(
        {
            "posterior": {
                name: np.tile(value, (1, 1000, 1)).reshape(1, 1000, *np.shape(value))
                for name, value in point.items()
            }
        }
    )
    y, tau, x = series[1]
    splits = list(oracle.enumerate_splits([tau[1:-1], tau[:-2]], [9, 9]))
    means = np.array([2.0 * regime + 0.5 * x[2:] for _, _, regime, *_ in splits])
    rows, prior = stats.norm.logpdf(y[2:], means), np.array([split[-1] for split in splits])
    joint = rows.sum(axis=1) + prior
    weight = np.exp(joint - logsumexp(joint))

    assert model.compile_logp([model["y1"]], **QUICK)(point) == pytest.approx(logsumexp(joint))
    pointwise = dg.pointwise_log_likelihood(idata, model)["y1"]
    assert_allclose(pointwise[0, 0], logsumexp(joint) - logsumexp(joint[:, None] - rows, axis=0))
    assert pointwise["y1_time"].to_numpy().tolist() == list(range(2, 60))
    found = dg.recover_thresholds(idata, model, random_seed=1)
    assert (found["y1_delay"] == 1).all()
    below = np.array([r[0] < 0.5 for _, r, *_ in splits])
    limit = tau[1:-1][tau[1:-1] >= 0.5].min()
    assert (found["y1_threshold"] < limit).mean() == pytest.approx(weight @ below, abs=0.06)
    predicted = dg.posterior_predictive(idata, model, random_seed=1)["y1"]
    assert_allclose(predicted.mean(("chain", "draw")), weight @ means, atol=0.2)


def test_the_block_takes_masks_tensors_and_nested_models():
    y, tau = np.random.default_rng(0).normal(size=(2, 40))
    masked, missing = (np.where(np.arange(40) == 7, fill, y) for fill in (-999, np.nan))
    with pm.Model() as model:
        level = pm.Normal("level", shape=2)
        with pm.Model("a"):
            a = dg.threshold_likelihood("y", np.ma.masked_equal(masked, -999), tau, level, [0, 0])
        with pm.Model("b"):
            b = dg.threshold_likelihood("y", missing, tau, [level[0], level[1]], [0, 0])
        with pm.Model("c"):
            dg.threshold_likelihood("y", y[:30], tau[:30], level, [0, 0])
        for eta, cause in ((level[0], "for each regime"), ([y[1:], y[1:]], "hold 40 values")):
            with pytest.raises(dg.ModelError, match=cause):
                dg.threshold_likelihood("z", y, tau, eta, [0, 0])
    first, second = (model.compile_logp([rv], **QUICK)({"level": [0.1, 0.3]}) for rv in (a, b))
    assert first == second
    with pytest.raises(dg.ModelError, match="lacks level"):
        dg.recover_thresholds(az.from_dict({"posterior": {"other": np.zeros((1, 4))}}), model)
