"""The supremum over thresholds of the likelihood ratio, with a parametric bootstrap."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_dgtm.design.design import Design
from bayes_dgtm.errors import DGTMError, ModelError
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import check_size, spread
from bayes_dgtm.forecasting.replicate import replicate
from bayes_dgtm.inference.baseline import fit_baseline
from bayes_dgtm.inference.ml import Maximum, find_maximum
from bayes_dgtm.inference.model import Model, rebuilt
from bayes_dgtm.utils import Array

# Replicates in one task: enough to outweigh the cost of sending the models to a worker.
_BATCH = 20


class Bootstrap(NamedTuple):
    """A statistic with its replicates; `LinearityTest` explains the other fields."""

    statistic: float
    replicates: Array
    failed: int = 0
    conditioned: bool = False
    unfitted: int = 0
    note: str = ""


def sup_ratios(
    model: Model,
    null: Model,
    replicates: int,
    rng: np.random.Generator,
    progressbar: bool,
    n_jobs: int,
) -> Bootstrap:
    """Refit both models to series that are simulated from the null's estimates."""
    from bayes_dgtm.utils.parallel import run_tasks

    check_size(replicates, len(model.table))
    statistic, found = _statistic(model.design, null.design)
    estimate = null.design.splits.parameters(found.coefficients[None], found.split[None])
    drawn = replicate(null, spread(estimate, replicates), rng)
    feedback = Process.of(model).feeds_back(model.sample.orderings, model.sample.rows)
    series = [
        (
            values,
            drawn.column[k]
            if drawn.column is not None and feedback and drawn.recursive[k]
            else None,
        )
        for k, values in enumerate(drawn.values)
    ]
    batches = run_tasks(
        partial(_bootstrap, model, null),
        [series[first : first + _BATCH] for first in range(0, replicates, _BATCH)],
        n_jobs=n_jobs,
        progressbar=progressbar,
        description="Linearity test",
    )
    statistics = np.concatenate(batches)
    statistics = statistics[~np.isnan(statistics)]
    if not len(statistics):
        raise ModelError("No bootstrap series could be fitted. Raise `trim`, or use fewer terms.")
    conditioned, unfitted = feedback and drawn.column is None, replicates - len(statistics)
    note = drawn.note or (
        "The replicates are conditioned on the observed lags." if conditioned else ""
    )
    note += (
        f" {unfitted:,} replicates could not be fitted and were left out." if unfitted > 0 else ""
    )
    return Bootstrap(statistic, statistics, drawn.failed, conditioned, unfitted, note.strip())


def _statistic(design: Design, null: Design) -> tuple[float, Maximum]:
    """Return the likelihood-ratio statistic, and the null's maximum."""
    larger, smaller = (find_maximum(d, fit_baseline(d), margin=0.0) for d in (design, null))
    return max(2 * float(larger.log_likelihood - smaller.log_likelihood), 0.0), smaller


def _bootstrap(model: Model, null: Model, series: list[tuple[Array, Array | None]]) -> list[float]:
    """Return the statistic of each series: its responses, and its column if the lags are its own."""
    statistics, name = [], Process.of(model).column
    for values, column in series:
        try:
            if column is None:
                designs = [replace(m.design, y=np.array(values)) for m in (model, null)]
            else:
                data = model.table.with_column(name, column)
                designs = [rebuilt(m, data, priors=None).design for m in (model, null)]
                designs = [replace(d, recording=model.design.recording) for d in designs]
            statistics.append(_statistic(*designs)[0])
        except DGTMError:
            statistics.append(math.nan)
    return statistics
