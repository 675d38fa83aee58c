"""Computes now what depends on constants alone, and drops the guards that then hold."""

import math

import numpy as np

from jitinterp_ir import Array, Graph, Node, Value
from jitinterp_ir.builder import frozen
from jitinterp_ir.dims import evaluate, symbols_in

from ..ops import OPS, Kind, apply
from .rewrite import escaping, rewrite

# Past this size, reading a stored array costs about as much as computing it in a kernel.
MAX_ELEMENTS = 1 << 16
MAX_WRITTEN = 256  # folding a write copies all of the array


def fold_constants(graph: Graph) -> Graph:
    visible = escaping(graph)  # each call must make these afresh
    known: dict[Value, Array] = {}

    def visit(node: Node) -> list[Node]:
        stays = node.op == "constant" or OPS[node.op].kind is Kind.VIEW
        if not all(value in known for value in node.inputs) or not _is_foldable(node):
            return [node]
        if not stays and any(v in visible or _size(v) > MAX_ELEMENTS for v in node.outputs):
            return [node]
        try:
            with np.errstate(all="ignore"):
                arrays = apply(node.op, node.attrs, [known[value] for value in node.inputs], {})
        except (ValueError, IndexError, ArithmeticError):
            return [node]  # it fails when it runs
        known.update(zip(node.outputs, arrays, strict=True))
        # A constant is in C order, and another order would show in the results' layout.
        if stays or not all(array.flags.c_contiguous for array in arrays):
            return [node]
        return [
            Node("constant", (), (value,), {"value": frozen(known[value])}, node.location)
            for value in node.outputs
        ]

    return rewrite(graph, visit)


def _is_foldable(node: Node) -> bool:
    op = OPS[node.op]
    if op.reference is None or op.is_opaque or "binds" in node.attrs:
        return False
    if symbols_in(tuple(node.attrs.values())):
        return False
    return node.op != "write" or _size(node.outputs[0]) <= MAX_WRITTEN


def _size(value: Value) -> int:
    return math.prod(evaluate(dim, {}) for dim in value.shape)
