"""Determinants. The gradient of one is its matrix of cofactors, which exists at any rank."""

import math

from jitinterp_ir import Graph

from ..table import Contribution, derivative
from ..terms import Term
from .matrices import (
    as_column,
    as_row,
    identity,
    is_finite,
    last_two,
    per_matrix,
    solved,
    spared_matrices,
)
from .spectra import thin_svd

ILL_CONDITIONED = 1e6  # an inverse then costs the second derivative six of its digits


@derivative("slogdet")
def _slogdet(gs: list[Term | None], ys: list[Term], a: Term) -> list[Contribution]:
    """The logarithm is -inf at a singular matrix, and its gradient NaN."""
    if gs[1] is None:
        return [None]
    g, is_singular = per_matrix(gs[1]), per_matrix(ys[0].equals(0))
    inverse = solved(spared_matrices(a, g), identity(a), is_singular)
    return [g.times(is_singular.where(math.nan, inverse.mT))]


@derivative("det")
def _det(g: Term, y: Term, a: Term) -> list[Term]:
    g = per_matrix(g)
    if a.shape[-1] == 1:
        return [g]
    if a.shape[-1] in (2, 3):
        return [g.times(_small_cofactors(a))]
    a = spared_matrices(a, g)
    # Differentiating the adjugate's formula would go wrong at and near singular matrices.
    cofactors = _adjugate(a, per_matrix(y.equals(0))).mT
    attrs = {"backward": _cofactor_rule(a), "results": 1, "hidden": 0, "label": "det"}
    return [g.times(a.emitter.node("custom_gradient", cofactors, a, a, **attrs)[0])]


def _small_cofactors(a: Term) -> Term:
    """Polynomials, which fuse, and which are right at any rank and to any order."""

    def rolled(*shifts: int) -> Term:
        x, size = a, a.shape[-1]
        for axis, shift in zip(last_two(a), shifts, strict=True):
            tail, head = x.along(axis, (shift, 1, size - shift)), x.along(axis, (0, 1, shift))
            x = tail.op("concatenate", head, axis=axis)
        return x

    if a.shape[-1] == 2:
        return rolled(1, 1) * (2 * identity(a) - 1)
    return rolled(1, 1) * rolled(2, 2) - rolled(1, 2) * rolled(2, 1)


def _adjugate(a: Term, is_singular: Term) -> Term:
    """`det(a) * inv(a)`, continued to singular matrices.

    With `b = a + u v`, a column times a row, Sherman and Morrison's formula gives the adjugate as
    `det(b) * ((1 - v inv(b) u) inv(b) + inv(b) u v inv(b))`. Where `a` is regular, `u` is zero.
    Elsewhere the vectors have no pattern, so `b` is regular unless the rank of `a` is short by two
    or more. Then the adjugate is zero.
    """
    steps = a.emitter.iota(a.shape[-1]).cast(a.dtype) + 1
    mean = per_matrix(a.op("absolute").sum(last_two(a))) / steps.sum([0]) / 2
    scale = is_singular.where(mean.equals(0).where(1, mean), 0)
    u, v = scale * (steps * steps).op("sin").expand(1), (steps * steps).op("cos").expand(0)
    b = a + u * v
    det = per_matrix(b.op("det"))
    # `inverse @ u` would not do: it has no digits left where `b` is singular but for rounding.
    inverse, column = (solved(b, right, det.equals(0)) for right in (identity(a), u))
    return det * ((1 - v @ column) * inverse + column * (v @ inverse))


def _cofactor_rule(like: Term) -> Graph:
    """From a cotangent of the cofactors, and the matrix, to the cotangent of the matrix.

    At a diagonal matrix, cofactor (i, i) changes with element (j, j), and (i, j) against (j, i), by
    the product of the other diagonal elements: `pairs[i, j]`. Any matrix is diagonal between a
    `left` and a `right` factor. The identity and the inverse are the cheap choice, and the singular
    vectors are the one that divides by nothing.
    """
    body = like.emitter.inner()
    g, a = (body.placeholder(like.value.type) for _ in range(2))
    eye, det = identity(a), per_matrix(a.op("det"))
    size, inverse_size = (
        per_matrix(x.op("absolute").sum(last_two(a))) for x in (a, solved(a, eye, det.equals(0)))
    )
    limit = ILL_CONDITIONED * body.size(a.shape[-1], a.dtype).op("power", 3)
    is_well = det.op("not_equal", 0) & (size * inverse_size < limit)
    is_ill = is_finite(a) & is_well.op("logical_not")
    inverse = solved(a, eye, is_ill)  # the next order solves with its transpose, which may raise
    left, right, pairs = (
        is_ill.where(*choices)
        for choices in zip(_by_singular_values(a, is_ill), (eye, inverse, det), strict=True)
    )
    pairs, turned = pairs * (1 - eye), left.mT @ g @ right
    diagonal = (pairs * as_row(turned.op("diagonal"))).sum([a.ndim - 1])
    result = left @ (eye * as_column(diagonal) - pairs * turned.mT) @ right.mT
    return body.graph("backward", [g, a], [result])


def _by_singular_values(a: Term, is_wanted: Term) -> list[Term]:
    """`left`, `right` and `pairs`. The decomposition runs only if some matrix wants it."""
    then, otherwise = a.emitter.inner(), a.emitter.inner()
    x = then.placeholder(a.value.type)
    u, values, vh = thin_svd(x)
    steps = then.iota(x.shape[-1])
    is_left_out = steps.equals(steps.expand(1)) | steps.equals(steps.expand(1, 2))
    others = is_left_out.where(1, as_row(as_row(values))).op("prod", axes=(x.ndim,))
    pairs = others * per_matrix(u.op("det") * vh.op("det"))
    unused = otherwise.placeholder(a.value.type)
    graphs = {
        "then": then.graph("then", [x], [u, vh.mT, pairs]),
        "otherwise": otherwise.graph("otherwise", [unused], [unused] * 3),
    }
    flag = is_wanted.op("any", axes=tuple(range(a.ndim)))
    return a.emitter.node("cond", flag, is_wanted.where(a, 0), **graphs)
