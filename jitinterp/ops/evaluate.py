"""Runs one node under NumPy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Array, Node, SymbolicDim
from jitinterp_ir.dims import evaluate

from .registry import OPS


def apply(
    op: str, attrs: Mapping[str, Any], inputs: Sequence[Array], sizes: Mapping[str, int]
) -> list[Array]:
    """The outputs of an op, where `sizes` gives the value of each symbol in its attributes."""
    entry = OPS[op]
    result = entry.reference(**{key: _resolve(item, sizes) for key, item in attrs.items()})(*inputs)
    return [np.asarray(part) for part in result] if entry.multiple else [np.asarray(result)]


def apply_checked(node: Node, inputs: Sequence[Array], sizes: Mapping[str, int]) -> list[Array]:
    """`apply`, for a node whose symbolic shapes may not work out at these sizes."""
    outputs = apply(node.op, node.attrs, inputs, sizes)
    for value, array in zip(node.outputs, outputs, strict=True):
        if array.shape != _resolve(value.shape, sizes):
            raise ValueError(f"a result of shape {array.shape} is not {value.type} for {sizes}")
    return outputs


def _resolve(item: Any, sizes: Mapping[str, int]) -> Any:
    if isinstance(item, tuple):
        return tuple(_resolve(part, sizes) for part in item)
    return evaluate(item, sizes) if isinstance(item, SymbolicDim) else item
