"""The periodogram, raw and smoothed over neighbouring frequencies."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from bayes_dgtm.errors import DataError
from bayes_dgtm.spectral.covariance import Autocovariances, power, relative_variances
from bayes_dgtm.spectral.frequencies import Frequencies, around_the_circle
from bayes_dgtm.spectral.results import equivalent_df, spectrum_dataset
from bayes_dgtm.spectral.series import Detrend, Gaps, PreparedSeries, as_floats, prepare
from bayes_dgtm.spectral.windows import (
    FLAT_TOP_RULE,
    GIVEN,
    SQUARED_SINC,
    WINDOWS,
    flat_top_width,
    pilot_lags,
)
from bayes_dgtm.utils.arguments import choice, whole

_KERNELS = ("triangular", "daniell", "modified_daniell")
# Direct sums keep their precision in deep troughs; beyond this the FFT is faster.
_MAX_DIRECT_WEIGHTS = 65


def periodogram(
    x: Any,
    *,
    detrend: Detrend = "mean",
    taper: float = 0.0,
    gaps: Gaps = "raise",
    level: float = 0.95,
    dim: Hashable | None = None,
) -> xr.Dataset:
    """Return the periodogram at the Fourier frequencies 2πk/T, k = 1..T//2.

    Parameters
    ----------
    x : array_like, Series, DataFrame or DataArray
        Evenly spaced values. Time is an array's last axis and a pandas object's index; every
        other dimension is kept. NaN and skipped time labels are gaps.
    detrend : {"mean", "linear"}
        Remove the mean, or the least-squares line.
    taper : float
        The share of the series at each end, up to 0.5, that a cosine bell tapers.
    gaps : {"raise", "modulate", "zero"}
        ``"modulate"`` estimates each lag from the pairs observed at that lag (amplitude
        modulation). It is consistent when the gaps do not depend on the values, but can be
        negative. ``"zero"`` puts the mean in the gaps and rescales. It is never negative and is
        right for white noise, but flattens any other spectrum.
    level : float
        The probability of the pointwise χ² intervals.
    dim : str, optional
        A DataArray's time dimension: by default ``"time"``, or else the last.

    Returns
    -------
    xarray.Dataset
        ``density``, its interval ``lower`` and ``upper``, and its equivalent degrees of freedom
        ``df``, over ``omega`` with the further coordinates ``frequency`` and ``period``; and the
        series' ``variance``. The attributes record the settings.

    Raises
    ------
    DataError
        If the series is constant, too short or unevenly spaced, or has gaps that ``gaps`` does
        not allow.
    """
    series = prepare(x, dim, detrend, taper, gaps)
    return _estimate(series, np.ones(1), level, {"estimator": "periodogram"})


def smoothed_periodogram(
    x: Any,
    kernel: str | ArrayLike = "triangular",
    half_width: int | None = None,
    *,
    detrend: Detrend = "mean",
    taper: float = 0.0,
    gaps: Gaps = "raise",
    level: float = 0.95,
    dim: Hashable | None = None,
) -> xr.Dataset:
    """Return the weighted mean of the periodogram around each Fourier frequency.

    The periodogram is reflected at 0 and π. Its ordinate at 0, which removing the mean has
    emptied, is replaced by its neighbour.

    Parameters
    ----------
    x : array_like, Series, DataFrame or DataArray
        As in `periodogram`.
    kernel : {"triangular", "daniell", "modified_daniell"} or array_like
        Weights on the ordinates m = -h..h: proportional to h + 1 - |m|; equal; equal with halves
        at the ends; or your own, symmetric and not negative, which are scaled to sum to 1.
    half_width : int, optional
        h, for a named kernel. Larger is smoother. By default Politis's flat-top plug-in rule
        chooses one value, at least 1, for all the series.
    detrend, taper, gaps, level, dim
        As in `periodogram`.

    Returns
    -------
    xarray.Dataset
        As from `periodogram`, with the attributes ``half_width`` and ``bandwidth_rule``.
    """
    series = prepare(x, dim, detrend, taper, gaps)
    widest = (series.length - 1) // 2
    rule = GIVEN
    if isinstance(kernel, str):
        choice(kernel, "kernel", _KERNELS)
        if half_width is None:
            half_width = int(np.clip(round(_best_half_width(series, kernel)), 1, widest))
            rule = FLAT_TOP_RULE
        weights = _named_weights(kernel, whole(half_width, "half_width", 0, widest, DataError))
    elif half_width is None:
        weights, kernel = _own_weights(kernel, widest), "custom"
    else:
        raise DataError("The kernel's weights fix its width. Leave half_width out.")
    attrs = {
        "estimator": "smoothed_periodogram",
        "kernel": kernel,
        "half_width": weights.size // 2,
        "bandwidth_rule": rule,
    }
    return _estimate(series, weights / weights.sum(), level, attrs)


def _named_weights(kernel: str, half_width: int) -> np.ndarray:
    if kernel == "triangular":
        return half_width + 1.0 - np.abs(np.arange(-half_width, half_width + 1))
    weights = np.ones(2 * half_width + 1)
    if kernel == "modified_daniell":
        weights[[0, -1]] = 0.5
    return weights


def _own_weights(kernel: ArrayLike, widest: int) -> np.ndarray:
    weights = as_floats(kernel, "kernel")
    if weights.ndim != 1 or weights.size % 2 == 0 or weights.size > 2 * widest + 1:
        raise DataError(
            f"kernel must be an odd number of weights, at most {2 * widest + 1} for this series, "
            f"but has shape {weights.shape}."
        )
    if not ((weights >= 0).all() and weights.any()):
        raise DataError("kernel weights must not be negative, missing or all zero.")
    if not np.allclose(weights / weights.max(), weights[::-1] / weights.max()):
        raise DataError("kernel weights must be symmetric. List them from -h to h.")
    return weights


def _best_half_width(series: PreparedSeries, kernel: str) -> float:
    """Choose the width of the kernel's lag window, and convert it to a number of ordinates."""
    window = SQUARED_SINC if kernel == "triangular" else WINDOWS["daniell"]
    width = flat_top_width(window, Autocovariances(series, pilot_lags(series.length)))
    span = series.length / max(width, 1)
    return {"triangular": span - 1, "daniell": (span - 1) / 2, "modified_daniell": span / 2}[kernel]


def _estimate(
    series: PreparedSeries, weights: np.ndarray, level: float, attrs: dict[str, Any]
) -> xr.Dataset:
    length = series.length
    frequencies = Frequencies(length)
    if series.corrects_gaps:
        covariances = Autocovariances(series, length - 1)
        # The kernel passes the lags below about T / size. Without lag 1, all is aliased.
        covariances.require_pairs(max(1, length // (2 * weights.size)) if weights.size > 1 else 1)
        ordinates = frequencies.cosine_sum(covariances.values)
        df = _df_by_lag(frequencies, weights, covariances.relative_variances(length - 1))
    else:
        ordinates = power(frequencies.fourier_sum(series.values)) / series.divisor
        if (series.amplitude == 1).all():
            df = _df_of_independent_ordinates(weights, length)
        else:
            df = _df_by_lag(frequencies, weights, relative_variances(series, length - 1))

    if weights.size > 1:
        ordinates = _smooth(ordinates, weights, length)
        if not series.corrects_gaps:
            ordinates = np.maximum(ordinates, 0)  # The FFT's rounding can dip below.
    return spectrum_dataset(series, frequencies, ordinates / (2 * np.pi), df, level, attrs)


def _df_by_lag(frequencies: Frequencies, weights: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return the df from the kernel's lag window, as a taper or gaps correlate the ordinates."""
    half_width, length = weights.size // 2, variances.shape[-1]
    first_half = np.append(1, frequencies.cosine_sum(weights[half_width:]))
    return equivalent_df(frequencies, around_the_circle(first_half, length), variances)


def _df_of_independent_ordinates(weights: np.ndarray, length: int) -> np.ndarray:
    """Return 2 / Σ w², reduced where the kernel reaches past 0 or π and meets its mirror image."""
    size = min(length, fft.next_fast_len(2 * weights.size - 1, real=True))
    overlap = np.pad(fft.irfft(fft.rfft(weights, size) ** 2, size), (0, length - size))
    overlap = np.roll(overlap, 1 - weights.size)
    return 2 / (overlap[0] + np.append(overlap, overlap[0])[2::2])


def _smooth(ordinates: np.ndarray, weights: np.ndarray, length: int) -> np.ndarray:
    half_width = weights.size // 2
    circle = around_the_circle(np.concatenate([ordinates[..., :1], ordinates], axis=-1), length)
    extended = np.concatenate(
        [circle[..., length + 1 - half_width :], circle[..., : length // 2 + half_width + 1]],
        axis=-1,
    )
    if weights.size <= _MAX_DIRECT_WEIGHTS:
        return ndimage.correlate1d(extended, weights)[..., half_width:-half_width]
    size = fft.next_fast_len(extended.shape[-1], real=True)
    convolved = fft.irfft(fft.rfft(extended, size) * fft.rfft(weights, size), size)
    return convolved[..., 2 * half_width : extended.shape[-1]]
