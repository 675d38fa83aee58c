"""Indexing with integers, slices, None and the Ellipsis."""

import operator
from typing import Any

from jitinterp_ir import Dim

from ..ops.views import Key, KeyItem
from ..tracing.recorder import Form, Traced, current
from ..tracing.rules import rule
from ..tracing.stops import Unsupported
from .core import as_dim, op


@rule(operator.getitem)
def getitem(x: Traced, key: Any) -> Traced:
    items = key if type(key) is tuple else (key,)
    if not all(map(_is_basic, items)):
        raise Unsupported("it indexes with an array, a list or a mask", "Use slices or np.where")
    result = op("index", x, key=basic_key(x, items))
    is_view = result.ndim or any(item is ... for item in items)
    return result if is_view else result.in_form(Form.SCALAR)


@rule(operator.setitem, checked=False)
def setitem(x: Traced, key: Any, value: Any) -> None:
    raise Unsupported("it writes into an array", "Build the result with np.where or np.concatenate")


def _is_basic(item: Any) -> bool:
    if isinstance(item, Traced):
        return item.form is not Form.ARRAY and item.dtype.kind != "b"
    return type(item) not in (list, tuple, range, bool)


def basic_key(x: Traced, items: tuple[Any, ...]) -> Key:
    rest = [slice(None)] * (x.ndim - sum(item is not None and item is not ... for item in items))
    at = next((i for i, item in enumerate(items) if item is ...), len(items))
    dims = iter(x.shape)
    key: list[KeyItem] = []
    for item in (*items[:at], *rest, *items[at + 1 :]):
        if item is None:
            key.append(None)
        else:
            key.append((slice_range if type(item) is slice else position)(item, next(dims)))
    return tuple(key)


def position(item: Any, size: Dim) -> Dim:
    index, at_least = as_dim(item), current().at_least
    index = index if at_least(index, 0) else index + size
    if not (at_least(index, 0) and at_least(size, index + 1)):
        raise IndexError("out of bounds")
    return index


def slice_range(item: slice, size: Dim) -> tuple[Dim, int, Dim]:
    """`slice.indices`, for sizes that may be symbolic: the start, the step and the count."""
    at_least = current().at_least
    step = 1 if item.step is None else operator.index(item.step)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Any, default: Dim) -> Dim:
        if given is None:
            return default
        index = int(given) if type(given) is bool else as_dim(given)
        if at_least(index, 0):
            return index if at_least(high, index) else high
        return index + size if at_least(index + size, low) else low

    start = bound(item.start, low if step > 0 else high)
    stop = bound(item.stop, high if step > 0 else low)
    span = stop - start if step > 0 else start - stop
    count = (span + abs(step) - 1) // abs(step) if at_least(span, 0) else 0
    return (0, 1, 0) if count == 0 else (start, 1 if count == 1 else step, count)
