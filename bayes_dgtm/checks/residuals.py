"""Residuals, and the Ljung–Box test on them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_dgtm.checks.predictive import point_masses, predictor_blocks, thinned, with_gaps
from bayes_dgtm.design.layout import Design
from bayes_dgtm.design.likelihood import row_terms
from bayes_dgtm.errors import ModelError
from bayes_dgtm.families.links import LINKS
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, choice, generator, whole

if TYPE_CHECKING:
    from bayes_dgtm.model import DGTM


# The more rows, the narrower the posterior and the fewer draws an average over it needs.
_CELLS, _FEWEST_DRAWS, _MOST_DRAWS = 100_000, 25, 1000
_LEAST_TAIL = 1e-16  # a distribution function cannot come closer to 1


def residuals(fit: Any, kind: str = "quantile", *, random_seed: Seed = 0) -> pd.Series:
    """Return the residual of each row used, given its observed past.

    Parameters
    ----------
    kind : {"quantile", "pearson", "deviance"}
        The normal quantile of the predictive distribution function, which is standard normal
        under a true model of any family and stops at ±8.2; the distance from the predictive
        mean in predictive standard deviations; or the signed root of the scaled deviance. A
        Bayesian fit averages over evenly spaced draws.
    random_seed : int or numpy.random.Generator
        Quantile residuals of counts and of exact zeros are randomised within their probability.

    Returns
    -------
    pandas.Series
        By time.
    """
    choice(kind, "`kind`", ("quantile", "pearson", "deviance"))
    # A child stream, or data simulated from the same seed would share their random numbers.
    design, rng = fit.model.design, generator(random_seed).spawn(1)[0]
    count = len(design.y)
    parameters = thinned(fit.parameters, min(max(_CELLS // count, _FEWEST_DRAWS), _MOST_DRAWS))
    # The share of a row's own probability that counts as lying below it.
    shares = np.where(point_masses(design), rng.random(count), 1.0)
    values = np.empty(count)
    with np.errstate(all="ignore"):
        for rows, eta, zeta in predictor_blocks(design, parameters):
            if kind == "quantile":
                values[rows] = _quantile(design, rows, eta, zeta, shares[rows])
            else:
                values[rows] = (_pearson if kind == "pearson" else _deviance)(
                    design, rows, eta, zeta
                )
    return pd.Series(values, fit.model.time, name=f"{kind} residual")


def _quantile(design: Design, rows: slice, eta: Array, zeta: Array, shares: Array) -> Array:
    family, y, size = design.family, design.y[rows], design.size[rows]
    mu, phi = design.link.inverse(eta), np.exp(zeta)
    upper, lower = family.cdf(y, size, mu, phi).mean(axis=0), np.zeros(len(y))
    if family.support.discrete:
        below = family.cdf(np.maximum(y - 1, family.support.lower), size, mu, phi).mean(axis=0)
        lower = np.where(y > family.support.lower, below, 0.0)
    return special.ndtri(np.clip(lower + shares * (upper - lower), _LEAST_TAIL, 1 - _LEAST_TAIL))


def _pearson(design: Design, rows: slice, eta: Array, zeta: Array) -> Array:
    mean, variance = design.family.moments(
        design.size[rows], design.link.inverse(eta), np.exp(zeta)
    )
    if not np.isfinite(variance).any():
        raise ModelError(
            f"{design.family} has no finite variance, and so no Pearson residuals. Use kind='quantile'."
        )
    spread = np.sqrt(variance.mean(axis=0) + mean.var(axis=0))
    return np.where(spread > 0, (design.y[rows] - mean.mean(axis=0)) / spread, 0.0)


def _deviance(design: Design, rows: slice, eta: Array, zeta: Array) -> Array:
    family, y, size = design.family, design.y[rows], design.size[rows]
    usual, location = LINKS[family.default_link], family.exact_location(y, size)
    ideal = usual.forward(location)
    # At the edge of its range, as for a count of zero, the best μ makes the row certain.
    saturated = np.where(np.isfinite(ideal), row_terms(family, usual, y, size, ideal, zeta)[0], 0.0)
    shortfall = saturated - row_terms(family, design.link, y, size, eta, zeta)[0]
    sign = np.sign(location - design.link.inverse(eta))
    return (sign * np.sqrt(2 * np.maximum(shortfall, 0))).mean(axis=0)


def residuals_and_squares(fit: Any, kind: str, random_seed: Seed) -> dict[str, Array]:
    """Return the two series that should be white noise, with NaN in their gaps."""
    values = with_gaps(fit.model, residuals(fit, kind, random_seed=random_seed).to_numpy())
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


def ljung_box(
    fit: Any, lags: int | None = None, kind: str = "quantile", *, random_seed: Seed = 0
) -> pd.DataFrame:
    """Test the residuals, and their squares, for autocorrelation.

    A small p-value for the residuals points to the mean's terms, and for the squares to the
    dispersion's. Gaps stay open: each lag uses the pairs that are observed at that distance.

    Parameters
    ----------
    lags : int, optional
        By default 10, or a fifth of the rows if that is less, beyond the autoregressive order.
    kind, random_seed
        As in `residuals`.

    Returns
    -------
    pandas.DataFrame
        ``statistic``, ``lags``, ``df`` and ``p_value``, for the residuals and for their squares.
        The residuals lose a degree of freedom for each lag of the response in the mean.
    """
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


def _order(model: "DGTM") -> int:
    """Return the number of autoregressive coefficients in the regime that has most."""
    response = model.sample.response
    column = str(response.column)
    # A differenced response reads further lags, and a rolling mean many with one coefficient.
    differences = len(response.lags.get(column, (0,))) - 1
    orders = [
        min(len(terms.lags.get(column, ())) - differences, len(p.names) - p.has_intercept)
        for terms, p in zip(model.sample.mean, model.design.mean, strict=True)
    ]
    return max(0, *orders)
