"""One step ahead: fitted values, predictions on new observations, and refits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.design.rows import read_sample
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.errors import DataError
from bayes_dgtm.forecasting.covariates import Resample, after_origin, to_resample
from bayes_dgtm.forecasting.extrapolation import bounded
from bayes_dgtm.forecasting.inputs import extended
from bayes_dgtm.forecasting.moments import interval
from bayes_dgtm.forecasting.origins import Origins
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import blocks, check_size, spread
from bayes_dgtm.forecasting.result import Forecast, wants_column
from bayes_dgtm.forecasting.runaway import Bounds
from bayes_dgtm.inference.estimates import Estimate, MaximumLikelihood, sandwich_of
from bayes_dgtm.inference.model import Model, rebuilt
from bayes_dgtm.utils.arguments import Seed, generator, listed, probability, whole

MAX_HORIZON = 1000
_CELLS, _FEWEST_DRAWS, _MOST_PAIRS = 4_000_000, 1000, 1000


@np.errstate(all="ignore")
def fitted(fit: Estimate, prob: float) -> pd.DataFrame:
    """Return the conditional mean and dispersion of every row used, given the observed past."""
    model, prob = fit.model, probability(prob, "prob")
    rows, parts = model.sample.rows, []
    plug_in, draws = isinstance(fit, MaximumLikelihood), max(_CELLS // len(rows), _FEWEST_DRAWS)
    parameters = with_uncertainty(fit, fit.parameters, draws)
    shown = {"dispersion": 2} if model.design.family.has_dispersion else {}
    shown |= {"zeros": -1} if model.specification.zeros else {}
    for block in blocks(len(parameters), len(rows)):
        given = model.design.given(parameters, block)
        values = np.stack(
            [given.moments()[0], *(given.parameters[k] for k in shown.values())], axis=1
        )
        # An error that takes the mean out of the link's range counts as the estimate.
        lower, centre, upper = interval(np.where(np.isnan(values), values[0], values), prob)
        parts.append(np.stack([values[0] if plug_in else centre, lower, upper], axis=1))
    names = [name + end for name in ("mean", *shown) for end in ("", "_lower", "_upper")]
    table = pd.DataFrame(
        np.concatenate(parts, axis=-1).reshape(len(names), -1).T, model.time, names
    )
    table.insert(0, "observed", model.design.y)
    return table


def with_uncertainty(fit: Estimate, parameters: Parameters, draws: int) -> Parameters:
    """Return about so many draws: the posterior's, or the estimate followed by normal errors."""
    if not isinstance(fit, MaximumLikelihood):
        return parameters.thinned(draws)
    pairs = min(draws // 2, _MOST_PAIRS)
    parameters = spread(parameters, 2 * pairs + 1)
    parameters.coefficients[1:] += _normal_errors(sandwich_of(fit).covariance, pairs)
    return parameters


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
    horizon: int | Sequence[int] = 1,
    resample: Resample = False,
) -> Any:
    """Predict each new row from the data up to ``horizon`` steps before it, without a refit."""
    model, entropy = fit.model, int(generator(random_seed).integers(2**63))
    horizons = sorted(
        {whole(h, "horizon", 1, MAX_HORIZON) for h in listed(horizon, "horizon", 100)}
    )
    process, parameters = Process.of(model), spread(bounded(fit, bound), paths)
    orderings, steps, with_column = parameters.orderings, horizons[-1], wants_column(scale)
    table, end = extended(model.table, new_data, process, orderings), len(model.table)
    new = end + np.flatnonzero(table.present[end:])
    check_size(len(parameters), len(new) * len(horizons))
    read_sample(model.specification, table)  # refuses what a model of these rows would
    drawn = to_resample(process, orderings, steps, resample)
    runner = Origins(process, parameters, table, steps, drawn, with_column, entropy)

    starts = [own[(own >= 0) & (runner.reach(own) >= h)] for h in horizons for own in [new - h + 1]]
    if not all(map(len, starts)):
        columns = ", ".join(name for name, lags in process.lags(orderings).items() if len(lags))
        raise DataError(
            f"No row of `new_data` has all its terms. They read {columns}, and the lags must "
            f"reach back without a gap to the data, which end at {table.label(end - 1)}."
        )
    origins, results = np.unique(np.hstack(starts)), {}
    found = runner.run(origins, [h - 1 for h in horizons])
    for h, own in zip(horizons, starts, strict=True):
        paths_ahead = found.pop(0).at(np.searchsorted(origins, own))
        bounds, time = Bounds.of(process.family), table.time[own + h - 1]
        result = Forecast(process, paths_ahead, bounds, time, table, with_column, "prediction")
        result.describe_inputs(model.sample.same_time, drawn)
        later = [name for name in after_origin(process, orderings, h) if name not in drawn]
        if later and h > 1:
            result.note(f"After each origin, {', '.join(later)} is taken as it was observed.")
        if len(own) < len(new):
            result.note(f"{len(new) - len(own):,} rows with a missing term were left out.")
        results[h] = result.warn_of_failures()
    return results if np.ndim(horizon) else results[steps]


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
