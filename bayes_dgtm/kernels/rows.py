"""The likelihood of a run of rows in one state, with its gradient and curvature."""

import math

import numba
import numpy as np

from bayes_dgtm.families.compiled import BLOCK, DENSITY, INFORMATION, SCORES
from bayes_dgtm.families.links import SAME, to_default_scale
from bayes_dgtm.kernels.structures import (
    CACHED,
    CONSTANT_DISPERSION,
    DISPERSION_OFFSET,
    ETA_COEFFICIENT,
    MEAN_OFFSET,
    MEAN_WIDTH,
    SIZE,
    WIDTH,
    Law,
    Problem,
    Y,
)
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import call_address, kernel, routine

#: How much to work out. The last two add the observed or the expected information.
VALUE, GRADIENT, OBSERVED, EXPECTED = range(4)

# Rows of the workspace. The family writes to three consecutive ones.
LOG_DENSITY, BY_ETA, BY_ZETA, _SPARE, _SPARE_ETA, _SPARE_ZETA = range(6)
ETA_ETA, ETA_ZETA, ZETA_ZETA, _ETA, _ZETA, _THETA, _SLOPE, _MOVED, LOWEST_ZETA = range(6, 15)
WORKSPACE = (15, BLOCK)
_STEP = 1e-5  # of the differences that give the observed information, in standard deviations


@numba.njit(_nrt=False, no_cpython_wrapper=True, fastmath={"reassoc", "contract"})
def dot(a: Array, b: Array, count: int) -> float:
    """Return the inner product of the first entries."""
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@numba.njit(_nrt=False, no_cpython_wrapper=True, fastmath={"reassoc"})
def total_of(a: Array, count: int) -> float:
    """Return the sum of the first entries."""
    total = 0.0
    for i in range(count):
        total += a[i]
    return total


@routine
def _add_multiple(target: Array, factor: float, source: Array, count: int) -> None:
    for i in range(count):
        target[i] += factor * source[i]


@routine
def _call_family(
    law: Law, task: int, constant: int, data: Array, start: int, count: int,
    eta: Array, zeta: Array, work: Array, first_row: int,
) -> None:  # fmt: skip
    """Run the family on any link's scale, writing three rows of the workspace."""
    theta, slope = eta, work[_SLOPE]
    if law.conversion != SAME:
        theta = work[_THETA]
        for i in range(count):
            theta[i], slope[i] = to_default_scale(law.conversion, law.power, eta[i])
    y, cached, size = data[Y, start:], data[CACHED, start:], data[SIZE, start:]
    call_address(
        law.address,
        (task, constant, count, y, cached, size, law.table, theta, zeta, work[first_row]),
    )
    if law.conversion != SAME and task != DENSITY:
        for i in range(count):
            work[first_row + 1, i] *= slope[i] if task == SCORES else slope[i] * slope[i]
    for i in range(count if law.barrier else 0):
        if task == INFORMATION:
            work[first_row + 1, i] += law.barrier / (eta[i] * eta[i])
        else:
            work[first_row, i] += law.barrier * math.log(eta[i])
            work[first_row + 1, i] += law.barrier / eta[i]


@routine
def _row_terms(
    law: Law, level: int, constant: int, data: Array, start: int, count: int, work: Array
) -> None:
    """From the predictors in the workspace, fill in each row's density and derivatives."""
    eta, zeta, moved = work[_ETA], work[_ZETA], work[_MOVED]
    task = DENSITY if level == VALUE else SCORES
    _call_family(law, task, constant, data, start, count, eta, zeta, work, np.int64(LOG_DENSITY))
    if level < OBSERVED:
        return
    spare, information = np.int64(_SPARE), np.int64(INFORMATION)
    _call_family(law, information, constant, data, start, count, eta, zeta, work, spare)
    if level == EXPECTED:
        for i in range(count):
            work[ETA_ETA, i], work[ZETA_ZETA, i] = work[_SPARE_ETA, i], work[_SPARE_ZETA, i]
            work[ETA_ZETA, i] = 0.0
        return
    for i in range(count):
        spread = 1.0 / math.sqrt(work[_SPARE_ETA, i] + 1e-300)
        # A row with next to no information must not be moved off the link's range.
        limit = abs(eta[i]) + (1.0 if law.conversion == SAME or law.power != law.power else 0.0)
        moved[i] = eta[i] + max(_STEP * min(spread, limit), 1e-13 * abs(eta[i]))
    _call_family(law, task, constant, data, start, count, moved, zeta, work, spare)
    for i in range(count):
        work[ETA_ETA, i] = (work[BY_ETA, i] - work[_SPARE_ETA, i]) / (moved[i] - eta[i])
    for i in range(count):
        moved[i] = zeta[i] + _STEP
    _call_family(law, task, constant, data, start, count, eta, moved, work, spare)
    for i in range(count):
        work[ETA_ZETA, i] = (work[BY_ETA, i] - work[_SPARE_ETA, i]) * (1.0 / _STEP)
        work[ZETA_ZETA, i] = (work[BY_ZETA, i] - work[_SPARE_ZETA, i]) * (1.0 / _STEP)


@routine
def _evaluate_block(
    problem: Problem, values: Array, delay: int, state: int, start: int, count: int,
    level: int, work: Array,
) -> None:  # fmt: skip
    data, fields = problem.data[delay], problem.states[state]
    eta, zeta = work[_ETA], work[_ZETA]
    for i in range(count):
        eta[i] = zeta[i] = 0.0
    if fields[MEAN_OFFSET] >= 0:
        _add_multiple(eta, 1.0, data[fields[MEAN_OFFSET], start:], count)
    if fields[DISPERSION_OFFSET] >= 0:
        _add_multiple(zeta, 1.0, data[fields[DISPERSION_OFFSET], start:], count)
    for term in range(fields[WIDTH]):
        target = eta if term < fields[MEAN_WIDTH] else zeta
        column = data[problem.channels[state, term], start:]
        _add_multiple(target, values[problem.coefficients[state, term]], column, count)
    if fields[ETA_COEFFICIENT] >= 0:
        slope, centre = values[fields[ETA_COEFFICIENT]], problem.eta_centre[state]
        for i in range(count):
            zeta[i] += slope * (eta[i] - centre)
    _row_terms(problem.law, level, fields[CONSTANT_DISPERSION], data, start, count, work)
    if problem.included >= 0:
        for i in range(count):
            if data[problem.included, start + i] == 0.0:
                for row in range(ZETA_ZETA + 1):
                    work[row, i] = 0.0


@routine
def accumulate(
    problem: Problem, values: Array, delay: int, state: int, start: int, stop: int,
    level: int, sign: float, gradient: Array, information: Array, work: Array,
) -> float:  # fmt: skip
    """Return the log likelihood of sorted rows in a state, and add ``sign`` × its derivatives."""
    data, fields = problem.data[delay], problem.states[state]
    channels, index = problem.channels[state], problem.coefficients[state]
    mean_width, width = fields[MEAN_WIDTH], fields[WIDTH]
    has_eta = fields[ETA_COEFFICIENT] >= 0
    slope = values[fields[ETA_COEFFICIENT]] if has_eta else 0.0
    by_eta, by_zeta, eta, weighted = work[BY_ETA], work[BY_ZETA], work[_ETA], work[_MOVED]
    total = 0.0
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        _evaluate_block(problem, values, delay, state, first, count, level, work)
        total += total_of(work[LOG_DENSITY], count)
        if level == VALUE:
            continue
        if has_eta:  # the mean's terms act on the dispersion too, and eta becomes a term
            _add_multiple(by_eta, slope, by_zeta, count)
            centre = problem.eta_centre[state]
            for i in range(count):
                eta[i] -= centre
        for a in range(width + has_eta):
            column = data[channels[a], first:] if a < width else eta
            gradient[index[a]] += sign * dot(column, by_eta if a < mean_width else by_zeta, count)
        if level == GRADIENT:
            continue
        lowest = work[LOWEST_ZETA, 0]
        for i in range(count):
            lowest = min(lowest, work[_ZETA, i])
        work[LOWEST_ZETA, 0] = lowest
        if has_eta:
            _add_multiple(work[ETA_ETA], slope, work[ETA_ZETA], count)
            _add_multiple(work[ETA_ZETA], slope, work[ZETA_ZETA], count)
            _add_multiple(work[ETA_ETA], slope, work[ETA_ZETA], count)
        for a in range(width + has_eta):
            column = data[channels[a], first:] if a < width else eta
            for b in range(a + 1):
                if b == 0 or b == mean_width:
                    weights = work[ETA_ETA + (a >= mean_width) + (b >= mean_width)]
                    for i in range(count):
                        weighted[i] = weights[i] * column[i]
                    if a == width and b < mean_width and level == OBSERVED:
                        _add_multiple(weighted, -1.0, by_zeta, count)
                other = data[channels[b], first:] if b < width else eta
                entry = sign * dot(weighted, other, count)
                information[index[a], index[b]] += entry
                if a != b:
                    information[index[b], index[a]] += entry
    return total if total < math.inf else -math.inf


@routine
def row_log_densities(
    problem: Problem, values: Array, delay: int, state: int, start: int, out: Array, work: Array
) -> None:
    """Fill ``out`` with the log densities, in a state, of the sorted rows from ``start``."""
    for first in range(0, len(out), BLOCK):
        count = min(BLOCK, len(out) - first)
        _evaluate_block(problem, values, delay, state, start + first, count, np.int64(VALUE), work)
        for i in range(count):
            value = work[LOG_DENSITY, i]
            out[first + i] = value if value < math.inf else -math.inf


@routine
def state_log_densities(
    problem: Problem, order: Array, values: Array, out: Array, spare: Array, work: Array
) -> None:
    """Fill ``out`` (state, row) with every row's log density in every state, in time order."""
    first = np.int64(0)
    for state in range(len(out)):
        row_log_densities(problem, values, first, state, first, spare, work)
        for position in range(len(spare)):
            out[state, order[0, position]] = spare[position]


@kernel
def evaluate_rows(law: Law, data: Array, eta: Array, zeta: Array, level: int) -> Array:
    """Return the log density and, by level, its derivatives, for predictors of shape (any, row).

    The first axis of the result holds the density, then the scores by η and ζ, and then the
    information for (η, η), (η, ζ) and (ζ, ζ). An impossible row has density -inf and zero scores.
    """
    work = np.zeros(WORKSPACE)
    sources = (LOG_DENSITY, BY_ETA, BY_ZETA, ETA_ETA, ETA_ZETA, ZETA_ZETA)
    out = np.zeros((1 if level == VALUE else 3 if level == GRADIENT else 6, *eta.shape))
    for draw in range(eta.shape[0]):
        for first in range(0, eta.shape[1], BLOCK):
            count = min(BLOCK, eta.shape[1] - first)
            for i in range(count):
                work[_ETA, i], work[_ZETA, i] = eta[draw, first + i], zeta[draw, first + i]
            _row_terms(law, level, np.int64(0), data, first, count, work)
            for field in range(len(out)):
                source, impossible = sources[field], 0.0 if field else -math.inf
                for i in range(count):
                    possible = abs(work[LOG_DENSITY, i]) < math.inf
                    out[field, draw, first + i] = work[source, i] if possible else impossible
    return out
