"""The other columns' future: as given, as an ensemble, or resampled from the past."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.later_rows import times_like
from bayes_dgtm.data.table import Table
from bayes_dgtm.data.table_input import as_frame
from bayes_dgtm.design.rule import Ordering
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.forecasting.inputs import extended
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import choice, listed

MEMBER, MAX_MEMBERS = "member", 10_000

#: Whether to draw covariates from the past, or which.
type Resample = bool | str | Sequence[str]


def after_origin(process: Process, orderings: Sequence[Ordering], steps: int) -> list[str]:
    """Return the other columns that so many steps read at or after the first of them."""
    lags = process.lags(orderings, inverting=True)
    return [name for name, own in lags.items() if name != process.column and own[0] < steps]


def to_resample(
    process: Process, orderings: Sequence[Ordering], steps: int, resample: Resample
) -> list[str]:
    """Return those of them that a ``resample`` argument names."""
    needed = after_origin(process, orderings, steps)
    if isinstance(resample, bool | np.bool_):
        return needed if resample else []
    known = [name for name in process.lags(orderings, True) if name != process.column]
    names = [resample] if isinstance(resample, str) else listed(resample, "resample")
    named = {choice(name, "A column in `resample`", known) for name in names}
    return [name for name in needed if name in named]


def members(future: Any, columns: Sequence[str]) -> list[Any]:
    """Split an ensemble into its members; any other future is one member."""
    if hasattr(future, "dims"):
        count = future.sizes.get(MEMBER, 0)
        parts = (future.isel({MEMBER: k}, drop=True) for k in range(count))
    elif isinstance(future, Mapping) and (
        grids := {name: own for name, own in future.items() if np.ndim(own) == 2}
    ):
        if len({np.shape(own) for own in grids.values()}) > 1:
            raise DataError("The ensembles in `future` must have one shape, (member, step).")
        count = len(next(iter(grids.values())))
        parts = (
            {**future, **{n: np.asarray(g)[k] for n, g in grids.items()}} for k in range(count)
        )
    else:
        frame = as_frame(future.frame[future.present] if isinstance(future, Table) else future)
        level = MEMBER in frame.index.names
        if not level and (MEMBER not in frame.columns or MEMBER in columns):
            return [future]
        numbered = frame.index.nlevels == 1 and (
            level or frame.index.equals(pd.RangeIndex(len(frame)))
        )
        frame = frame.reset_index(MEMBER) if level else frame
        groups = frame.groupby(MEMBER, sort=False, dropna=False, observed=True)
        count = groups.ngroups
        parts = (own.drop(columns=MEMBER) for _, own in groups)
        parts = (own.reset_index(drop=True) if numbered else own for own in parts)
    if count > MAX_MEMBERS:
        raise ModelError(f"`future` has {count:,} members; the limit is {MAX_MEMBERS:,}.")
    return list(parts) or [future]


def with_futures(
    source: Source, futures: Mapping[str, Array], origin: int, lags: Mapping[str, Array]
) -> Source:
    """Return a source whose columns go on from ``origin`` with values by (path, step)."""
    for name, ahead in futures.items():
        start = origin - int(lags[name][-1])
        past = source.read(name, np.arange(start, origin))
        past = np.broadcast_to(past, (len(ahead), origin - start))
        source = source.with_column(name, np.hstack([past, ahead]), start)
    return source


def with_history(
    table: Table, history: Any, process: Process, orderings: Sequence[Ordering]
) -> Table:
    """Return the table that ends with ``history``, on the same axis so that trends carry on."""
    frame = as_frame(history.frame[history.present] if isinstance(history, Table) else history)
    if process.column not in frame.columns:
        raise DataError(f"`history` has no column {process.column!r}, which is what is forecast.")
    times, first = times_like(table, frame), table.time[0]
    if times is None:
        untimed = table.time.name is None and table.time.dtype.kind == "i"
        return table.like(frame) if untimed else extended(table, frame, process, orderings)
    if times.max() < first:
        raise DataError(f"`history` ends before {table.label(0)}, where the model's data begin.")
    frame, start = frame[times >= first], times[times >= first].min()
    if start == first:
        return table.like(frame)
    return extended(table.head(int((table.time < start).sum())), frame, process, orderings)
