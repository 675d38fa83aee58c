"""Reads from outside. Each becomes a guard, and an array or a changing number an input."""

from abc import get_cache_token
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from jitinterp_ir import Array, Dim, Shape
from jitinterp_ir.dims import symbol
from jitinterp_ir.types import DTYPE_NAMES, MAX_RANK

from ...calls.guards import (
    MISSING,
    ArrayPattern,
    Check,
    Guard,
    Read,
    axis_order,
    class_attribute,
    describe_strides,
    overlaps_itself,
    read_object,
    same_value,
    written_inputs_overlap,
)
from ..stops import Unsupported
from .pending import PendingWrites
from .plain import ATOMS, is_plain, is_plain_class
from .proxies import Bound, Outside, Partial, Proxy, Record, Transparent
from .recorder import Recorder
from .rules import form_of, is_known
from .shadows import overlapping, shadows_of
from .traced import Form, Traced

MAX_GUARDS = 20_000
IMMUTABLE_TYPE = 1 << 8
_PINNED = (type, ModuleType, FunctionType, BuiltinFunctionType, np.ufunc, Transparent)
_ASSIGNABLE = (Read.ITEM, Read.LIST_ITEM, Read.ATTRIBUTE, Read.CLASS_ATTRIBUTE, Read.CELL)
_BY_IDENTITY = (object.__hash__, Enum.__hash__)


@dataclass
class History:
    """The numbers and sizes that a function's traces have seen, by label."""

    first: dict[Hashable, Any] = field(default_factory=dict)
    changed: set[Hashable] = field(default_factory=set)
    resized: set[str] = field(default_factory=set)  # lists, by the function itself

    def varies(self, key: Hashable, value: Any) -> bool:
        if not same_value(self.first.setdefault(key, value), value):
            self.changed.add(key)
        return key in self.changed


class World:
    """What `jit` makes of outside values. `trace` has its own policy, in a subclass."""

    keeps_guards = True  # so ops can be handed the objects that guards find

    def __init__(self, recorder: Recorder, history: History) -> None:
        recorder.before_outside_write = self._note_write
        self.written: dict[int, Traced] = {}  # by guard
        self.copies: dict[int, Any] = {}  # of random generators, for `copy.deepcopy`
        self.streams: dict[
            int, bytes
        ] = {}  # by guard, where each generator stood at its first draw
        self.tuples: dict[int, int] = {}  # the guard of each tuple from outside, by its copy's id
        self.variables: list[int] = []  # the guards that loops have read, and that can be assigned
        self.recorder, self.history = recorder, history
        self.pending = PendingWrites()
        self.is_outdated = False  # it has fixed a number or a length that the function changes
        self.guards: list[Guard] = []
        self.objects: list[Any] = []
        self.inputs: list[Traced] = []
        self._reads: dict[Hashable, int] = {}
        self._checks: set[Hashable] = set()
        self._values: dict[int, Any] = {}
        self._in_arguments: set[int] = set()
        self._input_names: dict[int | None, str] = {}
        self._names: set[str] = set()
        self._unpinned: list[Outside] = []
        self._shared: dict[Hashable, Any] = {}

    # Guards.

    def add(self, guard: Guard, found: Any = None) -> int:
        if len(self.guards) >= MAX_GUARDS:
            raise Unsupported(
                f"it reads more than {MAX_GUARDS // 2:,} objects from outside",
                "Keep long sequences of numbers in arrays",
            )
        self.guards.append(guard)
        self.objects.append(found)
        return len(self.guards) - 1

    def argument(self, index: int, found: Any, label: str) -> int:
        guard = self.add(Guard(Read.ARGUMENT, 0, index, label), found)
        self._in_arguments.add(guard)
        return guard

    def read(self, action: Read, subject: int, operand: Any, label: str) -> int:
        key = (action, subject, id(operand) if action is Read.OBJECT else operand)
        if key not in self._reads:
            found = read_object(action, subject, operand, self.objects)
            self._reads[key] = self.add(Guard(action, subject, operand, label), found)
            if subject in self._in_arguments and action is not Read.CLASS_ATTRIBUTE:
                self._in_arguments.add(self._reads[key])
        return self._reads[key]

    def has_read(self, action: Read, subject: int, operand: Any) -> bool:
        return (action, subject, operand) in self._reads

    def check(self, action: Check, guard: int, operand: Any, label: str = "") -> None:
        key = (action, guard, operand if action is Check.SAME else None)
        is_known = action is Check.IS and self.guards[guard].action is Read.OBJECT
        if key not in self._checks and not is_known:
            self._checks.add(key)
            self.add(Guard(action, guard, operand, label or self.guards[guard].label))

    def get(self, action: Read, owner: Outside, operand: Any, label: str) -> Any:
        """A part of `owner`, as a value of the traced program, or MISSING."""
        return self.value(self.read(action, owner.guard, operand, label))

    def fixed(self, item: Any, label: str) -> Outside:
        """An object that is the same in every call, such as the class of a guarded one."""
        guard = self.read(Read.OBJECT, 0, item, label)
        found: Outside = self._values.setdefault(guard, Outside(item, guard, label, pinned=True))
        return found

    def outside(self, guard: int) -> Outside:
        self._unpinned.append(Outside(self.objects[guard], guard, self.guards[guard].label))
        return self._unpinned[-1]

    def release(self) -> None:
        """Let go of the real objects now, since the collector would be late to close a file."""
        self.objects.clear()
        for item in self._unpinned:
            item.object = None

    def known(self, item: Any, label: str) -> Any:
        """Like `fixed`, for an object of any kind."""
        return self.value(self.read(Read.OBJECT, 0, item, label))

    def stand_for(self, item: Outside) -> None:
        """Let `known` give this argument, for the object that it is in this call."""
        self._reads[Read.OBJECT, 0, id(item.object)] = item.guard

    def shared(self, key: Hashable, item: Any, label: str) -> Outside:
        """Like `fixed`, for the first object that was given with this key."""
        return self.fixed(self._shared.setdefault(key, item), label)

    def note_registrations(self) -> None:
        """Guard against a later `ABC.register`."""
        token = self.fixed(get_cache_token, "abc.get_cache_token")
        guard = self.read(Read.RESULT, token.guard, None, "abc.get_cache_token()")
        self.check(Check.EQUAL, guard, self.objects[guard])

    def pin(self, item: Outside) -> Outside:
        self.check(Check.IS, item.guard, item.object)
        return self.fixed(item.object, item.label)

    def length(self, sequence: Outside) -> int:
        if resizing := self.pending.resizings.get(id(sequence.object)):
            self.pending.writers.append(sequence.guard)
            if resizing.whole is not None:
                return len(resizing.whole)
            if type(resizing.tail) is not list:
                raise Unsupported(f"it reads {sequence.label}, which a loop appends to")
        return self.old_length(sequence) + (len(resizing.tail) if resizing else 0)

    def old_length(self, sequence: Outside) -> int:
        """At the start of the call."""
        length = (list if isinstance(sequence.object, list) else tuple).__len__(sequence.object)
        self.check(Check.LENGTH, sequence.guard, length)
        return length

    def called(self, function: Any, subject: int, *others: int, label: str) -> Any:
        """The result of a function that has no effect and raises nothing, as the call begins."""
        return self.value(self.read(Read.CALL, subject, (function, *others), label))

    def expect_change(self, action: Read, subject: int, operand: Any) -> None:
        """The function stores another number here, so later traces take it as an input."""
        guard = self._reads.get((action, subject, operand))
        if guard is not None and type(number := self._values.get(guard)) in (int, float, complex):
            key = self.guards[guard].label, type(number).__name__
            self.is_outdated |= key not in self.history.changed
            self.history.changed.add(key)

    def expect_resizing(self, sequence: Outside) -> None:
        if sequence.label not in self.history.resized:
            self.history.resized.add(sequence.label)
            self.is_outdated |= (Check.LENGTH, sequence.guard, None) in self._checks

    def key(self, item: Any) -> Any:
        """The real object for a key, whose hash and equality depend on nothing unguarded."""
        if type(item) is tuple:
            return tuple(map(self.key, item))
        if isinstance(item, Traced) and item.form is not Form.ARRAY:
            return self.recorder.concrete(item)
        if isinstance(item, Outside) and _is_safe_key(item.object):
            return self.pin(item).object
        if isinstance(item, Proxy | Traced) or not (is_plain(item) or is_known(item)):
            raise Unsupported(f"it uses {self.describe_key(item)} as a key")
        return item

    def describe_key(self, key: Any) -> str:
        return (
            repr(key) if is_plain(key) else key.label if isinstance(key, Outside) else "an object"
        )

    def keys(self, mapping: Outside) -> list[Any]:
        """The real keys, in the order of iteration."""
        return self.pending.keys_of(mapping.object, self._old_keys(mapping))

    def _old_keys(self, mapping: Outside) -> list[Any]:
        keys, kind = list(dict.keys(mapping.object)), type(mapping.object)
        if not all(map(_is_safe_key, keys)):
            raise Unsupported(f"it goes through {mapping.label}, whose keys are objects")
        self.check(Check.KEYS, mapping.guard, keys)
        if not issubclass(kind, OrderedDict) and all(type(key) is str for key in keys):
            return keys
        # That check takes 1 for 1.0, and misses `move_to_end`. So each key is read as well.
        if class_attribute(kind, "__iter__") not in (dict.__iter__, OrderedDict.__iter__):
            raise Unsupported(f"it goes through {mapping.label}, which has its own order")
        guard, label = mapping.guard, f"a key of {mapping.label}"
        guard = self.read(
            Read.RESULT, self.read(Read.ATTRIBUTE, guard, "__iter__", label), None, label
        )
        step = self.read(Read.ATTRIBUTE, guard, "__next__", label)
        guards = [self.read(Read.RESULT, step, index, label) for index in range(len(keys))]
        for guard in guards:
            self._check_key(guard, label)
        return [self.objects[guard] for guard in guards]

    def _check_key(self, guard: int, label: str) -> None:
        key = self.objects[guard]
        if type(key) is not tuple:
            self.check(Check.EQUAL if type(key) in ATOMS else Check.IS, guard, key)
            return
        self.check(Check.TYPE, guard, tuple)
        self.check(Check.LENGTH, guard, len(key))
        for index in range(len(key)):
            self._check_key(self.read(Read.TUPLE_ITEM, guard, index, label), label)

    def item(self, owner: Outside, key: Any, name: str = "") -> Any:
        """An entry of a dict by its real key, or of a list or a tuple whose length is guarded."""
        kind = type(owner.object)
        if resizing := self.pending.resizings.get(id(owner.object)):
            if resizing.whole is not None:
                return resizing.whole[key]
            if key >= (length := list.__len__(owner.object)):
                return resizing.tail[key - length]
        action = Read.LIST_ITEM if issubclass(kind, list) else Read.TUPLE_ITEM
        action = Read.ITEM if issubclass(kind, dict) else action
        return self.get(action, owner, key, f"{owner.label}[{name or repr(key)}]")

    def entry(self, mapping: Outside, key: Any) -> Any:
        """An entry of a dict, by a key of the traced program's, or MISSING."""
        real = self.key(key)
        return self.item(mapping, real, self.describe_key(real if is_plain(real) else key))

    def contents(self, container: Outside) -> Any:
        """A copy of a list, a tuple or a dict, one level deep."""
        kind = type(container.object)
        if issubclass(kind, dict):
            label = f"a key of {container.label}"
            keys = (
                key if is_plain(key) else self.known(key, f"{label} ({index})")
                for index, key in enumerate(self.keys(container))
            )
            return {key: self.entry(container, key) for key in keys}
        if kind is deque:
            return self._deque(container)
        items = [self.item(container, index) for index in range(self.length(container))]
        return items if issubclass(kind, list) else tuple(items)

    def _deque(self, queue: Outside) -> deque[Any]:
        resizing, label = self.pending.resizings.get(id(queue.object)), queue.label
        if resizing and resizing.whole is not None:
            self.pending.writers.append(queue.guard)
            return deque(resizing.whole, queue.object.maxlen)
        if resizing and type(resizing.tail) is not list:
            raise Unsupported(f"it reads {label}, which a loop appends to")
        limit = self.read(Read.ATTRIBUTE, queue.guard, "maxlen", f"{label}.maxlen")
        self.check(Check.EQUAL, limit, self.objects[limit])
        items = self.called(tuple, queue.guard, label=label)
        return deque([*items, *(resizing.tail if resizing else ())], self.objects[limit])

    def finished_guards(self) -> tuple[Guard, ...]:
        """The guards, with what the trace has come to rely on in each array."""
        for guard in self.streams:  # a run that is dropped puts back the words of this class
            label = f"{self.guards[guard].label}.bit_generator"
            bits = self.read(Read.ATTRIBUTE, guard, "_bit_generator", label)
            self.check(Check.TYPE, bits, type(self.objects[bits]))
        own = (self._finished(x) if x.action is Check.ARRAY else x for x in self.guards)
        return (*own, *self.pending.alias_guards(self.guards, self.objects))

    def _finished(self, guard: Guard) -> Guard:
        pattern = replace(guard.operand, written=guard.subject in self.written)
        if self.recorder.depends_on_layout and pattern.shape is not None:
            strides = describe_strides(
                self.objects[guard.subject], pattern.shape, self.recorder.sizes
            )
            pattern = replace(pattern, strides=strides)
        elif self.recorder.orders.is_guarded and pattern.shape is not None:
            pattern = replace(pattern, order=axis_order(self.objects[guard.subject]))
        return guard._replace(operand=pattern)

    # Writes to arrays from outside.

    def _note_write(self, root: Traced) -> None:
        assert root.guard is not None
        array, label = self.objects[root.guard], self.guards[root.guard].label
        if root.guard in self.written:
            return
        if not array.flags.writeable:
            raise ValueError(f"{label} is read-only")
        if not any(root is x for x in self.inputs):
            raise Unsupported(f"it writes to {label}, which is not an argument", "Pass it in")
        if overlaps_itself(array):
            raise Unsupported(f"it writes to {label}, whose elements overlap", "Copy it first")
        self.written[root.guard] = root
        self._share_memory()

    def _share_memory(self) -> None:
        """Let the examples of inputs see each other's writes, as the caller's arrays would."""
        inputs = [x for x in self.inputs if x.form is Form.ARRAY and x.guard is not None]
        arrays = [self.objects[x.guard or 0] for x in inputs]
        for group in overlapping(arrays) if self.keeps_guards else ():
            if not any(inputs[k].guard in self.written for k in group):
                continue
            pairs = zip(
                (inputs[k] for k in group), shadows_of([arrays[k] for k in group]), strict=True
            )
            for x, shadow in sorted(pairs, key=lambda pair: pair[0].version):  # the written last
                shadow[...] = x.example
                self.recorder.replace(x, Traced(x.value, shadow, x.form))

    def store_writes(self) -> None:
        """Give each array that was written its last value. Views are then of the caller's array."""
        for root in self.written.values():
            name = self._input_names[root.guard]
            stored = self.recorder.op("store", root, input=name, examples=[root.example])
            self.recorder.replace(root, stored)

    def has_overlap(self) -> bool:
        places = [k for k, x in enumerate(self.inputs) if x.guard in self.written]
        return written_inputs_overlap([self.objects[x.guard or 0] for x in self.inputs], places)

    # From objects to the values of the traced program.

    @contextmanager
    def pretending(self, guard: int, value: object) -> Iterator[None]:
        """Let a guard read as another plain value, to see what that would change."""
        real, self._values[guard] = self._values[guard], value
        try:
            yield
        finally:
            self._values[guard] = real

    def value(self, guard: int) -> Any:
        action, subject, operand, _ = self.guards[guard]
        if action in _ASSIGNABLE:
            if self.recorder.loop_depth and self.keeps_guards:
                self.variables.append(guard)
            if (place := self.pending.find(action, self.objects[subject], operand)) is not None:
                return self.pending.values[place]
        if guard not in self._values:
            self._values[guard] = self._wrap(guard, self.objects[guard], self.guards[guard].label)
        return self._values[guard]

    def _wrap(self, guard: int, item: Any, label: str) -> Any:
        kind = type(item)
        if (
            item is MISSING
            or item is None
            or kind is bool
            or is_plain_class(item)
            or is_known(item)
        ):
            self.check(Check.IS, guard, item)
            return item
        if kind is np.ndarray:
            return self._array(guard, item, label)
        if is_plain_class(kind) and issubclass(kind, np.generic) and item.dtype in DTYPE_NAMES:
            self.check(Check.TYPE, guard, kind)
            return self.numeric(guard, item, ())
        if kind in (int, float, complex) and self.is_input(guard, item):
            self.check(Check.TYPE, guard, kind)
            return self.numeric(guard, item, ())
        if kind is range:  # equal ranges can differ in these
            self.check(Check.TYPE, guard, kind)
            for name in ("start", "stop", "step"):
                part = self.read(Read.ATTRIBUTE, guard, name, f"{label}.{name}")
                self.check(Check.EQUAL, part, self.objects[part])
            return item
        if kind is frozenset and is_plain(item) and any(type(part) is not str for part in item):
            self.check(Check.IS, guard, item)  # since {1} == {1.0}
            return item
        if kind in (float, complex) and item != item:
            self.check(Check.IS, guard, item)  # since a container tells one NaN from another
            return item
        if kind in ATOMS or issubclass(kind, np.dtype) or (kind is frozenset and is_plain(item)):
            self.check(Check.EQUAL, guard, item)
            return item
        # Callers often make a new lambda for each call, so that is known by its code instead.
        if issubclass(kind, _PINNED) and not (kind is FunctionType and guard in self._in_arguments):
            return self.pin(Outside(item, guard, label))
        self.check(Check.TYPE, guard, kind)
        return self._structure(self.outside(guard))

    def _structure(self, found: Outside) -> Any:
        kind = type(found.object)

        def part(name: str) -> Any:
            return self.get(Read.ATTRIBUTE, found, name, f"{found.label}.{name}")

        if kind is tuple:
            if items := self.contents(found):
                self.tuples[id(items)] = found.guard
            return items
        if issubclass(kind, tuple):
            return Record(self.fixed(kind, kind.__name__), self.contents(found), found)
        if kind is slice:
            return slice(part("start"), part("stop"), part("step"))
        if kind is MethodType:
            return Bound(part("__func__"), (part("__self__"),))
        if kind is partial:
            return Partial(part("func"), part("args"), self.contents(part("keywords")))
        return found

    def _array(self, guard: int, array: Array, label: str) -> Any:
        if array.dtype not in DTYPE_NAMES or not array.flags.aligned:
            self.check(
                Check.ARRAY, guard, ArrayPattern(array.dtype, None, None, array.flags.aligned)
            )
            return Outside(array, guard, label)
        if array.ndim > MAX_RANK:
            raise Unsupported(f"{label} has more than {MAX_RANK} dimensions")
        shape = self.shape(array, label)
        self.check(Check.ARRAY, guard, ArrayPattern(array.dtype, shape))
        return self.numeric(guard, array, shape)

    def input(self, guard: int, item: Any, shape: Shape) -> Traced:
        name, example = self.guards[guard].label, np.asarray(item).view()
        while name in self._names:
            name += "'"
        self._names.add(name)
        self._input_names[guard] = name
        self.recorder.has_scalar_views |= type(item) is np.ndarray and not shape
        example.flags.writeable = False  # nothing that the tracer does may reach the caller's array
        value = self.recorder.builder.input(name, example.dtype, shape)
        self.inputs.append(Traced(value, example, form_of(item)))
        self.inputs[-1].guard = guard
        if self.written and type(item) is np.ndarray:
            self._share_memory()
        return self.inputs[-1]

    # The policy.

    def is_input(self, guard: int, number: int | float | complex) -> bool:
        if type(number) is int and abs(number) >= 2**63:
            return False
        is_argument = type(number) is not int and guard in self._in_arguments
        key = self.guards[guard].label, type(number).__name__
        is_new_nan = number != number and self.history.varies((*key, "id"), id(number))
        return self.history.varies(key, number) or is_argument or is_new_nan

    def size_varies(self, key: Hashable, size: int, is_suspect: bool) -> bool:
        """Whether a size in a PythonOp's result should be a symbol."""
        return self.history.varies(key, size)

    def numeric(self, guard: int, item: Any, shape: Shape) -> Traced:
        return self.input(guard, item, shape)

    def shape(self, array: Array, label: str) -> Shape:
        """A size that has changed is a symbol. Two that are equal now are taken to be one."""
        sizes = self.recorder.sizes
        shape: list[Dim] = []
        for axis, size in enumerate(array.shape):
            if not self.history.varies((label, array.ndim, axis), size):
                shape.append(size)
                continue
            name = next(
                (name for name in sizes if sizes[name] == size and name[0] != "_"), f"n{len(sizes)}"
            )
            sizes[name] = size
            shape.append(symbol(name))
        return tuple(shape)


def _is_safe_key(item: Any) -> bool:
    """Whether it is plain, or equal only to itself."""
    kind = type(item)
    if kind is tuple:
        return all(map(_is_safe_key, item))
    if is_plain(item):
        return True
    is_hashed = any(class_attribute(kind, "__hash__") is method for method in _BY_IDENTITY)
    return is_hashed and class_attribute(kind, "__eq__") is vars(object)["__eq__"]
