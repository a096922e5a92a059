"""The way from the data's column to the response, such as ``diff(log(y))``, along each path."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.formulas import Expression, Source
from bayes_dgtm.utils import Array


class _Cells(Source):
    """One row for each of many cells, with its values listed by (column, lag)."""

    def __init__(
        self, time: pd.Index, positions: Array, values: dict[tuple[str, int], Array]
    ) -> None:
        super().__init__(time, {}, origins=positions)
        self._values = values

    def read(self, name: str, rows: Array) -> Array:
        return np.stack([self._values[name, -row] for row in rows], axis=-1)


@dataclass(frozen=True, eq=False)
class Scale:
    """A response with all that it reads besides its own column, each by (path or 1, time)."""

    response: Expression
    time: pd.Index
    positions: Array
    others: dict[tuple[str, int], Array]

    @classmethod
    def of(cls, response: Expression, source: Source, rows: Array) -> "Scale":
        """Read those values at some rows."""
        others = {
            (name, lag): np.atleast_2d(source.read(name, rows - lag))
            for name, lags in response.lags.items()
            for lag in lags
            if (name, lag) != (response.column, 0)
        }
        return cls(response, source.time, np.atleast_2d(source.positions(rows)), others)

    def __getitem__(self, times: Any) -> "Scale":
        others = {key: values[:, times] for key, values in self.others.items()}
        return replace(self, positions=self.positions[:, times], others=others)

    def _on_cells(self, method: Any, levels: Array) -> Array:
        keys = [(str(self.response.column), 0), *self.others]
        positions, *values = np.broadcast_arrays(self.positions, levels, *self.others.values())
        flat = {key: own.ravel() for key, own in zip(keys, values, strict=True)}
        return method(_Cells(self.time, positions.ravel(), flat), [0]).reshape(positions.shape)

    def forward(self, levels: Array) -> Array:
        """Return the response at which the column has a level; NaN if there is none."""
        return self._on_cells(self.response.at, levels)

    def log_jacobian(self, levels: Array) -> Array:
        """Return log |d response / d column| there."""
        return self._on_cells(self.response.log_jacobian, levels)
