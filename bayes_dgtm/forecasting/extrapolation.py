"""Limits on the dispersion, so that a path does not take it far beyond its regime's rows.

Log φ is linear in its terms, so one record storm can multiply φ by hundreds. A gamma with such a
φ has nearly all its mass at zero, whatever its mean. The fitted values alone do not say how far is
too far, since the likelihood hardly minds a few rows whose φ is far too large.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayes_dgtm.design.design import Design
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.inference.estimates import Estimate
from bayes_dgtm.utils import Array

_MARGIN = math.log(2)
# A cap is one more parameter, so by Akaike's criterion it must gain this much log likelihood.
_WORTHWHILE = 1.0
_CEILINGS = 24
_SCOUTS, _SPACED_ROWS, _BLOCK_CELLS = 32, 100, 200_000


@dataclass(frozen=True, eq=False)
class BoundedParameters(Parameters):
    """Draws with their ``limits`` on log φ less any offset, by (draw, regime, lower or upper)."""

    limits: Array

    def __getitem__(self, draws: int | slice | Array) -> "BoundedParameters":
        return BoundedParameters(**vars(super().__getitem__(draws)), limits=self.limits[draws])


def bounded(fit: Estimate, wanted: bool = True) -> Parameters:
    """Return the fit's draws, each held near the dispersions that it gives each regime's rows."""
    design, parameters = fit.model.design, fit.parameters
    if not wanted or all(len(own.names) <= own.has_intercept for own in design.dispersion):
        return parameters
    rows = _telling_rows(design, parameters)
    width = max(_BLOCK_CELLS // len(rows), 1)
    parts = []
    for first in range(0, len(parameters), width):
        values = _by_regime(design, parameters[first : first + width], rows)
        parts.append(np.stack([np.fmin.reduce(values, -1), np.fmax.reduce(values, -1)], -1))
    limits = np.concatenate(parts) + np.array([-_MARGIN, _MARGIN])
    limits = np.where(np.isnan(limits), [-np.inf, np.inf], limits)
    judges = parameters.thinned(min(max(_BLOCK_CELLS // len(design.y), 1), _SCOUTS))
    limits = np.minimum(limits, _ceilings(design, judges)[:, None])
    return BoundedParameters(**vars(parameters), limits=limits)


def _ceilings(design: Design, draws: Parameters) -> Array:
    """Return the cap on log φ that fits each regime's rows best; infinite if none pays its way."""
    given, values = design.given(draws), _by_regime(design, draws, slice(None))
    found = np.full(len(design.dispersion), np.inf)
    for regime, own in enumerate(values.swapaxes(0, 1)):
        if np.isnan(own).all():
            continue
        caps = np.linspace(np.nanmax(own), np.nanmedian(own), _CEILINGS)
        gains = np.zeros(_CEILINGS)
        for k, cap in enumerate(caps[1:], 1):
            over = own > cap
            cells, y = given[over], design.y[np.nonzero(over)[1]]
            if len(y):
                zeta = cells.zeta - (own[over] - cap)
                capped = replace(cells, predictors=[cells.eta, zeta, *cells.predictors[2:]])
                gains[k] = np.nansum(capped.log_density(y) - cells.log_density(y)) / len(draws)
        # The highest cap within a standard error of the best.
        if gains.max() > _WORTHWHILE:
            found[regime] = caps[(gains >= gains.max() - _WORTHWHILE / 2).argmax()]
    return found


def _telling_rows(design: Design, parameters: Parameters) -> Array:
    """Return the rows that are extreme under some draws, to spare all draws a pass over all rows."""
    rows, scouts = np.arange(len(design.y)), parameters.thinned(_SCOUTS)
    found = [rows[:: max(len(rows) // _SPACED_ROWS, 1)]]
    for k in range(len(scouts)):
        values = _by_regime(design, scouts[k : k + 1], slice(None))[0]
        found += [np.nan_to_num(sign * values, nan=-np.inf).argmax(axis=1) for sign in (-1, 1)]
    return np.unique(np.concatenate(found))


def _by_regime(design: Design, parameters: Parameters, rows: Array | slice) -> Array:
    """Return log φ less any offset by (draw, regime, row); NaN outside the regime."""
    tau = design.splits.tau[:, rows][parameters.ordering]
    regimes = design.rule.regime("dispersion", tau, parameters.all_thresholds)
    zeta = design.given(parameters, rows).zeta
    parts = [
        np.where(
            regimes == regime, zeta - (0.0 if own.offset is None else own.offset[rows]), np.nan
        )
        for regime, own in enumerate(design.dispersion)
    ]
    return np.stack(parts, axis=1)
