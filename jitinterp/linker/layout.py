"""Where values lie in memory. Every rule gives the layout that NumPy itself would.

That matters beyond speed: the layout decides the order of a sum, the BLAS routine for a product,
and whether a reshape is a view.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from jitinterp_ir import Array, Dim, DType, Shape
from jitinterp_ir.dims import product

from ..ops.views import Key, positions_read
from .sizes import Sizes

Order: TypeAlias = Sequence[int]  # axes, the outermost first


@dataclass(eq=False)
class Buffer:
    """A block of memory: one that is given, a constant, or a temporary that the program makes."""

    bytes: Dim = 0
    is_given: bool = False  # an input, or the result of a call
    is_shared: bool = False  # others can see it, so nothing may write to it unasked
    constant: Array | None = None
    is_scalar: bool = False  # it lies in a Python or NumPy scalar, where no array may point

    @property
    def is_temporary(self) -> bool:
        return not self.is_given and self.constant is None


@dataclass(frozen=True, eq=False)
class View:
    """An array within a buffer. The offset and the strides count bytes."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    offset: Dim = 0
    writeable: bool = True

    def steps_over(self, shape: Shape) -> Shape:
        """The strides when broadcast to `shape`, with 0 along every axis of size 1."""
        own = (0 if dim == 1 else s for dim, s in zip(self.shape, self.strides, strict=True))
        return (0,) * (len(shape) - len(self.shape)) + tuple(own)

    @property
    def is_c_contiguous(self) -> bool:
        dense = dense_strides(self.shape, range(len(self.shape)), self.dtype.itemsize)
        pairs = zip(self.shape, self.strides, dense, strict=True)
        return 0 in self.shape or all(dim == 1 or a == b for dim, a, b in pairs)


def dense_strides(shape: Shape, order: Order, itemsize: int) -> Shape:
    strides: list[Dim] = [0] * len(shape)
    step: Dim = itemsize
    for axis in reversed(order):
        strides[axis] = step
        step = step * (shape[axis] or 1)
    return tuple(strides)


def allocate(dtype: DType, shape: Shape, order: Order) -> View:
    size = product(shape) * dtype.itemsize
    return View(Buffer(size), dtype, shape, dense_strides(shape, order, dtype.itemsize))


def of_constant(array: Array) -> View:
    return View(Buffer(constant=array), array.dtype, array.shape, array.strides)


# The order of a new array's axes.


def common_order(rank: int, operands: Sequence[Shape], sizes: Sizes) -> list[int]:
    """The order that all these strides agree on, and C order where they conflict or are silent."""
    steps = [[abs(sizes.hint(stride)) for stride in strides] for strides in operands]
    order: list[int] = []  # the innermost first
    for axis in reversed(range(rank)):
        place = len(order)
        for candidate in reversed(range(len(order))):
            other = order[candidate]
            votes = [step[axis] < step[other] for step in steps if step[axis] and step[other]]
            if not all(votes):
                break
            if votes:
                place = candidate
        order.insert(place, axis)
    return order[::-1]


def pointwise_order(shape: Shape, operands: Sequence[View], sizes: Sizes) -> list[int]:
    return common_order(len(shape), [view.steps_over(shape) for view in operands], sizes)


def kept_order(view: View, sizes: Sizes) -> list[int]:
    """The order of a copy with `order="K"`."""
    axes = list(range(len(view.shape)))
    if view.is_c_contiguous:
        return axes
    return sorted(axes, key=lambda axis: -abs(sizes.hint(view.strides[axis])))


def joined_order(parts: Sequence[View], sizes: Sizes) -> list[int]:
    """The order of a concatenation, which NumPy sorts from the outside in."""
    steps = [[abs(sizes.hint(stride)) for stride in part.strides] for part in parts]
    order: list[int] = []
    for axis in range(len(parts[0].shape)):
        place = len(order)
        for candidate in reversed(range(len(order))):
            other = order[candidate]
            pairs = zip(parts, steps, strict=True)
            votes = [s[axis] > s[other] for p, s in pairs if p.shape[axis] != 1 != p.shape[other]]
            if not all(votes):
                break
            if votes:
                place = candidate
        order.insert(place, axis)
    return order


# Views.


def index(view: View, key: Key, sizes: Sizes) -> View:
    axes = zip(view.shape, view.strides, strict=True)
    shape: list[Dim] = []
    strides: list[Dim] = []
    offset = view.offset
    for item in key:
        if item is None:
            shape.append(1)
            strides.append(0)
            continue
        size, stride = next(axes)
        if isinstance(item, tuple):
            start, step, count = item[0], item[1], sizes.settle(item[2:])[0]
            item = (start, step, count)
            shape.append(count)
            strides.append(stride if count in (0, 1) else stride * step)
        positions = positions_read(item)
        if isinstance(item, tuple) and positions:
            # If the count turns out to be 0 these still hold, for a start at the axis's end.
            low, high = positions if item[1] > 0 else positions[::-1]
            sizes.require(low)
            sizes.require(size - 1 - high)
        elif positions:
            sizes.require(positions[0])
            sizes.require(size - 1 - positions[0])
        offset += positions[0] * stride if positions else 0
    return replace(view, shape=tuple(shape), strides=tuple(strides), offset=offset)


def with_unit_axes(view: View, axes: Sequence[int]) -> View:
    shape, strides = list(view.shape), list(view.strides)
    for axis in axes:
        shape.insert(axis, 1)
        strides.insert(axis, 0)
    return replace(view, shape=tuple(shape), strides=tuple(strides))


def as_matrices(a: View, b: View, out: View) -> list[View]:
    """The operands and the result of a product, with a vector as a row or a column."""
    if len(b.shape) == 1:
        b, out = with_unit_axes(b, [1]), with_unit_axes(out, [len(out.shape)])
    if len(a.shape) == 1:
        a, out = with_unit_axes(a, [0]), with_unit_axes(out, [len(out.shape) - 1])
    return [a, b, out]


def transpose(view: View, axes: Order) -> View:
    shape, strides = (tuple(items[axis] for axis in axes) for items in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)


def part(view: View, *, imaginary: bool) -> View:
    """The real or the imaginary half of complex elements."""
    size = view.dtype.itemsize // 2
    return replace(view, dtype=np.dtype(f"f{size}"), offset=view.offset + size * imaginary)


def diagonal(view: View) -> View:
    *outer, down, across = view.strides
    return replace(view, shape=view.shape[:-1], strides=(*outer, down + across))


def windows(view: View, axis: int, size: Dim, sizes: Sizes) -> View:
    sizes.require(view.shape[axis] - size)
    count, size = sizes.settle((view.shape[axis] - size + 1, size))
    shape = (*view.shape[:axis], count, *view.shape[axis + 1 :], size)
    return replace(view, shape=shape, strides=(*view.strides, view.strides[axis]), writeable=False)


def broadcast(view: View, shape: Shape) -> View:
    return replace(view, shape=shape, strides=view.steps_over(shape), writeable=False)


def reshape(view: View, shape: Shape, sizes: Sizes) -> View | None:
    """The view with another shape, or None if that takes a copy."""
    sizes.require(product(view.shape) - product(shape))
    sizes.require(product(shape) - product(view.shape))
    differences = sum(a != b for a, b in zip(shape, view.shape, strict=False))
    if len(shape) == len(view.shape) and differences <= 1:
        return replace(view, shape=shape)
    if sizes.is_data_dependent(shape + view.shape):
        strides = dense_strides(shape, range(len(shape)), view.dtype.itemsize)
        return replace(view, shape=shape, strides=strides) if view.is_c_contiguous else None
    if 0 in shape:
        strides = dense_strides(shape, range(len(shape)), view.dtype.itemsize)
        return replace(view, shape=shape, strides=strides)
    # Walk outwards. A run is a stretch of old axes with no gaps, and new axes must tile each run.
    old = [(dim, stride) for dim, stride in zip(view.shape, view.strides, strict=True) if dim != 1]
    found: list[Dim] = []
    base: Dim = view.dtype.itemsize
    run: Dim = 1
    tiled: Dim = 1
    for dim in reversed(shape):
        if dim != 1 and sizes.equal(run, tiled):
            (run, base), tiled = old.pop(), 1
        found.append(base * tiled)
        tiled = tiled * dim
        while not sizes.at_least(run, tiled):
            size, stride = old.pop()
            if not sizes.equal(stride, base * run):
                return None
            run = run * size
    return replace(view, shape=shape, strides=tuple(reversed(found)))


# Overlap.


def is_same(a: View, b: View) -> bool:
    """Whether two views have the same elements in the same places."""
    same_start = a.buffer is b.buffer and a.offset == b.offset and a.dtype == b.dtype
    return same_start and a.shape == b.shape and a.steps_over(a.shape) == b.steps_over(b.shape)


def extent(view: View, sizes: Sizes) -> tuple[Dim, Dim]:
    """The offsets of a view's first byte, and of the one after its last."""
    low, high = view.offset, view.offset + view.dtype.itemsize
    for dim, stride in zip(view.shape, view.strides, strict=True):
        if sizes.at_least(stride, 0):
            high += stride * (dim - 1)
        else:
            low += stride * (dim - 1)
    return (0, 0) if 0 in view.shape else (low, high)


def may_overlap(a: View, b: View, sizes: Sizes) -> bool:
    """For two views of one buffer. It errs towards True."""
    if 0 in a.shape or 0 in b.shape:
        return False
    if sizes.is_data_dependent((*a.shape, *a.strides, *b.shape, *b.strides)):
        return True
    (a_low, a_high), (b_low, b_high) = extent(a, sizes), extent(b, sizes)
    return not any(isinstance(gap, int) and gap >= 0 for gap in (b_low - a_high, a_low - b_high))


def overlaps_itself(view: View, sizes: Sizes) -> bool:
    """Whether two elements may share memory, as in a broadcast or in sliding windows."""
    pairs = zip(view.shape, view.strides, strict=True)
    axes = [(dim, s if sizes.at_least(s, 0) else -s) for dim, s in pairs if dim != 1]
    span: Dim = view.dtype.itemsize
    for dim, stride in sorted(axes, key=lambda axis: sizes.hint(axis[1])):
        if 0 not in view.shape and not sizes.at_least(stride, span):
            return True
        span += stride * (dim - 1)
    return False
