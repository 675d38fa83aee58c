"""Triangular, banded and factored systems, and the matrix exponential."""

from ...ops.views import whole
from ..table import derivative
from ..terms import Term
from .masks import nonzero, spared
from .matrices import (
    as_column,
    halved_triangle,
    identity,
    is_above,
    last_two,
    per_matrix,
    spared_matrices,
)


def _within(x: Term, *, lower: bool, unit: bool = False) -> Term:
    """Zero where a triangular op does not read. It is computed by columns, as LAPACK wants it."""
    above = is_above(x)
    kept = (above if lower else above.mT) if unit else ~(above.mT if lower else above)
    return kept.where(x.mT, 0).mT


def _solve(a: Term, b: Term, *, lower: bool, unit: bool = False) -> Term:
    return a.op("solve_triangular", b, lower=lower, unit=unit)


def _multiply(a: Term, b: Term, *, lower: bool, unit: bool = False) -> Term:
    return a.op("multiply_triangular", b, lower=lower, unit=unit)


def _outer(g: Term, x: Term) -> Term:
    """`g @ x.mT`, by columns."""
    if g.is_masked:
        x = spared(x, nonzero(g, (g.ndim - 2,)))
    if g.shape[-1] == 1:
        return g.mT.times(x).mT
    return (x.op("copy", order="K") @ g.mT.op("copy", order="K")).mT


@derivative("solve_triangular")
def _solve_triangular(g: Term, y: Term, a: Term, b: Term, *, lower: bool, unit: bool) -> list[Term]:
    by_b = _solve(spared_matrices(a, g).mT, g, lower=not lower, unit=unit)
    return [_within(_outer(-by_b, y), lower=lower, unit=unit), by_b]


@derivative("multiply_triangular")
def _product(g: Term, y: Term, a: Term, b: Term, *, lower: bool, unit: bool) -> list[Term]:
    by_b = _multiply(spared_matrices(a, g).mT, g, lower=not lower, unit=unit)
    return [_within(_outer(g, b), lower=lower, unit=unit), by_b]


@derivative("invert_triangular")
def _invert_triangular(g: Term, y: Term, a: Term, *, lower: bool) -> list[Term]:
    inverse = spared_matrices(y, g)
    left = _multiply(inverse.mT, _within(g, lower=lower), lower=not lower)
    is_passed_on = is_above(g) if lower else is_above(g).mT
    return [is_passed_on.where(g, -_multiply(inverse, left.mT, lower=lower).mT)]


@derivative("cho_solve")
def _cho_solve(
    g: Term, y: Term, a: Term, factor: Term, b: Term, *, lower: bool
) -> list[Term | None]:
    by_b = a.op("cho_solve", spared_matrices(factor, g), g, lower=lower)
    by_a = halved_triangle(_outer(-by_b, y).mT + _outer(y, -by_b).mT)
    return [by_a if lower else by_a.mT, None, by_b]


def _only_diagonal(g: Term) -> Term | None:
    """The diagonal, as a column, of a cotangent that the rule of `diagonal` has made.

    It may have been transposed or masked since.
    """
    emitter, maker = g.emitter, g.emitter.makers.get(g.value)
    if maker and maker.op == "transpose" and g.mT.value is maker.inputs[0]:
        return _only_diagonal(g.mT)
    if maker is None or maker.op != "where" or emitter.term(maker.inputs[2]).number != 0:
        return None
    mask, chosen = (emitter.term(value).masked(g.is_masked) for value in maker.inputs[:2])
    if chosen.shape != g.shape or g.shape[-1] == 1:
        is_column = chosen.shape[-1:] in ((), (1,))
        return chosen if is_column and _is_identity(mask) else None
    column = _only_diagonal(chosen)
    return column and as_column(mask.broadcast(g.shape).op("diagonal")).where(column, 0)


def _is_identity(mask: Term) -> bool:
    makers = mask.emitter.makers
    test = makers.get(mask.value)
    if test is None or test.op != "equal":
        return False
    steps, turned = (makers.get(value) for value in test.inputs)
    if steps is None or turned is None or steps.op != "iota" or turned.inputs != steps.outputs:
        return False
    return turned.attrs.get("key") == (whole(mask.shape[-1]), None)


@derivative("cho_factor")
def _cho_factor(g: Term, y: Term, a: Term, *, lower: bool) -> list[Term]:
    """The triangle that is not read is passed on, and so is its cotangent."""
    if column := _only_diagonal(g):  # as of a determinant, which takes half of the arithmetic
        factor = spared_matrices(y, g) if lower else spared_matrices(y, g).mT
        inverse = factor.op("invert_triangular", lower=True)
        weights = column.times(as_column(factor.op("diagonal")))
        scaled = _within(weights.mT.times(inverse.mT).mT, lower=True)
        result = halved_triangle(_multiply(inverse.mT, scaled, lower=False).mT)
        return [result if lower else result.mT]
    if not lower:
        g, y = g.mT, y.mT
    upper = spared_matrices(y, g).mT
    inner = _multiply(upper, _within(g, lower=True), lower=False)
    inner = _solve(upper, _within(inner * (1 - 0.5 * identity(g)).mT, lower=True), lower=False)
    both = _solve(upper, inner.mT, lower=False)
    result = is_above(g).where(g, halved_triangle(both + both.mT))
    return [result if lower else result.mT]


@derivative("lu_factor")
def _lu_factor(gs: list[Term], ys: list[Term], a: Term) -> list[Term]:
    """With `a[order] = L @ U`, a change `d` of that moves both by triangles of `L⁻¹ d U⁻¹`."""
    g, lu = gs[0], spared_matrices(ys[0], gs[0])
    by_lower = _multiply(lu.mT, _within(g, lower=True, unit=True), lower=False, unit=True)
    by_upper = _multiply(lu, _within(g, lower=False).mT, lower=False).mT
    inner = _solve(lu.mT, is_above(g).mT.where(by_lower, by_upper), lower=False, unit=True)
    permuted = _solve(lu, inner.mT, lower=False).mT
    places = ys[1].op("pivot_order").op("argsort", axis=a.ndim - 2, stable=True)
    stack = [
        g.emitter.iota(n).expand(*range(1, a.ndim - 1 - k)) for k, n in enumerate(a.shape[:-2])
    ]
    return [permuted.op("gather", *stack, places)]


def _moved(x: Term, axis: int, offset: int) -> Term:
    """Element `i + offset` at each place `i` of an axis, or zero if there is none."""
    padded = x.pad(axis, max(-offset, 0), max(offset, 0))
    return padded.along(axis, (max(offset, 0), 1, x.shape[axis]))


@derivative("solve_banded")
def _solve_banded(g: Term, y: Term, band: Term, b: Term, *, below: int, above: int) -> list[Term]:
    axis, offsets = band.ndim - 2, range(-above, below + 1)  # of the row from the column
    turned = [_moved(band.along(axis, above + k), axis, -k) for k in reversed(offsets)]
    by_b = g.emitter.op("stack", *turned, axis=axis).op("solve_banded", g, below=above, above=below)
    rows = [-_moved(by_b, axis, k).times(y).sum([axis + 1]) for k in offsets]
    return [g.emitter.op("stack", *rows, axis=axis), by_b]


@derivative("expm")
def _expm(g: Term, y: Term, a: Term) -> list[Term]:
    """A corner of the exponential of `[[a.T, g], [0, a.T]]`. A large `g` would cost digits."""
    rows, columns = last_two(a)
    n, turned = a.shape[-1], spared_matrices(a, g).mT
    size = per_matrix(g.op("stop_gradient").op("absolute").sum([rows, columns]))
    size = size.equals(0).where(1, size)
    top = turned.op("concatenate", g / size, axis=columns)
    whole = top.op("concatenate", turned.pad(columns, n, 0), axis=rows).op("expm")
    return [whole.along(rows, (0, 1, n)).along(columns, (n, 1, n)) * size]
