"""Schedules fused groups, as launches of generated kernels."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from jitinterp_ir import Graph, Node, Shape, Stage, TensorType, Value
from jitinterp_ir.dims import product

from ...kernels import build
from ...kernels.bodies import Body, BodyOutput, split_into_bodies
from ...ops import OPS, Kind
from ...ops.reductions import SEARCHES, reduced_axes
from ...vm.opcodes import Mode, Opcode
from .. import layout, placement
from ..launches import KernelPlan, count_parts
from ..layout import Buffer, Order, View
from ..steps import LaunchStep, NativeStep
from ..work import Work
from . import concatenations
from .loop_nests import LoopNest, make_nest
from .specs import plan_kernel

# Bounds the time to link. Further groups run op by op, in NumPy's loops.
MAX_KERNELS = 64
MAX_BOXES = 343
THIN = 16  # a box with at most this fraction of the elements
ROWS_PER_PART = 16  # keeps the partial results of a reduction small beside its input


@dataclass(frozen=True)
class KernelStep(NativeStep):
    """A launch whose kernel is not compiled yet, since a later pass may change it."""

    plan: KernelPlan
    views: tuple[View, ...]
    nests: tuple[LoopNest, ...] = ()
    shared: int = 0
    local: Collection[Buffer] = ()
    reached: tuple[View, ...] = ()  # through `views`, one of which may stand for several
    called: tuple[build.Kernel, ...] = ()  # their addresses are the last words of the launch

    @property
    def used(self) -> tuple[View, ...]:
        return self.views + self.reached

    @property
    def may_fail(self) -> bool:
        return self.plan.can_fail

    @property
    def may_fail_late(self) -> bool:
        return self.plan.mode is Mode.LONG_LOOP


def schedule_group(work: Work, group: Graph, inputs: Sequence[View]) -> list[View] | None:
    """The group's outputs, or None if kernels cannot run it."""
    # Inner values get a layout too, which the outputs' follow. No step uses their memory.
    views = dict(zip(group.inputs, inputs, strict=True))
    pieces: dict[Value, list[View]] = {}
    joined: dict[Value, concatenations.Pieces] = {}
    for node in group.nodes:
        (result,) = node.outputs
        (views[result],) = placement.allocate(node, [views[v] for v in node.inputs], work.sizes)
        if node.op == "concatenate" and result not in group.outputs:
            if 0 in views[result].shape or any(
                work.sizes.is_data_dependent(v.shape) for v in node.inputs
            ):
                return None
            axis = node.attrs["axis"]
            parts = [
                joined.get(value) or concatenations.whole(views[value]) for value in node.inputs
            ]
            lengths = tuple(views[value].shape[axis] for value in node.inputs)
            joined[result] = concatenations.concatenation(parts, lengths, axis)
        elif OPS[node.op].kind is Kind.JOIN:
            pieces[result] = placement.pieces(node, views[result], work.sizes)
        elif node.op == "power" and _is_stretched(views[node.inputs[1]]):
            return None  # NumPy may take the exponent for a scalar, and then computes otherwise
        elif node.op == "gather":
            # NumPy checks the indices even if there is nothing to read.
            table = views[node.inputs[0]].shape
            if 0 in table + views[result].shape or work.sizes.is_data_dependent(table):
                return None
    if all(_schedule_body(work, body, views, pieces, joined) for body in split_into_bodies(group)):
        return [views[value] for value in group.outputs]
    return None


def _is_stretched(view: View) -> bool:
    return any(size != 1 and step == 0 for size, step in zip(view.shape, view.strides, strict=True))


def schedule_alone(
    work: Work, node: Node, inputs: Sequence[View], output: View, *, is_tiny: bool = False
) -> bool:
    """A kernel for one node. Returns False if there is no room for it."""
    views = dict(zip(node.inputs, inputs, strict=True))
    group = Graph("kernel", (Stage(tuple(views), (node,), node.outputs),))
    return _schedule_body(
        work, split_into_bodies(group)[0], views | {node.outputs[0]: output}, {}, {}, is_tiny
    )


def schedule_in_order(work: Work, group: Graph, views: dict[Value, View]) -> bool:
    """A kernel for a group of one shape, whose values have their layouts already."""
    return _schedule_body(work, split_into_bodies(group)[0], views, {}, {})


def _schedule_body(
    work: Work,
    body: Body,
    views: dict[Value, View],
    pieces: dict[Value, list[View]],
    joined: dict[Value, concatenations.Pieces],
    is_tiny: bool = False,
) -> bool:
    def place(store: BodyOutput) -> View:
        return views[store.output] if store.piece is None else pieces[store.output][store.piece]

    shape, sizes = work.sizes.settle(body.shape), work.sizes
    targets = [place(store) for store in body.stores]
    leader = views[body.reductions[0].inputs[0]] if body.reductions else targets[0]
    results = [views[node.outputs[0]] for node in body.reductions]
    targets += [layout.with_unit_axes(x, reduced_axes(body.reductions[0])) for x in results]
    if all(0 in target.shape for target in targets):
        return True
    operands = [views[read.value] for read in body.reads] + targets
    order = layout.pointwise_order(shape, [leader], sizes)
    if any(read.value in joined for read in body.reads):
        cut = [
            joined.get(read.value) or concatenations.whole(views[read.value]) for read in body.reads
        ]
        return _schedule_boxes(
            work, body, shape, order, [*cut, *map(concatenations.whole, targets)]
        )
    nest = replace(make_nest(body, shape, order, operands), is_tiny=is_tiny)
    parts = count_parts(product(shape), nest.element_cost, sizes)
    is_long, rows = parts > 1, list[View]()
    if is_long and nest.reduced and not nest.free_axes:
        # Each part's result is a row, laid out as the result is. A second kernel reduces the rows.
        nest, parts, rows = _with_partial_results(work, nest, parts, results)
    step = kernel_step(work, [nest], parts, is_long=is_long)
    if step is None:
        return False
    work.steps.append(step)
    return all(map(_reduce_rows, [work] * len(rows), body.reductions, rows, results))


def _schedule_boxes(
    work: Work, body: Body, shape: Shape, order: Order, operands: Sequence[concatenations.Pieces]
) -> bool:
    """All the thin boxes along the edges share one kernel."""
    sizes = work.sizes
    if sizes.is_data_dependent(shape):
        return False
    marks = concatenations.cuts(shape, operands, sizes)
    if math.prod(len(axis) - 1 for axis in marks) > MAX_BOXES:
        return False
    for box, views in concatenations.boxes(marks, operands, sizes):
        is_thin = sizes.hint(product(box)) * THIN <= sizes.hint(product(shape))
        nest = make_nest(body, box, order, views, is_general=is_thin)
        parts = count_parts(product(box), nest.element_cost, sizes)
        if not (step := kernel_step(work, [nest], parts, is_long=parts > 1)):
            return False
        work.steps.append(replace(step, nests=()))
    return True


def _with_partial_results(
    work: Work, nest: LoopNest, parts: int, results: Sequence[View]
) -> tuple[LoopNest, int, list[View]]:
    terms = product(nest.shape[axis] for axis in nest.reduced)
    while parts > 1 and not work.sizes.at_least(terms, parts * ROWS_PER_PART):
        parts //= 4
    has_search = any(node.op in SEARCHES for node in nest.body.reductions)
    if parts == 1 or has_search or nest.body.has_float_product:
        return nest, 1, []
    accesses, rows = list(nest.accesses), []
    for k, x in enumerate(results, len(accesses) - len(results)):
        size = x.buffer.bytes
        rows.append(View(Buffer(size * parts), x.dtype, (parts, *x.shape), (size, *x.strides)))
        accesses[k] = accesses[k]._replace(view=rows[-1], part_stride=size)
    return replace(nest, accesses=tuple(accesses)), parts, rows


def _reduce_rows(work: Work, reduction: Node, rows: View, result: View) -> bool:
    partials, total = (Value(TensorType(view.dtype, view.shape)) for view in (rows, result))
    second = Node(reduction.op, (partials,), (total,), {"axes": (0,)})
    return schedule_alone(work, second, [rows], result, is_tiny=product(result.shape) == 1)


def kernel_step(
    work: Work,
    nests: Sequence[LoopNest],
    parts: int,
    *,
    is_long: bool,
    shared: int = 0,
    local: Collection[Buffer] = (),
) -> KernelStep | None:
    """None if there is no room for the kernel."""
    plan, views = plan_kernel(nests, work.sizes, parts, is_long=is_long, shared=shared, local=local)
    reached = tuple(a.view for nest in nests for a in nest.accesses if a.view.buffer not in local)
    step = KernelStep(plan, tuple(views), tuple(nests), shared, local, reached)
    return step if reserve(work, plan.kernel) else None


def launch_kernel(
    work: Work, plan: KernelPlan, operands: Sequence[View], *, is_needed: bool = False
) -> bool:
    """Launch a kernel that no pass may change. Returns False if there is no room for it.

    One that `is_needed` has no good substitute, and so is not held to MAX_KERNELS.
    """
    if has_room := reserve(work, plan.kernel) or (
        is_needed and build.has_room_for(plan.kernel, is_needed=True)
    ):
        work.steps.append(KernelStep(plan, tuple(operands)))
    return has_room


def reserve(work: Work, kernel: build.Kernel) -> bool:
    if len(work.reserved) < MAX_KERNELS and build.has_room_for(kernel):
        work.reserved.add(kernel)
    return kernel in work.reserved


def compile_kernels(work: Work, steps: Sequence[NativeStep]) -> list[NativeStep]:
    def launch(step: KernelStep) -> LaunchStep:
        plan = step.plan
        *inner, own = (
            str(work.kernels.setdefault(kernel.text, len(work.kernels)))
            for kernel in (*step.called, plan.kernel)
        )
        note = f"kernel {own}" + f", which runs {', '.join(inner)} in tiles" * bool(inner)
        note += f", in {plan.parts} parts" * (plan.mode is Mode.LONG_LOOP and plan.parts > 1)
        call = (*plan.call, *map(build.kernel_address, step.called))
        geometry = (plan.total, plan.parts, plan.mode, call)
        function = build.kernel_address(plan.kernel)
        return LaunchStep(
            Opcode.KERNEL,
            function,
            step.views,
            *geometry,
            note,
            0,
            plan.owner,
            plan.can_fail,
            step.may_fail_late,
        )

    return [launch(step) if isinstance(step, KernelStep) else step for step in steps]
