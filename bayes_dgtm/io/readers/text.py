"""From the bytes of a text file to a frame by line number. pandas parses the rows."""

import csv
import io
import itertools
import json
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.dates import DATE, fits_format
from bayes_dgtm.data.table_input import LINE
from bayes_dgtm.errors import DataError
from bayes_dgtm.io.readers.layout import MISSING, Dialect, Layout, find_dialect, find_layout
from bayes_dgtm.io.readers.numbers import marks_shown, plain_mark, read_numbers

#: Titles above the table may fill half of these lines, and comments any number more.
_HEAD_LINES = 400
_MISSING = sorted(
    {form(word) for word in MISSING for form in (str, str.upper, str.title)} | {"NaN"}
)
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+)?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|average|mean", re.IGNORECASE)


@dataclass(frozen=True)
class TextOptions:
    """The options of `read_csv` that concern the text."""

    separator: str | None
    decimal: str | None
    header_line: int | None
    encoding: str | None
    names: list[str] | None
    comment: str | None
    skip_rows: int
    short_rows: bool
    wide: bool | None
    date_format: str | None


def read_text(data: bytes, options: TextOptions, missing_words: list[str]) -> pd.DataFrame:
    """Return the table in a file, with numbers as floats and all else as text."""
    data = _as_utf8(data, options.encoding)
    head, left = {}, _HEAD_LINES + (options.header_line or 0) + options.skip_rows
    for number, line in _numbered(io.BytesIO(data), 1):
        head[number] = line
        if (left := left - (not Dialect(",", options.comment).is_comment(line))) == 0:
            break
    dialect = find_dialect(head, options.separator, options.decimal, options.comment)
    layout = find_layout(
        head, dialect, options.header_line, options.names, options.skip_rows, options.wide
    )
    parse = partial(_parse, layout, dialect, options, missing_words)
    body = io.BytesIO(data)
    offset = sum(map(len, itertools.islice(body, layout.start - 1)))
    cells = _regular_rows(parse, data, offset, layout, dialect)
    if cells is None:
        cells = _irregular_rows(parse, body, layout, dialect, options.short_rows)
    if cells.iloc[-1].isna().all():
        cells = cells.loc[: cells.last_valid_index()]
    # Where several rows have such a label, it names a series.
    last = cells.iloc[-1]
    if any(
        _TOTAL.fullmatch(str(x).strip()) and (cells[k] == x).sum() == 1 for k, x in last.items()
    ):
        raise DataError(f"Line {cells.index[-1]} holds totals, not an observation. Delete it.")
    names = dict(enumerate(layout.names))
    kept = [k for k in cells if names.get(k) or cells[k].notna().any()]
    cells = cells[kept].set_axis([names.get(k) or f"column_{k + 1}" for k in kept], axis=1)
    dates = [kept.index(k) for k in _formatted_dates(layout, options.date_format) if k in kept]
    plain = set().union(*marks_shown(layout.sample))
    return read_numbers(cells.rename_axis(LINE), options.decimal, dialect.separator, plain, dates)


def _parse(
    layout: Layout,
    dialect: Dialect,
    options: TextOptions,
    missing_words: list[str],
    data: bytes,
    offset: int = 0,
    separator: str | None = None,
) -> pd.DataFrame:
    """Parse rows with pandas, and again as text the columns that it may have misjudged."""
    mark, doubtful = plain_mark(layout.sample, options.decimal, dialect.separator)

    def read(**more: Any) -> pd.DataFrame:
        body = io.BytesIO(data)
        body.seek(offset)
        return pd.read_csv(
            body,
            sep=separator or (r"\s+" if dialect.separator == " " else dialect.separator),
            header=None,
            decimal=mark,
            na_values=_MISSING + missing_words,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            **more,
        )

    dated = [k for k, cell in enumerate(layout.sample[0]) if DATE.match(cell)]
    iso = len(dated) == 1 and _PLAIN_ISO.fullmatch(layout.sample[0][dated[0]])
    dates = (
        {"parse_dates": dated, "date_format": "ISO8601"} if iso and not options.date_format else {}
    )
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = read(**dates)
    again = [
        k for k, kind in cells.dtypes.items() if kind == "O" or (kind == "f8" and k in doubtful)
    ]
    again = sorted({*again, *_formatted_dates(layout, options.date_format)} & {*cells})
    if again:
        cells[again] = read(usecols=again, dtype="str")
    return cells


def _formatted_dates(layout: Layout, date_format: str | None) -> list[int]:
    """Return the columns in that format. As numbers, 01022020 and 01.2020 would lose digits."""
    columns = enumerate(itertools.zip_longest(*layout.sample[:20])) if date_format else ()
    return [k for k, cells in columns if fits_format(pd.Series(cells), str(date_format))]


def _as_utf8(data: bytes, encoding: str | None) -> bytes:
    """Return the text as UTF-8 with plain line ends, and accents as a keyboard types them."""
    if encoding is not None or not data.isascii() or b"\0" in data:
        try:
            # Whatever its name, this function only tells UTF-8 from UTF-16 and UTF-32.
            text = data.decode(encoding or json.detect_encoding(data))
        except (UnicodeError, LookupError) as error:
            raise DataError(
                f"It is not readable as text ({error}). Set `encoding` (--encoding): Excel writes "
                "cp1252 in Western Europe and the Americas, cp1250 in Central Europe, cp932 in Japan."
            ) from None
        data = unicodedata.normalize("NFC", text.removeprefix("\ufeff")).encode(errors="replace")
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise DataError(f"Line {line} holds a NUL byte, so the file is damaged or not text.")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _numbered(lines: Iterable[bytes], first: int) -> Iterable[tuple[int, str]]:
    return enumerate(map(bytes.decode, lines), first)


def _regular_rows(
    parse: Callable, data: bytes, offset: int, layout: Layout, dialect: Dialect
) -> pd.DataFrame | None:
    """Parse the rows in one go, or return None if any may be a comment, too short or too long."""
    if data.find((dialect.comment or "#").encode(), offset) >= 0:
        return None
    try:
        cells = parse(data, offset)
    except pd.errors.ParserError:
        return None
    width = cells.shape[1]
    if width != len(layout.names) or (
        width > 1 and cells[0].isna().any() and cells.isna().all(axis=1).any()
    ):
        return None
    # pandas fills a short row with missing values, so count the separators.
    if width > 1 and cells[width - 1].hasnans:
        found = np.count_nonzero(
            np.frombuffer(data, np.uint8, offset=offset) == ord(dialect.separator)
        )
        if dialect.separator == " " or b'"' in data or found != len(cells) * (width - 1):
            return None
    return cells.set_axis(pd.RangeIndex(layout.start, layout.start + len(cells)))


def _irregular_rows(
    parse: Callable, body: io.BytesIO, layout: Layout, dialect: Dialect, short_rows: bool
) -> pd.DataFrame:
    """Check the rows one by one, and parse those that hold data."""
    names = layout.names
    lines = {n: x for n, x in _numbered(body, layout.start) if not dialect.is_comment(x)}
    width = max(k + 1 for k, name in enumerate(names) if name)
    # An open quote would swallow all later rows, and this extra one too.
    rows = dialect.rows(lines | {0: ""})
    if rows.pop(0, None) is None:
        raise DataError(f"Line {max(rows)} opens a quote that is never closed. Mend it.")
    # An empty line is a missing value where there is one column, and otherwise only a space.
    rows = {n: x for n, x in rows.items() if width == 1 or len(x) > 1 or any(x)}
    for line, row in rows.items():
        short = len(row) < width and any(row) and not short_rows
        if short or any(row[len(names) :]):
            remedy = (
                "If its last cells were left off, set `short_rows` (--short-rows); if it is a "
                "note, give its first characters as `comment` (--comment)."
                if short
                else "Mend it, or set `separator` (--separator) or `names` (--names)."
            )
            raise DataError(
                f"Line {line}, which starts with {row[0][:40]!r}, has {len(row)} cells, but there "
                f"are {width} columns. {remedy}"
            )
    text = io.StringIO()
    padded = ((row + [""] * len(names))[: len(names)] for row in rows.values())
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(padded)
    return parse(text.getvalue().encode(), separator="\t").set_axis(list(rows))
