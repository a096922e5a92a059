"""Signs that rows without known times are not consecutive and oldest first."""

import numpy as np
import pandas as pd

from bayes_dgtm.errors import DataError

_YEAR = r"(?<![\d.,])((?:1[6-9]|2[01])\d\d)(?!\d)"
# A column counts time if it has this many rows, and this share of them are one step apart.
_FEWEST_ROWS, _ADJACENT = 10, 0.8
_SAMPLED = 2000


def check_row_order(frame: pd.DataFrame) -> None:
    """Refuse to take rows as they come if a column suggests that they run backwards or skip."""
    for name, column in frame.items():
        if fault := _disorder(column.dropna()):
            raise DataError(
                f"Column {name!r} looks like a time that {fault}. If it is, name it with `time` "
                "(--time), or add a column of dates. To take the rows as consecutive and oldest "
                "first, set `row_order` (--row-order)."
            )


def _disorder(column: pd.Series) -> str | None:
    if len(column) < _FEWEST_ROWS:
        return None
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float)
        yearly, steps = values.min() >= 1600 and values.max() < 2200, np.diff(values)
        if (steps > 0).all() or (steps < 0).all():
            step = np.abs(steps).min()
            single = np.abs(steps) < 1.5 * step
            if (step == 1 or (yearly and step < 1)) and single.mean() >= _ADJACENT:
                return "runs backwards" if steps[0] < 0 else None if single.all() else "skips steps"
        if not yearly or (values % 1).any():
            return None
        years = column
    else:
        some = column.iloc[:: max(len(column) // _SAMPLED, 1)]
        years = some.astype(str).str.extract(_YEAR)[0].astype(float)
    falls = years.is_monotonic_decreasing and years.nunique() > 1
    return "runs backwards" if falls and years.astype(float).diff().median() >= -1 else None
