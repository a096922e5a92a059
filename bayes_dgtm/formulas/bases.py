"""Terms with several columns: Fourier waves, polynomials and splines."""

from abc import abstractmethod
from typing import Any

import numpy as np

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import FormulaError
from bayes_dgtm.formulas.nodes import Node
from bayes_dgtm.formulas.source import Source


class Fourier(Node):
    """Sines and cosines of the clock, which also runs while a series rests, with phase zero at the first row."""

    kind = "basis"

    def __init__(self, name: str, period: float, harmonics: int, table: Table) -> None:
        super().__init__(name)
        if 2 * harmonics > period:
            raise FormulaError(
                f"{name} has waves shorter than two steps. The period counts steps of the time "
                "axis, and k can be at most half of it."
            )
        self.period, self.table = period, table
        waves = [
            (wave, k)
            for k in range(1, harmonics + 1)
            for wave in ("sin", "cos")
            if (wave, 2 * k) != ("sin", period)  # zero at every row
        ]
        self.suffixes = tuple(f"[{wave}{k}]" for wave, k in waves)
        self.harmonics = np.array([k for _, k in waves])
        self.is_sine = np.array([wave == "sin" for wave, _ in waves])

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Evaluate the waves, which repeat exactly when the period is whole."""
        steps = self.table.clock(source.positions(rows), source.time)
        turns = steps[..., None] * self.harmonics % self.period
        angles = turns * (2 * np.pi / self.period)
        np.sin(angles, out=angles, where=self.is_sine)
        return np.cos(angles, out=angles, where=~self.is_sine)


class _LearntBasis(Node):
    """A basis whose state, such as its knots, formulaic learns from the table's present values."""

    kind = "basis"

    def __init__(self, name: str, inner: Node, values: np.ndarray, settings: dict) -> None:
        super().__init__(name, inner)
        self.settings = settings
        self.state: dict[str, Any] = {}
        self.filler = float(values[0])
        try:
            self.width = self._learn(values)
        except (ValueError, np.linalg.LinAlgError) as error:
            raise FormulaError(f"Cannot build {name}: {error}") from error
        self.suffixes = tuple(f"[{column + 1}]" for column in range(self.width))

    def _learn(self, values: np.ndarray) -> int:
        return self._columns(values).shape[1]

    @abstractmethod
    def _columns(self, values: np.ndarray) -> np.ndarray:
        """Return the basis at finite values."""

    def at(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Evaluate the basis, giving NaN where the input is not finite."""
        values = self.inputs[0].at(source, rows)
        if values.size == 0:
            return np.empty((*values.shape, self.width))
        finite = np.isfinite(values).ravel()
        columns = self._columns(np.where(finite, values.ravel(), self.filler))
        columns[~finite] = np.nan
        source.check(self.name, columns.sum(axis=1), {self.inputs[0].name: values}, rows)
        return columns.reshape(*values.shape, self.width)


class Polynomial(_LearntBasis):
    """Orthonormal polynomials, or raw powers."""

    def _learn(self, values: np.ndarray) -> int:
        degree, distinct = self.settings.get("degree", 1), len(np.unique(values))
        if degree >= distinct:
            raise ValueError(f"the degree must be below the number of distinct values, {distinct}.")
        if degree < 1:
            raise ValueError("the degree must be at least 1.")
        return super()._learn(values)

    def _columns(self, values: np.ndarray) -> np.ndarray:
        from formulaic.transforms import poly

        return np.array(poly(values, **self.settings, _state=self.state))


class BSpline(_LearntBasis):
    """B-splines, continued as straight lines beyond the boundary knots."""

    def _learn(self, values: np.ndarray) -> int:
        from formulaic.transforms import basis_spline
        from scipy import interpolate

        basis_spline(values, **self.settings, extrapolation="clip", _state=self.state)
        knots, degree = np.sort(self.state["knots"]), self.settings.get("degree", 3)
        self.bounds = np.array([self.state["lower_bound"], self.state["upper_bound"]], float)
        if not ((knots == self.bounds[0]).sum() == (knots == self.bounds[1]).sum() == degree + 1):
            raise ValueError(
                "knots coincide with a boundary, as happens when many values are tied. Lower df, "
                "give knots=[...], or use cr()."
            )
        if knots[0] != self.bounds[0] or knots[-1] != self.bounds[1]:
            raise ValueError(f"knots must lie between {self.bounds[0]:g} and {self.bounds[1]:g}.")
        first = 0 if self.settings.get("include_intercept") else 1
        coefficients = np.eye(len(knots) - degree - 1)[:, first:]
        if coefficients.shape[1] == 0:
            raise ValueError("it has no columns. Give df or knots.")
        self.spline = interpolate.BSpline(knots, coefficients, degree)
        self.slopes = self.spline(self.bounds, nu=1)
        return coefficients.shape[1]

    def _columns(self, values: np.ndarray) -> np.ndarray:
        inside = np.clip(values, *self.bounds)
        columns, beyond = self.spline(inside), np.flatnonzero(values != inside)
        excess = (values - inside)[beyond]
        columns[beyond] += excess[:, None] * self.slopes[(excess > 0).astype(int)]
        return columns


class CubicSpline(_LearntBasis):
    """Natural splines, linear beyond their knots, or cyclic ones; centred unless told not to be."""

    def _columns(self, values: np.ndarray) -> np.ndarray:
        from formulaic.transforms.cubic_spline import cubic_spline

        settings = {"constraints": "center", **self.settings}
        columns: Any = cubic_spline(values, **settings, _state=self.state)
        return np.column_stack(list(columns.values()))
