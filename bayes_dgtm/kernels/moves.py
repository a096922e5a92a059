"""Markov moves on the coefficients and the split, each leaving the joint posterior invariant.

Given a split, the coefficients are written as centre + root × z, so that z is close to standard
normal. A *jump* proposes another split and keeps z. A *glide* is Hamiltonian Monte Carlo on z
that solves the normal part exactly. A *redraw* takes the split from its exact conditional. A
*reflection* proposes the other sign of λ. A *slide* is elliptical slice sampling on the scale of
bounded coefficients themselves, where ridges that the free scale bends are straight.
"""

import math

import numpy as np

from bayes_dgtm.kernels.linalg import copy
from bayes_dgtm.kernels.mirror import reflect
from bayes_dgtm.kernels.prior import PRIOR_ROWS, SCORES, SLOPE, VALUES, log_prior, unconstrain
from bayes_dgtm.kernels.rows import GRADIENT, WORKSPACE, accumulate, dot, state_log_densities
from bayes_dgtm.kernels.structures import Mirrors, Moves, PriorArrays, Problem, Proposal, Tracks
from bayes_dgtm.kernels.sums import draw_split, scratch_space
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import interruptible, kernel, routine

_SLIDES, _MAX_SHRINKS = 2, 40
_MAX_SHIFT = 4.0  # standard deviations; a quadratic is not to be trusted further


@routine
def _log_posterior(
    problem: Problem, prior: PriorArrays, tracks: Tracks, split: Array, free: Array,
    gradient: Array, at: Array, work: Array,
) -> float:  # fmt: skip
    track, segments, level = split[0], len(split), np.int64(GRADIENT)
    total = log_prior(prior, free, at) + tracks.log_prior[track]
    for k in range(len(free)):
        gradient[k] = 0.0
    for j in range(segments):
        start = split[j] if j else 0
        stop = split[j + 1] if j + 1 < segments else tracks.order.shape[1]
        state, delay = tracks.states[track, j], tracks.delay[track]
        total += accumulate(
            problem, at[VALUES], delay, state, start, stop, level, 1.0, gradient, at, work
        )
        if j:
            total += tracks.cut_weight[track, j - 1, start]
    for k in range(len(free)):
        gradient[k] = gradient[k] * at[SLOPE, k] + at[SCORES, k]
    return total


@routine
def _place(root: Array, centre: Array, z: Array, out: Array) -> None:
    for a in range(len(z)):
        out[a] = centre[a] + dot(root[a, a:], z[a:], len(z) - a)


@routine
def _standardise(root: Array, centre: Array, point: Array, z: Array) -> None:
    """Invert `_place`."""
    for a in range(len(z) - 1, -1, -1):
        known = dot(root[a, a + 1 :], z[a + 1 :], len(z) - a - 1)
        z[a] = (point[a] - centre[a] - known) / root[a, a]


@routine
def _pull_back(root: Array, gradient: Array, out: Array) -> None:
    for b in range(len(out)):
        out[b] = 0.0
    for a in range(len(out)):
        for b in range(a, len(out)):
            out[b] += root[a, b] * gradient[a]


@routine
def _centre(
    problem: Problem, prior: PriorArrays, tracks: Tracks, proposal: Proposal, box: int,
    split: Array, out: Array, gradient: Array, shift: Array, at: Array, work: Array,
) -> None:  # fmt: skip
    """Move the box's mode by one Newton step for the rows that the split places differently."""
    track, level = split[0], np.int64(GRADIENT)
    log_prior(prior, proposal.mode[box], at)
    for k in range(len(out)):
        gradient[k] = 0.0
    for j in range(len(split) - 1):
        cut, anchor = split[j + 1], proposal.anchor[box, j]
        for side in range(2):
            sign = 1.0 if (cut > anchor) == (side == 0) else -1.0
            accumulate(
                problem, at[VALUES], tracks.delay[track], tracks.states[track, j + side],
                min(cut, anchor), max(cut, anchor), level, sign, gradient, at, work,
            )  # fmt: skip
    for k in range(len(out)):
        gradient[k] *= at[SLOPE, k]
    _pull_back(proposal.root[box], gradient, shift)
    length = math.sqrt(dot(shift, shift, len(out)))
    for k in range(len(out)):
        shift[k] = shift[k] * _MAX_SHIFT / max(length, _MAX_SHIFT) if length < math.inf else 0.0
    _place(proposal.root[box], proposal.mode[box], shift, out)


@routine
def _find_box(proposal: Proposal, split: Array) -> int:
    for box in range(len(proposal.track)):
        inside = proposal.track[box] == split[0]
        for j in range(len(split) - 1):
            inside = inside and proposal.low[box, j] <= split[j + 1] <= proposal.high[box, j]
        if inside:
            return box
    return -1


@routine
def _pick(cumulative: Array, uniform: float) -> int:
    low, high, target = 0, len(cumulative) - 1, uniform * cumulative[len(cumulative) - 1]
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] > target:
            high = middle
        else:
            low = middle + 1
    return low


@routine
def _log_proposal(proposal: Proposal, box: int, split: Array) -> float:
    """Return the log probability of proposing the split, over the volume that z stands for there."""
    total = proposal.log_probability[box] - proposal.log_volume[box]
    for j in range(len(split) - 1):
        entry = proposal.table_start[box, j] + split[j + 1] - proposal.low[box, j]
        total += proposal.cut_log_probability[entry]
    return total


@routine
def _rotate(z: Array, momentum: Array, angle: float) -> None:
    cosine, sine = math.cos(angle), math.sin(angle)
    for k in range(len(z)):
        z[k], momentum[k] = cosine * z[k] + sine * momentum[k], cosine * momentum[k] - sine * z[k]


@routine
def _log_stretch(at: Array) -> float:
    total = 0.0
    for slope in at[SLOPE]:
        total += math.log(abs(slope))
    return total


@kernel
def _slide(
    problem: Problem, prior: PriorArrays, tracks: Tracks, split: Array, root: Array, centre: Array,
    rng: np.random.Generator, free: Array, current: float, gradient: Array, at: Array, work: Array,
) -> float:  # fmt: skip
    """Move ``free`` and its ``gradient`` in place, and return the new log posterior."""
    size = len(free)
    middle, slope, u, other = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    turned, values, trial = np.empty(size), np.empty(size), np.empty(size)
    # The tangent at the centre carries the normal approximation to the coefficients' own scale.
    log_prior(prior, centre, at)
    copy(at[VALUES], middle)
    copy(at[SLOPE], slope)
    log_prior(prior, free, at)
    for k in range(size):
        values[k], other[k] = (
            centre[k] + (at[VALUES, k] - middle[k]) / slope[k],
            rng.standard_normal(),
        )
    _standardise(root, centre, values, u)
    level = current - _log_stretch(at) + 0.5 * dot(u, u, size) + math.log(rng.random())
    angle = 2.0 * math.pi * rng.random()
    low, high = angle - 2.0 * math.pi, angle
    for _ in range(_MAX_SHRINKS):
        for k in range(size):
            turned[k] = math.cos(angle) * u[k] + math.sin(angle) * other[k]
        _place(root, centre, turned, values)
        for k in range(size):
            values[k] = middle[k] + slope[k] * (values[k] - centre[k])
        if unconstrain(prior, values, trial):
            reached = _log_posterior(problem, prior, tracks, split, trial, values, at, work)
            if reached - _log_stretch(at) + 0.5 * dot(turned, turned, size) > level:
                copy(trial, free)
                copy(values, gradient)
                return reached
        low, high = (angle, high) if angle < 0.0 else (low, angle)
        angle = low + (high - low) * rng.random()
    return current


@interruptible
@kernel
def advance(
    problem: Problem, prior: PriorArrays, tracks: Tracks, mirrors: Mirrors, proposal: Proposal,
    rng: np.random.Generator, free: Array, split: Array,
    draws: int, moves: Moves,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """Advance ``free`` and ``split`` in place, by ``sweeps`` rounds of moves for each draw.

    Returns the free coefficients and the split of each draw, and its log posterior, the mean
    acceptance probabilities of its glides and of its jumps, its largest z, and
    the acceptance probability of its likeliest reflection.
    """
    sweeps, jumps, steps, fine_share, long_share, redraw_every, reflect_every = moves
    size, segments, rows = len(free), len(split), tracks.order.shape[1]
    kept, splits = np.empty((draws, size)), np.empty((draws, segments), np.int64)
    stats = np.zeros((draws, 5))
    z, centre, new_z, new_centre = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    trial, momentum, force = np.empty(size), np.empty(size), np.empty(size)
    gradient, new_gradient = np.empty(size), np.empty(size)
    new_split, uniforms = split.copy(), np.empty(segments)
    at, work = np.zeros((PRIOR_ROWS, size)), np.empty(WORKSPACE)
    densities, spare = np.empty((len(problem.states), rows)), np.empty(rows)
    scratch = scratch_space(tracks)
    box, current, slides = -1, 0.0, 0
    for k in range(size):
        slides = _SLIDES if prior.lower[k] > -math.inf or prior.upper[k] < math.inf else slides
    for sweep in range(draws * sweeps):
        draw = sweep // sweeps
        if segments > 1 and sweep % redraw_every == redraw_every - 1:
            log_prior(prior, free, at)
            state_log_densities(problem, tracks.order, at[VALUES], densities, spare, work)
            for j in range(segments):
                uniforms[j] = rng.random()
            draw_split(tracks, densities, scratch, uniforms, split)
            box = -1
        for mirror in range(len(mirrors.turned) if (sweep + 1) % reflect_every == 0 else 0):
            if box < 0:
                current = _log_posterior(problem, prior, tracks, split, free, gradient, at, work)
            image = reflect(problem, tracks, mirrors, mirror, split, free)
            odds = (
                _log_posterior(problem, prior, tracks, split, image, new_gradient, at, work)
                - current
            )
            # Half the time, or two equal modes would only take turns.
            chance = 0.5 * math.exp(min(odds, 0.0)) if odds == odds else 0.0
            stats[draw, 4] = max(stats[draw, 4], chance)
            if rng.random() < chance:
                copy(image, free)
                box = -1
        if box < 0:
            box = _find_box(proposal, split)
            _centre(problem, prior, tracks, proposal, box, split, centre, gradient, force, at, work)
            _standardise(proposal.root[box], centre, free, z)
            current = _log_posterior(problem, prior, tracks, split, free, gradient, at, work)

        for _ in range(slides):
            root = proposal.root[box]
            current = _slide(
                problem, prior, tracks, split, root, centre, rng, free, current, gradient, at, work
            )
            _standardise(root, centre, free, z)

        for _ in range(jumps):
            new_box = _pick(proposal.cumulative, rng.random())
            track = new_split[0] = proposal.track[new_box]
            same, admissible = track == split[0], True
            for j in range(1, segments):
                first, low = proposal.table_start[new_box, j - 1], proposal.low[new_box, j - 1]
                table = proposal.cut_cumulative[
                    first : first + proposal.high[new_box, j - 1] - low + 1
                ]
                new_split[j] = low + _pick(table, rng.random())
                same = same and new_split[j] == split[j]
                if j > 1 and new_split[j] - new_split[j - 1] < tracks.min_rows[track, j - 1]:
                    admissible = False
            if same or not admissible:
                stats[draw, 2] += same / (jumps * sweeps)
                continue
            _centre(
                problem, prior, tracks, proposal, new_box, new_split,
                new_centre, new_gradient, force, at, work,
            )  # fmt: skip
            _place(proposal.root[new_box], new_centre, z, trial)
            reached = _log_posterior(
                problem, prior, tracks, new_split, trial, new_gradient, at, work
            )
            odds = reached - current + _log_proposal(proposal, box, split)
            odds -= _log_proposal(proposal, new_box, new_split)
            chance = math.exp(min(odds, 0.0)) if odds == odds else 0.0
            stats[draw, 2] += chance / (jumps * sweeps)
            if rng.random() < chance:
                box, current = new_box, reached
                for j in range(segments):
                    split[j] = new_split[j]
                copy(new_centre, centre)
                copy(trial, free)
                copy(new_gradient, gradient)

        # A quarter turn makes z independent.
        luck = rng.random()
        count = steps * (1 if luck > fine_share else 3 if luck > fine_share**2 else 12)
        angle = 0.5 * math.pi * (0.92 + 0.16 * rng.random()) / count
        if rng.random() < long_share:
            count *= 3 + 2 * int(4 * rng.random())
        kick = math.tan(0.5 * angle)  # makes a constant force, as from a misplaced centre, exact
        root, reached = proposal.root[box], current
        for k in range(size):
            momentum[k], new_z[k], new_gradient[k] = rng.standard_normal(), z[k], gradient[k]
        odds = 0.5 * dot(momentum, momentum, size) - current
        for step in range(count + 1):
            _pull_back(root, new_gradient, force)
            for k in range(size):
                momentum[k] += kick * (2.0 if 0 < step < count else 1.0) * (force[k] + new_z[k])
            if step == count or reached == -math.inf:
                break
            _rotate(new_z, momentum, angle)
            _place(root, centre, new_z, trial)
            reached = _log_posterior(problem, prior, tracks, split, trial, new_gradient, at, work)
        odds += reached - 0.5 * dot(momentum, momentum, size)
        chance = math.exp(min(odds, 0.0)) if odds == odds else 0.0
        stats[draw, 1] += chance / sweeps
        if rng.random() < chance:
            current = reached
            copy(new_z, z)
            copy(trial, free)
            copy(new_gradient, gradient)

        copy(free, kept[draw])
        for j in range(segments):
            splits[draw, j] = split[j]
        stats[draw, 0] = current
        for k in range(size):
            stats[draw, 3] = max(stats[draw, 3], abs(z[k]))
    return kept, splits, stats
