"""The global maximum of the likelihood, and its profile over the thresholds."""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayes_dgtm.design.centring import Centring
from bayes_dgtm.design.design import Design
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.baseline import Baseline
from bayes_dgtm.inference.information import aliased, inverse, precision_left, score_and_information
from bayes_dgtm.inference.optimiser import Optimiser, Optimum
from bayes_dgtm.inference.problem import build_mirrors, build_problem
from bayes_dgtm.inference.scan import Box, cover, partition
from bayes_dgtm.inference.search import Search
from bayes_dgtm.kernels.prior import flat_prior
from bayes_dgtm.utils import Array

#: Candidates this close to the maximum are fitted exactly.
EXACT_WITHIN = 10.0
# The fits that one stage of a search may take: as rows visited, then the fewest and the most.
_BUDGET = 2e7, 300, 15_000
_ROUGH = 0.5  # log units that refitting may gain in a box that serves a joint profile
_BARRIERS = 1e-1, 1e-3, 1e-5, 1e-7, 1e-9
_RESTARTED = 3
_SPIKE = 1e-3  # `precision_left` below which a maximum counts as unbounded


@dataclass(frozen=True, eq=False)
class Maximum:
    """The best split with its coefficients, and the profile along each threshold.

    Attributes
    ----------
    split, coefficients : numpy.ndarray
    log_likelihood : float
    splits, which, profile, exact : numpy.ndarray
        For each point of the profile: its split, the threshold that it profiles, the log likelihood
        (NaN if excluded), and whether that was fitted or predicted.
    complete : bool
        False if the joint search over several thresholds ran out of budget.
    """

    split: Array
    coefficients: Array
    log_likelihood: float
    complete: bool
    splits: Array
    which: Array
    profile: Array
    exact: Array


def find_maximum(design: Design, baseline: Baseline, margin: float = EXACT_WITHIN) -> Maximum:
    """Search all splits, fitting exactly those within ``margin`` of the best."""
    centring, rows, cuts = Centring(design), len(design.y), design.splits.cuts
    start = centring.to_centred @ baseline.coefficients
    problem = build_problem(centring, baseline.zeta_floor)
    tracks, prior = design.splits.tracks, flat_prior(len(start))
    search = Search(
        Optimiser(problem, prior, tracks, build_mirrors(centring), start, 1e-7, _BARRIERS),
        lambda split, fit: precision_left(design, centring.to_reported @ fit.free, split) < _SPIKE,
    )
    budget = float(np.clip(_BUDGET[0] / rows, *_BUDGET[1:])) if margin < math.inf else math.inf
    boxes = search.refine(cover(search.optimiser), margin, budget, _ROUGH if cuts > 1 else 0.0)
    if search.best is None:
        raise ModelError(
            "The likelihood has no maximum at any candidate: it is unbounded, or no fit converged. "
            "Raise `trim`, or use fewer dispersion terms or the default link."
        )
    _restart(search, centring)
    reached = -math.inf
    while not search.complete and search.value > reached + 1e-6:
        reached = search.value
        for which in range(cuts):
            search.refine(_line(search, design, which), 0.0, budget)
    profile = (
        search.profile(design.splits, boxes, margin, budget) if cuts else single_point(search.value)
    )
    split = np.array(search.split)
    coefficients = centring.to_reported @ _without_aliases(
        search.optimiser, centring, split, search.best
    )
    return Maximum(split, coefficients, search.value, search.complete, *profile)


def single_point(value: float) -> tuple[Array, ...]:
    """Return the profile of a model with one regime."""
    return np.zeros((1, 1), int), np.zeros(1, int), np.array([value]), np.ones(1, bool)


def _without_aliases(
    optimiser: Optimiser, centring: Centring, split: Array, best: Optimum
) -> Array:
    """Return the centred coefficients, with zeros for terms that cannot be estimated in their regime."""
    _, information = score_and_information(
        centring, centring.to_reported @ best.free, split, weighted=False
    )
    held = aliased(information)
    if not held.any():
        return best.free
    # The other coefficients take over the dropped ones' part of the predictors.
    start = np.where(held, 0.0, best.free + inverse(information) @ information @ (best.free * held))
    refit = optimiser.newton(split, start, held=held)
    return refit.free if refit.value > best.value - 1e-6 else best.free


def _restart(search: Search, centring: Centring) -> None:
    """With eta one split can have several maxima, so try gentle and steep λ of both signs at the best."""
    design, optimiser = centring.design, search.optimiser
    sloped = [(j, predictor) for j, predictor in enumerate(design.dispersion) if predictor.has_eta]
    for split in heapq.nlargest(
        _RESTARTED if sloped else 0, search.fitted, key=search.fitted.__getitem__
    ):
        point, best = np.array(split), optimiser.fit(np.array(split))
        search.record(split, best)
        eta = design.at_split(centring.to_reported @ best.free, point).eta
        regimes = design.splits.row_regimes(point, "dispersion")
        for (j, predictor), effect in itertools.product(sloped, (-6, -1.5, 1.5, 6)):
            start, own, k = best.free.copy(), eta[regimes == j], predictor.index[-1]
            start[k] = effect / (own.std() or 1.0)
            if predictor.has_intercept:
                start[predictor.index[0]] -= (start[k] - best.free[k]) * (
                    own.mean() - centring.shifts(predictor)[-1]
                )
            search.record(split, optimiser.newton(point, start, 40))


def _line(search: Search, design: Design, which: int) -> Iterator[Box]:
    """Yield boxes over one threshold, with the delay and the others as they are at the best split."""
    splits, (track, *cuts) = design.splits, search.split
    low, high = splits.by_threshold(track, np.array([cuts, cuts]))
    low[which], high[which] = 0, len(design.y)
    for other in np.flatnonzero(splits.tracks.ordering == splits.tracks.ordering[track]).tolist():
        limits = splits.by_threshold(other, low).copy(), splits.by_threshold(other, high).copy()
        yield from partition(search.optimiser, other, *limits)
