"""Compile a family's tail probability into a C function that amends a block's censored rows."""

import math
from functools import cache
from typing import Any

from bayes_dgtm.families.base import Family
from bayes_dgtm.families.compiled import (
    BLOCK,
    INFORMATION,
    MAX_SUBMODELS,
    SCORES,
    as_c_function,
    compilable,
    size_reader,
)
from bayes_dgtm.utils.jit import called, load, on_stack, store

_STEP = 1e-4  # of the central differences; for θ, in standard deviations
_called = cache(called)


def states_own(family: type[Family], method: str) -> bool:
    """Return whether a family has a method that was not written for another density."""
    owner = next(kind for kind in family.__mro__ if {method, "log_density"} & vars(kind).keys())
    return method in vars(owner)


@cache
def tail_function(family: type[Family], submodels: int) -> Any:
    """Return the function. It leaves the expected information as that of uncensored rows."""
    log_tail, information = _called(family.log_tail), compilable(family.information)
    closed = states_own(family, "tail_score")
    tail_score, size = compilable(family.tail_score if closed else _no_score), size_reader(family)
    lowest, discrete = family.support.lower, family.support.discrete
    widest = math.inf if family.default_link == "identity" else 1.0
    others, moving = submodels - 1, submodels if family.has_dispersion else 1

    def amend(
        task: int, constant: int, rows: int, y: Any, cached: Any, sizes: Any, sides: Any,
        table: Any, theta: Any, rest: Any, out: Any,
    ) -> None:  # fmt: skip
        if task == INFORMATION:
            return
        point = on_stack(MAX_SUBMODELS)
        for i in range(rows):
            if sides[i] == 0.0:
                continue
            upper, density, own = sides[i] > 0.0, out[i], size(sizes, table, i)
            given = (y[i] - 1.0 if upper and discrete else y[i]), upper, own
            predictors = (theta[i], *load(rest, i, BLOCK, others))
            certain = upper and y[i] <= lowest
            out[i] = 0.0 if certain else log_tail(*(given + predictors))
            if task != SCORES:
                continue
            if certain:
                for k in range(submodels):
                    out[(k + 1) * BLOCK + i] = 0.0
                continue
            hazard = sides[i] * math.exp(density - out[i])
            known = tail_score(*((y[i], hazard, own) + predictors))  # noqa: RUF005
            store(out, BLOCK + i, BLOCK, known)
            store(point, 0, 1, predictors)
            for k in range(len(known) * closed, moving):
                centre, step, change = point[k], _STEP, 0.0
                if k == 0:
                    step *= min(information(own, *predictors)[0] ** -0.5, widest)
                for sign in range(-1, 2, 2):
                    point[k] = centre + sign * step
                    change += sign * log_tail(*(given + load(point, 0, 1, submodels)))
                point[k] = centre
                out[(k + 1) * BLOCK + i] = change / ((centre + step) - (centre - step))

    return as_c_function(amend, family)


def _no_score(*_: Any) -> tuple:
    return (0.0,)
