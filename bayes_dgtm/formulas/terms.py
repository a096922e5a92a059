"""The design matrix of a right-hand side."""

import ast
import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import FormulaError
from bayes_dgtm.formulas import syntax
from bayes_dgtm.formulas.algebra import Term, parse_terms, split_formula
from bayes_dgtm.formulas.binder import Binder
from bayes_dgtm.formulas.categories import Contrast, full_rank_pieces, learn_levels
from bayes_dgtm.formulas.nodes import Node, merge_lags
from bayes_dgtm.formulas.source import Source, as_rows

# The factors whose row-wise product gives some adjacent columns, each with its name in the formula.
Block = list[tuple[str, Node]]


class Terms:
    """The columns that a right-hand side gives.

    Parameters
    ----------
    text : str
        A right-hand side, with or without a leading ``~``.
    table : Table
    allow_eta : bool, default False
        Whether ``eta``, the mean's linear predictor, may be a term.
    check_width : callable, optional
        Called with the number of columns before any is computed, to refuse too many.

    Attributes
    ----------
    names : tuple of str
        The columns' names: any ``"Intercept"``, then in written order. ``eta`` has no column.
    matrix : numpy.ndarray
        Read-only, with a row for each row of the axis; NaN where an input is missing.
    offset : numpy.ndarray or None
        The sum of the ``offset()`` terms.
    has_eta : bool
    lags : dict of str to tuple of int
        Every lag at which each column is read, offsets included; 0 is the current row.
    term_of : tuple of str
        For each column, the term as it was written, such as ``"lag(y, [1, 2])"``.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        text: str,
        table: Table,
        allow_eta: bool = False,
        check_width: Callable[[int], None] | None = None,
    ) -> None:
        left, right = split_formula(text)
        if left is not None:
            raise FormulaError(f"The formula {text!r} must have nothing to the left of ~.")
        binder = Binder(table, allow_eta)
        self.has_eta = False
        self._offsets: list[Node] = []
        ordinary = [term for term in parse_terms(right) if not self._set_aside(term, binder)]
        self._blocks: list[Block] = []
        names: list[str] = []
        term_of: list[str] = []
        for term, block in _code(ordinary, binder):
            width = math.prod(len(node.suffixes) or 1 for _, node in block)
            syntax.check_width(len(names) + width, "The formula")
            self._blocks.append(block)
            names += _column_names(block)
            term_of += [term.written] * width
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise FormulaError(f"Two columns would be named {twice!r}. Rename the data's column.")
        self.names, self.term_of = tuple(names), tuple(term_of)
        self.lags = merge_lags([*(x for block in self._blocks for _, x in block), *self._offsets])
        if check_width is not None:
            check_width(len(names))
        self.matrix, self.offset = self.at(binder.source, binder.rows)
        self.matrix.flags.writeable = False

    def __repr__(self) -> str:
        return f"Terms({', '.join([*self.names, *(['eta'] if self.has_eta else [])])})"

    def _set_aside(self, term: Term, binder: Binder) -> bool:
        """Record the term and return True if it is an offset or eta, which have no column."""
        match term.factors:
            case (ast.Call(ast.Name("offset")) as call,):
                self._offsets.append(binder.number(syntax.arguments(call)["x"]))
                return True
            case (ast.Name("eta"),) if binder.allow_eta:
                if "eta" in binder.table.columns:
                    raise FormulaError(
                        "eta is ambiguous: it stands for the mean's linear predictor, but the data "
                        "also have a column of that name. Rename the column."
                    )
                self.has_eta = True
                return True
        return False

    @np.errstate(all="ignore")
    def at(self, source: Source, rows: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
        """Evaluate on other values, with the means, knots and levels learnt from the table.

        Parameters
        ----------
        source : Source
        rows : array_like of int
            Axis positions, which may lie past the table's end.

        Returns
        -------
        matrix : numpy.ndarray
            Of shape ``(..., len(rows), len(names))``, with a paths axis if a column that is read
            has one.
        offset : numpy.ndarray or None
            Of shape ``(..., len(rows))``, likewise.
        """
        positions = as_rows(rows)
        products = [_product(block, source, positions) for block in self._blocks]
        shape = np.broadcast_shapes(positions.shape, *{x.shape[:-1] for x in products})
        matrix = np.empty((*shape, len(self.names)))
        start = 0
        for product in products:
            matrix[..., start : start + product.shape[-1]] = product
            start += product.shape[-1]
        offsets = [node.at(source, positions) for node in self._offsets]
        return matrix, sum(offsets[1:], offsets[0]) if offsets else None


def _code(terms: list[Term], binder: Binder) -> list[tuple[Term, Block]]:
    """Bind the terms, and replace their categorical factors with contrasts of full rank."""
    syntax.check_width(len(terms), "The formula")
    bound = [[binder.bind(tree) for tree in term.factors] for term in terms]
    levels: dict[str, list] = {}
    blocks = []
    for term, factors, pieces in zip(terms, bound, full_rank_pieces(bound), strict=True):
        for piece in pieces:
            block: Block = []
            for tree, node in zip(term.factors, factors, strict=True):
                if node.coding is None:
                    block.append((syntax.spell(tree), binder.columns(tree)))
                elif node.name in piece:
                    if node.name not in levels:
                        values = node.at(binder.source, binder.rows)
                        levels[node.name] = learn_levels(node.name, values, node.coding)
                    contrast = Contrast(node, node.coding, levels[node.name], piece[node.name])
                    block.append((syntax.spell(tree), contrast))
            blocks.append((term, block))
    return blocks


def _column_names(block: Block) -> list[str]:
    # As in R and formulaic, the first factor's columns vary fastest.
    choices = [[name + suffix for suffix in node.suffixes or [""]] for name, node in block[::-1]]
    return [":".join(chosen[::-1]) or "Intercept" for chosen in itertools.product(*choices)]


def _product(block: Block, source: Source, rows: np.ndarray) -> np.ndarray:
    if not block:
        return np.ones((len(rows), 1))
    factors = [
        node.at(source, rows) if node.suffixes else node.at(source, rows)[..., None]
        for _, node in block
    ]
    product = factors[0]
    for factor in factors[1:]:
        outer = factor[..., :, None] * product[..., None, :]
        product = outer.reshape(*outer.shape[:-2], outer.shape[-2] * outer.shape[-1])
    if len(block) > 1 and source.checked:
        inputs = {name: x[..., 0] for (name, _), x in zip(block, factors, strict=True)}
        source.check(":".join(inputs), product.sum(axis=-1), inputs, rows)
    return product
