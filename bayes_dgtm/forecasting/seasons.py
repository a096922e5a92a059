"""The past at the same season, as a source of covariates and of baselines."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import DataError
from bayes_dgtm.utils import Array

_YEAR, _DAYS_AROUND = 365.25, 15


class Seasons:
    """Some rows of a table, sorted by season.

    Rows share a season if they are within 15 days of the year and at the same hour, or else a
    whole number of periods apart. Without dates or a period, all rows do.
    """

    def __init__(self, time: pd.Index, rows: Array, period: int | None = None) -> None:
        time = time.to_timestamp() if isinstance(time, pd.PeriodIndex) else time
        self._day = self._slot = np.zeros(len(time), int)
        if period is not None:
            self._slot = np.arange(len(time)) % period
        elif isinstance(time, pd.DatetimeIndex):
            clock = time if time.tz is None or not time.hour.any() else time.tz_convert("UTC")
            self._day, self._slot = time.day_of_year.to_numpy(), clock.hour.to_numpy()
        self._by_slot = {
            k: rows[at] for k, at in pd.Series(rows).groupby(self._slot[rows]).indices.items()
        }
        self._pools: dict[tuple[int, int], Array] = {}

    def key(self, row: int) -> tuple[int, int]:
        """Return what rows with the same pool have in common."""
        return self._day[row], self._slot[row]

    def like(self, row: int, before: int) -> Array:
        """Return the rows at a row's season that precede ``before``."""
        day, slot = key = self.key(row)
        if key not in self._pools:
            rows = self._by_slot.get(slot, np.zeros(0, int))
            apart = np.abs(self._day[rows] - day)
            self._pools[key] = rows[np.minimum(apart, _YEAR - apart) <= _DAYS_AROUND]
        return self._pools[key][: np.searchsorted(self._pools[key], before)]


class Donors:
    """Unbroken stretches of some columns, which stand in for their unknown future.

    A stretch is taken whole, so the columns keep their relation and their persistence.
    """

    def __init__(self, table: Table, names: Sequence[str], steps: int) -> None:
        self._table, self.names, self._steps = table, names, steps
        holes = np.cumsum(np.any([pd.isna(table.values(name)) for name in names], axis=0))
        # Each stretch is known by the row before it, as an origin is by the last row observed.
        self._seasons = Seasons(table.time, np.flatnonzero(holes[steps:] == holes[:-steps]))

    def draw(self, origin: int, paths: int, rng: np.random.Generator) -> Array:
        """Return the first row of a stretch for each path, all ending before ``origin``."""
        pool = self._seasons.like(origin - 1, origin - self._steps)
        if not len(pool):
            raise DataError(
                f"The data before {self._table.label(origin)} have no {self._steps:,} complete rows "
                f"in a row of {', '.join(self.names)} at that season, so there are none to resample."
            )
        return 1 + np.resize(rng.permutation(pool), paths)

    def values(self, name: str, starts: Array) -> Array:
        """Return a column by (path, step)."""
        return self._table.values(name)[starts[:, None] + np.arange(self._steps)]
