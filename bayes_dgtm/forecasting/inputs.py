"""What a simulation must be given, and which missing responses it must draw on the way."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.design.rule import Ordering
from bayes_dgtm.errors import DataError
from bayes_dgtm.families import COUNTS
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import MAX_CELLS, check_size
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils import Array

MAX_STEPS = 100_000
_LISTED = 4


def extended(table: Table, later: Any, process: Process, orderings: Sequence[Ordering]) -> Table:
    """Return the table with later rows, whose columns must be of the kind that the model knows."""
    longer = table.append(later)
    for name in process.lags(orderings, inverting=True):
        if table.values(name).dtype != longer.values(name).dtype:
            kind = "categories" if table.values(name).dtype == object else "numbers"
            raise DataError(
                f"Column {name!r} holds {kind} in the data, so its new values must too."
            )
    return longer


def plan(
    process: Process,
    orderings: Sequence[Ordering],
    source: Source,
    wanted: Array,
    label: Callable[[int], str],
    with_column: bool = False,
    paths: int = 1,
) -> Array:
    """Return the rows to simulate: those wanted, after any missing responses that they read.

    Raises
    ------
    DataError
        If other values that these rows read are missing; it names their columns and times.
    """
    check_size(paths, len(wanted))
    most = min(MAX_CELLS // paths - len(wanted), MAX_STEPS)
    rows = _with_missing_past(process, process.lags(orderings), source, wanted, label, most)
    inverting = with_column or process.feeds_back(orderings, rows)
    lags = process.lags(orderings, inverting)
    if inverting:
        process.response.invert([], source, [])  # refuses a response that cannot be undone
        rows = _with_missing_past(process, lags, source, wanted, label, most)
    lacking = []
    for name, steps in lags.items():
        if name != process.column:
            read = _read_by(rows, steps)
            if len(missing := read[pd.isna(source.read(name, read))]):
                lacking.append(f"{name!r} at {_list(missing, label)}")
    if lacking:
        raise DataError(
            f"Values are needed for {'; '.join(lacking)}. Fill in those within the data; a "
            "forecast takes later ones in `future`."
        )
    _check_defined(process, orderings, source, rows, label)
    return rows


def check_trials(process: Process, source: Source, rows: Array, label: Callable) -> None:
    """Refuse numbers of trials that are not counts."""
    if process.trials is not None:
        sizes = process.trials.at(source, rows)
        for k in np.flatnonzero(~np.isnan(sizes) & ~COUNTS.contains(sizes))[:1]:
            raise DataError(
                f"{process.trials.name} is {sizes[k]:g} at {label(rows[k])}, but trials must be "
                f"{COUNTS.description}."
            )


def _read_by(rows: Array, lags: Array) -> Array:
    if not len(lags):
        return lags
    first = rows[0] - lags[-1]
    read = np.zeros(rows[-1] - first + 1, bool)
    for lag in lags:
        read[rows - lag - first] = True
    return first + np.flatnonzero(read)


def _with_missing_past(
    process: Process,
    lags: dict[str, Array],
    source: Source,
    wanted: Array,
    label: Callable,
    most: int,
) -> Array:
    name, first = process.column, int(wanted[0])
    absent = np.isnan(source.read(name, np.arange(first)))
    needed, read = np.zeros(first, bool), _read_by(wanted, lags[name])
    short, count = bool((read < 0).any()), 0
    needed[read[(read >= 0) & (read < first)]] = True
    for row in np.flatnonzero(absent)[::-1]:
        if short:
            break
        if needed[row]:
            if (count := count + 1) > most:
                raise DataError(
                    f"More than {most:,} missing values of {name!r} before {label(first)} would "
                    "have to be simulated first. Drop the empty rows at the end, or use fewer paths."
                )
            short = row < lags[name][-1]
            needed[np.maximum(row - lags[name], 0)] = True
    if short:
        raise DataError(
            f"{name!r} has no run of observed values before {label(first)} that is long enough to "
            "start its lags from."
        )
    return np.append(np.flatnonzero(needed & absent), wanted)


def _check_defined(
    process: Process, orderings: Sequence[Ordering], source: Source, rows: Array, label: Callable
) -> None:
    """Refuse terms that are undefined whatever the path does, as the log of a negative covariate."""
    check_trials(process, source, rows, label)
    history = source.read(process.column, np.arange(rows[-1] + 1))
    known = history[~np.isnan(history)]
    trial = np.array([history, history])
    trial[:, rows] = np.resize(known[-1:], len(rows)), np.resize(known, len(rows))
    probe = source.with_column(process.column, trial)
    found: list[tuple[str, Array, Array]] = []
    for terms in process.terms:
        matrix, offset = terms.at(probe, rows)
        found += [(name, rows, matrix[..., k]) for k, name in enumerate(terms.names)]
        found += [] if offset is None else [("The offset", rows, offset)]
    if process.threshold is not None:
        read = _read_by(rows, np.unique([ordering.delay for ordering in orderings]))
        found.append((process.threshold.name, read, process.threshold.at(probe, read)))
    for name, positions, values in found:
        undefined = ~np.isfinite(np.atleast_2d(values)).any(axis=0)
        if undefined.any():
            raise DataError(
                f"{name} is undefined at {_list(positions[undefined], label)}. Check the values "
                "that it reads there; with `row_order`, calendar terms need the dates in `future`."
            )


def _list(rows: Array, label: Callable[[int], str]) -> str:
    if len(rows) <= _LISTED:
        return ", ".join(label(int(row)) for row in rows)
    return f"{len(rows):,} times from {label(int(rows[0]))} to {label(int(rows[-1]))}"
