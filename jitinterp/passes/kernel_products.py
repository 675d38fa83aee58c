"""Marks the products and linear systems that a kernel may take: those whose matrices are too small
for BLAS or LAPACK to pay, and the other real products, which the linker decides on.
"""

from dataclasses import replace

import numpy as np

from jitinterp_ir import Graph, Node

from .rewrite import rewrite

MAX_MULTIPLICATIONS = 8192  # in one product of a stack
MAX_HELD = 64  # elements of a right operand that stays in registers, for any number of rows
MAX_TERMS = 512  # BLAS adds longer sums in blocks, which is more accurate
MAX_UNKNOWNS = 8
MAX_EXPONENTIAL = 16  # rows


def mark_kernel_products(graph: Graph) -> Graph:
    def visit(node: Node) -> list[Node]:
        mark = "tiny" if _is_tiny(node) else "large" if is_real_product(node) else None
        return [replace(node, attrs={mark: True}) if mark else node]

    return rewrite(graph, visit)


def is_real_product(node: Node) -> bool:
    return node.op == "matmul" and node.outputs[0].dtype in (np.float32, np.float64)


def _is_tiny(node: Node) -> bool:
    if node.op == "expm":
        return node.outputs[0].shape[-1] in range(1, MAX_EXPONENTIAL + 1)
    if node.op not in ("matmul", "solve") or node.outputs[0].dtype not in (np.float32, np.float64):
        return False
    a, b = (value.shape for value in node.inputs)
    rows, terms, columns = a[-2] if len(a) > 1 else 1, a[-1], b[-1] if len(b) > 1 else 1
    if not (isinstance(terms, int) and isinstance(columns, int) and terms and columns):
        return False
    if node.op == "solve":
        return max(terms, columns) <= MAX_UNKNOWNS
    is_small = isinstance(rows, int) and rows * terms * columns <= MAX_MULTIPLICATIONS
    return terms * columns <= MAX_HELD or (is_small and terms <= MAX_TERMS)
