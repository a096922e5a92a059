"""Residuals, and the Ljung–Box test on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bayes_dgtm.checks.predictive import point_masses, predictor_blocks, with_gaps
from bayes_dgtm.design.centring import Centring
from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.recording import Recording
from bayes_dgtm.errors import ModelError
from bayes_dgtm.families.links import LINKS
from bayes_dgtm.inference.estimates import Estimate
from bayes_dgtm.inference.information import RowScores, whitening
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
    if kind != "quantile" and design.recording.censored:
        raise ModelError(f"A censored row has no {kind} residual. Use kind='quantile'.")
    if kind == "deviance" and design.family.base is not design.family:
        raise ModelError("A structural zero has no deviance residual. Use kind='quantile'.")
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
    if given.recording.censored:
        sides, reached = given.recording.sides(y), y > family.support.lower
        below = lower if family.support.discrete else np.where(reached, upper, 0.0)
        lower, upper = (
            np.where(sides > 0, below, lower * (sides == 0)),
            np.where(sides > 0, 1, upper),
        )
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
    given = replace(given, recording=Recording())  # like the other kinds, it is unweighted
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
    at, rows = _typical_scores(fit), []
    for submodel, values in enumerate(series.values()):
        correlations, variances = autocorrelations(values, lags)
        seen = variances > 0
        statistic = np.sum(correlations[seen] ** 2 / variances[seen])
        values = np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values))
        # The same allowance for the squares would rest on eighth moments.
        inflation = _clustering(values, lags, fit.model) if submodel == 0 else np.ones(lags)
        absorbed = _absorbed(values, lags, fit.model, at, submodel)
        scale, df = _scaled_chi_square(inflation[seen], absorbed[seen])
        rows.append((statistic, lags, df, special.chdtrc(df, statistic / scale), scale))
    columns = ["statistic", "lags", "df", "p_value", "scale"]
    return pd.DataFrame(rows, pd.Index(series, name="series"), columns)


def _typical_scores(fit: Estimate) -> RowScores:
    """Return the scores at the estimates, or at a central draw of the most probable delay."""
    design, drawn = fit.model.design, fit.parameters
    drawn = drawn[drawn.ordering == np.bincount(drawn.ordering).argmax()]
    values = np.column_stack([drawn.coefficients, drawn.all_thresholds])
    distance = (np.abs(values - np.median(values, axis=0)) / (values.std(axis=0) + 1e-300)).sum(
        axis=1
    )
    central = drawn[distance.argmin(keepdims=True)]
    split = design.splits.locate(central.ordering, central.all_thresholds)[0]
    return RowScores(Centring(design), central.coefficients[0], split)


def _clustering(values: Array, lags: int, model: Model) -> Array:
    """Return by how much a changing variance inflates that of each autocorrelation (Diebold 1986)."""
    from bayes_dgtm.spectral.covariance import lagged_products

    present = np.nan_to_num(with_gaps(model, np.ones(len(model.time))))
    pairs = np.rint(lagged_products(present, lags)[1:])
    return np.maximum(lagged_products(values**2, lags)[1:], 0.0) / np.maximum(pairs, 1)


def _absorbed(values: Array, lags: int, model: Model, at: RowScores, submodel: int) -> Array:
    """Return what the fit takes out of each autocorrelation, by (lag, direction).

    That is the lagged series' correlation with the submodel's terms (Box and Pierce 1970). So a lag
    of the response costs a degree of freedom only as far as the lags tested reach it.
    """
    steps, root = (
        model.sample.rows - model.sample.rows[0],
        np.sqrt(at.variances[:, submodel]),
    )
    own = model.design.positions(list(model.design.submodels)[submodel])
    terms = np.vstack([part[:, submodel, own] for _, part in at.blocks()]) * root[:, None]
    terms = terms @ whitening(terms.T @ terms)
    scores = np.divide(at.scores[:, submodel], root, out=np.zeros(len(root)), where=root > 0)
    # The estimates take out only what the series has in common with the score.
    likeness = values[steps] @ scores / (np.linalg.norm(scores) * len(steps) ** 0.5 or 1.0)
    padded, used = np.r_[values, np.zeros(lags)], np.zeros((lags, terms.shape[1]))
    for lag in range(1, lags + 1):
        earlier = padded[steps - lag]
        used[lag - 1] = earlier @ terms / (np.linalg.norm(earlier) or 1.0)
    return likeness * used


def _scaled_chi_square(inflation: Array, absorbed: Array) -> tuple[float, float]:
    """Match the statistic's mean and variance by a multiple of χ² (Satterthwaite 1946)."""
    directions, sizes, _ = np.linalg.svd(absorbed, full_matrices=False)
    taken = np.sqrt(inflation)[:, None] * directions * sizes.clip(max=1.0)
    # The autocorrelations' covariance is diag(inflation) - taken taken'.
    each = (taken**2).sum(axis=1)
    mean = (inflation - each).sum()
    squares = inflation @ (inflation - 2 * each) + ((taken.T @ taken) ** 2).sum()
    return (squares / mean, mean**2 / squares) if min(mean, squares) > 1e-9 else (np.nan, np.nan)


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
