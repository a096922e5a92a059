"""What decides a row's regime: an ordering of the rows, and thresholds along it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_dgtm.formulas import Expression, Source
from bayes_dgtm.utils import Array


class Ordering(NamedTuple):
    """One way of ranking the rows. Its fields are the labels that draws and tables carry."""

    delay: int

    def values(self, variable: Expression, source: Source, rows: Array) -> Array:
        """Return what the rows are ranked by, with shape (..., row)."""
        return variable.at(source, rows - self.delay)

    def lags(self, variable: Expression) -> dict[str, set[int]]:
        """Return the lags at which that reads each column."""
        return {name: {lag + self.delay for lag in lags} for name, lags in variable.lags.items()}

    def name(self, variable: Expression) -> str:
        """Write it as in ``log10(lynx)[t-2]``."""
        name = variable.name
        bare = name.split("(")[0].isidentifier() and ("(" not in name or name.endswith((")", "`")))
        return f"{name if bare else f'({name})'}[t{f'-{self.delay}' if self.delay else ''}]"


@dataclass(frozen=True)
class Rule:
    """The orderings on offer, and the thresholds at which each submodel switches.

    Attributes
    ----------
    orderings : tuple of Ordering
    regimes : int
    apart : str or None
        A submodel with thresholds of its own, which are listed after the others'.
    span : float
        The range of the threshold variable, by which rounding error is judged.
    """

    orderings: tuple[Ordering, ...] = (Ordering(0),)
    regimes: int = 1
    apart: str | None = None
    span: float = math.inf

    @property
    def leaders(self) -> tuple[str, ...]:
        """The submodel that each set of thresholds is named after."""
        return ("mean", self.apart) if self.apart else ("mean",)

    @property
    def cuts(self) -> int:
        """The number of thresholds."""
        return len(self.leaders) * (self.regimes - 1)

    @property
    def labels(self) -> list:
        """The thresholds' labels: numbers from 1, or else the submodels."""
        return list(self.leaders if self.apart else range(1, self.regimes))

    @property
    def names(self) -> list[str]:
        """What to call each threshold."""
        pattern = "{}'s threshold" if self.apart else "threshold" + " {}" * (self.cuts > 1)
        return [pattern.format(label) for label in self.labels]

    def leader(self, submodel: str) -> int:
        """Return which set of thresholds a submodel follows."""
        return int(submodel == self.apart)

    def followed_by(self, submodel: str) -> slice:
        """Return where that set stands among all thresholds."""
        first = self.leader(submodel) * (self.regimes - 1)
        return slice(first, first + self.regimes - 1)

    @cached_property
    def states(self) -> tuple[tuple[int, ...], ...]:
        """The combinations of regimes that a row can be in, with one for each of the `leaders`."""
        alike = tuple((regime,) * len(self.leaders) for regime in range(self.regimes))
        return (*alike, (1, 0), (0, 1)) if self.apart else alike

    @property
    def sequences(self) -> tuple[tuple[int, ...], ...]:
        """The states that rows pass through along an ordering, for each order of the thresholds."""
        return ((0, 2, 1), (0, 3, 1)) if self.apart else (tuple(range(self.regimes)),)

    def with_ties(self, thresholds: Array) -> Array:
        """Raise thresholds past values that equal them but for rounding, as 0.4 - 0.1 does 0.3.

        Every comparison with the threshold variable goes through here.
        """
        return thresholds + 1e-11 * abs(thresholds).clip(0.0, self.span)

    def regime(self, submodel: str, values: Array, thresholds: Array) -> Array:
        """Return regimes, from 0, for arrays or tensors by (..., row) and by (..., threshold)."""
        tops = self.with_ties(thresholds[..., self.followed_by(submodel)])
        return (values[..., None] > tops[..., None, :]).sum(axis=-1)

    def find(self, labels: dict[str, Array]) -> Array:
        """Return the position among the orderings of each one that the labels give."""
        wanted = np.column_stack([labels[field] for field in Ordering._fields])
        matches = (wanted[:, None] == np.array(self.orderings)).all(axis=-1)
        if not matches.any(axis=1).all():
            raise ValueError(f"a {' or '.join(Ordering._fields)} is not one of the model's")
        return matches.argmax(axis=1)

    def labels_of(self, positions: Array) -> dict[str, Array]:
        """Invert `find`."""
        return dict(zip(Ordering._fields, np.array(self.orderings).T[:, positions], strict=True))


@dataclass(frozen=True, eq=False)
class Parameters:
    """Draws of all parameters; a point estimate is a single draw.

    Attributes
    ----------
    rule : Rule
    coefficients : numpy.ndarray
        By (draw, coefficient), in the order of ``model.design.coefficients``.
    ordering : numpy.ndarray
        Each draw's position among the rule's orderings.
    all_thresholds : numpy.ndarray
        By (draw, threshold).
    """

    rule: Rule
    coefficients: Array
    ordering: Array
    all_thresholds: Array

    @property
    def orderings(self) -> list[Ordering]:
        """The orderings that occur."""
        return [self.rule.orderings[k] for k in np.flatnonzero(np.bincount(self.ordering))]

    @property
    def delay(self) -> Array:
        """Each draw's delay; zero for one regime."""
        return self.rule.labels_of(self.ordering)["delay"]

    @property
    def thresholds(self) -> Array:
        """The mean's thresholds, by (draw, threshold)."""
        return self.all_thresholds[..., self.rule.followed_by("mean")]

    @property
    def dispersion_thresholds(self) -> Array:
        """The dispersion's: the same, unless it has its own."""
        return self.all_thresholds[..., self.rule.followed_by("dispersion")]

    def __len__(self) -> int:
        return len(self.ordering)

    def __getitem__(self, draws: int | slice | Array) -> "Parameters":
        parts = self.coefficients, self.ordering, self.all_thresholds
        return Parameters(self.rule, *(values[draws] for values in parts))

    def spread(self, count: int) -> "Parameters":
        """Return so many evenly spaced draws, repeated if there are too few."""
        return self[np.arange(count) * len(self) // count]

    def thinned(self, most: int) -> "Parameters":
        """Return at most so many evenly spaced draws."""
        return self.spread(min(most, len(self)))
