"""Schedules a `while` node as the launch of one kernel."""

from collections.abc import Sequence

from jitinterp_ir import Dim, Graph, Node, Stage
from jitinterp_ir.dims import product, symbols_in

from ...kernels.build import Kernel
from ...kernels.expressions import cost
from ...ops import OPS, Kind
from ...vm.opcodes import Mode
from .. import layout
from ..launches import KernelPlan, count_parts
from ..layout import View
from ..nests.groups import launch_kernel
from ..sizes import TYPICAL_SIZE, Sizes, Unlinkable
from ..steps import UndoStep
from ..work import Work
from ..writes import Writer
from . import draws, elementwise, indexing, sums  # noqa: F401 (they register their forms)
from .control import write_loop
from .kernel import Item, LoopKernel
from .scope import Scope

SCALAR_COST = 4  # of an op that is not vectorised
TYPICAL_PASSES = 200  # of a loop inside a row
COSTLY_PASS = 500


def schedule_loop(work: Work, writer: Writer, node: Node, operands: Sequence[View]) -> list[View]:
    results = [_home(work, writer, operands, place) for place in range(len(node.outputs))]
    kernel, parts = LoopKernel(work.sizes), 1
    for view in results:
        kernel.take(view, is_written=True)
    if (rows := _independent_passes(node, work.sizes)) is None:
        _write_in_order(kernel, node, operands, results)
    else:
        _write_range_of_passes(kernel, node, operands, results)
        if not kernel.calls_python:
            parts = count_parts(rows, _cost_of_a_pass(node, work.sizes), work.sizes)
    function, views, words = kernel.finish()
    total = 1 if rows is None else rows
    plan = KernelPlan(Kernel.of(function), total, parts, Mode.LONG_LOOP, words, True, kernel.owners)
    if not launch_kernel(work, plan, views, is_needed=True):
        raise Unlinkable
    return results


def _independent_passes(node: Node, sizes: Sizes) -> Dim | None:
    """The length of what was a `scan` with no carry, such as a `vmap`'s, if its rows are costly.

    Cheap rows are left to the ordinary loop, which can vectorise across them.
    """
    if len(node.outputs) < 2 or node.attrs.get("filled") != len(node.outputs) - 1:
        return None
    (rows,) = sizes.settle(node.outputs[1].shape[:1])
    is_costly = _cost_of_a_pass(node, sizes) >= COSTLY_PASS
    return rows if is_costly and not sizes.is_data_dependent(rows) else None


def _cost_of_a_pass(node: Node, sizes: Sizes) -> int:
    """A guess, in the units of `count_parts`. No result depends on it."""
    total = 0
    for inner in (
        n for graph in node.attrs.values() if isinstance(graph, Graph) for n in graph.nodes
    ):
        if inner.op in ("while", "cond"):
            total += _cost_of_a_pass(inner, sizes) * (TYPICAL_PASSES if inner.op == "while" else 1)
        elif inner.inputs and OPS[inner.op].kind is not Kind.VIEW:
            moved = inner.inputs[1:] if inner.op in ("write", "gather") else inner.inputs
            counts = (product(value.shape) for value in moved)
            known = (sizes.hint(n) for n in counts if symbols_in(n) <= sizes.values.keys())
            total += SCALAR_COST + cost(inner) * max(known, default=TYPICAL_SIZE)
    return total


def _write_range_of_passes(
    kernel: LoopKernel, node: Node, operands: Sequence[View], results: Sequence[View]
) -> None:
    """The passes from `begin` to `end`. Each writes only its own row of each result."""
    fixed = [view if view.shape else kernel.load(view) for view in operands[len(results) :]]
    _, begin, end = kernel.out.function.parameters[:3]
    with kernel.out.loop("row", begin, end) as row:
        kernel.spend(1)
        buffers = [view.buffer for view in results[1:]]
        scope = Scope(kernel, node.attrs["body"], [row, *results[1:], *fixed], buffers)
        scope.depth = 1
        for home, item in zip(results[1:], scope.run()[1:], strict=True):
            assert isinstance(item, View) and layout.is_same(home, item)


def _write_in_order(
    kernel: LoopKernel, node: Node, operands: Sequence[View], results: Sequence[View]
) -> None:
    items: list[Item] = [view if view.shape else kernel.load(view) for view in operands]
    homes, carried = list[Item](), len(results)
    for place, (result, view, item) in enumerate(zip(results, operands, items, strict=False)):
        homes.append(result if result.shape else kernel.variable("v", item))
        if result.shape and result is not view and place < carried - node.attrs.get("filled", 0):
            kernel.fill(result, view)
    nothing = Graph("loop", (Stage((), (), ()),))
    write_loop(Scope(kernel, nothing, (), ()), node, homes, items[carried:])
    for result, home in zip(results, homes, strict=True):
        if not isinstance(home, View):
            kernel.store(result, (), home)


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
