"""A model as a rule for the next value, which can be evaluated on simulated paths."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.predictors import Predictor, Submodels, in_regimes
from bayes_dgtm.design.rule import Ordering, Parameters
from bayes_dgtm.families import Family
from bayes_dgtm.families.links import Link
from bayes_dgtm.forecasting.extrapolation import BoundedParameters
from bayes_dgtm.formulas import Expression, Source, Terms
from bayes_dgtm.inference.model import Model
from bayes_dgtm.utils import Array


class Conditional(NamedTuple):
    """By (path, row): the response's distribution, each submodel's regime, and if φ was bounded."""

    distribution: Distribution
    regimes: dict[str, Array]
    bounded: Array

    @property
    def arrays(self) -> list[Array]:
        """Everything in it that is by (path, row)."""
        given = self.distribution
        return [given.size, *given.predictors, *self.regimes.values(), self.bounded]

    def map(self, change: Callable[[Array], Array]) -> "Conditional":
        """Apply a function to each of those."""
        size, *predictors = map(change, (self.distribution.size, *self.distribution.predictors))
        regimes = {name: change(values) for name, values in self.regimes.items()}
        given = replace(self.distribution, size=size, predictors=predictors)
        return Conditional(given, regimes, change(self.bounded))


@dataclass(frozen=True, eq=False)
class Process:
    """The parts of a model that simulation needs. ``size`` stands in where ``trials`` is None."""

    family: Family
    link: Link
    response: Expression
    submodels: Submodels
    threshold: Expression | None
    trials: Expression | None
    size: float
    #: The column that marks censored observations.
    censored: str | None = None

    @classmethod
    def of(cls, model: Model) -> "Process":
        """Return a model's process, with the knots, levels and scales learnt from its data."""
        sample, design = model.sample, model.design
        threshold = sample.threshold if design.splits.cuts else None
        parts = sample.response, design.submodels, threshold, sample.trials
        return cls(
            design.family,
            design.link,
            *parts,
            model.specification.size,
            model.specification.censored,
        )

    @property
    def column(self) -> str:
        """The column of the data that the response models."""
        return self.response.column or next(iter(self.response.lags))

    @property
    def terms(self) -> list[Terms]:
        """The distinct right-hand sides."""
        found = (p.terms for predictors in self.submodels.values() for p in predictors)
        return list(dict.fromkeys(filter(None, found)))

    def lags(self, orderings: Iterable[Ordering], inverting: bool = False) -> dict[str, Array]:
        """Return the lags at which a row reads each column.

        With ``inverting``, they include those that turn the response back into its column.
        """
        parts: list = [part.lags for part in (*self.terms, self.trials) if part is not None]
        parts += [own.lags(self.threshold) for own in orderings] if self.threshold else []
        parts += [self.response.lags] if inverting else []
        found: dict[str, set[int]] = {self.column: set()}
        for lags in parts:
            for column, steps in lags.items():
                found.setdefault(column, set()).update(steps)
        found[self.column].discard(0)
        return {column: np.array(sorted(steps), int) for column, steps in found.items()}

    def feeds_back(self, orderings: Iterable[Ordering], rows: Array) -> bool:
        """Return whether any of the rows reads the response at another of them."""
        return any(np.isin(rows - lag, rows).any() for lag in self.lags(orderings)[self.column])

    def sizes(self, source: Source, rows: Array) -> Array:
        """Return the trials, or else the family's constant, by (..., row)."""
        if self.trials is None:
            return np.full(len(rows), self.size)
        return self.trials.at(source, rows)

    @np.errstate(all="ignore")
    def at(
        self, parameters: Parameters, source: Source, rows: Array, held_in: int | None = None
    ) -> Conditional:
        """Return the distributions with a draw for each path; NaN where an input is missing.

        With ``held_in``, every row is in that regime whatever the threshold variable says.
        """
        shape, rule = (len(parameters), len(rows)), parameters.rule
        evaluated = {terms: terms.at(source, rows) for terms in self.terms}
        tau = np.zeros(shape)
        if self.threshold is not None:
            for ordering in parameters.orderings:
                own = parameters.ordering == rule.orderings.index(ordering)
                np.copyto(tau, ordering.values(self.threshold, source, rows), where=own[:, None])
        found = [rule.regime(name, tau, parameters.all_thresholds) for name in rule.leaders]
        found = found if held_in is None else [np.full(shape, held_in) for _ in found]
        regimes = {name: found[rule.leader(name)] for name in self.submodels}

        def evaluate(predictor: Predictor, eta: Array) -> Array:
            if predictor.terms is None:
                return np.zeros(shape)
            return predictor.combine(parameters.coefficients, eta, *evaluated[predictor.terms])

        predictors = in_regimes(self.submodels, regimes.__getitem__, evaluate)
        predictors[0][np.isnan(tau)] = np.nan
        size, bounded = np.broadcast_to(self.sizes(source, rows), shape), np.zeros(shape, bool)
        if isinstance(parameters, BoundedParameters):
            for regime, own in enumerate(self.submodels["dispersion"]):
                offset = evaluated[own.terms][1] if own.terms else None
                low, high = parameters.limits[:, regime].T[..., None] + (
                    0 if offset is None else offset
                )
                held = np.clip(predictors[1], low, high)
                moved = (regimes["dispersion"] == regime) & (np.abs(held - predictors[1]) > 0)
                predictors[1], bounded = np.where(moved, held, predictors[1]), bounded | moved
        return Conditional(Distribution(self.family, self.link, size, predictors), regimes, bounded)
