"""A model as a rule for the next value, which can be evaluated on simulated paths."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_dgtm.design.likelihood import Parameters
from bayes_dgtm.families import Family
from bayes_dgtm.families.links import Link
from bayes_dgtm.formulas import Expression, Source, Terms
from bayes_dgtm.utils import Array

if TYPE_CHECKING:
    from bayes_dgtm.model import DGTM


class Equation(NamedTuple):
    """One submodel in one regime: its terms, and where their coefficients stand among all."""

    terms: Terms
    positions: Array


class Conditional(NamedTuple):
    """The distribution of the response given the past, by (path, row); regimes count from 0."""

    size: Array
    eta: Array
    zeta: Array
    regime: Array
    dispersion_regime: Array


@dataclass(frozen=True, eq=False)
class Process:
    """The parts of a model that simulation needs. ``size`` stands in where ``trials`` is None."""

    family: Family
    link: Link
    response: Expression
    mean: tuple[Equation, ...]
    dispersion: tuple[Equation, ...]
    threshold: Expression | None
    trials: Expression | None
    size: float
    #: The range of the threshold variable in the data, if there are any.
    span: float = math.inf

    @classmethod
    def of(cls, model: "DGTM") -> "Process":
        """Return a model's process, with the knots, levels and scales learnt from its data."""
        sample, design = model.sample, model.design
        mean, dispersion = (
            tuple(Equation(terms, p.index) for terms, p in zip(sides, predictors, strict=False))
            for sides, predictors in (
                (sample.mean, design.mean),
                (sample.dispersion, design.dispersion),
            )
        )
        threshold = sample.threshold if design.splits.cuts else None
        parts = (sample.response, mean, dispersion, threshold, sample.trials)
        return cls(design.family, design.link, *parts, float(design.size[0]), design.splits.span)

    @property
    def column(self) -> str:
        """The column of the data that the response models."""
        return self.response.column or next(iter(self.response.lags))

    @property
    def terms(self) -> list[Terms]:
        """The distinct right-hand sides."""
        return list(dict.fromkeys(equation.terms for equation in self.mean + self.dispersion))

    def lags(self, delays: Iterable[int], inverting: bool = False) -> dict[str, Array]:
        """Return the lags at which a row reads each column.

        With ``inverting``, they include those that turn the response back into its column.
        """
        parts = [(part.lags, 0) for part in (*self.terms, self.trials) if part is not None]
        if self.threshold is not None:
            parts += [(self.threshold.lags, int(delay)) for delay in set(delays)]
        parts += [(self.response.lags, 0)] if inverting else []
        found: dict[str, set[int]] = {self.column: set()}
        for lags, shift in parts:
            for column, steps in lags.items():
                found.setdefault(column, set()).update(step + shift for step in steps)
        found[self.column].discard(0)
        return {column: np.array(sorted(steps), int) for column, steps in found.items()}

    def feeds_back(self, delays: Iterable[int], rows: Array) -> bool:
        """Return whether any of the rows reads the response at another of them."""
        return any(np.isin(rows - lag, rows).any() for lag in self.lags(delays)[self.column])

    def sizes(self, source: Source, rows: Array) -> Array:
        """Return the trials, or else the family's constant, by (..., row)."""
        if self.trials is None:
            return np.full(len(rows), self.size)
        return self.trials.at(source, rows)


class Evaluator:
    """Evaluates a process with one draw of the parameters for each path."""

    def __init__(self, process: Process, parameters: Parameters) -> None:
        self.process, self.parameters = process, parameters
        self._delays, self._delay_of = np.unique(parameters.delay, return_inverse=True)
        self._mean, self._dispersion = (
            [(terms, parameters.coefficients[:, positions]) for terms, positions in equations]
            for equations in (process.mean, process.dispersion)
        )

    @np.errstate(all="ignore")
    def at(self, source: Source, rows: Array) -> Conditional:
        """Return each row's distribution, with NaN where something that it reads is missing."""
        shape = (len(self.parameters), len(rows))
        evaluated = {terms: terms.at(source, rows) for terms in self.process.terms}
        tau = self._delayed(source, rows)
        regime, dispersion_regime = self.parameters.regimes(tau, self.process.span)

        def predictor(equations: list, chosen: Array, eta: Array | None = None) -> Array:
            result = np.zeros(shape)
            for j, (terms, coefficients) in enumerate(equations):
                matrix, offset = evaluated[terms]
                slopes = coefficients[:, : len(terms.names)]
                common = matrix.ndim == 2
                value = slopes @ matrix.T if common else np.einsum("prk,pk->pr", matrix, slopes)
                if offset is not None:
                    value += offset
                if terms.has_eta:
                    value += coefficients[:, -1:] * eta
                result = np.where(chosen == j, value, result) if j else value
            return result

        eta = np.where(np.isnan(tau), np.nan, predictor(self._mean, regime))
        zeta = predictor(self._dispersion, dispersion_regime, eta)
        size = np.broadcast_to(self.process.sizes(source, rows), shape)
        return Conditional(size, eta, zeta, regime, dispersion_regime)

    def _delayed(self, source: Source, rows: Array) -> Array:
        """Return the threshold variable at each path's own delay."""
        paths, threshold = len(self.parameters), self.process.threshold
        if threshold is None:
            return np.zeros((paths, len(rows)))
        values = threshold.at(source, (rows - self._delays[:, None]).ravel())
        values = values.reshape(*values.shape[:-1], len(self._delays), len(rows))
        if values.ndim == 2:
            return values[self._delay_of]
        return values[np.arange(paths), self._delay_of]
