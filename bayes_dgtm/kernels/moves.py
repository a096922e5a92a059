"""Markov moves that each leave the joint posterior invariant; see docs/architecture.md.

Each changes ``state`` in place, and builds its proposal in ``trial``.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayes_dgtm.kernels.linalg import copy
from bayes_dgtm.kernels.mirror import reflect
from bayes_dgtm.kernels.prior import SLOPE, VALUES, log_prior, unconstrain
from bayes_dgtm.kernels.rows import dot, state_log_densities
from bayes_dgtm.kernels.state import (
    Proposal,
    State,
    Target,
    assign,
    evaluate,
    find_centre,
    locate,
    place,
    pull_back,
    standardise,
)
from bayes_dgtm.kernels.structures import Mirrors
from bayes_dgtm.kernels.sums import draw_split, scratch_space
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import by_reference, kernel, routine, section

_MAX_SHRINKS = 40


class Moves(NamedTuple):
    """How a chain moves between two kept draws."""

    steps: int  # of HMC through a quarter turn
    slices: int  # elliptical slices in a sweep
    jumps: int = 0
    sweeps: int = 1  # rounds of all moves
    fine_share: float = 0.0  # of paths with smaller steps, which free a chain from a steep tail
    long_share: float = 0.0  # of paths through several turns, which cross a flat one
    gibbs_every: int = 2  # sweeps
    reflect_every: int = 2


class Block(NamedTuple):
    """Consecutive draws of a chain."""

    free: Array  # (draw, coefficient) centred, and on the unconstrained scale
    splits: Array
    log_density: Array  # of both together
    hmc_acceptance: Array  # the mean probability since the draw before
    jump_acceptance: Array
    reflection_acceptance: Array  # the largest
    largest_z: Array


@kernel
def advance(
    target: Target, mirrors: Mirrors, proposal: Proposal, moves: Moves,
    state: State, trial: State, rng: Generator, out: Block,
) -> None:  # fmt: skip
    """Fill a block of zeros with the draws that follow a state."""
    target, proposal = by_reference(target), by_reference(proposal)
    state, trial = by_reference(state), by_reference(trial)
    momentum, force = np.empty(len(state.z)), np.empty(len(state.z))
    evaluate(target, state)
    locate(target, proposal, state)
    for sweep in range(len(out.free) * moves.sweeps):
        draw = sweep // moves.sweeps
        if len(state.split) > 1 and (sweep + 1) % moves.gibbs_every == 0:
            _gibbs_split(target, state, rng)
            locate(target, proposal, state)
        if (sweep + 1) % moves.reflect_every == 0:
            for mirror in range(len(mirrors.turned)):
                image = reflect(
                    target.problem, target.tracks, mirrors, mirror, state.split, state.free
                )
                chance = _reflection(target, proposal, image, state, trial, rng)
                out.reflection_acceptance[draw] = max(out.reflection_acceptance[draw], chance)
        for _ in range(moves.slices):
            _elliptical_slice(target, proposal.root[state.box[0]], state, trial, rng)
        for _ in range(moves.jumps):
            chance = _jump(target, proposal, state, trial, rng)
            out.jump_acceptance[draw] += chance / (moves.jumps * moves.sweeps)
        root = proposal.root[state.box[0]]
        chance = _split_hmc(target, root, moves, state, trial, rng, momentum, force)
        out.hmc_acceptance[draw] += chance / moves.sweeps
        copy(state.free, out.free[draw])
        copy(state.split, out.splits[draw])
        out.log_density[draw] = state.log_density[0]
        for z in state.z:
            out.largest_z[draw] = max(out.largest_z[draw], abs(z))


@routine
def _chance(log_ratio: float) -> float:
    """Return the Metropolis–Hastings probability of accepting, which is zero for NaN."""
    return math.exp(min(log_ratio, 0.0)) if log_ratio == log_ratio else 0.0


@section
def _gibbs_split(target: Target, state: State, rng: Generator) -> None:
    """Draw the split from its exact conditional, whatever the scan has missed."""
    problem, tracks, at = target.problem, target.tracks, target.at
    rows, uniforms = tracks.order.shape[1], np.empty(len(state.split))
    densities = np.empty((len(problem.terms), rows))
    log_prior(target.prior, state.free, at)
    state_log_densities(problem, tracks.order, at[VALUES], densities, np.empty(rows), target.work)
    for j in range(len(uniforms)):
        uniforms[j] = rng.random()
    draw_split(tracks, densities, scratch_space(tracks), uniforms, state.split)
    evaluate(target, state)


@section
def _reflection(
    target: Target, proposal: Proposal, image: Array, state: State, trial: State, rng: Generator
) -> float:
    """Propose the coefficients' mirror image, and return the probability of accepting."""
    assign(state, trial)
    copy(image, trial.free)
    # Half the time, or two equal modes would only take turns.
    chance = 0.5 * _chance(evaluate(target, trial) - state.log_density[0])
    if rng.random() < chance:
        assign(trial, state)
        standardise(proposal.root[state.box[0]], state.centre, state.free, state.z)
    return chance


@section
def _elliptical_slice(
    target: Target, root: Array, state: State, trial: State, rng: Generator
) -> None:
    """Move by elliptical slice sampling (Murray, Adams and MacKay, 2010).

    It works on the scale of bounded coefficients themselves, where ridges that the free scale
    bends are straight. The tangent at the centre carries the normal approximation there.
    """
    prior, at, centre, size = target.prior, target.at, state.centre, len(state.z)
    middle, slope, values = np.empty(size), np.empty(size), np.empty(size)
    start, other, turned = np.empty(size), np.empty(size), np.empty(size)
    log_prior(prior, centre, at)
    copy(at[VALUES], middle)
    copy(at[SLOPE], slope)
    log_prior(prior, state.free, at)
    for k in range(size):
        values[k] = centre[k] + (at[VALUES, k] - middle[k]) / slope[k]
        other[k] = rng.standard_normal()
    standardise(root, centre, values, start)
    level = _over_normal(state.log_density[0], at, start) + math.log(rng.random())
    angle = 2.0 * math.pi * rng.random()
    low, high = angle - 2.0 * math.pi, angle
    assign(state, trial)
    for _ in range(_MAX_SHRINKS):
        for k in range(size):
            turned[k] = math.cos(angle) * start[k] + math.sin(angle) * other[k]
        place(root, centre, turned, values)
        for k in range(size):
            values[k] = middle[k] + slope[k] * (values[k] - centre[k])
        inside = unconstrain(prior, values, trial.free)
        if inside and _over_normal(evaluate(target, trial), at, turned) > level:
            assign(trial, state)
            break
        low, high = (angle, high) if angle < 0.0 else (low, angle)
        angle = low + (high - low) * rng.random()
    standardise(root, centre, state.free, state.z)


@routine
def _over_normal(log_density: float, at: Array, z: Array) -> float:
    """Return the log density on the bounded scale, less that of a standard normal at z."""
    for slope in at[SLOPE]:
        log_density -= math.log(abs(slope))
    return log_density + 0.5 * dot(z, z, len(z))


@routine
def _jump(target: Target, proposal: Proposal, state: State, trial: State, rng: Generator) -> float:
    """Propose a split from the scan and keep z (Green, 2003); return the chance of accepting."""
    split, box = trial.split, _pick(proposal.cumulative, rng.random())
    trial.box[0], split[0] = box, proposal.track[box]
    same, admissible = split[0] == state.split[0], True
    for j in range(1, len(split)):
        first, low = proposal.table_start[box, j - 1], proposal.low[box, j - 1]
        table = proposal.cut_cumulative[first : first + proposal.high[box, j - 1] - low + 1]
        split[j] = low + _pick(table, rng.random())
        same = same and split[j] == state.split[j]
        if j > 1 and split[j] - split[j - 1] < target.tracks.min_rows[split[0], j - 1]:
            admissible = False
    if same or not admissible:
        return 1.0 if same else 0.0
    find_centre(target, proposal, trial)
    copy(state.z, trial.z)
    place(proposal.root[box], trial.centre, trial.z, trial.free)
    gain = evaluate(target, trial) - state.log_density[0]
    chance = _chance(gain + _log_proposal(proposal, state) - _log_proposal(proposal, trial))
    if rng.random() < chance:
        assign(trial, state)
    return chance


@routine
def _pick(cumulative: Array, uniform: float) -> int:
    low, high, level = 0, len(cumulative) - 1, uniform * cumulative[len(cumulative) - 1]
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] > level:
            high = middle
        else:
            low = middle + 1
    return low


@routine
def _log_proposal(proposal: Proposal, state: State) -> float:
    """Return the log probability of proposing the split, over the volume that z stands for there."""
    box = state.box[0]
    total = proposal.log_probability[box] - proposal.log_volume[box]
    for j in range(len(state.split) - 1):
        entry = proposal.table_start[box, j] + state.split[j + 1] - proposal.low[box, j]
        total += proposal.cut_log_probability[entry]
    return total


@routine
def _split_hmc(
    target: Target, root: Array, moves: Moves, state: State, trial: State, rng: Generator,
    momentum: Array, force: Array,
) -> float:  # fmt: skip
    """Move z by split HMC (Shahbaba, Lan, Johnson and Neal, 2014); return the chance of accepting.

    The standard normal's part of the motion is a rotation, and a quarter turn makes z independent.
    """
    luck, z, size = rng.random(), trial.z, len(trial.z)
    steps = moves.steps * (
        1 if luck > moves.fine_share else 3 if luck > moves.fine_share**2 else 12
    )
    angle = 0.5 * math.pi * (0.92 + 0.16 * rng.random()) / steps
    if rng.random() < moves.long_share:
        steps *= 3 + 2 * int(4 * rng.random())
    kick = math.tan(0.5 * angle)  # makes a constant force, as from a misplaced centre, exact
    assign(state, trial)
    for k in range(size):
        momentum[k] = rng.standard_normal()
    energy = 0.5 * dot(momentum, momentum, size) - state.log_density[0]
    for step in range(steps + 1):
        pull_back(root, trial.gradient, force)
        for k in range(size):
            momentum[k] += kick * (2.0 if 0 < step < steps else 1.0) * (force[k] + z[k])
        if step == steps or trial.log_density[0] == -math.inf:
            break
        _rotate(z, momentum, angle)
        place(root, trial.centre, z, trial.free)
        evaluate(target, trial)
    chance = _chance(energy + (trial.log_density[0] - 0.5 * dot(momentum, momentum, size)))
    if rng.random() < chance:
        assign(trial, state)
    return chance


@routine
def _rotate(z: Array, momentum: Array, angle: float) -> None:
    cosine, sine = math.cos(angle), math.sin(angle)
    for k in range(len(z)):
        z[k], momentum[k] = cosine * z[k] + sine * momentum[k], cosine * momentum[k] - sine * z[k]
