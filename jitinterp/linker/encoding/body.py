"""Encodes the body of a program: its steps, and the building of its result."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from jitinterp_ir import SymbolicDim
from jitinterp_ir.dims import symbols_in

from ...calls import errstate, generators
from ...calls.binding import (
    Apply,
    Commit,
    Fixed,
    Found,
    HandOver,
    Output,
    Pack,
    Template,
    parts_of,
    rebased,
)
from ...vm import abi
from ...vm.opcodes import MAX_APPLIED, Header, Mode, Opcode, Relation
from ..layout import Buffer, View
from ..sizes import Sizes
from ..steps import (
    Boxed,
    Call,
    CallStep,
    CheckStep,
    ControlStep,
    DefineStep,
    GuardStep,
    LaunchStep,
    NativeStep,
    SizeStep,
    TypedCall,
    UndoStep,
    views_in,
)
from .assembler import Assembler
from .memory_plan import Memory

WORTH_FREEING = 1 << 16  # bytes


def _last_uses(
    steps: Sequence[NativeStep], kept: Sequence[View], sizes: Sizes
) -> dict[int, list[Buffer]]:
    """By step, the program's own large buffers that it is the last to use, outside any loop."""
    last: dict[Buffer, int] = {}
    own: set[Buffer] = set()
    waiting, depth = list[Buffer](), 0
    for place, step in enumerate(steps):
        results = [view.buffer for _, view in step.results] if isinstance(step, CallStep) else []
        used = [*results, *(view.buffer for view in step.used)]
        if isinstance(step, ControlStep):
            depth += (step.op == "enter") - (step.op == "leave")
        elif not depth:
            own.update(results, (buffer for buffer in used if buffer.is_temporary))
        waiting += used
        if not depth:
            last |= dict.fromkeys(waiting, place)
            waiting = []
    dying, own = defaultdict[int, list[Buffer]](list), own - {view.buffer for view in kept}
    for buffer, place in last.items():
        if buffer in own and sizes.hint(buffer.bytes) >= WORTH_FREEING:
            dying[place].append(buffer)
    return dying


class BodyEncoder:
    def __init__(
        self,
        out: Assembler,
        guards: Mapping[int, int],
        objects: Sequence[Any],
        outputs: Sequence[View],
    ) -> None:
        self.objects, self._held = objects, set[int]()
        self.out, self.guards, self.outputs = out, guards, outputs
        self.memory = Memory(out)
        self._referrers: defaultdict[Buffer, list[int]] = defaultdict(list)  # slots
        self._built: dict[Template | Call, int] = {}
        self._checked: ChainMap[Any, bool] = out.scoped()

    def encode(self, steps: Sequence[NativeStep], result: Template | None, sizes: Sizes) -> None:
        wanted = [part for part in parts_of(result) if isinstance(part, Output)]
        separate = [self.outputs[part.index] for part in wanted if not part.scalar]
        for step in steps:
            if isinstance(step, CallStep) and step.lends:
                separate += views_in(step.call, boxed=False)
            separate += [view for view in step.used if sizes.is_data_dependent(view.buffer.bytes)]
        last = [self.outputs[part.index] for part in wanted]
        last += [view for step in steps if isinstance(step, UndoStep) for view in step.used]
        self.memory.plan([*(step.used for step in steps), last], dict.fromkeys(separate))
        for step in steps:  # an overflow drops the run, so it must come before any write
            if (
                isinstance(step, SizeStep)
                and symbols_in(step.dim)
                and not sizes.is_data_dependent(step.dim)
            ):
                self.out.number(step.dim)
        if any(isinstance(part, Commit) for part in parts_of(result)):
            self.out.emit(Opcode.PATCH, Header.IS_ATOMIC, self.out.number(1))
        dying = _last_uses(steps, last, sizes)
        for place, step in enumerate(steps):
            first = self.out.object_count
            self._step(step)
            self._release(dying.get(place, ()), step, range(first, self.out.object_count))
        if result is None:
            self.out.emit(Opcode.RUN_PLAIN)
        elif isinstance(result, HandOver):
            functions = map(self.out.address, (result.usual, result.occasional))
            self.out.emit(Opcode.HAND_OVER, *functions, result.is_fallback)
        else:
            self.out.emit(Opcode.RETURN, self._build(result))

    def _release(self, dying: Sequence[Buffer], step: NativeStep, made: range) -> None:
        """Free each large array that is done with, and the tuples and results that refer to it."""
        if isinstance(step, CallStep):
            for view in (*step.used, *(view for _, view in step.results)):
                self._referrers[view.buffer] += made
        slots = {
            x for buffer in dying for x in (*self._referrers[buffer], *self.memory.release(buffer))
        }
        if slots := (slots - self.memory.slots_apart_from(dying)) if slots else slots:
            self.out.emit(Opcode.RELEASE, *sorted(slots))

    def _step(self, step: NativeStep, is_undo: bool = False) -> None:
        out, at = self.out, self.memory.at
        match step:
            case LaunchStep(op, function, views, total, parts, mode, call, note, watch, owner):
                out.address(owner)
                places = [word for view in views for word in at(view)]
                if op is Opcode.KERNEL and mode is Mode.HOLD_GIL and parts == 1 and not watch:
                    mode = Mode.DIRECT
                words = (function, total, parts, mode, watch, len(views), *places)
                note += f", in {parts} parts" if mode is Mode.THREADS else ""
                out.emit(op, *words, *[0] * len(views), *call, note=note, is_undo=is_undo)
            case CallStep():
                self._call(step.call, step, is_undo)
                for part, view in step.results:
                    taking = CallStep(part, "", can_fail=step.is_checked)
                    self._adopt(self._call(part, taking), view, step)
            case UndoStep(CallStep(call=Call(function=generators.Lease, arguments=(found,)))) if (
                self._hold(found.guard)
            ):
                pass
            case UndoStep(save, restore):
                self._step(save)
                self._step(restore, is_undo=True)
            case GuardStep((view,), expect, note):
                out.emit(Opcode.CHECK_TRUTH, *at(view), expect, note=note)
            case CheckStep(dim) if dim not in self._checked:
                self._checked[dim] = True
                out.emit(
                    Opcode.CHECK_NUMBER, out.number(dim), Relation.NOT_NEGATIVE, note=f"{dim} >= 0"
                )
            case SizeStep((view,), dim):
                out.emit(Opcode.PUT, *at(view), dim)
            case DefineStep((view,), name, sign):
                out.emit(Opcode.DEFINE, out.new_symbol(name), *at(view), sign, note=name)
            case ControlStep():
                self._control(step)

    def _hold(self, guard: int) -> bool:
        """Lease a generator with no Python, if that can be done."""
        out, generator, slot = self.out, self.objects[guard], self.guards[guard]
        if guard in self._held or (words := generators.state_words(generator)) is None:
            return guard in self._held
        self._held.add(guard)
        bits = out.make(Opcode.ATTRIBUTE, slot, out.address("_bit_generator"))
        lock = out.make(Opcode.ATTRIBUTE, bits, out.address("lock"))
        kind, patience = type(generator._bit_generator.lock), generators.PATIENCE_SECONDS
        options = out.constant(True), out.constant(patience)
        is_held = out.make(Opcode.APPLY, out.address(kind.acquire), lock, *options, note="acquire")
        out.emit(Opcode.CHECK_IS, is_held, out.address(True))
        parts = [
            x
            for at, part in zip((bits, slot), words, strict=True)
            for x in (at, part.start, len(part))
        ]
        room = [0] * sum(map(len, words))
        out.emit(Opcode.HOLD, 0, lock, out.address(kind.release), *parts, *room)
        return True

    def _control(self, step: ControlStep) -> None:
        out = self.out
        if step.op == "enter":
            for view in step.views:
                self.memory.at(view)
            out.open_scope()
        elif step.op == "jump":
            out.jump(Opcode.JUMP, step.to)
        elif step.op == "jump_unless":
            out.jump(Opcode.JUMP_UNLESS, step.to, *self.memory.at(step.views[0]))
        else:
            out.close_scope()
            out.label(step.label)
            if step.op != "leave":
                out.open_scope()

    def _call(self, call: Call, step: CallStep, is_undo: bool = False) -> int:
        out = self.out
        if call not in self._built:
            arguments, setting = self._argument(call.arguments, step), 0
            if step.watch is not None:
                with errstate.raising(step.watch):
                    setting = out.address(abi.errstate_setting())
            operands = (out.address(call.function), arguments, step.may_fail, setting)
            self._built[call] = out.make(Opcode.CALL, *operands, note=step.note, is_undo=is_undo)
            if isinstance(call, TypedCall):
                out.emit(Opcode.CHECK_TYPE, self._built[call], out.address(call.kind))
                if call.length is not None:
                    out.emit(Opcode.CHECK_LENGTH, self._built[call], call.length)
        return self._built[call]

    def _argument(self, item: Any, step: CallStep) -> int:
        if isinstance(item, View):
            return self.memory.array(item)
        if isinstance(item, Call):
            return self._call(item, step)
        if isinstance(item, Boxed):
            return self._number(item.view) if item.is_python else self._box(item.view)
        if isinstance(item, Found):
            return self.guards[item.guard]
        if type(item) is tuple and not all(type(part) is int for part in item):
            return self.out.make(Opcode.TUPLE, *[self._argument(part, step) for part in item])
        return self.out.constant(item)

    def _adopt(self, slot: int, view: View, step: CallStep) -> None:
        out, binds = self.out, step.binds
        for axis, dim in enumerate(view.shape):
            if isinstance(dim, SymbolicDim) and dim.name in binds and dim.name not in out.symbols:
                out.emit(Opcode.READ_SIZE, out.new_symbol(str(dim)), slot, axis, note=str(dim))
        flags = abi.C_CONTIGUOUS | abi.WRITEABLE * step.is_checked
        data, kind = (
            out.new_number(),
            (out.address(view.dtype), flags, len(view.shape), *view.shape),
        )
        out.emit(Opcode.ADOPT, data, slot, *kind, note=f"{view.dtype} {view.shape}")
        self.memory.add_array(view, slot, data)

    def _box(self, view: View) -> int:
        out, at, dtype = self.out, self.memory.at(view), view.dtype
        is_word = dtype.kind in "fiu" and dtype.itemsize == abi.WORD_BYTES
        if is_word and dtype.type.__basicsize__ == (abi.SCALAR_VALUE + 1) * abi.WORD_BYTES:
            return out.make(Opcode.BOX_WORD, *at, out.address(dtype.type))
        return out.make(Opcode.BOX, *at, out.address(dtype))

    def _number(self, view: View) -> int:
        out = self.out
        if view.dtype == "float64":
            return out.make(Opcode.BOX_WORD, *self.memory.at(view), out.address(float))
        if view.dtype == "int64":
            return out.make(Opcode.BOX_INT, *self.memory.at(view))
        return out.make(Opcode.APPLY, out.address(view.dtype.type.item), self._box(view))

    def _is_word(self, kind: object, index: int) -> bool:
        """Whether an output has the very bits of this Python number."""
        dtype = self.outputs[index].dtype
        return (kind is float and dtype == "float64") or (kind is int and dtype == "int64")

    def _build(self, part: Template) -> int:
        if part in self._built:
            return self._built[part]
        out = self.out
        match part:
            case Output(index, scalar) if scalar:
                slot = self._box(self.outputs[index])
            case Output(index):
                slot = self.memory.array(self.outputs[index])
            case Found(guard):
                slot = self.guards[guard]
            case Fixed(value):
                slot = out.constant(value)
            case Pack(items):
                slot = out.make(Opcode.TUPLE, *[self._build(item) for item in items])
            case Commit(result, effects, checks):
                slot = self._build(result)
                parts = [item for effect in effects for item in effect.arguments.items]
                for item in sorted(
                    parts, key=lambda x: isinstance(x, Apply) and x.function is rebased
                ):
                    self._build(item)
                for pair in checks:
                    out.emit(Opcode.CHECK_SAME_ITEMS, *map(self._build, pair))
                out.emit(Opcode.PATCH, Header.IS_ATOMIC, out.number(0), note="commit")
                for effect in effects:
                    self._build(effect)
            case Apply(function, arguments, True):
                packed = self._build(arguments)
                slot = out.make(Opcode.CALL, out.address(function), packed, True, 0, note="text")
            case Apply(function, Pack(items)) if function is rebased:
                slot = out.make(Opcode.REBASE, *map(self._build, items))
            case Apply(function, Pack((Output(index, True),))) if self._is_word(function, index):
                slot = self._number(self.outputs[index])
            case Apply(function, Pack(items)) if len(items) <= MAX_APPLIED:
                given, note = map(self._build, items), getattr(function, "__name__", "")
                slot = out.make(Opcode.APPLY, out.address(function), *given, note=note)
            case Apply(function, arguments):
                packed, note = self._build(arguments), getattr(function, "__name__", "")
                slot = out.make(Opcode.CALL, out.address(function), packed, False, 0, note=note)
        self._built[part] = slot
        return slot
