"""Matrix products and `np.linalg`."""

import operator
from functools import cache
from typing import Any

import numpy as np

from ...tracing.recording.recorder import current
from ...tracing.recording.rules import rule
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import (
    FLOAT64,
    as_axes,
    as_scalar,
    asarray,
    broadcast_to,
    broadcastable,
    call,
    cast,
    op,
    ufunc,
    with_shape,
)
from .ranges import offsets
from .reductions import reduce, squared_size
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


@rule(np.outer, np.linalg.outer)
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


def _square(a: Any) -> Traced:
    x = asarray(a)
    return _with_size(x, -2, x.shape[-1])


def _in_double(name: str, a: Any, **attrs: Any) -> list[Traced]:
    """Like `solve`, these work in double precision and round their results."""
    x = _square(a)
    results = current().node(name, cast(x, np.result_type(float, x.dtype)), **attrs)
    if x.dtype not in (np.float32, np.complex64):
        return results
    return [cast(r, np.dtype(f"{r.dtype.kind}{r.dtype.itemsize // 2}")) for r in results]


def _identity_like(x: Traced) -> Traced:
    return cast(offsets(*x.shape[-2:]) == 0, x.dtype)


@rule(np.linalg.inv)
def _inv(a: Any) -> Traced:
    x = _square(a)
    return solve(x, _identity_like(x))


@rule(np.linalg.det)
def _det(a: Any) -> Traced:
    return _in_double("det", a)[0]


@rule(np.linalg.slogdet)
def _slogdet(a: Any) -> list[Traced]:
    return _in_double("slogdet", a)


@rule(np.linalg.cholesky)
def _cholesky(a: Any, /, *, upper: Any = False) -> Traced:
    return _in_double("cholesky", a, upper=bool(upper))[0]


@rule(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Traced:
    x, exponent = _square(a), operator.index(n)
    if exponent == 0:
        return op("copy", broadcast_to(_identity_like(x), x.shape), order="C")
    squares = [_inv(x) if exponent < 0 else x]
    while len(squares) < abs(exponent).bit_length():
        squares.append(matmul(squares[-1], squares[-1]))
    result, *rest = (square for bit, square in enumerate(squares) if abs(exponent) >> bit & 1)
    for square in rest:
        result = matmul(square, result) if abs(exponent) == 3 else matmul(result, square)
    return result


@rule(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Traced:
    """The order of the products is the cheapest for the sizes of the traced call."""
    factors = list(map(asarray, arrays))
    if any(x.ndim not in (1, 2) for x in factors):
        raise Unsupported("np.linalg.multi_dot has a rule only for vectors and matrices")
    first, last = factors[0], factors[-1]
    dims = [first.shape[0] if first.ndim == 2 else 1, *(x.shape[0] for x in factors[1:])]
    sizes = list(map(current().hint, [*dims, last.shape[1] if last.ndim == 2 else 1]))

    @cache
    def best(i: int, j: int) -> tuple[int, int]:
        """The least cost of `factors[i:j]`, and where to split them for it."""
        costs = (
            (best(i, k)[0] + best(k, j)[0] + sizes[i] * sizes[k] * sizes[j], k)
            for k in range(i + 1, j)
        )
        return min(costs, default=(0, i))

    def multiply(i: int, j: int) -> Traced:
        k = best(i, j)[1]
        return factors[i] if j == i + 1 else matmul(multiply(i, k), multiply(k, j))

    return multiply(0, len(factors))


def _inexact(a: Any) -> Traced:
    x = asarray(a)
    return x if x.dtype.kind in "fc" else cast(x, FLOAT64)


@rule(np.linalg.vector_norm)
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    a = _inexact(x)
    if ord == 2:
        return ufunc(np.sqrt, reduce("sum", squared_size(a), axis, keepdims))
    sizes = ufunc(np.absolute, a)
    if ord == np.inf:
        return call(np.max, sizes, axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return reduce("min", sizes, axis, keepdims)
    if ord == 0:
        return reduce("sum", cast(sizes != 0, sizes.dtype), axis, keepdims)
    if ord == 1:
        return reduce("sum", sizes, axis, keepdims)
    return reduce("sum", sizes**ord, axis, keepdims) ** (1 / ord)


@rule(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    a = _inexact(x)
    axes = as_axes(axis, a.ndim)
    if ord is None or type(ord) is str:
        if ord == "nuc":
            raise Unsupported("np.linalg.norm has no rule for norms of singular values")
        return _vector_norm(a, axis=axes, keepdims=keepdims)
    if len(axes) == 1:
        return _vector_norm(a, axis=axes, keepdims=keepdims, ord=ord)
    if not (abs(ord) == 1 or abs(ord) == np.inf):
        raise Unsupported("np.linalg.norm has no rule for norms of singular values")
    sums = reduce("sum", ufunc(np.absolute, a), axes[0 if abs(ord) == 1 else 1], True)
    return _vector_norm(sums, axis=axes, keepdims=keepdims, ord=np.inf if ord > 0 else -np.inf)


@rule(np.linalg.matrix_norm)
def _matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return _norm(x, ord, (-2, -1), keepdims)
