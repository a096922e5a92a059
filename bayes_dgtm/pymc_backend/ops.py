"""PyTensor operations that call the compiled kernels, whatever backend runs the graph."""

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pytensor import shared
from pytensor.compile import SharedVariable
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.link.numba.dispatch.basic import (
    generate_fallback_impl,
    register_funcify_and_cache_key,
)
from pytensor.tensor.random.op import RNGConsumerOp


class Density(Op):
    """A log density that Python computes together with its derivatives.

    ``function(value, *parameters)`` returns the density and then its derivative by each parameter
    that has one. The density is a scalar, or, if ``elementwise``, has a value for each row.
    """

    __props__ = ("function", "derivatives", "elementwise")

    def __init__(
        self, function: Callable[..., Any], derivatives: int, elementwise: bool = False
    ) -> None:
        self.function, self.derivatives, self.elementwise = function, derivatives, elementwise

    def __str__(self) -> str:
        return "Density"

    def make_node(self, *inputs: Any) -> Apply:
        """Declare the outputs."""
        tensors = [pt.as_tensor(x).astype("float64") for x in inputs]
        density = pt.dvector() if self.elementwise else pt.dscalar()
        return Apply(
            self, tensors, [density, *(x.type() for x in tensors[1 : 1 + self.derivatives])]
        )

    def perform(self, node: Apply, inputs: Sequence, outputs: list) -> None:
        """Call the function."""
        for output, value in zip(outputs, self.function(*inputs), strict=True):
            output[0] = np.asarray(value, float, order="C")

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        """Return the first derivatives, which are the other outputs."""
        gradients = [grad_not_implemented(self, k, x) for k, x in enumerate(inputs)]
        if all(isinstance(c.type, DisconnectedType) for c in cotangents[1:]):
            gradients[1 : len(outputs)] = [cotangents[0] * derivative for derivative in outputs[1:]]
        return gradients


@dataclass(frozen=True, eq=False, repr=False)
class Rules:
    """What defines a `Variable`: how to draw it, its log density as a graph, and a start."""

    draw: Callable[..., np.ndarray]
    log_density: Callable[..., Any]
    start: np.ndarray
    #: Why a draw from given, and not random, parameters would be wrong.
    prior_only: str = ""

    def check(self, node: Apply) -> None:
        """Refuse such a draw: its parameters are inputs of the function being compiled."""
        if self.prior_only and list(explicit_graph_inputs(node.inputs[1:])):
            raise ValueError(self.prior_only)


class _Draw(RNGConsumerOp):
    __props__ = ("rules",)

    def __init__(self, rules: Rules) -> None:
        self.rules = rules

    def make_node(self, rng: Any, *parameters: Any) -> Apply:
        return Apply(
            self,
            [rng, *parameters],
            [rng.type(), pt.tensor(dtype="float64", shape=self.rules.start.shape)],
        )

    def update(self, node: Apply) -> dict:
        return {node.inputs[0]: node.outputs[0]}

    def prepare_node(self, node: Apply, *_: Any, **__: Any) -> None:
        if isinstance(node.inputs[0], SharedVariable):  # not while still inside a `Variable`
            self.rules.check(node)

    def perform(self, node: Apply, inputs: Sequence, outputs: list) -> None:
        rng = outputs[0][0] = deepcopy(inputs[0])
        outputs[1][0] = np.array(self.rules.draw(rng, *inputs[1:]), float).reshape(
            self.rules.start.shape
        )

    def do_constant_folding(self, *_: Any) -> bool:
        return False


class Variable(SymbolicRandomVariable):
    """A random variable of fixed shape, defined by `Rules`."""

    rules: Rules
    #: Marks the variables of one DGTM, and stays with them in copies of their model.
    origin: object = None

    def make_thunk(self, node: Apply, *arguments: Any, **options: Any) -> Any:
        """Prepare to draw, in a mode that does not inline the variable."""
        self.rules.check(node)
        return super().make_thunk(node, *arguments, **options)


def variable(name: str, rules: Rules, *parameters: Any) -> Any:
    """Return an unregistered random variable."""
    inputs = [shared(np.random.default_rng()), *map(pt.as_tensor, parameters)]
    cores = [",".join(f"p{k}_{axis}" for axis in range(x.ndim)) for k, x in enumerate(inputs[1:])]
    signature = (
        ",".join(["[rng]", *(f"({core})" for core in cores)])
        + f"->[rng],({'n' * rules.start.ndim})"
    )
    inner = [x.type() for x in inputs]
    op = _named(name)(inner, _Draw(rules)(*inner), extended_signature=signature, inline=True)
    op.rules = rules
    return op(*inputs)


def observe(model: Any, rv: Any, name: str, y: np.ndarray, dim: str) -> Any:
    """Register an observed variable, without PyMC's rounding of the data to ``floatX``."""
    rv = model.register_rv(rv, name, observed=y, dims=(dim,))
    del model.values_to_rvs[model.rvs_to_values[rv]]
    rv.tag.observations = data = pt.constant(y, name, dtype="float64")
    model.create_value_var(rv, transform=None, default_transform=None, value_var=data)
    return rv


@cache
def _named(name: str) -> type[Variable]:
    """PyMC's graphs and reprs take a distribution's name from its class."""
    return type(f"{name}RV", (Variable,), {"_print_name": (name, rf"\operatorname{{{name}}}")})


@_logprob.register(Variable)
def _log_density(op: Variable, values: Sequence, rng: Any, *parameters: Any, **_: Any) -> Any:
    return op.rules.log_density(values[0], *parameters)


@_support_point.register(Variable)
def _start(op: Variable, *_: Any) -> Any:
    return pt.constant(op.rules.start)


@register_funcify_and_cache_key(Density)
@register_funcify_and_cache_key(_Draw)
def _call_python(op: Op, node: Apply, **options: Any) -> tuple[Any, None]:
    op.prepare_node(node, None, None, "py")  # as the other backends do
    # The work is in compiled kernels already, so PyTensor's warning about object mode is moot.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")
        return generate_fallback_impl(op, node=node, **options), None
