"""One Markov chain on the joint posterior of the coefficients and the split."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayes_dgtm.design.design import Design
from bayes_dgtm.errors import ModelError
from bayes_dgtm.families import REAL
from bayes_dgtm.inference.baseline import Baseline
from bayes_dgtm.inference.optimiser import Optimiser
from bayes_dgtm.inference.problem import build_mirrors, build_problem
from bayes_dgtm.inference.proposal import ExactFitError, build_proposal
from bayes_dgtm.kernels.moves import Block, Moves, advance
from bayes_dgtm.kernels.prior import unconstrain
from bayes_dgtm.kernels.state import Proposal, State, Target
from bayes_dgtm.kernels.structures import Mirrors, PriorArrays, Problem, Tracks
from bayes_dgtm.priors.joint import JointPrior
from bayes_dgtm.utils import Array

_BLOCK_WORK = 2_000_000  # rows × steps between returns to Python, for progress and Ctrl-C
_SELDOM = 16  # sweeps between moves that are hardly needed
# Rows. Short series have the least normal posteriors, and their moves cost less than PyMC's
# handling of a draw.
_SHORT = 300
_MAX_STEPS, _MAX_JUMPS, _SLICES = 12, 6, 2
_FAR_OUT = 4.5  # standard deviations; draws out here show a tail that the normal misses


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
        try:
            proposal = build_proposal(optimiser, effort)
        except ExactFitError:
            # Under heavy tails, the ties of rounded data are enough to make φ vanish in a calm regime.
            if design.family.support != REAL:
                raise
            floor = max(_log_rounding_variance(design.y), problem.zeta_floor)
            coarse = replace(optimiser, problem=problem._replace(zeta_floor=floor))
            proposal = build_proposal(coarse, effort, rounded=True)
        return cls(*target, proposal, effort)

    def run(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        """Yield ``tune`` draws, during which the moves adapt, and then ``draws`` more."""
        target = Target.of(self.problem, self.prior, self.tracks)
        bounded = np.isfinite([self.prior.lower, self.prior.upper]).any()
        moves = Moves(steps=4, slices=_SLICES if bounded else 0)
        state = self._starting_point(target, moves, rng)
        far_from_normal = self.effort > 1 or len(self.prior.addresses) > 0
        rows = self.tracks.order.shape[1]
        fewest = (3 if rows < _SHORT else 2 if rows < 2000 else 1) + far_from_normal
        rejections = 0.03 if rows < 500 else 0.07
        moves = moves._replace(
            steps=fewest + 1,
            jumps=2 if len(state.split) > 1 else 0,
            fine_share=0.12 if far_from_normal else 0.07,
            gibbs_every=4,
        )
        far_out, reflection = 0, 0.0
        for count in (tune // 4, tune // 4, tune - 2 * (tune // 4)):
            blocks = []
            for block in self._advance(target, moves, state, rng, count):
                blocks.append(block)
                yield block
            if count >= 10:
                seen = Block(*map(np.concatenate, zip(*blocks, strict=True)))
                far_out += int((seen.largest_z > _FAR_OUT).sum())
                reflection = max(reflection, seen.reflection_acceptance.max())
                moves = _retuned(moves, seen, fewest, rejections)._replace(
                    long_share=0.3 if far_from_normal or far_out > 1 else 0.0,
                    reflect_every=1 if far_from_normal or reflection > 1e-3 else _SELDOM,
                )
        sweeps = max(self.effort, 2 if rows < _SHORT else 1)
        yield from self._advance(target, moves._replace(sweeps=sweeps), state, rng, draws)

    def _advance(
        self, target: Target, moves: Moves, state: State, rng: np.random.Generator, count: int
    ) -> Iterator[Block]:
        steps = moves.sweeps * (moves.steps + moves.jumps)
        work = self.tracks.order.shape[1] * steps * (1 + 5 * moves.long_share)
        length = _SELDOM * max(1, int(_BLOCK_WORK / (work * _SELDOM)))
        trial = State.of(state.split, state.free)
        for done in range(0, count, length):
            draws = min(length, count - done)
            free, splits = np.tile(state.free, (draws, 1)), np.tile(state.split, (draws, 1))
            block = Block(free, splits, *np.zeros((len(Block._fields) - 2, draws)))
            advance(target, self.mirrors, self.proposal, moves, state, trial, rng, block)
            yield block

    def _starting_point(self, target: Target, moves: Moves, rng: np.random.Generator) -> State:
        """Start in the best box of a random track, so that R-hat can see chains that fail to meet."""
        proposal = self.proposal
        _, firsts = np.unique(proposal.track, return_index=True)
        for box in (rng.choice(firsts), 0):
            split = np.array([proposal.track[box], *proposal.anchor[box]])
            state = State.of(split, proposal.mode[box])
            (first,) = self._advance(target, moves, state, rng, 1)
            if np.isfinite(first.log_density[0]):
                return state
        raise ModelError(
            "No coefficients were found that both the priors and the link allow. Widen the priors' bounds."
        )


def _log_rounding_variance(y: Array) -> float:
    """Return that of a grid as fine as the typical row's step to the next value."""
    values, counts = np.unique(y, return_counts=True)
    return 2 * math.log(np.median(np.repeat(np.diff(values), counts[:-1]))) - math.log(12)


def _retuned(moves: Moves, seen: Block, fewest: int, rejections: float) -> Moves:
    """Adapt the moves to the acceptance rates of HMC and of the jumps."""
    hmc, jumps = seen.hmc_acceptance.mean(), seen.jump_acceptance.mean()
    # Rejections fall with the square of the number of steps.
    steps = round(moves.steps * math.sqrt(max(1 - hmc, 0.0) / rejections) + 0.2)
    # Enough jumps that most draws leave the split of the one before.
    tries = math.ceil(math.log(2 * rejections) / math.log(min(max(1 - jumps, 0.01), 0.99)))
    return moves._replace(
        steps=min(max(steps, moves.steps // 2, fewest), _MAX_STEPS),
        jumps=min(tries, _MAX_JUMPS) if moves.jumps else 0,
        gibbs_every=_SELDOM if jumps > 0.7 else 4 if jumps > 0.3 else 1,
    )


def constrain(free: Array, lower: Array, upper: Array) -> Array:
    """Return the coefficients that free values stand for."""
    if np.isinf([lower, upper]).all():
        return free
    with np.errstate(all="ignore"):
        between, step = lower + (upper - lower) * special.expit(free), np.exp(free)
        return np.select(
            [np.isfinite(lower + upper), lower > -np.inf, upper < np.inf],
            [between, lower + step, upper - step],
            free,
        )
