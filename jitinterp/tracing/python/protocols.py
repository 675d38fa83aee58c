"""Python's operators, numbers, truth, hashes and text. Calls on arrays go on to their rules."""

import operator
import sys
from types import FunctionType, UnionType
from typing import Any

from ...calls.guards import MISSING, class_attribute
from ..recording.plain import COLLECTIONS, NUMBERS, is_atom, is_plain
from ..recording.proxies import Assembled, Either, Instance, Outside, Proxy, Record
from ..recording.rules import adopt, handler_by_name, handles
from ..recording.traced import Form, Traced
from ..stops import STORE_IT, Unknown, Unsupported, vouched
from .attributes import class_of, unusable
from .containers import is_container, opened, refuse_shared_nans
from .host import Host
from .objects import is_class, same_object
from .special import python_method, result_of, run_builtin, underlying

ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
IN_PLACE = {getattr(operator, f"i{n}"): getattr(operator, f"__{n}__") for n in ARITHMETIC}
_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_BINARY = [*IN_PLACE, *IN_PLACE.values(), *(getattr(operator, name) for name in _MIRRORS)]


@handles(*_BINARY)
def _binary(host: Host, function: Any, a: Any, b: Any) -> Any:
    if type(a) in NUMBERS and type(b) in NUMBERS:
        return vouched(function, a, b)
    if isinstance(a, Proxy) or isinstance(b, Proxy):
        result = _binary_on_objects(host, function, a, b)
        if result is not MISSING:
            return result
        a, b = opened(host, a), opened(host, b)
    if isinstance(a, Traced) or isinstance(b, Traced):
        x, other = (a, b) if isinstance(a, Traced) else (b, a)
        repeats = function in (operator.mul, operator.imul) and x.form is not Form.ARRAY
        extends = function is operator.iadd and type(a) is list
        if isinstance(other, Traced) or type(other) in NUMBERS:
            return MISSING
        if x.form is Form.PYTHON and function in (operator.eq, operator.ne):
            return function is operator.ne
        is_label = other is None or type(other) is str
        if x.form is Form.SCALAR and function in (operator.eq, operator.ne) and is_label:
            return adopt(function(*(x.real() if item is x else item for item in (a, b))))
        if extends:
            raise Unsupported("it adds an array to a list in place", "Use extend or append")
        if not repeats or type(other) not in (list, tuple, str):
            return MISSING
        a, b = (operator.index(item) if item is x else item for item in (a, b))
    if type(a) in (str, bytes) and function in (operator.mod, operator.imod) and not is_plain(b):
        raise Unknown("it turns a traced value into text")
    if function.__name__ in _MIRRORS and type(a) in COLLECTIONS:
        refuse_shared_nans(host, a, b)
    return function(a, b) if type(a) in COLLECTIONS else run_builtin(function, a, b)


def _binary_on_objects(host: Host, function: Any, a: Any, b: Any) -> Any:
    name = IN_PLACE.get(function, function).__name__.strip("_")
    reflected = _MIRRORS.get(name, f"r{name}")
    if isinstance(a, Traced) and a.form is not Form.PYTHON:
        if isinstance(b, Record):
            host.operand(b)  # NumPy may leave the operation to its class
            if a.form is Form.SCALAR and python_method(host, b, reflected) is not MISSING:
                raise unusable(b)
        entry = class_attribute(class_of(b), "__rmatmul__") if _is_object(b) else None
        if function is operator.matmul and type(entry) is FunctionType and handler_by_name(entry):
            return host.call(python_method(host, b, "rmatmul"), a)  # as to a sparse matrix
        return MISSING  # NumPy's method comes first
    if name == "or" and all(
        x is None or isinstance(x, Either | UnionType) or is_class(x) for x in (a, b)
    ):
        return Either((a, b))
    if type(a) is list and function is operator.iadd and not isinstance(b, Outside | Instance):
        if python_method(host, b, "radd") is MISSING:
            a.extend(b)
            return a
    if function in IN_PLACE and _is_object(a) and python_method(host, a, f"i{name}") is MISSING:
        if class_attribute(class_of(a), f"__i{name}__") is not MISSING:
            raise unusable(a)  # that method comes first, and would change it
    attempts = [(a, f"i{name}", b)] if function in IN_PLACE else []
    attempts.append((a, name, b))
    if name in _MIRRORS or class_of(a) is not class_of(b):
        attempts.append((b, reflected, a))
    if class_of(a) is not class_of(b) and issubclass(class_of(b), class_of(a)):
        if not is_atom(a) and python_method(host, b, reflected) is not MISSING:
            raise Unsupported("it combines an object with one of a subclass")
    overridden = False
    for receiver, method_name, other in attempts:
        method = python_method(host, receiver, method_name)
        overridden |= method is not MISSING
        if method is not MISSING and receiver is not a and _may_come_first(host, a, name, b):
            raise unusable(a if isinstance(a, Proxy) else b)
        if method is not MISSING and (result := host.call(method, other)) is not NotImplemented:
            return result
    if function is operator.iadd and is_container(a) and class_of(a) is list:
        if not isinstance(b, Proxy) or is_container(b):
            host.call(list.extend, a, b)
            return a
    if function in IN_PLACE and is_container(a):
        raise Unsupported(f"it changes {a.label}", STORE_IT)
    objects = [x for x in (a, b) if isinstance(x, Proxy) and opened(host, x) is x]
    if not objects:
        return MISSING
    is_for_numpy = isinstance(b, Traced) and b.form is not Form.PYTHON  # where an enum is not weak
    is_formatted = name == "mod" and issubclass(class_of(a), str | bytes)  # which shows its name
    if not (overridden or is_for_numpy or is_formatted):
        if all(underlying(host, x) is not x for x in objects):
            return host.call(function, underlying(host, a), underlying(host, b))
    if name == "ne" and any(python_method(host, x, "eq") is not MISSING for x in objects):
        if not all(_has_default(x, "ne") for x in objects):
            raise unusable(objects[0])
        return not host.call(operator.eq, a, b)
    if name in ("eq", "ne") and not any(isinstance(x, Traced) for x in (a, b)):
        if all(_has_default(x, "eq") or _has_function(x, "eq") for x in objects):
            return same_object(host, a, b) == (name == "eq")
    raise unusable(objects[0])


def _may_come_first(host: Host, a: Any, name: str, b: Any) -> bool:
    """Whether a method of `a` that is not plain Python could accept `b`, before `b` is asked."""
    if _is_object(a):
        if _has_default(a, name):
            return name == "ne" and not _has_default(a, "eq")
        return not _has_function(a, name)
    if issubclass(class_of(a), str | bytes) and name == "mod":
        return True
    is_derived = issubclass(class_of(b), int | float | complex | str | bytes | list | dict | tuple)
    kin = (int, float, complex) if class_of(a) in NUMBERS else class_of(a).__mro__[-2:-1]
    return is_derived and issubclass(class_of(b), kin) and python_method(host, a, name) is MISSING


def _is_object(item: Any) -> bool:
    return isinstance(item, Outside | Instance) and not is_container(item)


def _has_default(item: Any, name: str) -> bool:
    """Whether that special method is `object`'s, or is absent as it is there."""
    return class_attribute(class_of(item), f"__{name}__") is vars(object).get(
        f"__{name}__", MISSING
    )


def _has_function(item: Any, name: str) -> bool:
    return type(class_attribute(class_of(item), f"__{name}__")) is FunctionType


@handles(operator.neg, operator.pos, operator.invert, operator.abs, operator.index)
@handles(abs, round, divmod, pow, int, float, complex)
def _numeric(host: Host, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function is pow and len(args) == 2 and not kwargs:
        return host.call(operator.pow, *args)
    operands = (*args, *kwargs.values())
    if not any(isinstance(item, Proxy) for item in operands):
        is_traced = any(isinstance(item, Traced) for item in operands)
        return MISSING if is_traced else run_builtin(function, *args, **kwargs)
    item = next(item for item in operands if isinstance(item, Proxy))
    if len(args) != 1 or kwargs:
        raise unusable(item)
    if (method := python_method(host, item, function.__name__)) is not MISSING:
        if function not in (int, float, complex, operator.index):
            return host.call(method)
        kind = int if function is operator.index else function
        return host.call(function, result_of(host, method, kind))
    if function in (int, operator.index) and isinstance(item, Outside):
        if issubclass(class_of(item), int):  # such as a member of an IntEnum
            return int.__index__(host.world.pin(item).object)
    raise unusable(item)


@handles(bool, operator.truth, operator.not_)
def _truth(host: Host, function: Any, item: Any = False) -> Any:
    if isinstance(item, Traced):
        return MISSING if function is bool else bool(item) != (function is operator.not_)
    return _is_true(host, item) != (function is operator.not_)


def _is_true(host: Host, item: Any) -> bool:
    if not isinstance(item, Proxy):
        return bool(item)
    if isinstance(item, Assembled):
        raise Unknown("it takes the truth of an object that is made of traced values")
    if not isinstance(item, Outside | Instance | Record):
        return True
    if (method := python_method(host, item, "bool")) is not MISSING:
        return bool(result_of(host, method, bool))
    if host.attributes.in_class(class_of(item), "__bool__") is not MISSING:
        raise unusable(item)
    has_length = host.attributes.in_class(class_of(item), "__len__") is not MISSING
    return bool(host.call(len, item)) if has_length else True


@handles(hash)
def _hash(host: Host, _: Any, item: Any) -> Any:
    """The real hash, since the order of a set shows it."""
    if not isinstance(item, Proxy):
        return hash(item)
    if (method := python_method(host, item, "hash")) is not MISSING:
        number = operator.index(result_of(host, method, int))
        return (
            number if number != -1 and -sys.maxsize - 1 <= number <= sys.maxsize else hash(number)
        )
    return hash(item.items if isinstance(item, Record) else host.world.key(item))


@handles(range, slice, str, repr, ascii, format, chr, ord)
def _on_plain_values(host: Host, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function is slice:
        return slice(*args)
    args = tuple(map(operator.index, args)) if function is range else args
    if not is_plain((args, kwargs)):
        raise Unknown("it turns a traced value into text")
    return vouched(function, *args, **kwargs)
