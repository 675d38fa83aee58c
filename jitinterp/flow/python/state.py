"""The state of the traced program: every variable and every container of its own making.

A region is traced from a snapshot of the state. What it has changed is then read off, and the
state is put back. A *slot* is one place that holds a value, such as a local or an item of a list.
"""

from __future__ import annotations

import gc
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import BuiltinFunctionType
from typing import Any, NamedTuple, Protocol, TypeAlias

from ...tracing.python.frame import NULL, Generator
from ...tracing.python.iterables import Stepper
from ...tracing.recording.counted import Counted
from ...tracing.recording.pending import PendingWrites, Total
from ...tracing.recording.plain import ITERATORS, is_atom
from ...tracing.recording.proxies import (
    Bound,
    Cell,
    Emulated,
    Function,
    Instance,
    Internal,
    Outside,
    Record,
)
from ...tracing.recording.rules import is_known
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from .patterns import ABSENT, Variant

Slot: TypeAlias = tuple[int, int]  # the number of a container, and a place in it
LOCALS, STACK, PENDING = 0, 1, 2


class Holder(Protocol):
    """A frame, as far as this module knows."""

    locals: list[Any]
    stack: list[Any]
    arguments: list[Any]
    loop_iterators: dict[int, Any]

    def live_locals(self, dead: Any = ...) -> list[Any]: ...


class Resized(Unsupported):
    """A region has changed the length of a list."""

    def __init__(self, items: list[Any]) -> None:
        super().__init__("a loop or a branch changes the length of a list")
        self.items = items


def is_iterator(item: object) -> bool:
    return type(item) in ITERATORS or isinstance(item, Generator)


def _parts(item: Any) -> Iterable[Any]:
    """What a value of the traced program refers to."""
    kind = type(item)
    if kind is Traced:
        return (item.view.parent,) if item.view else ()
    if kind in (list, tuple, set, frozenset, deque, Total):
        return item  # type: ignore[no-any-return]
    if kind is dict:
        return (*item, *item.values())
    if kind is Counted:
        return item.sources  # type: ignore[no-any-return]
    if kind is Stepper:
        return (item.iterator,)
    if isinstance(item, Generator):
        return (*item.frame.live_locals(), *item.frame.stack)  # type: ignore[attr-defined]
    if kind is Function:
        return item.closure, item.defaults, item.keyword_defaults
    if kind is BuiltinFunctionType:  # such as the `append` of a list
        return (item.__self__,)
    if kind in ITERATORS or kind is slice:
        return gc.get_referents(item)
    is_ours = isinstance(item, Bound | Cell | Instance | Internal | Record | Variant | Changeable)
    return vars(item).values() if is_ours or isinstance(item, Emulated) else ()


def _crosses_by_value(item: Any) -> bool:
    return type(item) is tuple or isinstance(item, Record | Variant)


class Changeable:
    """An object of the tracer's own, whose attributes are values of the traced program."""


class References:
    """How many times each object is referred to, from these roots and from what they reach."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.counts = Counter[int]()
        self.objects: dict[int, Any] = {}
        pending = list(roots)
        for item in pending:  # the list grows on the way
            if type(item) not in (int, float, str) and item is not NULL:
                self.counts[id(item)] += 1
                if id(item) not in self.objects:
                    self.objects[id(item)] = item
                    pending += _parts(item)
                elif self.counts[id(item)] == 2 and _crosses_by_value(item):
                    pending += _parts(item)  # so its items have a second name too


@dataclass
class Loan:
    """An array that a loop or a branch gave may be the same memory as one of `sources`.

    The graph has it as a copy. That is exact until either is written or the caller sees both, and
    at that point a guard makes sure that they were not the same after all.
    """

    array: Traced
    is_shared: Traced  # in this run
    sources: dict[int, Traced]  # by id. The loans from one region have one such dict


class Ownership:
    """Tells whether a variable has the only reference to an array, at one moment."""

    def __init__(self, roots: Iterable[Any], loans: list[Loan]) -> None:
        self.references = References(roots)
        self.loans = [loan for loan in loans if id(loan.array) in self.references.objects]

    def is_owned(self, x: Traced) -> bool:
        root, counts = x.root, self.references.counts
        if root.guard is not None or root.why_read_only:
            return False
        while x.view and x.view.op != "broadcast" and counts[id(x)] <= 1:
            x = x.view.parent
        is_lent = any(id(root) in loan.sources for loan in self.loans)
        return x is root and counts[id(x)] <= 1 and not is_lent

    def loan_of(self, x: Traced) -> Loan | None:
        return next((loan for loan in self.loans if loan.array is x.root), None)

    def shared(self, x: Traced) -> Traced | bool:
        if not self.is_owned(x):
            return True
        return loan.is_shared if (loan := self.loan_of(x)) else False

    def sources(self, x: Traced) -> dict[int, Traced]:
        """The arrays that `x` may be, or be a view of."""
        own = {} if self.is_owned(x) else {id(x.root): x.root}
        return own | (loan.sources if (loan := self.loan_of(x)) else {})


def roots_of(frames: Iterable[Holder], pending: PendingWrites) -> Iterator[Any]:
    """An argument counts as held by its caller, who may be a builtin that the tracer cannot see."""
    yield from (*pending.values, *pending.held())
    for frame in frames:
        yield from frame.live_locals()
        yield from frame.stack
        yield from (x for x in frame.arguments if isinstance(x, Traced) and x.form is Form.ARRAY)


class _Saved(NamedTuple):
    container: Any  # a list or a dict
    keys: list[Any] | None
    values: list[Any]


class Snapshot:
    def __init__(self, frames: list[Holder], pending: PendingWrites) -> None:
        self.frame = frame = frames[-1]
        self._pending = pending
        reached = References([*frame.live_locals(), *frame.stack, *pending.values, *pending.held()])
        self._objects = reached.objects
        self._check_iterators(frames)
        containers: list[Any] = [frame.locals, frame.stack, pending.values]
        self._owners: list[Any] = [None, None, None]
        for item in reached.objects.values():
            if type(item) in (list, dict) or isinstance(item, Cell | Changeable):
                containers.append(item if type(item) in (list, dict) else vars(item))
                self._owners.append(item)
        self._sets = [(x, len(x), list(x)) for x in reached.objects.values() if type(x) is set]
        self._saved = [
            _Saved(x, list(x), [*x.values()]) if type(x) is dict else _Saved(x, None, list(x))
            for x in containers
        ]

    def _check_iterators(self, frames: list[Holder]) -> None:
        """An iterator cannot be put back. Only a loop's own is safe, since the loop outlives it."""
        if iterators := [key for key, item in self._objects.items() if is_iterator(item)]:
            in_loops = References(self.frame.loop_iterators.values()).objects
            counts = References(roots_of(frames, self._pending)).counts
            if any(key not in in_loops or counts[key] > 1 for key in iterators):
                raise Unsupported("it keeps an iterator across a loop or a branch on a value")

    def is_old(self, item: Any) -> bool:
        if isinstance(item, Traced):
            return item.region is None or not item.region.is_closed
        if isinstance(item, Outside) or (isinstance(item, Record) and item.origin is not None):
            return True
        return id(item) in self._objects or type(item) is object or is_atom(item) or is_known(item)

    def is_changed(self, item: Any, changes: Iterable[Slot]) -> bool:
        """Whether it is a container from before, which will be put back."""
        return any(self._owners[number] is item for number, _ in changes if number > PENDING)

    def _add_new_places(self) -> None:
        """An outside place that has first been written since then held its old value."""
        values = self._saved[PENDING].values
        values += self._pending.initial[len(values) :]

    def before(self, slot: Slot) -> Any:
        self._add_new_places()
        values = self._saved[slot[0]].values
        return values[slot[1]] if slot[1] < len(values) else ABSENT

    def changes(self, ownership: Ownership) -> dict[Slot, Any]:
        """The slots that hold something new. One that nothing can read any more holds ABSENT."""
        if any(
            any(x is not y for x, y in zip(now, old, strict=False)) or len(now) != size
            for now, size, old in self._sets
        ):
            raise Unsupported("a loop or a branch changes a set")
        changed: dict[Slot, Any] = {}
        for number, (container, keys, before) in enumerate(self._saved):
            now = list(container.values() if keys is not None else container)
            if number == LOCALS:
                now = self.frame.live_locals(ABSENT)
            elif number == STACK:
                now += [ABSENT] * (len(before) - len(now))
            elif number == PENDING:
                pass
            elif id(self._owners[number]) not in ownership.references.objects:
                now = [x if x is y else ABSENT for x, y in zip(before, now, strict=False)]
            elif keys is None and len(now) != len(before):
                raise Resized(container)
            elif keys is not None and (
                len(keys) != len(now)
                or any(a is not b for a, b in zip(keys, container, strict=True))
            ):
                raise Unsupported("a loop or a branch adds keys or attributes to an object")
            changed |= {
                (number, k): x for k, x in enumerate(now) if x is not self.before((number, k))
            }
        return changed

    def restore(self) -> None:
        self._add_new_places()
        for container, keys, values in self._saved:
            if keys is None:
                container[:] = values
            else:
                container.clear()
                container.update(zip(keys, values, strict=True))

    def assign(self, slot: Slot, item: Any) -> None:
        (container, keys, _), place = self._saved[slot[0]], slot[1]
        if slot[0] == STACK:
            container += [ABSENT] * (place + 1 - len(container))
        container[place if keys is None else keys[place]] = item
