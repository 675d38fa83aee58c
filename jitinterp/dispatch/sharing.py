"""Traces for a function that is made and jitted again and again, as a nested one is.

Each such function has the same code and another closure. So a shared trace takes the function as an
argument, and reads the closure through guards. A wrapper that lives long gets traces of its own,
which have fewer guards.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any

from ..linker.dispatcher import Outcome
from ..machine.lock import LOCK
from ..tracing.python.host import Host
from ..tracing.recording.proxies import Transformed
from ..tracing.stops import Unsupported
from ..tracing.tracer import display_name
from .splitting import Split
from .trace_cache import TraceCache, Verdict

OWN_WRAPPERS = 3  # the first of one code, which trace for themselves
OWN_SPLITS = 5
MAX_SHARED_TRACES = 6
MAX_CODES = 128


class _Call(Transformed):
    """Calls its first argument, or what `around` makes of that. It never runs for real."""

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self.around: Transformed | None = None  # only while it is traced

    def __call__(self, /, *args: Any, **kwargs: Any) -> Outcome:
        return Outcome.PLAIN

    def trace(self, host: Host, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.around is None:
            return host.call(*args, **kwargs)
        host.world.stand_for(args[0])
        return self.around.trace(host, args[1:], kwargs)


class SharedTraces(TraceCache):
    function: _Call

    def __init__(self, name: str, strict: bool, fuse: bool) -> None:
        super().__init__(_Call(name), strict, fuse, lambda: None)
        self.wrappers = 0
        self.split: Split | None = None  # which wrappers borrow, once enough have needed the same
        self._streak: list[tuple[int, object]] = []  # each wrapper that was split, and where

    def attempt(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The call's result, or an Outcome."""
        inner = innermost(function)
        outcome = self.dispatcher.call(inner, *args, **kwargs)
        if not isinstance(outcome, Outcome) or self._attempts >= MAX_SHARED_TRACES:
            return outcome
        with LOCK:
            self.function.around = function if function is not inner else None
            try:
                outcome, verdict = self._compiled_result((inner, *args), kwargs, [])
            finally:
                self.function.around = None
            self._attempts += isinstance(verdict, Verdict)
        return outcome

    def offer(self, split: Split, stop: Unsupported) -> None:
        follows = self._streak[-1:] == [(self.wrappers - 1, stop.frames)]
        self._streak = [*self._streak * follows, (self.wrappers, stop.frames)]
        self.split = split if len(self._streak) >= OWN_SPLITS else None

    def on_miss(self, /, *args: Any, **kwargs: Any) -> Outcome:
        return Outcome.REFUSED


_SHARED: OrderedDict[Hashable, tuple[object, SharedTraces]] = OrderedDict()


def innermost(function: Any) -> Any:
    is_transformed = isinstance(function, Transformed) and function.likeness is not None
    return function.__wrapped__ if is_transformed else function


def shared_traces(function: Any, strict: bool, fuse: bool) -> SharedTraces | None:
    """Call it once for a wrapper. None is for one of the first few of its code."""
    if type(inner := innermost(function)) is not FunctionType:
        return None
    likeness = None if inner is function else (type(function), function.likeness)
    key: tuple[Any, ...] = id(inner.__code__), id(inner.__globals__), likeness, strict, fuse
    with LOCK:
        entry = _SHARED.pop(key, None) or (
            inner.__code__,
            SharedTraces(display_name(function), strict, fuse),
        )
        _SHARED[key], shared = entry, entry[1]
        if len(_SHARED) > MAX_CODES:
            _SHARED.popitem(last=False)
        shared.wrappers += 1
        return shared if shared.wrappers > OWN_WRAPPERS else None
