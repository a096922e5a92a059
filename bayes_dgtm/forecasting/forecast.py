"""Forecasts from the end of the data, or of a newer history."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import DataError, DGTMWarning, ModelError
from bayes_dgtm.forecasting.covariates import (
    Resample,
    after_origin,
    members,
    to_resample,
    with_futures,
    with_history,
)
from bayes_dgtm.forecasting.extrapolation import bounded
from bayes_dgtm.forecasting.gaps import fill
from bayes_dgtm.forecasting.inputs import MAX_STEPS, extended, plan
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import check_size, noise, recurse, spread
from bayes_dgtm.forecasting.result import Forecast, wants_column
from bayes_dgtm.forecasting.runaway import Bounds
from bayes_dgtm.forecasting.scores import sides_at
from bayes_dgtm.forecasting.seasons import Donors
from bayes_dgtm.forecasting.unseen import unseen_terms
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.estimates import Estimate
from bayes_dgtm.utils import Array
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
    history: Any = None,
    resample: Resample = False,
) -> Forecast:
    """Simulate the series past the last row of the data, or of ``history``."""
    model, steps, rng = fit.model, whole(steps, "steps", 1, MAX_STEPS), generator(random_seed)
    process, table, with_column = Process.of(model), model.table, wants_column(scale)
    given = [None] if future is None else members(future, model.sample.columns)
    count = len(spread(fit.parameters, paths))
    count += -count % len(given) if paths is None else 0  # so that members weigh the same
    if count < len(given):
        raise ModelError(f"`future` has {len(given):,} members, so `paths` must be at least that.")
    check_size(count, steps)
    parameters = spread(bounded(fit, bound), count)
    orderings = parameters.orderings
    table = table if history is None else with_history(table, history, process, orderings)
    bounds = Bounds.of(process.family, _levels(fit, process, table))
    end, needed = len(table), after_origin(process, orderings, steps)
    wanted, drawn = np.arange(end, end + steps), to_resample(process, orderings, steps, resample)

    futures: dict[str, Any] = {name: [] for name in needed}
    for number, member in enumerate(given):
        longer = table if member is None else extended(table, member, process, orderings)
        source = Source.of(longer, end + steps - len(longer))
        source = source.with_column(process.column, table.values(process.column))
        if number == 0:
            lacking = [name for name in drawn if pd.isna(source.read(name, wanted)).all()]
            drawn, resampled = lacking if resample is True else drawn, {}
            if drawn:
                donors = Donors(table, drawn, steps)
                starts = donors.draw(end, count, rng)
                resampled = {name: donors.values(name, starts) for name in drawn}
        for name, values in resampled.items():
            source = source.with_column(name, np.append(table.values(name), values[0]))
        try:
            rows = plan(process, orderings, source, wanted, longer.label, with_column, count)
        except DataError as error:
            where = f"In member {number + 1} of {len(given):,}: " if len(given) > 1 else ""
            raise DataError(f"{where}{error}") from None
        for name in needed:
            futures[name].append(source.read(name, wanted))
    chosen = np.arange(count) % len(given)
    futures = {name: np.array(own)[chosen] for name, own in futures.items() if len(given) > 1}

    filled, doubts = source, []
    if len(rows) > steps:
        sides = sides_at(process, table, np.arange(end), on_data_scale=False)
        parameters, filled, effective = fill(process, parameters, source, rows[:-steps], sides, rng)
        if effective < min(_FEWEST_PARTICLES, count):
            doubts.append(
                f"The model finds the values of {process.column} after a gap so unlikely that only "
                f"about {effective:.0f} ways of filling it count."
            )
    filled = with_futures(filled, futures | resampled, end, process.lags(orderings, True))
    time = source.time[end : end + steps]
    result = Forecast(
        process,
        recurse(process, parameters, filled, wanted, noise(rng), with_column),
        bounds,
        time if len(time) == steps else table.future(steps),
        table,
        with_column,
        kind="forecast",
    )
    result.describe_inputs(model.sample.same_time, drawn, len(given))
    if len(rows) > steps:
        result.note(
            f"{len(rows) - steps:,} missing values of {process.column} from "
            f"{table.label(rows[0])} on were drawn first, given those observed."
        )
    for note in [*doubts, *unseen_terms(fit, result, source, wanted)]:
        result.note(note)
        warnings.warn(note, DGTMWarning, stacklevel=3)
    return result.warn_of_failures()


def _levels(fit: Estimate, process: Process, table: Table) -> Array:
    """Return the responses that were fitted, and any in a newer history."""
    y = fit.model.design.y
    if table is fit.model.table:
        return y
    later = process.response.at(Source.of(table), np.arange(len(table)))
    possible = np.isfinite(later) & process.family.support.contains(later)
    for row in np.flatnonzero(~possible & ~np.isnan(later))[:1]:
        raise DataError(
            f"{process.response.name} is {later[row]:g} at {table.label(row)} in `history`, but a "
            f"{process.family} response must be {process.family.support.description}."
        )
    return np.append(y, later[possible])
