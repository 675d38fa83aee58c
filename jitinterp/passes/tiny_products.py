"""Marks the matrix products that take less time than entering BLAS does."""

from dataclasses import replace

import numpy as np

from jitinterp_ir import Graph, Node
from jitinterp_ir.dims import product

from .rewrite import rewrite

MAX_MULTIPLICATIONS = 128


def mark_tiny_products(graph: Graph) -> Graph:
    return rewrite(graph, lambda n: [replace(n, attrs={"tiny": True}) if _is_tiny(n) else n])


def _is_tiny(node: Node) -> bool:
    if node.op != "matmul" or node.outputs[0].dtype not in (np.float32, np.float64):
        return False
    a, b = (value.shape for value in node.inputs)
    work = product(a + b[1:])
    return max(len(a), len(b)) <= 2 and isinstance(work, int) and work <= MAX_MULTIPLICATIONS
