import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayes_dgtm as dg


def test_the_effect_under_a_logarithm_is_the_lognormal_mean(series):
    fit = dg.DGTM(
        "log(y) ~ lag(log(y)) + lag(x)", series[:100], threshold="x", delay=2, thresholds=0
    ).fit_ml()
    found, lagged = fit.effect("x", [-1, 2]), np.log(series["y"]).shift()[fit.model.time]
    for regime in (1, 2):
        own = fit.coefficients()["estimate"].xs(regime, level="regime")
        (a, b, c, zeta), rows = own, fit.regime_probabilities()[regime] == 1
        expected = (
            np.exp(a + c * np.array([-1, 2]) + np.exp(zeta) / 2) * np.exp(b * lagged[rows]).mean()
        )
        np.testing.assert_allclose(found.summary().loc[regime, "estimate"], expected, rtol=1e-5)
        median = fit.effect("x", [-1, 2], statistic="median").summary().loc[regime, "estimate"]
        np.testing.assert_allclose(median, expected / np.exp(np.exp(zeta) / 2), rtol=1e-5)


@pytest.mark.parametrize("family", [dg.Tweedie(1.3), "gaussian"])
def test_the_effect_under_a_root_is_the_second_moment(series, family):
    fit = dg.DGTM("sqrt(count) ~ group", series, family=family, regimes=1).fit_ml()
    mean, variance = fit.forecast(2, {"group": ["a", "b"]}).distribution[0].moments()
    effect = fit.effect("group")
    np.testing.assert_allclose(effect.summary()["estimate"], mean**2 + variance, rtol=0.01)
    ax = effect.plot(ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b"]


def test_the_effect_spans_what_each_regime_has_seen(posterior):
    table = posterior.effect("lynx", lag=2).summary()
    assert table.loc[1].index.max() < table.loc[2].index.min()
    assert table.loc[2].index.max() == 6991
    assert (table["lower"] < table["upper"]).all()


def test_effects_that_do_not_exist_are_refused(series):
    fit = dg.DGTM("log(y) ~ sqrt(count)", series, family=dg.StudentT(4), regimes=1).fit_ml()
    for call, message in (
        (lambda: fit.effect("count"), "no mean"),
        (lambda: fit.impulse_response(covariate="count"), "no mean"),
        (lambda: fit.effect("x"), "count"),
        (lambda: fit.effect("count", [-1], scale="response"), "undefined"),
        (lambda: fit.impulse_response(2, -5, covariate="count", scale="response"), "undefined"),
    ):
        with pytest.raises(dg.DGTMError, match=message):
            call()


def test_the_response_to_a_covariate_is_the_distributed_lag(series):
    fit = dg.DGTM("y ~ lag(y) + x + lag(x, 2)", series, regimes=1).fit_ml()
    _, b, now, later, _ = fit.parameters.coefficients[0]
    steps = np.arange(6)
    expected = 3 * (now * b**steps + later * b ** (steps - 2.0) * (steps >= 2))
    for cumulative, wanted in ((False, expected), (True, expected.cumsum())):
        found = fit.impulse_response(5, 3, covariate="x", cumulative=cumulative, histories=1)
        np.testing.assert_allclose(found.summary()["median"], wanted, atol=1e-8)


def test_the_response_to_a_covariate_is_on_the_scale_of_the_data(series):
    fit = dg.DGTM("log(y) ~ x", series, regimes=1).fit_ml()
    a, b, zeta = fit.parameters.coefficients[0]
    expected = np.expm1(2 * b) * np.exp(a + b * series["x"][:-1] + np.exp(zeta) / 2).mean()
    found = fit.impulse_response(1, 2, covariate="x", random_seed=0).summary()
    assert found["median"].tolist() == pytest.approx([expected, 0], rel=0.02)


def test_the_median_response_exists_under_any_tails(series):
    fit = dg.DGTM("log(y) ~ lag(log(y))", series, family=dg.StudentT(1), regimes=1).fit_ml()
    _, slope, zeta = fit.parameters.coefficients[0]
    found = fit.impulse_response(2, 1, statistic="median", random_seed=0).summary()
    expected = np.exp(zeta / 2) * np.tan(np.pi * (stats.norm.cdf(1) - 0.5)) * slope ** np.arange(3)
    np.testing.assert_allclose(found["median"], expected, rtol=0.02)
