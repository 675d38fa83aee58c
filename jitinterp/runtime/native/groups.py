"""Schedules fused groups, as launches of generated kernels."""

from collections.abc import Sequence
from dataclasses import replace

from jitinterp_ir import Graph, Node, Stage, TensorType, Value

from ...kernels import build
from ...kernels.nests import Nest, Store, split_into_nests
from ...ops import OPS, Kind
from . import launches, layout, placement
from .layout import Buffer, View
from .opcodes import Op
from .steps import LaunchStep
from .work import Work

# Bounds the time to link. Further groups run op by op, in NumPy's loops.
MAX_KERNELS = 48


def schedule_group(work: Work, body: Graph, inputs: Sequence[View]) -> list[View] | None:
    """The group's outputs, or None if there is no room for its kernels."""
    # Inner values get a layout too, which the outputs' follow. No step uses their memory.
    views = dict(zip(body.inputs, inputs, strict=True))
    pieces: dict[Value, list[View]] = {}
    for node in body.nodes:
        (result,) = node.outputs
        (views[result],) = placement.allocate(node, [views[v] for v in node.inputs], work.sizes)
        if OPS[node.op].kind is Kind.JOIN:
            pieces[result] = placement.pieces(node, views[result], work.sizes)
    if all(_schedule_nest(work, nest, views, pieces) for nest in split_into_nests(body)):
        return [views[value] for value in body.outputs]
    return None


def schedule_alone(work: Work, node: Node, inputs: Sequence[View], output: View) -> bool:
    """A kernel for one node. Returns False if there is no room for it."""
    views = dict(zip(node.inputs, inputs, strict=True))
    body = Graph("kernel", (Stage(tuple(views), (node,), node.outputs),))
    return _schedule_nest(work, split_into_nests(body)[0], views | {node.outputs[0]: output}, {})


def _schedule_nest(
    work: Work, nest: Nest, views: dict[Value, View], pieces: dict[Value, list[View]]
) -> bool:
    def place(store: Store) -> View:
        return views[store.output] if store.piece is None else pieces[store.output][store.piece]

    shape, reduction = work.sizes.settle(nest.shape), nest.reduction
    targets = [place(store) for store in nest.stores]
    leader = views[reduction.inputs[0]] if reduction else targets[0]
    if reduction:
        targets.append(layout.with_unit_axes(views[reduction.outputs[0]], reduction.attrs["axes"]))
    if all(0 in target.shape for target in targets):
        return True
    operands = [views[value] for value in nest.sources] + targets
    order = layout.pointwise_order(shape, [leader], work.sizes)
    plan = launches.plan_kernel(nest, shape, order, operands, work.sizes)
    if not (plan.partial and reduction):
        return launch_kernel(work, plan, operands)
    # Each part's result is a row, laid out as the result is. A second kernel reduces the rows.
    result = views[reduction.outputs[0]]
    size = result.buffer.bytes
    rows = replace(
        result,
        buffer=Buffer(size * plan.parts),
        shape=(plan.parts, *result.shape),
        strides=(size, *result.strides),
    )
    partials, total = (Value(TensorType(view.dtype, view.shape)) for view in (rows, result))
    second = Node(reduction.op, (partials,), (total,), {"axes": (0,)})
    launched = launch_kernel(work, plan, [*operands[:-1], rows])
    return launched and schedule_alone(work, second, [rows], result)


def launch_kernel(work: Work, plan: launches.KernelPlan, operands: Sequence[View]) -> bool:
    is_full = len(work.kernels) >= MAX_KERNELS or not build.has_room_for(plan.source)
    if is_full and plan.source not in work.kernels:
        return False
    note = f"kernel {work.kernels.setdefault(plan.source, len(work.kernels))}"
    function = build.kernel_address(plan.source)
    geometry = (plan.total, plan.parts, plan.mode, plan.call)
    step = LaunchStep(Op.KERNEL, function, tuple(operands), *geometry, note)
    work.steps.append(replace(step, can_fail=plan.can_fail))
    return True
