"""The native programs of one function or stage, behind one callable."""

import os
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import Any

import numpy as np

from .. import signals
from ..calls.binding import Commit, HandOver
from ..calls.guards import run_guards
from ..errors import FallbackWarning
from ..machine.lock import LOCK
from ..vm import entry, vectorcall
from ..vm.opcodes import LARGE_ARENA, Counter, Table
from .link import Program, Routine, link
from .sizes import Unlinkable

MAX_PROGRAMS = 128  # beyond this the oldest is forgotten, and linked again if it is needed
IDLE_SECONDS = 2.0


class Outcome(Enum):
    REFUSED = auto()  # no program fits the call
    DROPPED = auto()  # one fits, but an instruction failed, and the run left no trace
    PLAIN = auto()  # one fits, and says to call the original function


def _plain(*args: Any, **kwargs: Any) -> Outcome:
    return Outcome.PLAIN


def _refused(*args: Any, **kwargs: Any) -> Outcome:
    return Outcome.REFUSED


def _dropped(*args: Any, **kwargs: Any) -> Outcome:
    return Outcome.DROPPED


class Dispatcher:
    """`call` runs the first program that fits. If none does, it gives an Outcome.

    With `on_miss`, it calls that instead. A program with no result has `plain` called.
    """

    def __init__(
        self, plain: Callable[..., Any] = _plain, on_miss: Callable[..., Any] | None = None
    ) -> None:
        self.programs: list[Program] = []
        self.counters = np.zeros(len(Counter), np.int64)
        self.call: Callable[..., Any] = _refused
        self.is_native = False
        self.seconds = 0.0  # spent on compiling. Only `report` reads it
        self._idle_arena: list[Any] = [None]
        self._broken: set[Routine] = set()
        handlers = [on_miss or _refused, on_miss or _dropped]
        self._table: list[Any] = [[], self.counters, self._idle_arena, plain, *handlers, None]

    def run(self, routine: Routine, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Run one routine on a call, and link it first if none of its programs fits."""
        known = self.programs
        outcome = self._try([p for p in known if p.routine is routine], args, kwargs)
        if outcome is not Outcome.REFUSED:
            return outcome
        with LOCK:
            if self.programs is known:  # or else another thread may have linked the same
                program = signals.shielded(self.add, routine, args, kwargs)
                if program is None:
                    return Outcome.REFUSED
            else:
                program = None
        return self._try([program], args, kwargs) if program else self.run(routine, args, kwargs)

    def add(
        self, routine: Routine, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Program | None:
        """Link a routine for a call, unless its guards fail or it cannot run natively."""
        if routine in self._broken:
            return None
        objects = run_guards(routine.binding.guards, args, kwargs)
        with self.compiling():
            if len(objects) < len(routine.binding.guards) or not entry.is_available():
                return None
        try:
            with self.compiling():
                program = link(routine, objects)
        except Unlinkable:
            return None
        except MemoryError:
            raise  # the next call tries again
        except Exception as error:  # a fault of ours must not cost the caller an answer
            self._broken.add(routine)
            message = f"linking failed, so the slower reference loop runs: {error!r}"
            warnings.warn(message, FallbackWarning, stacklevel=2)
            return None
        self._install([*self.programs[1 - MAX_PROGRAMS :], program])
        self._go_native()
        if not isinstance(program.arena_bytes, int) or program.arena_bytes > LARGE_ARENA // 2:
            _sweeper.watch(self)
        return program

    @contextmanager
    def compiling(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - start

    def _go_native(self) -> None:
        if not self.is_native:
            self.call, self.is_native = entry.bind(self._table), True

    def borrow(self, lender: "Dispatcher", first: object) -> None:
        """Until it has programs of its own, run the lender's, with `first` before the arguments."""
        if lender.is_native and not self.programs:
            self._table[Table.BORROWED] = [lender._table, first]
            self._go_native()

    def serve(self, caller: vectorcall.NativeCallable) -> None:
        """Have calls of `caller` do what a native `call` does. It must keep this alive."""
        vectorcall.attach(caller, entry.address(), self._table)

    def keep_only(self, routines: Collection[Routine]) -> None:
        self._install([program for program in self.programs if program.routine in routines])

    def _install(self, programs: list[Program]) -> None:
        """The oldest comes first, so a call keeps its program, and its bits, as others come.

        Of those that change objects the newest comes first, since the objects have moved on.
        """
        changing = [p for p in programs if isinstance(p.routine.binding.result, Commit)]
        ordered = sorted(
            dict.fromkeys(changing[::-1] + programs),
            key=lambda p: isinstance(p.routine.binding.result, HandOver | None),
        )
        self.programs, self._table[Table.PROGRAMS] = programs, [p.handle for p in ordered]
        self._table[Table.BORROWED] = None

    def free_arena(self) -> None:
        self._idle_arena[0] = None
        if _sweeper.is_watching(self):
            entry.SHARED_ARENA[0] = entry.SHARED_ARENA[1] = None

    def _try(self, programs: list[Program], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if not programs:
            return Outcome.REFUSED
        return _bound(programs, self._idle_arena)(*args, **kwargs)


def alone(program: Program) -> Callable[..., Any]:
    """A callable that runs just this program, with an arena of its own, or gives an Outcome."""
    return _bound([program], [None])


def _bound(programs: Sequence[Program], idle_arena: list[Any]) -> Callable[..., Any]:
    """Its calls are counted nowhere."""
    handles, uncounted = [program.handle for program in programs], np.zeros(len(Counter), np.int64)
    return entry.bind([handles, uncounted, idle_arena, _plain, _refused, _dropped, None])


class _Sweeper:
    """One daemon thread, which lives while any dispatcher may need the large arena."""

    def __init__(self) -> None:
        self._watched: weakref.WeakSet[Dispatcher] = weakref.WeakSet()
        self._is_running = False

    def watch(self, dispatcher: Dispatcher) -> None:
        """The caller holds LOCK."""
        self._watched.add(dispatcher)
        if not self._is_running:
            with suppress(RuntimeError):  # there is no room for a thread, or Python is exiting
                threading.Thread(target=self._run, name="jitinterp arenas", daemon=True).start()
                self._is_running = True

    def is_watching(self, dispatcher: Dispatcher) -> bool:
        return dispatcher in self._watched

    def forget_thread(self) -> None:
        self._is_running = False

    def _run(self) -> None:
        while self._sweep():
            time.sleep(IDLE_SECONDS)

    def _sweep(self) -> bool:
        with LOCK:
            idle = entry.SHARED_ARENA
            idle[0], idle[1] = None, idle[0]
            self._is_running = bool(self._watched) or idle[1] is not None
            return self._is_running


_sweeper = _Sweeper()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_sweeper.forget_thread)
