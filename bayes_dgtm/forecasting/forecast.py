"""Forecasts past the end of the data."""

import warnings
from typing import Any

import numpy as np

from bayes_dgtm.errors import DGTMWarning
from bayes_dgtm.forecasting.extrapolation import bounded
from bayes_dgtm.forecasting.gaps import fill
from bayes_dgtm.forecasting.inputs import MAX_STEPS, extended, plan
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import check_size, noise, recurse, spread
from bayes_dgtm.forecasting.result import Forecast, wants_column
from bayes_dgtm.forecasting.runaway import Bounds
from bayes_dgtm.forecasting.unseen import unseen_terms
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.estimates import Estimate
from bayes_dgtm.utils.arguments import Seed, generator, whole

_FEWEST_PARTICLES = 30


def forecast(
    fit: Estimate,
    steps: int,
    future: Any,
    random_seed: Seed,
    paths: int | None,
    scale: str,
    bound: bool = True,
) -> Forecast:
    """Simulate the series past the last row of the data."""
    model, steps, rng = fit.model, whole(steps, "steps", 1, MAX_STEPS), generator(random_seed)
    process, parameters, table = Process.of(model), spread(bounded(fit, bound), paths), model.table
    check_size(len(parameters), steps)
    with_column, orderings, end = wants_column(scale), parameters.orderings, len(table)
    longer = table if future is None else extended(table, future, process, orderings)
    source = Source.of(longer, end + steps - len(longer))
    source = source.with_column(process.column, table.values(process.column))
    time = source.time[end : end + steps]
    wanted, doubts = np.arange(end, end + steps), []
    rows = plan(process, orderings, source, wanted, longer.label, with_column, len(parameters))
    filled = source
    if len(rows) > steps:
        parameters, filled, effective = fill(process, parameters, source, rows[:-steps], end, rng)
        if effective < min(_FEWEST_PARTICLES, len(parameters)):
            doubts.append(
                f"The model finds the values of {process.column} after a gap so unlikely that only "
                f"about {effective:.0f} ways of filling it count."
            )
    result = Forecast(
        process,
        recurse(process, parameters, filled, wanted, noise(rng), with_column),
        Bounds.of(process.family, model.design.y),
        time if len(time) == steps else table.future(steps),
        table,
        process.response.values,
        with_column,
    )
    if len(rows) > steps:
        result.note(
            f"{len(rows) - steps:,} missing values of {process.column} from "
            f"{table.label(rows[0])} on were drawn first, given those observed."
        )
    for note in [*doubts, *unseen_terms(fit, result, source, wanted)]:
        result.note(note)
        warnings.warn(note, DGTMWarning, stacklevel=3)
    return result.warn_of_failures()
