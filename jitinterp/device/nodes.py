"""Runs one node on views of device memory: as a view, a kernel, a check on the host, or in CuPy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jitinterp_ir import Node

from ..errors import DeviceError
from ..kernels.cuda.forms import fusable
from ..linker import layout, placement
from ..linker.layout import View
from ..linker.sizes import Unlinkable
from ..ops import OPS, Kind, apply_checked
from ..ops.evaluate import resolve
from ..ops.updates import PATH_ATTRIBUTES, Path
from ..ops.views import split_keys
from . import groups, in_cupy, memory
from .memory import KNOWN

_ON_HOST = ("size", "iota", "guard", "assume", "dimension")  # they read at most one number


def run_node(node: Node, inputs: Sequence[View], sizes: dict[str, int]) -> list[View]:
    if node.op in _ON_HOST:
        arrays = apply_checked(node, [memory.download(x) for x in inputs], sizes)
        return [memory.upload(array) for array in arrays]
    if node.op in ("stop_gradient", "custom_gradient"):
        return list(inputs[: len(node.outputs)])
    if OPS[node.op].kind is Kind.VIEW:
        return _views(groups.with_numbers(node, sizes), inputs[0])
    if node.op == "fused":
        body = node.attrs["body"]
        if results := groups.run_group(body, inputs, sizes):
            return results
        views = dict(zip(body.inputs, inputs, strict=True))
        for member in body.nodes:
            try:
                (views[member.outputs[0]],) = run_node(
                    member, [views[v] for v in member.inputs], sizes
                )
            except Exception as error:
                vars(error)["failed_node"] = member
                raise
        return [views[value] for value in body.outputs]
    if not fusable(node):
        return in_cupy.run(node, inputs, sizes)
    return groups.run_group(groups.alone(node), inputs, sizes) or _of_nothing(node, inputs, sizes)


def _of_nothing(node: Node, inputs: Sequence[View], sizes: dict[str, int]) -> list[View]:
    """A gather or a reduction with no element to read. NumPy says whether that is an error."""
    first, *indices = inputs
    blank = np.broadcast_to(np.zeros((), first.dtype), memory.numbers(first.shape))
    return [
        *map(memory.upload, apply_checked(node, [blank, *map(memory.download, indices)], sizes))
    ]


def copied(x: View, *, keeps_order: bool = False) -> View:
    order = layout.kept_order(x, KNOWN) if keeps_order else range(len(x.shape))
    result = layout.allocate(x.dtype, x.shape, order)
    groups.copy(x, result)
    return result


def _step_into(x: View, op: str, attribute: object) -> View | None:
    try:
        return placement.step_into(x, op, attribute, KNOWN)
    except Unlinkable:
        failure = IndexError if op == "index" else ValueError
        raise failure(f"{attribute} does not fit an array of shape {x.shape}") from None


def _views(node: Node, x: View) -> list[View]:
    attrs = node.attrs
    if node.op == "split":
        keys = split_keys(x.shape, attrs["axis"], attrs["sizes"])
        return [layout.index(x, key, KNOWN) for key in keys]
    if node.op == "diagonal":
        return [layout.diagonal(x)]
    if node.op == "windows":
        return [layout.windows(x, attrs["axis"], attrs["size"], KNOWN)]
    if node.op == "broadcast":
        return [layout.broadcast(x, attrs["shape"])]
    step = node.op, attrs[PATH_ATTRIBUTES[node.op]]
    result = _step_into(x, *step) or _step_into(copied(x), *step)
    assert result is not None
    return [result]


def write(node: Node, inputs: Sequence[View], sizes: dict[str, int], *, in_place: bool) -> View:
    base, value, *indices = inputs
    result = base if in_place else copied(base, keeps_order=True)

    def into(x: View, path: Path) -> None:
        if path:
            if (inner := _step_into(x, *path[0])) is not None:
                return into(inner, path[1:])
            dense = copied(x)  # a reshape that is no view
            into(dense, path)
            groups.copy(dense, x)
        elif indices:
            scatter = replace(node, outputs=(), attrs={"combine": node.attrs.get("combine")})
            in_cupy.run(scatter, [x, value, *indices], sizes)
        elif node.attrs.get("source") is not None and _reads_own_writes(node, result, x, sizes):
            raise DeviceError(f"{node.describe()} has no CUDA kernel: copy the overlapping source")
        else:
            groups.copy(value, x)

    into(result, resolve(node.attrs.get("path", ()), sizes))
    return result


def _reads_own_writes(node: Node, base: View, target: View, sizes: dict[str, int]) -> bool:
    """NumPy assigns a vector in one pass, so with unequal strides the order shows."""
    source: View | None = base
    for step in resolve(node.attrs["source"], sizes):
        source = source and _step_into(source, *step)
    if source is None or len(target.shape) != 1 or target.shape[0] == 1:
        return False
    return source.strides[-1:] != target.strides and layout.may_overlap(source, target, KNOWN)
