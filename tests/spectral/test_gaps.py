from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import signal

from bayes_dgtm import spectral
from bayes_dgtm.errors import DataError
from bayes_dgtm.io.datasets import load_data

OZONE = load_data("airquality")["ozone"]
ESTIMATORS = [
    spectral.autocovariance,
    spectral.periodogram,
    spectral.smoothed_periodogram,
    spectral.lag_window,
    spectral.ar_spectrum,
    spectral.long_run_variance,
]
TIMES = {
    "days": pd.date_range("2020-01-01", periods=40),
    "dates": pd.Index(pd.date_range("2020-01-01", periods=40).date),
    "text": pd.date_range("2020-01-01", periods=40).strftime("%Y-%m-%d"),
    "days over a clock change": pd.date_range("2020-03-01", periods=40, tz="Europe/London"),
    "hours over a clock change": pd.date_range("2020-03-28", periods=40, freq="h", tz="CET"),
    "four weeks": pd.date_range("2020-01-01", periods=40, freq="28D"),
    "month starts": pd.date_range("2020-01-01", periods=40, freq="MS"),
    "month ends": pd.date_range("2020-01-01", periods=40, freq="ME"),
    "quarters": pd.date_range("2020-01-01", periods=40, freq="QS"),
    "year ends": pd.date_range("1980-01-01", periods=40, freq="YE"),
    "periods": pd.period_range("2020-01", periods=40, freq="M"),
    "durations": pd.timedelta_range(0, periods=40, freq="10min"),
    "quarters as text": pd.period_range("2000Q1", periods=40, freq="Q").astype(str),
    "days as other text": pd.date_range("2020-01-01", periods=40).strftime("%d/%m/%Y"),
    "day codes": pd.date_range("2020-01-01", periods=40).strftime("%Y%m%d").astype(int),
    "rows": pd.RangeIndex(40),
    "decimal years": pd.Index(np.round(2000 + np.arange(40) / 12, 3)),
}


@pytest.mark.parametrize("estimator", [*ESTIMATORS, spectral.white_noise_test])
def test_gaps_are_refused_by_default(estimator):
    for x in (OZONE, OZONE.dropna()):
        with pytest.raises(DataError, match=r"'ozone' lacks 37 of its 153 steps.*at 1973-05-05"):
            estimator(x)


def test_dated_values_are_put_in_order():
    shuffled = OZONE.dropna().sample(frac=1, random_state=0)
    expected = spectral.periodogram(OZONE, gaps="zero").density
    assert_allclose(spectral.periodogram(shuffled, gaps="zero").density, expected)


@pytest.mark.parametrize("kind", TIMES)
def test_a_skipped_label_is_a_gap(kind):
    values = np.random.default_rng(0).normal(size=40)
    # A list of labels declares no frequency, like dates read from a file.
    complete = pd.Series(values.copy(), list(TIMES[kind]))
    assert_allclose(spectral.periodogram(complete).density, spectral.periodogram(values).density)

    values[[7, 20, 21]] = np.nan
    skipping = complete[~np.isnan(values)]
    expected = spectral.periodogram(values, gaps="zero").density
    for x in (skipping, xr.DataArray(skipping, dims="time")):
        with pytest.raises(DataError, match="lacks 3 of its 40 steps"):
            spectral.periodogram(x)
        assert_allclose(spectral.periodogram(x, gaps="zero").density, expected)


def test_weekends_are_no_gaps_but_a_holiday_is():
    x = pd.Series(np.sin(np.arange(20)), list(pd.bdate_range("2024-01-01", periods=20)))
    assert_allclose(spectral.periodogram(x).density, spectral.periodogram(x.values).density)
    with pytest.raises(DataError, match="lacks 1 of its 20 steps, the first at 2024-01-15"):
        spectral.periodogram(x.drop(pd.Timestamp("2024-01-15")))


def test_a_shuffled_index_is_refused():
    x = pd.Series(np.sin(np.arange(20))).sample(frac=1, random_state=0)
    with pytest.raises(DataError, match="rows were shuffled"):
        spectral.periodogram(x)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1, 2, 2, 3, 4], "2 occurs twice"),
        (
            [0, 1, 2.5, 3.5, 4.5],
            "not evenly spaced: see the step from 1 to 2.5.*without their index",
        ),
        ([0, 1, 2, 3, 10**12], "the limit is 5,000,000"),
        ([0, 1, np.nan, 3, 4], "missing at row 2"),
    ],
)
def test_unusable_times(times, message):
    with pytest.raises(DataError, match=message):
        spectral.periodogram(pd.Series([1, 3, 2, 5, 4], pd.Index(times, name="t")), gaps="zero")


def test_autocovariances_come_from_the_observed_pairs():
    centred = OZONE - OZONE.mean()
    products = [centred * centred.shift(lag) for lag in range(153)]
    modulated = [pairs.mean() * (153 - lag) / 153 for lag, pairs in enumerate(products)]
    zero_filled = [pairs.sum() / 116 for pairs in products]
    for gaps, expected in (("modulate", modulated), ("zero", zero_filled)):
        result = spectral.autocovariance(OZONE, 152, gaps=gaps)
        assert_allclose(result.autocovariance, expected, rtol=1e-9)


def test_trend_is_fitted_to_the_observed_steps():
    tilted = OZONE + 3 * np.arange(153)
    estimate = partial(spectral.periodogram, gaps="zero", detrend="linear")
    assert_allclose(estimate(tilted).density, estimate(OZONE).density)


@pytest.mark.parametrize("taper", [0, 0.25])
@pytest.mark.parametrize(
    "estimator",
    [
        spectral.periodogram,
        partial(spectral.smoothed_periodogram, half_width=6),
        partial(spectral.lag_window, max_lag=15),
    ],
)
def test_modulation_recovers_what_the_complete_series_would_give(estimator, taper):
    x = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(3000, 153)))
    gappy = np.where(OZONE.isna(), np.nan, x)
    complete, modulated, zero_filled = (
        estimator(values, taper=taper, gaps=gaps).density.mean("dim_0")[8:]
        for values, gaps in ((x, "raise"), (gappy, "modulate"), (gappy, "zero"))
    )
    assert np.abs(modulated / complete - 1).mean() < 0.03
    assert np.abs(zero_filled / complete - 1).mean() > 0.15


def test_autoregression_is_recovered_through_gaps():
    rng = np.random.default_rng(0)
    x = signal.lfilter([1], [1, -0.6, 0.3], rng.normal(size=(20, 5000)))
    x[rng.random(x.shape) < 0.3] = np.nan
    result = spectral.ar_spectrum(x, gaps="modulate")
    assert result.order == 2
    assert_allclose(result.coefficients.mean("dim_0"), [0.6, -0.3], atol=0.02)


def test_a_negative_estimate_has_no_interval():
    result = spectral.periodogram(OZONE, gaps="modulate")
    assert (result.density < 0).any()
    assert (result.lower.isnull() == (result.density < 0)).all()
    assert (spectral.lag_window(OZONE, "bartlett", 100, gaps="zero").density >= 0).all()


@pytest.mark.parametrize("estimator", ESTIMATORS[1:])
def test_a_lag_that_is_never_observed_is_refused(estimator):
    x = np.where(np.arange(60) % 2, np.nan, np.sin(np.arange(60)))
    with pytest.raises(DataError, match="no two values 1 steps apart"):
        estimator(x, gaps="modulate")


def test_correlations_that_no_autoregression_has_are_refused():
    x = [9, 9, np.nan, -9, -9, np.nan, 0, np.nan, 0, np.nan, 0]
    with pytest.raises(DataError, match="order of at most 0"):
        spectral.ar_spectrum(x, 1, gaps="modulate")
    assert spectral.ar_spectrum(x, gaps="modulate").order == 0
