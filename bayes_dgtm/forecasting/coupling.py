"""Common random numbers, so that shocked and unshocked paths differ only by the shock."""

from typing import Any

import numpy as np
from scipy import special

from bayes_dgtm.families import Family
from bayes_dgtm.forecasting.process import Array

_LARGEST_COUNT = 1e9


class CoupledGenerator:
    """Stands in for a NumPy generator, and gives equal blocks of paths the same uniforms.

    NumPy's rejection samplers use as many numbers as their parameters demand, so a shared seed
    would not keep two runs in step. These invert the distribution function instead. Any other
    method, which a user's family may call, is valid but not coupled.
    """

    def __init__(self, rng: np.random.Generator, copies: int) -> None:
        self._rng, self._copies = rng, copies

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rng, name)

    def _uniforms(self, like: Array) -> Array:
        block = self._rng.random((len(like) // self._copies, *like.shape[1:]))
        return np.concatenate([np.maximum(block, 1e-17)] * self._copies)

    def uniform(self, low: Array, high: Any) -> Array:
        """Draw between two limits."""
        return low + (high - low) * self._uniforms(low)

    def normal(self, mean: Array, sd: Any) -> Array:
        """Draw normal values."""
        return mean + sd * special.ndtri(self._uniforms(mean))

    def lognormal(self, mean: Array, sd: Any) -> Array:
        """Draw lognormal values."""
        return np.exp(self.normal(mean, sd))

    def standard_t(self, df: Array) -> Array:
        """Draw from Student's t."""
        return special.stdtrit(df, self._uniforms(df))

    def standard_gamma(self, shape: Array) -> Array:
        """Draw gamma values; a shape of zero gives zero."""
        return np.where(shape > 0, special.gammaincinv(shape, self._uniforms(shape)), 0.0)

    def poisson(self, rate: Array) -> Array:
        """Draw Poisson counts."""
        uniforms = self._uniforms(rate)
        exact = np.ceil(special.pdtrik(uniforms, np.minimum(rate, _LARGEST_COUNT)))
        rough = np.rint(rate + np.sqrt(rate) * special.ndtri(uniforms))
        return np.where(
            uniforms <= np.exp(-rate), 0.0, np.where(rate < _LARGEST_COUNT, exact, rough)
        )

    def binomial(self, trials: Array, probability: Array) -> Array:
        """Draw binomial counts."""
        from scipy import stats

        return stats.binom.ppf(self._uniforms(probability), trials, probability)


@np.errstate(all="ignore")
def quantile(family: Family, share: Array, size: Array, mu: Array, phi: Array) -> Array:
    """Return the least value whose distribution function reaches ``share``, by bisection."""
    centre = family.moments(size, mu, np.zeros(1))[0]
    real = family.support.lower < 0

    def value(position: Array) -> Array:
        y = centre + np.sqrt(phi) * np.sinh(position) if real else centre * np.exp(position)
        return np.floor(y) if family.support.discrete else y

    low, high = np.full(share.shape, -60.0), np.full(share.shape, 60.0)
    for _ in range(44):
        middle = (low + high) / 2
        reached = family.cdf(value(middle), size, mu, phi) >= share
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    at_zero = (low == -60.0) & (not real and not family.support.open)
    return np.where(at_zero, 0.0, value(high))
