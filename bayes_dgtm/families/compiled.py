"""Compile a family's scalar formulas into one C function over a block of rows."""

from functools import cache
from typing import Any

import numba
from numba import types

from bayes_dgtm.errors import ModelError
from bayes_dgtm.families.base import Family
from bayes_dgtm.utils.jit import OPTIONS, inlined, on_stack, stamped

#: Rows are worked on in blocks that stay in the first-level cache.
BLOCK = 256
#: What a call writes to the three rows of its output: the log density; that and the two
#: scores; or the two expected informations, in the places of the scores.
DENSITY, SCORES, INFORMATION = range(3)

_LANES, _OUTPUT = 8, 3 * BLOCK
_POINTER = types.CPointer(types.float64)
_SIGNATURE = types.void(types.int64, types.int64, types.int64, *[_POINTER] * 7)
compilable = cache(inlined)


@inlined
def _row_size(sizes: Any, table: Any, row: int) -> Any:
    return sizes[row]


@inlined
def _whole_table(sizes: Any, table: Any, row: int) -> Any:
    return table


@cache
def block_function(family: type[Family]) -> Any:
    """Return the family's compiled function; kernels call it by its ``address``."""
    log_density, score, information = (
        compilable(method) for method in (family.log_density, family.score, family.information)
    )

    has_table = family.table is not Family.table
    size = _whole_table if has_table else _row_size

    def evaluate(
        task: int,
        constant: int,
        rows: int,
        y: Any,
        cached: Any,
        sizes: Any,
        table: Any,
        theta: Any,
        zeta: Any,
        results: Any,
    ) -> None:
        # With one dispersion for all rows, the compiler moves its special functions out of the loop.
        common = zeta[0]
        # Look-ups vectorise only if the output is known not to overlap the table.
        out = on_stack(_OUTPUT) if has_table else results
        # Working some rows out twice is quicker than finishing the last few one at a time.
        whole = rows - rows % _LANES if rows > _LANES else rows
        for part in range(1 if whole == rows else 2):
            run = range(rows - _LANES, rows) if part else range(0, whole)
            if task == DENSITY and constant:
                for i in run:
                    out[i] = log_density(y[i], cached[i], size(sizes, table, i), theta[i], common)
            elif task == DENSITY:
                for i in run:
                    out[i] = log_density(y[i], cached[i], size(sizes, table, i), theta[i], zeta[i])
            elif task == SCORES and constant:
                for i in run:
                    row = y[i], cached[i], size(sizes, table, i), theta[i], common
                    out[BLOCK + i], out[2 * BLOCK + i] = score(*row)
                    out[i] = log_density(*row)
            elif task == SCORES:
                for i in run:
                    row = y[i], cached[i], size(sizes, table, i), theta[i], zeta[i]
                    out[BLOCK + i], out[2 * BLOCK + i] = score(*row)
                    out[i] = log_density(*row)
            else:
                for i in run:
                    out[BLOCK + i], out[2 * BLOCK + i] = information(
                        size(sizes, table, i), theta[i], zeta[i]
                    )
        for field in range(task == INFORMATION, 1 if task == DENSITY else 3):
            for i in range(rows if has_table else 0):
                results[field * BLOCK + i] = out[field * BLOCK + i]

    # A user's family can change without our sources changing, so it is not cached on disk.
    built_in = family.__module__.startswith("bayes_dgtm.")
    try:
        return numba.cfunc(_SIGNATURE, cache=built_in, **OPTIONS)(
            stamped(evaluate, family.__name__)
        )
    except numba.core.errors.NumbaError as error:
        raise ModelError(
            f"numba cannot compile the family {family.__name__}. Its log_density, score and "
            "information must be static methods that use only `math` and arithmetic on numbers."
        ) from error
