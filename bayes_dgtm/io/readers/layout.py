"""Find the table in the first lines of a text file: its separator, its names and its first row."""

import csv
import re
import statistics
from dataclasses import dataclass
from itertools import dropwhile

import clevercsv

from bayes_dgtm.data.dates import DATE
from bayes_dgtm.errors import DataError

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "-", "–", "—", "."])
_SEPARATORS = [",", ";", "\t", "|", " "]
_JUDGED = 100
_VALUE = re.compile(r"[-+−(.,$€£¥<> ]*\d")
_NUMBER = re.compile(r"[-+−\d.,/: ]+")
# Not #N/A, nor a label such as #12.
_COMMENT = re.compile(r"#(\s|#|$)")

type Rows = dict[int, list[str]]


@dataclass(frozen=True)
class Dialect:
    """How a line falls into cells. A blank as the separator stands for any run of white space."""

    separator: str
    comment: str | None

    def is_comment(self, line: str) -> bool:
        """Tell whether a line is a comment."""
        return line.startswith(self.comment) if self.comment else bool(_COMMENT.match(line))

    def rows(self, lines: dict[int, str]) -> Rows:
        """Return the cells of each row by its first line; a quoted cell may span several."""
        texts = (" ".join(x.split()) if self.separator == " " else x for x in lines.values())
        numbers, reader = (
            list(lines),
            csv.reader(texts, delimiter=self.separator, skipinitialspace=True),
        )
        rows, read = {}, 0
        try:
            for row in reader:
                rows[numbers[read]], read = [cell.strip() for cell in row], reader.line_num
        except csv.Error as error:
            raise DataError(f"Line {numbers[read]} is not CSV: {error}.") from None
        return rows


@dataclass(frozen=True)
class Layout:
    """The names, the first line of data, some rows from there on, and which columns hold values."""

    names: list[str]
    start: int
    sample: list[list[str]]
    numeric: list[int]


def find_dialect(
    lines: dict[int, str], separator: str | None, decimal: str | None, comment: str | None
) -> Dialect:
    """Return the dialect, with the separator that CleverCSV finds well below any title."""
    if separator is None:
        body = [x for x in lines.values() if x.strip() and not Dialect(",", comment).is_comment(x)]
        later = body[len(body) // 2 :][:_JUDGED]
        lone = all(re.fullmatch(r"\s*-?[\d.]+(,\d+)?\s*", line) for line in later)
        usual = [x for x in _SEPARATORS if 2 * sum(x in line for line in later) > len(later)]
        # Blanks separate cells only where nothing else does, as times and labels have them too.
        choices = [x for x in usual if not (lone and x == decimal)][
            : -1 if usual[1:] and " " in usual else None
        ]
        found = choices[1:] and clevercsv.Detector().detect("".join(later), delimiters=choices)
        separator = (found and found.delimiter) or [*choices, ";" if decimal == "," else ","][0]
        if separator == "\t" and any(re.search(r"(^|\s)-?[\d.]+  +-?\d", line) for line in later):
            separator = " "  # aligned by eye, with tabs and blanks
        if separator == " " and all(re.fullmatch(r"\S+ \d+:[\d:]+\s*", line) for line in later):
            separator = ","  # a lone column of times
    separator = "\t" if separator in ("tab", r"\t") else separator
    if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n':
        raise DataError(f"`separator` must be one character or 'tab', not {separator!r}.")
    return Dialect(separator, comment)


def find_layout(
    lines: dict[int, str],
    dialect: Dialect,
    header_line: int | None,
    names: list[str] | None,
    skip_rows: int,
    wide: bool | None,
) -> Layout:
    """Return the layout. The last line of names above the first observation is the header."""
    comments = {n: x for n, x in lines.items() if dialect.is_comment(x)}
    rows = dialect.rows({n: x for n, x in lines.items() if n not in comments})
    rows = {line: row for line, row in rows.items() if any(row)}
    numeric = _columns_of_values([row for n, row in rows.items() if n > (header_line or 0)])
    if not numeric and header_line is None and names is None:
        raise DataError(
            "It starts with no rows of numbers. If it holds only text, set `header_line` "
            "(--header-line); if it has long notes, give their first characters as `comment` (--comment)."
        )
    # A comment may hold the names.
    marker = dialect.comment or "#"
    spoken = dialect.rows({n: x.removeprefix(marker).replace('"', "") for n, x in comments.items()})
    if header_line is None and names is None:
        header_line = _header_line(rows, spoken, numeric, wide)
    elif header_line is not None and not any((rows | spoken).get(header_line, ())):
        raise DataError(f"`header_line` is {header_line}, but there are no names on that line.")
    below = [line for line in rows if line > (header_line or 0)]
    if header_line is None and numeric:
        below = [*dropwhile(lambda line: not _holds_values(rows[line], numeric), below)]
    below = below[skip_rows:]
    if numeric:
        below = [*dropwhile(lambda line: _describes_columns(rows[line], numeric), below)]
    if not below:
        raise DataError("It has no rows below the column names.")
    sample = [rows[line] for line in below]
    width = statistics.median_low(map(len, sample))
    if names is None:
        names = (rows | spoken)[header_line or 0]
        _check_header(names, header_line or 0, width if dialect.separator == " " else None)
    elif not _last_filled(sample) <= len(names) <= max(map(len, sample)):
        raise DataError(f"`names` has {len(names)} names, but the rows have {width} cells.")
    return Layout(names, below[0], sample, numeric)


def _last_filled(rows: list[list[str]]) -> int:
    return statistics.median_low(max(k for k, cell in enumerate(row, 1) if cell) for row in rows)


def _check_header(names: list[str], line: int, aligned_width: int | None) -> None:
    numbered = [name for name in names if name] == [str(k) for k in range(sum(map(bool, names)))]
    if all(_NUMBER.fullmatch(name) for name in names) and not numbered:
        raise DataError(
            f"Line {line} holds values, not names. Name the columns with `names` (--names)."
        )
    if aligned_width not in (None, len(names)):
        raise DataError(
            f"Line {line} has {len(names)} words, but the rows have {aligned_width} cells. Name "
            "the columns with `names` (--names)."
        )


def _columns_of_values(rows: list[list[str]]) -> list[int]:
    """Return the columns that mostly hold numbers or dates, judged well below any title."""
    later = rows[len(rows) // 2 :][:_JUDGED]
    columns = [
        [row[k] for row in later if k < len(row) and row[k].lower() not in MISSING]
        for k in range(statistics.median_low(list(map(len, later)) or [0]))
    ]
    return [
        k
        for k, cells in enumerate(columns)
        if 2 * sum(bool(_VALUE.match(cell)) for cell in cells) > len(cells)
    ]


def is_time_name(name: str) -> bool:
    """Tell whether a column's name is itself a time, as in a wide table."""
    return bool(re.fullmatch(r"(1[6-9]|2[01])\d\d", name) or DATE.match(name))


def _holds_times(row: list[str], numeric: list[int]) -> bool:
    """Tell a wide table's header, which has words and then distinct times, from a row."""
    times = [name for name in row if is_time_name(name)]
    trailing = row[len(row) - len(times) - (not row[-1]) :][: len(times)]
    consecutive = not all(map(str.isdigit, times)) or sorted(times) in (times, times[::-1])
    wide = len(set(times)) == len(times) > max(2, len(numeric) / 2)
    return wide and times == trailing and consecutive and not _VALUE.match(row[0])


def _holds_names(row: list[str], numeric: list[int]) -> bool:
    # R and pandas leave the first column, their index, without a name.
    unnamed = numeric[0] == 0 and row[:1] == [""] and len(numeric) > 1
    named = numeric[1:] if unnamed else numeric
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
    cells = [row[k] for k in numeric if k < len(row)]
    wordy = not any(map(_VALUE.match, cells)) and not DATE.match(row[0])
    blank = len(row) > numeric[-1] and all(cell.lower() in MISSING for cell in cells)
    first = numeric[0] < len(row) and row[numeric[0]].lower() not in MISSING
    if wordy and (first or not blank or not row[0]) and not {*map(str.lower, row)} <= MISSING:
        return True
    return _holds_names(row, numeric) or all(re.fullmatch(r"\d+[sdn]", cell) for cell in row)


def _holds_values(row: list[str], numeric: list[int]) -> bool:
    """Tell an observation from a line such as "Exported on, 2024-01-31"."""
    cells = [row[k] for k in numeric if k < len(row)]
    values = [bool(_VALUE.match(cell)) for cell in cells]
    missing = [cell.lower() in MISSING for cell in cells]
    full = len(cells) == len(numeric) and (values[0] or (missing[0] and any(values)))
    return full and not _holds_names(row, numeric)


def _header_line(rows: Rows, comments: Rows, numeric: list[int], wide: bool | None) -> int:
    candidates: list[int] = []
    first = next(iter(rows))
    for first, row in rows.items():
        if wide is not False and not candidates and _holds_times(row, numeric):
            return first
        if _holds_names(row, numeric):
            candidates.append(first)
        elif candidates and _holds_values(row, numeric):
            break
    start = next((n for n, row in rows.items() if _holds_values(row, numeric)), first)
    above = comments.get(start - 1, [])
    if not candidates and _holds_names(above, numeric) and len(above) == len(rows[start]):
        return start - 1
    # A line of names far down, as above a footer's figures, is no header.
    if not candidates or sum(start <= line < candidates[-1] for line in rows) > len(rows) / 2:
        if len(rows.get(start - 1, ())) == 1 and len(rows[start]) == 2:
            raise DataError(
                f"Line {start - 1} has one name, and the rows have two cells. If they are numbers "
                "with a comma, set `decimal` (--decimal); else set `names` (--names)."
            )
        raise DataError(
            "No line names all the columns. Name them with `names` (--names), or if "
            "the cells are split wrongly, set `separator` (--separator)."
        )
    if candidates[-1] - 1 in candidates:
        raise DataError(
            f"Both line {candidates[-1] - 1} and line {candidates[-1]} could hold the column "
            "names. Choose with `header_line` (--header-line), or give `names` (--names)."
        )
    return candidates[-1]
