"""Decides what each call in the traced program means: interpret it, record it, or stop."""

import builtins
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from jitinterp_ir import Location

from ..calls.guards import MISSING, Check, Read
from .arguments import bind_arguments
from .attributes import Attributes, class_of, unusable
from .frame import Frame, Generator
from .objects import construct
from .plain import COLLECTIONS
from .protocols import call_plain_method
from .proxies import Bound, Function, Internal, Outside, Proxy, Record, Transparent
from .recorder import Recorder
from .rules import HANDLERS, RULES, Rule, apply_checked, is_known, name_of
from .stops import Raised, Unsupported
from .world import World

MAX_INSTRUCTIONS = 1_000_000
MAX_DEPTH = 100

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages())
_NUMPY_FOLDER = np.__path__[0]


class Interpreter:
    def __init__(
        self, name: str, make_world: Callable[[Recorder], World], may_fix_sizes: bool
    ) -> None:
        self.recorder = Recorder(name, self.call, may_fix_sizes=may_fix_sizes)
        self.world = make_world(self.recorder)
        self.attributes = Attributes(self.world)
        self.frames: list[Frame] = []
        self.handling: BaseException | None = None
        self._instructions = 0
        self._in_rule = False

    def location(self) -> Location | None:
        """The innermost line of the user's own, or failing that of a library's."""
        places = [frame.location for frame in reversed(self.frames)]
        places = [place for place in places if not place.file.startswith(_NUMPY_FOLDER)] or places
        own = (place for place in places if not place.file.startswith(_LIBRARY_FOLDERS))
        return next(own, places[0] if places else None)

    def spend(self, instructions: int) -> None:
        self._instructions += instructions
        if self._instructions > MAX_INSTRUCTIONS:
            raise Unsupported(
                f"it runs more than {MAX_INSTRUCTIONS:,} Python instructions",
                "Jit the body of the loop, or work on whole arrays",
            )

    # Calls.

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(function, Proxy):
            return self._call_builtin(function, args, kwargs)
        if isinstance(function, Function):
            return self._interpret(function, args, kwargs)
        if isinstance(function, Bound):
            return self.call(function.function, *function.args, *args, **function.keywords | kwargs)
        if isinstance(function, Internal):
            return function.function(*args, **kwargs)
        kind = class_of(function)
        if isinstance(function, Outside):
            if kind is FunctionType:
                return self._interpret(self._open(function), args, kwargs)
            if is_known(function.object):
                return self._call_builtin(self.world.pin(function).object, args, kwargs)
            if issubclass(kind, Transparent):
                wrapped = self.world.known(function.object.__wrapped__, function.label)
                return self.call(wrapped, *args, **kwargs)
            if issubclass(kind, type):
                return construct(self, function, args, kwargs)
        method = self.attributes.special(function, "__call__")
        if isinstance(method, Bound) and class_of(method.function) is FunctionType:
            return self.call(method, *args, **kwargs)
        raise _no_rule(function.object if isinstance(function, Outside) else kind)

    def _call_builtin(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if handler := HANDLERS.get(id(function)):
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

    def _apply(self, rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not rule.checked:
            assert rule.record is not None
            return rule.record(*args, **kwargs)
        if self._in_rule and rule.record:
            return rule.record(*args, **kwargs)
        args, kwargs = self.operand(args), self.operand(kwargs)
        self.recorder.builder.location = self.location()
        was_in_rule, self._in_rule = self._in_rule, True
        try:
            return apply_checked(rule, args, kwargs)
        finally:
            self._in_rule = was_in_rule

    def operand(self, item: Any) -> Any:
        """`item` in a form that NumPy can be given: with no proxy left in it."""
        if isinstance(item, Outside) and type(item.object) in (list, dict):
            item = self.world.contents(item)
        elif isinstance(item, Record):
            item = item.items
        elif isinstance(item, Proxy):
            raise unusable(item)
        if type(item) is dict:
            return {key: self.operand(part) for key, part in item.items()}
        return type(item)(map(self.operand, item)) if type(item) in COLLECTIONS else item

    # Python functions.

    def _open(self, found: Outside) -> Function:
        """A function from outside. The parts of a pinned one that cannot change need no guard."""
        world, function, label = self.world, found.object, found.label
        if function.__code__.co_filename.startswith(_NUMPY_FOLDER):
            raise _no_rule(function)
        world.check(
            Check.IS, world.read(Read.CODE, found.row, None, f"{label}.__code__"), function.__code__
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
        frame = Frame(self, function, values)
        return Generator(frame) if code.co_flags & inspect.CO_GENERATOR else frame.run()

    def load_global(self, function: Function, name: str) -> Any:
        found = self.world.get(Read.ITEM, function.globals, name, name)
        if found is MISSING:
            entries = function.globals.object.get("__builtins__", builtins)
            entries = vars(entries) if isinstance(entries, ModuleType) else entries
            found = self.world.get(Read.ITEM, self.world.fixed(entries, "builtins"), name, name)
        if found is MISSING:
            raise Raised(NameError(name))
        return found

    def load_cell(self, cell: Outside, name: str) -> Any:
        return self.world.get(Read.CELL, cell, None, name)

    def import_module(self, function: Function, name: str, names: Any, level: int) -> Any:
        """Only what is loaded already: importing is an effect."""
        if level:
            package = self.world.get(Read.ITEM, function.globals, "__package__", "__package__")
            name = importlib.util.resolve_name("." * level + name, package)
        modules = self.world.fixed(sys.modules, "sys.modules")
        found = self.world.get(Read.ITEM, modules, name, name)
        if found is MISSING or found is None:
            raise Unsupported(f"it imports {name}", "Import it at the top of the file")
        top = name.partition(".")[0]
        return found if names else self.world.get(Read.ITEM, modules, top, top)


def _no_rule(function: Any) -> Unsupported:
    return Unsupported(f"it calls {name_of(function)}, which cannot be compiled")
