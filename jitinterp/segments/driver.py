"""The driver: a copy of a function's bytecode, with a gate at each point where a segment can begin.

While its gates are shut it does just what the function does. So an unknown call is made by a real
frame, with the function's name, lines, variables and exception handlers.

An open gate calls its segment with the top of the stack and the live locals. If that gives None it
has done nothing, and the bytecode goes on. Otherwise it gives the tuple that `outcome` lays out.
The driver stores the locals and jumps to the point at which the segment has ended.
"""

from __future__ import annotations

import dis
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..tracing.python.decoding import ITERATOR_SLOTS, VERSION
from ..tracing.python.frame import NULL
from .assembly import Handler, Instruction, Label, assemble
from .points import CALL_PREFIXES, CALLS, NULL_COMES_FIRST, Point, Points, Slot, Step, operand_count

UNCHANGED = NULL  # in an outcome, for a local
_FORWARD = "POP_JUMP_FORWARD" if VERSION < (3, 12) else "POP_JUMP"
_NOWHERE = Instruction("NOP")


class Unbound:
    """This class itself is what a segment is given for a local that has no value."""


class Gate:
    """A constant of the driver's code. It calls `target.run` while `is_open` is not None.

    The collector does not look into code objects, so `target` must be a weak proxy.
    """

    __slots__ = ("is_open", "target")

    def __init__(self) -> None:
        self.is_open: bool | None = None
        self.target: Any = None


class Driver:
    def __init__(self, points: Points) -> None:
        self.points = points
        self.gates: dict[int, Gate] = {}  # by position
        self.loop_gates: dict[int, Gate] = {}  # each is for the passes that are left of a loop
        self.call_gates: dict[int, Gate] = {}  # each replaces the callee of a call
        self._exits = {position: k for k, position in enumerate([None, *points.at])}
        self._route_bits = max(len(points.at).bit_length(), 1)
        code = points.code
        self._constants, self._names = [*code.co_consts, None, UNCHANGED, Unbound], [*code.co_names]
        self._none = len(code.co_consts)
        self._body: list[Instruction | Label] = []
        self._stubs: list[Instruction | Label] = []
        self._landings: dict[int, Step] = {}
        self._epilogue = Label()
        self._copy_steps()
        items = [*self._body, *self._stubs, self._epilogue, *self._finish()]
        self.code = assemble(
            code,
            items,
            co_consts=tuple(self._constants),
            co_names=tuple(self._names),
            co_stacksize=2 * code.co_stacksize + len(points.names) + self._route_bits + 6,
        )

    def outcome(self, end: Point | None, local: Sequence[Any], stack: Sequence[Any]) -> Any:
        """What a segment gives. Without an `end` the function returns the top of the stack."""
        number = self._exits[end.position if end else None]
        route = [number >> bit & 1 or None for bit in reversed(range(self._route_bits))]
        top = stack[0] if len(stack) == 1 else tuple(reversed(stack)) or None
        return (*(local[index] for index in self.points.stored), *route, top)

    # The function's own instructions.

    def _copy_steps(self) -> None:
        steps, is_in_call = self.points.steps, False
        for place, step in enumerate(steps):
            own = step.instruction
            self._body.append(step.label)
            point = self.points.at.get(step.position)
            if point and point.label is step.label:
                self._landings[step.position] = step
                is_for = own.name == "FOR_ITER"
                if step.position in self.points.graph.ends and not point.slots:
                    self.loop_gates[step.position] = self._enter(point, own, is_for=is_for)
                if point.has_gate and not is_for:
                    self.gates[step.position] = self._enter(point, own)
            if step.stack is not None and own.name in (*CALL_PREFIXES, *CALLS) and not is_in_call:
                self._prepare_call(next(x for x in steps[place:] if x.instruction.name in CALLS))
            is_in_call = own.name in CALL_PREFIXES
            if step.stack is not None and step.pushes_null:
                self._body += self._without_null(own)
            else:  # a segment may assign to a local that the stack has borrowed
                self._body.append(replace(own, name=own.name.replace("_BORROW", "")))

    def _without_null(self, own: Instruction) -> list[Instruction]:
        """A null can be neither passed nor popped, so None takes its place."""
        assert isinstance(own.argument, int)
        none = self._like(own, ("LOAD_CONST", self._none))
        if own.name == "PUSH_NULL":
            return none
        is_method = own.name == "LOAD_METHOD"
        load = ("LOAD_ATTR", own.argument) if is_method else (own.name, own.argument & ~1)
        return self._like(own, load) + none + self._like(own, *[("SWAP", 2)] * NULL_COMES_FIRST)

    def _prepare_call(self, call: Step) -> None:
        assert call.stack is not None
        own, count = call.instruction, operand_count(call.instruction) + 2
        depth = count - (call.stack[-count] is Slot.NULL)  # of the callee
        if call.stack[-depth] is Slot.OBJECT:
            gate = self.call_gates[call.position] = Gate()
            back = self._divert(gate, own)
            self._stubs += self._run(gate, own, self._like(own, ("COPY", depth + 2)))
            steps = ("SWAP", depth + 1), ("POP_TOP", 0), ("JUMP_BACKWARD", back)
            self._stubs += self._like(own, *steps)
        for depth in range(1, count + 1):
            if call.stack[-depth] is Slot.NULL:
                self._body += self._like(own, ("PUSH_NULL", 0), ("SWAP", depth + 1), ("POP_TOP", 0))

    # The way into a segment.

    def _enter(self, point: Point, own: Instruction, *, is_for: bool = False) -> Gate:
        """At the head of a `for` loop, the first argument is its iterator."""
        gate = Gate()
        back, declined, count = self._divert(gate, own), Label(), len(point.slots)
        rescues: list[Instruction | Label] = []
        arguments: list[Instruction | Label] = [*self._like(own, *[("COPY", count + 2)] * count)]
        arguments += self._like(own, *[("COPY", ITERATOR_SLOTS + 2)] * is_for)
        for depth, index in enumerate(point.passed, point.floor + 2 * count + is_for + 2):
            (load,) = self._like(own, (self._loader(index, index in point.unsure), index))
            arguments.append(load)
            if index in point.unsure:
                load.handler, after = Handler(Label(), depth << 1), Label()
                steps = ("POP_TOP", 0), ("LOAD_CONST", self._none + 2), ("JUMP_BACKWARD", after)
                rescues += [load.handler.target, *self._like(own, *steps)]
                arguments.append(after)
        self._stubs += self._run(gate, own, arguments)
        self._stubs += self._like(
            own,
            *(("COPY", 1), (f"{_FORWARD}_IF_NONE", declined)),
            *[("SWAP", 2), ("POP_TOP", 0)] * count,
            ("JUMP_FORWARD", self._epilogue),
        )
        self._stubs += [declined, *self._like(own, ("POP_TOP", 0), ("JUMP_BACKWARD", back))]
        self._stubs += rescues
        return gate

    def _loader(self, index: int, is_unsure: bool) -> str:
        code = self.points.code
        if VERSION < (3, 13) and self.points.names[index] in code.co_cellvars + code.co_freevars:
            return "LOAD_CLOSURE"
        return "LOAD_FAST_CHECK" if is_unsure and VERSION >= (3, 12) else "LOAD_FAST"

    def _divert(self, gate: Gate, own: Instruction) -> Label:
        """Jump to the next stub if the gate is open. Returns the label to come back to."""
        stub, back = Label(), Label()
        self._constants.append(gate)
        test = (self._constant(gate), self._attribute("is_open"), (f"{_FORWARD}_IF_NOT_NONE", stub))
        self._body += [*self._like(own, *test), back]
        self._stubs.append(stub)
        return back

    def _run(
        self, gate: Gate, own: Instruction, arguments: Sequence[Instruction | Label]
    ) -> list[Instruction | Label]:
        callee = [self._constant(gate), self._attribute("target"), self._attribute("run")]
        callee.insert(0 if NULL_COMES_FIRST else len(callee), ("PUSH_NULL", 0))
        count = sum(isinstance(item, Instruction) for item in arguments)
        call = [(name, count) for name in ("PRECALL", "CALL") if name in dis.opmap]
        return [*self._like(own, *callee), *arguments, *self._like(own, *call)]

    def _constant(self, gate: Gate) -> tuple[str, int]:
        assert self._constants[-1] is gate
        return "LOAD_CONST", len(self._constants) - 1

    def _attribute(self, name: str) -> tuple[str, int]:
        if name not in self._names:
            self._names.append(name)
        return "LOAD_ATTR", self._names.index(name) << (VERSION >= (3, 12))

    # The way out.

    def _finish(self) -> list[Instruction | Label]:
        stored = self.points.stored
        items: list[Instruction | Label] = []
        items += self._like(_NOWHERE, ("UNPACK_SEQUENCE", len(stored) + self._route_bits + 1))
        for index in stored:
            skip, done = Label(), Label()
            items += self._like(
                _NOWHERE,
                *(("COPY", 1), ("LOAD_CONST", self._none + 1), ("IS_OP", 0)),
                *((f"{_FORWARD}_IF_TRUE", skip), ("STORE_FAST", index), ("JUMP_FORWARD", done)),
            )
            items += [skip, Instruction("POP_TOP"), done]
        return items + self._route(list(self._exits), self._route_bits)

    def _route(self, ends: list[int | None], bits: int) -> list[Instruction | Label]:
        """A binary search that pops one item of the route at each level."""
        if not bits:
            return list(self._land(ends[0]))
        low, high, upper = ends[: 1 << bits - 1], ends[1 << bits - 1 :], Label()
        if not high:
            return [Instruction("POP_TOP"), *self._route(low, bits - 1)]
        test = Instruction(f"{_FORWARD}_IF_NOT_NONE", upper)
        return [test, *self._route(low, bits - 1), upper, *self._route(high, bits - 1)]

    def _land(self, position: int | None) -> list[Instruction]:
        if position is None:
            return [Instruction("RETURN_VALUE")]
        step, count = self._landings[position], len(self.points.at[position].slots)
        unpack = [("UNPACK_SEQUENCE", count) if count else ("POP_TOP", 0)] * (count != 1)
        return self._like(step.instruction, *unpack, ("JUMP_BACKWARD", step.label))

    @staticmethod
    def _like(model: Instruction, *steps: tuple[str, int | Label]) -> list[Instruction]:
        """Instructions with the line and the exception handler of another."""
        return [Instruction(*step, model.source, model.handler) for step in steps]
