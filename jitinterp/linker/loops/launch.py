"""Schedules a `while` node as the launch of one kernel."""

from collections.abc import Sequence

from jitinterp_ir import Dim, Graph, Node, Stage
from jitinterp_ir.dims import product, symbols_in

from ...kernels.build import Kernel
from ...kernels.expressions import cost
from ...kernels.ir import INT64, Const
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
from . import draws, elementwise, indexing, searches, sums  # noqa: F401 (they register their forms)
from .control import counter_of, write_loop
from .independence import own_bands
from .kernel import Item, LoopKernel
from .scope import Scope

SCALAR_COST = 4  # of an op that is not vectorised
TYPICAL_PASSES = 50  # of an inner loop whose length is not known
COSTLY_PASS = 500
_NOTHING = Graph("loop", (Stage((), (), ()),))


def schedule_loop(work: Work, writer: Writer, node: Node, operands: Sequence[View]) -> list[View]:
    results = [_home(work, writer, operands, place) for place in range(len(node.outputs))]
    kernel, total, parts = _new_kernel(work, results), 1, 1
    if (rows := _independent_passes(node, work.sizes)) is not None:
        _write_range_of_passes(kernel, node, operands, results)
        if not kernel.calls_python:
            parts = count_parts(rows, _cost_of_a_pass(node, work.sizes), work.sizes)
    elif shared := _shared_out(work, node, operands, results):
        kernel, parts = shared
        total = parts
    else:
        _write_in_order(kernel, node, operands, results)
    function, views, words = kernel.finish()
    geometry = (total if rows is None else rows, parts, Mode.LONG_LOOP, words)
    plan = KernelPlan(Kernel.of(function, is_wide=False), *geometry, True, kernel.owners)
    if not launch_kernel(work, plan, views, is_needed=True):
        raise Unlinkable
    return results


def _new_kernel(work: Work, results: Sequence[View]) -> LoopKernel:
    kernel = LoopKernel(work.sizes)
    for view in results:
        kernel.take(view, is_written=True)
    return kernel


def _shared_out(
    work: Work, node: Node, operands: Sequence[View], results: Sequence[View]
) -> tuple[LoopKernel, int] | None:
    """The kernel for one part of the passes, and the number of parts, if they are independent."""
    sizes, kernel = work.sizes, _new_kernel(work, results)
    items: list[Item] = [view if view.shape else kernel.load(view) for view in operands]
    known = [x.value if isinstance(x, Const) and x.type == INT64 else None for x in items]
    counter = counter_of(node, items[len(results) :])
    if not counter or counter.other or not (bands := own_bands(node, known)):  # type: ignore[arg-type]
        return None
    place, band = next(iter(bands.items()))
    passes, cost = results[place].shape[band.axis] // band.scale, _cost_of_a_pass(node, sizes)
    if sizes.is_data_dependent(passes) or (parts := count_parts(passes, cost, sizes)) == 1:
        return None
    homes: list[Item] = [
        x if x.shape else kernel.variable("v", y) for x, y in zip(results, items, strict=False)
    ]
    write_loop(Scope(kernel, _NOTHING, (), ()), node, homes, items[len(results) :], parts)
    with kernel.out.when(kernel.out.function.parameters[2].equals(parts)):
        _store_scalars(kernel, results, homes)
    if kernel.calls_python or any((x.buffer, product(x.shape)) in kernel.copied for x in results):
        return None
    for result, view in zip(results, operands, strict=False):
        if result.shape and result is not view:
            work.copy(view, result)
    return kernel, parts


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
            total += _cost_of_a_pass(inner, sizes) * _count_passes(inner, sizes)
        elif inner.inputs and OPS[inner.op].kind is not Kind.VIEW:
            moved = inner.inputs[1:] if inner.op in ("write", "gather") else inner.inputs
            counts = (product(value.shape) for value in moved)
            known = (sizes.hint(n) for n in counts if symbols_in(n) <= sizes.values.keys())
            total += SCALAR_COST + cost(inner) * max(known, default=TYPICAL_SIZE)
    return total


def _count_passes(node: Node, sizes: Sizes) -> int:
    if node.op != "while":
        return 1
    for inner in node.attrs["test"].nodes:
        if inner.op == "constant" and inner.outputs[0].dtype.kind == "i":
            if any(
                x.op == "less" and x.inputs[1] is inner.outputs[0] for x in node.attrs["test"].nodes
            ):
                return max(int(inner.attrs["value"]), 1)
        elif inner.op == "size" and symbols_in(inner.attrs["dim"]) <= sizes.values.keys():
            return max(sizes.hint(inner.attrs["dim"]), 1)
    return TYPICAL_PASSES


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
    write_loop(Scope(kernel, _NOTHING, (), ()), node, homes, items[carried:])
    _store_scalars(kernel, results, homes)


def _store_scalars(kernel: LoopKernel, results: Sequence[View], homes: Sequence[Item]) -> None:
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
