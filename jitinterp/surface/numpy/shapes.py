"""Shapes, and the functions that give views."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jitinterp_ir import Dim
from jitinterp_ir.dims import divide_exactly, product

from ...ops.registry import broadcast_shapes
from ...ops.views import counts_taken, whole
from ...tracing.recording.counted import Counted
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import ATTRIBUTES, METHODS, method, rule
from ...tracing.recording.traced import Traced
from ...tracing.stops import Raised, Unsupported
from .. import core
from ..core import (
    as_axes,
    as_axis,
    as_shape,
    asarray,
    call,
    leave_to_python_from,
    op,
    with_unit_axes,
)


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
    return Counted.over(x)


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


def _fix_layout(x: Traced) -> None:
    """Strides and contiguity depend on the sizes too, not only on the strides of the inputs."""
    current().reads_layout = True
    current().orders.check_order(x)
    for dim in x.sizes_behind:
        current().fix(dim)


def memory_order(x: Traced, order: Any) -> list[int]:
    """The axes as `order` walks them, the outermost first."""
    axes = list(range(x.ndim))
    if order not in ("C", "F", "A", "K", None):
        raise Unsupported(f"it passes order={order!r}, which has no rule here")
    if order in ("C", "F", None) or x.ndim < 2:
        return axes[::-1] if order == "F" else axes
    _fix_layout(x)
    if x.layout.flags.c_contiguous or x.layout.flags.f_contiguous:
        return axes if x.layout.flags.c_contiguous else axes[::-1]
    if order == "K" and 0 in x.layout.strides:
        raise Unsupported("it passes order='K' for a broadcast array")
    return axes if order == "A" else sorted(axes, key=lambda i: -abs(x.layout.strides[i]))


def copy_in_order(x: Traced, order: Any) -> Traced:
    if order in ("C", "K"):
        return op("copy", x, order=order)
    axes = memory_order(x, order)  # these are all reversed, or none is
    return transpose(op("copy", transpose(x, axes), order="C"), axes)


@rule(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C") -> Traced:
    if order != "C" and memory_order(asarray(a), order) != list(range(asarray(a).ndim)):
        order = "F"
    if order == "F":
        return transpose(reshape(transpose(a), tuple(map(current().size, as_shape(shape)))[::-1]))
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
    if current().sizes and current().may_fix_sizes:
        _guard_gaps(x)
    return bool(x.layout.flags.c_contiguous)


def _guard_gaps(x: Traced) -> None:
    """Sizes open and close gaps too: `a[:, :k]` has none if it takes every column, or one row."""
    recorder = current()
    recorder.guard_reshapes_behind(x)
    if not x.layout.flags.c_contiguous or min(x.layout.shape, default=2) < 2:
        for dim in x.shape:
            if not recorder.at_least(dim, 2):
                recorder.fix(dim)
    while x.view:
        if x.view.op == "index" and x.view.parent.ndim > 1:
            counts = counts_taken(x.view.attrs["key"])
            for count, dim in zip(counts, x.view.parent.shape, strict=True):
                recorder.equal(count, dim)
        x = x.view.parent
    if not x.layout.flags.forc:
        for dim in x.shape[1:]:
            recorder.fix(dim)


@rule(np.ravel)
@method("ravel")
def ravel(a: Any, order: Any = "C") -> Traced:
    x = _walked(asarray(a), order)
    result = reshape(_seen_as_dense(x), -1) if is_c_contiguous(x) else flatten(x)
    current().orders.may_share(x, result)
    return result


def _seen_as_dense(x: Traced) -> Traced:
    """The linker copies unless the shape shows that a slice takes one row or a whole axis."""
    hint, owner = current().hint, x.root.shape
    for axis in range(x.ndim if x.view and current().may_fix_sizes else 0):
        size, outer = x.shape[axis], owner[axis] if len(owner) == x.ndim and axis else 1
        if hint(size) in (1, hint(outer)):
            x = core.with_shape(x, core.resized(x.shape, axis, 1 if hint(size) == 1 else outer))
    return x


@method("flatten")
def flatten(x: Traced, order: Any = "C") -> Traced:
    return reshape(op("copy", _walked(x, order), order="C"), size(x))


def _walked(x: Traced, order: Any) -> Traced:
    return x if order == "C" else transpose(x, memory_order(x, order))


@method("tolist")
def _tolist(x: Traced) -> Any:
    leave_to_python_from(256, x, "tolist")
    return [_tolist(row) for row in x] if x.ndim else call(METHODS["item"], x)


@rule(np.isfortran)
def _isfortran(a: Traced) -> bool:
    _fix_layout(a)
    return bool(a.layout.flags.fnc)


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


@rule(np.matrix_transpose, np.linalg.matrix_transpose)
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


@rule(np.fliplr)
def _fliplr(m: Any) -> Any:
    return flip(m, 1)


@rule(np.flipud)
def _flipud(m: Any) -> Any:
    return flip(m, 0)


@rule(np.rot90)
def _rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    flipped = [(), axes[1], tuple(axes), axes[0]][k.__index__() % 4]
    return swapaxes(flip(m, flipped), *axes) if k % 2 else flip(m, flipped)


@rule(np.rollaxis)
def _rollaxis(a: Any, axis: Any, start: Any = 0) -> Traced:
    x, start = asarray(a), start.__index__()
    axis, start = as_axis(axis, x.ndim), start + x.ndim if start < 0 else start
    return moveaxis(x, axis, start - (axis < start))


@rule(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> tuple[Traced, ...]:
    arrays = core.broadcastable(list(map(asarray, args)))
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else core.broadcast_to(x, shape) for x in arrays)


@rule(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Traced:
    return core.broadcast_to(asarray(array), core.not_negative(as_shape(shape)))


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


def _is_f_contiguous(x: Traced) -> bool:
    return is_c_contiguous(transpose(x))


ATTRIBUTES.update(
    {
        **dict.fromkeys(["flags.c_contiguous", "flags.contiguous"], is_c_contiguous),
        **dict.fromkeys(["flags.f_contiguous", "flags.fortran"], _is_f_contiguous),
        "flags.forc": lambda x: is_c_contiguous(x) or _is_f_contiguous(x),
        "flags.aligned": lambda x: True,  # no other array is traced
    }
)


@rule(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Traced:
    result = asarray(x)
    for index, size in zip(as_axes(axis, result.ndim), as_shape(window_shape), strict=True):
        if not (current().at_least(size, 0) and current().at_least(result.shape[index], size)):
            raise ValueError("a window does not fit in the array")
        result = op("windows", result, axis=index, size=size)
    return op("broadcast", result, shape=result.shape)  # which makes it read-only, as NumPy's is
