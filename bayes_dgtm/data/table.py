"""The data, laid on a regular time axis so that a lag is a shift of rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.later_rows import concatenate, positions_after_end, read_later
from bayes_dgtm.data.row_order import check_row_order
from bayes_dgtm.data.table_input import (
    as_frame,
    column_values,
    find_times,
    has_name,
    in_time_order,
    is_untimed,
    single_column,
)
from bayes_dgtm.data.time_axis import Axis, check_length, format_time, infer_axis
from bayes_dgtm.errors import DataError


class Table:
    """Immutable columns on a full time axis, with empty rows in the gaps.

    Make one with `as_table`.
    """

    def __init__(
        self, frame: pd.DataFrame, present: np.ndarray, axis: Axis | None, row_order: bool
    ) -> None:
        self._frame = frame
        self._present = present
        self._present.flags.writeable = False
        self._axis = axis
        self._row_order = row_order
        self._values: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._present)

    def __reduce__(self) -> tuple:
        return Table, (self._frame, self._present, self._axis, self._row_order)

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
        """The rule that continues the times; None with `row_order`."""
        return self._axis

    @property
    def row_order(self) -> bool:
        """Whether plain row order was asked for, so that times are only labels."""
        return self._row_order

    def values(self, name: str) -> np.ndarray:
        """Return a column as read-only floats with NaN, or as category labels with None."""
        if name not in self._values:
            values = column_values(single_column(self._frame, name))
            values.flags.writeable = False
            self._values[name] = values
        return self._values[name]

    def label(self, row: int) -> str:
        """Return the time of a row, which may lie past the end, for use in messages."""
        time = self.time[row] if row < len(self) else self.future(row - len(self) + 1)[-1]
        counted = self.time.name is None or (self._axis is None and row >= len(self))
        return (
            f"row {time}" if counted and isinstance(time, int | np.integer) else format_time(time)
        )

    def future(self, steps: int) -> pd.Index:
        """Return the next times after the end; with `row_order`, the next row numbers."""
        if self._axis is None:
            return pd.RangeIndex(len(self), len(self) + steps)
        try:
            return self._axis.times(np.arange(len(self), len(self) + steps)).rename(self.time.name)
        except (ValueError, OverflowError) as error:
            raise DataError(f"{steps:,} steps pass the end of the calendar: {error}") from None

    def head(self, rows: int) -> "Table":
        """Return the first rows of the axis, with the same origin and step."""
        if rows < 1:
            raise DataError(f"A table needs at least one row; got {rows}.")
        return Table(self._frame.iloc[:rows], self._present[:rows], self._axis, self._row_order)

    def select(self, columns: Iterable[str]) -> "Table":
        """Return a table with only these columns."""
        names = list(dict.fromkeys([columns] if isinstance(columns, str) else columns))
        for name in names:
            single_column(self._frame, name)
        return Table(self._frame[names], self._present, self._axis, self._row_order)

    def with_column(self, name: str, values: Any) -> "Table":
        """Return a table with a column added or replaced, from one value for each axis row."""
        if np.shape(values) != (len(self),):
            raise DataError(
                f"Column {name!r} needs one value for each of the {len(self):,} rows of the time "
                f"axis; got shape {np.shape(values)}."
            )
        frame = self.frame
        frame[name] = pd.Series(getattr(values, "array", values), index=self.time, copy=True)
        return Table(frame, self._present, self._axis, self._row_order)

    def like(self, data: Any, time: str | None = None, row_order: bool | None = None) -> "Table":
        """Return a table of some data, with this one's time column and `row_order` by default."""
        if isinstance(data, Table):
            if time is None and row_order is None:
                return data
            data = data.frame[data.present]
        frame = as_frame(data)
        row_order = self._row_order if row_order is None else row_order
        own = self.time.name if has_name(frame, self.time.name) else None
        return as_table(frame, time or own, row_order)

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
        if times is None:
            positions = np.arange(len(frame))
            times = self.future(len(frame))
        elif self._axis is None:
            positions = np.arange(len(frame))
        else:
            positions = positions_after_end(self, self._axis, times)
            times = _with_gaps(self.future(positions[-1] + 1), positions, times)
        check_length(len(self) + len(times), self.time[0], times[-1])
        later, present = _lay_out(frame, positions, times)
        joined = concatenate(self._frame, later).rename_axis(self.time.name)
        return Table(joined, np.concatenate([self._present, present]), self._axis, self._row_order)


def as_table(data: Any, time: str | None = None, row_order: bool = False) -> Table:
    """Copy data onto a regular time axis.

    Parameters
    ----------
    data : DataFrame, Series, Dataset, DataArray, dict of arrays or Table
        From pandas, polars or xarray. An unnamed series becomes the column ``y``. A `Table` is
        returned as it is.
    time : str, optional
        The column or index that holds the times: datetimes, dates, periods, ISO date strings or
        numbers. By default a date or period index, else the only datetime column, else a
        numeric index that is named or rising, else the order of the rows.
    row_order : bool, default False
        Count each row as one step, as for trading days. Times only sort and label the rows.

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
    frame = as_frame(data)
    times, column = find_times(frame, time)
    if times is None:
        times = pd.RangeIndex(len(frame))
    if is_untimed(times) and not row_order:
        check_row_order(frame)
    check_length(len(times), times[0], times[-1])
    frame, times = in_time_order(frame, times)
    if row_order:
        frame.index = times
        return Table(frame, np.ones(len(frame), bool), None, row_order=True)
    if column is not None:
        del frame[column]
    axis, positions = infer_axis(times)
    if positions[-1] >= len(times):
        times = _with_gaps(axis.times(np.arange(positions[-1] + 1)), positions, times)
    return Table(*_lay_out(frame, positions, times), axis, row_order=False)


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
