"""How much a trace may unroll."""

import operator
from dataclasses import dataclass
from typing import Any

from ..stops import Unsupported

MAX_OPS = 50_000
MAX_INSTRUCTIONS = 1_000_000
MAX_DECISIONS = 1000
MAX_NESTING = 64  # of subgraphs, which every pass walks by recursion
SAMPLE_PASSES = 100  # of a `for` loop, after which its whole cost is foreseen

_REMEDY = "Use jitinterp.scan or while_loop, jit the body of the loop, or work on whole arrays"


class TooLong(Unsupported):
    @classmethod
    def of_a_loop(cls) -> "TooLong":
        return cls("it has a loop that is too long to unroll", _REMEDY)


@dataclass
class LoopStart:
    """What had been spent when a `for` loop began."""

    iterator: Any
    ops: int
    instructions: int
    decisions: int
    passes: int = 0


class Budget:
    def __init__(self) -> None:
        self._ops = self._instructions = self._decisions = 0
        self.max_ops = MAX_OPS
        self.may_split = False
        self.regions = 0  # the loops and branches that have become nodes, outside any other
        self.is_thrifty = False  # falling back is allowed, and better than a trace of many guards

    @property
    def spent(self) -> int:
        """In ops, which take about as long as ten instructions."""
        return self._ops + self._instructions // 10

    @property
    def branches(self) -> int:
        return self._decisions + self.regions

    def spend_op(self, *, is_decision: bool) -> None:
        self._ops += 1
        self._decisions += is_decision
        if self.is_thrifty and self._decisions > MAX_DECISIONS:
            raise TooLong(f"it branches on values more than {MAX_DECISIONS} times", _REMEDY)
        if self._ops > self.max_ops:
            raise TooLong(f"it unrolls to more than {self.max_ops:,} array operations", _REMEDY)

    def spend_instruction(self) -> None:
        self._instructions += 1
        if self._instructions > MAX_INSTRUCTIONS:
            raise TooLong(f"it runs more than {MAX_INSTRUCTIONS:,} Python instructions", _REMEDY)

    def begin_pass(self, loops: dict[int, LoopStart], position: int, iterator: Any) -> None:
        """Stop early in a loop that will not fit. One that branches on values may yet `break`."""
        loop = loops.get(position)
        if loop is None or loop.iterator is not iterator:
            loops[position] = LoopStart(iterator, self._ops, self._instructions, self._decisions)
            return
        loop.passes += 1
        if loop.passes != SAMPLE_PASSES or self._decisions - loop.decisions >= SAMPLE_PASSES:
            return
        passes = loop.passes + operator.length_hint(iterator)
        scale = passes / loop.passes
        if (self._ops - loop.ops) * scale > self.max_ops or (
            self._instructions - loop.instructions
        ) * scale > MAX_INSTRUCTIONS:
            raise TooLong.of_a_loop()
