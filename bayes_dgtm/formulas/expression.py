"""One numeric column of a model: its response, threshold variable or number of trials."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import FormulaError
from bayes_dgtm.formulas import syntax
from bayes_dgtm.formulas.binder import Binder
from bayes_dgtm.formulas.functions import INVERSES
from bayes_dgtm.formulas.nodes import Apply, Column, Constant, DecimalYear, Lag, Node
from bayes_dgtm.formulas.source import Source, as_rows


class Expression:
    """An expression that gives one number for each row.

    Parameters
    ----------
    text : str
        A column, or any arithmetic and formula functions of columns.
    table : Table

    Attributes
    ----------
    name : str
        The canonical spelling.
    values : numpy.ndarray
        Read-only floats over the whole axis, NaN where an input is missing.
    lags : dict of str to tuple of int
        Every lag at which each column is read; 0 is the current row.
    column : str or None
        The first column read at lag 0, which a response is taken to model.
    dated : bool
        Whether the text names the table's dates, whose values are then decimal years.
    """

    @np.errstate(all="ignore")
    def __init__(self, text: str, table: Table) -> None:
        stripped = syntax.check_text(text)
        # A column's whole name needs no backquotes here.
        tree = syntax.parse(
            syntax.quote(text) if text in (*table.columns, table.time.name) else stripped
        )
        trees = syntax.expand_lags(tree)
        if len(trees) > 1:
            raise FormulaError(f"{stripped} gives several columns where one is needed.")
        binder = Binder(table)
        self.dated = table.names_dates(stripped.strip("`"))
        self._node = DecimalYear(stripped) if self.dated else binder.number(trees[0])
        self._table = table
        self.name = syntax.spell(trees[0])
        self.lags = dict(self._node.lags)
        self.column = next((column for column, lags in self.lags.items() if lags[0] == 0), None)
        self.values = self._node.at(binder.source, binder.rows)
        self.values.flags.writeable = False

    def __repr__(self) -> str:
        return f"Expression({self.name!r})"

    @cached_property
    def is_integer(self) -> bool:
        """Whether all present values are whole numbers."""
        return not (np.abs(self.values - np.rint(self.values)) > 0).any()

    @property
    def invertible(self) -> bool:
        """Whether `column` can be recovered from the expression's values."""
        return self._chain is not None

    @np.errstate(all="ignore")
    def at(self, source: Source, rows: ArrayLike) -> np.ndarray:
        """Evaluate on other values, with the state learnt from the table.

        Parameters
        ----------
        source : Source
        rows : array_like of int
            Axis positions, which may lie past the table's end.

        Returns
        -------
        numpy.ndarray
            Of shape ``(..., len(rows))``, with a paths axis if a column that is read has one.
        """
        return self._node.at(source, as_rows(rows))

    @np.errstate(all="ignore")
    def invert(self, values: ArrayLike, source: Source, rows: ArrayLike) -> np.ndarray:
        """Recover `column` from values of the expression.

        Parameters
        ----------
        values : array_like
            Of shape ``(..., len(rows))``. One that the expression cannot take, such as a negative
            ``sqrt(y)``, is moved to the nearest that it can.
        source : Source
            Supplies other columns and earlier values, so undo a ``diff`` one row at a time.
        rows : array_like of int

        Returns
        -------
        numpy.ndarray
        """
        result, positions = np.asarray(values, dtype=float), as_rows(rows)
        for node, position in self._required_chain():
            others = [x.at(source, positions) for i, x in enumerate(node.inputs) if i != position]
            result = INVERSES[node.function, position].solve(result, *others)
        return result

    @np.errstate(all="ignore")
    def log_jacobian(self, source: Source | None = None, rows: ArrayLike = ()) -> np.ndarray:
        """Return log |d expression / d column|, by default over the axis; NaN where missing."""
        rows = np.arange(len(self._table)) if source is None else as_rows(rows)
        source = source or Source.of(self._table)
        total = np.where(np.isnan(self.at(source, rows)), np.nan, 0.0)
        for node, position in self._required_chain():
            inputs = [inner.at(source, rows) for inner in node.inputs]
            slope = INVERSES[node.function, position].slope(inputs.pop(position), *inputs)
            total += np.log(np.abs(slope))
        return total

    def _required_chain(self) -> list[tuple[Apply, int]]:
        if self._chain is None:
            raise FormulaError(
                f"{self.name} is not a one-to-one function of {self.column or 'a column'}, so it "
                "cannot be put back on that scale. Add it to the data as a column of its own."
            )
        return self._chain

    @cached_property
    def _chain(self) -> list[tuple[Apply, int]] | None:
        """The functions between the expression and `column`, with the argument that leads on."""
        node, chain = self._node, []
        while not isinstance(node, Column):
            if isinstance(node, Lag) and node.lag == 0:
                node = node.inputs[0]
                continue
            leads = [i for i, x in enumerate(node.inputs) if 0 in x.lags.get(self.column or "", ())]
            if not isinstance(node, Apply) or len(leads) != 1 or not self._undoes(node, leads[0]):
                return None
            chain.append((node, leads[0]))
            node = node.inputs[leads[0]]
        return chain

    @np.errstate(all="ignore")
    def _undoes(self, node: Apply, position: int) -> bool:
        if (node.function, position) not in INVERSES:
            return False
        if node.function not in ("power", "Mult", "Div"):
            return True
        other = node.inputs[1 - position]
        if node.function != "power":
            return not (self._over_axis(other) == 0).any()
        if not isinstance(other, Constant) or other.value == 0:
            return False
        if position == 1:
            return float(other.value) > 0 and other.value != 1
        return float(other.value) % 2 == 1 or not (self._over_axis(node.inputs[0]) < 0).any()

    def _over_axis(self, node: Node) -> np.ndarray:
        return node.at(Source.of(self._table), np.arange(len(self._table)))
