"""Binds a call's arguments to a function's parameters, as CPython does."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import BuiltinFunctionType, CodeType
from typing import Any

from ...calls.guards import MISSING


def bind_arguments(
    code: CodeType,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    default: Callable[[int | str], Any],
) -> list[Any]:
    """The first locals. `default` takes a keyword-only name, or a negative index from the end."""
    positional, total = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    names = code.co_varnames[:total]
    values = list(args[:positional])
    values += [MISSING] * (total - len(values))
    extra = {}
    for name, value in kwargs.items():
        if name not in names[code.co_posonlyargcount :]:
            extra[name] = value
        elif values[names.index(name)] is MISSING:
            values[names.index(name)] = value
        else:
            raise TypeError(f"{code.co_name}() got two values for {name!r}")
    for index, name in enumerate(names):
        if values[index] is MISSING:
            values[index] = default(index - positional if index < positional else name)
        if values[index] is MISSING:
            raise TypeError(f"{code.co_name}() lacks the argument {name!r}")
    for flag, rest in ((CO_VARARGS, tuple(args[positional:])), (CO_VARKEYWORDS, extra)):
        if code.co_flags & flag:
            values.append(rest)
        elif rest:
            raise TypeError(f"{code.co_name}() got unexpected arguments")
    return values


def check_builtin_call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Raise TypeError for arguments that a builtin refuses and its handler might take."""
    if type(function) is BuiltinFunctionType and not _accepts(function, len(args), tuple(kwargs)):
        raise TypeError(f"{function.__name__} does not take these arguments")


@lru_cache(maxsize=1024)
def _accepts(function: Any, count: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    except ValueError:  # it has no signature
        return not (keywords and function in (getattr, iter, next, vars))
    return True
