"""Random draws inside a loop or a branch.

The program leases the generator when it starts, so that a dropped run can give the numbers back.
The lease gives the addresses of the generator and of its `bitgen_t`. A kernel hands the second to
NumPy's own C function for the distribution, and so gets NumPy's stream.
"""

import copy
import ctypes
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Opaque

from ...calls import generators
from ...calls.samplers import BINOMIAL, SAMPLERS, bit_generator_address, is_available
from ...surface.core import FLOAT64, INT64, as_shape, convert, not_negative, op
from ...tracing.foreign import record_opaque
from ...tracing.python.attributes import class_of
from ...tracing.python.host import Host
from ...tracing.recording.proxies import Outside
from ...tracing.recording.recorder import Recorder, current
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from .builtins import is_number
from .patterns import Variant


class Lease(NamedTuple):
    """While regions are run, `stand_in` gives this call's numbers. Otherwise any will do."""

    handle: Traced
    bits: Traced
    stand_in: Any


def _addresses(generator: Any) -> tuple[Any, Any]:
    return np.array(id(generator)), np.array(bit_generator_address(generator))


def lease(host: Host, generator: Outside, *, is_exact: bool) -> Lease:
    recorder, stand_in = host.recorder, copy.deepcopy(generator.object, host.world.copies)
    host.world.streams.setdefault(generator.guard, generators.position(stand_in))
    with recorder.in_prologue():
        handle, bits = recorder.node(
            "draw",
            examples=_addresses(stand_in),
            function=Opaque("the lease of a generator", _addresses),
            types=((INT64, ()),) * 2,
            sources=(generator.guard,),
        )
    recorder.guesses.update(() if is_exact else (handle.value, bits.value))
    return Lease(handle, bits, stand_in)


@contextmanager
def _not_for_real(recorder: Recorder, leased: Lease) -> Iterator[None]:
    """A draw in a region is only a guess, and must leave the numbers for the region's run."""
    state, was_guess = generators.state_of(leased.stand_in), recorder.is_guess(leased.handle)
    recorder.guesses.add(leased.handle.value)
    try:
        yield
    finally:
        generators.put_back(leased.stand_in, state)
        if not was_guess:
            recorder.guesses.remove(leased.handle.value)


def _method(name: str) -> Callable[..., Any]:
    def call(handle: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(ctypes.cast(int(handle), ctypes.py_object).value, name)(*args, **kwargs)

    return call


def draw(
    host: Host, leased: Lease, kind: type, name: str, args: Any, kwargs: dict[str, Any]
) -> Any:
    recorder, label = host.recorder, f"{kind.__name__}.{name}"
    if recorder.tapes or not host.world.keeps_guards:
        raise Unsupported(
            "it draws inside a loop or a branch", "Draw first, and pass the numbers in"
        )
    recorder.builder.location = host.location()
    if "out" in kwargs:
        raise Unsupported("it draws into an array", "Assign the result")
    with nullcontext() if recorder.region is None else _not_for_real(recorder, leased):
        if (result := _sample(leased, label, name, args, kwargs)) is not None:
            return result
        depth, recorder.loop_depth = recorder.loop_depth, 1  # a stand-in makes any path safe
        try:
            handle = leased.handle.in_form(Form.PYTHON)
            return record_opaque(host, label, _method(name), (handle, *args), kwargs)
        finally:
            recorder.loop_depth = depth


def _sample(leased: Lease, label: str, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """The draw as a node that a kernel can hold, or None if there is no C function for it."""
    sampler = SAMPLERS.get(label)
    if sampler is None or not is_available(sampler):
        return None
    try:
        given = inspect.signature(sampler.arguments).bind(*args, **kwargs)
    except TypeError:
        return None
    parameters, size = sampler.arguments(*given.args, **given.kwargs)
    dtype = INT64 if sampler.is_integer else FLOAT64
    if sampler.is_permutation and class_of(size) not in (int, np.int64):
        return None
    if sampler.symbol == BINOMIAL and class_of(parameters[0]) not in (int, np.int64):
        return None
    kinds = "iu" if sampler.is_integer else "iuf"
    if not all(
        is_number(x)
        and not isinstance(x, Variant)
        and np.dtype(getattr(x, "dtype", type(x))).kind in kinds
        for x in parameters
    ):
        return None
    if any(getattr(x, "dtype", None) == np.uint64 for x in parameters):
        return None
    values = [convert(x, dtype).in_form(Form.SCALAR) for x in parameters]
    for condition in sampler.requires(*values):
        current().require(condition, f"the arguments of {label} are valid")
    dtype = INT64 if sampler.gives_counts else dtype
    shape = () if size is None else not_negative(as_shape(size))
    method, keeps_size = _method(sampler.method or name), size is not None

    def reference(handle: Any, bits: Any, sizes: Any, *numbers: Any) -> tuple[Any]:
        given: list[Any] = [x[()] for x in map(np.asarray, numbers)]
        if sampler.is_permutation:
            return (method(handle, len(sizes)),)
        if sampler.symbol == BINOMIAL:
            given[0] = int(given[0])
        drawn = method(handle, *given, size=np.shape(sizes) if keeps_size else None)
        return (np.asarray(drawn, dtype),)

    sizes = op("broadcast", convert(0, INT64), shape=shape)
    attrs = {"function": Opaque(label, reference), "types": ((dtype, shape),), "sampler": label}
    if current().is_guess(leased.handle):
        attrs["examples"] = [np.full(sizes.layout.shape, 1 if dtype == INT64 else 0.5, dtype)]
    result = op("python", leased.handle, leased.bits, sizes, *values, **attrs)
    return (
        result
        if keeps_size
        else result.in_form(Form.SCALAR if sampler.gives_numpy_scalars else Form.PYTHON)
    )
