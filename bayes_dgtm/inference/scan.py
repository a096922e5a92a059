"""Branch and bound over the splits.

One exact fit, at a box's anchor, predicts the fit at every other split in the box. Boxes are
halved only where a split could matter and the prediction is too rough, so the number of fits
hardly grows with the rows. Maximum likelihood and the sampler's proposal both use this.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayes_dgtm.inference.optimiser import Optimiser, Optimum
from bayes_dgtm.kernels.boxes import LOG_MASS, LOG_MASS_BOUND, MISFIT, survey, tighten
from bayes_dgtm.kernels.newton import CONVERGED
from bayes_dgtm.utils import Array


@dataclass(eq=False, slots=True)
class Box:
    """A range of positions for each cut of a track, and the fit at its anchor."""

    track: int
    low: Array
    high: Array
    anchor: Array
    fit: Optimum
    change: Array  # by (cut, position less `low`), the predicted change in the fit's value
    summary: Array  # by cut, as `survey` returns it
    single: bool

    @property
    def split(self) -> tuple[int, ...]:
        """The anchor, as a split."""
        return self.track, *self.anchor.tolist()


def cover(optimiser: Optimiser) -> Iterator[Box]:
    """Yield boxes that partition all splits."""
    tracks, cuts, positions = optimiser.tracks.cut_weight.shape
    for track in range(tracks):
        yield from partition(optimiser, track, np.zeros(cuts, int), np.full(cuts, positions - 1))


def partition(
    optimiser: Optimiser, track: int, low: Array, high: Array, depth: int = 3
) -> Iterator[Box]:
    """Yield boxes that partition a range, halved a few times before anything is fitted."""
    if not tighten(optimiser.tracks, track, low, high)[0]:
        return
    if depth == 0 or np.array_equal(low, high):
        yield from _examine(optimiser, track, low, high, None)
        return
    cut = int(np.argmax(high - low))
    middle = (low[cut] + high[cut]) // 2
    for first, last in ((low[cut], middle), (middle + 1, high[cut])):
        yield from partition(optimiser, track, *_narrowed(low, high, cut, first, last), depth - 1)


def divide(optimiser: Optimiser, box: Box) -> Iterator[Box]:
    """Yield the parts of a box, cut where its prediction is worst."""
    widths, misfits = (box.high - box.low).tolist(), box.summary[:, MISFIT].tolist()
    cut = max(range(len(widths)), key=lambda j: (widths[j] > 0, misfits[j], widths[j]))
    low, middle, high = box.low[cut], box.anchor[cut], box.high[cut]
    if sum(widths) == widths[cut]:  # the anchor needs no second fit
        parts = [(low, middle - 1), (middle + 1, high)]
        yield _single(optimiser, box.track, box.anchor, box.fit)
    else:
        middle = (low + high) // 2
        parts = [(low, middle), (middle + 1, high)]
    for first, last in parts:
        yield from _examine(
            optimiser, box.track, *_narrowed(box.low, box.high, cut, first, last), box.fit
        )


def _examine(
    optimiser: Optimiser, track: int, low: Array, high: Array, near: Optimum | None
) -> Iterator[Box]:
    """Yield the fitted box, unless it holds no admissible split."""
    admissible, anchor = tighten(optimiser.tracks, track, low, high)
    if not admissible:
        return
    fit = optimiser.fit(np.array([track, *anchor]), near)
    if low.tolist() == high.tolist():
        yield _single(optimiser, track, anchor, fit)
        return
    # Where a quadratic cannot be trusted, the survey falls back on crude bounds.
    trusted = fit.status == CONVERGED and fit.regular
    information = fit.information if trusted else fit.information * np.nan
    target = optimiser.problem, optimiser.prior, optimiser.tracks
    change, summary = survey(*target, track, low, high, anchor, fit.free, information)
    yield Box(track, low, high, anchor, fit, change, summary, single=False)


def _single(optimiser: Optimiser, track: int, cuts: Array, fit: Optimum) -> Box:
    summary = np.zeros((len(cuts), MISFIT + 1))
    for j, position in enumerate(cuts):
        weight = optimiser.tracks.cut_weight[track, j, position]
        summary[j, LOG_MASS] = summary[j, LOG_MASS_BOUND] = weight
    return Box(track, cuts, cuts, cuts, fit, np.zeros((len(cuts), 1)), summary, single=True)


def _narrowed(low: Array, high: Array, cut: int, first: int, last: int) -> tuple[Array, Array]:
    low, high = low.copy(), high.copy()
    low[cut], high[cut] = first, last
    return low, high
