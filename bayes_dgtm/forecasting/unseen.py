"""Forecasts that enter a regime with terms of which that regime's data say nothing."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayes_dgtm.design.predictors import SHARED
from bayes_dgtm.forecasting.runaway import TOLERATED
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.estimates import Estimate, regime_shares
from bayes_dgtm.utils import Array

if TYPE_CHECKING:
    from bayes_dgtm.forecasting.result import Forecast

_ROUNDING = 1e-6


def unseen_terms(fit: Estimate, forecast: "Forecast", source: Source, rows: Array) -> Iterator[str]:
    """Describe each regime that the forecast enters with a category, say, that it never had."""
    model, design = fit.model, fit.model.design
    if not design.splits.cuts:
        return
    chances = regime_shares(fit)
    for regime, (terms, predictor) in enumerate(
        zip(model.sample.terms["mean"], design.mean, strict=True)
    ):
        ahead = terms.at(source, rows)[0]
        # Terms that read the simulated response are NaN here.
        own = np.isfinite(ahead).all(axis=0) & [
            design.coefficients[k].regime != SHARED for k in predictor.index
        ]
        if own.sum() <= predictor.has_intercept:
            continue
        past, ahead = predictor.matrix[:, own], ahead[:, own]
        shift = (
            past.mean(axis=0) * (np.ptp(past, axis=0) > 0) * (predictor.has_intercept and own[0])
        )
        scale = np.abs(past - shift).max(axis=0)
        seen = (past[chances[:, regime] > 0.5] - shift) / scale
        sizes, directions = np.linalg.eigh(seen.T @ seen)
        unknown = directions[:, sizes <= _ROUNDING**2 * sizes.max()]
        new = (np.abs((ahead - shift) / scale @ unknown) > 1000 * _ROUNDING).any(axis=1)
        if len(seen) and new.any():
            new &= forecast.regime_probabilities().to_numpy()[:, regime] > TOLERATED
            for step in np.flatnonzero(new)[:1]:
                yield (
                    f"From {model.table.label(rows[step])} on, paths enter regime {regime + 1} with "
                    "terms, such as a season, that it never had in the data, so nothing observed "
                    "supports them. List such terms in `shared`."
                )
