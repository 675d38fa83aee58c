"""Traces the rest of a loop that has unknown calls in only some of its passes.

Each statement that has one is an *exit*: the compiled loop ends there, as at a `break`. CPython
finishes that pass, and comes back to the loop's gate.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any

from ..flow.python.choices import Choices
from ..flow.python.frame import Places
from ..flow.python.retracing import record
from ..ops import OPS, Kind
from ..passes.subgraphs import nodes_inside
from ..tracing.python.decoding import ITERATOR_SLOTS
from ..tracing.python.frame import NULL
from ..tracing.recording.counted import Counted
from ..tracing.recording.traced import Form, Traced
from ..tracing.recording.world import History
from ..tracing.stops import NeedsPlainRun
from ..tracing.tracer import Recording
from .frame import Boundary, Route, SegmentFrame, SegmentInterpreter
from .iterators import traced_item, with_arrays
from .points import Point, Points

MAX_ROUNDS = 16  # of finding exits
LARGE = 1 << 13  # elements of an op, beside which it costs nothing to call a segment in each pass


@dataclass
class LoopRoute(Route):
    """A run gives a rank from `ends`, the number of passes, and then each local."""

    exits: set[int] = field(default_factory=set)
    ends: dict[int, Point] = field(default_factory=dict)
    skipped: int | None = None  # the position of an instruction that needs an exit before it

    @property
    def points(self) -> Points:
        return self.driver.points

    @property
    def is_for(self) -> bool:
        return self.points.graph.instructions[self.start.position].name == "next"

    def fits(self, point: Point | None) -> bool:
        """Whether the stack is there as it is at the loop's head."""
        return point is not None and point.floor == self.start.floor and not point.slots

    def statements_up_to(self, position: int) -> list[int]:
        """The starts of those in the loop, the last first."""
        places = range(position, self.start.position, -1)
        return [at for at in places if self.fits(self.points.at.get(at))]

    def has_a_quiet_pass(self) -> bool:
        graph, header = self.points.graph, self.start.position
        reached, pending = {*self.exits}, [header]
        while pending:
            if header in (following := graph.successors(pending.pop())):
                return True
            pending += (
                x for x in following if header < x <= graph.ends[header] and x not in reached
            )
            reached.update(following)
        return False


def trace_loop(
    function: Callable[..., Any],
    route: LoopRoute,
    args: Sequence[Any],
    history: History,
    choices: Choices,
) -> Recording | None:
    """None if the loop is better left to CPython, with a segment for each pass.

    A recording has a stop only if the cause may pass, as an overlap of arrays does.
    """
    header, choices.may_unroll = route.start.position, False
    choices.rolled.add((id(route.points.code), header))
    for position in (
        x for x in list(route.barriers) if header <= x <= route.points.graph.ends[header]
    ):
        if not (statements := route.statements_up_to(position)):
            return None
        route.exits.add(statements[0])
    for _ in range(MAX_ROUNDS):
        if not route.has_a_quiet_pass():
            return None
        recording = record(function, args, {}, history, choices, partial(_Interpreter, route=route))
        if route.skipped is None:
            is_over = recording.stop and not isinstance(recording.stop, NeedsPlainRun)
            return None if is_over else replace(recording, is_final=False)
        if not (
            earlier := [x for x in route.statements_up_to(route.skipped) if x not in route.exits]
        ):
            return None
        route.exits.add(earlier[0])
    return None


class _Interpreter(SegmentInterpreter):
    route: LoopRoute

    def enter(self, function: Any, guards: Sequence[int], keywords: Sequence[str]) -> Any:
        self.route.skipped = None
        self.lists.make_tails()
        return _LoopFrame(self, guards).run_loop()


class _Rolled(BaseException):
    def __init__(self, places: Places) -> None:
        self.places = places


class _LoopFrame(SegmentFrame):
    route: LoopRoute

    def __init__(self, host: _Interpreter, guards: Sequence[int]) -> None:
        is_for = host.route.is_for
        super().__init__(host, guards[2 * is_for :])
        self.exits, self._iterator = host.route.exits, None
        if is_for:
            rest, count = map(host.world.value, guards[:2])
            rest = with_arrays(rest, lambda place: host.world.value(guards[2 + place]))
            count = count.in_form(Form.PYTHON)
            self._iterator = Counted(lambda: count, partial(traced_item, rest), (rest,))
            self.stack[-ITERATOR_SLOTS:] = [self._iterator, *[NULL] * (ITERATOR_SLOTS - 1)]
            self.floor -= ITERATOR_SLOTS

    def run_loop(self) -> tuple[Any, ...]:
        try:
            self.run()
        except _Rolled as rolled:
            places = rolled.places
        else:
            raise Boundary
        route, graph, header = self.route, self.graph, self.route.start.position
        if (skipped := self.host.skipped) and skipped.frames:
            route.skipped = skipped.frames[0].index
            raise Boundary
        if self._has_large_ops():
            raise Boundary
        _, step = self.instructions[header][:2]
        for rank in places.depths:
            ran_out = route.is_for and rank == graph.rank(self.positions[step.end])
            end = route.points.at.get(header if ran_out else graph.position(rank))
            if end is None or not route.fits(end):
                raise Boundary
            route.ends[rank] = end
        self.host.frames.pop()
        assert self.passes is not None
        numbers = (
            x.in_form(Form.PYTHON) if isinstance(x, Traced) else x
            for x in (places.rank, self.passes)
        )
        return (*numbers, *self._final_locals())

    def _has_large_ops(self) -> bool:
        recorder = self.host.recorder
        loop = next(node for node in reversed(recorder.builder.nodes) if node.op == "while")
        nodes = (
            x for x in nodes_inside(loop) if OPS[x.op].kind in (Kind.POINTWISE, Kind.REDUCTION)
        )
        shapes = (value.shape for node in nodes for value in node.inputs)
        return any(prod(map(recorder.hint, shape)) >= LARGE for shape in shapes)

    def _has_barrier(self, header: int) -> bool:
        return header != self.route.start.position and super()._has_barrier(header)

    def _at_header(self, *, is_repeating: bool) -> Places | None:
        is_first = not self._regions
        places = super()._at_header(is_repeating=is_repeating)
        if not is_first:
            return places
        raise Boundary if places is None else _Rolled(places)

    def step(self, depth: int) -> str:
        """The driver keeps its own iterator, so it must be the one to drop that, or to return."""
        name = super().step(depth)
        has_iterator = any(x is self._iterator for x in self.stack[self.floor : self.floor + 1])
        if name == "return" or (self._iterator and not has_iterator):
            raise Boundary
        return name
