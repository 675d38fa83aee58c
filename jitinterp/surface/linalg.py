"""Matrix products and `np.linalg`."""

import operator
from typing import Any

import numpy as np

from ..tracing.rules import method, rule
from ..tracing.stops import Unsupported
from ..tracing.traced import Form, Traced
from .core import as_scalar, asarray, broadcastable, cast, only_default, op, ufunc, with_shape
from .shapes import reshape


def _with_size(x: Traced, axis: int, size: Any) -> Traced:
    shape = list(x.shape)
    shape[axis] = size
    return with_shape(x, tuple(shape))


def _fitted(a: Traced, b: Traced) -> list[Traced]:
    """The operands of a product or a solve, with as many columns in `a` as rows in `b`."""
    rows = max(b.ndim - 2, 0)
    if isinstance(b.shape[rows], int):
        a = _with_size(a, -1, b.shape[rows])
    return broadcastable([a, _with_size(b, rows, a.shape[-1])], core=2)


@rule(np.matmul, operator.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Traced:
    a, b = asarray(x1), asarray(x2)
    dtype = np.matmul.resolve_dtypes((a.dtype, b.dtype, None))[0]
    return as_scalar(op("matmul", *_fitted(cast(a, dtype), cast(b, dtype))))


@rule(np.dot)
@method("dot")
def dot(a: Any, b: Any, out: Any = None) -> Any:
    only_default(out=out)
    x, y = asarray(a), asarray(b)
    if not x.ndim or not y.ndim:
        return ufunc(np.multiply, x.in_form(Form.SCALAR), y.in_form(Form.SCALAR))
    if y.ndim > 2:
        raise Unsupported("it calls np.dot on a stack of matrices", "Use @")
    return matmul(x, y)


@rule(np.outer)
def outer(a: Any, b: Any) -> Any:
    x, y = reshape(a, -1), reshape(b, -1)
    return x[:, None] * y[None, :]


@rule(np.linalg.solve)
def solve(a: Any, b: Any) -> Traced:
    """NumPy solves in double precision, and rounds the result if both operands were single."""
    x, y = asarray(a), asarray(b)
    kinds = [kind if kind.kind in "fc" else np.dtype(float) for kind in (x.dtype, y.dtype)]
    wide = np.result_type(float, *kinds)
    x, y = _fitted(cast(x, wide), cast(y, wide))
    return cast(op("solve", _with_size(x, -2, x.shape[-1]), y), np.result_type(*kinds))
