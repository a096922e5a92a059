"""From a table of several series, long or wide, to the rows of one."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.dates import MONTH_NAME
from bayes_dgtm.data.table_input import single_column
from bayes_dgtm.errors import DataError
from bayes_dgtm.io.readers.layout import is_time_name

_LISTED = 10


def is_wide(frame: pd.DataFrame) -> bool:
    """Tell whether most columns are named by times."""
    return sum(map(is_time_name, frame.columns)) > max(2, frame.shape[1] / 2)


def lengthened(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn columns that are named by times, or by months, into rows of `time` and `value`."""
    across, name = [x for x in frame.columns if is_time_name(x)], "time"
    if not across:
        across, name = [x for x in frame.columns if re.fullmatch(MONTH_NAME, x.lower())], "month"
    if not across:
        raise DataError("`wide` needs columns that are named by years, dates or months.")
    others = frame.drop(columns=across)
    if taken := {name, "value"} & {*others.columns}:
        raise DataError(f"A column is already named {taken.pop()!r}. Rename it with `names`.")
    rows = np.repeat(np.arange(len(frame)), len(across))
    values = frame[across].to_numpy().ravel()
    return others.iloc[rows].assign(**{name: np.tile(across, len(frame)), "value": values})


def selected(frame: pd.DataFrame, select: Mapping[str, Any]) -> pd.DataFrame:
    """Keep the rows in which each of these columns has its value."""
    for name, value in select.items():
        column = single_column(frame, name)
        numeric = column.dtype.kind in "iuf"
        wanted = pd.to_numeric(str(value), errors="coerce") if numeric else str(value)
        frame = frame[(column if numeric else column.astype(str)) == wanted]
        if frame.empty:
            known = column.dropna().unique().tolist()
            raise DataError(
                f"`select`: no row has {value!r} in column {name!r}, which holds "
                f"{', '.join(map(repr, known[:_LISTED]))}{', ..' * (len(known) > _LISTED)}."
            )
    return frame
