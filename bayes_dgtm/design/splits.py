"""The admissible delays and thresholds, and the prior over them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_dgtm.design.rule import Ordering, Parameters, Rule
from bayes_dgtm.errors import ModelError
from bayes_dgtm.kernels.structures import Tracks
from bayes_dgtm.kernels.sums import scratch_space, track_totals
from bayes_dgtm.utils import Array


@dataclass(frozen=True, eq=False)
class Splits:
    """Every way of dividing the rows into regimes.

    A split is an integer vector: a track, then the positions of its cuts (see
    `bayes_dgtm.kernels.structures`). Thresholds are listed as the rule has them.

    Attributes
    ----------
    rule : Rule
        With the orderings that have an admissible split.
    tau, sorted_tau : numpy.ndarray
        What the rows are ranked by, by (ordering, row), in time order and sorted.
    tracks : Tracks
    grids : tuple or None
        The values that each threshold may take, if the user listed them.
    limits : tuple
        The lowest and the highest value of any threshold.
    """

    rule: Rule
    tau: Array
    sorted_tau: Array
    tracks: Tracks
    grids: tuple[Array, ...] | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)

    @property
    def cuts(self) -> int:
        """The number of thresholds."""
        return self.tracks.cut_weight.shape[1]

    @property
    def delays(self) -> Array:
        """The delay of each ordering."""
        return np.array([ordering.delay for ordering in self.rule.orderings])

    def by_threshold(self, track: Array | int, cuts: Array) -> Array:
        """Reorder the last axis between the order of the cuts and that of the thresholds."""
        # Only the second of a rule's sequences has its thresholds the other way round.
        turned = np.expand_dims(track % len(self.rule.sequences), -1)
        return np.where(turned, cuts[..., ::-1], cuts)

    def delay_of(self, splits: Array) -> Array:
        """Return the delay of each split."""
        return self.delays[self.tracks.ordering[splits[..., 0]]]

    def gaps(self, splits: Array) -> tuple[Array, Array]:
        """Return the observed values on either side of each threshold of each split."""
        ordering = self.tracks.ordering[splits[..., :1]]
        positions = self.by_threshold(splits[..., 0], splits[..., 1:])
        above = np.minimum(
            self.sorted_tau[ordering, positions], np.nextafter(self.limits[1], math.inf)
        )
        return self.sorted_tau[ordering, positions - 1], above

    def thresholds(self, splits: Array, rng: np.random.Generator | None = None) -> Array:
        """Return the thresholds of each split: the lowest that give it, or else drawn ones.

        A draw is uniform up to the next observed value, on the whole numbers if τ is one.
        """
        below, above = self.gaps(splits)
        share = np.zeros(below.shape) if rng is None else rng.random(below.shape)
        if self.grids is None:
            if rng is None:
                return below
            if np.array_equal(self.tau, np.round(self.tau)):
                return below + np.floor(share * (np.ceil(above) - below))
            highest = np.nextafter(above - 2 * (self.rule.with_ties(above) - above), -math.inf)
            return np.maximum(below, np.minimum(below + share * (above - below), highest))
        for j, grid in enumerate(self.grids):
            first, stop = np.searchsorted(self.rule.with_ties(grid), [below[..., j], above[..., j]])
            below[..., j] = grid[first + (share[..., j] * (stop - first)).astype(int)]
        return below

    def parameters(
        self, coefficients: Array, splits: Array, rng: np.random.Generator | None = None
    ) -> Parameters:
        """Return draws with the ordering and the `thresholds` of each split."""
        ordering = self.tracks.ordering[splits[:, 0]]
        return Parameters(self.rule, coefficients, ordering, self.thresholds(splits, rng))

    def locate(self, ordering: Array, thresholds: Array) -> Array:
        """Return the splits, admissible or not, of orderings and thresholds by (draw, threshold)."""
        cuts, tops = np.zeros(thresholds.shape, int), self.rule.with_ties(thresholds)
        for own in np.unique(ordering):
            cuts[ordering == own] = self.sorted_tau[own].searchsorted(
                tops[ordering == own], "right"
            )
        sequences, turned = len(self.rule.sequences), (np.diff(cuts) < 0).any(axis=1)
        track = sequences * ordering + turned % sequences
        return np.column_stack([track, self.by_threshold(track, cuts)])

    def regime_shares(self, parameters: Parameters, submodel: str = "mean") -> Array:
        """Return the share of the draws that put a row in a regime, by (row, regime)."""
        tops = self.rule.with_ties(parameters.all_thresholds[:, self.rule.followed_by(submodel)])
        above = np.zeros((self.rule.regimes + 1, self.tau.shape[1]))
        above[0] = len(parameters)
        for ordering, tau in enumerate(self.tau):
            for j, drawn in enumerate(np.sort(tops[parameters.ordering == ordering].T), 1):
                above[j] += np.searchsorted(drawn, tau)
        return (above[:-1] - above[1:]).T / len(parameters)

    def row_states(self, split: Array) -> Array:
        """Return the state of each row, in time order."""
        track, rows = split[0], self.tau.shape[1]
        states = np.empty(rows, int)
        lengths = np.diff([0, *split[1:], rows])
        states[self.tracks.order[self.tracks.ordering[track]]] = np.repeat(
            self.tracks.states[track], lengths
        )
        return states

    def row_regimes(self, split: Array, submodel: str) -> Array:
        """Return the regime of each row in a submodel, from 0."""
        return np.array(self.rule.states)[self.row_states(split), self.rule.leader(submodel)]

    def given(self, ordering: int) -> "Splits":
        """Return the splits with no prior weight on the other orderings."""
        log_prior = np.where(self.tracks.ordering == ordering, self.tracks.log_prior, -np.inf)
        return replace(self, tracks=self.tracks._replace(log_prior=log_prior))

    def log_prior(self, split: Array) -> float:
        """Return a split's log prior probability."""
        track, cuts = split[0], split[1:]
        if (np.diff(cuts) < self.tracks.min_rows[track, 1:-1]).any():
            return -math.inf
        weights = self.tracks.cut_weight[track, np.arange(self.cuts), cuts]
        return float(self.tracks.log_prior[track] + weights.sum())

    def ordering_prior(self) -> Array:
        """Return the prior probability of each ordering."""
        return np.bincount(self.tracks.ordering, np.exp(_prior_mass(self.tracks)))


def no_split(rows: int, regimes: int = 1) -> Splits:
    """Return the single split of a model with one regime."""
    zero = np.zeros((1, 1), np.int64)
    tracks = Tracks(
        zero[0], zero, zero, np.zeros((1, 0, rows + 1)), np.zeros(1), np.arange(rows)[None]
    )
    flat = np.zeros((1, rows))
    return Splits(Rule(regimes=regimes), flat, flat, tracks)


def find_splits(
    values: Mapping[Ordering, Array],
    least: Sequence[int],
    *,
    weights: Sequence[float] | None = None,
    thresholds: Sequence[float] | None = None,
    candidates: Sequence[float] | None = None,
    threshold_range: Sequence[float] | None = None,
    apart: str | None = None,
    name: str = "the threshold variable",
    end_weights: Callable[[Array], Array] | None = None,
) -> Splits:
    """Return the splits along each ordering that leave regime j ``least[j]`` rows or more.

    ``end_weights`` turns the orders of the rows into log weights of the lowest and the highest cut.
    """
    tau = np.array(list(values.values()))
    rule = Rule(tuple(values), len(least), apart, float(np.ptp(tau)))
    rows, cuts = tau.shape[1], rule.cuts
    order = np.argsort(tau, axis=1)
    sorted_tau = np.take_along_axis(tau, order, axis=1)
    lowest, highest = threshold_range or (-math.inf, math.inf)
    grids = None
    if thresholds is not None or candidates is not None:
        grids = tuple(
            np.array(candidates if thresholds is None else [thresholds[j]], float)
            for j in range(cuts)
        )
    counts = np.zeros((len(tau), cuts, rows + 1))
    for ranked, count in zip(sorted_tau, counts, strict=True):
        if grids is None:
            tops = rule.with_ties(ranked[:-1])
            inside = (lowest <= tops) & (ranked[:-1] <= rule.with_ties(np.array(highest)))
            count[:, 1:-1] = inside & (ranked[1:] > tops)
        for j, grid in enumerate(grids or ()):
            positions = np.searchsorted(ranked, rule.with_ties(grid), side="right")
            count[j] = np.bincount(positions, minlength=rows + 1)
    counts[..., : least[0]] = counts[..., max(rows - least[-1] + 1, 0) :] = 0
    with np.errstate(divide="ignore"):
        weight = np.log(counts)
        prior = np.log(np.ones(len(tau)) if weights is None else weights)

    if end_weights is not None:
        ends, weighted = end_weights(order), weight.copy()
        for leader in rule.leaders:
            own = weighted[:, rule.followed_by(leader)]
            own[:, 0] += ends[:, 0]
            own[:, -1] += ends[:, 1]
        # Where ties leave only small regimes, those stay.
        some = np.isfinite(weighted).any(axis=2).all(axis=1)
        weight[some] = weighted[some]

    def tracks_of(kept: Array, log_prior: Array) -> Tracks:
        ordering, turned = np.divmod(
            np.arange(len(kept) * len(rule.sequences)), len(rule.sequences)
        )
        # Equal thresholds belong to the first sequence alone.
        middle = np.array([(0, 0, 0), (0, 1, 0)] if apart else [(0, *least[1:-1], 0)])
        own = weight[kept[ordering]]
        own[turned == 1] = own[turned == 1, ::-1]
        states = np.array(rule.sequences)[turned]
        return Tracks(ordering, states, middle[turned], own, log_prior[ordering], order[kept])

    everything = tracks_of(np.arange(len(tau)), np.zeros(len(tau)))
    log_counts = np.logaddexp.reduce(_prior_mass(everything).reshape(len(tau), -1), axis=1)
    kept = np.flatnonzero(np.isfinite(log_counts + prior))
    if not len(kept):
        limited = grids is not None or threshold_range is not None
        raise ModelError(
            f"No {'given ' if limited else ''}threshold on {name} leaves the regimes "
            f"{' and '.join(map(str, least))} of the {rows:,} rows. It runs from {tau.min():.6g} to "
            f"{tau.max():.6g} with {len(np.unique(tau[0])):,} distinct values, and equal values are "
            "never split. Set a lower `trim`, use fewer regimes, or choose another threshold."
        )
    log_prior = prior[kept] - np.logaddexp.reduce(prior[kept]) - log_counts[kept]
    rule = replace(rule, orderings=tuple(rule.orderings[k] for k in kept))
    tracks = tracks_of(kept, log_prior)
    return Splits(rule, tau[kept], sorted_tau[kept], tracks, grids, (lowest, highest))


def _prior_mass(tracks: Tracks) -> Array:
    flat = np.zeros((tracks.states.max() + 1, tracks.order.shape[1]))
    return track_totals(tracks, flat, scratch_space(tracks))
