"""Symmetric eigenproblems, singular values, and what is computed from them.

The vectors of a repeated value have no derivative. A function of them may have one, as a matrix's
logarithm has at the identity, but it is a limit that the cotangents do not determine, not even when
they are zero. So it comes out as NaN. Vectors that are not used at all do no harm.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Dim, Shape

from ...ops.selection import INT64
from ..terms import Term
from .calls import NoRule, Pairs, as_array, call, call_rule, require_default, require_fixed
from .masks import nonzero, spared
from .matrices import (
    as_column,
    as_row,
    identity,
    is_above,
    last_two,
    onto_lower_triangle,
    per_matrix,
    solved,
)

CLOSE = 1e-11  # a gap this small, beside the largest value, leaves the vectors five digits
ROUNDINGS = 16  # of the two values themselves, which matter in float32

Seeds = list[Term | None]


def _shaped(terms: Sequence[Term | None], *shapes: Shape) -> list[Any]:
    return [x and x.reshape(shape) for x, shape in zip(terms, shapes, strict=True)]


def _resolution(values: Term) -> Term:
    """How far each value must lie from another to be told from it."""
    sizes, last = values.op("absolute"), values.ndim - 1
    largest = sizes.pad(last, 1, 0).op("max", axes=(last,))
    return CLOSE * as_column(largest) + (ROUNDINGS * float(np.finfo(values.dtype).eps)) * sizes


def _inverse_gaps(values: Term) -> Term:
    """`1 / (values[j] - values[i])`, with zeros on the diagonal and NaN for a repeated value."""
    gaps = as_row(values) - as_column(values)
    is_apart = gaps.op("absolute") > as_row(_resolution(values))
    return (identity(gaps) > 0).where(0, is_apart.where(1 / gaps, math.nan))


def _used(g: Term | None, shape: Shape) -> Term | None:
    """Which elements of a result are used at all, or None if all are."""
    return (used := g and g.support and g.support()) and used.reshape(shape)


def _used_columns(g: Term | None, shape: Shape) -> Term | None:
    return (used := _used(g, shape)) and as_row(used.op("any", axes=(len(shape) - 2,)))


def _weighted(left: Term, g: Term, right: Term, used: Term | None = None) -> Term:
    """`left @ diag(g) @ right`. The next derivative must see which vectors are `used`."""
    if used and g.emitter.is_nested:
        left, right = as_row(used).where(left, 0), as_column(used).where(right, 0)
    return as_row(g).times(left) @ (spared(right, as_column(nonzero(g))) if g.is_masked else right)


# Eigenvalues.


def _symmetric(g: Term, triangle: str) -> Term:
    lower = onto_lower_triangle(g)
    return lower if triangle.upper() == "L" else lower.mT


@call_rule("np.linalg.eigvalsh")
def _eigvalsh(gs: list[Term], ys: list[Term], a: Any, UPLO: str = "L") -> Pairs:
    x = as_array(ys[0].emitter, a, ys[0].dtype)
    square = (*x.shape[:-1], x.shape[-2])
    return _eigh(
        [gs[0], None], call("np.linalg.eigh", x, [square[:-1], square], UPLO=UPLO), a, UPLO
    )


@call_rule("np.linalg.eigh")
def _eigh(gs: Seeds, ys: list[Term], a: Any, UPLO: str = "L") -> Pairs:
    shape = as_array(ys[0].emitter, a, ys[0].dtype).shape
    square = (*shape[:-1], shape[-2])
    (by_values, by_vectors), (values, v) = (_shaped(t, square[:-1], square) for t in (gs, ys))
    parts = [_weighted(v, by_values, v.mT, _used(gs[0], square[:-1]))] if by_values else []
    if by_vectors:
        used, factors = _used_columns(gs[1], square), _inverse_gaps(values)
        if used and v.emitter.is_nested:
            x = as_array(v.emitter, a, v.dtype).reshape(square)
            x = x if UPLO.upper() == "L" else x.mT
            parts.append(_by_solving(by_vectors, is_above(x).where(x.mT, x), values, v, used))
        else:
            factors = used.where(factors, 0) if used else factors
            parts.append(v @ (factors * (v.mT @ by_vectors)) @ v.mT)
    return [(a, _symmetric(sum(parts[1:], parts[0]), UPLO).reshape(shape))]


def _by_solving(g: Term, a: Term, values: Term, v: Term, used: Term) -> Term:
    """The vectors' contribution, in terms of the `used` ones alone: a linear system for each.

    The usual formula has all the vectors in it, so its derivative is NaN if any values repeat.
    """
    last, fixed = a.ndim - 1, values.op("stop_gradient")
    rows, shifts = used.where(v, 0).mT, per_matrix(used.along(last - 1, 0).where(values, 0))
    repeats = _inverse_gaps(fixed).op("isnan").op("any", axes=(last,))
    size = per_matrix(as_column(fixed.op("absolute").sum([last - 1])))
    lift = size.equals(0).where(1, size) * as_column(rows) * as_row(rows)
    systems = shifts * identity(a) - a.expand(last - 1) + lift
    skipped = per_matrix(repeats | ~used.along(last - 1, 0))
    sides = g.mT - rows * as_column((rows * g.mT).sum([last]))
    found = solved(systems.cast(float), as_column(sides).cast(float), skipped).cast(a.dtype)
    found = found.along(last + 1, 0)
    spoilt = as_column(repeats) & used.mT
    return (found * spoilt.where(math.nan, a.emitter.constant(1, a.dtype))).mT @ rows


# Singular values.


def _rank(x: Term) -> Dim:
    """The number of singular values."""
    rows, columns = x.shape[-2:]
    if isinstance(excess := rows - columns, int):
        return rows if excess < 0 else columns
    emitter = x.emitter
    return emitter.dimension(emitter.size(rows, INT64).op("minimum", emitter.size(columns, INT64)))


def thin_svd(x: Term) -> list[Term]:
    batch, (rows, columns), k = x.shape[:-2], x.shape[-2:], _rank(x)
    shapes = [(*batch, rows, k), (*batch, k), (*batch, k, columns)]
    return call("np.linalg.svd", x, shapes, full_matrices=False)


@call_rule("np.linalg.svdvals")
def _svdvals(gs: Sequence[Any], ys: list[Term], a: Any) -> Pairs:
    u, values, vh = thin_svd(as_array(ys[0].emitter, a, ys[0].dtype))
    return [(a, _weighted(u, gs[0].reshape(values.shape), vh, _used(gs[0], values.shape)))]


@call_rule("np.linalg.svd")
def _svd(
    gs: Seeds,
    ys: list[Term],
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    hermitian: Any = False,
) -> Pairs:
    require_default(hermitian=hermitian)
    require_fixed(full_matrices=full_matrices)
    if len(ys) == 1:
        return _svdvals(gs, ys, a)
    x = as_array(ys[0].emitter, a, ys[0].dtype)
    batch, (rows, columns), k = x.shape[:-2], x.shape[-2:], _rank(x)
    wide, high = (rows, columns) if full_matrices else (k, k)
    shapes = (*batch, rows, wide), (*batch, k), (*batch, high, columns)
    (by_u, by_values, by_vh), (u, values, vh) = (_shaped(t, *shapes) for t in (gs, ys))
    u, v = (t.along(t.ndim - 1, (0, 1, k)) for t in (u, vh.mT))
    parts = [_weighted(u, by_values, v.mT, _used(gs[1], shapes[1]))] if by_values else []
    if by_u:
        parts.append(_by_vectors(by_u, u, values, v, _used_columns(gs[0], shapes[0])))
    if by_vh:
        used = _used(gs[2], shapes[2])
        used = used and as_row(used.op("any", axes=(used.ndim - 1,)))
        parts.append(_by_vectors(by_vh.mT, v, values, u, used).mT)
    return [(a, sum(parts[1:], parts[0]))]


def _by_vectors(g: Term, u: Term, values: Term, v: Term, used: Term | None) -> Term:
    """What the left singular vectors contribute. `g` may have columns past those of `u`."""
    last, k, whole = g.ndim - 1, u.shape[-1], g
    g = g.along(last, (0, 1, k))
    inside, sums = u.mT @ g, as_row(values) + as_column(values)
    factors = _inverse_gaps(values) * (sums > 0).where(as_row(values) / sums, 0)
    if used:
        used = used.along(last, (0, 1, k))
        factors = (used | used.mT).where(factors, 0)
    total = u @ (factors * (inside - inside.mT))
    if u.shape[-2] != k:  # the vectors can also turn out of their span
        is_square = g.emitter.size(u.shape[-2] - k, INT64).equals(0)
        inverses = (values > _resolution(values)).where(1 / values, math.nan)
        inverses = as_row(is_square.where(0, inverses))
        total += (g - u @ inside) * (used.where(inverses, 0) if used else inverses)
    if whole.shape[-1] != k:  # the other columns are an arbitrary basis
        others = whole.along(last, (k, 1, whole.shape[-1] - k))
        total += per_matrix(others.times(math.nan).sum(last_two(others)))
    return total @ v.mT


@call_rule("np.linalg.norm")
def _norm(
    gs: list[Term], ys: list[Term], x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False
) -> Pairs:
    """The other orders are written in primitives."""
    require_fixed(ord=ord, axis=axis)
    a = as_array(ys[0].emitter, x, ys[0].dtype)
    axes = list(range(a.ndim)) if axis is None else axis
    if ord not in (2, -2, "nuc") or type(axes) is not list or len(axes) != 2:
        raise NoRule("with these arguments")
    axes = [k % a.ndim for k in axes]
    order = [*(k for k in range(a.ndim) if k not in axes), *axes]
    u, values, vh = thin_svd(a.transpose(order))
    last, g = values.ndim - 1, as_column(gs[0].reshape(values.shape[:-1]))
    if ord == "nuc":
        shares = (values > 0).cast(g.dtype)
    else:
        chosen = values.along(last, 0 if ord == 2 else values.shape[-1] - 1)
        wins = values.equals(as_column(chosen)).cast(g.dtype)
        shares = (values > 0).where(wins / as_column(wins.sum([last])), 0)
    return [
        (x, _weighted(u, g.shared(shares), vh, shares > 0).transpose(np.argsort(order).tolist()))
    ]


@call_rule("np.linalg.matrix_norm")
def _matrix_norm(
    gs: list[Term], ys: list[Term], x: Any, *, keepdims: Any = False, ord: Any = "fro"
) -> Pairs:
    return _norm(gs, ys, x, ord, [-2, -1])


# Least squares. These hold while the rank does not change, as elsewhere the functions jump.


@call_rule("np.linalg.pinv")
def _pinv(gs: list[Term], ys: list[Term], a: Any, rcond: Any = None, *, rtol: Any = None) -> Pairs:
    require_default(rcond=rcond, rtol=rtol)
    x = as_array(ys[0].emitter, a, ys[0].dtype)
    g, y = _shaped([gs[0], ys[0]], x.mT.shape, x.mT.shape)
    left, right = g.mT @ (y @ y.mT), y.mT @ (y @ g.mT)
    return [(a, left - x @ (y @ left) + right - right @ y @ x - y.mT @ (g @ y.mT))]


@call_rule("np.linalg.lstsq")
def _lstsq(gs: Seeds, ys: list[Term], a: Any, b: Any, rcond: Any = None) -> Pairs:
    require_default(rcond=rcond)
    if gs[0] is None or any(gs[1:]):
        raise NoRule("but that of its solution")
    x, sides = (as_array(ys[0].emitter, item, float) for item in (a, b))
    (rows, columns), count = x.shape, sides.shape[1] if sides.ndim == 2 else 1
    g, y = (t.cast(float).reshape((columns, count)) for t in (gs[0], ys[0]))
    (inverse,) = call("np.linalg.pinv", x, [(columns, rows)], rtol=None)  # the cutoff of lstsq
    by_b, residuals = inverse.mT @ g, sides.reshape((rows, count)) - x @ y
    by_a = residuals @ (inverse @ by_b).mT - by_b @ y.mT + inverse.mT @ y @ (g - x.mT @ by_b).mT
    return [(a, by_a), (b, by_b.reshape(sides.shape))]
