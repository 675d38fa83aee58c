"""Constants, sizes, views and joins."""

from collections.abc import Sequence
from typing import Any

from jitinterp_ir import Node, Shape
from jitinterp_ir.dims import symbols_in

from ..ops.views import Key, split_keys, whole
from .program import OnnxProgram, Tensor, concatenate
from .table import form


@form("constant")
def _constant(program: OnnxProgram, node: Node) -> Tensor:
    return program.constant(node.attrs["value"])


@form("size")
def _size(program: OnnxProgram, node: Node) -> Tensor:
    return program.size(node.attrs["dim"])


@form("iota")
def _iota(program: OnnxProgram, node: Node) -> Tensor:
    return program.iota(node.attrs["size"])


@form("copy", "stop_gradient", "store", "custom_gradient")
def _unchanged(program: OnnxProgram, node: Node, *operands: Tensor) -> Sequence[Tensor]:
    return operands[: len(node.outputs)]


def index(x: Tensor, shape: Shape, key: Key) -> Tensor:
    program = x.program
    items = [item for item in key if item is not None]
    ranges: list[tuple[Any, ...]] = []
    for axis, (item, dim) in enumerate(zip(items, shape, strict=True)):
        start, step, count = item if isinstance(item, tuple) else (item, 1, 1)
        if step < 0:  # Slice clamps the ends of a backward range otherwise than NumPy does
            x = x.take(program.iota(count) * step + program.size(start), axis)
        elif (start, step, count) != whole(dim):
            step = 1 if count in (0, 1) else step
            ranges.append((start, start + count * step, axis, step))
    if ranges:
        x = x.op("Slice", *map(program.vector, zip(*ranges, strict=True)))
    kept = [1 if i is None else i[2] for i in key if i is None or isinstance(i, tuple)]
    # Slice would clamp a range that leaves its axis, and then Reshape fails.
    is_plain = all(isinstance(item, tuple) for item in key) and not symbols_in((key, shape))
    return x if is_plain else x.reshape(kept)


@form("index")
def _index(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    return index(x, node.inputs[0].shape, node.attrs["key"])


@form("split")
def _split(program: OnnxProgram, node: Node, x: Tensor) -> list[Tensor]:
    axis, sizes, shape = node.attrs["axis"], node.attrs["sizes"], node.inputs[0].shape
    if 0 in sizes:
        return [index(x, shape, key) for key in split_keys(shape, axis, sizes)]
    return program.node("Split", [x, program.vector(sizes)], [x.dtype] * len(sizes), axis=axis)


@form("reshape")
def _reshape(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    """Axes of size 1 are added without computing the other sizes, as after `keepdims=True`."""
    shape, remaining, added = node.attrs["shape"], list(node.inputs[0].shape), []
    for axis, dim in enumerate(shape):
        if remaining and dim == remaining[0]:
            del remaining[0]
        else:
            added.append(axis)
    if added and not remaining and all(shape[axis] == 1 for axis in added):
        return x.unsqueeze(*added)
    return x.reshape(shape)


@form("broadcast")
def _broadcast(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    return x.expand(node.attrs["shape"])


@form("transpose")
def _transpose(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    return x.transpose(node.attrs["axes"])


@form("diagonal")
def _diagonal(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    *batch, n = node.outputs[0].shape
    return x.reshape([*batch, n * n]).take(program.iota(n) * program.size(n + 1), len(batch))


@form("windows")
def _windows(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    axis, shape = node.attrs["axis"], node.outputs[0].shape
    windows = x.take(program.iota(shape[axis]).unsqueeze(1) + program.iota(shape[-1]), axis)
    return windows.transpose([*range(axis + 1), *range(axis + 2, len(shape)), axis + 1])


@form("concatenate")
def _concatenate(program: OnnxProgram, node: Node, *parts: Tensor) -> Tensor:
    return concatenate(parts, node.attrs["axis"])


@form("stack")
def _stack(program: OnnxProgram, node: Node, *parts: Tensor) -> Tensor:
    axis = node.attrs["axis"]
    return concatenate([part.unsqueeze(axis) for part in parts], axis)
