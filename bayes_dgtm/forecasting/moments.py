"""Means and standard deviations that no few paths rule, and that are withheld where none exists."""

import math
from typing import NamedTuple

import numpy as np

from bayes_dgtm.data.table import Table
from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import probability

#: The most paths that may be left out of a mean.
MOST_STRAYS = 0.05
# A path strays beyond this many times the reach of all but the few farthest, or of nine in ten.
_BEYOND_FEW, _BEYOND_MOST = 5.0, 30.0
# The few farthest paths rule a mean or a variance if they supply more than this share of it.
_OF_MEAN, _OF_VARIANCE = 0.25, 0.6


class Moments(NamedTuple):
    """By time: the mean and sd, NaN where a few paths would rule them, and the paths left out."""

    mean: Array
    sd: Array
    strays: Array


def interval(values: Array, prob: float) -> Array:
    """Return the lower end, the median and the upper end over the first axis."""
    tail = (1 - probability(prob, "prob")) / 2
    # Values that occurred: counts stay whole, and huge neighbours cannot overflow.
    ranks = np.quantile(np.arange(len(values)), [tail, 0.5, 1 - tail], method="inverted_cdf")
    # NumPy sorts with SIMD, which beats its selection of several ranks.
    return np.sort(values, axis=0)[ranks.astype(int)]


def _few(paths: int) -> int:
    return int(min(math.sqrt(paths) / 2, MOST_STRAYS * paths))


def fence(reach: Array, span: float) -> Array:
    """Return the distance from the centre beyond which a path strays, from sorted distances.

    None strays within ``span``, the range of the data, so that a rare flood counts.
    """
    paths = len(reach)
    relative = np.fmin(
        _BEYOND_FEW * reach[-1 - _few(paths)], _BEYOND_MOST * reach[-1 - paths // 10]
    )
    return np.fmax(relative, span)


@np.errstate(all="ignore")
def steady_moments(means: Array, variances: Array, span: float, positive: bool) -> Moments:
    """Pool means and variances by (path, time), without the paths that stray."""
    paths, few = len(means), _few(len(means))
    centre = np.sort(means, axis=0)[paths // 2]
    distance = np.abs(means - centre)
    finite = np.where(np.isinf(variances), 0.0, variances)
    reach = distance + np.sqrt(finite)
    limit = fence(np.sort(reach, axis=0), span)
    kept = reach <= limit
    count = kept.sum(axis=0)
    mean = centre + np.where(kept, means - centre, 0.0).sum(axis=0) / count
    squares = np.where(kept, (means - mean) ** 2 + finite, 0.0)
    sd = np.sqrt(squares.sum(axis=0) / count)

    def of_few(parts: Array) -> Array:
        return np.sort(parts, axis=0)[paths - few :].sum(axis=0)

    # Here strays count as if at the fence, so that cutting off a heavy tail does not hide it.
    size = np.fmin(reach, limit).sum(axis=0) + paths * np.abs(centre) * positive
    sound = (count >= (1 - MOST_STRAYS) * paths) & np.isfinite(mean)
    sound &= of_few(np.where(kept, distance, limit)) <= _OF_MEAN * size
    squares = np.where(kept, squares, limit**2)
    steady = sound & np.isfinite(sd) & (of_few(squares) <= _OF_VARIANCE * squares.sum(axis=0))
    steady &= np.isinf(variances).mean(axis=0) <= MOST_STRAYS
    return Moments(np.where(sound, mean, np.nan), np.where(steady, sd, np.nan), paths - count)


#: Values, by (side, far or farther, end of a doubling), between which the tails are measured.
PROBES = np.multiply.outer(np.multiply.outer([-1.0, 1.0], [1e30, 1e60]), [1.0, 2.0])
_PROBED_PATHS, _PROBED_CELLS = 200, 100_000


def response_probes(process: Process, table: Table, on_data_scale: bool) -> Array:
    """Return the response's values where what is reported equals `PROBES`."""
    if not on_data_scale:
        return PROBES
    # The other values that the response reads only shift or stretch it, so any row will do.
    response, name, source = process.response, process.column, Source.of(table)
    row = np.flatnonzero(~np.isnan(response.at(source, np.arange(len(table)))))[-1]
    start = row - max(response.lags[name])
    trial = np.tile(table.values(name)[start : row + 1], (PROBES.size, 1))
    trial[:, -1] = PROBES.ravel()
    return response.at(source.with_column(name, trial, start), [row]).reshape(PROBES.shape)


@np.errstate(all="ignore")
def tail_index(given: Distribution, probes: Array) -> Array:
    """Return the power at which each tail falls, by (lower or upper, time).

    Only moments of a lower order exist. It is read off the density, so that it holds for any
    family.
    """
    paths, times = given.eta.shape
    count = min(paths, _PROBED_PATHS, max(_PROBED_CELLS // times, 1))
    cells = given[
        np.repeat(np.arange(count) * paths // count, times), np.tile(np.arange(times), count)
    ]
    found = np.full((2, count * times), np.inf)
    for side, pairs in enumerate(probes):
        if np.isfinite(pairs).all() and given.family.support.contains(pairs).all():
            far, farther = (
                cells.log_density(np.full(count * times, a)) + np.log(abs(b - a)) for a, b in pairs
            )
            index = (far - farther) / math.log(PROBES[1, 1, 0] / PROBES[1, 0, 0])
            # A tail that does not fall here belongs to a path that ran away, or to a count's limit.
            found[side] = np.where(index > 0, index, np.inf)
    # Less a hair, since a power of exactly 2 has no variance.
    return np.sort(found.reshape(2, count, times), axis=1)[:, int(MOST_STRAYS * count)] - 1e-6
