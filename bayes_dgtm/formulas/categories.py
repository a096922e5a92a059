"""Categorical factors: their levels, their contrasts, and full-rank coding in interactions."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.missing import declared
from bayes_dgtm.data.table import Table
from bayes_dgtm.data.time_axis import format_time
from bayes_dgtm.errors import DataError, FormulaError
from bayes_dgtm.formulas.nodes import Coding, Node
from bayes_dgtm.formulas.source import Source
from bayes_dgtm.formulas.syntax import MAX_COLUMNS, check_width

CONTRASTS = ("treatment", "sum", "helmert", "diff", "poly")

# Text that is all whole numbers, with no more levels than this, is taken for codes.
_MOST_CODES = 12
_MOSTLY = 0.6


def check_labels(table: Table, column: str) -> None:
    """Refuse text that was meant as numbers, or one label typed in two ways, as categories."""
    codes, labels = pd.factorize(table.values(column))
    as_it_is = declared(table.reading.missing, column) == []
    if not as_it_is:
        _check_spellings(column, labels)
    numbers = np.asarray(pd.to_numeric(labels, errors="coerce"), dtype=float)
    rows = np.flatnonzero(codes >= 0)
    strays = rows[np.isnan(numbers)[codes[rows]]]
    # A word or a limit may well fill most rows, beside more numbers than there could be codes.
    if len(strays) > (1 - _MOSTLY) * len(rows) and (as_it_is or not _mostly_numbers(numbers)):
        return
    if len(strays):
        word = labels[codes[strays[0]]]
        problem = f"has the text {word!r} at {table.label(strays[0])}"
        remedy = (
            f"If it stands for a missing value, set missing=[{word!r}] (--missing); else correct it"
        )
        if re.fullmatch(r"[<>≤≥]=?\s*[-\d.,]+", word):
            raise DataError(
                f"Column {column!r} {problem}, which looks censored at a limit of detection. "
                "Censored values cannot be modelled, and dropping them biases the fit. Replace "
                "them with numbers if they are few."
            )
    elif len(labels) > _MOST_CODES or (numbers % 1).any():
        problem, remedy = "is stored as text", "Convert it with pandas.to_numeric"
    else:
        return
    raise DataError(
        f"Column {column!r} looks numeric, but {problem}. {remedy}, or wrap the column in C(...) "
        "to use it as categories."
    )


def _check_spellings(column: str, labels: np.ndarray) -> None:
    seen: dict[str, str] = {}
    for label in labels[:MAX_COLUMNS]:
        word = unicodedata.normalize("NFKC", label).casefold().strip().rstrip(".")
        # In codes such as Aa and AA, case does matter.
        if len(word) > 2 and seen.setdefault(word, label) != label:
            raise DataError(
                f"Column {column!r} has both {seen[word]!r} and {label!r}. Spell them alike, or "
                "wrap the column in C(...) if they are different categories."
            )


def _mostly_numbers(labels: np.ndarray) -> bool:
    count = int(np.count_nonzero(~np.isnan(labels)))
    return count > max(_MOST_CODES, _MOSTLY * len(labels))


def _plain(level: Any) -> Any:
    level = level.item() if isinstance(level, np.generic) else level
    return int(level) if isinstance(level, float) and level.is_integer() else level


def learn_levels(name: str, values: np.ndarray, coding: Coding) -> list:
    """Return the levels that occur, in their declared order or else sorted."""
    found = pd.factorize(values)[1]
    if len(found) > MAX_COLUMNS:
        raise FormulaError(
            f"{name} has {len(found):,} categories; the limit is {MAX_COLUMNS} columns."
        )
    seen = [_plain(level) for level in found]
    levels = sorted(seen) if coding.order is None else [x for x in coding.order if x in seen]
    if len(levels) < 2:
        raise DataError(f"{name} needs at least two categories, but has {levels}. Leave it out.")
    if coding.reference is not None and coding.reference not in levels:
        raise FormulaError(
            f"The reference level {coding.reference!r} of {name} is not among its levels, {levels}."
        )
    return [_plain(level) for level in levels]


class Contrast(Node):
    """A categorical node's columns: one for each level, or one fewer if `reduced`."""

    kind = "basis"

    def __init__(self, inner: Node, coding: Coding, levels: list, reduced: bool) -> None:
        from formulaic.transforms.contrasts import ContrastsRegistry

        super().__init__(inner.name, inner)
        self.levels = pd.Index(levels, tupleize_cols=False)
        options = {} if coding.reference is None else {"base": coding.reference}
        contrasts = getattr(ContrastsRegistry, coding.contrasts)(**options)
        matrix = np.asarray(contrasts.get_coding_matrix(levels, reduced_rank=reduced), dtype=float)
        # A missing value has the code -1, which picks this last row.
        self.matrix = np.vstack([matrix, np.full(matrix.shape[1], np.nan)])
        pattern = contrasts.get_factor_format(levels, reduced_rank=reduced)
        fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
        self.suffixes = tuple(pattern.format(name="", field=field) for field in fields)

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Look up each value's row of the coding matrix."""
        values = self.inputs[0].at(source, rows)
        codes = self.levels.get_indexer(values.ravel())
        unknown = np.flatnonzero(codes < 0)
        odd = values.ravel()[unknown]
        unseen = unknown[np.isfinite(odd) if odd.dtype.kind == "f" else ~pd.isna(odd)]
        if len(unseen):
            row = rows[unseen[0] % len(rows)]
            time = format_time(source.time[row]) if 0 <= row < len(source.time) else f"row {row}"
            raise DataError(
                f"{self.name} is {_plain(values.ravel()[unseen[0]])!r} at {time}, which is not "
                f"among the levels that the model knows, {self.levels.tolist()}."
            )
        return self.matrix[codes.reshape(values.shape)]


def full_rank_pieces(terms: Sequence[Sequence[Node]]) -> list[list[dict[str, bool]]]:
    """Decide how each term codes its categorical factors, so that no column is redundant.

    A term spans the interaction of the contrasts of every subset of its categorical factors. It
    keeps the subsets that no simpler term with the same numeric factors has taken. Two subsets
    that differ in one factor then merge into one piece, with all of that factor's levels.

    Returns
    -------
    list
        For each term, its pieces; each maps the factors that it includes to whether they are
        reduced to contrasts.
    """
    taken: set[tuple[frozenset, frozenset]] = set()
    pieces: list[list[dict[str, bool]]] = [[] for _ in terms]
    for position in sorted(range(len(terms)), key=lambda i: len(terms[i])):
        numeric = frozenset(node.name for node in terms[position] if node.coding is None)
        categorical = [node.name for node in terms[position] if node.coding is not None]
        check_width(2 ** len(categorical), f"The interaction {':'.join(categorical)}")
        for size in range(len(categorical) + 1):
            for subset in itertools.combinations(categorical, size):
                if (numeric, frozenset(subset)) not in taken:
                    taken.add((numeric, frozenset(subset)))
                    _merge(pieces[position], dict.fromkeys(subset, True))
    return pieces


def _merge(pieces: list[dict[str, bool]], new: dict[str, bool]) -> None:
    for smaller in pieces:
        extra = [name for name in new if name not in smaller]
        if len(extra) == 1 and new[extra[0]] and smaller.items() <= new.items():
            pieces.remove(smaller)
            return _merge(pieces, new | {extra[0]: False})
    return pieces.append(new)
