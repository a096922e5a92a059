"""Find the table in a text file: its cells, its header and its rows."""

import csv
import io
import re
import statistics
import unicodedata
from pathlib import Path

import chardet
import clevercsv
import pandas as pd

from bayes_dgtm.errors import DataError

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "-", "–", "—", "."])
_SEPARATORS = [",", ";", "\t", "|", " "]
_SNIFFED_LINES = 100
# One accent in a header cannot tell the code pages apart, so only Excel's Western one competes.
_DETECTION: dict = {
    "include_encodings": ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"],
    "max_bytes": 10_000_000,
}
_VALUE = re.compile(r"[-+−(.,$€£¥ ]*\d")
_NUMBER = re.compile(r"[-+−\d.,/: ]+")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|average|mean", re.IGNORECASE)

type Rows = dict[int, list[str]]


def read_rows(path: Path, separator: str | None, encoding: str | None) -> tuple[Rows, str]:
    """Return the cells of each row by its line number, and the separator."""
    try:
        encoding = encoding or chardet.detect(path.read_bytes(), **_DETECTION)["encoding"]
        text = path.read_text(encoding or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise DataError(f"{error.strerror}.") from None
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"It is not readable as text ({error}). Save it as CSV, or set `encoding` (--encoding)."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(
            f"Line {line} holds a NUL byte, so it is damaged or not text. Save it as CSV, or set "
            "`encoding` (--encoding)."
        )
    text = unicodedata.normalize("NFC", text)  # accents as a keyboard types them in a formula
    if separator is None:
        sample = "\n".join(text.split("\n", _SNIFFED_LINES)[:_SNIFFED_LINES])
        dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
        separator = (dialect and dialect.delimiter) or ","
    separator = "\t" if separator in ("tab", r"\t") else separator
    if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n':
        raise DataError(f"`separator` must be one character or 'tab', not {separator!r}.")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise DataError(f"Line {reader.line_num} is not CSV: {error}.") from None
    return dict(numbered), separator


def find_table(rows: Rows, header_line: int | None) -> pd.DataFrame:
    """Return the cells under the header as text by line number, with NaN for missing ones."""
    filled = {line: row for line, row in rows.items() if any(row)}
    numeric = _columns_of_values(list(filled.values()))
    if not numeric and header_line is None:
        raise DataError(
            "It has no rows of numbers. If it holds only text, set `header_line` (--header-line)."
        )
    header = _header_line(filled, numeric) if header_line is None else header_line
    if header not in filled:
        raise DataError(f"`header_line` is {header!r}, but there are no names on that line.")
    below = [line for line in filled if line > header]
    while below and numeric and _describes_columns(filled[below[0]], numeric):
        below.pop(0)
    if not below:
        raise DataError(f"It has no rows below the column names on line {header}.")
    names = filled[header]
    width = max(k + 1 for k, name in enumerate(names) if name)
    # An empty line is a missing value where there is one column, and otherwise only a space.
    body = {
        line: row or [""]
        for line, row in rows.items()
        if below[0] <= line <= below[-1] and (width == 1 or len(row) > 1 or any(row))
    }
    for line, row in body.items():
        if len(row) < width or any(row[len(names) :]):
            raise DataError(
                f"Line {line}, which starts with {row[0]!r}, has {len(row)} cells, but line "
                f"{header} names {width} columns. Mend or delete it, or set `separator` "
                "(--separator) or `header_line` (--header-line)."
            )
    last = filled[below[-1]]
    if any(_TOTAL.fullmatch(last[k]) for k in numeric if k < len(last)):
        raise DataError(f"Line {below[-1]} holds totals, not an observation. Delete it.")
    cells = pd.DataFrame(list(body.values()), list(body), dtype="str").iloc[:, : len(names)]
    cells = cells.mask(cells.apply(lambda column: column.str.lower().isin(MISSING)))
    kept = [k for k in cells if names[k] or cells[k].notna().any()]
    return cells[kept].set_axis([names[k] or f"column_{k + 1}" for k in kept], axis=1)


def _columns_of_values(rows: list[list[str]]) -> list[int]:
    """Return the columns that mostly hold numbers or dates, judged well below any title."""
    later = rows[len(rows) // 2 :][:_SNIFFED_LINES]
    columns = [
        [row[k] for row in later if k < len(row) and row[k].lower() not in MISSING]
        for k in range(statistics.median_low(list(map(len, later)) or [0]))
    ]
    return [
        k
        for k, cells in enumerate(columns)
        if 2 * sum(bool(_VALUE.match(cell)) for cell in cells) > len(cells)
    ]


def _holds_names(row: list[str], numeric: list[int]) -> bool:
    # R and pandas leave the first column, their index, without a name.
    named = numeric[1:] if numeric[0] == 0 and not row[0] and len(numeric) > 1 else numeric
    if named[-1] >= len(row) or any(row[k].lower() in MISSING for k in named):
        return False
    # Most, not all: a name such as 2m_temp starts like a number.
    words = [not _VALUE.match(row[k]) for k in named]
    return (
        words[0]
        and 2 * sum(words) >= len(words)
        and not any(_NUMBER.fullmatch(row[k]) for k in named)
    )


def _describes_columns(row: list[str], numeric: list[int]) -> bool:
    """Tell whether a row under the header holds units, or the widths and types of a USGS file."""
    return _holds_names(row, numeric) or all(re.fullmatch(r"\d+[sdn]", cell) for cell in row)


def _holds_values(row: list[str], numeric: list[int]) -> bool:
    """Tell an observation from a line such as "Exported on, 2024-01-31"."""
    return numeric[-1] < len(row) and bool(_VALUE.match(row[numeric[0]]))


def _header_line(rows: Rows, numeric: list[int]) -> int:
    """Return the last line of names above the first observation."""
    candidates: list[int] = []
    for line, row in rows.items():
        if _holds_names(row, numeric):
            candidates.append(line)
        elif candidates and _holds_values(row, numeric):
            break
    if not candidates:
        raise DataError(
            "No line names all the columns. Add one, or set `header_line` (--header-line) or "
            "`separator` (--separator)."
        )
    if candidates[-1] - 1 in candidates:
        raise DataError(
            f"Both line {candidates[-1] - 1} and line {candidates[-1]} could hold the column "
            "names. Choose with `header_line` (--header-line)."
        )
    return candidates[-1]
