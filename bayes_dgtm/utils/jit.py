"""Numba plumbing: compiler settings, the disk cache and calls through function addresses."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, event, imputils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_getattr_generic,
    models,
    register_jitable,
    register_model,
)

_ROOT = Path(__file__).parents[1]
_SOURCES = [
    Path(__file__),
    *sorted(_ROOT.glob("kernels/*.py")),
    *sorted(_ROOT.glob("families/*.py")),
]
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:10]

# Infinities and NaN carry meaning here, so most of fastmath is unsafe.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


class _CompileNotice(event.Listener):
    """Explains the wait, once, when a kernel is not in the disk cache."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and _DIGEST in getattr(started.data["dispatcher"], "__qualname__", ""):
            self.said = True
            later = (
                "later runs reuse them"
                if CACHE
                else "set NUMBA_CACHE_DIR to a writable folder to keep them"
            )
            print(f"bayes_dgtm is compiling its kernels; {later}.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def stamped(function: Any, tag: str = "") -> Any:
    """Tie a function's cache files to all compiled sources; numba checks only its own file."""
    function.__qualname__ += f"_{tag}{_DIGEST}"
    return function


def _has_cache() -> bool:
    try:
        numba.njit(cache=True)(stamped)
    except RuntimeError:  # numba found no folder to write to
        return False
    return True


#: Whether compiled code can be kept on disk.
CACHE = _has_cache()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls; it is cached on disk and releases the GIL."""
    return numba.njit(cache=CACHE, nogil=True, no_cfunc_wrapper=True, **OPTIONS)(stamped(function))


def interruptible(compiled: Callable[..., Any]) -> Any:
    """Let Ctrl-C through a kernel that returns a tuple, which numba turns into a SystemError."""

    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except SystemError as error:
            cause: BaseException = error
            while cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None

    return call


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It cannot allocate, so counts no references."""
    return numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(
        function
    )


def inner(function: Callable[..., Any]) -> Any:
    """Compile a routine of an inner loop, whose arrays would cost more to pass than to use."""
    return numba.njit(
        _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **OPTIONS
    )(function)


def section(function: Callable[..., Any]) -> Any:
    """Paste a function into its caller. A routine would compile all that it calls once more."""
    return numba.njit(inline="always", **OPTIONS)(function)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Let compiled loops inline a scalar function, so that they vectorise."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


def called[F: Callable[..., Any]](function: F) -> F:
    """Let compiled code call a scalar function that is too long, or too branched, to inline."""
    return register_jitable(**OPTIONS)(function)


class _Reference(types.CPointer):
    """The address of a named tuple, whose fields read as the tuple's do."""


register_model(_Reference)(models.PointerModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: Any, name: str) -> Any:
        return reference.dtype[reference.dtype.fields.index(name)]


@lower_getattr_generic(_Reference)
def _field(context: Any, builder: Any, reference: Any, address: Any, name: str) -> Any:
    index = reference.dtype.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, address, 0, index))
    return imputils.impl_ret_borrowed(context, builder, reference.dtype[index], value)


@intrinsic
def by_reference(context: Any, held: Any) -> Any:
    """Stand in for a kernel's named tuple of arrays, which numba would copy at every call."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return _Reference(held)(held), generate


@intrinsic
def call_address(context: Any, address: Any, arguments: Any) -> Any:
    """Call a C function with integers and arrays, which are passed as pointers.

    Families and priors reach the kernels this way, so the kernels compile once for all of them.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        passed = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        ]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(builder.inttoptr(values[0], function.as_pointer()), passed)
        return context.get_dummy_value()

    return types.void(address, arguments), generate


@intrinsic(prefer_literal=True)
def on_stack(context: Any, length: Any) -> Any:
    """Return room for a fixed number of floats, which the compiler knows to overlap nothing."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, ir.DoubleType(), length.literal_value)

    return types.CPointer(types.float64)(length), generate


@intrinsic
def reinterpret(context: Any, value: Any) -> Any:
    """Read a float's bits as an integer, or the reverse."""
    target = types.int64 if isinstance(value, types.Float) else types.float64

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(target))

    return target(value), generate


@intrinsic(prefer_literal=True)
def load(context: Any, pointer: Any, first: Any, stride: Any, count: Any) -> Any:
    """Return a fixed number of floats, a stride apart, as a tuple."""
    kind = types.Tuple([types.float64] * count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _strided(builder, values, count.literal_value)
        return context.make_tuple(builder, kind, [builder.load(place) for place in places])

    return kind(pointer, types.int64, types.int64, count), generate


@intrinsic
def store(context: Any, pointer: Any, first: Any, stride: Any, numbers: Any) -> Any:
    """Invert `load`, for a tuple of any numbers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = cgutils.unpack_tuple(builder, values[3])
        for item, kind, place in zip(
            items, numbers, _strided(builder, values, len(items)), strict=True
        ):
            builder.store(context.cast(builder, item, kind, types.float64), place)
        return context.get_dummy_value()

    return types.void(pointer, types.int64, types.int64, numbers), generate


def _strided(builder: Any, values: Any, count: int) -> list:
    pointer, first, stride, _ = values
    steps = (builder.mul(stride, stride.type(k)) for k in range(count))
    return [builder.gep(pointer, [builder.add(first, step)]) for step in steps]
