"""A design laid out for the kernels, with its terms centred."""

import hashlib
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_dgtm.design.layout import ETA, SHARED, Design, Predictor
from bayes_dgtm.design.likelihood import law_of
from bayes_dgtm.kernels.structures import Mirrors, PriorArrays, Problem
from bayes_dgtm.utils import Array


def on_link_scale(design: Design) -> Array:
    """Return g(y), with y moved inside the link's range."""
    with np.errstate(all="ignore"):
        location = design.family.rough_location(design.y, design.size)
        if design.link.name != "identity" and location.min() <= 0:
            location = np.maximum(location, 0.01 * np.abs(location).mean())
        return design.link.forward(location)


@dataclass(frozen=True, eq=False)
class Centring:
    """A change of origin of the terms that leaves the model as it is.

    A term is centred only where an intercept can take up the shift: not without one, not for a
    regime's own term when the intercept is shared, and not for the intercepts in ``raw``.
    If ``orthogonal``, each term also loses what the earlier terms explain, by the same rule.
    """

    design: Design
    raw: Collection[int] = ()
    orthogonal: bool = False

    @cached_property
    def eta(self) -> tuple[float, float]:
        """The centre and the scale of eta."""
        values = on_link_scale(self.design)
        return float(values.mean()), float(values.std()) or 1.0

    def moments(self, predictor: Predictor) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of each term."""
        key = id(predictor.matrix), predictor.has_eta
        if key not in self._moments:
            centre, scale = (([value] if predictor.has_eta else []) for value in self.eta)
            matrix = predictor.matrix
            self._moments[key] = np.append(matrix.mean(0), centre), np.append(matrix.std(0), scale)
        return self._moments[key]

    @cached_property
    def _moments(self) -> dict:
        return {}

    def shifts(self, predictor: Predictor) -> Array:
        """Return what is subtracted from each term."""
        if not predictor.has_intercept or predictor.index[0] in self.raw:
            return np.zeros(len(predictor.names))
        shared = np.array([self.design.coefficients[k].regime == SHARED for k in predictor.index])
        centred = shared | ~shared[0]
        centred[0] = False
        return self.moments(predictor)[0] * centred

    @cached_property
    def _added(self) -> Array:
        added = np.zeros((len(self.design.coefficients),) * 2)
        for *_, predictor in self.design.predictors():
            if predictor.has_intercept:
                added[predictor.index[0], predictor.index] = self.shifts(predictor)
        return added

    @cached_property
    def _mixing(self) -> Array:
        """The new terms as combinations of the centred ones."""
        labels = self.design.coefficients
        mixing = np.eye(len(labels))
        for submodel, _, predictor in self.design.predictors() if self.orthogonal else ():
            first, index = (
                int(predictor.has_intercept),
                predictor.index[: predictor.matrix.shape[1]],
            )
            columns = predictor.matrix - first * self.moments(predictor)[0][: len(index)]
            gram = columns.T @ columns
            alike = all(
                other.matrix is predictor.matrix for other in getattr(self.design, submodel)
            )
            for k in range(first + 1, len(index)):
                may_use_shared = alike and labels[index[k]].regime == SHARED
                earlier = [
                    a for a in range(first, k)
                    if index[a] not in self.raw and (may_use_shared or labels[index[a]].regime != SHARED)
                ]  # fmt: skip
                mixing[index[earlier], index[k]] = -np.linalg.solve(
                    gram[np.ix_(earlier, earlier)], gram[earlier, k]
                )
        return mixing

    def columns(self, predictor: Predictor) -> Array:
        """Return the terms as the kernels see them, without eta."""
        index = predictor.index[: predictor.matrix.shape[1]]
        centred = predictor.matrix - self.shifts(predictor)[: len(index)]
        return centred @ self._mixing[np.ix_(index, index)] if self.orthogonal else centred

    @cached_property
    def to_centred(self) -> Array:
        """The matrix that takes reported coefficients to those of the centred terms."""
        identity = np.eye(len(self._added))
        # As a finite series, the inverse keeps exact zeros, and so the user's coefficients.
        step = power = identity - self._mixing
        inverse = identity + step
        while (power := power @ power).any():
            inverse = inverse + inverse @ power
        return inverse @ (identity + self._added)

    @cached_property
    def to_reported(self) -> Array:
        """Its inverse."""
        return (np.eye(len(self._added)) - self._added) @ self._mixing


def build_problem(centring: Centring, zeta_floor: float = -math.inf) -> Problem:
    """Return the centred columns, sorted for each delay, and how each state uses them."""
    design = centring.design
    numbers: dict[object, int] = {}
    stored = [design.y, design.family.precompute(design.y, design.size), design.size]

    def channel(key: object, values: Array | None) -> int:
        if values is None:
            return -1
        if key not in numbers:
            numbers[key] = len(stored)
            stored.append(values)
        return numbers[key]

    pairs = [(design.mean[m], design.dispersion[d]) for m, d in design.splits.states]
    width = max(len(mean.names) + len(dispersion.names) for mean, dispersion in pairs)
    channels, index = np.zeros((2, len(pairs), width), np.int64)
    states, eta_centre = np.zeros((len(pairs), 6), np.int64), np.zeros(len(pairs))
    reach = np.zeros(len(design.coefficients))
    for state, (mean, dispersion) in enumerate(pairs):
        used = [
            channel(hashlib.sha1(np.ascontiguousarray(column)).digest(), column)
            for p in (mean, dispersion)
            for column in centring.columns(p).T
        ]
        both = np.concatenate([mean.index, dispersion.index])
        channels[state, : len(used)], index[state, : len(both)] = used, both
        states[state] = (
            len(mean.names),
            len(used),
            dispersion.index[-1] if dispersion.has_eta else -1,
            channel(id(mean.offset), mean.offset),
            channel(id(dispersion.offset), dispersion.offset),
            len(dispersion.names) == dispersion.has_intercept and dispersion.offset is None,
        )
        eta_centre[state] = centring.shifts(dispersion)[-1] if dispersion.has_eta else 0.0
        # On a log or logit scale, as for log φ, a long step can land where the likelihood is flat.
        for predictor in (mean, dispersion) if math.isnan(design.link.power) else (dispersion,):
            centre, scale = centring.moments(predictor)
            reach[predictor.index] = np.where(scale > 0, scale, np.abs(centre))
    included = channel("included", design.included)
    order = design.splits.tracks.order
    data = np.empty((len(order), len(stored), len(design.y)))
    for number, values in enumerate(stored):
        data[:, number] = values[order]
    law = law_of(design.family, design.link)
    return Problem(law, data, states, channels, index, eta_centre, reach, included, zeta_floor)


def build_mirrors(centring: Centring) -> Mirrors:
    """Return a mirror for each regime with eta, or one for all if they cannot turn separately."""
    design, size = centring.design, len(centring.design.coefficients)
    labels, legs = design.coefficients, []
    regimes = [j for j, dispersion in enumerate(design.dispersion) if dispersion.has_eta]
    turned, partners = np.zeros((len(regimes), size), bool), np.full((len(regimes), size), -1)
    for leg, j in enumerate(regimes):
        mean, dispersion = design.mean[j], design.dispersion[j]
        # A shared coefficient of the dispersion can make up for only one regime.
        free = {
            name: k
            for name, k in zip(dispersion.names, dispersion.index, strict=True)
            if k not in partners
        }
        partners[leg, mean.index] = [
            free.get(name, -1) if name != ETA else -1 for name in mean.names
        ]
        turned[leg, mean.index[mean.has_intercept :]] = turned[leg, dispersion.index[-1]] = True
        level = (
            mean.index[0] if mean.has_intercept and labels[mean.index[0]].regime != SHARED else -1
        )
        segment = j * design.splits.cuts if design.splits.own_dispersion else j
        legs.append((leg, j, segment, level, partners[leg, level] if level >= 0 else -1))
    turned &= (partners < 0).all(axis=0)  # a term of both submodels keeps its sign
    table = np.array(legs, np.int64).reshape(-1, 5)
    if (design.splits.own_dispersion and regimes) or (turned.sum(axis=0) > 1).any():
        turned, table[:, 0] = turned.any(axis=0, keepdims=True), 0
    return Mirrors(turned, table, partners, centring.to_centred, centring.to_reported)


def flat_prior(size: int) -> PriorArrays:
    """Return no prior at all, for maximum likelihood."""
    zeros, infinite = np.zeros(size), np.full(size, math.inf)
    no_custom = np.full(size, -1), np.zeros(0, int), np.zeros((0, 0, size))
    return PriorArrays(zeros, zeros, 0.0, *no_custom, -infinite, infinite)
