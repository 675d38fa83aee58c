"""A list or a deque that a compiled loop changes, or indexes: arrays of a fixed capacity.

There is an array for each graph value of the items' pattern. An attempt at the trace that finds a
new kind of item, or too little room, notes that in the choices and starts again.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Dim, DType, Opaque, Shape

from ...surface.core import INT64, cast, op, part
from ...surface.numpy.changing_indices import calculate, integer, wrapped
from ...tracing.recording.counted import Count, Counted
from ...tracing.recording.plain import is_atom
from ...tracing.recording.proxies import Assembled, Record
from ...tracing.recording.recorder import current
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from .aliases import Aliases
from .choices import Choices, Retrace, Site
from .merging import arrays_in
from .patterns import (
    Items,
    Leaf,
    Origins,
    Pattern,
    Variant,
    flatten,
    join,
    pattern_of,
    scalar,
    types_of,
    unflatten,
)
from .state import Changeable

MAX_BYTES = 1 << 30
MAX_EXPECTED = 1 << 22  # items, until a run has needed more
_BY_VALUE = Origins(
    lambda x: is_atom(x) and type(x) not in (bool, int, float, complex), lambda x: False
)


def _room(dtype: DType, shape: Shape) -> Traced:
    """Under `jit` it is not filled, so that room which is not used costs nothing."""
    recorder, zeros = current(), op("broadcast", scalar(0, dtype), shape=shape)
    is_private = recorder.is_for_jit and not recorder.tapes
    return op("copy", zeros, order="C", **{"room": Opaque("room", None)} if is_private else {})


def _has_mutable_items(pattern: Pattern) -> bool:
    return any(
        x.container.is_mutable or any(map(_has_mutable_items, x.parts))
        for x in pattern
        if isinstance(x, Items)
    )


def _plus(a: Count, b: Count) -> Count:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    is_zero = isinstance(b, int) and b == 0
    return a if is_zero else calculate("add", a, b).in_form(Form.PYTHON)


class GrowingList(Assembled, Changeable):
    """Its items lie from `head` on. The attributes that are not slots cross loops and branches."""

    __slots__ = ("aliases", "choices", "demands", "made_in", "pattern", "site")

    def __init__(
        self, choices: Choices, site: Site, items: list[Any], made_in: Sequence[object]
    ) -> None:
        """`made_in` has the loops that are open."""
        self.made_in = made_in
        self.choices, self.site, self.aliases = choices, site, Aliases()
        self.has_lent_arrays: Traced | bool = False  # in this run, ones that had another name
        self.demands: dict[Hashable, int] = {}  # the items to expect from each call that adds some
        self.pattern: Pattern = choices.items[site]
        self._admit(*items)
        capacity = len(items) + choices.capacities[site] * choices.room
        kinds = types_of(self.pattern)
        item_bytes = sum(current().any_example(kind).nbytes for kind in kinds)
        if capacity * item_bytes > MAX_BYTES:
            raise Unsupported("a list that a loop appends to could grow too large", "Fill an array")
        self.head: Count = 0
        self.length: Count = len(items)
        self.capacity = capacity
        self.arrays = tuple(_room(x.dtype, (capacity, *x.shape)) for x in kinds)
        self._fill(items)

    def expect(self, call: Hashable, count: int) -> None:
        self.demands[call] = max(count, self.demands.get(call, 0))
        total = min(sum(self.demands.values()), MAX_EXPECTED)
        if total > self.choices.capacities[self.site]:
            self.choices.capacities[self.site] = total
            raise Retrace

    def _fill(self, items: list[Any]) -> None:
        if len(kinds := set(map(type, items))) == 1 and kinds <= {bool, int, float}:
            values = flatten(items[0], self.pattern, _BY_VALUE)
            for place, (array, value) in enumerate(zip(self.arrays, values, strict=True)):
                if value is not None:
                    is_the_tag = place == 0 and len(self.pattern) > 1
                    given = (
                        value if is_the_tag else current().constant(np.array(items, array.dtype))
                    )
                    current().write(part(array, 0, 0, len(items)), given)
            return
        for place, item in enumerate(items):
            self._put(place, item)

    def _admit(self, *items: Any) -> None:
        patterns = (pattern_of(item, _BY_VALUE) for item in items)
        if (wider := join(_BY_VALUE, self.pattern, *patterns)) != self.pattern:
            self.choices.items[self.site] = wider
            raise Retrace

    def _put(self, place: Count, item: Any) -> None:
        self._admit(item)
        for x in arrays_in(item):
            self.aliases.note_put(x)
        for array, value in zip(self.arrays, flatten(item, self.pattern, _BY_VALUE), strict=True):
            if value is not None:
                current().write(array, value, integer(_plus(place, self.head)))

    def _get(self, place: Count) -> Any:
        if not self.pattern:
            raise IndexError("the list is empty")
        if _has_mutable_items(self.pattern):
            raise Unsupported("it reads an object that a loop has put in a list", "Use tuples")
        values = (op("gather", array, integer(_plus(place, self.head))) for array in self.arrays)
        item = unflatten(self.pattern, values, lambda *_: None)
        for x in arrays_in(item):
            self.aliases.note_taken(x)
        return item

    def _place(self, index: Any) -> Traced:
        index = current().call(operator.index, index)
        place = wrapped(index, self.length)
        for holds in (calculate("greater_equal", place, 0), calculate("less", place, self.length)):
            current().require(holds, "an index of a list is in range")
        return place

    def append(self, item: Any) -> None:
        self._put(self.length, item)
        self.length = _plus(self.length, 1)

    def pop(self, index: Any = -1) -> Any:
        if type(index) is not int or index not in (0, -1):
            raise Unsupported("it pops from the middle of a list that a loop changes")
        item = self._get(self._place(index))
        self.head, self.length = _plus(self.head, index + 1), _plus(self.length, -1)
        return item

    def clear(self) -> None:
        self.head = self.length = 0

    def method(self, name: str) -> Callable[..., Any]:
        if name not in ("append", "pop", "clear"):
            raise Unsupported(f"it calls list.{name} on a list that a loop changes")
        found: Callable[..., Any] = getattr(self, name)
        return found

    def item(self, index: Any) -> Any:
        if type(index) is slice:
            raise Unsupported("it slices a list that a loop changes", "Make it an array first")
        return self._get(self._place(index))

    def set_item(self, index: Any, item: Any) -> None:
        if type(index) is slice:
            raise Unsupported("it assigns to a slice of a list that a loop changes")
        self._put(self._place(index), item)

    def iterator(self) -> Counted:
        return Counted(lambda: self.length, self._get, (self,))

    def backwards(self) -> Counted:
        forwards, length = self.iterator(), self.length

        def count() -> Count:
            if forwards.count() is not length:
                raise Unsupported("it resizes a list while it goes through it backwards")
            return length

        return Counted(count, forwards.backwards().item, (self,))

    def _used(self) -> list[Traced]:
        head, length = (self._as_size(count) for count in (self.head, self.length))
        current().assume(self.capacity - head - length, "a list has room")
        return [part(array, 0, head, length) for array in self.arrays]

    def _as_size(self, count: Count) -> Dim:
        if isinstance(count, int):
            return count
        recorder = current()
        guess = min(self.capacity, 8) if count is self.length else 0
        return recorder.dimension(count, guess if recorder.is_guess(count) else int(count.example))

    def as_array(self, *, may_be_empty: bool = False) -> Any:
        """What `np.array` makes of it. An empty list gives float64, whatever its items would be."""
        leaves = [leaf for leaf in self.pattern if isinstance(leaf, Leaf)]
        if not self.pattern:
            return current().constant(np.array([]))
        if len(leaves) < len(self.pattern) or len({leaf.shape for leaf in leaves}) > 1:
            return self._table()
        if any(sorted(leaf.axes) != list(leaf.axes) for leaf in leaves):
            raise Unsupported(
                "it makes an array of a list of transposed arrays that a loop changes"
            )
        array = op("copy", self._promoted(leaves), order="C")
        if array.dtype == np.float64 and array.ndim == 1:
            return array
        is_empty = calculate("equal", self.length, 0)
        if may_be_empty and not is_empty.fixed:
            tag = cast(is_empty, INT64).in_form(Form.SCALAR)
            return Variant(tag, (array, current().constant(np.array([]))))
        current().require(is_empty, "a list is not empty", expect=False)
        return array

    def _promoted(self, leaves: list[Leaf]) -> Traced:
        arrays = self._used()
        if len({leaf.dtype for leaf in leaves}) == 1 and (len(leaves) == 1 or len(arrays) == 2):
            return arrays[-1]
        dtype, tags = np.result_type(*(leaf.dtype for leaf in leaves)), arrays[0]
        if (
            len(arrays) != len(leaves) + 1
            or leaves[0].shape
            or all(x.dtype != dtype for x in leaves)
        ):
            raise Unsupported("it makes an array of a list of mixed types that a loop changes")
        widest = next(k for k, leaf in enumerate(leaves) if leaf.dtype == dtype)
        has_widest = op("any", op("equal", tags, scalar(widest, INT64)), axes=(0,))
        current().require(has_widest, f"a list has an item of {dtype}")
        result = cast(arrays[1], dtype)
        for place, array in enumerate(arrays[2:], 1):
            result = op(
                "where", op("equal", tags, scalar(place, INT64)), cast(array, dtype), result
            )
        return result

    def _table(self) -> Traced:
        """Of rows of numbers, each of one dtype."""
        row, *others = self.pattern
        is_a_row = isinstance(row, Items) and row.container.kind in (tuple, list, Record)
        parts = row.parts if isinstance(row, Items) and is_a_row and not others else ()
        dtypes = [
            {x.dtype if isinstance(x, Leaf) and not x.shape else "" for x in each} for each in parts
        ]
        if not parts or any(len(each) > 1 or "" in each for each in dtypes):
            raise Unsupported("it makes an array of a list of mixed items that a loop changes")
        arrays = iter(self._used())
        columns = [[next(arrays) for _ in types_of(each)][-1] for each in parts]
        current().require(calculate("equal", self.length, 0), "a list is not empty", expect=False)
        dtype = np.result_type(*(x.dtype for x in columns))
        return op("copy", op("stack", *(cast(x, dtype) for x in columns), axis=1), order="C")

    def recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        pattern = self.pattern
        return (lambda length, *arrays: _real_items(pattern, iter(arrays), length)), (
            self.length,
            *self._used(),
        )


class GrowingDeque(GrowingList):
    __slots__ = ("limit",)

    def __init__(
        self,
        choices: Choices,
        site: Site,
        items: list[Any],
        made_in: Sequence[object],
        limit: int | None,
    ) -> None:
        super().__init__(choices, site, list(deque(items, limit)), made_in)
        self.limit = limit
        self.changes: Count = 0

    def append(self, item: Any) -> None:
        super().append(item)
        if self.limit is not None:
            extra = cast(calculate("greater", self.length, self.limit), INT64)
            self.head = _plus(self.head, extra.in_form(Form.PYTHON))
            self.length = calculate("subtract", self.length, extra).in_form(Form.PYTHON)

    def method(self, name: str) -> Callable[..., Any]:
        methods: dict[str, Callable[..., Any]] = {"append": self.append, "clear": self.clear}
        methods |= {"pop": lambda: self.pop(-1), "popleft": lambda: self.pop(0)}
        if name not in methods:
            raise Unsupported(f"it uses deque.{name} on a deque that a loop changes")

        def change(*args: Any) -> Any:
            self.changes = _plus(self.changes, 1)
            return methods[name](*args)

        return change

    def iterator(self) -> Counted:
        """Python raises if a deque changes under its iterator."""
        changes = self.changes

        def count() -> Count:
            if self.changes is not changes:
                raise Unsupported("it changes a deque while it goes through it")
            return self.length

        return Counted(count, self._get, (self,))

    def recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        (make, arguments), limit = super().recipe(), self.limit
        return (lambda *parts: deque(make(*parts), limit)), arguments


def _real_items(pattern: Pattern, arrays: Iterator[Any], length: int) -> list[Any]:
    """The list itself, from the arrays that a run has filled."""
    tags = next(arrays).tolist() if len(pattern) > 1 else None
    columns: list[list[Any]] = []
    scalars: dict[Any, Any] = {}
    for option in pattern:
        if isinstance(option, Leaf) and option.form is Form.ARRAY:
            axes = np.argsort(option.axes).tolist()
            rows = next(arrays)
            columns.append([rows[k, ...].transpose(axes).copy("K") for k in range(length)])
        elif isinstance(option, Leaf):
            array = scalars[option.dtype] = (
                scalars[option.dtype] if option.dtype in scalars else next(arrays)
            )
            columns.append(array.tolist() if option.form is Form.PYTHON else list(array))
        elif isinstance(option, Items):
            parts = [_real_items(each, arrays, length) for each in option.parts]
            make = option.container.real
            columns.append([make([each[k] for each in parts]) for k in range(length)])
        else:
            columns.append([option.item] * length)
    if tags is None:
        return columns[0] if columns else []
    return [columns[min(tag, len(columns) - 1)][k] for k, tag in enumerate(tags)]
