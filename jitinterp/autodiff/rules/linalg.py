"""Matrix products, linear systems and Cholesky factors."""

from typing import Any

from jitinterp_ir import Shape
from jitinterp_ir.dims import product

from ..table import derivative
from ..terms import Term, Zeros
from .masks import nonzero, spared
from .matrices import halved_triangle, is_above, onto_lower_triangle, spared_matrices

# Products.


@derivative("matmul")
def _matmul(g: Term, y: Term, a: Term, b: Term, **attrs: Any) -> list[Term]:
    if g.zeros is Zeros.BOTH_WIN and max(a.ndim, b.ndim) > 1:  # of a matrix product under a root
        g = y.equals(0).where(0, g)
    if a.ndim == b.ndim == 1:
        return [g.times(b), g.times(a)]
    if b.ndim == 1:
        return [g.expand(g.ndim).times(b), _weighted_rows(g, a)]
    if a.ndim == 1:
        by_b = g.expand(g.ndim - 1).times(a.expand(1))
        return [_weighted_rows(g, b.mT), by_b]
    return [_contract(g.mT, b.mT, a.shape, is_first=True), _contract(g, a, b.shape)]


def _weighted_rows(g: Term, rows: Term) -> Term:
    """The sum of all the rows in a stack of matrices, each times its element of `g`."""
    if g.is_masked:
        rows = spared(rows, nonzero(g).expand(g.ndim))
    count = product(g.shape)
    return _dense(g.reshape((count,))) @ rows.reshape((count, rows.shape[-1]))


def _contract(g: Term, x: Term, shape: Shape, *, is_first: bool = False) -> Term:
    """`x.mT @ g`, or `g.mT @ x` if `g` is first, summed over the batches that `shape` lacks.

    Those batches join the rows that the product sums over, so no stack of products is stored.
    """
    if g.is_masked:
        x = spared(x, nonzero(g, (g.ndim - 1,)))
    batch = ((1,) * g.ndim + shape)[-g.ndim : -2]
    summed = [axis for axis, size in enumerate(batch) if size != g.shape[axis]]
    if summed:
        g, x = _fold(g, summed), _fold(x.expand(*range(g.ndim - x.ndim)), summed)
    left, right = (g, x) if is_first else (x, g)
    if g.shape[-2] == 1:
        return (g.mT.times(x) if is_first else g.times(x.mT)).reshape(shape)
    return (_dense(left.mT) @ _dense(right)).reshape(shape)


def _fold(x: Term, axes: list[int]) -> Term:
    kept = [axis for axis in range(x.ndim - 2) if axis not in axes]
    x = x.transpose([*kept, *axes, x.ndim - 2, x.ndim - 1])
    return x.reshape((*x.shape[: len(kept)], product(x.shape[len(kept) : -1]), x.shape[-1]))


def _dense(x: Term) -> Term:
    """BLAS cannot read a broadcast."""
    return x if x.unstretched() is x else x.op("copy", order="C")


# Square matrices.


@derivative("solve")
def _solve(g: Term, y: Term, a: Term, b: Term, **attrs: Any) -> list[Term]:
    if b.ndim == 1:
        g, y = g.expand(g.ndim), y.expand(y.ndim)
    by_b = spared_matrices(a, g).mT.op("solve", g)
    by_a = -_contract(by_b.mT, y.mT, a.shape, is_first=True)
    return [by_a, by_b.along(by_b.ndim - 1, 0) if b.ndim == 1 else by_b]


@derivative("cholesky")
def _cholesky(g: Term, y: Term, a: Term, *, upper: bool) -> list[Term]:
    """NumPy reads one triangle of `a`, so the gradient of the other is zero."""
    if upper:
        g, y = g.mT, y.mT
    factor = spared_matrices(y, g).mT
    inner = factor.op("solve", halved_triangle(factor @ is_above(g).where(0, g)))
    result = onto_lower_triangle(factor.op("solve", inner.mT))
    return [result.mT if upper else result]
