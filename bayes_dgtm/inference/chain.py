"""One Markov chain on the joint posterior of the coefficients and the split."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_dgtm.design import Design
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.baseline import Baseline
from bayes_dgtm.inference.problem import build_problem
from bayes_dgtm.inference.proposal import build_proposal
from bayes_dgtm.inference.scan import Scanner
from bayes_dgtm.kernels.moves import advance
from bayes_dgtm.kernels.structures import Array, PriorArrays, Problem, Proposal, Tracks
from bayes_dgtm.priors.joint import JointPrior

_BLOCK_WORK = 2_000_000  # rows × steps between returns to Python, for progress and Ctrl-C
_REDRAW_EVERY = 16
_MAX_STEPS, _MAX_JUMPS = 16, 6


class Block(NamedTuple):
    """Consecutive draws of a chain."""

    free: Array  # (draw, coefficient) centred, and on the unconstrained scale
    splits: Array
    stats: Array  # (draw, 3) as `advance` returns them


@dataclass(frozen=True, eq=False)
class Sampler:
    """The posterior as the kernels see it, with a map of its modes.

    ``effort`` multiplies the moves between two kept draws.
    """

    problem: Problem
    prior: PriorArrays
    tracks: Tracks
    proposal: Proposal
    effort: int

    @classmethod
    def build(
        cls, design: Design, prior: JointPrior, baseline: Baseline, effort: int = 1
    ) -> "Sampler":
        """Scan the splits under the prior."""
        problem, arrays = build_problem(prior.centring, baseline.zeta_floor), prior.arrays()
        centred = prior.inside(prior.centring.to_centred @ baseline.coefficients)
        start = unconstrain(centred, arrays.lower, arrays.upper)
        tracks = design.splits.tracks
        proposal = build_proposal(Scanner(problem, arrays, tracks, start, 0.02), effort)
        return cls(problem, arrays, tracks, proposal, effort)

    def run(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        """Yield ``tune`` draws, during which the moves adapt, and then ``draws`` more."""
        free, split = self._starting_point(rng)
        movable = len(split) > 1
        rows, awkward = self.tracks.order.shape[1], self.effort > 1 or len(self.prior.addresses) > 0
        # Short series have the least normal posteriors, and their steps cost next to nothing.
        fewest = (3 if rows < 300 else 2 if rows < 2000 else 1) * (2 if awkward else 1)
        rejections, fine_share = (0.03 if rows < 500 else 0.07), (0.2 if awkward else 0.07)
        steps, jumps, redraw_every, sweeps = fewest + 1, 2 * movable, 4, 1

        def blocks(count: int) -> Iterator[Block]:
            work = rows * sweeps * (steps + jumps)
            length = _REDRAW_EVERY * max(1, _BLOCK_WORK // (work * _REDRAW_EVERY))
            for done in range(0, count, length):
                yield Block(*advance(
                    self.problem, self.prior, self.tracks, self.proposal, rng, free, split,
                    min(length, count - done), sweeps, jumps, steps, fine_share, redraw_every,
                ))  # fmt: skip

        for count in (tune // 4, tune // 4, tune - 2 * (tune // 4)):
            rates = np.zeros(2)
            for block in blocks(count):
                rates += block.stats[:, 1:].sum(axis=0) / count
                yield block
            if count >= 10:
                # Rejections fall with the square of the number of steps.
                wanted = round(steps * math.sqrt(max(1 - rates[0], 0.0) / rejections) + 0.2)
                steps = int(np.clip(wanted, max(steps // 2, fewest), _MAX_STEPS))
                # Enough jumps that most draws leave the split of the one before.
                stays = np.clip(1 - rates[1], 0.01, 0.99)
                jumps = (
                    min(math.ceil(math.log(2 * rejections) / math.log(stays)), _MAX_JUMPS) * movable
                )
                redraw_every = _REDRAW_EVERY if rates[1] > 0.7 else 4 if rates[1] > 0.3 else 1
        sweeps = self.effort
        yield from blocks(draws)

    def _starting_point(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Start in the best box of a random track, so that R-hat can see chains that fail to meet."""
        proposal = self.proposal
        _, firsts = np.unique(proposal.track, return_index=True)
        for box in (rng.choice(firsts), 0):
            free, split = (
                proposal.mode[box].copy(),
                np.array([proposal.track[box], *proposal.anchor[box]]),
            )
            *_, stats = advance(
                self.problem,
                self.prior,
                self.tracks,
                proposal,
                rng,
                free,
                split,
                1,
                1,
                0,
                4,
                0.0,
                2,
            )
            if np.isfinite(stats[0, 0]):
                return free, split
        raise ModelError(
            "No coefficients were found that both the priors and the link allow. Widen the priors' bounds."
        )


def unconstrain(values: Array, lower: Array, upper: Array) -> Array:
    """Return the free values that stand for coefficients between their priors' limits."""
    with np.errstate(all="ignore"):
        above, below = np.log(values - lower), np.log(upper - values)
        return np.select(
            [np.isfinite(lower + upper), lower > -np.inf, upper < np.inf],
            [above - below, above, below],
            values,
        )


def constrain(free: Array, lower: Array, upper: Array) -> Array:
    """Invert `unconstrain`."""
    with np.errstate(all="ignore"):
        between, step = lower + (upper - lower) * special.expit(free), np.exp(free)
        return np.select(
            [np.isfinite(lower + upper), lower > -np.inf, upper < np.inf],
            [between, lower + step, upper - step],
            free,
        )
