"""Where the outputs of a node lie: in its input's memory, or in a new buffer."""

from collections.abc import Sequence
from typing import Any

from jitinterp_ir import Node

from ..ops import OPS, Kind
from ..ops.reductions import SEARCHES, reduced_axes
from ..ops.updates import PATH_ATTRIBUTES
from ..ops.views import Key, split_keys, whole
from . import layout
from .layout import View
from .sizes import Sizes
from .work import Work


def step_into(x: View, op: str, attribute: Any, sizes: Sizes) -> View | None:
    """One step of a path, or None for a reshape that takes a copy."""
    if op == "index":
        return layout.index(x, attribute, sizes)
    if op == "transpose":
        return layout.transpose(x, attribute)
    if op == "part":
        return layout.part(x, imaginary=attribute)
    return layout.reshape(x, sizes.settle(attribute), sizes)


def views_of(work: Work, node: Node, x: View) -> list[View]:
    sizes = work.sizes
    if node.op == "split":
        keys = split_keys(x.shape, node.attrs["axis"], node.attrs["sizes"])
        return [layout.index(x, key, sizes) for key in keys]
    if node.op == "diagonal":
        return [layout.diagonal(x)]
    if node.op == "windows":
        return [layout.windows(x, node.attrs["axis"], node.attrs["size"], sizes)]
    if node.op == "broadcast":
        return [layout.broadcast(x, sizes.settle(node.attrs["shape"]))]
    step = (node.op, node.attrs[PATH_ATTRIBUTES[node.op]], sizes)
    result = step_into(x, *step) or step_into(work.dense_copy(x), *step)
    assert result is not None
    return [result]


def allocate(node: Node, inputs: Sequence[View], sizes: Sizes) -> list[View]:
    """New memory for a node's outputs, laid out as NumPy would."""
    kind = OPS[node.op].kind
    shapes = [sizes.settle(value.shape) for value in node.outputs]
    order: list[int] | None = None
    if node.op == "cast" or (node.op == "copy" and node.attrs["order"] == "K"):
        order = layout.kept_order(inputs[0], sizes)
    elif node.attrs.get("is_lookup"):
        order = layout.kept_order(inputs[1], sizes)
    elif kind is Kind.POINTWISE and node.op != "copy":
        order = layout.pointwise_order(shapes[0], inputs, sizes)
    elif kind is Kind.REDUCTION:
        x, axes = inputs[0], reduced_axes(node)
        for axis in axes if node.op in ("max", "min", *SEARCHES) else ():
            sizes.require(x.shape[axis] - 1)
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        outer_first = layout.pointwise_order(x.shape, [x], sizes)
        if node.op not in SEARCHES:
            order = [kept.index(axis) for axis in outer_first if axis in kept]
    elif kind is Kind.JOIN:
        if node.op == "stack":
            inputs = [layout.with_unit_axes(part, [node.attrs["axis"]]) for part in inputs]
        order = layout.joined_order(inputs, sizes)
    elif node.op in ("matmul", "solve") and (rank := max(len(x.shape) for x in inputs) - 2) > 0:
        batches = [x.steps_over((1,) * (rank + 2))[:rank] for x in inputs]
        order = [*layout.common_order(rank, batches, sizes), *range(rank, len(shapes[0]))]
    return [
        layout.allocate(value.dtype, shape, range(len(shape)) if order is None else order)
        for value, shape in zip(node.outputs, shapes, strict=True)
    ]


def pieces(join: Node, result: View, sizes: Sizes) -> list[View]:
    """The place of each input of a concatenation or a stack."""
    axis = join.attrs["axis"]
    keys: list[Key]
    if join.op == "stack":
        key = [whole(dim) for dim in result.shape]
        keys = [(*key[:axis], k, *key[axis + 1 :]) for k in range(len(join.inputs))]
    else:
        keys = split_keys(result.shape, axis, tuple(part.shape[axis] for part in join.inputs))
    return [layout.index(result, key, sizes) for key in keys]
