"""Marks the `while` nodes that become one kernel each.

Any other loop runs in the VM, which shares large ops out over the threads and calls NumPy with
little overhead, but launches a kernel for each group of ops and copies what a branch passes on.
"""

from dataclasses import replace

import numpy as np

from jitinterp_ir import Graph, Node
from jitinterp_ir.dims import product, symbols_in

from ..ops import OPS, Kind
from .rewrite import rewrite
from .subgraphs import nodes_inside

LARGE = 1 << 17  # elements, from which threads pay
WORTH_FUSING = 1 << 14  # elements, from which a launch costs nothing beside a pass over memory
_IN_LINE = set(
    """constant size guard assume dimension iota gather write matmul solve accumulate cond
    while""".split()  # noqa: SIM905
)
_SEARCHES = ("sort", "argsort", "compress", "nonzero")
_IN_LINE |= {*_SEARCHES, "searchsorted"}
_NATIVE_IN_THE_VM_ALONE = set(  # A loop's kernel would call Python for these.
    """cho_factor cho_solve solve_triangular multiply_triangular invert_triangular lu_factor
    solve_banded expm sparse_matmul""".split()  # noqa: SIM905
)


def mark_whole_loops(graph: Graph) -> Graph:
    def visit(node: Node) -> list[Node]:
        is_whole = node.op == "while" and _suits_a_kernel(node)
        return [replace(node, attrs={**node.attrs, "whole": True}) if is_whole else node]

    return rewrite(graph, visit)


def _suits_a_kernel(loop: Node) -> bool:
    nodes = list(nodes_inside(loop))
    values = (value for node in (loop, *nodes) for value in (*node.inputs, *node.outputs))
    if any(value.dtype == np.float16 for value in values):
        return False
    computing = [node for node in nodes if OPS[node.op].kind in (Kind.POINTWISE, Kind.REDUCTION)]
    computing = [node for node in computing if "room" not in node.attrs]
    computing += [node for node in nodes if node.op in _SEARCHES]
    counts = [product(value.shape) for node in computing for value in node.inputs]
    if any(isinstance(count, int) and count >= LARGE for count in counts):
        return False
    has_elements = any(
        n.op in ("gather", "write")
        and n.inputs[1:]
        and not any(v.shape for v in n.inputs[1:])
        and (n.op == "gather" or n.inputs[2:])
        for n in nodes
    )
    if not has_elements and any(node.op in _NATIVE_IN_THE_VM_ALONE for node in nodes):
        return False
    if has_elements or any(node.op in ("cond", "while") for node in nodes):
        return True
    bound = {name for node in nodes for name in node.attrs.get("binds", ())}
    may_be_large = any(
        count >= WORTH_FUSING if isinstance(count, int) else symbols_in(count) - bound
        for count in counts
    )
    others = (node for node in nodes if OPS[node.op].kind is Kind.OTHER)
    return not may_be_large and all(n.op in _IN_LINE or "sampler" in n.attrs for n in others)
