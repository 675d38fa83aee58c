"""What the rules for stacks of matrices share."""

from ..terms import Term
from .masks import any_to, nonzero


def identity(a: Term) -> Term:
    steps = a.emitter.iota(a.shape[-1])
    return steps.equals(steps.expand(1)).cast(a.dtype)


def last_two(a: Term) -> tuple[int, int]:
    return a.ndim - 2, a.ndim - 1


def per_matrix(x: Term) -> Term:
    return x.expand(x.ndim, x.ndim + 1)


def as_row(x: Term) -> Term:
    return x.expand(x.ndim - 1)


def as_column(x: Term) -> Term:
    return x.expand(x.ndim)


def is_finite(a: Term) -> Term:
    return per_matrix(a.op("isfinite").op("all", axes=last_two(a)))


def spared_matrices(a: Term, g: Term) -> Term:
    """`a`, with the identity for each matrix that is neither finite nor used."""
    if not g.is_masked:
        return a
    finite = is_finite(a)
    return (finite | any_to(nonzero(g, last_two(g)), finite.shape)).where(a, identity(a))


def solved(a: Term, b: Term, is_singular: Term) -> Term:
    """The identity stands in for a singular matrix, at which `solve` would raise."""
    return is_singular.where(identity(a), a).op("solve", b)


def onto_lower_triangle(g: Term) -> Term:
    """The gradient of a function that reads a symmetric matrix from its lower triangle."""
    return halved_triangle(g + g.mT)


def is_above(a: Term) -> Term:
    steps = a.emitter.iota(a.shape[-1])
    return steps > steps.expand(1)


def halved_triangle(x: Term) -> Term:
    """The lower triangle, with half of the diagonal."""
    return is_above(x).where(0, x * (1 - 0.5 * identity(x)))
