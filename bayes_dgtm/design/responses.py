"""The columns that say how to read each response: whether it is censored, and its weight."""

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.formulas import Expression, Source
from bayes_dgtm.utils import Array

_SIDES = {"left": -1.0, "none": 0.0, "right": 1.0, "-1": -1.0, "0": 0.0, "1": 1.0}
_MEANING = "-1 or 'left' (the value is at most y), 0 or 'none', and 1 or 'right' (at least y)"


def read_sides(column: str | None, table: Table, response: Expression) -> Array | None:
    """Return on which side the response's column is censored, over the whole axis; NaN where unsaid."""
    if column is None:
        return None
    if column not in table.columns:
        raise DataError(f"`censored` names {column!r}, which is not a column of the data.")
    if pd.api.types.infer_dtype(table.frame[column]) == "boolean":
        raise DataError(
            f"Column {column!r} holds true and false, which do not say on which side a value is "
            f"censored. Use {_MEANING}."
        )
    flags = sides = table.values(column)
    if flags.dtype == object:
        sides = pd.Series(flags).astype(str).str.strip().str.lower().map(_SIDES).to_numpy(float)
    bad = ~np.isin(sides, (-1, 0, 1)) & ~np.isnan(response.values)
    if bad.any():
        row = int(bad.argmax())
        found = "missing" if pd.isna(flags[row]) else flags[row]
        raise DataError(f"{column} is {found} at {table.label(row)}, but must be {_MEANING}.")
    return sides


def direction(response: Expression, table: Table) -> Array | float:
    """Return -1 where the response falls as its column rises, as 1 / y does, and otherwise 1."""
    if response.column in (None, response.name):
        return 1.0
    if not response.invertible:
        raise ModelError(
            f"{response.name} is not a one-to-one function of {response.column}, so a limit on one "
            "is no limit on the other. Add it to the data as a column of its own."
        )
    source, rows, values = Source.of(table), np.arange(len(table)), response.values
    step = 1e-6 * np.where(values == 0, 1.0, np.abs(values))
    below, above = (response.invert(values + sign * step, source, rows) for sign in (-1, 1))
    return np.where(above < below, -1.0, 1.0)


def read_weights(text: str | None, table: Table) -> Expression | None:
    """Return the rows' weights, which must not be negative."""
    if text is None:
        return None
    weights = Expression(text, table)
    if (bad := weights.values < 0).any():
        row = int(bad.argmax())
        raise DataError(
            f"{weights.name} is {weights.values[row]:g} at {table.label(row)}, but weights must be "
            "zero or positive."
        )
    return weights
