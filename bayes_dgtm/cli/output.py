"""Results on standard output, as a table to read or as CSV or JSON for other programs."""

import json
import math
from typing import Any

import pandas as pd

from bayes_dgtm.data.time_axis import format_time

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def print_table(table: pd.DataFrame, form: str) -> None:
    """Print a table with its index, if that has a name."""
    if form == "json":
        print_json(records(table))
    elif form == "csv":
        safe = _flat(table).map(_as_text).rename(columns=_as_text)
        print(safe.to_csv(index=False, lineterminator="\n"), end="")
    else:
        print(_flat(table).to_string(index=False, float_format="{:.6g}".format))


def print_json(value: Any) -> None:
    """Print strict JSON."""
    print(json.dumps(value, indent=2, allow_nan=False))


def records(table: pd.DataFrame) -> list[dict]:
    """Return a dict for each row, with None for numbers that JSON lacks."""
    return [
        {
            key: None if isinstance(x, float) and not math.isfinite(x) else x
            for key, x in row.items()
        }
        for row in _flat(table).to_dict("records")
    ]


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reset_index(drop=table.index.names == [None], allow_duplicates=True)
    for k, (_, column) in enumerate(table.items()):
        if isinstance(times := pd.Index(column), pd.DatetimeIndex | pd.PeriodIndex):
            dates = isinstance(times, pd.PeriodIndex) or times.is_normalized
            table.isetitem(k, times.map(format_time if dates else str))
    return table


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from taking a user's name for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
