"""How the responses were recorded: the limits at which they are censored, and their weights."""

from typing import Any, NamedTuple

import numpy as np

from bayes_dgtm.utils import Array


class Recording(NamedTuple):
    """Arrays by row, each None if it does not apply.

    A value that reaches one of its row's limits is recorded as that limit, and is censored. So the
    same limits serve the data and their replicates.
    """

    lower: Array | None = None
    upper: Array | None = None
    weights: Array | None = None

    @classmethod
    def of(cls, y: Array, sides: Array | None, weights: Array | None) -> "Recording":
        """Return the recording of responses that are at most (-1), just, or at least (1) y."""
        if sides is None or not sides.any():
            return cls(weights=weights)
        return cls(_lower_limits(y, sides < 0), -_lower_limits(-y, sides > 0), weights)

    @property
    def censored(self) -> bool:
        """Whether there are limits."""
        return self.lower is not None

    def at(self, rows: Any) -> "Recording":
        """Return that of some rows."""
        return Recording(*(None if own is None else own[rows] for own in self))

    def sides(self, y: Array) -> Array:
        """Return -1 for the values at their lower limit, 1 at their upper one, and otherwise 0."""
        if self.lower is None or self.upper is None:
            return np.zeros(np.shape(y))
        return 1.0 * (y >= self.upper) - (y <= self.lower)

    def recorded(self, values: Array) -> Array:
        """Return values as they would be written down."""
        return np.clip(values, self.lower, self.upper) if self.censored else values


def _lower_limits(y: Array, censored: Array) -> Array:
    """Return each row's limit. The data show only those of the censored rows.

    Any other row takes that of the nearest censored row or, if its own value rules that out, the
    highest limit that it passes.
    """
    known, rows = np.flatnonzero(censored), np.arange(len(y))
    if not len(known):
        return np.full(len(y), -np.inf)
    nearest = y[known[np.searchsorted((known[1:] + known[:-1]) / 2, rows)]]
    limits = np.append(-np.inf, np.unique(y[known]))
    return np.where(censored | (nearest < y), nearest, limits[np.searchsorted(limits, y) - 1])
