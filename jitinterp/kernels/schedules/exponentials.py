"""The kernel for the exponentials of tiny matrices.

It halves the matrix until the Padé approximant of degree 13 is exact to rounding, and squares that
as often. Each row of a matrix is one vector.
"""

from math import comb, perm

from ..ir import (
    FLOAT64,
    INT64,
    Builder,
    Expr,
    Function,
    Name,
    Pointer,
    Scalar,
    Vector,
    apply,
    cast,
    load,
)
from ..spec import new_kernel

DEGREE = 13
PADE = [comb(DEGREE, k) / perm(2 * DEGREE, k) for k in range(DEGREE + 1)]
EXACT_NORM = 5.3  # up to which that approximant is exact
MAX_SQUARINGS = 8  # Each may double the error, and SciPy has ways of needing fewer.


class _Matrices:
    """Dense matrices of one size."""

    def __init__(self, out: Builder, n: int) -> None:
        self.out, self.n, self.vector = out, n, Vector(FLOAT64, n)

    def new(self, name: str) -> Name:
        return self.out.allocate(name, FLOAT64, self.n**2)

    def row(self, matrix: Name, i: Expr) -> Expr:
        return load(matrix, i * self.n, 1, self.n)

    def scaled(self, factor: Expr | float, row: Expr, rest: Expr) -> Expr:
        return apply("multiply_add", cast(factor, self.vector), row, rest)

    def multiply(self, result: Name, a: Name, b: Name) -> None:
        out, n = self.out, self.n
        with out.loop("i", 0, n, compact=True) as i:
            sums = out.let("sums", cast(0, self.vector))
            with out.loop("k", 0, n) as k:
                out.assign(sums, self.scaled(a[i * n + k], self.row(b, k), sums))
            out.store(result, i * n, sums)

    def combine(self, result: Name, *terms: tuple[Expr | float, Name], diagonal: float = 0) -> None:
        out, n = self.out, self.n
        with out.loop("i", 0, n, compact=True) as i:
            total = cast(0, self.vector)
            for factor, matrix in terms:
                total = self.scaled(factor, self.row(matrix, i), total)
            out.store(result, i * n, total)
            if diagonal:
                out.store(result, i * (n + 1), result[i * (n + 1)] + diagonal)

    def solve(self, a: Name, x: Name) -> None:
        """Gauss-Jordan elimination with partial pivoting, in place. `a` is well conditioned."""
        out, n = self.out, self.n
        with out.loop("k", 0, n, compact=True) as k:
            best = out.let("best", k)
            with out.loop("i", k + 1, n) as i, out.when(abs(a[i * n + k]) > abs(a[best * n + k])):
                out.assign(best, i)
            pivot, tops = out.let("pivot", cast(a[best * n + k], self.vector)), []
            for matrix in (a, x):
                tops.append(out.let("top", self.row(matrix, best) / pivot))
                out.store(matrix, best * n, self.row(matrix, k))
                out.store(matrix, k * n, tops[-1])
            with out.loop("i", 0, n, compact=True) as i, out.when(i.differs(k)):
                factor = out.let("factor", -a[i * n + k])
                for matrix, top in zip((a, x), tops, strict=True):
                    out.store(matrix, i * n, self.scaled(factor, top, self.row(matrix, i)))


def expm_kernel(element: Scalar, n: int) -> Function:
    """The range counts dense matrices. It sets a flag, and stops, at a norm that is too large."""
    out = new_kernel()
    _, begin, end = out.function.parameters
    sources = out.parameter("sources", Pointer(element, "source"))
    results = out.parameter("results", Pointer(element, "target 0"))
    doubtful, m = out.parameter("doubtful", Pointer(INT64, "target 1")), _Matrices(out, n)
    a, a2, a4, a6, odd, even, s, t = map(m.new, ["a", "a2", "a4", "a6", "odd", "even", "s", "t"])
    source, result = m.new("source"), m.new("result")
    with out.loop("item", begin, end) as item:
        with out.loop("i", 0, n * n) as i:
            out.store(source, i, cast(sources[item * n * n + i], FLOAT64))
        norm = out.let("norm", 0.0)
        with out.loop("i", 0, n, compact=True) as i:
            size = out.let("size", 0.0)
            with out.loop("j", 0, n) as j:
                out.assign(size, size + abs(source[i * n + j]))
            out.assign(norm, apply("maximum", norm, size))
        with out.when(~(norm < EXACT_NORM * 2**MAX_SQUARINGS)):
            out.store(doubtful, 0, 1)
            out.give(0)
        scale, squarings = out.let("scale", 1.0), out.let("squarings", 0)
        with out.repeat(norm * scale > EXACT_NORM):
            out.assign(scale, scale * 0.5)
            out.assign(squarings, squarings + 1)
        m.combine(a, (scale, source))
        for power, left, right in ((a2, a, a), (a4, a2, a2), (a6, a2, a4)):
            m.multiply(power, left, right)
        for part, weights in ((even, PADE[::2]), (s, PADE[1::2])):
            m.combine(s, *zip(weights[4:], (a2, a4, a6), strict=True))
            m.multiply(t, a6, s)
            m.combine(
                part, (1, t), *zip(weights[1:4], (a2, a4, a6), strict=True), diagonal=weights[0]
            )
        m.multiply(odd, a, s)
        m.combine(s, (1, even), (-1, odd))
        m.combine(result, (1, even), (1, odd))
        m.solve(s, result)
        with out.loop("squaring", 0, squarings, compact=True):
            m.combine(t, (1, result))
            m.multiply(result, t, t)
        with out.loop("i", 0, n * n) as i:
            out.store(results, item * n * n + i, cast(result[i], element))
    out.give(0)
    return out.function
