"""Default priors that do not depend on the units of the data."""

import math
from functools import partial

import numpy as np
from scipy import special

from bayes_dgtm.design.centring import Centring, on_link_scale
from bayes_dgtm.design.design import Design
from bayes_dgtm.design.predictors import Predictor
from bayes_dgtm.families.base import REAL
from bayes_dgtm.priors.joint import JointPrior
from bayes_dgtm.priors.prior import Prior
from bayes_dgtm.utils import Array

# Prior standard deviations of the effect of one standard deviation of a term. The mean's are in
# standard deviations of g(y), the others in units of log φ.
_MEAN_SCALE = 2.0
_DISPERSION_SCALE = 2.0
_ETA_SCALE = 1.5
_DISPERSION_INTERCEPT_SCALE = 3.0
_MAX_CROWDING = 5.0
_MEAN_DF = 7.0
# Between two categories that the mean has too, in log φ. Once the mean has fitted a category's one
# row in a regime, that row says nothing of its φ, and a wide prior would make a funnel.
_CATEGORY_SCALE = 1.5
_CHANCE = 0.5  # by how much a normal term's bulk may seem more crowded than it is
_LEVELS = np.array([1, 3, 5, 7]) / 8  # they bound three quarters of the rows, one of them the bulk


def joint_prior(
    design: Design, given: dict[int, Prior], log_dispersion: float, robust: bool
) -> JointPrior:
    """Complete the user's priors with the defaults, given log φ of a one-regime fit."""
    centring = Centring(design, raw=set(given), orthogonal=True)
    mean, sd = np.zeros((2, len(design.coefficients)))
    heavy = np.zeros(len(sd), bool)
    for submodel, regime, predictor in design.predictors():
        if not predictor.names:
            continue
        columns = centring.columns(predictor)
        if predictor.has_eta:
            columns = np.column_stack(
                [columns, on_link_scale(design) - centring.shifts(predictor)[-1]]
            )
        centre, intercept_sd, effects = _scales(design, submodel, predictor, log_dispersion)
        two_valued = np.append(
            _two_valued(predictor.matrix), np.zeros(int(predictor.has_eta), bool)
        )
        if robust:
            if submodel == "dispersion":
                in_mean = np.isin(predictor.names, design.mean[regime].names)
                effects[two_valued & in_mean] *= _CATEGORY_SCALE / (2 * _DISPERSION_SCALE)
            ratios, offsets = _bulk(columns[:, ~two_valued])
            effects[~two_valued] *= ratios
            # The means of skewed terms lie far from most rows, and the intercept must reach back.
            intercept_sd = math.hypot(intercept_sd, *effects[~two_valued] * offsets)
            heavy[predictor.index[~two_valued]] = submodel == "mean"
        elif submodel != "mean" and design.family.support == REAL:
            effects *= _crowding(columns)
        mean[predictor.index], wanted = _default(columns, predictor, centre, intercept_sd, effects)
        sd[predictor.index] = np.maximum(sd[predictor.index], wanted)
    student, normal = partial(Prior, "StudentT", nu=_MEAN_DF), partial(Prior, "Normal")
    priors = [
        given.get(k) or (student if heavy[k] else normal)(mu=mean[k], sigma=sd[k])
        for k in range(len(sd))
    ]
    return JointPrior(centring, tuple(priors), sd)


def _scales(
    design: Design, submodel: str, predictor: Predictor, log_dispersion: float
) -> tuple[float, float, Array]:
    """Return the intercept's centre and scale, and that of one standard deviation of each term."""
    offset = 0.0 if predictor.offset is None else predictor.offset
    if submodel == "mean":
        centre, spread = _location_and_spread(design, offset)
        return centre, _MEAN_SCALE * spread, np.full(len(predictor.names), _MEAN_SCALE * spread)
    centre, intercept_sd = log_dispersion, _DISPERSION_INTERCEPT_SCALE
    if submodel != "dispersion":
        centre, intercept_sd = next(
            own.prior for own in design.family.submodels if own.name == submodel
        )
    effects = np.append(
        _DISPERSION_SCALE * _balance(predictor.matrix), [_ETA_SCALE] * predictor.has_eta
    )
    return centre - float(np.mean(offset)), intercept_sd, effects


def _two_valued(matrix: Array) -> Array:
    low, high = matrix.min(axis=0), matrix.max(axis=0)
    return (low < high) & ((matrix == low) | (matrix == high)).all(axis=0)


def _balance(matrix: Array) -> Array:
    """Return how much less each two-valued term varies than if both values were equally common.

    Scaled by its own spread, a rare category would get a prior that lets its φ vanish.
    """
    out = np.ones(matrix.shape[1])
    return np.divide(2 * matrix.std(axis=0), np.ptp(matrix, axis=0), out, where=_two_valued(matrix))


def _bulk(columns: Array) -> tuple[Array, Array]:
    """Return how much less each term varies in its bulk than overall, and where that bulk lies.

    A regime may hold only the bulk, and then needs a steeper slope for the same effect. The place
    is in standard deviations from the mean, and is zero for a term that is about normal.
    """
    ratios, offsets = np.ones(columns.shape[1]), np.zeros(columns.shape[1])
    for k, column in enumerate(columns.T):
        ordered, sd = np.sort(column), column.std()
        # Many ties, such as dry days, would leave no spread.
        starts = np.flatnonzero(np.append(True, np.diff(ordered) > 1e-9 * sd))
        counts = np.diff(starts, append=len(column))
        counts = np.minimum(counts, max(counts[counts < 0.1 * len(column)].sum() // 20, 1))
        if len(starts) >= 10:
            limits = np.quantile(np.repeat(ordered[starts], counts), _LEVELS)
            crowding = sd * np.diff(special.ndtri(_LEVELS)) / np.diff(limits)
            bulk = crowding.argmax()
            ratios[k] = max(crowding[bulk] - _CHANCE, 1.0)
            offsets[k] = (limits[bulk : bulk + 2].mean() - column.mean()) / sd * (1 - 1 / ratios[k])
    return ratios, offsets


def _crowding(columns: Array) -> Array:
    """Return how much less each term varies in its denser half than a normal one would.

    Without a log link, a skewed series has its calm regime in a sliver of its range, where the
    dispersion needs far steeper slopes.
    """
    halves = np.array_split(np.sort(columns, axis=0), 2)
    denser = np.minimum(*(half.std(axis=0) for half in halves)) / math.sqrt(1 - 2 / math.pi)
    ratio = np.divide(
        columns.std(axis=0),
        denser,
        out=np.ones(len(denser)),
        where=denser > 1e-9 * columns.std(axis=0),
    )
    return np.clip(ratio, 1, _MAX_CROWDING)


def _location_and_spread(design: Design, offset: Array | float) -> tuple[float, float]:
    """Return the centre and the standard deviation of g(y), less the offset."""
    values = on_link_scale(design) - offset
    centre, spread = float(values.mean()), float(values.std()) or 1.0
    if design.family.support.lower == 0 and not design.family.support.open:
        # Where zeros abound, the nudged g(y) is too high and too narrow.
        overall = design.link.forward(design.family.exact_location(design.y, design.size).mean())
        centre = float(overall - np.mean(offset)) if np.isfinite(overall) else centre
        spread = spread if math.isfinite(design.link.power) else max(spread, 1.0)
    return centre, spread


def _default(
    columns: Array, predictor: Predictor, centre: float, intercept_sd: float, effects: Array
) -> tuple[Array, Array]:
    """Return the means and standard deviations of a predictor's default priors."""
    means, spreads = columns.mean(axis=0), columns.std(axis=0)
    location = np.zeros(len(means))
    if predictor.has_intercept:
        location[0], slopes = centre, effects[1:] / np.where(spreads[1:] > 0, spreads[1:], 1.0)
        # An intercept must also reach as far as the terms that could not be centred can move it.
        return location, np.array([math.hypot(intercept_sd, *means[1:] * slopes), *slopes])
    sizes, width = np.hypot(means, spreads), predictor.matrix.shape[1]
    location[:width] = (
        np.linalg.lstsq(columns[:, :width] / sizes[:width], np.ones(len(columns)))[0]
        / sizes[:width]
    )
    if np.allclose(columns @ location, 1):  # as with a coefficient for every category
        return centre * location, effects / sizes
    return 0 * location, np.hypot(effects, centre) / sizes  # the terms must carry the level too
