"""Sees through the iterators of `for` loops, to count their passes and to index their items."""

import operator
from functools import reduce
from typing import Any

from ...surface.numpy.changing_indices import calculate
from ...tracing.python.host import Host
from ...tracing.recording.counted import Count, Counted
from ...tracing.recording.recorder import current
from ...tracing.recording.traced import Form, Traced

_RANGE_ITERATOR = type(iter(range(0)))
_LARGEST = 2**62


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
    if kind is _RANGE_ITERATOR:
        _, (whole,), done = iterator.__reduce__()
        rest = whole[done:]
        if max(abs(rest.start), abs(rest.stop), abs(rest.step)) >= _LARGEST:
            return None
        return Counted(lambda: len(rest), lambda k: stepped(rest.start, rest.step, k))
    if kind is enumerate:
        inner, first = iterator.__reduce__()[1]
        if (counted := as_counted(inner)) is None or abs(first) >= _LARGEST:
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
