"""How a builtin acts on a value: by a special method written in Python, or for real."""

from enum import Enum
from types import FunctionType
from typing import Any

from ...calls.guards import MISSING
from ..recording.plain import is_plain
from ..recording.proxies import Bound, Instance, Outside, Record, Transparent
from ..stops import vouched
from .attributes import class_of, unusable
from .host import Host


def is_python(method: Any) -> bool:
    """Whether it is a bound method whose code the tracer can follow, jitted or not."""
    return isinstance(method, Bound) and issubclass(
        class_of(method.function), FunctionType | Transparent
    )


def python_method(host: Host, item: Any, name: str) -> Any:
    """A special method that the class of `item` defines in Python, or MISSING."""
    if not isinstance(item, Outside | Instance | Record):
        return MISSING
    method = host.attributes.special(item, f"__{name}__")
    if is_python(method):
        return method
    if isinstance(item, Record) and method is not MISSING:
        entry = method.function if isinstance(method, Bound) else method
        if getattr(entry, "object", entry) is not getattr(tuple, f"__{name}__", MISSING):
            raise unusable(item)  # the caller would go on to treat it as a tuple
    return MISSING


def result_of(host: Host, method: Any, kind: type) -> Any:
    """Call a special method that must return an instance of `kind`."""
    if not issubclass(class_of(result := host.call(method)), kind):
        raise TypeError(f"a special method returned {class_of(result).__name__}")
    return result


def underlying(host: Host, item: Any) -> Any:
    """The int or the str that a member of an IntEnum or of a StrEnum is, or else `item`."""
    if isinstance(item, Outside) and issubclass(kind := class_of(item), Enum):
        if issubclass(kind, int):
            return int.__index__(host.world.pin(item).object)
        if issubclass(kind, str):
            return str.__str__(host.world.pin(item).object)
    return item


def run_builtin(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a builtin. Traced values and proxies among its arguments record what it does to them."""
    if is_plain(args) and is_plain(kwargs):
        return vouched(function, *args, **kwargs)
    return function(*args, **kwargs)
