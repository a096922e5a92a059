"""Find the column of times, and read its dates without guessing."""

import re
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from bayes_dgtm.data.table_input import as_times
from bayes_dgtm.data.time_zones import on_local_clock
from bayes_dgtm.errors import DataError
from bayes_dgtm.io.csv_input.calendar import part_columns, read_code

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{1,4}}(?:[-/]\d\d?[-/]|\.\d\d?\.)\d{{1,4}}|\d{{4}}[-/]\d\d$|\d\d?[-/]\d{{4}}$"
    rf"|\d{{4}}[- ]?q[1-4]$|q[1-4][- ]\d{{4}}$|\d+[-. ]+{_MONTH}|{_MONTH}[-. ]+\d"
    r"|\d{4}[- ]?[mw]\d\d?$",
    re.IGNORECASE,
)
_ISO = r"\d{4}-\d\d-\d\d(?:[T ].*)?"
_CLOCK = r"[012]?\d:[0-5]\d(?::[0-5]\d)?"
# pandas does not guess these.
_MONTH_FORMATS = ("%b %Y", "%b-%Y", "%B %Y")
_TIME_NAMES = ("date", "datetime", "timestamp", "year")
# These may also be measurements, or start again each year.
_COUNTER_NAMES = ("time", "quarter", "month", "week", "day", "yearweek", "yearmonth")


def find_date_column(cells: pd.DataFrame) -> str | None:
    """Return the one column of dates, if there is any."""
    dated = [str(name) for name, column in cells.items() if _holds_dates(column)]
    if len(dated) > 1:
        raise DataError(f"The columns {dated} all hold dates. Choose one with `time` (--time).")
    return dated[0] if dated else None


def find_counter_column(cells: pd.DataFrame) -> str | None:
    """Return a column with a name like "year" and no repeats."""
    backwards = None
    for name, column in cells.items():
        word, texts = str(name).lower(), column.dropna()
        if word not in _TIME_NAMES + _COUNTER_NAMES or texts.empty:
            continue
        numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
        falls = numbers.is_monotonic_decreasing and numbers.nunique() > 1
        if texts.is_unique and (word in _TIME_NAMES or falls or numbers.is_monotonic_increasing):
            return str(name)
        backwards = name if falls else backwards
    if backwards is not None:
        raise DataError(
            f"Column {backwards!r} suggests that the newest row is first, but it has repeats, so it "
            "cannot order the rows. Add a column of dates, or sort the file with the oldest first."
        )
    return None


def with_clock(dates: pd.Index, frame: pd.DataFrame) -> pd.Index:
    """Add the time of day to dates that repeat, if one column holds it."""
    if dates.is_unique or not isinstance(dates, pd.DatetimeIndex):
        return dates
    clocks = [c for _, c in frame.items() if c.astype(str).str.fullmatch(_CLOCK).all()]
    if len(clocks) != 1:
        parts = part_columns(frame).reindex(columns=["hour", "minute"], fill_value=0)
        return dates + pd.to_timedelta(60 * parts["hour"] + parts["minute"], "min").to_numpy()
    with_seconds = clocks[0].str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True)
    return dates + pd.to_timedelta(with_seconds).to_numpy()


def read_dates(column: pd.Series, date_format: str | None) -> pd.Index | None:
    """Return a column's dates or periods, or None if it does not hold any."""
    if date_format is not None:
        return _parse(column, [date_format])
    if (coded := read_code(column)) is not None or not _holds_dates(column):
        return coded
    if column.str.fullmatch(_ISO).all():
        return as_times(column)
    return _parse(column, _possible_formats(column))


def _holds_dates(column: pd.Series) -> bool:
    some = column.dropna().iloc[:100]
    return 2 * sum(bool(_DATE.match(cell)) for cell in some) > len(some)


def _possible_formats(column: pd.Series) -> list[str]:
    # Several cells, because "May" does not show whether the names of months are abbreviated.
    some = column.iloc[:: max(len(column) // 5, 1)]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [guess_datetime_format(cell, first) for cell in some for first in (False, True)]
    return [
        form
        for form in dict.fromkeys([*guesses, *_MONTH_FORMATS])
        if form and not re.match(r"%Y.?%d", form)
    ]


def _parse(column: pd.Series, formats: list[str]) -> pd.Index:
    try:
        readings = {
            form: pd.to_datetime(column, format=form, errors="coerce", utc="%z" in form)
            for form in formats
        }
    except (ValueError, TypeError, re.error) as error:
        raise DataError(f"`date_format` cannot be used: {error}") from None
    complete = {form: dates for form, dates in readings.items() if dates.notna().all()}
    if not complete:
        best = max(readings.values(), key=pd.Series.count, default=None)
        line = column.index[0] if best is None else best.isna().idxmax()
        raise DataError(
            f"{column[line]!r} in column {column.name!r}, line {line}, cannot be read as a date. "
            "Mend it, or set `date_format` (--date-format), such as '%d/%m/%y'."
        )
    (form, dates), *others = complete.items()
    for other_form, other in others:
        if not other.equals(dates):
            line = (other != dates).idxmax()
            raise DataError(
                f"{column[line]!r} in column {column.name!r}, line {line}, may have the day or the "
                f"month first. Set `date_format` (--date-format) to {form!r} or {other_form!r}."
            )
    times = pd.DatetimeIndex(dates)
    if "%z" in form:
        wall_clock = pd.to_datetime(column, format=form.partition("%z")[0], exact=False)
        times = on_local_clock(times, pd.DatetimeIndex(wall_clock))
    monthly = re.search("%[mbB]", form) and "%d" not in form
    return times.to_period("M") if monthly else times
