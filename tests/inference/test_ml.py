"""Maximum likelihood, against exhaustive loops and direct optimisation."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special

import bayes_dgtm as dg
from tests import oracle


@settings(max_examples=60, deadline=None, derandomize=True)
@example(
    seed=0, name="gamma", rows=84, gap=3.0, dispersion="~ 1", shared={"mean": ["x"]}, tied=False
)
@example(seed=42, name="gamma", rows=82, gap=3.0, dispersion="~ 1", shared=None, tied=False)
@given(
    seed=st.integers(0, 10**6),
    name=st.sampled_from([name for name in oracle.FAMILIES if "Tweedie" not in name]),
    rows=st.integers(60, 300),
    gap=st.sampled_from([0.0, 0.3, 1.0, 3.0]),
    dispersion=st.sampled_from(["~ 1", "~ z"]),
    shared=st.sampled_from([None, {"mean": ["x"]}]),
    tied=st.booleans(),
)
def test_search_finds_what_fitting_every_candidate_finds(
    seed, name, rows, gap, dispersion, shared, tied
):
    data = oracle.threshold_data(name, rows, np.random.default_rng(seed), gap=gap)
    data["tau"] = data["tau"].round(1 if tied else 10)
    dispersion = "~ 1" if name in ("poisson", "binomial") else dispersion
    model = dg.DGTM(
        "y ~ x",
        data,
        dispersion=dispersion,
        threshold="tau",
        delay=[0, 1, 2],
        shared=shared,
        **oracle.family_arguments(name),
    )
    fast, every = model.fit_ml(), model.fit_ml(exact=True)
    assert every.profile["exact"].all()
    assert fast.log_likelihood == pytest.approx(every.log_likelihood, abs=1e-5)
    both = every.profile.merge(fast.profile, on=["delay", "threshold"], suffixes=("", "_fast"))
    near = both[both["log_likelihood"] > every.log_likelihood - 10]
    assert near["exact_fast"].all()
    assert_allclose(near["log_likelihood_fast"], near["log_likelihood"], atol=1e-5)


@pytest.mark.parametrize("trim", [0.15, None])
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    regimes=st.integers(2, 4),
    gap=st.sampled_from([0.0, 0.5, 3.0]),
    pooled=st.booleans(),
    outlier=st.booleans(),
)
def test_gaussian_optimum_equals_a_least_squares_loop(trim, seed, regimes, gap, pooled, outlier):
    rows = {2: 150, 3: 60, 4: 40}[regimes]
    data = oracle.threshold_data("gaussian", rows + 1, np.random.default_rng(seed), (0.3, 0.7), gap)
    data["y"][7] += 30 * outlier
    shared = {"dispersion": ["Intercept"]} if pooled else None
    fit = dg.DGTM(
        "y ~ x", data, threshold="tau", delay=[0, 1], regimes=regimes, shared=shared, trim=trim
    ).fit_ml()

    y, x, best = data["y"][1:], np.column_stack([np.ones(rows), data["x"][1:]]), []
    least, splits = [np.ceil(0.15 * rows - 1e-9) if trim else 5] * regimes, fit.model.design.splits
    for delay, thresholds, regime, *_ in oracle.enumerate_splits(
        [data["tau"][1:], data["tau"][:-1]], least
    ):
        if (
            not trim
            and splits.log_prior(splits.locate(np.array([delay]), np.array([thresholds]))[0])
            == -np.inf
        ):
            continue
        rss = np.array(
            [np.linalg.lstsq(x[regime == j], y[regime == j])[1][0] for j in range(regimes)]
        )
        counts = np.bincount(regime)
        variance = rss.sum() / rows if pooled else rss / counts
        best.append((-0.5 * np.sum(counts * (np.log(2 * np.pi * variance) + 1)), delay, thresholds))
    value, delay, thresholds = max(best)
    assert (fit.delay, fit.thresholds) == (delay, thresholds)
    assert fit.log_likelihood == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_eta_without_a_mean_signal_is_no_worse_than_a_grid(seed):
    y = np.random.default_rng(seed).standard_t(6, size=120)
    fit = dg.DGTM("y ~ lag(y, [1, 2])", {"y": y}, dispersion="~ eta").fit_ml()
    lags, angles = np.column_stack([y[1:-1], y[:-2]]), np.linspace(0, np.pi, 30, endpoint=False)

    def best_on_grid(chosen):
        # The mean and log φ are both linear in one direction u of the lags.
        u, own = np.column_stack([np.cos(angles), np.sin(angles)]) @ lags[chosen].T, y[2:][chosen]
        u = (u - u.mean(axis=1, keepdims=True)) / u.std(axis=1, keepdims=True)
        weight = np.exp(-np.linspace(-2, 2, 21)[:, None, None] * u)
        w, wu, uu, wy, uy, yy = (
            (weight * v).sum(axis=-1) for v in (1, u, u * u, own, u * own, own**2)
        )
        rss = yy - (uu * wy**2 - 2 * wu * wy * uy + w * uy**2) / (w * uu - wu**2)
        return -0.5 * len(own) * (np.log(2 * np.pi * rss.min() / len(own)) + 1)

    splits = oracle.enumerate_splits(lags.T, [18, 18])
    assert (
        fit.log_likelihood
        >= max(best_on_grid(j == 0) + best_on_grid(j == 1) for _, _, j, *_ in splits) - 1e-6
    )


def test_a_maximum_on_the_edge_of_the_links_range_competes():
    x = np.arange(40.0) % 4
    y = np.where(x > 0, np.random.default_rng(0).poisson(x**2), 0.0)
    fit = dg.DGTM("y ~ x", {"y": y, "x": x}, family="poisson", link="identity", regimes=1).fit_ml()
    table = fit.coefficients()
    assert_allclose(table["estimate"], [0, y.sum() / x.sum()], atol=1e-6)
    assert fit.log_likelihood == pytest.approx(
        oracle.log_density("poisson", y, x * y.sum() / x.sum(), 1).sum(), abs=1e-6
    )
    assert set(table["flag"]) == {"boundary"}


def test_the_profile_of_one_of_two_thresholds_maximises_over_the_other():
    y = np.log10(dg.load_data("lynx")["lynx"].to_numpy())
    fit = dg.DGTM(
        "y ~ lag(y, [1, 2])", {"y": y}, regimes=3, shared={"dispersion": "Intercept"}, trim=0.15
    ).fit_ml()
    x, rows = np.column_stack([np.ones(112), y[1:-1], y[:-2]]), []
    for index, thresholds, regime, *_ in oracle.enumerate_splits(x.T[1:], [17] * 3):
        rss = sum(np.linalg.lstsq(x[regime == j], y[2:][regime == j])[1][0] for j in range(3))
        rows += [
            (index + 1, cut + 1, r, -56 * (np.log(2 * np.pi * rss / 112) + 1))
            for cut, r in enumerate(thresholds)
        ]
    keys = ["delay", "cut", "threshold"]
    expected = pd.DataFrame(rows, columns=[*keys, "best"]).groupby(keys)["best"].max()
    near = expected[expected > fit.log_likelihood - 5]
    # The other threshold is placed by a prediction, which the search refines to half a log unit.
    shortfall = near - fit.profile.set_index(keys)["log_likelihood"][near.index]
    assert shortfall.between(-1e-6, 0.5).all()
    assert shortfall.median() < 1e-6


def test_a_fixed_threshold_has_no_confidence_set():
    summary = str(
        dg.DGTM("log(lynx) ~ 1", dg.load_data("lynx"), threshold="lynx", thresholds=1500).fit_ml()
    )
    assert "The threshold is 1500, as given" in summary


def test_counts_without_overdispersion_do_not_pass_for_varying_dispersion():
    rng = np.random.default_rng(7)
    data = {"y": rng.binomial(10, 0.5, 300), "x": rng.normal(size=300)}
    assert (
        dg.DGTM("y ~ 1", data, family="negative_binomial", dispersion="~ x", regimes=1)
        .dispersion_test()
        .p_value
        > 0.05
    )


def test_own_dispersion_threshold_equals_a_loop():
    rng = np.random.default_rng(0)
    tau = rng.integers(8, size=120).astype(float)
    y = (tau > 4) + rng.normal(size=120) * np.where(tau > 1, 0.3, 1)
    fit = dg.DGTM(
        "y ~ 1", {"y": y, "tau": tau}, threshold="tau", dispersion_threshold="own"
    ).fit_ml()
    best = []
    for _, thresholds, mean, dispersion, _ in oracle.enumerate_splits([tau], [18, 18], own=True):
        weight = np.ones(120)
        for _ in range(100):
            residual = y - (np.bincount(mean, weight * y) / np.bincount(mean, weight))[mean]
            weight = (np.bincount(dispersion) / np.bincount(dispersion, residual**2))[dispersion]
        best.append((oracle.log_density("gaussian", residual, 0, 1 / weight).sum(), thresholds))
    assert (fit.log_likelihood, fit.thresholds + fit.dispersion_thresholds) == (
        pytest.approx(max(best)[0]),
        max(best)[1],
    )
    assert set(fit.threshold_set()["cut"]) == {"mean", "dispersion"}


@pytest.mark.parametrize(
    ("name", "link"),
    [(name, link) for name in oracle.FAMILIES for link in dg.families.as_family(name).links],
)
def test_every_family_and_link_reaches_the_maximum_near_300(name, link):
    rng, family = np.random.default_rng(1), dg.families.as_family(name)
    x = rng.uniform(-1, 1, 80)
    level = {"binomial": 0.4, "lognormal": np.log(300)}.get(name, 300)
    phi = {"gaussian": 400, "StudentT(5)": 400, "inverse_gaussian": 1e-4, "Tweedie(1.4)": 1.0}.get(
        name, 0.03
    )
    y = oracle.draw(name, level * (1 + 0.1 * x), np.full(80, phi), rng)
    fit = dg.DGTM(
        "y ~ x", {"y": y, "x": x}, regimes=1, link=link, **oracle.family_arguments(name)
    ).fit_ml()
    estimate, se = fit.coefficients()[["estimate", "se"]].to_numpy().T

    def log_likelihood(z):
        theta = estimate + se * z
        return oracle.log_density(
            name,
            y,
            family.links[link].inverse(theta[0] + theta[1] * x),
            np.exp(theta[-1] * family.has_dispersion),
        ).sum()

    origin = np.zeros(len(se))
    assert fit.log_likelihood == pytest.approx(log_likelihood(origin), abs=1e-6)
    assert np.abs(optimize.approx_fprime(origin, log_likelihood, 1e-5)).max() < 1e-3


def test_polio_has_a_boundary_and_a_term_that_cannot_be_estimated():
    model = dg.DGTM(
        "cases ~ lag(log1p(cases), [1, 2])", dg.load_data("polio"), family="negative_binomial"
    )
    fit, counts = model.fit_ml(), model.replace(family="poisson", thresholds=0, delay=1).fit_ml()
    table = fit.coefficients()
    assert (fit.delay, fit.thresholds) == (1, (0,))
    assert table["flag"][table["flag"] != ""].to_dict() == {
        ("mean", 1, "lag(log1p(cases), 1)"): "not estimable",
        ("dispersion", 1, "Intercept"): "boundary",
    }
    assert_allclose(table["estimate"][:3], counts.coefficients()["estimate"][:3], atol=1e-4)
    assert fit.parameter_count == 7 + 2
    assert "Not estimable" in str(fit.summary())
    assert "On a boundary" in str(fit.summary())


def test_a_slope_that_runs_off_is_a_boundary_and_takes_its_intercept_along():
    model = dg.DGTM(
        "cases ~ lag(log1p(cases), [1, 2])",
        dg.load_data("polio"),
        family="negative_binomial",
        dispersion="~ lag(log1p(cases), 1)",
    )
    assert model.fit_ml().coefficients().loc["dispersion", "flag"].tolist() == [
        "",
        "",
        "boundary",
        "boundary",
    ]


def test_a_term_that_is_constant_in_a_regime_leaves_the_intercept_right():
    rng = np.random.default_rng(2)
    x = np.maximum(rng.normal(size=200), 0) + 5
    y = np.where(x > 5, 3 * x, 1) + rng.normal(size=200)
    table = (
        dg.DGTM("y ~ x", {"y": y, "x": x}, threshold="x", thresholds=5)
        .fit_ml()
        .coefficients()
        .loc["mean", 1]
    )
    assert table["estimate"]["Intercept"] == pytest.approx(y[x == 5].mean())
    assert table["se"]["Intercept"] == pytest.approx(y[x == 5].std() / np.sqrt((x == 5).sum()))
    assert np.isnan(table["estimate"]["x"])


def test_unbounded_candidates_are_excluded_and_counted():
    rng = np.random.default_rng(3)
    tau = np.arange(100.0)
    model = dg.DGTM(
        "y ~ 1",
        {"y": np.where(tau < 20, 2.0, rng.normal(size=100)), "tau": tau},
        threshold="tau",
        trim=0.15,
    )
    fit = model.fit_ml()
    assert fit.excluded == 6  # 15 to 20 rows, all equal
    assert fit.profile["threshold"].min() == 20
    assert "6 candidates were excluded" in str(fit.summary())
    with pytest.raises(dg.ModelError, match="reproduce the response exactly in one regime"):
        model.fit(progressbar=False)


def test_threshold_set_holds_whole_gaps():
    model = dg.DGTM("log10(lynx) ~ lag(log10(lynx), [1, 2])", dg.load_data("lynx"))
    fit, observed = model.fit_ml(), np.unique(np.log10(dg.load_data("lynx")["lynx"][:-2]))
    profile, pieces = (
        fit.profile.query("delay == 2"),
        fit.threshold_set(0.95, errors="model").query("delay == 2"),
    )
    covered = [((pieces["lower"] <= r) & (r < pieces["upper"])).any() for r in profile["threshold"]]
    assert covered == list(2 * (fit.log_likelihood - profile["log_likelihood"]) <= 7.352)
    assert np.isin(pieces[["lower", "upper"]], observed).all()
    assert (fit.aic, fit.bic) == pytest.approx(
        (20 - 2 * fit.log_likelihood, 10 * np.log(112) - 2 * fit.log_likelihood)
    )


def test_dispersion_is_phi_itself():
    rng = np.random.default_rng(4)
    for family, y, phi in (
        ("gamma", rng.gamma(1.5, 2, 20_000), 0.667),
        ("gaussian", rng.normal(0, 2, 20_000), 4),
    ):
        estimate = (
            dg.DGTM("y ~ 1", {"y": y}, family=family, regimes=1).fit_ml().coefficients()["estimate"]
        )
        assert np.exp(estimate.iloc[-1]) == pytest.approx(phi, rel=0.04)


def test_offsets_enter_both_submodels():
    rng = np.random.default_rng(5)
    shift, weight = rng.normal(size=50), rng.uniform(1, 9, 50)
    y = shift + 2 + rng.normal(size=50) / np.sqrt(weight)
    model = dg.DGTM(
        "y ~ offset(s)",
        {"y": y, "s": shift, "w": weight},
        dispersion="~ offset(-log(w))",
        regimes=1,
    )
    mean = np.average(y - shift, weights=weight)
    assert_allclose(
        model.fit_ml().coefficients()["estimate"],
        [mean, np.log(np.mean(weight * (y - shift - mean) ** 2))],
    )


def test_gamma_score_test_by_its_formula():
    data = oracle.threshold_data("gamma", 300, np.random.default_rng(6))
    model = dg.DGTM("y ~ x", data, family="gamma", dispersion="~ z + eta", threshold="tau", delay=1)
    null = model.replace(dispersion="~ 1", shared={"dispersion": ["Intercept"]}).fit_ml()
    estimate, upper = (
        null.coefficients()["estimate"].to_numpy(),
        data["tau"][:-1] > null.thresholds[0],
    )
    eta = estimate[2 * upper] + estimate[2 * upper + 1] * data["x"][1:]
    k, ratio = np.exp(-estimate[-1]), data["y"][1:] / np.exp(eta)
    score = k * (ratio - np.log(ratio) - 1 - np.log(k) + special.digamma(k))
    z = np.column_stack([np.ones(299), data["z"][1:], eta])
    z = np.hstack([z * upper[:, None], z * ~upper[:, None]])
    explained = z @ np.linalg.lstsq(z, score)[0]
    test = model.dispersion_test(robust=False)
    assert (test.statistic, test.df) == (
        pytest.approx(explained @ explained / (k**2 * special.polygamma(1, k) - k)),
        5,
    )


def test_ml_and_spectra_do_not_import_pymc():
    program = """
import sys, bayes_dgtm as dg
lynx = dg.load_data("lynx")
str(dg.DGTM("log(lynx) ~ lag(log(lynx), 1)", lynx).fit_ml())
dg.spectral.periodogram(lynx["lynx"])
print({"pymc", "pytensor", "arviz", "matplotlib"} & set(sys.modules))
"""
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "set()"


@pytest.mark.parametrize("seed", [5, 7])
def test_a_spike_on_a_few_rows_does_not_win(seed):
    """Without the guard, these series give λ near -26 and a φ of 1e-12 or 1e-8."""
    x1, x2, x3, w, noise = np.random.default_rng(seed).normal(size=(200, 5)).T
    data = {"x1": x1, "x2": x2, "x3": x3, "w": w, "y": 1 + 0.3 * x1 + 0.5 * noise}
    options = {"threshold": "w", "delay": 0, "dispersion": "~ eta", "dispersion_threshold": "own"}
    model = dg.DGTM("y ~ x1 + x2 + x3", data, **options)
    assert model.fit_ml().fitted()["dispersion"].min() > 1e-4
    assert not model.replace(regimes=1).design.splits.cuts
