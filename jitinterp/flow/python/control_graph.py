"""What can be known of a function's control flow without running it: its loops, and liveness.

A *rank* says where a frame will go on, and orders those places so that control only moves forwards.
Each instruction has one. So has the start of a loop's next pass, which comes just after the loop's
last instruction, and so has the function's return. Last come the places at which a trace hands the
frame back to CPython.
"""

from collections.abc import Iterator
from functools import lru_cache
from types import CodeType

from ...tracing.python.decoding import Decoded, decode

_READS = ("load", "take", "delete", "make_cell", "load_cell", "store_cell")
_WRITES = ("store", "take", "delete")


class ControlGraph:
    def __init__(self, decoded: Decoded) -> None:
        self.instructions, self._positions = decoded.instructions, decoded.positions
        self._scale = len(self.instructions) + 1
        self.returned = self._scale**2  # the rank of a return
        self.normal = self._reached_without_errors()
        self.ends = self._loop_ends()  # by the position of its header, each loop's last position
        self._headers = {self.next_pass(header): header for header in self.ends}
        # `super()` reads the first argument.
        self._live = self._liveness(always=int("__class__" in decoded.local_names))

    def successors(self, position: int) -> list[int]:
        name, argument = self.instructions[position][:2]
        if name in ("return", "raise") or position + 1 == len(self.instructions):
            return [self._positions[argument]] if name == "jump" else []
        if name == "jump":
            return [self._positions[argument]]
        if name in ("jump_if", "next", "delegate"):
            return [
                position + 1,
                self._positions[argument[1] if name == "jump_if" else argument.end],
            ]
        return [position + 1]

    def rank(self, position: int, *, after: int = -1) -> int:
        """Of going on at `position`, by a jump from the position `after`."""
        is_back = position <= after and position in self.ends
        return self.next_pass(position) if is_back else position * self._scale

    def next_pass(self, header: int) -> int:
        """Of two loops that end together, the inner one has the later header and the lower rank."""
        return self.ends[header] * self._scale + len(self.instructions) - header

    def handing_back(self, position: int) -> int:
        return self.returned + 2 + position

    def is_over(self, rank: int) -> bool:
        """Whether the function has returned, or has yielded."""
        return 0 <= rank - self.returned < 2

    def position(self, rank: int) -> int:
        if rank >= self.handing_back(0):
            return rank - self.handing_back(0)
        return self._headers.get(rank, rank // self._scale)

    def live(self, position: int) -> int:
        """A bit for each local that may be read from here on, before it is assigned."""
        return self._live[position] if position < len(self._live) else 0

    def names_in(self, header: int, name: str) -> Iterator[object]:
        """The argument of each instruction of this name in a loop."""
        body = self.instructions[header : self.ends[header] + 1]
        return (instruction.argument for instruction in body if instruction.name == name)

    def way_out(self, position: int, header: int) -> str | None:
        """How code with no further branch leaves the loop from here, if it does."""
        while header < position <= self.ends[header]:
            name, following = self.instructions[position].name, self.successors(position)
            if len(following) != 1:
                return None if following else name
            if following[0] <= position and following[0] >= header:
                return None
            position = following[0]
        return None if position == header else "break"

    def _reached_without_errors(self) -> set[int]:
        reached, pending = {0}, [0]
        while pending:
            new = set(self.successors(pending.pop())) - reached
            reached |= new
            pending += new
        return reached

    def _loop_ends(self) -> dict[int, int]:
        ends: dict[int, int] = {}
        for position in sorted(self.normal):
            ends |= {to: position for to in self.successors(position) if to <= position}
        # `continue` in a `while` may jump to a test before the header. That loop holds the other.
        for header in sorted(ends, reverse=True):
            ends[header] = max(
                end for inner, end in ends.items() if header <= inner <= ends[header]
            )
        return ends

    def _liveness(self, always: int) -> list[int]:
        live, has_changed = [always] * len(self.instructions), True
        while has_changed:
            has_changed = False
            for position in reversed(range(len(live))):
                name, argument, _, handler = self.instructions[position]
                mask = always
                for following in self.successors(position):
                    mask |= live[following]
                mask = mask & ~(1 << argument) if name in _WRITES else mask
                mask |= always | (1 << argument if name in _READS else 0)
                mask |= live[self._positions[handler.target]] if handler else 0
                has_changed |= mask != live[position]
                live[position] = mask
        return live


@lru_cache(maxsize=1024)
def control_graph(code: CodeType, identity: int) -> ControlGraph:
    return ControlGraph(decode(code))
