"""The likelihood of a run of rows in one state, with its gradient and curvature."""

import math

import numba
import numpy as np

from bayes_dgtm.families.compiled import (
    BLOCK,
    DENSITY,
    INFORMATION,
    MAX_PAIRS,
    MAX_SUBMODELS,
    SCORES,
)
from bayes_dgtm.families.links import SAME, to_default_scale
from bayes_dgtm.kernels.linalg import copy
from bayes_dgtm.kernels.structures import (
    CACHED,
    CHANNEL,
    COEFFICIENT,
    CURVE,
    CURVE_PARAMETER,
    ETA_TERM,
    FIXED,
    KIND,
    SERIES,
    SIDE,
    SIZE,
    SLOT,
    SUBMODEL,
    Law,
    Problem,
    Y,
)
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import call_address, inlined, inner, kernel, routine, section

#: How much to work out. The last two add the observed or the expected information.
VALUE, GRADIENT, OBSERVED, EXPECTED = range(4)

MAX_COMPUTED = 12  # terms of one state that are not fixed columns
# Where each part of the workspace begins. The family writes to consecutive rows.
LOWEST_ZETA, _THETA, _SLOPE, _SAVED, _WEIGHTED, _PREDICTOR = range(6)
LOG_DENSITY = _PREDICTOR + MAX_SUBMODELS
_SCORE = LOG_DENSITY + 1
_INFORMATION = _SCORE + MAX_SUBMODELS
_SPARE = _INFORMATION + MAX_PAIRS
_COMPUTED = _SPARE + MAX_PAIRS
WORKSPACE = (_COMPUTED + MAX_COMPUTED, BLOCK)
_STEP = 1e-5  # of the differences that give the observed information, in standard deviations


#: Passes over the terms take a multiple of this many rows, because vectorised loops finish any
#: others one by one. `Problem.data` ends with as many zeros.
PADDING = 32


@inlined
def _padded(count: int) -> int:
    return (count + PADDING - 1) & -PADDING


@numba.njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, fastmath={"reassoc", "contract"})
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


@inner
def _add_multiple(target: Array, factor: float, source: Array, count: int) -> None:
    for i in range(count):
        target[i] += factor * source[i]


@routine
def _multiply(a: Array, b: Array, out: Array, count: int) -> None:
    for i in range(count):
        out[i] = a[i] * b[i]


@routine
def _weigh(fields: Array, weights: Array, count: int) -> None:
    """Multiply by the weights; a row without weight counts for nothing even if it is impossible."""
    for field in range(len(fields)):
        values = fields[field]
        for i in range(count):
            values[i] = values[i] * weights[i] if weights[i] else 0.0


@inlined
def pair(a: int, b: int, submodels: int) -> int:
    """Return where the information of two submodels stands: after the diagonal, row by row."""
    return a if a == b else submodels + max(a, b) * (max(a, b) - 1) // 2 + min(a, b)


@routine
def _call_family(
    law: Law, task: int, constant: int, data: Array, start: int, count: int, work: Array, first: int
) -> None:
    """Run the family on any link's scale, writing the workspace's rows from ``first``."""
    eta = theta = work[_PREDICTOR]
    out, slope = work[first:], work[_SLOPE]
    if law.conversion != SAME:
        theta = work[_THETA]
        for i in range(count):
            theta[i], slope[i] = to_default_scale(law.conversion, law.power, eta[i])
    y, cached, size = data[Y, start:], data[CACHED, start:], data[SIZE, start:]
    side, rest = data[SIDE if law.tail else Y, start:], work[_PREDICTOR + 1]
    for address in (law.address, law.tail, law.zeros):
        if address:
            call_address(
                address, (task, constant, count, y, cached, size, side, law.table, theta, rest, out)
            )
    if law.conversion != SAME and task == SCORES:
        _multiply(out[1], slope, out[1], count)
    elif law.conversion != SAME and task == INFORMATION:
        _multiply(out[0], slope, out[0], count)
        for other in range(law.submodels):
            entry = out[pair(0, other, law.submodels)]
            _multiply(entry, slope, entry, count)
    if law.barrier:
        for i in range(count):
            if task == INFORMATION:
                out[0, i] += law.barrier / (eta[i] * eta[i])
            else:
                out[0, i] += law.barrier * math.log(eta[i])
                out[1, i] += law.barrier / eta[i]


@inner
def _row_terms(
    law: Law, level: int, constant: int, data: Array, start: int, count: int, work: Array
) -> None:
    """From the predictors in the workspace, fill in each row's density and derivatives."""
    task = DENSITY if level == VALUE else SCORES
    _call_family(law, task, constant, data, start, count, work, np.int64(LOG_DENSITY))
    if level < OBSERVED:
        return
    _call_family(
        law, np.int64(INFORMATION), constant, data, start, count, work, np.int64(_INFORMATION)
    )
    if level == EXPECTED:
        return
    saved, rate = work[_SAVED], work[_WEIGHTED]
    # A row with next to no information must not be moved off the link's range.
    room = 1.0 if law.conversion == SAME or law.power != law.power else 0.0
    for a in range(law.submodels):
        moved = work[_PREDICTOR + a]
        for i in range(count):
            saved[i], step = moved[i], _STEP
            if a == 0:
                spread = 1.0 / math.sqrt(work[_INFORMATION, i] + 1e-300)
                step = max(_STEP * min(spread, abs(saved[i]) + room), 1e-13 * abs(saved[i]))
            moved[i] += step
        _call_family(law, task, constant, data, start, count, work, np.int64(_SPARE))
        for i in range(count):
            rate[i], moved[i] = 1.0 / (moved[i] - saved[i]), saved[i]
        for b in range(a + 1):
            entry, before, after = (
                work[_INFORMATION + pair(a, b, law.submodels)],
                work[_SCORE + b],
                work[_SPARE + 1 + b],
            )
            for i in range(count):
                entry[i] = (before[i] - after[i]) * rate[i]


@routine
def _fill_curve(
    terms: Array, values: Array, data: Array, start: int, count: int, out: Array
) -> None:
    """Write the first term's column, and the predictor's derivative by the curve's parameter."""
    angle, column, derivative = math.acos(math.tanh(values[terms[1, COEFFICIENT]])), out[0], out[1]
    turn = math.sin(angle) * values[terms[0, COEFFICIENT]]
    for i in range(count):
        column[i], derivative[i] = data[terms[0, CHANNEL], start + i], 0.0
    for k in range(terms[1, SERIES]):
        series = data[terms[0, SERIES] + k, start:]
        _add_multiple(column, math.cos(k * angle), series, count)
        _add_multiple(derivative, k * math.sin(k * angle) * turn, series, count)


@section
def _column(terms: Array, term: int, data: Array, start: int, work: Array) -> Array:
    """Return a term's values in the block that was evaluated last."""
    return (
        data[terms[term, CHANNEL], start:]
        if terms[term, KIND] == FIXED
        else work[_COMPUTED + terms[term, SLOT]]
    )


@inner
def _evaluate_block(
    problem: Problem, values: Array, ordering: int, state: int, start: int, count: int,
    level: int, work: Array,
) -> None:  # fmt: skip
    data, terms, law, whole = (
        problem.data[ordering],
        problem.terms[state],
        problem.law,
        _padded(count),
    )
    for submodel in range(law.submodels):
        predictor, offset = work[_PREDICTOR + submodel], problem.offsets[state, submodel]
        for i in range(whole):
            predictor[i] = 0.0
        if offset >= 0:
            _add_multiple(predictor, 1.0, data[offset, start:], whole)
    for term in range(problem.widths[state]):
        column, kind = _column(terms, term, data, start, work), terms[term, KIND]
        if kind == ETA_TERM:
            eta, centre = work[_PREDICTOR], problem.eta_centre[state]
            for i in range(whole):
                column[i] = eta[i] - centre
        elif kind == CURVE:
            slots = work[_COMPUTED + terms[term, SLOT] :]
            _fill_curve(terms[term:], values, data, start, whole, slots)
        if kind != CURVE_PARAMETER:
            predictor = work[_PREDICTOR + terms[term, SUBMODEL]]
            _add_multiple(predictor, values[terms[term, COEFFICIENT]], column, whole)
    _row_terms(law, level, problem.constant[state], data, start, count, work)
    if problem.weights >= 0:
        weights, pairs = data[problem.weights, start:], law.submodels * (law.submodels + 1) // 2
        _weigh(work[LOG_DENSITY : _SCORE + law.submodels * (level > VALUE)], weights, count)
        _weigh(work[_INFORMATION : _INFORMATION + pairs * (level >= OBSERVED)], weights, count)


@routine
def _through_eta(slope: float, submodels: int, level: int, count: int, work: Array) -> None:
    """Add to the derivatives by η what it does through the dispersion, which is submodel 1."""
    _add_multiple(work[_SCORE], slope, work[_SCORE + 1], count)
    if level >= OBSERVED:
        information = work[_INFORMATION:]
        for other in range(submodels):
            through = information[pair(1, other, submodels)]
            _add_multiple(information[pair(0, other, submodels)], slope, through, count)
        _add_multiple(information[0], slope, information[pair(0, 1, submodels)], count)


@routine
def _add_information(
    terms: Array, submodels: int, level: int, sign: float, data: Array, start: int, count: int,
    information: Array, work: Array,
) -> None:  # fmt: skip
    """Add a block's information. A curve's own second derivative, of mean zero, is left out."""
    weighted, lowest = work[_WEIGHTED], work[LOWEST_ZETA, 0]
    for i in range(count):
        lowest = min(lowest, work[_PREDICTOR + 1, i])
    work[LOWEST_ZETA, 0] = lowest
    for a in range(len(terms)):
        column, row = _column(terms, a, data, start, work), terms[a, COEFFICIENT]
        for b in range(a + 1):
            if b == 0 or terms[b, SUBMODEL] != terms[b - 1, SUBMODEL]:
                entry = pair(terms[a, SUBMODEL], terms[b, SUBMODEL], submodels)
                _multiply(work[_INFORMATION + entry], column, weighted, count)
                if terms[a, KIND] == ETA_TERM and terms[b, SUBMODEL] == 0 and level == OBSERVED:
                    _add_multiple(weighted, -1.0, work[_SCORE + 1], count)
            total = sign * dot(weighted, _column(terms, b, data, start, work), count)
            information[row, terms[b, COEFFICIENT]] += total
            if a != b:
                information[terms[b, COEFFICIENT], row] += total


@routine
def accumulate(
    problem: Problem, values: Array, ordering: int, state: int, start: int, stop: int,
    level: int, sign: float, gradient: Array, information: Array, work: Array,
) -> float:  # fmt: skip
    """Return the log likelihood of sorted rows in a state, and add ``sign`` × its derivatives."""
    data, terms = problem.data[ordering], problem.terms[state, : problem.widths[state]]
    total, submodels = 0.0, problem.law.submodels
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        _evaluate_block(problem, values, ordering, state, first, count, level, work)
        whole = _padded(count)
        for field in range(LOG_DENSITY, _SCORE + submodels):
            for i in range(count, whole):
                work[field, i] = 0.0
        total += total_of(work[LOG_DENSITY], whole)
        if level == VALUE:
            continue
        # Backwards, since the mean's terms act through eta too.
        for a in range(len(terms) - 1, -1, -1):
            if terms[a, KIND] == ETA_TERM:
                _through_eta(values[terms[a, COEFFICIENT]], submodels, level, count, work)
            column, score = _column(terms, a, data, first, work), work[_SCORE + terms[a, SUBMODEL]]
            gradient[terms[a, COEFFICIENT]] += sign * dot(column, score, whole)
        if level >= OBSERVED:
            _add_information(terms, submodels, level, sign, data, first, count, information, work)
    return total if total < math.inf else -math.inf


@routine
def row_log_densities(
    problem: Problem, values: Array, ordering: int, state: int, start: int, out: Array, work: Array
) -> None:
    """Fill ``out`` with the log densities, in a state, of the sorted rows from ``start``."""
    for first in range(0, len(out), BLOCK):
        count = min(BLOCK, len(out) - first)
        _evaluate_block(
            problem, values, ordering, state, start + first, count, np.int64(VALUE), work
        )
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
def evaluate_rows(law: Law, data: Array, predictors: Array, level: int) -> Array:
    """Return the log density and, by level, its derivatives, for (submodel, any, row) predictors.

    The first axis of the result holds the density, then the score of each submodel, and then the
    information of each `pair`. An impossible row has density -inf and zero derivatives.
    """
    work, (submodels, draws, rows) = np.zeros(WORKSPACE), predictors.shape
    scores, pairs = submodels * (level > VALUE), submodels * (submodels + 1) // 2
    out = np.zeros((1 + scores + pairs * (level >= OBSERVED), draws, rows))
    for draw in range(draws):
        for first in range(0, rows, BLOCK):
            count = min(BLOCK, rows - first)
            for submodel in range(submodels):
                copy(predictors[submodel, draw, first : first + count], work[_PREDICTOR + submodel])
            _row_terms(law, level, np.int64(0), data, first, count, work)
            for field in range(len(out)):
                source = (
                    LOG_DENSITY + field if field <= scores else _INFORMATION + field - scores - 1
                )
                impossible = 0.0 if field else -math.inf
                for i in range(count):
                    possible = abs(work[LOG_DENSITY, i]) < math.inf
                    out[field, draw, first + i] = work[source, i] if possible else impossible
    return out
