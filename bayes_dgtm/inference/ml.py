"""The global maximum of the likelihood, and its profile over the thresholds."""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from bayes_dgtm.design import ETA, Design
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.baseline import Baseline
from bayes_dgtm.inference.information import aliased, inverse, score_and_information
from bayes_dgtm.inference.problem import Centring, build_problem, flat_prior
from bayes_dgtm.inference.scan import Box, Scanner
from bayes_dgtm.kernels.newton import CONVERGED
from bayes_dgtm.kernels.structures import Array

#: Candidates this close to the maximum are fitted exactly.
EXACT_WITHIN = 10.0
# Limits on the fits of one search, as a number of rows visited and as a number for short series.
_PROFILE_ROWS, _PROFILE_FITS = 5e7, 300
_JOINT_ROWS, _JOINT_FITS = 5e6, (1000, 30_000)
_RESTARTED = 3


@dataclass(eq=False)
class Search:
    """The state of a branch-and-bound search for the best split."""

    scanner: Scanner
    best: Box | None = None
    #: The exact maximum at each split that was fitted; NaN where it failed or is unbounded.
    fitted: dict[tuple[int, ...], float] = field(default_factory=dict)
    #: Whether every other split has been ruled out.
    complete: bool = True

    @property
    def value(self) -> float:
        """The best log likelihood so far."""
        return -math.inf if self.best is None else self.best.value

    def record(self, box: Box) -> None:
        """Take note of the fit at a box's anchor."""
        value = box.value if box.status == CONVERGED else math.nan
        if not self.fitted.get(box.split, math.nan) >= value and (
            value == value or box.split not in self.fitted
        ):
            self.fitted[box.split] = value
        if value > self.value:
            self.best = box

    def refine(
        self, boxes: Iterable[Box], margin: float, budget: float, certain: bool
    ) -> list[Box]:
        """Divide every box that may come within ``margin`` of the best, and return those left whole.

        After ``budget`` fits it stops; if ``certain``, not before the maximum itself is settled.
        """
        serial, whole = itertools.count(), dict[Box, float]()
        by_bound: list = []
        by_value: list = []

        def keep(box: Box) -> None:
            self.record(box)
            if not box.single:
                whole[box] = (
                    box.value + box.summary[:, 0].sum() if box.status == CONVERGED else math.inf
                )
                heapq.heappush(by_bound, (-whole[box], -box.value, next(serial), box))
                heapq.heappush(by_value, (-box.value, next(serial), box))

        for box in boxes:
            keep(box)
        limit = len(self.fitted) + budget
        for heap in itertools.cycle((by_value, by_bound)):
            spent = len(self.fitted) > limit
            cutoff = self.value - (0.0 if spent else margin) - 1e-7
            if not by_bound or -by_bound[0][0] < cutoff:
                break
            if spent and not certain:
                self.complete = False
                break
            if heap and (box := heapq.heappop(heap)[-1]) in whole and whole[box] >= cutoff:
                del whole[box]
                for part in self.scanner.divide(box):
                    keep(part)
        return list(whole)


@dataclass(frozen=True, eq=False)
class Maximum:
    """The best split with its coefficients, and the profile along each threshold.

    Attributes
    ----------
    split, coefficients : numpy.ndarray
    log_likelihood : float
    splits, which, profile, exact : numpy.ndarray
        For each point of the profile: its split, the threshold that varies, the log likelihood
        (NaN if excluded), and whether that was fitted or predicted.
    complete : bool
        False if the joint search over several thresholds ran out of budget.
    """

    split: Array
    coefficients: Array
    log_likelihood: float
    splits: Array
    which: Array
    profile: Array
    exact: Array
    complete: bool


def find_maximum(design: Design, baseline: Baseline, margin: float = EXACT_WITHIN) -> Maximum:
    """Search all splits, fitting exactly those within ``margin`` of the best."""
    centring, rows, cuts = Centring(design), len(design.y), design.splits.cuts
    start = centring.to_centred @ baseline.coefficients
    problem = build_problem(centring, baseline.zeta_floor)
    search = Search(Scanner(problem, flat_prior(len(start)), design.splits.tracks, start, 1e-7))
    unlimited = 0.0 if margin < math.inf else math.inf
    budget = max(_PROFILE_ROWS / rows, _PROFILE_FITS, unlimited)
    if cuts < 2:
        left = [search.refine(search.scanner.cover(), margin, budget, certain=True)]
    else:
        joint = max(float(np.clip(_JOINT_ROWS / rows, *_JOINT_FITS)), unlimited)
        search.refine(search.scanner.cover(), 0.0, joint, certain=False)
    if search.best is None:
        raise ModelError(
            "The likelihood has no maximum at any candidate: it is unbounded, or lies on the edge of "
            "the link's range. Raise `trim`, or use fewer dispersion terms or the default link."
        )
    _restart(search, design)
    reached = -math.inf
    while cuts >= 2 and search.value > reached + 1e-6:
        reached = search.value
        left = [
            search.refine(_line(search, design, j), margin, budget, certain=True)
            for j in range(cuts)
        ]
    best = search.best
    split = np.array(best.split)
    profiles = [_profile(search, design, j, boxes) for j, boxes in enumerate(left)]
    splits, which, profile, exact = (
        np.concatenate(column) for column in zip(*profiles, strict=True)
    )
    coefficients = centring.to_reported @ _without_aliases(search.scanner, centring, best)
    return Maximum(split, coefficients, best.value, splits, which, profile, exact, search.complete)


def _without_aliases(scanner: Scanner, centring: Centring, best: Box) -> Array:
    """Return the centred coefficients, with zeros for terms that cannot be estimated in their regime."""
    _, information = score_and_information(
        centring, centring.to_reported @ best.free, np.array(best.split), weighted=False
    )
    held = aliased(information)
    if not held.any():
        return best.free
    # The other coefficients take over the dropped ones' part of the predictors.
    start = np.where(held, 0.0, best.free + inverse(information) @ information @ (best.free * held))
    refit = next(scanner.examine(best.track, best.anchor.copy(), best.anchor.copy(), start, held))
    return refit.free if refit.value > best.value - 1e-6 else best.free


def _restart(search: Search, design: Design) -> None:
    """With eta the likelihood can have several maxima at one split, so try more starts at the best."""
    slopes = [k for k, label in enumerate(design.coefficients) if label[::2] == ("dispersion", ETA)]
    if not slopes:
        return
    scanner, scale = search.scanner, Centring(design).eta[1]
    fitted = {split: value for split, value in search.fitted.items() if value == value}
    for track, *cuts in heapq.nlargest(_RESTARTED, fitted, key=fitted.__getitem__):
        for k, slope in [(slopes[0], 0.0), *itertools.product(slopes, (-3 / scale, 3 / scale))]:
            start = search.best.free.copy() if slope and search.best else scanner.start.copy()
            start[k] = slope
            for box in scanner.examine(track, np.array(cuts, int), np.array(cuts, int), start):
                search.record(box)


def _ranges(
    design: Design, split: tuple[int, ...], which: int
) -> Iterator[tuple[int, Array, Array]]:
    """Yield, for each track, the box in which one threshold varies and the others stay as they are.

    With one threshold the delay varies too.
    """
    splits = design.splits
    low, high = splits.by_threshold(split[0], np.array([split[1:]] * 2, int))
    low[which : which + 1], high[which : which + 1] = 0, len(design.y)
    for track, delay in enumerate(splits.tracks.delay):
        if splits.cuts < 2 or delay == splits.tracks.delay[split[0]]:
            yield (
                track,
                splits.by_threshold(track, low).copy(),
                splits.by_threshold(track, high).copy(),
            )


def _line(search: Search, design: Design, which: int) -> list[Box]:
    assert search.best is not None
    ranges = _ranges(design, search.best.split, which)
    return [box for limits in ranges for box in search.scanner.partition(*limits)]


def _profile(search: Search, design: Design, which: int, boxes: list[Box]) -> tuple[Array, ...]:
    """Return the splits along one threshold with their values, predicted where not fitted."""
    assert search.best is not None
    splits, tracks = design.splits, design.splits.tracks
    if not splits.cuts:
        return np.zeros((1, 1), int), np.zeros(1, int), np.array([search.value]), np.ones(1, bool)
    fitted, values = np.array(list(search.fitted)), np.array(list(search.fitted.values()))
    parts = []
    for track, low, high in _ranges(design, search.best.split, which):
        cut = int(np.argmax(high - low))
        profile, exact = np.full(len(design.y) + 1, np.nan), np.zeros(len(design.y) + 1, bool)
        for box in boxes:
            if box.track == track:
                first, stop = box.low[cut], box.high[cut] + 1
                profile[first:stop] = np.minimum(
                    box.value + box.change[cut, : stop - first], search.value
                )
        on_line = (fitted[:, 0] == track) & ((low <= fitted[:, 1:]) & (fitted[:, 1:] <= high)).all(
            axis=1
        )
        profile[fitted[on_line, cut + 1]], exact[fitted[on_line, cut + 1]] = values[on_line], True
        candidates = np.isfinite(tracks.cut_weight[track, cut])
        positions = np.flatnonzero(candidates & (exact | ~np.isnan(profile)))
        line = np.tile([track, *low], (len(positions), 1))
        line[:, cut + 1] = positions
        parts.append((line, np.full(len(positions), which), profile[positions], exact[positions]))
    return tuple(np.concatenate(column) for column in zip(*parts, strict=True))
