"""The frequencies at which a spectrum is evaluated, and Fourier sums on them."""

from typing import Any

import numpy as np
from scipy import fft

from bayes_dgtm.errors import DataError
from bayes_dgtm.spectral.series import as_floats

_CHUNK_SIZE = 2**20


class Frequencies:
    """The Fourier frequencies 2πk/T for k = 1..T//2, or the user's own ``omega``."""

    def __init__(self, length: int, omega: Any = None) -> None:
        self._length = length
        self._by_fft = omega is None
        if self._by_fft:
            self.omega = 2 * np.pi * (np.arange(1, length // 2 + 1) / length)
        else:
            self.omega = as_floats(np.atleast_1d(omega), "omega")
            within = (self.omega >= 0) & (self.omega <= np.pi * (1 + 1e-12))
            if self.omega.ndim != 1 or not within.all():
                raise DataError("omega must be a list of frequencies from 0 to π radians per step.")

    def fourier_sum(self, coefficients: np.ndarray) -> np.ndarray:
        """Return Σ a[j] exp(-iωj), for at most T coefficients."""
        if self._by_fft:
            return fft.rfft(coefficients, self._length)[..., 1:]
        return _direct_sum(coefficients, self.omega)

    def cosine_sum(self, coefficients: np.ndarray) -> np.ndarray:
        """Return a[0] + 2 Σ a[j] cos(ωj)."""
        return 2 * self.fourier_sum(coefficients).real - coefficients[..., :1]

    def squared_cosine_sum(self, coefficients: np.ndarray) -> np.ndarray:
        """Return a[0] + 2 Σ a[j] cos²(ωj)."""
        if self._by_fft:
            circle = around_the_circle(fft.rfft(coefficients, self._length).real, self._length)
            at_twice_omega = np.concatenate([circle, circle[..., :1]], axis=-1)[..., 2::2]
        else:
            at_twice_omega = _direct_sum(coefficients, 2 * self.omega).real
        return at_twice_omega + coefficients[..., 1:].sum(axis=-1, keepdims=True)


def around_the_circle(first_half: np.ndarray, length: int) -> np.ndarray:
    """Extend an even, periodic sequence from the indices 0..T//2 to 0..T-1."""
    return np.concatenate([first_half, first_half[..., (length - 1) // 2 : 0 : -1]], axis=-1)


def _direct_sum(coefficients: np.ndarray, omega: np.ndarray) -> np.ndarray:
    lags = np.arange(coefficients.shape[-1])
    step = max(1, _CHUNK_SIZE // lags.size)
    parts = [
        coefficients @ np.exp(-1j * np.outer(lags, omega[start : start + step]))
        for start in range(0, omega.size, step)
    ]
    return np.concatenate(parts, axis=-1)
