"""Wilkinson notation: from a right-hand side to its list of terms.

Each factor is swapped for a placeholder before formulaic does the term algebra. So formulaic
never sees an expression, and a list of lags adds, cancels and interacts like the sum it stands for.
"""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

from bayes_dgtm.errors import FormulaError
from bayes_dgtm.formulas.syntax import (
    MAX_COLUMNS,
    QUOTED,
    WORD,
    arguments,
    called,
    check_text,
    check_width,
    expand_lags,
    number,
    parse,
    spell,
)

_MAX_PRODUCTS = 20_000
_FACTOR_START = re.compile(rf"`[^`]*`|\{{|{WORD}(\s*\()?")
_OPERATOR = re.compile(r"\s+|(?:\*\*|\^)\s*\d{1,3}(?![\w.])|[01](?![\w.])|\*(?!\*)|[-+:/()]|%in%")
_BRACKET = re.compile(rf"{QUOTED}|[(){{}}]")
_SUFFIX = re.compile(r"\[.*?\](?=\s*(:|$))")


@dataclass(frozen=True)
class Term:
    """A product of factors, none for the intercept, and the term as it was written."""

    factors: tuple[ast.expr, ...]
    written: str


def split_formula(text: str) -> tuple[str | None, str]:
    """Split a formula at its ``~``.

    Parameters
    ----------
    text : str

    Returns
    -------
    left : str or None
        None when there is no left-hand side.
    right : str
    """
    text = check_text(text)
    depth, tildes = 0, []
    for match in re.finditer(rf"{_BRACKET.pattern}|~", text):
        depth += (match[0] in "({") - (match[0] in ")}")
        if match[0] == "~" and depth == 0:
            tildes.append(match.start())
    if len(tildes) > 1:
        raise FormulaError(f"The formula {text!r} has more than one ~.")
    left, right = (text[: tildes[0]], text[tildes[0] + 1 :]) if tildes else ("", text)
    if not right.strip():
        raise FormulaError(f"The formula {text!r} has no terms. Write 1 for an intercept alone.")
    return left.strip() or None, right.strip()


def normalise(name: str) -> str:
    """Return the canonical spelling of a term's or a column's name.

    Parameters
    ----------
    name : str
        Such as ``"lag(np.log(y),k=1) : g[T.b]"``.

    Returns
    -------
    str
        Such as ``"lag(log(y), 1):g[T.b]"``. Text that is no name is only stripped, so that the
        caller's look-up fails with its own list of valid names.
    """
    name = check_text(name)
    try:
        tokens = list(_scan(name, suffixes=True))
        return "".join(spell(parse(text)) if factor else text.strip() for text, factor in tokens)
    except FormulaError:
        return name


def _scan(text: str, suffixes: bool = False) -> Iterator[tuple[str, bool]]:
    """Yield each piece of a right-hand side, and whether it is a factor."""
    position = 0
    while position < len(text):
        factor = _FACTOR_START.match(text, position)
        match = factor or _OPERATOR.match(text, position)
        match = match or (_SUFFIX.match(text, position) if suffixes else None)
        if match is None:
            raise FormulaError(
                f"Cannot read the formula {text!r} from {text[position : position + 20]!r}. Terms "
                "are joined by + - * : / and **; arithmetic and comparisons go inside I(...), and "
                "unusual column names in backquotes."
            )
        end = _closing(text, match.end()) if factor and match[0][-1] in "({" else match.end()
        yield text[position:end], factor is not None
        position = end


def _closing(text: str, start: int) -> int:
    depth = 1
    for match in _BRACKET.finditer(text, start):
        depth += (match[0] in "({") - (match[0] in ")}")
        if depth == 0:
            return match.end()
    raise FormulaError(f"A bracket in the formula {text!r} is never closed.")


@lru_cache(maxsize=256)
def parse_terms(text: str) -> tuple[Term, ...]:
    """Return the terms of a right-hand side: any intercept, then the rest in written order."""
    placeholders: dict[str, str] = {}
    factors: dict[str, tuple[ast.expr, str]] = {}
    skeleton = []
    for piece, is_factor in _scan(text):
        if not is_factor:
            skeleton.append(" " if piece.isspace() else piece)
            continue
        written, keys = parse(piece), []
        for tree in expand_lags(written):
            keys.append(placeholders.setdefault(spell(tree), f"f{len(placeholders)}"))
            factors.setdefault(keys[-1], (tree, spell(written)))
        check_width(len(factors) // 2, "The formula")  # up to half may be subtracted again
        skeleton.append(f" {keys[0]} " if len(keys) == 1 else f"({' + '.join(keys)})")
    terms = []
    for keys in _expand_products("".join(skeleton), text):
        chosen = [factors[key] for key in keys]
        name = ":".join(dict.fromkeys(written for _, written in chosen))
        terms.append(Term(tuple(tree for tree, _ in chosen), name or "Intercept"))
    return tuple(sorted(terms, key=lambda term: bool(term.factors)))


def _expand_products(skeleton: str, text: str) -> list[list[str]]:
    from formulaic.errors import FormulaicError

    try:
        terms = _parser().get_terms(skeleton).root
    except FormulaError:
        raise
    except (FormulaicError, RecursionError, TypeError, StopIteration):
        raise FormulaError(
            f"Cannot read the formula {text!r}. Check that an operator stands between every two "
            "terms, that brackets match, and that column names with spaces are in backquotes."
        ) from None
    products = [[factor.expr for factor in term.factors if factor.expr != "1"] for term in terms]
    if any("0" in product for product in products):
        raise FormulaError(f"In the formula {text!r}, 0 can only be added, to drop the intercept.")
    return products


@cache
def _parser() -> Any:
    # Imported on first use, because it takes most of a second.
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.parser import DefaultOperatorResolver
    from formulaic.parser.types import Operator

    class BoundedResolver(DefaultOperatorResolver):
        @property
        def operators(self) -> list[Operator]:
            return [
                Operator(
                    operator.symbol,
                    arity=operator.arity,
                    precedence=operator.precedence,
                    associativity=operator.associativity,
                    fixity=operator.fixity,
                    to_terms=partial(_bounded, operator.symbol, operator.to_terms),
                )
                for operator in super().operators
                if operator.symbol not in "~|."
            ]

    return DefaultFormulaParser(operator_resolver=BoundedResolver())


def _bounded(symbol: str, apply: Callable, *operands: Any) -> Any:
    """Apply an operator of the term algebra, unless that would take too long."""
    products = 0
    if symbol in ("**", "^"):
        exponent = str(next(iter(operands[1]), ""))
        if not exponent.isdigit() or int(exponent) < 1:
            raise FormulaError("The power of a group of terms must be a positive whole number.")
        if len(operands[0]) == 1:
            raise FormulaError(
                "In a formula, ** and ^ make interactions, and do nothing to a single term. "
                "For a power, write I(x**2) or poly(x, 2)."
            )
        products = len(operands[0]) ** int(exponent)
    elif symbol in ("*", ":"):
        products = len(operands[0]) * len(operands[1])
    if products > _MAX_PRODUCTS:
        raise FormulaError(
            f"The formula has too many interactions; the limit is {MAX_COLUMNS} columns."
        )
    terms = apply(*operands)
    if len(terms) > 2 * MAX_COLUMNS:
        check_width(len(terms), "The formula")
    return terms


def longest_written_lag(side: str) -> int:
    """Return the longest lag in a right-hand side, apart from the reach of differences and windows."""

    def written(tree: ast.AST) -> int:
        own = 0
        if isinstance(tree, ast.Call) and called(tree) == "lag":
            own = int(number(arguments(tree)["k"]))
        return own + max(map(written, ast.iter_child_nodes(tree)), default=0)

    return max((written(tree) for term in parse_terms(side) for tree in term.factors), default=0)
