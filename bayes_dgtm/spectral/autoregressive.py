"""The spectrum of an autoregression fitted by Yule–Walker."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import fft

from bayes_dgtm.errors import DataError
from bayes_dgtm.spectral.covariance import Autocovariances, power
from bayes_dgtm.spectral.frequencies import Frequencies
from bayes_dgtm.spectral.lag_windows import customary_max_lag
from bayes_dgtm.spectral.results import equivalent_df, labelled, spectrum_dataset
from bayes_dgtm.spectral.series import Detrend, Gaps, prepare
from bayes_dgtm.spectral.windows import GIVEN
from bayes_dgtm.utils.arguments import whole


def ar_spectrum(
    x: Any,
    order: int | None = None,
    *,
    max_order: int | None = None,
    small_sample: bool = False,
    omega: ArrayLike | None = None,
    detrend: Detrend = "mean",
    taper: float = 0.0,
    gaps: Gaps = "raise",
    level: float = 0.95,
    dim: Hashable | None = None,
) -> xr.Dataset:
    """Return σ² / (2π |1 - Σ a[k] exp(-iωk)|²) for the Yule–Walker autoregression.

    Parameters
    ----------
    x : array_like, Series, DataFrame or DataArray
        As in `periodogram`.
    order : int, optional
        p. By default the one that minimises AIC, T log σ² + 2p, summed over all the series.
        With ``gaps="modulate"`` the penalty grows to match the noisier autocovariances.
    max_order : int, optional
        The highest order that AIC considers; by default 10 log10(T).
    small_sample : bool
        Multiply σ² by T / (T - p - 1), as R's ``spec.ar`` does. The spectrum then integrates to
        that multiple of the variance.
    omega : array_like, optional
        Frequencies from 0 to π to use instead of the Fourier frequencies.
    detrend, taper, gaps, level, dim
        As in `periodogram`.

    Returns
    -------
    xarray.Dataset
        As from `periodogram`, with ``coefficients`` over ``lag``, ``innovation_variance``, and the
        attributes ``order`` and ``bandwidth_rule``. The intervals take the order as known and
        are too narrow at sharp peaks.
    """
    series = prepare(x, dim, detrend, taper, gaps)
    frequencies = Frequencies(series.length, omega)
    highest = int(series.count.min()) - 2
    if order is not None:
        if max_order is not None:
            raise DataError("max_order limits the search for an order. Pass it or order, not both.")
        order = whole(order, "order", 0, highest, DataError)
        covariances, rule = Autocovariances(series, order), GIVEN
    else:
        max_order = customary_max_lag(series) if max_order is None else max_order
        covariances = Autocovariances(series, whole(max_order, "max_order", 0, highest, DataError))
        order, rule = _order_by_aic(covariances), "AIC"
    covariances.require_pairs(min(max(order, 1), covariances.values.shape[-1] - 1))
    coefficients, variance = _yule_walker(covariances.values, order)
    if small_sample:
        variance = variance * series.count / (series.count - order - 1)

    gain = power(frequencies.fourier_sum(_polynomial(coefficients)))
    density = variance[..., None] / (2 * np.pi * gain)
    # For a long autoregression the variance is that of a window cut off at the same lag.
    df = equivalent_df(frequencies, np.ones(order + 1), covariances.relative_variances(order))
    attrs = {"estimator": "ar_spectrum", "order": order, "bandwidth_rule": rule}
    fitted = labelled(
        series,
        {"coefficients": (("lag",), coefficients), "innovation_variance": ((), variance)},
        {"lag": np.arange(1, order + 1)},
        {},
    )
    return spectrum_dataset(series, frequencies, density, df, level, attrs).assign(fitted)


def _levinson_durbin(covariances: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the coefficients and innovation variance of each order, while stationary."""
    coefficients, variance = covariances[..., :0], covariances[..., 0]
    yield coefficients, variance
    for order in range(1, covariances.shape[-1]):
        predicted = (coefficients * covariances[..., order - 1 : 0 : -1]).sum(axis=-1)
        partial = ((covariances[..., order] - predicted) / variance)[..., None]
        if (np.abs(partial) >= 1).any():
            return
        coefficients = np.concatenate(
            [coefficients - partial * coefficients[..., ::-1], partial], axis=-1
        )
        variance = np.asarray(variance * (1 - partial[..., 0] ** 2))
        yield coefficients, variance


def _yule_walker(covariances: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    for coefficients, variance in _levinson_durbin(covariances):
        if coefficients.shape[-1] == order:
            return coefficients, variance
    raise DataError(
        f"No stationary autoregression of order {order} has these autocovariances. Use an order "
        f"of at most {coefficients.shape[-1]}, or gaps='zero' if the series has gaps."
    )


def _order_by_aic(covariances: Autocovariances) -> int:
    series = covariances.series
    unobserved = covariances.unobserved.reshape(-1, covariances.values.shape[-1]).any(axis=0)
    usable = covariances.values[..., : unobserved.argmax() if unobserved.any() else None]
    fits = list(_levinson_durbin(usable))
    penalties = _penalties_with_gaps(covariances, fits) if series.corrects_gaps else 2.0
    fit_terms = np.array([np.mean(series.count * np.log(variance)) for _, variance in fits])
    return int(np.argmin(fit_terms + np.cumsum(np.broadcast_to(penalties, len(fits)))))


def _penalties_with_gaps(
    covariances: Autocovariances, fits: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Return twice what each further lag gains by chance, which is 1 on a complete series.

    Gaps thin out a lag's pairs, and leak a flat floor into the spectrum that matters most in its
    troughs. With the usual penalty AIC would fit that noise.
    """
    series, lags = covariances.series, np.arange(len(fits))
    inflation = covariances.relative_variances(len(fits) - 1) / (1 - lags / series.length)
    paired = np.minimum(1 / (series.count[..., None] * inflation), 1)
    penalties = np.zeros(len(fits))
    for lag, (coefficients, variance) in enumerate(fits[:-1], start=1):
        gain = power(fft.fft(_polynomial(coefficients), 2 * lag))
        floor_to_spectrum = gain * (covariances.values[..., 0] / variance)[..., None]
        share = paired[..., lag, None]
        penalties[lag] = 2 * np.mean((share + (1 - share) * floor_to_spectrum) ** 2 / share)
    return penalties


def _polynomial(coefficients: np.ndarray) -> np.ndarray:
    return np.insert(-coefficients, 0, 1, axis=-1)
