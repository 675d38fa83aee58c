"""Walks a stage's bytecode with views in the registers, and lists the steps that do its work.

Both branches of a `cond` are walked, and a loop's body once. Their results have fixed buffers.
"""

from collections.abc import Sequence

from jitinterp_ir import Node

from ..bytecode.instructions import Bytecode, Register
from ..bytecode.jumps import CONTROL
from ..ops import OPS, Kind
from . import layout, placement
from . import python_calls as python_calls
from . import routines as routines
from . import transforms as transforms
from .forms import schedule_node
from .layout import View
from .loops.launch import schedule_loop
from .steps import ControlStep
from .work import Work
from .writes import Writer


def schedule_stage(
    work: Work, bytecode: Bytecode, number: int, arguments: Sequence[View], aliased: bool
) -> list[View]:
    """From the carried values and the inputs, to the outputs and the values to carry on."""
    stage, lists = bytecode.stages[number], bytecode.registers
    constants = {register: layout.of_constant(x) for register, x in bytecode.constants.items()}
    carried = bytecode.stages[number - 1].kept if number else {}
    live = dict(zip((*carried, *lists[stage.inputs.registers]), arguments, strict=True))
    for register in bytecode.freed(stage.inputs):
        del live[register]
    names = [value.name for value in stage.parameters]
    inputs_by_name = dict(zip(names, arguments[len(carried) :], strict=True))
    writer = Writer(work, live, {inputs_by_name[name].buffer for name in stage.stored}, aliased)
    regions = _Regions(work, writer)

    def read(register: Register) -> View:
        return live.get(register) or constants[register]

    for position, (node, inputs, outputs) in enumerate(stage.instructions):
        work.marks.append((len(work.steps), node))
        operands = list(map(read, lists[inputs.registers]))
        for register in bytecode.freed(inputs):
            del live[register]
        if node.op in CONTROL:
            results = regions.control(node, position, operands)
            for register in lists[inputs.registers] if node.op == "carry" else ():
                del live[register]  # until the `move`
        elif node.op == "while":
            results = schedule_loop(work, writer, node, operands)
        elif node.op == "write":
            results = [writer.write(node, operands)]
        elif node.op == "store":
            results = [inputs_by_name[node.attrs["input"]]]
            writer.store(node, operands[0], results[0])
        elif OPS[node.op].kind is Kind.VIEW:
            results = placement.views_of(work, node, operands[0])
        else:
            results = schedule_node(work, node, operands)
        live.update(zip(lists[outputs.registers], results, strict=True))
        for register in bytecode.freed(outputs):
            del live[register]
    return list(map(read, (*lists[stage.outputs.registers], *stage.kept)))


class _Regions:
    """The branches and loops that are open."""

    def __init__(self, work: Work, writer: Writer) -> None:
        self.work, self.writer = work, writer
        self._results: list[list[View]] = []

    def control(self, node: Node, position: int, operands: list[View]) -> list[View]:
        work, frozen = self.work, self.writer.frozen
        if node.op == "move":
            return self._move(operands)
        if node.op == "carry":
            frozen[-1].difference_update(view.buffer for view in operands)
            return operands
        if node.op == "enter":
            shapes = [work.sizes.settle(value.shape) for value in node.outputs]
            pairs = zip(node.outputs, shapes, strict=True)
            results = [layout.allocate(v.dtype, shape, range(len(shape))) for v, shape in pairs]
            self._results.append(results)
            work.steps.append(ControlStep("enter", position, tuple(results)))
            frozen.append(frozen[-1] | {view.buffer for view in self.writer.live.values()})
            frozen[-1].update(self.writer.stored, (view.buffer for view in results))
            return self._move(operands) if operands else results
        views = operands[:1] if node.op == "jump_unless" else []
        if node.op == "leave":
            views = [*self._results.pop(), *operands]  # all of which live as long as the loop
            frozen.pop()
        work.steps.append(ControlStep(node.op, position, tuple(views), node.attrs.get("to", 0)))
        return []

    def _move(self, sources: list[View]) -> list[View]:
        targets = self._results[-1]
        buffers = {target.buffer for target in targets}
        pairs = [(s, t) for s, t in zip(sources, targets, strict=True) if not layout.is_same(s, t)]
        safe = [(self.work.dense_copy(s) if s.buffer in buffers else s, t) for s, t in pairs]
        for source, target in safe:
            self.work.copy(source, target)
        return targets
