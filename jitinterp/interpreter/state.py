"""`InterpreterState`: how far a run of a `Code` has come."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from jitinterp_ir import Array

from ..errors import RunError
from .code import Code


class InterpreterState:
    """The live registers of a Code, and the stage that runs next.

    No instruction writes to a register's array, so clones can share them. A stage that raises
    leaves the state as it was.
    """

    __slots__ = ("_code", "_registers", "_sizes", "_stage")

    def __init__(self, code: Code) -> None:
        if not isinstance(code, Code):
            raise TypeError(f"InterpreterState takes a Code, not a {type(code).__name__}")
        self._code = code
        self._stage = 0
        self._registers: tuple[Any, ...] = ()
        self._sizes: dict[str, int] = {}

    @property
    def stage(self) -> int:
        """The number of the stage that runs next."""
        return self._stage

    def run_stage(self, *inputs: Any) -> list[Array]:
        """Run the next stage, and return its outputs."""
        stages = self._code._stages
        if self._stage == len(stages):
            raise RunError(
                f"all {len(stages)} stages have run: make a new InterpreterState, "
                "or clone one before the stage that you want to repeat"
            )
        stage, sizes = stages[self._stage], dict(self._sizes)
        outputs, self._registers = stage.advance(self._registers, inputs, sizes)
        self._sizes = sizes
        self._stage += 1
        return outputs

    def clone(self) -> InterpreterState:
        """An independent state at the same point. It copies no array data."""
        twin = InterpreterState(self._code)
        twin._stage, twin._registers, twin._sizes = self._stage, self._registers, self._sizes
        return twin


def resume(code: Code, registers: Sequence[Array], sizes: Mapping[str, int]) -> InterpreterState:
    """The state after a first stage that a jitted function has run."""
    state = InterpreterState(code)
    state._stage, state._registers, state._sizes = 1, tuple(registers), dict(sizes)
    return state
