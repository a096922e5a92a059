"""Times that come in parts: as columns of years and weeks, say, or as codes such as 2024W05."""

import re

import pandas as pd

from bayes_dgtm.errors import DataError

_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_MONTH = r"(?P<month>0[1-9]|1[0-2])"
#: Each code with what its column's name must hold, the first match winning. Read as numbers,
#: 20240131 and 20240201 would lie seventy steps apart.
_CODES = [
    (rf"{_YEAR}[- ]?Q(?P<quarter>[1-4])", ""),
    (rf"Q(?P<quarter>[1-4])[- ]{_YEAR}", ""),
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
_PART_NAMES = {
    "year": "year|yr|yyyy",
    "quarter": "quarter|qtr",
    "month": "month|mon?",
    "week": "(iso|epi|mmwr)?(week|wk)",
    "day": "day|dy",
    "yday": "doy|yday|dayofyear|julianday",
    "hour": "hour|hr",
    "minute": "minute",
}
# Each set of parts that, with the year, gives a time; the finest first.
_SUFFICIENT = (("month", "day"), ("yday",), ("week",), ("month",), ("day",), ("quarter",))


def read_code(column: pd.Series) -> pd.Index | None:
    """Return the times of a column that is all in one code, or else None."""
    for pattern, name in _CODES:
        code = re.compile(f"^{pattern}$", re.IGNORECASE)
        named = re.search(name, str(column.name), re.IGNORECASE)
        if named and code.match(column.iloc[0]) and column.str.match(code).all():
            parts = column.str.extract(code).fillna("0").astype(int)
            if "month" in parts and "day" not in parts:
                parts.loc[column.str.endswith(".1"), "month"] = 10  # as a spreadsheet saves 2024.10
                _check_not_quarters(parts, column)
            return _assemble(parts).rename(column.name)
    return None


def _check_not_quarters(parts: pd.DataFrame, column: pd.Series) -> None:
    if parts["month"].max() == 4 and parts["year"].nunique() > 2:
        raise DataError(
            f"Column {column.name!r} never passes 04, so it may hold quarters or months. Name it "
            "'quarter', or for months set `date_format` (--date-format)."
        )


def part_columns(cells: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of whole numbers that are named like parts of a time."""
    found = {}
    for name, column in cells.items():
        word = re.sub(r"[\W_]", "", str(name).lower())
        for part, pattern in _PART_NAMES.items():
            if re.fullmatch(pattern, word):
                numbers = pd.to_numeric(column.str.replace(",", "."), errors="coerce")
                if (numbers % 1 == 0).all():
                    found[part] = numbers.astype(int)
    return pd.DataFrame(found, cells.index)


def read_parts(cells: pd.DataFrame) -> pd.Index | None:
    """Return the times that a column of years and finer columns give, if they tell the rows apart."""
    parts = part_columns(cells)
    # Beside distinct years, a month is more likely a measurement, such as that of the year's peak.
    if "year" not in parts or (parts["year"].is_unique and len(parts) > 2):
        return None
    for names in _SUFFICIENT:
        daily = names[-1].endswith("day")
        chosen = ["year", *names, *(name for name in ("hour", "minute") if daily and name in parts)]
        if set(chosen) <= set(parts) and not parts[chosen].duplicated().any():
            return _assemble(parts[chosen]).rename("date")
    return None


def _assemble(parts: pd.DataFrame) -> pd.Index:
    """Return periods for quarters and months, Mondays for ISO weeks, and otherwise dates."""
    year, frequency = parts["year"], None
    if "week" in parts:
        labels = year.astype(str) + "-" + parts["week"].astype(str) + "-1"
        dates = pd.to_datetime(labels, format="%G-%V-%u", errors="coerce")
    elif "quarter" in parts or "month" in parts:
        month = 3 * parts["quarter"] if "quarter" in parts else parts["month"]
        frequency = "Q" if "quarter" in parts else None if "day" in parts else "M"
        fields = {"year": year, "month": month, "day": parts.get("day", 1)}
        dates = pd.to_datetime(pd.DataFrame(fields), errors="coerce")
    else:
        labels = year.astype(str) + "-" + parts.get("yday", parts.get("day")).astype(str)
        dates = pd.to_datetime(labels, format="%Y-%j", errors="coerce")
    if dates.hasnans:
        line = dates.isna().idxmax()
        written = ", ".join(f"{part} {value}" for part, value in parts.loc[line].items())
        raise DataError(
            f"Line {line} has {written}, which is not in the {'ISO ' * ('week' in parts)}calendar. "
            "Mend it, add a column of dates, or set `row_order` (--row-order)."
        )
    minutes = 60 * parts.get("hour", 0) + parts.get("minute", 0 * year)
    times = pd.DatetimeIndex(dates + pd.to_timedelta(minutes, "min"))
    return times if frequency is None else times.to_period(frequency)
