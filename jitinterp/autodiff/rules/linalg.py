"""Matrix products, linear systems, determinants and Cholesky factors."""

import math
from typing import Any

from jitinterp_ir import Shape
from jitinterp_ir.dims import product

from ..table import Contribution, derivative
from ..terms import Term
from .masks import any_to, nonzero, spared

# Products.


@derivative("matmul")
def _matmul(g: Term, y: Term, a: Term, b: Term, **attrs: Any) -> list[Term]:
    if a.ndim == b.ndim == 1:
        return [g.times(b), g.times(a)]
    if b.ndim == 1:
        return [g.expand(g.ndim).times(b), _weighted_rows(g, a)]
    if a.ndim == 1:
        by_b = a.expand(1).times(g.expand(g.ndim - 1))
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
        return left.mT.times(right).reshape(shape)
    return (_dense(left.mT) @ _dense(right)).reshape(shape)


def _fold(x: Term, axes: list[int]) -> Term:
    kept = [axis for axis in range(x.ndim - 2) if axis not in axes]
    x = x.transpose([*kept, *axes, x.ndim - 2, x.ndim - 1])
    return x.reshape((*x.shape[: len(kept)], product(x.shape[len(kept) : -1]), x.shape[-1]))


def _dense(x: Term) -> Term:
    """BLAS cannot read a broadcast."""
    return x if x.unstretched() is x else x.op("copy", order="C")


# Square matrices.


def _identity(a: Term) -> Term:
    steps = a.emitter.iota(a.shape[-1])
    return steps.equals(steps.expand(1)).cast(a.dtype)


def _last_two(a: Term) -> tuple[int, int]:
    return a.ndim - 2, a.ndim - 1


def _per_matrix(x: Term) -> Term:
    return x.expand(x.ndim, x.ndim + 1)


def _spared_matrices(a: Term, g: Term) -> Term:
    """`a`, with the identity for each matrix that is neither finite nor used."""
    if not g.is_masked:
        return a
    is_finite = _per_matrix(a.op("isfinite").op("all", axes=_last_two(a)))
    return (is_finite | any_to(nonzero(g, _last_two(g)), is_finite.shape)).where(a, _identity(a))


def _inverse(a: Term, is_singular: Term) -> Term:
    """It gives the identity for a singular matrix, where `solve` would raise."""
    return is_singular.where(_identity(a), a).op("solve", _identity(a))


@derivative("solve")
def _solve(g: Term, y: Term, a: Term, b: Term, **attrs: Any) -> list[Term]:
    if b.ndim == 1:
        g, y = g.expand(g.ndim), y.expand(y.ndim)
    by_b = _spared_matrices(a, g).mT.op("solve", g)
    by_a = -_contract(by_b.mT, y.mT, a.shape, is_first=True)
    return [by_a, by_b.along(by_b.ndim - 1, 0) if b.ndim == 1 else by_b]


@derivative("slogdet")
def _slogdet(gs: list[Term | None], ys: list[Term], a: Term) -> list[Contribution]:
    """The logarithm is -inf at a singular matrix, and its gradient NaN."""
    if gs[1] is None:
        return [None]
    g, is_singular = _per_matrix(gs[1]), _per_matrix(ys[0].equals(0))
    inverse = _inverse(_spared_matrices(a, g), is_singular)
    return [g.times(is_singular.where(math.nan, inverse.mT))]


@derivative("det")
def _det(g: Term, y: Term, a: Term) -> list[Term]:
    g = _per_matrix(g)
    if a.shape[-1] == 1:
        return [g]
    if a.shape[-1] in (2, 3):
        return [g.times(_small_cofactors(a))]
    return [g.times(_adjugate(_spared_matrices(a, g), _per_matrix(y.equals(0))).mT)]


def _small_cofactors(a: Term) -> Term:
    """Polynomials, which fuse, and which are right at any rank and to any order."""

    def rolled(*shifts: int) -> Term:
        x, size = a, a.shape[-1]
        for axis, shift in zip(_last_two(a), shifts, strict=True):
            tail, head = x.along(axis, (shift, 1, size - shift)), x.along(axis, (0, 1, shift))
            x = tail.op("concatenate", head, axis=axis)
        return x

    if a.shape[-1] == 2:
        return rolled(1, 1) * (2 * _identity(a) - 1)
    return rolled(1, 1) * rolled(2, 2) - rolled(1, 2) * rolled(2, 1)


def _adjugate(a: Term, is_singular: Term) -> Term:
    """`det(a) * inv(a)`, continued to singular matrices.

    With `b = a + u v`, a column times a row, Sherman and Morrison's formula gives the adjugate as
    `det(b) * ((1 - v inv(b) u) inv(b) + inv(b) u v inv(b))`. Where `a` is regular, `u` is zero.
    Elsewhere the vectors have no pattern, so `b` is regular unless the rank of `a` is short by two
    or more. Then the adjugate is zero.
    """
    steps = a.emitter.iota(a.shape[-1]).cast(a.dtype) + 1
    mean = _per_matrix(a.op("absolute").sum(_last_two(a))) / steps.sum([0]) / 2
    scale = is_singular.where(mean.equals(0).where(1, mean), 0)
    u, v = scale * (steps * steps).op("sin").expand(1), (steps * steps).op("cos").expand(0)
    b = a + u * v
    det = _per_matrix(b.op("det"))
    inverse = _inverse(b, det.equals(0))
    column, row = inverse @ u, v @ inverse
    return det * ((1 - v @ column) * inverse + column * row)


@derivative("cholesky")
def _cholesky(g: Term, y: Term, a: Term, *, upper: bool) -> list[Term]:
    """NumPy reads one triangle of `a`, so the gradient of the other is zero."""
    if upper:
        g, y = g.mT, y.mT
    steps = g.emitter.iota(a.shape[-1])
    is_above = steps > steps.expand(1)

    def halved(x: Term) -> Term:
        """The lower triangle, with half of the diagonal."""
        return is_above.where(0, x * (1 - 0.5 * _identity(a)))

    factor = _spared_matrices(y, g).mT
    inner = factor.op("solve", halved(factor @ is_above.where(0, g)))
    both = factor.op("solve", inner.mT)
    result = halved(both + both.mT)
    return [result.mT if upper else result]
