"""The compound Poisson-gamma family."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from bayes_dgtm.errors import ModelError
from bayes_dgtm.families.base import NON_NEGATIVE, Family
from bayes_dgtm.families.counts import LARGEST_RATE
from bayes_dgtm.families.special import HALF_LOG_TWO_PI, exp, log, stirling_error
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import inlined, kernel

_DEGREE = 8
_HEADER = 4  # the table begins with the power, its first and last log peak, and a piece's width
_SADDLEPOINT = 1e5  # from this y^(2 - power) / φ on, the expansion is good to 1e-10


@kernel
def _series(log_peaks: Array, shape: float) -> Array:
    """Return log(y × density) at μ = y, summed over the number of gamma summands.

    The terms form a bell around the peak; where it is wide, every few terms give the same sum.
    """
    out, log_shape = np.empty(len(log_peaks)), log(shape)
    for k, log_peak in enumerate(log_peaks):
        peak = exp(log_peak)
        width = math.sqrt(peak / (1.0 + shape))
        stride, first = max(1.0, np.floor(width / 1.4)), max(1.0, np.floor(peak - 8.0 * width))
        nearest = max(1.0, np.round(peak))
        least, total = nearest * (log(nearest) - log_peak - 1.0) + peak, 0.0
        for step in range(
            int((peak + 8.0 * width + 16.0 / (1.0 + shape) + 1.0 - first) / stride) + 1
        ):
            j = first + step * stride
            log_j = log(j)
            misfit = j * (log_j - log_peak - 1.0) + peak - least
            errors = stirling_error(j, log_j) + stirling_error(j * shape, log_j + log_shape)
            total += exp(-(1.0 + shape) * misfit - errors)
        out[k] = (
            log(total * stride) - (1.0 + shape) * least + 0.5 * log_shape - 2.0 * HALF_LOG_TWO_PI
        )
    return out


@lru_cache(16)
def _tabulate(power: float) -> Array:
    """Return `_series` as piecewise polynomials, which are a hundred times faster than the sum."""
    shape = (2 - power) / (power - 1)
    first, width = -40 / (1 + shape), 0.5 / (1 + shape)
    pieces = math.ceil((math.log(_SADDLEPOINT / (2 - power)) - first) / width)
    nodes = 0.5 * np.polynomial.chebyshev.chebpts1(_DEGREE + 1)
    values = _series((first + width * (np.arange(pieces + 1)[:, None] + nodes)).ravel(), shape)
    coefficients = np.linalg.solve(np.vander(nodes), values.reshape(-1, _DEGREE + 1).T).T
    return np.concatenate([[power, first, first + width * pieces, width], coefficients.ravel()])


@inlined
def _normaliser(table: Array, log_y: float, zeta: float) -> tuple[float, float]:
    """Return log(y × density) at μ = y, and its derivative by log φ."""
    power, first, last, width = table[0], table[1], table[2], table[3]
    log_ratio = (2.0 - power) * log_y - zeta
    ratio, log_peak = exp(log_ratio), log_ratio - log(2.0 - power)
    tabulated = log_peak < last
    place = (log_peak - first if tabulated and log_peak > first else 0.0) * (1.0 / width)
    piece = int(place + 0.5)
    value = slope = 0.0
    for k in range(_DEGREE + 1):
        slope = slope * (place - piece) + value
        value = value * (place - piece) + table[np.uint64(_HEADER + piece * (_DEGREE + 1) + k)]
    slope *= -1.0 / width
    if log_peak < first:  # one summand is all that counts
        peak, steepness = ratio * (1.0 / (2.0 - power)), 1.0 / (power - 1.0)
        value += (log_peak - first - peak + exp(first)) * steepness
        slope = (peak - 1.0) * steepness
    if not tabulated:
        correction = power * (power - 3.0) / 24.0 / ratio
        value, slope = 0.5 * log_ratio - HALF_LOG_TWO_PI + correction, correction - 0.5
    return value, slope


@inlined
def _misfit(y: float, log_y: float, power: float, theta: float, zeta: float) -> tuple[float, float]:
    """Return the unit deviance over 2φ, and minus its derivative by θ."""
    own, error = exp((2.0 - power) * log_y - zeta), theta - log_y
    rising = exp((2.0 - power) * error - (zeta if y == 0.0 else 0.0))
    falling, above, below = exp((1.0 - power) * error), 1.0 / (2.0 - power), 1.0 / (power - 1.0)
    misfit = own * ((rising - 1.0) * above + (falling - 1.0) * below)
    return (rising * above, -rising) if y == 0.0 else (misfit, own * (falling - rising))


@dataclass(frozen=True)
class Tweedie(Family):
    """Tweedie, with mean μ and variance φμ^power, for positive data with exact zeros.

    Parameters
    ----------
    power : float
        From 1.001 (nearly Poisson) to 1.999 (nearly gamma).
    """

    power: float
    name = "tweedie"
    support = NON_NEGATIVE
    default_link = "log"

    def __post_init__(self) -> None:
        if not (isinstance(self.power, int | float | np.number) and 1.001 <= self.power <= 1.999):
            raise ModelError(f"Tweedie needs a power from 1.001 to 1.999, not {self.power!r}.")
        object.__setattr__(self, "power", float(self.power))

    @staticmethod
    def log_density(y: float, cached: float, size: Any, theta: float, zeta: float) -> float:
        normaliser = _normaliser(size, cached, zeta)[0] - cached
        return (normaliser if y > 0.0 else 0.0) - _misfit(y, cached, size[0], theta, zeta)[0]

    @staticmethod
    def score(y: float, cached: float, size: Any, theta: float, zeta: float) -> tuple:
        misfit, by_theta = _misfit(y, cached, size[0], theta, zeta)
        normaliser = _normaliser(size, cached, zeta)[1]
        return by_theta, misfit + (normaliser if y > 0.0 else 0.0)

    @staticmethod
    def information(size: Any, theta: float, zeta: float) -> tuple:
        weight = exp((2.0 - size[0]) * theta - zeta)
        return weight, 0.5 + 0.5 / (1.0 + weight)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        rate = np.minimum(mu ** (2 - size) / (phi * (2 - size)), LARGEST_RATE)
        shape = (2 - size) / (size - 1)
        return rng.standard_gamma(rng.poisson(rate) * shape) * mu / (rate * shape)

    def _summands(self, mu: Array, phi: Array) -> tuple[Array, float, Array]:
        """Return the Poisson rate of the summands, and their gamma shape and scale."""
        rate = mu ** (2 - self.power) / (phi * (2 - self.power))
        shape = (2 - self.power) / (self.power - 1)
        return rate, shape, mu / (rate * shape)

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        rate, shape, scale = self._summands(mu, phi)
        spread = np.sqrt(rate)
        stride = np.maximum(1, np.floor(spread / (2 * np.sqrt(1 + shape))))
        first = np.maximum(0, np.floor(rate - 7 * spread))
        total = mass = 0 * rate
        for step in range(int(np.max((14 * spread + 14) / stride)) + 1):
            count = first + step * stride
            weight = np.exp(special.xlogy(count, rate) - rate - special.gammaln(count + 1))
            total = total + weight * np.where(count, special.gammainc(count * shape, y / scale), 1)
            mass = mass + weight
        return total / mass

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        return mu, phi * mu**self.power

    def quadrature(self, mu: Array, phi: Array, *_: Array) -> tuple[Array, Array]:
        shape, scale = self._summands(mu, phi)[1:]
        sd = np.sqrt(phi * mu**self.power)
        first = np.maximum(mu - 8 * sd, scale * np.exp(-min(15 / shape + 1, 200)))
        points, step = np.linspace(
            np.log(first), np.log(mu + 8 * sd + 25 * scale), 200, retstep=True
        )
        points = np.exp(points)
        return np.vstack([0 * mu, points]), np.vstack([np.ones_like(mu), points * step])

    def precompute(self, y: Array, size: Array) -> Array:
        return np.log(np.where(y > 0, y, 1.0))

    def rough_location(self, y: Array, size: Array) -> Array:
        return y + 0.1 * np.mean(y)

    @property
    def constant(self) -> float:
        return self.power

    def table(self) -> Array:
        return _tabulate(self.power)
