"""Plans the arena: temporaries whose lives do not overlap share memory."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jitinterp_ir import Dim

from ...vm.opcodes import ARENA_ALIGNMENT
from ..layout import Buffer

WIDEST_ITEM = 16


class ArenaPlan(NamedTuple):
    offsets: dict[Buffer, Dim]
    bytes: Dim


def plan_arena(uses: Sequence[Collection[Buffer]]) -> ArenaPlan:
    """`uses` has the buffers of each step. A buffer lives from its first step through its last."""
    last = {buffer: step for step, buffers in enumerate(uses) for buffer in buffers}
    fixed = _FirstFit()
    # A buffer of symbolic size takes a slot, which only another of the same size can reuse.
    slot_sizes: list[Dim] = []
    vacant: dict[Dim, list[int]] = defaultdict(list)
    places: dict[Buffer, int] = {}
    for step, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer in places:
                continue
            if isinstance(buffer.bytes, int):
                places[buffer] = fixed.take(_round_up(buffer.bytes))
            elif vacant[buffer.bytes]:
                places[buffer] = vacant[buffer.bytes].pop()
            else:
                places[buffer] = len(slot_sizes)
                slot_sizes.append(buffer.bytes)
        for buffer in buffers:
            if last[buffer] == step and isinstance(buffer.bytes, int):
                fixed.release(places[buffer], _round_up(buffer.bytes))
            elif last[buffer] == step:
                vacant[buffer.bytes].append(places[buffer])
    starts: list[Dim] = [fixed.end]
    for size in slot_sizes:
        starts.append(starts[-1] + (size + WIDEST_ITEM - 1) // WIDEST_ITEM * WIDEST_ITEM)
    offsets = {b: at if isinstance(b.bytes, int) else starts[at] for b, at in places.items()}
    return ArenaPlan(offsets, starts[-1])


def _round_up(size: int) -> int:
    return max(-(-size // ARENA_ALIGNMENT), 1) * ARENA_ALIGNMENT


class _FirstFit:
    def __init__(self) -> None:
        self.end = 0
        self.gaps: dict[int, int] = {}  # from start to stop; no two touch
        self.gap_starts: dict[int, int] = {}  # from stop to start

    def take(self, size: int) -> int:
        fitting = (start for start, stop in self.gaps.items() if stop - start >= size)
        start = next(fitting, self.gap_starts.get(self.end, self.end))
        stop = self._remove(start) if start in self.gaps else start
        if stop > start + size:
            self._add(start + size, stop)
        self.end = max(self.end, start + size)
        return start

    def release(self, start: int, size: int) -> None:
        stop = self._remove(start + size) if start + size in self.gaps else start + size
        if start in self.gap_starts:
            start = self.gap_starts[start]
            self._remove(start)
        self._add(start, stop)

    def _add(self, start: int, stop: int) -> None:
        self.gaps[start], self.gap_starts[stop] = stop, start

    def _remove(self, start: int) -> int:
        stop = self.gaps.pop(start)
        del self.gap_starts[stop]
        return stop
