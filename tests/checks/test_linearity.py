import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import bayes_dgtm as dg
from benchmarks import linearity

LYNX = dg.DGTM("log10(lynx) ~ lag(log10(lynx), [1, 2])", dg.load_data("lynx"), delay=2, trim=0.15)
RATIO = {"method": "likelihood_ratio", "progressbar": False}


@pytest.mark.parametrize(
    ("data", "formula", "f_statistic"),
    [
        ("lynx", "log10(lynx) ~ lag(log10(lynx), [1, 2])", 36.946771815368535),
        ("sunspots", "sqrt(sunspots) ~ lag(sqrt(sunspots), [1, 2, 3])", 67.9527289146919),
    ],
)
def test_statistic_agrees_with_tlrt_of_the_r_package_tsa(data, formula, f_statistic):
    model = dg.DGTM(
        formula, dg.load_data(data), delay=2, trim=0.15, shared={"dispersion": ["Intercept"]}
    )
    test, n = model.linearity_test(19, 0, **RATIO), len(model.time)
    assert test.statistic == pytest.approx(n * np.log1p(f_statistic / n), abs=1e-5)
    assert test.p_value == 0.05


def test_fixed_outside_threshold_gives_chi_square_replicates():
    rng = np.random.default_rng(0)
    data = {"y": rng.poisson(5, 200), "x": rng.normal(size=200)}
    model = dg.DGTM(
        "y ~ lag(log1p(y), 1)", data, family="poisson", threshold="x", delay=2, thresholds=0
    )
    test = model.linearity_test(150, 0, **RATIO)
    assert test.replicates.mean() == pytest.approx(2, abs=4 * 2 / np.sqrt(150))


@pytest.mark.parametrize("changes", [{"regimes": 3}, {"dispersion_threshold": "own"}])
def test_larger_models_are_tested_against_one_regime_fewer(changes):
    model = LYNX.replace(**changes)
    null = LYNX.replace(regimes=model.specification.regimes - 1)
    first, second = (model.linearity_test(2, 0, **RATIO) for _ in range(2))
    gain = model.fit_ml().log_likelihood - null.fit_ml().log_likelihood
    assert first.statistic == pytest.approx(2 * gain, abs=1e-5)
    np.testing.assert_array_equal(first.replicates, second.replicates)


def test_runaway_null_conditions_on_the_observed_lags():
    formula = "flow_jok ~ lag(log(flow_jok), [1, 2]) + lag(prec, 1) + temp"
    model = dg.DGTM(formula, dg.load_data("river"), family="gamma", dispersion="~ eta", delay=1)
    test = model.linearity_test(10, 0, **RATIO)
    assert test.conditioned
    assert f"{test.failed} of 10 recursive paths ran away" in repr(test)


def sup_score_by_loops(x, residual, weight, masks, tested=slice(None)):
    """Hansen's statistic, with the new columns residualised on the null's at each split."""
    statistics = []
    for lower in masks:
        new = x[:, tested] * lower[:, None]
        new = new - x @ np.linalg.solve(x.T * weight @ x, x.T * weight @ new)
        scores = new * residual[:, None]
        statistics.append(scores.sum(0) @ np.linalg.pinv(scores.T @ scores, 1e-10) @ scores.sum(0))
    return max(statistics)


def lower_regimes(taus, trim):
    masks = [tau <= value for tau in taus for value in np.unique(tau)]
    return [mask for mask in masks if trim <= mask.mean() <= 1 - trim]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shared", [None, {"mean": ["rare"]}])
def test_score_statistic_equals_a_loop(seed, shared):
    rng = np.random.default_rng(seed)
    x, tau = rng.normal(size=(2, 121))
    tau, rare = (
        tau.round(1),
        1.0 * (np.arange(121) % 40 == 5),
    )  # ties, and often no case on one side
    y = rng.poisson(rng.gamma(2, np.exp(0.3 * x)))
    model = dg.DGTM(
        "y ~ x + rare", {"y": y, "x": 1e6 + 1e3 * x, "tau": tau, "rare": rare}, family="poisson",
        threshold="tau", delay=[0, 1], shared=shared, trim=0.2,
    )  # fmt: skip
    terms = np.column_stack([np.ones(121), x, rare])[1:]
    mean = sm.GLM(y[1:], terms, sm.families.Poisson()).fit().mu
    masks = lower_regimes([tau[1:], tau[:-1]], 0.2)
    expected = sup_score_by_loops(terms, y[1:] - mean, mean, masks, slice(2 if shared else 3))
    assert model.linearity_test(1).statistic == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("method", ["score", "hansen"])
def test_replicates_follow_a_loop(method):
    rng = np.random.default_rng(0)
    x, tau, e = rng.normal(size=(3, 40))
    y, terms = x * e, np.column_stack([np.ones(40), x])
    model = dg.DGTM("y ~ x", {"y": y, "x": x, "tau": tau}, threshold="tau", delay=0, thresholds=0)
    annihilate, lower = np.eye(40) - terms @ np.linalg.pinv(terms), tau <= 0
    if method == "hansen":
        drawn = annihilate @ y * rng.normal(size=(2000, 40)) @ annihilate
        expected = [sup_score_by_loops(terms, one, 1.0, [lower]) for one in drawn]
    else:
        basis = np.linalg.qr(annihilate @ (terms * lower[:, None]) * (annihilate @ y)[:, None])[0]
        expected = ((rng.choice([-1, 1], (2000, 40)) @ basis) ** 2).sum(axis=1)
    found = model.linearity_test(1200, 0, method=method).replicates
    assert len(found) == 1200
    assert stats.ks_2samp(found, expected).pvalue > 0.001


def test_dispersion_statistic_is_koenkers_at_a_fixed_threshold():
    rng = np.random.default_rng(0)
    y, tau = rng.standard_t(5, 400), rng.normal(size=400)
    model = dg.DGTM("y ~ 1", {"y": y, "tau": tau}, threshold="tau", delay=0, thresholds=0)
    koenker = sm.stats.het_breuschpagan(y - y.mean(), sm.add_constant(1.0 * (tau > 0)))[0]
    test = model.linearity_test(2000, 0, submodel="dispersion")
    assert test.statistic == pytest.approx(koenker, rel=1e-4)
    assert test.replicates.mean() == pytest.approx(1, abs=4 * np.sqrt(2 / 2000))
    assert model.replace(shared={"mean": ["Intercept"]}).linearity_test(1).submodels == (
        "dispersion",
    )
    assert model.replace(
        regimes=1, dispersion="~ I(tau > 0)"
    ).dispersion_test().statistic == pytest.approx(koenker, rel=1e-4)


@pytest.mark.parametrize("case", ["t(5)", "GARCH", "overdispersed counts, as Poisson"])
def test_level_holds_on_ordinary_noise(case):
    assert linearity.rejection_rate(case, 100) <= stats.binom.ppf(0.999, 100, 0.05) / 100
    assert linearity.rejection_rate(case, 10, shift=1.5) >= 0.9


def test_each_submodel_is_tested_alone():
    y = linearity.simulate("normal", 600, np.random.default_rng(0), ratio=4)
    model = dg.DGTM("y ~ lag(y)", {"y": y})
    p = {
        one: model.linearity_test(199, 0, submodel=one).p_value
        for one in (None, "dispersion", "both")
    }
    assert p[None] > 0.01
    assert (p["dispersion"], p["both"]) == (0.005, 0.01)


@pytest.mark.parametrize("regimes", [2, 3])
@pytest.mark.parametrize(
    "family",
    ["gaussian", "lognormal", "gamma", "inverse_gaussian", "poisson", "negative_binomial",
     "binomial", dg.Tweedie(1.5), dg.StudentT(4)],
    ids=str,
)  # fmt: skip
def test_every_family_finds_its_two_regimes_and_no_third(two_regimes, family, regimes):
    model = dg.DGTM(
        "y ~ x", two_regimes(family, 400, jump=1.2), family=family, threshold="tau", delay=[0, 1],
        trials="trials" if family == "binomial" else None, regimes=regimes,
    )  # fmt: skip
    assert (model.linearity_test(999, 0, submodel="both").p_value <= 0.002) == (regimes == 2)


def test_regimes_with_different_terms_get_the_terms_of_all():
    chosen = LYNX.select_lags(3).model
    assert len(set(chosen.specification.formula)) == 2
    order = max(len(p.names) for p in chosen.design.mean) - 1
    common = chosen.replace(formula=f"log10(lynx) ~ lag(log10(lynx), {list(range(1, order + 1))})")
    for options in ({}, RATIO):
        found, expected = (m.linearity_test(2, 0, **options).statistic for m in (chosen, common))
        assert found == pytest.approx(expected)


def test_refusals():
    with pytest.raises(dg.ModelError, match="offsets differ"):
        LYNX.replace(
            formula=["log(lynx) ~ 1", "log(lynx) ~ offset(lag(log(lynx)))"]
        ).linearity_test()
    with pytest.raises(dg.ModelError, match="nothing to test"):
        LYNX.replace(regimes=1).linearity_test()
    with pytest.raises(dg.ModelError, match="dispersion switches"):
        LYNX.replace(shared={"dispersion": ["Intercept"]}).linearity_test(submodel="dispersion")
    with pytest.raises(dg.ModelError, match="all that switches"):
        LYNX.linearity_test(submodel="mean", **RATIO)
    with pytest.raises(dg.ModelError, match="mean alone"):
        LYNX.linearity_test(submodel="both", method="hansen")
