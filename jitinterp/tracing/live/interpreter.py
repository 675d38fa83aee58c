"""Live calls: the function is recorded and performed at once, with its effects and no budget.

This is the slow path of gradients. Whatever the ordinary tracer would stop at is done for real.
"""

import builtins
import contextlib
import copy
import functools
import inspect
import operator
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from jitinterp_ir import Location

from ... import signals
from ...calls.guards import MISSING, Check, Guard
from ...errors import TraceError
from ..foreign import MARKED_CODE
from ..python.arguments import bind_arguments
from ..python.attributes import CACHED
from ..python.frame import Generator
from ..python.interpreter import LIBRARY_FOLDERS, Interpreter
from ..python.iterables import Stepper
from ..python.special import python_method
from ..recording.budget import Budget, LoopStart
from ..recording.lazy_examples import LazyExamples
from ..recording.plain import ITERATORS
from ..recording.proxies import Bound, Function, Internal, Outside, Proxy, Transformed
from ..recording.traced import Traced
from ..stops import MEMO_REMEDY, Raised, Unsupported
from ..tracer import display_name, start_of, tracing
from .attributes import LiveAttributes
from .calls import RealCalls
from .emulated import construct, context_manager, deep_copy, is_unusual_class
from .frame import LiveFrame, LiveGenerator
from .moves import ON_ITEMS, only_moves
from .reach import CONTAINERS, is_followed
from .world import LiveWorld, is_inexact

FRAMES_PER_CALL = 16  # of the interpreter's own, for one of the user's
SHALLOW = 8  # calls, which fit in any recursion limit

_PACKAGE = str(Path(__file__).parents[2]) + os.sep
_RECURSION_LIMIT = threading.Lock()
_CONTEXT_MANAGER = contextlib.contextmanager(lambda: iter(())).__code__
_TYPE_CALL = vars(type)["__call__"]
_ALWAYS_REAL = {id(function) for function in (np.errstate, functools.wraps)}
_SEE_LOCALS = {id(locals): 0, id(vars): 0, id(dir): 0, id(eval): 1, id(exec): 1}


class _NoBudget(Budget):
    def spend_op(self, *, is_decision: bool) -> None:
        pass

    def spend_instruction(self) -> None:
        pass

    def begin_pass(self, loops: dict[int, LoopStart], position: int, iterator: Any) -> None:
        pass


class _EagerExamples(LazyExamples):
    def put_off(self, function: Callable[..., Any], operands: Sequence[Any], shape: Any) -> Any:
        return np.asarray(function(*operands))


class LiveInterpreter(Interpreter):
    world: LiveWorld

    def __init__(self, name: str) -> None:
        super().__init__(name, LiveWorld, may_fix_sizes=True)
        self.recorder.is_live = True
        self.recorder.lazy = _EagerExamples()
        self.budget = self.recorder.budget = _NoBudget()
        self.attributes = LiveAttributes(self)
        self.world.add(Guard(Check.CALL, 0, None, ""))
        self.real = RealCalls(self, self.world)
        self.steps = 0  # counts what may have had an effect, after which no call is made again
        self.failure: TraceError | None = None
        self.generators: list[LiveGenerator] = []  # that may owe a `finally`
        self._max_depth = sys.getrecursionlimit()
        self._deeper = 0  # the calls for which the recursion limit has been raised

    def location(self) -> Location | None:
        for frame in reversed(self.frames):
            if not frame.function.code.co_filename.startswith((_PACKAGE, *LIBRARY_FOLDERS)):
                return frame.location
        return super().location()

    def give_up(self, stop: Unsupported) -> Raised:
        """The error lets the function clean up, and comes out even if the function catches it."""
        stop.location = stop.location or self.location()
        error = TraceError(stop.explain(self.recorder.builder.name, "cannot be recorded"))
        self.failure = self.failure or error
        return Raised(error)

    # Real objects.

    def realise(self, item: Any) -> Any:
        """The real object for a value of the traced program."""
        real = self.real.objects.realise(item)
        self.world.flush()
        return real

    def perform(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.real.perform(function, args, kwargs)

    def arrange(self, function: Any, /, *args: Any) -> Any:
        return self.real.arrange(function, args)

    def present(self, item: Any) -> Any:
        """`item`, with whatever real code has done to it."""
        if type(item) is Traced:
            self.world.refresh(item)
        return self.real.objects.moved.get(id(item), item)

    def operand(self, item: Any) -> Any:
        if type(item) in (str, bytes) and id(item) in self.world.escapes:
            raise Unsupported("it reads text that was made of traced values")
        if type(item) is Outside and type(item.object) is deque:
            item = [self.world.known(part, item.label) for part in item.object]
        return super().operand(self.present(item))

    # Calls.

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        args = tuple(map(self.present, args))
        kwargs = {name: self.present(item) for name, item in kwargs.items()}
        if type(function) is BuiltinFunctionType:
            if (owner := self.present(function.__self__)) is not function.__self__:
                function = self.attributes.get(owner, function.__name__)
        callee = function.object if type(function) is Outside else function
        if isinstance(function, Bound | Internal) or issubclass(type(callee), Transformed):
            return super().call(function, *args, **kwargs)
        steps = self.steps
        try:
            result = self._call_specially(callee, args, kwargs)
            if result is MISSING:
                result = super().call(function, *args, **kwargs)
            return self._with_hidden_sources(callee, args, self.present(result))
        except Unsupported:
            if self.steps != steps:
                raise
        except Raised as raised:
            # The tracer makes these without their messages.
            is_bare = type(raised.error) in (KeyError, ZeroDivisionError) and not raised.error.args
            if self.steps != steps or not is_bare:
                raise
        except Exception as error:
            if self._in_rule:
                raise
            # A rule may fail where NumPy does not, and NumPy's own error is the one to give.
            is_used_up = any(type(x) in ITERATORS or isinstance(x, Generator) for x in args)
            if self.steps != steps or is_used_up or isinstance(error, RecursionError):
                raise Raised(error) from None
        return self._with_hidden_sources(
            callee, args, self._call_for_real(callee, function, args, kwargs)
        )

    def _with_hidden_sources(self, callee: Any, args: tuple[Any, ...], result: Any) -> Any:
        """Account for traced values that have reached a builtin as text or as integers."""
        if self._in_rule or not self.world.escapes or not self.frames:
            return result
        own = [x for x in args if not self.frames[-1].has_constant(x)]
        if len(own) == 2 and self.recorder.tapes and self._finds_kept_key(callee, own, result):
            self.give_up(Unsupported("it finds a key of traced values in a memo", MEMO_REMEDY))
        is_float = type(result) is float or (type(result) is Traced and is_inexact(result))
        if is_float and any(map(_holds_integers, own)):
            if escape := self.real.channels.rebuilding(callee):
                return self.world.depending(result, escape)
        return result

    def _finds_kept_key(self, callee: Any, args: list[Any], result: Any) -> bool:
        """Whether text or a hash of traced values equals one that this call has not made."""
        if callee is operator.contains or callee is list.index:
            kept: Any = args[0].object if type(args[0]) is Outside else None
            if type(kept) not in (list, set, deque) or result is False:
                return False
            key = self.realise(args[1]) if _is_text(args[1]) else None
            args = [next((x for x in kept if _is_text(x) and x == key), key), args[1]]
        elif not (
            (callee is operator.eq and result is True)
            or (callee is operator.ne and result is False)
        ):
            return False
        marked = [bool(self.real.traced_in(x)) for x in args]
        return all(map(_is_text, args)) and marked[0] != marked[1]

    def _call_specially(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The calls that a live trace treats otherwise than the ordinary tracer, or MISSING."""
        kind = type(callee)
        if kind is FunctionType:
            if callee.__code__ is _CONTEXT_MANAGER:
                return context_manager(self, callee.__wrapped__, args, kwargs)
            if callee.__module__ == "jitinterp.flow.plain":
                return self._interpret(self._open(self.world.fixed(callee, "")), args, kwargs)
            if callee.__code__ == MARKED_CODE:
                return self.perform(callee, *args, **kwargs)
            if callee is copy.deepcopy and len(args) == 1 and not kwargs:
                return deep_copy(self, args[0], {})
        is_error = issubclass(kind, type) and issubclass(callee, BaseException)
        if is_error or kind is CACHED or id(callee) in _ALWAYS_REAL:
            return self.perform(callee, *args, **kwargs)
        if issubclass(kind, type) and is_unusual_class(callee):
            cls = self.world.fixed(callee, callee.__name__)
            if (hook := python_method(self, cls, "call")) is not MISSING:
                return self.call(hook, *args, **kwargs)
            return construct(self, cls, args, kwargs)
        if callee is _TYPE_CALL and args and type(args[0]) is Outside:
            return construct(self, args[0], args[1:], kwargs)
        if callee is deque and args:  # its items are then stored as they are
            return self.perform(deque, tuple(self.call(iter, args[0])), *args[1:], **kwargs)
        if callee is iter and len(args) == 1 and type(args[0]) is Outside:
            if type(args[0].object) is list:  # which may grow meanwhile
                return Stepper(self.arrange(iter, args[0]))
        if self.real.channels.feeds(callee, args):
            return self.perform(callee, *args, **kwargs)
        if self.world.escapes and not isinstance(callee, Proxy) and kind is not FunctionType:
            return self._call_on_text(callee, args, kwargs)
        return MISSING

    def _call_on_text(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Text that was made of traced values passes that on to whatever is made of it."""
        owner = getattr(callee, "__self__", None) if type(callee) is BuiltinFunctionType else None
        is_table = len(args) > 1 and type(args[0]) is Outside and type(args[0].object) in CONTAINERS
        if is_table and self.real.traced_in(args[1]) and only_moves(callee, args[0].object, args):
            return self._call_for_real(callee, callee, args, kwargs)  # it may be a memo's key
        if type(owner) in CONTAINERS or (
            id(callee) in ON_ITEMS and args and type(args[0]) not in (str, bytes)
        ):
            return MISSING
        if type(owner) in (str, bytes) and callee.__name__ == "join" and len(args) == 1:
            return self.perform(callee, tuple(self.call(iter, args[0])))
        items = [owner, *args, *kwargs.values()]
        if callee is operator.mod and type(args[1]) is tuple:
            items += args[1]
        if any(type(item) in (str, bytes) and id(item) in self.world.escapes for item in items):
            return self._call_for_real(callee, callee, args, kwargs)
        return MISSING

    def _call_for_real(
        self, callee: Any, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if len(args) == _SEE_LOCALS.get(id(callee)) and not kwargs:
            raise Unsupported(f"{callee.__name__} looks at its variables", "Pass them explicitly")
        if callee is builtins.__build_class__:
            body = self.real.objects.natives[id(self.realise(args[0]))]
            args = (body, *args[1:])
        target = args[0].object if args and type(args[0]) is Outside else None
        if callee is operator.iadd and type(target) is list:
            self.call(self.attributes.get(args[0], "extend"), args[1])
            return args[0]
        if not only_moves(callee, target, args) or kwargs:
            result = self.perform(function, *args, **kwargs)
        elif callee.__name__ == "extend":
            result = self.arrange(function, args[0], tuple(self.call(iter, args[1])))
        elif callee.__name__ == "update":
            result = self.arrange(function, args[0], self.call(dict, *args[1:]))
        else:
            result = self.arrange(function, *args)
        return Stepper(result) if callee is iter and type(result) is Outside else result

    # Python functions.

    def _open(self, found: Outside) -> Function:
        if not is_followed(found.object):
            raise Unsupported("it calls the standard library")
        return super()._open(found)

    def _interpret(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        code = function.code
        values = bind_arguments(code, args, kwargs, lambda key: self._default(function, key))
        frame = LiveFrame(self, function, values)
        if code.co_flags & inspect.CO_GENERATOR:
            generator = LiveGenerator(frame)
            if any(instruction.name == "begin_handler" for instruction in frame.instructions):
                self.generators.append(generator)
            return generator
        if len(self.frames) >= self._max_depth:
            raise Raised(RecursionError("maximum recursion depth exceeded"))
        if len(self.frames) >= SHALLOW + self._deeper:
            _add_to_recursion_limit(FRAMES_PER_CALL)
            self._deeper += 1
        return frame.run()

    def load_global(self, function: Function, name: str) -> Any:
        try:
            return super().load_global(function, name)
        except Raised:
            raise Raised(NameError(f"name {name!r} is not defined", name=name)) from None

    def run(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        world = self.world
        values = [world.known(item, f"args[{index}]") for index, item in enumerate(args)]
        keywords = {name: world.known(item, name) for name, item in kwargs.items()}
        try:
            callee = world.known(function, display_name(function))
            return self.realise(self.call(callee, *values, **keywords))
        except Unsupported as stop:
            stop.location = stop.location or start_of(function)
            raise self.give_up(stop) from None
        finally:
            for generator in self.generators:
                if not self.real.objects.was_realised(generator):
                    with contextlib.suppress(Raised):  # as Python does when it drops one
                        generator.close()
            world.flush()
            self.real.thread = None
            if not self.real.objects.may_reenter:
                world.release()
            if self._deeper:
                _add_to_recursion_limit(-FRAMES_PER_CALL * self._deeper)
                self._deeper = 0


def _is_text(key: Any) -> bool:
    return all(map(_is_text, key)) if type(key) is tuple else type(key) in (str, bytes, int)


def _holds_integers(item: Any) -> bool:
    if type(item) in (list, tuple):
        return any(map(_holds_integers, item))
    return type(item) is int or (type(item) is Traced and item.dtype.kind in "iu")


def _add_to_recursion_limit(frames: int) -> None:
    with _RECURSION_LIMIT:
        sys.setrecursionlimit(sys.getrecursionlimit() + frames)


def run_live(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call `function`, by interpreting it and recording its ops. Each effect happens once."""
    tracer, error = LiveInterpreter(display_name(function)), None
    try:
        with tracing(tracer):
            result = signals.shielded(tracer.run, function, args, kwargs)
    except Raised as raised:
        error = raised.error
    np.seterr(**tracer.real.modes)
    if (error := tracer.failure or error) is not None:
        raise error
    return result
