"""Autocovariances, and the estimators that weight them by lag."""

from collections.abc import Hashable
from math import log10
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayes_dgtm.errors import DataError
from bayes_dgtm.spectral.covariance import Autocovariances
from bayes_dgtm.spectral.frequencies import Frequencies
from bayes_dgtm.spectral.results import equivalent_df, labelled, spectrum_dataset
from bayes_dgtm.spectral.series import Detrend, Gaps, PreparedSeries, prepare
from bayes_dgtm.spectral.windows import (
    AR1_RULE,
    FLAT_TOP_RULE,
    GIVEN,
    WINDOWS,
    ar1_width,
    flat_top_width,
    pilot_lags,
)
from bayes_dgtm.utils.arguments import choice, positive, whole


def customary_max_lag(series: PreparedSeries) -> int:
    """Return 10 log10(T), the usual length of a correlogram and limit of an AR order."""
    count = int(series.count.min())
    return min(count - 2, int(10 * log10(count)))


def autocovariance(
    x: Any,
    max_lag: int | None = None,
    *,
    detrend: Detrend = "mean",
    taper: float = 0.0,
    gaps: Gaps = "raise",
    dim: Hashable | None = None,
) -> xr.Dataset:
    """Return the sample autocovariances, with divisor T, and autocorrelations.

    Parameters
    ----------
    x : array_like, Series, DataFrame or DataArray
        As in `periodogram`.
    max_lag : int, optional
        The last lag, below T. By default 10 log10(T).
    detrend, taper, gaps, dim
        As in `periodogram`.

    Returns
    -------
    xarray.Dataset
        ``autocovariance`` and ``autocorrelation`` over ``lag``, from 0. With
        ``gaps="modulate"``, a lag at which no pair was observed is NaN.
    """
    series = prepare(x, dim, detrend, taper, gaps)
    max_lag = customary_max_lag(series) if max_lag is None else max_lag
    max_lag = whole(max_lag, "max_lag", 0, series.length - 1, DataError)
    covariances = Autocovariances(series, max_lag)
    values = np.where(covariances.unobserved, np.nan, covariances.values)
    variables: dict[str, Any] = {
        "autocovariance": (("lag",), values),
        "autocorrelation": (("lag",), values / values[..., :1]),
    }
    return labelled(series, variables, {"lag": np.arange(max_lag + 1)}, {})


def lag_window(
    x: Any,
    window: str = "parzen",
    max_lag: int | None = None,
    *,
    nu: float | None = None,
    omega: ArrayLike | None = None,
    detrend: Detrend = "mean",
    taper: float = 0.0,
    gaps: Gaps = "raise",
    level: float = 0.95,
    dim: Hashable | None = None,
) -> xr.Dataset:
    """Return the spectrum from autocovariances that a window κ[j] weights.

    Parameters
    ----------
    x : array_like, Series, DataFrame or DataArray
        As in `periodogram`.
    window : {"parzen", "bartlett", "tukey_hanning", "daniell"}
        The first three fall from 1 at lag 0 to 0 at lag q + 1; Bartlett's is 1 - j / (q + 1).
        Daniell's is sin(νj) / (νj) on all lags, which averages the periodogram over ω ± ν.
        Only the Tukey–Hanning estimate can be negative on a complete series.
    max_lag : int, optional
        q, below T. Smaller is smoother. For Daniell's window it sets ν = π / (q + 1). By default
        Politis's flat-top plug-in rule chooses one value, at least 1, for all the series.
    nu : float, optional
        Daniell's ν in radians per step, up to π, instead of ``max_lag``.
    omega : array_like, optional
        Frequencies from 0 to π to use instead of the Fourier frequencies. They are summed
        directly, at a cost of frequencies × lags.
    detrend, taper, gaps, level, dim
        As in `periodogram`.

    Returns
    -------
    xarray.Dataset
        As from `periodogram`, with the attributes ``bandwidth_rule`` and ``max_lag`` or ``nu``.
        A negative estimate has no interval.
    """
    series = prepare(x, dim, detrend, taper, gaps)
    return _estimate(series, window, max_lag, nu, omega, level, FLAT_TOP_RULE)


def long_run_variance(
    x: Any,
    window: str = "bartlett",
    max_lag: int | None = None,
    *,
    detrend: Detrend = "mean",
    taper: float = 0.0,
    gaps: Gaps = "raise",
    level: float = 0.95,
    dim: Hashable | None = None,
) -> xr.Dataset:
    """Return 2π s(0), the limit of T times the variance of a complete series' mean.

    Parameters
    ----------
    x : array_like, Series, DataFrame or DataArray
        As in `periodogram`.
    window : {"bartlett", "parzen", "tukey_hanning", "daniell"}
        As in `lag_window`. Bartlett's gives the Newey–West estimate.
    max_lag : int, optional
        As in `lag_window`, but by default from Andrews's AR(1) plug-in rule.
    detrend, taper, gaps, level, dim
        As in `periodogram`.

    Returns
    -------
    xarray.Dataset
        ``long_run_variance`` with ``lower``, ``upper`` and ``df``, and the ordinary ``variance``;
        the attributes hold ``max_lag`` and ``bandwidth_rule``.
    """
    series = prepare(x, dim, detrend, taper, gaps)
    spectrum = _estimate(series, window, max_lag, None, [0.0], level, AR1_RULE)
    at_zero = spectrum.isel(omega=0, drop=True).assign_attrs(estimator="long_run_variance")
    scaled = {name: 2 * np.pi * at_zero[name] for name in ("density", "lower", "upper")}
    return at_zero.assign(scaled).rename(density="long_run_variance")


def _estimate(
    series: PreparedSeries,
    window: str,
    max_lag: int | None,
    nu: float | None,
    omega: ArrayLike | None,
    level: float,
    default_rule: str,
) -> xr.Dataset:
    choice(window, "window", WINDOWS)
    frequencies = Frequencies(series.length, omega)
    last = series.length - 1
    attrs: dict[str, Any] = {"estimator": "lag_window", "window": window, "bandwidth_rule": GIVEN}
    covariances = Autocovariances(series, last) if window == "daniell" else None

    if nu is not None:
        if window != "daniell" or max_lag is not None:
            raise DataError("nu needs window='daniell', and replaces max_lag. Pass only one.")
        attrs["nu"] = positive(nu, "nu", np.pi, DataError)
        width = np.pi / nu
    else:
        if max_lag is None:
            covariances = covariances or Autocovariances(series, pilot_lags(series.length))
            choose = flat_top_width if default_rule == FLAT_TOP_RULE else ar1_width
            max_lag = int(np.clip(round(choose(WINDOWS[window], covariances)) - 1, 1, last))
            attrs["bandwidth_rule"] = default_rule
        attrs["max_lag"] = whole(max_lag, "max_lag", 0, last, DataError)
        width = attrs["max_lag"] + 1

    reach = last if window == "daniell" else attrs["max_lag"]
    if covariances is None or covariances.values.shape[-1] <= reach:
        covariances = Autocovariances(series, reach)
    # Beyond half its width a window gives a lag little weight.
    covariances.require_pairs(int(min(width, last) // 2))
    weights = WINDOWS[window].shape(np.arange(reach + 1) / width)
    density = frequencies.cosine_sum(weights * covariances.values[..., : reach + 1]) / (2 * np.pi)
    if window != "tukey_hanning" and not series.corrects_gaps:
        density = np.maximum(density, 0)  # Only rounding can take these below zero.
    df = equivalent_df(frequencies, weights, covariances.relative_variances(reach))
    return spectrum_dataset(series, frequencies, density, df, level, attrs)
