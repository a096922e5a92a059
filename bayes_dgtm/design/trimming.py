"""How small a regime may be."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special

from bayes_dgtm.design.centring import on_link_scale
from bayes_dgtm.design.design import Design
from bayes_dgtm.design.predictors import Predictor
from bayes_dgtm.utils import Array

#: The usual share of the rows. By default a regime may be smaller only at an end of the ordering.
USUAL_TRIM = 0.15
_FEWEST_ROWS, _ROWS_PER_ROOT = 5, 0.44  # 10 rows of 500, and 140 of 100,000
_FOR_A_DISPERSION = 5  # rows more
_OUTLIER, _FEW = 4.0, 3  # standard deviations, and the most rows that count as strays
_LEVEL = 0.001  # of the test, at each size, that a regime differs without them


def share_of(trim: float, rows: int) -> int:
    """Return the fewest rows that make up a share."""
    return math.ceil(trim * rows - 1e-9)  # 0.15 × 100 is a little over 15


def min_rows(
    trim: float | None, rows: int, counts: Sequence[int], scales: Sequence[int] | None = None
) -> list[int]:
    """Return the fewest rows of regimes with so many coefficients, ``scales`` of them their own φ's."""
    least = [share_of(USUAL_TRIM if trim is None else trim, rows)] * len(counts)
    if trim is None:
        floor = max(_FEWEST_ROWS, math.ceil(_ROWS_PER_ROOT * math.sqrt(rows)))
        least = [
            min(usual, max(floor, count + 1 + _for_scales(own, count - own)))
            for usual, count, own in zip(least, counts, scales or [0] * len(counts), strict=True)
        ]
    return [max(own, count + 1) for own, count in zip(least, counts, strict=True)]


def _for_scales(scales: int, others: int) -> int:
    """Return the rows more for a dispersion, each of whose terms could single out those that the mean fits."""
    return scales and _FOR_A_DISPERSION + (scales - 1) * others


def with_wide_middle(least: Sequence[int], rows: int) -> list[int]:
    """Keep inner regimes large: a narrow one could be placed around any outlier."""
    usual = share_of(min(USUAL_TRIM, 0.5 / len(least)), rows)
    return [least[0], *(max(own, usual) for own in least[1:-1]), least[-1]]


def end_weights(design: Design, order: Array, least: Sequence[int], counts: Sequence[int]) -> Array:
    """Return the log prior weight of the lowest and the highest cut, by (ordering, end, position).

    A regime of m rows pays (log m) / 2 for each coefficient that it must learn, so the smallest
    would be the favourites wherever the data are silent. The weights even that out below the
    usual size. An end that stands out only through a few outliers gets no such regime, and nor
    does one whose outermost rows would leave their dispersion nothing to measure.
    """
    rows = len(design.y)
    usual, weights = share_of(USUAL_TRIM, rows), np.zeros((len(order), 2, rows + 1))
    telling = _telling_rows(design)
    for end, regime in enumerate((0, -1)):
        if not end or design.mean[regime].matrix is not design.mean[0].matrix:
            fit = _RoughFit(design, design.mean[regime])
        for own, ranked in zip(weights, order, strict=True):
            outer = ranked[::-1][:usual] if end else ranked[:usual]
            sound = not (fit.ruled_by_outliers(outer) or fit.is_exact(outer[: least[regime]]))
            sizes = telling[outer].cumsum() - telling[outer]
            own[end, :usual] = np.where(
                sound & (sizes >= least[regime]),
                0.5 * counts[regime] * np.log(np.maximum(np.arange(usual), 1) / usual),
                -math.inf,
            )
    weights[:, 1] = weights[:, 1, ::-1].copy()
    return weights


def _telling_rows(design: Design) -> Array:
    """Return which rows measure the mean and the dispersion: not censored ones, nor special zeros."""
    family = design.family
    has_atom = "zeros" in design.submodels or not family.support.discrete
    return (design.recording.sides(design.y) == 0) & ~(
        has_atom & (design.y == family.support.lower)
    )


class _RoughFit:
    """A least-squares fit to all rows, on the link's scale."""

    def __init__(self, design: Design, predictor: Predictor) -> None:
        target = on_link_scale(design) - (0.0 if predictor.offset is None else predictor.offset)
        columns = predictor.matrix[:, predictor.has_intercept :]
        self.basis = np.linalg.qr(columns - columns.mean(axis=0))[0]
        target = target / (np.abs(target).max() or 1.0)  # an inverse link can overflow its squares
        support, self.target = design.family.support, target
        self.continuous = not support.discrete and (support.lower < 0 or support.open)
        target = target - target.mean()
        self.residuals = target - self.basis @ (target @ self.basis)
        self.limit = _OUTLIER * self.residuals.std()

    def is_exact(self, rows: Array) -> bool:
        """Tell whether the terms reproduce these rows' response, as when it is constant."""
        columns = np.column_stack([np.ones(len(rows)), self.basis[rows]])
        misfit = self.target[rows] - columns @ np.linalg.lstsq(columns, self.target[rows])[0]
        return self.continuous and bool(np.abs(misfit).max() < 1e-7 * self.limit)

    def ruled_by_outliers(self, outer: Array) -> bool:
        """Tell whether the outermost rows hold outliers, and without a few of them look like the rest."""
        sizes = np.abs(self.residuals[outer])
        worst = np.argsort(-sizes)[: min(_FEW, np.count_nonzero(sizes > self.limit))]
        if not len(worst):
            return False
        sums = self.scores[np.delete(outer, worst)].cumsum(axis=0)
        statistics = (sums**2).sum(axis=1) / np.arange(1, len(sums) + 1)
        return bool((statistics[_FEWEST_ROWS:] < special.chdtri(sums.shape[1], _LEVEL)).all())

    @cached_property
    def scores(self) -> Array:
        """Bounded scores for a change of level, slopes or spread, with unit covariance."""
        centred = np.column_stack([self.residuals, self.basis])
        centred -= np.median(centred, axis=0)
        spread = 1.25 * np.abs(centred).mean(axis=0)
        residual, *terms = np.clip(centred, -2.5 * spread, 2.5 * spread).T
        scores = np.column_stack([residual, np.abs(residual), *(residual * term for term in terms)])
        return np.linalg.qr(scores - scores.mean(axis=0))[0] * math.sqrt(len(scores))
