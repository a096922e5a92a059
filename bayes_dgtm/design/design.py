"""The model as arrays over the rows used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.predictors import (
    INTERCEPT,
    SHARED,
    Coefficient,
    Predictor,
    Submodels,
    in_regimes,
)
from bayes_dgtm.design.recording import Recording
from bayes_dgtm.design.rule import Parameters, Rule
from bayes_dgtm.design.splits import Splits
from bayes_dgtm.errors import ModelError
from bayes_dgtm.families import Family
from bayes_dgtm.families.links import Link
from bayes_dgtm.utils import Array


@dataclass(frozen=True, eq=False)
class Design:
    """Everything that inference needs.

    Attributes
    ----------
    family : Family
    link : Link
    y, size : numpy.ndarray
        The response, and the trials or else the family's constant.
    submodels : dict of tuple of Predictor
        By name, with one for each regime. Without a dispersion, its predictors have no terms.
    coefficients : tuple of Coefficient
        Submodel by submodel and regime by regime, with shared ones last.
    splits : Splits
    included : numpy.ndarray or None
        False for rows left out of the likelihood, which still count towards candidates and priors.
    dates : pandas.Index or None
        For a break in time, the rows' times. Thresholds are then decimal years.
    recording : Recording
        The limits at which the responses are censored, and their weights.
    """

    family: Family
    link: Link
    y: Array
    size: Array
    submodels: Submodels
    coefficients: tuple[Coefficient, ...]
    splits: Splits
    included: Array | None = None
    dates: pd.Index | None = None
    recording: Recording = Recording()  # noqa: RUF009 (it is immutable)

    @property
    def mean(self) -> Sequence[Predictor]:
        """The mean's predictor in each regime."""
        return self.submodels["mean"]

    @property
    def dispersion(self) -> Sequence[Predictor]:
        """The dispersion's."""
        return self.submodels["dispersion"]

    @property
    def rule(self) -> Rule:
        """The orderings, and which submodels switch at which thresholds."""
        return self.splits.rule

    @property
    def states(self) -> list[tuple[Predictor, ...]]:
        """Each submodel's predictor in each of the rule's states."""
        return [
            tuple(own[state[self.rule.leader(name)]] for name, own in self.submodels.items())
            for state in self.rule.states
        ]

    def predictors(self) -> Iterator[tuple[str, int, Predictor]]:
        """Yield each submodel, regime (from 0) and predictor."""
        for submodel, predictors in self.submodels.items():
            for regime, predictor in enumerate(predictors):
                yield submodel, regime, predictor

    def given(self, parameters: Parameters, rows: Any = slice(None)) -> Distribution:
        """Return the distribution by (draw, row), given each row's observed past."""
        tau = self.splits.tau[:, rows][parameters.ordering]
        predictors = in_regimes(
            self.submodels,
            lambda name: self.rule.regime(name, tau, parameters.all_thresholds),
            lambda predictor, eta: predictor.evaluate(parameters.coefficients, eta, rows),
        )
        return Distribution(
            self.family, self.link, self.size[rows], predictors, self.recording.at(rows)
        )

    def at_split(self, coefficients: Array, split: Array) -> Distribution:
        """Return the distribution by row."""
        return self.given(self.splits.parameters(coefficients[None], split[None]))[0]

    def observing(self, given: Distribution, rows: Any) -> Distribution:
        """Return another distribution of some rows, with their trials, limits and weights."""
        return replace(given, size=self.size[rows], recording=self.recording.at(rows))

    def positions(self, submodel: str) -> Array:
        """Return where a submodel's coefficients stand among all."""
        return np.flatnonzero([label.submodel == submodel for label in self.coefficients])

    def labels(self) -> pd.MultiIndex:
        """Return the coefficients' labels, with levels in the order of the rows."""
        columns = list(zip(*self.coefficients, strict=True))
        levels = [list(dict.fromkeys(column)) for column in columns]
        levels[1].sort(key=str)
        codes = [
            list(map(level.index, column)) for level, column in zip(levels, columns, strict=True)
        ]
        return pd.MultiIndex(levels, codes, names=Coefficient._fields)

    def with_constant_dispersion(self) -> "Design":
        """Return the design with one dispersion for all rows, apart from offsets."""
        if not self.family.has_dispersion:
            return self
        first, last = self.positions("dispersion")[[0, -1]]
        ones, label = np.ones((len(self.y), 1)), Coefficient("dispersion", SHARED, INTERCEPT)
        submodels = {
            name: [replace(p, index=p.index - (last - first) * (p.index > last)) for p in own]
            for name, own in self.submodels.items()
        }
        submodels["dispersion"] = [
            Predictor((INTERCEPT,), ones, old.offset, np.array([first])) for old in self.dispersion
        ]
        labels = *self.coefficients[:first], label, *self.coefficients[last + 1 :]
        return replace(self, submodels=submodels, coefficients=labels)


def require_regimes(design: Design) -> None:
    """Refuse a question about the rule of a model that has none."""
    if not design.splits.cuts:
        raise ModelError("A model with one regime has no delay or threshold.")
