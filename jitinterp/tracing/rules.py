"""The table of rules, which say what a call records, and their check against the real function.

`surface` fills the table. A rule takes the arguments of its function, with a `Traced` for each
array and NumPy scalar. Calls of it from the user's program are also made for real, on this call's
values: that raises what NumPy raises, tells arrays from scalars, and catches a rule that is wrong
about a dtype or a shape.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from jitinterp_ir.types import DTYPE_NAMES

from .plain import NUMBERS, is_plain
from .recorder import Form, Traced, current
from .stops import Raised, Unsupported

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    """Without `record`, the function is pure but compiles only for arguments that never change."""

    function: Callable[..., Any]
    record: Callable[..., Any] | None
    checked: bool = True

    @property
    def name(self) -> str:
        return name_of(self.function)


RULES: dict[int, Rule] = {}  # by id, since hashing a user's object may run code
HANDLERS: dict[int, Callable[..., Any]] = {}  # `protocols` fills this one
_HANDLED: list[Any] = []  # keeps their ids in use
ATTRIBUTES: dict[str, Callable[[Traced], Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}  # the function that stands for each method


def is_known(function: Any) -> bool:
    """Whether the traced program may hold `function` itself, since calls of it are understood."""
    return id(function) in RULES or id(function) in HANDLERS


def rule(*functions: Callable[..., Any], checked: bool = True) -> Callable[[F], F]:
    """Register the decorated function as the rule of each of `functions`."""

    def register(record: F) -> F:
        RULES.update({id(function): Rule(function, record, checked) for function in functions})
        return record

    return register


def pure(*functions: Callable[..., Any]) -> None:
    RULES.update({id(function): Rule(function, None) for function in functions})


def method(*names: str) -> Callable[[F], F]:
    """Register the rule of a method of arrays and NumPy scalars."""

    def register(record: F) -> F:
        for name in names:
            METHODS[name] = _method_caller(name)
            rule(METHODS[name])(record)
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
    prefix = "" if module == "builtins" else module.lstrip("_").replace("numpy", "np", 1) + "."
    return f"{prefix}{name}"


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
        return type(real)(map(adopt, real))
    if not is_plain(real):
        raise Unsupported(f"it makes a {type(real).__name__}")
    return real


def form_of(real: Any) -> Form:
    if type(real) is np.ndarray:
        return Form.ARRAY
    return Form.PYTHON if type(real) in NUMBERS else Form.SCALAR


def apply_checked(rule: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if rule.record is None:
        args, kwargs = substitute((tuple(args), dict(kwargs)), lambda x: _unchanging(rule, x))
        return adopt(_call_real(rule, args, kwargs))
    failure = result = None
    try:
        result = rule.record(*args, **kwargs)
    except Raised:
        raise
    except Exception as error:
        failure = error
        _check_signature(rule, rule.record, args, kwargs)
    reals = {id(x): (x, x.real()) for x in leaves((tuple(args), dict(kwargs)))}
    real = _call_real(rule, *substitute((tuple(args), dict(kwargs)), lambda x: reals[id(x)][1]))
    if failure is not None:
        raise Unsupported(f"{rule.name} cannot be compiled for these arguments ({failure})")
    return _conform(
        rule, result, real, [pair for pair in reals.values() if pair[0].form is Form.ARRAY]
    )


def _unchanging(rule: Rule, x: Traced) -> Any:
    if not x.fixed and (x.ndim or x.dtype.kind not in "biu"):
        raise Unsupported(f"it calls {rule.name}, which has no rule for traced values")
    return current().concrete(x)


def _check_signature(
    rule: Rule, record: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    try:
        inspect.signature(record).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"{rule.name} has no rule for this call ({error})") from None


def _call_real(rule: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    try:
        return rule.function(*args, **kwargs)
    except TypeError as error:  # this follows from the types alone, which are guarded
        raise Raised(error) from None


def _conform(rule: Rule, result: Any, real: Any, arrays: list[tuple[Traced, Any]]) -> Any:
    """Give `result` the Python type and the aliasing that `real` has."""
    if type(real) in (list, tuple) and type(result) in (list, tuple) and len(real) == len(result):
        pairs = zip(result, real, strict=True)
        return type(real)(_conform(rule, mine, theirs, arrays) for mine, theirs in pairs)
    if not isinstance(result, Traced):
        if type(result) is type(real):
            return result
    elif type(real) is np.ndarray or type(real) in NUMBERS or isinstance(real, np.generic):
        theirs, form = np.asarray(real), form_of(real)
        if (theirs.dtype, theirs.shape) == (result.dtype, result.example.shape):
            if form is not Form.ARRAY:
                return result if result.form is form else result.in_form(form)
            return _with_aliasing(rule, result, real, arrays)
    raise Unsupported(f"{rule.name} gives a result here that its rule does not")


def _with_aliasing(
    rule: Rule, result: Traced, real: Any, arrays: list[tuple[Traced, Any]]
) -> Traced:
    for argument, example in arrays:
        if real is example:
            return argument
    is_view = real.base is not None and any(np.may_share_memory(real, e) for _, e in arrays)
    mine_is_view = any(np.may_share_memory(result.example, e) for _, e in arrays)
    if is_view and not mine_is_view:
        raise Unsupported(f"{rule.name} gives a view here, and its rule does not")
    is_argument = any(result is argument for argument, _ in arrays)
    if not is_view and (mine_is_view or is_argument or result.form is not Form.ARRAY):
        return current().op("copy", result, order="K")
    if is_argument:
        return current().op("reshape", result, shape=result.shape)
    return result


def handles(*functions: Any) -> Callable[[F], F]:
    """Register `handler(host, function, *args, **kwargs)`. MISSING passes a call on to the rule."""

    def register(handler: F) -> F:
        HANDLERS.update({id(function): handler for function in functions})
        _HANDLED.extend(functions)
        return handler

    return register
