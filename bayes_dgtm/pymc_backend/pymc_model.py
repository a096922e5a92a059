"""The PyMC model of a design."""

import math
from functools import partial
from traceback import walk_stack
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, Transform

from bayes_dgtm.design.design import Design
from bayes_dgtm.design.labels import RESPONSE, coordinates, plain_times, variables
from bayes_dgtm.design.predictors import in_regimes
from bayes_dgtm.design.splits import Splits
from bayes_dgtm.design.summed import SummedLikelihood, draw_splits
from bayes_dgtm.inference.model import Model
from bayes_dgtm.kernels.rows import GRADIENT
from bayes_dgtm.priors.joint import JointPrior
from bayes_dgtm.pymc_backend.ops import Density, Rules, Variable, observe, variable
from bayes_dgtm.utils import Array

_WRONG_ROUTE = (
    "With the delay and threshold summed out, a posterior predictive draw would take them from "
    "their prior. Use fit.to_arviz(), or model.to_pymc(marginalize=False), or in your own model "
    "dg.posterior_predictive()."
)


def build_model(source: Model, marginalize: bool = True) -> pm.Model:
    """Return the model, with the split summed out or as variables of its own."""
    design, prior = source.design, source.prior
    model = pm.Model(coords=coordinates(design) | {"time": plain_times(source.time)}, model=None)
    start, parts = prior.inside(source.baseline.coefficients), []
    for name, dim, positions in variables(design):
        lower, upper, _ = prior.extents[:, positions]
        transform = _Bounds(lower, upper) if np.isfinite([lower, upper]).any() else None
        density = Density(partial(_prior_density, prior, positions), 1)
        draw = partial(_draw_prior, prior, positions)
        rules = Rules(draw, partial(_of_value, density), start[positions])
        rv = variable("Prior", rules)
        parts.append(model.register_rv(rv, name, dims=(dim,), default_transform=transform))
    coefficients = pt.concatenate(parts)
    likelihood = SummedLikelihood(
        design.family, design.link, design.size, design.splits, design.recording
    )
    if marginalize and design.splits.cuts:
        rules = summed_rules(_FromCoefficients(design, likelihood), design.y)
        observed = variable("SummedThreshold", rules, coefficients)
    else:
        rules = Rules(
            partial(_draw_rows, likelihood), partial(_row_densities, likelihood), design.y
        )
        predictors = _chosen_predictors(model, design, coefficients)
        observed = variable(type(design.family).__name__, rules, *predictors)
    observe(model, observed, RESPONSE, design.y, "time")
    for rv in model.basic_RVs:
        if isinstance(rv.owner.op, Variable):
            rv.owner.op.origin = prior
    return model


class FromPredictors:
    """The summed-out likelihood of a variable whose parameter is the predictors."""

    def __init__(self, likelihood: SummedLikelihood) -> None:
        self.likelihood = likelihood

    def predictors(self, stack: Any, parameter: Any) -> Any:
        """Return them by (submodel, state, row), from an array or from a tensor."""
        return parameter

    def draw(self, rng: np.random.Generator, parameter: Array) -> Array:
        """Draw a split from its prior, and then the responses."""
        split = draw_splits(self.likelihood.splits, rng)[0]
        return self.likelihood.draw(rng, split, self.predictors(np.array, parameter))

    def __call__(self, y: Any, parameter: Any) -> Any:
        """Return the log density as a graph."""
        inputs = y, self.predictors(pt.stack, parameter)
        # PyMC has no hook for this. That function wants each row's density given the others, and
        # those do not sum to the joint density that everything else needs.
        if any(f.f_code is pm.compute_log_likelihood.__code__ for f, _ in walk_stack(None)):
            return Density(self._pointwise, 0, elementwise=True)(*inputs)
        return Density(self.likelihood.with_gradient, 1)(*inputs)[0]

    def _pointwise(self, y: Array, predictors: Array) -> list[Array]:
        return [self.likelihood.pointwise(y, predictors)]


class _FromCoefficients(FromPredictors):
    """Builds the predictors' graph only on demand, because our own sampler never needs it."""

    def __init__(self, design: Design, likelihood: SummedLikelihood) -> None:
        super().__init__(likelihood)
        self.design = design

    def predictors(self, stack: Any, parameter: Any) -> Any:
        by_state = []
        for mean, *others in self.design.states:
            eta = mean.evaluate(parameter)
            by_state.append(stack([eta, *(own.evaluate(parameter, eta) for own in others)]))
        return stack(by_state).swapaxes(0, 1)


def summed_rules(source: FromPredictors, y: Array) -> Rules:
    """Return the rules of the observed variable in which the split is summed out."""
    return Rules(source.draw, source, y, prior_only=_WRONG_ROUTE)


class _Bounds(Transform):
    """PyMC's interval transform, on only those entries of a vector that have limits."""

    name, ndim_supp = "interval", 1

    def __init__(self, lower: Array, upper: Array) -> None:
        self.parts = [
            (np.flatnonzero((lower == low) & (upper == high)), Interval(low, high))
            for low, high in sorted(set(zip(lower, upper, strict=True)) - {(-math.inf, math.inf)})
        ]

    def forward(self, value: Any, *_: Any) -> Any:
        for positions, interval in self.parts:
            value = value[..., positions].set(interval.forward(value[..., positions]))
        return value

    def backward(self, value: Any, *_: Any) -> Any:
        for positions, interval in self.parts:
            value = value[..., positions].set(interval.backward(value[..., positions]))
        return value

    def log_jac_det(self, value: Any, *_: Any) -> Any:
        return sum(
            interval.log_jac_det(value[..., positions]).sum(-1)
            for positions, interval in self.parts
        )


def _draw_prior(prior: JointPrior, positions: Array, rng: np.random.Generator) -> Array:
    return prior.draw(rng, 1)[0, positions]


def _prior_density(
    prior: JointPrior, positions: Array, _: Array, value: Array
) -> tuple[float, Array]:
    coefficients = prior.extents[2:].copy()
    coefficients[:, positions] = value
    densities, gradient = prior.log_densities(coefficients)
    return densities[0, positions].sum(), gradient[0, positions]


def _of_value(density: Density, value: Any) -> Any:
    """Return the density with its derivative by the value, which it takes as its parameter."""
    return density(0.0, value)[0]


def _first_output(density: Density, *inputs: Any) -> Any:
    return density.make_node(*inputs).outputs[0]


def _row_densities(likelihood: SummedLikelihood, y: Any, *predictors: Any) -> Any:
    terms = partial(_row_terms, likelihood)
    return Density(terms, len(predictors), elementwise=True)(y, *predictors)[0]


def _row_terms(likelihood: SummedLikelihood, y: Array, *predictors: Array) -> Array:
    return likelihood.at(np.array(predictors)).terms(y, GRADIENT)


def _draw_rows(likelihood: SummedLikelihood, rng: np.random.Generator, *predictors: Array) -> Array:
    return likelihood.at(np.array(predictors)).draw(rng)


def _chosen_predictors(model: pm.Model, design: Design, coefficients: Any) -> list:
    """Add the delay and the thresholds to the model, and return each row's predictors."""
    splits, tau, thresholds = design.splits, design.splits.tau[0], np.zeros(0)
    if splits.cuts:
        with model:
            delay = pm.Categorical("delay", np.bincount(splits.delays, splits.ordering_prior()))
        likeliest, several = splits.delays[splits.ordering_prior().argmax()], splits.cuts > 1
        start = _draw_thresholds(splits, np.random.default_rng(0), likeliest)
        density = partial(_first_output, Density(partial(_threshold_density, splits), 0))
        rules = Rules(
            partial(_draw_thresholds, splits), density, start if several else start.squeeze()
        )
        drawn = variable("Threshold", rules, delay)
        thresholds = pt.atleast_1d(
            model.register_rv(drawn, "threshold", dims=("cut",) if several else None)
        )
        tau = pt.constant(splits.tau)[pt.searchsorted(splits.delays, delay) % len(splits.delays)]
    return in_regimes(
        design.submodels,
        lambda name: design.rule.regime(name, tau, thresholds),
        lambda predictor, eta: predictor.evaluate(coefficients, eta),
        pt.where,
    )


def _draw_thresholds(splits: Splits, rng: np.random.Generator, delay: Array) -> Array:
    given = splits.given(splits.rule.find({"delay": np.ravel(delay)})[0])
    return splits.thresholds(draw_splits(given, rng)[0], rng)


def _threshold_density(splits: Splits, thresholds: Array, delay: Array) -> list[float]:
    """Spread each split's prior probability, given the delay, evenly over its gaps."""
    if delay not in splits.delays:
        return [-math.inf]
    ordering = splits.rule.find({"delay": delay.ravel()})
    split = splits.locate(ordering, thresholds.reshape(1, -1))[0]
    if (value := splits.log_prior(split)) == -math.inf:
        return [value]
    below, above = splits.gaps(split)
    return [value - np.log(splits.ordering_prior()[ordering[0]]) - np.log(above - below).sum()]
