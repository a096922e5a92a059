"""The lag windows, and the plug-in rules that choose their width."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, log10, sqrt

import numpy as np

from bayes_dgtm.spectral.covariance import Autocovariances

GIVEN = "given"
FLAT_TOP_RULE = "Politis flat-top plug-in"
AR1_RULE = "Andrews AR(1) plug-in"

# The customary run of five negligible lags would overlook a weekly or monthly season.
_NEGLIGIBLE_RUN = 12


@dataclass(frozen=True)
class Window:
    """A lag window κ[j] = k(j / width).

    Near zero, 1 - k(u) is ``curvature`` × |u| ** ``exponent``, which sets the bias.
    ``roughness`` is the integral of k², which sets the variance.
    """

    shape: Callable[[np.ndarray], np.ndarray]
    exponent: int
    curvature: float
    roughness: float

    def best_width(self, peakedness: float, count: float) -> float:
        """Return the width that balances squared bias against variance."""
        balance = self.exponent * self.curvature**2 * peakedness * count / self.roughness
        return balance ** (1 / (2 * self.exponent + 1))


def _parzen(u: np.ndarray) -> np.ndarray:
    rest = 1 - u
    return np.where(u <= 0.5, 1 - 6 * u * u * rest, 2 * rest * rest * rest)


WINDOWS = {
    "bartlett": Window(lambda u: 1 - u, 1, 1.0, 2 / 3),
    "daniell": Window(np.sinc, 2, np.pi**2 / 6, 1.0),
    "parzen": Window(_parzen, 2, 6.0, 151 / 280),
    "tukey_hanning": Window(lambda u: (1 + np.cos(np.pi * u)) / 2, 2, np.pi**2 / 4, 3 / 4),
}
# What a triangular kernel over frequencies does to the lags.
SQUARED_SINC = Window(lambda u: np.sinc(u) ** 2, 2, np.pi**2 / 3, 2 / 3)


def pilot_lags(length: int) -> int:
    """Return the longest lag that `flat_top_width` reads."""
    return min(length - 1, 2 * (ceil(sqrt(length)) + _NEGLIGIBLE_RUN))


def flat_top_width(window: Window, covariances: Autocovariances) -> float:
    """Return the width that minimises the integrated squared error of the whole spectrum.

    The unknown spectrum is replaced by a pilot with a trapezoidal window, flat up to the lag
    after which the autocorrelations are negligible. Several series share one width.
    """
    count = float(covariances.series.count.mean())
    last = pilot_lags(covariances.series.length)
    squared = (covariances.correlations[:, : last + 1] ** 2).mean(axis=0)
    flat_until = 1
    for lag in np.flatnonzero(squared[: last // 2 + 1] > 4 * log10(count) / count):
        if lag > flat_until + _NEGLIGIBLE_RUN:
            break
        flat_until = max(flat_until, int(lag))

    lags = np.arange(1.0, last + 1)
    pilot = np.clip(2 - lags / flat_until, 0, 1) ** 2 * squared[1:]
    peakedness = 2 * (lags ** (2 * window.exponent) * pilot).sum() / (1 + 2 * pilot.sum())
    # Away from 0 and π an estimate has half the variance, as if from twice the data.
    return window.best_width(peakedness, 2 * count)


def ar1_width(window: Window, covariances: Autocovariances) -> float:
    """Return the width that minimises the squared error at frequency 0, for an AR(1) series."""
    # The correction for gaps can push a correlation past 1.
    rho = np.clip(covariances.correlations[:, 1], -0.999, 0.999)
    slope = 2 * rho / (1 - rho**2 if window.exponent == 1 else (1 - rho) ** 2)
    return window.best_width(float(np.mean(slope**2)), float(covariances.series.count.mean()))
