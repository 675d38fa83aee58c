"""The table of rules, which say what a call records. `surface` fills it.

A rule takes the arguments of its function, with a `Traced` for each array and NumPy scalar.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from jitinterp_ir.types import DTYPE_NAMES

from ..stops import Unsupported
from .plain import NUMBERS, is_plain
from .recorder import current
from .traced import Form, Traced

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    """Without `record`, the function is pure: it is called while tracing, or as a PythonOp."""

    function: Callable[..., Any]
    record: Callable[..., Any] | None
    checked: bool = True
    is_sized_by_values: bool = False

    @property
    def may_stay_a_call(self) -> bool:
        """Whether a call that the rule cannot record may be a PythonOp."""
        is_library = self.name.startswith(("np.", "math.")) and not isinstance(self.function, type)
        return is_library or self.function in (round, complex)

    @property
    def name(self) -> str:
        return name_of(self.function)


BY_NAME: dict[tuple[str, str], Callable[..., Any]] = {}  # by module and qualified name
FOLLOWED_MODULES: list[str] = []  # how the names of NumPy's modules whose code is traced begin
RULES: dict[int, Rule] = {}  # by id, since hashing a user's object may run code
HANDLERS: dict[int, Callable[..., Any]] = {}  # `protocols` fills this one
_HANDLED: list[Any] = []  # keeps their ids in use
FOREIGN: dict[type, Callable[[Any], Rule]] = {}  # makes a rule for any callable of a class
# By a class's module and name, what gives the rule of a callable of that class, if it has one.
FOUND_LATE: dict[tuple[str, str], Callable[[Any], Rule | None]] = {}
ATTRIBUTES: dict[str, Callable[[Traced], Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}  # the function that stands for each method


def is_known(function: Any) -> bool:
    """Whether the traced program may hold `function` itself, since calls of it are understood."""
    if type(kind := type(function)) is type and id(function) not in RULES:
        rule_of = FOUND_LATE.get((getattr(kind, "__module__", ""), kind.__name__))
        if rule_of and (found := rule_of(function)):
            RULES[id(function)] = found
    return id(function) in RULES or id(function) in HANDLERS


def rule(*functions: Callable[..., Any], checked: bool = True) -> Callable[[F], F]:
    """Register the decorated function as the rule of each of `functions`."""

    def register(record: F) -> F:
        RULES.update({id(function): Rule(function, record, checked) for function in functions})
        return record

    return register


def pure(*functions: Callable[..., Any], sized_by_values: bool = False) -> None:
    """Register functions that have no effect. A rule that one of them has is kept."""
    for function in functions:
        RULES.setdefault(id(function), Rule(function, None, True, sized_by_values))


def method(*names: str, checked: bool = True) -> Callable[[F], F]:
    """Register the rule of a method of arrays and NumPy scalars."""

    def register(record: F) -> F:
        for name in names:
            METHODS[name] = _method_caller(name)
            rule(METHODS[name], checked=checked)(record)
        return record

    return register


def _method_caller(name: str) -> Callable[..., Any]:
    def call(receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(receiver, name)(*args, **kwargs)

    call.__name__, call.__module__ = f"ndarray.{name}", "numpy"
    return call


def name_of(function: Any) -> str:
    """How a user would write a builtin or a library's function."""
    name = getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", None) or "builtins"
    module = "math" if module == "math.integer" else module  # a file must load in any Python
    is_bare = module in ("builtins", "__main__")
    prefix = "" if is_bare else module.lstrip("_").replace("numpy", "np", 1) + "."
    return f"{prefix}{name}"


def display_name(function: Any) -> str:
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def leaves(item: Any) -> Iterator[Traced]:
    """The traced values in nested lists, tuples, dicts and slices."""
    if isinstance(item, Traced):
        yield item
    elif type(item) is slice:
        yield from leaves((item.start, item.stop, item.step))
    elif type(item) in (list, tuple, dict):
        for part in item.values() if type(item) is dict else item:
            yield from leaves(part)


def substitute(item: Any, replace: Callable[[Traced], Any]) -> Any:
    """A copy of nested lists, tuples, dicts and slices, with each traced value replaced."""
    if isinstance(item, Traced):
        return replace(item)
    if type(item) is slice:
        return slice(*substitute((item.start, item.stop, item.step), replace))
    if type(item) is dict:
        return {key: substitute(part, replace) for key, part in item.items()}
    if type(item) in (list, tuple):
        return type(item)(substitute(part, replace) for part in item)
    return item


def adopt(real: Any) -> Any:
    """A result that depends on no input, as a value of the traced program."""
    if type(real) is np.ndarray or isinstance(real, np.generic):
        if real.dtype not in DTYPE_NAMES:
            raise Unsupported(f"it makes an array of dtype {real.dtype}")
        return current().constant(np.asarray(real), form_of(real))
    if type(real) in (list, tuple):
        made = {id(part): part for part in real}  # an array that comes twice stays one
        made = {key: adopt(part) for key, part in made.items()}
        return type(real)(made[id(part)] for part in real)
    if not is_plain(real):
        raise Unsupported(f"it makes a {type(real).__name__}")
    return real


def form_of(real: Any) -> Form:
    if type(real) is np.ndarray:
        return Form.ARRAY
    return Form.PYTHON if type(real) in NUMBERS else Form.SCALAR


def handles(*functions: Any) -> Callable[[F], F]:
    """Register `handler(host, function, *args, **kwargs)`. MISSING passes a call on to the rule."""

    def register(handler: F) -> F:
        HANDLERS.update({id(function): handler for function in functions})
        _HANDLED.extend(functions)
        return handler

    return register


def by_name(module: str, *names: str) -> Callable[[F], F]:
    """Register `handler(host, function, original, *args, **kwargs)` for a library's functions.

    They are known by name, so the library need not be imported. `function` is the real one, and
    `original` traces its Python code.
    """

    def register(handler: F) -> F:
        BY_NAME.update({(module, name): handler for name in names})
        return handler

    return register


def handler_by_name(function: Any) -> Callable[..., Any] | None:
    """A decorator copies the name, so the code must be of the same library too."""
    module, home = function.__module__, function.__globals__.get("__name__")
    if type(module) is type(home) is str and module.partition(".")[0] == home.partition(".")[0]:
        return BY_NAME.get((module, function.__qualname__))
    return None
