"""The branch-and-bound search for the split with the highest likelihood, and the profile that it leaves."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from bayes_dgtm.design.splits import Splits
from bayes_dgtm.inference.optimiser import Optimiser, Optimum
from bayes_dgtm.inference.scan import Box, divide
from bayes_dgtm.kernels.boxes import BOUND, MISFIT
from bayes_dgtm.kernels.newton import CONVERGED, UNBOUNDED
from bayes_dgtm.utils import Array

_STALLED = 30.0  # log units by which a fit that failed is allowed to have fallen short
_ROUNDS = 6
_HOPELESS = 200  # fits all over the candidates, none of which had a maximum


@dataclass(eq=False)
class Search:
    """The best split so far, and the value of every split that was fitted."""

    optimiser: Optimiser
    #: Whether a fit at a split is degenerate; asked only of one that would be the best.
    degenerate: Callable[[Array, Optimum], bool]
    split: tuple[int, ...] = ()
    best: Optimum | None = None
    #: Minus infinity where the fit failed or is unbounded.
    fitted: dict[tuple[int, ...], float] = field(default_factory=dict)
    #: Whether every other split has been ruled out.
    complete: bool = True

    @property
    def value(self) -> float:
        """The best log likelihood so far."""
        return -math.inf if self.best is None else self.best.value

    def record(self, split: tuple[int, ...], fit: Optimum) -> None:
        """Take note of a fit."""
        value = fit.value if fit.status == CONVERGED else -math.inf
        has_rival = len(split) > 1 or self.best is not None
        if value > self.value and has_rival and self.degenerate(np.array(split), fit):
            value = -math.inf
        self.fitted[split] = max(value, self.fitted.get(split, value))
        if value > self.value:
            self.split, self.best = split, fit

    def refine(
        self, boxes: Iterable[Box], margin: float, budget: float, rough: float = 0.0
    ) -> list[Box]:
        """Divide the boxes that may hold the maximum, and return those left whole.

        Boxes that may come within ``margin`` of it are divided too, unless refitting gains less
        than ``rough`` in them. After ``budget`` fits only the maximum is pursued; if the boxes
        may be rough, only for as many again.
        """
        serial, whole = itertools.count(), dict[Box, float]()
        by_bound: list = []
        by_value: list = []

        def keep(box: Box) -> None:
            self.record(box.split, box.fit)
            if not box.single:
                slack = {CONVERGED: 0.0, UNBOUNDED: math.inf}.get(box.fit.status, _STALLED)
                bound = (
                    box.fit.value + slack + box.summary[:, BOUND].sum()
                    if box.fit.value > -math.inf
                    else math.inf
                )
                whole[box] = bound
                heapq.heappush(by_bound, (-bound, -box.fit.value, next(serial), box))
                heapq.heappush(by_value, (-box.fit.value, next(serial), box))

        for box in boxes:
            keep(box)
        limit = len(self.fitted) + budget
        # Following the best fit finds the maximum early; following the best bound proves it.
        for heap in itertools.cycle((by_value, by_bound)):
            cutoff = self.value - (0.0 if len(self.fitted) > limit else margin) - 1e-7
            if not by_bound or -by_bound[0][0] < cutoff:
                break
            if self.best is None and len(self.fitted) > _HOPELESS:
                break
            if rough and len(self.fitted) > limit + budget:
                self.complete = False
                break
            if not heap or (box := heapq.heappop(heap)[-1]) not in whole or whole[box] < cutoff:
                continue
            if whole[box] >= self.value - 1e-7 or box.summary[:, MISFIT].sum() >= rough:
                del whole[box]
                for part in divide(self.optimiser, box):
                    keep(part)
        return list(whole)

    def profile(
        self, splits: Splits, boxes: list[Box], margin: float, budget: float
    ) -> tuple[Array, ...]:
        """Return, for each delay and each value of each threshold, the best split that has them.

        The columns are the splits, the threshold concerned, the log likelihood (NaN if there is
        no maximum) and whether it was fitted. Predictions within ``margin`` are fitted, budget allowing.
        """
        known = np.array(list(self.fitted)), np.array(list(self.fitted.values()))
        parts = [(known[0], np.full(len(known[1]), cut), known[1]) for cut in range(splits.cuts)]
        parts += [line for box in boxes for line in _lines(splits, box)]
        points, cut, values = (np.concatenate(column) for column in zip(*parts, strict=True))
        exact = np.arange(len(values)) < splits.cuts * len(self.fitted)
        values, each = np.minimum(values, self.value), np.arange(len(values))
        which = splits.by_threshold(points[:, 0], np.tile(np.arange(splits.cuts), (len(cut), 1)))[
            each, cut
        ]
        shape = splits.cuts, len(splits.delays), splits.tau.shape[1] + 1
        key = np.ravel_multi_index(
            (which, splits.tracks.ordering[points[:, 0]], points[each, cut + 1]), shape
        )
        limit = len(self.fitted) + budget
        sources = (
            np.repeat(np.arange(len(parts)), [len(part[1]) for part in parts]) // splits.cuts - 1
        )
        for round_ in range(_ROUNDS + 1):
            # With one threshold a key is a split, so a fit overrules any prediction for it.
            chosen = _best_of_each(
                key, np.where(exact, np.inf, values) if splits.cuts == 1 else values + 1e-6 * exact
            )
            pending = chosen[~exact[chosen] & (values[chosen] > self.value - margin)]
            if splits.cuts == 1 or round_ == _ROUNDS or not len(pending):
                break
            for k in pending[np.argsort(-values[pending])]:
                split = tuple(points[k].tolist())
                if split not in self.fitted and len(self.fitted) < limit:
                    self.record(split, self.optimiser.fit(points[k], boxes[sources[k]].fit))
                values[k], exact[k] = self.fitted.get(split, values[k]), split in self.fitted
        return (
            points[chosen],
            which[chosen],
            np.where(values > -np.inf, values, np.nan)[chosen],
            exact[chosen],
        )


def _lines(splits: Splits, box: Box) -> list[tuple[Array, Array, Array]]:
    """Return a box's predictions along each cut, with the other cuts where they do best."""
    tracks, lines = splits.tracks, []
    offsets = [
        np.flatnonzero(np.isfinite(tracks.cut_weight[box.track, j, low : high + 1]))
        for j, (low, high) in enumerate(zip(box.low, box.high, strict=True))
    ]
    best = [own[change[own].argmax()] for own, change in zip(offsets, box.change, strict=True)]
    least = tracks.min_rows[box.track, 1:-1] - np.diff(box.low)  # between neighbours' offsets
    for j, own in enumerate(offsets):
        places = np.tile(best, (len(own), 1))
        places[:, j] = own
        # The other cuts give way as far as they must; a tight box always has room.
        for k in range(j + 1, len(best)):
            first = offsets[k][np.searchsorted(offsets[k], places[:, k - 1] + least[k - 1])]
            places[:, k] = np.maximum(best[k], first)
        for k in range(j - 1, -1, -1):
            last = offsets[k][np.searchsorted(offsets[k], places[:, k + 1] - least[k], "right") - 1]
            places[:, k] = np.minimum(best[k], last)
        values = box.fit.value + box.change[np.arange(len(best)), places].sum(axis=1)
        lines.append(
            (np.insert(box.low + places, 0, box.track, axis=1), np.full(len(places), j), values)
        )
    return lines


def _best_of_each(key: Array, values: Array) -> Array:
    """Return the position of the highest value of each key, in the order of the keys."""
    top, where = np.full(key.max() + 1, -np.inf), np.full(key.max() + 1, -1)
    np.maximum.at(top, key, values)
    highest = np.flatnonzero(values == top[key])
    where[key[highest]] = highest
    return where[where >= 0]
