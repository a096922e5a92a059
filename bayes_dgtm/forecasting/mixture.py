"""The predictive distribution as the average of each path's own, which is known exactly.

Averaging distribution functions in place of counting draws (Rao-Blackwellisation) takes the last
step's noise out of probabilities, quantiles and scores.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import integrate

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.forecasting.recursion import blocks
from bayes_dgtm.forecasting.scale import Scale
from bayes_dgtm.utils import Array

_MOST_ITERATIONS = 60
# A last Newton step is taken from within this many standard errors of the draws' own quantile.
_CLOSE = 0.25
_TAIL_GRID = np.append(0.0, np.exp(np.arange(-3, 9.1, 1 / 3)))
_TAME = 1e100


@dataclass(frozen=True, eq=False)
class Mixture:
    """Draws by (path, time), with the distribution that each came from.

    Attributes
    ----------
    values : numpy.ndarray
    given : Distribution
    scale : Scale or None
        Set if the draws are of the data's column, and the distributions of its transform.
    """

    values: Array
    given: Distribution
    scale: Scale | None

    def __getitem__(self, times: Any) -> "Mixture":
        return Mixture(
            self.values[:, times], self.given[:, times], self.scale and self.scale[times]
        )

    def in_blocks(self, method: Callable[..., Any], *by_time: Array) -> Array:
        """Apply a function to a few times at once, which bounds the memory that it takes."""
        parts = [
            method(self[block], *(own[block] for own in by_time))
            for block in blocks(*self.values.shape)
        ]
        return np.concatenate(parts, axis=-1)

    @cached_property
    def _tame(self) -> tuple[Distribution, Array]:
        """The distributions, once if all paths agree, and where they can be evaluated."""
        given = self.given
        if all((own == own[0]).all() for own in (given.size, *given.predictors)):
            given = given[:1]
        sound = np.abs(given.parameters[1]) < _TAME
        sound &= np.abs(given.zeta) < math.log(_TAME)
        if not sound.all():
            given = replace(given, predictors=[np.where(sound, x, 1.0) for x in given.predictors])
        return given, sound

    def _response(self, levels: Array) -> tuple[Array, Array, Array]:
        """Return the response at some levels, whether it falls as they rise, and if they are least."""
        support = self.given.family.support
        if self.scale is None:
            return levels[None], np.zeros(1, bool), (levels == support.lower) & (not support.open)
        step = 1e-9 * np.abs(levels) + 1e-300
        below, at, above = (self.scale.forward(levels + k * step) for k in (-1, 0, 1))
        if support.discrete:
            at = np.where(np.abs(at - np.rint(at)) < 1e-9 * np.abs(at), np.rint(at), at)
        # As at zero under a square root, where all negative responses land.
        edge = (np.isnan(below) & np.isfinite(at)) | ((at == support.lower) & (not support.open))
        return at, above < below, edge

    def at_edge(self, levels: Array) -> Array:
        """Return whether each level is the least possible, which may have a probability of its own."""
        return np.atleast_2d(self._response(levels)[2]).any(axis=0)

    @np.errstate(all="ignore")
    def cdf(self, levels: Array, strictly: bool = False) -> Array:
        """Return P(Y ≤ level) at each time, or ``strictly`` P(Y < level)."""
        (given, sound), support = self._tame, self.given.family.support
        at, falling, edge = self._response(levels)
        if support.discrete:
            at = np.where(falling != strictly, np.ceil(at) - 1, np.floor(at))
        shares = np.where(at < support.lower, 0.0, given.cdf(np.maximum(at, support.lower)))
        shares = np.where(edge & strictly, 0.0, np.where(falling, 1 - shares, shares))
        if not (known := sound & ~np.isnan(shares)).all():
            shares = np.where(
                known, shares, self.values < levels if strictly else self.values <= levels
            )
        return shares.mean(axis=0)

    @np.errstate(all="ignore")
    def log_density(self, levels: Array) -> Array:
        """Return the log density at each time, or the log probability of a value that has one."""
        (given, sound), support = self._tame, self.given.family.support
        at, _, edge = self._response(levels)
        at, size, *predictors = np.broadcast_arrays(at, given.size, *given.predictors)
        possible = np.isfinite(at) & support.contains(at)
        safe = np.where(possible, at, support.lower + 0.5 if support.open else 0.0)
        if (safe == safe[0]).all() and (size == size[0]).all():
            found = replace(given, size=size[0], predictors=predictors).log_density(safe[0])
        else:
            flat = replace(given, size=size.ravel(), predictors=[x.ravel() for x in predictors])
            found = flat.log_density(safe.ravel()).reshape(at.shape)
        if self.scale is not None and not support.discrete:
            found = found + self.scale.log_jacobian(levels)
            if edge.any():
                found = np.where(edge, np.log(given.cdf(safe)), found)
        found = np.where(possible & sound & ~np.isnan(found), found, -np.inf)
        top = np.nan_to_num(found.max(axis=0), neginf=0.0)
        return top + np.log(np.exp(found - top).mean(axis=0))

    @np.errstate(all="ignore")
    def quantile(self, prob: float) -> Array:
        """Return the least level whose `cdf` reaches a probability, starting from the draws' own."""
        ordered, paths = np.sort(self.values, axis=0), len(self.values)
        rank, error = max(math.ceil(prob * paths) - 1, 0), math.sqrt(prob * (1 - prob) / paths)
        start, near = ordered[rank], math.ceil(2 * error * paths)
        discrete = self.given.family.support.discrete
        if discrete and self.scale is not None:
            return start
        # Positive quantities are sought on the log scale, where no step can leave their range.
        logged = (ordered[0] > 0) & (not discrete)
        ends = ordered[[max(rank - near, 0), rank, min(rank + near, paths - 1)]]
        before, x, after = np.where(logged, np.log(ends), ends)
        least = np.where(self.at_edge(ordered[0]) & ~logged, ordered[0], -np.inf)
        stride = np.fmax(after - before, 1.0 if discrete else 1e-6 * np.abs(x) + 1e-12)
        low, high = np.full((2, len(x)), [[-np.inf], [np.inf]])
        found, left, own = start.copy(), np.arange(len(x)), self
        for _ in range(_MOST_ITERATIONS):
            level = np.where(logged, np.exp(x), x)
            gap = own.cdf(level) - prob
            low, high = np.where(gap < 0, x, low), np.where(gap < 0, high, x)
            slope = np.exp(own.log_density(level)) * np.where(logged, level, 1.0)
            step = np.clip(np.nan_to_num(-gap / slope), -stride, stride)
            step = (
                np.where(gap < 0, np.ceil(step), np.minimum(np.ceil(step), -1))
                if discrete
                else step
            )
            inside = (low <= x + step) & (x + step <= high) & (x > least)
            inside &= (low < x + step) & (x + step < high) | (not discrete)
            other = np.where(np.isfinite(high - low), (low + high) / 2, x - np.sign(gap) * stride)
            x = np.maximum(
                np.where(inside, x + step, np.floor(other) if discrete else other), least
            )
            settled = (high == least) | (high - low <= (1.0 if discrete else 1e-9 * stride))
            close = inside & (np.abs(gap) < min(_CLOSE * error, 0.05 * prob, 0.05 * (1 - prob)))
            done, best = settled | (close & (not discrete)), np.where(settled, high, x)
            found[left[done]] = np.where(logged, np.exp(best), best)[done]
            if done.all():
                break
            left, logged, least, low, high, x, stride = (
                part[~done] for part in (left, logged, least, low, high, x, 2 * stride)
            )
            own = own[~done] if done.any() else own
        return np.where(np.isfinite(found), found, start)

    @np.errstate(all="ignore")
    def tail_mean(self, prob: float, upper: bool) -> Array:
        """Return the mean of the lowest or highest share ``prob``; NaN if the far end rules it."""
        sign, whole = 1 if upper else -1, self.given.family.support.discrete and self.scale is None
        start, farther = (self.quantile(1 - p if upper else p) for p in (prob, prob / math.e))
        unit = np.where(farther != start, np.abs(farther - start), self.values.std(axis=0))
        distances = _TAIL_GRID[:, None] * unit
        if whole:
            distances = np.maximum(np.rint(distances), np.arange(len(distances))[:, None])
        beyond = np.zeros(distances.shape)
        for k, own in enumerate(distances):
            shares = self.cdf(start + sign * own, strictly=not upper)
            beyond[k] = 1 - shares if upper else shares
            if (beyond[k] < 1e-8 * prob).all():
                break
        if whole:
            excess = np.trapezoid(beyond, distances, axis=0) + beyond[0] / 2
        else:
            excess = integrate.simpson(beyond, x=_TAIL_GRID, axis=0) * unit
        ruled = (beyond[-1] > 1e-12) & (beyond[-1] * distances[-1] > 0.02 * excess)
        return np.where(ruled, np.nan, start + sign * excess / prob)
