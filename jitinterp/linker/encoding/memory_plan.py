"""Gives each buffer its memory, and each view its address and, if needed, an array object."""

from collections import ChainMap
from collections.abc import Collection, Sequence

from jitinterp_ir import Dim
from jitinterp_ir.dims import product, symbols_in

from ...vm.opcodes import Opcode
from ..layout import Buffer, View
from .arena import plan_arena
from .assembler import Assembler


class Memory:
    """A temporary is in the arena, unless it is one of the `separate`: each is then an array."""

    def __init__(self, out: Assembler) -> None:
        self.out = out
        self.arena_bytes: Dim = 0
        self._separate: dict[Buffer, list[View]] = {}
        # What a branch or a loop's body has made is not there after it, hence the scopes.
        self._owners: ChainMap[Buffer, int] = out.scoped()  # the slot of the object that holds it
        self._starts: ChainMap[Buffer, tuple[int, Dim]] = out.scoped()
        self._arrays: ChainMap[View, int] = out.scoped()

    def add_array(self, view: View, slot: int, data: int) -> None:
        """`view` is all of its buffer, and the array in `slot`."""
        self._owners[view.buffer] = self._arrays[view] = slot
        self._starts[view.buffer] = (data, 0)

    def plan(self, uses: Sequence[Sequence[View]], separate: Collection[View]) -> None:
        for view in separate:
            self._separate.setdefault(view.buffer, []).append(view)

        def in_arena(buffer: Buffer) -> bool:
            return buffer.is_temporary and buffer not in self._separate

        plan = plan_arena([dict.fromkeys(filter(in_arena, (v.buffer for v in u))) for u in uses])
        self.arena_bytes = plan.bytes
        if plan.offsets:
            data = self.out.new_number()
            owner = self.out.make(Opcode.LEASE, data, plan.bytes, note=f"{plan.bytes} bytes")
            self._owners.update(dict.fromkeys(plan.offsets, owner))
            self._starts.update({buffer: (data, offset) for buffer, offset in plan.offsets.items()})

    def at(self, view: View) -> tuple[int, Dim]:
        """A view's address. A separate buffer is allocated when it is first needed."""
        buffer = view.buffer
        if buffer.constant is not None:
            self.out.address(buffer.constant)
            return self.out.number(0), buffer.constant.ctypes.data + view.offset
        if buffer not in self._starts:
            self._allocate(buffer)
        slot, start = self._starts[buffer]
        return slot, start + view.offset

    def array(self, view: View) -> int:
        out, at = self.out, self.at(view)
        if view not in self._arrays:
            if view.buffer not in self._owners:
                self._owners[view.buffer] = out.constant(view.buffer.constant)
            kind = (out.address(view.dtype), view.writeable)
            layout = (len(view.shape), *view.shape, *view.strides)
            self._arrays[view] = out.make(
                Opcode.VIEW, self._owners[view.buffer], *at, *kind, *layout
            )
        return self._arrays[view]

    def release(self, buffer: Buffer) -> list[int]:
        """The slots that keep a buffer alive, which no later instruction may need."""
        if buffer not in self._owners or not (buffer in self._separate or buffer.is_given):
            return []
        views = [slot for view, slot in self._arrays.items() if view.buffer is buffer]
        return [*views, self._owners[buffer]]

    def slots_apart_from(self, buffers: Collection[Buffer]) -> set[int]:
        owners = {slot for buffer, slot in self._owners.items() if buffer not in buffers}
        return owners | {slot for view, slot in self._arrays.items() if view.buffer not in buffers}

    def _allocate(self, buffer: Buffer) -> None:
        """If a wanted view is all of the buffer, the allocation is that very array."""
        views = self._separate[buffer]
        dtype, count = views[0].dtype, buffer.bytes // views[0].dtype.itemsize
        known = (v for v in views if symbols_in(v.shape + v.strides) <= self.out.symbols.keys())
        view = next(filter(_fills, known), None) or View(buffer, dtype, (count,), (dtype.itemsize,))
        data, note = self.out.new_number(), f"{view.dtype} {view.shape}"
        layout = (view.is_c_contiguous, len(view.shape), *view.shape, *view.strides)
        slot = self.out.make(
            Opcode.NEW_ARRAY, data, self.out.address(view.dtype), *layout, note=note
        )
        self.add_array(view, slot, data)


def _fills(view: View) -> bool:
    """Views never step outside a buffer, so a plain one that is as large covers it."""
    pairs = zip(view.shape, view.strides, strict=True)
    plain = view.writeable and view.offset == 0 and all(dim == 1 or s != 0 for dim, s in pairs)
    return plain and product(view.shape) * view.dtype.itemsize == view.buffer.bytes
