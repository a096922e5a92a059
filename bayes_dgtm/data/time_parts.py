"""Times that come in parts: as columns of years and weeks, say, or as codes such as 2024W05."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_dgtm.data.table_input import place
from bayes_dgtm.errors import DataError
from bayes_dgtm.utils import Array

#: What a column may contribute to a time, with the names that say so.
PARTS = {
    "date": "",
    "year": "year|yr|yyyy",
    "quarter": "quarter|qtr",
    "month": "month|mon?",
    "week": "(iso|epi)?(week|wk)",
    "mmwr_week": "mmwr(week|wk)",
    "day": "day|dy",
    "day_of_year": "doy|yday|dayofyear|julianday",
    "hour": "hour|hr|hh",
    "minute": "minute",
    "second": "",
    "clock": "",
}
#: Each set of parts that, with the year, gives a time; the finest first.
SUFFICIENT = (
    ("month", "day"),
    ("day_of_year",),
    ("week",),
    ("mmwr_week",),
    ("month",),
    ("day",),
    ("quarter",),
)
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_MONTH = r"(?P<month>0[1-9]|1[0-2])"
#: Each code with what its column's name must hold, the first match winning. Read as numbers,
#: 20240131 and 20240201 would lie seventy steps apart.
_CODES = [
    (rf"{_YEAR}[- ]?Q(?P<quarter>[1-4])", ""),
    (rf"Q(?P<quarter>[1-4])[- ]{_YEAR}", ""),
    (rf"{_YEAR}[-/ ]?W?(?P<mmwr_week>[0-5]\d)", "mmwr"),
    (rf"{_YEAR}[- ]?W(?P<week>\d\d?)", ""),
    (rf"{_YEAR}[- ]?M(?P<month>\d\d?)", ""),
    (rf"{_YEAR}[-/]?0(?P<quarter>[1-4])", "quarter|qtr"),
    (rf"{_YEAR}[-/]?(?P<week>[0-5]\d)", "week|wk"),
    (rf"{_YEAR}[-/]?{_MONTH}", ""),
    (rf"{_YEAR}[-/]?(?P<week>0[1-9]|[1-4]\d|5[0-3])", ""),
    (rf"{_YEAR}[.:]?(?P<quarter>[1-4])", ""),
    (rf"{_YEAR}[.:](?P<month>0[1-9]|1[0-2]?)", ""),
    (rf"{_YEAR}{_MONTH}(?P<day>[0-3]\d)(?:(?P<hour>[0-2]\d)(?P<minute>[0-5]\d)?)?", ""),
]
_SECONDS = {"hour": 3600, "minute": 60, "second": 1, "clock": 1}


def named_part(name: object) -> str | None:
    """Return the part of a time that a column's name stands for."""
    word = re.sub(r"[\W_]", "", str(name).lower())
    return next((part for part, names in PARTS.items() if word and re.fullmatch(names, word)), None)


def read_code(column: pd.Series) -> pd.Index | None:
    """Return the times of a column of text or numbers that is all in one code, or else None."""
    first = str(column.iloc[0]).removesuffix(".0")
    for pattern, name in _CODES:
        code = f"(?i)^{pattern}$"
        if not (re.search(name, str(column.name), re.IGNORECASE) and re.match(code, first)):
            continue
        rows, distinct = pd.factorize(column)
        text = pd.Series(distinct).astype(str).str.removesuffix(".0")
        if text.str.match(code).all():
            parts = text.str.extract(code).fillna("0").astype(int)
            if "month" in parts and "day" not in parts:
                parts.loc[text.str.endswith(".1"), "month"] = 10  # as a spreadsheet saves 2024.10
                _check_not_quarters(parts, column)
            return assemble({k: v.to_numpy()[rows] for k, v in parts.items()}, column)
    return None


def _check_not_quarters(parts: pd.DataFrame, column: pd.Series) -> None:
    if parts["month"].max() == 4 and parts["year"].nunique() > 2:
        raise DataError(
            f"Column {column.name!r} never passes 04, so it may hold quarters or months. Name it "
            "'quarter', or for months set `date_format` (--date-format)."
        )


def assemble(parts: Mapping[str, Array], column: pd.Series) -> pd.Index:
    """Return periods for quarters and months, the first days of weeks, and otherwise dates.

    `column` names the result, and its rows in messages.
    """
    year, frequency = (parts["year"] - 1970).astype("M8[Y]"), None
    if week := next((name for name in ("week", "mmwr_week") if name in parts), None):
        # Week 1 holds 4 January, and a week belongs to the year of its fourth day.
        opening = "Mon" if week == "week" else "Sun"
        dates = np.busday_offset(year.astype("M8[D]") + _days(3), 0, "backward", opening)
        dates += _days(7 * (parts[week] - 1))
        valid = (dates + _days(3)).astype("M8[Y]") == year
    elif "quarter" in parts or "month" in parts:
        frequency = "Q" if "quarter" in parts else None if "day" in parts else "M"
        month = 3 * parts["quarter"] if "quarter" in parts else parts["month"]
        months = year + (month - 1).astype("m8[M]")
        dates = months + _days(parts.get("day", 1) - 1)
        valid = (months.astype("M8[Y]") == year) & (dates.astype("M8[M]") == months)
    else:
        dates = year + _days(parts["day_of_year" if "day_of_year" in parts else "day"] - 1)
        valid = dates.astype("M8[Y]") == year
    valid &= (parts["year"] > 99) & (parts["year"] < 10_000)
    if not valid.all():
        row = int(valid.argmin())
        written = ", ".join(f"{part} {values[row]}" for part, values in parts.items())
        other = "; if these are MMWR weeks, give `time` as year and mmwr_week=COLUMN"
        raise DataError(
            f"{place(column, row).capitalize()} has {written}, which is not in the "
            f"{'ISO ' * (week == 'week')}calendar. Mend it{other * (week == 'week')}."
        )
    times = pd.DatetimeIndex(dates.astype("M8[us]"), name=column.name)
    return times.to_period(frequency) if frequency else with_time_of_day(times, parts)


def with_time_of_day(dates: pd.DatetimeIndex, parts: Mapping[str, Array]) -> pd.DatetimeIndex:
    """Add any hours, minutes and seconds to dates. Hour 24 is the next midnight."""
    seconds = sum(length * parts[part] for part, length in _SECONDS.items() if part in parts)
    if np.ndim(seconds) == 0:
        return dates
    if np.min(seconds) < 0 or np.max(seconds) > 86_400:
        raise DataError(
            f"A time of day is {np.max(np.abs(seconds)) / 3600:g} hours from midnight. Mend it; "
            "for times such as 1330, give `time` as the date and clock=COLUMN."
        )
    return dates + np.rint(1e6 * np.asarray(seconds)).astype("m8[us]")


def _days(counts: Array | int) -> Array:
    return np.asarray(counts).astype("m8[D]")
