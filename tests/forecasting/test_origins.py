"""Later origins, and futures that are not known."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_dgtm as dg


@pytest.fixture(scope="module")
def fit(series):
    formula = "y ~ lag(log(y), [1, 2]) + x + lag(x) + trend() + fourier(12, 1)"
    return dg.DGTM(formula, series[:120], family="gamma", threshold="x", delay=2).fit_ml()


@pytest.mark.parametrize("first", [0, 60, 120, 140])
def test_a_history_gives_the_predictors_of_the_longer_series(series, fit, first):
    ahead = fit.forecast(1, series[150:], history=series[first:150], paths=2)
    assert ahead.time[0] == series.index[150]
    np.testing.assert_allclose(ahead.eta[0], fit.predict(series[120:151], paths=2).eta[0, -1])


def test_a_history_may_end_inside_the_data_or_have_no_times(series, fit):
    ahead = fit.forecast(1, series[100:], history=series[:100], paths=2)
    assert ahead.eta[0, 0] == pytest.approx(fit.model.design.given(fit.parameters).eta[0, 98])
    y = series["y"].to_numpy()
    plain = dg.DGTM("y ~ lag(y) + trend()", {"y": y[:100]}, regimes=1).fit_ml()
    a, b, c, _ = plain.parameters.coefficients[0]
    assert plain.forecast(1, history={"y": y}).eta[0, 0] == pytest.approx(a + b * y[-1] + c * 161)


def test_bad_histories_are_refused(series, fit):
    for history, message in (
        (series[["x"]], "no column 'y'"),
        (series.assign(y=-1.0), "must be positive"),
    ):
        with pytest.raises(dg.DataError, match=message):
            fit.forecast(1, {"x": [0.0]}, history=history)


@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.parametrize("horizon", [1, 4])
def test_data_after_an_origin_change_nothing_before_it(series, fit, horizon, resample):
    changed = series[120:].copy()
    changed.loc[series.index[140] :, ["y", "x"] if resample else ["y"]] *= 1.5
    a, b = (
        fit.predict(later, 0, horizon=horizon, resample=resample, paths=50).values
        for later in (series[120:], changed)
    )
    np.testing.assert_array_equal(a[:, : 20 + horizon], b[:, : 20 + horizon])
    assert (a[:, 20 + horizon] != b[:, 20 + horizon]).all()


def test_horizons_share_a_pass_and_skip_origins_without_their_lags(series, fit):
    later = series[120:].assign(y=series["y"].drop(series.index[130]))
    found = fit.predict(later, 0, horizon=[1, 3], paths=20)
    for horizon, lost in {1: [131, 132], 3: [133, 134]}.items():
        assert later.index.difference(found[horizon].time).equals(series.index[lost])
    np.testing.assert_array_equal(
        found[3].values, fit.predict(later, 0, horizon=3, paths=20).values
    )


def test_each_path_follows_one_member_in_any_form(series, fit):
    x, time = np.random.default_rng(0).normal(size=(3, 4)), series.index[120:124]
    long = pd.DataFrame(
        {"x": x.ravel()}, pd.MultiIndex.from_product([list("abc"), time], names=["member", None])
    )
    cube = xr.Dataset({"x": (("time", "member"), x.T)}, {"time": time.to_timestamp()})
    forms = [{"x": x}, long, long.swaplevel(), long.reset_index("member"), cube, cube["x"]]
    forms.append(pd.DataFrame({"member": np.repeat([1, 2, 3], 4), "x": x.ravel()}))
    first, *others = (fit.forecast(4, future, 0) for future in forms)
    for other in others:
        np.testing.assert_array_equal(other.values, first.values)
    assert len(first.values) % 3 == 0
    for k in range(3):
        np.testing.assert_allclose(first.eta[k::3, 0], fit.forecast(1, {"x": x[k]}).eta[0, 0])
    x[1, 2] = np.nan
    with pytest.raises(dg.DataError, match=r"member 2 of 3.*'x' at 2010-03"):
        fit.forecast(4, {"x": x})
    with pytest.raises(dg.ModelError, match="`paths` must be at least"):
        fit.forecast(2, {"x": x}, paths=2)


def test_resampled_stretches_are_unbroken_past_and_in_season():
    time = pd.date_range("2001-01-01", "2006-06-30")
    count = np.arange(len(time), dtype=float)
    noise = np.random.default_rng(0).normal(size=(2, len(time)))
    data = pd.DataFrame({"y": count + 1e-3 * noise[0], "x": count, "z": noise[1]}, time)
    fit = dg.DGTM("y ~ x + z", data[:"2005"], regimes=1).fit_ml()
    ahead = fit.forecast(5, {"z": np.zeros(5)}, 0, history=data, resample=True)
    donors = np.rint(ahead.eta.values).astype(int)
    assert (np.diff(donors) == 1).all()
    assert (abs(time[donors[:, 0]].day_of_year - 182) <= 16).all()
    assert set(time[donors[:, 0]].year) == set(range(2001, 2007))
    assert ahead.same_time == ("z",)
    predicted = fit.predict(data["2006":], 0, horizon=5, resample=["x"], paths=200)
    assert (np.rint(predicted.eta.values) <= count[-181:] - 5).all()
    with pytest.raises(dg.DataError, match="none to resample"):
        fit.forecast(3000, resample=True, paths=2)
