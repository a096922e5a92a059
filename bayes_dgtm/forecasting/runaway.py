"""Find the paths that explode or collapse, and keep their values finite."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_dgtm.families import Family
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import Paths
from bayes_dgtm.utils import Array

#: The share of failed paths above which a recursive simulation is not to be trusted.
TOLERATED = 0.01
TINY, HUGE = np.finfo(float).tiny, np.finfo(float).max
_EXTREME = 1e100
# How many times the data's range a path's level may stray, as it stands and on the log scale.
_RANGES, _LOG_RANGES = 10.0, 2.0
# Single draws may stray this much further than the level, for the sake of heavy tails.
_TAILS = 1000.0


class Bounds(NamedTuple):
    """Limits on a path's conditional level, outside which it has run away."""

    lower: float
    upper: float

    @classmethod
    def of(cls, family: Family, y: Array | None = None) -> "Bounds":
        """Return limits far outside the responses ``y``; without any, only absurd values fail."""
        if y is None or family.has_trials:
            return cls(1 / _EXTREME if family.support.open else -_EXTREME, _EXTREME)
        low, high = float(y.min()), float(y.max())
        margin = _RANGES * (high - low)
        if family.support.lower < 0:
            return cls(low - margin, high + margin)
        log_range = math.log(high) - math.log(y[y > 0].min())
        factor = max(math.exp(min(_LOG_RANGES * log_range, math.log(_EXTREME))), _RANGES)
        lower = low / factor if family.support.open else -margin
        return cls(lower, max(high + margin, high * factor))


def floored(family: Family, values: Array) -> int:
    """Count the draws that were moved inside the range of floats."""
    return int(((np.abs(values) == HUGE) | (family.support.open & (values == TINY))).sum())


@np.errstate(all="ignore")
def unsound(paths: Paths, bounds: Bounds) -> Array:
    """Return where paths have run away, by (path, row)."""
    centre, slack = paths.conditional.distribution.level(), _TAILS * (bounds.upper - bounds.lower)
    sound = (bounds.lower <= centre) & (centre <= bounds.upper)
    sound &= (bounds.lower - slack <= paths.values) & (paths.values <= bounds.upper + slack)
    return ~sound if paths.column is None else ~(sound & np.isfinite(paths.column))


@np.errstate(all="ignore")
def settle(process: Process, paths: Paths, bounds: Bounds) -> tuple[Paths, Array]:
    """Return finite paths, and which of them failed.

    A value whose mean is out of range goes to the nearer end of the support, and one that is
    undefined repeats the value before it.
    """
    given, support = paths.conditional.distribution, process.family.support
    failed = unsound(paths, bounds).any(axis=1)
    if not failed.any():
        return paths, failed
    lowest = TINY if support.open else max(support.lower, -HUGE)
    edge = np.where(np.isnan(given.eta), np.nan, np.where(given.level() > 0, HUGE, lowest))
    values = _held(np.where(np.isnan(paths.values), edge, paths.values), max(lowest, 0.0))
    column = None if paths.column is None else _held(paths.column, max(lowest, 0.0))
    held = replace(given, predictors=[_held(own, 0.0) for own in given.predictors])
    conditional = paths.conditional._replace(distribution=held)
    return replace(paths, values=values, column=column, conditional=conditional), failed


def _held(values: Array, first: float) -> Array:
    """Replace each NaN by the value before it, and infinities by the largest floats."""
    known = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)
    return np.nan_to_num(np.take_along_axis(values, known, axis=1), nan=first)
