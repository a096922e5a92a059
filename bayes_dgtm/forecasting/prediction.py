"""One step ahead: fitted values, predictions on new observations, and refits."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.design.rows import read_sample
from bayes_dgtm.errors import DataError
from bayes_dgtm.forecasting.inputs import extended
from bayes_dgtm.forecasting.process import Evaluator, Process
from bayes_dgtm.forecasting.recursion import blocks, noise, one_step, spread
from bayes_dgtm.forecasting.result import Forecast, interval, wants_column
from bayes_dgtm.forecasting.runaway import Bounds
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils.arguments import Seed, generator, probability

if TYPE_CHECKING:
    from bayes_dgtm.results.fit import Fit

_CELLS, _FEWEST_DRAWS, _MOST_PAIRS = 4_000_000, 1000, 1000


@np.errstate(all="ignore")
def fitted(fit: "Fit", prob: float = 0.9) -> pd.DataFrame:
    """Return the conditional mean and dispersion of every row used, given the observed past.

    Long series use evenly spaced draws, at least 1,000, which puts the intervals' ends within
    about 0.07 posterior standard deviations.

    Parameters
    ----------
    prob : float
        The probability of the intervals, which are for the mean and φ, not for a new value.

    Returns
    -------
    pandas.DataFrame
        By time: ``observed``; the posterior median ``mean`` of the response's expectation, with
        ``mean_lower`` and ``mean_upper``; and the same three for ``dispersion`` if the family has
        one. A maximum-likelihood fit's intervals take its delay and thresholds as known.
    """
    model, prob = fit.model, probability(prob, "prob")
    process, source, rows = Process.of(model), Source.of(model.table), model.sample.rows
    covariance, draws = getattr(fit, "covariance", None), max(_CELLS // len(rows), _FEWEST_DRAWS)
    if covariance is None:
        parameters = spread(fit.parameters, min(draws, len(fit.parameters)))
    else:
        pairs = min(draws // 2, _MOST_PAIRS)
        parameters = spread(fit.parameters, 2 * pairs + 1)
        parameters.coefficients[1:] += _normal_errors(covariance.to_numpy(), pairs)
    evaluator, parts = Evaluator(process, parameters), []
    for block in blocks(len(parameters), len(rows)):
        given = evaluator.at(source, rows[block])
        mu, phi = process.link.inverse(given.eta), np.exp(given.zeta)
        values = np.stack([process.family.moments(given.size, mu, phi)[0], phi], axis=1)
        # An error that takes the mean out of the link's range counts as the estimate.
        lower, centre, upper = interval(np.where(np.isnan(values), values[0], values), prob)
        parts.append(np.stack([centre if covariance is None else values[0], lower, upper], axis=1))
    names = [name + end for name in ("mean", "dispersion") for end in ("", "_lower", "_upper")]
    table = pd.DataFrame(np.concatenate(parts, axis=-1).reshape(6, -1).T, model.time, names)
    table.insert(0, "observed", model.design.y)
    return table if process.family.has_dispersion else table.iloc[:, :4]


def _normal_errors(covariance: np.ndarray, pairs: int) -> np.ndarray:
    """Return the same antithetic errors at every call; flagged coefficients get none."""
    covariance = np.nan_to_num(covariance)
    sd = np.sqrt(np.diag(covariance))
    unit = np.where(sd > 0, sd, 1.0)
    values, vectors = np.linalg.eigh(covariance / np.outer(unit, unit))
    normal = np.random.default_rng(0).standard_normal((pairs, len(sd)))
    errors = (normal * np.sqrt(np.maximum(values, 0))) @ vectors.T * sd
    return np.vstack([errors, -errors])


def predict(
    fit: "Fit",
    new_data: Any,
    random_seed: Seed = None,
    *,
    paths: int | None = None,
    scale: str = "response",
) -> Forecast:
    """Predict each new row one step ahead, from the observations before it and without a refit.

    Knots, levels and scales stay as they were learnt. Rows whose terms are missing are left out
    and counted in ``notes``; a row's own response may be missing.

    Parameters
    ----------
    new_data : DataFrame or dict of arrays
        Rows after the end of the data.
    random_seed : int or numpy.random.Generator, optional
    paths : int, optional
        By default one for each posterior draw, or 4,000 for a maximum-likelihood fit.
    scale : {"response", "data"}
        Report the left-hand side, such as ``log(y)``, or the column ``y`` itself.

    Returns
    -------
    Forecast
    """
    model, rng, with_column = fit.model, generator(random_seed), wants_column(scale)
    process, parameters = Process.of(model), spread(fit.parameters, paths)
    delays, first = np.unique(parameters.delay, return_index=True)
    table = extended(model.table, new_data, process, delays)
    source, end = Source.of(table), len(model.table)
    new = end + np.flatnonzero(table.present[end:])
    read_sample(model.specification, table)  # refuses what a model of these rows would
    probe = parameters[first]
    known = np.ones(len(new), bool)
    for terms in process.terms:
        matrix, offset = terms.at(source, new)
        known &= np.isfinite(matrix.sum(axis=1) + (0.0 if offset is None else offset))
    given = Evaluator(process, probe).at(source, new)
    known &= ~np.isnan(given.eta + given.size).any(axis=0)
    if with_column:
        known &= ~np.isnan(
            process.response.invert(np.full(len(new), model.design.y[-1]), source, new)
        )
    if not known.any():
        columns = ", ".join(name for name, lags in process.lags(delays).items() if len(lags))
        raise DataError(
            f"No row of `new_data` has all its terms. They read {columns}, and the lags must "
            f"reach back without a gap to the data, which end at {table.label(end - 1)}."
        )
    rows = new[known]
    result = Forecast(
        process,
        one_step(process, parameters, source, rows, noise(process, rng), with_column),
        Bounds.of(process.family),
        table.time[rows],
        table,
        process.response.at(source, np.arange(len(table))),
        with_column,
    )
    if not known.all():
        result.notes.append(f"{(~known).sum():,} rows with a missing term were left out.")
    return result.warn_of_failures()


def update(fit: "Fit", new_data: Any, **options: Any) -> "Fit":
    """Return the same kind of fit to the longer series.

    Knots, scales, candidates and default priors are learnt again. A ``subset`` gains the new rows.

    Parameters
    ----------
    new_data : DataFrame or dict of arrays
        Rows after the end of the data.
    **options
        For `DGTM.fit`, whose draws, chains and tuning default to this fit's, or `DGTM.fit_ml`.

    Returns
    -------
    BayesFit or MLFit
    """
    old = fit.model
    table, subset = (
        extended(old.table, new_data, Process.of(old), old.delays),
        old.arguments["subset"],
    )
    if subset is not None:
        subset = subset.append(table.time[len(old.table) :])
    model, sampling = old.replace(data=table, subset=subset), getattr(fit, "sampling", None)
    if len(model.time) == len(old.time):
        raise DataError(
            f"No row of `new_data` can be used. Rows: {model.sample.describe()}. The model reads "
            f"{', '.join(Process.of(old).lags(old.delays))}."
        )
    if sampling is None:
        return model.fit_ml(
            **{k: options[k] for k in options.keys() - {"random_seed", "progressbar"}}
        )
    return model.fit(**sampling | options)
