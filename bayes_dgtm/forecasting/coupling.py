"""Common random numbers, so that shocked and unshocked paths differ only by the shock."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from scipy import special

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.utils import Array

_LARGEST_COUNT = 1e9


def _on_arrays(method: Callable[..., Array]) -> Callable[..., Any]:
    """Broadcast a method's parameters, and leave any other kind of call to NumPy."""

    @wraps(method)
    def call(self: "CoupledGenerator", *parameters: Any, **options: Any) -> Any:
        complete = len(parameters) == method.__code__.co_argcount - 1
        if options or not complete or not any(map(np.ndim, parameters)):
            return getattr(self._rng, method.__name__)(*parameters, **options)
        return method(self, *np.broadcast_arrays(*parameters))

    return call


class CoupledGenerator:
    """Stands in for a NumPy generator, and gives equal blocks of paths the same uniforms.

    NumPy's rejection samplers use as many numbers as their parameters demand, so a shared seed
    would not keep two runs in step. Any other call that a user's family makes is valid but not
    coupled.
    """

    def __init__(self, rng: np.random.Generator, copies: int) -> None:
        self._rng, self._copies = rng, copies

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rng, name)

    def _shared(self, draw: Callable[..., Array], like: Array) -> Array:
        block = draw(size=(len(like) // self._copies, *like.shape[1:]))
        return np.concatenate([block] * self._copies)

    @_on_arrays
    def uniform(self, low: Array, high: Any) -> Array:
        """Draw between two limits."""
        return low + (high - low) * self._shared(self._rng.random, low)

    @_on_arrays
    def normal(self, mean: Array, sd: Any) -> Array:
        """Draw normal values."""
        return mean + sd * self._shared(self._rng.standard_normal, mean)

    @_on_arrays
    def lognormal(self, mean: Array, sd: Any) -> Array:
        """Draw lognormal values."""
        return np.exp(self.normal(mean, sd))

    @_on_arrays
    def standard_t(self, df: Array) -> Array:
        """Draw from Student's t."""
        return self.normal(0.0 * df, np.sqrt(0.5 * df / self.standard_gamma(0.5 * df)))

    @_on_arrays
    def standard_gamma(self, shape: Array) -> Array:
        """Draw gamma values by Marsaglia and Tsang's method; a shape of zero gives zero."""
        # Going through shape + 1 serves small shapes too, with no jump between two methods.
        centre, values = shape.ravel() + 2 / 3, np.empty(shape.size)
        pending = np.arange(shape.size)
        while len(pending):
            own = pending % (shape.size // self._copies)
            own = np.cumsum(np.bincount(own) > 0)[own] - 1
            normal = self._rng.standard_normal(own.max() + 1)[own]
            slack = self._rng.standard_exponential(own.max() + 1)[own]
            root = np.maximum(1 + normal / np.sqrt(9 * centre[pending]), 0.0)
            ratio = root * root * root
            values[pending] = centre[pending] * ratio
            misfit = centre[pending] * (ratio - 1 - np.log(ratio)) - 0.5 * normal * normal
            pending = pending[misfit > slack]
        shrink = np.exp(-self._shared(self._rng.standard_exponential, shape) / shape)
        return values.reshape(shape.shape) * shrink

    @_on_arrays
    def poisson(self, rate: Array) -> Array:
        """Draw Poisson counts."""
        normal = self._shared(self._rng.standard_normal, rate)
        guess = np.maximum(np.rint(rate + np.sqrt(rate) * normal + (normal**2 - 1) / 6), 0.0)
        exact = np.where(rate < _LARGEST_COUNT, rate, np.nan)
        return _corrected(guess, special.ndtr(normal), special.pdtr, exact)

    @_on_arrays
    def binomial(self, trials: Array, probability: Array) -> Array:
        """Draw binomial counts."""
        normal, mean = self._shared(self._rng.standard_normal, probability), trials * probability
        guess = np.clip(np.rint(mean + np.sqrt(mean * (1 - probability)) * normal), 0.0, trials)
        return _corrected(guess, special.ndtr(normal), special.bdtr, trials, probability)


def _corrected(guess: Array, share: Array, cdf: Callable[..., Array], *parameters: Array) -> Array:
    """Walk from each guess to the least count whose distribution function reaches its share."""
    counts, shares = guess.flatten(), share.ravel()
    flat = [np.broadcast_to(values, guess.shape).ravel() for values in parameters]
    for step in (1, -1):
        moving = np.arange(len(counts))
        while len(moving):
            reached = cdf(counts[moving] + min(step, 0), *(values[moving] for values in flat))
            moving = moving[reached < shares[moving] if step > 0 else reached > shares[moving]]
            counts[moving] += step
    return counts.reshape(guess.shape)


@np.errstate(all="ignore")
def quantile(given: Distribution, share: Array) -> Array:
    """Return the least value whose distribution function reaches ``share``, by bisection."""
    family, centre, phi = given.family, given.level(), given.parameters[2]
    real = family.support.lower < 0

    def value(position: Array) -> Array:
        y = centre + np.sqrt(phi) * np.sinh(position) if real else centre * np.exp(position)
        return np.floor(y) if family.support.discrete else y

    low, high = np.full(share.shape, -60.0), np.full(share.shape, 60.0)
    bottom = top = np.full(share.shape, np.nan)
    for _ in range(44):
        middle = (low + high) / 2
        y = value(middle)
        # Counts soon keep falling on the two values around the answer, which are known.
        reached = y == top
        if (new := ~reached & (y != bottom)).any():
            reached[new] = family.cdf(y[new], *(x[new] for x in given.parameters)) >= share[new]
        bottom, top = np.where(reached, bottom, y), np.where(reached, y, top)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    at_zero = (low == -60.0) & (not real and not family.support.open)
    return np.where(at_zero, 0.0, value(high))
