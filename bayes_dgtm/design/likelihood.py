"""The likelihood row by row, for given linear predictors or parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_dgtm.design.layout import Design
from bayes_dgtm.design.splits import with_ties
from bayes_dgtm.families import Family
from bayes_dgtm.families.compiled import block_function
from bayes_dgtm.families.links import CONVERSIONS, Link
from bayes_dgtm.kernels.rows import EXPECTED, GRADIENT, VALUE, evaluate_rows
from bayes_dgtm.kernels.structures import Law
from bayes_dgtm.utils import Array


@dataclass(frozen=True, eq=False)
class Parameters:
    """Draws of all parameters; a point estimate is a single draw.

    Attributes
    ----------
    coefficients : numpy.ndarray
        By (draw, coefficient), in the order of ``model.design.coefficients``.
    delay : numpy.ndarray
        By draw; zero for one regime.
    thresholds, dispersion_thresholds : numpy.ndarray
        By (draw, threshold). They are the same unless the dispersion has its own.
    """

    coefficients: Array
    delay: Array
    thresholds: Array
    dispersion_thresholds: Array

    @classmethod
    def at_splits(
        cls,
        design: Design,
        coefficients: Array,
        splits: Array,
        rng: np.random.Generator | None = None,
    ) -> "Parameters":
        """Return parameters with the delay and thresholds of each split."""
        delay, thresholds = design.splits.delay_of(splits), design.splits.thresholds(splits, rng)
        return cls.of(design, coefficients, delay, thresholds)

    @classmethod
    def of(
        cls, design: Design, coefficients: Array, delay: Array, thresholds: Array
    ) -> "Parameters":
        """Return parameters from thresholds by (draw, threshold), the dispersion's own one last."""
        if design.splits.own_dispersion:
            return cls(coefficients, delay, thresholds[:, :1], thresholds[:, 1:])
        return cls(coefficients, delay, thresholds, thresholds)

    def all_thresholds(self, design: Design) -> Array:
        """Return the thresholds as `of` takes them."""
        own = design.splits.own_dispersion
        return np.hstack([self.thresholds, self.dispersion_thresholds]) if own else self.thresholds

    def splits(self, design: Design) -> Array:
        """Return the split of each draw."""
        return design.splits.locate(self.delay, self.all_thresholds(design))

    def __len__(self) -> int:
        return len(self.delay)

    def __getitem__(self, draws: Any) -> "Parameters":
        return Parameters(*(values[draws] for values in vars(self).values()))

    def regimes(self, tau: Array, span: float) -> tuple[Array, Array]:
        """Return the mean's and the dispersion's regime, from 0, for delayed values by (draw, row)."""
        mean, dispersion = (
            (tau[..., None] > with_ties(thresholds, span)[:, None, :]).sum(axis=-1)
            for thresholds in (self.thresholds, self.dispersion_thresholds)
        )
        return mean, dispersion


def row_regimes(
    design: Design, parameters: Parameters, rows: Any = slice(None)
) -> tuple[Array, Array]:
    """Return the mean's and the dispersion's regime, from 0, by (draw, row)."""
    delay = np.searchsorted(design.splits.delays, parameters.delay)
    return parameters.regimes(design.splits.tau[:, rows][delay], design.splits.span)


def linear_predictors(
    design: Design, parameters: Parameters, rows: Any = slice(None)
) -> tuple[Array, Array]:
    """Return η and log φ by (draw, row), with each row in the regime that the draw gives it."""
    mean, dispersion = row_regimes(design, parameters, rows)
    values = parameters.coefficients
    eta = np.choose(mean, [p.evaluate(values, None, rows) for p in design.mean])
    return eta, np.choose(dispersion, [p.evaluate(values, eta, rows) for p in design.dispersion])


def state_predictors(design: Design, coefficients: Any) -> tuple[list, list]:
    """Return η and log φ of every row in each state, for an array or a tensor of coefficients."""
    etas = [predictor.evaluate(coefficients) for predictor in design.mean]
    states = design.splits.states
    return [etas[m] for m, _ in states], [
        design.dispersion[d].evaluate(coefficients, etas[m]) for m, d in states
    ]


def law_of(family: Family, link: Link) -> Law:
    """Return how the kernels call a family with a link, compiling the family if need be."""
    conversion = CONVERSIONS[family.default_link][link.name]
    kind: Any = type(family)
    return Law(block_function(kind).address, conversion, link.power, family.table())


def row_terms(
    family: Family, link: Link, y: Array, size: Array, eta: Array, zeta: Array, level: int = VALUE
) -> Array:
    """Return each row's log density, and derivatives by level, for predictors of shape (..., row).

    The first axis of the result is that of `bayes_dgtm.kernels.rows.evaluate_rows`.
    """
    data = np.array([y, family.precompute(y, size), size], float)
    shape = np.broadcast_shapes(np.shape(eta), np.shape(zeta), y.shape)
    eta, zeta = (
        np.array(np.broadcast_to(x, shape), float, order="C").reshape(-1, len(y))
        for x in (eta, zeta)
    )
    return evaluate_rows(law_of(family, link), data, eta, zeta, level).reshape(-1, *shape)


def expected_information(design: Design, eta: Array, zeta: Array) -> tuple[Array, Array]:
    """Return each row's expected information for η and for log φ."""
    family, link = design.family, design.link
    *_, for_eta, _, for_zeta = row_terms(family, link, design.y, design.size, eta, zeta, EXPECTED)
    with np.errstate(all="ignore"):  # an estimate on a boundary can be far beyond any real value
        most_mu, most_zeta = (1e12, 12) if family.support.discrete else (1e100, 200)
        mu, zeta = np.clip(link.inverse(eta), 1e-100, most_mu), np.clip(zeta, -200, most_zeta)
        eta, phi = link.forward(mu), np.exp(zeta)
    for start in range(0, len(eta), 2000):
        rows = slice(start, start + 2000)
        rule = family.quadrature(mu[rows], phi[rows])
        if rule is None:
            break
        points, widths = rule
        y, size, at_eta, at_zeta = (
            np.broadcast_to(x, points.shape).ravel()
            for x in (points, design.size[rows], eta[rows], zeta[rows])
        )
        terms = row_terms(family, link, y, size, at_eta, at_zeta, GRADIENT)
        density, _, score = terms.reshape(3, *points.shape)
        for_zeta[rows] = (widths * np.exp(density) * score**2).sum(axis=0)
    return for_eta, for_zeta


def draw_responses(
    family: Family, link: Link, size: Any, eta: Array, zeta: Array, rng: np.random.Generator
) -> tuple[Array, int]:
    """Draw a response for each pair of predictors.

    Returns the draws, which are NaN where the predictors are outside the family's range, and how
    many had to be moved inside the range of floats, as a positive draw that underflows to zero.
    """
    tiny, huge = np.finfo(float).tiny, np.finfo(float).max
    with np.errstate(all="ignore"):
        size, mu, phi = np.broadcast_arrays(
            size, link.inverse(eta), np.exp(np.clip(zeta, -700, 700))
        )
        valid = np.isfinite(mu + phi) & (
            mu >= (0 if family.default_link != "identity" else -np.inf)
        )
        mu = np.where(valid, np.maximum(mu, tiny) if family.default_link == "log" else mu, 0.5)
        raw = family.draw(rng, size, mu, np.where(valid, phi, 1.0))
    y = np.clip(raw, tiny if family.support.open else -huge, huge)
    return np.where(valid, y, np.nan), int((valid & (y != raw) & ~np.isnan(raw)).sum())
