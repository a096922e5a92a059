"""The admissible delays and thresholds, and the prior over them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_dgtm.errors import ModelError
from bayes_dgtm.kernels.structures import Tracks
from bayes_dgtm.kernels.sums import scratch_space, track_totals
from bayes_dgtm.utils import Array

# With its own threshold, the dispersion may switch after the mean or before it.
_OWN_STATES = ((0, 0), (1, 1), (1, 0), (0, 1))
_OWN_TRACKS = ((0, 2, 1), (0, 3, 1))


def with_ties(thresholds: Array, span: float) -> Array:
    """Raise thresholds past the values that equal them but for rounding, as 0.4 - 0.1 does 0.3.

    ``span`` is the range of the threshold variable. Every comparison with it goes through here.
    """
    return thresholds + 1e-11 * abs(thresholds).clip(0.0, span)


@dataclass(frozen=True, eq=False)
class Splits:
    """Every way of dividing the rows into regimes.

    A split is an integer vector: a track, then the positions of its cuts (see
    `bayes_dgtm.kernels.structures`). Thresholds are listed in increasing order, except that
    the dispersion's own threshold always follows the mean's.

    Attributes
    ----------
    delays : numpy.ndarray
        The delays that have an admissible split; ``[0]`` for one regime.
    tau, sorted_tau : numpy.ndarray
        The delayed threshold variable by (delay, row), in time order and sorted.
    states : tuple
        The mean regime and the dispersion regime of each state.
    tracks : Tracks
    grids : tuple or None
        The values that each threshold may take, if the user listed them.
    limits : tuple
        The lowest and the highest value of any threshold.
    own_dispersion : bool
    """

    delays: Array
    tau: Array
    sorted_tau: Array
    states: tuple[tuple[int, int], ...]
    tracks: Tracks
    grids: tuple[Array, ...] | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)
    own_dispersion: bool = False

    @property
    def cuts(self) -> int:
        """The number of thresholds."""
        return self.tracks.cut_weight.shape[1]

    @property
    def span(self) -> float:
        """The range of the threshold variable."""
        return float(self.sorted_tau[:, -1].max() - self.sorted_tau[:, 0].min())

    def by_threshold(self, track: Array | int, cuts: Array) -> Array:
        """Reorder the last axis between the order of the cuts and that of the thresholds."""
        if not self.own_dispersion:
            return cuts
        dispersion_first = self.tracks.states[track, 1] == _OWN_TRACKS[1][1]
        return np.where(np.expand_dims(dispersion_first, -1), cuts[..., ::-1], cuts)

    def delay_of(self, splits: Array) -> Array:
        """Return the delay of each split."""
        return self.delays[self.tracks.delay[splits[..., 0]]]

    def gaps(self, splits: Array) -> tuple[Array, Array]:
        """Return the observed values on either side of each threshold of each split."""
        delay = self.tracks.delay[splits[..., :1]]
        positions = self.by_threshold(splits[..., 0], splits[..., 1:])
        above = np.minimum(
            self.sorted_tau[delay, positions], np.nextafter(self.limits[1], math.inf)
        )
        return self.sorted_tau[delay, positions - 1], above

    def thresholds(self, splits: Array, rng: np.random.Generator | None = None) -> Array:
        """Return the thresholds of each split: the lowest that give it, or else drawn ones.

        A draw is uniform up to the next observed value, unless the variable is a whole number.
        """
        below, above = self.gaps(splits)
        share = np.zeros(below.shape) if rng is None else rng.random(below.shape)
        if self.grids is None:
            if rng is None or np.array_equal(self.tau, np.round(self.tau)):
                return below
            highest = np.nextafter(above - 2 * (with_ties(above, self.span) - above), -math.inf)
            return np.maximum(below, np.minimum(below + share * (above - below), highest))
        for j, grid in enumerate(self.grids):
            first, stop = np.searchsorted(
                with_ties(grid, self.span), [below[..., j], above[..., j]]
            )
            below[..., j] = grid[first + (share[..., j] * (stop - first)).astype(int)]
        return below

    def locate(self, delay: Array, thresholds: Array) -> Array:
        """Return the splits, admissible or not, of delays and of thresholds by (draw, threshold)."""
        track, cuts = np.searchsorted(self.delays, delay), np.zeros(thresholds.shape, int)
        thresholds = with_ties(thresholds, self.span)
        for index in np.unique(track):
            cuts[track == index] = np.searchsorted(
                self.sorted_tau[index], thresholds[track == index], "right"
            )
        if self.own_dispersion:
            track, cuts = 2 * track + (cuts[:, 1] < cuts[:, 0]), np.sort(cuts)
        return np.column_stack([track, cuts])

    def row_states(self, split: Array) -> Array:
        """Return the state of each row, in time order."""
        track, rows = split[0], self.tau.shape[1]
        states = np.empty(rows, int)
        lengths = np.diff([0, *split[1:], rows])
        states[self.tracks.order[self.tracks.delay[track]]] = np.repeat(
            self.tracks.states[track], lengths
        )
        return states

    def given(self, delay: int) -> "Splits":
        """Return the splits with no prior weight on the other delays."""
        log_prior = np.where(
            self.delays[self.tracks.delay] == delay, self.tracks.log_prior, -np.inf
        )
        return replace(self, tracks=self.tracks._replace(log_prior=log_prior))

    def log_prior(self, split: Array) -> float:
        """Return a split's log prior probability."""
        track, cuts = split[0], split[1:]
        if (np.diff(cuts) < self.tracks.min_rows[track, 1:-1]).any():
            return -math.inf
        weights = self.tracks.cut_weight[track, np.arange(self.cuts), cuts]
        return float(self.tracks.log_prior[track] + weights.sum())

    def delay_prior(self) -> Array:
        """Return the prior probability of each delay."""
        return np.bincount(self.tracks.delay, np.exp(_prior_mass(self.tracks)))


def no_split(rows: int, states: int = 1) -> Splits:
    """Return the single split of a model with one regime."""
    zero = np.zeros((1, 1), np.int64)
    tracks = Tracks(
        zero[0], zero, zero, np.zeros((1, 0, rows + 1)), np.zeros(1), np.arange(rows)[None]
    )
    flat = np.zeros((1, rows))
    return Splits(zero[0], flat, flat, tuple((j, j) for j in range(states)), tracks)


def min_rows(trim: float, rows: int, coefficients: Sequence[int]) -> list[int]:
    """Return the fewest rows that each regime may have."""
    share = math.ceil(trim * rows - 1e-9)  # 0.15 × 100 is a little over 15
    return [max(share, count + 1) for count in coefficients]


def find_splits(
    tau: Array,
    delays: Sequence[int],
    least: Sequence[int],
    *,
    delay_weights: Sequence[float] | None = None,
    thresholds: Sequence[float] | None = None,
    candidates: Sequence[float] | None = None,
    threshold_range: Sequence[float] | None = None,
    own_dispersion: bool = False,
    name: str = "the threshold variable",
) -> Splits:
    """Return the splits of ``tau`` (delay, row) that leave regime j ``least[j]`` rows or more."""
    rows, cuts = tau.shape[1], 2 if own_dispersion else len(least) - 1
    order = np.argsort(tau, axis=1)
    sorted_tau = np.take_along_axis(tau, order, axis=1)
    lowest, highest = threshold_range or (-math.inf, math.inf)
    span, grids = float(np.ptp(tau)), None
    if thresholds is not None or candidates is not None:
        grids = tuple(
            np.array(candidates if thresholds is None else [thresholds[j]], float)
            for j in range(cuts)
        )
    counts = np.zeros((len(tau), cuts, rows + 1))
    for values, count in zip(sorted_tau, counts, strict=True):
        if grids is None:
            tops = with_ties(values[:-1], span)
            inside = (lowest <= tops) & (values[:-1] <= with_ties(np.array(highest), span))
            count[:, 1:-1] = inside & (values[1:] > tops)
        for j, grid in enumerate(grids or ()):
            positions = np.searchsorted(values, with_ties(grid, span), side="right")
            count[j] = np.bincount(positions, minlength=rows + 1)
    counts[..., : least[0]] = counts[..., max(rows - least[-1] + 1, 0) :] = 0
    with np.errstate(divide="ignore"):
        weight = np.log(counts)
        prior = np.log(np.ones(len(tau)) if delay_weights is None else delay_weights)

    def tracks_of(kept: Array, log_prior: Array) -> Tracks:
        delay = np.repeat(np.arange(len(kept)), 2 if own_dispersion else 1)
        states = _OWN_TRACKS if own_dispersion else [range(len(least))]
        middle = [(0, 0, 0), (0, 1, 0)] if own_dispersion else [(0, *least[1:-1], 0)]
        repeats, weights = (len(kept), 1), weight[kept[delay]]
        if own_dispersion:
            weights[1::2] = weights[1::2, ::-1].copy()
        return Tracks(
            delay, np.tile(states, repeats), np.tile(middle, repeats),
            weights, log_prior[delay], order[kept],
        )  # fmt: skip

    everything = tracks_of(np.arange(len(tau)), np.zeros(len(tau)))
    log_counts = np.logaddexp.reduce(_prior_mass(everything).reshape(len(tau), -1), axis=1)
    kept = np.flatnonzero(np.isfinite(log_counts + prior))
    if not len(kept):
        limited = grids is not None or threshold_range is not None
        raise ModelError(
            f"No {'given ' if limited else ''}threshold on {name} leaves the regimes "
            f"{' and '.join(map(str, least))} of the {rows:,} rows. It runs from {tau.min():.6g} to "
            f"{tau.max():.6g} with {len(np.unique(tau[0])):,} distinct values, and equal values are "
            "never split. Lower `trim`, use fewer regimes, or choose another threshold."
        )
    log_prior = prior[kept] - np.logaddexp.reduce(prior[kept]) - log_counts[kept]
    states = _OWN_STATES if own_dispersion else tuple((j, j) for j in range(len(least)))
    return Splits(
        np.asarray(delays)[kept], tau[kept], sorted_tau[kept], states,
        tracks_of(kept, log_prior), grids, (lowest, highest), own_dispersion,
    )  # fmt: skip


def _prior_mass(tracks: Tracks) -> Array:
    flat = np.zeros((tracks.states.max() + 1, tracks.order.shape[1]))
    return track_totals(tracks, flat, scratch_space(tracks))
