"""New arrays, and questions about dtypes."""

from typing import Any

import numpy as np

from ...tracing.python.host import Host
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import handles, method, pure, rule, substitute
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import as_shape, asarray, broadcast_to, not_negative, op, with_unit_axes
from .shapes import copy_in_order, is_c_contiguous, transpose

pure(np.geomspace)
pure(np.isdtype, np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.broadcast_shapes)


@rule(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Traced:
    x, order = asarray(object, dtype), order and order.upper()
    if order not in ("K", "C", "F", None):
        raise Unsupported(f"it passes order={order!r}, which has no rule here")
    is_laid_out = order not in ("C", "F") or is_c_contiguous(transpose(x) if order == "F" else x)
    y = copy_in_order(x, order or "K") if (copy and x is object) or not is_laid_out else x
    if order in ("C", "F") and not copy:
        current().orders.may_share(x, y)
    return with_unit_axes(y, range(ndmin - y.ndim)) if ndmin > y.ndim else y


@rule(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Traced:
    return array(a, dtype, copy=copy, order=order or "K")


@rule(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Traced:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@rule(np.asfortranarray)
def _asfortranarray(a: Any, dtype: Any = None) -> Traced:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@rule(np.copy)
def copy(a: Any, order: Any = "K") -> Traced:
    return array(a, order=order)


@method("copy")
def _copy_method(x: Traced, order: Any = "C") -> Traced:
    return copy_in_order(x, order)


@rule(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Traced:
    filled = broadcast_to(asarray(fill_value, dtype), not_negative(as_shape(shape)))
    return copy_in_order(filled, order or "C")


@rule(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Traced:
    return full(shape, 0, np.dtype(dtype), order)


@rule(np.ndarray)
def _ndarray(shape: Any, dtype: Any = None, *, order: Any = None) -> Traced:
    return zeros(shape, dtype, order)


@handles(np.fromiter)
def _fromiter(host: Host, _: Any, iter: Any, dtype: Any, count: Any = -1) -> Any:
    if count != -1 or np.dtype(host.operand(dtype)).shape:
        raise Unsupported("np.fromiter has a rule only for all the numbers of an iterable")
    result = host.call(np.array, host.call(list, iter), dtype)
    if result.ndim != 1:
        raise ValueError("an item is not a number")
    return result


@rule(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Traced:
    return full(shape, 1, np.dtype(dtype), order)


@rule(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    """The result is laid out like `a`."""
    x = asarray(a)
    fill = asarray(fill_value, x.dtype if dtype is None else dtype)
    dims = x.shape if shape is None else not_negative(as_shape(shape))
    order = list(range(len(dims)))
    if len(dims) == x.ndim > 1 and not is_c_contiguous(x):
        order.sort(key=lambda axis: -abs(x.layout.strides[axis]))
    if order == sorted(order):
        result = op("copy", broadcast_to(fill, dims), order="C")
    else:
        dense = op("copy", op("transpose", broadcast_to(fill, dims), axes=tuple(order)), order="C")
        result = op("transpose", dense, axes=tuple(map(order.index, range(x.ndim))))
    current().orders.pass_on([x], result)
    return result


@rule(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    return full_like(a, 0, dtype, shape=shape)


@rule(np.ones_like)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    return full_like(a, 1, dtype, shape=shape)


def _define_type_query(function: Any) -> None:
    """The answer depends on types alone, and those are guarded."""

    @rule(function)
    def record(*args: Any, **kwargs: Any) -> Any:
        return function(*substitute(args, Traced.real), **substitute(kwargs, Traced.real))


for _function in (
    np.isscalar,
    np.result_type,
    np.can_cast,
    np.iscomplexobj,
    np.isrealobj,
    np.iterable,
    np.common_type,
):
    _define_type_query(_function)
