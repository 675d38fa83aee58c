"""Shapes, and the functions that give views."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jitinterp_ir import Dim
from jitinterp_ir.dims import divide_exactly, product

from ..ops.views import whole
from ..tracing.recorder import current
from ..tracing.rules import ATTRIBUTES, method, rule
from ..tracing.stops import Raised, Unsupported
from ..tracing.traced import Traced
from . import core
from .core import as_axes, as_axis, as_shape, asarray, call, op, with_unit_axes


@rule(np.shape, checked=False)
def shape(a: Any) -> tuple[Any, ...]:
    return tuple(map(current().size, asarray(a).shape))


@rule(np.ndim, checked=False)
def ndim(a: Any) -> int:
    return asarray(a).ndim


@rule(np.size, checked=False)
def size(a: Any, axis: Any = None) -> Any:
    x = asarray(a)
    return current().size(product(x.shape[index] for index in as_axes(axis, x.ndim)))


@rule(len, checked=False)
def _len(x: Traced) -> Any:
    if not x.ndim:
        raise Raised(TypeError("len() of unsized object"))
    return current().size(x.shape[0])


@rule(iter, checked=False)
def _iter(x: Traced) -> Iterator[Any]:
    if not x.ndim:
        raise Raised(TypeError("iteration over a 0-d array"))
    return map(x.__getitem__, range(current().fix(x.shape[0])))


ATTRIBUTES.update(
    shape=shape,
    ndim=ndim,
    size=size,
    dtype=lambda x: x.dtype,
    itemsize=lambda x: x.dtype.itemsize,
    nbytes=lambda x: size(x) * x.dtype.itemsize,
    T=lambda x: call(np.transpose, x),
    mT=lambda x: call(np.matrix_transpose, x),
)


def in_c_order(order: Any) -> None:
    if order not in ("C", None):
        raise Unsupported(f"it passes order={order!r}, which has no rule here")


@rule(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C") -> Traced:
    in_c_order(order)
    x, dims, recorder = asarray(a), list(as_shape(shape)), current()
    total = product(x.shape)
    for axis, dim in enumerate(dims):
        if not recorder.at_least(dim, 0):
            dims[axis] = _quotient(total, product(dims[:axis] + dims[axis + 1 :]))
    if not recorder.equal(total, product(dims)):
        raise ValueError("the sizes differ")
    return op("reshape", x, shape=tuple(dims))


def _quotient(total: Dim, rest: Dim) -> Dim:
    if not current().at_least(rest, 1):
        raise ValueError("the size is ambiguous")
    exact = divide_exactly(total, rest)
    return total // current().fix(rest) if exact is None else exact


@method("reshape")
def _reshape_method(x: Traced, *shape: Any, order: Any = "C") -> Traced:
    return reshape(x, shape[0] if len(shape) == 1 else shape, order)


def is_c_contiguous(x: Traced) -> bool:
    """Asking ties the trace to the strides of its inputs."""
    current().reads_layout = True
    return bool(x.example.flags.c_contiguous)


@rule(np.ravel)
@method("ravel")
def ravel(a: Any, order: Any = "C") -> Traced:
    x = asarray(a)
    return reshape(x, -1, order) if is_c_contiguous(x) else flatten(x, order)


@method("flatten")
def flatten(x: Traced, order: Any = "C") -> Traced:
    return reshape(op("copy", x, order="C"), size(x), order)


@rule(np.transpose)
def transpose(a: Any, axes: Any = None) -> Traced:
    x = asarray(a)
    return op("transpose", x, axes=as_axes(axes, x.ndim)[:: -1 if axes is None else 1])


@method("transpose")
def _transpose_method(x: Traced, *axes: Any) -> Traced:
    return transpose(x, axes[0] if len(axes) == 1 else axes or None)


@rule(np.swapaxes)
@method("swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Traced:
    x = asarray(a)
    order, i, j = list(range(x.ndim)), as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    order[i], order[j] = j, i
    return transpose(x, order)


@rule(np.matrix_transpose)
def matrix_transpose(x: Any, /) -> Traced:
    return swapaxes(x, -1, -2)


@rule(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Traced:
    x = asarray(a)
    moved = dict(zip(as_axes(destination, x.ndim), as_axes(source, x.ndim), strict=True))
    rest = (axis for axis in range(x.ndim) if axis not in moved.values())
    return transpose(x, [moved[axis] if axis in moved else next(rest) for axis in range(x.ndim)])


@rule(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Traced:
    x = asarray(a)
    return with_unit_axes(
        x, as_axes(axis, x.ndim + (len(axis) if type(axis) in (list, tuple) else 1))
    )


@rule(np.squeeze)
@method("squeeze")
def squeeze(a: Any, axis: Any = None) -> Traced:
    x = asarray(a)
    dropped = [i for i in as_axes(axis, x.ndim) if current().equal(x.shape[i], 1)]
    if axis is not None and len(dropped) < len(as_axes(axis, x.ndim)):
        raise ValueError("an axis to squeeze is longer than 1")
    return op("index", x, key=tuple(0 if i in dropped else whole(d) for i, d in enumerate(x.shape)))


@rule(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    x = asarray(m)
    axes = as_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


@rule(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Traced:
    return core.broadcast_to(asarray(array), as_shape(shape))


def at_least(ndim: int, a: Any) -> Traced:
    """As NumPy's `atleast_1d`, `atleast_2d` and `atleast_3d` do it."""
    x = asarray(a)
    if x.ndim >= ndim:
        return x
    return with_unit_axes(
        x, [[], [0, 2], [2]][x.ndim] if ndim == 3 and x.ndim else range(ndim - x.ndim)
    )


def _define_at_least(ndim: int, function: Any) -> None:
    @rule(function)
    def record(*arrays: Any) -> Any:
        results = tuple(at_least(ndim, a) for a in arrays)
        return results[0] if len(results) == 1 else results


for _ndim, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    _define_at_least(_ndim, _function)
