"""The step methods that let `pymc.sample` move between delays and thresholds."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import DictToArrayBijection, RaveledVars
from pymc.step_methods.compound import BlockedStep
from pymc.step_methods.hmc.quadpotential import QuadPotentialFullAdapt
from pytensor.graph.basic import Constant, equal_computations

from bayes_dgtm.design.labels import RESPONSE, variables
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.baseline import Baseline, fit_baseline
from bayes_dgtm.inference.chain import Sampler, constrain
from bayes_dgtm.inference.mixture import Mixture
from bayes_dgtm.inference.proposal import distinct_boxes
from bayes_dgtm.kernels.moves import Block
from bayes_dgtm.priors.joint import JointPrior
from bayes_dgtm.utils import Array

#: Runs a chain, given its generator and its numbers of tuning and of kept draws.
type ChainRunner = Callable[[np.random.Generator, int, int], Iterator[Block]]

# PyMC's `lp` would be the density with the split summed out, which the chain never computes.
STATS = ("joint_lp", "acceptance_rate", "jump_acceptance_rate")
_MAX_DENSE = 50  # coordinates; with more, tuning has too few draws for a dense mass matrix


def step_for(
    model: pm.Model, original: pm.Model, prior: JointPrior, baseline: Baseline
) -> BlockedStep:
    """Return the step that samples a model, which is ``original`` or was made from it."""
    own = [
        rv.name
        for rv in getattr(model, "basic_RVs", ())
        if getattr(rv.owner.op, "origin", None) is prior
    ]
    if not own or not all(name in original.named_vars for name in own):
        raise ModelError(
            "step() takes a model from this DGTM's own to_pymc(), edited or not, with the delay "
            "and thresholds summed out."
        )
    if len(own) == len(model.basic_RVs) == len(original.basic_RVs) and _same(model, original):
        return ThresholdStep(runner=partial(_run_chain, prior, baseline), prior=prior, model=model)
    if RESPONSE in own and model[RESPONSE] in model.observed_RVs:
        y = np.asarray(model.rvs_to_values[model[RESPONSE]].eval(), float)
        design = replace(prior.centring.design, y=y)
        prior = replace(prior, centring=replace(prior.centring, design=design))
        baseline = fit_baseline(design)
    return JumpingNUTS(prior=prior, baseline=baseline, model=model)


def _same(model: pm.Model, original: pm.Model) -> bool:
    """Whether a model with just the original's variables also has its data, scales and graph."""
    free, y = [model[rv.name] for rv in original.free_RVs], model[RESPONSE]
    data, expected = model.rvs_to_values[y], original[RESPONSE]
    # PyTensor would compare a bare variable by its definition, and not by the pairing given.
    ours, theirs = ([x.copy() for x in rv.owner.inputs[1:]] for rv in (y, expected))
    return (
        not model.potentials
        and {v.name for v in model.value_vars} == {v.name for v in original.value_vars}
        and all(
            type(model.rvs_to_transforms[model[rv.name]]) is type(transform)
            for rv, transform in original.rvs_to_transforms.items()
        )
        and isinstance(data, Constant)
        and np.array_equal(data.data, original.rvs_to_values[expected].data)
        and equal_computations(ours, theirs, free, original.free_RVs)
    )


def _run_chain(prior: JointPrior, baseline: Baseline, *arguments: Any) -> Iterator[Block]:
    # A sampler holds addresses of compiled code, so each process must build its own.
    return Sampler.build(prior.centring.design, prior, baseline).run(*arguments)


def _values(model: pm.Model, prior: JointPrior, free: Array) -> dict[str, Array]:
    """Turn rows of the kernels' coefficients into values of the model's variables, in its order."""
    lower, upper, _ = prior.extents
    reported = constrain(free, lower, upper) @ prior.centring.to_reported.T
    values = np.where(np.isfinite(lower) | np.isfinite(upper), free, reported)
    positions = {name: own for name, _, own in variables(prior.centring.design)}
    return {
        model.rvs_to_values[rv].name: np.ascontiguousarray(
            (values if model.rvs_to_transforms[rv] else reported)[:, positions[rv.name]]
        )
        for rv in model.free_RVs
        if rv.name in positions and getattr(rv.owner.op, "origin", None)
    }


class JumpingNUTS(pm.NUTS):
    """Sample the continuous variables of an edited model, by PyMC's own density alone.

    Each NUTS step follows jumps between the modes of that density, which are sought from the scan's.
    """

    stats_dtypes_shapes = pm.NUTS.stats_dtypes_shapes | {"jump_acceptance_rate": (np.float64, [])}

    def __init__(
        self, vars: Any = None, *, prior: JointPrior, baseline: Baseline, model: pm.Model, **_: Any
    ) -> None:
        point = model.initial_point(0)
        self.density = model.logp_dlogp_function(
            initial_point=point, ravel_inputs=True, dtype="float64", casting="safe"
        )
        point = {v.name: point[v.name] for v in model.continuous_value_vars}
        proposal, starts = Sampler.build(prior.centring.design, prior, baseline).proposal, []
        for box in distinct_boxes(proposal):
            # The mode, and a step from it along each column of the root.
            free = np.vstack([proposal.mode[box], proposal.mode[box] + proposal.root[box].T])
            values = _values(model, prior, free)
            rows = np.hstack(
                [values.get(name, np.tile(x.ravel(), (len(free), 1))) for name, x in point.items()]
            )
            steps = rows[1:] - rows[0]
            steps = np.vstack([steps, np.diag(~steps.any(axis=0))])  # unit steps for the others
            starts.append((rows[0], np.linalg.qr(steps, mode="r").T))
        starts.append((DictToArrayBijection.map(point).data, starts[0][1]))
        self.mixture = mixture = Mixture(self.density, starts)
        best, potential = mixture.weights.argmax(), None
        mode, root = mixture.modes[best], mixture.roots[best]
        if len(mode) <= _MAX_DENSE:  # uncentred terms make the coefficients strongly correlated
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "QuadPotentialFullAdapt is an experimental")
                potential = QuadPotentialFullAdapt(
                    len(mode), mode, root @ root.T, 10, dtype="float64"
                )
        super().__init__(model=model, potential=potential, logp_dlogp_func=self.density)

    def astep(self, q0: RaveledVars) -> Any:
        """Return the next draw and its statistics."""
        x, acceptance = self.mixture.move(self.density, q0.data, self.rng)
        q, (stats,) = super().astep(q0._replace(data=x))
        return q, [stats | {"jump_acceptance_rate": acceptance}]


class ThresholdStep(BlockedStep):
    """Sample an unchanged model from `DGTM.to_pymc`, without compiling its density.

    The chain runs in compiled code on the coefficients and the split together, a block of draws
    at a time, and chooses its own starting point. PyMC receives the coefficients.
    """

    name = "threshold"
    default_tune_steps = 100
    stats_dtypes_shapes: dict = {name: (np.float64, []) for name in STATS}  # noqa: RUF012

    def __init__(
        self, vars: Any = None, *, runner: ChainRunner, prior: JointPrior, model: pm.Model, **_: Any
    ) -> None:
        self.vars, self.runner, self.prior, self.model = model.value_vars, runner, prior, model
        self.rng = np.random.default_rng()
        self.pending: Iterator = iter(())
        #: Draws that the current chain still owes; some remain after Ctrl-C.
        self.owed = 0

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Begin a chain."""
        super().setup_chain(rng, tune, draws)
        self.pending = self._points(self.runner(self.rng, tune, draws))
        self.owed = tune + draws

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"pending": iter(())}  # a running chain cannot be pickled

    def step(self, point: Any) -> Any:
        """Return the next draw and its statistics."""
        draw = next(self.pending)
        self.owed -= 1
        return draw

    def _points(self, blocks: Iterator[Block]) -> Iterator[tuple[dict, list[dict]]]:
        for block in blocks:
            values = _values(self.model, self.prior, block.free)
            points = _labelled(values, zip(*values.values(), strict=True))
            figures = block.log_density, block.hmc_acceptance, block.jump_acceptance
            stats = _labelled(STATS, np.transpose(figures).tolist())
            yield from zip(points, ([own] for own in stats), strict=True)


def _labelled(names: Iterable[str], rows: Iterable[Any]) -> Iterator[dict]:
    # This runs for every draw, and `map` spares it the interpreter.
    return map(dict, map(zip, repeat(names), rows))
