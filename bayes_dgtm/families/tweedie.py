"""The compound Poisson-gamma family, with its power fixed or estimated."""

# An estimated power is one more argument of each method.
# mypy: disable-error-code="override"

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_dgtm.errors import ModelError
from bayes_dgtm.families.base import NON_NEGATIVE, Family, Submodel
from bayes_dgtm.families.counts import LARGEST_RATE
from bayes_dgtm.families.special import HALF_LOG_TWO_PI, exp, expit, log, softplus, stirling_error
from bayes_dgtm.families.tails import gamma_tail
from bayes_dgtm.families.tweedie_series import (
    normaliser,
    normaliser_at,
    tabulate,
    tabulate_all_powers,
)
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import called, inlined

# An estimated power stays clear of 1, where the likelihood of rounded data has no maximum.
_LEAST_POWER, _POWER_RANGE = 1.02, 0.96


@inlined
def _misfit(y: float, log_y: float, power: float, theta: float, zeta: float) -> tuple[float, float]:
    """Return the unit deviance over 2φ, and minus its derivative by θ."""
    own, error = exp((2.0 - power) * log_y - zeta), theta - log_y
    rising = exp((2.0 - power) * error - (zeta if y == 0.0 else 0.0))
    falling, above, below = exp((1.0 - power) * error), 1.0 / (2.0 - power), 1.0 / (power - 1.0)
    misfit = own * ((rising - 1.0) * above + (falling - 1.0) * below)
    return (rising * above, -rising) if y == 0.0 else (misfit, own * (falling - rising))


@called
def _log_tail(y: float, upper: bool, power: float, theta: float, zeta: float) -> float:
    """Sum the gamma tails over the number of summands, outwards from the one that counts most."""
    shape, log_rate = (2.0 - power) / (power - 1.0), (2.0 - power) * theta - zeta - log(2.0 - power)
    rate, log_ratio = exp(log_rate), log(y) - theta
    if y == 0.0 or not rate < 1e12:
        return -rate if y == 0.0 else math.nan
    peak = rate * exp((2.0 - power) * log_ratio)
    centre = max(np.round(max(rate, peak) if upper else min(rate, peak)), 1.0)
    stride = max(1.0, np.floor(0.5 * math.sqrt(centre / (1.0 + shape))))
    total = -math.inf if upper else -rate - log(stride)
    for direction in range(-1, 2, 2):
        count, before = centre + stride * (direction > 0), -math.inf
        while 1.0 <= count < 1e13:
            log_count = log(count)
            term = count * (log_rate - log_count + 1.0) - rate - 0.5 * log_count - HALF_LOG_TWO_PI
            term += gamma_tail(count * shape, log_ratio + log_rate - log_count, upper)
            term -= stirling_error(count, log_count)
            if not term > -math.inf or term <= min(total - 33.0, before):
                break
            total = max(total, term) + softplus(-abs(total - term))
            count, before = count + direction * stride, term
    return total + log(stride)


def _summands(mu: Array, phi: Array, power: Any) -> tuple[Array, Any, Array]:
    """Return the Poisson rate of the summands, and their gamma shape and scale."""
    rate, shape = mu ** (2 - power) / (phi * (2 - power)), (2 - power) / (power - 1)
    return rate, shape, mu / (rate * shape)


@dataclass(frozen=True)
class Tweedie(Family):
    """Tweedie, with mean μ and variance φμ^power, for positive data with exact zeros.

    Parameters
    ----------
    power : float, optional
        From 1.001 (nearly Poisson) to 1.999 (nearly gamma). By default it is estimated, as
        1.02 + 0.96 expit(``logit_power``).
    """

    power: float | None = None
    name = "tweedie"
    support = NON_NEGATIVE
    default_link = "log"

    def __new__(cls, power: float | None = None, *_: Any, **__: Any) -> "Tweedie":
        return object.__new__(_EstimatedTweedie if power is None and cls is Tweedie else cls)

    def __getnewargs__(self) -> tuple:
        return (self.power,)

    def __post_init__(self) -> None:
        if self.power is None:
            return
        if not (isinstance(self.power, int | float | np.number) and 1.001 <= self.power <= 1.999):
            raise ModelError(f"Tweedie needs a power from 1.001 to 1.999, not {self.power!r}.")
        object.__setattr__(self, "power", float(self.power))

    @staticmethod
    def log_density(y: float, cached: float, size: Any, theta: float, zeta: float) -> float:
        series = normaliser(size, cached, zeta)[0] - cached
        return (series if y > 0.0 else 0.0) - _misfit(y, cached, size[0], theta, zeta)[0]

    @staticmethod
    def score(y: float, cached: float, size: Any, theta: float, zeta: float) -> tuple:
        misfit, by_theta = _misfit(y, cached, size[0], theta, zeta)
        series = normaliser(size, cached, zeta)[1]
        return by_theta, misfit + (series if y > 0.0 else 0.0)

    @staticmethod
    def information(size: Any, theta: float, zeta: float) -> tuple:
        weight = exp((2.0 - size[0]) * theta - zeta)
        return weight, 0.5 + 0.5 / (1.0 + weight)

    @staticmethod
    def log_tail(y: float, upper: bool, size: Any, theta: float, zeta: float) -> float:
        return _log_tail(y, upper, size[0], theta, zeta)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        rate = np.minimum(mu ** (2 - size) / (phi * (2 - size)), LARGEST_RATE)
        shape = (2 - size) / (size - 1)
        return rng.standard_gamma(rng.poisson(rate) * shape) * mu / (rate * shape)

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array, power: Any = None) -> Array:
        rate, shape, scale = _summands(mu, phi, self.power or power)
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

    def moments(self, size: Array, mu: Array, phi: Array, power: Any = None) -> tuple[Array, Array]:
        return mu, phi * mu ** (self.power or power)

    def quadrature(self, mu: Array, phi: Array, *_: Array) -> tuple[Array, Array]:
        shape, scale = _summands(mu, phi, self.constant)[1:]
        sd = np.sqrt(phi * mu**self.constant)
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
        return self.power or 1.0

    def table(self) -> Array:
        return tabulate(self.constant)


def _power_of(logit: Array) -> Array:
    return _LEAST_POWER + _POWER_RANGE * special.expit(logit)


@inlined
def _power(logit: float) -> tuple[float, float]:
    """Return the power and its derivative."""
    share = expit(logit)
    return _LEAST_POWER + _POWER_RANGE * share, _POWER_RANGE * share * (1.0 - share)


class _EstimatedTweedie(Tweedie):
    has_information = False
    submodels = (
        *Family.submodels,
        Submodel("logit_power", "logit_power", _power_of, shape="power", prior=(0.0, 1.5)),
    )

    @staticmethod
    def log_density(
        y: float, cached: float, size: Any, theta: float, zeta: float, logit: float
    ) -> float:
        power = _power(logit)[0]
        series = normaliser_at(size, power, cached, zeta)[0] - cached if y > 0.0 else 0.0
        return series - _misfit(y, cached, power, theta, zeta)[0]

    @staticmethod
    def score(y: float, cached: float, size: Any, theta: float, zeta: float, logit: float) -> tuple:
        power, slope = _power(logit)
        above, below = 1.0 / (2.0 - power), 1.0 / (power - 1.0)
        if y == 0.0:
            rate = exp((2.0 - power) * theta - zeta) * above
            return -rate * (2.0 - power), rate, slope * rate * (theta - above), -rate
        own, error = exp((2.0 - power) * cached - zeta), theta - cached
        rising, falling = exp((2.0 - power) * error), exp((1.0 - power) * error)
        misfit = own * ((rising - 1.0) * above + (falling - 1.0) * below)
        by_power = above * (error * rising - above * (rising - 1.0))
        by_power += below * (error * falling + below * (falling - 1.0))
        series, series_by_zeta, series_by_power = normaliser_at(size, power, cached, zeta)
        by_power = slope * (own * by_power + misfit * cached + series_by_power)
        return own * (falling - rising), misfit + series_by_zeta, by_power, series - cached - misfit

    @staticmethod
    def information(size: Any, theta: float, zeta: float, logit: float) -> tuple:
        # The power moves the log variance by θ, and beyond that shows only where zeros are near.
        power, slope = _power(logit)
        weight = exp((2.0 - power) * theta - zeta)
        of_zeta = 0.5 + 0.5 / (1.0 + weight)
        of_power = (slope * theta) ** 2 * of_zeta + slope / (1.0 + weight)
        return weight, of_zeta, of_power, 0.0, 0.0, slope * theta * of_zeta

    @staticmethod
    def log_tail(
        y: float, upper: bool, size: Any, theta: float, zeta: float, logit: float
    ) -> float:
        return _log_tail(y, upper, _power(logit)[0], theta, zeta)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array, power: Array) -> Array:
        return Tweedie.draw(rng, power, mu, phi)

    def table(self) -> Array:
        return tabulate_all_powers()

    def __repr__(self) -> str:
        return "Tweedie()"
