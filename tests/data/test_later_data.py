"""Models that get other data, and fits that get later rows."""

import numpy as np
import pandas as pd
import pytest

import bayes_dgtm as dg


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    columns = {"y": rng.gamma(5, size=120), "x": rng.normal(size=120), "b": rng.random(120) < 0.5}
    return pd.DataFrame(columns, pd.date_range("2020-01-01", periods=120))


def linear(data, formula="y ~ lag(y) + x", **arguments):
    return dg.DGTM(formula, data, regimes=1, **arguments)


def test_replace_keeps_the_time_column(data):
    shuffled = data.assign(t=range(120)).sample(frac=1, random_state=0, ignore_index=True)
    for model in (
        linear(shuffled, time="t").replace(data=shuffled),
        linear(shuffled, "y ~ x").replace(formula="y ~ lag(y)", time="t"),
    ):
        np.testing.assert_array_equal(model.design.y, data["y"][1:])
    with pytest.raises(dg.DataError, match="no column 'nonsense'"):
        linear(data).replace(time="nonsense")


def test_replace_keeps_or_changes_row_order(data):
    trading = data[data.index.day_of_week < 5].drop(data.index[14])
    gapped, ordered = linear(trading), linear(trading, row_order=True)
    assert "row_order=True" in gapped.sample.describe()
    assert ordered.replace(data=trading).time.equals(trading.index[1:])
    assert gapped.replace(row_order=True).time.equals(trading.index[1:])
    assert ordered.replace(row_order=False).time.equals(gapped.time)


def test_the_history_is_not_taken_for_later_rows(data):
    numbered = data.reset_index(drop=True)
    fit = linear(numbered[:110]).fit_ml()
    for call in (lambda: fit.update(numbered), lambda: fit.forecast(2, numbered[["x"]])):
        with pytest.raises(dg.DataError, match="begin with the 110 rows of the data"):
            call()


def test_booleans_and_numbers_mix(data, tmp_path):
    fit = linear(data[:110], "y ~ b").fit_ml()
    fit.save(tmp_path / "fit.nc")
    future = data[110:].drop(data.index[115])
    loaded, kept = (f.forecast(2, future, 0).values for f in (dg.load(tmp_path / "fit.nc"), fit))
    np.testing.assert_array_equal(loaded, kept)


def test_later_rows_are_checked_like_the_first(data):
    fit = linear(data[:110], family="gamma").fit_ml()
    assert len(fit.update(data[110:], random_seed=1, progressbar=False).model.time) == 119
    with pytest.raises(dg.DataError, match=r"No row of `new_data` can be used.* reads y, x"):
        fit.update(data[110:].rename(columns={"x": "X"}))
    with pytest.raises(dg.DataError, match="y is -1 at 2020-04-20"):
        fit.predict(data[110:].assign(y=-1))


@pytest.mark.parametrize("freq", ["YS", None])
def test_forecasts_pass_the_end_of_nanosecond_dates(data, freq):
    years = pd.DatetimeIndex(pd.date_range("1900", periods=120, freq="YS", unit="ns"), freq=freq)
    fit = linear(data.set_axis(years), "y ~ lag(y)").fit_ml()
    assert fit.forecast(300, paths=10).time[-1] == pd.Timestamp("2319")


def test_the_skeleton_fills_late_gaps(data):
    fit = linear(data.drop(data.index[-2]), "y ~ lag(x, 2) + b").fit_ml()
    a, slope, effect, _ = fit.coefficients()["estimate"]
    settled = fit.skeleton(30, at={"x": 2, "b": True}).values[0, -1]
    assert settled == pytest.approx(a + 2 * slope + effect)


def test_a_revised_history_is_still_the_history(data):
    numbered = data.reset_index(drop=True)
    fit = linear(numbered[:110]).fit_ml()
    numbered.loc[109, "y"] += 1
    with pytest.raises(dg.DataError, match="begin with the 110 rows"):
        fit.update(numbered)


def test_rows_follow_on_if_the_data_had_no_times(data):
    fit = linear(data.reset_index(drop=True)).fit_ml()
    future = pd.DataFrame({"x": [1.0, 2.0]}, pd.Index([21, 22], name="week"))
    plain = fit.forecast(2, {"x": [1.0, 2.0]}, 0).values
    np.testing.assert_array_equal(fit.forecast(2, future, 0).values, plain)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y"])
def test_dates_as_text_order_the_rows(data, form):
    newest_first = data.assign(day=data.index.strftime(form))[::-1].reset_index(drop=True)
    np.testing.assert_array_equal(linear(newest_first).design.y, data["y"][1:])


def test_a_forecast_warns_of_a_category_that_its_regime_never_had(data):
    groups = np.where(data["x"] > 0, np.resize(["b", "c"], 120), np.resize(["a", "b", "c"], 120))
    options = {"threshold": "x", "delay": 0, "thresholds": 0}
    model = dg.DGTM("y ~ lag(y) + g", data.assign(g=groups), **options)
    assert not model.fit_ml().forecast(2, {"x": [-1, 1], "g": ["a", "b"]}).notes
    future = {"x": [-1, 1], "g": ["a", "a"]}
    assert not model.replace(shared={"mean": ["g"]}).fit_ml().forecast(2, future).notes
    with pytest.warns(dg.DGTMWarning, match="From 2020-05-01 on, paths enter regime 2"):
        model.fit_ml().forecast(2, future)
