"""The best coefficients at one split, with the detours that awkward likelihoods need."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_dgtm.families.links import LOG_OF_POWER
from bayes_dgtm.kernels.mirror import reflect
from bayes_dgtm.kernels.newton import CONVERGED, FAILED, maximise
from bayes_dgtm.kernels.structures import (
    COEFFICIENT,
    SUBMODEL,
    Mirrors,
    PriorArrays,
    Problem,
    Tracks,
)
from bayes_dgtm.utils import Array

_PATIENT, _BRIEF = 200, 15  # iterations
# A fit that took longer than this has crept towards a boundary, where a new one would stall.
_SETTLED = 12
# Log units. The other sign of λ is fitted within the first, and checked again nearby within the second.
_RIVAL, _DISTANT = 3.0, 40.0
_FLAT = 0.02
# What a regime must gain by having the shared terms to itself to be a rival: in all, and per row.
_CONFLICT = 6.0, 0.05


class Optimum(NamedTuple):
    """The result of a fit; ``free`` holds the coefficients on the kernels' scale."""

    status: int
    iterations: int
    value: float
    free: Array
    information: Array
    #: Whether other maxima are so far behind that fits nearby need not look for them.
    unrivalled: bool = True
    #: Whether a quadratic around it predicts the maximum at other splits.
    regular: bool = True

    @property
    def settled(self) -> bool:
        """Whether it is a good start for a fit nearby."""
        return self.status == CONVERGED and self.iterations <= _SETTLED and self.regular


@dataclass(frozen=True, eq=False)
class Optimiser:
    """Maximises the posterior, or under a flat prior the likelihood, at given splits.

    ``start`` suits any split. ``barriers`` are the falling weights with which the edge of a
    link's range is approached.
    """

    problem: Problem
    prior: PriorArrays
    tracks: Tracks
    mirrors: Mirrors
    start: Array
    tolerance: float
    barriers: tuple[float, ...]

    def newton(
        self, split: Array, start: Array, limit: int = _PATIENT,
        held: Array | None = None, barrier: float = 0.0, segments: slice = slice(None),
    ) -> Optimum:  # fmt: skip
        """Run Newton's method once."""
        problem, rows = self.problem, self.tracks.order.shape[1]
        if barrier:
            problem = problem._replace(law=problem.law._replace(barrier=barrier))
        track, *cuts = split.tolist()
        runs = np.array(
            [*zip(self.tracks.states[track].tolist(), [0, *cuts], [*cuts, rows], strict=True)][
                segments
            ]
        )
        held = np.zeros(len(start), bool) if held is None else held
        ordering, warm = int(self.tracks.ordering[track]), start is not self.start
        return Optimum(
            *maximise(problem, self.prior, ordering, runs, held, start, warm, self.tolerance, limit)
        )

    def fit(self, split: Array, near: Optimum | None = None) -> Optimum:
        """Return the optimum at a split, starting from that of a split nearby if it is sound."""
        if near is not None and near.settled:
            found = (
                self.newton(split, near.free, _BRIEF)
                if near.unrivalled
                else self._either_sign(split, near.free)
            )
            if found.status == CONVERGED:
                return found
        found = self._either_sign(split, self.start)
        if found.status == FAILED and self.problem.law.conversion == LOG_OF_POWER:
            edge = self.start
            for barrier in self.barriers:
                found = self.newton(split, edge, barrier=barrier)._replace(regular=False)
                edge = found.free
                if found.status != CONVERGED:
                    break
        return (
            self._either_side(split, found)
            if self._shares_mean and found.status == CONVERGED
            else found
        )

    def _either_sign(self, split: Array, start: Array) -> Optimum:
        """Maximise from a start, trying both signs of each λ.

        With the wrong sign, Newton's method follows a ridge on which the mean's slopes vanish
        and λ grows without limit. The maximum lies beyond, where λ comes back from the other end.
        """
        mirrors = range(len(self.mirrors.turned))
        found, unrivalled = self.newton(split, start, _BRIEF if mirrors else _PATIENT), True
        for attempt in range(3):
            for mirror in mirrors:
                image = reflect(self.problem, self.tracks, self.mirrors, mirror, split, found.free)
                loss = found.value - self.newton(split, image, 1).value
                unrivalled = unrivalled and loss > _DISTANT
                if loss < _RIVAL:
                    found = self._better(found, self.newton(split, image, _BRIEF))
            if found.status != FAILED or not mirrors:
                break
            before, found = (
                found.value,
                self.newton(split, found.free, 4 * _BRIEF)._replace(iterations=_PATIENT),
            )
            # The maximum may be at the ridge's very end, where the mean has no slope at all.
            if attempt and found.status == FAILED and found.value - before < _FLAT:
                found = found._replace(status=CONVERGED)
        return found._replace(unrivalled=unrivalled)

    def _either_side(self, split: Array, found: Optimum) -> Optimum:
        """Let each regime in turn have its way with the mean's shared terms.

        Where regimes disagree sharply about such a term, it can follow any one of them while the
        others' dispersions grow, and each choice is a maximum.
        """
        regular, lengths = found.regular, np.diff([0, *split[1:], self.tracks.order.shape[1]])
        for segment, state in enumerate(self.tracks.states[split[0]]):
            if segment == 1 and len(self._used) > len(lengths):
                continue  # between the mean's threshold and the dispersion's, no regime is alone
            held = ~self._used[state] | self._shared_dispersion
            options: dict = {"held": held, "segments": slice(segment, segment + 1)}
            together, alone = (
                self.newton(split, found.free, limit, **options) for limit in (1, _BRIEF)
            )
            if alone.value - together.value > max(_CONFLICT[0], _CONFLICT[1] * lengths[segment]):
                other, regular = self.newton(split, alone.free), False
                found = self._better(found, other) if other.status == CONVERGED else found
        return found._replace(regular=regular)

    def _better(self, found: Optimum, other: Optimum) -> Optimum:
        return other if other.value > found.value + self.tolerance else found

    @cached_property
    def _used(self) -> Array:
        """Which coefficients each state uses."""
        used = np.zeros((len(self.problem.terms), len(self.start)), bool)
        for own, terms, width in zip(used, self.problem.terms, self.problem.widths, strict=True):
            own[terms[:width, COEFFICIENT]] = True
        return used

    @cached_property
    def _first_mean(self) -> Array:
        """The coefficients of the first regime's mean."""
        terms = self.problem.terms[0, : self.problem.widths[0]]
        return terms[terms[:, SUBMODEL] == 0, COEFFICIENT]

    @cached_property
    def _shared_dispersion(self) -> Array:
        """Which coefficients of the dispersion all states use; these cannot make rival maxima."""
        shared = self._used.all(axis=0)
        shared[self._first_mean] = False
        return shared

    @cached_property
    def _shares_mean(self) -> bool:
        """Whether the first two regimes have a coefficient of the mean in common."""
        return len(self._used) > 1 and bool(self._used[1, self._first_mean].any())
