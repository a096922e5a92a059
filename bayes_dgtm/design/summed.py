"""The likelihood with the split summed out, for given linear predictors of each state."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bayes_dgtm.design.likelihood import draw_responses, row_terms
from bayes_dgtm.design.splits import Splits
from bayes_dgtm.families import Family
from bayes_dgtm.families.links import Link
from bayes_dgtm.kernels.rows import GRADIENT
from bayes_dgtm.kernels.sums import draw_split, leave_one_out, scratch_space
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import interruptible

_leave_one_out = interruptible(leave_one_out)


@dataclass(frozen=True, eq=False)
class SummedLikelihood:
    """A family, a link and the splits. Predictors ``eta`` and ``zeta`` are by (state, row)."""

    family: Family
    link: Link
    size: Array
    splits: Splits

    def densities(self, y: Array, eta: Array, zeta: Array) -> Array:
        """Return each row's log density."""
        return row_terms(self.family, self.link, y, self.size, eta, zeta)[0]

    def with_gradient(self, y: Array, eta: Array, zeta: Array) -> tuple[float, Array, Array]:
        """Return the log likelihood and its derivatives by both predictors."""
        terms = row_terms(self.family, self.link, y, self.size, eta, zeta, GRADIENT)
        total, others = _leave_one_out(
            self.splits.tracks, terms[0], scratch_space(self.splits.tracks)
        )
        with np.errstate(all="ignore"):
            probability = np.exp(others + terms[0] - total)
            by_eta, by_zeta = np.where(probability > 0, probability * terms[1:], 0.0)
        return total, by_eta, by_zeta

    def pointwise(self, y: Array, eta: Array, zeta: Array) -> Array:
        """Return each row's log density given the other rows."""
        tracks = self.splits.tracks
        total, others = _leave_one_out(tracks, self.densities(y, eta, zeta), scratch_space(tracks))
        return total - logsumexp(others, axis=0)

    def draw(self, rng: np.random.Generator, split: Array, eta: Array, zeta: Array) -> Array:
        """Draw the responses at a split."""
        states, rows = self.splits.row_states(split), np.arange(eta.shape[1])
        return draw_responses(
            self.family, self.link, self.size, eta[states, rows], zeta[states, rows], rng
        )[0]


def draw_splits(
    splits: Splits, rng: np.random.Generator, densities: Array | None = None, draws: int = 1
) -> Array:
    """Draw splits given log densities by (state, row), or else from their prior."""
    if densities is None:
        densities = np.zeros((len(splits.states), splits.tau.shape[1]))
    out, scratch = np.zeros((draws, splits.cuts + 1), int), scratch_space(splits.tracks)
    for split in out:
        draw_split(splits.tracks, densities, scratch, rng.random(len(split)), split)
    return out
