"""Turns powers with a small constant exponent into multiplications and square roots.

Each rounding may cost the result one ULP and the last costs half, so four roundings are allowed.
A rounded value that is used twice counts twice. A float32 is multiplied in float64 beyond that.
"""

from typing import Any

import numpy as np

from jitinterp_ir import Graph, Node, TensorType, Value

from .dead_code import remove_dead_code
from .rewrite import rewrite

WHOLE = (-3, -2, 3, 4, 5)
HALVES = (-0.5, 1.5, 2.5)
MAX_WIDENED = 64


def expand_constant_powers(graph: Graph) -> Graph:
    constants = {n.outputs[0]: n.attrs["value"] for n in graph.nodes if n.op == "constant"}
    renamed: dict[Value, Value] = {}

    def visit(node: Node) -> list[Node]:
        if node.op != "power" or node.outputs[0].dtype not in (np.float32, np.float64):
            return [node]
        base, exponent = node.inputs
        if exponent.shape or exponent not in constants or node.attrs.get("library"):
            return [node]
        chain = _Chain(node)
        if (result := chain.power(base, float(constants[exponent]))) is None:
            return [node]
        renamed[node.outputs[0]] = result
        return chain.nodes

    expanded = rewrite(graph, visit, renamed)
    return remove_dead_code(expanded) if renamed else graph


class _Chain:
    """The nodes that replace one power."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.nodes: list[Node] = []

    def op(self, op: str, *inputs: Value, result: Any = None, **attrs: Any) -> Value:
        dtype = inputs[-1].dtype if result is None else np.dtype(result)
        output = Value(TensorType(dtype, self.node.outputs[0].shape if inputs else ()))
        self.nodes.append(Node(op, inputs, (output,), attrs, self.node.location))
        return output

    def constant(self, number: float, dtype: Any) -> Value:
        value = np.array(number, dtype)
        value.flags.writeable = False
        return self.op("constant", result=dtype, value=value)

    def cast(self, x: Value, dtype: str) -> Value:
        return self.op("cast", x, result=dtype, dtype=np.dtype(dtype))

    def power(self, x: Value, exponent: float) -> Value | None:
        if exponent in HALVES:
            return self.half(x, exponent)
        if exponent == -3:  # cubing the reciprocal would count its rounding three times
            return self.op("divide", self.whole(x, -2), x)
        if exponent in WHOLE:
            return self.whole(x, int(exponent))
        if x.dtype == np.float32 and exponent.is_integer() and 2 < abs(exponent) <= MAX_WIDENED:
            return self.cast(self.whole(self.cast(x, "float64"), int(exponent)), "float32")
        return None

    def whole(self, x: Value, exponent: int) -> Value:
        if exponent < 0:  # inverting last would overflow on the way to a subnormal result
            return self.whole(self.op("reciprocal", x), -exponent)
        if exponent == 1:
            return x
        square = self.op("square", self.whole(x, exponent // 2))
        return self.op("multiply", square, x) if exponent % 2 else square

    def half(self, x: Value, exponent: float) -> Value:
        """Unlike `sqrt`, `pow` treats -inf as inf and -0.0 as 0.0."""
        size = self.op("absolute", x)
        is_negative = self.op("less", x, self.constant(0, x.dtype), result="bool")
        is_finite = self.op("isfinite", x, result="bool")
        is_undefined = self.op("logical_and", is_negative, is_finite)
        root = self.op("sqrt", self.op("where", is_undefined, x, size))
        if exponent < 0:
            return self.op("reciprocal", root)
        return self.op("multiply", self.whole(size, int(exponent)), root)
