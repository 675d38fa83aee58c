"""The function is given stand-ins for its variables, in copies of their containers.

So an array counts as a variable only where it comes as that argument. What the function does to
a stand-in or a copy is done to the original afterwards.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Array

from ..errors import TraceError
from ..ops import OPS, Kind
from ..surface.numpy.mutation import assign
from ..tracing.foreign import look_into
from ..tracing.python.attributes import class_of
from ..tracing.python.host import Host
from ..tracing.recording.traced import Form, Traced
from ..tracing.stops import Raised
from .nested import open_container


class _Memory(NamedTuple):
    """The elements that an array would have in a plain call."""

    root: Traced
    layout: Array
    version: int  # of the root. A write moves its example, so only equal versions can be compared


class StandIns:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._arrays: list[tuple[Traced, Traced]] = []  # each original and its stand-in
        self._containers: list[tuple[Any, Any, dict[Any, Any]]] = []  # and what the copy first held
        self._originals: dict[int, Any] = {}  # by the id of a stand-in or a copy
        self._memory: dict[int, _Memory] = {}  # by the id of a stand-in
        self._roots: set[int] = set()  # of the originals
        self._written: dict[int, _Memory] = {}  # by the id of the root that was written
        self._failure: TraceError | None = None

    def variable(self, x: Traced) -> Traced:
        stand_in = self.host.recorder.op("reshape", x, shape=x.shape).in_form(x.form)
        example = stand_in.example.copy(order="K") if x.root.version else stand_in.layout
        stand_in.set(stand_in.value, example, False)
        if x.form is Form.ARRAY:
            self._arrays.append((x, stand_in))
            self._originals[id(stand_in)] = x
            self._memory[id(stand_in)] = _Memory(x.root, x.layout, x.root.version)
            self._roots.add(id(x.root))
        return stand_in

    def copied(self, tree: Any, replace: Callable[[Any], Any]) -> Any:
        """As `map_leaves`."""
        if tree is None:
            return None
        if (found := open_container(self.host, tree)) is None:
            return replace(tree)
        copy = found.rebuild({key: self.copied(x, replace) for key, x in found.parts.items()})
        self._containers.append((tree, copy, self._entries(copy)))
        self._originals[id(copy)] = tree
        return copy

    def _entries(self, container: Any) -> dict[Any, Any]:
        found = open_container(self.host, container)
        assert found is not None
        kind = class_of(container)
        if issubclass(kind, tuple) or not kind.__dictoffset__:
            return dict(found.parts)
        attributes = look_into(self.host, self.host.attributes.get(container, "__dict__"))[1]
        return {**found.parts, **attributes}

    # A write to a stand-in does not show in another array on the same memory, nor the reverse.

    def note(self, op: str, operands: Sequence[Traced], results: Sequence[Traced]) -> None:
        if self._written:
            is_view = OPS[op].kind is Kind.VIEW  # which uses only the elements that it shows
            uses = [(operands[0], y) for y in results] if is_view else [(x, x) for x in operands]
            if any(self._misses_a_write(x.root, part) for x, part in uses):
                self._failure = self._failure or self._refusal()
        if op == "write":
            root = operands[0]
            if id(root) in self._memory or id(root) in self._roots or root.guard is not None:
                self._written[id(root)] = self._memory.get(id(root)) or _Memory(
                    root, root.layout, -1
                )

    def _memory_of(self, root: Traced, part: Traced) -> _Memory:
        return self._memory.get(id(root)) or _Memory(root, part.layout, root.version)

    def _misses_a_write(self, root: Traced, part: Traced) -> bool:
        return any(
            self._overlap(self._memory_of(root, part), memory)
            for key, memory in self._written.items()
            if key != id(root) and (key in self._memory or id(root) in self._memory)
        )

    def _overlap(self, a: _Memory, b: _Memory) -> bool:
        if a.root is b.root:
            return a.version != b.version or np.shares_memory(a.layout, b.layout)
        if a.root.guard is None or b.root.guard is None:
            return False
        objects = self.host.world.objects
        return np.shares_memory(objects[a.root.guard], objects[b.root.guard])

    def _refusal(self) -> TraceError:
        place = f"{location}: " if (location := self.host.location()) else ""
        return TraceError(
            f"{place}a variable shares its memory with another array, "
            "and the function uses one of them after writing to the other. Pass a copy."
        )

    def write_back(self) -> None:
        if self._failure:
            raise Raised(self._failure)
        for original, stand_in in self._arrays:
            if stand_in.version:
                assign(original, stand_in)
        for original, copy, before in self._containers:
            self._update(original, before, self._entries(copy))

    def _is_same(self, a: Any, b: Any) -> bool:
        """A container that real code has seen comes back as another value of the trace."""
        if a is b or not self.host.recorder.is_live:
            return a is b
        if type(a) is type(b) is tuple:
            return len(a) == len(b) and all(map(self._is_same, a, b))
        return bool(self.host.call(operator.is_, a, b))

    def _update(self, original: Any, before: dict[Any, Any], after: dict[Any, Any]) -> None:
        host, kind = self.host, class_of(original)
        removed = [key for key in before if key not in after]
        changed = {
            key: self._originals.get(id(item), item)
            for key, item in after.items()
            if key not in before or not self._is_same(before[key], item)
        }
        for key in reversed(removed):
            host.call(operator.delitem if kind in (list, dict) else delattr, original, key)
        for key, item in changed.items():
            if kind is list and key not in before:
                host.call(host.attributes.get(original, "append"), item)
            elif kind in (list, dict):
                host.call(operator.setitem, original, key, item)
            else:
                host.attributes.set(original, key, item, directly=True)
