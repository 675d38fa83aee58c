"""Matrix products and linear systems. Leading axes are batches, and broadcast."""

import numpy as np

from jitinterp_ir import TensorType

from .registry import Kind, Op, always, broadcast_shapes, check_same_dtype, define, require


def _infer_matmul(
    a: TensorType, b: TensorType, /, *, tiny: bool = False, large: bool = False
) -> TensorType:
    """Each attribute allows a kind of kernel in place of BLAS, and so another order of the sums."""
    check_same_dtype([a, b])
    require(a.ndim and b.ndim, "takes no scalars")
    require(a.shape[-1] == b.shape[-2:][0], f"the inner sizes of {a} and {b} differ")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return TensorType(a.dtype, (*batch, *a.shape[-2:-1], *columns))


def _infer_solve(a: TensorType, b: TensorType, /, *, tiny: bool = False) -> TensorType:
    """`tiny` allows a kernel in place of LAPACK, and so other rounding."""
    check_same_dtype([a, b])
    require(a.dtype in (np.float64, np.complex128), "works in float64 or complex128, as NumPy does")
    require(a.ndim >= 2 and a.shape[-1] == a.shape[-2], f"{a} is not square")
    require(b.ndim and b.shape[-2:][0] == a.shape[-1], f"{b} does not fit {a}")
    return TensorType(a.dtype, (*broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))


define(Op("matmul", Kind.OTHER, _infer_matmul, lambda **marks: np.matmul))
define(Op("solve", Kind.OTHER, _infer_solve, lambda tiny=False: np.linalg.solve, can_fail=always))
