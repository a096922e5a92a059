"""Residuals, and the Ljung–Box test on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bayes_dgtm.checks.predictive import point_masses, predictor_blocks, with_gaps
from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.errors import ModelError
from bayes_dgtm.families.links import LINKS
from bayes_dgtm.inference.estimates import Estimate
from bayes_dgtm.inference.model import Model
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, choice, generator, whole

# The more rows, the narrower the posterior and the fewer draws an average over it needs.
_CELLS, _FEWEST_DRAWS, _MOST_DRAWS = 100_000, 25, 1000
_LEAST_TAIL = 1e-16  # a distribution function cannot come closer to 1


def residuals(fit: Estimate, kind: str, random_seed: Seed) -> pd.Series:
    """Return the residual of each row used, given its observed past."""
    choice(kind, "`kind`", ("quantile", "pearson", "deviance"))
    # A child stream, or data simulated from the same seed would share their random numbers.
    design, rng = fit.model.design, generator(random_seed).spawn(1)[0]
    count = len(design.y)
    parameters = fit.parameters.thinned(min(max(_CELLS // count, _FEWEST_DRAWS), _MOST_DRAWS))
    # The share of a row's own probability that counts as lying below it.
    shares = np.where(point_masses(design), rng.random(count), 1.0)
    values = np.empty(count)
    with np.errstate(all="ignore"):
        for rows, given in predictor_blocks(design, parameters):
            if kind == "quantile":
                values[rows] = _quantile(given, design.y[rows], shares[rows])
            else:
                values[rows] = (_pearson if kind == "pearson" else _deviance)(given, design.y[rows])
    return pd.Series(values, fit.model.time, name=f"{kind} residual")


def _quantile(given: Distribution, y: Array, shares: Array) -> Array:
    family, upper, lower = given.family, given.cdf(y).mean(axis=0), np.zeros(len(y))
    if family.support.discrete:
        below = given.cdf(np.maximum(y - 1, family.support.lower)).mean(axis=0)
        lower = np.where(y > family.support.lower, below, 0.0)
    return special.ndtri(np.clip(lower + shares * (upper - lower), _LEAST_TAIL, 1 - _LEAST_TAIL))


def _pearson(given: Distribution, y: Array) -> Array:
    mean, variance = given.moments()
    if not np.isfinite(variance).any():
        raise ModelError(
            f"{given.family} has no finite variance, and so no Pearson residuals. Use kind='quantile'."
        )
    spread = np.sqrt(variance.mean(axis=0) + mean.var(axis=0))
    return np.where(spread > 0, (y - mean.mean(axis=0)) / spread, 0.0)


def _deviance(given: Distribution, y: Array) -> Array:
    usual, location = LINKS[given.family.default_link], given.family.exact_location(y, given.size)
    ideal = replace(given, link=usual, predictors=[usual.forward(location), *given.predictors[1:]])
    # At the edge of its range, as for a count of zero, the best μ makes the row certain.
    shortfall = np.where(np.isfinite(ideal.eta), ideal.log_density(y), 0.0) - given.log_density(y)
    sign = np.sign(location - given.parameters[1])
    return (sign * np.sqrt(2 * np.maximum(shortfall, 0))).mean(axis=0)


def residuals_and_squares(fit: Estimate, kind: str, random_seed: Seed) -> dict[str, Array]:
    """Return the two series that should be white noise, with NaN in their gaps."""
    values = with_gaps(fit.model, residuals(fit, kind, random_seed).to_numpy())
    return {"residuals": values, "squared residuals": values**2}


def autocorrelations(values: Array, lags: int) -> tuple[Array, Array]:
    """Return the autocorrelations from lag 1, and their variances under white noise.

    Only pairs that are both observed count, so a lag without any has a variance of zero.
    """
    from bayes_dgtm.spectral.covariance import lagged_products

    observed = ~np.isnan(values)
    products = lagged_products(np.where(observed, values - np.nanmean(values), 0.0), lags)
    count, *pairs = np.rint(lagged_products(observed.astype(float), lags))
    return products[1:] / products[0], np.abs(pairs) / (count * (count + 2))


def ljung_box(fit: Estimate, lags: int | None, kind: str, random_seed: Seed) -> pd.DataFrame:
    """Test the residuals, and their squares, for autocorrelation."""
    series, order = residuals_and_squares(fit, kind, random_seed), _order(fit.model)
    count = len(fit.model.time)
    lags = (
        order + min(10, max(count // 5, 1))
        if lags is None
        else whole(lags, "lags", order + 1, count - 1)
    )
    rows = []
    for values, fitted in zip(series.values(), (order, 0), strict=True):
        correlations, variances = autocorrelations(values, lags)
        seen = variances > 0
        statistic, df = (
            np.sum(correlations[seen] ** 2 / variances[seen]),
            max(seen.sum() - fitted, 0),
        )
        rows.append((statistic, lags, df, special.chdtrc(df, statistic) if df else np.nan))
    return pd.DataFrame(
        rows, pd.Index(series, name="series"), ["statistic", "lags", "df", "p_value"]
    )


def _order(model: Model) -> int:
    """Return the number of autoregressive coefficients in the regime that has most."""
    response = model.sample.response
    column = str(response.column)
    # A differenced response reads further lags, and a rolling mean many with one coefficient.
    differences = len(response.lags.get(column, (0,))) - 1
    orders = [
        min(len(terms.lags.get(column, ())) - differences, len(p.names) - p.has_intercept)
        for terms, p in zip(model.sample.terms["mean"], model.design.mean, strict=True)
    ]
    return max(0, *orders)
