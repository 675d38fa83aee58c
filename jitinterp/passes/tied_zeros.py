"""`fmax` and `fmin` as comparisons, which a kernel can hold.

Which of 0.0 and -0.0 NumPy takes depends on the element's place in its loop. So unless a constant
rules that tie out, the kernel also looks for one, and if it finds any the group is done again with
NumPy's own loop.
"""

from dataclasses import replace

import numpy as np

from jitinterp_ir import Graph, Node, Shape, Value

from ..ops import OPS, Kind
from ..ops.reductions import reduced_axes
from .rewrite import Nodes, rewrite

_PLAIN = {"fmax": "maximum", "fmin": "minimum"}


def may_tie(node: Node) -> bool:
    return node.op in _PLAIN and node.outputs[0].dtype in (np.float32, np.float64)


def _compared(node: Node, *, number: Value | None = None) -> list[Node]:
    """`number` is an operand that is neither zero nor NaN."""
    (x, y), new = node.inputs, Nodes(node)
    x, y = (y, x) if x is number else (x, y)
    takes_x = new.add("greater" if node.op == "fmax" else "less", x, y)
    takes_x = takes_x if number else new.add("logical_or", takes_x, new.add("isnan", y))
    return [*new, Node("where", (takes_x, x, y), node.outputs, {}, node.location)]


def expand_extremes_without_ties(graph: Graph) -> Graph:
    scalars = (n for n in graph.nodes if n.op == "constant" and not n.outputs[0].shape)
    constants = {node.outputs[0]: node.attrs["value"] for node in scalars}

    def visit(node: Node) -> list[Node]:
        if node.op in _PLAIN and node.outputs[0].dtype.kind in "biu":
            return [replace(node, op=_PLAIN[node.op])]
        numbers = [x for x in node.inputs if may_tie(node) and abs(constants.get(x, 0)) > 0]
        return _compared(node, number=numbers[0]) if numbers else [node]

    return rewrite(graph, visit)


def reporting_ties(group: Graph) -> tuple[Graph, Graph]:
    """The group with comparisons and further outputs, and what makes one flag of those outputs."""
    nodes, ties = Nodes(group.stages[0].nodes[-1]), dict[Shape, Value]()
    for node in group.nodes:
        nodes += _compared(node) if may_tie(node) else [node]
        if may_tie(node):
            signs = [nodes.add("signbit", x) for x in node.inputs]
            same, opposed = nodes.add("equal", *node.inputs), nodes.add("logical_xor", *signs)
            tie = nodes.add("logical_and", same, opposed)
            earlier = ties.get(tie.shape)
            ties[tie.shape] = nodes.add("logical_or", earlier, tie) if earlier else tie
    reductions = [node for node in group.nodes if OPS[node.op].kind is Kind.REDUCTION]
    found = [  # a loop nest reduces over one set of axes
        nodes.add("any", tie, axes=reduced_axes(reductions[0]) if reductions else _axes(tie))
        for tie in ties.values()
    ]
    last, parts = Nodes(nodes[-1]), [Value(value.type) for value in found]
    flag, *others = (last.add("any", x, axes=_axes(x)) if x.shape else x for x in parts)
    for other in others:
        flag = last.add("logical_or", flag, other)
    checked = nodes.graph(group.name, group.inputs, (*group.outputs, *found))
    return checked, last.graph("flag", parts, [flag])


def _axes(x: Value) -> tuple[int, ...]:
    return tuple(range(len(x.shape)))
