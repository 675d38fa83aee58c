"""Positions and slices that a compiled loop changes from pass to pass.

Elsewhere the tracer looks at an index, sees that it is positive and within bounds, and guards that.
Here the graph itself wraps and clamps, so that it holds for every pass.
"""

from typing import Any, TypeGuard

import numpy as np

from jitinterp_ir import Dim

from ...tracing.recording.recorder import current
from ...tracing.recording.traced import Traced
from ..core import INT64, as_dim, cast, op


def is_changing(item: object) -> TypeGuard[Traced]:
    is_integer = isinstance(item, Traced) and not item.ndim and item.dtype.kind in "iu"
    return is_integer and item.dim is None and current().is_unsure(item)  # type: ignore[attr-defined,arg-type]


def integer(item: Traced | Dim) -> Traced:
    """As an int64 scalar of the graph."""
    if isinstance(item, Traced):
        if item.dtype == np.uint64:
            fits = op("less", item, current().constant(np.array(2**63, np.uint64)))
            current().require(fits, "an index fits in 64 bits")
        return cast(item, INT64)
    return (
        current().constant(np.array(item, INT64)) if isinstance(item, int) else op("size", dim=item)
    )


def calculate(name: str, *operands: Traced | Dim) -> Traced:
    """An op on int64 scalars, which the caller knows not to overflow."""
    return op(name, *map(integer, operands))


def wrapped(index: Traced | Dim, size: Traced | Dim) -> Traced:
    return op("where", calculate("less", index, 0), calculate("add", index, size), integer(index))


def position(item: Traced, size: Dim) -> Dim:
    recorder, index = current(), wrapped(item, size)
    found = recorder.dimension(index, max(0, min(int(index.example), recorder.hint(size) - 1)))
    recorder.assume(size - 1 - found, "an index is in bounds")
    return found


def slice_range(start: Any, stop: Any, step: int, size: Dim) -> tuple[Dim, int, Dim]:
    recorder, (low, high) = current(), (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Any, default: Dim) -> Traced:
        if given is None:
            return integer(default)
        index = wrapped(given if is_changing(given) else as_dim(given), size)
        return calculate("minimum", calculate("maximum", index, low), high)

    def as_size(x: Traced) -> Dim:
        return recorder.dimension(x, int(x.example))

    first, last = bound(start, low if step > 0 else high), bound(stop, high if step > 0 else low)
    span = calculate("subtract", *((last, first) if step > 0 else (first, last)))
    if abs(step) > 1:
        span = calculate("floor_divide", calculate("add", span, abs(step) - 1), abs(step))
    origin = as_size(first) if step > 0 else as_size(calculate("add", first, 1)) - 1
    return origin, step, as_size(calculate("maximum", span, 0))


def strided_places(key: slice, size: Dim) -> Traced:
    """The positions of a slice whose step changes. A view's step is a constant of the graph."""
    recorder, step = current(), integer(key.step)
    recorder.require(calculate("greater", step, 0), "a changing step is positive")
    start, _, span = slice_range(key.start, key.stop, 1, size)
    count = calculate("negative", calculate("floor_divide", calculate("negative", span), step))
    counter = op("iota", size=recorder.dimension(count, max(int(count.example), 0)))
    return op("add", op("multiply", counter, step), integer(start))
