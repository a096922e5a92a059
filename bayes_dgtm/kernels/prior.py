"""The prior, on the unconstrained scale on which coefficients are searched and sampled."""

import math

from bayes_dgtm.kernels.structures import PriorArrays
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import call_address, kernel, routine

#: Rows of the space that `log_prior` fills: the coefficients; their derivatives by the free
#: values; the derivative of the log Jacobian; and each log density with its derivative.
VALUES, SLOPE, BEND, DENSITIES, SCORES, _SPARE = range(6)
PRIOR_ROWS = 7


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
    for kind in range(len(prior.addresses)):
        arguments = len(free), out[VALUES], prior.parameters[kind], out[_SPARE]
        call_address(prior.addresses[kind], arguments)
        for k in range(len(free)):
            if prior.custom[k] == kind:
                out[DENSITIES, k] = out[_SPARE, k] + math.log(abs(out[SLOPE, k]))
                out[SCORES, k] = out[_SPARE + 1, k] * out[SLOPE, k] + out[BEND, k]
    total = prior.constant
    for k in range(len(free)):
        if prior.custom[k] < 0:
            out[SCORES, k] = prior.precision[k] * (prior.mean[k] - free[k])
            out[DENSITIES, k] = 0.5 * out[SCORES, k] * (free[k] - prior.mean[k])
        total += out[DENSITIES, k]
    return total if total < math.inf else -math.inf
