import numpy as np
import pytest

import bayes_dgtm as dg

LYNX = dg.DGTM("log10(lynx) ~ lag(log10(lynx), [1, 2])", dg.load_data("lynx"), delay=2)


@pytest.mark.parametrize(
    ("data", "formula", "f_statistic"),
    [
        ("lynx", "log10(lynx) ~ lag(log10(lynx), [1, 2])", 36.946771815368535),
        ("sunspots", "sqrt(sunspots) ~ lag(sqrt(sunspots), [1, 2, 3])", 67.9527289146919),
    ],
)
def test_statistic_agrees_with_tlrt_of_the_r_package_tsa(data, formula, f_statistic):
    model = dg.DGTM(formula, dg.load_data(data), delay=2, shared={"dispersion": ["Intercept"]})
    test, n = model.linearity_test(19, 0, progressbar=False), len(model.time)
    assert test.statistic == pytest.approx(n * np.log1p(f_statistic / n), abs=1e-5)
    assert test.p_value == 0.05


def test_fixed_outside_threshold_gives_chi_square_replicates():
    rng = np.random.default_rng(0)
    data = {"y": rng.poisson(5, 200), "x": rng.normal(size=200)}
    model = dg.DGTM(
        "y ~ lag(log1p(y), 1)", data, family="poisson", threshold="x", delay=2, thresholds=0
    )
    test = model.linearity_test(150, 0, progressbar=False)
    assert test.replicates.mean() == pytest.approx(2, abs=4 * 2 / np.sqrt(150))


@pytest.mark.parametrize("changes", [{"regimes": 3}, {"dispersion_threshold": "own"}])
def test_larger_models_are_tested_against_one_regime_fewer(changes):
    model = LYNX.replace(**changes)
    null = LYNX.replace(regimes=model.specification.regimes - 1)
    first, second = (model.linearity_test(2, 0, progressbar=False) for _ in range(2))
    gain = model.fit_ml().log_likelihood - null.fit_ml().log_likelihood
    assert first.statistic == pytest.approx(2 * gain, abs=1e-5)
    np.testing.assert_array_equal(first.replicates, second.replicates)


def test_runaway_null_conditions_on_the_observed_lags():
    formula = "flow_jok ~ lag(log(flow_jok), [1, 2]) + lag(prec, 1) + temp"
    model = dg.DGTM(formula, dg.load_data("river"), family="gamma", dispersion="~ eta", delay=1)
    test = model.linearity_test(10, 0, progressbar=False)
    assert test.conditioned
    assert f"{test.failed} of 10 recursive paths ran away" in repr(test)


def test_null_that_is_not_nested_is_refused():
    formulas = ["log10(lynx) ~ lag(log10(lynx), 1)", "log10(lynx) ~ lag(log10(lynx), 2)"]
    with pytest.raises(dg.ModelError, match="not nested"):
        LYNX.replace(formula=formulas).linearity_test()
    with pytest.raises(dg.ModelError, match="nothing to test"):
        LYNX.replace(regimes=1).linearity_test()
