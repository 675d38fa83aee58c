"""The points of a function at which a segment can begin or end, and the frame's shape at each."""

from __future__ import annotations

import dis
from dataclasses import dataclass
from enum import Enum, auto
from types import CodeType
from typing import NamedTuple

from ..flow.python.control_graph import control_graph
from ..tracing.python.decoding import ITERATOR_SLOTS, VERSION, decode, translate
from .assembly import Instruction, Label, disassemble

NULL_COMES_FIRST = VERSION < (3, 13)  # beneath a callable, and not above it
CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
CALL_PREFIXES = ("KW_NAMES", "PRECALL")

_INSEPARABLE = ("END_FOR", "SET_FUNCTION_ATTRIBUTE")
_ENDINGS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_PASSIVE = {"load", "take", "constant", "null", "load_global", "load_cell", "copy", "swap"}
_NO_GATE: tuple[list[str], ...] = (
    [],
    ["store"],
    ["pop"],
    ["jump"],
    ["return"],
    ["constant", "return"],
)
# A function that has one of these names may look at variables that it does not load.
_INTROSPECTION = set(
    "locals vars dir eval exec evaluate query breakpoint set_trace _getframe currentframe".split()  # noqa: SIM905
)


class Slot(Enum):
    """What a place on the stack holds. A segment takes and leaves only the first two kinds."""

    OBJECT = auto()
    NULL = auto()  # the driver has None there, until the call that takes it
    PRIVATE = auto()  # a running iterator, an `__exit__`, or a variable that may be unbound
    SAVED = auto()  # a bound variable, which a comprehension has put aside


class _State(NamedTuple):
    stack: tuple[Slot, ...]
    bound: int  # a bit for each local that is sure to have a value
    assigned: int  # and for each that may have one


@dataclass(frozen=True)
class Point:
    label: Label
    position: int  # among the decoded instructions
    floor: int  # the places on the stack that no segment from here may touch
    slots: tuple[Slot, ...]  # those above them
    passed: tuple[int, ...]  # the locals that a segment from here is given
    unsure: frozenset[int]  # those of them that may be unbound
    held: int  # a bit for each local that may have a value, passed or not
    has_gate: bool  # a segment may begin here
    starts_block: bool


@dataclass(frozen=True)
class Step:
    label: Label
    instruction: Instruction
    position: int
    stack: tuple[Slot, ...] | None  # before it, or None in an exception handler
    pushes_null: bool


class Points:
    def __init__(self, code: CodeType) -> None:
        decoded, graph = decode(code), control_graph(code, id(code))
        self.code, self.graph, self.names = code, graph, decoded.local_names
        self.shows_all_locals = not _INTROSPECTION.isdisjoint(code.co_names)
        self._items = list(disassemble(code))
        self._places = {label: place for place, (label, _, _) in enumerate(self._items)}
        self._steps = [list(translate(item, code)) for _, item, _ in self._items]
        states, self.steps, self.at = self._states(), list[Step](), dict[int, Point]()
        targets = {own.argument for _, _, own in self._items}
        always = 1 << self.names.index("__class__") if "__class__" in self.names else 0
        start = next(k for k, (_, _, own) in enumerate(self._items) if own.name == "RESUME") + 1
        follows_work = starts_block = False
        floor = 0  # of the last point
        for place, (label, item, own) in enumerate(self._items):
            position, names = decoded.positions[item.offset], [s[0] for s in self._steps[place]]
            state = states.get(place) if position in graph.normal else None
            self.steps.append(
                Step(label, own, position, state and state.stack, self._pushes_null(place))
            )
            starts_block |= label in targets or place == start
            if not (names or own.name == "PRECALL") or not self._may_precede(place):
                continue
            if state and place >= start and (follows_work or starts_block):
                live = graph.live(position) | always | state.bound * self.shows_all_locals
                has_gate = names not in _NO_GATE
                starts_block |= _floor(state) > floor  # as in a `with` block
                floor = _floor(state)
                self.at[position] = _point(label, position, state, live, has_gate, starts_block)
                if not has_gate and names in (["store"], ["pop"]):
                    continue  # the next point stands for this one
            follows_work = not (names and _PASSIVE.issuperset(names))
            starts_block = "jump_if" in names or "next" in names
        stores = (x.argument for x in decoded.instructions if x.name == "store")
        self.stored: list[int] = sorted(set(stores))

    def _may_precede(self, place: int) -> bool:
        """CPython skips some instructions by their distance, and no function may be half made."""
        name, before = (self._items[max(k, 0)][2].name for k in (place, place - 1))
        return before not in (*CALL_PREFIXES, "END_FOR") and name not in _INSEPARABLE

    def _pushes_null(self, place: int) -> bool:
        name = self._items[place][2].name
        is_load = name in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
        if name == "PUSH_NULL":  # which may also be the index of an iterator
            return self._items[place + 1][2].name != "FOR_ITER"
        return is_load and ("null", None) in self._steps[place]

    def _states(self) -> dict[int, _State]:
        code = self.code
        count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & 12).bit_count()
        free = (1 << len(code.co_freevars)) - 1 << len(self.names) - len(code.co_freevars)
        given = (1 << count) - 1 | free
        states, pending = {0: _State((), given, given)}, [0]
        while pending:
            place = pending.pop()
            for to, new in self._successors(place, states[place]):
                if (old := states.get(to)) is not None:
                    pairs = zip(old.stack, new.stack, strict=True)
                    stack = tuple(a if a is b else Slot.PRIVATE for a, b in pairs)
                    new = _State(stack, old.bound & new.bound, old.assigned | new.assigned)
                if new != old:
                    states[to] = new
                    pending.append(to)
        return states

    def _successors(self, place: int, state: _State) -> list[tuple[int, _State]]:
        own, found = self._items[place][2], []
        if isinstance(own.argument, Label):
            found.append((self._places[own.argument], self._after(place, state, jumps=True)))
        is_jump = own.name.startswith("JUMP") and "_IF_" not in own.name
        if not is_jump and own.name not in _ENDINGS:
            found.append((place + 1, self._after(place, state, jumps=False)))
        if own.handler:
            depth, flag = divmod(own.handler.depth_and_flag, 2)
            stack = (*state.stack[:depth], *[Slot.PRIVATE] * (1 + flag))
            bound = state.bound & found[-1][1].bound if found else state.bound
            found.append((self._places[own.handler.target], _State(stack, bound, state.assigned)))
        return found

    def _after(self, place: int, state: _State, *, jumps: bool) -> _State:
        (_, item, own), stack, bound = self._items[place], list(state.stack), state.bound
        if own.name in CALLS:
            return state._replace(stack=(*stack[: -operand_count(own) - 2], Slot.OBJECT))
        if own.name in CALL_PREFIXES:
            return state
        popped = iter(reversed(state.stack))
        for name, argument in self._steps[place]:
            if name == "make_cell" or (name == "store" and next(popped) is not Slot.PRIVATE):
                bound |= 1 << argument
            elif name in ("store", "take", "delete"):
                bound &= ~(1 << argument)
        depth = len(stack) + dis.stack_effect(item.opcode, item.arg, jump=jumps)
        stack = stack[:depth] + [Slot.OBJECT] * (depth - len(stack))
        number = item.arg or 0
        if own.name == "SWAP":
            stack[-1], stack[-number] = stack[-number], stack[-1]
        elif own.name == "LOAD_FAST_AND_CLEAR":
            stack[-1] = Slot.SAVED if state.bound >> number & 1 else Slot.PRIVATE
        elif own.name == "GET_ITER":
            stack[-ITERATOR_SLOTS:] = [Slot.PRIVATE] * ITERATOR_SLOTS
        elif own.name == "FOR_ITER" or (own.name == "PUSH_NULL" and not self._pushes_null(place)):
            top = len(state.stack) + (own.name == "PUSH_NULL")
            for slot in range(top - ITERATOR_SLOTS, min(top, depth)):
                stack[slot] = Slot.PRIVATE
        elif own.name in ("BEFORE_WITH", "LOAD_SPECIAL"):
            stack[-2:] = [Slot.PRIVATE, Slot.OBJECT if own.name == "BEFORE_WITH" else Slot.PRIVATE]
        elif own.name.startswith("STORE_FAST_LOAD_FAST"):
            stack[-1] = Slot.OBJECT
        elif self._pushes_null(place):
            stack[-2 if NULL_COMES_FIRST and own.name != "PUSH_NULL" else -1] = Slot.NULL
        if stack.count(Slot.NULL) < state.stack.count(Slot.NULL):
            raise ValueError(f"{own.name} takes a null, which only a call was known to do")
        return _State(tuple(stack), bound, state.assigned | bound)


def operand_count(call: Instruction) -> int:
    """The places on the stack above the callable and its null."""
    assert isinstance(call.argument, int)
    if call.name == "CALL_FUNCTION_EX":
        return 2 if VERSION >= (3, 14) else 1 + (call.argument & 1)
    return call.argument + (call.name == "CALL_KW")


def _floor(state: _State) -> int:
    kept = (k + 1 for k, slot in enumerate(state.stack) if slot in (Slot.PRIVATE, Slot.SAVED))
    return max(kept, default=0)


def _point(
    label: Label, position: int, state: _State, live: int, has_gate: bool, starts_block: bool
) -> Point:
    floor, given = _floor(state), state.assigned & live
    passed = tuple(k for k in range(given.bit_length()) if given >> k & 1)
    unsure = frozenset(k for k in passed if not state.bound >> k & 1)
    return Point(
        label,
        position,
        floor,
        state.stack[floor:],
        passed,
        unsure,
        state.assigned,
        has_gate,
        starts_block,
    )
