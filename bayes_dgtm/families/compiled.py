"""Compile a family's scalar formulas into one C function over a block of rows."""

from functools import cache
from typing import Any

import numba
from numba import types

from bayes_dgtm.errors import ModelError
from bayes_dgtm.families.base import Family
from bayes_dgtm.utils.jit import CACHE, OPTIONS, inlined, load, on_stack, stamped, store

#: Rows are worked on in blocks that stay in the first-level cache.
BLOCK = 256
#: What a call writes to the rows of its output: the log density; that and the scores; or the
#: expected information.
DENSITY, SCORES, INFORMATION = range(3)
MAX_SUBMODELS = 5
MAX_PAIRS = MAX_SUBMODELS * (MAX_SUBMODELS + 1) // 2
_LANES, _OUTPUT = 8, MAX_PAIRS * BLOCK
_POINTER = types.CPointer(types.float64)
SIGNATURE = types.void(types.int64, types.int64, types.int64, *[_POINTER] * 8)
compilable = cache(inlined)


@inlined
def _row_size(sizes: Any, table: Any, row: int) -> Any:
    return sizes[row]


@inlined
def _whole_table(sizes: Any, table: Any, row: int) -> Any:
    return table


def size_reader(family: type[Family]) -> Any:
    """Return the compiled function that gives a row's ``size``."""
    return _row_size if family.table is Family.table else _whole_table


@inlined
def _shapes_are_constant(rest: Any, others: int, rows: int) -> bool:
    changes = 0
    for other in range(1, others):
        for i in range(rows):
            changes += rest[other * BLOCK + i] != rest[other * BLOCK]
    return changes == 0


@cache
def block_function(family: type[Family], submodels: int) -> Any:
    """Return the family's compiled function; kernels call it by its ``address``."""
    log_density, score, information = (
        compilable(method) for method in (family.log_density, family.score, family.information)
    )

    has_table, size = family.table is not Family.table, size_reader(family)
    hoists = submodels > 2  # constant shapes leave the loop even if the dispersion varies
    others, pairs = submodels - 1, submodels * (submodels + 1) // 2

    def evaluate(
        task: int, constant: int, rows: int, y: Any, cached: Any, sizes: Any, sides: Any,
        table: Any, theta: Any, rest: Any, results: Any,
    ) -> None:  # fmt: skip
        # With one dispersion for all rows, the compiler moves its special functions out of the loop.
        common = load(rest, 0, BLOCK, others)
        steady = hoists and _shapes_are_constant(rest, others, rows)
        # Look-ups vectorise only if the output is known not to overlap the table.
        out = on_stack(_OUTPUT) if has_table else results
        if task == INFORMATION:  # a family may leave out its covariances
            for i in range(submodels * BLOCK, pairs * BLOCK):
                out[i] = 0.0
        # Working some rows out twice is quicker than finishing the last few one at a time.
        whole = rows - rows % _LANES if rows > _LANES else rows
        for part in range(1 if whole == rows else 2):
            run = range(rows - _LANES, rows) if part else range(0, whole)
            if task == DENSITY and constant:
                for i in run:
                    row = y[i], cached[i], size(sizes, table, i), theta[i]
                    out[i] = log_density(*(row + common))
            elif hoists and task == DENSITY and steady:
                for i in run:
                    start = y[i], cached[i], size(sizes, table, i), theta[i], rest[i]
                    out[i] = log_density(*(start + common[1:]))
            elif task == DENSITY:
                for i in run:
                    row = y[i], cached[i], size(sizes, table, i), theta[i]
                    out[i] = log_density(*(row + load(rest, i, BLOCK, others)))
            elif task == SCORES and constant:
                for i in run:
                    row = y[i], cached[i], size(sizes, table, i), theta[i]
                    found = score(*(row + common))
                    store(out, BLOCK + i, BLOCK, found)
                    out[i] = found[-1] if len(found) > submodels else log_density(*(row + common))
            elif hoists and task == SCORES and steady:
                for i in run:
                    start = y[i], cached[i], size(sizes, table, i), theta[i], rest[i]
                    found = score(*(start + common[1:]))
                    store(out, BLOCK + i, BLOCK, found)
                    out[i] = (
                        found[-1] if len(found) > submodels else log_density(*(start + common[1:]))
                    )
            elif task == SCORES:
                for i in run:
                    row, own = (
                        (y[i], cached[i], size(sizes, table, i), theta[i]),
                        load(rest, i, BLOCK, others),
                    )
                    found = score(*(row + own))
                    store(out, BLOCK + i, BLOCK, found)
                    out[i] = found[-1] if len(found) > submodels else log_density(*(row + own))
            else:
                for i in run:
                    given = size(sizes, table, i), theta[i]
                    store(out, i, BLOCK, information(*(given + load(rest, i, BLOCK, others))))
        if has_table:
            for field in range(
                1 if task == DENSITY else 1 + submodels if task == SCORES else pairs
            ):
                for i in range(rows):
                    results[field * BLOCK + i] = out[field * BLOCK + i]

    return as_c_function(evaluate, family)


def as_c_function(function: Any, family: type[Family]) -> Any:
    """Compile a function of a block of rows that calls a family's formulas."""
    # A user's family can change without our sources changing, so it is not cached on disk.
    built_in = family.__module__.startswith("bayes_dgtm.")
    try:
        return numba.cfunc(SIGNATURE, cache=built_in and CACHE, **OPTIONS)(
            stamped(function, family.__name__)
        )
    except numba.core.errors.NumbaError as error:
        raise ModelError(
            f"numba cannot compile the family {family.__name__}. Its log_density, score and "
            "information must be static methods that use only `math` and arithmetic on numbers."
        ) from error
