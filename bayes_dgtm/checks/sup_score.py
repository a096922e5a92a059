"""The supremum over thresholds of a robust score statistic, and its replicates (Hansen 1996).

Nothing is refitted. A replicate redraws the noise in each row's score, and one pass along the
sorted rows then gives the statistic at every threshold, for many replicates at once.
"""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from bayes_dgtm.inference.information import RowScores, inverse, whitening
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import kernel

_LANES = 512  # replicates in one pass
_TABLE_PER_LANE = 128  # draws in the table; so many leave the replicates all but uncorrelated
_SINGULAR = 1e-9  # a direction's variance on one side, as a share of that over all rows


class Scan(NamedTuple):
    """The rows of one of the null's regimes along an ordering, and where they may be cut."""

    rows: Array
    allowed: Array  # (position,) whether a threshold may follow this row
    coefficients: Array  # those of the null that the alternative lets change there


class _Noise(NamedTuple):
    """The rows' scores, as fixed loadings on noise with unit covariance."""

    observed: Array  # (row, component)
    own: Array  # (row,) the tested submodel's score loads on the first component alone
    nuisance: Array  # (row, component, coefficient) loadings of the null's whitened scores
    cross: Array  # (row, coefficient) the information between those and the tested score


def sup_scores(
    rows: RowScores, submodel: int, scans: Iterable[Scan], replicates: int, rng: np.random.Generator
) -> tuple[float, Array]:
    """Return the largest statistic for a change in one submodel, and the same of each replicate."""
    jacobian, count = rows.jacobian(), len(rows.scores)
    loadings, observed, pool = _flipped(rows) if submodel == 0 else _resampled(rows, submodel)
    weighted = rows.expected @ jacobian
    whiten = whitening(np.tensordot(jacobian, weighted, ([0, 1], [0, 1])))
    # Estimating a coefficient matters only if it shares information with the tested score.
    cross = weighted[:, submodel] @ whiten
    matters = cross.any(axis=0)
    noise = _Noise(
        *map(
            np.ascontiguousarray,
            (
                observed,
                loadings[:, 0, submodel],
                np.tensordot(loadings @ jacobian, whiten[:, matters], 1),
                cross[:, matters],
            ),
        )
    )
    variance = np.tensordot(noise.nuisance, noise.nuisance, ([0, 1], [0, 1]))
    coupling = noise.own[:, None] * noise.nuisance[:, 0] - noise.cross @ variance / 2
    passes = []
    for scan in scans:
        terms = jacobian[:, submodel, scan.coefficients][scan.rows]
        scaled = terms * noise.own[scan.rows, None]
        passes.append((scan.rows, scan.allowed, terms @ whitening(scaled.T @ scaled)))
    found = []
    for done in range(0, max(replicates, 1), _LANES - 1):
        lanes = 1 + min(_LANES - 1, replicates - done)  # the first holds the data
        # A row's draws are a stretch of one shuffled table, which costs one random number a row.
        length = len(pool) * math.ceil(_TABLE_PER_LANE * lanes / len(pool))
        table = pool[np.resize(rng.permutation(length) % len(pool), length + lanes)].T.copy()
        starts = rng.integers(length, size=count)
        totals, best = _totals(noise, table, starts, lanes), np.zeros(lanes)
        for one in passes:
            _raise_to_best(noise, coupling, table, starts, totals, *one, best)
        found.append(best * count / totals[-1])  # each replicate has its own sample variance
    return float(found[0][0]), np.concatenate([best[1:] for best in found])


def restudentised_sup_scores(
    rows: RowScores, submodel: int, scans: Sequence[Scan], replicates: int, rng: np.random.Generator
) -> tuple[float, Array]:
    """Do the same as Hansen (2000): with normal multipliers, and each replicate's own variance."""
    jacobian = rows.jacobian()
    weighted, drawn, found = rows.expected @ jacobian, copy(rows), []
    covariance = inverse(np.tensordot(jacobian, weighted, ([0, 1], [0, 1])))
    for _ in range(replicates):
        scores = rows.scores * rng.normal(size=(len(jacobian), 1))
        drawn.scores = scores - weighted @ (covariance @ np.tensordot(scores, jacobian))
        found.append(sup_scores(drawn, submodel, scans, 0, rng)[0])
    return sup_scores(rows, submodel, scans, 0, rng)[0], np.array(found)


def _flipped(rows: RowScores) -> tuple[Array, Array, Array]:
    """Keep each row's own score and give it a random sign, which allows any variance in any row."""
    return rows.scores[:, None], np.ones((len(rows.scores), 1)), np.array([[1.0], [-1.0]])


def _resampled(rows: RowScores, submodel: int) -> tuple[Array, Array, Array]:
    """Exchange the standardised scores among rows. A dispersion's are too skewed for random signs."""
    first = np.roll(np.arange(rows.scores.shape[1]), -submodel)
    scores = rows.scores[:, first]
    spread = np.sqrt(rows.variances[:, first].clip(np.finfo(float).tiny))
    standard = np.where(spread > 1e-150, scores / spread, 0.0)
    whiten = whitening(standard.T @ standard / len(standard))
    observed = standard @ whiten
    loadings = (observed.T @ standard / len(standard)) * spread[:, None]
    return loadings[..., np.argsort(first)], observed, observed - observed.mean(axis=0)


@kernel
def _totals(noise: _Noise, table: Array, starts: Array, lanes: int) -> Array:
    """Return the null's score by (coefficient, lane), then the first component's sum of squares."""
    count, components, size = noise.nuisance.shape
    totals, drawn = np.zeros((size + 1, lanes)), np.empty(lanes)
    for row in range(count):
        for component in range(components):
            stretch = table[component, starts[row] :]
            for lane in range(lanes):
                drawn[lane] = stretch[lane]
            drawn[0] = noise.observed[row, component]
            for j in range(size):
                loading = noise.nuisance[row, component, j]
                for lane in range(lanes):
                    totals[j, lane] += loading * drawn[lane]
            if component == 0:
                for lane in range(lanes):
                    totals[size, lane] += drawn[lane] * drawn[lane]
    return totals


@kernel
def _raise_to_best(
    noise: _Noise, coupling: Array, table: Array, starts: Array, totals: Array,
    rows: Array, allowed: Array, terms: Array, best: Array,
) -> None:  # fmt: skip
    """Raise each lane of ``best`` to its largest statistic along these rows."""
    width, size, lanes = terms.shape[1], coupling.shape[1], len(best)
    score, solved = np.zeros((width, lanes)), np.empty((width, lanes))
    residual, statistic = np.empty(lanes), np.empty(lanes)
    # The score's variance is squares - cross coupled' - coupled cross'.
    squares, root = np.zeros((width, width)), np.zeros((width, width))
    cross, coupled = np.zeros((width, size)), np.zeros((width, size))
    for position in range(len(allowed)):
        row = rows[position]
        own, stretch = noise.own[row], table[0, starts[row] :]
        for lane in range(lanes):
            residual[lane] = own * stretch[lane]
        residual[0] = own * noise.observed[row, 0]
        for j in range(size):
            fitted = noise.cross[row, j]
            for lane in range(lanes):
                residual[lane] -= fitted * totals[j, lane]
        for a in range(width):
            term = terms[position, a]
            for lane in range(lanes):
                score[a, lane] += term * residual[lane]
            for b in range(a + 1):
                squares[a, b] += own * own * term * terms[position, b]
            for j in range(size):
                cross[a, j] += term * noise.cross[row, j]
                coupled[a, j] += term * coupling[row, j]
        if not allowed[position]:
            continue
        for lane in range(lanes):
            statistic[lane] = 0.0
        # Cholesky's factor, with reciprocals on its diagonal, and forward substitution beside it.
        for a in range(width):
            for b in range(a + 1):
                left = squares[a, b]
                for j in range(size):
                    left -= cross[a, j] * coupled[b, j] + coupled[a, j] * cross[b, j]
                for c in range(b):
                    left -= root[a, c] * root[b, c]
                if b < a:
                    root[a, b] = left * root[b, b]
                else:
                    root[a, a] = 1 / math.sqrt(left) if left > _SINGULAR else 0.0
            scale = root[a, a]
            for lane in range(lanes):
                solved[a, lane] = scale * score[a, lane]
            for b in range(a):
                share = scale * root[a, b]
                for lane in range(lanes):
                    solved[a, lane] -= share * solved[b, lane]
            for lane in range(lanes):
                statistic[lane] += solved[a, lane] * solved[a, lane]
        for lane in range(lanes):
            best[lane] = max(best[lane], statistic[lane])
