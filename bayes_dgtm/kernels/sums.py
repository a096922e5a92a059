"""Sums over every split, in time linear in the rows.

Log densities are only ever added: subtracting a running total would let one impossible row
cancel all the others.
"""

import math

import numpy as np

from bayes_dgtm.kernels.structures import Tracks
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import kernel, routine

_NEGLIGIBLE = 37.0  # log units; beyond this a term is lost in rounding

# Rows of the scratch space.
_OWN, _ENTER, _DONE, _HEAD, _TAIL, _REST = range(6)


@routine
def _log_add(a: float, b: float) -> float:
    larger, gap = max(a, b), abs(a - b)
    return larger + math.log(1.0 + math.exp(-gap)) if gap < _NEGLIGIBLE else larger


@routine
def _block_sums(own: Array, rows: int, length: int, head: Array, tail: Array) -> None:
    """Sum within blocks, so that the ``length`` rows from a sum to tail[a] + head[a + length]."""
    for first in range(0, rows + 1, length):
        stop = min(first + length, rows)
        head[first] = 0.0
        for i in range(first + 1, min(first + length, rows + 1)):
            head[i] = head[i - 1] + own[i - 1]
        total = 0.0
        for i in range(stop - 1, first - 1, -1):
            total += own[i]
            tail[i] = total


@routine
def _forward(tracks: Tracks, track: int, densities: Array, scratch: Array) -> float:
    """Return the log of the likelihood times the prior, summed over a track's splits.

    For each segment, ``_ENTER`` sums over the ways in which it can begin at each position, and
    ``_DONE`` over the ways in which it can have its minimum of rows and end there.
    """
    order, rows = tracks.order[tracks.ordering[track]], densities.shape[1]
    for segment in range(len(scratch)):
        space, least = scratch[segment], tracks.min_rows[track, segment]
        own, enter, done = space[_OWN], space[_ENTER], space[_DONE]
        source = densities[tracks.states[track, segment]]
        for i in range(rows):
            own[i] = source[order[i]]
        if segment == 0:
            for i in range(rows + 1):
                enter[i] = -math.inf
            enter[0] = tracks.log_prior[track]
        else:
            before, weight = scratch[segment - 1, _DONE], tracks.cut_weight[track, segment - 1]
            for i in range(rows + 1):
                enter[i] = before[i] + weight[i]
        if least:
            _block_sums(own, rows, least, space[_HEAD], space[_TAIL])
        running = -math.inf
        for i in range(rows + 1):
            if i >= least:
                window = space[_TAIL, i - least] + space[_HEAD, i] if least else 0.0
                running = _log_add(running, enter[i - least] + window)
            done[i] = running
            if i < rows:
                running += own[i]
    return scratch[len(scratch) - 1, _DONE, rows]


@routine
def _add_early_rows(space: Array, least: int, order: Array, out: Array) -> None:
    """Add the splits in which a row is among the first ``least`` of its segment."""
    own, enter, rest = space[_OWN], space[_ENTER], space[_REST]
    head, tail, rows = space[_HEAD], space[_TAIL], len(order)
    for first in range(0, rows, least):
        stop = min(first + least, rows)
        running = -math.inf  # windows that begin in this block
        for i in range(first, stop):
            if i + least <= rows:
                running = _log_add(running, enter[i] + head[i + least] + rest[i + least])
            out[order[i]] = _log_add(
                out[order[i]], running + (tail[i + 1] if i + 1 < stop else 0.0)
            )
            running += own[i]
        running = -math.inf  # windows that begin in the block before
        for i in range(stop - 1, first - 1, -1):
            begin = i + 1 - least
            if 0 <= begin < first:
                running = _log_add(running, enter[begin] + tail[begin] + rest[i + 1])
            out[order[i]] = _log_add(out[order[i]], running + head[i])
            running += own[i]


@routine
def _backward(tracks: Tracks, track: int, scratch: Array, out: Array) -> None:
    """After `_forward`, add the sum over the splits that put a row in a state, less that row."""
    order = tracks.order[tracks.ordering[track]]
    rows, last = len(order), len(scratch) - 1
    for segment in range(last, -1, -1):
        space, following = scratch[segment], scratch[min(segment + 1, last)]
        own, done, rest = space[_OWN], space[_DONE], space[_REST]
        least = tracks.min_rows[track, min(segment + 1, last)]
        target = out[tracks.states[track, segment]]
        running = 0.0 if segment == last else -math.inf
        for i in range(rows, -1, -1):
            if i < rows:
                target[order[i]] = _log_add(target[order[i]], done[i] + running)
                running += own[i]
            if segment < last and i + least <= rows:
                window = following[_TAIL, i] + following[_HEAD, i + least] if least else 0.0
                leave = tracks.cut_weight[track, segment, i] + window + following[_REST, i + least]
                running = _log_add(running, leave)
            rest[i] = running
        if tracks.min_rows[track, segment]:
            _add_early_rows(space, tracks.min_rows[track, segment], order, target)


@routine
def best_case(tracks: Tracks, track: int, densities: Array, best: Array) -> float:
    """Return the largest log likelihood of any cuts, admissible or not: a bound on the track's."""
    states = tracks.states[track]
    for segment in range(len(best)):
        best[segment] = 0.0
    for row in tracks.order[tracks.ordering[track]]:
        before = -math.inf
        for segment in range(len(best)):
            before = max(before, best[segment] + densities[states[segment], row])
            best[segment] = before
    return best[len(best) - 1]


@kernel
def scratch_space(tracks: Tracks) -> Array:
    """Return room for the recursions of one track."""
    return np.empty((tracks.states.shape[1], _REST + 1, tracks.order.shape[1] + 1))


@kernel
def track_totals(tracks: Tracks, densities: Array, scratch: Array) -> Array:
    """Return each track's share of the likelihood, given log densities of shape (state, row)."""
    totals = np.empty(len(tracks.ordering))
    for track in range(len(totals)):
        totals[track] = _forward(tracks, track, densities, scratch)
    return totals


@kernel
def leave_one_out(tracks: Tracks, densities: Array, scratch: Array) -> tuple[float, Array]:
    """Return the log likelihood L with the split summed out, and an array W of (state, row).

    exp(W) sums the other rows' likelihood over the splits that put the row in the state. So
    exp(W + densities - L) is the probability of that state, and L - logsumexp(W) is the row's
    log density given all the other rows.
    """
    total, others = -math.inf, np.full(densities.shape, -math.inf)
    for track in range(len(tracks.ordering)):
        total = _log_add(total, _forward(tracks, track, densities, scratch))
        _backward(tracks, track, scratch, others)
    return total, others


@kernel
def draw_split(
    tracks: Tracks, densities: Array, scratch: Array, uniforms: Array, split: Array
) -> None:
    """Draw ``split`` (the track, then its cuts) given the densities, with one uniform for each."""
    totals, best = np.empty(len(tracks.ordering)), np.empty(len(scratch))
    last = 0
    for track in range(len(totals)):
        totals[track] = best_case(tracks, track, densities, best)
        last = track if totals[track] > totals[last] else last
    # The bound is ten times cheaper than the sum, and most delays have no mass.
    first, total = last, -math.inf
    for step in range(len(totals)):
        track = (first + step) % len(totals)
        if totals[track] > total - _NEGLIGIBLE:
            totals[track], last = _forward(tracks, track, densities, scratch), track
            total = _log_add(total, totals[track])
        else:
            totals[track] = -math.inf
    left = uniforms[0]
    for track in range(len(totals)):
        if totals[track] > -math.inf and left >= 0.0:
            split[0] = track
            left -= math.exp(totals[track] - total)
    track, end = split[0], densities.shape[1]
    if track != last:
        _forward(tracks, track, densities, scratch)
    for segment in range(len(scratch) - 1, 0, -1):
        space, left, within = scratch[segment], uniforms[segment], 0.0
        for begin in range(end, -1, -1):
            if begin < end:
                within += space[_OWN, begin]
            share = space[_ENTER, begin] + within - space[_DONE, end]
            if share > -_NEGLIGIBLE and end - begin >= tracks.min_rows[track, segment]:
                split[segment] = begin
                left -= math.exp(share)
                if left < 0.0:
                    break
        end = split[segment]
