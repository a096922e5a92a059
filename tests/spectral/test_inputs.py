from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from bayes_dgtm import spectral
from bayes_dgtm.errors import DataError, DGTMError

X = np.random.default_rng(0).normal(size=50)
FIXED = [
    partial(spectral.autocovariance, max_lag=5),
    spectral.periodogram,
    partial(spectral.smoothed_periodogram, half_width=3),
    partial(spectral.smoothed_periodogram, half_width=35),
    partial(spectral.lag_window, max_lag=6),
    partial(spectral.ar_spectrum, order=0),
    partial(spectral.ar_spectrum, order=3),
    partial(spectral.long_run_variance, max_lag=4),
]


@pytest.mark.parametrize("missing", ["none", "shared", "own"])
@pytest.mark.parametrize("estimator", FIXED)
def test_extra_dimensions_are_separate_series(estimator, missing):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2, 80, 3))
    if missing != "none":
        gaps = rng.random(values.shape if missing == "own" else (80, 1)) < 0.15
        values = np.where(gaps, np.nan, values)
    draws = xr.DataArray(values, dims=("chain", "time", "draw"), coords={"draw": [10, 20, 30]})
    estimator = partial(estimator, gaps="modulate", detrend="linear", taper=0.1)
    result = estimator(draws).sel(chain=1, draw=20, drop=True)
    xr.testing.assert_allclose(result, estimator(values[1, :, 1]))


def test_several_series_share_the_chosen_bandwidth():
    x = np.cumsum(X)
    assert spectral.lag_window(np.stack([x, 5 * x])).max_lag == spectral.lag_window(x).max_lag


def test_containers_agree_and_are_left_unchanged():
    values = X.copy()
    values[4] = np.nan
    expected = spectral.periodogram(values, gaps="zero", taper=0.1).density
    for x in (
        [None if np.isnan(value) else value for value in values],
        np.ma.masked_array(X, np.isnan(values)),
        pd.Series(values).astype("Float64"),
        pl.Series(values).fill_nan(None),
        pd.DataFrame({"a": values}),
        xr.DataArray(values, dims="year"),
    ):
        assert_allclose(spectral.periodogram(x, gaps="zero", taper=0.1).density.squeeze(), expected)
    assert_allclose(values[5:], X[5:])


def test_dim_names_the_time_dimension():
    x = xr.DataArray(np.column_stack([X, 2 * X]), dims=("year", "site"), name="flow")
    result = spectral.periodogram(x, dim="year")
    assert result.density.dims == ("site", "omega")
    assert result.series == "flow"
    with pytest.raises(DataError, match="no dimension 'day'"):
        spectral.periodogram(x, dim="day")


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.full(1000, 0.1), "is constant"),
        (np.zeros(10), "is constant"),
        (np.stack([X, np.ones(50)]), r"dim_0=1\) is constant"),
        (np.full((100_000, 2), 0.1).T, "is constant"),
        ([1.0, 2.0], "too few values"),
        ([], "must be a series"),
        (3.0, "must be a series"),
        ([1, 2, np.inf, 4, 5], "infinite at position 2"),
        (pd.Series(list("abcde"), name="site"), "'site' must hold real numbers"),
        (X + 1j, "must hold real numbers"),
    ],
)
def test_unusable_series(x, message):
    with pytest.raises(DataError, match=message):
        spectral.periodogram(x)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (spectral.periodogram, {"taper": 0.6}, "from 0 to 0.5"),
        (spectral.periodogram, {"level": 95}, "between 0 and 1"),
        (spectral.periodogram, {"gaps": "drop"}, "one of 'raise', 'modulate', 'zero'"),
        (spectral.periodogram, {"detrend": True}, "one of 'mean', 'linear'"),
        (spectral.periodogram, {"dim": "time"}, "only to a DataArray"),
        (spectral.autocovariance, {"max_lag": 50}, "from 0 to 49"),
        (spectral.smoothed_periodogram, {"half_width": 25}, "from 0 to 24"),
        (spectral.smoothed_periodogram, {"half_width": 2.5}, "whole number"),
        (spectral.smoothed_periodogram, {"kernel": "box"}, "one of 'triangular'"),
        (spectral.smoothed_periodogram, {"kernel": [1, 1]}, "odd number"),
        (spectral.smoothed_periodogram, {"kernel": [1, 2, 3]}, "symmetric"),
        (spectral.smoothed_periodogram, {"kernel": [-1, 3, -1]}, "negative"),
        (spectral.smoothed_periodogram, {"kernel": [1, 2, 1], "half_width": 1}, "fix its width"),
        (spectral.lag_window, {"max_lag": -1}, "from 0 to 49"),
        (spectral.lag_window, {"window": "daniell", "nu": 0}, "above 0"),
        (spectral.lag_window, {"nu": 0.1}, "needs window='daniell'"),
        (spectral.lag_window, {"omega": [4]}, "from 0 to π"),
        (spectral.ar_spectrum, {"order": 49}, "from 0 to 48"),
        (spectral.ar_spectrum, {"order": 2, "max_order": 5}, "not both"),
        (spectral.white_noise_test, {"permutations": 18}, "19 or more"),
    ],
)
def test_unusable_arguments(function, options, message):
    bandwidth = options.keys() & {"max_lag", "half_width", "nu", "order"}
    with pytest.raises(DataError if bandwidth else DGTMError, match=message):
        function(X, **options)


def test_a_straight_line_has_nothing_left_after_detrending():
    with pytest.raises(DataError, match="a straight line"):
        spectral.periodogram(3 + 0.1 * np.arange(500), detrend="linear")


def test_one_column_and_rounded_years_are_a_plain_series():
    y = np.random.default_rng(0).normal(size=60)
    frame = pd.DataFrame({"flow": y}, np.round(1990 + np.arange(60) / 12, 2))
    estimate = spectral.periodogram(frame)
    assert estimate.attrs["series"] == "flow"
    np.testing.assert_array_equal(estimate["density"], spectral.periodogram(y)["density"])
