import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import bayes_dgtm as dg


def test_one_step_by_hand_without_intercept_and_with_scattered_lags(series):
    formulas = ["y ~ 0 + lag(y, [2, 4])", "y ~ 0 + lag(y, 1)"]
    for end in range(150, 156):
        fit = dg.DGTM(formulas, series[:end], threshold="x", delay=2, thresholds=0).fit_ml()
        a, b, c = fit.coefficients()["estimate"].iloc[:3]
        y, x = series["y"].to_numpy()[:end], series["x"].to_numpy()[:end]
        expected = a * y[-2] + b * y[-4] if x[-2] <= 0 else c * y[-1]
        np.testing.assert_allclose(fit.forecast(1, paths=2).eta, expected)


def test_autoregression_has_the_textbook_variance(series):
    fit = dg.DGTM("y ~ lag(y, 1)", series, regimes=1).fit_ml()
    intercept, slope, log_variance = fit.coefficients()["estimate"]
    table, powers = fit.forecast(6, random_seed=0, paths=40_000).summary(), slope ** np.arange(6)
    sd = np.sqrt(np.exp(log_variance) * np.cumsum(powers**2))
    mean = intercept * np.cumsum(powers) + slope * powers * series["y"].iloc[-1]
    np.testing.assert_allclose(table["sd"], sd, rtol=4 / np.sqrt(80_000))
    assert (abs(table["mean"] - mean) < 4 * sd / 200).all()


def test_gamma_forecast_is_the_closed_form(series):
    fit = dg.DGTM("y ~ lag(log(y), 1)", series, family="gamma", regimes=1).fit_ml()
    a, b, zeta = fit.coefficients()["estimate"]
    law = stats.gamma(np.exp(-zeta), scale=np.exp(a + zeta) * series["y"].iloc[-1] ** b)
    forecast = fit.forecast(1, random_seed=0)
    assert stats.kstest(forecast.values[:, 0], law.cdf).pvalue > 0.001
    assert forecast.exceedance(law.median()).iloc[0] == pytest.approx(0.5, abs=0.03)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    response=st.sampled_from(["y", "log(y)", "diff(log(y))"]),
    term=st.sampled_from(["lag(rolling_mean(y, 3), 1)", "lag(y, 2):x", "fourier(12, 1) + group"]),
    threshold=st.sampled_from(["x", "y", "diff(y)"]),
    own=st.sampled_from(["shared", "own"]),
)
def test_a_path_has_the_predictors_of_the_same_values_as_data(
    series, response, term, threshold, own
):
    model = dg.DGTM(
        f"{response} ~ {term}", series[:150], threshold=threshold, delay=[1, 3],
        dispersion="~ x", dispersion_threshold=own,
    )  # fmt: skip
    fit = model.fit_ml()
    forecast = fit.forecast(10, series[150:], 0, paths=2, scale="data")
    longer = model.replace(data=series.assign(y=forecast.data(1)["y"]))
    eta, zeta = longer.design.given(fit.parameters, slice(-10, None)).predictors
    np.testing.assert_allclose(forecast.eta[1], eta[0], atol=1e-10)
    np.testing.assert_allclose(forecast.log_dispersion[1], zeta[0], atol=1e-10)


def test_only_needed_values_are_asked_for(series):
    fit = dg.DGTM("y ~ lag(y, 1)", series, threshold="x", delay=[0, 2]).fit_ml()
    assert fit.delay == 2
    assert list(fit.forecast(2).time.astype(str)) == ["2013-05", "2013-06"]
    with pytest.raises(dg.DataError, match=r"'x' at 2013-05, 2013-06\."):
        fit.forecast(4)
    future = pd.DataFrame({"x": [9.0, -9.0]}, pd.PeriodIndex(["2013-06", "2013-05"], freq="M"))
    assert fit.forecast(4, future).regime_probabilities()[2].tolist()[2:] == [0, 1]
    with pytest.raises(dg.DataError, match="holds numbers"):
        fit.forecast(4, {"x": ["a", "b"]})


def test_undefined_future_term_is_named(series):
    fit = dg.DGTM("y ~ log(x + 9)", series, regimes=1).fit_ml()
    with pytest.raises(dg.DataError, match=r"log\(x \+ 9\) is undefined at 2013-06"):
        fit.forecast(2, {"x": [0, -10]})


def test_missing_last_values_are_simulated(series):
    model = dg.DGTM("y ~ lag(y, [1, 2])", series[:-2])
    padded = model.replace(data=series.assign(y=series["y"][:-2])).fit_ml().forecast(3, None, 0)
    np.testing.assert_allclose(padded.values, model.fit_ml().forecast(5, None, 0).values[:, 2:])
    assert "2 missing values of y" in repr(padded)


def test_response_without_inverse_forecasts_until_it_feeds_back(series):
    fit = dg.DGTM("abs(x) ~ lag(abs(x), 2)", series, regimes=1).fit_ml()
    assert fit.forecast(2, paths=5).draws.shape == (5, 2)
    with pytest.raises(dg.FormulaError, match="column of its own"):
        fit.forecast(3)


def test_posterior_paths_use_their_own_draws_and_repeat(posterior):
    forecast, draws = posterior.forecast(4, random_seed=1), posterior.parameters
    y = np.log10(dg.load_data("lynx")["lynx"].to_numpy())
    upper = y[-draws.delay] > draws.thresholds[:, 0]
    etas = draws.coefficients[:, :6].reshape(-1, 2, 3) @ [1, y[-1], y[-2]]
    np.testing.assert_allclose(forecast.eta[:, 0], np.where(upper, etas[:, 1], etas[:, 0]))
    own_scale = posterior.forecast(4, random_seed=1, scale="data")
    np.testing.assert_allclose(own_scale.draws, 10**forecast.draws)


def test_predict_keeps_the_learnt_scale_and_update_refits(series):
    model = dg.DGTM("y ~ lag(y, 1) + scale(x)", series[:150], threshold="x", delay=2)
    plain = model.replace(formula="y ~ lag(y, 1) + x")
    eta = plain.replace(data=series).design.given(plain.fit_ml().parameters).eta
    np.testing.assert_allclose(model.fit_ml().predict(series[150:]).eta[0], eta[0, -10:], rtol=1e-5)
    updated = model.replace(subset=model.time).fit_ml().update(series[150:])
    assert updated.log_likelihood == pytest.approx(
        model.replace(data=series).fit_ml().log_likelihood
    )


def test_fitted_values_are_least_squares(series):
    fit = dg.DGTM("y ~ x", series, regimes=1).fit_ml()
    table = fit.fitted()
    x = np.column_stack([np.ones(160), series["x"]])
    hat = x @ np.linalg.pinv(x)
    variance = np.mean((series["y"] - hat @ series["y"]) ** 2)
    np.testing.assert_allclose(table["mean"], hat @ series["y"], rtol=1e-5)
    np.testing.assert_allclose(table["dispersion"], variance, rtol=1e-3)
    width = 1.645 * np.sqrt(((x @ fit.robust_covariance().to_numpy()[:2, :2]) * x).sum(axis=1))
    np.testing.assert_allclose(table["mean_upper"] - table["mean"], width, rtol=0.1)


@pytest.mark.parametrize("steps", [1, 5])
def test_fan_chart_keeps_dollars_literal(series, steps):
    fit = dg.DGTM("`$_$` ~ lag(`$_$`, 1)", series.rename(columns={"y": "$_$"})).fit_ml()
    figure = Figure()
    ax = fit.forecast(steps, paths=50).plot(ax=figure.subplots())
    figure.draw_without_rendering()
    assert "$_$" in ax.get_ylabel()
    assert len(ax.collections) == 3


def test_the_fan_chart_keeps_the_local_clock(series):
    times = pd.date_range("2020-01-01", periods=len(series), freq="h", tz="Asia/Tokyo")
    fit = dg.DGTM("y ~ 1", series.set_axis(times), regimes=1).fit_ml()
    ax = fit.forecast(3).plot(ax=Figure().subplots())
    assert ax.lines[-1].get_xdata()[-1] == times[-1].tz_localize(None)
