"""Branch and bound over the splits.

One exact fit, at a box's anchor, predicts the fit at every other split in the box. Boxes are
halved only where a split could matter and the prediction is too rough, so the number of fits
hardly grows with the rows. Maximum likelihood and the sampler's proposal both use this.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayes_dgtm.kernels.boxes import survey, tighten
from bayes_dgtm.kernels.newton import CONVERGED, maximise
from bayes_dgtm.kernels.structures import Array, PriorArrays, Problem, Tracks

# A fit that took longer than this has crept towards a boundary, where a new one would stall.
_SETTLED = 12


@dataclass(eq=False, slots=True)
class Box:
    """A range of positions for each cut of a track, and the fit at its anchor."""

    track: int
    low: Array
    high: Array
    anchor: Array
    status: int
    settled: bool
    value: float
    free: Array
    information: Array
    change: Array  # by (cut, position less `low`), the predicted change in `value`
    summary: Array  # by cut, as `survey` returns it
    single: bool

    @property
    def split(self) -> tuple[int, ...]:
        """The anchor, as a split."""
        return self.track, *self.anchor.tolist()


@dataclass(frozen=True, eq=False)
class Scanner:
    """Fits and divides boxes, from a cold start that suits any split."""

    problem: Problem
    prior: PriorArrays
    tracks: Tracks
    start: Array
    tolerance: float

    def cover(self) -> Iterator[Box]:
        """Yield boxes that partition all splits."""
        _, cuts, positions = self.tracks.cut_weight.shape
        for track in range(len(self.tracks.delay)):
            yield from self.partition(track, np.zeros(cuts, int), np.full(cuts, positions - 1))

    def partition(self, track: int, low: Array, high: Array, depth: int = 3) -> Iterator[Box]:
        """Yield boxes that partition a range, halved a few times before anything is fitted."""
        if not tighten(self.tracks, track, low, high)[0]:
            return
        if depth == 0 or np.array_equal(low, high):
            yield from self.examine(track, low, high)
            return
        cut = int(np.argmax(high - low))
        middle = (low[cut] + high[cut]) // 2
        for first, last in ((low[cut], middle), (middle + 1, high[cut])):
            yield from self.partition(track, *_narrowed(low, high, cut, first, last), depth - 1)

    def divide(self, box: Box) -> Iterator[Box]:
        """Yield the parts of a box, cut where its prediction is worst."""
        widths = (box.high - box.low).tolist()
        misfits = box.summary[:, 3].tolist()
        cut = max(range(len(widths)), key=lambda j: (widths[j] > 0, misfits[j], widths[j]))
        low, middle, high = box.low[cut], box.anchor[cut], box.high[cut]
        if sum(widths) == widths[cut]:  # the anchor needs no second fit
            parts = [(low, middle - 1), (middle + 1, high)]
            yield Box(
                box.track, box.anchor, box.anchor, box.anchor, box.status, box.settled, box.value,
                box.free, box.information, *self._at_point(box.track, box.anchor), True,
            )  # fmt: skip
        else:
            middle = (low + high) // 2
            parts = [(low, middle), (middle + 1, high)]
        start = box.free if box.settled else None
        for first, last in parts:
            yield from self.examine(
                box.track, *_narrowed(box.low, box.high, cut, first, last), start
            )

    def examine(
        self,
        track: int,
        low: Array,
        high: Array,
        start: Array | None = None,
        held: Array | None = None,
    ) -> Iterator[Box]:
        """Yield the fitted box, unless it holds no admissible split."""
        admissible, anchor, runs = tighten(self.tracks, track, low, high)
        if not admissible:
            return
        delay = int(self.tracks.delay[track])
        fixed = np.zeros(len(self.start), bool) if held is None else held
        for origin in (
            (self.start,)
            if start is None
            else (start,)
            if held is not None
            else (start, self.start)
        ):
            status, iterations, value, free, information = maximise(
                self.problem,
                self.prior,
                delay,
                runs,
                fixed,
                origin,
                origin is start,
                self.tolerance,
            )
            if status == CONVERGED:
                break
        single = low.tolist() == high.tolist()
        if single:
            change, summary = self._at_point(track, anchor)
        else:
            change, summary = survey(
                self.problem, self.prior, self.tracks, track, low, high, anchor, free, information
            )
        settled = status == CONVERGED and iterations <= _SETTLED
        value = value if math.isfinite(value) else -math.inf
        yield Box(
            track,
            low,
            high,
            anchor,
            status,
            settled,
            value,
            free,
            information,
            change,
            summary,
            single,
        )

    def _at_point(self, track: int, cuts: Array) -> tuple[Array, Array]:
        summary = np.zeros((len(cuts), 4))
        for j, position in enumerate(cuts):
            summary[j, 1:3] = self.tracks.cut_weight[track, j, position]
        return summary[:, :1], summary


def _narrowed(low: Array, high: Array, cut: int, first: int, last: int) -> tuple[Array, Array]:
    low, high = low.copy(), high.copy()
    low[cut], high[cut] = first, last
    return low, high
