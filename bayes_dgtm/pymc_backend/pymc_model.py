"""The PyMC model of a design."""

import math
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, Transform

from bayes_dgtm.design.labels import COEFFICIENTS, RESPONSE, coordinates
from bayes_dgtm.design.layout import Design
from bayes_dgtm.design.likelihood import draw_responses, row_terms, state_predictors
from bayes_dgtm.design.splits import Splits, with_ties
from bayes_dgtm.design.summed import SummedLikelihood, draw_splits
from bayes_dgtm.kernels.rows import GRADIENT
from bayes_dgtm.priors.distributions import distribution
from bayes_dgtm.priors.joint import JointPrior
from bayes_dgtm.pymc_backend.ops import Density, Rules, Variable, variable
from bayes_dgtm.utils import Array

_WRONG_ROUTE = (
    "With the delay and threshold summed out, a posterior predictive draw would take them from "
    "their prior. Use fit.to_arviz(), or model.to_pymc(marginalize=False), or in your own model "
    "dg.posterior_predictive()."
)


def build_model(
    design: Design, prior: JointPrior, start: Array, time: Array, marginalize: bool
) -> pm.Model:
    """Return the model, with the split summed out or as variables of its own."""
    model = pm.Model(coords=coordinates(design) | {"time": time}, model=None)
    parts = []
    for submodel, (name, dim) in COEFFICIENTS.items():
        if len(positions := design.positions(submodel)):
            lower, upper, _ = prior.extents[:, positions]
            bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
            transform = _Bounds(lower, upper) if bounded else None
            rules = Rules(
                partial(_draw_prior, prior, positions),
                partial(_prior_density, prior, positions),
                start[positions],
            )
            parts.append(
                model.register_rv(
                    variable("Prior", rules), name, dims=(dim,), default_transform=transform
                )
            )
    coefficients = pt.concatenate(parts)
    likelihood = SummedLikelihood(design.family, design.link, design.size, design.splits)
    if marginalize and design.splits.cuts:
        rules = summed_rules(_FromCoefficients(design, likelihood), design.y)
        observed = variable("SummedThreshold", rules, coefficients)
    else:
        eta, zeta = _chosen_predictors(model, design, coefficients)
        density = Density(partial(_row_density, likelihood), 2, elementwise=True)
        rules = Rules(partial(_draw_rows, likelihood), partial(_first_output, density), design.y)
        observed = variable(type(design.family).__name__, rules, eta, zeta)
    model.register_rv(observed, RESPONSE, observed=design.y, dims=("time",))
    for rv in model.basic_RVs:
        if isinstance(rv.owner.op, Variable):
            rv.owner.op.origin = prior
    return model


class FromPredictors:
    """The summed-out likelihood of a variable whose parameters are η and log φ by (state, row)."""

    def __init__(self, likelihood: SummedLikelihood) -> None:
        self.likelihood = likelihood

    def predictors(self, stack: Any, *parameters: Any) -> tuple[Any, Any]:
        """Return η and log φ, from arrays or from tensors."""
        eta, zeta = parameters
        return eta, zeta

    def draw(self, rng: np.random.Generator, *parameters: Array) -> Array:
        """Draw a split from its prior, and then the responses."""
        split = draw_splits(self.likelihood.splits, rng)[0]
        return self.likelihood.draw(rng, split, *self.predictors(np.array, *parameters))

    def __call__(self, y: Any, *parameters: Any) -> Any:
        """Return the log density as a graph."""
        return Density(self.likelihood.with_gradient, 2)(
            y, *self.predictors(pt.stack, *parameters)
        )[0]


class _FromCoefficients(FromPredictors):
    """Builds the predictors' graph only on demand, because our own sampler never needs it."""

    def __init__(self, design: Design, likelihood: SummedLikelihood) -> None:
        super().__init__(likelihood)
        self.design = design

    def predictors(self, stack: Any, *parameters: Any) -> tuple[Any, Any]:
        etas, zetas = state_predictors(self.design, parameters[0])
        return stack(etas), stack(zetas)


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


def _prior_density(prior: JointPrior, positions: Array, value: Any) -> Any:
    centred = pt.dot(prior.centring.to_centred[np.ix_(positions, positions)], value)
    normal = {i: pair for i, k in enumerate(positions) if (pair := prior.priors[k].normal)}
    terms = (
        [pm.logp(pm.Normal.dist(*np.array([*normal.values()]).T), centred[[*normal]])]
        if normal
        else []
    )
    for custom, members in prior.custom.items():
        if len(own := np.flatnonzero(np.isin(positions, members))):
            terms.append(pm.logp(distribution(custom), value[own]))
    return sum(term.sum() for term in terms)


def _first_output(density: Density, *inputs: Any) -> Any:
    return density.make_node(*inputs).outputs[0]


def _row_density(likelihood: SummedLikelihood, y: Array, eta: Array, zeta: Array) -> Array:
    return row_terms(likelihood.family, likelihood.link, y, likelihood.size, eta, zeta, GRADIENT)


def _draw_rows(
    likelihood: SummedLikelihood, rng: np.random.Generator, eta: Array, zeta: Array
) -> Array:
    return draw_responses(likelihood.family, likelihood.link, likelihood.size, eta, zeta, rng)[0]


def _chosen_predictors(model: pm.Model, design: Design, coefficients: Any) -> tuple[Any, Any]:
    """Add the delay and the thresholds to the model, and return each row's predictors."""
    splits, rows = design.splits, np.arange(len(design.y))
    regimes = [np.zeros(len(rows), int)] * 2
    if splits.cuts:
        probabilities = np.bincount(splits.delays, splits.delay_prior())
        with model:
            delay = pm.Categorical("delay", probabilities)
        index = pt.clip(pt.searchsorted(splits.delays, delay), 0, len(splits.delays) - 1)
        start = splits.thresholds(
            _draw_at(splits, int(probabilities.argmax()), np.random.default_rng(0))
        )
        density = Density(partial(_threshold_density, splits), 0)
        several = splits.cuts > 1
        rules = Rules(
            partial(_draw_thresholds, splits),
            partial(_first_output, density),
            start if several else np.array(start[0]),
        )
        drawn = model.register_rv(
            variable("Threshold", rules, delay), "threshold", dims=("cut",) if several else None
        )
        above = (
            pt.constant(splits.tau)[index] > with_ties(pt.atleast_1d(drawn), splits.span)[:, None]
        )
        regimes = (
            [above[0].astype(int), above[1].astype(int)]
            if splits.own_dispersion
            else [above.sum(axis=0)] * 2
        )
    eta = pt.stack([p.evaluate(coefficients) for p in design.mean])[regimes[0], rows]
    return eta, pt.stack([p.evaluate(coefficients, eta) for p in design.dispersion])[
        regimes[1], rows
    ]


def _draw_at(splits: Splits, delay: int, rng: np.random.Generator) -> Array:
    return draw_splits(splits.given(delay), rng)[0]


def _draw_thresholds(splits: Splits, rng: np.random.Generator, delay: Array) -> Array:
    return splits.thresholds(_draw_at(splits, int(delay), rng), rng)


def _threshold_density(splits: Splits, thresholds: Array, delay: Array) -> list[float]:
    """Spread each split's prior probability, given the delay, evenly over its gaps."""
    if delay not in splits.delays:
        return [-math.inf]
    split = splits.locate(delay.reshape(1), thresholds.reshape(1, -1))[0]
    if (value := splits.log_prior(split)) == -math.inf:
        return [value]
    below, above = splits.gaps(split)
    return [
        value
        - np.log(splits.delay_prior()[splits.delays == delay][0])
        - np.log(above - below).sum()
    ]
