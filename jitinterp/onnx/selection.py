"""Reading and writing by indices and masks."""

import math
from collections.abc import Sequence

import numpy as np

from jitinterp_ir import Dim, Node, Shape, Value
from jitinterp_ir.dims import evaluate, product, symbol, symbols_in

from ..ops import OPS, apply
from ..ops.selection import gathered_shape
from ..ops.updates import PATH_ATTRIBUTES, Path
from .blocks import repeat
from .pointwise import apply_ufunc
from .program import BOOL, FLOAT16, INT64, OnnxProgram, Tensor, where
from .table import FORMS, form, refusal


def gather(x: Tensor, shape: Shape, indices: Sequence[Tensor]) -> Tensor:
    if len(indices) == 1:
        return x.take(indices[0])
    program = x.program
    flat, outside = program.size(0), program.constant(False)
    for index, dim in zip(indices, shape, strict=False):
        size = program.size(dim)
        outside = outside | (index < -size) | (index >= size)
        flat = flat * size + where(index < 0, index + size, index)
    program.fail_if(outside.any(), "each index is in bounds")
    return _merge_leading(x, shape, len(indices)).take(flat)


def _merge_leading(x: Tensor, shape: Shape, count: int) -> Tensor:
    return x.reshape([product(shape[:count]), *shape[count:]])


def flatnonzero(x: Tensor) -> Tensor:
    return x.cast(BOOL).flatten().op("NonZero", dtype=INT64).flatten()


def length(vector: Tensor) -> Tensor:
    return vector.op("Size", dtype=INT64)


def _bind(program: OnnxProgram, node: Node, size: Tensor) -> None:
    program.block.sizes[symbol(node.attrs["binds"][0])] = size


@form("gather")
def _gather(program: OnnxProgram, node: Node, x: Tensor, *indices: Tensor) -> Tensor:
    return gather(x, node.inputs[0].shape, indices)


@form("compress")
def _compress(program: OnnxProgram, node: Node, x: Tensor, mask: Tensor) -> Tensor:
    places = flatnonzero(mask)
    _bind(program, node, length(places))
    return _merge_leading(x, node.inputs[0].shape, len(node.inputs[1].shape)).take(places)


@form("nonzero")
def _nonzero(program: OnnxProgram, node: Node, x: Tensor) -> list[Tensor]:
    rows = x.cast(BOOL).op("NonZero", dtype=INT64)
    results = [rows.take(axis) for axis in range(len(node.outputs))]
    _bind(program, node, length(results[0]))
    return results


@form("dimension")
def _dimension(program: OnnxProgram, node: Node, x: Tensor) -> None:
    sign = node.attrs.get("sign", 1)
    size = x * sign
    wrong = "negative" if sign > 0 else "positive"
    program.fail_if((size < 0) | (size >= 2**62), f"this size or position is not {wrong}")
    _bind(program, node, size + program.block.checks[-1])


def _places(
    program: OnnxProgram, node: Node, indices: Sequence[Tensor]
) -> tuple[Tensor, Sequence[Dim | Tensor]]:
    """The flat position in the base of each element that is written, and the shape of those."""
    view = node.inputs[0]
    places = program.iota(product(view.shape)).reshape(view.shape)
    for op, argument in node.attrs.get("path", ()):
        attrs = {PATH_ATTRIBUTES[op]: argument}
        inner = Value(OPS[op].infer(view.type, **attrs))  # type: ignore[arg-type]
        places, view = FORMS[op](program, Node(op, (view,), (inner,), attrs), places), inner
    shape: Sequence[Dim | Tensor] = view.shape
    if indices and indices[0].dtype == BOOL:
        rank, chosen = len(node.inputs[2].shape), flatnonzero(indices[0])
        places = _merge_leading(places, view.shape, rank).take(chosen)
        shape = [length(chosen), *view.shape[rank:]]
    elif indices:
        places = gather(places, view.shape, indices)
        shape = gathered_shape(view.type, [value.type for value in node.inputs[2:]])
    return places.flatten(), shape


@form("write")
def _write(
    program: OnnxProgram, node: Node, base: Tensor, value: Tensor, *indices: Tensor
) -> Tensor:
    shape, combine = node.inputs[0].shape, node.attrs.get("combine")
    if _strides_differ(node):
        return _write_overlapping(program, node, base)
    if not indices and not node.attrs.get("path"):
        return value.expand(shape)
    places, region = _places(program, node, indices)
    values, flat = value.expand(region).flatten(), base.flatten()
    if combine is None:
        return flat.op("ScatterElements", places, values).reshape(shape)
    if combine in ("add", "multiply") and base.dtype not in (BOOL, FLOAT16):
        return flat.op("ScatterElements", places, values, reduction=combine[:3]).reshape(shape)

    def step(i: Tensor, state: Tensor) -> list[Tensor]:
        place = places.slice(i, i + 1)
        new = apply_ufunc(combine, state.take(place), values.take(i)).cast(state.dtype)
        return [state.op("ScatterElements", place, new)]

    return repeat(program, length(places), [flat], step)[0].reshape(shape)


def _strides_differ(node: Node) -> bool:
    """Whether the value is a view of the base whose strides may not be the region's."""

    def strides(path: Path) -> list[tuple[int, int] | None] | None:
        found: list[tuple[int, int] | None] = [(i, 1) for i in range(len(node.inputs[0].shape))]
        for op, argument in path:
            if op == "transpose":
                found = [found[axis] for axis in argument]
            elif op == "index":
                axes, found = iter(found), []
                for item in argument:
                    axis = None if item is None else next(axes)
                    if item is None:
                        found.append(None)
                    elif isinstance(item, tuple):
                        found.append(axis and (axis[0], axis[1] * item[1]))
            else:
                return None
        return found

    if (source := node.attrs.get("source")) is None:
        return False
    return strides(source) is None or strides(source) != strides(node.attrs.get("path", ()))


def _write_overlapping(program: OnnxProgram, node: Node, base: Tensor) -> Tensor:
    """NumPy may read what it has just written, so it is asked where each element ends up."""
    shape = node.inputs[0].shape
    if symbols_in((shape, *node.attrs.values())):
        cause = "it copies between overlapping parts of an array of dynamic size"
        raise refusal(node, cause, "Add .copy() to the right-hand side")
    sizes = [evaluate(dim, {}) for dim in shape]
    positions = np.arange(math.prod(sizes), dtype=INT64).reshape(sizes)
    (moved,) = apply("write", node.attrs, [positions, positions], {})
    return base.flatten().take(program.constant(moved))
