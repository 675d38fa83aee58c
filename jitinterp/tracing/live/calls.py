"""Real calls from a live trace. What comes back of a traced value has no derivative."""

import io
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np

from ...calls import errstate
from ..python.attributes import CACHED
from ..python.reports import relay_at
from ..recording.rules import name_of
from ..recording.traced import ACTIVE, Traced
from ..stops import Raised, Unsupported
from .channels import Channels, may_keep_state
from .frame import LiveHost
from .objects import Realiser
from .reach import is_library, library_state, may_hide_values, reachable, runs_concurrently
from .world import Escape, LiveWorld, is_inexact, snapshot

_TRANSPARENT = (tuple, list, dict)  # their items are tainted one by one
_READERS = ("next", "iter", "len", "getitem", "get", "isinstance", "type", "is_", "id")
_BY_KEY = ("getitem", "__getitem__", "setitem", "__setitem__", "get", "pop", "setdefault")
_LARGEST_COUNT = 1 << 24
_RELAYED_FRAMES = 8  # for the `stacklevel` of a warning


def _label(function: Any) -> str:
    name = getattr(function, "__qualname__", None)
    is_method = isinstance(name, str) and "." in name and "<" not in name
    return str(name) if is_method else name_of(function)


@dataclass
class _Call:
    """A real call in progress, with all that it has been able to reach."""

    label: str
    function: Any = None
    args: tuple[Any, ...] = ()
    origin: str = ""  # an earlier call, through whose results traced values reach this one
    seen: dict[int, Any] = field(default_factory=dict)
    given: list[Traced] = field(default_factory=list)
    arrays: list[Traced] = field(default_factory=list)


class RealCalls:
    def __init__(self, host: LiveHost, world: LiveWorld) -> None:
        self.host, self.world = host, world
        self.objects = Realiser(world, self.call_back, self._is_running)
        self.modes: Any = np.geterr()  # the user's, which hold for real code alone
        self.thread: int | None = threading.get_ident()
        self.channels = Channels(world)
        self._entries: set[tuple[int, Any]] = set()  # made with traced keys, by the dict's id
        self._calls: list[_Call] = []

    def _is_running(self) -> bool:
        return self.thread == threading.get_ident()

    def arrange(self, function: Any, args: tuple[Any, ...]) -> Any:
        """Call a function that moves objects about, and computes nothing from them."""
        real, reals = self.objects.realise((function, args))
        self.host.steps += 1
        key = self._memo_key(real, args, reals)
        if real is setattr and is_library(reals[0]) and (kept := self.traced_in(args[2])):
            self.channels.hold("state", self.world.escape("a library's attribute", kept))
        result = self._run(real, reals, {})
        if reals and getattr(real, "__name__", None) not in _READERS:
            self.objects.copy_back(reals[0], real, reals[1:])
        item = self.world.known(result, "an item")
        return self.world.remembered(item, "a look-up by value", key) if key else item

    def _memo_key(self, function: Any, args: Sequence[Any], reals: Sequence[Any]) -> list[Traced]:
        """The traced floats in a key that finds an entry which this call has not made."""
        name = getattr(function, "__name__", None)
        if name not in _BY_KEY or len(args) < 2 or not isinstance(reals[0], dict):
            return []
        if not (traced := self.traced_in(args[1])):
            return []
        entry = id(reals[0]), reals[1]
        with suppress(TypeError):  # the call itself will report a key that cannot be hashed
            if "setitem" in str(name) or not dict.__contains__(*reals[:2]):
                self._entries.add(entry)
            return [] if entry in self._entries else traced
        return []

    def traced_in(self, key: Any) -> list[Traced]:
        if type(key) is tuple:
            return [x for part in key for x in self.traced_in(part)]
        if type(key) in (str, bytes, int) and id(key) in self.world.escapes:
            return [self.world.escapes[id(key)].token]
        return [key] if isinstance(key, Traced) and is_inexact(key) else []

    def perform(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call unknown code."""
        world, objects = self.world, self.objects
        self.host.steps += 1
        world.recorder.builder.location = self.host.location()
        real, reals = objects.realise((function, args))
        real = objects.natives.get(id(real)) or real
        keywords = {name: objects.realise(item) for name, item in kwargs.items()}
        roots, call = [real, *reals, *keywords.values()], _Call(_label(real), real, reals)
        self._hand_over(call, roots)
        self._calls.append(call)
        library = library_state(real) if call.given and may_keep_state(real) else None
        try:
            roots.append(self._run(real, reals, keywords))
        except Raised as raised:
            roots.append(raised.error)
            raise
        finally:
            self._calls.pop()
            stored = library_state(real).items() if library is not None else ()
            self._take_back(call, [*(x for key, x in stored if key not in (library or ())), *roots])
        result = world.known(roots[-1], f"the result of {call.label}")
        if type(real) is CACHED and call.given:
            return world.remembered(result, call.label, call.given)
        return result

    def _hand_over(self, call: _Call, roots: list[Any]) -> None:
        world = self.world
        world.flush()
        found = reachable(roots, self.objects.natives)
        call.seen |= found
        for key in found:
            if (twin := world.twins.get(key)) is not None:
                world.refresh(twin)
                if is_inexact(twin):
                    call.given.append(snapshot(twin))
            elif key in world.escapes:
                call.given.append(world.escapes[key].token)
                call.origin = world.escapes[key].origin
        for escape in self.channels.read(call.function, call.args, found.values()):
            call.given.append(escape.token)
            call.origin = escape.origin
        if world.concurrent:
            call.given.append(world.concurrent.token)
        if call.given:  # so that a write to any of them shows
            arrays = [item for item in found.values() if type(item) is np.ndarray]
            twins = [world.known(array, "an array") for array in arrays]
            call.arrays += [x for x in twins if isinstance(x, Traced)]
            call.given += [x for x in call.arrays if is_inexact(x)]

    def _take_back(self, call: _Call, roots: list[Any]) -> None:
        world = self.world
        world.epoch += 1
        world.recorder.builder.location = self.host.location()
        if call.given:
            escape = world.escape(call.label, call.given, call.origin)
            call.given = list(escape.inputs)
            if roots and type(roots[-1]) is int and abs(roots[-1]) > _LARGEST_COUNT:
                world.taint(roots[-1], escape)  # such as a hash, which may be a memo's key
            self._taint(call, reachable(roots, self.objects.natives), escape)
            files = [item for item in call.seen.values() if issubclass(type(item), io.IOBase)]
            self.channels.write(call.function, call.args, [*files, *roots], escape)
            if any(map(runs_concurrently, roots)):
                world.concurrent = world.merged(escape, world.concurrent)
            for x in call.arrays:
                world.suspect(x, escape)
        for item in call.seen.values():
            self.objects.copy_back(item)
        for item in roots:
            if (twin := world.twins.get(id(item))) is not None:
                world.refresh(twin)

    def _taint(self, call: _Call, found: dict[int, Any], escape: Escape) -> None:
        for key, item in found.items():
            kind = type(item)
            if key in self.world.twins or (kind in (str, bytes) and not _may_be_numeric(item)):
                continue
            if may_hide_values(item) or (key not in call.seen and kind not in _TRANSPARENT):
                self.world.taint(item, escape)

    def _run(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        count = _RELAYED_FRAMES if function is warnings.warn else 1
        for frame in reversed(self.host.frames[-count:]):
            code = frame.function.code
            relay = relay_at(code.co_filename, code.co_name, frame.line)
            args, kwargs = (function, args, kwargs), {}
            function = FunctionType(relay, frame.function.globals.object)
        try:
            with self._outside():
                return _while_handling(self.host.handling, function, args, kwargs)
        except BaseException as error:
            raise Raised(error) from None

    @contextmanager
    def _outside(self) -> Iterator[None]:
        """Real code runs with no trace active, and under the user's `np.errstate`."""
        token, inside = ACTIVE.set(None), np.seterr(**self.modes)
        try:
            yield
        finally:
            ACTIVE.reset(token)
            if np.geterr() != self.modes:
                self.modes, watched = np.geterr(), errstate.watched(self.world.recorder.filtered)
                self.world.recorder.watched = watched
                with errstate.raising(watched):
                    inside = np.geterr()
            np.seterr(**inside)

    def call_back(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Let real code call something that the traced program made."""
        world, host = self.world, self.host
        call = self._calls[-1] if self._calls else _Call("a callback")
        token, error = ACTIVE.set(world.recorder), None
        try:
            with errstate.raising(world.recorder.watched):
                self._take_back(call, [*args, *kwargs.values()])
                values = [world.known(item, "an argument") for item in args]
                keywords = {name: world.known(item, name) for name, item in kwargs.items()}
                try:
                    result = self.objects.realise(host.call(callee, *values, **keywords))
                except Unsupported as stop:
                    result = error = host.give_up(stop).error
                except Raised as raised:
                    result = error = raised.error
                self._hand_over(call, [result])
        finally:
            ACTIVE.reset(token)
        if error is not None:
            raise error
        return result


def _may_be_numeric(text: str | bytes) -> bool:
    """Python shares names and the shortest strings, and they hold no fraction."""
    if len(text) < 2 or isinstance(text, bytes):
        return len(text) > 1
    return not text.isidentifier() and any(map(str.isdigit, text))


def _while_handling(
    error: BaseException | None, function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """Make a call as from an `except` block, for `sys.exc_info` and `__context__`."""
    if error is None:
        return function(*args, **kwargs)
    traceback, context = error.__traceback__, error.__context__
    try:
        raise error
    except BaseException:
        error.__traceback__, error.__context__ = traceback, context
        return function(*args, **kwargs)
