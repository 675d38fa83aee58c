"""Lowers a graph to bytecode: liveness, free flags and register allocation."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from jitinterp_ir import Graph, Stage, Value

from .. import settings
from ..kernels.expressions import fusable
from ..passes import optimise
from .instructions import Bytecode, Instruction, Operands, Register, StageCode
from .jumps import flatten
from .lists import ListPool


def compile_graph(
    graph: Graph, *, fuse: bool, keep_all: bool = False, is_final: bool = True
) -> Bytecode:
    """Run the passes on a verified graph, and lower it."""
    bytecode = lower(
        optimise(graph, fusable if fuse else None, keep_all=keep_all, is_final=is_final)
    )
    settings.debug("bytecode", graph.name, bytecode.disassemble)
    return bytecode


def lower(graph: Graph) -> Bytecode:
    flat = tuple(replace(stage, nodes=tuple(flatten(stage.nodes))) for stage in graph.stages)
    state = _Allocator(Graph(graph.name, flat))
    stages = tuple(map(state.lower_stage, flat))
    state.registers.freeze()
    state.free_flags.freeze()
    return Bytecode(graph, stages, state.constants, state.count, state.registers, state.free_flags)


class _Allocator:
    def __init__(self, graph: Graph) -> None:
        self.registers: ListPool[Register] = ListPool("registers")
        self.free_flags: ListPool[bool] = ListPool("free flags")
        self.uses_left = Counter(value for node in graph.nodes for value in node.inputs)
        self.uses_left.update(graph.outputs)
        nodes = [node for node in graph.nodes if node.op == "constant"]
        self.fixed = {node.outputs[0]: Register(r) for r, node in enumerate(nodes)}
        self.constants = {Register(r): node.attrs["value"] for r, node in enumerate(nodes)}
        self.count = len(nodes)
        self.live: dict[Value, Register] = {}
        self.vacant: list[Register] = []

    def lower_stage(self, stage: Stage) -> StageCode:
        inputs = self.define(stage.inputs)
        instructions = []
        for node in stage.nodes:
            if node.op != "constant":
                # Inputs are read and freed first, so an output may take an input's register.
                operands = self.use(node.inputs)
                instructions.append(Instruction(node, operands, self.define(node.outputs)))
        outputs = self.use(stage.outputs)
        kept = {register: value for value, register in self.live.items()}
        return StageCode(stage.inputs, inputs, tuple(instructions), outputs, kept)

    def define(self, values: Sequence[Value]) -> Operands:
        for value in values:
            if value in self.live:  # a `move` assigns to the results of its branch or loop
                continue
            if not self.vacant:
                self.vacant.append(Register(self.count))
                self.count += 1
            self.live[value] = heapq.heappop(self.vacant)
        registers = self.registers.new(self.live[value] for value in values)
        return Operands(registers, self.free_flags.new(map(self.free_if_dead, values)))

    def use(self, values: Sequence[Value]) -> Operands:
        registers = self.registers.new(
            self.fixed[v] if v in self.fixed else self.live[v] for v in values
        )
        flags = self.free_flags.new()
        for value in values:
            self.uses_left[value] -= 1
            flags = self.free_flags.append(flags, self.free_if_dead(value))
        return Operands(registers, flags)

    def free_if_dead(self, value: Value) -> bool:
        dead = not self.uses_left[value] and value not in self.fixed
        if dead:
            heapq.heappush(self.vacant, self.live.pop(value))
        return dead
