"""The step method that lets `pymc.sample` move between delays and thresholds."""

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep

from bayes_dgtm.design.labels import COEFFICIENTS
from bayes_dgtm.inference.chain import constrain
from bayes_dgtm.kernels.moves import Block
from bayes_dgtm.priors.joint import JointPrior

#: Runs a chain, given its generator and its numbers of tuning and of kept draws.
type ChainRunner = Callable[[np.random.Generator, int, int], Iterator[Block]]

STATS = ("lp", "acceptance_rate", "jump_acceptance_rate")


class ThresholdStep(BlockedStep):
    """Sample all coefficients of a model from `DGTM.to_pymc`; get one from `DGTM.step`.

    The chain runs in compiled code on the coefficients and the split together, a block of draws
    at a time, and chooses its own starting point. PyMC receives the coefficients.
    """

    name = "threshold"
    default_tune_steps = 100
    stats_dtypes_shapes: dict = {name: (np.float64, []) for name in STATS}  # noqa: RUF012

    def __init__(
        self,
        vars: Any = None,
        *,
        runner: ChainRunner,
        prior: JointPrior,
        model: pm.Model,
        blocked: bool = True,
    ) -> None:
        self.vars, self.runner, self.prior = model.value_vars, runner, prior
        self.rng = np.random.default_rng()
        design = prior.centring.design
        self.positions = {
            model.rvs_to_values[model[name]].name: positions
            for submodel, (name, _) in COEFFICIENTS.items()
            if len(positions := design.positions(submodel))
        }
        if len(self.positions) != len(self.vars):
            raise ValueError(
                "This step samples only the model from to_pymc(marginalize=True), unchanged."
            )
        self.pending: Iterator = iter(())
        #: Draws that the current chain still owes; some remain after Ctrl-C.
        self.owed = 0

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Begin a chain."""
        if self.owed:  # PyMC would go on to the next chain
            raise KeyboardInterrupt
        super().setup_chain(rng, tune, draws)
        self.owed = tune + draws
        self.pending = self._points(self.runner(self.rng, tune, draws))

    def step(self, point: Any) -> Any:
        """Return the next draw and its statistics."""
        draw = next(self.pending)
        self.owed -= 1
        return draw

    def _points(self, blocks: Iterator[Block]) -> Iterator[tuple[dict, list[dict]]]:
        lower, upper, _ = self.prior.extents
        to_reported = self.prior.centring.to_reported.T
        for block in blocks:
            values = constrain(block.free, lower, upper) @ to_reported
            values = np.where(np.isfinite(lower) | np.isfinite(upper), block.free, values)
            columns = [np.ascontiguousarray(values[:, k]) for k in self.positions.values()]
            points = _labelled(self.positions, zip(*columns, strict=True))
            figures = block.log_density, block.hmc_acceptance, block.jump_acceptance
            stats = _labelled(STATS, np.transpose(figures).tolist())
            yield from zip(points, ([own] for own in stats), strict=True)


def _labelled(names: Iterable[str], rows: Iterable[Any]) -> Iterator[dict]:
    # This runs for every draw, and `map` spares it the interpreter.
    return map(dict, map(zip, repeat(names), rows))
