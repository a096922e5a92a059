"""The values that formulas are evaluated on: a table's own, or simulated paths."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import DataError


class UndefinedError(DataError):
    """A transform has no finite value on a row whose inputs are present."""


class Source:
    """Arrays along a time axis, which may hold many paths.

    Arrays are not copied, so a simulation can fill them in place, step by step. A row that an
    array does not cover is missing.

    Parameters
    ----------
    time : pandas.Index
        The time of each axis position, from the table's first row. Only calendar terms and the
        time variable itself read it.
    columns : mapping of str to numpy.ndarray
        Arrays of shape ``(T,)`` or ``(paths, T)``: floats with NaN, or category labels with None.
    starts : mapping of str to int, optional
        The axis position of each array's first value; 0 by default.
    table : Table, optional
        Supplies the columns that `columns` lacks.
    origins : numpy.ndarray, optional
        For each path, the position on the table's axis at which its own row 0 lies.
    """

    checked = False

    def __init__(
        self,
        time: pd.Index,
        columns: Mapping[str, np.ndarray],
        starts: Mapping[str, int] | None = None,
        table: Table | None = None,
        origins: np.ndarray | None = None,
    ) -> None:
        self.time = time
        self._columns = {name: np.asarray(values) for name, values in columns.items()}
        self._starts = dict(starts or {})
        self._table, self._origins = table, origins

    @classmethod
    def of(cls, table: Table, steps: int = 0) -> "Source":
        """Wrap a table, with its times continued by `steps` where they are known."""
        continued = steps > 0 and table.axis is not None
        time = table.time.append(table.future(steps)) if continued else table.time
        return cls(time, {}, table=table)

    def with_column(self, name: str, values: np.ndarray, start: int = 0) -> "Source":
        """Return a source in which a column is `values`, from axis position `start` on."""
        columns, starts = {**self._columns, name: values}, {**self._starts, name: start}
        return Source(self.time, columns, starts, self._table, self._origins)

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Return where rows lie on the table's axis, with shape ``(..., len(rows))``."""
        return rows if self._origins is None else self._origins[:, None] + rows

    def of_times(self, rows: np.ndarray, function: Callable[[pd.Index], Any]) -> np.ndarray:
        """Return a function of the rows' times, with NaN where there are none."""
        rows = self.positions(rows)
        known = (rows >= 0) & (rows < len(self.time))
        result = np.full(rows.shape, np.nan)
        result[known] = function(self.time[rows[known]])
        return result

    def read(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Return a column at axis positions, with shape ``(..., len(rows))``."""
        if name in self._columns:
            return take(self._columns[name], rows - self._starts.get(name, 0))
        if self._table is None:
            raise DataError(f"The values of column {name!r} are needed, but were not given.")
        return take(self._table.values(name), self.positions(rows))

    def check(
        self, name: str, result: np.ndarray, inputs: dict[str, Any], rows: np.ndarray
    ) -> None:
        """Accept any result: a runaway path just turns infinite or NaN."""

    def unchecked(self) -> "Source":
        """Return the same values, without checks."""
        return self


class CheckedSource(Source):
    """A table's own values, on which a transform must keep present values finite."""

    checked = True

    def __init__(self, table: Table) -> None:
        super().__init__(table.time, {}, table=table)
        self.table = table

    def check(
        self, name: str, result: np.ndarray, inputs: dict[str, Any], rows: np.ndarray
    ) -> None:
        """Raise if `result` is not finite in a row where all its inputs are present."""
        failed = np.flatnonzero(~np.isfinite(result))
        for values in inputs.values():
            failed = failed[~pd.isna(values[failed])]
        if len(failed) == 0:
            return
        first = failed[0]
        given = " and ".join(f"{label} is {values[first]:g}" for label, values in inputs.items())
        others = f" (and in {len(failed) - 1:,} more rows)" if len(failed) > 1 else ""
        raise UndefinedError(
            f"{name} is {'undefined' if np.isnan(result[first]) else 'infinite'} at "
            f"{self.table.label(rows[first])}{others}, where {given}. Change the transform, or "
            "correct the value or set it to missing."
        )

    def unchecked(self) -> Source:
        """Return the same values, without checks."""
        return Source.of(self.table)


def take(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Index the last axis, giving missing values for positions outside it."""
    numeric = values.dtype.kind in "biuf"
    dtype, missing = (float, np.nan) if numeric else (object, None)
    length = values.shape[-1]
    if length == 0:
        return np.full((*values.shape[:-1], len(positions)), missing, dtype)
    inside = np.minimum(np.maximum(positions, 0), length - 1)
    # Not np.take, which first copies the whole of an array that is not contiguous.
    taken = (values[inside] if values.ndim == 1 else values[..., inside]).astype(dtype, copy=False)
    taken[..., inside != positions] = missing
    return taken


def as_rows(rows: Any) -> np.ndarray:
    """Return axis positions as a one-dimensional integer array."""
    return np.asarray(rows, dtype=np.int64).reshape(-1)
