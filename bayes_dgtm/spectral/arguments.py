"""Checks and conversions of what the user passes in."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.errors import DataError


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise unless ``value`` is one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"{name}={value!r} is unknown. Choose from {', '.join(choices)}.")


def whole_number(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Return ``value`` as an int, or raise if it is not one within the limits."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or value < low or (high is not None and value > high):
        limits = f"of at least {low}" if high is None else f"from {low} to {high} for this series"
        raise DataError(f"{name} must be a whole number {limits}, not {value!r}.")
    return int(value)


def real_number(name: str, value: Any, low: float, high: float, ends: str = "()") -> float:
    """Return ``value`` as a float, or raise if it is outside the interval with these ``ends``."""
    included = [end for end, mark in zip((low, high), ends, strict=True) if mark in "[]"]
    if isinstance(value, Real):
        number = float(value)
        if low < number < high or number in included:
            return number
    raise DataError(f"{name} must be in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}.")


def tail_probability(level: float) -> float:
    """Return the probability beyond each end of a central interval."""
    return (1 - real_number("level", level, 0, 1)) / 2


def name_of(values: Any, default: str) -> str:
    """Return the name of a Series or DataArray, if it has one."""
    name = getattr(values, "name", None)
    return default if name is None or name == "" else str(name)


def as_floats(values: Any, name: str) -> np.ndarray:
    """Return an array of floats in which NaN stands for every kind of missing value."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmMSU":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype == object:
            array = np.where(pd.isna(array), np.nan, array)
        array = array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name!r} must hold real numbers: {error}.") from error
    if isinstance(values, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(values), np.nan, array)
    if array.ndim == 0 or array.size == 0:
        raise DataError(f"{name!r} must be a series of values, but has shape {array.shape}.")
    if np.isinf(array).any():
        position = ", ".join(map(str, np.argwhere(np.isinf(array))[0]))
        raise DataError(f"{name!r} is infinite at position {position}. Correct it or make it NaN.")
    return array
