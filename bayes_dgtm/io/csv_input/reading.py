"""From a file to a frame that is indexed by time."""

import os
import warnings
from pathlib import Path

import pandas as pd

from bayes_dgtm.data.row_order import check_row_order
from bayes_dgtm.data.table_input import as_times, single_column
from bayes_dgtm.errors import DataError, DGTMWarning
from bayes_dgtm.io.csv_input.calendar import read_parts
from bayes_dgtm.io.csv_input.layout import find_table, read_rows
from bayes_dgtm.io.csv_input.numbers import MARKS, read_numbers
from bayes_dgtm.io.csv_input.times import (
    find_counter_column,
    find_date_column,
    read_dates,
    with_clock,
)
from bayes_dgtm.utils.arguments import choice, whole


def read_csv(
    path: str | os.PathLike,
    *,
    time: str | None = None,
    row_order: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    header_line: int | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a series from a CSV file, however it was saved, or say what is ambiguous about it.

    Each option is detected unless it is given.

    Parameters
    ----------
    path : str or path
        A local file.
    time : str, optional
        The column of times. By default the one column of dates; else columns such as ``year``
        and ``week`` together; else one without repeats that has a name such as ``year``.
    row_order : bool
        If no such column is found, keep the file's order even where a column seems to count time
        backwards or to skip steps.
    separator : str, optional
        One character, or ``"tab"``.
    decimal : {".", ","}, optional
    date_format : str, optional
        As for `datetime.datetime.strptime`, such as ``"%d/%m/%Y"``.
    header_line : int, optional
        The line with the column names, counted from 1.
    encoding : str, optional

    Returns
    -------
    pandas.DataFrame
        Indexed and sorted by time; without a time column, in the file's order.

    Raises
    ------
    DataError
        If the file holds no table, or could mean two things, as 01/02/2024 and 1.234 can.
    """
    if decimal is not None:
        choice(decimal, "`decimal`", MARKS)
    if header_line is not None:
        whole(header_line, "header_line", 1)
    try:
        rows, separator = read_rows(Path(path).expanduser(), separator, encoding)
        cells = find_table(rows, header_line)
        time = time or find_date_column(cells)
        if time is None and (times := _times_in_parts(cells, row_order)) is not None:
            frame = read_numbers(cells.dropna(how="all"), decimal, separator)
            return frame.set_axis(times).sort_index(kind="stable")
        time = time or find_counter_column(cells)
        if time is None:
            _warn_of_empty_rows(cells, path)
            frame = read_numbers(cells, decimal, separator).reset_index(drop=True)
            if not row_order:
                check_row_order(frame)
            return frame
        cells = cells.dropna(how="all")
        column = single_column(cells, time)
        if column.hasnans:
            raise DataError(
                f"Line {column.isna().idxmax()} has no {time!r}. Fill it in or delete it."
            )
        if (times := read_dates(column, date_format)) is not None:
            times = with_clock(times, cells)
            frame = read_numbers(cells.drop(columns=time), decimal, separator)
        else:
            frame = read_numbers(cells, decimal, separator)
            times = _numeric_times(frame.pop(time))
        return frame.set_axis(times).sort_index(kind="stable")
    except DataError as error:
        raise DataError(f"Cannot read {path}. {error}") from None


def _times_in_parts(cells: pd.DataFrame, row_order: bool) -> pd.Index | None:
    try:
        return read_parts(cells.dropna(how="all"))
    except DataError:
        if not row_order:
            raise
        return None


def _numeric_times(column: pd.Series) -> pd.Index:
    unread = pd.to_numeric(column, errors="coerce").isna()
    if unread.any():
        line = unread.idxmax()
        raise DataError(
            f"{column[line]!r} in column {column.name!r}, line {line}, is neither a date nor a "
            "number. Mend it, or set `time` (--time) or `date_format` (--date-format)."
        )
    return as_times(column)


def _warn_of_empty_rows(cells: pd.DataFrame, path: str | os.PathLike) -> None:
    if (empty := cells.isna().all(axis=1)).any():
        warnings.warn(
            f"Line {empty.idxmax()} of {path} has no values. With no column of times, such a line "
            "counts as a missing observation; delete it if it is not one.",
            DGTMWarning,
            stacklevel=3,
        )
