"""Turn columns of text into numbers, with either decimal mark."""

import re
from itertools import zip_longest

import numpy as np
import pandas as pd

from bayes_dgtm.data.dates import is_written_as_dates
from bayes_dgtm.errors import DataError
from bayes_dgtm.io.readers.layout import MISSING

MARKS = (".", ",")
_TYPOGRAPHY = str.maketrans(
    "０１２３４５６７８９−－．，\u00a0\u202f’", "0123456789--.,  '", "$€£¥%"
)
# A number whose mark cannot be a thousands separator.
_DECIMAL = re.compile(r"(?![-+]?[1-9]\d{0,2}[.,]\d{3}$)[-+]?\d*([.,])\d+")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


def _plainly_typed(cells: pd.Series) -> pd.Series:
    def retype(cell: str) -> str:
        text = cell.translate(_TYPOGRAPHY).strip().lower()
        negative = _NEGATIVE.fullmatch(text)
        return f"-{negative[1] or negative[2]}" if negative else text

    odd = cells.notna() & ~cells.str.fullmatch("[-0-9.,e]*[0-9]")
    return cells.mask(odd, cells[odd].map(retype)) if odd.any() else cells


def _reading(cells: pd.Series, mark: str) -> pd.Series:
    """Return the cells as numbers with this decimal mark, or NaN where they are none."""
    grouping = "[ ',]" if mark == "." else "[ '.]"
    whole = f"(?:[1-9][0-9]{{0,2}}(?:{grouping}[0-9]{{3}})+|[0-9]+)"
    finite = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?"
    valid = cells[cells.str.fullmatch(f"[-+]?(?:{finite}|inf|infinity)")]
    digits = valid.str.replace(grouping, "", regex=True).str.replace(",", ".")
    return digits.astype(object).astype(float).reindex(cells.index)


def marks_shown(sample: list[list[str]]) -> list[set[str]]:
    """Return the decimal marks that each column's cells leave no doubt about."""
    columns = zip_longest(*sample, fillvalue="")
    return [
        {found[1] for cell in cells if (found := _DECIMAL.fullmatch(cell))} for cells in columns
    ]


def plain_mark(
    sample: list[list[str]], decimal: str | None, separator: str
) -> tuple[str, list[int]]:
    """Return the decimal mark for pandas, and the columns in which not to trust it.

    Those are the columns whose first rows leave it open whether 1.234 would be a thousand.
    """
    if decimal is not None or separator == ",":
        return ("." if decimal in (None, separator) else str(decimal)), []
    shown = marks_shown(sample)
    mark = "," if {","} in shown else "."
    return mark, [k for k, marks in enumerate(shown) if marks != {mark}]


def read_numbers(
    cells: pd.DataFrame, decimal: str | None, separator: str, marks_seen: set[str], dates: list[int]
) -> pd.DataFrame:
    """Return numbers as floats, also those that pandas left as text, and strip all other text but `dates`."""
    cells = cells.copy(deep=False)
    texts, readings = {}, {}
    for k, (_, column) in enumerate(cells.items()):
        if column.dtype.kind in "biu":
            cells.isetitem(k, column.astype(float))
        elif column.dtype.kind == "O" and k not in dates and not is_written_as_dates(column):
            # Each distinct cell is read once, under the line where it first stands.
            rows, distinct = pd.factorize(column, use_na_sentinel=False)
            first = np.diff(np.maximum.accumulate(rows), prepend=-1) > 0
            text = pd.Series(distinct, column.index[first], "str", column.name).str.strip()
            texts[k] = rows, (text := text.mask(text.str.lower().isin(MISSING)))
            readings[k] = {mark: _reading(_plainly_typed(text), mark) for mark in decimal or MARKS}
    evident = {k: _evident_mark(reading) for k, reading in readings.items()}
    in_file = ({*evident.values()} | marks_seen) - {None}
    for k, (rows, text) in texts.items():
        mark = decimal or evident[k] or _assumed_mark(text, readings[k], in_file, separator)
        cells.isetitem(k, _numbers_or_text(text, readings[k][mark]).array.take(rows))
    return cells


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
    retyped = numbers.notna() & (numbers != pd.to_numeric(column, errors="coerce"))
    return column.mask(retyped, numbers.astype("str"))
