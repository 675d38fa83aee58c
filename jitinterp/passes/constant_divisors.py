"""Turns `//` and `%` of integers by a constant power of two into a shift and a mask."""

from dataclasses import replace

import numpy as np

from jitinterp_ir import Graph, Node, Value
from jitinterp_ir.builder import frozen

from .dead_code import remove_dead_code
from .rewrite import rewrite


def shift_constant_divisors(graph: Graph) -> Graph:
    """Both round down, as NumPy's do. LLVM does the same for scalars in a loop's kernel."""
    constants = {n.outputs[0]: n.attrs["value"] for n in graph.nodes if n.op == "constant"}

    def visit(node: Node) -> list[Node]:
        if node.op not in ("floor_divide", "remainder") or not node.outputs[0].shape:
            return [node]
        x, divisor = node.inputs
        is_plain = x.dtype == divisor.dtype and x.dtype.kind in "iu" and not divisor.shape
        number = int(constants[divisor]) if is_plain and divisor in constants else 0
        if number <= 0 or number & (number - 1):
            return [node]
        is_quotient, operand = node.op == "floor_divide", Value(divisor.type)
        value = frozen(np.array(number.bit_length() - 1 if is_quotient else number - 1, x.dtype))
        op = "right_shift" if is_quotient else "bitwise_and"
        return [
            Node("constant", (), (operand,), {"value": value}, node.location),
            replace(node, op=op, inputs=(x, operand)),
        ]

    divides = any(node.op in ("floor_divide", "remainder") for node in graph.nodes)
    return remove_dead_code(rewrite(graph, visit)) if divides else graph
