"""Missing values that are written as words or numbers: those declared, and those suspected."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table_input import unknown_column
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.utils import Array

#: The values that stand for a missing one: in all columns, or by column.
type Missing = list[str | float] | dict[str, list[str | float]] | None

_NINES = [float(f"{'9' * whole}.{'9' * part}") for whole in range(1, 10) for part in range(4)]
_POSITIVE = [*(code for code in _NINES if code >= 99), 8888, 32767, 65535, 1e20, 9.96921e36]
_CODES = np.array(
    [*_POSITIVE, *(-code for code in _NINES), -777, -888, -7777, -8888, -32767, -32768]
)
_MANY_TIMES = 5
_FEWEST_OTHERS = 10


def as_missing(missing: Any) -> Missing:
    """Check the argument `missing`, and bring it into one form."""
    if missing is None:
        return None
    if isinstance(missing, Mapping):
        return {str(name): _codes(codes) for name, codes in missing.items()}
    return _codes(missing)


def _codes(codes: Any) -> list[str | float]:
    codes = codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
    checked: list[str | float] = []
    for code in codes:
        if isinstance(code, bool) or not isinstance(code, str | Real) or len(checked) == 1000:
            raise ModelError(
                f"`missing` lists up to 1,000 numbers and words, as in [-999, 'Ice'], not {code!r}."
            )
        try:
            checked.append(float(code))
        except ValueError:
            checked.append(str(code).strip())
    return checked


def declared(missing: Missing, column: str) -> list[str | float] | None:
    """Return what was declared for a column, which may be an empty list, or else None."""
    return missing.get(column) if isinstance(missing, dict) else missing


def check_columns(missing: Missing, frame: pd.DataFrame) -> None:
    """Refuse a declaration for a column that is not there."""
    for name in missing if isinstance(missing, dict) else ():
        if name not in frame.columns:
            raise DataError(f"`missing`: {unknown_column(name, frame.columns)}")


def without_codes(frame: pd.DataFrame, missing: Missing) -> pd.DataFrame:
    """Return the frame with the declared values missing, and text that is then numbers as such."""
    frame = frame.copy(deep=False)
    for position, (name, column) in enumerate(frame.items()):
        if not (codes := declared(missing, str(name))) or column.dtype.kind not in "iufO":
            continue
        numbers = (
            pd.to_numeric(column.astype(object), errors="coerce") if _is_text(column) else column
        )
        found = np.zeros(len(column), bool)
        if numbers.dtype.kind in "iuf":
            numeric = [code for code in codes if isinstance(code, float)]
            found = _is_among(numbers.to_numpy(float, na_value=np.nan), numeric)
        if column.dtype.kind == "O":
            found |= column.astype(str).str.strip().isin(codes).to_numpy()
        if found.any():
            column, numbers = column.mask(found), numbers.mask(found)
            frame.isetitem(position, numbers if numbers.count() == column.count() else column)
    return frame


def _is_text(column: pd.Series) -> bool:
    kinds = ("string", "mixed", "mixed-integer", "mixed-integer-float", "integer", "floating")
    return column.dtype.kind == "O" and pd.api.types.infer_dtype(column) in kinds


def _is_among(values: Array, codes: Any) -> Array:
    """Match codes also as single precision has stored them: -99.99 as -99.98999786."""
    with np.errstate(over="ignore"):
        single = [np.float32(code) for code in codes if float(f"{code:.7g}") == code]
    return np.isin(values, [*codes, *map(float, single)])


def suspected_codes(frame: pd.DataFrame, missing: Missing, start: int = 0) -> dict[str, str]:
    """Return the refusal for each column that seems to hold an undeclared code, from row `start` on."""
    refusals = {}
    for name, column in frame.items():
        if column.dtype.kind not in "iuf" or declared(missing, str(name)) == []:
            continue
        values = column.to_numpy(float, na_value=np.nan)
        new, values = values[start:], values[np.isfinite(values)]
        for code in (values.min(), values.max()) if len(values) else ():
            if code in new and (others := _others_if_code(values, code)) is not None:
                text, count = f"{code:.7g}", np.count_nonzero(values == code)
                refusals[str(name)] = (
                    f"Column {name!r} holds {text} {'once' if count == 1 else f'{count:,} times'}, "
                    f"far outside its other values, {others.min():g} to {others.max():g}. If that "
                    f"stands for a missing value, set missing=[{text}] (--missing={text}). If it "
                    f"is data, set missing={{{name!r}: []}} (--no-missing)."
                )
    return refusals


def _others_if_code(values: Array, extreme: float) -> Array | None:
    count = np.count_nonzero(values == extreme)
    conventional = abs(extreme) >= min(map(abs, _CODES)) and _is_among(np.array(extreme), _CODES)
    # A code is typed, so it is short; the log of a floor is not.
    typed = float(f"{extreme:.7g}") == extreme or abs(extreme) > 1e9
    if not conventional and (count < _MANY_TIMES or not typed):
        return None
    # A column may hold several codes, each of which would hide the next.
    others = values[(values != extreme) & ~_is_among(values, _CODES)]
    if len(others) < _MANY_TIMES:
        return None
    low, high = others.min(), others.max()
    distance = max(low - extreme, extreme - high)
    if conventional:
        impossible = extreme <= -99 and low >= 0
        far = impossible or distance > (high - low) / (1 if count == 1 else 2)
    else:
        floor = extreme == 0 or 0 < extreme < low  # zeros and detection limits are data
        far = not floor and distance > high - low and len(np.unique(others)) >= _FEWEST_OTHERS
    return others if far else None
