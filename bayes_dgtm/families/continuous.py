"""Families for measurements."""

import math

import numpy as np
from scipy import special

from bayes_dgtm.families.base import POSITIVE, Family
from bayes_dgtm.families.special import (
    HALF_LOG_TWO_PI,
    digamma_gap,
    exp,
    log,
    softplus,
    stirling_error,
    trigamma_excess,
)
from bayes_dgtm.families.tails import gamma_tail, normal_tail, scaled_normal_tail
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import inlined


@inlined
def _normal_log_density(residual: float, zeta: float) -> float:
    return -HALF_LOG_TWO_PI - 0.5 * (zeta + residual * residual * exp(-zeta))


@inlined
def _normal_score(residual: float, zeta: float) -> tuple:
    weighted = residual * exp(-zeta)
    return weighted, 0.5 * (residual * weighted - 1.0)


class Gaussian(Family):
    """Normal, with mean μ and variance φ."""

    name = "gaussian"

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        return _normal_log_density(y - theta, zeta)

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        return _normal_score(y - theta, zeta)

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        return exp(-zeta), 0.5

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        return normal_tail((y - theta) * exp(-0.5 * zeta), upper)

    @staticmethod
    def tail_score(y: float, hazard: float, size: float, theta: float, zeta: float) -> tuple:
        return hazard, 0.5 * hazard * (y - theta)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        return rng.normal(mu, np.sqrt(phi))

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        return special.ndtr((y - mu) / np.sqrt(phi))

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        return mu, phi


class LogNormal(Gaussian):
    """The density of y itself, where log y is normal with mean μ and variance φ."""

    name = "lognormal"
    support = POSITIVE

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        return _normal_log_density(cached - theta, zeta) - cached

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        return _normal_score(cached - theta, zeta)

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        return normal_tail((log(y) - theta) * exp(-0.5 * zeta), upper)

    @staticmethod
    def tail_score(y: float, hazard: float, size: float, theta: float, zeta: float) -> tuple:
        return hazard * y, 0.5 * hazard * y * (log(y) - theta)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        return rng.lognormal(mu, np.sqrt(phi))

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        return super().cdf(np.log(y), size, mu, phi)

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        mean = np.exp(mu + phi / 2)
        return mean, mean**2 * np.expm1(phi)

    def precompute(self, y: Array, size: Array) -> Array:
        return np.log(y)

    rough_location = exact_location = precompute


class Gamma(Family):
    """Gamma, with mean μ, variance φμ² and shape 1/φ."""

    name = "gamma"
    support = POSITIVE
    default_link = "log"

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        shape = exp(-zeta)
        misfit = exp(cached - theta) - 1.0 - (cached - theta)
        return (
            -HALF_LOG_TWO_PI - 0.5 * zeta - stirling_error(shape, -zeta) - shape * misfit - cached
        )

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        shape = exp(-zeta)
        excess = exp(cached - theta) - 1.0
        return shape * excess, shape * (excess - (cached - theta) - digamma_gap(shape, -zeta))

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        shape = exp(-zeta)
        return shape, trigamma_excess(shape)

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        return gamma_tail(exp(-zeta), log(y) - theta, upper)

    @staticmethod
    def tail_score(y: float, hazard: float, size: float, theta: float, zeta: float) -> tuple:
        return (hazard * y,)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        return rng.standard_gamma(1 / phi) * phi * mu

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        return special.gammainc(1 / phi, y / (mu * phi))

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        return mu, phi * mu**2

    def precompute(self, y: Array, size: Array) -> Array:
        return np.log(y)


class InverseGaussian(Family):
    """Inverse Gaussian, with mean μ and variance φμ³."""

    name = "inverse_gaussian"
    support = POSITIVE
    default_link = "log"

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        excess = y * exp(-theta) - 1.0
        return -HALF_LOG_TWO_PI - 0.5 * (zeta + excess * excess * exp(-zeta) / y) - 1.5 * cached

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        excess = y * exp(-theta) - 1.0
        weighted = excess * exp(-zeta)
        return weighted * exp(-theta), 0.5 * (excess * weighted / y - 1.0)

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        return exp(-zeta - theta), 0.5

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        ratio, scale = y * exp(-theta), math.sqrt(exp(zeta) * y)
        near, far = (ratio - 1.0) / scale, (ratio + 1.0) / scale
        gap = scaled_normal_tail(far) - scaled_normal_tail(near if upper else -near)
        return normal_tail(near, upper) + (log(-math.expm1(gap)) if upper else softplus(gap))

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        # The two roots of the chi-square relation, in a form that does not cancel for large φμ.
        half = 0.5 * phi * mu * rng.normal(0.0 * mu, 1.0) ** 2
        ratio = 1.0 + half + np.sqrt(half) * np.sqrt(half + 2.0)
        larger = rng.uniform(0.0 * mu, 1.0) < 1.0 / (1.0 + ratio)
        return mu * ratio ** (2.0 * larger - 1.0)

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        scale = np.sqrt(phi * y)
        below, above = (y / mu - 1) / scale, (y / mu + 1) / scale
        return special.ndtr(below) + 0.5 * np.exp(-0.5 * below**2) * special.erfcx(above / 2**0.5)

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        return mu, phi * mu**3

    def precompute(self, y: Array, size: Array) -> Array:
        return np.log(y)
