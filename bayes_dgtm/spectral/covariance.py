"""Autocovariances by FFT, with the correction for gaps, and their sampling variances."""

import numpy as np
from scipy import fft

from bayes_dgtm.errors import DataError
from bayes_dgtm.spectral.series import PreparedSeries

# Below this share of lag 0, a sum of products is the FFT's rounding error.
_NO_PAIRS = 1e-13
_TAPER_CELLS = 2**14


def power(transform: np.ndarray) -> np.ndarray:
    """Return the squared modulus."""
    return transform.real**2 + transform.imag**2


def lagged_products(values: np.ndarray, max_lag: int) -> np.ndarray:
    """Return Σ v[t] v[t+j] for j = 0..max_lag."""
    size = fft.next_fast_len(values.shape[-1] + max_lag, real=True)
    return fft.irfft(power(fft.rfft(values, size)), size)[..., : max_lag + 1]


class Autocovariances:
    """The autocovariances of prepared series up to ``max_lag``.

    A gap removes pairs from each lag's sum. Amplitude modulation scales the sum up to what the
    complete series would have given; a lag without a single pair is left at zero.
    """

    def __init__(self, series: PreparedSeries, max_lag: int) -> None:
        self.series = series
        self._scale = np.ones(max_lag + 1)
        if series.corrects_gaps:
            complete = _pair_weights(series.taper, max_lag)
            observed = _pair_weights(series.amplitude, max_lag)
            self._scale = np.divide(
                complete / complete[0],
                observed / observed[..., :1],
                out=np.zeros(observed.shape),
                where=observed > _NO_PAIRS * observed[..., :1],
            )
        self._scale = self._scale / series.divisor
        self.values = lagged_products(series.values, max_lag) * self._scale

    @property
    def correlations(self) -> np.ndarray:
        """The autocorrelations, one row for each series."""
        return (self.values / self.values[..., :1]).reshape(-1, self.values.shape[-1])

    @property
    def unobserved(self) -> np.ndarray:
        """Whether each lag had no pair to be estimated from."""
        return self._scale == 0

    def require_pairs(self, max_lag: int) -> None:
        """Raise if a lag on which the estimate rests was never observed."""
        unobserved = self.unobserved[..., : max_lag + 1]
        if unobserved.any():
            which = self.series.source.describe_first(unobserved.any(axis=-1))
            raise DataError(
                f"{which} has no two values {np.argwhere(unobserved)[0, -1]} steps apart, so that "
                "lag cannot be estimated. Smooth more, use fewer lags or a longer time step, "
                "or pass gaps='zero'."
            )

    def relative_variances(self, max_lag: int) -> np.ndarray:
        """Return the white-noise variances of the autocovariances, as corrected for gaps."""
        return relative_variances(self.series, max_lag, self._scale[..., : max_lag + 1])


def relative_variances(
    series: PreparedSeries, max_lag: int, scale: np.ndarray | None = None
) -> np.ndarray:
    """Return Var c[j] / c[0]² under Gaussian white noise; half of it at lag 0."""
    scale = 1 / series.divisor if scale is None else scale
    if series.settings["taper"] and series.length > _TAPER_CELLS and series.amplitude.all():
        return _smooth_pair_weights(series.taper**2, max_lag) * scale**2
    return _pair_weights(series.amplitude**2, max_lag) * scale**2


def _smooth_pair_weights(bell: np.ndarray, max_lag: int) -> np.ndarray:
    """Approximate a long taper's lagged products, to about four digits, from a coarse copy."""
    cell = bell.size / _TAPER_CELLS
    coarse = bell[((np.arange(_TAPER_CELLS) + 0.5) * cell).astype(int)]
    products = cell * lagged_products(coarse, _TAPER_CELLS)
    return np.interp(np.arange(max_lag + 1.0), cell * np.arange(_TAPER_CELLS + 1), products)


def _pair_weights(amplitude: np.ndarray, max_lag: int) -> np.ndarray:
    if (amplitude == 1).all():
        return amplitude.shape[-1] - np.arange(max_lag + 1.0)
    return lagged_products(amplitude, max_lag)
