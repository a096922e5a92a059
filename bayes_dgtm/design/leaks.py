"""Threshold variables that are the response under another name."""

import numpy as np

from bayes_dgtm.design.delays import is_clock
from bayes_dgtm.design.rows import Sample
from bayes_dgtm.errors import ModelError
from bayes_dgtm.utils import Array

# Steps in one direction, for each turn, that no two separate measurements would take together.
_RUN = 10
# The gap between two clusters makes the rows around it this much sparser than their neighbours.
_VALLEY, _REPEATS = 1.8, 5


def check_delay_zero(sample: Sample) -> None:
    """Refuse delay 0 if it would let each row choose its regime from its own response."""
    response, threshold, means = sample.response, sample.threshold, sample.terms["mean"]
    if threshold is None or len(means) == 1 or 0 not in sample.delays or is_clock(threshold):
        return
    # A precise experiment ranks its responses as it does a regressor.
    regressors = {name for terms in means for name, lags in terms.lags.items() if 0 in lags}
    if regressors >= {name for name, lags in threshold.lags.items() if 0 in lags}:
        return
    column = sample.table.values(response.column) if response.column else response.values
    for values in (response.values, column) if column.dtype != object else (response.values,):
        known = ~np.isnan(values + threshold.values)
        if _restates(values[known], threshold.values[known]):
            raise ModelError(
                f"The threshold variable {threshold.name} and the response {response.name} are exact "
                "functions one of the other, so at delay 0 each row would choose its own regime. Use "
                "a `delay` from 1 up, or another `threshold`."
            )


def _restates(y: Array, tau: Array) -> bool:
    """Tell whether either follows from the other."""
    forward, backward = _course(y, tau), _course(tau, y)
    for own in (forward, backward):
        if own is not None and len(own) >= _RUN * (1 + np.count_nonzero(np.diff(own))):
            return True
    if forward is None or not 0 < len(forward) < len(y) / 2 - _RUN:
        return False
    # With few distinct values the repeats tell: each always meets the same partner.
    return backward is not None or (len(forward) < _RUN and _is_cut_from(y, tau))


def _is_cut_from(y: Array, flag: Array) -> bool:
    """Tell whether a flag changes in the midst of the responses, and not between two clusters."""
    order = np.argsort(y)
    y, steps = y[order], np.flatnonzero(np.diff(flag[order])) + 1
    for step in steps[(steps >= 3 * _RUN) & (steps <= len(y) - 3 * _RUN)]:
        below, around, above = np.diff(y[step + _RUN * np.array([-3, -1, 1, 3]) - [0, 0, 1, 1]])
        repeated = y[step - _REPEATS] == y[step - 1] and y[step] == y[step + _REPEATS - 1]
        if repeated or around < _VALLEY * (below + above) / 2:
            return True
    return False


def _course(x: Array, y: Array) -> Array | None:
    """Return the direction of each change in y as x rises, or None if one x has several y."""
    order = np.argsort(x)
    along, steps = np.diff(x[order]), np.diff(y[order])
    changes = np.abs(steps) > 1e-12 * np.abs(y[order][1:])
    return None if (changes & (along == 0)).any() else np.sign(steps[changes])
