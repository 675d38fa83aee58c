"""Functions of a square matrix. Leading axes are batches."""

import numpy as np

from jitinterp_ir import TensorType

from .registry import Function, Kind, Op, always, define, require


def _infer_diagonal(a: TensorType, /) -> TensorType:
    require(a.ndim >= 2 and a.shape[-1] == a.shape[-2], f"{a} is not square")
    return TensorType(a.dtype, a.shape[:-1])


def _diagonal() -> Function:
    return lambda a: np.einsum("...ii->...i", a)  # `np.diagonal` would make the view read-only


def _infer_det(a: TensorType, /) -> TensorType:
    require(a.dtype in (np.float64, np.complex128), "works in float64 or complex128, as NumPy does")
    return TensorType(a.dtype, _infer_diagonal(a).shape[:-1])


def _infer_slogdet(a: TensorType, /) -> list[TensorType]:
    sign = _infer_det(a)
    return [sign, TensorType(np.dtype(np.float64), sign.shape)]


def _infer_cholesky(a: TensorType, /, *, upper: bool) -> TensorType:
    _infer_det(a)
    require(type(upper) is bool, "`upper` must be a bool")
    return a


def _cholesky(*, upper: bool) -> Function:
    return lambda a: np.linalg.cholesky(a, upper=upper)


define(Op("diagonal", Kind.VIEW, _infer_diagonal, _diagonal))
define(Op("det", Kind.OTHER, _infer_det, lambda: np.linalg.det))
define(Op("slogdet", Kind.OTHER, _infer_slogdet, lambda: np.linalg.slogdet, multiple=True))
define(Op("cholesky", Kind.OTHER, _infer_cholesky, _cholesky, can_fail=always))
