"""The data, laid on a regular time axis so that a lag is a shift of rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.calendars import Weekly
from bayes_dgtm.data.later_rows import concatenate, positions_after_end, read_later
from bayes_dgtm.data.missing import (
    Missing,
    as_missing,
    check_columns,
    suspected_codes,
    without_codes,
)
from bayes_dgtm.data.placing import place_rows
from bayes_dgtm.data.table_input import as_frame, column_values, has_name, single_column
from bayes_dgtm.data.time_axis import Axis, check_length, elapsed, following, format_time
from bayes_dgtm.data.timing import Time, TimeRule
from bayes_dgtm.errors import DataError

#: The arguments of `DGTM` that say how to read the data.
OPTIONS = ("time", "row_order", "time_zone", "missing")


@dataclass(frozen=True)
class Reading:
    """How a table's data were read, so that later rows are read alike, and what was in doubt.

    Attributes
    ----------
    time : dict, optional
        The columns that gave the times, by the part that each holds.
    row_order, time_zone, missing
        As for `DGTM`.
    no_order, no_clock : str, optional
        The refusals for a model that reads earlier rows, and for one with a seasonal term.
    suspects : dict
        The refusal for a model that reads a column, by its name.
    """

    time: dict[str, str] | None = None
    row_order: bool = False
    time_zone: str | None = None
    missing: Missing = None
    no_order: str | None = None
    no_clock: str | None = None
    suspects: dict[str, str] = field(default_factory=dict)

    def rule(self, frame: pd.DataFrame) -> TimeRule:
        """Return the rule for more data, with the same columns of times if they have them."""
        parts, index = self.time or {}, frame.index
        same = parts and all(has_name(frame, name) for name in parts.values())
        if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and len(parts) > 1:
            # An index that the parts have already gone into is whole.
            joined = isinstance(index, pd.DatetimeIndex) and not index.is_normalized
            same = same and parts.get("date") is not None and (parts["date"] in frame or not joined)
        return TimeRule(parts if same else None, self.time_zone, self.row_order)


class Table:
    """Immutable columns on a full time axis, with empty rows in the gaps.

    Make one with `as_table`.
    """

    def __init__(
        self, frame: pd.DataFrame, present: np.ndarray, axis: Axis | None, reading: Reading
    ) -> None:
        self._frame = frame
        self._present = present
        self._present.flags.writeable = False
        self._axis = axis
        self.reading = reading
        self._values: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._present)

    def __reduce__(self) -> tuple:
        return Table, (self._frame, self._present, self._axis, self.reading)

    def __repr__(self) -> str:
        return (
            f"Table({len(self):,} rows from {self.label(0)} to {self.label(-1)}, "
            f"{np.count_nonzero(~self._present):,} in gaps; columns {', '.join(self.columns)})"
        )

    @property
    def frame(self) -> pd.DataFrame:
        """The columns, indexed by the full axis. Changing it leaves the table as it is."""
        return self._frame.copy(deep=False)

    @property
    def time(self) -> pd.Index:
        """The time of every row, gaps included."""
        return self._frame.index

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns."""
        return tuple(self._frame.columns.tolist())

    @property
    def present(self) -> np.ndarray:
        """Whether each row was in the input, rather than in a gap."""
        return self._present

    @property
    def axis(self) -> Axis | None:
        """The rule that continues the times; None if `row_order` has no regular times to go by."""
        return self._axis

    @property
    def row_order(self) -> bool:
        """Whether plain row order was asked for, so that a lag passes over gaps in the times."""
        return self.reading.row_order

    def values(self, name: str) -> np.ndarray:
        """Return a column as read-only floats with NaN, or as category labels with None."""
        if name in self.reading.suspects:
            raise DataError(self.reading.suspects[name])
        if name not in self._values:
            values = column_values(single_column(self._frame, name))
            values.flags.writeable = False
            self._values[name] = values
        return self._values[name]

    def names_dates(self, name: object) -> bool:
        """Tell whether the times are dates, and this is their name, or else "date" or "time"."""
        spare = name in ("date", "time") and name not in self.columns
        dated = isinstance(self.time, pd.DatetimeIndex | pd.PeriodIndex)
        return dated and name is not None and (name == self.time.name or spare)

    def require_order(self) -> None:
        """Refuse to read earlier rows if the table speaks against the order that they are in."""
        if self.reading.no_order:
            raise DataError(self.reading.no_order)

    def clock(self, positions: np.ndarray, time: pd.Index) -> np.ndarray:
        """Return the steps of the clock up to positions, counting those that lags pass over.

        `time` holds this table's times and any that follow them.
        """
        if self._axis is None or not self.row_order:
            return self._axis.elapsed(positions) if isinstance(self._axis, Weekly) else positions
        steps = np.full(positions.shape, np.nan)
        if time.dtype.kind == self.time.dtype.kind and (known := positions >= 0).any():
            if (beyond := positions.max() + 1 - len(time)) > 0:
                time = time.append(following(self._axis, time, beyond))
            steps[known] = elapsed(self._axis, time[positions[known]])
        return steps

    def label(self, row: int) -> str:
        """Return the time of a row, which may lie past the end, for use in messages."""
        time = self.time[row] if row < len(self) else self.future(row - len(self) + 1)[-1]
        counted = self.time.name is None or (self._axis is None and row >= len(self))
        return (
            f"row {time}" if counted and isinstance(time, int | np.integer) else format_time(time)
        )

    def future(self, steps: int) -> pd.Index:
        """Return the next times after the end; without an axis, the next row numbers."""
        if self._axis is None:
            return pd.RangeIndex(len(self), len(self) + steps)
        try:
            if self.row_order:
                return following(self._axis, self.time, steps).rename(self.time.name)
            return self._axis.times(np.arange(len(self), len(self) + steps)).rename(self.time.name)
        except (ValueError, OverflowError) as error:
            raise DataError(f"{steps:,} steps pass the end of the calendar: {error}") from None

    def head(self, rows: int) -> "Table":
        """Return the first rows of the axis, with the same origin and step."""
        if rows < 1:
            raise DataError(f"A table needs at least one row; got {rows}.")
        return Table(self._frame.iloc[:rows], self._present[:rows], self._axis, self.reading)

    def select(self, columns: Iterable[str]) -> "Table":
        """Return a table with only these columns."""
        names = list(dict.fromkeys([columns] if isinstance(columns, str) else columns))
        for name in names:
            single_column(self._frame, name)
        return self._with_columns(self._frame[names], trusted=set(self.columns) - set(names))

    def with_column(self, name: str, values: Any) -> "Table":
        """Return a table with a column added or replaced, from one value for each axis row."""
        if np.shape(values) != (len(self),):
            raise DataError(
                f"Column {name!r} needs one value for each of the {len(self):,} rows of the time "
                f"axis; got shape {np.shape(values)}."
            )
        frame = self.frame
        frame[name] = pd.Series(getattr(values, "array", values), index=self.time, copy=True)
        return self._with_columns(frame, trusted={name})

    def _with_columns(self, frame: pd.DataFrame, trusted: set[str]) -> "Table":
        suspects = {name: why for name, why in self.reading.suspects.items() if name not in trusted}
        return Table(frame, self._present, self._axis, replace(self.reading, suspects=suspects))

    def like(self, data: Any, **options: Any) -> "Table":
        """Return a table of some data, with this one's `OPTIONS` unless others are given."""
        if isinstance(data, Table):
            if not options:
                return data
            data = data.frame[data.present]
        frame, own = as_frame(data), self.reading
        time = own.rule(frame).time or (self.time.name if has_name(frame, self.time.name) else None)
        missing = own.missing
        if isinstance(missing, dict):
            missing = {name: codes for name, codes in missing.items() if name in frame.columns}
        kept: dict = dict(zip(OPTIONS, (time, own.row_order, own.time_zone, missing), strict=True))
        return as_table(frame, **kept | options)

    def append(self, data: Any) -> "Table":
        """Return a table with later rows added.

        Parameters
        ----------
        data : DataFrame, Series, Dataset, dict of arrays or Table
            Rows after the end, aligned by time, so they may leave a gap. Rows without times
            follow on directly. Columns that only one side has are missing on the other.

        Returns
        -------
        Table
        """
        frame = as_frame(data.frame[data.present] if isinstance(data, Table) else data)
        frame, times = read_later(self, frame)
        frame, axis = without_codes(frame, self.reading.missing), self._axis
        positions = np.arange(len(frame))
        if times is None:
            times = self.future(len(frame))
        elif axis is not None and not self.row_order:
            positions = positions_after_end(self, axis, times)
            times = _with_gaps(self.future(positions[-1] + 1), positions, times)
        elif axis is not None and np.isnan(axis.locate(times[-1:])[0]):
            axis = None
        check_length(len(self) + len(times), self.time[0], times[-1])
        later, present = _lay_out(frame, positions, times)
        joined = concatenate(self._frame, later).rename_axis(self.time.name)
        suspects = suspected_codes(joined, self.reading.missing, start=len(self))
        reading = replace(self.reading, suspects=suspects | self.reading.suspects)
        return Table(joined, np.concatenate([self._present, present]), axis, reading)


def as_table(
    data: Any,
    time: Time = None,
    row_order: bool = False,
    time_zone: str | None = None,
    missing: Any = None,
) -> Table:
    """Copy data onto a regular time axis.

    Parameters
    ----------
    data : DataFrame, Series, Dataset, DataArray, dict of arrays or Table
        From pandas, polars or xarray. An unnamed series becomes the column ``y``. A `Table` is
        returned as it is.
    time, row_order, time_zone, missing
        As for `DGTM`.

    Returns
    -------
    Table

    Raises
    ------
    DataError
        If times are missing, repeated or unevenly spaced, or the axis exceeds 5,000,000 rows.
    """
    if isinstance(data, Table):
        return data
    frame, missing = as_frame(data), as_missing(missing)
    check_columns(missing, frame)
    placed = place_rows(frame, TimeRule(time, time_zone, bool(row_order)))
    frame, times, positions = without_codes(placed.frame, missing), placed.times, placed.positions
    reading = Reading(
        placed.columns or None,
        bool(row_order),
        time_zone and str(time_zone),
        missing,
        placed.no_order,
        placed.no_clock,
        suspected_codes(frame, missing),
    )
    if placed.axis is not None and positions[-1] >= len(times):
        times = _with_gaps(placed.axis.times(np.arange(positions[-1] + 1)), positions, times)
    return Table(*_lay_out(frame, positions, times), placed.axis, reading)


def _with_gaps(grid: pd.Index, positions: np.ndarray, times: pd.Index) -> pd.Index:
    """Fill the gaps between times from a grid, whose own labels may be slightly different."""
    source = np.arange(len(grid))
    source[positions] = len(grid) + np.arange(len(times))
    return grid.append(times).take(source).rename(times.name)


def _lay_out(
    frame: pd.DataFrame, positions: np.ndarray, times: pd.Index
) -> tuple[pd.DataFrame, np.ndarray]:
    present = np.zeros(len(times), bool)
    present[positions] = True
    if len(frame) < len(times):
        frame = frame.set_axis(positions).reindex(pd.RangeIndex(len(times)))
    frame.index = times
    return frame, present
