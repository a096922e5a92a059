"""One column as times: dates however they are written, times of day, and time zones."""

import re
import warnings
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from bayes_dgtm.data.table_input import place
from bayes_dgtm.data.time_parts import read_code
from bayes_dgtm.errors import DataError
from bayes_dgtm.utils import Array

MONTH_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
DATE = re.compile(
    rf"\d{{1,4}}(?:[-/]\d\d?[-/]|\.\d\d?\.)\d{{1,4}}|\d{{4}}[-/]\d\d$|\d\d?[-/]\d{{4}}$"
    rf"|\d{{4}}[- ]?q[1-4]$|q[1-4][- ]\d{{4}}$|\d+[-. ]*{MONTH_NAME}(?![a-z])|{MONTH_NAME}[-. ]+\d"
    r"|\d{4}[- ]?[mw]\d\d?$",
    re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d[-+\d:.,Z ]*)?")
_CLOCK = r"(?i)^([012]?\d)[:.]([0-5]\d)(?:[:.]([0-5]\d(?:\.\d+)?))? ?([ap]m)?$"
# pandas does not guess these.
_MONTH_FORMATS = ("%b %Y", "%b-%Y", "%B %Y", "%d%b%Y")
_SAMPLED = 100
_WHERE = "as `date_format` (--date-format) for a file, or to pandas.to_datetime for a frame"


def is_typed_as_dates(values: pd.Series | pd.Index) -> bool:
    """Tell whether the values are dates, datetimes or periods, and not text or numbers."""
    kinds = ("datetime64", "datetime", "date", "period")
    return values.dtype.kind in "MO" and infer_dtype(values) in kinds and values.notna().any()


def is_written_as_dates(column: pd.Series) -> bool:
    """Tell whether most of the first cells are text in the shape of a date."""
    if column.dtype.kind != "O":
        return False
    some = column.iloc[:_SAMPLED].astype(object).tolist()
    dated = [cell.strip() for cell in some if isinstance(cell, str) and DATE.match(cell.strip())]
    # 13.00.00 is a time of day.
    clock = any(re.match(r"\d\d?\.00\.\d\d$", cell) for cell in dated)
    return 2 * len(dated) > len(some) and not clock


def fits_format(column: pd.Series, date_format: str) -> bool:
    """Tell whether the first cells that are present are all dates in this format."""
    some = column.iloc[:20].dropna().astype(str).str.strip()
    return len(some) > 0 and not _read(some, date_format, zoned=True).hasnans


def as_times(
    column: pd.Series, date_format: str | None = None, zoned: bool = False, codes: bool = True
) -> pd.Index:
    """Convert a column to a DatetimeIndex, a PeriodIndex, or an index of integers or floats.

    Offsets from UTC may change only if the times are `zoned`, that is, about to be given a zone.
    Without `codes`, a number such as 202401 stays a number.
    """
    if column.hasnans:
        raise DataError(
            f"The time in {_title(column)} is missing at {place(column, column.isna().argmax())}. "
            "Fill it in or drop the row."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype)
    kind = infer_dtype(column)
    if kind == "period":
        return pd.PeriodIndex(column)
    if kind.startswith("timedelta"):
        return as_times(pd.to_timedelta(column).dt.total_seconds(), codes=False)
    if is_typed_as_dates(column):
        try:
            return pd.DatetimeIndex(column)
        except (ValueError, TypeError):  # each has a zone of its own
            return _parsed(column.astype(str), ["ISO8601"], zoned)
    if kind not in ("string", "integer", "floating", "mixed-integer-float", "decimal"):
        raise DataError(
            f"The times in {_title(column)} are of type {kind}. Convert them to dates, periods "
            "or numbers."
        )
    if date_format is not None:
        text = column if kind == "string" else column.astype(str).str.removesuffix(".0")
        return _parsed(text.str.strip(), [date_format], zoned)
    if kind == "string":
        column = column.str.strip()
    if codes and (coded := read_code(column)) is not None:
        return coded
    if is_written_as_dates(column):
        return _parsed(column, _formats(column), zoned)
    return _numbers(column)


def _title(column: pd.Series) -> str:
    return "the index" if column.name is None else f"column {column.name!r}"


def _cell(column: pd.Series, row: int) -> str:
    return f"{str(column.iloc[row])!r} in {_title(column)}, {place(column, row)},"


def _numbers(column: pd.Series) -> pd.Index:
    if column.dtype.kind in "iu":
        return pd.Index(column.to_numpy(np.int64), name=column.name)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if not (finite := np.isfinite(numbers)).all():
        raise DataError(
            f"{_cell(column, finite.argmin())} is neither a date nor a finite number. Mend it, or "
            "set `date_format` (--date-format) when reading the file."
        )
    whole = (numbers == numbers.round()).all() and np.abs(numbers).max() < 2**62
    return pd.Index(numbers.astype(np.int64) if whole else numbers, name=column.name)


def _formats(column: pd.Series) -> list[str]:
    """Return the formats that a column may have, without the hopeless ones, which are slow."""
    some = column.iloc[:: max(len(column) // _SAMPLED, 1)]
    if _ISO.fullmatch(some.iloc[0]):
        return ["ISO8601"]
    # Several cells, because "May" does not show whether the names of months are abbreviated.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [
            guess_datetime_format(cell, day_first)
            for cell in some.iloc[:: max(len(some) // 5, 1)]
            for day_first in (False, True)
        ]
    read = {
        form: _read(some, form, zoned=True).count()
        for form in dict.fromkeys([*guesses, *_MONTH_FORMATS])
        if form and not re.match(r"%Y.?%d", form)
    }
    return [form for form, count in read.items() if count == max(read.values())]


def _read(column: pd.Series, form: str, zoned: bool) -> pd.Series:
    try:
        return pd.to_datetime(column, format=form, errors="coerce", cache=False)
    except (ValueError, TypeError, re.error) as error:
        if "Mixed timezones" not in str(error):
            raise DataError(f"`date_format` cannot be used: {error}") from None
    if zoned:
        return pd.to_datetime(column, format=form, errors="coerce", utc=True)
    raise DataError(
        f"The offsets from UTC in {_title(column)} change, as with daylight saving. Name their "
        "zone with `time_zone` (--time-zone), such as 'Europe/Berlin'."
    )


def _parsed(column: pd.Series, formats: list[str], zoned: bool) -> pd.Index:
    readings = {form: _read(column, form, zoned) for form in formats}
    complete = {form: dates for form, dates in readings.items() if not dates.hasnans}
    if not complete:
        row = max(readings.values(), key=pd.Series.count).isna().argmax()
        raise DataError(
            f"{_cell(column, row)} cannot be read as a date. Mend it, or give a format such as "
            f"'%d/%m/%y' {_WHERE}."
        )
    (form, dates), *others = complete.items()
    for other_form, other in others:
        if not other.equals(dates):
            raise DataError(
                f"{_cell(column, (other != dates).argmax())} may have the day or the month "
                f"first. Give the format, {form!r} or {other_form!r}, {_WHERE}."
            )
    times = pd.DatetimeIndex(dates)
    monthly = re.search("%[mbB]", form) and "%d" not in form
    return times.to_period("M") if monthly else times


def read_clock(column: pd.Series) -> Array | None:
    """Return the seconds since midnight of a column such as 13:30, or None if it is not one."""
    if column.dtype.kind == "m":
        return None if column.hasnans else column.dt.total_seconds().to_numpy()
    if column.dtype.kind != "O" or column.hasnans or not re.match(_CLOCK, str(column.iloc[0])):
        return None
    rows, distinct = pd.factorize(column.astype(str))
    fields = pd.Series(distinct).str.strip().str.extract(_CLOCK)
    if fields[0].hasnans:
        return None
    hours, minutes, seconds = fields[[0, 1, 2]].fillna("0").to_numpy(float).T
    hours = np.where(fields[3].isna(), hours, hours % 12 + 12 * (fields[3].str.lower() == "pm"))
    return (3600 * hours + 60 * minutes + seconds)[rows]


def as_zone(name: object) -> ZoneInfo:
    """Return the time zone of this name."""
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        raise DataError(
            f"`time_zone` must be a name such as 'America/Chicago' or 'UTC', not {name!r}."
        ) from None


def in_zone(times: pd.Index, zone: ZoneInfo) -> pd.DatetimeIndex:
    """Put times in a zone. Where the clocks go back, the order of the rows tells the hours apart."""
    if not isinstance(times, pd.DatetimeIndex):
        raise DataError("`time_zone` needs dates, but the times are periods or numbers. Drop it.")
    if times.tz is not None:
        return times.tz_convert(zone)
    summer = ~times.duplicated("last" if times[0] > times[-1] else "first")
    # Days may start in an hour that the clocks skip.
    skipped = "shift_forward" if times.is_normalized else "NaT"
    local = times.tz_localize(zone, ambiguous=summer, nonexistent=skipped)
    if local.hasnans:
        raise DataError(
            f"The clocks in {zone} never showed {times[local.isna()][0]}. If the times ignore "
            "daylight saving, drop `time_zone` (--time-zone)."
        )
    ordered = (x.is_monotonic_increasing or x.is_monotonic_decreasing for x in (times, local))
    if local.is_unique and not summer.all() and not any(ordered):
        raise DataError(
            f"The time {times[~summer][0]} occurs twice in {zone}, and the rows are in no order "
            "that tells which came first. Sort them as they were recorded."
        )
    return local
