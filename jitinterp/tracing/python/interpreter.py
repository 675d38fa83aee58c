"""Decides what each call in the traced program means: interpret it, record it, or stop."""

import builtins
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Callable, Sequence
from contextvars import Context
from enum import EnumType
from functools import partial
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from jitinterp_ir import Location

from ...calls.guards import MISSING, Check, Read
from ..foreign import MARKED_CODE, record_opaque
from ..recording.layouts import laid_out
from ..recording.pending import Resizing
from ..recording.plain import COLLECTIONS
from ..recording.proxies import (
    Bound,
    Cell,
    Function,
    Internal,
    Outside,
    Proxy,
    Record,
    Transformed,
    Transparent,
)
from ..recording.recorder import Recorder
from ..recording.rules import (
    FOLLOWED_MODULES,
    FOREIGN,
    HANDLERS,
    RULES,
    Rule,
    display_name,
    handler_by_name,
    is_known,
    name_of,
)
from ..recording.traced import Traced
from ..recording.world import World
from ..stops import NoRule, Position, PythonOnly, Raised, Unsupported
from . import iterables, mutations, protocols, reports, standard  # noqa: F401 (they register their handlers)
from .arguments import bind_arguments, check_builtin_call
from .attributes import CACHED, Attributes, class_of, unusable
from .caches import call_cached
from .checking import apply_checked, apply_with_out, rehearsed
from .containers import call_plain_method, is_deque, opened
from .emulation import emulator_of
from .frame import Frame, Generator
from .namespaces import load_name
from .number_lists import as_operand
from .objects import construct
from .special import is_python, python_method

MAX_DEPTH = 100

LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages())
_NUMPY_FOLDER = np.__path__[0]
_NOT_FOLLOWED = ("pandas", "tqdm", "matplotlib")  # their code ends in an unknown call in any case
_COPY_MODES = {"ALWAYS": True, "NEVER": False, "IF_NEEDED": None}
_SEEN_BY_NUMPY = [f"__array{part}__" for part in ("", "_ufunc", "_function", "_priority", "_wrap")]


class Interpreter:
    def __init__(
        self, name: str, make_world: Callable[[Recorder], World], may_fix_sizes: bool
    ) -> None:
        self.recorder = Recorder(name, self.call, may_fix_sizes=may_fix_sizes)
        self.world = make_world(self.recorder)
        self.recorder.is_for_jit = self.world.keeps_guards
        self.attributes = Attributes(self.world)
        self.recorder.record = lambda cls, items: Record(
            self.world.fixed(cls, cls.__name__), tuple(items)
        )
        self.frames: list[Frame] = []
        self.handling: BaseException | None = None
        self.budget = self.recorder.budget
        self._in_rule = False

    def location(self) -> Location | None:
        """The innermost line of the user's own, or failing that of a library's."""
        places = [frame.location for frame in reversed(self.frames)]
        places = [place for place in places if not place.file.startswith(_NUMPY_FOLDER)] or places
        own = (place for place in places if not place.file.startswith(LIBRARY_FOLDERS))
        return next(own, places[0] if places else None)

    @property
    def keeps_loops(self) -> bool:
        """Whether a long loop would become one node here."""
        return False

    def positions(self) -> tuple[Position, ...]:
        return tuple(Position(frame.function.code, frame.position - 1) for frame in self.frames)

    # Calls.

    def enter(self, function: Any, guards: Sequence[int], keywords: Sequence[str]) -> Any:
        """Make the call that is traced. The last guards are those of the keywords."""
        values, count = list(map(self.world.value, guards)), len(guards) - len(keywords)
        callee = self.world.known(function, display_name(function))
        return self.call(
            callee, *values[:count], **dict(zip(keywords, values[count:], strict=True))
        )

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.recorder.tapes and self.frames:
            if (result := reports.report(self, function, args, kwargs)) is not MISSING:
                return result
        if not isinstance(function, Proxy):
            return self._call_builtin(function, args, kwargs)
        if isinstance(function, Function):
            return self._interpret(function, args, kwargs)
        if isinstance(function, Bound):
            args, kwargs = function.arguments(args), function.keywords | kwargs
            return self.call(function.function, *args, **kwargs)
        if isinstance(function, Internal):
            return function.function(*args, **kwargs)
        kind = class_of(function)
        if isinstance(function, Outside):
            if kind is FunctionType and function.object.__code__ == MARKED_CODE:
                self.recorder.builder.location = self.location()
                marked, name = self.world.pin(function).object, name_of(function.object)
                return record_opaque(self, name, marked, args, kwargs, may_return_views=True)
            code = function.object.__code__ if kind is FunctionType else None
            if code is standard.ERRSTATE_WRAPPER:
                return standard.call_under_errstate(self, function, *args, **kwargs)
            if code is standard.DISPATCHER:
                return standard.call_generic(self, function, *args, **kwargs)
            if kind is EnumType and len(args) == 1 and not kwargs:
                return standard.member_of(self, function, *args)
            if kind is CACHED:
                return call_cached(self, function, args, kwargs)
            if kind in standard.GETTERS:
                return self.call(standard.open_getter(self, function), *args, **kwargs)
            if kind in FOREIGN:
                standard.heed_special_errors(self, function)
                if (result := self._emulate(function, args, kwargs)) is not MISSING:
                    return result
                return self._apply(FOREIGN[kind](function.object), args, kwargs)
            if kind is FunctionType:
                callee = self._open(function)
                if handler := handler_by_name(function.object):
                    real = self.world.pin(function).object
                    return handler(self, real, partial(self.call, callee), *args, **kwargs)
                return self._interpret(callee, args, kwargs)
            if is_known(function.object):
                return self._call_builtin(self.world.pin(function).object, args, kwargs)
            if issubclass(kind, Transparent):
                wrapped = self.world.known(function.object.__wrapped__, function.label)
                return self.call(wrapped, *args, **kwargs)
            if issubclass(kind, Transformed):
                return self.world.pin(function).object.trace(self, args, kwargs)
            if issubclass(kind, type):
                return construct(self, function, args, kwargs)
        if is_python(method := self.attributes.special(function, "__call__")):
            return self.call(method, *args, **kwargs)
        raise _no_rule(function.object if isinstance(function, Outside) else kind)

    def _call_builtin(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (result := self._emulate(function, args, kwargs)) is not MISSING:
            return result
        if handler := HANDLERS.get(id(function)):
            check_builtin_call(function, args, kwargs)
            result = handler(self, function, *args, **kwargs)
            if result is not MISSING:
                return result
        if rule := RULES.get(id(function)):
            return self._apply(rule, args, kwargs)
        if type(function) is BuiltinFunctionType and not isinstance(function.__self__, ModuleType):
            return call_plain_method(self, function, args, kwargs)
        if type(function) is type and issubclass(function, BaseException):
            return function(*args, **kwargs)
        raise _no_rule(function)

    def _emulate(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        emulator = next(filter(None, (emulator_of(self.world, item) for item in args)), None)
        return emulator.call(self, function, args, kwargs) if emulator else MISSING

    def apply_rule(self, rule: Rule, /, *args: Any, **kwargs: Any) -> Any:
        """Record a call by a rule that is in no table."""
        return self._apply(rule, args, kwargs)

    def _apply(self, rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._in_rule and rule.record:
            return rule.record(*args, **kwargs)
        self.recorder.builder.location = self.location()
        if any(isinstance(item, Outside) for item in args):
            options = (*args, *kwargs.values())
            args = tuple(as_operand(self, rule, item, options) for item in args)
        args, kwargs = self.operand(args), self.operand(kwargs)
        if rule.record and not rule.checked:
            with rehearsed(rule.function, args, kwargs):
                return rule.record(*args, **kwargs)
        if isinstance(kwargs.get("out"), Traced):
            return apply_with_out(self, rule, args, kwargs)
        was_in_rule, self._in_rule = self._in_rule, True
        try:
            result = apply_checked(self, rule, args, kwargs)
            return laid_out(rule, (args, kwargs), result, self._is_temporary)
        finally:
            self._in_rule = was_in_rule

    def _is_temporary(self, x: Traced) -> bool | None:
        """Whether nothing but the operator that is running refers to an array, if that is known."""
        if self.frames and self.frames[-1].is_taking_temporary(x):
            return True
        values = [value for frame in self.frames for value in frame.locals]
        values += self.world.pending.values
        is_named = any(x is (v.contents if isinstance(v, Cell) else v) for v in values)
        return False if is_named or x.view or x.guard is not None else None

    def operand(self, item: Any) -> Any:
        """`item` in a form that NumPy can be given: with no proxy left in it."""
        if isinstance(item, Outside) and type(item.object) is np._CopyMode:
            return _COPY_MODES[self.world.pin(item).object.name]
        if isinstance(item, Record):
            hooks = (self.attributes.in_class(class_of(item), name) for name in _SEEN_BY_NUMPY)
            if any(hook is not MISSING for hook in hooks) or any(
                python_method(self, item, name) is not MISSING for name in ("iter", "getitem")
            ):
                raise unusable(item)
        item = list(self.world.contents(item)) if is_deque(item) else opened(self, item)
        if isinstance(item, Proxy):
            raise unusable(item)
        if type(item) is dict:
            return {key: self.operand(part) for key, part in item.items()}
        return type(item)(map(self.operand, item)) if type(item) in COLLECTIONS else item

    # Python functions.

    def _open(self, found: Outside) -> Function:
        """A function from outside. The parts of a pinned one that cannot change need no guard."""
        world, function, label = self.world, found.object, found.label
        is_lookup = function.__code__.co_name == "__getattr__"  # as in `hasattr(np, "trapz")`
        if function.__code__.co_filename.startswith(_NUMPY_FOLDER) and not is_lookup:
            if not function.__globals__["__name__"].startswith(tuple(FOLLOWED_MODULES)):
                raise _no_rule(function)
        package = str(function.__globals__.get("__name__")).partition(".")[0]
        if package in _NOT_FOLLOWED and not self.recorder.is_live:
            raise _no_rule(function)
        world.check(
            Check.IS,
            world.read(Read.CODE, found.guard, None, f"{label}.__code__"),
            function.__code__,
        )
        names, cells = function.__code__.co_freevars, function.__closure__ or ()
        if found.pinned:
            closure = tuple(
                world.fixed(cell, name) for cell, name in zip(cells, names, strict=True)
            )
        else:
            world.pin(world.get(Read.ATTRIBUTE, found, "__globals__", f"{label}.__globals__"))
            closure = world.get(Read.ATTRIBUTE, found, "__closure__", f"{label}.__closure__") or ()
        namespace = world.fixed(function.__globals__, "globals()")
        return Function(function.__code__, namespace, closure, origin=found)

    def _default(self, function: Function, key: int | str) -> Any:
        defaults = function.defaults if isinstance(key, int) else function.keyword_defaults
        if origin := function.origin:
            name = "__defaults__" if isinstance(key, int) else "__kwdefaults__"
            defaults = self.world.get(Read.ATTRIBUTE, origin, name, f"{origin.label}.{name}")
        if isinstance(defaults, Outside):
            return self.world.item(defaults, key)
        try:
            return defaults[key]
        except (LookupError, TypeError):
            return MISSING

    def _interpret(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if len(self.frames) >= MAX_DEPTH:
            raise Unsupported(f"its calls nest more than {MAX_DEPTH} deep", "Use a loop")
        code = function.code
        values = bind_arguments(code, args, kwargs, lambda key: self._default(function, key))
        frame = self.new_frame(function, values)
        return Generator(frame) if code.co_flags & inspect.CO_GENERATOR else frame.run()

    def new_frame(self, function: Function, arguments: list[Any]) -> Frame:
        return Frame(self, function, arguments)

    def append_to(self, resizing: Resizing, item: Any) -> None:
        resizing.tail.append(item)

    def finish(self, result: Any) -> None:
        """The traced function has returned."""

    def load_global(self, function: Function, name: str) -> Any:
        found = load_name(self.world, function.globals, name, name)
        if found is MISSING:
            entries = function.globals.object.get("__builtins__", builtins)
            entries = vars(entries) if isinstance(entries, ModuleType) else entries
            found = load_name(self.world, self.world.fixed(entries, "builtins"), name, name)
        if found is MISSING:
            raise Raised(NameError(name))
        return found

    def load_cell(self, cell: Outside, name: str) -> Any:
        return self.world.get(Read.CELL, cell, None, name)

    def import_module(self, function: Function, name: str, names: Any, level: int) -> Any:
        """A first import is the one effect that tracing has. It too happens only once."""
        if level:
            package = self.world.get(Read.ITEM, function.globals, "__package__", "__package__")
            name = importlib.util.resolve_name("." * level + name, package)
        world, top = self.world, name.partition(".")[0]
        modules = world.fixed(sys.modules, "sys.modules")
        if top not in sys.modules and importlib.util.find_spec(top) is None:
            self._note_absence(top)
            raise Raised(ModuleNotFoundError(f"No module named {top!r}", name=top))
        if sys.modules.get(name, MISSING) is not None:
            Context().run(builtins.__import__, name, fromlist=names or ())
        found = world.get(Read.ITEM, modules, name, name)
        if found is None:
            raise Raised(ModuleNotFoundError(f"import of {name} halted", name=name))
        return found if names else world.get(Read.ITEM, modules, top, top)

    def import_from(self, module: Outside, name: str) -> Any:
        absent: list[Any] = []
        if (found := self.call(getattr, module, name, absent)) is not absent:
            return found
        full = f"{self.attributes.get(module, '__name__')}.{name}"
        is_package = self.call(hasattr, module, "__path__")
        if full in sys.modules or (is_package and importlib.util.find_spec(full)):
            raise PythonOnly(f"it imports {name}, which is not loaded", "Import it at the top")
        if is_package:
            self._note_absence(full)
        raise Raised(ImportError(name))

    def _note_absence(self, name: str) -> None:
        """A module could be installed later, so each call looks for it, as plain calls do."""
        world = self.world
        search = world.shared(name, partial(importlib.util.find_spec, name), f"find_spec({name!r})")
        world.get(Read.ITEM, world.fixed(sys.modules, "sys.modules"), name, name)
        world.get(Read.RESULT, search, None, search.label)


def _no_rule(function: Any) -> Unsupported:
    return NoRule(name_of(function))
