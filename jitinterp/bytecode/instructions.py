"""Register bytecode: a graph whose values have been given registers and lifetimes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, NewType

from jitinterp_ir import Array, Graph, Node, Value
from jitinterp_ir.printer import attr_text

from .lists import ListHandle, ListPool

Register = NewType("Register", int)


class Operands(NamedTuple):
    """Registers, each with a flag that frees it once the instruction has run.

    The flag is on a value's last use, and on the last mention there if there are two, as in
    `x * x`. On a definition it marks a value that nobody reads.
    """

    registers: ListHandle[Register]
    free: ListHandle[bool]


class Instruction(NamedTuple):
    node: Node  # the op, its attributes and types, and its source line
    inputs: Operands
    outputs: Operands


class StageCode(NamedTuple):
    parameters: tuple[Value, ...]
    inputs: Operands
    instructions: tuple[Instruction, ...]
    outputs: Operands
    kept: Mapping[Register, Value]  # the registers that later stages still need

    @property
    def stored(self) -> list[str]:
        """The names of the inputs that the stage writes to."""
        return [item.node.attrs["input"] for item in self.instructions if item.node.op == "store"]


@dataclass(frozen=True, eq=False)
class Bytecode:
    graph: Graph
    stages: tuple[StageCode, ...]
    constants: Mapping[Register, Array]  # in place from the start, and never freed
    register_count: int
    registers: ListPool[Register]
    free_flags: ListPool[bool]

    def freed(self, operands: Operands) -> tuple[Register, ...]:
        return tuple(register for register, free in self.pairs(operands) if free)

    def pairs(self, operands: Operands) -> Iterator[tuple[Register, bool]]:
        return zip(self.registers[operands.registers], self.free_flags[operands.free], strict=True)

    def disassemble(self) -> str:
        """One line for each instruction. A `!` is a free flag."""
        lines = [f"code {self.graph.name}: {self.register_count} registers"]
        lines += [f"  r{r} = {attr_text(a, brief=True)}" for r, a in self.constants.items()]
        for number, stage in enumerate(self.stages):
            lines.append(f"stage {number}({self._text(stage.inputs)})")
            targets = {item.node.attrs.get("to") for item in stage.instructions}
            for position, (node, inputs, outputs) in enumerate(stage.instructions):
                if position in targets:
                    lines.append(f"{position}:")
                results = f"{self._text(outputs)} = " if node.outputs else ""
                lines.append(f"  {results}{_op_text(node)} {self._text(inputs)}".rstrip())
            lines.append(f"  return {self._text(stage.outputs)}".rstrip())
        return "\n".join(lines)

    def _text(self, operands: Operands) -> str:
        return ", ".join(f"r{register}{'!' * free}" for register, free in self.pairs(operands))


def _op_text(node: Node) -> str:
    if node.op == "fused":
        return f"fused[{' '.join(inner.op for inner in node.attrs['body'].nodes)}]"
    if node.op == "while":
        return "while[one kernel]"
    details = ", ".join(f"{key}={attr_text(item)}" for key, item in node.attrs.items())
    return f"{node.op}[{details}]" if details else node.op
