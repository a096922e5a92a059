"""The elementwise functions and operators of formulas, with inverses where they have them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

Elementwise = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Inverse:
    """How to undo a function in one argument; both callables take any other argument last."""

    solve: Elementwise
    """The argument, from the result."""
    slope: Elementwise
    """The derivative of the result, from the argument."""


def _keeping_missing(function: Elementwise, *arguments: np.ndarray) -> np.ndarray:
    """Apply a function that would otherwise turn a missing value into a number."""
    result = np.asarray(function(*arguments), dtype=float)
    for argument in arguments:
        result = np.where(pd.isna(argument), np.nan, result)
    return result


def _round(values: np.ndarray, digits: np.ndarray | float = 0.0) -> np.ndarray:
    factor = 10.0 ** np.abs(digits)
    return np.where(
        digits >= 0, np.rint(values * factor) / factor, np.rint(values / factor) * factor
    )


def _root(result: np.ndarray, power: np.ndarray) -> np.ndarray:
    odd = power % 2 == 1
    return np.where(odd, np.sign(result), result > 0) * np.abs(result) ** (1 / power)


_UNARY: dict[str, Elementwise] = {
    "abs": np.abs,
    "arcsin": np.arcsin,
    "arcsinh": np.arcsinh,
    "arctan": np.arctan,
    "cbrt": np.cbrt,
    "ceil": np.ceil,
    "cos": np.cos,
    "exp": np.exp,
    "expit": special.expit,
    "expm1": np.expm1,
    "floor": np.floor,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "logit": special.logit,
    "sign": np.sign,
    "sin": np.sin,
    "sqrt": np.sqrt,
    "square": np.square,
    "tan": np.tan,
    "tanh": np.tanh,
}

# The functions that formulas may call, with the fewest and most arguments of each.
ARGUMENT_COUNTS = dict.fromkeys(_UNARY, (1, 1)) | {
    "clip": (3, 3),
    "maximum": (2, 2),
    "minimum": (2, 2),
    "power": (2, 2),
    "round": (1, 2),
}

# Operators go by the names of their syntax-tree classes.
FUNCTIONS: dict[str, Elementwise] = _UNARY | {
    "clip": np.clip,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "power": partial(_keeping_missing, np.power),
    "round": _round,
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "FloorDiv": np.floor_divide,
    "Mod": np.mod,
    "UAdd": np.positive,
    "USub": np.negative,
    "Lt": partial(_keeping_missing, np.less),
    "LtE": partial(_keeping_missing, np.less_equal),
    "Gt": partial(_keeping_missing, np.greater),
    "GtE": partial(_keeping_missing, np.greater_equal),
    "Eq": partial(_keeping_missing, np.equal),
    "NotEq": partial(_keeping_missing, np.not_equal),
    "And": partial(_keeping_missing, np.logical_and),
    "Or": partial(_keeping_missing, np.logical_or),
    "Not": partial(_keeping_missing, np.logical_not),
}

# Keyed by function and argument position. A result outside a function's range, such as a negative
# draw of sqrt(y), is moved to the edge of the range, so that inverses keep the order of values.
INVERSES: dict[tuple[str, int], Inverse] = {
    ("arcsin", 0): Inverse(
        lambda r: np.sin(np.clip(r, -np.pi / 2, np.pi / 2)), lambda x: (1 - x**2) ** -0.5
    ),
    ("arcsinh", 0): Inverse(np.sinh, lambda x: 1 / np.hypot(1, x)),
    ("cbrt", 0): Inverse(lambda r: r**3, lambda x: 1 / (3 * np.cbrt(x) ** 2)),
    ("exp", 0): Inverse(lambda r: np.log(np.maximum(r, 0)), np.exp),
    ("expm1", 0): Inverse(lambda r: np.log1p(np.maximum(r, -1)), np.exp),
    ("log", 0): Inverse(np.exp, lambda x: 1 / x),
    ("log10", 0): Inverse(lambda r: 10.0**r, lambda x: 1 / (x * np.log(10))),
    ("log1p", 0): Inverse(np.expm1, lambda x: 1 / (1 + x)),
    ("log2", 0): Inverse(np.exp2, lambda x: 1 / (x * np.log(2))),
    ("logit", 0): Inverse(special.expit, lambda x: 1 / (x * (1 - x))),
    ("sqrt", 0): Inverse(lambda r: np.maximum(r, 0) ** 2, lambda x: 0.5 / np.sqrt(x)),
    ("power", 0): Inverse(_root, lambda x, power: power * x ** (power - 1)),
    ("power", 1): Inverse(
        lambda r, base: np.log(np.maximum(r, 0)) / np.log(base),
        lambda x, base: base**x * np.log(base),
    ),
    ("Add", 0): Inverse(np.subtract, lambda x, other: np.ones_like(x)),
    ("Add", 1): Inverse(np.subtract, lambda x, other: np.ones_like(x)),
    ("Sub", 0): Inverse(np.add, lambda x, other: np.ones_like(x)),
    ("Sub", 1): Inverse(lambda r, other: other - r, lambda x, other: -np.ones_like(x)),
    ("Mult", 0): Inverse(np.divide, lambda x, other: other),
    ("Mult", 1): Inverse(np.divide, lambda x, other: other),
    ("Div", 0): Inverse(np.multiply, lambda x, other: 1 / other),
    ("Div", 1): Inverse(lambda r, other: other / r, lambda x, other: -other / x**2),
    ("UAdd", 0): Inverse(np.positive, np.ones_like),
    ("USub", 0): Inverse(np.negative, lambda x: -np.ones_like(x)),
}
