"""Decides which of a trace's lists become `GrowingList`s, and what calls do with those."""

import math
import operator
from typing import Any

import numpy as np

from ...calls.guards import MISSING
from ...surface.core import asarray, op
from ...surface.numpy.changing_indices import integer
from ...tracing.recording.pending import Resizing
from ...tracing.recording.rules import name_of
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from .choices import UNKNOWN_COUNT, Retrace, Site
from .lists import GrowingDeque, GrowingList
from .merging import StructuredHost, arrays_in
from .packing import packed, sole_references
from .patterns import types_of
from .state import Loan, References, roots_of

TAIL = -1  # with the id of an outside list, the site of what a loop appends to it
_JOINS = ("concatenate", "stack", "column_stack", "hstack", "vstack", "dstack", "block")


class ListCalls:
    def __init__(self, host: StructuredHost) -> None:
        self.host, self.choices = host, host.choices
        self.growing: list[GrowingList] = []
        self._made: dict[int, tuple[list[Any], Site]] = {}  # where each list was, by its id

    def make_tails(self) -> None:
        for site in [
            site for site in self.choices.items if site[1] == TAIL and self.choices.is_enabled
        ]:
            self.host.world.pending.tails[site[0]] = self._new_list(GrowingList, site, [])

    def of_arrays(self) -> list[GrowingList]:
        return [x for x in self.growing if any(kind.shape for kind in types_of(x.pattern))]

    def _new_list(self, kind: Any, site: Site, items: list[Any], *options: Any) -> Any:
        loops = [loop for frame in self.host.frames for loop in frame.open_loops]
        arrays = [x for item in items for x in arrays_in(item)]
        lent = list(map(self.host.ownership(*arrays).loan_of, arrays)) if arrays else []
        self.growing.append(new := kind(self.choices, site, items, loops, *options))
        self._note_names(new, bool(arrays), lent)
        return new

    def _note_names(self, items: GrowingList, is_named: bool, lent: list[Loan | None]) -> None:
        items.aliases.has_named |= is_named
        for loan in filter(None, lent):
            either = op("logical_or", loan.is_shared, asarray(items.has_lent_arrays))
            items.has_lent_arrays = either.in_form(Form.PYTHON)

    def note_list(self, frame: Any, site: Site) -> None:
        """The list on top of the stack was made at this site, unless it has been seen before."""
        items = frame.stack[-1]
        if (
            self._made.setdefault(id(items), (items, site))[1] == site
            and site in self.choices.items
        ):
            if (
                References(roots_of(self.host.frames, self.host.world.pending)).counts[id(items)]
                > 1
            ):
                raise Unsupported("a loop changes a list that a builtin has made inside another")
            frame.stack[-1] = self._new_list(GrowingList, site, items)

    def make_dynamic(self, items: list[Any]) -> None:
        """Start again with this list as a GrowingList, if that has not been tried."""
        _, site = self._made.get(id(items), (None, None))
        if site is not None and site not in self.choices.items:
            self.choices.items[site], self.choices.capacities[site] = (), 0
            raise Retrace

    def append_to_tail(self, resizing: Resizing, item: Any) -> bool:
        """For a list from outside. False if no loop appends to it."""
        if isinstance(resizing.tail, GrowingList):
            held = References(self.host.world.pending.values).objects
            if any(id(x.root) in held for x in arrays_in(item)):
                raise Unsupported("a loop puts an array both in a list and in an outside object")
            self.call_method(resizing.tail, "append", item)
            return True
        if self.host.recorder.region is None:
            return False
        site = id(resizing.owner.object), TAIL
        self.choices.items[site], self.choices.capacities[site] = (), 0
        raise Retrace

    def _make_room(self, items: GrowingList, count: int) -> None:
        """Expect so many items from each pass of the loops that are open."""
        loops = [loop for frame in self.host.frames for loop in frame.open_loops]
        inner = [loop for loop in loops if all(loop is not outer for outer in items.made_in)]
        expected = count * math.prod(loop.expected or UNKNOWN_COUNT for loop in inner)
        if any(loop.expected and loop.count is None for loop in inner) and items.pattern:
            has_arrays = any(kind.shape for kind in types_of(items.pattern))  # or room is cheap
            expected = 2 * expected if has_arrays else max(4 * expected, UNKNOWN_COUNT)
        items.expect(self.host.positions(), expected)

    def call_method(self, items: GrowingList, name: str, /, *args: Any) -> Any:
        if name not in ("append", "extend"):
            return items.method(name)(*args)
        (given,) = args
        new = [given] if name == "append" else self.host.call(iter, given)
        if name == "append" or isinstance(given, tuple | list | Traced | GrowingList):
            self._make_room(items, len(new := list(new)))
        for count, item in enumerate(new):
            if type(new) is not list:  # the items may be made of what the list has so far
                self._make_room(items, 1 << count.bit_length())
            self._append(items, item, given if name == "extend" else None)
        return None

    def _append(self, items: GrowingList, item: Any, holder: Any) -> None:
        """`holder` is what the item was in, which may have a name."""
        ownership = self.host.ownership(items, item if holder is None else holder)
        is_sole = sole_references(ownership, self.host.frames)
        has_no_name = holder is None or (type(holder) in (tuple, list) and is_sole(holder))
        item = packed(item, lambda x: has_no_name and is_sole(x))
        arrays = list(arrays_in(item))
        is_named = not all(has_no_name and ownership.is_owned(x) for x in arrays)
        self._note_names(items, is_named, list(map(ownership.loan_of, arrays)))
        items.method("append")(item)

    def new_deque(self, iterable: Any = (), maxlen: Any = None) -> Any:
        frame, items = self.host.frames[-1], list(self.host.call(iter, iterable))
        site = frame.site(frame.position - 1)
        self.choices.items.setdefault(site, ())
        self.choices.capacities.setdefault(site, 0)
        return self._new_list(GrowingDeque, site, items, self.host.recorder.concrete(maxlen))

    def pass_to(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        first, name = args[0], name_of(function)
        if isinstance(first, GrowingList):
            if function is len:
                return first.length
            if function is iter or function is reversed:
                return first.iterator() if function is iter else first.backwards()
            if any(function is f for f in (bool, operator.truth, operator.not_)):
                return self.host.call(function, first.length)
            if function is np.stack and len(args) == 1 and not kwargs:
                self.host.recorder.require(
                    op("greater", integer(first.length), integer(0)), "a list has items"
                )
                return first.as_array()
            if (function is np.array or function is np.asarray) and len(args) == 1 and not kwargs:
                frame = self.host.frames[-1]
                return first.as_array(
                    may_be_empty=frame.instructions[frame.position].name == "return"
                )
        if function is zip or function is enumerate:
            return MISSING
        if (
            not name.startswith("np.")
            or name.split(".")[-1] in _JOINS
            or "dtype" in kwargs
            or function is np.array
        ):
            raise Unsupported(
                f"it passes {name} a list that a loop changes", "Make it an array first"
            )
        return self.host.call(
            function, *(x.as_array() if isinstance(x, GrowingList) else x for x in args), **kwargs
        )
