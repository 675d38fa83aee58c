"""Guards: flat guards that read a call's arguments and outside state, and check what they find.

A read puts an object in its own guard's slot. A check looks at the slot of its `subject`. No guard
runs user code. This module evaluates guards in Python, and the native loop does the same.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Array, Dim, DType, Shape, SymbolicDim
from jitinterp_ir.dims import evaluate

from . import errstate, filters


class _Missing:
    def __repr__(self) -> str:
        return "absent"


MISSING = _Missing()


class Read(Enum):
    ARGUMENT = auto()  # the operand-th argument, keyword values counted after the positional ones
    OBJECT = auto()  # the operand itself
    ITEM = auto()  # of a dict, or MISSING
    LIST_ITEM = auto()  # or MISSING
    TUPLE_ITEM = auto()
    ATTRIBUTE = auto()  # one that C code provides, such as a slot or __dict__; or MISSING
    CLASS_ATTRIBUTE = auto()  # the raw entry in a class or its bases, or MISSING
    CELL = auto()  # its contents, or MISSING
    RESULT = auto()  # of calling a builtin that takes nothing and has no effect
    CODE = auto()  # of a function
    NUMBERS = auto()  # a list as a new array, if each item is of the operand's type; or None
    CALL = auto()  # `function(subject, *others)`, for an operand of it and the others' guards


class Check(Enum):
    CALL = auto()  # the number of positional arguments, and the keywords in order
    ERRSTATE = auto()  # an `errstate.Watch`
    IS = auto()
    SAME = auto()  # another guard, and whether that has this very object
    DISTINCT = auto()  # a count and guards: that many of the first differ from all the rest
    TYPE = auto()
    EQUAL = auto()  # the same type and value; for a float or a complex, the same bits
    LENGTH = auto()  # of a list or a tuple
    KEYS = auto()  # of a dict, in order
    ARRAY = auto()  # an exact ndarray that fits an ArrayPattern


@dataclass(frozen=True)
class ArrayPattern:
    """A part that is None may be anything."""

    dtype: DType
    shape: Shape | None
    strides: Shape | None = None
    aligned: bool = True
    written: bool = False
    order: tuple[int, ...] | None = None  # as `axis_order` gives it

    def matches(self, array: Any, sizes: dict[str, int]) -> bool:
        if type(array) is not np.ndarray or array.dtype != self.dtype:
            return False
        return (
            array.flags.aligned == self.aligned
            and (not self.written or (array.flags.writeable and not overlaps_itself(array)))
            and (self.shape is None or bind_shape(self.shape, array.shape, sizes))
            and (self.order is None or axis_order(array) == self.order)
            and (self.strides is None or bind_shape(self.strides, array.strides, sizes))
        )

    def __str__(self) -> str:
        kind = "a writeable" if self.written else "an" if self.aligned else "an unaligned"
        text = f"{kind} array of {self.dtype}"
        text += "" if self.shape is None else f" with shape {self.shape}"
        if self.order is not None and len(self.shape or ()) > 1:
            text += " in the same order in memory" if self.order else " in C order"
        return text + ("" if self.strides is None else f" and strides {self.strides}")


def axis_order(array: Array) -> tuple[int, ...]:
    """Empty for C order. Otherwise the axes from the outermost, with `~axis` for a broadcast one.

    The rank follows if the array is contiguous, since some functions keep its order only then.
    """
    axes = [axis for axis in range(array.ndim) if array.shape[axis] > 1 and array.size]
    axes.sort(key=lambda axis: -abs(array.strides[axis]))
    order = tuple(axis if array.strides[axis] else ~axis for axis in axes)
    is_c_order = len(order) < 2 or order == tuple(sorted(axes))
    return () if is_c_order else order + (array.ndim,) * array.flags.f_contiguous


def bind_shape(pattern: Shape, shape: tuple[int, ...], sizes: dict[str, int]) -> bool:
    """Whether `shape` fits. Symbols that `sizes` lacks are added to it."""
    if len(pattern) != len(shape):
        return False
    for dim, size in zip(pattern, shape, strict=True):
        if isinstance(dim, SymbolicDim) and dim.name:
            sizes.setdefault(dim.name, size)
    try:
        return all(evaluate(dim, sizes) == size for dim, size in zip(pattern, shape, strict=True))
    except KeyError:
        return False


def describe_strides(array: Array, shape: Shape, sizes: Mapping[str, int]) -> Shape:
    """A stride that continues the axis inside it is given in terms of that axis's size."""
    strides: list[Dim] = list(array.strides)
    expected: Dim = array.itemsize
    for axis in sorted(range(array.ndim), key=lambda axis: (abs(array.strides[axis]), -axis)):
        if stride := array.strides[axis]:
            step = expected if evaluate(expected, sizes) == abs(stride) else abs(stride)
            strides[axis], expected = step if stride > 0 else -step, step * shape[axis]
    return tuple(strides)


def overlaps_itself(array: Array) -> bool:
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span and array.size:
            return True
        span += stride * (size - 1)
    return False


def written_inputs_overlap(inputs: Sequence[Any], written: Sequence[int]) -> bool:
    """By their bounds in memory, which is also how the native loop tests it."""
    arrays = {k: item for k, item in enumerate(inputs) if type(item) is np.ndarray}
    pairs = ((inputs[k], other) for k in written for j, other in arrays.items() if j != k)
    return any(np.may_share_memory(a, b) for a, b in pairs)


class Guard(NamedTuple):
    action: Read | Check
    subject: int  # the guard whose object this one looks at
    operand: Any
    label: str  # how the user would write the object

    def describe(self) -> str:
        """A check, as the condition that it holds."""
        operand = self.operand
        match self.action:
            case Check.CALL:
                keywords = f" and the keywords {', '.join(operand[1])}" if operand[1] else ""
                return f"the call has {operand[0]} positional arguments{keywords}"
            case Check.ERRSTATE:
                kinds = [kind for kind, flag in errstate.FLAGS.items() if operand.flags & flag]
                errors = "the same warnings" if operand.filtered else "none of NumPy's warnings"
                return (
                    f"np.errstate raises or calls on {', '.join(kinds) or 'nothing'}, "
                    f"and filters make errors of {errors}"
                )
            case Check.IS:
                plain = operand is None or operand is MISSING or type(operand) is bool
                return f"{self.label} is {operand if plain else 'the same object'}"
            case Check.SAME:
                return f"{self.label} are {'one object' if operand[1] else 'two objects'}"
            case Check.DISTINCT:
                return f"{self.label} are different objects"
            case Check.TYPE:
                return f"{self.label} is of type {operand.__name__}"
            case Check.EQUAL:
                return f"{self.label} == {operand!r:.60}"
            case Check.LENGTH:
                return f"len({self.label}) == {operand}"
            case Check.KEYS:
                return f"{self.label} has the keys {operand!r:.60}"
        return f"{self.label} is {operand}"


def class_attribute(cls: type, name: str) -> Any:
    for base in type.__dict__["__mro__"].__get__(cls):
        entries = type.__dict__["__dict__"].__get__(base)
        if name in entries:
            return entries[name]
    return MISSING


def _or_missing(read: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def attempt(subject: Any, operand: Any) -> Any:
        try:
            return read(subject, operand)
        except (AttributeError, ValueError, IndexError):  # an unset slot, an empty cell
            return MISSING

    return attempt


def same_value(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if type(a) in (float, complex):
        return struct.pack("dd", a.real, a.imag) == struct.pack("dd", b.real, b.imag)
    return bool(a == b)


def _same_keys(found: list[Any], keys: list[Any]) -> bool:
    return list(map(type, found)) == list(map(type, keys)) and found == keys


def _numbers(items: list[Any], kind: type) -> Array | None:
    if not {kind}.issuperset(map(type, items)):
        return None
    try:
        return np.array(items, np.dtype(kind))
    except OverflowError:
        return None


READS: dict[Read, Callable[[Any, Any], Any]] = {
    Read.OBJECT: lambda _, item: item,
    Read.ITEM: lambda subject, key: dict.get(subject, key, MISSING),
    Read.LIST_ITEM: _or_missing(list.__getitem__),
    Read.TUPLE_ITEM: tuple.__getitem__,
    Read.ATTRIBUTE: _or_missing(object.__getattribute__),
    Read.CLASS_ATTRIBUTE: class_attribute,
    Read.CELL: _or_missing(lambda cell, _: cell.cell_contents),
    Read.RESULT: lambda function, _: function(),
    Read.NUMBERS: _numbers,
    Read.CODE: lambda function, _: function.__code__,
}

_CHECKS: dict[Check, Callable[[Any, Any], bool]] = {
    Check.ERRSTATE: lambda _, watch: (
        watch.filtered in (None, filters.raising())
        and errstate.watched(watch.filtered or 0) == watch.flags
    ),
    Check.IS: lambda subject, item: subject is item,
    Check.TYPE: lambda subject, cls: type(subject) is cls,
    Check.EQUAL: same_value,
    Check.LENGTH: lambda s, n: (tuple if issubclass(type(s), tuple) else list).__len__(s) == n,
    Check.KEYS: lambda subject, keys: _same_keys(list(dict.keys(subject)), keys),
}


def read_object(action: Read, subject: int, operand: Any, objects: Sequence[Any]) -> Any:
    if action is Read.CALL:
        return operand[0](objects[subject], *(objects[guard] for guard in operand[1:]))
    return READS[action](objects[subject] if objects else None, operand)


def run_guards(
    guards: Sequence[Guard], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Any]:
    """The object of each guard, up to and without the first check that fails."""
    arguments = [*args, *kwargs.values()]
    objects: list[Any] = []
    sizes: dict[str, int] = {}
    for action, index, operand, _ in guards:
        subject = objects[index] if objects else None
        if isinstance(action, Read):
            is_argument = action is Read.ARGUMENT
            objects.append(
                arguments[operand] if is_argument else read_object(action, index, operand, objects)
            )
            continue
        if action is Check.CALL:
            holds = operand == (len(args), tuple(kwargs))
        elif action is Check.SAME:
            holds = (subject is objects[operand[0]]) == operand[1]
        elif action is Check.DISTINCT:
            ids = [id(objects[guard]) for guard in operand[1]]
            written = set(ids[: operand[0]])
            holds = len(written) == operand[0] and written.isdisjoint(ids[operand[0] :])
        elif action is Check.ARRAY:
            holds = operand.matches(subject, sizes)
        else:
            holds = _CHECKS[action](subject, operand)
        if not holds:
            break
        objects.append(None)
    return objects
