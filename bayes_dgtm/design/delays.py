"""Which delays to consider, so that no row chooses its own regime."""

import numpy as np

from bayes_dgtm.data.table import Table
from bayes_dgtm.design.specification import MAX_DELAYS, Specification
from bayes_dgtm.errors import ModelError
from bayes_dgtm.formulas import Expression
from bayes_dgtm.formulas.algebra import longest_written_lag, parse_terms
from bayes_dgtm.utils import Array

# Steps in one direction, for each turn, that no two separate measurements would take together.
_RUN = 10


def longest_lag_written(spec: Specification) -> int:
    """Return the longest `lag` in any formula."""
    sides = {side for name, *_ in spec.full_family.submodels for side in spec.sides(name)}
    return max(map(longest_written_lag, sides))


def is_clock(threshold: Expression) -> bool:
    """Tell whether τ only rises or only falls, so that every delay gives the same splits."""
    steps = np.diff(threshold.values[~np.isnan(threshold.values)])
    return bool((steps > 0).all() or (steps < 0).all())


def default_delays(
    spec: Specification, table: Table, response: Expression, threshold: Expression
) -> tuple[int, ...]:
    """Return the delays up to the longest lag, without 0 if it could show a row its own value."""
    longest, first = longest_lag_written(spec), int(response.column in threshold.lags)
    if is_clock(threshold):
        return (first,)
    if any(0 in lags for lags in threshold.lags.values()):
        first = int(first or longest > 0 or _restates(spec, table, response, threshold))
    if longest - first >= MAX_DELAYS:
        raise ModelError(
            f"By default the delay runs to the longest lag, {longest}, but the limit is "
            f"{MAX_DELAYS} delays. List the plausible ones in `delay`."
        )
    return tuple(range(first, max(longest, first) + 1))


def check_delay_zero(
    spec: Specification, table: Table, response: Expression, threshold: Expression | None
) -> None:
    """Refuse delay 0 for a threshold variable that is the response under another name."""
    if threshold is None or spec.regimes == 1 or 0 not in (spec.delay or ()):
        return
    if not is_clock(threshold) and _restates(spec, table, response, threshold):
        raise ModelError(
            f"The threshold variable {threshold.name} and the response {response.name} are exact "
            "functions one of the other, so at delay 0 each row would choose its own regime. Use "
            "delays from 1 up, or another `threshold`."
        )


def _restates(
    spec: Specification, table: Table, response: Expression, threshold: Expression
) -> bool:
    """Tell whether the threshold variable follows from the response or its column, or they from it."""
    # A precise experiment ranks its responses as it does a regressor.
    if any(
        term.written == threshold.name for side in spec.sides("mean") for term in parse_terms(side)
    ):
        return False
    column = table.values(response.column) if response.column else response.values
    for values in (response.values, column) if column.dtype != object else (response.values,):
        known = ~np.isnan(values + threshold.values)
        pair = values[known], threshold.values[known]
        courses = _course(*pair), _course(*pair[::-1])
        if any(
            own is not None and len(own) >= _RUN * (1 + np.count_nonzero(np.diff(own)))
            for own in courses
        ):
            return True
        # With few distinct values, the repeats tell: each value always meets the same partner.
        if (
            courses[0] is not None
            and courses[1] is not None
            and 0 < len(courses[0]) < known.sum() / 2 - _RUN
        ):
            return True
    return False


def _course(x: Array, y: Array) -> Array | None:
    """Return the direction of each change in y as x rises, or None if one x has several y."""
    order = np.argsort(x)
    along, steps = np.diff(x[order]), np.diff(y[order])
    changes = np.abs(steps) > 1e-12 * np.abs(y[order][1:])
    return None if (changes & (along == 0)).any() else np.sign(steps[changes])
