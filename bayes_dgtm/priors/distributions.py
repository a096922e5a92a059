"""PyMC's distributions as priors: their support, and their density as a C function.

This module imports PyMC, so it is loaded only for a prior that is not normal.
"""

import inspect
import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import types
from pymc.distributions.distribution import support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.utils import ParameterValueError
from pytensor.tensor.random.type import random_generator_type

from bayes_dgtm.errors import ModelError
from bayes_dgtm.kernels.structures import PriorArrays
from bayes_dgtm.priors.prior import Prior
from bayes_dgtm.utils import Array

# Improper, not given by numbers, or without a density that compiles.
_LEFT_OUT = {"Flat", "HalfFlat", "Interpolated", "PolyaGamma"}


class Extent(NamedTuple):
    """A prior's support, and a point well inside it."""

    lower: float
    upper: float
    inside: float


def _distribution(prior: Prior, **options: Any) -> Any:
    """Return the prior as an unregistered PyMC variable."""
    values = {key: np.float64(value) for key, value in prior.parameters}
    return getattr(pm, prior.distribution).dist(**values, **options)


@cache
def sampler(prior: Prior) -> Any:
    """Return a function of a generator and a count that draws from the prior."""
    rng, count = random_generator_type(), pt.lscalar()
    variable = _distribution(prior, size=(count,), rng=rng)
    return pytensor.function([rng, count], variable, mode="FAST_COMPILE", accept_inplace=True)


@cache
def extent(prior: Prior) -> Extent:
    """Check a prior, and return its support."""
    names = sorted(set(pm.distributions.continuous.__all__) - _LEFT_OUT)
    if prior.distribution not in names:
        raise ModelError(
            f"{prior.distribution!r} is not a proper continuous PyMC distribution. Choose from {', '.join(names)}."
        )
    signature = inspect.signature(getattr(pm, prior.distribution).dist).parameters.values()
    known = [p.name for p in signature if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if unknown := set(dict(prior.parameters)) - set(known):
        raise ModelError(
            f"{prior.distribution} has no parameter {min(unknown)!r}; it has {', '.join(known)}."
        )
    try:
        variable = _distribution(prior)
        transform = _default_transform(variable.owner.op, variable)
        ends = pt.constant(np.array([-math.inf, math.inf]))
        if isinstance(transform, pm.distributions.transforms.CircularTransform):
            ends = pt.constant(np.array([-math.pi, math.pi]))
        elif transform is not None:
            ends = transform.backward(ends, *variable.owner.inputs)
        point = support_point(variable)
        with np.errstate(all="ignore"):
            limits, inside, density = (
                x.eval(mode="FAST_COMPILE") for x in (ends, point, pm.logp(variable, point))
            )
    except (TypeError, ValueError, ParameterValueError) as error:
        raise ModelError(
            f"The prior {prior!r} is not valid: {str(error).splitlines()[0]}"
        ) from None
    if prior.distribution == "Wald":  # PyMC's transform ignores its shift
        limits = limits + dict(prior.parameters).get("alpha", 0.0)
    if not np.isfinite(density) or not limits.min() < limits.max():
        raise ModelError(f"The prior {prior!r} is not valid: check its parameters.")
    return Extent(float(limits.min()), float(limits.max()), float(inside))


@cache
def density_function(name: str, parameters: tuple[str, ...]) -> Any:
    """Compile PyMC's own log density and its derivative, for any values of the parameters."""
    values, table = pt.dvector(), pt.dmatrix()
    variable = getattr(pm, name).dist(**{key: table[k] for k, key in enumerate(parameters)})
    density = pm.logp(variable, values)
    outputs = [density, pt.grad(density.sum(), values)]
    function = pm.pytensorf.compile(
        [values, table], outputs, mode="NUMBA", on_unused_input="ignore"
    )
    compiled, count = function.vm.jit_fn, len(parameters)
    pointer = types.CPointer(types.float64)

    @numba.cfunc(types.void(types.int64, pointer, pointer, pointer))
    def evaluate(size: int, values: Any, table: Any, out: Any) -> None:
        densities, scores = compiled(numba.carray(values, size), numba.carray(table, (count, size)))
        for k in range(size):
            out[k], out[size + k] = densities[k], scores[k]

    return evaluate


@dataclass(frozen=True, eq=False)
class PymcBlock:
    """One of PyMC's distributions, for each coefficient on its own; a `PriorBlock`."""

    positions: Array
    prior: Prior

    def extents(self) -> Array:
        return np.array(extent(self.prior))[:, None]

    def draw(self, rng: np.random.Generator, centred: Array) -> None:
        drawn = sampler(self.prior)(rng.spawn(1)[0], len(centred) * len(self.positions))
        centred[:, self.positions] = drawn.reshape(len(centred), -1)

    def entered(self, arrays: PriorArrays) -> PriorArrays:
        given, tables = dict(self.prior.parameters), arrays.parameters
        address = density_function(self.prior.distribution, tuple(given)).address
        values = np.resize([*given.values(), 0.0], (tables.shape[1], 1))
        if address not in arrays.addresses:  # blocks of one distribution share a call
            tables = np.concatenate([tables, [np.repeat(values, tables.shape[2], axis=1)]])
            arrays = arrays._replace(
                addresses=np.append(arrays.addresses, address), parameters=tables
            )
        arrays.custom[self.positions] = call = arrays.addresses.tolist().index(address)
        tables[call][:, self.positions] = values
        return arrays
