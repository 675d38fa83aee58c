"""Runs routines in the native loop, with a tick before each op."""

import functools
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jitinterp_ir import Array, Graph, Stage

from ..bytecode.lowering import lower
from ..calls.binding import Binding, Fixed
from ..calls.guards import run_guards
from ..linker.dispatcher import alone
from ..linker.layout import View
from ..linker.link import Routine, link
from ..linker.nests.groups import compile_kernels
from ..linker.sizes import Unlinkable
from ..linker.steps import NativeStep
from ..linker.work import Work
from ..machine.lock import LOCK
from ..vm import entry
from .records import Sample
from .steps import Described, describe, is_op, peak_bytes
from .ticks import NANOSECONDS, Clock, Ticks

THREAD = "caller"


class Probe:
    """A routine, linked for one call. Raises Unlinkable if the native loop cannot run that."""

    def __init__(
        self,
        routine: Routine,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        clock: Clock,
        first: int = 0,
    ) -> None:
        self.ops: list[Described] = []
        self.peak_bytes, self._clock, self._first = 0, clock, first
        objects = run_guards(routine.binding.guards, args, kwargs)
        if len(objects) < len(routine.binding.guards) or not entry.is_available():
            raise Unlinkable
        with LOCK:
            self.call: Callable[..., Any] = alone(link(routine, objects, self._add_ticks))

    def _add_ticks(
        self, work: Work, steps: Sequence[NativeStep], outputs: Sequence[View]
    ) -> list[NativeStep]:
        self.ops, self.peak_bytes = (
            describe(work, steps, self._first),
            peak_bytes(work, steps, outputs),
        )
        self.ticks, numbers = Ticks(len(self.ops), self._clock), iter(range(len(self.ops)))
        ticked: list[NativeStep] = []
        for step in steps:
            ticked += [self.ticks.step(next(numbers)), step] if is_op(step) else [step]
        return compile_kernels(work, [*ticked, self.ticks.step(None)])

    def samples(self, guards: Array, origin: int) -> dict[int, Sample]:
        """Of the ops that a call reached, from what its ticks left."""
        found = {}
        for k, (op, (start, end, time, calls)) in enumerate(
            zip(self.ops, guards.tolist(), strict=True)
        ):
            if calls:
                times = (t / NANOSECONDS for t in (start - origin, end - origin, time))
                sizes = (calls * op.output_bytes, calls * op.moved_bytes)
                found[self._first + k] = Sample._make([*times, calls, *sizes, frozenset([THREAD])])
        return found


@functools.cache
def tick_cost() -> float:
    """The seconds that a tick takes, from a program of nothing else."""
    count, ticks = 200, Ticks(1, Clock())
    routine = Routine(
        lower(Graph("ticks", (Stage((), (), ()),))), 0, (), Binding((), (), Fixed(None))
    )
    with LOCK:
        call = alone(link(routine, [], lambda *_: [*[ticks.step(0)] * count, ticks.step(None)]))
    return (
        statistics.median((call(), int(ticks.take()[0, 2]))[1] for _ in range(21))
        / count
        / NANOSECONDS
    )
