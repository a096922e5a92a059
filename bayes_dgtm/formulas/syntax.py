"""Read one expression into a checked syntax tree with a canonical spelling.

Formulas may come from files, so nothing here, or anywhere else, passes them to ``eval``.
"""

import ast
import copy
import itertools
import keyword
import math
import re
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np

from bayes_dgtm.errors import FormulaError
from bayes_dgtm.formulas.functions import ARGUMENT_COUNTS, FUNCTIONS

MAX_COLUMNS = 200
MAX_LAG = 10_000
MAX_LENGTH = 20_000
MAX_DEPTH = 60

CALENDAR = ("year", "quarter", "month", "day", "dayofyear", "weekday", "hour")
_BOUNDS = ("lower_bound", "upper_bound")
# The parameters of each call, and how many of them are required.
_SIGNATURES: dict[str, tuple[tuple[str, ...], int]] = {
    "lag": (("x", "k"), 1),
    "diff": (("x", "k"), 1),
    "rolling_mean": (("x", "w"), 2),
    "rolling_sum": (("x", "w"), 2),
    "fourier": (("period", "k"), 1),
    "trend": ((), 0),
    "where": (("condition", "x", "y"), 3),
    "I": (("x",), 1),
    "offset": (("x",), 1),
    "scale": (("x",), 1),
    "center": (("x",), 1),
    "poly": (("x", "degree", "raw"), 1),
    "bs": (("x", "df", "knots", "degree", "include_intercept", *_BOUNDS), 1),
    "cr": (("x", "df", "knots", *_BOUNDS, "constraints"), 1),
    "cc": (("x", "df", "knots", *_BOUNDS, "constraints"), 1),
    "C": (("x", "contrasts", "levels", "ref"), 1),
    **dict.fromkeys(CALENDAR, ((), 0)),
    **{name: (("x", "y", "z")[:most], least) for name, (least, most) in ARGUMENT_COUNTS.items()},
}
_POSITIONAL = {"lag", "diff", "rolling_mean", "rolling_sum", "fourier", "where", *ARGUMENT_COUNTS}
_OPERATORS = {*FUNCTIONS, "Pow", "In", "NotIn"}

QUOTED = r"""`[^`]*`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
WORD = r"[^\W\d][\w.]*"
_TOKEN = re.compile(rf"{QUOTED}|(?<![\w.]){WORD}(?P<call>\s*\()?|&&?|\|\|?|[~^\n]")
# Python would give these symbols another meaning, and a precedence that surprises.
_SYMBOLS = {"^": "**", "&": " and ", "|": " or ", "~": " not ", "\n": " "}
_RESERVED = {"and", "or", "not", "in", "True", "False", "None", "np.pi"}


def check_text(text: object) -> str:
    """Return a formula's text, stripped, if it is a string of a usable length."""
    if not isinstance(text, str):
        raise FormulaError(f"A formula or expression must be a string; got {text!r}.")
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}."
        )
    return text.strip()


def quote(column: str) -> str:
    """Spell a column's name as a formula must."""
    return column if column.isidentifier() and column not in _RESERVED else f"`{column}`"


def column_name(tree: ast.Name) -> str:
    """Return the column that a name stands for."""
    return tree.id.strip("`")


def called(tree: ast.AST) -> str | None:
    """Return the name of the function, if the tree is a call."""
    return tree.func.id if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) else None


@lru_cache(maxsize=4096)
def spell(tree: ast.expr) -> str:
    """Return the canonical text of a tree."""
    return ast.unparse(tree)


@lru_cache(maxsize=1024)
def parse(text: str) -> ast.expr:
    """Parse an expression and check it against the vocabulary. The tree must not be changed."""
    names: dict[str, str] = {}

    def pythonic(match: re.Match) -> str:
        token = match[0]
        if token[0] in _SYMBOLS:
            return _SYMBOLS[token[0]]
        if token[0] in "\"'" or token in _RESERVED or match["call"]:
            return token
        plain = token.isascii() and token.isidentifier() and not keyword.iskeyword(token)
        if plain and not token.startswith("_"):
            return token
        names[f"_{len(names)}"] = quote(token.strip("`"))
        return f" _{len(names) - 1} "

    try:
        tree = ast.parse(_TOKEN.sub(pythonic, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = getattr(error, "msg", "it is too complex").partition(". ")[0]
        raise FormulaError(
            f"Cannot read {text!r}: {reason}. A column name with spaces or symbols goes in "
            "backquotes, as in `flow rate`."
        ) from None
    return _Checker(text, names).check(tree, 0)


class _Checker:
    """Rebuilds a tree from allowed nodes only, restoring quoted names."""

    def __init__(self, text: str, names: dict[str, str]) -> None:
        self.text = text
        self.names = names

    def check(self, tree: ast.expr, depth: int) -> ast.expr:
        if depth > MAX_DEPTH:
            raise FormulaError(f"{self.text[:60]!r}... is nested more than {MAX_DEPTH} deep.")

        def each(trees: list[ast.expr]) -> list[ast.expr]:
            return [self.check(inner, depth + 1) for inner in trees]

        match tree:
            case ast.Name(name):
                return ast.Name(self.names.get(name, name))
            case ast.Constant(int() | float() | str() | None as value):
                return ast.Constant(value)
            case ast.Attribute(ast.Name("np"), "pi"):
                return tree
            case ast.BinOp(left, operator, right) if _allowed(operator):
                return ast.BinOp(each([left])[0], operator, each([right])[0])
            case ast.UnaryOp(unary, operand) if _allowed(unary):
                return ast.UnaryOp(unary, each([operand])[0])
            case ast.BoolOp(logical, values):
                return ast.BoolOp(logical, each(values))
            case ast.Compare(left, comparisons, others) if all(map(_allowed, comparisons)):
                return ast.Compare(each([left])[0], comparisons, each(others))
            case ast.List(items) | ast.Tuple(items):
                return ast.List(each(items))
            case ast.Set([inner]):
                return ast.Call(ast.Name("I"), each([inner]), [])
            case ast.Call(ast.Name("Q"), [ast.Constant(str() as column)], []):  # as in patsy
                return ast.Name(quote(column))
            case ast.Call(function, positional, keywords) if all(k.arg for k in keywords):
                values = each([k.value for k in keywords])
                named = [ast.keyword(k.arg, v) for k, v in zip(keywords, values, strict=True)]
                return _canonical(ast.Call(self.function(function), each(positional), named))
        raise FormulaError(
            f"Cannot use {self.text!r}: a formula may hold only columns, numbers, quoted labels, "
            "arithmetic, comparisons and the formula functions."
        )

    def function(self, tree: ast.expr) -> ast.Name:
        match tree:
            case ast.Name(name):
                pass
            case ast.Attribute(ast.Name("np" | "numpy"), name):
                # np.diff and np.poly mean something else than our functions of those names.
                name = name if name in ARGUMENT_COUNTS or name == "where" else f"np.{name}"
            case ast.Attribute(ast.Name(module), attribute):
                name = f"{module}.{attribute}"
            case _:
                name = self.text
        if name in _SIGNATURES or name == "range":
            return ast.Name(name)
        close = get_close_matches(name.rpartition(".")[2], _SIGNATURES, n=1)
        hint = f" Did you mean {close[0]}()?" if close else ""
        if name.startswith("contr.") or name in ("Treatment", "Sum"):
            hint = " Write C(x, ref='a') for a reference level, or C(x, 'sum') for other contrasts."
        raise FormulaError(
            f"{name}() is not a formula function.{hint} The functions are: "
            f"{', '.join(sorted(_SIGNATURES, key=str.lower))}."
        )


def _allowed(operator: ast.AST) -> bool:
    return type(operator).__name__ in _OPERATORS


def arguments(call: ast.Call) -> dict[str, ast.expr]:
    """Match a call's arguments to its parameters."""
    name = str(called(call))
    parameters, required = _SIGNATURES[name]
    given = dict(zip(parameters, call.args, strict=False))
    given |= {str(k.arg): k.value for k in call.keywords if k.arg in parameters}
    if len(given) < len(call.args) + len(call.keywords) or set(parameters[:required]) - set(given):
        usage = ", ".join([*parameters[:required], *(f"{p}=..." for p in parameters[required:])])
        raise FormulaError(f"{spell(call)} has the wrong arguments. Write {name}({usage}).")
    return {parameter: given[parameter] for parameter in parameters if parameter in given}


def _canonical(call: ast.Call) -> ast.Call:
    name = called(call)
    if name == "range":
        return call
    given = arguments(call)
    if name not in _POSITIONAL:
        return call
    if name in ("lag", "fourier"):
        given.setdefault("k", ast.Constant(1))
    if name == "diff" and "k" in given and spell(given["k"]) == "1":
        del given["k"]
    return ast.Call(call.func, list(given.values()), [])


def constant(tree: ast.expr) -> Any:
    """Evaluate a setting: a number, label or list. Arithmetic is in floats, so it cannot stall."""
    match tree:
        case ast.Constant(str() | bool() | None as value):
            return value
        case ast.Constant(int() as value) if abs(value) < 1e300:
            return value
        case ast.Constant(float() as value) if math.isfinite(value):
            return value
        case ast.Attribute():
            return math.pi
        case ast.List(items):
            return [constant(item) for item in items]
        case ast.Call(ast.Name("range"), limits, []) if 1 <= len(limits) <= 3:
            whole = [whole_number(limit, "A limit of range()", -(10**9), 10**9) for limit in limits]
            if whole[2:] == [0] or not 1 <= len(range(*whole)) <= MAX_COLUMNS:
                raise FormulaError(f"{spell(tree)} must hold from 1 to {MAX_COLUMNS} values.")
            return list(range(*whole))
        case ast.UnaryOp(operator, operand):
            return _calculate(tree, operator, operand)
        case ast.BinOp(left, binary, right):
            return _calculate(tree, binary, left, right)
    raise FormulaError(f"Expected a finite number, a quoted label or a list; got {spell(tree)}.")


def operator_name(operator: ast.AST) -> str:
    """Return the key of an operator among the elementwise functions."""
    return "power" if isinstance(operator, ast.Pow) else type(operator).__name__


def _calculate(tree: ast.expr, operator: ast.AST, *operands: ast.expr) -> float:
    with np.errstate(all="ignore"):
        result = float(FUNCTIONS[operator_name(operator)](*map(number, operands)))
    if not math.isfinite(result):
        raise FormulaError(f"{spell(tree)} is not a finite number.")
    return result


def number(tree: ast.expr) -> float:
    """Evaluate a setting that must be one number."""
    value = constant(tree)
    if not isinstance(value, int | float):
        raise FormulaError(f"Expected a number; got {spell(tree)}.")
    return float(value)


def whole_number(tree: ast.expr, what: str, least: int, most: int) -> int:
    """Evaluate a setting that must be a whole number within limits."""
    value = constant(tree)
    if type(value) not in (int, float) or value % 1 or not least <= value <= most:
        raise FormulaError(
            f"{what} must be a whole number from {least:,} to {most:,}; got {spell(tree)}."
        )
    return int(value)


def check_width(columns: int, what: str) -> None:
    """Refuse more columns than the limit."""
    if columns > MAX_COLUMNS:
        raise FormulaError(
            f"{what} gives at least {columns:,} columns; the limit is {MAX_COLUMNS} for a formula."
        )


@lru_cache(maxsize=1024)
def expand_lags(tree: ast.expr) -> tuple[ast.expr, ...]:
    """Return one tree for each choice of single lags from the tree's lists of lags."""
    if isinstance(tree, ast.Call) and called(tree) == "lag":
        listed = constant(tree.args[1])
        lags = dict.fromkeys(
            whole_number(ast.Constant(lag), f"The lag in {spell(tree)}", 0, MAX_LAG)
            for lag in (listed if isinstance(listed, list) else [listed])
        )
        if not lags:
            raise FormulaError(f"{spell(tree)} needs at least one lag.")
        inners = expand_lags(tree.args[0])
        check_width(len(inners) * len(lags), spell(tree))
        return tuple(
            ast.Call(tree.func, [inner, ast.Constant(lag)], []) for inner in inners for lag in lags
        )
    children = [child for child in _operands(tree) if not isinstance(child, ast.Constant)]
    choices = [expand_lags(child) for child in children]
    check_width(math.prod(map(len, choices)), spell(tree))
    # Seeding deepcopy's memo swaps each child for the chosen version.
    return tuple(
        copy.deepcopy(tree, dict(zip(map(id, children), chosen, strict=True)))
        for chosen in itertools.product(*choices)
    )


def _operands(tree: ast.expr) -> list[ast.expr]:
    if isinstance(tree, ast.Call):
        return [*tree.args, *(k.value for k in tree.keywords)]
    return [child for child in ast.iter_child_nodes(tree) if isinstance(child, ast.expr)]
