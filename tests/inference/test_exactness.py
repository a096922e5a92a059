"""The sampler against posteriors that were worked out another way."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp

import bayes_dgtm as dg
from tests import oracle

DRAWS = {"draws": 5000, "random_seed": 1, "progressbar": False}


def check_splits(fit, keys, log_evidence):
    """Compare the probability of each (delay, thresholds) with the share of the draws."""
    design, expected = fit.model.design, np.exp(log_evidence - logsumexp(log_evidence))
    drawn = design.splits.locate(fit.parameters.ordering, fit.parameters.all_thresholds)
    found = [
        keys.index((d, *r))
        for d, r in zip(design.splits.delay_of(drawn), design.splits.thresholds(drawn), strict=True)
    ]
    shares = np.bincount(found, minlength=len(keys)) / len(found)
    assert (
        np.abs(shares - expected) < 4.5 * np.sqrt(expected / fit.convergence.ess.min()) + 2e-4
    ).all()
    return expected


def check_moments(fit, mean, square, positions=slice(None)):
    table, sd = fit.coefficients().iloc[positions], np.sqrt(square - mean**2)
    assert (np.abs(table["mean"] - mean) < 4.5 * sd / np.sqrt(table["ess_bulk"])).all()
    assert (np.abs(table["sd"] / sd - 1) < 4.5 / np.sqrt(table["ess_tail"])).all()


PRIORS = {
    "normal": (dg.Prior("Normal", mu=0.2, sigma=1), stats.norm(0.2, 1)),
    "laplace": (dg.Prior("Laplace", mu=0, b=0.3), stats.laplace(0, 0.3)),
    "positive": (dg.Prior("HalfNormal", sigma=1), stats.halfnorm()),
    "between": (dg.Prior("Uniform", lower=-0.5, upper=0.5), stats.uniform(-0.5, 1)),
}


@pytest.mark.parametrize(
    ("regimes", "prior"),
    [(2, "normal"), (3, "normal"), (2, "laplace"), (2, "positive"), (2, "between")],
)
def test_gaussian_posterior_by_quadrature(regimes, prior):
    rng = np.random.default_rng(3)
    tau = rng.integers(12, size=32).astype(float)
    y = 0.8 * (np.roll(tau, 1) > 5) + rng.normal(size=32)
    priors = {"mean": PRIORS[prior][0], "dispersion": dg.Prior("Normal", mu=0, sigma=1)}
    fit = dg.DGTM(
        "y ~ 1", {"y": y, "tau": tau}, threshold="tau", delay=[1, 2], regimes=regimes, priors=priors
    ).fit(**DRAWS)

    # Midpoints of cells whose edges include the priors' bounds.
    grid = np.array(np.meshgrid(np.arange(-4, 4, 0.025) + 0.0125, np.arange(-4, 4, 0.1))).reshape(
        2, -1
    )
    log_cell = PRIORS[prior][1].logpdf(grid[0]) + stats.norm.logpdf(grid[1]) + np.log(0.025 * 0.1)
    densities = stats.norm.logpdf(y[2:, None], grid[0], np.exp(grid[1] / 2))
    keys, evidence, moments = [], [], []
    for index, thresholds, regime, _, log_prior in oracle.enumerate_splits(
        [tau[1:-1], tau[:-2]], [5] * regimes
    ):
        joint = (regime == np.arange(regimes)[:, None]) @ densities + log_cell
        totals = logsumexp(joint, axis=1)
        keys.append((index + 1, *thresholds))
        evidence.append(totals.sum() + log_prior)
        moments.append([(grid**power @ np.exp(joint.T - totals)).ravel() for power in (1, 2)])
    check_moments(fit, *np.tensordot(check_splits(fit, keys, np.array(evidence)), moments, 1))


def test_gamma_with_eta_by_importance_sampling():
    rng, rows = np.random.default_rng(4), 80
    tau, x = rng.integers(5, size=rows + 2).astype(float), rng.normal(size=rows + 2)
    eta = 0.3 + 0.6 * x + 0.25 * (np.roll(tau, 1) > 1)
    y = oracle.draw("gamma", np.exp(eta), np.exp(-1 - 0.6 * eta), rng)
    priors = dict.fromkeys(("mean", "dispersion"), dg.Prior("Normal", mu=0, sigma=1))
    model = dg.DGTM(
        "y ~ x",
        {"y": y, "x": x, "tau": tau},
        family="gamma",
        dispersion="~ eta",
        threshold="tau",
        delay=[1, 2],
        priors=priors,
    )
    fit = model.fit(**DRAWS)

    def integrate(chosen):
        def log_joint(theta):
            eta = theta[..., :1] + theta[..., 1:2] * x[2:][chosen]
            density = oracle.log_density(
                "gamma", y[2:][chosen], np.exp(eta), np.exp(theta[..., 2:3] + theta[..., 3:] * eta)
            )
            return density.sum(axis=-1) + stats.norm.logpdf(theta).sum(axis=-1)

        best = optimize.minimize(lambda theta: -log_joint(theta), np.zeros(4))
        proposal = stats.multivariate_t(best.x, 1.5 * best.hess_inv, df=5, seed=rng)
        theta = proposal.rvs(40_000)
        with np.errstate(all="ignore"):
            log_weight = np.nan_to_num(log_joint(theta), nan=-np.inf) - proposal.logpdf(theta)
        weight = np.exp(log_weight - logsumexp(log_weight))
        assert 1 / np.sum(weight**2) > 10_000
        return logsumexp(log_weight), np.array([weight @ theta, weight @ theta**2]).reshape(2, 2, 2)

    keys, evidence, moments = [], [], []
    for index, thresholds, regime, _, log_prior in oracle.enumerate_splits(
        [tau[1:-1], tau[:-2]], [12, 12]
    ):
        (lower, below), (upper, above) = integrate(regime == 0), integrate(regime == 1)
        keys.append((index + 1, *thresholds))
        evidence.append(lower + upper + log_prior)
        moments.append(np.concatenate([below, above], axis=2).reshape(2, -1))
    check_moments(fit, *np.tensordot(check_splits(fit, keys, np.array(evidence)), moments, 1))


@pytest.mark.parametrize(("seed", "regimes"), [(2, 1), (5, 1), (6, 2)])
def test_both_signs_of_lambda_by_quadrature(seed, regimes):
    rng = np.random.default_rng(seed)
    x, side = rng.normal(1, 1, 150 * regimes), np.arange(150 * regimes) % regimes
    y = rng.normal(size=len(x)) * np.exp(0.4 * (x - 1))  # x moves the dispersion but not the mean
    priors = {"mean": dg.Prior("Normal", sigma=1), "dispersion": dg.Prior("Normal", sigma=10)}
    rule = {"threshold": "side", "delay": 0} if regimes == 2 else {}
    fit = dg.DGTM(
        "y ~ x",
        {"y": y, "x": x, "side": side},
        dispersion="~ eta",
        regimes=regimes,
        priors=priors,
        **rule,
    ).fit(**DRAWS)

    for j in range(regimes):
        # With log φ = a + b (x - 1), λ = b / slope; the mean's intercept stays on a grid too.
        own_x, own_y = x[side == j], y[side == j]
        axes = (
            np.linspace(-0.6, 0.6, 25),
            np.linspace(-0.4, 0.4, 160),
            np.linspace(-0.6, 0.6, 17),
            np.linspace(0.2, 1.4, 25),
        )
        level, slope, a, b = np.meshgrid(*axes, indexing="ij", sparse=True)
        weight = np.exp(-a[..., None] - b[..., None] * (own_x - 1))
        yy, y1, yx, w1, wx, xx = (
            weight @ v for v in (own_y**2, own_y, own_y * own_x, own_x**0, own_x, own_x**2)
        )
        rss = (
            yy
            - 2 * level * y1
            - 2 * slope * yx
            + level**2 * w1
            + 2 * level * slope * wx
            + slope**2 * xx
        )
        lam = b / slope
        prior = level**2 + slope**2 + (lam**2 + (a - b - lam * level) ** 2) / 100
        joint = -0.5 * (rss + 150 * a + b * np.sum(own_x - 1) + prior) - np.log(np.abs(slope))
        expected = np.exp(logsumexp(joint[:, 80:]) - logsumexp(joint))
        found = np.mean(fit.parameters.coefficients[:, 2 * regimes + 2 * j + 1] > 0)
        assert found == pytest.approx(expected, abs=0.03)


def test_own_dispersion_threshold_by_quadrature():
    rng = np.random.default_rng(5)
    tau = rng.integers(5, size=40).astype(float)
    y = 0.7 * (tau > 1) + rng.normal(size=40) * np.where(tau > 2, 1.5, 1)
    priors = dict.fromkeys(("mean", "dispersion"), dg.Prior("Normal", mu=0, sigma=1))
    fit = dg.DGTM(
        "y ~ 1",
        {"y": y, "tau": tau},
        threshold="tau",
        delay=0,
        dispersion_threshold="own",
        priors=priors,
    ).fit(**DRAWS)

    zeta = np.array(np.meshgrid(*[np.arange(-4, 4, 0.1)] * 2)).reshape(2, -1)
    keys, evidence, moments = [], [], []
    for _, thresholds, mean, dispersion, log_prior in oracle.enumerate_splits(
        [tau], [6, 6], own=True
    ):
        weight, member = np.exp(-zeta[dispersion]), mean == np.arange(2)[:, None]
        precision, pull = 1 + member @ weight, (member * y) @ weight  # the means are conjugate
        joint = -0.5 * (
            zeta[dispersion].sum(0)
            + y**2 @ weight
            + (np.log(precision) - pull**2 / precision + zeta**2).sum(0)
        )
        posterior, centre = np.exp(joint - logsumexp(joint)), pull / precision
        keys.append((0, *thresholds))
        evidence.append(logsumexp(joint) + log_prior)
        moments.append(
            [
                np.vstack([centre, zeta]) @ posterior,
                np.vstack([centre**2 + 1 / precision, zeta**2]) @ posterior,
            ]
        )
    check_moments(fit, *np.tensordot(check_splits(fit, keys, np.array(evidence)), moments, 1))


def gaussian_evidence(y, x, beta_mean, beta_sd, zeta_prior):
    """Integrate a regression's coefficients exactly, and its log variance on a grid."""
    zeta = np.log(np.var(y - x @ np.linalg.lstsq(x, y)[0])) + np.linspace(-2, 2, 161)
    residual, (u, singular, _) = y - x @ beta_mean, np.linalg.svd(x * beta_sd, full_matrices=False)
    along, variance = u.T @ residual, np.exp(zeta)[:, None] + singular**2
    across = (residual @ residual - along @ along) / np.exp(zeta) + (len(y) - len(along)) * zeta
    return logsumexp(
        stats.norm.logpdf(zeta, *zeta_prior)
        - 0.5 * (across + (along**2 / variance + np.log(variance)).sum(axis=1))
    )


@pytest.mark.parametrize(
    ("formula", "name", "delays"),
    [
        ("sqrt(sunspots) ~ lag(sqrt(sunspots), [1, 2, 3])", "sunspots", range(1, 9)),
        ("log10(lynx) ~ lag(log10(lynx), [1, 2])", "lynx", range(1, 5)),
    ],
)
def test_delay_probabilities_against_each_delays_evidence(formula, name, delays):
    model = dg.DGTM(formula, dg.load_data(name), delay=delays, trim=0.15, default_priors="normal")
    fit, y, x = model.fit(**DRAWS), model.design.y, model.design.mean[0].matrix
    x = x @ model.prior.centring.to_reported[: x.shape[1], : x.shape[1]]
    normals = [prior.student[:2] for prior in model.prior.priors]
    beta_mean, beta_sd = np.array(normals[: x.shape[1]]).T
    keys, evidence = [], []
    tau = [model.sample.response.values[model.sample.rows - delay] for delay in delays]
    for index, thresholds, regime, _, log_prior in oracle.enumerate_splits(
        tau, [np.ceil(0.15 * len(y))] * 2
    ):
        keys.append((delays[index], *thresholds))
        parts = (
            gaussian_evidence(y[regime == j], x[regime == j], beta_mean, beta_sd, normals[-1])
            for j in (0, 1)
        )
        evidence.append(sum(parts) + log_prior)
    expected = check_splits(fit, keys, np.array(evidence))
    by_delay = np.bincount([key[0] for key in keys], expected)[1:]
    assert np.abs(fit.delay_probabilities() - by_delay).max() < 0.015


def test_a_bounded_slope_far_from_the_origin():
    """On the free scale, this posterior is a thin bent ridge."""
    x = 1950.0 + np.arange(100)
    y = 0.005 * (x - 2000) + np.random.default_rng(0).normal(size=100)
    mean = {"Intercept": dg.Prior("Normal", mu=0, sigma=1000), "x": dg.Prior("HalfNormal", sigma=1)}
    priors = {"mean": mean, "dispersion": dg.Prior("Normal", mu=0, sigma=1)}
    fit = dg.DGTM("y ~ x", {"x": x, "y": y}, regimes=1, priors=priors).fit(**DRAWS)
    level, slope, zeta = np.meshgrid(
        np.linspace(-0.6, 0.8, 50), (np.arange(150) + 0.5) / 5000, np.linspace(-1, 1, 40)
    )
    squares = ((y - level[..., None] - slope[..., None] * (x - 2000)) ** 2).sum(axis=-1)
    log_density = -0.5 * (100 * zeta + squares * np.exp(-zeta) + zeta**2 + slope**2)
    weight = np.exp(log_density - 0.5 * ((level - 2000 * slope) / 1000) ** 2 - log_density.max())
    drawn = fit.parameters.coefficients[:, 1]
    assert fit.convergence.ess.min() > 4000
    for cut in (0.001, 0.005, 0.01):
        assert (drawn < cut).mean() == pytest.approx(
            weight[slope < cut].sum() / weight.sum(), abs=0.02
        )


def test_the_default_priors_and_trim_by_quadrature():
    rng = np.random.default_rng(0)
    tau = rng.permutation(150).astype(float)
    y = rng.normal(size=150) + 1.3 * (tau > 137)
    model = dg.DGTM("y ~ 1", {"y": y, "tau": tau}, threshold="tau")
    level, zeta = np.meshgrid(np.linspace(-3, 4, 280), np.linspace(-5, 4, 180))
    prior = stats.t.logpdf(level, 7, y.mean(), 2 * y.std()) + stats.norm.logpdf(
        zeta, np.log(y.var()), 3
    )
    rows = stats.norm.logpdf(y[tau.argsort(), None, None], level, np.exp(zeta / 2)).cumsum(axis=0)
    sizes = np.arange(8, 143)  # two coefficients, one of them a dispersion's
    evidence = sum(
        logsumexp(part + prior, axis=(1, 2))
        for part in (rows[sizes - 1], rows[-1] - rows[sizes - 1])
    )
    weights = np.minimum(np.minimum(sizes, 150 - sizes) / 23, 1)
    expected = check_splits(
        model.fit(**DRAWS), [(0, size - 1) for size in sizes], evidence + np.log(weights)
    )
    assert 0.2 < expected[weights < 1].sum() < 0.999
