"""The skeleton: where the model goes when its noise is switched off."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import ModelError
from bayes_dgtm.forecasting import plots
from bayes_dgtm.forecasting.inputs import plan
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import check_size, recurse
from bayes_dgtm.forecasting.runaway import Bounds, settle
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.estimates import Estimate
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import choice, number, whole

# Values this close, as a share of the data's standard deviation, count as equal.
_TOLERANCE = 1e-6
# A cycle must be this much wider, or it is an oscillation that has not quite died away.
_AMPLITUDE = 1000


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Noise-free paths from the end of the data, one for each draw.

    Attributes
    ----------
    name : str
    values : numpy.ndarray
        By (draw, step), on the response's scale.
    outcomes : pandas.DataFrame
        By draw: ``kind`` (``"fixed point"``, ``"limit cycle"``, ``"unsettled"`` or
        ``"divergent"``), ``period`` (0 without one), and the ``low`` and ``high`` ends of the
        path's last third, unless it diverged.
    """

    name: str
    values: Array
    outcomes: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """Return each kind and period's ``probability`` with its median ``low`` and ``high``."""
        groups = self.outcomes.groupby(["kind", "period"])
        table = groups.median()
        table.insert(0, "probability", groups.size() / len(self.outcomes))
        return table.sort_values("probability", ascending=False, kind="stable")

    plot = plots.plot_skeleton

    def __repr__(self) -> str:
        return f"Skeleton of {self.name}\n{self.summary().to_string(max_rows=24)}"


def skeleton(fit: Estimate, steps: int, draws: int, at: Mapping[str, Any] | None) -> Skeleton:
    """Iterate the model without noise from the end of the data, and classify where it settles."""
    model, steps = fit.model, whole(steps, "steps", 30, 100_000)
    parameters = fit.parameters.thinned(whole(draws, "draws", 1))
    check_size(len(parameters), steps)
    process, table = Process.of(model), model.table
    others = [name for name in process.lags(parameters.orderings, True) if name != process.column]
    if at is not None and not hasattr(at, "items"):
        raise ModelError("`at` gives values by column, as in {'temp': 5}.")
    held = (
        {} if at is None else {choice(name, "A key of `at`", others): v for name, v in at.items()}
    )
    source = Source.of(table, steps)
    for name in others:
        source = source.with_column(name, _continued(table, name, held.get(name), steps))
    rows = plan(process, parameters.orderings, source, len(table) + np.arange(steps), table.label)
    raw = recurse(process, parameters, source, rows, lambda _, given: given.level())
    paths, failed = settle(process, raw, Bounds.of(process.family, model.design.y))
    values = paths.values[:, -steps:]
    outcomes = _classify(values[:, -(steps // 3) :], failed, _TOLERANCE * model.design.y.std())
    return Skeleton(process.response.name, values, outcomes)


def _continued(table: Table, name: str, value: Any, steps: int) -> Array:
    """Return a column with its gaps filled, and then at a value, by default its last."""
    values = table.values(name)
    values = values[np.maximum.accumulate(np.where(pd.isna(values), 0, np.arange(len(values))))]
    if value is not None and values.dtype != object and not isinstance(value, bool | np.bool_):
        value = number(value, f"at[{name!r}]")
    return np.append(values, np.full(steps, values[-1] if value is None else value, values.dtype))


@np.errstate(all="ignore")
def _classify(tail: Array, failed: Array, tolerance: float) -> pd.DataFrame:
    low, high, period = tail.min(axis=1), tail.max(axis=1), np.zeros(len(tail), int)
    period[~failed & (high - low <= _AMPLITUDE * tolerance)] = 1
    for lag in range(2, tail.shape[1] // 2 + 1):
        repeats = np.abs(tail[:, -1] - tail[:, -1 - lag]) <= tolerance
        open_ = np.flatnonzero(repeats & ~failed & (period == 0))
        gaps = np.abs(tail[open_, lag:] - tail[open_, :-lag]).max(axis=1)
        period[open_[gaps <= tolerance]] = lag
    low[failed] = high[failed] = np.nan
    kind = np.select(
        [failed, period == 1, period > 1], ["divergent", "fixed point", "limit cycle"], "unsettled"
    )
    return pd.DataFrame({"kind": kind, "period": period, "low": low, "high": high}).rename_axis(
        "draw"
    )
