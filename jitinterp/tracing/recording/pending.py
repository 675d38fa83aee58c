"""Pending writes: what the function stores in objects from outside.

Tracing changes nothing. A store goes into a table that later reads see, and into a log that a run
performs after its last step that can fail. So a dropped run has no store to undo.
"""

from __future__ import annotations

import operator
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...calls.guards import MISSING, Check, Guard, Read
from ..stops import Unsupported
from .proxies import Outside


class Place(NamedTuple):
    """An entry of a dict, an item of a list, a slot, an attribute of a class, or a cell."""

    action: Read  # which reads it
    owner: Outside
    key: Any
    label: str


class Total(NamedTuple):
    """The last value of a place that the function has only added numbers to."""

    place: Place
    value: Any


@dataclass
class Effect:
    """`function(*arguments)`. With a `place`, its last value is a further argument."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    place: int | None = None
    before: Any = MISSING  # what the place held, if a path may have left it so


@dataclass(eq=False)
class Resizing:
    """A list or a deque whose length the function changes.

    As long as it only appends, the old items are not read, and their number does not matter.
    """

    owner: Outside
    tail: Any = field(default_factory=list)
    whole: list[Any] | deque[Any] | None = None  # a copy that has taken its place


class PendingWrites:
    def __init__(self) -> None:
        self.places: list[Place] = []
        self.values: list[Any] = []  # loops and branches carry these, as they do locals
        self.initial: list[Any] = []  # what each held when a loop or a branch first wrote to it
        self.resizings: dict[int, Resizing] = {}  # by the id of the real object
        self.tails: dict[int, Any] = {}  # those that a loop appends to, likewise
        self.log: list[Effect] = []
        self.claimed: list[Place] = []  # entries that are removed, or set only if absent
        self.iterated: set[int] = set()  # the ids of lists whose iterators have no copy to update
        self.writers: list[int] = []  # every guard through which something has been written
        self._numbers: dict[Hashable, int] = {}
        self._assigned: set[int] = set()  # the places that are no totals
        self._open: dict[int, Effect] = {}  # by place
        self._mirrors: defaultdict[int, list[Any]] = defaultdict(list)
        self._keys: defaultdict[int, list[tuple[Any, bool]]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self.log or self.resizings)

    def held(self) -> list[Any]:
        """The containers of the traced program's making that stand for outside ones."""
        tails = [each.tail for key, each in self.resizings.items() if key not in self.tails]
        return [*tails, *self.tails.values(), *(each.whole for each in self.resizings.values())]

    def find(self, action: Read, owner: object, key: Any) -> int | None:
        return self._numbers.get((action, id(owner), key))

    def store(self, place: Place, value: Any, setter: Effect, initial: Any, *, adds: bool) -> None:
        """Only the last value is stored, at the time of the first, which orders a dict's keys."""
        number = self._number(place, initial)
        self.values[number] = value
        self._assigned.update([number] * (not adds))
        if number not in self._open:
            self._open[number] = setter
            setter.place, setter.before = number, initial
            self.log.append(setter)
            if place.action is Read.ITEM:
                self._keys[id(place.owner.object)].append((place.key, True))

    def delete(self, place: Place, deleter: Effect) -> None:
        number = self._number(place, MISSING)
        self._close(number)
        self.values[number] = MISSING
        self.log.append(deleter)
        self._keys[id(place.owner.object)].append((place.key, False))

    def defer(self, call: Effect) -> None:
        """Log a call, after the stores that have come before it."""
        for number in list(self._open):
            self._close(number)
        self.log.append(call)

    def _number(self, place: Place, initial: Any) -> int:
        key = place.action, id(place.owner.object), place.key
        if key not in self._numbers:
            self._numbers[key] = len(self.places)
            self.places.append(place)
            self.values.append(initial)
            self.initial.append(initial)
        return self._numbers[key]

    def _close(self, number: int) -> None:
        self._assigned.add(number)
        if effect := self._open.pop(number, None):
            effect.arguments, effect.place = (*effect.arguments, self.values[number]), None

    def keys_of(self, mapping: object, before: list[Any]) -> list[Any]:
        keys = dict.fromkeys(before)
        for key, is_stored in self._keys.get(id(mapping), ()):
            keys.setdefault(key) if is_stored else keys.pop(key)
        return list(keys)

    # An iterator or a view is of a copy, which must follow the changes to the original.

    def mirror(self, original: object, copy: Any) -> None:
        self._mirrors[id(original)].append(copy)

    def mirrors(self, original: object, *, is_in_region: bool) -> list[Any]:
        """The copies that something still refers to."""
        if id(original) in self.iterated:
            raise Unsupported("it changes a list of numbers that it goes through")
        copies = self._mirrors.get(id(original), [])
        copies[:] = [copies[k] for k in range(len(copies)) if sys.getrefcount(copies[k]) > 2]
        if copies and is_in_region:
            raise Unsupported("a loop or a branch changes a container that is being gone through")
        return copies

    def resizing(self, owner: Outside) -> Resizing:
        key = id(owner.object)
        return self.resizings.setdefault(key, Resizing(owner, self.tails.get(key, [])))

    # The end of the trace.

    def effects(self) -> Iterator[tuple[Callable[..., Any], tuple[Any, ...]]]:
        for each in self.resizings.values():
            kind = deque if type(each.owner.object) is deque else list
            if each.whole is not None and kind is list:
                yield list.__setitem__, (each.owner, slice(None), tuple(each.whole))
            elif each.whole is not None:
                yield deque.clear, (each.owner,)
                yield deque.extend, (each.owner, tuple(each.whole))
            elif type(each.tail) is list:
                yield from ((kind.append, (each.owner, item)) for item in each.tail)
            else:
                yield kind.extend, (each.owner, each.tail)
        replaced = {key for key, each in self.resizings.items() if each.whole is not None}
        for effect in self.log:
            is_a_store = effect.function in (operator.setitem, list.__setitem__)
            if is_a_store and id(effect.arguments[0].object) in replaced:
                continue  # the copy has that item, wherever it has moved to
            if (number := effect.place) is None:
                yield effect.function, effect.arguments
            elif (value := self.values[number]) is not effect.before:
                is_total = number not in self._assigned
                last = Total(self.places[number], value) if is_total else value
                yield effect.function, (*effect.arguments, last)

    def alias_guards(self, guards: Sequence[Guard], objects: Sequence[Any]) -> Iterator[Guard]:
        """Hold each written object to being, or not being, the others that could show the write."""
        written = [place.owner.guard for place in self.places]
        written += [each.owner.guard for each in self.resizings.values()]
        keys = {(place.action, place.key) for place in self.places}
        kinds = tuple({_container_kind(objects[guard]) for guard in written})
        seen = [
            guard.subject
            for guard in guards
            if (guard.action in _BY_KEY and (guard.action, guard.operand) in keys)
            or (guard.action in _AS_A_WHOLE and issubclass(type(objects[guard.subject]), kinds))
        ]
        first: dict[int, int] = {}
        for guard in dict.fromkeys([*written, *self.writers, *seen]):
            if (other := first.setdefault(id(objects[guard]), guard)) != guard:
                label = f"{guards[other].label} and {guards[guard].label}"
                yield Guard(Check.SAME, other, (guard, True), label)
        count = len({id(objects[guard]) for guard in written})
        distinct = tuple(first.values())
        if len(distinct) > 1 and any(guards[guard].action is not Read.OBJECT for guard in distinct):
            label = ", ".join(guards[guard].label for guard in distinct[:4])
            yield Guard(Check.DISTINCT, 0, (count, distinct), label + ", ..." * bool(distinct[4:]))


_BY_KEY = (Read.ITEM, Read.ATTRIBUTE, Read.CELL)
_AS_A_WHOLE = (Check.KEYS, Check.LENGTH, Read.LIST_ITEM, Read.NUMBERS, Read.CALL)


def _container_kind(item: object) -> type:
    return next((kind for kind in (dict, list) if issubclass(type(item), kind)), type(item))
