"""Sees through the iterators of `for` loops, to count their passes and to index their items."""

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ...surface.core import is_array
from ...surface.numpy.changing_indices import calculate
from ...tracing.python.attributes import class_of
from ...tracing.python.host import Host
from ...tracing.recording.counted import Count, Counted
from ...tracing.recording.recorder import current
from ...tracing.recording.traced import Form, Traced

RANGE_ITERATOR = type(iter(range(0)))
LARGEST = 2**62


def _python(x: Traced) -> Traced:
    return x.in_form(Form.PYTHON)


def stepped(start: Count, step: Count, k: Count) -> Count:
    """An item of a range lies between its ends, so this cannot overflow."""
    if not any(isinstance(x, Traced) for x in (start, step, k)):
        return start + step * k
    offset = k if type(step) is int and step == 1 else calculate("multiply", k, step)
    is_first = type(start) is int and start == 0 and isinstance(offset, Traced)
    return _python(offset if is_first else calculate("add", offset, start))  # type: ignore[arg-type]


def counted_range(host: Host, *args: Any) -> Counted:
    """`iter(range(*args))`, for arguments that may be traced."""
    bounds = [host.call(operator.index, x) for x in args]
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if isinstance(step, Traced):
        current().require(calculate("not_equal", step, 0), "the step of a range is not zero")
    elif step == 0:
        raise ValueError("the step of a range is zero")
    if type(step) is int and step == 1:
        count = stop if type(start) is int and start == 0 else stop - start
    else:
        count = -((start - stop) // step)

    def item(k: Count) -> Count:
        if isinstance(k, Traced):
            return stepped(start, step, k)
        first, by = map(current().concrete, (start, step))  # an unrolled loop has plain indices
        return int(first + by * k)

    return Counted(lambda: count, item)


def grid(counts: Sequence[Count], make: Callable[[tuple[Count, ...]], Any]) -> Counted:
    """Goes through all indices below the counts, in C order. Those must not be negative."""
    total = reduce(operator.mul, counts, 1)

    def item(k: Count) -> Any:
        indices: list[Count] = []
        for count in reversed(counts[1:]):
            k, index = _quotient_and_rest(k, count)
            indices.append(index)
        return make((k, *reversed(indices)) if counts else ())

    return Counted(lambda: total, item)


def _quotient_and_rest(k: Count, count: Count) -> tuple[Count, Count]:
    if isinstance(k, int) and isinstance(count, int):
        return divmod(k, count)
    quotient = _python(calculate("floor_divide", k, count))
    return quotient, _python(calculate("subtract", k, calculate("multiply", quotient, count)))


def grid_for(function: Any, args: Sequence[Any]) -> Counted | None:
    """For `itertools.product` of ranges, `np.ndindex` and `np.ndenumerate`."""
    if function is itertools.product:
        if not all(type(x) is range and max(abs(x.start), abs(x.stop)) < 2**31 for x in args):
            return None
        return grid(
            list(map(len, args)),
            lambda ks: tuple(stepped(x.start, x.step, k) for x, k in zip(args, ks, strict=True)),
        )
    if function is np.ndenumerate:
        if len(args) != 1 or not is_array(x := args[0]):
            return None
        counted = grid(list(map(current().size, x.shape)), lambda ks: (ks, x[ks]))
        return replace(counted, sources=(x,))
    sizes = args[0] if len(args) == 1 and type(args[0]) is tuple else args
    if not all(class_of(size) is int for size in sizes):
        return None
    for size in sizes:
        current().require(calculate("greater_equal", size, 0), "no size is negative")
    return grid(sizes, tuple)


def as_counted(iterator: Any) -> Counted | None:
    """What is left of an iterator, as a new one that has not begun. The iterator does not move."""
    kind = type(iterator)
    if kind is Counted:
        done = iterator.done
        if not done:
            return Counted(iterator.count, iterator.item)
        return Counted(
            lambda: iterator.count() - done, lambda k: iterator.item(stepped(done, 1, k))
        )
    if kind is RANGE_ITERATOR:
        _, (whole,), done = iterator.__reduce__()
        rest = whole[done:]
        if max(abs(rest.start), abs(rest.stop), abs(rest.step)) >= LARGEST:
            return None
        return Counted(lambda: len(rest), lambda k: stepped(rest.start, rest.step, k))
    if kind is enumerate:
        inner, first = iterator.__reduce__()[1]
        if (counted := as_counted(inner)) is None or abs(first) >= LARGEST:
            return None
        return Counted(counted.count, lambda k: (stepped(first, 1, k), counted.item(k)))
    return _zipped(*iterator.__reduce__()[1:]) if kind is zip else None


def _zipped(iterators: tuple[Any, ...], is_strict: bool = False) -> Counted | None:
    parts = [part for part in map(as_counted, iterators) if part]
    if not parts or len(parts) < len(iterators):
        return None

    def smaller(a: Count, b: Count) -> Count:
        if not (isinstance(a, Traced) or isinstance(b, Traced)):
            if is_strict and max(a, 0) != max(b, 0):
                raise ValueError("the arguments of zip differ in length")
            return min(a, b)
        if is_strict:
            current().require(calculate("equal", a, b), "the arguments of zip have one length")
        return _python(calculate("minimum", a, b))

    return Counted(
        lambda: reduce(smaller, (part.count() for part in parts)),
        lambda k: tuple(part.item(k) for part in parts),
    )
