"""Rows that follow a table: their times, their place on its axis, and their columns."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_dgtm.data.table_input import column_or_level, has_name, single_column
from bayes_dgtm.data.time_axis import Axis, check_length, format_time
from bayes_dgtm.data.timing import Timing, check_distinct, in_time_order
from bayes_dgtm.errors import DataError

if TYPE_CHECKING:
    from bayes_dgtm.data.table import Table

_REPEATED = 0.9  # the share of rows that must agree; the latest values are often revised


def read_later(table: "Table", frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Index | None]:
    """Read rows to append, and their times unless they are merely numbered from 0."""
    timing = _own_timing(table, frame)
    if timing is None and frame.index.name is not None:
        frame = frame.reset_index(drop=frame.index.name in frame.columns)
    if timing is None or (
        timing.times.name is None and timing.times.equals(pd.RangeIndex(len(frame)))
    ):
        if _is_start_of(table, frame):
            raise DataError(
                f"The new rows begin with the {len(table):,} rows of the data. Pass only those "
                "that follow them."
            )
        return frame, None
    if timing.whole in frame.columns and timing.whole not in table.columns:
        frame = frame.drop(columns=timing.whole)
    timing = replace(timing, times=_like_own_times(table, timing.times))
    check_distinct(frame, timing)
    frame, times = in_time_order(frame, timing.times)
    if table.row_order and _is_numbered(table):
        return frame, None
    if _describe(table.time) == _describe(times):
        if times[0] <= table.time[-1]:
            raise DataError(
                f"New rows must come after {table.label(-1)}, where the data end, but they start "
                f"at {format_time(times[0])}."
            )
        if table.row_order:
            _check_no_jump(table, times)
    return frame, times


def times_like(table: "Table", frame: pd.DataFrame) -> pd.Index | None:
    """Return a frame's times in the form of the table's, or None if it has none."""
    timing = _own_timing(table, frame)
    if timing is None or (
        timing.times.name is None and timing.times.equals(pd.RangeIndex(len(frame)))
    ):
        return None
    return _like_own_times(table, timing.times)


def _is_numbered(table: "Table") -> bool:
    return table.time.dtype.kind == "i" and table.time.name is None


def _own_timing(table: "Table", frame: pd.DataFrame) -> Timing | None:
    """Find times of the data's kind. Any other counter among a few rows may be a covariate."""
    rule, index, name = table.reading.rule(frame), frame.index, table.time.name
    numeric = index.dtype.kind in "iuf"
    rising = numeric and index.is_monotonic_increasing and index.is_unique
    if _is_numbered(table):
        # The data had no times, so a column that a short file seemed to be ordered by is none.
        if index.name is not None:
            return None
        return rule.of_index(index, codes=False) if rising else rule.stated(frame[[]])
    if table.time.dtype.kind in "if" and has_name(frame, name):
        labels = pd.Index(column_or_level(frame, name))
        return replace(rule.of_index(labels, codes=False), columns={"date": name})
    if rule.time is None and has_name(frame, name):
        rule = replace(rule, time=name)
    timing = rule.stated(frame) or rule.written(frame)
    if timing is None and (rising or (numeric and index.name is not None)):
        return rule.of_index(index, codes=table.time.dtype.kind not in "if")
    return timing


def _check_no_jump(table: "Table", times: pd.Index) -> None:
    """Refuse to let a lag pass over a break far longer than any that the data have."""
    joined = table.time.append(times[:1])
    steps = np.diff(joined.asi8 if hasattr(joined, "asi8") else joined.to_numpy())
    if len(steps) > 1 and steps[-1] > 2 * steps[:-1].max():
        raise DataError(
            f"The data end at {table.label(-1)} and the new rows start at {format_time(times[0])}, "
            "after a break more than twice as long as any in the data. With `row_order`, lags "
            "would pass over it. Supply the rows in between, or drop the times of the new rows if "
            "they do follow on."
        )


def _is_start_of(table: "Table", frame: pd.DataFrame) -> bool:
    """Tell whether a frame repeats this table, and not just a seasonal or constant column."""
    if len(frame) < table.present.sum():
        return False
    own = table.frame[table.present]
    names = [name for name in own.columns.unique() if name in frame.columns]
    old, new = own[names], frame[names].iloc[: len(own)]
    if old.shape != new.shape:
        return False
    same = old.to_numpy(object, na_value=None) == new.to_numpy(object, na_value=None)
    telling = len(names) == own.shape[1] or (old.nunique() > len(old) / 2).any()
    return bool(telling and same.all(axis=1).mean() >= _REPEATED)


def _like_own_times(table: "Table", times: pd.Index) -> pd.Index:
    own = table.time
    if isinstance(own, pd.PeriodIndex):
        if isinstance(times, pd.DatetimeIndex):
            return times.tz_localize(None).to_period(own.freq)
        if times.dtype.kind == "i" and own.freqstr.startswith("Y"):
            return pd.PeriodIndex(times.astype(str), freq=own.freq)
    elif isinstance(own, pd.DatetimeIndex) and isinstance(times, pd.PeriodIndex) and own.tz is None:
        return times.to_timestamp()
    elif getattr(own, "tz", None) and getattr(times, "tz", None):
        return times.tz_convert(own.tz)
    if _describe(own) != _describe(times) and own.dtype != object:
        raise DataError(
            f"The new rows' times are {_describe(times)}, but the data's are "
            f"{_describe(own)}. Give both in the same form."
        )
    return times


def positions_after_end(table: "Table", axis: Axis, times: pd.Index) -> np.ndarray:
    """Return how many steps after the table's first future row each time lies."""
    positions = axis.locate(times) - len(table)
    off_axis = ~(np.diff(positions, prepend=-1) > 0)
    if off_axis.any():
        expected = ", ".join(format_time(time) for time in table.future(2))
        raise DataError(
            f"The time {format_time(times[np.argmax(off_axis)])} is not on the data's time "
            f"axis, which continues {expected}, ..."
        )
    check_length(len(table) + positions[-1] + 1, table.time[0], times[-1])
    return positions.astype(np.int64)


def _describe(times: pd.Index) -> str:
    """Describe times in words; two sets of times can be compared when the words agree."""
    if isinstance(times, pd.PeriodIndex):
        return f"periods of {times.freqstr}"
    if isinstance(times, pd.DatetimeIndex):
        return "dates without a time zone" if times.tz is None else "dates with a time zone"
    return "numbers" if times.dtype.kind in "iuf" else "labels"


def concatenate(earlier: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    """Join two frames, keeping declared categories."""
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
