"""Printing and logging in a function that is being differentiated.

Elsewhere they are unknown calls, which end a segment. A gradient needs one graph, and these calls
give nothing back. So they join the pending writes, and are made in order when it has been computed.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from ...calls.guards import MISSING
from ..recording.pending import Effect
from ..recording.plain import COLLECTIONS, is_atom
from ..recording.proxies import Assembled, Outside
from ..recording.rules import by_name
from ..recording.traced import Form, Traced
from ..stops import Unknown, vouched
from .host import Host

_RELAY = compile("lambda f, args, kwargs: f(*args, **kwargs)", "", "eval").co_consts[0]
_FORMATTERS = (format, str, repr, ascii)


@lru_cache(maxsize=1024)
def relay_at(file: str, name: str, line: int) -> CodeType:
    """Code that makes a call from this line, for warnings, logs and tracebacks to name."""
    code: CodeType = _RELAY.replace(co_filename=file, co_name=name, co_firstlineno=line)
    return code


@dataclass(eq=False, repr=False)
class Text(Assembled):
    """A string that is made of traced values. All that the function can do is pass it on."""

    function: Callable[..., str]
    arguments: tuple[Any, ...]
    example: str
    may_fail = True  # as `"%d" % x` does for a NaN

    def recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return self.function, self.arguments


def _may_report(host: Host) -> bool:
    recorder = host.recorder
    is_compiled = host.world.keeps_guards and not recorder.is_live and recorder.region is None
    return bool(recorder.tapes) and is_compiled and host.budget.is_thrifty


def report(host: Host, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of a builtin that prints or makes text, or MISSING."""
    if not _may_report(host):
        return MISSING
    if isinstance(function, Outside) and function.object is print:
        options = {k: x if k == "file" else _frozen(host, x) for k, x in kwargs.items()}
        return _defer(host, host.frames[-1], function, _frozen(host, args), options)
    has_text = any(type(x) in (str, Text) for x in args[: 2 if function is operator.add else 1])
    is_operator = (function is operator.mod or function is operator.add) and has_text
    is_method = type(getattr(function, "__self__", None)) is str
    is_method = is_method and function.__name__ in ("format", "join")
    if kwargs or not (is_operator or is_method or any(function is f for f in _FORMATTERS)):
        return MISSING
    if not _is_traced(args):
        return MISSING
    frozen = _frozen(host, args)
    example = vouched(function, *_example(frozen))
    return Text(function, frozen, example) if type(example) is str else MISSING


def _is_traced(item: Any) -> bool:
    if type(item) in (tuple, list):
        return any(map(_is_traced, item))
    return isinstance(item, Traced | Text)


def _frozen(host: Host, item: Any) -> Any:
    """The value as it is now, which later writes do not change."""
    if isinstance(item, Traced) and item.form is Form.ARRAY:
        return host.recorder.op("copy", item, order="K")
    if type(item) is dict:
        return {key: _frozen(host, part) for key, part in item.items()}
    if type(item) in COLLECTIONS:
        return type(item)(_frozen(host, part) for part in item)
    if not (isinstance(item, Traced | Text) or is_atom(item)):
        raise Unknown("it prints or logs an object")
    return item


def _example(item: Any) -> Any:
    if isinstance(item, Traced | Text):
        return item.real() if isinstance(item, Traced) else item.example
    if type(item) is dict:
        return {key: _example(part) for key, part in item.items()}
    return type(item)(map(_example, item)) if type(item) in COLLECTIONS else item


def _defer(host: Host, frame: Any, function: Outside, args: Any, kwargs: dict[str, Any]) -> None:
    if any(each.instructions[each.position - 1].handler for each in host.frames):
        raise Unknown("it prints or logs inside a `try` or a `with`")
    code = frame.function.code
    relay = relay_at(code.co_filename, code.co_name, frame.line)
    caller = FunctionType(relay, frame.function.globals.object)
    host.world.pending.defer(Effect(caller, (function, args, kwargs)))


@by_name("logging", "Logger._log")
def _log(host: Host, function: Any, _: Any, logger: Any, /, *args: Any, **kwargs: Any) -> None:
    frames = [x for x in host.frames if x.function.globals.object.get("__name__") != "logging"]
    if not (_may_report(host) and frames) or kwargs.keys() - {"extra"}:
        raise Unknown("it logs a message")
    method = host.world.fixed(function, "Logger._log")
    _defer(host, frames[-1], method, (logger, *_frozen(host, args)), _frozen(host, kwargs))


@by_name("logging", "Logger.isEnabledFor")
def _is_enabled(host: Host, function: Any, original: Any, logger: Any, level: Any) -> Any:
    """The logger caches each answer. With that filled in, guards do the rest."""
    if isinstance(logger, Outside) and type(logger.object).__module__ == "logging":
        if type(level) is int:
            function(logger.object, level)
    return original(logger, level)
