"""The one rule that finds the times of a frame's rows, for frames, files and spectra alike."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_dgtm.data.dates import (
    as_times,
    as_zone,
    fits_format,
    in_zone,
    is_typed_as_dates,
    is_written_as_dates,
    read_clock,
)
from bayes_dgtm.data.row_order import SELECT_ONE, counts_years, series_key
from bayes_dgtm.data.table_input import column_or_level, single_column
from bayes_dgtm.data.time_axis import format_time, infer_axis
from bayes_dgtm.data.time_columns import Parts, clock_found, parts_found, parts_given, read_part
from bayes_dgtm.data.time_parts import assemble, read_code, with_time_of_day
from bayes_dgtm.errors import DataError

#: One column, several from coarse to fine, or columns by the part of the time that each holds.
type Time = str | Sequence[str] | Mapping[str, str] | None

_TIME_NAMES = ("date", "datetime", "timestamp", "year")
# These may also be measurements, or start again each year.
_COUNTER_NAMES = ("time", "quarter", "month", "week", "day", "yearweek", "yearmonth")
# So many distinct numbers do not all fit a code such as 202401 by chance.
_FEWEST_CODES = 10


@dataclass(frozen=True)
class Timing:
    """The time of each row, and the columns that gave it, by the part that each holds."""

    times: pd.Index
    columns: Parts

    @property
    def whole(self) -> str | None:
        """The column that the times replace. Parts such as the month stay, as terms may read them."""
        return self.columns.get("date")


@dataclass(frozen=True)
class TimeRule:
    """Finds times as the user's options say. See `DGTM` and `read_csv` for their meaning."""

    time: Time = None
    time_zone: str | None = None
    row_order: bool = False
    date_format: str | None = None

    def stated(self, frame: pd.DataFrame) -> Timing | None:
        """Return the times that `time` names or that have a type for dates, which must be usable."""
        index = frame.index
        if self.time is not None:
            names = parts_given(frame, self.time)
            if names == {"date": index.name} and index.name not in frame.columns:
                return self.of_index(index)
            return self._read(frame, names)
        if isinstance(index, pd.MultiIndex):
            raise DataError(
                f"The index has several levels, {list(index.names)}. Select one series, and name "
                "its time level or column with time=."
            )
        labels = index_column(index)
        if is_typed_as_dates(index) or is_written_as_dates(labels) or index.dtype.kind == "m":
            return self.of_index(index)
        typed = [name for name, column in frame.items() if is_typed_as_dates(column)]
        return self._read(frame, {"date": typed[0]}) if len(typed) == 1 else None

    def of_index(self, index: pd.Index, codes: bool = True) -> Timing:
        """Return the times in an index, which keeps any frequency."""
        if not isinstance(index, pd.DatetimeIndex) or index.hasnans:
            index = as_times(index_column(index), None, self.time_zone is not None, codes)
        return self._zoned(index, {})

    def written(self, frame: pd.DataFrame) -> Timing | None:
        """Return the times of the column that holds dates, or of several that agree."""
        dated = [name for name, column in frame.items() if is_typed_as_dates(column)]
        dated = dated or [name for name, column in frame.items() if self._is_dated(column)]
        return self._one_of(frame, dated)

    def counted(self, frame: pd.DataFrame) -> Timing | None:
        """Return the times that numbers give: in parts, in a code, or as a counter."""
        if parts := parts_found(frame, by_shape=not self.row_order):
            return self._read(frame, parts)
        if coded := self._one_of(frame, [name for name, x in frame.items() if self._is_coded(x)]):
            return coded
        counters = [name for name, column in frame.items() if _is_named_counter(column)]
        if not counters and not self.row_order:
            counters = [name for name, column in frame.items() if counts_years(column)]
        return self._read(frame, {"date": counters[0]}) if counters else None

    def _is_dated(self, column: pd.Series) -> bool:
        if self.date_format is not None and fits_format(column, self.date_format):
            return True
        return is_written_as_dates(column)

    def _is_coded(self, column: pd.Series) -> bool:
        named = _word(column) in _TIME_NAMES + _COUNTER_NAMES
        if column.dtype.kind not in "iufO" or column.hasnans or (self.row_order and not named):
            return False
        with suppress(DataError):  # it has the code's shape, so reading it will name the fault
            if read_code(column) is None:
                return False
        daily = len(str(column.iloc[0]).removesuffix(".0")) >= len("20240131")
        return named or column.nunique() >= (2 if daily else _FEWEST_CODES)

    def _one_of(self, frame: pd.DataFrame, names: list) -> Timing | None:
        found, errors = [], []
        for name in names:
            try:
                found.append(self._read(frame, {"date": name}))
            except DataError as error:
                errors.append(error)
        distinct = [timing for timing in found if is_distinct(timing.times)]
        if len(distinct) > 1 and not _agree([timing.times for timing in distinct]):
            raise DataError(
                f"The columns {[timing.whole for timing in distinct]} all hold dates. Choose one "
                "with `time` (--time)."
            )
        if errors and not distinct:
            raise errors[0]
        # A date that never changes is that of the export, say.
        varying = distinct or [timing for timing in found if timing.times.nunique() > 1]
        return varying[0] if varying else None

    def _read(self, frame: pd.DataFrame, names: Parts) -> Timing:
        if "date" not in names:
            parts = {
                part: read_part(column_or_level(frame, name), part) for part, name in names.items()
            }
            return self._zoned(assemble(parts, pd.Series(0, frame.index, name="date")), names)
        column = column_or_level(frame, names["date"])
        times = as_times(column, self.date_format, self.time_zone is not None)
        daily = isinstance(times, pd.DatetimeIndex) and not is_distinct(times)
        if len(names) == 1 and daily and times.is_normalized:
            names = names | clock_found(frame)
        parts = {
            k: read_part(column_or_level(frame, name), k)
            for k, name in names.items()
            if k != "date"
        }
        if parts and not isinstance(times, pd.DatetimeIndex):
            raise DataError(f"Column {names['date']!r} needs days to go with a time of day.")
        return self._zoned(with_time_of_day(times, parts), names)

    def _zoned(self, times: pd.Index, columns: Parts) -> Timing:
        if getattr(times, "unit", None) == "ns" and not times.nanosecond.any():
            times = times.as_unit("us")  # nanoseconds end in 2262, which long forecasts pass
        if self.time_zone is not None:
            times = in_zone(times, as_zone(self.time_zone))
        return Timing(times, columns)


def index_column(index: pd.Index) -> pd.Series:
    """Return an index as a column."""
    return pd.Series(index, name=index.name)


def is_distinct(times: pd.Index) -> bool:
    """Tell whether no time is repeated, without a hash table if the times rise."""
    return bool((times[1:] > times[:-1]).all()) or times.is_unique


def in_time_order(frame: pd.DataFrame, times: pd.Index) -> tuple[pd.DataFrame, pd.Index]:
    """Sort rows by their times, keeping those of one time in the order in which they happened."""
    if times.is_monotonic_increasing:
        return frame, times
    if times[0] > times[-1]:
        frame, times = frame.iloc[::-1], times[::-1]  # a slice keeps the index's frequency
    if times.is_monotonic_increasing:
        return frame, times
    order = times.argsort(kind="stable")
    return frame.take(order), times[order]


def check_distinct(frame: pd.DataFrame, timing: Timing) -> None:
    """Refuse a repeated time, and name what tells its rows apart."""
    times = timing.times
    if is_distinct(times):
        return
    repeated = times[times.duplicated()].min()
    count, key = np.count_nonzero(times == repeated), series_key(frame, pd.factorize(times)[0])
    said = (
        f"The time {format_time(repeated)} occurs {'twice' if count == 2 else f'{count:,} times'}"
    )
    if key is not None:
        said += f", told apart by {key!r}."
        column = single_column(frame, key)
        both = [*(timing.columns.values() or [times.name]), key]
        timed = f"If it is part of the time, give `time` as {both} (--time for each)."
        if read_clock(column) is not None and None not in both:
            raise DataError(f"{said} {timed}")
        numeric = column.dtype.kind in "iuf" and None not in both
        raise DataError(f"{said} {SELECT_ONE.format(key=key)}" + f" {timed}" * numeric)
    naive = isinstance(repeated, pd.Timestamp) and repeated.tz is None
    night = naive and count == 2 and (repeated.hour + 1) % 24 < 5 and not times.is_normalized
    raise DataError(
        f"{said}. Combine or drop the repeated rows."
        + " If the clocks went back then, name the zone with `time_zone` (--time-zone)."
        * bool(night)
    )


def _agree(candidates: list[pd.Index]) -> bool:
    """Tell whether all give the rows the same steps, as the starts and ends of weeks do."""
    try:
        steps = [infer_axis(times.sort_values())[1] for times in candidates]
    except DataError:
        return False
    layouts = [(x, times.argsort()) for x, times in zip(steps, candidates, strict=True)]
    return all(np.array_equal(layout, layouts[0]) for layout in layouts)


def _word(column: pd.Series) -> str:
    return str(column.name).lower()


def _is_named_counter(column: pd.Series) -> bool:
    if _word(column) not in _TIME_NAMES + _COUNTER_NAMES or column.dtype.kind not in "iuf":
        return False
    values = pd.Index(column.dropna())
    ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing
    return len(values) > 0 and values.is_unique and (ordered or _word(column) in _TIME_NAMES)
