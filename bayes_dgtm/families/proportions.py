"""Families for proportions with a dispersion. In both, φ is one over the beta's precision."""

import math

import numpy as np
from scipy import special

from bayes_dgtm.families.base import UNIT_INTERVAL, Family
from bayes_dgtm.families.counts import Binomial
from bayes_dgtm.families.special import (
    HALF_LOG_TWO_PI,
    digamma_gap,
    exp,
    expit,
    log,
    log1p,
    log_beta,
    rising_excess,
    rising_excess_slope,
    stirling_error,
    trigamma_excess,
)
from bayes_dgtm.families.tails import beta_tail
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import called, inlined, kernel

_BELOW_ONE = 1 - 2.0**-53


@inlined
def _shares(theta: float) -> tuple[float, float, float, float]:
    """Return μ, 1 - μ and their logarithms."""
    odds = exp(-abs(theta))
    larger, log_larger = 1.0 / (1.0 + odds), -log1p(odds)
    if theta > 0.0:
        return larger, odds * larger, log_larger, log_larger - theta
    return odds * larger, larger, log_larger + theta, log_larger


@inlined
def _draw_share(rng: np.random.Generator, mu: Array, phi: Array) -> Array:
    """Draw from the beta through two gammas' logarithms, which small shapes cannot underflow."""
    a, b = mu / phi + 1e-300, (1.0 - mu) / phi + 1e-300
    logit = np.log(rng.standard_gamma(a + 1.0) / rng.standard_gamma(b + 1.0))
    logit += np.log(rng.uniform(0.0 * a, 1.0)) / a - np.log(rng.uniform(0.0 * b, 1.0)) / b
    return 1.0 / (1.0 + np.exp(-logit))


class Beta(Family):
    """Beta, with mean μ and variance μ(1 - μ) φ / (1 + φ)."""

    name = "beta"
    support = UNIT_INTERVAL
    default_link = "logit"

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        (mu, rest, log_mu, log_rest), k, log_y = _shares(theta), exp(-zeta), log(y)
        fit = mu * (log_y - log_mu) + rest * (cached - log_rest)
        errors = stirling_error(k * mu, log_mu - zeta) + stirling_error(k * rest, log_rest - zeta)
        front = 0.5 * (log_mu + log_rest - zeta) - HALF_LOG_TWO_PI - log_y - cached
        return front + k * fit + stirling_error(k, -zeta) - errors

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        (mu, rest, log_mu, log_rest), k = _shares(theta), exp(-zeta)
        by_a = log(y) - log_mu + digamma_gap(k * mu, log_mu - zeta)
        by_b = cached - log_rest + digamma_gap(k * rest, log_rest - zeta)
        return k * mu * rest * (by_a - by_b), k * (digamma_gap(k, -zeta) - mu * by_a - rest * by_b)

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        mu, rest, k = expit(theta), expit(-theta), exp(-zeta)
        of_a, of_b = trigamma_excess(k * mu), trigamma_excess(k * rest)
        of_theta = k * mu * rest + rest * rest * of_a + mu * mu * of_b
        return of_theta, of_a + of_b - trigamma_excess(k), mu * of_b - rest * of_a

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        k = exp(-zeta)
        return beta_tail(k * expit(theta), k * expit(-theta), log(y) - log1p(-y), upper)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        return np.minimum(_draw_share(rng, mu, phi), _BELOW_ONE)

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        return special.betainc(mu / phi, (1 - mu) / phi, np.minimum(y, 1.0))

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        return mu, mu * (1 - mu) * phi / (1 + phi)

    def precompute(self, y: Array, size: Array) -> Array:
        return np.log1p(-y)


@inlined
def _log_mass(y: float, trials: float, theta: float, zeta: float) -> float:
    """Return the beta-binomial's log probability, without the binomial coefficient."""
    (mu, rest, log_mu, log_rest), k = _shares(theta), exp(-zeta)
    successes = y * log_mu + rising_excess(k * mu, log_mu - zeta, y)
    failures = (trials - y) * log_rest + rising_excess(k * rest, log_rest - zeta, trials - y)
    return successes + failures - rising_excess(k, -zeta, trials)


@called
def _at_most(y: float, trials: float, theta: float, zeta: float) -> float:
    """Return the beta-binomial's log P(Y ≤ y), by summing downwards from y."""
    if y >= trials or y < 0.0:
        return -math.inf if y < 0.0 else 0.0
    a, b = exp(-zeta) * expit(theta), exp(-zeta) * expit(-theta)
    unit = _log_mass(y, trials, theta, zeta) - log1p(trials) - log_beta(y + 1.0, trials - y + 1.0)
    term = total = 1.0
    while y > 0.0 and term > 1e-20 * total:
        term *= y * (trials - y + b) / ((trials - y + 1.0) * (y - 1.0 + a))
        total, y = total + term, y - 1.0
        if total > 1e100:
            term, total, unit = term / total, 1.0, unit + log(total)
    return min(unit + log(total), 0.0)


@kernel
def _distribution_function(cells: Array) -> Array:
    out = np.empty(len(cells))
    for k in range(len(cells)):
        out[k] = exp(_at_most(cells[k, 0], cells[k, 1], cells[k, 2], cells[k, 3]))
    return out


class BetaBinomial(Binomial):
    """Successes among n trials whose probability is beta, with mean μ.

    The variance is nμ(1 - μ)(1 + nφ) / (1 + φ). The formulas stay accurate as φ tends to zero.
    """

    name = "beta_binomial"
    has_dispersion = True
    has_information = False

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        return cached + _log_mass(y, size, theta, zeta)

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        (mu, rest, log_mu, log_rest), k = _shares(theta), exp(-zeta)
        by_a = rising_excess_slope(k * mu, log_mu - zeta, y)
        by_b = rising_excess_slope(k * rest, log_rest - zeta, size - y)
        by_theta = rest * (y + by_a) - mu * (size - y + by_b)
        return by_theta, rising_excess_slope(k, -zeta, size) - by_a - by_b

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        phi = exp(zeta)
        of_theta = size * expit(theta) * expit(-theta) * (1.0 + phi) / (1.0 + size * phi)
        return of_theta, ((size - 1.0) * phi / (1.0 + size * phi)) ** 2 / (2.0 + phi)

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        return _at_most(size - y - 1.0 if upper else y, size, -theta if upper else theta, zeta)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        return 1.0 * rng.binomial(np.int64(size), _draw_share(rng, mu, phi))

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        theta = np.clip(special.logit(mu), -200, 200)
        cells = np.stack(np.broadcast_arrays(np.floor(y), size, theta, np.log(phi)), axis=-1)
        return _distribution_function(cells.reshape(-1, 4)).reshape(cells.shape[:-1])

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        return size * mu, size * mu * (1 - mu) * (1 + size * phi) / (1 + phi)
