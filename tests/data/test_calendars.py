"""Series that rest on some weekdays or hours."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayes_dgtm as dg
from bayes_dgtm.data.table import as_table

FILES = Path(__file__).parents[1] / "files"
DAYS = pd.date_range("2024-03-06", periods=140, name="date")
HOURS = pd.date_range("2024-03-06", periods=24 * 40, freq="h", name="time")
DAYLIGHT = HOURS[(HOURS.hour >= 7) & (HOURS.hour <= 17)]
CALENDARS = {
    "trading days": DAYS[DAYS.day_of_week < 5],
    "Monday to Saturday": DAYS[DAYS.day_of_week < 6],
    "Sunday to Thursday": DAYS[~DAYS.day_of_week.isin([4, 5])],
    "in a zone": (DAYS + pd.Timedelta("16h"))[DAYS.day_of_week < 5].tz_localize("America/New_York"),
    "hours of weekdays": HOURS[HOURS.day_of_week < 5],
}


def noise(times):
    return pd.DataFrame({"y": np.random.default_rng(0).normal(size=len(times))}, times)


@pytest.mark.parametrize("row_order", [False, True])
@pytest.mark.parametrize("times", CALENDARS.values(), ids=CALENDARS)
def test_closed_days_are_neither_gaps_nor_forecast(times, row_order, tmp_path):
    data = noise(times[:-12].delete(20))
    model = dg.DGTM("y ~ lag(y)", data, regimes=1, row_order=row_order)
    # A holiday is a gap, unless `row_order` passes over it.
    assert model.time.equals(data.index.delete([0] if row_order else [0, 20]))
    model.fit_ml().save(tmp_path / "fit.nc")
    assert dg.load(tmp_path / "fit.nc").forecast(12, paths=10).time.tolist() == times[-12:].tolist()


def test_chance_gaps_make_no_calendar():
    kept = np.random.default_rng(0).random((200, 28)) < 0.6
    for mask in kept:
        assert len(as_table(noise(DAYS[:28][mask]))) == np.ptp(np.flatnonzero(mask)) + 1


def test_seasons_follow_the_clock_through_the_nights():
    def sun(times):
        return 300 - 280 * np.cos(2 * np.pi * times.hour.to_numpy() / 24)

    data = noise(DAYLIGHT[:-15]).add(sun(DAYLIGHT[:-15]), axis=0)
    fit = dg.DGTM("y ~ fourier(24, 1)", data, regimes=1, row_order=True).fit_ml()
    assert_allclose(fit.fitted()["mean"], sun(data.index), atol=0.5)
    forecast = fit.forecast(15, random_seed=0).summary()
    assert forecast.index.tolist() == DAYLIGHT[-15:].tolist()
    assert_allclose(forecast["median"], sun(DAYLIGHT[-15:]), atol=0.5)


@pytest.mark.parametrize("row_order", [False, True])
def test_seasons_follow_the_clock_through_the_weekends(row_order):
    times = CALENDARS["trading days"].delete(9)
    model = dg.DGTM("y ~ fourier(30.5, 1)", noise(times), regimes=1, row_order=row_order)
    sine = model.sample.terms["mean"][0].matrix[model.sample.rows, 1]
    assert_allclose(sine, np.sin(2 * np.pi * (times - times[0]).days / 30.5), atol=1e-12)


def test_uneven_times_have_no_period():
    times = DAYS[0] + pd.to_timedelta(np.random.default_rng(0).uniform(20, 40, 50).cumsum(), "D")
    with pytest.raises(dg.DataError, match=r"no step to count.*dayofyear"):
        dg.DGTM("y ~ fourier(12, 1)", noise(times), regimes=1, row_order=True)


def test_later_rows_may_not_start_after_a_jump():
    data = noise(DAYLIGHT).assign(x=np.sin(np.arange(len(DAYLIGHT))))
    fit = dg.DGTM("y ~ lag(y) + x", data[:220], regimes=1, row_order=True).fit_ml()
    assert_array_equal(fit.forecast(2, data[220:], paths=10).time, DAYLIGHT[220:222])
    with pytest.raises(dg.DataError, match=r"data end at 2024-03-25 17:00.*start at 2024-04-11"):
        fit.forecast(2, data[400:])


@pytest.mark.parametrize("name", ["weekdays", "daylight"])
def test_format_1_fits_keep_their_reading_of_the_data(name, tmp_path):
    """One has weekend gaps, -999 as data and two spellings; the other's waves count rows."""
    expected = json.loads((FILES / "fit-1-data-expected.json").read_text())[name]
    dg.load(FILES / f"fit-1-{name}.nc").save(tmp_path / "again.nc")
    for path in (FILES / f"fit-1-{name}.nc", tmp_path / "again.nc"):
        fit = dg.load(path)
        assert len(fit.model.time) == expected["rows"]
        assert fit.model.fit_ml().log_likelihood == pytest.approx(expected["log_likelihood"])
        forecast = fit.forecast(2, expected["future"], 1, paths=20_000)
        assert list(map(str, forecast.time)) == expected["times"]
        assert_allclose(forecast.summary()["median"], expected["medians"], atol=0.05)
