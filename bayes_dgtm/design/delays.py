"""Which delays to consider, so that no row chooses its own regime."""

import numpy as np

from bayes_dgtm.design.specification import MAX_DELAYS, Specification
from bayes_dgtm.errors import ModelError
from bayes_dgtm.formulas import Expression
from bayes_dgtm.formulas.algebra import longest_written_lag


def longest_lag_written(spec: Specification) -> int:
    """Return the longest `lag` in any formula."""
    sides = {side for name, *_ in spec.full_family.submodels for side in spec.sides(name)}
    return max(map(longest_written_lag, sides))


def is_clock(threshold: Expression) -> bool:
    """Tell whether τ only rises or only falls, so that every delay gives the same splits."""
    steps = np.diff(threshold.values[~np.isnan(threshold.values)])
    return bool((steps > 0).all() or (steps < 0).all())


def default_delays(
    spec: Specification, response: Expression, threshold: Expression
) -> tuple[int, ...]:
    """Return the delays up to the longest lag, without 0 if it could show a row its own value."""
    longest, first = longest_lag_written(spec), int(response.column in threshold.lags)
    if is_clock(threshold):
        return (first,)
    if any(0 in lags for lags in threshold.lags.values()):
        first = int(first or longest > 0)
    if longest - first >= MAX_DELAYS:
        raise ModelError(
            f"By default the delay runs to the longest lag, {longest}, but the limit is "
            f"{MAX_DELAYS} delays. List the plausible ones in `delay`."
        )
    return tuple(range(first, max(longest, first) + 1))
