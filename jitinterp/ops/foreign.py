"""Ops that call code from outside: a Python function, another library's ufunc, a random draw."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Opaque, TensorType
from jitinterp_ir.dims import symbol

from .libraries import check_library
from .named import check_call
from .pointwise import loop_outputs
from .registry import Function, Kind, Op, always, broadcast_shapes, check_binds, define, require


class PlainCall(NamedTuple):
    """A call with flat arguments and results, in enough detail for the VM to make it itself.

    An argument is a kind and a place: an "array", a "scalar" or a "number" among the inputs, an
    "object" among the sources, or a "value" among the constants.
    """

    function: Callable[..., Any]
    arguments: tuple[tuple[str, int], ...]
    constants: tuple[Any, ...]
    keywords: dict[str, Any]
    result: type | tuple[type, ...]  # of an array or a number, or of each item of a tuple


def _infer_call(
    *operands: TensorType,
    function: Opaque,
    types: tuple[Any, ...],
    direct: Opaque | None = None,
    plain: Opaque | None = None,
    sampler: str | None = None,
    sources: tuple[int, ...] = (),
    binds: tuple[str, ...] = (),
    typical: tuple[int, ...] = (),
) -> list[TensorType]:
    """`types` has a dtype and a shape for each output, and `function` must keep to them.

    After the inputs it is given the objects that the guards in `sources` have found. It returns
    a tuple of C-ordered arrays. They may be shared, so nothing writes to them.
    `direct` takes the same arguments, and returns the one result as it is, with no Python between.
    `plain` holds the `PlainCall` that `function` wraps.
    `sampler` names the entry of `calls.samplers` by which a kernel can make the same draw.
    """
    require(isinstance(function, Opaque), "needs a Python function, which text cannot hold")
    check_binds(binds, typical, len(binds) if type(binds) is tuple else 0)
    pairs = type(types) is tuple and all(type(item) is tuple and len(item) == 2 for item in types)
    require(pairs, "needs a dtype and a shape for each output")
    outputs = [TensorType(dtype, shape) for dtype, shape in types]
    sizes = {dim for output in outputs for dim in output.shape}
    require(sizes.issuperset(map(symbol, binds)), "binds a name that is no size of an output")
    if function.spelling:
        require(
            not (direct or plain or sampler) and type(sources) is tuple and not sources,
            "takes no objects",
        )
        check_call(function.spelling, operands, outputs)
    return outputs


def _infer_draw(
    *operands: TensorType, function: Opaque, types: Any, **attrs: Any
) -> list[TensorType]:
    require(isinstance(function, Opaque) and not function.spelling, "needs a generator's method")
    return _infer_call(*operands, function=function, types=types, **attrs)


def _function(*, function: Opaque, **attrs: object) -> Function:
    callable_: Function = function.object
    return callable_


def _infer_ufunc(
    *operands: TensorType, function: Opaque, library: str | None = None
) -> list[TensorType]:
    check_library("ufunc", library, operands)
    is_ufunc = isinstance(function, Opaque) and isinstance(function.object, np.ufunc)
    require(is_ufunc and function.object.signature is None, "needs a pointwise ufunc")
    dtypes = loop_outputs(function.object, tuple(t.dtype for t in operands))
    return [TensorType(dtype, broadcast_shapes(*(t.shape for t in operands))) for dtype in dtypes]


def _ufunc(*, function: Opaque, library: str | None = None) -> Function:
    ufunc = function.object
    return ufunc if ufunc.nout > 1 else lambda *inputs: (ufunc(*inputs),)


define(Op("ufunc", Kind.POINTWISE, _infer_ufunc, _ufunc, multiple=True, can_fail=always))
define(Op("python", Kind.OTHER, _infer_call, _function, True, always, is_opaque=True))
# The generator is the first source. No pass moves or removes a draw, so the stream is NumPy's.
define(Op("draw", Kind.OTHER, _infer_draw, _function, True, always, is_opaque=True))
