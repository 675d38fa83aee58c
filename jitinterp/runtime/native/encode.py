"""Encodes the body of a program: its memory, its steps, and the building of its result."""

from collections.abc import Mapping, Sequence

from jitinterp_ir import Dim
from jitinterp_ir.dims import product

from ...calls.binding import Apply, Fixed, Found, Output, Pack, Template, parts_of
from .arena import plan_arena
from .assembler import Assembler
from .layout import Buffer, View
from .opcodes import Mode, Op
from .steps import CallbackStep, GuardStep, LaunchStep, SizeStep, Step


class BodyEncoder:
    """Results that are arrays get memory of their own. Every other temporary is in the arena."""

    def __init__(self, out: Assembler, rows: Mapping[int, int], outputs: Sequence[View]) -> None:
        self.out, self.rows, self.outputs = out, rows, outputs
        self.arena_bytes: Dim = 0
        self._owners: dict[Buffer, int] = {}  # the slot of the object that holds each buffer
        self._starts: dict[Buffer, tuple[int, Dim]] = {}
        self._built: dict[Template | View, int] = {}
        self._results: dict[Buffer, list[View]] = {}

    def add_input(self, view: View, slot: int, data: int) -> None:
        self._owners[view.buffer] = self._built[view] = slot
        self._starts[view.buffer] = (data, 0)

    def encode(self, steps: Sequence[Step], result: Template | None) -> None:
        wanted = [part for part in parts_of(result) if isinstance(part, Output)]
        for view in dict.fromkeys(self.outputs[part.index] for part in wanted if not part.scalar):
            self._results.setdefault(view.buffer, []).append(view)
        uses = [step.views for step in steps] + [tuple(self.outputs[p.index] for p in wanted)]
        self._lease_arena(uses)
        for step in steps:
            self._step(step)
        if result is None:
            self.out.emit(Op.RUN_PLAIN)
        else:
            self.out.emit(Op.RETURN, self._build(result))

    def _lease_arena(self, uses: Sequence[Sequence[View]]) -> None:
        def in_arena(buffer: Buffer) -> bool:
            return buffer.is_temporary and buffer not in self._results

        plan = plan_arena([dict.fromkeys(filter(in_arena, (v.buffer for v in u))) for u in uses])
        self.arena_bytes = plan.bytes
        if plan.offsets:
            data = self.out.new_number()
            owner = self.out.make(Op.LEASE, data, plan.bytes, note=f"{plan.bytes} bytes")
            self._owners |= dict.fromkeys(plan.offsets, owner)
            self._starts |= {buffer: (data, offset) for buffer, offset in plan.offsets.items()}

    def _at(self, view: View) -> tuple[int, Dim]:
        """A view's address. A result is allocated when it is first needed."""
        buffer = view.buffer
        if buffer not in self._starts and buffer.constant is not None:
            self.out.address(buffer.constant)
            self._starts[buffer] = (self.out.number(0), buffer.constant.ctypes.data)
        elif buffer not in self._starts:
            self._allocate(buffer)
        slot, start = self._starts[buffer]
        return slot, start + view.offset

    def _allocate(self, buffer: Buffer) -> None:
        """If a result is all of the buffer, the allocation is that very array."""
        views = self._results[buffer]
        whole = next((view for view in views if _fills(view)), None)
        dtype, count = views[0].dtype, buffer.bytes // views[0].dtype.itemsize
        view = whole or View(buffer, dtype, (count,), (dtype.itemsize,))
        data, note = self.out.new_number(), f"{dtype} {view.shape}"
        layout = (view.is_c_contiguous, len(view.shape), *view.shape, *view.strides)
        slot = self.out.make(Op.NEW_ARRAY, data, self.out.address(dtype), *layout, note=note)
        self._owners[buffer] = self._built[view] = slot
        self._starts[buffer] = (data, 0)

    def _array(self, view: View) -> int:
        at = self._at(view)
        if view not in self._built:
            if view.buffer not in self._owners:
                constant = self.out.address(view.buffer.constant)
                self._owners[view.buffer] = self.out.make(Op.OBJECT, constant)
            kind = (self.out.address(view.dtype), view.writeable)
            layout = (len(view.shape), *view.shape, *view.strides)
            self._built[view] = self.out.make(
                Op.VIEW, self._owners[view.buffer], *at, *kind, *layout
            )
        return self._built[view]

    def _step(self, step: Step) -> None:
        out = self.out
        match step:
            case LaunchStep(op, function, views, total, parts, mode, call, note, watch, owner):
                out.address(owner)
                places = [word for view in views for word in self._at(view)]
                header = (function, total, parts, mode, watch, len(views))
                note += f", in {parts} parts" if mode is Mode.THREADS else ""
                out.emit(op, *header, *places, *[0] * len(views), *call, note=note)
            case CallbackStep(function, views, note):
                arguments = out.make(Op.TUPLE, *[self._array(view) for view in views])
                out.make(Op.CALL, out.address(function), arguments, True, note=f"Python: {note}")
            case GuardStep((view,), expect, note):
                out.emit(Op.CHECK_TRUTH, *self._at(view), expect, note=note)
            case SizeStep((view,), dim):
                out.emit(Op.PUT, *self._at(view), dim)

    def _build(self, part: Template) -> int:
        if part in self._built:
            return self._built[part]
        out = self.out
        match part:
            case Output(index, scalar) if scalar:
                view = self.outputs[index]
                slot = out.make(Op.BOX, *self._at(view), out.address(view.dtype))
            case Output(index):
                slot = self._array(self.outputs[index])
            case Found(row):
                slot = self.rows[row]
            case Fixed(value):
                slot = out.make(Op.OBJECT, out.address(value))
            case Pack(items):
                slot = out.make(Op.TUPLE, *[self._build(item) for item in items])
            case Apply(function, arguments):
                packed, note = self._build(arguments), getattr(function, "__name__", "")
                slot = out.make(Op.CALL, out.address(function), packed, False, note=note)
        self._built[part] = slot
        return slot


def _fills(view: View) -> bool:
    """Views never step outside a buffer, so a plain one that is as large covers it."""
    pairs = zip(view.shape, view.strides, strict=True)
    plain = view.writeable and view.offset == 0 and all(dim == 1 or s != 0 for dim, s in pairs)
    return plain and product(view.shape) * view.dtype.itemsize == view.buffer.bytes
