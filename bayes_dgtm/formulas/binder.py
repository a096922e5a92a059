"""Turn a checked syntax tree into nodes, learning means, knots and the like from a table."""

import ast
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.data.table_input import unknown_column
from bayes_dgtm.errors import DataError, FormulaError
from bayes_dgtm.formulas import bases, nodes, syntax
from bayes_dgtm.formulas.categories import CONTRASTS, check_labels
from bayes_dgtm.formulas.functions import FUNCTIONS
from bayes_dgtm.formulas.nodes import Apply, Coding, Constant, Node
from bayes_dgtm.formulas.source import CheckedSource
from bayes_dgtm.formulas.syntax import MAX_COLUMNS, MAX_LAG, constant, spell, whole_number

_MAX_DEGREE = 20
_MAX_DECIMALS = 6
_READ_OTHER_ROWS = (
    "lag",
    "diff",
    "rolling_mean",
    "rolling_sum",
    "fourier",
    "trend",
    *syntax.CALENDAR,
)


class Binder:
    """Builds the nodes of one formula on one table."""

    def __init__(self, table: Table, allow_eta: bool = False) -> None:
        self.table = table
        self.source = CheckedSource(table)
        self.rows = np.arange(len(table))
        self.allow_eta = allow_eta
        self._columns = table.columns
        self._bound: dict[tuple[str, bool], Node] = {}
        self._in_branch = False
        self._in_c = False

    def bind(self, tree: ast.expr) -> Node:
        """Return the node for a tree whose lags are single."""
        key = spell(tree), self._in_c
        if key not in self._bound:
            self._bound[key] = self._build(tree, spell(tree))
        return self._bound[key]

    def number(self, tree: ast.expr) -> Node:
        """Bind a tree that must give one numeric column."""
        node = self.bind(tree)
        if node.kind == "basis":
            raise FormulaError(f"{node.name} gives several columns where one is needed.")
        if node.kind == "category":
            raise FormulaError(
                f"{node.name} is categorical where a number is needed. Convert it, or compare it "
                "with a label, as in I(x == 'a')."
            )
        return node

    def columns(self, tree: ast.expr) -> Node:
        """Bind a tree that must give numbers, in one column or several."""
        node = self.bind(tree)
        return node if node.kind == "basis" else self.number(tree)

    def _build(self, tree: ast.expr, name: str) -> Node:
        match tree:
            case ast.Name():
                return self._column(name, syntax.column_name(tree))
            case ast.Constant(str() as label):
                return Constant(name, label)
            case ast.BinOp(left, operator, right):
                return self._apply(tree, syntax.operator_name(operator), left, right)
            case ast.UnaryOp(unary, operand):
                return self._apply(tree, syntax.operator_name(unary), operand)
            case ast.BoolOp(logical, values):
                join = partial(Apply, name, syntax.operator_name(logical))
                return reduce(join, map(self.number, values))
            case ast.Compare(left, comparisons, others):
                links = zip([left, *others], comparisons, others, strict=False)
                return reduce(partial(Apply, name, "And"), (self._compare(*x) for x in links))
            case ast.Call() if syntax.called(tree) != "range":
                return self._call(name, str(syntax.called(tree)), syntax.arguments(tree))
        return Constant(name, syntax.number(tree))

    def _apply(self, tree: ast.expr, function: str, *operands: ast.expr) -> Node:
        return _folded(Apply(spell(tree), function, *map(self.number, operands)))

    def _column(self, name: str, column: str) -> Node:
        if column == "eta" and self.allow_eta:
            raise FormulaError("eta must be a term of its own, outside calls and interactions.")
        if column not in self._columns:
            return self._not_a_column(name, column)
        values = self.table.values(column)
        if values.dtype != object:
            infinite = np.isinf(values)
            if infinite.any():
                raise DataError(
                    f"Column {column!r} is infinite at {self.table.label(int(infinite.argmax()))}."
                    " Correct the value or set it to missing."
                )
            return nodes.Column(name, column, None)
        dtype = self.table.frame[column].dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return nodes.Column(name, column, Coding(order=tuple(dtype.categories)))
        if not self._in_c:
            check_labels(self.table, column)
        return nodes.Column(name, column, Coding())

    def _not_a_column(self, name: str, column: str) -> Node:
        if column == self.table.time.name:
            if self.table.time.dtype.kind in "if":
                return nodes.Calendar(name, None)
            raise FormulaError(
                f"{name} is the time axis. Use trend(), fourier(period, k) or a calendar term "
                "such as month()."
            )
        if column == "pi":
            return Constant(name, np.pi)
        if column == "eta":
            raise FormulaError("eta, the mean's linear predictor, is only for dispersion formulas.")
        hint = (
            f" For the built-in term, write {column}()."
            if column in ("trend", *syntax.CALENDAR)
            else ""
        )
        raise FormulaError(unknown_column(column, self._columns) + hint)

    def _compare(self, left: ast.expr, comparison: ast.cmpop, right: ast.expr) -> Node:
        name = spell(ast.Compare(left, [comparison], [right]))
        function = syntax.operator_name(comparison)
        if function not in ("Eq", "NotEq", "In", "NotIn"):
            return Apply(name, function, self.number(left), self.number(right))
        first = self._labels(left)
        if function in ("Eq", "NotEq"):
            second = self._labels(right)
            for one, other in ((first, second), (second, first)):
                if isinstance(other, Constant):
                    self._check_comparable(name, one, [other.value])
            return Apply(name, function, first, second)
        choices = constant(right)
        if not isinstance(choices, list) or any(isinstance(item, list) for item in choices):
            raise FormulaError(f"In {name}, the right side must be a list of numbers or labels.")
        self._check_comparable(name, first, choices)
        found = nodes.IsIn(name, first, choices)
        return found if function == "In" else Apply(name, "Not", found)

    def _check_comparable(self, name: str, node: Node, choices: list) -> None:
        """Refuse a comparison of numbers with labels, which could never hold."""
        if node.kind == "number" and any(isinstance(choice, str) for choice in choices):
            raise FormulaError(f"{name} compares {node.name}, which is numeric, with a label.")

    def _labels(self, tree: ast.expr) -> Node:
        node = self.bind(tree)
        return node if node.kind == "category" else self.number(tree)

    def _call(self, name: str, function: str, given: dict[str, ast.expr]) -> Node:
        if function in _READ_OTHER_ROWS:
            self.table.require_order()
        match function:
            case "I":
                return self.bind(given["x"])
            case "lag":
                return self._lag(name, self.bind(given["x"]), constant(given["k"]))
            case "diff":
                inner = self.number(given["x"])
                lag = whole_number(given.get("k", ast.Constant(1)), f"k in {name}", 1, MAX_LAG)
                return Apply(name, "Sub", inner, nodes.Lag(f"lag({inner.name}, {lag})", inner, lag))
            case "rolling_mean" | "rolling_sum":
                inner = self.number(given["x"])
                window = whole_number(given["w"], f"The window of {name}", 1, MAX_LAG)
                multiplier = _decimal_multiplier(inner.at(self.source.unchecked(), self.rows))
                return nodes.Rolling(name, inner, window, function == "rolling_mean", multiplier)
            case "fourier":
                harmonics = whole_number(given["k"], f"k in {name}", 1, MAX_COLUMNS // 2)
                if self.table.reading.no_clock:
                    raise DataError(f"{name}: {self.table.reading.no_clock}")
                return bases.Fourier(name, syntax.number(given["period"]), harmonics, self.table)
            case "trend":
                return nodes.Trend(name)
            case "where":
                return self._where(name, given)
            case "scale" | "center":
                return self._standardise(name, self.number(given["x"]), function == "scale")
            case "poly" | "bs" | "cr" | "cc":
                return self._basis(name, function, given)
            case "C":
                return self._categorical(name, given)
            case "offset":
                raise FormulaError(f"{name} must be a term of its own on the right-hand side.")
        if function not in syntax.CALENDAR:
            return _folded(Apply(name, function, *map(self.number, given.values())))
        if not isinstance(self.table.time, pd.DatetimeIndex | pd.PeriodIndex):
            raise FormulaError(f"{name} needs dates. Name the column that holds them with time=.")
        return nodes.Calendar(name, function)

    def _lag(self, name: str, inner: Node, lag: int) -> Node:
        if lag and inner.inputs and not self._in_branch:
            # The table's own rows never read the last values, but forecasts will.
            inner.at(self.source, self.rows[-lag:])
        return nodes.Lag(name, inner, lag)

    def _where(self, name: str, given: dict[str, ast.expr]) -> Node:
        condition = self.number(given["condition"])
        outer, self._in_branch = self._in_branch, True
        branches = self.number(given["x"]), self.number(given["y"])
        self._in_branch = outer
        return nodes.Where(name, condition, *branches)

    def _present(self, node: Node) -> np.ndarray:
        values = node.at(self.source.unchecked() if self._in_branch else self.source, self.rows)
        values = values[np.isfinite(values)]
        if len(values) == 0:
            raise DataError(f"{node.name} is missing in all {len(self.rows):,} rows.")
        return values

    def _standardise(self, name: str, inner: Node, divide: bool) -> Node:
        values = self._present(inner)
        centred = Apply(name, "Sub", inner, Constant("mean", values.mean()))
        if not divide:
            return centred
        if values.min() == values.max():
            raise DataError(f"Cannot compute {name}: {inner.name} is always {values[0]:g}.")
        return Apply(name, "Div", centred, Constant("sd", values.std(ddof=1)))

    def _basis(self, name: str, function: str, given: dict[str, ast.expr]) -> Node:
        inner = self.number(given.pop("x"))
        settings = {key: _basis_setting(name, key, tree) for key, tree in given.items()}
        if function in ("cr", "cc"):
            settings["cyclic"] = function == "cc"
        basis = {"poly": bases.Polynomial, "bs": bases.BSpline}.get(function, bases.CubicSpline)
        return basis(name, inner, self._present(inner), settings)

    def _categorical(self, name: str, given: dict[str, ast.expr]) -> Node:
        outer, self._in_c = self._in_c, True
        inner = self._labels(given.pop("x"))
        self._in_c = outer
        if isinstance(given.get("contrasts"), ast.Name):
            given["contrasts"] = ast.Constant(spell(given["contrasts"]).strip("`"))
        settings = {key: constant(tree) for key, tree in given.items()}
        contrasts = str(settings.get("contrasts", "treatment")).lower().removeprefix("contr.")
        if contrasts not in CONTRASTS:
            raise FormulaError(
                f"The contrasts of {name} must be one of {', '.join(map(repr, CONTRASTS))}. "
                "For a reference level, write ref=."
            )
        if "ref" in settings and contrasts != "treatment":
            raise FormulaError(f"In {name}, ref= applies only to treatment contrasts.")
        coding = replace(
            inner.coding or Coding(), reference=settings.get("ref"), contrasts=contrasts
        )
        if "levels" in settings:
            levels = settings["levels"]
            if not isinstance(levels, list) or any(isinstance(item, list) for item in levels):
                raise FormulaError(f"The levels of {name} must be a list of numbers or labels.")
            coding = replace(coding, order=tuple(dict.fromkeys(levels)))
        return nodes.Categorical(name, inner, coding)


def _folded(node: Apply) -> Node:
    """Replace a function of constants with its value."""
    values = [inner.value for inner in node.inputs if isinstance(inner, Constant)]
    if len(values) < len(node.inputs):
        return node
    value = float(FUNCTIONS[node.function](*map(np.float64, values)))
    if not np.isfinite(value):
        raise FormulaError(f"{node.name} is not a finite number.")
    return Constant(node.name, value)


def _basis_setting(name: str, key: str, tree: ast.expr) -> Any:
    if key == "df":
        return whole_number(tree, f"df in {name}", 1, MAX_COLUMNS)
    if key == "degree":
        return whole_number(tree, f"The degree of {name}", 0, _MAX_DEGREE)
    if key in ("lower_bound", "upper_bound"):
        return syntax.number(tree)
    value = constant(tree)
    if key == "knots":
        if not isinstance(value, list) or not all(isinstance(x, int | float) for x in value):
            raise FormulaError(f"The knots of {name} must be a list of numbers.")
        syntax.check_width(len(value), name)
        return sorted(map(float, value))
    choices = ("center", None) if key == "constraints" else (True, False)
    if value not in choices:
        raise FormulaError(f"In {name}, {key} must be {choices[0]!r} or {choices[1]!r}.")
    return value


def _decimal_multiplier(values: np.ndarray) -> float:
    """Return the smallest power of ten that makes all values whole, or 1 if there is none."""
    values = values[np.isfinite(values)]
    for decimals in range(_MAX_DECIMALS + 1):
        multiplier = 10.0**decimals
        if all((np.rint(x * multiplier) / multiplier == x).all() for x in (values[:64], values)):
            return multiplier
    return 1.0
