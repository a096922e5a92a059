"""Proper scores of forecasts (Gneiting and Raftery 2007), and their calibration."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.later_rows import times_like
from bayes_dgtm.data.table import Table
from bayes_dgtm.data.table_input import as_frame
from bayes_dgtm.design.responses import direction, read_sides
from bayes_dgtm.errors import DataError
from bayes_dgtm.forecasting.covariates import with_history
from bayes_dgtm.forecasting.mixture import Mixture
from bayes_dgtm.forecasting.moments import fence
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.formulas import Expression, Source
from bayes_dgtm.formulas.source import take
from bayes_dgtm.utils import Array


def crps(draws: Array, y: Array) -> Array:
    """Return the continuous ranked probability score of draws by (path, time)."""
    return _ordered_crps(np.sort(draws, axis=0), y)


@np.errstate(over="ignore")
def _ordered_crps(ordered: Array, y: Array) -> Array:
    excess, count = ordered - y, len(ordered)
    levels = (np.arange(count)[:, None] + 0.5) / count
    # Twice the mean quantile loss: no term is negative, so huge draws cannot cancel.
    return (((excess > 0) - levels) * (2 / count) * excess).sum(axis=0)


@np.errstate(over="ignore")
def steady_crps(draws: Array, y: Array, span: float) -> Array:
    """Return the `crps` with stray paths brought in to the fence, since one alone could rule it."""
    ordered = np.sort(draws, axis=0)
    centre = ordered[len(draws) // 2]
    if (ordered[-1] - ordered[0] > span).any():
        reach = np.fmax(fence(np.sort(np.abs(ordered - centre), axis=0), span), np.abs(y - centre))
        ordered = np.clip(ordered, centre - reach, centre + reach)
    return _ordered_crps(ordered, y)


def score_block(mixture: Mixture, y: Array, span: float) -> Array:
    """Return the log score, the CRPS, and the probabilities below and up to each observation."""
    support, up_to = mixture.given.family.support, mixture.cdf(y)
    below = mixture.cdf(y, strictly=True) if support.discrete or mixture.at_edge(y).any() else up_to
    return np.array([mixture.log_density(y), steady_crps(mixture.values, y, span), below, up_to])


def observations(
    given: Any,
    known: pd.Series,
    time: pd.Index,
    table: Table,
    process: Process,
    on_data_scale: bool,
) -> tuple[Array, Array]:
    """Return what was observed, on the scale of the ``known`` series, and any side of censoring."""
    sides = np.zeros(len(time))
    if isinstance(given, pd.Series) and given.name == process.column:
        given = given.to_frame()
    if given is None:
        y = known.reindex(time).to_numpy()
        sides = sides_at(process, table, table.time.get_indexer(time), on_data_scale)
    elif (
        isinstance(given, Mapping | Table)
        or hasattr(given, "columns")
        or hasattr(given, "data_vars")
    ):
        frame = as_frame(given.frame[given.present] if isinstance(given, Table) else given)
        inside = table.time.get_indexer(time)
        first = inside[0] if (inside >= 0).all() else len(table)
        rows = inside if (inside >= 0).all() else first + np.arange(len(time))
        if times_like(table, frame) is None and process.column in frame.columns:
            later = table.head(first).append(frame)
        else:
            later = with_history(table, frame, process, [])
        source, sides = Source.of(later), sides_at(process, later, rows, on_data_scale)
        y = (
            source.read(process.column, rows)
            if on_data_scale
            else process.response.at(source, rows)
        )
    else:
        if isinstance(given, pd.Series) and given.index.isin(time).any():
            given = given.reindex(time)
        try:
            y = np.asarray(given, float).reshape(len(time))
        except (TypeError, ValueError):
            raise DataError(
                f"`observed` must be rows of the data, or {len(time):,} numbers, one for each time."
            ) from None
    if np.isinf(y).any():
        raise DataError(f"The observed {known.name} is infinite at {time[np.isinf(y).argmax()]}.")
    if np.isnan(y).all():
        raise DataError(
            f"No value of {known.name} is known at these times. Pass them as `observed`."
        )
    return y, sides


def sides_at(process: Process, table: Table, rows: Array, on_data_scale: bool) -> Array:
    """Return on which side each of some rows is censored; zero if it is not, or is unknown."""
    if process.censored is None:
        return np.zeros(len(rows))
    response = Expression(process.response.name, table)
    turn = 1.0 if on_data_scale else direction(response, table)
    return np.nan_to_num(
        take(np.asarray(read_sides(process.censored, table, response)) * turn, rows)
    )


@np.errstate(divide="ignore")
def with_censoring(scores: Array, sides: Array) -> Array:
    """Score a censored observation by its tail's probability; it has no CRPS."""
    _, _, below, up_to = scores
    below, up_to = np.where(sides < 0, 0.0, below), np.where(sides > 0, 1.0, up_to)
    return np.where(sides == 0, scores, [np.log(up_to - below), np.nan * below, below, up_to])
