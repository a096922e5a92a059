"""One Markov chain on the joint posterior of the coefficients and the split."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_dgtm.design.layout import Design
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.baseline import Baseline
from bayes_dgtm.inference.optimiser import Optimiser
from bayes_dgtm.inference.problem import build_mirrors, build_problem
from bayes_dgtm.inference.proposal import build_proposal
from bayes_dgtm.kernels.moves import advance
from bayes_dgtm.kernels.prior import unconstrain
from bayes_dgtm.kernels.structures import Mirrors, Moves, PriorArrays, Problem, Proposal, Tracks
from bayes_dgtm.priors.joint import JointPrior
from bayes_dgtm.utils import Array

_BLOCK_WORK = 2_000_000  # rows × steps between returns to Python, for progress and Ctrl-C
_REDRAW_EVERY = 16
# Rows. Short series have the least normal posteriors, and their moves cost less than PyMC's
# handling of a draw.
_SHORT = 300
_MAX_STEPS, _MAX_JUMPS = 12, 6
_FAR_OUT = 4.5  # standard deviations; draws out here show a tail that the normal misses


class Block(NamedTuple):
    """Consecutive draws of a chain."""

    free: Array  # (draw, coefficient) centred, and on the unconstrained scale
    splits: Array
    stats: Array  # by draw, as `advance` returns them


@dataclass(frozen=True, eq=False)
class Sampler:
    """The posterior as the kernels see it, with a map of its modes.

    ``effort`` multiplies the moves between two kept draws.
    """

    problem: Problem
    prior: PriorArrays
    tracks: Tracks
    mirrors: Mirrors
    proposal: Proposal
    effort: int

    @classmethod
    def build(
        cls, design: Design, prior: JointPrior, baseline: Baseline, effort: int = 1
    ) -> "Sampler":
        """Scan the splits under the prior."""
        problem, arrays = build_problem(prior.centring, baseline.zeta_floor), prior.arrays()
        centred = prior.inside(prior.centring.to_centred @ baseline.coefficients)
        start = np.empty(len(centred))
        unconstrain(arrays, centred, start)
        target = problem, arrays, design.splits.tracks, build_mirrors(prior.centring)
        optimiser = Optimiser(*target, start, tolerance=0.02, barriers=(0.2, 0.03))
        return cls(*target, build_proposal(optimiser, effort), effort)

    def run(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        """Yield ``tune`` draws, during which the moves adapt, and then ``draws`` more."""
        free, split = self._starting_point(rng)
        awkward = self.effort > 1 or len(self.prior.addresses) > 0
        rows = self.tracks.order.shape[1]
        fewest = (3 if rows < _SHORT else 2 if rows < 2000 else 1) + awkward
        rejections = 0.03 if rows < 500 else 0.07
        moves = Moves(1, 2 * (len(split) > 1), fewest + 1, 0.12 if awkward else 0.07, 0.0, 4, 2)
        far_out, reflection = 0, 0.0
        for count in (tune // 4, tune // 4, tune - 2 * (tune // 4)):
            blocks = []
            for block in self._advance(rng, free, split, count, moves):
                blocks.append(block.stats)
                yield block
            if count >= 10:
                stats = np.concatenate(blocks)
                far_out += int((stats[:, 3] > _FAR_OUT).sum())
                moves = _retuned(moves, stats[:, 1].mean(), stats[:, 2].mean(), fewest, rejections)
                reflection = max(reflection, stats[:, 4].max())
                moves = moves._replace(
                    long_share=0.3 if awkward or far_out > 1 else 0.0,
                    reflect_every=1 if awkward or reflection > 1e-3 else _REDRAW_EVERY,
                )
        sweeps = max(self.effort, 2 if rows < _SHORT else 1)
        yield from self._advance(rng, free, split, draws, moves._replace(sweeps=sweeps))

    def _advance(
        self, rng: np.random.Generator, free: Array, split: Array, count: int, moves: Moves
    ) -> Iterator[Block]:
        work = (
            self.tracks.order.shape[1]
            * moves.sweeps
            * (moves.steps + moves.jumps)
            * (1 + 5 * moves.long_share)
        )
        length = _REDRAW_EVERY * max(1, int(_BLOCK_WORK / (work * _REDRAW_EVERY)))
        target = self.problem, self.prior, self.tracks, self.mirrors, self.proposal
        for done in range(0, count, length):
            yield Block(*advance(*target, rng, free, split, min(length, count - done), moves))

    def _starting_point(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Start in the best box of a random track, so that R-hat can see chains that fail to meet."""
        proposal = self.proposal
        _, firsts = np.unique(proposal.track, return_index=True)
        for box in (rng.choice(firsts), 0):
            free, split = (
                proposal.mode[box].copy(),
                np.array([proposal.track[box], *proposal.anchor[box]]),
            )
            (first,) = self._advance(rng, free, split, 1, Moves(1, 0, 4, 0.0, 0.0, 2, 2))
            if np.isfinite(first.stats[0, 0]):
                return free, split
        raise ModelError(
            "No coefficients were found that both the priors and the link allow. Widen the priors' bounds."
        )


def _retuned(moves: Moves, glides: float, jumps: float, fewest: int, rejections: float) -> Moves:
    """Adapt the moves to the acceptance rates of their glides and jumps."""
    # Rejections fall with the square of the number of steps.
    steps = round(moves.steps * math.sqrt(max(1 - glides, 0.0) / rejections) + 0.2)
    # Enough jumps that most draws leave the split of the one before.
    tries = math.ceil(math.log(2 * rejections) / math.log(min(max(1 - jumps, 0.01), 0.99)))
    return moves._replace(
        steps=min(max(steps, moves.steps // 2, fewest), _MAX_STEPS),
        jumps=min(tries, _MAX_JUMPS) if moves.jumps else 0,
        redraw_every=_REDRAW_EVERY if jumps > 0.7 else 4 if jumps > 0.3 else 1,
    )


def constrain(free: Array, lower: Array, upper: Array) -> Array:
    """Return the coefficients that free values stand for."""
    with np.errstate(all="ignore"):
        between, step = lower + (upper - lower) * special.expit(free), np.exp(free)
        return np.select(
            [np.isfinite(lower + upper), lower > -np.inf, upper < np.inf],
            [between, lower + step, upper - step],
            free,
        )
