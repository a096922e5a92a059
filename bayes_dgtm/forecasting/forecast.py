"""Forecasts past the end of the data."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.errors import DGTMWarning
from bayes_dgtm.forecasting.inputs import extended, plan
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import check_size, noise, recurse, spread
from bayes_dgtm.forecasting.result import Forecast, wants_column
from bayes_dgtm.forecasting.runaway import Bounds
from bayes_dgtm.forecasting.unseen import unseen_terms
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils.arguments import Seed, generator, whole

if TYPE_CHECKING:
    from bayes_dgtm.results.fit import Fit

MAX_STEPS = 100_000


def forecast(
    fit: "Fit",
    steps: int,
    future: Any = None,
    random_seed: Seed = None,
    *,
    paths: int | None = None,
    scale: str = "response",
) -> Forecast:
    """Simulate the series past the last row of the data.

    Each path has its own posterior draw of the coefficients, delay and thresholds; a
    maximum-likelihood fit plugs its estimates in. Missing responses that the lags reach are
    simulated first, each from its own past.

    Parameters
    ----------
    steps : int
        Up to 100,000.
    future : DataFrame or dict of arrays, optional
        Later values of the other columns, aligned by time, or following on directly if they
        have no times. Any responses in it are ignored.
    random_seed : int or numpy.random.Generator, optional
    paths : int, optional
        By default one for each posterior draw, or 4,000 for a maximum-likelihood fit.
    scale : {"response", "data"}
        Report the left-hand side, such as ``log(y)``, or the column ``y`` itself.

    Returns
    -------
    Forecast

    Raises
    ------
    DataError
        If values that the forecast needs are missing; it names their columns and times.

    Warns
    -----
    DGTMWarning
        If more than 1% of the paths explode or collapse, or enter a regime with a category that
        it never had in the data.
    """
    model, steps, rng = fit.model, whole(steps, "steps", 1, MAX_STEPS), generator(random_seed)
    process, parameters, table = Process.of(model), spread(fit.parameters, paths), model.table
    check_size(len(parameters), steps)
    with_column, delays, end = wants_column(scale), np.unique(parameters.delay), len(table)
    longer = table if future is None else extended(table, future, process, delays)
    source = Source.of(longer, end + steps - len(longer))
    source = source.with_column(process.column, table.values(process.column))
    time = source.time[end : end + steps]
    rows = plan(process, delays, source, np.arange(end, end + steps), longer.label, with_column)
    result = Forecast(
        process,
        recurse(process, parameters, source, rows, noise(process, rng), with_column),
        Bounds.of(process.family, model.design.y),
        time if len(time) == steps else table.future(steps),
        table,
        process.response.values,
        with_column,
    )
    if len(rows) > steps:
        result.notes.append(
            f"{len(rows) - steps:,} missing values of {process.column} from "
            f"{table.label(rows[0])} on were simulated first."
        )
    for note in unseen_terms(fit, result, source, rows[-steps:]):
        result.notes.append(note)
        warnings.warn(note, DGTMWarning, stacklevel=2)
    return result.warn_of_failures()
