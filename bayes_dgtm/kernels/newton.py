"""The best coefficients for given runs of rows, with or without a prior."""

import math

import numpy as np

from bayes_dgtm.families.links import LOG_OF_POWER
from bayes_dgtm.kernels.linalg import cholesky, copy, solve_lower, solve_transposed
from bayes_dgtm.kernels.prior import (
    BEND,
    DENSITIES,
    PRIOR_ROWS,
    SCORES,
    SLOPE,
    VALUES,
    log_prior,
    prior_weight,
)
from bayes_dgtm.kernels.rows import EXPECTED, LOWEST_ZETA, OBSERVED, WORKSPACE, accumulate
from bayes_dgtm.kernels.structures import PriorArrays, Problem
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import interruptible, kernel, routine

CONVERGED, FAILED, UNBOUNDED = range(3)
_MAX_HALVINGS = 30
_REFINEMENTS = 4  # of the width of a custom prior's parabola
_STRIDE = 4.0  # about the most that one coefficient may change a log dispersion in one step


@routine
def _add_prior(
    prior: PriorArrays, free: Array, gradient: Array, information: Array, space: Array
) -> None:
    """Carry the likelihood's derivatives to the free scale, and add the prior's.

    A custom prior enters as the parabola through three points about a posterior standard
    deviation apart, so that a kink such as the Laplace's has a useful curvature.
    """
    at, left, right, notes = space[0], space[1], space[2], space[3]
    width, curvature, moved, score = notes[0], notes[1], notes[2], notes[3]
    for a in range(len(free)):
        gradient[a] *= at[SLOPE, a]
        for b in range(len(free)):
            information[a, b] *= at[SLOPE, a] * at[SLOPE, b]
        curvature[a], score[a] = prior_weight(prior, a, free[a]), at[SCORES, a]
    for _ in range(_REFINEMENTS):
        if not len(prior.addresses):
            break
        for k in range(len(free)):
            width[k] = 1.0 / math.sqrt(abs(information[k, k]) + curvature[k])
            moved[k] = free[k] - width[k]
        log_prior(prior, moved, left)
        for k in range(len(free)):
            moved[k] = free[k] + width[k]
        log_prior(prior, moved, right)
        for k in range(len(free)):
            below, above = left[DENSITIES, k], right[DENSITIES, k]
            if prior.custom[k] >= 0 and abs(below + above) < math.inf:
                bend = (2.0 * at[DENSITIES, k] - below - above) / (width[k] * width[k])
                curvature[k] = max(bend - gradient[k] * at[BEND, k], prior.precision[k])
                score[k] = (above - below) / (2.0 * width[k])
    for k in range(len(free)):
        gradient[k] += score[k]
        information[k, k] += curvature[k]


@routine
def _objective(
    problem: Problem, prior: PriorArrays, ordering: int, runs: Array, held: Array, free: Array,
    level: int, gradient: Array, information: Array, space: Array, work: Array,
) -> float:  # fmt: skip
    for a in range(len(free)):
        gradient[a] = 0.0
        for b in range(len(free)):
            information[a, b] = 0.0
    work[LOWEST_ZETA, 0] = math.inf
    at = space[0]
    total = log_prior(prior, free, at)
    for run in range(len(runs)):
        state, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        total += accumulate(
            problem,
            at[VALUES],
            ordering,
            state,
            start,
            stop,
            level,
            1.0,
            gradient,
            information,
            work,
        )
    _add_prior(prior, free, gradient, information, space)
    for a in range(len(free)):
        if held[a]:
            gradient[a] = 0.0
            for b in range(len(free)):
                information[a, b] = information[b, a] = 0.0
    return total


@interruptible
@kernel
def maximise(
    problem: Problem, prior: PriorArrays, ordering: int, runs: Array, held: Array, start: Array,
    warm: bool, tolerance: float, limit: int,
) -> tuple[int, int, float, Array, Array]:  # fmt: skip
    """Maximise the log posterior by Newton's method, scoring where its matrix is indefinite.

    ``runs`` holds a state, a start and a stop for each run of sorted rows. Coefficients marked
    ``held`` keep their starting values, and ``limit`` caps the iterations. Returns the status,
    the number of iterations, the maximum, its location and the information there.
    """
    size = len(start)
    free, trial, step, gradient = start.copy(), np.empty(size), np.empty(size), np.empty(size)
    information, damped = np.empty((size, size)), np.empty((size, size))
    lower, space = np.zeros((size, size)), np.zeros((4, PRIOR_ROWS, size))
    work = np.empty(WORKSPACE)
    copy(start, trial)
    value, scale, halvings, iteration = -math.inf, 1.0, 0, 0
    level = OBSERVED if warm else EXPECTED
    # Steps follow a smoothed version of a custom prior, so they may lose a little.
    slack = 0.3 if len(prior.addresses) else 0.0
    while iteration < limit:
        reached = _objective(
            problem, prior, ordering, runs, held, trial, level, gradient, information, space, work
        )
        if reached == -math.inf or reached < value - 1e-13 * abs(value) - slack:
            if value == -math.inf:
                break
            halvings, scale = halvings + 1, 0.5 * scale if halvings < _MAX_HALVINGS else 0.0
            for k in range(size):
                trial[k] = free[k] + scale * step[k]
            continue
        copy(trial, free)
        value = reached
        if work[LOWEST_ZETA, 0] < problem.zeta_floor:
            return UNBOUNDED, iteration, value, free, information
        for k in range(size):
            copy(information[k], damped[k])
            damped[k, k] += abs(gradient[k]) * problem.reach[k] / _STRIDE
        if not cholesky(damped, information, lower):
            if level == EXPECTED:
                break
            level = EXPECTED
            continue
        copy(gradient, step)
        decrement = solve_lower(lower, step)
        solve_transposed(lower, step)
        if decrement < tolerance:
            # At the edge of a link's range one row's information drowns all other directions.
            if problem.law.conversion == LOG_OF_POWER and not problem.law.barrier:
                for k in range(size):
                    if information[k, k] and not lower[k, k]:
                        return FAILED, iteration, value, free, information
            for k in range(size):
                free[k] += step[k]
            return CONVERGED, iteration, value + 0.5 * decrement, free, information
        # Rounding error, a ridge that rises ever more slowly, or the edge of a link's range.
        if halvings > _MAX_HALVINGS or iteration == limit - 1:
            return CONVERGED if decrement < 1e-4 else FAILED, iteration, value, free, information
        for k in range(size):
            trial[k] = free[k] + step[k]
        scale, halvings, iteration = 1.0, 0, iteration + 1
        level = OBSERVED if warm or iteration > 1 else EXPECTED
    return FAILED, iteration, value, free, information
