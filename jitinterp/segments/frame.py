"""Traces a segment: a frame that starts in the middle of a function, and may end before its end."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from types import MethodDescriptorType, MethodType
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Node

from ..flow.python.choices import Choices, Retrace
from ..flow.python.frame import OpenLoop, Places, StructuredFrame
from ..flow.python.interpreter import StructuredInterpreter
from ..flow.python.patterns import ABSENT
from ..ops import OPS, Kind
from ..tracing.python.decoding import Handler
from ..tracing.python.frame import NULL
from ..tracing.recording.counted import Counted
from ..tracing.recording.lazy_examples import LARGE
from ..tracing.recording.proxies import Assembled, Bound, Function, Outside
from ..tracing.recording.recorder import Recorder
from ..tracing.recording.rules import Rule
from ..tracing.recording.traced import Form, Traced
from ..tracing.recording.world import World
from ..tracing.stops import Raised, Unknown, Unsupported
from .driver import UNCHANGED, Driver, Unbound
from .points import Point, Slot

# Work is counted in what a small NumPy call costs. Entering and leaving a segment costs about one.
VIEW_WORK, SCALAR_WORK, NUMBER_WORK, LOOP_WORK = 0.25, 0.125, 0.03, 100.0
GUARD_WORK, FREE_GUARDS = 0.02, 100

_PRIVATE = object()  # on the stack, beneath the floor
_OPERANDS = {"binary": 2, "is": 2, "contains": 2, "set_attribute": 2, "set_item": 3}
_OPERANDS |= dict.fromkeys(("unary", "attribute", "jump_if", "unpack", "keywords"), 1)
_OPERANDS |= dict.fromkeys(("load", "store", "pop", "constant", "null", "jump"), 0)
_OPERANDS |= dict.fromkeys(("load_global", "load_cell"), 0)


class Boundary(Unknown):
    """The segment has come to an instruction that is left to CPython, for a known reason."""

    def __init__(self) -> None:
        super().__init__("it is at the end of a segment")


class _Finished(BaseException):
    """The frame is at the point that it was to end at."""


class _Unread(NamedTuple):
    """An argument of the segment. It has no guard until an instruction looks at it."""

    guard: int


@dataclass(eq=False, repr=False)
class _Method(Assembled):
    """A callee with its receiver, which waits on the stack for its arguments."""

    bound: Bound

    def recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return MethodType, (self.bound.function, *self.bound.args)


class Progress(NamedTuple):
    """What a trace had when it came to an instruction."""

    position: int
    guards: int
    work: float


@dataclass
class Route:
    """Where a segment starts, where it must not go, and what a trace of it has found."""

    driver: Driver
    namespace: dict[str, Any]
    start: Point
    barriers: Collection[int]  # positions
    end: Point | None = None  # without one, it goes as far as it can

    best: Point | None = None  # the point after the last work that is worth having
    work: float = 0.0  # up to there, or to the return
    makers: dict[int, tuple[Any, int]] = field(default_factory=dict)  # positions, by a value's id
    progress: list[Progress] = field(default_factory=list)


class SegmentInterpreter(StructuredInterpreter):
    def __init__(
        self, make_world: Callable[[Recorder], World], choices: Choices, route: Route
    ) -> None:
        super().__init__(route.driver.points.code.co_name, make_world, True, choices)
        self.route = route
        route.best, route.work, route.makers, route.progress = None, 0.0, {}, []
        self._from_stack: Sequence[int] = ()
        self.scalar_work = 0.0  # that no frame has counted yet

    def enter(self, function: Any, guards: Sequence[int], keywords: Sequence[str]) -> Any:
        self._from_stack = guards[: len(self.route.start.slots)]
        self.lists.make_tails()
        return SegmentFrame(self, guards).run_segment()

    def _apply(self, rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Work on scalars is counted by the call, since one on Python's numbers has many nodes."""
        result = super()._apply(rule, args, kwargs)
        if isinstance(result, Traced) and not (self._in_rule or result.fixed or result.ndim):
            is_a_call = rule.name.startswith("np.") and isinstance(rule.function, np.ufunc)
            work = NUMBER_WORK if result.form is Form.PYTHON else SCALAR_WORK
            self.scalar_work += 1.0 if is_a_call else work
        return result

    def _is_temporary(self, x: Traced) -> bool | None:
        return None if x.guard in self._from_stack else super()._is_temporary(x)


class SegmentFrame(StructuredFrame):
    host: SegmentInterpreter

    def __init__(self, host: SegmentInterpreter, guards: Sequence[int]) -> None:
        route = self.route = host.route
        start, namespace = route.start, host.world.fixed(route.namespace, "globals()")
        super().__init__(host, Function(route.driver.points.code, namespace), [])
        given = list(map(_Unread, guards))
        pairs = zip(start.slots, given, strict=False)
        self.stack = [_PRIVATE] * start.floor + [NULL if s is Slot.NULL else x for s, x in pairs]
        for index, item in zip(start.passed, given[len(start.slots) :], strict=True):
            self.locals[index] = item
        self.position, self.line = start.position, self.instructions[start.position].line
        self._given, self._nodes_seen, self._work = (
            list(self.locals),
            host.recorder.builder.count,
            0.0,
        )
        self._has_begun, self._guards_seen = False, FREE_GUARDS
        self.floor = start.floor  # the places on the stack that it may not touch

    def run_segment(self) -> Any:
        route = self.route
        try:
            result = self.run()
        except _Finished:
            assert route.end is not None
            self.host.frames.pop()
            return route.driver.outcome(route.end, self._final_locals(), self._final_stack())
        route.work = self._count_work()
        return route.driver.outcome(None, [UNCHANGED] * len(self.names), [self._read(result)])

    def _final_locals(self) -> list[Any]:
        pairs = zip(self.locals, self._given, strict=True)
        return [UNCHANGED if x is old or x is ABSENT else self._found(x) for x, old in pairs]

    def _final_stack(self) -> list[Any]:
        assert self.route.end is not None
        items = (x for x in self.stack[self.route.start.floor :] if x is not NULL)
        slots = self.route.end.slots
        stack = [None if slot is Slot.NULL else self._found(next(items)) for slot in slots]
        for place, item in enumerate(stack):
            is_callee = Slot.NULL in slots[max(place - 1, 0) : place + 2]
            if is_callee and type(item) is Bound and len(item.args) == 1 and not item.keywords:
                if isinstance(item.function, Outside | MethodDescriptorType):
                    stack[place] = _Method(item)
        return stack

    # Arguments that are read late.

    def _found(self, item: Any) -> Any:
        return self.host.world.outside(item.guard) if type(item) is _Unread else item

    def _read(self, item: Any) -> Any:
        if type(item) is not _Unread:
            return item
        found = self.host.world.value(item.guard)
        return NULL if isinstance(found, Outside) and found.object is Unbound else found

    def _read_stack(self, count: int) -> None:
        for place in range(max(len(self.stack) - count, 0), len(self.stack)):
            self.stack[place] = self._read(self.stack[place])

    def _read_local(self, index: int) -> None:
        item, self.locals[index] = self.locals[index], self._read(self.locals[index])
        if item is self._given[index]:
            self._given[index] = self.locals[index]

    def _read_what_a_region_may_change(self, start: int, stop: int) -> None:
        self._read_stack(len(self.stack))
        for name, index, _, _ in self.instructions[start:stop]:
            if name in ("store", "take", "load_cell", "store_cell") or (
                name == "load" and index in self.route.start.unsure
            ):
                self._read_local(index)

    def do_load(self, index: int) -> None:
        if index in self.route.start.unsure:
            self._read_local(index)
        super().do_load(index)
        if self._regions or self.open_loops or self.names[index] in self._cells:
            self._read_stack(1)

    def do_load_cell(self, index: int) -> None:
        self._read_local(index)
        super().do_load_cell(index)

    def do_store_cell(self, index: int) -> None:
        self._read_local(index)
        super().do_store_cell(index)

    def _super_arguments(self) -> list[Any]:
        if self.names[0] in self._cells:
            raise Unsupported("it calls super() where its first argument is in a closure")
        self._read_local(0)
        return super()._super_arguments()

    @property
    def _cells(self) -> tuple[str, ...]:
        return self.function.code.co_cellvars + self.function.code.co_freevars

    # Where it ends.

    def live_locals(self, dead: Any = NULL) -> list[Any]:
        if self.route.driver.points.shows_all_locals:
            return [*self.locals[:-1], super().live_locals(dead)[-1]]
        return super().live_locals(dead)

    def arrive(self) -> None:
        route, at = self.route, self.position
        name, argument, self.line, _ = self.instructions[at]
        point = route.driver.points.at.get(at)
        if point and point.floor == route.start.floor and not (self._regions or self.open_loops):
            if point is route.end and self._has_begun:
                raise _Finished
            if self._count_work() >= route.work + 1:
                route.best, route.work = point, self._work
        is_left = at in route.barriers or self._lets_go(at) or self._is_plain_loop(at)
        if is_left or (name == "jump_if" and self.site(at) in self.host.choices.guarded):
            self.position += 1
            raise Boundary
        self._has_begun = True
        route.progress.append(Progress(at, len(self.host.world.guards), self._work))
        is_result = name == "collect" and self.instructions[at + 1].name == "return"
        if is_result and argument[0] is tuple and not self._regions:  # which nothing will read
            self.stack[:] = map(self._found, self.stack)
        self._read_stack(argument + 2 if name == "call" else _OPERANDS.get(name, len(self.stack)))

    def _lets_go(self, at: int) -> bool:
        """Whether the instruction may be meant to free an object, which must then go at once."""
        name, index = self.instructions[at][:2]
        if name != "store" or self.stack[-1] is not None or self._regions or self.open_loops:
            return bool(name == "delete")
        item, was_held = self.locals[index], self.route.start.held >> index & 1
        return isinstance(item, Outside | _Unread) or (item is NULL and bool(was_held))

    def _is_plain_loop(self, at: int) -> bool:
        """Whether a loop begins here that CPython runs, with a segment or more for each pass."""
        if at not in self.graph.ends:
            return False
        if at < self.route.start.position:
            return True
        return self._has_begun and self._has_barrier(at)

    def _has_barrier(self, header: int) -> bool:
        return any(header <= at <= self.graph.ends[header] for at in self.route.barriers)

    def _at_header(self, *, is_repeating: bool) -> Places | None:
        name, argument = self.instructions[self.position][:2]
        if name == "next" and self.stack[-argument.depth] is _PRIVATE:
            return None
        if self._has_barrier(self.position):
            return None
        return super()._at_header(is_repeating=is_repeating)

    def step(self, depth: int) -> str:
        at, floor, stack = self.position, self.floor, self.stack
        name = super().step(depth)
        if sum(x is _PRIVATE for x in stack) != floor or any(
            x is not _PRIVATE for x in stack[:floor]
        ):
            raise Boundary
        if stack:
            self.route.makers.setdefault(id(stack[-1]), (stack[-1], at))
        return name

    def do_next(self, step: Any) -> None:
        if self.stack[-step.depth] is _PRIVATE:
            raise Boundary
        super().do_next(step)

    def do_call(self, count: int) -> None:
        if len(self.stack) - count - 2 < self.floor:
            raise Boundary
        super().do_call(count)

    def do_add_to(self, argument: tuple[str, int]) -> None:
        if self.stack[-1 - argument[1]] is _PRIVATE:
            raise Boundary
        super().do_add_to(argument)

    def unwind(self, raised: Raised, handler: Handler | None) -> None:
        """The driver's own handlers take every exception."""
        super().unwind(raised, None)

    def _try_to_roll(self, loop: OpenLoop, counted: Counted | None) -> Places | None:
        self._read_what_a_region_may_change(loop.header, self.graph.ends[loop.header] + 1)
        return super()._try_to_roll(loop, counted)

    def _fork(self, flag: Traced, first: Places, others: Places, limit: int) -> Places:
        """After a loop with several ways out, one of them to a barrier, it takes just one."""
        if self._regions:
            return super()._fork(flag, first, others, limit)
        site, guarded = self.site(-2 - min(first.depths)), self.host.choices.guarded
        if site in guarded:
            return first if self.host.recorder.branch(flag) else others
        at = self.position
        self._read_what_a_region_may_change(self.route.start.position, len(self.instructions))
        try:
            return super()._fork(flag, first, others, limit)
        except Unsupported:
            if self.instructions[at].name == "jump_if":
                raise
            guarded.add(site)
            raise Retrace from None

    def _count_work(self) -> float:
        recorder = self.host.recorder
        self._work += sum(_work(recorder, x) for x in recorder.builder.nodes[self._nodes_seen :])
        guards = max(len(self.host.world.guards), self._guards_seen)
        self._work += self.host.scalar_work - GUARD_WORK * (guards - self._guards_seen)
        self._guards_seen = guards
        self._nodes_seen, self.host.scalar_work = recorder.builder.count, 0.0
        return self._work


def _work(recorder: Recorder, node: Node) -> float:
    """What compiling the op is expected to save."""
    op, shapes = OPS[node.op], [value.shape for value in (*node.inputs, *node.outputs)]
    if node.op in ("while", "scan"):
        return LOOP_WORK
    if node.op == "cond":
        return sum(_work(recorder, inner) for inner in node.attrs["then"].nodes)
    if not node.inputs or op.is_opaque:
        return 0.0
    if op.kind is Kind.VIEW or not any(shapes):
        return VIEW_WORK if any(shapes) else 0.0
    is_a_read = node.op == "gather" and not shapes[-1]
    if is_a_read or (node.op == "write" and node.inputs[2:] and not any(shapes[1:-1])):
        return SCALAR_WORK  # of one element
    size = max(math.prod(map(recorder.hint, shape)) for shape in shapes)
    return 2.0 if size >= LARGE and op.kind is not Kind.OTHER else 1.0
