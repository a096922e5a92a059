"""Turn columns of text into numbers, with either decimal mark."""

import re

import pandas as pd

from bayes_dgtm.errors import DataError

MARKS = (".", ",")
_TYPOGRAPHY = str.maketrans(
    "０１２３４５６７８９−－．，\u00a0\u202f’", "0123456789--.,  '", "$€£¥%"
)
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


def read_numbers(cells: pd.DataFrame, decimal: str | None, separator: str) -> pd.DataFrame:
    """Convert the columns that hold numbers, and leave the others as text."""
    columns = [column for _, column in cells.items()]
    marks = MARKS if decimal is None else (decimal,)
    readings = [{mark: _reading(x, mark) for mark in marks} for x in map(_plainly_typed, columns)]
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
