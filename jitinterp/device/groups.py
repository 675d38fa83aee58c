"""Runs a fused group: one kernel, and for a long reduction the further levels of its tree.

Each lane of a reduction takes at most FAN_IN terms, and the next level reduces the lanes' results
in the same way. So the order of the additions follows from the sizes and strides alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod

import numpy as np

from jitinterp_ir import Graph, Node, Stage, TensorType, Value

from ..kernels.bodies import Body, BodyInput, split_into_bodies
from ..linker import layout, placement
from ..linker.layout import View
from ..linker.nests import concatenations
from ..linker.nests.loop_nests import LoopNest, make_nest
from ..ops import OPS, Kind
from ..ops.evaluate import resolve
from ..ops.reductions import SEARCHES, reduced_axes
from . import launches
from .launches import Loops, Operand
from .memory import KNOWN, number, numbers

FAN_IN = 32
MAX_BOXES = 32

_bodies = lru_cache(1024)(split_into_bodies)


def with_numbers(node: Node, sizes: Mapping[str, int]) -> Node:
    """The node with a number for each symbol in its types and attributes."""

    def known(values: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(Value(TensorType(v.dtype, resolve(v.shape, sizes))) for v in values)

    attrs = {key: resolve(item, sizes) for key, item in node.attrs.items()}
    return Node(node.op, known(node.inputs), known(node.outputs), attrs, node.location)


@lru_cache(1024)
def alone(node: Node) -> Graph:
    """The group of just this node."""
    inputs = tuple(Value(value.type) for value in node.inputs)
    return Graph("kernel", (Stage(inputs, (replace(node, inputs=inputs),), node.outputs),))


@lru_cache(1024)
def _copier(kind: TensorType) -> Body:
    return _bodies(alone(Node("copy", (Value(kind),), (Value(kind),), {"order": "K"})))[0]


def copy(source: View, target: View) -> None:
    """`target[...] = source`, where the two do not overlap."""
    if 0 in target.shape:
        return
    if target.dtype.name == "float16":  # which no kernel computes with
        source, target = (replace(x, dtype=np.dtype("u2")) for x in (source, target))
    order = layout.pointwise_order(target.shape, [target], KNOWN)
    body = _copier(TensorType(target.dtype, ()))
    launches.launch(_pointwise(make_nest(body, target.shape, order, [source, target])))


def run_group(group: Graph, inputs: Sequence[View], sizes: Mapping[str, int]) -> list[View] | None:
    """The group's outputs, or None if its nodes must run one by one."""
    # Inner values get a layout too, which the outputs' follow.
    views = dict(zip(group.inputs, inputs, strict=True))
    pieces: dict[Value, list[View]] = {}
    joined: dict[Value, concatenations.Pieces] = {}

    def parts(value: Value) -> concatenations.Pieces:
        return joined.get(value) or concatenations.whole(views[value])

    for node in group.nodes:
        (result,), known = node.outputs, with_numbers(node, sizes)
        operands = [views[value] for value in node.inputs]
        if node.op in ("max", "min", *SEARCHES):
            if any(operands[0].shape[axis] == 0 for axis in reduced_axes(node)):
                return None
        (views[result],) = placement.allocate(known, operands, KNOWN)
        if node.op == "concatenate" and result not in group.outputs:
            if 0 in views[result].shape:
                return None
            lengths = tuple(x.shape[node.attrs["axis"]] for x in operands)
            cut = [parts(value) for value in node.inputs]
            joined[result] = concatenations.concatenation(cut, lengths, node.attrs["axis"])
        elif OPS[node.op].kind is Kind.JOIN:
            pieces[result] = placement.pieces(known, views[result], KNOWN)
        elif node.op == "gather" and 0 in operands[0].shape + views[result].shape:
            return None
    first, later = list[Loops](), list[list[Loops]]()
    for body in _bodies(group):
        shape = resolve(body.shape, sizes)
        targets = [
            views[x.output] if x.piece is None else pieces[x.output][x.piece] for x in body.stores
        ]
        leader = views[body.reductions[0].inputs[0]] if body.reductions else targets[0]
        for node in body.reductions:
            targets.append(layout.with_unit_axes(views[node.outputs[0]], reduced_axes(node)))
        if all(0 in target.shape for target in targets):
            continue
        order = layout.pointwise_order(shape, [leader], KNOWN)
        if any(read.value in joined for read in body.reads):
            cut = [*(parts(read.value) for read in body.reads), *map(concatenations.whole, targets)]
            marks = concatenations.cuts(shape, cut, KNOWN)
            if prod(len(axis) - 1 for axis in marks) > MAX_BOXES:
                return None
            for box, inside in concatenations.boxes(marks, cut, KNOWN):
                first += _pointwise(make_nest(body, box, order, inside))
            continue
        nest = make_nest(body, shape, order, [*(views[r.value] for r in body.reads), *targets])
        if body.reductions:
            leaves, *levels = _tree(nest)
            first.append(leaves)
            later += [[level] for level in levels]
        else:
            first += _pointwise(nest)
    for nests in (first, *later):
        launches.launch(nests)
    return [views[value] for value in group.outputs]


def _merged(nest: LoopNest, axes: range) -> list[tuple[int, tuple[int, ...]]]:
    """The size of each loop and its operands' strides. Axes that all cross as one become one."""
    found: list[tuple[int, tuple[int, ...]]] = []
    for axis in axes:
        size = number(nest.shape[axis])
        strides = tuple(number(access.strides[axis]) for access in nest.accesses)
        if found and found[-1][1] == tuple(size * stride for stride in strides):
            size *= found.pop()[0]
        found.append((size, strides))
    return found


def _operands(nest: LoopNest, loops: Sequence[tuple[int, tuple[int, ...]]]) -> tuple[Operand, ...]:
    return tuple(
        Operand(
            access.view,
            tuple(strides[k] for _, strides in loops),
            tuple((number(size), number(stride)) for size, stride in access.indexed),
        )
        for k, access in enumerate(nest.accesses)
    )


def _pointwise(nest: LoopNest) -> list[Loops]:
    loops = _merged(nest, range(len(nest.shape))) or [(1, (0,) * len(nest.accesses))]
    sizes = tuple(size for size, _ in loops)
    return launches.in_vectors(Loops(nest.body, sizes, _operands(nest, loops)))


def _tree(nest: LoopNest) -> list[Loops]:
    """The levels of a reduction. The lanes take the place of the reduced axes among the loops."""
    outer = _merged(nest, range(nest.reduced.start))
    inner = _merged(nest, range(nest.reduced.stop, len(nest.shape)))
    along = _merged(nest, nest.reduced)
    kept = [*outer, (1, (0,) * len(nest.accesses)), *inner]
    operands, count = _operands(nest, [*kept, *along]), len(nest.body.reductions)
    sizes, reduced = (tuple(size for size, _ in loops) for loops in (kept, along))
    levels = [Loops(nest.body, sizes, operands, reduced, len(outer))]
    while (terms := prod(levels[-1].reduced)) > FAN_IN and not nest.body.has_float_product:
        level, axis, lanes = levels.pop(), len(outer), -(-terms // FAN_IN)
        shape, upper = (*sizes[:axis], lanes, *sizes[axis + 1 :]), _upper_body(level.body)
        written, read = list[Operand](), list[Operand]()
        for node in upper.reductions:
            rows = [layout.allocate(x.dtype, shape, range(len(shape))) for x in node.inputs]
            written += [Operand(x, numbers(x.strides)) for x in reversed(rows)]
            for x in rows:
                steps = numbers(x.strides)
                read.append(Operand(x, (*steps[:axis], 0, *steps[axis + 1 :], steps[axis])))
        given, results = level.operands[:-count], level.operands[-count:]
        levels.append(level._replace(sizes=shape, operands=(*given, *written), is_partial=True))
        levels.append(Loops(upper, sizes, (*read, *results), (lanes,), axis))
    return levels


@lru_cache(1024)
def _upper_body(body: Body) -> Body:
    """Reduces the lanes' results. A search reads their values, and then their positions."""
    nodes = []
    for node in body.reductions:
        taken = (node.inputs[0], *node.outputs) if node.op in SEARCHES else node.outputs
        nodes.append(replace(node, inputs=tuple(Value(value.type) for value in taken)))
    reads = tuple(BodyInput(value) for node in nodes for value in node.inputs)
    return Body((), reads, (), (), tuple(nodes))
