"""Families for counts."""

import math

import numpy as np
from scipy import special

from bayes_dgtm.families.base import COUNTS, Family
from bayes_dgtm.families.special import digamma_gap, exp, expit, log1p, softplus, stirling_error
from bayes_dgtm.families.tails import beta_tail, gamma_tail
from bayes_dgtm.utils import Array

#: NumPy refuses Poisson means near the end of its integers.
LARGEST_RATE = 1e18
_FEW_COUNTS = 64  # up to here, a sum of probabilities is quicker than a continued fraction


class Poisson(Family):
    """Poisson, with mean and variance μ."""

    name = "poisson"
    support = COUNTS
    default_link = "log"
    has_dispersion = False

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        return y * theta - exp(theta) + cached

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        return y - exp(theta), 0.0

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        return exp(theta), 0.0

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        return gamma_tail(y + 1.0, theta - log1p(y), not upper)

    @staticmethod
    def tail_score(y: float, hazard: float, size: float, theta: float, zeta: float) -> tuple:
        return (hazard * (y if hazard > 0.0 else exp(theta)),)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        return rng.poisson(np.minimum(mu, LARGEST_RATE)) + np.maximum(mu - LARGEST_RATE, 0.0)

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        return special.gammaincc(np.floor(y) + 1, mu)

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        return mu, mu

    def precompute(self, y: Array, size: Array) -> Array:
        return -special.gammaln(y + 1)

    def rough_location(self, y: Array, size: Array) -> Array:
        return y + 0.5


class NegativeBinomial(Poisson):
    """Negative binomial, with mean μ and variance μ + φμ².

    The formulas stay accurate as φ tends to zero, where the family becomes the Poisson.
    """

    name = "negative_binomial"
    has_dispersion = True

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        k, phi = exp(-zeta), exp(zeta)
        observed, expected = log1p(y * phi), log1p(exp(theta) * phi)
        errors = stirling_error(y + k, observed - zeta) - stirling_error(k, -zeta)
        return (
            (y + k) * (observed - expected) - 0.5 * observed + y * (theta - 1.0) + errors + cached
        )

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        k, phi, mu = exp(-zeta), exp(zeta), exp(theta)
        observed, expected = log1p(y * phi), log1p(mu * phi)
        w = (y - mu) / (k + mu)
        series = w * w * (1 / 2 - w * (1 / 3 - w * (1 / 4 - w * (1 / 5))))
        misfit = series if abs(w) < 1e-3 else w - (observed - expected)
        gaps = digamma_gap(y + k, observed - zeta) - digamma_gap(k, -zeta)
        return k * w, k * (misfit + gaps)

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        mu, phi = exp(theta), exp(zeta)
        weight = mu / (1.0 + phi * mu)
        return weight, 0.5 * (phi * weight) ** 2 / (1.0 + 0.5 * phi)

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        k, odds = exp(-zeta), exp(theta + zeta)
        if y < _FEW_COUNTS:
            share, term, total = odds / (1.0 + odds), 1.0, 1.0
            for count in range(int(y)):
                term *= (count + k) * share / (count + 1.0)
                total += term
            below = math.log(total) - k * math.log1p(odds)
            # An upper tail is the complement only while that loses no accuracy.
            if below < (-0.01 if upper else 0.0):
                return math.log(-math.expm1(below)) if upper else below
        return beta_tail(y + 1.0, k, theta + zeta, not upper)

    @staticmethod
    def tail_score(y: float, hazard: float, size: float, theta: float, zeta: float) -> tuple:
        return (hazard * (y if hazard > 0.0 else (y + exp(-zeta)) * expit(theta + zeta)),)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        rate = rng.standard_gamma(1 / phi) * phi * mu
        return rng.poisson(np.fmin(rate, LARGEST_RATE)) + np.maximum(rate - LARGEST_RATE, 0.0)

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        return special.betaincc(np.floor(y) + 1, 1 / phi, phi * mu / (1 + phi * mu))

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        return mu, mu + phi * mu**2

    def quadrature(self, mu: Array, phi: Array, *_: Array) -> tuple[Array, Array]:
        # Every count near the lower end, then ever wider strides through the tail.
        count = 200
        sd = np.sqrt(mu + phi * mu**2)
        first = np.floor(np.maximum(mu - 7 * sd, 0))
        stretch = np.maximum(mu + 8 * sd + 25 * phi * mu - first - count, 0)
        steps = np.arange(count)[:, None]
        points = first + steps + np.round(stretch * (steps / count) ** 4)
        return points, np.gradient(points, axis=0)


class Binomial(Family):
    """Binomial: the number of successes, each with probability μ, among given trials."""

    name = "binomial"
    support = COUNTS
    default_link = "logit"
    has_dispersion = False
    has_trials = True

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        return cached - y * softplus(-theta) - (size - y) * softplus(theta)

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        odds = exp(-abs(theta))
        balance = y * odds - (size - y) if theta > 0.0 else y - (size - y) * odds
        return balance / (1.0 + odds), 0.0

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        odds = exp(-abs(theta))
        return size * odds / (1.0 + odds) ** 2, 0.0

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        if y >= size:
            return -np.inf if upper else 0.0
        return beta_tail(y + 1.0, size - y, theta, not upper)

    @staticmethod
    def tail_score(y: float, hazard: float, size: float, theta: float, zeta: float) -> tuple:
        return (hazard * (y * expit(-theta) if hazard > 0.0 else (size - y) * expit(theta)),)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        return 1.0 * rng.binomial(np.int64(size), mu)

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        return special.bdtr(np.minimum(y, size), np.int64(size), mu)

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        return size * mu, size * mu * (1 - mu)

    def precompute(self, y: Array, size: Array) -> Array:
        return -np.log1p(size) - special.betaln(y + 1, size - y + 1)

    def rough_location(self, y: Array, size: Array) -> Array:
        return (y + 0.5) / (size + 1)

    def exact_location(self, y: Array, size: Array) -> Array:
        return y / np.maximum(size, 1)
