"""The fit with one regime and one dispersion, which starts every search and centres the priors."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayes_dgtm.design.centring import Centring, on_link_scale
from bayes_dgtm.design.design import Design
from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.splits import no_split
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.problem import build_problem
from bayes_dgtm.kernels.newton import UNBOUNDED, maximise
from bayes_dgtm.kernels.prior import flat_prior
from bayes_dgtm.utils import Array

# A dispersion e^30 times smaller than the baseline's is rounding error around an exact fit.
_EXACT_FIT = 30.0
_RUN_OFF = 3.0  # in scales of a submodel's default prior


@dataclass(frozen=True, eq=False)
class Baseline:
    """Reported coefficients that give every regime the one-regime fit, and that fit's log φ."""

    coefficients: Array
    log_dispersion: float
    zeta_floor: float


def fit_baseline(design: Design) -> Baseline:
    """Fit each regime's mean terms to all rows, with a constant dispersion."""
    rows, regimes, family = len(design.y), len(design.mean), design.family
    pooled = replace(design.with_constant_dispersion(), splits=no_split(rows, regimes))
    centring, target = Centring(pooled), on_link_scale(design)
    size = len(pooled.coefficients)
    constant = pooled.positions("dispersion")
    runs = np.array([(regime, 0, rows) for regime in range(regimes)])
    # Least squares on the link's scale can leave the link's range; a constant mean cannot.
    for guess in (target, design.link.forward(design.link.inverse(target).mean())):
        start = project(centring, "mean", guess)
        for own in family.submodels[2:]:
            start += project(centring, own.name, own.prior[0])
        floor = -math.inf
        if family.has_dispersion:
            start[constant], widest = _rough_log_dispersions(
                pooled, centring.to_reported @ start, target
            )
            floor = floor if family.support.discrete else widest - 2 * _EXACT_FIT + 8
        status, _, value, found, _ = maximise(
            build_problem(centring, floor),
            flat_prior(size),
            0,
            runs,
            np.zeros(size, bool),
            start,
            False,
            1e-7,
            200,
        )
        if value > -math.inf:
            break
    else:
        raise ModelError(
            f"No coefficients were found that keep the mean inside the range of the {design.link.name} "
            f"link on every row. Add an intercept, or use the {family.default_link} link."
        )
    if status == UNBOUNDED:
        raise ModelError(
            "The mean's terms reproduce the response exactly, so there is no dispersion to estimate. "
            "Look for a term that is a copy of the response."
        )
    reported = _off_boundaries(centring, centring.to_reported @ found)
    if not family.has_dispersion:
        return Baseline(reported, 0.0, -math.inf)
    offset = pooled.dispersion[0].offset
    typical = 0.0 if offset is None else offset.mean()
    level, floor = reported[constant].item() + typical, -math.inf
    if family.support.discrete:  # counts with no overdispersion put the estimate at -inf
        level = max(level, math.log(0.1 / design.y.mean()))
    else:
        floor = level - _EXACT_FIT - (0.0 if offset is None else np.ptp(offset))
    full = Centring(design)
    coefficients = full.to_reported @ project(full, "dispersion", level - typical, offsets=False)
    others = np.delete(np.arange(len(coefficients)), design.positions("dispersion"))
    coefficients[others] = np.delete(reported, constant)
    return Baseline(coefficients, float(level), float(floor))


def _off_boundaries(centring: Centring, coefficients: Array) -> Array:
    """Bring back any further submodel that ran off, as df does on Gaussian data.

    The likelihood is flat out there, so a search that started there would stay.
    """
    design = centring.design
    for own in design.family.submodels[2:]:
        (centre, scale), positions = own.prior, design.positions(own.name)
        values = np.array([p.evaluate(coefficients) for p in design.submodels[own.name]])
        if np.abs(values - centre).max() > _RUN_OFF * scale:
            level = np.clip(np.median(values), centre - 1.5 * scale, centre + 1.5 * scale)
            level_only = centring.to_reported @ project(centring, own.name, level)
            coefficients[positions] = level_only[positions]
    return coefficients


def project(
    centring: Centring, submodel: str, target: Array | float, offsets: bool = True
) -> Array:
    """Return the centred coefficients that bring all regimes' predictors closest to a target."""
    size = len(centring.design.coefficients)
    gram, moment = np.zeros((size, size)), np.zeros(size)
    for predictor in centring.design.submodels[submodel]:
        columns, index = centring.columns(predictor), predictor.index[: predictor.matrix.shape[1]]
        offset = predictor.offset if offsets and predictor.offset is not None else 0.0
        gram[np.ix_(index, index)] += columns.T @ columns
        moment[index] += columns.T @ np.broadcast_to(target - offset, len(columns))
    scale = np.sqrt(np.diag(gram)) + (np.diag(gram) == 0)
    return np.linalg.lstsq(gram / np.outer(scale, scale), moment / scale, rcond=1e-12)[0] / scale


def _rough_log_dispersions(
    design: Design, coefficients: Array, target: Array
) -> tuple[float, float]:
    """Search a grid for log φ, around the given mean and around a constant one."""
    # A hurdle's zeros say nothing of φ, and a censored value only a little.
    exact = design.recording.sides(design.y) == 0
    rows = np.flatnonzero(exact & design.family.base.support.contains(design.y))
    rows = rows if len(rows) > 10 else np.arange(len(design.y))
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, 100).astype(int))]
    # Its units are some power of the response's, up to the square.
    limit = 40 + 2 * abs(math.log(np.abs(design.y).max() or 1.0))
    grid = np.linspace(limit, -limit, 41)[:, None]
    offset = design.dispersion[0].offset
    zeta = grid if offset is None else grid + offset[rows]
    etas = np.array(
        [design.mean[0].evaluate(coefficients, None, rows), np.full(len(rows), target.mean())]
    )
    predictors: list = [etas[:, None], zeta, *(own.prior[0] for own in design.family.submodels[2:])]
    densities = Distribution(design.family, design.link, design.size[rows], predictors).log_density(
        design.y[rows]
    )
    # The largest φ that fits about as well, so as not to start where the likelihood is flat.
    totals = densities.sum(axis=-1)
    fitted, widest = grid[np.argmax(totals >= totals.max(axis=1, keepdims=True) - 2, axis=1), 0]
    return float(max(fitted, widest - _EXACT_FIT)), float(widest)
