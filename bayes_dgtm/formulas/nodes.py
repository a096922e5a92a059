"""Expressions bound to a table's state, which can be evaluated at any rows of any source."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayes_dgtm.data.decimal_years import decimal_years
from bayes_dgtm.errors import FormulaError
from bayes_dgtm.formulas.functions import FUNCTIONS
from bayes_dgtm.formulas.source import Source
from bayes_dgtm.formulas.syntax import MAX_LAG

Lags = dict[str, tuple[int, ...]]

_MAX_OPERATIONS = 2_000
_PANDAS_FIELDS = {"weekday": "day_of_week", "dayofyear": "day_of_year"}


@dataclass(frozen=True)
class Coding:
    """How to turn a factor's categories into columns."""

    order: tuple | None = None
    reference: Any = None
    contrasts: str = "treatment"


def merge_lags(nodes: Iterable["Node"]) -> Lags:
    """Return every lag at which any of the nodes reads each column."""
    merged: Lags = {}
    for node in nodes:
        for column, lags in node.lags.items():
            merged[column] = tuple(sorted({*merged[column], *lags})) if column in merged else lags
    return merged


class Node(ABC):
    """One step of an expression.

    Attributes
    ----------
    kind : {"number", "category", "basis"}
        A basis has a last axis of columns, named by `suffixes`.
    coding : Coding or None
        Set if the node counts as categorical when it stands alone in a term.
    reach : int
        How many rows back the node looks.
    """

    kind: Literal["number", "category", "basis"] = "number"
    coding: Coding | None = None
    suffixes: tuple[str, ...] = ()

    def __init__(self, name: str, *inputs: "Node", back: int = 0) -> None:
        self.name = name
        self.inputs = inputs
        self.lags = merge_lags(inputs)
        self.reach: int = back + max((node.reach for node in inputs), default=0)
        self.operations: int = 1 + sum(node.operations for node in inputs)
        if self.reach > MAX_LAG:
            raise FormulaError(f"{name} looks back {self.reach:,} rows; the limit is {MAX_LAG:,}.")
        if self.operations > _MAX_OPERATIONS:
            raise FormulaError(f"{name} takes more than {_MAX_OPERATIONS:,} operations.")

    @abstractmethod
    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Evaluate at axis positions, giving shape ``(..., len(rows))``."""


class Constant(Node):
    """A number or a label."""

    def __init__(self, name: str, value: float | str) -> None:
        super().__init__(name)
        self.value = value
        self.kind = "category" if isinstance(value, str) else "number"

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Repeat the value."""
        return np.full(len(rows), self.value, object if self.kind == "category" else float)


class Column(Node):
    """A column of the data."""

    def __init__(self, name: str, column: str, coding: Coding | None) -> None:
        super().__init__(name)
        self.column = column
        self.lags = {column: (0,)}
        self.coding = coding
        self.kind = "number" if coding is None else "category"

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Read the column."""
        return source.read(self.column, rows)


class Lag(Node):
    """Any node, some rows earlier."""

    def __init__(self, name: str, inner: Node, lag: int) -> None:
        super().__init__(name, inner, back=lag)
        self.lag = lag
        self.lags = {column: tuple(k + lag for k in lags) for column, lags in inner.lags.items()}
        self.kind, self.coding, self.suffixes = inner.kind, inner.coding, inner.suffixes

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Evaluate the input at earlier rows."""
        return self.inputs[0].at(source, rows - self.lag)


class Apply(Node):
    """An elementwise function or operator."""

    def __init__(self, name: str, function: str, *inputs: Node) -> None:
        super().__init__(name, *inputs)
        self.function = function

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Apply the function, and let the source check the result."""
        values = [node.at(source, rows) for node in self.inputs]
        result = FUNCTIONS[self.function](*values)
        pairs = zip(self.inputs, values, strict=True)
        source.check(
            self.name, result, {n.name: v for n, v in pairs if not isinstance(n, Constant)}, rows
        )
        return result


class Where(Node):
    """A choice between two nodes, each of which need be valid only where it is chosen."""

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Choose row by row."""
        condition = self.inputs[0].at(source, rows)
        known, holds = ~np.isnan(condition), condition != 0
        if not source.checked:
            chosen = np.where(holds, *(node.at(source, rows) for node in self.inputs[1:]))
            return np.where(known, chosen, np.nan)
        result = np.full(len(rows), np.nan)
        for node, chosen in zip(self.inputs[1:], (known & holds, ~holds), strict=True):
            result[chosen] = node.at(source, rows[chosen])
        return result


class IsIn(Node):
    """Whether a node equals one of a list of numbers or labels."""

    def __init__(self, name: str, inner: Node, choices: list) -> None:
        super().__init__(name, inner)
        self.choices = choices

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Give 1 or 0, or NaN where the input is missing."""
        values = self.inputs[0].at(source, rows)
        found = pd.Series(values.ravel()).isin(self.choices).to_numpy().reshape(values.shape)
        return np.where(pd.isna(values), np.nan, found)


class Rolling(Node):
    """A sum or mean over the window that ends at the current row.

    Decimal data are summed as whole multiples of ``1 / multiplier``, which is exact, so windows
    with equal sums stay tied.
    """

    def __init__(self, name: str, inner: Node, window: int, mean: bool, multiplier: float) -> None:
        super().__init__(name, inner, back=window - 1)
        self.window = window
        self.multiplier = multiplier
        self.divisor = multiplier * (window if mean else 1)
        self.lags = {column: _widen(lags, window) for column, lags in inner.lags.items()}

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Sum each window directly for scattered rows, and in O(n) for a run of rows."""
        first, last = (rows.min() - self.window + 1, rows.max()) if len(rows) else (0, 0)
        if len(rows) * self.window <= last - first + 1:
            values = self._scaled(source, (rows[:, None] - np.arange(self.window)).ravel())
            sums = values.reshape(*values.shape[:-1], len(rows), self.window).sum(axis=-1)
        else:
            # Only rows inside a window are read: under where(), the others may be invalid.
            starts, span = rows - rows.min(), last - first + 1
            opened = np.bincount(starts, minlength=span + 1)
            needed = np.flatnonzero(np.cumsum(opened - np.roll(opened, self.window)))
            found = self._scaled(source, first + needed)
            values = np.zeros((*found.shape[:-1], span))
            values[..., needed] = found
            sums = _window_sums(values, self.window)[..., starts]
        return sums / self.divisor

    def _scaled(self, source: Source, rows: np.ndarray) -> np.ndarray:
        values = self.inputs[0].at(source, rows)
        if self.multiplier == 1:
            return values
        scaled = values * self.multiplier
        whole = np.rint(scaled)
        return np.where(whole / self.multiplier == values, whole, scaled)


def _widen(lags: tuple[int, ...], window: int) -> tuple[int, ...]:
    widened: list[int] = []
    for lag in lags:
        widened.extend(range(max(lag, widened[-1] + 1 if widened else 0), lag + window))
    return tuple(widened)


def _window_sums(values: np.ndarray, window: int) -> np.ndarray:
    """Sum every full window as the tail of one block plus the head of the next.

    Unlike differences of a running sum, this lets no outlier or NaN reach beyond its own windows.
    """
    *paths, length = values.shape
    padded = np.zeros((*paths, (length // window + 1) * window))
    padded[..., :length] = values
    blocks = padded.reshape(*paths, -1, window)
    tails = blocks[..., ::-1].cumsum(axis=-1)[..., ::-1].reshape(padded.shape)
    heads = np.zeros_like(blocks)
    np.cumsum(blocks[..., :-1], axis=-1, out=heads[..., 1:])
    return tails[..., : length - window + 1] + heads.reshape(padded.shape)[..., window : length + 1]


class Trend(Node):
    """The row's number on the axis, from 1."""

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Count, also past the end of the table."""
        rows = source.positions(rows)
        return np.where(rows >= 0, rows + 1.0, np.nan)


class Calendar(Node):
    """A field of the row's date, such as its month, or without a field a numeric time itself."""

    def __init__(self, name: str, field: str | None) -> None:
        super().__init__(name)
        self.field = _PANDAS_FIELDS.get(field or "", field)
        if field in ("quarter", "month", "weekday", "hour"):
            self.coding = Coding()

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Read the times, giving NaN where the source has none."""
        return source.of_times(rows, lambda x: x if self.field is None else getattr(x, self.field))


class DecimalYear(Node):
    """The row's date as a decimal year."""

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Read the times, giving NaN where the source has none."""
        return source.of_times(rows, decimal_years)


class Categorical(Node):
    """A node marked as categorical by ``C()``."""

    kind = "category"

    def __init__(self, name: str, inner: Node, coding: Coding) -> None:
        super().__init__(name, inner)
        self.coding = coding

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Pass the labels on."""
        return self.inputs[0].at(source, rows)
