"""The ops that stand for SciPy's linear algebra, dense and sparse."""

from dataclasses import replace

from jitinterp_ir import Dim, Node

from .linalg import solve
from .program import FLOAT64, INT64, OnnxProgram, Tensor, where
from .reductions import searchsorted
from .table import FORMS, form, refusal


def _offsets(program: OnnxProgram, n: Dim) -> Tensor:
    """How far above the diagonal each element lies."""
    return program.iota(n) - program.iota(n).reshape([n, 1])


@form("cho_factor")
def _cho_factor(program: OnnxProgram, node: Node, a: Tensor) -> Tensor:
    lower, a = node.attrs["lower"], a.cast(FLOAT64)
    factor = FORMS["cholesky"](program, replace(node, attrs={"upper": not lower}), a)
    offsets = _offsets(program, node.inputs[0].shape[-1])
    return where(offsets > 0 if lower else offsets < 0, a, factor)


@form("solve_triangular", "multiply_triangular")
def _triangular(program: OnnxProgram, node: Node, a: Tensor, b: Tensor) -> Tensor:
    shape = node.outputs[0].shape
    offsets, b = _offsets(program, shape[-2]), b.cast(FLOAT64)
    a = where(offsets > 0 if node.attrs["lower"] else offsets < 0, 0, a.cast(FLOAT64))
    a = where(offsets.equals(0), 1, a) if node.attrs["unit"] else a
    if node.op == "solve_triangular":
        return solve(a, b, shape[:-2], *shape[-2:]).reshape(shape)
    product: Tensor = FORMS["matmul"](program, node, a, b)
    return product


@form("cho_solve")
def _cho_solve(program: OnnxProgram, node: Node, a: Tensor, factor: Tensor, b: Tensor) -> Tensor:
    rank = len(node.outputs[0].shape)
    pair = [factor, factor.transpose([*range(rank - 2), rank - 1, rank - 2])]
    for lower, matrix in zip(
        (True, False), pair if node.attrs["lower"] else pair[::-1], strict=True
    ):
        step = replace(node, op="solve_triangular", attrs={"lower": lower, "unit": False})
        b = _triangular(program, step, matrix, b)
    return b


@form("invert_triangular")
def _invert_triangular(program: OnnxProgram, node: Node, a: Tensor) -> Tensor:
    shape, lower = node.outputs[0].shape, node.attrs["lower"]
    offsets = _offsets(program, shape[-1])
    step = replace(node, op="solve_triangular", attrs={"lower": lower, "unit": False})
    inverse = _triangular(program, step, a, offsets.equals(0).cast(FLOAT64).expand(shape))
    return where(offsets > 0 if lower else offsets < 0, a.cast(FLOAT64), inverse)


@form("sparse_matmul")
def _sparse_matmul(
    program: OnnxProgram, node: Node, data: Tensor, indices: Tensor, pointers: Tensor, x: Tensor
) -> Tensor:
    shape, (count,) = node.outputs[0].shape, node.inputs[2].shape
    width, pointers = shape[1] if len(shape) > 1 else 1, pointers.cast(INT64)
    first, last = pointers.take(0), pointers.take(count - 1)
    entries = program.iota(node.inputs[0].shape[0]).slice(first, last)
    major = searchsorted(pointers, entries, right=True) - 1
    minor = indices.cast(INT64).take(entries)
    targets, sources = (major, minor) if node.attrs["by_rows"] else (minor, major)
    rows = x.reshape([node.inputs[3].shape[0], width]).take(sources)
    terms = (data.take(entries).unsqueeze(1) * rows).flatten()
    places = (targets.unsqueeze(1) * program.size(width) + program.iota(width)).flatten()
    zeros = program.full([shape[0] * width], 0, terms.dtype)
    return zeros.op("ScatterElements", places, terms, reduction="add").reshape(shape)


@form("lu_factor", "pivot_order", "solve_banded", "expm")
def _refused(program: OnnxProgram, node: Node, *operands: Tensor) -> Tensor:
    raise refusal(node, f"ONNX has no form of {node.op}", "Write it with np.linalg")
