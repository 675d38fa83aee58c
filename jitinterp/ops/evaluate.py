"""Runs one node under NumPy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Array, Node, SymbolicDim
from jitinterp_ir.dims import evaluate

from .registry import OPS, Function


def reference(op: str, attrs: Mapping[str, Any], sizes: Mapping[str, int]) -> Function:
    known = {key: resolve(item, sizes) if key != "types" else item for key, item in attrs.items()}
    return OPS[op].function(known)


def apply(
    op: str, attrs: Mapping[str, Any], inputs: Sequence[Any], sizes: Mapping[str, int]
) -> list[Array]:
    """The outputs of an op, where `sizes` gives the value of each symbol in its attributes."""
    result = reference(op, attrs, sizes)(*inputs)
    return [np.asarray(part) for part in result] if OPS[op].multiple else [np.asarray(result)]


def apply_checked(node: Node, inputs: Sequence[Any], sizes: dict[str, int]) -> list[Array]:
    """`apply`, for a node whose types may not work out. The symbols that it binds join `sizes`."""
    outputs = apply(node.op, node.attrs, inputs, sizes)
    if node.op == "dimension":
        sizes[node.attrs["binds"][0]] = node.attrs.get("sign", 1) * int(inputs[0])
    for value, array in zip(node.outputs, outputs, strict=True):
        for dim, size in zip(value.shape, array.shape, strict=False):
            if isinstance(dim, SymbolicDim) and dim.name in node.attrs.get("binds", ()):
                sizes[str(dim)] = size
    for value, array in zip(node.outputs, outputs, strict=True):
        if (array.dtype, array.shape) != (value.dtype, resolve(value.shape, sizes)):
            raise ValueError(f"{array.dtype} {array.shape} is not {value.type}, with {sizes}")
    return outputs


def resolve(item: Any, sizes: Mapping[str, int]) -> Any:
    """An attribute, with a number for each symbolic dimension."""
    if isinstance(item, tuple):
        return tuple(resolve(part, sizes) for part in item)
    return evaluate(item, sizes) if isinstance(item, SymbolicDim) else item
