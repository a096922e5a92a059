"""Rows that follow a table: their times, their place on its axis, and their columns."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_dgtm.data.table_input import (
    find_times,
    has_name,
    in_time_order,
    is_untimed,
    single_column,
)
from bayes_dgtm.data.time_axis import Axis, check_length, format_time
from bayes_dgtm.errors import DataError

if TYPE_CHECKING:
    from bayes_dgtm.data.table import Table

_REPEATED = 0.9  # the share of rows that must agree; the latest values are often revised


def read_later(table: "Table", frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Index | None]:
    """Read rows to append, and their times unless they are merely numbered from 0."""
    name, numbered = table.time.name, table.time.dtype.kind == "i"
    if numbered and name is None and frame.index.name is not None:
        # The data had no times, so a column that a short file seemed to be ordered by is none.
        frame = frame.reset_index(drop=frame.index.name in frame.columns)
    times, column = find_times(frame, name if has_name(frame, name) else None)
    if numbered and name is None and column is not None:
        times, column = find_times(frame[[]], None)
    if times is None or is_untimed(times):
        if _is_start_of(table, frame):
            raise DataError(
                f"The new rows begin with the {len(table):,} rows of the data. Pass only those "
                "that follow them."
            )
        return frame, None
    if column is not None and column not in table.columns:
        frame = frame.drop(columns=column)
    frame, times = in_time_order(frame, _like_own_times(table, times))
    if table.axis is None and numbered and name is None:
        return frame, None
    if _describe(table.time) == _describe(times) and times[0] <= table.time[-1]:
        raise DataError(
            f"New rows must come after {table.label(-1)}, where the data end, but they start "
            f"at {format_time(times[0])}."
        )
    return frame, times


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
