"""The sampler's map of the posterior: boxes of splits, each with a normal approximation."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from bayes_dgtm.design.trimming import USUAL_TRIM, share_of
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.optimiser import Optimiser
from bayes_dgtm.inference.scan import Box, cover, divide
from bayes_dgtm.kernels.boxes import LOG_MASS, LOG_MASS_BOUND, MISFIT, log_volume
from bayes_dgtm.kernels.newton import UNBOUNDED
from bayes_dgtm.kernels.state import Proposal
from bayes_dgtm.kernels.structures import Tracks

_FIRST_STEPS = 4
_FAR_BEHIND = 30.0  # log units
_EXACT_FIT = (
    "For some thresholds the terms reproduce the response exactly in one regime, as when "
    "it is constant there, so that regime's dispersion is zero. Raise `trim`, limit "
    "`threshold_range`, share the dispersion, or use a family for counts or zeros."
)
_NEGLIGIBLE = 8.0  # log units below the best box
_ROUGH = 0.7  # log units that refitting may gain inside a box before it is divided
_DEFENSIVE = 0.02  # the share of proposals that ignore the approximation
_BOXES_PER_CUT_AND_TRACK = 60
_MODES_PER_TRACK, _APART = 8, 2.0  # standard deviations


class _Normal(NamedTuple):
    log_mass: float
    log_volume: float
    lower: np.ndarray  # the Cholesky factor of the information


class ExactFitError(ModelError):
    """The dispersion vanishes at some split, so the posterior has a spike there."""

    def __init__(self, *message: str) -> None:
        super().__init__(*message or [_EXACT_FIT])


def build_proposal(optimiser: Optimiser, effort: int = 1, rounded: bool = False) -> Proposal:
    """Divide boxes until those that may hold mass are well approximated, or the budget is spent.

    If ``rounded``, the floor on the dispersion is the data's rounding error. A fit that reaches it
    is passed over if it is far behind the others even there.
    """
    tracks, size = optimiser.tracks, len(optimiser.start)
    factors: dict[Box, _Normal] = {}
    # Following the best fit finds the mode early; following the best bound finds what it missed.
    by_value: list = []
    by_bound: list = []
    serial, best = itertools.count(), -math.inf

    def keep(box: Box) -> None:
        nonlocal best
        if box.fit.status == UNBOUNDED and _has_small_regime(tracks, box):
            # There the mean can pass through a few rows while their φ vanishes. That peak is narrow,
            # and the mass lies where the first steps from the start lead.
            box.fit = optimiser.newton(np.array(box.split), optimiser.start, _FIRST_STEPS)
        if box.fit.status == UNBOUNDED and not rounded:
            raise ExactFitError
        lower = np.zeros((size, size))
        volume = log_volume(box.fit.information, lower)
        anchored = box.fit.value + volume + tracks.log_prior[box.track]
        if not math.isfinite(anchored):
            anchored, volume, lower = -1e300, 0.0, np.eye(size)
        totals = box.summary.sum(axis=0).tolist()
        mass, bound, misfit = totals[LOG_MASS], totals[LOG_MASS_BOUND], totals[MISFIT]
        # A rough prediction is believed only a little way above the exact value.
        mass = min(mass, np.log(box.high - box.low + 1).sum() + 5.0) if misfit > 5 else mass
        factors[box] = _Normal(anchored + mass, volume, lower)
        best = max(best, anchored + (mass if misfit < _ROUGH else 0.0))
        if misfit > _ROUGH / effort**0.5 and not box.single:
            heapq.heappush(by_value, (-anchored, next(serial), anchored + bound, box))
            heapq.heappush(
                by_bound, (-anchored - bound, -anchored, next(serial), anchored + bound, box)
            )

    for box in cover(optimiser):
        keep(box)
    cuts = tracks.cut_weight.shape[1]
    budget = (
        math.inf
        if cuts < 2
        else effort * _BOXES_PER_CUT_AND_TRACK * cuts * (len(tracks.ordering) + 2)
    )
    for heap in itertools.cycle((by_value, by_bound)):
        if not by_bound or len(factors) >= budget:
            break
        while heap:
            *_, bound, box = heapq.heappop(heap)
            if box in factors and bound > best - _NEGLIGIBLE:
                del factors[box]
                for part in divide(optimiser, box):
                    keep(part)
                break
    spikes = [box.fit.value for box in factors if box.fit.status == UNBOUNDED]
    if spikes and max(spikes) > max(box.fit.value for box in factors) - _FAR_BEHIND:
        raise ExactFitError
    return _tabulate(tracks, factors)


def _has_small_regime(tracks: Tracks, box: Box) -> bool:
    rows = tracks.order.shape[1]
    return bool(min(box.anchor[0], rows - box.anchor[-1]) < share_of(USUAL_TRIM, rows))


def _tabulate(tracks: Tracks, factors: dict[Box, _Normal]) -> Proposal:
    boxes = sorted(factors, key=lambda box: -factors[box].log_mass)
    mass, volume, lower = map(np.array, zip(*map(factors.get, boxes), strict=True))
    probability = defended(mass, np.ones(len(mass)))
    low, high = np.array([box.low for box in boxes]), np.array([box.high for box in boxes])
    tables = [np.zeros(0)]
    for box in boxes:
        for j, (first, last) in enumerate(zip(box.low, box.high, strict=True)):
            weight = tracks.cut_weight[box.track, j, first : last + 1]
            tables.append(defended(box.change[j, : len(weight)] + weight, np.exp(weight)))
    widths = high - low + 1
    with np.errstate(divide="ignore"):
        return Proposal(
            track=np.array([box.track for box in boxes]),
            low=low,
            high=high,
            anchor=np.array([box.anchor for box in boxes]),
            mode=np.array([box.fit.free for box in boxes]),
            root=_inverse_transpose(lower),
            log_volume=volume,
            cumulative=probability.cumsum(),
            log_probability=np.log(probability),
            table_start=widths.cumsum().reshape(widths.shape) - widths,
            cut_cumulative=np.concatenate([table.cumsum() for table in tables]),
            cut_log_probability=np.log(np.concatenate(tables)),
        )


def distinct_boxes(proposal: Proposal) -> list[int]:
    """Return the best few boxes of each track whose modes lie well apart."""
    chosen: dict[int, list[int]] = {}
    for box, (track, mode) in enumerate(zip(proposal.track, proposal.mode, strict=True)):
        own = chosen.setdefault(track, [])
        z = np.linalg.solve(proposal.root[own], (mode - proposal.mode[own])[..., None])
        if len(own) < _MODES_PER_TRACK and (np.linalg.norm(z, axis=1) > _APART).all():
            own.append(box)
    return [box for own in chosen.values() for box in own]


def _inverse_transpose(lower: np.ndarray) -> np.ndarray:
    # On an upper triangular matrix elimination never pivots, so the result is exactly triangular.
    return np.ascontiguousarray(np.linalg.inv(lower.transpose(0, 2, 1)))


def defended(log_weight: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return probabilities that follow the weights, but leave nothing possible out of reach."""
    weight = np.exp(log_weight - log_weight.max())
    return weight * ((1 - _DEFENSIVE) / weight.sum()) + prior * (_DEFENSIVE / prior.sum())
