"""Forecasts past the end of the data."""

import warnings
from typing import Any

import numpy as np

from bayes_dgtm.errors import DGTMWarning
from bayes_dgtm.forecasting.inputs import extended, plan
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import check_size, noise, recurse, spread
from bayes_dgtm.forecasting.result import Forecast, wants_column
from bayes_dgtm.forecasting.runaway import Bounds
from bayes_dgtm.forecasting.unseen import unseen_terms
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.estimates import Estimate
from bayes_dgtm.utils.arguments import Seed, generator, whole

MAX_STEPS = 100_000


def forecast(
    fit: Estimate, steps: int, future: Any, random_seed: Seed, paths: int | None, scale: str
) -> Forecast:
    """Simulate the series past the last row of the data."""
    model, steps, rng = fit.model, whole(steps, "steps", 1, MAX_STEPS), generator(random_seed)
    process, parameters, table = Process.of(model), spread(fit.parameters, paths), model.table
    check_size(len(parameters), steps)
    with_column, orderings, end = wants_column(scale), parameters.orderings, len(table)
    longer = table if future is None else extended(table, future, process, orderings)
    source = Source.of(longer, end + steps - len(longer))
    source = source.with_column(process.column, table.values(process.column))
    time = source.time[end : end + steps]
    rows = plan(process, orderings, source, np.arange(end, end + steps), longer.label, with_column)
    result = Forecast(
        process,
        recurse(process, parameters, source, rows, noise(rng), with_column),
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
        warnings.warn(note, DGTMWarning, stacklevel=3)
    return result.warn_of_failures()
