"""Ops that give another view of the same memory. Only `reshape` may have to copy, as in NumPy."""

from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from jitinterp_ir import Array, Dim, Shape, TensorType
from jitinterp_ir.dims import expansion, product, symbols_in, total

from .registry import (
    Function,
    Kind,
    Op,
    broadcast_shapes,
    check_axes,
    check_axis,
    define,
    is_dim,
    require,
)

# One item of an `index` key: a position, which drops an axis; (start, step, count), which keeps
# one; or None, which inserts one. Positions count from 0, and the key covers every axis.
KeyItem: TypeAlias = Dim | tuple[Dim, int, Dim] | None
Key: TypeAlias = tuple[KeyItem, ...]

MAX_EXPANSION = 1 << 16


def whole(dim: Dim) -> KeyItem:
    """The key item that keeps all of an axis."""
    return (0, 1, dim)


def positions_read(item: KeyItem) -> tuple[Dim, ...]:
    """The first and the last position that a key item selects, if it selects any."""
    if isinstance(item, tuple):
        start, step, count = item
        return () if count == 0 else (start, start + (count - 1) * step)
    return () if item is None else (item,)


def counts_taken(key: Key) -> list[Dim]:
    """How many positions a key selects along each axis of its operand."""
    return [item[2] if isinstance(item, tuple) else 1 for item in key if item is not None]


def split_keys(shape: Shape, axis: int, sizes: Shape) -> list[Key]:
    """The `index` key of each piece of a split, or of each operand's place in a concatenation."""
    starts: list[Dim] = list(accumulate(sizes, initial=0))
    return [
        tuple((start, 1, stop - start) if i == axis else whole(dim) for i, dim in enumerate(shape))
        for start, stop in pairwise(starts)
    ]


def _infer_index(x: TensorType, /, *, key: Any) -> TensorType:
    require(type(key) is tuple, f"the key must be a tuple, not {key!r}")
    items = [item for item in key if item is not None]
    require(len(items) == x.ndim, f"the key {key} does not cover the axes of {x}")
    for item, dim in zip(items, x.shape, strict=True):
        is_range = type(item) is tuple and len(item) == 3 and all(map(is_dim, item))
        valid = (type(item[1]) is int and item[1] != 0) if is_range else is_dim(item)
        require(valid, f"{item!r} is not a position, (start, step, count) or None")
        if not symbols_in((item, dim)):
            inside = all(0 <= p < dim for p in positions_read(item))  # type: ignore[operator]
            require(inside, f"{item} is out of bounds for an axis of {dim}")
    kept = [item for item in key if item is None or type(item) is tuple]
    return TensorType(x.dtype, tuple(1 if item is None else item[2] for item in kept))


def _numpy_key(key: Any) -> tuple[Any, ...]:
    def convert(item: Any) -> Any:
        if min(positions_read(item), default=0) < 0:  # type: ignore[operator, type-var]
            raise IndexError(f"{item} starts before its axis")
        if not isinstance(item, tuple):
            return item
        start, step, count = item
        stop = start + count * step
        return slice(start, stop if stop >= 0 else None, step) if count else slice(0, 0)

    return (*map(convert, key), ...)  # with the Ellipsis, one element is a view and not a scalar


def _infer_split(x: TensorType, /, *, axis: int, sizes: Shape) -> list[TensorType]:
    check_axis(axis, x.ndim)
    require(type(sizes) is tuple and sizes and all(map(is_dim, sizes)), "needs a tuple of sizes")
    require(total(sizes) == x.shape[axis], f"the sizes {sizes} do not add up to {x.shape[axis]}")
    return [TensorType(x.dtype, (*x.shape[:axis], size, *x.shape[axis + 1 :])) for size in sizes]


def _split(*, axis: int, sizes: tuple[int, ...]) -> Function:
    bounds = pairwise(accumulate(sizes, initial=0))
    keys = [(slice(None),) * axis + (slice(start, stop),) for start, stop in bounds]
    return lambda x: [x[key] for key in keys]


def _infer_reshape(x: TensorType, /, *, shape: Shape) -> TensorType:
    result = TensorType(x.dtype, shape)
    is_simple = max(expansion(x.shape), expansion(shape)) <= MAX_EXPANSION
    require(is_simple, "its sizes have too many terms to multiply out")
    before, after = product(x.shape), product(shape)
    # Symbolic sizes are compared when the graph runs.
    require(before == after or symbols_in((before, after)), f"cannot turn {x} into {result}")
    return result


def _reshape(*, shape: tuple[int, ...]) -> Function:
    def reshape(x: Array) -> Array:
        return np.asarray(x).reshape(shape)

    return reshape


def _infer_transpose(x: TensorType, /, *, axes: tuple[int, ...]) -> TensorType:
    check_axes(axes, x.ndim)
    require(len(axes) == x.ndim, f"the axes {axes} are not a permutation for {x}")
    return TensorType(x.dtype, tuple(x.shape[axis] for axis in axes))


def _infer_broadcast(x: TensorType, /, *, shape: Shape) -> TensorType:
    result = TensorType(x.dtype, shape)
    require(broadcast_shapes(x.shape, shape) == shape, f"cannot stretch {x} to {result}")
    return result


def _infer_windows(x: TensorType, /, *, axis: int, size: Dim) -> TensorType:
    """Each stretch of `size` elements of an axis. The stretches lie along a new last axis."""
    check_axis(axis, x.ndim)
    require(is_dim(size), "needs a size")
    count = x.shape[axis] - size + 1
    require(not isinstance(count, int) or count > 0, f"a window of {size} does not fit in {x}")
    return TensorType(x.dtype, (*x.shape[:axis], count, *x.shape[axis + 1 :], size))


def _windows(*, axis: int, size: int) -> Function:
    return lambda x: np.lib.stride_tricks.sliding_window_view(x, size, axis)


def _infer_part(x: TensorType, /, *, imaginary: bool) -> TensorType:
    require(x.dtype.kind == "c" and type(imaginary) is bool, "takes a complex array and a bool")
    return TensorType(np.dtype(f"f{x.dtype.itemsize // 2}"), x.shape)


def _part(*, imaginary: bool) -> Function:
    return lambda x: np.asarray(x).imag if imaginary else np.asarray(x).real


define(Op("windows", Kind.VIEW, _infer_windows, _windows))
define(Op("part", Kind.VIEW, _infer_part, _part))
define(Op("index", Kind.VIEW, _infer_index, lambda key: itemgetter(_numpy_key(key))))
define(Op("split", Kind.VIEW, _infer_split, _split, multiple=True))
define(Op("reshape", Kind.VIEW, _infer_reshape, _reshape))
define(Op("transpose", Kind.VIEW, _infer_transpose, lambda axes: lambda x: x.transpose(axes)))
define(
    Op("broadcast", Kind.VIEW, _infer_broadcast, lambda shape: lambda x: np.broadcast_to(x, shape))
)
