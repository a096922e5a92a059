"""Covariances of maximum-likelihood estimates that hold when the family's noise is not the data's."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_dgtm.inference.information import RowScores, whitening
from bayes_dgtm.utils import Array

#: The ways of estimating a covariance; see `MLFit.coefficients`.
ERRORS = ("robust", "hc3", "hac", "hc0", "model")
_FALSE_ALARMS = 0.01  # the share of uncorrelated series that are taken for autocorrelated
_MOST_PERSISTENT = 0.97  # Andrews and Monahan's (1992) limit
_FITTED_EXACTLY, _FEW_ROWS = 1e-6, 50
_FLAT = 1e-3  # observed over expected information; far from 1 only on a boundary


class Sandwich(NamedTuple):
    """A covariance, the degrees of freedom of each variance, and which of `ERRORS` it is."""

    covariance: Array
    df: Array
    errors: str


def sandwich(rows: RowScores, information: Array, steps: Array, errors: str) -> Sandwich:
    """Return the reported coefficients' covariance, given the centred ones' expected information.

    It sums each row's influence on the estimates: its score over the observed information. Except
    in White's (1980) "hc0", the score is first corrected for the row's leverage, as in MacKinnon
    and White's (1985) HC3. The degrees of freedom count the rows that carry a variance, in the
    spirit of Bell and McCaffrey (2002).
    """
    (count, submodels), size, whiten = rows.scores.shape, len(information), whitening(information)
    ratios, axes = np.linalg.eigh(np.nan_to_num(whiten.T @ rows.observed_information() @ whiten))
    reported = rows.centring.to_reported @ whiten
    bread = (
        axes / np.where((ratios > _FLAT) & (ratios < _FLAT**-2), ratios, 1.0) @ axes.T @ reported.T
    )
    influence, unseen = np.empty((count, size)), np.zeros((size, size))
    moments, variances = np.zeros((2, size)), (reported**2).sum(axis=1)
    bias, discrete = np.zeros(size), rows.given.family.support.discrete
    for block, jacobian in rows.blocks():
        white, scores, weights = (
            np.tensordot(jacobian, whiten, 1),
            rows.scores[block],
            rows.weights[block],
        )
        pull = np.tensordot(white, reported.T, 1)
        weighted = weights @ pull
        if errors != "hc0":
            left = np.eye(submodels) - weights @ (white @ white.swapaxes(1, 2))
            # A row that a coefficient fits exactly shows no noise, so the model's stands in for it.
            # So it does in part for a few counts, which can be equal by chance.
            exact = ~(np.linalg.det(left) > _FITTED_EXACTLY)
            share = np.where(exact, 1.0, discrete * (1 - left[:, 0, 0]) ** 2)[:, None, None]
            unseen += np.tensordot(pull * share, weighted, ([0, 1], [0, 1]))
            # The mean takes its leverage out of each squared residual, and so lowers log φ.
            bias += ((1 - left[:, 0, 0]) * weights[:, 1, 1]) @ pull[:, 1]
            left[exact] = np.eye(submodels)
            scores = np.linalg.solve(left, scores[..., None])[..., 0]
        influence[block] = np.einsum("ra,rak->rk", scores, white) @ bread
        shares = np.einsum("rak,rak->rk", pull, weighted) / variances.clip(np.finfo(float).tiny)
        moments += shares.sum(axis=0), (shares**2).sum(axis=0)
    df = np.maximum(moments[0] ** 2 / np.maximum(moments[1], np.finfo(float).tiny), 1.0)
    if errors != "hc0":
        # A few squared residuals often agree by chance, so their spread is at least the model's.
        own = rows.centring.design.positions("dispersion")
        short = variances - (influence**2).sum(axis=0) - np.diag(unseen)
        unseen[own, own] += (bias**2 + np.maximum(short, 0) * (df < _FEW_ROWS))[own]
    if errors == "robust":
        errors = "hac" if _autocorrelated(influence, steps) else "hc3"
    if errors != "hac":
        return Sandwich(
            influence.T @ influence + unseen, np.where(errors == "hc0", np.inf, df), errors
        )
    covariance, span = _long_run(influence, steps)
    return Sandwich(covariance + unseen, np.maximum(np.minimum(df, count / span), 1.0), errors)


def _earlier(values: Array, steps: Array) -> Array:
    """Return each row's values one step before, with zeros after a gap."""
    return np.roll(values, 1, axis=0) * (np.diff(steps, prepend=steps[0]) == 1)[:, None]


def _autocorrelated(influence: Array, steps: Array) -> bool:
    """Return whether any column is correlated with its last value, whatever its variance does."""
    products = influence * _earlier(influence, steps)
    limit = -special.ndtri(_FALSE_ALARMS / influence.shape[1])
    return bool((products.sum(axis=0) > limit * np.linalg.norm(products, axis=0)).any())


def _persistence(values: Array, steps: Array) -> Array:
    before = _earlier(values, steps)
    slope = (values * before).sum(axis=0) / np.maximum(
        (before**2).sum(axis=0), np.finfo(float).tiny
    )
    return slope.clip(-_MOST_PERSISTENT, _MOST_PERSISTENT)


def _long_run(influence: Array, steps: Array) -> tuple[Array, Array]:
    """Return the covariance of the columns' sums, and how many rows count as one in each.

    It is Newey and West's (1987), after each column is whitened by an AR(1) as in Andrews and
    Monahan (1992). The bandwidth is Andrews's (1991), but at least Newey and West's (1994) first.
    """
    count, used, steps = len(steps), steps, np.union1d(steps, steps + 1)
    filled = np.zeros((len(steps), influence.shape[1]))  # a missing row has no influence
    filled[steps.searchsorted(used)] = influence
    slope = _persistence(filled, steps)
    white = (filled - slope * _earlier(filled, steps)) / (1 - slope)
    left = np.abs(_persistence(white, steps)).max()
    width = 1.1447 * (count * (2 * left / (1 - left**2)) ** 2) ** (1 / 3)
    width = math.ceil(max(width, 4 * (count / 100) ** (2 / 9)))
    # Bartlett's weights are the overlaps of moving windows, whose sums change only at these steps.
    edges = np.union1d(steps, steps + width)
    totals = np.vstack([np.zeros(white.shape[1]), white.cumsum(axis=0)])
    sums = totals[steps.searchsorted(edges[:-1], "right")]
    sums -= totals[steps.searchsorted(edges[:-1] - width, "right")]
    span = 2 * width / 3 + 2 * (1 + slope) / (1 - slope)
    return (sums.T * np.diff(edges)) @ sums / width, span


def likelihood_ratio_scales(rows: RowScores, split: Array, steps: Array) -> Array:
    """Return by how much the data's noise inflates each threshold's likelihood ratio, from 1 up.

    That is Hansen's (2000) η², for any family: among the rows near the threshold, the variance of
    the score along the change of regime, over what the model expects.
    """
    design, coefficients = rows.centring.design, rows.coefficients
    splits, count, scales = design.splits, len(design.y), []
    order, reach = splits.tracks.order[splits.tracks.ordering[split[0]]], count**0.8
    for segment, cut in enumerate(split[1:]):
        positions = np.arange(max(cut - int(reach), 0), min(cut + int(reach), count))
        positions = positions[np.argsort(order[positions])]  # in order of time
        near, kernel = order[positions], 1 - ((positions + 0.5 - cut) / reach) ** 2
        sides = []
        for state in splits.tracks.states[split[0], segment : segment + 2]:
            mean, *others = design.states[state]
            eta = mean.evaluate(coefficients, None, near)
            sides.append([eta, *(p.evaluate(coefficients, eta, near) for p in others)])
        change = np.subtract(sides[0], sides[1]).T
        along = (np.sqrt(kernel) * (change * rows.scores[near]).sum(axis=1))[:, None]
        found = (along**2).sum()
        if _autocorrelated(along, steps[near]):  # as around a break in time
            found = _long_run(along, steps[near])[0].item()
        expected = np.einsum("r,ra,rab,rb->", kernel, change, rows.weights[near], change)
        scales.append(found / expected if found > expected > 0 else 1.0)
    return splits.by_threshold(split[0], np.array(scales))
