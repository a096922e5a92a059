"""What one fit says about a whole box of splits: a range of positions for each cut."""

import math

import numpy as np

from bayes_dgtm.kernels.linalg import cholesky, copy, solve_lower
from bayes_dgtm.kernels.prior import PRIOR_ROWS, SLOPE, VALUES, log_prior
from bayes_dgtm.kernels.rows import OBSERVED, WORKSPACE, accumulate, row_log_densities
from bayes_dgtm.kernels.structures import PriorArrays, Problem, Tracks
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import interruptible, kernel, routine

#: The columns of a box's summary, by cut: a bound on the change in the maximum; the log sum of the
#: change's exponential, weighted by the prior; a bound on that sum; and the mean gain under that
#: bound, which says how poorly the one fit serves the box.
BOUND, LOG_MASS, LOG_MASS_BOUND, MISFIT = range(4)

_CHECKPOINTS = 12  # on each side of the anchor
# When an outlier joins a regime, refitting its dispersion gains up to twice the quadratic's figure.
_SAFETY = 2.5
# Once the gain is a sizeable share of a regime's rows, a few stray rows rule its fit, and the
# quadratic can fall short many times over.
_SAFETY_PER_SHARE = 200.0
_CRUDE_START = 10.0
_NEGLIGIBLE = 30.0  # log units


@routine
def _next_candidate(weight: Array, position: int, limit: int, direction: int) -> int:
    """Return the first candidate from a position on, or a position past the limit."""
    while (limit - position) * direction >= 0 and weight[position] == -math.inf:
        position += direction
    return position


@interruptible
@kernel
def tighten(tracks: Tracks, track: int, low: Array, high: Array) -> tuple[bool, Array]:
    """Shrink a box in place to its admissible splits.

    Returns whether it has any, and the cuts of a central one.
    """
    cuts, weight, least = len(low), tracks.cut_weight[track], tracks.min_rows[track]
    anchor = np.empty(cuts, np.int64)
    up, down = np.int64(1), np.int64(-1)
    for j in range(cuts):
        first = max(low[j], low[j - 1] + least[j]) if j else low[j]
        low[j] = _next_candidate(weight[j], first, high[j], up)
    for j in range(cuts - 1, -1, -1):
        last = min(high[j], high[j + 1] - least[j + 1]) if j < cuts - 1 else high[j]
        high[j] = _next_candidate(weight[j], last, low[j], down)
        if high[j] < low[j]:
            return False, anchor
    for j in range(cuts):
        middle = max((low[j] + high[j]) // 2, anchor[j - 1] + least[j] if j else 0)
        anchor[j] = _next_candidate(weight[j], middle, high[j], up)
    return True, anchor


@interruptible
@kernel
def survey(
    problem: Problem, prior: PriorArrays, tracks: Tracks, track: int, low: Array, high: Array,
    anchor: Array, free: Array, information: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """Move each cut through a box, away from the split at which the coefficients were fitted.

    The change in the maximum is the change in the likelihood at the same coefficients, plus the
    gain from refitting them, which a quadratic predicts from the score and the information of
    the rows that changed sides.

    Returns the predicted change by (cut, position less ``low``), and the summary.
    """
    size, rows, ordering, width = len(free), tracks.order.shape[1], tracks.ordering[track], 1
    for j in range(len(low)):
        width = max(width, high[j] - low[j] + 1)
    change, summary = np.zeros((len(low), width)), np.zeros((len(low), MISFIT + 1))
    bound, gains = np.empty(width), np.empty(width)
    joining, leaving = np.empty(width), np.empty(width)
    score, whitened, added = np.empty(size), np.empty(size), np.empty((size, size))
    moved, lower = np.empty((size, size)), np.zeros((size, size))
    at, work, level = np.zeros((PRIOR_ROWS, size)), np.empty(WORKSPACE), np.int64(OBSERVED)
    log_prior(prior, free, at)
    values, slope = at[VALUES], at[SLOPE]
    for j in range(len(low)):
        weight, first, centre = tracks.cut_weight[track, j], low[j], anchor[j]
        bound[centre - first] = gains[centre - first] = 0.0
        for direction in (-1, 1):
            end = high[j] if direction > 0 else first
            to = tracks.states[track, j + (direction < 0)]
            away = tracks.states[track, j + (direction > 0)]
            beyond = (
                anchor[j + direction] if 0 <= j + direction < len(low) else (direction > 0) * rows
            )
            shrinking = max(abs(beyond - centre), rows // 20, 1)
            start, count = min(centre, end), abs(end - centre)
            row_log_densities(problem, values, ordering, to, start, joining[:count], work)
            row_log_densities(problem, values, ordering, away, start, leaving[:count], work)
            score.fill(0.0)
            added.fill(0.0)
            position, difference, gain, crude = centre, 0.0, 0.0, _CRUDE_START
            while position != end:
                stride = min(1 + count // _CHECKPOINTS, abs(end - position))
                stop = _next_candidate(weight, position + direction * stride, end, direction)
                a, b = min(position, stop), max(position, stop)
                accumulate(problem, values, ordering, to, a, b, level, 1.0, score, added, work)
                accumulate(problem, values, ordering, away, a, b, level, -1.0, score, added, work)
                for p in range(size):
                    whitened[p] = score[p] * slope[p]
                    for q in range(p + 1):
                        moved[p, q] = information[p, q] + added[p, q] * slope[p] * slope[q]
                before, gain = gain, math.inf
                if cholesky(moved, information, lower):
                    gain = 0.5 * solve_lower(lower, whitened)
                for step in range(1, b - a + 1):
                    row = position + (step - 1 if direction > 0 else -step) - start
                    difference += joining[row] - leaving[row]
                    i = position + direction * step - first
                    # Where the quadratic has no maximum, the rows that moved still limit the gain.
                    crude += abs(joining[row] - leaving[row]) + 1.0
                    known = max(before, gain) < math.inf and crude < math.inf
                    gains[i] = max(before, gain) if known else crude
                    safety = _SAFETY + _SAFETY_PER_SHARE * gains[i] / shrinking
                    bound[i] = difference + safety * gains[i] if crude < math.inf else math.inf
                    predicted = difference + before + (gain - before) * step / (b - a)
                    change[j, i] = predicted if known else 0.0
                position = stop
        _summarise(weight[first : high[j] + 1], change[j], bound, gains, summary[j])
    return change, summary


@routine
def _summarise(weight: Array, change: Array, bound: Array, gains: Array, out: Array) -> None:
    top_change = top_bound = -math.inf
    for i in range(len(weight)):
        if weight[i] > -math.inf:
            top_change, top_bound = max(top_change, change[i]), max(top_bound, bound[i])
    mass = most = misfit = 0.0
    for i in range(len(weight)):
        if change[i] - top_change + weight[i] > -_NEGLIGIBLE:
            mass += math.exp(change[i] - top_change + weight[i])
        if bound[i] - top_bound + weight[i] > -_NEGLIGIBLE:
            share = math.exp(bound[i] - top_bound + weight[i])
            most, misfit = most + share, misfit + share * gains[i]
    out[BOUND], out[LOG_MASS] = top_bound, top_change + math.log(mass)
    out[LOG_MASS_BOUND] = top_bound + math.log(most) if top_bound < math.inf else math.inf
    out[MISFIT] = misfit / most if top_bound < math.inf else math.inf


@kernel
def log_volume(information: Array, lower: Array) -> float:
    """Factor the information into ``lower``, and return half the log determinant of its inverse.

    Rounding or a saddle point may leave it short of positive definite; its diagonal is then raised.
    """
    raised, total = information.copy(), math.nan
    for attempt in range(12):
        if cholesky(raised, information, lower):
            total = 0.0
            for k in range(len(lower)):
                total -= math.log(lower[k, k])
            if total < math.inf:
                return total
        for k in range(len(lower)):
            copy(information[k], raised[k])
            raised[k, k] = abs(information[k, k]) * (1.0 + 10.0 ** (attempt - 9))
    return math.nan
