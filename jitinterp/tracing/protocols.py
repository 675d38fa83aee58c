"""Python's operators, containers and pure builtins. Calls on arrays go on to their rules."""

import functools
import itertools
import operator
from types import FunctionType
from typing import Any

from ..calls.guards import MISSING, class_attribute
from .attributes import class_of, unusable
from .bytecode import SUM_IS_COMPENSATED
from .frame import Generator
from .host import Host
from .objects import same_object
from .plain import COLLECTIONS, ITERATORS, NUMBERS, is_atom, is_plain
from .proxies import Bound, Instance, Outside, Proxy, Record
from .rules import adopt, handles, leaves, substitute
from .stops import Raised, Unsupported, vouched
from .traced import Form, Traced

ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
IN_PLACE = {getattr(operator, f"i{n}"): getattr(operator, f"__{n}__") for n in ARITHMETIC}
_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_BINARY = [*IN_PLACE, *IN_PLACE.values(), *(getattr(operator, name) for name in _MIRRORS)]
_STORE_IT = "Return the new value, and store it in the caller"


def _is_container(item: Any) -> bool:
    return isinstance(item, Outside) and type(item.object) in (list, dict)


def _python_method(host: Host, item: Any, name: str) -> Any:
    """A special method that the class of `item` defines in Python, or MISSING."""
    if not isinstance(item, Outside | Instance | Record):
        return MISSING
    method = host.attributes.special(item, f"__{name}__")
    written = isinstance(method, Bound) and class_of(method.function) is FunctionType
    return method if written else MISSING


def _opened(host: Host, item: Any) -> Any:
    """A list, a dict or a tuple in place of a proxy for one. It is for reading only."""
    if _is_container(item):
        return host.world.contents(item)
    return item.items if isinstance(item, Record) else item


def _run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a builtin. Traced values and proxies among its arguments record what it does to them."""
    if is_plain(args) and is_plain(kwargs):
        return vouched(function, *args, **kwargs)
    return function(*args, **kwargs)


@handles(*_BINARY)
def _binary(host: Host, function: Any, a: Any, b: Any) -> Any:
    if type(a) in NUMBERS and type(b) in NUMBERS:
        return vouched(function, a, b)
    if isinstance(a, Proxy) or isinstance(b, Proxy):
        result = _binary_on_objects(host, function, a, b)
        if result is not MISSING:
            return result
        a, b = _opened(host, a), _opened(host, b)
    if isinstance(a, Traced) or isinstance(b, Traced):
        x, other = (a, b) if isinstance(a, Traced) else (b, a)
        repeats = function in (operator.mul, operator.imul) and x.form is not Form.ARRAY
        extends = function is operator.iadd and type(a) is list
        if isinstance(other, Traced) or type(other) in NUMBERS:
            return MISSING
        if x.form is Form.PYTHON and function in (operator.eq, operator.ne):
            return function is operator.ne
        if extends:
            raise Unsupported("it adds an array to a list in place", "Use extend or append")
        if not repeats or type(other) not in (list, tuple, str):
            return MISSING
        a, b = (operator.index(item) if item is x else item for item in (a, b))
    if type(a) in (str, bytes) and function in (operator.mod, operator.imod) and not is_plain(b):
        raise Unsupported("it turns a traced value into text")
    return function(a, b) if type(a) in COLLECTIONS else _run(function, a, b)


def _binary_on_objects(host: Host, function: Any, a: Any, b: Any) -> Any:
    name = IN_PLACE.get(function, function).__name__.strip("_")
    attempts = [(a, f"i{name}", b)] if function in IN_PLACE else []
    attempts += [(a, name, b), (b, _MIRRORS.get(name, f"r{name}"), a)]
    if isinstance(a, Traced) and a.form is not Form.PYTHON:
        return MISSING  # NumPy's method comes first
    if class_of(a) is not class_of(b) and issubclass(class_of(b), class_of(a)):
        if not is_atom(a) and isinstance(b, Outside | Instance):
            raise Unsupported("it combines an object with one of a subclass")
    for receiver, method_name, other in attempts:
        method = _python_method(host, receiver, method_name)
        if method is not MISSING and (result := host.call(method, other)) is not NotImplemented:
            return result
    if function in IN_PLACE and _is_container(a):
        raise Unsupported(f"it changes {a.label}", _STORE_IT)
    objects = [x for x in (a, b) if isinstance(x, Proxy) and _opened(host, x) is x]
    if not objects:
        return MISSING
    if name == "ne" and any(_python_method(host, x, "eq") is not MISSING for x in objects):
        return not host.call(operator.eq, a, b)
    if name in ("eq", "ne") and not any(isinstance(x, Traced) for x in (a, b)):
        if all(_is_only_itself(x) or _is_python_eq(x) for x in objects):
            return same_object(host, a, b) == (name == "eq")
    raise unusable(objects[0])


def _is_only_itself(item: Any) -> bool:
    return class_attribute(class_of(item), "__eq__") is vars(object)["__eq__"]


def _is_python_eq(item: Any) -> bool:
    return type(class_attribute(class_of(item), "__eq__")) is FunctionType


@handles(operator.neg, operator.pos, operator.invert, operator.abs, operator.index)
@handles(abs, round, divmod, pow, int, float, complex)
def _numeric(host: Host, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(isinstance(item, Traced) for item in (*args, *kwargs.values())):
        return MISSING
    if args and isinstance(args[0], Proxy):
        method = _python_method(host, args[0], function.__name__)
        if method is MISSING:
            raise unusable(args[0])
        return host.call(method, *args[1:], **kwargs)
    return _run(function, *args, **kwargs)


@handles(bool, operator.truth, operator.not_)
def _truth(host: Host, function: Any, item: Any = False) -> Any:
    if isinstance(item, Traced):
        return MISSING if function is bool else bool(item) != (function is operator.not_)
    return _is_true(host, item) != (function is operator.not_)


def _is_true(host: Host, item: Any) -> bool:
    if not isinstance(item, Proxy):
        return bool(item)
    if not isinstance(item, Outside | Instance | Record):
        return True
    if (method := _python_method(host, item, "bool")) is not MISSING:
        return bool(host.call(method))
    if host.attributes.in_class(class_of(item), "__bool__") is not MISSING:
        raise unusable(item)
    has_length = host.attributes.in_class(class_of(item), "__len__") is not MISSING
    return bool(host.call(len, item)) if has_length else True


@handles(hash)
def _hash(host: Host, _: Any, item: Any) -> int:
    if not isinstance(item, Proxy):
        return hash(item)
    if isinstance(item, Outside) and (item.pinned or _is_only_itself(item)):
        return 0  # equality, which is guarded, then tells keys apart
    raise Unsupported(f"it hashes a {class_of(item).__name__}")


@handles(len)
def _len(host: Host, _: Any, item: Any) -> Any:
    if (method := _python_method(host, item, "len")) is not MISSING:
        return host.call(method)
    if isinstance(item, Outside) and type(item.object) is list:
        return host.world.length(item)
    if isinstance(item := _opened(host, item), Proxy):
        raise unusable(item)
    return MISSING if isinstance(item, Traced) else vouched(len, item)


@handles(iter)
def _iter(host: Host, _: Any, item: Any) -> Any:
    if (method := _python_method(host, item, "iter")) is not MISSING:
        item = host.call(method)
    if isinstance(item, Generator):
        return item
    if isinstance(item := _opened(host, item), Proxy):
        raise Unsupported(f"it iterates over a {class_of(item).__name__}", "Make it a list first")
    return MISSING if isinstance(item, Traced) else vouched(iter, item)


@handles(next)
def _next(host: Host, _: Any, iterator: Any, *default: Any) -> Any:
    if type(iterator) not in ITERATORS and not isinstance(iterator, Generator):
        raise Unsupported("it advances an iterator that lives outside the call")
    try:
        return next(iterator, *default)
    except StopIteration as error:
        raise Raised(error) from None


@handles(operator.getitem)
def _getitem(host: Host, _: Any, container: Any, key: Any) -> Any:
    if isinstance(container, Traced):
        return MISSING
    if (method := _python_method(host, container, "getitem")) is not MISSING:
        return host.call(method, key)
    if isinstance(key, Traced) and key.form is Form.ARRAY:
        raise Unsupported(f"it indexes a {class_of(container).__name__} with an array")
    key = substitute(key, lambda x: _plain_key(host, x))
    if _is_container(container) and type(container.object) is dict:
        return _lookup(host, container, key)
    if _is_container(container) and type(key) is int:
        return host.world.item(
            container, vouched(range(host.world.length(container)).__getitem__, key)
        )
    if isinstance(container := _opened(host, container), Proxy):
        raise unusable(container)
    return vouched(operator.getitem, container, key)


def _plain_key(host: Host, x: Traced) -> Any:
    found = host.recorder.concrete(x)
    return found if x.form is Form.PYTHON else found.item()


def _lookup(host: Host, mapping: Outside, key: Any, *default: Any) -> Any:
    if not is_plain(key):
        raise Unsupported(f"it looks up an object in {mapping.label}")
    found = host.world.item(mapping, key)
    if found is MISSING and not default:
        raise Raised(KeyError(key))
    return default[0] if found is MISSING else found


@handles(operator.setitem, operator.delitem)
def _change_item(host: Host, function: Any, container: Any, *args: Any) -> Any:
    if isinstance(container, Traced):
        return MISSING
    if (method := _python_method(host, container, function.__name__)) is not MISSING:
        return host.call(method, *args)
    if isinstance(container, Proxy):
        raise Unsupported(f"it changes {getattr(container, 'label', 'an object')}", _STORE_IT)
    return function(container, *args)


@handles(operator.contains)
def _contains(host: Host, _: Any, container: Any, item: Any) -> Any:
    if (method := _python_method(host, container, "contains")) is not MISSING:
        return host.call(method, item)
    if _is_container(container) and type(container.object) is dict and is_plain(item):
        return host.world.item(container, item) is not MISSING
    if isinstance(container := _opened(host, container), Proxy):
        raise unusable(container)
    if isinstance(container, Traced):
        return host.call(host.attributes.get(container == item, "any"))
    return _run(operator.contains, container, item)


@handles(range, slice, str, repr, ascii, format, chr, ord)
def _on_plain_values(host: Host, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function is slice:
        return slice(*args)
    args = tuple(map(operator.index, args)) if function is range else args
    if not is_plain((args, kwargs)):
        raise Unsupported("it turns a traced value into text")
    return vouched(function, *args, **kwargs)


_TAKE_A_FUNCTION = (map, filter, functools.reduce)


@handles(
    list, tuple, dict, set, frozenset, sum, min, max, any, all, sorted, reversed, zip, enumerate
)
@handles(*_TAKE_A_FUNCTION, *(kind for kind in ITERATORS if kind.__module__ == "itertools"))
def _on_iterables(host: Host, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    items = [_for_iteration(host, item) for item in args]
    if function is tuple and args and isinstance(args[0], Record):
        return items[0]
    if function in _TAKE_A_FUNCTION and args and args[0] is not None:
        items[0] = Bound(args[0], ())
    if function is functools.reduce:
        items[2:] = args[2:]
    if function in (min, max) and len(args) > 1:
        items = list(args)
        if not kwargs and _are_alike(items):
            return MISSING
    if function is itertools.repeat:
        items = list(args)
    if function is reversed and isinstance(items[0], Traced):
        items[0] = list(items[0])
    if function is sum and SUM_IS_COMPENSATED:
        items[0] = list(items[0])
        if any(class_of(x) is float for x in leaves((items, kwargs))) and len(items[0]) > 2:
            raise Unsupported("it calls sum on Python floats, which is compensated", "Use np.sum")
    return _run(function, *items, **_with_safe_key(kwargs) if function is not dict else kwargs)


def _for_iteration(host: Host, item: Any) -> Any:
    return item if _python_method(host, item, "iter") is not MISSING else _opened(host, item)


def _are_alike(items: list[Any]) -> bool:
    """Scalars of one type, of which min and max can choose without a branch."""
    traced = [item for item in items if isinstance(item, Traced)]
    if not traced or any(x.form is Form.ARRAY or x.dim is not None for x in traced):
        return False
    return len(set(map(class_of, items))) == 1


def _with_safe_key(kwargs: dict[str, Any]) -> dict[str, Any]:
    """A builtin must not call `key` behind the tracer's back."""
    return kwargs if kwargs.get("key") is None else {**kwargs, "key": Bound(kwargs["key"], ())}


_READERS = {list: ("copy", "count", "index"), dict: ("copy", "get", "items", "keys", "values")}


@handles(*(getattr(kind, name) for kind, names in _READERS.items() for name in names))
@handles(tuple.count, tuple.index)
def _read_container(host: Host, function: Any, container: Any, *args: Any) -> Any:
    if function is dict.get and _is_container(container):
        return _lookup(host, container, args[0], args[1] if args[1:] else None)
    return _run(function, _opened(host, container), *args)


def call_plain_method(
    host: Host, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A method of a plain value, or of a container that the function itself made."""
    owner = method.__self__
    if type(owner) in COLLECTIONS:
        if method.__name__ in ("extend", "update"):
            args = tuple(_for_iteration(host, item) for item in args)
        return method(*args, **_with_safe_key(kwargs) if type(owner) is list else kwargs)
    args = host.operand(tuple(list(x) if isinstance(x, Generator) else x for x in args))
    if not is_atom(owner) or not is_plain((args, kwargs)):
        raise Unsupported(f"it calls {type(owner).__name__}.{method.__name__} on a traced value")
    return adopt(vouched(method, *args, **kwargs))
