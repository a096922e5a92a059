"""The score and the expected information of all coefficients at one split."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bayes_dgtm.design.centring import Centring
from bayes_dgtm.design.design import Design
from bayes_dgtm.design.predictors import Predictor
from bayes_dgtm.kernels.rows import GRADIENT, OBSERVED, pair
from bayes_dgtm.utils import Array

_ALIASED = 1e-10
_CELLS = 2_000_000  # of a block of rows


def score_and_information(
    centring: Centring,
    coefficients: Array,
    split: Array,
    weighted: bool = True,
    expected: bool = False,
) -> tuple[Array, Array]:
    """Return both for the centred coefficients, at given reported ones.

    Unweighted, the information shows what the terms themselves leave undetermined.
    With ``expected``, the observed information never stands in.
    """
    design, size = centring.design, len(coefficients)
    given, count = design.at_split(coefficients, split), len(design.submodels)
    scores = given.terms(design.y, GRADIENT)[1:]
    of_rows = given.expected_information if expected else given.information
    weights = of_rows(design.y) if weighted else np.eye(count)[..., None] + 0 * design.y
    score, information = np.zeros(size), np.zeros((size, size))
    states = design.splits.row_states(split)
    for state, predictors in enumerate(design.states):
        rows = np.flatnonzero(states == state)
        jacobians = _jacobians(centring, predictors, coefficients, given.eta, rows, weighted)
        for a, (left, row) in enumerate(jacobians):
            np.add.at(score, row, scores[a, rows] @ left)
            for b, (right, column) in enumerate(jacobians):
                if weights[a, b].any():
                    np.add.at(
                        information, np.ix_(row, column), (left.T * weights[a, b, rows]) @ right
                    )
    return score, information


class RowScores:
    """Each row's part in the score and the information, at given reported coefficients.

    Attributes
    ----------
    scores : numpy.ndarray
        The log density's derivatives by the predictors, by (row, submodel).
    weights : numpy.ndarray
        Their information, as `Distribution.information` gives it, by (row, submodel, submodel).
    """

    def __init__(self, centring: Centring, coefficients: Array, split: Array) -> None:
        design = centring.design
        self.centring, self.coefficients = centring, coefficients
        self.given, self.states = (
            design.at_split(coefficients, split),
            design.splits.row_states(split),
        )
        self.scores = self.given.terms(design.y, GRADIENT)[1:].T
        self.weights = self.given.information(design.y).transpose(2, 0, 1)

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield some rows at a time, with their `jacobian`."""
        length = max(_CELLS // (self.scores.shape[1] * len(self.coefficients)), 1)
        for first in range(0, len(self.scores), length):
            yield (rows := slice(first, first + length)), self.jacobian(rows)

    def observed_information(self) -> Array:
        """Return minus the log likelihood's second derivatives by the centred coefficients."""
        design, count = self.centring.design, self.scores.shape[1]
        places = [[pair(a, b, count) for b in range(count)] for a in range(count)]
        weights = self.given.terms(design.y, OBSERVED)[1 + count :][places].transpose(2, 0, 1)
        total = np.zeros((len(self.coefficients),) * 2)
        for rows, jacobian in self.blocks():
            total += np.tensordot(jacobian, weights[rows] @ jacobian, ([0, 1], [0, 1]))
            for state, (_, dispersion, *_) in enumerate(design.states):
                if dispersion.has_eta:  # λ multiplies the mean's coefficients
                    product = (self.scores[rows, 1] * (self.states[rows] == state)) @ jacobian[:, 0]
                    total[dispersion.index[-1]] -= product
                    total[:, dispersion.index[-1]] -= product
        return total

    @cached_property
    def expected(self) -> Array:
        """Like ``weights``, but never the observed information."""
        return self.given.expected_information(self.centring.design.y).transpose(2, 0, 1)

    @cached_property
    def variances(self) -> Array:
        """The scores' variances under the model, by (row, submodel)."""
        weights = self.given.recording.weights
        return np.einsum("raa->ra", self.expected) * (1.0 if weights is None else weights[:, None])

    def jacobian(self, rows: slice = slice(None), through_eta: bool = True) -> Array:
        """Return the predictors' derivatives by (row, submodel, centred coefficient)."""
        states, first = self.states[rows], rows.start or 0
        dense = np.zeros((len(states), self.scores.shape[1], len(self.coefficients)))
        for state, predictors in enumerate(self.centring.design.states):
            own = np.flatnonzero(states == state)
            parts = _jacobians(
                self.centring,
                predictors,
                self.coefficients,
                self.given.eta,
                first + own,
                through_eta,
            )
            for submodel, (columns, index) in enumerate(parts):
                for column, k in zip(columns.T, index, strict=True):
                    dense[:, submodel, k][own] += column
        return dense


def _jacobians(
    centring: Centring, predictors: Sequence[Predictor], coefficients: Array, eta: Array,
    rows: Array, through_eta: bool,
) -> list[tuple[Array, Array]]:  # fmt: skip
    jacobians = [_jacobian(centring, p, coefficients, eta, rows) for p in predictors]
    if predictors[1].has_eta and through_eta:  # the mean's terms act on the dispersion too
        (x, of_mean), (z, own) = jacobians[:2]
        slope = coefficients[predictors[1].index[-1]]
        jacobians[1] = np.hstack([slope * x, z]), np.concatenate([of_mean, own])
    return jacobians


def _jacobian(
    centring: Centring, predictor: Predictor, coefficients: Array, eta: Array, rows: Array
) -> tuple[Array, Array]:
    """Return a predictor's derivatives at a fixed η, and the coefficient that each is by."""
    columns = np.column_stack([predictor.matrix[rows], eta[rows]])[:, : len(predictor.names)]
    columns, index = columns - centring.shifts(predictor), predictor.index
    for curve in predictor.curves:
        moved = curve.at(coefficients + 1e-20j, rows)  # a complex step differentiates exactly
        columns[:, curve.term] += moved.real
        slope = 1e20 * moved.imag * coefficients[index[curve.term]]
        columns, index = np.column_stack([columns, slope]), np.append(index, curve.parameter)
    return columns, index


def precision_left(design: Design, coefficients: Array, split: Array) -> float:
    """Return the least share of a regime's 1/φ outside the rows that its mean could fit exactly.

    With eta, the mean can pass through as many rows as it has terms while λ shrinks their φ. The
    share is then tiny, and the maximum says nothing about the other rows.
    """
    if design.family.support.discrete or not any(p.has_eta for p in design.dispersion):
        return 1.0
    zeta, least = design.at_split(coefficients, split).zeta, 1.0
    regimes = design.splits.row_regimes(split, "mean")
    for regime, mean in enumerate(design.mean):
        own = np.sort(zeta[regimes == regime])
        precision = np.exp(own[0] - own)
        least = min(least, precision[len(mean.names) :].sum() / precision.sum())
    return least


def aliased(information: Array) -> Array:
    """Return which coefficients add nothing to those before them."""
    rest, dropped = information.copy(), np.zeros(len(information), bool)
    for k in range(len(rest)):
        dropped[k] = not rest[k, k] > _ALIASED * information[k, k]
        if not dropped[k]:
            rest -= np.outer(rest[k], rest[k] / rest[k, k])
    return dropped


def inverse(information: Array) -> Array:
    """Invert the information of the coefficients that are not aliased; zeros stand for the rest."""
    kept = np.flatnonzero(~aliased(information))
    scale = np.outer(*[np.diag(information)[kept] ** -0.5] * 2)
    covariance = np.zeros_like(information)
    covariance[np.ix_(kept, kept)] = np.linalg.inv(information[np.ix_(kept, kept)] * scale) * scale
    return covariance


def whitening(information: Array) -> Array:
    """Return the combinations, as columns, of the unaliased coefficients that have unit information."""
    kept = np.flatnonzero(~aliased(information))
    scale = np.diag(information)[kept] ** -0.5
    root = np.linalg.cholesky(information[np.ix_(kept, kept)] * np.outer(scale, scale))
    columns = np.zeros((len(information), len(kept)))
    columns[kept] = scale[:, None] * np.triu(np.linalg.inv(root.T))
    return columns
