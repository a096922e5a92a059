"""The likelihood with the split summed out, for given linear predictors of each state."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.recording import Recording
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
    """A family, a link and the splits. Predictors are by (submodel, state, row)."""

    family: Family
    link: Link
    size: Array
    splits: Splits
    recording: Recording = Recording()  # noqa: RUF009 (it is immutable)

    def at(self, predictors: Array) -> Distribution:
        """Return the distribution of each row in each state."""
        return Distribution(self.family, self.link, self.size, predictors, self.recording)

    def with_gradient(self, y: Array, predictors: Array) -> tuple[float, Array]:
        """Return the log likelihood and its derivatives by the predictors."""
        terms, tracks = self.at(predictors).terms(y, GRADIENT), self.splits.tracks
        total, others = _leave_one_out(tracks, terms[0], scratch_space(tracks))
        with np.errstate(all="ignore"):
            probability = np.exp(others + terms[0] - total)
            return total, np.where(probability > 0, probability * terms[1:], 0.0)

    def pointwise(self, y: Array, predictors: Array) -> Array:
        """Return each row's log density given the other rows."""
        densities, tracks = self.at(predictors).log_density(y), self.splits.tracks
        total, others = _leave_one_out(tracks, densities, scratch_space(tracks))
        return total - logsumexp(others, axis=0)

    def draw_split(self, rng: np.random.Generator, y: Array, predictors: Array) -> Array:
        """Draw a split given the responses."""
        return draw_splits(self.splits, rng, self.at(predictors).log_density(y))[0]

    def draw(self, rng: np.random.Generator, split: Array, predictors: Array) -> Array:
        """Draw the responses at a split."""
        states = self.splits.row_states(split)
        return self.at(predictors)[states, np.arange(len(states))].draw(rng)


def draw_splits(
    splits: Splits, rng: np.random.Generator, densities: Array | None = None, draws: int = 1
) -> Array:
    """Draw splits given log densities by (state, row), or else from their prior."""
    if densities is None:
        densities = np.zeros((len(splits.rule.states), splits.tau.shape[1]))
    out, scratch = np.zeros((draws, splits.cuts + 1), int), scratch_space(splits.tracks)
    for split in out:
        draw_split(splits.tracks, densities, scratch, rng.random(len(split)), split)
    return out
