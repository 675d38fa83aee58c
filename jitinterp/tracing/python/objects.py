"""Builtins about objects as such: identity, classes, attributes, and making instances."""

import functools
import operator
import sys
from abc import ABCMeta
from types import SimpleNamespace, UnionType
from typing import Any

import numpy as np

from ...calls.guards import MISSING, Check, Read, class_attribute
from ..recording.plain import is_plain, is_plain_class
from ..recording.proxies import (
    Bound,
    Either,
    Function,
    Instance,
    Internal,
    Outside,
    Partial,
    Record,
    Super,
    is_placeholder,
)
from ..recording.rules import handles, is_known
from ..recording.traced import Form, Traced
from ..stops import PythonOnly, Raised, Unsupported
from .attributes import class_of
from .host import Host

_ABSTRACT = 1 << 20
_USUAL_CHECKS = {
    name: (vars(type)[name], vars(ABCMeta)[name])
    for name in ("__instancecheck__", "__subclasscheck__")
}


@handles(operator.is_, operator.is_not)
def _identity(host: Host, function: Any, a: Any, b: Any) -> bool:
    return same_object(host, a, b) == (function is operator.is_)


@handles(*(vars(operator)[name] for name in ("is_none", "is_not_none") if name in vars(operator)))
def _is_none(host: Host, function: Any, item: Any) -> Any:
    return function(item)


def same_object(host: Host, a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(b) is object and isinstance(a, Bound):
        return False  # which may be the decoder's stand-in for `any` or `all`
    if is_plain_class(b) or b is any or b is all:
        return isinstance(a, Outside) and a.pinned and a.object is b
    if a is None or b is None or class_of(a) is not class_of(b):
        return False
    if class_of(a) is bool:
        return bool(a) == bool(b)
    if all(isinstance(item, Outside) and item.pinned for item in (a, b)):
        return a.object is b.object
    a, b = (x.origin if isinstance(x, Record) and x.origin is not None else x for x in (a, b))
    guards = [item.guard for item in (a, b) if isinstance(item, Outside | Traced)]
    if len(guards) == 2 and guards[0] is not None and guards[1] is not None:
        world = host.world
        same = world.objects[guards[0]] is world.objects[guards[1]]
        label = " and ".join(world.guards[guard].label for guard in (guards[0], guards[1]))
        world.check(Check.SAME, guards[0], (guards[1], same), label)
        return same
    if any(isinstance(item, Traced) and item.form is not Form.ARRAY for item in (a, b)) or (
        class_of(a) in (int, float, complex, str, bytes, tuple, frozenset, range, slice)
        or isinstance(a, np.dtype)
    ):
        if is_plain(a) and is_plain(b) and a != b:
            return False
        raise PythonOnly(f"it compares two {class_of(a).__name__}s with `is`", "Use ==")
    return False


@handles(type)
def _type(host: Host, _: Any, item: Any) -> Any:
    return host.attributes.class_value(class_of(item))


@handles(isinstance, issubclass)
def _is_a(host: Host, function: Any, item: Any, classes: Any) -> bool:
    if (options := _options(host, classes)) is not None:
        if type(classes) is not tuple:  # `A | None`
            options = tuple(type(None) if option is None else option for option in options)
        return any(_is_a(host, function, item, option) for option in options)
    kind = class_of(item) if function is isinstance else _real_class(item)
    cls = _real_class(classes)
    if class_attribute(kind, "__class__") is not vars(object)["__class__"]:
        raise Unsupported(f"it tests the class of a {kind.__name__}, which disguises it")
    for name, usual in _USUAL_CHECKS.items():
        if host.attributes.in_metaclass(cls, name) not in usual:
            raise Unsupported(f"it tests for {cls.__name__}, whose metaclass decides")
    host.attributes.bases(kind)
    if isinstance(cls, ABCMeta) and _has_own_hook(cls):
        label = f"issubclass({kind.__name__}, {cls.__name__})"
        question = host.world.shared((kind, cls), functools.partial(issubclass, kind, cls), label)
        return bool(host.world.get(Read.RESULT, question, None, label))
    found = issubclass(kind, cls)
    if isinstance(cls, ABCMeta) and not found:
        host.world.note_registrations()
    return found


def _has_own_hook(cls: type) -> bool:
    """A `__subclasshook__` of the user's may have state, so each call must ask it again."""
    module = getattr(cls.__subclasshook__, "__module__", None) or "builtins"
    return module.partition(".")[0] not in sys.stdlib_module_names


def _options(host: Host, classes: Any) -> tuple[Any, ...] | None:
    if isinstance(classes, Either):
        return classes.options
    if isinstance(classes, Outside) and class_of(classes) is UnionType:
        classes = host.world.get(Read.ATTRIBUTE, classes, "__args__", f"{classes.label}.__args__")
    if type(classes) is UnionType:
        return classes.__args__
    return classes if type(classes) is tuple else None


def is_class(item: Any) -> bool:
    """One that leaves `|` to `type`."""
    kind = type(item.object if isinstance(item, Outside) else item)
    return class_attribute(kind, "__or__") is vars(type)["__or__"]


def _real_class(item: Any) -> type:
    cls = item.object if isinstance(item, Outside) else item
    if not issubclass(type(cls), type):
        raise Unsupported("it tests against something that is not a class")
    return cls  # type: ignore[no-any-return]


@handles(vars)
def _vars(host: Host, _: Any, item: Any) -> Any:
    return host.attributes.get(item, "__dict__")


@handles(getattr, hasattr)
def _getattr(host: Host, function: Any, item: Any, name: str, *default: Any) -> Any:
    if type(name) is not str or len(default) > 1:
        raise TypeError(f"{function.__name__} takes a name, and at most one default")
    if function is hasattr and isinstance(item, Traced):
        return hasattr(class_of(item), name)
    try:
        found = host.attributes.get(item, name)
    except Raised as raised:
        if not isinstance(raised.error, AttributeError) or not (default or function is hasattr):
            raise
        return default[0] if default else False
    return True if function is hasattr else found


@handles(object.__getattribute__)
def _getattribute(host: Host, _: Any, item: Any, name: str) -> Any:
    if not isinstance(item, Outside | Instance | Record) or issubclass(class_of(item), type):
        raise Unsupported(f"it calls object.__getattribute__ on a {class_of(item).__name__}")
    return host.attributes.generic(item, name)


@handles(setattr, object.__setattr__, SimpleNamespace.__setattr__)
def _setattr(host: Host, function: Any, item: Any, name: str, value: Any) -> None:
    if type(name) is not str:
        raise TypeError("an attribute's name must be a string")
    host.attributes.set(item, name, value, directly=function is not setattr)


@handles(callable)
def _callable(host: Host, _: Any, item: Any) -> bool:
    if isinstance(item, Function | Bound | Internal):
        return True
    return host.attributes.in_class(class_of(item), "__call__") is not MISSING


@handles(super)
def _super(host: Host, _: Any, cls: Any, receiver: Any) -> Super:
    if not issubclass(class_of(receiver), (_real_class(cls), type)):
        raise TypeError("super() is given an object of another class")
    return Super(_real_class(cls), receiver)


@handles(functools.partial)
def _partial(host: Host, _: Any, function: Any, /, *args: Any, **kwargs: Any) -> Bound:
    if any(map(is_placeholder, (*args[-1:], *kwargs.values()))):
        raise TypeError("a Placeholder is given last, or as a keyword")
    if not host.call(callable, function):
        raise TypeError("the first argument of partial must be callable")
    return Partial(function, args, kwargs)


@handles(object.__init__)
def _init(host: Host, _: Any, item: Any) -> None:
    return None


@handles(object.__new__)
def _new_instance(host: Host, _: Any, cls: Outside) -> Instance:
    bases = (base for base in cls.object.__mro__ if is_plain_class(base) or is_known(base))
    if next(bases) is not object or cls.object.__flags__ & _ABSTRACT:
        raise Unsupported(f"it makes a {cls.label}")
    if host.attributes.in_class(cls.object, "__del__") is not MISSING:
        raise Unsupported(f"it makes a {cls.label}, which has a finaliser")
    return Instance(cls)


@handles(tuple.__new__)
def _new_record(host: Host, _: Any, cls: Outside, items: Any) -> Record:
    if class_attribute(cls.object, "n_sequence_fields") is not MISSING:
        raise Unsupported(f"it makes a {cls.label}")
    if host.attributes.in_class(cls.object, "__del__") is not MISSING:
        raise Unsupported(f"it makes a {cls.label}, which has a finaliser")
    return Record(cls, tuple(items))


def construct(host: Host, cls: Outside, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a class that is written in Python."""
    new = host.attributes.in_class(cls.object, "__new__")
    is_python = new is object.__new__ or class_of(new) is staticmethod
    is_python &= host.attributes.in_metaclass(cls.object, "__call__") is vars(type)["__call__"]
    if type(cls.object) not in (type, ABCMeta) or not is_python:
        raise Unsupported(f"it calls {cls.label}, which cannot be compiled")
    if new is object.__new__:
        item = host.call(new, cls)
    else:
        item = host.call(host.attributes.get(cls, "__new__"), cls, *args, **kwargs)
    if issubclass(class_of(item), cls.object):
        init = host.attributes.special(item, "__init__")
        if init.function is not object.__init__ or new is object.__new__:
            if host.call(init, *args, **kwargs) is not None:
                raise TypeError("__init__() should return None")
    return item
