"""Which part of a time each of several columns holds, as the user says or as they show."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.dates import MONTH_NAME, is_typed_as_dates, is_written_as_dates, read_clock
from bayes_dgtm.data.table_input import LINE, column_or_level, has_name, place, unknown_column
from bayes_dgtm.data.time_parts import PARTS, SUFFICIENT, assemble, named_part, read_code
from bayes_dgtm.errors import DataError
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import choice, listed

#: Column names by the part of the time that each holds; a column that holds it all is the "date".
type Parts = dict[str, str]

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME_OF_DAY = ("hour", "minute", "second", "clock")
_NEXT = {"month": "day", "hour": "minute", "minute": "second"}
_BY_HIGHEST = {4: "quarter", 12: "month", 52: "week", 53: "week"}


def parts_given(frame: pd.DataFrame, time: Any) -> Parts:
    """Read the argument `time`: a name, a list of names or ``part=name``, or names by part."""
    if isinstance(time, Mapping):
        time = [f"{part}={name}" for part, name in time.items()]
    entries = list(map(str, listed(time, "time", len(PARTS))))
    parts: Parts = {}
    for count, entry in enumerate(entries, 1):
        part, _, name = entry.partition("=")
        if has_name(frame, entry) or not name:
            part, name = "", entry
        if not has_name(frame, name):
            known = [*frame.columns, *(str(x) for x in frame.index.names if x not in (None, LINE))]
            raise DataError(f"time={name!r}: {unknown_column(name, known)}")
        if not part and len(entries) > 1:
            part = _part_in_list(column_or_level(frame, name), list(parts), count == len(entries))
        parts[choice(part or "date", "A part of `time`", PARTS)] = name
    days = {*parts} - {*_TIME_OF_DAY}
    timed = days == {"date"} or days & {"day", "day_of_year"}
    complete = days == {"date"} or any(days == {"year", *names} for names in SUFFICIENT)
    if len(parts) < len(entries) or not complete or (days != {*parts} and not timed):
        raise DataError(
            f"`time` gives {parts}, which is not one time. List the columns from coarse to fine, "
            "starting with a date or a year."
        )
    return parts


def _part_in_list(column: pd.Series, before: list[str], last: bool) -> str:
    """Tell a listed column's part from its name, or else from its place and its values."""
    if is_typed_as_dates(column) or is_written_as_dates(column):
        return "date"
    if not before and read_code(column) is not None:
        return "date"
    if read_clock(column) is not None:
        return "clock"
    part = named_part(column.name) or (_NEXT.get(before[-1]) if before else "year")
    if part is not None:
        return part
    if before[-1] != "year":
        return "hour" if read_part(column, "hour").max() <= 24 else "clock"
    highest = read_part(column, "month").max()
    if highest > 53:
        return "day_of_year"
    if not last or column.dtype.kind == "O":
        return "month"
    if highest not in _BY_HIGHEST:
        raise DataError(
            f"Column {column.name!r} goes up to {highest}, which does not show what it counts. In "
            f"`time` (--time), write it as 'month={column.name}', or with quarter, week, mmwr_week "
            "or day_of_year."
        )
    return _BY_HIGHEST[highest]


def read_part(column: pd.Series, part: str) -> Array:
    """Return whole numbers, or for a clock the seconds since midnight."""
    if part == "clock" and (seconds := read_clock(column)) is not None:
        return seconds
    if part == "month" and column.dtype.kind == "O":
        words = column.astype(str).str.strip().str.lower()
        if words.str.fullmatch(MONTH_NAME).all():
            return pd.Index(_MONTHS).get_indexer(words.str[:3]) + 1
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    whole = (np.abs(numbers) < 1e6) & (numbers == numbers.round())
    if not whole.all():
        row = int(whole.argmin())
        raise DataError(
            f"{str(column.iloc[row])!r} in column {column.name!r}, {place(column, row)}, is not "
            f"a {part.replace('_', ' ')}. Mend it or drop the row."
        )
    numbers = numbers.astype(np.int64)
    return 3600 * (numbers // 100) + 60 * (numbers % 100) if part == "clock" else numbers


def parts_found(frame: pd.DataFrame, by_shape: bool) -> Parts | None:
    """Return the columns of years and finer parts, if their names or their values leave no doubt.

    A year and one nameless column never do: 1 to 12 may number months, or twelve firms.
    """
    named = _named_parts(frame)
    # Beside distinct years, a month is more likely a measurement, such as that of the year's peak.
    if "year" in named and not (len(frame) > 2 and frame[named["year"]].is_unique):
        for names in SUFFICIENT:
            if all(name in named for name in names):
                parts = {part: named[part] for part in ("year", *names)}
                return _with_clock(frame, parts) if "day" in names[-1] else parts
    for first in range(frame.shape[1] - 2) if by_shape and frame.columns.is_unique else ():
        parts = dict(zip(("year", "month", "day"), frame.columns[first:], strict=False))
        if _are_dates(frame, parts):
            return _with_clock(frame, parts)
    return None


def clock_found(frame: pd.DataFrame) -> Parts:
    """Return the one column of times of day, or else those named for hours and minutes."""
    clocks = [str(name) for name, column in frame.items() if read_clock(column) is not None]
    if len(clocks) == 1:
        return {"clock": clocks[0]}
    named = _named_parts(frame)
    if "hour" not in named:
        return {}
    if "minute" not in named and read_part(frame[named["hour"]], "hour").max() >= 100:
        return {"clock": named["hour"]}
    return {part: named[part] for part in ("hour", "minute") if part in named}


def _with_clock(frame: pd.DataFrame, parts: Parts) -> Parts:
    return parts | clock_found(frame) if frame.duplicated(list(parts.values())).any() else parts


def _named_parts(frame: pd.DataFrame) -> Parts:
    found: Parts = {}
    for name in frame.columns.drop_duplicates(keep=False):
        if (part := named_part(name)) and part not in found:
            with suppress(DataError):
                read_part(frame[name], part)
                found[part] = name
    return found


def _are_dates(frame: pd.DataFrame, parts: Parts) -> bool:
    """Tell whether three columns give most days of their span, in months of the right lengths."""
    year, _, day = (frame[name] for name in parts.values())
    if year.dtype.kind not in "iuf" or day.dtype.kind not in "iuf" or year.hasnans:
        return False
    if not (1600 <= year.iloc[0] < 2200 and day.count() and day.max() >= 28):
        return False
    try:
        dates = assemble({k: read_part(frame[name], k) for k, name in parts.items()}, year)
    except DataError:
        return False
    dense = 2 * dates.nunique() > (dates.max() - dates.min()).days and dates.month.nunique() > 1
    if dense and day.max() < 31:  # they might as well number thirty firms
        raise DataError(
            f"The columns {list(parts.values())} look like years, months and days. If they are, "
            "list them in `time` (--time for each)."
        )
    return dense
