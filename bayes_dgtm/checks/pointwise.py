"""Each row's log density given the other rows, with the delay and thresholds integrated out."""

import math
from collections.abc import Iterator

import numpy as np

from bayes_dgtm.design.centring import Centring
from bayes_dgtm.design.design import Design
from bayes_dgtm.inference.problem import build_problem
from bayes_dgtm.kernels.rows import WORKSPACE, state_log_densities
from bayes_dgtm.kernels.structures import Problem, Tracks
from bayes_dgtm.kernels.sums import best_case, leave_one_out, scratch_space
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import kernel, routine
from bayes_dgtm.utils.threads import thread_limit, thread_pool

_LOST_IN_ROUNDING = 37.0  # log units
_CHUNK_CELLS = 20_000_000


def integrated_chunks(design: Design, coefficients: Array) -> Iterator[Array]:
    """Yield log p(y[t] | other rows, coefficients) by (draw, row), some draws at a time."""
    centring = Centring(design)
    problem, centred = build_problem(centring), coefficients @ centring.to_centred.T
    threads, rows = thread_limit(), len(design.y)
    length = max(_CHUNK_CELLS // rows, threads)

    def fill(values: Array, out: Array) -> None:
        _fill_pointwise(problem, design.splits.tracks, values, out)

    with thread_pool() as pool:
        for start in range(0, len(centred), length):
            values = centred[start : start + length]
            out = np.empty((len(values), rows))
            list(pool.map(fill, np.array_split(values, threads), np.array_split(out, threads)))
            yield out


@routine
def _widest_spread(densities: Array) -> float:
    """Return the most that leaving out one row can change the log odds of two splits."""
    widest = 0.0
    for state in range(1, len(densities)):
        for other in range(state):
            for row in range(densities.shape[1]):
                spread = abs(densities[state, row] - densities[other, row])
                widest = max(widest, spread if spread == spread else math.inf)
    return widest


@routine
def _log_sum_of_states(others: Array, row: int) -> float:
    largest, total = -math.inf, 0.0
    for state in range(len(others)):
        largest = max(largest, others[state, row])
    for state in range(len(others)):
        gap = largest - others[state, row]
        if gap < _LOST_IN_ROUNDING:
            total += math.exp(-gap) if gap > 0.0 else 1.0
    return largest + math.log(total) if total > 1.0 else largest


@kernel
def _only(tracks: Tracks, kept: Array) -> Tracks:
    return Tracks(
        tracks.ordering[kept], tracks.states[kept], tracks.min_rows[kept],
        tracks.cut_weight[kept], tracks.log_prior[kept], tracks.order,
    )  # fmt: skip


@kernel
def _fill_pointwise(problem: Problem, tracks: Tracks, values: Array, out: Array) -> None:
    rows, segments = out.shape[1], tracks.states.shape[1]
    densities, spare = np.empty((len(problem.terms), rows)), np.empty(rows)
    work, scratch = np.zeros(WORKSPACE), scratch_space(tracks)
    bounds, best = np.empty(len(tracks.ordering)), np.empty(segments)
    kept = np.ones(len(bounds), np.bool_)
    chosen = tracks
    for draw in range(len(values)):
        state_log_densities(problem, tracks.order, values[draw], densities, spare, work)
        if segments == 1:
            for row in range(rows):
                out[draw, row] = densities[0, row]
            continue
        for track in range(len(bounds)):
            bounds[track] = best_case(tracks, track, densities, best)
        reach = _widest_spread(densities) + _LOST_IN_ROUNDING
        # Try the tracks that the last draw needed; a total from too few errs on the safe side.
        total, others = leave_one_out(chosen, densities, scratch)
        missing = changed = False
        for track in range(len(bounds)):
            needed = not bounds[track] + reach < total
            missing |= needed and not kept[track]
            changed |= needed != kept[track]
            kept[track] = needed
        if changed:
            chosen = _only(tracks, np.flatnonzero(kept))
        if missing:
            total, others = leave_one_out(chosen, densities, scratch)
        for row in range(rows):
            out[draw, row] = total - _log_sum_of_states(others, row)
