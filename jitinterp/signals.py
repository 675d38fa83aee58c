"""Lets an exception from a signal handler, such as a timeout, reach the caller.

A handler can raise at any bytecode. The tracer and the compiler catch exceptions in order to fall
back, and so does numba, so they would take a timeout for a failure of their own and go on.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from traceback import walk_tb
from types import FrameType, TracebackType
from typing import Any, TypeVar

T = TypeVar("T")
Handler = Callable[[int, FrameType | None], object]

_NUMBERS = sorted(map(int, signal.valid_signals()))
_installed = vars(signal)["_signal"].getsignal  # `signal.getsignal` spends its time on enums


class Interrupted(BaseException):
    """Unwinds to `shielded`, past every `except Exception`."""


class _Shield:
    """Only the main thread runs handlers, so one instance serves."""

    def __init__(self) -> None:
        self.is_up = False
        self.is_deferring = False
        self.errors: list[Exception] = []

    def handle(self, handler: Handler, number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except Exception as error:
            if not self.is_up:
                raise
            self.errors.append(error)
            if not self.is_deferring:
                raise Interrupted from None


_shield = _Shield()


def _handlers() -> dict[int, Handler]:
    """Those written in Python. Ctrl-C needs no help, since KeyboardInterrupt is no Exception."""
    pairs = zip(_NUMBERS, map(_installed, _NUMBERS), strict=True)
    return {n: h for n, h in pairs if callable(h) and h is not signal.default_int_handler}


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def shielded(function: Callable[..., T], /, *args: Any) -> T:
    """Call `function`, and raise what a handler raises meanwhile, even if that was swallowed."""
    if _shield.is_up or not _is_main_thread() or not (handlers := _handlers()):
        return function(*args)
    wrappers = {number: partial(_shield.handle, handler) for number, handler in handlers.items()}
    errors = _shield.errors = []
    try:
        try:
            _shield.is_up = True
            for number, wrapper in wrappers.items():
                signal.signal(number, wrapper)
            result = function(*args)
        finally:
            _shield.is_up = False
            for number, wrapper in wrappers.items():
                if _installed(number) is wrapper:
                    signal.signal(number, handlers[number])
    except BaseException:
        if not errors:
            raise
    if errors:
        raise errors.pop(0)
    return result


@contextmanager
def deferred() -> Iterator[None]:
    """Inside `shielded`, finish this block first. An import of numba cannot be begun twice."""
    if not (_shield.is_up and _is_main_thread()) or _shield.is_deferring:
        yield
        return
    try:
        _shield.is_deferring = True
        yield
    finally:
        _shield.is_deferring = False
    if _shield.errors:
        raise Interrupted


def came_from_handler(error: object, traceback: TracebackType | None) -> bool:
    """For compiled calls, which have no time to wrap handlers, and so ask after a failure.

    A handler's frame is known by its code, or by having its caller's frame as an argument.
    """
    codes = {_code_of(handler) for handler in _handlers().values()}
    seen: set[int] = set()
    while True:
        caller = None
        for frame, _ in walk_tb(traceback):
            if frame.f_code in codes or _takes(frame, caller):
                return True
            caller = frame
        seen.add(id(error))
        error = getattr(error, "__cause__", None) or getattr(error, "__context__", None)
        if not isinstance(error, BaseException) or id(error) in seen:
            return False
        traceback = error.__traceback__


def _code_of(handler: object) -> object:
    while isinstance(handler, partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)


def _takes(frame: FrameType, caller: FrameType | None) -> bool:
    values = [x for v in frame.f_locals.values() for x in (v if type(v) is tuple else (v,))]
    return caller is not None and any(value is caller for value in values)
