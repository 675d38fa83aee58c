"""Indexing, for reading and for writing."""

import operator
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Dim, Shape

from ...ops.registry import broadcast_shapes
from ...ops.views import Key, KeyItem
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import method, rule
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import (
    INT64,
    as_dim,
    as_scalar,
    asarray,
    broadcastable,
    cast,
    is_array,
    op,
    with_shape,
    with_unit_axes,
)
from . import changing_indices as changing


class Selection(NamedTuple):
    """A key, as a view and the arrays that index its leading axes: integers, or one mask."""

    view: Traced
    indices: list[Traced]
    place: int  # where NumPy puts the axes that the indices make

    @property
    def is_masked(self) -> bool:
        return self.indices[0].dtype.kind == "b"

    @property
    def index_rank(self) -> int:
        return 1 if self.is_masked else max(index.ndim for index in self.indices)

    @property
    def rest(self) -> Shape:
        """The axes that are not indexed."""
        return self.view.shape[self.indices[0].ndim if self.is_masked else len(self.indices) :]

    @property
    def shape(self) -> Shape:
        """Of `view[indices]`, for integer indices."""
        return broadcast_shapes(*(index.shape for index in self.indices)) + self.rest

    def numpy_order(self) -> tuple[int, ...]:
        """The permutation from the axes of `view[indices]` to those of NumPy's result."""
        rank, others = self.index_rank, range(self.index_rank, self.index_rank + len(self.rest))
        return (*others[: self.place], *range(rank), *others[self.place :])


def select(x: Traced, key: Any) -> Selection:
    given = key if type(key) is tuple else (key,)
    if len(given) == 1 and _is_single_bool(given[0]):  # a mask over a new axis of one element
        return select(with_unit_axes(x, [0]), with_unit_axes(asarray(given[0]), [0]))
    items = list(map(_index_array, given))
    arrays = [item for item in items if is_array(item)]
    if not arrays:
        return Selection(op("index", x, key=basic_key(x, items)), [], 0)
    # Each array becomes a whole slice. Integers go at once, but count in placing the new axes.
    covered = [item.ndim if is_array(item) and item.dtype == bool else 1 for item in items]
    spare = x.ndim - sum(n for item, n in zip(items, covered, strict=True) if _takes_axis(item))
    basic: list[Any] = []
    axes: list[int] = []
    marked: list[int] = []
    position = first = 0
    for number, (item, count) in enumerate(zip(items, covered, strict=True)):
        if _takes_axis(item) and type(item) is not slice:
            first = first if marked else position
            marked.append(number)
        if is_array(item):
            axes += range(position, position + count)
        basic += [slice(None)] * count if is_array(item) else [item]
        is_integer = marked[-1:] == [number] and not is_array(item)
        position += spare if item is ... else 0 if is_integer else count
    view = op("index", x, key=basic_key(x, basic))
    view = op("transpose", view, axes=(*axes, *(a for a in range(view.ndim) if a not in axes)))
    indices: list[Traced] = []
    for array in arrays:
        if array.dtype == bool:
            mask = with_shape(array, view.shape[len(indices) :][: array.ndim])
            indices += [mask] if len(arrays) == 1 else nonzero(mask)
        else:
            indices.append(cast(array, INT64))
    are_adjacent = marked[-1] - marked[0] < len(marked)
    return Selection(view, broadcastable(indices), first if are_adjacent else 0)


def _index_array(item: Any) -> Any:
    if type(item) in (list, tuple, range):
        item = asarray(item) if len(item) else asarray(item, INT64)
    if _is_single_bool(item):
        raise Unsupported("it indexes with a single bool beside other indices", "Use an `if`")
    if isinstance(item, Traced) and item.dtype.kind not in "biu":
        raise IndexError("an index must be an integer or a bool")
    return item


def _is_single_bool(item: Any) -> bool:
    return type(item) is bool or (isinstance(item, Traced) and item.dtype == bool and not item.ndim)


def _takes_axis(item: Any) -> bool:
    return item is not None and item is not ...


def has_ellipsis(key: Any) -> bool:
    return any(item is ... for item in (key if type(key) is tuple else (key,)))


@rule(operator.getitem)
def getitem(x: Traced, key: Any) -> Traced:
    chosen = select(x, key)
    if not chosen.indices:
        return chosen.view if has_ellipsis(key) else as_scalar(chosen.view)
    if chosen.is_masked:
        count = int(np.count_nonzero(chosen.indices[0].example))
        attrs = current().bind_sizes([count], *chosen.indices)
        result = op("compress", chosen.view, *chosen.indices, **attrs)
    else:
        result = op("gather", chosen.view, *chosen.indices)
    return op("transpose", result, axes=chosen.numpy_order()) if chosen.place else as_scalar(result)


@rule(np.nonzero)
@method("nonzero")
def nonzero(a: Any) -> tuple[Traced, ...]:
    x = asarray(a)
    attrs = current().bind_sizes([int(np.count_nonzero(x.example))], x)
    return tuple(current().node("nonzero", x, **attrs))


def basic_key(x: Traced, items: list[Any]) -> Key:
    spare = x.ndim - sum(map(_takes_axis, items))
    if spare < 0 or sum(item is ... for item in items) > 1:
        raise IndexError("too many indices")
    at = next((i for i, item in enumerate(items) if item is ...), len(items))
    dims = iter(x.shape)
    key: list[KeyItem] = []
    for item in (*items[:at], *[slice(None)] * spare, *items[at + 1 :]):
        if item is None:
            key.append(None)
        else:
            key.append((slice_range if type(item) is slice else position)(item, next(dims)))
    return tuple(key)


def position(item: Any, size: Dim) -> Dim:
    if changing.is_changing(item):
        return changing.position(item, size)
    index, at_least = as_dim(item), current().at_least
    index = index if at_least(index, 0) else index + size
    if not (at_least(index, 0) and at_least(size, index + 1)):
        raise IndexError("out of bounds")
    return index


def slice_range(item: slice, size: Dim) -> tuple[Dim, int, Dim]:
    """`slice.indices`, for sizes that may be symbolic: the start, the step and the count."""
    at_least = current().at_least
    step = 1 if item.step is None else operator.index(item.step)
    if step and any(map(changing.is_changing, (item.start, item.stop))):
        return changing.slice_range(item.start, item.stop, step, size)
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
