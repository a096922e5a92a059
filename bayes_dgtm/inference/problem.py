"""A design laid out for the kernels."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from bayes_dgtm.design.centring import Centring
from bayes_dgtm.design.distribution import first_channels, law_of
from bayes_dgtm.design.predictors import ETA, SHARED, Predictor
from bayes_dgtm.errors import ModelError
from bayes_dgtm.kernels.rows import MAX_COMPUTED, PADDING
from bayes_dgtm.kernels.structures import (
    CURVE,
    CURVE_PARAMETER,
    ETA_TERM,
    FIXED,
    SERIES,
    SLOT,
    Mirrors,
    Problem,
)
from bayes_dgtm.utils import Array


def build_problem(centring: Centring, zeta_floor: float = -math.inf) -> Problem:
    """Return the centred columns, sorted for each ordering, and how each state uses them."""
    design = centring.design
    numbers: dict[object, int] = {}
    stored = first_channels(design.family, design.y, design.size, design.recording)

    def channel(key: object, values: Array | None) -> int:
        if values is None:
            return -1
        if key not in numbers:
            numbers[key] = len(stored)
            stored.append(values)
        return numbers[key]

    def entries(predictors: Sequence[Predictor]) -> Iterator[tuple[int, ...]]:
        slots = itertools.count()
        for submodel, predictor in enumerate(predictors):
            curves = {curve.term: curve for curve in predictor.curves}
            for term, column in enumerate(centring.columns(predictor).T):
                own = channel(hashlib.sha1(np.ascontiguousarray(column)).digest(), column)
                if (curve := curves.get(term)) is None:
                    yield submodel, predictor.index[term], FIXED, own, 0, 0
                    continue
                series = [channel((id(curve.series), k), x) for k, x in enumerate(curve.series.T)]
                yield submodel, predictor.index[term], CURVE, own, next(slots), series[0]
                yield submodel, curve.parameter, CURVE_PARAMETER, 0, next(slots), len(series)
            if predictor.has_eta:
                yield submodel, predictor.index[-1], ETA_TERM, 0, next(slots), 0

    states = design.states
    listed = [list(entries(state)) for state in states]
    widths = np.array(list(map(len, listed)))
    terms = np.zeros((len(states), widths.max(), SERIES + 1), np.int64)
    for table, found in zip(terms, listed, strict=True):
        table[: len(found)] = np.reshape(found, (-1, SERIES + 1))
    if terms[..., SLOT].max() >= MAX_COMPUTED:
        raise ModelError("Too many terms have a parameter of their own. Fix some of those.")
    offsets = np.array([[channel(id(p.offset), p.offset) for p in state] for state in states])
    own = slice(1, len(design.family.base.submodels))
    constant = [
        all(len(p.names) == p.has_intercept and p.offset is None for p in state[own])
        for state in states
    ]
    eta_centre = [centring.shifts(state[1])[-1] if state[1].has_eta else 0.0 for state in states]
    reach = np.zeros(len(design.coefficients))
    for submodel, _, predictor in design.predictors():
        # On a log or logit scale, as for log φ, a long step can land where the likelihood is flat.
        if submodel != "mean" or math.isnan(design.link.power):
            centre, scale = centring.moments(predictor)
            reach[predictor.index] = np.where(scale > 0, scale, np.abs(centre))
    factors = [x for x in (design.included, design.recording.weights) if x is not None]
    weights = channel("weights", np.prod(factors, axis=0) if factors else None)
    order = design.splits.tracks.order
    data = np.zeros((len(order), len(stored), len(design.y) + PADDING))
    for number, values in enumerate(stored):
        data[:, number, :-PADDING] = values[order]
    layout = terms, widths, offsets, np.array(constant, int), np.array(eta_centre)
    law = law_of(design.family, design.link, design.recording.censored)
    return Problem(law, data, *layout, reach, weights, zeta_floor)


def build_mirrors(centring: Centring) -> Mirrors:
    """Return a mirror for each regime with eta, or one for all if they cannot turn separately."""
    design, size = centring.design, len(centring.design.coefficients)
    labels, rows = design.coefficients, []
    regimes = [j for j, dispersion in enumerate(design.dispersion) if dispersion.has_eta]
    turned, partners = np.zeros((len(regimes), size), bool), np.full((len(regimes), size), -1)
    for row, j in enumerate(regimes):
        mean, dispersion = design.mean[j], design.dispersion[j]
        # A shared coefficient of the dispersion can make up for only one regime.
        free = {
            name: k
            for name, k in zip(dispersion.names, dispersion.index, strict=True)
            if k not in partners
        }
        partners[row, mean.index] = [
            free.get(name, -1) if name != ETA else -1 for name in mean.names
        ]
        turned[row, mean.index[mean.has_intercept :]] = turned[row, dispersion.index[-1]] = True
        level = (
            mean.index[0] if mean.has_intercept and labels[mean.index[0]].regime != SHARED else -1
        )
        segment = design.rule.sequences[0].index(j)
        rows.append((row, j, segment, level, partners[row, level] if level >= 0 else -1))
    turned &= (partners < 0).all(axis=0)  # a term of both submodels keeps its sign
    table = np.array(rows, np.int64).reshape(-1, 5)
    if (design.rule.apart and regimes) or (turned.sum(axis=0) > 1).any():
        turned, table[:, 0] = turned.any(axis=0, keepdims=True), 0
    return Mirrors(turned, table, partners, centring.to_centred, centring.to_reported)
