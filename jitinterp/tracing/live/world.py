"""The outside world of a live call, which changes while the call runs.

An array or a float that is outside has a *twin*: the traced value that the program holds for it.
Ops read private examples. Writes are copied out before real code runs, and what real code has
changed is copied in when the array is next used.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Array, Location, Opaque, Shape

from ...calls.guards import READS, Check, Guard, Read
from ..recording.proxies import Outside
from ..recording.recorder import Recorder
from ..recording.rules import form_of
from ..recording.shadows import private_copy
from ..recording.traced import Form, Traced
from ..recording.world import History, World


class Escape(NamedTuple):
    """A call of unknown code that was given traced values."""

    label: str
    origin: str  # the first such call on the way to this one
    location: Location | None
    inputs: tuple[Traced, ...]
    token: Traced  # depends on all of `inputs`, and stands for them in later escapes


@dataclass(eq=False)
class Link:
    """A real array and its twin, which is no view."""

    real: Array
    root: Traced
    neighbours: list["Link"]  # all that lie in the same allocation
    epoch: int  # when the two were last known to be equal
    is_pristine: bool  # it holds nothing that the call has computed
    suspect: Escape | None = None  # what may have written to it since


def _never_run(*_: Any) -> Any:
    raise RuntimeError("the record of a live call cannot be run again")


def _allocation(array: Any) -> Any:
    while True:
        base = array.obj if type(array) is memoryview else getattr(array, "base", None)
        if base is None:
            return array
        array = base


def is_inexact(x: Traced) -> bool:
    return x.dtype.kind in "fc"


def snapshot(x: Traced) -> Traced:
    """The present value of `x`. The example of an array that has been written changes in place."""
    return Traced(x.value, x.example.copy() if x.root.version else x.example, x.form)


class LiveWorld(World):
    """Reads are never cached or guarded. Each object has one guard, which keeps its id in use."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder, History())
        self.epoch = 0  # counts the occasions on which real arrays may have changed
        self.escapes: dict[int, Escape] = {}  # by the id of an object that came of one
        self.concurrent: Escape | None = None  # to other threads, which may store results anywhere
        self.twins: dict[int, Traced] = {}  # by the id of the real object
        self._guards: dict[int, int] = {}
        self._outsides: dict[int, Outside] = {}
        self._links: dict[int, Link] = {}  # by the id of the root
        self._allocations: dict[int, list[Link]] = {}
        self._dirty: dict[Link, None] = {}

    # Guards.

    def add(self, guard: Guard, found: Any = None) -> int:
        self.guards.append(guard)
        self.objects.append(found)
        return len(self.guards) - 1

    def guard_of(self, item: Any, label: str) -> int:
        if id(item) not in self._guards:
            self._guards[id(item)] = self.add(Guard(Read.OBJECT, 0, None, label[-80:]), item)
        return self._guards[id(item)]

    def read(self, action: Read, subject: int, operand: Any, label: str) -> int:
        owner = self.objects[subject]
        found = READS[action](owner, operand)
        if action is Read.ATTRIBUTE and type(found) is float and id(owner) in self.escapes:
            if READS[action](owner, operand) is not found:  # C code has made it just now
                self.taint(found, self.escapes[id(owner)])
        return self.guard_of(found, label)

    def check(self, action: Check, guard: int, operand: Any, label: str = "") -> None:
        pass

    def fixed(self, item: Any, label: str) -> Outside:
        if id(item) not in self._outsides:
            self._outsides[id(item)] = Outside(item, self.guard_of(item, label), label, pinned=True)
        return self._outsides[id(item)]

    def release(self) -> None:
        for table in (self.objects, self._unpinned, self._guards, self._values, self._outsides):
            table.clear()

    def keys(self, mapping: Outside) -> list[Any]:
        return list(mapping.object)

    def contents(self, container: Outside) -> Any:
        real, label = container.object, container.label
        if not isinstance(real, dict):
            return super().contents(container)
        return {self.known(key, label): self.item(container, key, "...") for key in list(real)}

    # From objects to the values of the traced program.

    def pair(self, real: Any, value: Any) -> None:
        """Let `real` be read as `value` from now on."""
        self._values[self.guard_of(real, "a value")] = value
        if isinstance(value, Traced):
            self.twins[id(real)] = value

    def value(self, guard: int) -> Any:
        found = super().value(guard)
        if isinstance(found, Traced):
            self.refresh(found)
        return found

    def _wrap(self, guard: int, item: Any, label: str) -> Any:
        if issubclass(type(item), BaseException):
            return item
        if type(item) is frozenset:
            return frozenset(self.known(part, label) for part in item)
        found = super()._wrap(guard, item, label)
        return self.fixed(item, label) if isinstance(found, Outside) else found

    def is_input(self, guard: int, number: int | float | complex) -> bool:
        return type(number) is not int and bool(self.concurrent or id(number) in self.escapes)

    def shape(self, array: Array, label: str) -> Shape:
        return array.shape

    def numeric(self, guard: int, item: Any, shape: Shape) -> Traced:
        escape, label = self.escapes.get(id(item), self.concurrent), self.guards[guard].label
        if type(item) is np.ndarray:
            neighbours = self._allocations.get(id(_allocation(item)), [])
            self._flush(neighbours)
            sources = [
                link.root
                for link in neighbours
                if not link.is_pristine and np.may_share_memory(link.real, item)
            ]
            escape = escape or (self.escape(f"the alias {label}", sources) if sources else None)
        x = self._enter(item, escape)
        x.guard, self.twins[id(item)] = guard, x
        if type(item) is np.ndarray:
            self.link(item, x, is_pristine=escape is None)
        return x

    def _enter(self, item: Any, escape: Escape | None, *more: Traced) -> Traced:
        example = private_copy(item) if type(item) is np.ndarray else np.array(item)
        if escape is None or example.dtype.kind not in "fc":
            name = f"outside {len(self.inputs)}"
            value = self.recorder.builder.input(name, example.dtype, example.shape)
            self.inputs.append(Traced(value, example, form_of(item)))
            return self.inputs[-1]
        x = self._opaque(escape.label, escape.location, (*escape.inputs, *more), example)
        x.form = form_of(item)
        return x

    # Escapes.

    def _opaque(
        self, label: str, location: Location | None, inputs: Iterable[Traced], example: Array
    ) -> Traced:
        builder = self.recorder.builder
        outer, builder.location = builder.location, location
        types = ((example.dtype, example.shape),)
        function = Opaque(label, _never_run)
        x = self.recorder.op("python", *inputs, examples=[example], function=function, types=types)
        builder.location = outer
        return x

    def escape(self, label: str, given: Iterable[Traced], origin: str = "") -> Escape:
        """Note that unknown code has these values, as they are now."""
        inputs = tuple({x.value: snapshot(x) for x in given}.values())
        location = self.recorder.builder.location
        if origin and origin != label:
            label = f"{label} (after {origin} was given a traced value)"
        token = self._opaque(label, location, inputs, np.zeros(()))
        return Escape(label, origin or label, location, inputs, token)

    def taint(self, item: Any, escape: Escape) -> None:
        """Let `item`, and what unknown code later makes of it, depend on the escaped values."""
        self.guard_of(item, f"a result of {escape.label}")
        self.escapes[id(item)] = escape

    def suspect(self, x: Traced, escape: Escape) -> None:
        """Unknown code that had traced values could reach this array."""
        for link in self._links[id(x.root)].neighbours:
            link.suspect = self.merged(escape, link.suspect)

    def merged(self, escape: Escape, earlier: Escape | None) -> Escape:
        if earlier is None or earlier is escape:
            return escape
        return self.escape(escape.origin, (escape.token, earlier.token))

    def depending(self, value: Any, escape: Escape) -> Traced:
        """An equal float or array that depends on the escaped values."""
        if type(value) is float:
            return self._enter(value, escape)
        return self._enter(value.real(), escape, value)

    def remembered(self, value: Any, label: str, key: Sequence[Traced]) -> Any:
        """What a table gives for a traced key. If it is from before this call, it hides a slope."""
        if type(value) is tuple:
            return tuple(self.remembered(part, label, key) for part in value)
        is_old = isinstance(value, Traced) and any(value.value is x.value for x in self.inputs)
        if type(value) is not float and not (is_old and is_inexact(value)):
            return value
        real = value.real() if is_old else value
        new = self._enter(real, self.escape(label, key))
        if not is_old or value.form is not Form.ARRAY:
            return new
        self.recorder.replace(value, new)
        return value

    # Keeping arrays and their twins equal.

    def link(self, real: Array, root: Traced, *, is_pristine: bool) -> None:
        neighbours = self._allocations.setdefault(id(_allocation(real)), [])
        neighbours.append(Link(real, root, neighbours, self.epoch, is_pristine))
        self._links[id(root)] = neighbours[-1]
        root.guard = self.guard_of(real, "an array")

    def _note_write(self, root: Traced) -> None:
        link = self._links[id(root)]
        if not link.real.flags.writeable:
            raise ValueError("assignment destination is read-only")
        link.is_pristine = False
        self._dirty[link] = None

    def flush(self) -> None:
        """Let the real arrays have what the program has written."""
        self._flush(list(self._dirty))

    def _flush(self, links: Iterable[Link]) -> None:
        for link in [link for link in links if link in self._dirty]:
            del self._dirty[link]
            link.real[...] = link.root.example
            for other in link.neighbours:
                if other is not link and np.may_share_memory(other.real, link.real):
                    given = [link.root, *([other.suspect.token] if other.suspect else [])]
                    other.suspect = self.escape("a write to an overlapping array", given)
                    other.epoch = -1

    def refresh(self, x: Traced) -> None:
        """Let `x` have what has been written to its real array."""
        link = self._links.get(id(x.root))
        if link is None:
            return
        if self._dirty and len(link.neighbours) > 1:
            self._flush(other for other in link.neighbours if other is not link)
        if link.epoch == self.epoch or link in self._dirty:
            return
        root, real, escape = link.root, link.real, link.suspect or self.concurrent
        link.epoch, link.suspect = self.epoch, None
        if (real.dtype, real.shape) == (root.dtype, root.shape):
            if real.tobytes() == root.example.tobytes():
                return
        if escape is None and not link.is_pristine:
            escape = self.escape("code that wrote to an array", [root])
        link.is_pristine &= escape is None
        new = self._enter(real, escape, root)
        self.recorder.replace(root, Traced(new.value, private_copy(new.example), new.form))
