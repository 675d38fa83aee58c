"""Computes a costly function of an 8-bit array, such as an image's gamma, once for each value.

The pointwise ops run on the 256 values, with the same scalars, and a gather spreads the results.
"""

from dataclasses import replace

import numpy as np

from jitinterp_ir import Graph, Node, TensorType, Value
from jitinterp_ir.builder import frozen

from ..ops import OPS, Kind
from ..ops.libraries import ELEMENTARY, function_name
from .dead_code import remove_dead_code
from .fusion import is_large
from .rewrite import rewrite, users

VALUES = 256


def tabulate_bytes(graph: Graph) -> Graph:
    source: dict[Value, Value] = {}  # the array of bytes that a value is a function of
    costly: set[Value] = set()
    for node in graph.nodes if len(graph.stages) == 1 else ():
        arrays = {source.get(value, value) for value in node.inputs if value.shape}
        is_plain = OPS[node.op].kind is Kind.POINTWISE and not OPS[node.op].can_fail(node)
        if is_plain and len(arrays) == len(node.outputs) == 1 and node.op != "copy":
            (x,), (result,) = arrays, node.outputs
            if x.dtype in (np.uint8, np.int8) and _is_many(x):
                source[result] = x
                if function_name(node) in ELEMENTARY or not costly.isdisjoint(node.inputs):
                    costly.add(result)
    if not costly:
        return graph
    readers, tables = users(graph), dict[Value, Value]()

    def visit(node: Node) -> list[Node]:
        if not node.outputs or (x := source.get(result := node.outputs[0])) is None:
            return [node]
        nodes = []
        if x not in tables:  # a negative int8 indexes from the end
            tables[x] = Value(TensorType(x.dtype, (VALUES,)))
            every = frozen(np.arange(VALUES).astype(x.dtype))
            nodes.append(Node("constant", (), (tables[x],), {"value": every}, node.location))
        tables[result] = Value(TensorType(result.dtype, (VALUES,)))
        inputs = tuple(tables.get(value, value) for value in node.inputs)
        nodes.append(replace(node, inputs=inputs, outputs=(tables[result],)))
        if result not in costly:
            return [*nodes, node]
        if all(user and user.outputs and user.outputs[0] in costly for user in readers[result]):
            return nodes
        index = Value(TensorType(np.dtype(np.int64), x.shape))
        nodes.append(Node("cast", (x,), (index,), {"dtype": index.dtype}, node.location))
        attrs = {"is_lookup": True}
        return [*nodes, Node("gather", (tables[result], index), (result,), attrs, node.location)]

    return remove_dead_code(rewrite(graph, visit))


def _is_many(x: Value) -> bool:
    """A vector whose size changes is often short."""
    return is_large(x.shape) and (len(x.shape) > 1 or isinstance(x.shape[0], int))
