"""The state of a chain, its density, and the coordinates in which it moves.

Given a split, the coefficients are centre + root × z, so that z is close to standard normal.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from bayes_dgtm.kernels.linalg import copy
from bayes_dgtm.kernels.prior import PRIOR_ROWS, SCORES, SLOPE, VALUES, log_prior
from bayes_dgtm.kernels.rows import GRADIENT, WORKSPACE, accumulate, dot
from bayes_dgtm.kernels.structures import PriorArrays, Problem, Tracks
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import routine, section

_MAX_SHIFT = 4.0  # standard deviations; a quadratic is not to be trusted further


class Proposal(NamedTuple):
    """Boxes that partition the splits, each with a normal approximation of the coefficients."""

    track: Array  # (box,)
    low: Array  # (box, cut)
    high: Array  # (box, cut), inclusive
    anchor: Array  # (box, cut) the split at which the approximation was made
    mode: Array  # (box, coefficient)
    root: Array  # (box, coefficient, coefficient) upper triangular root of the covariance
    log_volume: Array  # (box,) its log determinant
    cumulative: Array  # (box,) running sum of the boxes' probabilities
    log_probability: Array  # (box,)
    table_start: Array  # (box, cut) where a cut's positions begin in the tables below
    cut_cumulative: Array
    cut_log_probability: Array


class Target(NamedTuple):
    """The joint posterior of the coefficients and the split, with room to evaluate it."""

    problem: Problem
    prior: PriorArrays
    tracks: Tracks
    at: Array  # filled by `log_prior`
    work: Array  # filled by `accumulate`

    @classmethod
    def of(cls, problem: Problem, prior: PriorArrays, tracks: Tracks) -> Self:
        """Return a target for one thread."""
        at = np.zeros((PRIOR_ROWS, len(prior.mean)))
        return cls(problem, prior, tracks, at, np.empty(WORKSPACE))


class State(NamedTuple):
    """A split and coefficients, and what follows from them. Moves change it in place."""

    split: Array
    box: Array  # one number
    log_density: Array  # one number
    free: Array  # the coefficients, centred and on the unconstrained scale
    gradient: Array
    centre: Array
    z: Array

    @classmethod
    def of(cls, split: Array, free: Array) -> Self:
        """Return a new state, for `evaluate` and `locate` to complete."""
        return cls(split.copy(), np.zeros(1, int), np.zeros(1), *np.tile(free, (4, 1)))


@routine
def assign(source: State, state: State) -> None:
    """Make a state equal to another."""
    state.box[0], state.log_density[0] = source.box[0], source.log_density[0]
    copy(source.split, state.split)
    copy(source.free, state.free)
    copy(source.gradient, state.gradient)
    copy(source.centre, state.centre)
    copy(source.z, state.z)


@routine
def evaluate(target: Target, state: State) -> float:
    """Fill in the log density and its gradient, and return the former."""
    problem, tracks, at, work = target.problem, target.tracks, target.at, target.work
    split, gradient = state.split, state.gradient
    track, segments, level = split[0], len(split), np.int64(GRADIENT)
    total = log_prior(target.prior, state.free, at) + tracks.log_prior[track]
    for k in range(len(gradient)):
        gradient[k] = 0.0
    for j in range(segments):
        start = split[j] if j else 0
        stop = split[j + 1] if j + 1 < segments else tracks.order.shape[1]
        regimes, ordering = tracks.states[track, j], tracks.ordering[track]
        total += accumulate(
            problem, at[VALUES], ordering, regimes, start, stop, level, 1.0, gradient, at, work
        )
        if j:
            total += tracks.cut_weight[track, j - 1, start]
    for k in range(len(gradient)):
        gradient[k] = gradient[k] * at[SLOPE, k] + at[SCORES, k]
    state.log_density[0] = total
    return total


@routine
def place(root: Array, centre: Array, z: Array, out: Array) -> None:
    """Compute centre + root × z."""
    for a in range(len(z)):
        out[a] = centre[a] + dot(root[a, a:], z[a:], len(z) - a)


@routine
def standardise(root: Array, centre: Array, point: Array, z: Array) -> None:
    """Invert `place`."""
    for a in range(len(z) - 1, -1, -1):
        known = dot(root[a, a + 1 :], z[a + 1 :], len(z) - a - 1)
        z[a] = (point[a] - centre[a] - known) / root[a, a]


@routine
def pull_back(root: Array, gradient: Array, out: Array) -> None:
    """Turn a gradient by the coefficients into one by z."""
    for b in range(len(out)):
        out[b] = 0.0
    for a in range(len(out)):
        for b in range(a, len(out)):
            out[b] += root[a, b] * gradient[a]


@routine
def find_centre(target: Target, proposal: Proposal, state: State) -> None:
    """Move the box's mode by one Newton step for the rows that the split places differently.

    The centre depends on the split alone, as the jump requires. This overwrites z.
    """
    problem, tracks, at, work = target.problem, target.tracks, target.at, target.work
    box, split, score, shift = state.box[0], state.split, state.centre, state.z
    track, level, size = split[0], np.int64(GRADIENT), len(score)
    log_prior(target.prior, proposal.mode[box], at)
    for k in range(size):
        score[k] = 0.0
    for j in range(len(split) - 1):
        cut, anchor = split[j + 1], proposal.anchor[box, j]
        for side in range(2):
            sign = 1.0 if (cut > anchor) == (side == 0) else -1.0
            accumulate(
                problem, at[VALUES], tracks.ordering[track], tracks.states[track, j + side],
                min(cut, anchor), max(cut, anchor), level, sign, score, at, work,
            )  # fmt: skip
    for k in range(size):
        score[k] *= at[SLOPE, k]
    pull_back(proposal.root[box], score, shift)
    length = math.sqrt(dot(shift, shift, size))
    for k in range(size):
        shift[k] = shift[k] * _MAX_SHIFT / max(length, _MAX_SHIFT) if length < math.inf else 0.0
    place(proposal.root[box], proposal.mode[box], shift, state.centre)


@section
def locate(target: Target, proposal: Proposal, state: State) -> None:
    """Fill in the box, the centre and z."""
    for box in range(len(proposal.track)):
        inside = proposal.track[box] == state.split[0]
        for j in range(len(state.split) - 1):
            inside = inside and proposal.low[box, j] <= state.split[j + 1] <= proposal.high[box, j]
        if inside:
            state.box[0] = box
            break
    find_centre(target, proposal, state)
    standardise(proposal.root[state.box[0]], state.centre, state.free, state.z)
