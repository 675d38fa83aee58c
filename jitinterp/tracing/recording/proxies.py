"""What the traced program holds in place of objects that are neither plain nor arrays.

A builtin that is handed a proxy reaches the tracer through its special methods, and never the
object behind it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from types import CodeType, MethodType
from typing import Any

from ..python.decoding import PARTIAL_BINDS
from ..stops import Unknown, Unsupported
from .recorder import current

_PLACEHOLDER = getattr(functools, "Placeholder", object())


def _recorded(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: current().call(function, *operands)


class Proxy:
    __array_ufunc__ = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return current().call(self, *args, **kwargs)

    def __iter__(self) -> Iterator[Any]:
        items: Iterator[Any] = current().call(iter, self)
        return items

    def __bool__(self) -> bool:
        return bool(current().call(bool, self))

    def __index__(self) -> int:
        return operator.index(current().call(operator.index, self))

    __eq__, __ne__ = _recorded(operator.eq), _recorded(operator.ne)
    __lt__, __le__ = _recorded(operator.lt), _recorded(operator.le)
    __gt__, __ge__ = _recorded(operator.gt), _recorded(operator.ge)

    def __hash__(self) -> int:
        return int(current().call(hash, self))

    def __repr__(self) -> str:
        raise Unknown("it turns an object into text")

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise Unsupported("it converts an object to an array")


@dataclass(eq=False, repr=False)
class Outside(Proxy):
    """An object that existed before the call. Its type is guarded, and so is each read from it."""

    object: Any
    guard: int
    label: str
    pinned: bool = False  # its identity is guarded too


@dataclass(eq=False, repr=False)
class Instance(Proxy):
    """An instance of a Python class that the function itself made."""

    cls: Outside
    attributes: dict[str, Any] = field(default_factory=dict)  # its __dict__
    slots: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Record(Proxy):
    """A named tuple, or an instance of another subclass of tuple."""

    cls: Outside
    items: tuple[Any, ...]
    origin: Outside | None = None  # if it existed before the call


@dataclass(eq=False, repr=False)
class Bound(Proxy):
    """A function with some of its arguments, such as a method with its receiver."""

    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any] = field(default_factory=dict)

    def arguments(self, more: tuple[Any, ...]) -> tuple[Any, ...]:
        return (*self.args, *more)


def is_placeholder(item: Any) -> bool:
    return isinstance(item, Outside) and item.object is _PLACEHOLDER


class Partial(Bound):
    """A `functools.partial`."""

    def arguments(self, more: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(more) < sum(map(is_placeholder, self.args)):
            raise TypeError("missing positional arguments in 'partial' call")
        rest = iter(more)
        return (*(next(rest) if is_placeholder(item) else item for item in self.args), *rest)

    def as_attribute_of(self, receiver: Any) -> Bound:
        if not PARTIAL_BINDS:
            return self
        if any(map(is_placeholder, self.args)):
            return Bound(self, (receiver,))
        return Bound(self.function, (*self.args, receiver), self.keywords)


@dataclass(eq=False, repr=False)
class Either(Proxy):
    """`A | B` for classes. It serves `isinstance` alone."""

    options: tuple[Any, ...]


@dataclass(eq=False, repr=False)
class Flags(Proxy):
    """The `flags` of an array."""

    array: Any


@dataclass(eq=False, repr=False)
class Super(Proxy):
    after: type
    receiver: Any


@dataclass(eq=False, repr=False)
class Internal(Proxy):
    """A callable of the tracer's own, which takes the program's values as they are."""

    function: Callable[..., Any]
    holds: tuple[Any, ...] = ()  # the program's values that it refers to


@dataclass(eq=False, repr=False)
class Function(Proxy):
    """A Python function to interpret. Defaults of one from outside are `Outside` containers."""

    code: CodeType
    globals: Outside
    closure: tuple[Any, ...] = ()
    defaults: Any = None
    keyword_defaults: Any = None
    annotations: Any = None
    annotate: Any = None  # a function that gives the annotations when they are asked for
    origin: Outside | None = None


@dataclass(eq=False, repr=False)
class Manager(Proxy):
    """A context manager of the tracer's own."""

    enter: Callable[[], Any]
    exit: Callable[..., Any]


class Cell:
    """A closure variable of the function's own."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents


class Transparent:
    """A wrapper that the tracer looks through, to the function in `__wrapped__`."""

    __slots__ = ()
    __wrapped__: Callable[..., Any]

    @property
    def binds(self) -> bool:
        """Whether it becomes a method in a class, as the function that it wraps would."""
        inner = self.__wrapped__
        if isinstance(inner, functools.partial):
            return PARTIAL_BINDS
        if isinstance(inner, Transparent):
            return inner.binds
        return hasattr(type(inner), "__get__") and type(inner) is not MethodType


class Transformed:
    """A callable made from a user's function, such as its gradient, which traces itself."""

    slow_path = "is recorded afresh on each call"  # what becomes of it, if it cannot be compiled
    likeness: Hashable | None = None  # equal for two that do the same to their `__wrapped__`
    __wrapped__: Callable[..., Any]

    def trace(self, host: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class Assembled(Proxy):
    """A value that exists as a Python object only in the call's result."""

    may_fail = False  # to be made, for some values

    def recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A builtin that makes the object, and its arguments."""
        raise NotImplementedError


class Emulated(Assembled):
    """An object of a library's class, such as a pandas Series, that is made of traced values."""

    cls: type
