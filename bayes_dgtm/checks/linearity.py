"""The sup-likelihood-ratio test of one regime fewer, with a parametric bootstrap."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayes_dgtm.design.design import Design
from bayes_dgtm.errors import DGTMError, ModelError
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import check_size, spread
from bayes_dgtm.forecasting.replicate import replicate
from bayes_dgtm.formulas import Terms
from bayes_dgtm.inference.baseline import fit_baseline
from bayes_dgtm.inference.ml import Maximum, find_maximum
from bayes_dgtm.inference.model import Model, rebuilt
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, generator, whole

# Replicates in one task: enough to outweigh the cost of sending the models to a worker.
_BATCH = 20
# Discrete data can tie the observed statistic, up to the fits' own accuracy.
_TIE = 1e-6


@dataclass(frozen=True, eq=False)
class LinearityTest:
    """A sup-likelihood-ratio statistic with its bootstrap p-value.

    Attributes
    ----------
    statistic, p_value : float
    regimes : int
        Under the alternative; the null has one fewer.
    replicates : numpy.ndarray
        The bootstrap statistics.
    failed : int
        Recursive paths that ran away.
    conditioned : bool
        Whether the bootstrap held the lags at their observed values.
    unfitted : int
        Replicates whose likelihood had no maximum; the p-value leaves them out.
    note : str
    """

    statistic: float
    p_value: float
    regimes: int
    replicates: Array
    failed: int
    conditioned: bool
    unfitted: int
    note: str

    def __repr__(self) -> str:
        return (
            f"Test of {self.regimes - 1} against {self.regimes} regimes: sup LR = "
            f"{self.statistic:.4g}, p = {self.p_value:.3g} from {len(self.replicates):,} "
            f"replicates\n{self.note}"
        ).strip()


def linearity_test(
    model: Model, replicates: int, random_seed: Seed, progressbar: bool, n_jobs: int
) -> LinearityTest:
    """Test one regime fewer against the model, on the same rows."""
    from bayes_dgtm.utils.parallel import run_tasks

    replicates, rng = whole(replicates, "replicates", 1, 100_000), generator(random_seed)
    check_size(replicates, len(model.table))
    null = _null(model)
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
    p_value = float(1 + (statistics >= statistic - _TIE).sum()) / (1 + len(statistics))
    regimes = model.specification.regimes
    return LinearityTest(
        statistic, p_value, regimes, statistics, drawn.failed, conditioned, unfitted, note.strip()
    )


def _null(model: Model) -> Model:
    spec = model.specification
    if spec.regimes == 1:
        raise ModelError("A model with one regime has nothing to test. Give it two.")
    if spec.regimes > 2 and spec.thresholds is not None:
        raise ModelError(
            "With several fixed `thresholds` it is not clear which to drop. Leave them free."
        )
    for submodel, sides in model.sample.terms.items():
        if not all(_same(sides[0], terms) for terms in sides):
            raise ModelError(
                f"The regimes' {submodel} terms differ, so a model with one regime fewer is not "
                "nested in this one. Test with one formula that holds the terms of all regimes."
            )
    return rebuilt(
        model,
        formula=spec.formula[0],
        dispersion=spec.dispersion[0],
        regimes=spec.regimes - 1,
        dispersion_threshold="shared",
        thresholds=None,
        priors=None,
        subset=model.time,
    )


def _same(first: Terms, second: Terms) -> bool:
    one, other = (0.0 if terms.offset is None else terms.offset for terms in (first, second))
    same_terms = set(first.names) == set(second.names) and first.has_eta == second.has_eta
    return same_terms and np.allclose(one, other, equal_nan=True)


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
            statistics.append(_statistic(*designs)[0])
        except DGTMError:
            statistics.append(math.nan)
    return statistics
