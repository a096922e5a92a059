"""The prior, on the unconstrained scale on which coefficients are searched and sampled."""

import math

import numpy as np

from bayes_dgtm.kernels.linalg import copy
from bayes_dgtm.kernels.structures import PriorArrays
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import call_address, kernel, routine, section

#: Rows of the space that `log_prior` fills: the coefficients; their derivatives by the free
#: values; the derivative of the log Jacobian; and each log density with its derivative.
VALUES, SLOPE, BEND, DENSITIES, SCORES, _SPARE = range(6)
PRIOR_ROWS = 7
MAX_PARAMETERS = 6  # of a block's distribution


@kernel
def unconstrain(prior: PriorArrays, values: Array, free: Array) -> bool:
    """Fill in the free values that stand for coefficients; return whether all are within limits."""
    for k in range(len(values)):
        above, below = values[k] - prior.lower[k], prior.upper[k] - values[k]
        if not (above > 0.0 and below > 0.0):
            return False
        free[k] = values[k]
        if above < math.inf:
            free[k] = math.log(above / below if below < math.inf else above)
        elif below < math.inf:
            free[k] = math.log(below)
    return True


@routine
def log_prior(prior: PriorArrays, free: Array, out: Array) -> float:
    """Return the log prior density of unconstrained values, filling in the rows of ``out``.

    The transforms are those of PyMC's ``Interval``.
    """
    for k in range(len(free)):
        lower, upper = prior.lower[k], prior.upper[k]
        value, slope, bend = free[k], 1.0, 0.0
        if lower > -math.inf and upper < math.inf:
            below, above = 1.0 / (1.0 + math.exp(-value)), 1.0 / (1.0 + math.exp(value))
            value, slope = above * lower + below * upper, (upper - lower) * below * above
            bend = above - below
        elif lower > -math.inf or upper < math.inf:
            slope, bend = math.exp(value) * (1.0 if lower > -math.inf else -1.0), 1.0
            value = (lower if lower > -math.inf else upper) + slope
        out[VALUES, k], out[SLOPE, k], out[BEND, k] = value, slope, bend
    _log_densities(prior, out)
    total = 0.0
    for k in range(len(free)):
        if out[SLOPE, k] != 1.0 or out[BEND, k]:
            out[DENSITIES, k] += math.log(abs(out[SLOPE, k]))
            out[SCORES, k] = out[SCORES, k] * out[SLOPE, k] + out[BEND, k]
        total += out[DENSITIES, k]
    return total if total < math.inf else -math.inf


@section
def prior_weight(prior: PriorArrays, k: int, value: float) -> float:
    """Return the precision of the normal that pulls on a coefficient as its prior does."""
    square = prior.precision[k] * (value - prior.mean[k]) ** 2
    return prior.precision[k] * (1.0 + prior.tail[k]) / (1.0 + prior.tail[k] * square)


@routine
def _log_densities(prior: PriorArrays, out: Array) -> None:
    """From the row of coefficients, fill in each one's log density and its derivative."""
    values = out[VALUES]
    for k in range(len(values)):
        distance, tail = values[k] - prior.mean[k], prior.tail[k]
        square = prior.precision[k] * distance * distance
        out[SCORES, k] = -prior_weight(prior, k, values[k]) * distance
        misfit = (1.0 + 1.0 / tail) * math.log(1.0 + tail * square) if tail else square
        out[DENSITIES, k] = prior.constant[k] - 0.5 * misfit
    for block in range(len(prior.addresses)):
        call_address(
            prior.addresses[block], (len(values), values, prior.parameters[block], out[_SPARE])
        )
        for k in range(len(values)):
            if prior.custom[k] == block:
                out[DENSITIES, k], out[SCORES, k] = out[_SPARE, k], out[_SPARE + 1, k]


@kernel
def log_densities(prior: PriorArrays, values: Array) -> Array:
    """Return the log densities of centred coefficients by (draw, coefficient), and the derivatives."""
    found, out = np.empty((2, *values.shape)), np.zeros((PRIOR_ROWS, values.shape[1]))
    for draw in range(len(values)):
        copy(values[draw], out[VALUES])
        _log_densities(prior, out)
        copy(out[DENSITIES], found[0, draw])
        copy(out[SCORES], found[1, draw])
    return found


def flat_prior(size: int) -> PriorArrays:
    """Return no prior at all, for maximum likelihood."""
    zeros, infinite = np.zeros((4, size)), np.full(size, math.inf)
    no_blocks = np.full(size, -1), np.zeros(0, int), np.zeros((0, MAX_PARAMETERS, size))
    return PriorArrays._make([*zeros, *no_blocks, -infinite, infinite])
