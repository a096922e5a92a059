"""The data, laid on a regular time axis so that a lag is a shift of rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.errors import DataError
from bayes_dgtm.table_input import as_frame, column_values, find_times, single_column
from bayes_dgtm.time_axis import Axis, check_length, format_time, infer_axis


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
        return as_table(frame, time or self._time_name_in(frame), row_order)

    def _time_name_in(self, frame: pd.DataFrame) -> str | None:
        name = self.time.name
        return name if name in frame.columns or name in frame.index.names else None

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
        frame, times = self._later_rows(data)
        if times is None:
            positions = np.arange(len(frame))
            times = self.future(len(frame))
        elif self._axis is None:
            positions = np.arange(len(frame))
        else:
            positions = self._positions_after_end(self._axis, times)
            times = _with_gaps(self.future(positions[-1] + 1), positions, times)
        check_length(len(self) + len(times), self.time[0], times[-1])
        later, present = _lay_out(frame, positions, times)
        joined = _concatenate(self._frame, later).rename_axis(self.time.name)
        return Table(joined, np.concatenate([self._present, present]), self._axis, self._row_order)

    def _later_rows(self, data: Any) -> tuple[pd.DataFrame, pd.Index | None]:
        """Read rows to append, and their times unless they are merely numbered from 0."""
        frame = as_frame(data.frame[data.present] if isinstance(data, Table) else data)
        name = self.time.name
        times, column = find_times(frame, self._time_name_in(frame))
        numbered = self.time.dtype.kind == "i"
        if numbered and name is None and column is not None:
            times, column = find_times(frame[[]], None)
        if times is None or (times.name is None and times.equals(pd.RangeIndex(len(times)))):
            if self._is_start_of(frame):
                raise DataError(
                    f"The new rows begin with the {len(self):,} rows of the data. Pass only those "
                    "that follow them."
                )
            return frame, None
        if column is not None and column not in self.columns:
            frame = frame.drop(columns=column)
        frame, times = _in_time_order(frame, self._like_own_times(times))
        if self._axis is None and numbered and name is None:
            return frame, None
        if _describe(self.time) == _describe(times) and times[0] <= self.time[-1]:
            raise DataError(
                f"New rows must come after {self.label(-1)}, where the data end, but they start "
                f"at {format_time(times[0])}."
            )
        return frame, times

    def _is_start_of(self, frame: pd.DataFrame) -> bool:
        """Tell whether a frame repeats this table, and not just a seasonal or constant column."""
        own = self._frame[self._present]
        names = [name for name in own.columns.unique() if name in frame.columns]
        old, new = own[names], frame[names].iloc[: len(own)]
        if old.shape != new.shape or not np.array_equal(
            *(part.to_numpy(object, na_value=None) for part in (old, new))
        ):
            return False
        return len(names) == own.shape[1] or bool((old.nunique() > len(old) / 2).any())

    def _like_own_times(self, times: pd.Index) -> pd.Index:
        own = self.time
        if isinstance(own, pd.PeriodIndex):
            if isinstance(times, pd.DatetimeIndex):
                return times.tz_localize(None).to_period(own.freq)
            if times.dtype.kind == "i" and own.freqstr.startswith("Y"):
                return pd.PeriodIndex(times.astype(str), freq=own.freq)
        elif getattr(own, "tz", None) and getattr(times, "tz", None):
            return times.tz_convert(own.tz)
        if _describe(own) != _describe(times) and own.dtype != object:
            raise DataError(
                f"The new rows' times are {_describe(times)}, but the data's are "
                f"{_describe(own)}. Give both in the same form."
            )
        return times

    def _positions_after_end(self, axis: Axis, times: pd.Index) -> np.ndarray:
        positions = axis.locate(times) - len(self)
        off_axis = ~(np.diff(positions, prepend=-1) > 0)
        if off_axis.any():
            expected = ", ".join(format_time(time) for time in self.future(2))
            raise DataError(
                f"The time {format_time(times[np.argmax(off_axis)])} is not on the data's time "
                f"axis, which continues {expected}, ..."
            )
        check_length(len(self) + positions[-1] + 1, self.time[0], times[-1])
        return positions.astype(np.int64)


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
    check_length(len(times), times[0], times[-1])
    frame, times = _in_time_order(frame, times)
    if row_order:
        frame.index = times
        return Table(frame, np.ones(len(frame), bool), None, row_order=True)
    if column is not None:
        del frame[column]
    axis, positions = infer_axis(times)
    if positions[-1] >= len(times):
        times = _with_gaps(axis.times(np.arange(positions[-1] + 1)), positions, times)
    return Table(*_lay_out(frame, positions, times), axis, row_order=False)


def _describe(times: pd.Index) -> str:
    """Describe times in words; two sets of times can be compared when the words agree."""
    if isinstance(times, pd.PeriodIndex):
        return f"periods of {times.freqstr}"
    if isinstance(times, pd.DatetimeIndex):
        return "dates without a time zone" if times.tz is None else "dates with a time zone"
    return "numbers" if times.dtype.kind in "iuf" else "labels"


def _in_time_order(frame: pd.DataFrame, times: pd.Index) -> tuple[pd.DataFrame, pd.Index]:
    if not times.is_monotonic_increasing:
        order = times.argsort()
        reverse = times.is_monotonic_decreasing  # a slice keeps the index's frequency
        frame, times = frame.take(order), times[::-1] if reverse else times[order]
    if not times.is_unique:
        raise DataError(
            f"The time {format_time(times[times.duplicated()][0])} occurs more than once. A model "
            "takes one series: select one, or combine or drop the repeated rows."
        )
    return frame, times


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


def _concatenate(earlier: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    if not earlier.columns.equals(later.columns):
        for frame in (earlier, later):
            for name in frame.columns[frame.columns.duplicated()]:
                single_column(frame, name)
    joined = pd.concat([earlier, later])
    # pandas forgets categories, and so their order, unless both sides declare the same ones.
    for name, dtype in earlier.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            labels = single_column(joined, name).astype(object)
            levels = dict.fromkeys([*dtype.categories, *labels.dropna().unique()])
            joined[name] = pd.Categorical(labels, list(levels), ordered=dtype.ordered)
    return joined
