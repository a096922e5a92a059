"""Pareto-smoothed leave-one-out that sees the draws once, and never holds them all.

The estimates are ArviZ's (Vehtari et al. 2024). They depend only on each row's largest
importance ratios and on two sums, so memory grows with the root of the number of draws.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_dgtm.errors import ModelError
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.threads import thread_pool

_ROWS_AT_ONCE = 64  # keeps the grid of the Pareto fit in the processor's cache
_LEAST_TAIL = 5


class Scores(NamedTuple):
    """Each row's log predictive density without and with it in the fit, and its Pareto k."""

    elpd: Array
    lpd: Array
    pareto_k: Array


def smoothed_scores(chunks: Iterable[Array], draws: int, efficiency: float) -> Scores:
    """Score each row, from log likelihoods that arrive by (draw, row), some draws at a time.

    ``efficiency`` is the effective sample size as a share of the draws.
    """
    tail = int(3 * math.sqrt(draws / efficiency) if draws * efficiency > 225 else draws / 5)
    if tail < _LEAST_TAIL:
        raise ModelError(f"LOO needs at least 25 draws, but the fit has {draws}. Use more `draws`.")
    lowest, log_body, log_total = _reduce(chunks, tail + 1)
    elpd, pareto_k = np.empty((2, len(lowest)))
    for start in range(0, len(lowest), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        elpd[rows], pareto_k[rows] = _smooth(np.sort(-lowest[rows]), log_body[rows], draws)
    return Scores(elpd, log_total - math.log(draws), pareto_k)


def _reduce(chunks: Iterable[Array], count: int) -> tuple[Array, Array, Array]:
    """Return each row's lowest log likelihoods, log Σ 1/p over the rest, and log Σ p over all."""
    lowest = log_body = log_total = np.zeros(0)

    def merge(chunk: Array, part: slice) -> None:
        merged = np.hstack([lowest[part], chunk[:, part].T])
        log_total[part] = np.logaddexp(log_total[part], log_sum(merged[:, count:]))
        merged.partition(count - 1)
        lowest[part] = merged[:, :count]
        log_body[part] = np.logaddexp(log_body[part], log_sum(-merged[:, count:]))

    with thread_pool() as pool:
        for chunk in chunks:
            rows = chunk.shape[1]
            if not len(lowest):
                lowest = np.full((rows, count), np.inf)
                log_body, log_total = np.full((2, rows), -np.inf)
            step = max(1, 100_000 // (count + len(chunk)))
            parts = (slice(start, start + step) for start in range(0, rows, step))
            list(pool.map(partial(merge, chunk), parts))
    return lowest, log_body, log_total


def log_sum(values: Array) -> Array:
    """Return log Σ exp along the last axis; several times as fast as SciPy's on small blocks."""
    largest = np.nan_to_num(values.max(axis=-1), neginf=0.0)
    terms = values - largest[..., None]
    with np.errstate(divide="ignore"):
        return np.log(np.exp(terms, out=terms).sum(axis=-1)) + largest


@np.errstate(all="ignore")
def _smooth(log_ratios: Array, log_body: Array, draws: int) -> tuple[Array, Array]:
    """Return elpd and k from the largest log ratios in rising order; the first is the cutoff."""
    largest = log_ratios[:, -1]
    relative = log_ratios - largest[:, None]
    cutoff, raw = np.exp(relative[:, :1]), relative[:, 1:]
    count = raw.shape[1]
    shape, scale = _fit_pareto(np.exp(raw) - cutoff)
    levels = np.log1p(-np.arange(0.5, count) / count)
    quantiles = cutoff + (scale / shape)[:, None] * np.expm1(-shape[:, None] * levels)
    fitted = np.isfinite(quantiles).all(axis=1)
    weights = np.where(fitted[:, None], np.minimum(np.log(quantiles), 0), raw)
    # Outside the tail a weight is the reciprocal of the likelihood, so each product is one.
    above = np.logaddexp(math.log(draws - count), log_sum(weights - raw))
    below = np.logaddexp(log_body - largest, log_sum(np.hstack([relative[:, :1], weights])))
    # No fit is possible if the tail is flat, which is harmless, or if a few draws dwarf the rest.
    unfitted = np.where(relative[:, 0] > -1, 0.0, np.inf)
    return above - below - largest, np.where(fitted, shape, unfitted)


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Return Zhang and Stephens's shape, shrunk towards 0.5, and scale for each sorted row."""
    count = excess.shape[1]
    points = 30 + int(math.sqrt(count))
    quartile = excess[:, int(count / 4 + 0.5) - 1, None]
    grid = (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile) + 1 / excess[:, -1:]
    terms = 1 - grid[:, :, None] * excess[:, None, :]
    shapes = np.log(terms, out=terms).mean(axis=-1)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    rate = (grid * np.exp(profile - log_sum(profile)[:, None])).sum(axis=1)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    shape[quartile[:, 0] <= excess[:, 0]] = np.nan
    return (count * shape + 5) / (count + 10), -shape / rate
