"""Means and medians of simulated changes by draw and regime, with their standard errors.

Changes come by (pair, its two mirrored paths, shock, step). A pair is one observation.
"""

import numpy as np
import pandas as pd

from bayes_dgtm.utils import Array


class Means:
    """Running sums, by (draw, regime, shock, step)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._totals, self._squares = np.zeros((2, *shape))
        self._counts = np.zeros((*shape[:2], 1, 1))

    def add(self, draws: Array, regimes: Array, changes: Array) -> None:
        """Count more pairs."""
        pairs = changes.mean(axis=1)
        np.add.at(self._totals, (draws, regimes), pairs)
        np.add.at(self._squares, (draws, regimes), np.clip(pairs, -1e150, 1e150) ** 2)
        np.add.at(self._counts, (draws, regimes), 1)

    def result(self) -> tuple[Array, Array]:
        """Return the values and their errors; NaN where there were no pairs."""
        means = self._totals / self._counts
        variances = np.maximum(self._squares / self._counts - means**2, 0.0)
        return means, np.sqrt(variances / (self._counts - 1))


class Medians:
    """The same for medians, for which every change is kept."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._parts: list[tuple[Array, Array, Array]] = []

    def add(self, draws: Array, regimes: Array, changes: Array) -> None:
        """Keep more pairs."""
        self._parts.append((draws, regimes, changes))

    def result(self) -> tuple[Array, Array]:
        """Return the values and their errors; NaN where there were no pairs."""
        draws, regimes, changes = map(np.concatenate, zip(*self._parts, strict=True))
        medians, errors = np.full((2, *self._shape), np.nan)
        for cell, pairs in pd.Series(draws).groupby([draws, regimes]).indices.items():
            margin, own = 0.5 / np.sqrt(len(pairs)), changes[pairs]
            low, medians[cell], high = np.quantile(
                own, [0.5 - margin, 0.5, 0.5 + margin], axis=(0, 1)
            )
            errors[cell] = (high - low) / 2
        return medians, errors
