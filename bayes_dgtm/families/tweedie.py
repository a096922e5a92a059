"""The compound Poisson-gamma family."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_dgtm.errors import ModelError
from bayes_dgtm.families.base import NON_NEGATIVE, Family
from bayes_dgtm.families.counts import LARGEST_RATE
from bayes_dgtm.families.links import Array
from bayes_dgtm.families.special import HALF_LOG_TWO_PI, exp, log, stirling_error
from bayes_dgtm.jit import inlined


@inlined
def _series(log_y: float, power: float, zeta: float) -> tuple[float, float]:
    """Sum the density at μ = y over the number of gamma summands.

    Returns log(y × density) and its derivative by log φ. The terms form a bell around
    ``peak``; where it is wide, every few terms give the same sum to rounding error.
    """
    shape = (2.0 - power) / (power - 1.0)
    log_shape = log(shape)
    log_peak = (2.0 - power) * log_y - zeta - log(2.0 - power)
    peak = exp(log_peak)
    if not peak < 1e7:  # the saddlepoint expansion is by now the more accurate
        correction = power * (power - 3.0) / (24.0 * (2.0 - power) * peak)
        value = 0.5 * (log_peak + log(2.0 - power)) - HALF_LOG_TWO_PI
        return value + correction, correction - 0.5
    width = math.sqrt(peak / (1.0 + shape))
    stride = max(1.0, np.floor(width / 1.4))
    first = max(1.0, np.floor(peak - 8.0 * width))
    count = int((peak + 8.0 * width + 12.0 / (1.0 + shape) + 1.0 - first) / stride) + 1
    nearest = max(1.0, np.round(peak))
    least = nearest * (log(nearest) - log_peak - 1.0) + peak
    total = moment = 0.0
    for step in range(count):
        j = first + step * stride
        log_j = log(j)
        misfit = j * (log_j - log_peak - 1.0) + peak - least
        errors = stirling_error(j, log_j) + stirling_error(j * shape, log_j + log_shape)
        term = exp(-(1.0 + shape) * misfit - errors)
        total += term
        moment += term * (j - peak)
    value = log(total * stride) - (1.0 + shape) * least + 0.5 * log_shape - 2.0 * HALF_LOG_TWO_PI
    return value, -(1.0 + shape) * moment / total


@inlined
def _misfit(y: float, log_y: float, power: float, theta: float, zeta: float) -> float:
    """Return the unit deviance over 2φ."""
    rate = exp((2.0 - power) * theta - zeta) / (2.0 - power)
    own = exp((2.0 - power) * log_y - zeta) / (2.0 - power)
    pull = y * exp((1.0 - power) * theta - zeta)
    return rate + ((pull - own) / (power - 1.0) if y > 0.0 else 0.0)


@dataclass(frozen=True)
class Tweedie(Family):
    """Tweedie, with mean μ and variance φμ^power, for positive data with exact zeros.

    Parameters
    ----------
    power : float
        Strictly between 1 (Poisson) and 2 (gamma).
    """

    power: float
    name = "tweedie"
    support = NON_NEGATIVE
    default_link = "log"

    def __post_init__(self) -> None:
        if not (isinstance(self.power, int | float | np.number) and 1 < self.power < 2):
            raise ModelError(f"Tweedie needs a power strictly between 1 and 2, not {self.power!r}.")
        object.__setattr__(self, "power", float(self.power))

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        normaliser = _series(cached, size, zeta)[0] - cached if y > 0.0 else 0.0
        return normaliser - _misfit(y, cached, size, theta, zeta)

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        normaliser = _series(cached, size, zeta)[1] if y > 0.0 else 0.0
        by_theta = y * exp((1.0 - size) * theta - zeta) - exp((2.0 - size) * theta - zeta)
        return by_theta, normaliser + _misfit(y, cached, size, theta, zeta)

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        weight = exp((2.0 - size) * theta - zeta)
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

    def quadrature(self, mu: Array, phi: Array) -> tuple[Array, Array]:
        _, shape, scale = self._summands(mu, phi)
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
