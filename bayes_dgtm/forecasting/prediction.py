"""One step ahead: fitted values, predictions on new observations, and refits."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.design.rows import read_sample
from bayes_dgtm.errors import DataError
from bayes_dgtm.forecasting.extrapolation import bounded
from bayes_dgtm.forecasting.inputs import extended
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import blocks, noise, one_step, spread
from bayes_dgtm.forecasting.result import Forecast, interval, wants_column
from bayes_dgtm.forecasting.runaway import Bounds
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.estimates import Estimate, MaximumLikelihood
from bayes_dgtm.inference.model import Model, rebuilt
from bayes_dgtm.utils.arguments import Seed, generator, probability

_CELLS, _FEWEST_DRAWS, _MOST_PAIRS = 4_000_000, 1000, 1000


@np.errstate(all="ignore")
def fitted(fit: Estimate, prob: float) -> pd.DataFrame:
    """Return the conditional mean and dispersion of every row used, given the observed past."""
    model, prob = fit.model, probability(prob, "prob")
    rows, parts = model.sample.rows, []
    covariance = fit.sandwich().covariance if isinstance(fit, MaximumLikelihood) else None
    draws = max(_CELLS // len(rows), _FEWEST_DRAWS)
    if covariance is None:
        parameters = fit.parameters.thinned(draws)
    else:
        pairs = min(draws // 2, _MOST_PAIRS)
        parameters = spread(fit.parameters, 2 * pairs + 1)
        parameters.coefficients[1:] += _normal_errors(covariance, pairs)

    for block in blocks(len(parameters), len(rows)):
        given = model.design.given(parameters, block)
        values = np.stack([given.moments()[0], given.parameters[2]], axis=1)
        # An error that takes the mean out of the link's range counts as the estimate.
        lower, centre, upper = interval(np.where(np.isnan(values), values[0], values), prob)
        parts.append(np.stack([centre if covariance is None else values[0], lower, upper], axis=1))
    names = [name + end for name in ("mean", "dispersion") for end in ("", "_lower", "_upper")]
    table = pd.DataFrame(np.concatenate(parts, axis=-1).reshape(6, -1).T, model.time, names)
    table.insert(0, "observed", model.design.y)
    return table if model.design.family.has_dispersion else table.iloc[:, :4]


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
    fit: Estimate,
    new_data: Any,
    random_seed: Seed,
    paths: int | None,
    scale: str,
    bound: bool = True,
) -> Forecast:
    """Predict each new row one step ahead, from the observations before it and without a refit."""
    model, rng, with_column = fit.model, generator(random_seed), wants_column(scale)
    process, parameters = Process.of(model), spread(bounded(fit, bound), paths)
    orderings, first = parameters.orderings, np.unique(parameters.ordering, return_index=True)[1]
    table = extended(model.table, new_data, process, orderings)
    source, end = Source.of(table), len(model.table)
    new = end + np.flatnonzero(table.present[end:])
    read_sample(model.specification, table)  # refuses what a model of these rows would

    known = np.ones(len(new), bool)
    for terms in process.terms:
        matrix, offset = terms.at(source, new)
        known &= np.isfinite(matrix.sum(axis=1) + (0.0 if offset is None else offset))
    given = process.at(parameters[first], source, new).distribution
    known &= ~np.isnan(given.eta + given.size).any(axis=0)
    if with_column:
        known &= ~np.isnan(
            process.response.invert(np.full(len(new), model.design.y[-1]), source, new)
        )
    if not known.any():
        columns = ", ".join(name for name, lags in process.lags(orderings).items() if len(lags))
        raise DataError(
            f"No row of `new_data` has all its terms. They read {columns}, and the lags must "
            f"reach back without a gap to the data, which end at {table.label(end - 1)}."
        )
    rows = new[known]
    result = Forecast(
        process,
        one_step(process, parameters, source, rows, noise(rng), with_column),
        Bounds.of(process.family),
        table.time[rows],
        table,
        process.response.at(source, np.arange(len(table))),
        with_column,
    )
    if not known.all():
        result.note(f"{(~known).sum():,} rows with a missing term were left out.")
    return result.warn_of_failures()


def lengthened[M: Model](old: M, new_data: Any) -> M:
    """Return the model of the longer series; a ``subset`` gains the new rows."""
    process, subset = Process.of(old), old.arguments["subset"]
    table = extended(old.table, new_data, process, old.sample.orderings)
    if subset is not None:
        subset = subset.append(table.time[len(old.table) :])
    model = rebuilt(old, table, subset=subset)
    if len(model.time) == len(old.time):
        raise DataError(
            f"No row of `new_data` can be used. Rows: {model.sample.describe()}. The model reads "
            f"{', '.join(process.lags(old.sample.orderings))}."
        )
    return model
