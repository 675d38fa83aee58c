"""`jit`, and the wrapper that it returns."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from . import settings
from .dispatch import autoreload, report
from .dispatch.explain import explain
from .dispatch.function_traces import FunctionTraces
from .tracing.recording.proxies import Transformed, Transparent
from .tracing.tracer import display_name
from .vm import vectorcall
from .vm.entry import method_binder

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")


@dataclass(frozen=True)
class Stats:
    """The counts at the time of asking."""

    calls: int
    traces: int  # that were compiled, of the function or of its segments
    fallbacks: int  # plain runs of the function, or of a segment that is compiled


class Jitted(vectorcall.NativeCallable, Transparent, Generic[P, R]):
    """A function under `jit`."""

    # `__call__` is a slot, so that it can hold the native entry where vectorcall is not used.
    __slots__ = ("__call__", "__dict__", "__weakref__", "_kept_stand_ins", "_traces")

    if TYPE_CHECKING:
        __name__: str
        __qualname__: str

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __init__(self, function: Callable[P, R], strict: bool, fuse: bool) -> None:
        is_plain = isinstance(function, FunctionType)
        functools.update_wrapper(self, function, updated=("__dict__",) if is_plain else ())
        autoreload.register()
        vectorcall.detach(self)  # in case it is initialised again
        self._traces = FunctionTraces(function, strict, fuse, weakref.WeakMethod(self._go_native))
        report.register(self._traces)
        self._set_call(function if settings.disabled() else self._traces.call)

    def __del__(self) -> None:
        """The trace cache and its dispatcher form a cycle, which would wait for a collection."""
        if traces := getattr(self, "_traces", None):
            for cache in traces.caches():
                cache.dispatcher.free_arena()
            if not sys.is_finalizing():
                report.retire(traces)

    def _set_call(self, call: Callable[..., Any]) -> None:
        object.__setattr__(self, "__call__", call)

    def _go_native(self, call: Callable[..., Any]) -> None:
        dispatcher = self._traces.dispatcher
        if call is dispatcher.call and call is not self.__call__:
            self._set_call(call)
            dispatcher.serve(self)

    @property
    def stats(self) -> Stats:
        return Stats(*self._traces.counts())

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """The graph, bytecode, kernels and guards for these arguments, and why any part is slow."""
        return explain(self._traces, args, kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Jitted[P, R]: ...
    @overload
    def __get__(
        self: Jitted[Concatenate[Any, Q], R], instance: object, owner: type | None = None
    ) -> Jitted[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not self.binds:
            return self
        if self._traces.dispatcher.is_native:
            self.__class__ = _method_class()
        return MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<jitted {getattr(self, '__qualname__', display_name(self.__wrapped__))}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name if the name leads here, as a function is pickled. Traces are never stored."""
        name: str = getattr(self, "__qualname__", "")
        if _look_up(self.__module__, name) is not self:
            return _rebuild, (self.__wrapped__, self._traces.strict, self._traces.fuse)
        if self.__module__ != "__main__":
            return name
        return _find_or_make, (self._stand_ins.marker,), self._stand_ins.recipe

    def __setstate__(self, recipe: Callable[[], tuple[Any, bool, bool]]) -> None:
        if not hasattr(self, "_traces"):
            Jitted.__init__(self, *recipe())

    @property
    def _stand_ins(self) -> SimpleNamespace:
        """Plain functions that are pickled in place of one in `__main__`.

        pickle sends them by name, and cloudpickle by value, for workers with another `__main__`.
        The recipe is apart from the marker since the function may refer to its own wrapper.
        """
        if not hasattr(self, "_kept_stand_ins"):
            parts = self.__wrapped__, self._traces.strict, self._traces.fuse
            made = {"marker": lambda: None, "recipe": lambda: parts}
            for role, function in made.items():
                function.__module__ = self.__module__
                function.__qualname__ = f"{self.__qualname__}._stand_ins.{role}"
            self._kept_stand_ins = SimpleNamespace(**made)
        return self._kept_stand_ins


def _look_up(module: str, name: str) -> Any:
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _find_or_make(marker: FunctionType) -> Any:
    if _look_up(marker.__module__, marker.__qualname__) is marker:
        return _look_up(marker.__module__, marker.__qualname__.rsplit(".", 2)[0])
    return Jitted.__new__(Jitted)


@functools.cache
def _method_class() -> Any:
    """For a jitted method that has been compiled: looking it up then runs no Python either."""
    members = {"__slots__": (), "__get__": method_binder(), "__module__": __name__}
    kind = type("JittedMethod", (Jitted,), members)
    vectorcall.enable(kind, binds=True)
    return kind


def _rebuild(function: Callable[P, R], strict: bool, fuse: bool) -> Jitted[P, R]:
    return jit(function, strict=strict, fuse=fuse)


@overload
def jit(f: Callable[P, R], *, strict: bool = False, fuse: bool = True) -> Jitted[P, R]: ...
@overload
def jit(*, strict: bool = False, fuse: bool = True) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(f: Any = None, *, strict: bool = False, fuse: bool = True) -> Any:
    """Compile a NumPy function, without changing what it does. Use as `@jit` or `@jit(...)`.

    What cannot be compiled runs under NumPy with a FallbackWarning, or with `strict=True` raises
    TraceError. With `fuse=False` there are no fused kernels, and each op gives NumPy's exact bits.
    """
    if f is None:
        return functools.partial(jit, strict=strict, fuse=fuse)
    if isinstance(f, staticmethod | classmethod):
        return type(f)(jit(f.__func__, strict=strict, fuse=fuse))
    if not callable(f):
        raise TypeError(f"jit takes a function, not a {type(f).__name__}")
    if isinstance(f, Jitted) and isinstance(f.__wrapped__, Transformed):
        f = f.__wrapped__  # so that a gradient has one slow path, and warns once
    return Jitted(f, strict, fuse)
