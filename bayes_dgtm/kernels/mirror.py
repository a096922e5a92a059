"""The near symmetry that eta gives the likelihood.

Turning the mean's slopes and λ to the other sign, and mending the intercepts, leaves the
dispersion as it was. Where the slopes are weak, both signs fit, and no path joins them.
"""

import numpy as np

from bayes_dgtm.kernels.rows import dot, total_of
from bayes_dgtm.kernels.structures import (
    CHANNEL,
    COEFFICIENT,
    CURVE_PARAMETER,
    ETA_TERM,
    KIND,
    SUBMODEL,
    Mirrors,
    Problem,
    Tracks,
)
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import kernel


@kernel
def reflect(
    problem: Problem, tracks: Tracks, mirrors: Mirrors, mirror: int, split: Array, free: Array
) -> Array:
    """Return the coefficients' image. At one split the map is its own inverse and keeps volume."""
    size, turned = len(free), mirrors.turned[mirror]
    before, part, after, out = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for k in range(size):
        before[k] = dot(mirrors.to_reported[k], free, size)
        part[k] = before[k] if turned[k] else 0.0
        after[k] = before[k] - 2.0 * part[k]
    for regime in range(len(mirrors.regimes)):
        owner, state, segment, level, dispersion_level = mirrors.regimes[regime]
        if owner != mirror:
            continue
        start = split[segment] if segment else 0
        stop = split[segment + 1] if segment + 1 < len(split) else tracks.order.shape[1]
        slope = average = 0.0
        for term in problem.terms[state, : problem.widths[state]]:
            if term[KIND] == ETA_TERM:
                slope = before[term[COEFFICIENT]]
            elif level >= 0 and term[SUBMODEL] == 0 and term[KIND] != CURVE_PARAMETER:
                column = problem.data[tracks.ordering[split[0]], term[CHANNEL], start:]
                weight = dot(mirrors.to_centred[term[COEFFICIENT]], part, size)
                average += weight * total_of(column, stop - start) / (stop - start)
        if level >= 0:  # η turns about its average in the regime
            after[level] += 2.0 * average
        if dispersion_level >= 0:
            after[dispersion_level] += 2.0 * slope * average
        for k in range(size):
            if mirrors.partners[regime, k] >= 0:
                after[mirrors.partners[regime, k]] += 2.0 * slope * before[k]
    for k in range(size):
        out[k] = dot(mirrors.to_centred[k], after, size)
    return out
