"""What is left of a running iterator of CPython's, as the arguments of a loop's segment."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from ..flow.python.iterators import LARGEST, RANGE_ITERATOR, stepped
from ..tracing.recording.counted import Count
from ..tracing.recording.traced import Form

# Nested tuples, each with its kind first. The numbers are NumPy's, so no trace takes them as fixed.
Rest: TypeAlias = tuple[Any, ...]

_SEQUENCE_ITERATOR = type(iter(np.zeros(0)))


def rest_of(iterator: Any, variables: Sequence[Any], seen: set[int]) -> tuple[Rest, int]:
    """A description, and the number of items. That is 0 if they cannot be told in advance.

    An array that is one of the `variables` is named by its place, or it would overlap itself.
    """
    kind = type(iterator)
    if kind not in (RANGE_ITERATOR, _SEQUENCE_ITERATOR, enumerate, zip) or id(iterator) in seen:
        return (), 0
    seen.add(id(iterator))
    _, parts, *state = iterator.__reduce__()
    if kind is zip:
        found = [rest_of(part, variables, seen) for part in parts]
        return ("zip", *(rest for rest, _ in found)), min((n for _, n in found), default=0)
    if kind is enumerate and abs(parts[1]) < LARGEST:
        inner, count = rest_of(parts[0], variables, seen)
        return ("enumerate", np.int64(parts[1]), inner), count
    if kind is _SEQUENCE_ITERATOR and type(parts[0]) is np.ndarray and parts[0].ndim:
        array = next((str(k) for k, x in enumerate(variables) if x is parts[0]), parts[0])
        return ("rows", np.int64(state[0]), array), max(len(parts[0]) - state[0], 0)
    if kind is RANGE_ITERATOR:
        rest = parts[0][state[0] :]
        if max(abs(rest.start), abs(rest.stop), abs(rest.step)) < LARGEST:
            return ("range", np.int64(rest.start), rest.step), len(rest)
    return (), 0


def advance(iterator: Any, count: int) -> None:
    if type(iterator) in (RANGE_ITERATOR, _SEQUENCE_ITERATOR):
        iterator.__setstate__((iterator.__reduce__()[2] or 0) + count)
    else:
        deque(islice(iterator, count), 0)


def with_arrays(rest: Any, variable: Callable[[int], Any]) -> Any:
    """`rest` has become a value of the traced program."""
    if type(rest) is tuple:
        return tuple(with_arrays(part, variable) for part in rest)
    return variable(int(rest)) if type(rest) is str and rest.isdigit() else rest


def traced_item(rest: Rest, k: Count) -> Any:
    kind, *parts = rest
    if kind == "zip":
        return tuple(traced_item(part, k) for part in parts)
    first, other = parts[0].in_form(Form.PYTHON), parts[1]
    number = stepped(first, other if kind == "range" else 1, k)
    if kind == "enumerate":
        return number, traced_item(other, k)
    return number if kind == "range" else other[number]
