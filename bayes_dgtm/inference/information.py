"""The score and the expected information of all coefficients at one split."""

import numpy as np

from bayes_dgtm.design.layout import Design
from bayes_dgtm.design.likelihood import (
    Parameters,
    expected_information,
    linear_predictors,
    row_terms,
)
from bayes_dgtm.inference.problem import Centring
from bayes_dgtm.kernels.rows import GRADIENT
from bayes_dgtm.utils import Array

_ALIASED = 1e-10


def score_and_information(
    centring: Centring, coefficients: Array, split: Array, weighted: bool = True
) -> tuple[Array, Array]:
    """Return both for the centred coefficients, at given reported ones.

    Unweighted, the information shows what the terms themselves leave undetermined.
    """
    design, size = centring.design, len(coefficients)
    eta, zeta = predictors_at(design, coefficients, split)
    _, *scores = row_terms(design.family, design.link, design.y, design.size, eta, zeta, GRADIENT)
    weights = expected_information(design, eta, zeta) if weighted else np.ones((2, len(eta)))
    score, information = np.zeros(size), np.zeros((size, size))
    states = design.splits.row_states(split)
    for state, (m, d) in enumerate(design.splits.states):
        mean, dispersion, rows = (
            design.mean[m],
            design.dispersion[d],
            np.flatnonzero(states == state),
        )
        x = mean.matrix[rows] - centring.shifts(mean)
        z = np.column_stack([dispersion.matrix[rows], eta[rows]])[
            :, : len(dispersion.names)
        ] - centring.shifts(dispersion)
        slope = coefficients[dispersion.index[-1]] if dispersion.has_eta and weighted else 0.0
        jacobians = (
            (x, mean.index),
            (np.hstack([slope * x, z]), np.concatenate([mean.index, dispersion.index])),
        )
        for (jacobian, index), row_score, weight in zip(jacobians, scores, weights, strict=True):
            score[index] += row_score[rows] @ jacobian
            information[np.ix_(index, index)] += (jacobian.T * weight[rows]) @ jacobian
    return score, information


def predictors_at(design: Design, coefficients: Array, split: Array) -> tuple[Array, Array]:
    """Return each row's η and log φ."""
    eta, zeta = linear_predictors(
        design, Parameters.at_splits(design, coefficients[None], split[None])
    )
    return eta[0], zeta[0]


def precision_left(design: Design, coefficients: Array, split: Array) -> float:
    """Return the least share of a regime's 1/φ outside the rows that its mean could fit exactly.

    With eta, the mean can pass through as many rows as it has terms while λ shrinks their φ. The
    share is then tiny, and the maximum says nothing about the other rows.
    """
    if design.family.support.discrete or not any(p.has_eta for p in design.dispersion):
        return 1.0
    zeta, least = predictors_at(design, coefficients, split)[1], 1.0
    regimes = np.array(design.splits.states)[design.splits.row_states(split), 0]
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
