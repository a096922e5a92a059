"""The formulas evaluated on the table, and the common sample of rows that they leave."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.calendars import Weekly
from bayes_dgtm.data.decimal_years import as_decimal_year
from bayes_dgtm.data.table import Table
from bayes_dgtm.data.time_axis import MAX_ROWS
from bayes_dgtm.design.delays import default_delays
from bayes_dgtm.design.responses import read_sides, read_weights
from bayes_dgtm.design.rule import Ordering
from bayes_dgtm.design.specification import Specification
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.families import COUNTS, Family, as_family
from bayes_dgtm.formulas import Expression, Terms
from bayes_dgtm.formulas.source import UndefinedError
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import listed

MAX_CELLS = 500_000_000
# No means differ by a factor of e^100.
_WIDEST_OFFSET = 100


@dataclass(frozen=True, eq=False)
class Sample:
    """Everything that was read from the table.

    Attributes
    ----------
    table : Table
    response, threshold, trials : Expression
        The last two may be None.
    terms : dict of tuple of Terms
        By submodel, with one for each regime. A family without a dispersion has none for it.
    delays : tuple of int
    rows : numpy.ndarray
        Positions on the table's time axis of the rows that are used.
    unused : dict
        How many rows of the data are not used, by reason.
    weights : Expression or None
    flag, sides : str, numpy.ndarray or None
        The column that marks censored rows, and its sides as numbers over the whole axis.
    """

    table: Table
    response: Expression
    terms: dict[str, tuple[Terms, ...]]
    threshold: Expression | None
    trials: Expression | None
    delays: tuple[int, ...]
    rows: Array
    unused: dict[str, int]
    weights: Expression | None = None
    flag: str | None = None
    sides: Array | None = None

    @property
    def time(self) -> pd.Index:
        """The times of the rows that are used."""
        return self.table.time[self.rows]

    @property
    def orderings(self) -> list[Ordering]:
        """The ways of ranking the rows that are considered."""
        return [Ordering(delay) for delay in self.delays]

    @property
    def columns(self) -> list[str]:
        """The columns that the model reads, the response's first."""
        parts: list[Any] = [self.response, *itertools.chain(*self.terms.values())]
        parts += [self.threshold, self.trials, self.weights]
        names = [name for part in parts if part is not None for name in part.lags]
        return list(dict.fromkeys([*names, *filter(None, [self.flag])]))

    @property
    def same_time(self) -> tuple[str, ...]:
        """The columns that a term or the threshold variable reads in the response's own row."""
        parts: list[Any] = [*itertools.chain(*self.terms.values())]
        if self.threshold is not None and 0 in self.delays and len(self.terms["mean"]) > 1:
            parts.append(self.threshold)
        found = (name for part in parts for name, lags in part.lags.items() if 0 in lags)
        return tuple(dict.fromkeys(found))

    def missing_values(self) -> dict[str, int]:
        """Count the missing values of each column that the model reads and that has any."""
        present = self.table.present
        counts = {
            name: int(pd.isna(self.table.values(name)[present]).sum()) for name in self.columns
        }
        return {name: count for name, count in counts.items() if count}

    def describe(self) -> str:
        """Say how many rows were used, and why the others were not."""
        text = f"{len(self.rows):,} of {int(self.table.present.sum()):,} used"
        reasons = [f"{count:,} {reason}" for reason, count in self.unused.items() if count]
        gaps = int((~self.table.present).sum())
        reasons += [f"{gaps:,} absent from the time axis, which no lag crosses"] if gaps > 0 else []
        if gaps and isinstance(self.table.axis, Weekly):
            reasons.append("row_order=True would pass over holidays")
        return f"{text} ({'; '.join(reasons)})" if reasons else text


def check_array_size(spec: Specification, rows: int, delays: int, terms: int) -> None:
    """Refuse a model whose arrays would pass the limit."""
    if max(delays, 1) * rows * (terms + 2 * spec.regimes + 4) > MAX_CELLS:
        raise ModelError(
            f"{rows:,} rows with {delays} delays and {terms} terms pass the limit "
            f"of {MAX_CELLS:,} cells (4 GB). Use fewer delays, terms or rows."
        )


def without_dates(arguments: Mapping[str, Any], table: Table) -> dict[str, Any]:
    """Return the arguments with any dates that limit a break in time as decimal years."""
    found = dict(arguments)
    if isinstance(variable := found["threshold"], str) and table.names_dates(variable.strip(" `")):
        for name in ("thresholds", "candidates", "threshold_range"):
            if found[name] is not None:
                found[name] = [
                    value if isinstance(value, Real) else as_decimal_year(table.time, value, name)
                    for value in listed(found[name], name)
                ]
    return found


def longest_lag(parts: list[Any]) -> int:
    """Return how far back any of these expressions or terms reads."""
    return max((max(lags) for part in parts for lags in part.lags.values()), default=0)


def read_sample(spec: Specification, table: Table, subset: Any = None) -> Sample:
    """Evaluate the formulas, and find the rows on which all are present at every delay."""
    response = Expression(spec.response, table)
    if not response.lags:
        raise ModelError(f"The response {response.name} must read a column of the data.")
    trials = Expression(spec.trials, table) if isinstance(spec.trials, str) else None
    _check_support(spec, table, response, trials)
    threshold, delays = _threshold(spec, table, response)
    chosen = _chosen(table, subset)
    usable = int(np.count_nonzero(chosen & ~np.isnan(response.values)))

    def check_width(terms: int) -> None:
        check_array_size(spec, usable, len(delays), terms)
        check_array_size(spec, len(table), 1, terms)  # terms are evaluated on the whole axis

    sides = read_terms(spec, table, check_width)
    terms = list(dict.fromkeys(itertools.chain(*sides.values())))
    inputs: list[Any] = terms + ([trials] if trials is not None else [])
    if any(0 in part.lags.get(response.column, ()) for part in inputs):
        raise ModelError(
            f"The response {response.column!r} is among its own terms at lag 0. "
            f"Use an earlier value, such as lag({response.name}, 1)."
        )

    _check_offsets(spec, sides["mean"])

    complete = np.ones(len(table), bool)
    for part in terms:
        complete &= ~np.isnan(part.matrix).any(axis=1)
        complete &= part.offset is None or ~np.isnan(part.offset)
    complete &= trials is None or ~np.isnan(trials.values)
    start_up = longest_lag([response, *inputs])
    if threshold is not None:
        start_up = max(start_up, longest_lag([threshold]) + max(delays))
        known = ~np.isnan(threshold.values)
        for delay in delays:
            complete[delay:] &= known[: max(len(table) - delay, 0)]
    used, unused, weights = table.present.copy(), {}, read_weights(spec.weights, table)
    for reason, keep in {
        "at the start, before the lags exist": np.arange(len(table)) >= start_up,
        "with a missing response": ~np.isnan(response.values),
        "with a missing term or threshold variable": complete,
        "with a weight that is zero or missing": np.True_
        if weights is None
        else weights.values > 0,
        "outside `subset`": chosen,
    }.items():
        unused[reason] = int((used & ~keep).sum())
        used &= keep
    rows = np.flatnonzero(used)
    recording = weights, spec.censored, read_sides(spec.censored, table, response)
    return Sample(table, response, sides, threshold, trials, delays, rows, unused, *recording)


def read_terms(
    spec: Specification, table: Table, check_width: Callable[[int], None] | None = None
) -> dict[str, tuple[Terms, ...]]:
    """Evaluate the right-hand side of each submodel in each regime."""
    found = {}
    for name, *_ in spec.full_family.submodels:
        if name != "dispersion" or spec.family.has_dispersion:
            sides = spec.sides(name)
            distinct: dict[str, Terms] = {}
            try:
                for side in dict.fromkeys(sides):
                    distinct[side] = Terms(side, table, name == "dispersion", check_width)
            except UndefinedError as error:
                if len(set(sides)) == 1:
                    raise
                raise DataError(
                    f"{error} A regime's terms must exist on every row, since any may fall in it "
                    "until the threshold is known. Give the term a value there, as in "
                    "where(x > 0, log(x), 0)."
                ) from None
            found[name] = tuple(distinct[side] for side in sides)
    return found


def _check_offsets(spec: Specification, means: tuple[Terms, ...]) -> None:
    for offset in (terms.offset for terms in means if spec.link == "log"):
        if offset is not None and np.fmax.reduce(offset) - np.fmin.reduce(offset) > _WIDEST_OFFSET:
            raise ModelError(
                f"The offset runs from {np.nanmin(offset):g} to {np.nanmax(offset):g}, but it is "
                "added to the log of the mean. Write an exposure x as offset(log(x))."
            )


def _threshold(
    spec: Specification, table: Table, response: Expression
) -> tuple[Expression | None, tuple[int, ...]]:
    if spec.regimes == 1 and spec.delay is None and spec.threshold is None:
        return None, ()
    threshold = response if spec.threshold is None else Expression(spec.threshold, table)
    own_lags = threshold.lags.get(str(response.column), ())
    delays = spec.delay or default_delays(spec, response, threshold)
    if max(delays) > 0 and spec.regimes > 1:
        table.require_order()

    if 0 in delays and 0 in own_lags:
        raise ModelError(
            f"At delay 0 the threshold variable {threshold.name} holds the response itself. "
            "Use delays from 1 up, or another `threshold`."
        )
    return threshold, delays


def _chosen(table: Table, subset: Any) -> Array:
    if subset is None:
        return np.ones(len(table), bool)
    if isinstance(subset, range) and subset[MAX_ROWS:]:
        raise DataError(f"`subset` lists more times than the limit of {MAX_ROWS:,} rows.")
    if np.asarray(subset).dtype == bool:
        raise DataError("`subset` lists times, and is not a mask. Pass data.index[mask].")
    try:
        positions = table.time.get_indexer(pd.Index(subset, dtype=table.time.dtype))
    except (TypeError, ValueError) as error:
        raise DataError(f"`subset` must list times of the data: {error}") from None
    if (positions < 0).any():
        raise DataError(
            f"`subset` holds {list(subset)[positions.argmin()]}, which is not a time of the data."
        )
    return np.isin(np.arange(len(table)), positions)


def _check_support(
    spec: Specification, table: Table, response: Expression, trials: Expression | None
) -> None:
    def refuse(bad: Array, expression: Expression, rule: str, advice: str = "") -> None:
        if bad.any():
            row = int(bad.argmax())
            others = f" ({bad.sum():,} rows in all)" if bad.sum() > 1 else ""
            raise DataError(
                f"{expression.name} is {expression.values[row]:.10g} at {table.label(row)}{others}, "
                f"but {rule}.{advice}"
            )

    family, y = spec.full_family, response.values
    present = ~np.isnan(y)
    if family.has_trials and spec.trials is None and not np.isin(y[present], (0, 1)).all():
        raise ModelError(
            f"The {family} family needs `trials`, a column or a number, unless the response is 0 or 1."
        )
    outside = present & ~family.support.contains(y)
    if outside.any():
        rule = f"a {family} response must be {family.support.description}"
        refuse(outside, response, rule, _advice(y[outside], family))
    if trials is not None:
        bad = ~np.isnan(trials.values) & ~COUNTS.contains(trials.values)
        refuse(bad, trials, f"trials must be {COUNTS.description}")
    if spec.trials is not None:
        limit = spec.trials if trials is None else trials.values
        refuse(y > limit, response, "successes cannot exceed `trials`")


def _advice(values: Array, family: Family) -> str:
    """Say what would allow values that the family does not."""
    advice = " For exact zeros, add zeros='~ 1'." if (values == 0).any() else ""
    if family.support.upper == 1 and np.isin(values, (0, 1)).all():
        return advice + (
            " For a count out of a total, use 'beta_binomial' with `trials`; for a value that was "
            "rounded to 0 or 1, record the limit, such as 0.995, and mark the row in `censored`."
        )
    offered = (
        "gamma",
        "lognormal",
        "Tweedie()",
        "poisson",
        "negative_binomial",
        "gaussian",
        "StudentT()",
    )
    allowing = [name for name in offered if as_family(name).support.contains(values).all()]
    return f"{advice} Families that allow this: {', '.join(allowing)}."
