"""The linear predictors, and one numbering of all their coefficients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_dgtm.formulas import Terms
from bayes_dgtm.utils import Array

INTERCEPT, ETA, SHARED = "Intercept", "eta", "shared"


class Coefficient(NamedTuple):
    """A coefficient's label. Regimes count from 1, or are ``"shared"``."""

    submodel: str
    regime: int | str
    term: str

    def __str__(self) -> str:
        regime = SHARED if self.regime == SHARED else f"regime {self.regime}"
        return f"{self.term} ({self.submodel}, {regime})"


class Curve(NamedTuple):
    """How a term departs from its fixed column as a parameter of its own, u, moves.

    The departure is a Chebyshev series in tanh(u), so the kernels need not know the term's formula.
    """

    term: int  # the column's position in its predictor
    parameter: int  # the position of u among all coefficients
    series: Array  # (row, order)

    @staticmethod
    def series_of(departure: Callable[[float], Array], orders: int) -> Array:
        """Interpolate a function of tanh(u) that gives a value for each row."""
        points = np.polynomial.chebyshev.chebpts1(orders)
        return np.polynomial.chebyshev.chebfit(points, list(map(departure, points)), orders - 1).T

    def at(self, coefficients: Any, rows: Any) -> Any:
        """Return the departure by (..., row)."""
        angle = np.arccos(np.tanh(coefficients[..., [self.parameter]]))
        return np.cos(angle * np.arange(self.series.shape[1])) @ self.series[rows].T


@dataclass(frozen=True, eq=False)
class Predictor:
    """The linear predictor of one submodel in one regime.

    Attributes
    ----------
    names : tuple of str
        The columns of ``matrix``, followed by ``"eta"`` if that is a term.
    matrix, offset : numpy.ndarray
        Over the rows used; ``offset`` may be None.
    index : numpy.ndarray
        The position of each name's coefficient among all coefficients.
    terms : Terms or None
        The formula, which gives the columns at other rows; None if there are none.
    curves : tuple of Curve
    """

    names: tuple[str, ...]
    matrix: Array
    offset: Array | None
    index: Array
    terms: Terms | None = None
    curves: tuple[Curve, ...] = ()

    @property
    def has_eta(self) -> bool:
        """Whether the mean's linear predictor is a term."""
        return len(self.names) > self.matrix.shape[1]

    @property
    def has_intercept(self) -> bool:
        """Whether the first term is the intercept."""
        return self.names[:1] == (INTERCEPT,)

    def combine(self, coefficients: Any, eta: Any, matrix: Array, offset: Array | None) -> Any:
        """Return the predictor by (..., row), for arrays or tensors by (..., coefficient)."""
        slopes = coefficients[..., self.index[: matrix.shape[-1]]]
        value = slopes @ matrix.T if matrix.ndim == 2 else np.einsum("prk,pk->pr", matrix, slopes)
        value = value if offset is None else value + offset
        return value + coefficients[..., self.index[-1:]] * eta if self.has_eta else value

    def evaluate(self, coefficients: Any, eta: Any = None, rows: Any = slice(None)) -> Any:
        """Do so on some of the rows used."""
        offset = None if self.offset is None else self.offset[rows]
        value = self.combine(coefficients, eta, self.matrix[rows], offset)
        for curve in self.curves:
            value += coefficients[..., self.index[[curve.term]]] * curve.at(coefficients, rows)
        return value


#: The predictors of each regime, by the name of their submodel.
type Submodels = Mapping[str, Sequence[Predictor]]


def in_regimes(
    submodels: Submodels,
    regime_of: Callable[[str], Any],
    evaluate: Callable[[Predictor, Any], Any],
    where: Callable[..., Any] = np.where,
) -> list:
    """Return each submodel's predictor with every row in its regime; ``evaluate`` is given η."""
    chosen: list = []
    for name, predictors in submodels.items():
        eta, regime = chosen[0] if chosen else None, regime_of(name)
        value = evaluate(predictors[0], eta)
        for above, predictor in enumerate(predictors[1:], 1):
            value = where(regime >= above, evaluate(predictor, eta), value)
        chosen.append(value)
    return chosen
