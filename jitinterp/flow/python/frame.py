"""A frame that can be in several places at once, as it is after a branch on a value.

Bytecode has jumps and no structure, so this does not look for any. It always advances the place
with the lowest rank (see `control_graph`), under the condition of being there, until that meets
another. `break`, `continue`, `return`, `and` and `or` all come down to that.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple, Protocol

from ...calls.guards import MISSING
from ...surface.core import BOOL, cast, op
from ...surface.numpy.changing_indices import calculate
from ...tracing.python.decoding import Advance, Handler
from ...tracing.python.frame import NULL, Frame
from ...tracing.recording.counted import Counted
from ...tracing.recording.proxies import Cell, Function
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import NeedsPeeling, NeedsValues, Raised, Unsupported
from . import choices as limits
from . import unrolling
from .branches import fork
from .choices import Retrace, Site
from .control_graph import control_graph
from .iterators import as_counted
from .list_calls import ListCalls
from .lists import GrowingList
from .loops import Loop, roll
from .merging import RegionFailed, StructuredHost
from .patterns import ABSENT, Variant
from .state import Resized
from .stop_flags import Watch
from .unrolling import OpenLoop as OpenLoop

MAX_PEELED = 2
_OWN_LOCALS = 2  # after the function's: what a consumer has gathered, and the value to return


class FrameHost(StructuredHost, Protocol):
    refusal: Unsupported | None  # why the last loop that should have been rolled was not
    lists: ListCalls

    @property
    def may_structure(self) -> bool: ...
    def split(self, variant: Variant, run: Callable[[Any], Any]) -> Any: ...
    def attribute(self, owner: Any, name: str) -> Any: ...
    def roll_a_loop_around(self) -> None: ...
    def check_cost_of_gradient(self, start: int, passes: int | None) -> None: ...


class Places(NamedTuple):
    """The ranks at which the frame may go on, each with the depth of the stack there."""

    depths: dict[int, int]
    rank: int | Traced  # in this run


class StructuredFrame(Frame):
    host: FrameHost

    def __init__(self, host: FrameHost, function: Function, arguments: list[Any]) -> None:
        super().__init__(host, function, arguments)
        self.graph = control_graph(function.code, id(function.code))
        self.arguments = arguments
        self.locals += [NULL] * _OWN_LOCALS
        self.loop_iterators: dict[int, Any] = {}  # by header
        self.open_loops: list[OpenLoop] = []
        # For a generator that a builtin drains: it takes each item, and says whether to stop.
        self.consumer: Callable[[Any], Any] | None = None
        self.exits: Collection[int] = ()  # the positions that are left to CPython
        self.passes: Traced | None = None  # that the last loop to be rolled has begun
        self._live: int | None = None  # the locals, while the frame is between instructions
        self._regions = 0  # that this frame has open
        self._depth = 0

    # What `state` and `merging` ask.

    def live_locals(self, dead: Any = NULL) -> list[Any]:
        at, graph = self.position, self.graph
        mask = graph.live(max(at - 1, 0)) | graph.live(at) if self._live is None else self._live
        mask |= 1 << len(self.names)
        return [x if mask >> index & 1 else dead for index, x in enumerate(self.locals)]

    def mark(self) -> object:
        return self.position, self.line, self._live, self.keywords, list(self.open_loops)

    def go_back(self, mark: Any) -> None:
        self.position, self.line, self._live, self.keywords, loops = mark
        self.open_loops = list(loops)

    # Following the control flow.

    def run(self) -> Any:
        self.host.frames.append(self)
        self._depth = len(self.host.frames)
        places = self._advance(self._at(self.graph.rank(self.position)), self.graph.returned)
        self.finished = self.graph.returned in places.depths
        self.host.frames.pop()
        return self.locals[-1] if self.finished else self.stack.pop()

    def site(self, position: int) -> Site:
        return id(self.function.code), position

    def _at(self, rank: int, depth: int | None = None) -> Places:
        return Places({rank: len(self.stack) if depth is None else depth}, rank)

    def _pause(self, places: Places) -> Places:
        graph, self._live = self.graph, 0
        for rank in places.depths:
            is_over = graph.is_over(rank)
            self._live |= 2 << len(self.names) if is_over else graph.live(graph.position(rank))
        del self.stack[max(places.depths.values()) :]
        return places

    def _advance(self, places: Places, limit: int) -> Places:
        """Go on until each place is at the limit or beyond it."""
        while (first := min(self._pause(places).depths)) < limit:
            if len(places.depths) == 1:
                self.position, self._live = self.graph.position(first), None
                places = self._straight(limit, is_repeating=first != self.graph.rank(self.position))
            else:
                rest = {rank: depth for rank, depth in places.depths.items() if rank != first}
                others = Places(rest, places.rank if len(rest) > 1 else min(rest))
                is_first = calculate("equal", places.rank, first)
                places = self._fork(is_first, self._at(first, places.depths[first]), others, limit)
        return places

    def _fork(self, flag: Traced, first: Places, others: Places, limit: int) -> Places:
        ends: list[Places] = []

        def side(start: Places, stop: int) -> int | Traced:
            self._regions += 1
            try:
                ends.append(self._advance(start, min(limit, stop)))
            finally:
                self._regions -= 1
            return ends[-1].rank

        then = partial(side, first, min(others.depths))
        rank = fork(self.host, flag, then, lambda: side(others, min(ends[0].depths) if ends else 0))
        depths = {rank: depth for end in ends for rank, depth in end.depths.items()}
        return Places(depths, rank if len(depths) > 1 else min(depths))

    def _straight(self, limit: int, *, is_repeating: bool = False) -> Places:
        """Run instructions, until the next would be at the limit or the way is not plain."""
        graph = self.graph
        while (rank := graph.rank(at := self.position)) < limit:
            while self.open_loops and not self._is_in(self.open_loops[-1].header):
                self.loop_iterators.pop(self.open_loops.pop().header, None)
            if at in self.exits:
                return self._at(graph.handing_back(at))
            self.arrive()
            if at in graph.ends and (places := self._at_header(is_repeating=is_repeating)):
                return places
            is_repeating, (name, argument) = False, self.instructions[at][:2]
            if name == "jump_if" and (places := self._at_branch(argument[0], argument[1], limit)):
                return places
            self.step(self._depth)
            if name == "return":
                self.locals[-1] = self.stack.pop()
                return self._at(graph.returned, 0)
            if name == "yield" and (places := self._at_yield(limit)):
                return places
            if self.stack and type(self.stack[-1]) is list:
                self.host.lists.note_list(self, self.site(at))
            if self.position <= at and self.position in graph.ends:
                return self._at(graph.next_pass(self.position))
        return self._at(rank)

    def arrive(self) -> None:
        """The frame is about to run the instruction at its position."""

    def _is_in(self, header: int) -> bool:
        return header <= self.position <= self.graph.ends[header]

    def _at_yield(self, limit: int) -> Places | None:
        if self.consumer is None:
            if self._regions:
                raise Unsupported("a generator yields inside a loop or a branch on a value")
            return self._at(self.graph.returned + 1)
        is_done = self.consumer(self.stack.pop())
        self.stack.append(None)  # the value of the `yield`
        self.locals[-1] = None
        goes_on, done = self._at(self.graph.rank(self.position)), self._at(self.graph.returned, 0)
        if isinstance(is_done, Traced):
            return self._fork(op("logical_not", is_done), goes_on, done, limit)
        return done if is_done else None

    # Branches.

    def _at_branch(self, jumps_if: bool, target: int, limit: int) -> Places | None:
        at, graph, host = self.position, self.graph, self.host
        self.line = self.instructions[at].line
        targets = {jumps_if: self.positions[target], not jumps_if: at + 1}
        self.position += 1
        flag = self.truth(self.stack[-1], targets)
        if flag is None and self.open_loops and self.open_loops[-1].watch:
            flag = host.call(bool, self.stack[-1])
        if flag is None and not host.world.keeps_guards:
            flag = self._passed_check(self.stack[-1], targets)
        self.position = at
        if not isinstance(flag, Traced):
            if flag is not None:
                self.stack[-1] = flag
                if self.open_loops and (watch := self.open_loops[-1].watch):
                    watch.check(graph.way_out(targets[not flag], self.open_loops[-1].header))
            return None
        self.stack.pop()
        yes, no = (self._at(graph.rank(targets[taken], after=at)) for taken in (True, False))
        self._pause(Places(yes.depths | no.depths, 0))
        try:
            if min(yes.depths) < min(no.depths):
                return self._fork(flag, yes, no, limit)
            return self._fork(op("logical_not", flag), no, yes, limit)
        except Unsupported as stop:
            if host.recorder.region is not None or isinstance(stop, RegionFailed):
                raise
            host.choices.guarded.add(self.site(at))
            raise Retrace from None

    def _passed_check(self, item: Any, targets: dict[bool, int]) -> bool | None:
        """For `trace`, a test whose other outcome only raises is a requirement, and no branch."""
        if not isinstance(item, Traced) or item.fixed or item.dim is not None:
            return None
        passing = [taken for taken, at in targets.items() if not self.is_about_to_raise(at)]
        if len(passing) != 1 or not isinstance(flag := self.traced_truth(item), Traced):
            return None
        self.host.recorder.need_value(flag)
        if bool(flag.example) != passing[0]:
            return None
        return self.host.recorder.branch(flag, "the function's check passes")

    def truth(self, item: Any, targets: dict[bool, int] | None = None) -> Traced | bool | None:
        """A bool scalar if both outcomes are to be traced. None leaves the item to a plain test."""
        host, recorder = self.host, self.host.recorder
        if not host.may_structure or self.position - 1 not in self.graph.normal:
            return None
        if isinstance(item, Variant):
            same = item.as_scalar()
            return self.traced_truth(host.split(item, self.traced_truth) if same is None else same)
        if isinstance(item, GrowingList):
            item = item.length
        if not isinstance(item, Traced) or item.fixed or item.dim is not None:
            return None
        if self.site(self.position - 1) in host.choices.guarded:
            return None
        if recorder.is_unsure(item) or (host.choices.merges_branches and not recorder.tapes):
            return self.traced_truth(item)
        if not (recorder.tapes or any(map(self.is_about_to_raise, (targets or {}).values()))):
            host.roll_a_loop_around()
        return None

    def traced_truth(self, item: Any) -> Traced | bool:
        if (
            not isinstance(item, Traced)
            or item.fixed
            or item.dim is not None
            or item.layout.size != 1
        ):
            return bool(self.host.call(bool, item))
        return cast(op("reshape", item, shape=()) if item.ndim else item, BOOL).in_form(Form.PYTHON)

    def do_unary(self, function: Callable[[Any], Any]) -> None:
        if function is bool or function is operator.not_:
            if (flag := self.truth(self.stack[-1])) is not None:
                self.stack[-1] = flag if function is bool else flag ^ True
                return
        super().do_unary(function)

    def do_is(self, negate: int) -> None:
        answer = self.host.call(operator.is_, *self.pop(2))
        self.stack.append(answer ^ True if negate else answer)

    def do_contains(self, negate: int) -> None:
        item, container = self.stack[-2:]
        x = item.as_scalar() if isinstance(item, Variant) else item
        is_number = (
            isinstance(x, Traced) and x.form is not Form.ARRAY and self.host.recorder.is_guess(x)
        )
        if not (is_number and type(container) in (tuple, list, frozenset, set)) or not all(
            type(part) in (int, bool) or (type(part) is float and math.isfinite(part))
            for part in container
        ):
            return super().do_contains(negate)
        found: Any = False
        for part in container:
            found = self.traced_truth(x == part) | found
        self.stack[-2:] = [found ^ True if negate else found]

    # Variables that may be unbound, or of several types.

    def do_load(self, index: int) -> None:
        self.locals[index] = self.bound(self.locals[index], NULL)
        super().do_load(index)

    def do_load_cell(self, index: int) -> None:
        if isinstance(cell := self.locals[index], Cell):
            cell.contents = self.bound(cell.contents, MISSING)
        super().do_load_cell(index)

    def bound(self, item: Any, unbound: object) -> Any:
        if item is ABSENT:
            raise Unsupported("it reads a variable that no path has assigned")
        if isinstance(item, Variant):
            for place, option in enumerate(item.options):
                if option is unbound:
                    self.host.recorder.require(
                        item.is_option(place), "a variable is bound", expect=False
                    )
                    return item.without(place)
        return item

    def do_attribute(self, name: str) -> None:
        self.stack.append(self.host.attribute(self.stack.pop(), name))

    def do_add_to(self, argument: tuple[str, int]) -> None:
        item = self.stack.pop()
        self.host.call(self.host.attribute(self.stack[-argument[1]], argument[0]), item)

    def unwind(self, raised: Raised, handler: Handler | None) -> None:
        if self._regions and handler is not None:
            stop = Unsupported("it catches an exception inside a loop or a branch on a value")
            stop.before_raise = self.instructions[self.position - 1].name == "raise"
            raise stop
        was_finished = self.finished
        try:
            super().unwind(raised, handler)
        finally:
            self.finished = was_finished if self._regions else self.finished

    # Loops.

    def iterates_next(self) -> bool:
        """Whether the result of this instruction goes to a loop, as in `enumerate(range(n))`."""
        name, argument = self.instructions[self.position][:2]
        if name == "call" and argument:
            called = self.stack[-argument - 1 :][:2]
            return any(x is f for x in called for f in (reversed, enumerate, zip))
        return name == "unary" and argument is iter

    def _at_header(self, *, is_repeating: bool) -> Places | None:
        header, host = self.position, self.host
        name, argument, self.line, _ = self.instructions[header]
        if self.open_loops and (loop := self.open_loops[-1]).header == header:
            if loop.watch:
                return None
            if not is_repeating:
                self.open_loops.pop()
        if not (self.open_loops and self.open_loops[-1].header == header):
            self.open_loops.append(OpenLoop(header, unrolling.Costs.of(host)))
        loop, counted = self.open_loops[-1], None
        loop.passes += 1
        if name == "next":
            self.loop_iterators[header] = self.stack[-argument.depth]
        loop.can_roll &= host.may_structure and self.site(header) not in host.choices.unrolled
        if loop.can_roll and name == "next":
            counted = as_counted(self.loop_iterators[header])
            loop.can_roll = counted is not None
        if not (loop.can_roll and self._is_worth_rolling(loop, counted)):
            unrolling.check(self, loop)
            return None
        if self.consumer is None and any(True for _ in self.graph.names_in(header, "yield")):
            self._ask_for_a_consumer(loop)
            return None
        host.roll_a_loop_around() if loop.passes == 1 else None
        return self._try_to_roll(loop, counted)

    def _is_worth_rolling(self, loop: OpenLoop, counted: Counted | None) -> bool:
        host, recorder = self.host, self.host.recorder
        is_reluctant = (
            host.choices.is_reluctant or bool(recorder.tapes)
        ) and not recorder.loop_depth
        most = limits.MAX_UNROLLED_WHEN_RELUCTANT if is_reluctant else limits.MAX_UNROLLED
        if self.site(loop.header) in host.choices.rolled:
            return not counted or isinstance(count := counted.count(), Traced) or count > 0
        if counted is None:
            if loop.passes > most or recorder.loop_depth:
                host.choices.rolled.add(self.site(loop.header))
                if loop.passes > 1:
                    raise Retrace
                return True
            return False
        if loop.passes > 1:
            return loop.passes <= 1 + MAX_PEELED and loop.count is None
        count = counted.count()
        if isinstance(count, Traced) and not count.fixed:
            return not recorder.tapes or recorder.is_guess(count) or int(count.example) > most
        if (passes := int(recorder.concrete(count))) > most:
            return True
        loop.count = loop.expected = passes
        counts = (each.count or 1 for frame in host.frames for each in frame.open_loops)
        if math.prod(counts) > limits.MAX_UNROLLED_NEST * (most // limits.MAX_UNROLLED):
            host.roll_a_loop_around()
        return False

    def _ask_for_a_consumer(self, loop: OpenLoop) -> None:
        loop.can_roll = False
        if id(self.function.code) not in self.host.choices.consumed:
            self.host.choices.consumed.add(id(self.function.code))
            raise Retrace

    def _try_to_roll(self, loop: OpenLoop, counted: Counted | None) -> Places | None:
        host, recorder, start = self.host, self.host.recorder, self.host.recorder.builder.count
        count = counted.count() if counted else None
        loop.count = count if isinstance(count, int) else None
        loop.expected = int(count.example) if isinstance(count, Traced) else count
        if isinstance(count, Traced) and recorder.is_guess(count):
            loop.expected = None
        loop.watch = Watch(host.world, is_counted=counted is not None)
        try:
            places = self._roll(loop.header, counted)
            host.check_cost_of_gradient(start, loop.expected)
            return places
        except NeedsPeeling:
            if loop.passes > MAX_PEELED:
                raise
            loop.count = None
            return None  # after a pass or two in line, its arrays may be its own
        except (Unsupported, Raised, ArithmeticError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, Resized):
                host.lists.make_dynamic(error.items)
            if isinstance(error, RegionFailed | NeedsValues):
                raise
            if recorder.region is not None and isinstance(count, Traced):
                raise
            host.refusal = error if isinstance(error, Unsupported) else host.refusal
            cause = error if isinstance(error, Unsupported) else Unsupported("a pass may raise")
            host.choices.unrolled[self.site(loop.header)] = Unsupported(cause.cause, cause.remedy)
            raise Retrace from None
        finally:
            loop.watch = None

    def _roll(self, header: int, counted: Counted | None) -> Places:
        graph, depths = self.graph, dict[int, int]()
        again, depth = graph.next_pass(header), len(self.stack)

        def run_pass(item: Any) -> int | Traced:
            self.stack += [item] if counted else []
            self.position, self._live = header + bool(counted), None
            self._regions += 1
            try:
                places = self._advance(self._straight(again), again)
            finally:
                self._regions -= 1
            depths.update(places.depths)
            return places.rank

        self._live = graph.live(header)
        assigned = list(dict.fromkeys(graph.names_in(header, "store")))
        try:
            rank, self.passes = roll(self.host, Loop(counted, run_pass, again, assigned))  # type: ignore[arg-type]
        finally:
            self._live = None
        depths.pop(again, None)
        if counted:
            step: Advance = self.instructions[header].argument
            end = graph.rank(self.positions[step.end])
            depths[end] = depth + 1 if step.is_popped_there else depth - 1
            self.stack += [None] * (depths[end] - len(self.stack))
            if depth - step.depth < len(self.stack):
                self.stack[depth - step.depth] = None  # the iterator, which is yet to be popped
            if isinstance(rank, Traced):
                rank = op(
                    "where", calculate("equal", rank, again), calculate("positive", end), rank
                )
        self.open_loops.pop()
        self.loop_iterators.pop(header, None)
        return Places(depths, rank if len(depths) > 1 else min(depths))
