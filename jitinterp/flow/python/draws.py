"""Random draws inside a loop or a branch.

The program leases the generator when it starts, so that a dropped run can give the numbers back.
The lease gives the addresses of the generator and of its `bitgen_t`. A kernel hands the second to
NumPy's own C function for the distribution, and so gets NumPy's stream.
"""

import copy
import ctypes
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from jitinterp_ir import Opaque

from ...calls import generators
from ...calls.samplers import SAMPLERS, bit_generator_address, is_available
from ...surface.core import FLOAT64, INT64, as_shape, convert, not_negative, op
from ...tracing.foreign import record_opaque
from ...tracing.python.host import Host
from ...tracing.recording.proxies import Outside
from ...tracing.recording.recorder import current
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from .builtins import is_number
from .patterns import Variant

Lease = tuple[Traced, Traced]


def _addresses(generator: Any) -> tuple[Any, Any]:
    return np.array(id(generator)), np.array(bit_generator_address(generator))


def lease(host: Host, generator: Outside) -> Lease:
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
    recorder.guesses.update([handle.value, bits.value])
    return handle, bits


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
    if (result := _sample(leased, label, name, args, kwargs)) is not None:
        return result
    if "out" in kwargs:
        raise Unsupported("it draws into an array", "Assign the result")
    depth, recorder.loop_depth = recorder.loop_depth, 1  # a stand-in makes any path safe to trace
    try:
        return record_opaque(
            host, label, _method(name), (leased[0].in_form(Form.PYTHON), *args), kwargs
        )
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
        return (
            np.asarray(
                method(
                    handle,
                    *(x[()] for x in map(np.asarray, numbers)),
                    size=np.shape(sizes) if keeps_size else None,
                ),
                dtype,
            ),
        )

    sizes = op("broadcast", convert(0, INT64), shape=shape)
    attrs = {"function": Opaque(label, reference), "types": ((dtype, shape),), "sampler": label}
    result = op(
        "python",
        *leased,
        sizes,
        *values,
        examples=[np.full(sizes.layout.shape, 1 if dtype == INT64 else 0.5, dtype)],
        **attrs,
    )
    return (
        result
        if keeps_size
        else result.in_form(Form.SCALAR if sampler.gives_numpy_scalars else Form.PYTHON)
    )
