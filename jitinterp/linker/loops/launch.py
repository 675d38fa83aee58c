"""Schedules a `while` node as the launch of one kernel."""

from collections.abc import Sequence

from jitinterp_ir import Graph, Node, Stage
from jitinterp_ir.dims import product

from ...kernels.build import Kernel
from ...vm.opcodes import Mode
from .. import layout
from ..launches import KernelPlan
from ..layout import View
from ..nests.groups import launch_kernel
from ..sizes import Unlinkable
from ..steps import UndoStep
from ..work import Work
from ..writes import Writer
from . import draws, elementwise, indexing, sums  # noqa: F401 (they register their forms)
from .control import write_loop
from .kernel import Item, LoopKernel
from .scope import Scope


def schedule_loop(work: Work, writer: Writer, node: Node, operands: Sequence[View]) -> list[View]:
    kernel, carried = LoopKernel(work.sizes), len(node.outputs)
    results = [_home(work, writer, operands, place) for place in range(carried)]
    for view in results:
        kernel.take(view, is_written=True)
    items: list[Item] = [view if view.shape else kernel.load(view) for view in operands]
    homes: list[Item] = []
    for place, (result, view, item) in enumerate(zip(results, operands, items, strict=False)):
        homes.append(result if result.shape else kernel.variable("v", item))
        if result.shape and result is not view and place < carried - node.attrs.get("filled", 0):
            kernel.fill(result, view)
    nothing = Graph("loop", (Stage((), (), ()),))
    write_loop(Scope(kernel, nothing, (), ()), node, homes, items[carried:])
    for result, home in zip(results, homes, strict=True):
        if not isinstance(home, View):
            kernel.store(result, (), home)
    function, views, words = kernel.finish()
    plan = KernelPlan(Kernel.of(function), 1, 1, Mode.LONG_LOOP, words, True, kernel.owners)
    if not launch_kernel(work, plan, views, is_needed=True):
        raise Unlinkable
    return results


def _home(work: Work, writer: Writer, operands: Sequence[View], place: int) -> View:
    """Where a part of the carry lives: in its operand's memory, if nothing else needs that."""
    view = operands[place]
    others = (*operands[:place], *operands[place + 1 :], *writer.live.values())
    is_spare = writer.may_write(view) and all(x.buffer is not view.buffer for x in others)
    is_stored = view.buffer in writer.stored
    is_whole = is_stored or product(view.shape) * view.dtype.itemsize == view.buffer.bytes
    order = list(range(len(view.shape)))
    if (
        not (view.shape and is_spare and is_whole and not writer.aliased)
        or layout.kept_order(view, work.sizes) != order
    ):
        return layout.allocate(view.dtype, view.shape, order)
    if is_stored and 0 not in view.shape:
        saved = layout.allocate(view.dtype, view.shape, order)
        work.steps.append(UndoStep(work.copying(view, saved), work.copying(saved, view)))
    return view
