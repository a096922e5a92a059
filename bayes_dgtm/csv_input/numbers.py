"""Turn columns of text into numbers, with either decimal mark."""

import re

import numpy as np
import pandas as pd

from bayes_dgtm.errors import DataError

MARKS = (".", ",")
_SIGNS = str.maketrans("−－．，\u00a0\u202f’", "--.,  '", "$€£¥%")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


def _pattern(mark: str) -> re.Pattern:
    grouping = "[ '" + ("," if mark == "." else ".") + "]"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+|\d+)"
    return re.compile(
        rf"[-+]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf(?:inity)?)"
    )


_PATTERNS = {mark: _pattern(mark) for mark in MARKS}


def _number(cell: str, mark: str) -> float:
    text = cell.translate(_SIGNS).strip().lower()
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if not _PATTERNS[mark].fullmatch(text):
        return np.nan
    return float(re.sub(rf"[^{mark}\w+-]", "", text).replace(",", "."))


def _reading(cells: pd.Series, mark: str) -> pd.Series:
    numbers = {cell: _number(cell, mark) for cell in cells.dropna().unique()}
    return cells.map(numbers).astype(float)


def read_numbers(cells: pd.DataFrame, decimal: str | None, separator: str) -> pd.DataFrame:
    """Convert the columns that hold numbers, and leave the others as text."""
    columns = [column for _, column in cells.items()]
    marks = MARKS if decimal is None else (decimal,)
    readings = [{mark: _reading(column, mark) for mark in marks} for column in columns]
    evident = [_evident_mark(reading) for reading in readings]
    in_file = set(evident) - {None}
    converted = []
    for column, reading, mark in zip(columns, readings, evident, strict=True):
        mark = decimal or mark or _assumed_mark(column, reading, in_file, separator)
        converted.append(_numbers_or_text(column, reading[mark]))
    return pd.concat(converted, axis=1) if converted else cells


def _evident_mark(reading: dict[str, pd.Series]) -> str | None:
    """Return the mark under which more cells are numbers, as 0,5 is only with a decimal comma."""
    counts = {mark: numbers.count() for mark, numbers in reading.items()}
    return max(counts, key=counts.__getitem__) if len(set(counts.values())) > 1 else None


def _assumed_mark(
    column: pd.Series, reading: dict[str, pd.Series], in_file: set, separator: str
) -> str:
    """Choose for a column that reads as well either way, if the rest of the file settles it."""
    doubtful = column[(reading["."] != reading[","]) & reading["."].notna()]
    if len(in_file) == 1:
        return next(iter(in_file))
    if doubtful.empty or (separator == "," and not doubtful.str.contains(",").any()):
        return "."
    raise DataError(
        f"{doubtful.iloc[0]!r} in column {column.name!r}, line {doubtful.index[0]}, may have a "
        "decimal mark or a thousands separator. Set `decimal` (--decimal) to '.' or ','."
    )


def _numbers_or_text(column: pd.Series, numbers: pd.Series) -> pd.Series:
    if numbers.count() == column.count():
        return numbers
    if column.dropna().str.lower().isin(["true", "false"]).all():
        return column.str.lower().map({"true": 1.0, "false": 0.0})
    if 2 * numbers.count() < column.count():
        return column
    # A stray word matters only if the model reads this column. The model then names it, as long
    # as it can tell that the other cells are numbers.
    return column.mask(numbers.notna(), numbers.astype("str"))
