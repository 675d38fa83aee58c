"""Adds up the contributions to a value's cotangent.

Contributions to slices are the delicate part. A few large ones are padded or joined, which fuses.
Small ones are written in place, so that a loop over elements costs what it did going forwards.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

from jitinterp_ir import Dim, Shape, TensorType, Value
from jitinterp_ir.dims import product

from ..ops.views import Key, KeyItem, whole
from .table import Scatter, Slice
from .terms import Emitter, Term

MAX_PADDED = 9
MAX_JOINED = 32


class Cotangents:
    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self._dense: dict[Value, Term] = {}
        self._slices: dict[Value, dict[Key, Term]] = defaultdict(dict)
        self._scatters: dict[Value, list[Scatter]] = defaultdict(list)

    def add(self, value: Value, part: Term | Slice | Scatter) -> None:
        if isinstance(part, Scatter):
            self._scatters[value].append(part)
            return
        if isinstance(part, Slice):
            key, part = _plain(part, value.shape)
            if key != tuple(map(whole, value.shape)):
                slices = self._slices[value]
                slices[key] = slices[key] + part if key in slices else part
                return
        part = part.sum_to(value.shape)
        self._dense[value] = self._dense[value] + part if value in self._dense else part

    def take(self, value: Value) -> Term | None:
        """The total, or None if it is zero."""
        total, slices = self._dense.pop(value, None), self._slices.pop(value, {})
        if slices and _cover_much(slices, value.shape, has_dense=total is not None):
            parts = _joined(slices, value.type) or _padded(slices, value.type)
            if parts:
                total, slices = reduce(Term.__add__, [total, *parts] if total else parts), {}
        for key, part in slices.items():
            new = total.index(key) + part if total else part
            total = (total or self.zeros(value)).op("write", new, path=(("index", key),))
        for indices, part in self._scatters.pop(value, []):
            total = (total or self.zeros(value)).op("write", part, *indices, path=(), combine="add")
        return total

    def zeros(self, value: Value) -> Term:
        return self.emitter.full(0, value.type)


def _plain(part: Slice, shape: Shape) -> Slice:
    """The same, with no new axes in the key, no step of -1, and no position on an axis of 1."""
    key: list[KeyItem] = []
    undo: list[KeyItem] = []
    dims = iter(shape)
    for item in part.key:
        size = None if item is None else next(dims)
        if item is None:
            undo.append(0)
        elif isinstance(item, tuple):
            start, step, count = item
            is_flipped = step == -1 and count != 0
            key.append((start - count + 1, 1, count) if is_flipped else item)
            undo.append((count - 1, -1, count) if is_flipped else whole(count))
        else:
            key.append(whole(1) if size == 1 else item)
            undo += [None] * (size == 1)
    return Slice(tuple(key), part.term.index(undo))


def _cover_much(slices: Mapping[Key, Term], shape: Shape, *, has_dense: bool) -> bool:
    """Whether a pass over all of the array costs no more than these writes would."""
    covered, size = sum(product(part.shape) for part in slices.values()), product(shape)
    if isinstance(covered, int) and isinstance(size, int):
        return 2 * covered >= size or (size <= MAX_JOINED and not has_dense)
    return all(
        isinstance(item[2] - dim if isinstance(item, tuple) else dim, int)
        for key in slices
        for item, dim in zip(key, shape, strict=True)
    )


def _joined(slices: Mapping[Key, Term], kind: TensorType) -> list[Term]:
    """One join, if the slices lie side by side along one axis."""
    axes = {
        axis for key in slices for axis, item in enumerate(key) if item != whole(kind.shape[axis])
    }
    if len(axes) != 1 or len(slices) > MAX_JOINED:
        return []
    axis, first = axes.pop(), next(iter(slices.values()))
    items, length = {key[axis]: part for key, part in slices.items()}, kind.shape[axis]
    if all(isinstance(item, int) for item in items) and isinstance(length, int):
        if length <= MAX_JOINED:
            zero = first.emitter.full(0, first.value.type)
            return [
                first.emitter.op("stack", *(items.get(k, zero) for k in range(length)), axis=axis)
            ]
    starts = {
        item[0]: part for item, part in items.items() if isinstance(item, tuple) and item[1] == 1
    }
    pieces, reached = list[Term](), kind.shape[axis] * 0
    while len(starts) + len(pieces) == len(items) and reached in starts:
        pieces.append(starts.pop(reached))
        reached += pieces[-1].shape[axis]
    is_whole = len(pieces) == len(items) and reached == length
    return [first.emitter.op("concatenate", *pieces, axis=axis)] if is_whole else []


def _padded(slices: Mapping[Key, Term], kind: TensorType) -> list[Term]:
    steps = {item[1] for key in slices for item in key if isinstance(item, tuple)}
    if len(slices) > MAX_PADDED or steps - {1}:
        return []
    return [_pad(key, part, kind.shape) for key, part in slices.items()]


def _pad(key: Sequence[KeyItem], part: Term, shape: Shape) -> Term:
    part = part.expand(*(axis for axis, item in enumerate(key) if not isinstance(item, tuple)))
    for axis, item in enumerate(key):
        start: Dim = (item[0] if isinstance(item, tuple) else item) or 0
        part = part.pad(axis, start, shape[axis] - start - part.shape[axis])
    return part
