"""Frames and generators of a live call, in which assignments and errors are real."""

from __future__ import annotations

import builtins
import operator
from typing import Any, Protocol

from ...calls.guards import MISSING
from ..python.attributes import class_of
from ..python.decoding import UNPACKING_TELLS_LENGTH, Advance
from ..python.frame import DONE, NULL, Frame, Generator
from ..python.host import Host
from ..recording.proxies import Cell, Outside
from ..recording.traced import Traced
from ..stops import Raised, Unsupported


class LiveHost(Host, Protocol):
    steps: int

    def realise(self, item: Any) -> Any: ...
    def arrange(self, function: Any, /, *args: Any) -> Any: ...
    def perform(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...
    def give_up(self, stop: Unsupported) -> Raised: ...


def _raise(error: BaseException) -> None:
    raise error


def _without_stand_in(message: Any) -> Any:
    """A dict or a set may name the class of the key that it refuses."""
    if type(message) is not str:
        return message
    return message.replace(f"cannot use '{Traced.__module__}.Traced'", "cannot use 'numpy.ndarray'")


class LiveFrame(Frame):
    host: LiveHost

    def run(self) -> Any:
        host, depth = self.host, len(self.host.frames)
        host.steps += 1
        try:
            return super().run()
        finally:
            del host.frames[depth:]

    def as_raised(self, error: BaseException) -> Raised:
        if isinstance(error, Unsupported):
            return self.host.give_up(error)
        raised = error if isinstance(error, Raised) else Raised(error)
        if type(raised.error) is TypeError:
            raised.error.args = tuple(map(_without_stand_in, raised.error.args))
        return raised

    def do_unknown(self, name: str) -> None:
        operand = self.stack.pop()
        if name == "DELETE_ATTR":
            self.host.call(delattr, self.stack.pop(), operand)
        elif name == "DELETE_GLOBAL":
            self.host.load_global(self.function, operand)
            self.host.arrange(operator.delitem, self.function.globals, operand)
        elif name == "DELETE_DEREF":
            cell = self.locals[self.names.index(operand)]
            if isinstance(cell, Cell):
                cell.contents = MISSING
            else:
                self.host.arrange(delattr, cell, "cell_contents")
        elif name == "LOAD_BUILD_CLASS":
            self.stack.append(self.host.world.known(builtins.__build_class__, "class"))
        elif name == "CLEANUP_THROW":
            raise Raised(self.stack.pop())
        else:
            super().do_unknown(name)

    def do_load(self, index: int) -> None:
        if self.locals[index] is NULL:
            raise UnboundLocalError(
                f"cannot access local variable {self.names[index]!r} "
                "where it is not associated with a value"
            )
        self.stack.append(self.locals[index])

    def do_store_cell(self, index: int) -> None:
        if isinstance(self.locals[index], Cell):
            super().do_store_cell(index)
        else:
            self.host.arrange(setattr, self.locals[index], "cell_contents", self.stack.pop())

    def do_set_global(self, name: str) -> None:
        self.host.arrange(operator.setitem, self.function.globals, name, self.stack.pop())

    def do_unpack(self, count: int) -> None:
        source = self.stack.pop()
        iterator = self.host.call(iter, source)
        items = [item for _, item in zip(range(count + 1), iterator, strict=False)]
        if len(items) > count:
            kind = class_of(source) if isinstance(source, Outside) else type(source)
            is_told = UNPACKING_TELLS_LENGTH and kind in (list, tuple, dict)
            got = f", got {self.host.call(len, source)}" if is_told else ""
            raise ValueError(f"too many values to unpack (expected {count}{got})")
        if len(items) < count:
            raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
        self.stack += reversed(items)

    def do_delegate(self, step: Advance) -> None:
        iterator, sent = self.stack[-1 - step.depth], self.stack[-1]
        if sent is not None and isinstance(iterator, LiveGenerator) and iterator.frame.position:
            iterator.frame.stack[-1:] = [sent]
        super().do_delegate(step)

    def do_raise(self, count: int) -> None:
        host = self.host
        error, *cause = (
            item
            if item is None or isinstance(item, BaseException) or not host.call(callable, item)
            else host.call(item)
            for item in self.pop(count) or [host.handling]
        )
        if not count and error is None:
            raise RuntimeError("No active exception to reraise")
        if not isinstance(error, BaseException):
            raise TypeError("exceptions must derive from BaseException")
        if cause:
            error.__cause__ = host.realise(cause[0])
        if error.__traceback__ is None:
            host.arrange(_raise, error)  # which gives it the user's line, and its context
        raise Raised(error)

    def do_exit_with_error(self, depth: int) -> None:
        error, world = self.stack[-1], self.host.world
        cls = self.host.attributes.class_value(type(error))
        traceback = world.known(error.__traceback__, "a traceback")
        self.push_call(self.stack[-depth], cls, error, traceback)


class LiveGenerator(Generator):
    """It has the whole protocol. Its methods take and give the values of the traced program."""

    frame: LiveFrame
    handling: BaseException | None = None  # inside it, while it is suspended

    def __next__(self) -> Any:
        host = self.frame.host
        outer, host.handling = host.handling, self.handling or host.handling
        try:
            return super().__next__()
        finally:
            self.handling = None if host.handling is outer else host.handling
            host.handling = outer

    def send(self, value: Any) -> Any:
        if value is not None and not self.frame.finished:
            if not self.frame.position:
                raise Raised(TypeError("can't send non-None value to a just-started generator"))
            self.frame.stack[-1] = value
        if (item := next(self, DONE)) is DONE:
            results = () if self.result is None else (self.frame.host.realise(self.result),)
            raise Raised(StopIteration(*results))
        return item

    def throw(self, error: Any, value: Any = None, traceback: Any = None) -> Any:
        frame = self.frame
        if not isinstance(error, BaseException):
            error = value if isinstance(value, BaseException) else frame.host.call(error)
        is_suspended = frame.position and not frame.finished
        handler = frame.instructions[frame.position - 1].handler if is_suspended else None
        frame.unwind(Raised(error), handler)
        return self.send(None)

    def close(self) -> None:
        try:
            self.throw(GeneratorExit())
        except Raised as raised:
            if not isinstance(raised.error, GeneratorExit | StopIteration):
                raise
        else:
            raise Raised(RuntimeError("generator ignored GeneratorExit"))
