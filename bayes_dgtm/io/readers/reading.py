"""From a file to a frame that is indexed by time."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bayes_dgtm.data.missing import as_missing, check_columns, without_codes
from bayes_dgtm.data.row_order import KEEP_ORDER
from bayes_dgtm.data.table_input import as_frame
from bayes_dgtm.data.timing import Time, TimeRule, Timing, in_time_order, is_distinct
from bayes_dgtm.errors import DataError, DGTMWarning, ModelError
from bayes_dgtm.io.readers.formats import Source, is_spreadsheet, open_table
from bayes_dgtm.io.readers.numbers import MARKS
from bayes_dgtm.io.readers.shapes import is_wide, lengthened, selected
from bayes_dgtm.io.readers.text import TextOptions, read_text
from bayes_dgtm.utils.arguments import choice, listed, whole


def read_table(
    path: Source,
    *,
    time: Time = None,
    time_zone: str | None = None,
    row_order: bool = False,
    missing: Any = None,
    select: Mapping[str, Any] | None = None,
    wide: bool | None = None,
    date_format: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_line: int | None = None,
    names: Sequence[str] | None = None,
    skip_rows: int = 0,
    comment: str | None = None,
    short_rows: bool = False,
) -> pd.DataFrame:
    """Read a series from a file, however it was saved, or say what is ambiguous about it.

    `read_csv` is another name for this function.

    Parameters
    ----------
    path : str, path or open file
        Text, which may be compressed, or by its suffix Excel, Parquet, Feather, Stata or NetCDF.
        ``"-"`` is standard input.
    time, time_zone, missing
        As for `DGTM`.
    row_order : bool
        Keep the file's order if what looks like its times cannot be read.
    select : dict, optional
        Keep the rows of one series, as in ``{"district": "Ashby"}``.
    wide : bool, optional
        Whether time runs across the columns, which then become one column, ``value``. By
        default it does if most columns are named by years or dates.
    date_format : str, optional
        As for `datetime.datetime.strptime`, such as ``"%d/%m/%Y"``.
    sheet : str, optional
        The name of a spreadsheet's sheet, if it has several.
    separator : str, optional
        One character, or ``"tab"``. A blank stands for any run of white space.
    decimal : {".", ","}, optional
    encoding : str, optional
        Needed unless the text is UTF-8, UTF-16 or UTF-32.
    header_line : int, optional
        The line with the column names, counted from 1.
    names : sequence of str, optional
        Names for all columns, in place of any in the file.
    skip_rows : int
        Rows to pass over under the header. Rows of words, such as units, need no option.
    comment : str, optional
        What comment lines start with; by default ``#`` and a blank.
    short_rows : bool
        Whether rows may leave off their last cells, which are then missing.

    Returns
    -------
    pandas.DataFrame
        Indexed and sorted by time; without times, in the file's order.

    Raises
    ------
    DataError
        If the file holds no table, or could mean two things, as 01/02/2024 and 1.234 can.
    """
    _check(locals())
    missing, names = (
        as_missing(missing),
        None if names is None else [*map(str, listed(names, "names"))],
    )
    if is_spreadsheet(path):
        separator, encoding = ",", None
    text = TextOptions(
        separator,
        decimal,
        header_line,
        encoding,
        names,
        comment,
        skip_rows,
        short_rows,
        wide,
        date_format,
    )
    title = "standard input" if path == "-" else getattr(path, "name", "the file")
    title = title if path == "-" or hasattr(path, "read") else path
    try:
        content = open_table(path, sheet)
        if isinstance(content, bytes):
            words = (
                [code for code in missing if isinstance(code, str)]
                if isinstance(missing, list)
                else []
            )
            frame = read_text(content, text, words)
        elif given := [
            key for key, value in vars(text).items() if value and key not in ("wide", "date_format")
        ]:
            raise DataError(f"`{given[0]}` is only for text files and spreadsheets.")
        else:
            frame = as_frame(content)
        frame = selected(frame, select or {})
        if wide or (wide is None and header_line is None and is_wide(frame)):
            frame = lengthened(frame)
            time = time or ("time" if "time" in frame else None)
        frame = _by_time(frame, TimeRule(time, time_zone, row_order, date_format), title)
        check_columns(missing, frame)
        return without_codes(frame, missing)
    except DataError as error:
        raise DataError(f"Cannot read {title}. {error}") from None


read_csv = read_table
OPTIONS = tuple(inspect.signature(read_table).parameters)[1:]


def _check(given: dict[str, Any]) -> None:
    kinds: dict[Any, tuple] = {
        ("text", str): ("time_zone", "date_format", "encoding", "comment"),
        ("true or false", bool): ("wide", "short_rows"),
        ("a value for each column, as in {'site': 'A'}", Mapping): ("select",),
    }
    for (description, kind), names in kinds.items():
        for name in names:
            if given[name] is not None and not isinstance(given[name], kind):
                raise ModelError(f"`{name}` must be {description}, not {given[name]!r}.")
    if given["decimal"] is not None:
        choice(given["decimal"], "`decimal`", MARKS)
    if given["header_line"] is not None:
        whole(given["header_line"], "header_line", 1)
    whole(given["skip_rows"], "skip_rows", 0)


def _by_time(frame: pd.DataFrame, rule: TimeRule, title: object) -> pd.DataFrame:
    empty = frame.isna().all(axis=1)
    filled = frame[~empty] if empty.any() else frame
    timing = _found(filled, rule) if rule.time is None else rule.stated(filled)
    if timing is None:
        if rule.time_zone is not None or rule.date_format is not None:
            option = "date_format" if rule.date_format else "time_zone"
            raise DataError(
                f"`{option}` fits no column. Name that of the dates with `time` (--time)."
            )
        if empty.any():
            warnings.warn(
                f"Line {empty.idxmax()} of {title} has no values. With no column of times, such a "
                "line counts as a missing observation; delete it if it is not one.",
                DGTMWarning,
                stacklevel=3,
            )
        return frame.reset_index(drop=True)
    filled, times = in_time_order(filled.drop(columns=timing.whole or []), timing.times)
    return filled.set_axis(times)


def _found(frame: pd.DataFrame, rule: TimeRule) -> Timing | None:
    try:
        if timing := rule.written(frame):
            return timing
        timing = rule.counted(frame)
    except DataError as error:
        if rule.row_order:
            return None
        raise DataError(f"{error} {KEEP_ORDER}") from None
    # Numbers that repeat stay columns. A model without lags has no need of them.
    return timing if timing and is_distinct(timing.times) else None
