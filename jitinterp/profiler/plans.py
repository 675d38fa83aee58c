"""Nets and plans as things to profile. An observer times each op, on whatever thread or worker."""

from __future__ import annotations

import os
import threading
import time
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from ..plan import Plan, Step, Workspace
from ..plan.execution import Observer
from ..plan.ops import NetOp, OpList, dependencies
from ..plan.step import walk
from ..tracing.tracer import start_of
from .copies import copied
from .records import Event, OpInfo, Sample
from .report import ProfileReport
from .targets import Finding, OneRun, array_bytes
from .ticks import NANOSECONDS, Clock

MAX_EVENTS = 5000


def plan_runs(target: OpList | Plan, workspace: Workspace, clock: Clock, client: Any) -> OneRun:
    plan = (
        Plan(*target.steps, name=target.name)
        if isinstance(target, Plan)
        else Plan(target, name=target.name)
    )
    nets = list(dict.fromkeys(x for x in walk(Step(*plan.steps)) if isinstance(x, OpList)))
    every = [(net, op) for net in nets for op in net.ops]
    needs = dependencies([op for _, op in every])
    program = [_info(net, op, earlier) for (net, op), earlier in zip(every, needs, strict=True)]
    firsts = {net.name: k for k, (net, _) in reversed(list(enumerate(every)))}
    cost = _reading_cost(clock)

    def run() -> Finding:
        own = copied(workspace)
        watcher = _Watcher(firsts, clock.now, clock.now())
        plan._prepare(own, nullcontext(watcher), client=client)._begin(wait=True).result()
        total = (clock.now() - watcher.origin) / NANOSECONDS
        watcher.settle()
        report = ProfileReport.of_run(plan.name, program, total, watcher.samples)
        cut = f"The timeline has only the first {MAX_EVENTS:,} calls."
        notes = (cut,) if sum(x.calls for x in watcher.samples.values()) > MAX_EVENTS else ()
        report = replace(
            report,
            peak_bytes=watcher.peak,
            timer_cost=cost,
            timeline=tuple(watcher.events),
            notes=notes,
        )
        return lambda: report

    return run


def _info(net: OpList, op: NetOp, earlier: set[int]) -> OpInfo:
    line = start_of(getattr(op.source, "__wrapped__", op.source))
    return OpInfo(
        f"{net.name}/{op.name}", op.name, ((line, 1.0),) if line else (), tuple(sorted(earlier))
    )


def _reading_cost(clock: Clock) -> float:
    if not clock.is_real:
        return 0.0
    readings = [clock.now() for _ in range(1001)]
    return (readings[-1] - readings[0]) / 1000 / NANOSECONDS


class _Watcher(Observer):
    def __init__(self, firsts: dict[str, int], now: Any, origin: int, prefix: str = "") -> None:
        self.firsts, self.now, self.origin, self.prefix = firsts, now, origin, prefix
        self.samples: dict[int, Sample] = {}
        self.events: list[Event] = []
        self.peak = self._live = self._pending = 0
        self._blobs: dict[tuple[str, ...], int] = {}
        self._numbers: dict[NetOp, int] = {}
        self._threads: dict[int, str] = {}
        self._changed = threading.Condition()

    def around_op(self, net: OpList, op: NetOp, inputs: list[Any]) -> Any:
        with self._changed:
            if op not in self._numbers:
                self._numbers |= {x: k for k, x in enumerate(net.ops, self.firsts[net.name])}
            thread = self._threads.setdefault(
                threading.get_ident(), f"{self.prefix}thread {len(self._threads)}"
            )
        function, start = op.function, self.now()
        result = function(*inputs)
        if not hasattr(type(result), "add_done_callback"):
            self._note(op, start, self.now(), thread, inputs, result)
            return result

        def done(future: Any) -> None:
            with self._changed:
                if not future.cancelled() and future.exception() is None:
                    self._note(op, start, self.now(), thread, inputs, future.result())
                self._pending -= 1
                self._changed.notify_all()

        with self._changed:
            self._pending += 1
        result.add_done_callback(done)
        return result

    def _note(
        self, op: NetOp, start: int, end: int, thread: str, inputs: list[Any], result: Any
    ) -> None:
        first, last = ((moment - self.origin) / NANOSECONDS for moment in (start, end))
        made, number = array_bytes(result), self._numbers[op]
        sample = Sample(
            first,
            last,
            (end - start) / NANOSECONDS,
            1,
            made,
            made + array_bytes(inputs),
            frozenset([thread]),
        )
        with self._changed:
            self._add({number: sample}, [Event(number, first, last, thread)])
            self.peak = max(self.peak, self._live + made)
            self._live += made - self._blobs.get(op.outputs, 0)
            self._blobs[op.outputs] = made

    def _add(self, samples: dict[int, Sample], events: list[Event]) -> None:
        for number, new in samples.items():
            self.samples[number] = (
                self.samples[number].joined(new) if number in self.samples else new
            )
        self.events += events[: MAX_EVENTS - len(self.events)]

    def settle(self) -> None:
        """A Future may wake its waiter before it calls back."""
        with self._changed:
            self._changed.wait_for(lambda: not self._pending, timeout=1)

    # On a cluster. The machines' wall clocks bring their events to one time line.

    def for_task(self) -> _Order:
        return _Order(self.firsts, time.time_ns() - (self.now() - self.origin))

    def merge(self, found: tuple[dict[int, Sample], list[Event], int]) -> None:
        with self._changed:
            self._add(*found[:2])
            self.peak = max(self.peak, self._live + found[2])

    def __reduce__(self) -> tuple[Any, ...]:
        """It comes back from a worker as its findings."""
        self.settle()
        return tuple, ((self.samples, self.events, self.peak),)


class _Order:
    """It arrives on a worker as a watcher."""

    def __init__(self, firsts: dict[str, int], wall_origin: int) -> None:
        self._arguments = (firsts, wall_origin)

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, self._arguments


def _on_worker(firsts: dict[str, int], wall_origin: int) -> _Watcher:
    origin = time.perf_counter_ns() - (time.time_ns() - wall_origin)
    return _Watcher(firsts, time.perf_counter_ns, origin, f"worker {os.getpid()}, ")
