"""What `fit` promises: convergence by default, reproducibility, and a clean stop."""

import signal
import threading
import warnings

import arviz as az
import numpy as np
import pytest
from numba.core import serialize
from numpy.testing import assert_allclose, assert_array_equal

import bayes_dgtm as dg
from bayes_dgtm.pymc_backend.step import ThresholdStep
from tests import oracle

pytestmark = pytest.mark.filterwarnings("error::bayes_dgtm.ConvergenceWarning")
RIVER = {"family": "gamma", "dispersion": "~ eta", "threshold": "temp", "delay": [0, 1, 2]}
REAL = {
    "lynx": ("log10(lynx) ~ lag(log10(lynx), [1, 2])", "lynx", {}),
    "sunspots": (
        "sqrt(sunspots) ~ lag(sqrt(sunspots), [1, 2])",
        "sunspots",
        {"delay": range(1, 9)},
    ),
    "jokulsa": ("flow_jok ~ lag(log(flow_jok), [1, 2]) + lag(prec, 1) + temp", "river", RIVER),
    "vatnsdalsa": (
        "flow_vat ~ lag(log(flow_vat), [1, 2])",
        "river",
        {"family": "gamma", "delay": [1, 2, 3, 4]},
    ),
    "airquality": ("ozone ~ temp + wind", "airquality", RIVER),
    "polio": ("cases ~ lag(log1p(cases), [1, 2])", "polio", {"family": "negative_binomial"}),
}


def build(name):
    formula, data, arguments = REAL[name]
    return dg.DGTM(formula, dg.load_data(data), **arguments)


def fit(model, **options):
    return model.fit(**{"random_seed": 1, "progressbar": False} | options)


def assert_converged(found, ess=1000):
    table = found.coefficients()
    assert table["r_hat"].max() < 1.01
    assert table["ess_bulk"].min() > ess


@pytest.mark.parametrize("name", REAL)
def test_chains_agree_on_real_data(name):
    found = fit(build(name))
    assert_converged(found)
    delay = found.idata.posterior["delay"]
    for value, probability in found.delay_probabilities().items():
        assert np.abs((delay == value).mean("draw") - probability).max() < 0.07


def without_a_threshold(name, rows, seed):
    data = oracle.threshold_data(name, rows, np.random.default_rng(seed), gap=0)
    return dg.DGTM("y ~ x", data, family=name, dispersion="~ z", threshold="tau", delay=[1, 2, 3])


@pytest.mark.parametrize("rows", [100, 400])
@pytest.mark.parametrize("name", ["gaussian", "gamma"])
def test_converges_without_a_threshold(name, rows):
    assert_converged(fit(without_a_threshold(name, rows, seed=rows)))


@pytest.mark.parametrize("name", ["gaussian", "gamma"])
def test_the_summary_says_when_there_is_no_threshold(name):
    # About 6% of such series show one by chance; 8 or more of 40 has probability 0.002.
    with warnings.catch_warnings(action="ignore", category=dg.ConvergenceWarning):
        fits = [fit(without_a_threshold(name, 400, seed), draws=250) for seed in range(40)]
    assert sum("do not locate the threshold" not in str(one.summary()) for one in fits) < 8


@pytest.mark.parametrize(
    ("formula", "name", "arguments"),
    [
        ("y ~ lag(y, [1, 2])", "sim_setar_800.csv", {}),
        (
            "y ~ lag(log(y), [1, 2])",
            "sim_gamma_800.csv",
            {"family": "gamma", "dispersion": "~ lag(log(y), 1)"},
        ),
    ],
)
def test_every_chain_finds_the_true_delay(formula, name, arguments):
    found = fit(
        dg.DGTM(formula, oracle.read(name), delay=[1, 2, 3], **arguments), chains=20, draws=400
    )
    assert (found.idata.posterior["delay"] == 2).all()


def recovered(found, truth):
    table = found.coefficients()
    assert_converged(found, 400)
    assert (np.abs(table["mean"] - truth) < 4 * table["sd"]).all()
    assert found.delay_probabilities()[1] > 0.99


@pytest.mark.parametrize("name", oracle.FAMILIES)
def test_recovers_the_truth_in_every_family(name):
    data = oracle.threshold_data(name, 300, np.random.default_rng(1))
    found = fit(
        dg.DGTM("y ~ x", data, threshold="tau", delay=[1, 2], **oracle.family_arguments(name))
    )
    recovered(found, [1, 0.4, 0, -0.4, -1.1, -1.9][: len(found.coefficients())])
    assert found.threshold_modes()["median"][0] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("cuts", [(0.3, 0.7), (0.2, 0.4, 0.6, 0.8)])
def test_recovers_several_regimes(cuts):
    data = oracle.threshold_data("gaussian", 500, np.random.default_rng(2), cuts)
    found = fit(
        dg.DGTM("y ~ x", data, threshold="tau", delay=[1, 2], regimes=len(cuts) + 1, trim=0.1)
    )
    regimes = range(len(cuts) + 1)
    recovered(
        found,
        [v for j in regimes for v in [(1, 0.4), (0, -0.4)][j % 2]]
        + [(-1.1, -1.9)[j % 2] for j in regimes],
    )
    assert_allclose(found.idata.posterior["threshold"].median(("chain", "draw")), cuts, atol=0.03)


def test_recovers_shared_terms_a_formula_for_each_regime_and_a_bounded_prior():
    data = oracle.threshold_data("gaussian", 400, np.random.default_rng(3))
    data["y"] += 0.3 * data["z"]
    priors = {"mean": {"z": dg.Prior("HalfNormal", sigma=1)}}
    model = dg.DGTM(
        ["y ~ x + z", "y ~ 0 + z + x"],
        data,
        threshold="tau",
        delay=[1, 2],
        shared={"mean": ["z"]},
        priors=priors,
    )
    found = fit(model)
    assert list(found.coefficients().loc["mean"].index) == [
        (1, "Intercept"),
        (1, "x"),
        (2, "x"),
        ("shared", "z"),
    ]
    recovered(found, [1, 0.4, -0.4, 0.3, -1.1, -1.9])


def test_recovers_the_dispersions_own_threshold():
    rng = np.random.default_rng(4)
    tau = rng.random(500)
    y = 2.0 * (np.roll(tau, 1) > 0.7) + rng.normal(size=500) * np.where(
        np.roll(tau, 1) > 0.3, np.exp(-1), 1
    )
    found = fit(
        dg.DGTM(
            "y ~ 1", {"y": y, "tau": tau}, threshold="tau", delay=[1, 2], dispersion_threshold="own"
        )
    )
    recovered(found, [0, 2, 0, -2])
    assert_allclose(found.threshold_modes()["median"], [0.7, 0.3], atol=0.03)
    assert found.regime_probabilities("dispersion")[1].mean() == pytest.approx(0.3, abs=0.07)


def test_units_and_origins_change_nothing():
    river = dg.load_data("river")[:400]
    moved = river.assign(flow_jok=river["flow_jok"] * 1e6, prec=river["prec"] - 43_000)
    for family, mean in (("gamma", "lag(log(flow_jok), 1)"), ("gaussian", "lag(flow_jok, 1)")):
        arguments = RIVER | {"family": family, "dispersion": "~ prec"}
        plain, other = (
            fit(dg.DGTM(f"flow_jok ~ {mean} + prec", data, **arguments)) for data in (river, moved)
        )
        assert_converged(other)
        assert (
            np.abs(plain.regime_probabilities() - other.regime_probabilities()).max().max() < 0.06
        )
        before, after = (f.coefficients().xs(mean, level="term") for f in (plain, other))
        assert (np.abs(before["mean"] - after["mean"]) < 0.15 * before["sd"]).all()


def test_a_seed_gives_the_same_distinct_chains_on_any_number_of_cores():
    model = build("lynx")
    one, three, other = fit(model, cores=1), fit(model, cores=3), fit(model, random_seed=2)
    assert one.idata.posterior.to_dataset().equals(three.idata.posterior.to_dataset())
    assert not np.isin(one.parameters.coefficients, other.parameters.coefficients).any()
    first, *others = one.idata.posterior["beta"].to_numpy()
    assert not np.isin(first, others).any()


def test_diagnostics_are_arvizs():
    found = fit(build("polio"), draws=1001)
    posterior = found.idata.posterior
    columns = ["ess_bulk", "ess_tail", "r_hat"]
    expected = az.summary(posterior, ["beta", "gamma"], round_to="none")
    assert_allclose(found.coefficients()[columns], expected[columns])
    assert found.convergence.table["ess_bulk"]["delay"] == pytest.approx(
        az.ess(posterior)["delay"].item()
    )


def test_too_few_draws_get_a_warning_with_advice():
    with pytest.warns(dg.ConvergenceWarning, match="more `draws`"):
        found = fit(build("lynx"), draws=20)
    assert "may not have converged" in str(found.summary())


@pytest.mark.parametrize("after", [5, 500, 1500])
def test_ctrl_c_stops_everything(monkeypatch, after):
    step, calls, threads = ThresholdStep.step, [], threading.active_count()

    def interrupted(self, point):
        calls.append(None)
        if len(calls) == after:
            signal.raise_signal(signal.SIGINT)
        return step(self, point)

    monkeypatch.setattr(ThresholdStep, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(build("lynx"))
    assert len(calls) == after
    assert threading.active_count() <= threads + 1  # tqdm's monitor


def test_given_a_delay():
    whole = fit(build("lynx"))
    part = whole.given(delay=1)
    assert (part.idata.posterior["delay"] == 1).all()
    assert part.model.time.equals(whole.model.time)
    assert part.model.prior.priors == whole.model.prior.priors
    with pytest.raises(dg.ModelError, match="one of 1, 2"):
        whole.given(delay=5)


def test_delay_weights_multiply_the_posterior_odds():
    data = oracle.threshold_data("gaussian", 60, np.random.default_rng(5), gap=0)
    model = dg.DGTM("y ~ 1", data, threshold="tau", delay=[1, 2, 3])
    even = fit(model, draws=4000).delay_probabilities()
    weighted = fit(
        model.replace(delay_weights={1: 3, 2: 1, 3: 0}), draws=4000
    ).delay_probabilities()
    assert_allclose(weighted, even * [3, 1, 0] / (even @ [3, 1, 0]), atol=0.025)


def test_threshold_draws_fill_the_gap_or_keep_to_the_given_values():
    data = oracle.threshold_data("gaussian", 200, np.random.default_rng(6), gap=5)
    data["tau"] += np.where(data["tau"] > 0.5, 1.0, 0.0)
    model = dg.DGTM("y ~ x", data, threshold="tau", delay=1)

    def drawn(**changes):
        return fit(model.replace(**changes)).parameters.thresholds[:, 0]

    below, above = data["tau"][data["tau"] < 1].max(), data["tau"][data["tau"] > 1].min()
    inside = drawn()
    inside = inside[(below <= inside) & (inside < above)]
    assert len(inside) > 2000
    assert_allclose(
        np.quantile(inside, [0, 0.25, 0.5, 1]),
        below + (above - below) * np.array([0, 0.25, 0.5, 1]),
        atol=0.03,
    )
    assert_array_equal(np.unique(drawn(candidates=[0.3, 0.8, 1.2, 1.7])), [0.8, 1.2])
    assert_array_equal(np.unique(drawn(thresholds=0.3)), [0.3])
    assert drawn(threshold_range=(0.2, 0.9)).max() <= 0.9
    assert_array_equal(np.unique(drawn(threshold="round(10 * tau)")), np.arange(5, 15))


def test_no_regime_falls_below_its_minimum():
    rng = np.random.default_rng(7)
    y, tau = rng.normal(size=100), rng.poisson(1.5, 100).astype(float)
    y[tau.argmax()] = 40
    found = fit(dg.DGTM("y ~ 1", {"y": y, "tau": tau}, threshold="tau"))
    lower = (tau <= found.parameters.thresholds).sum(axis=1)
    assert 15 <= lower.min() <= lower.max() <= 85
    assert "against the limit that `trim` sets" in str(found.summary())


@pytest.mark.parametrize(("bound", "pressed"), [(3, False), (1, True)])
def test_bounds_on_correlated_coefficients_converge_and_are_reported(bound, pressed):
    found = fit(
        build("lynx").replace(priors={"mean": dg.Prior("Uniform", lower=-bound, upper=bound)})
    )
    assert_converged(found)
    assert any("press against a bound" in note for note in found.summary().notes) == pressed


@pytest.mark.parametrize(
    "limits",
    [
        {"threshold_range": (-10, 10)},
        {"threshold_range": (0, 0.5)},
        {"candidates": np.linspace(-3, 3, 61)},
    ],
)
def test_a_threshold_against_a_limit_is_reported(limits):
    tau, noise = np.random.default_rng(0).normal(size=(2, 300))
    model = dg.DGTM(
        "y ~ 1", {"tau": tau, "y": noise + 8 * (tau > 1.5)}, threshold="tau", trim=0.15, **limits
    )
    assert any("lies against the limit" in note for note in fit(model).summary().notes)


def test_regimes_that_differ_by_an_offset_are_not_called_alike():
    tau, x, noise = np.random.default_rng(0).normal(size=(3, 300))
    data = {"tau": tau, "x": x, "y": noise + 3 * x * (tau > 0)}
    assert not fit(dg.DGTM(["y ~ 1", "y ~ offset(3 * x)"], data, threshold="tau")).summary().notes


def test_ctrl_c_while_a_kernel_returns_is_not_a_failure(monkeypatch):
    model = build("lynx")
    model.fit_ml()

    def interrupted(*_):
        raise KeyboardInterrupt

    # The first Python code to run after a kernel, so this is where the signal is handled.
    monkeypatch.setattr(serialize._numba_unpickle, "__code__", interrupted.__code__)
    with pytest.raises(KeyboardInterrupt):
        dg.fit_many({"lynx": model}, method="ml", n_jobs=1, progressbar=False)
