"""Dimensions: integers, or polynomials in named sizes such as `batch - 1`.

Polynomials are kept in one normal form, so `x[1:]` and `x[:-1]` have equal shapes. Arithmetic
whose symbols cancel gives a plain `int`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from .errors import GraphError


@dataclass(frozen=True, slots=True)
class Quotient:
    """`dividend // divisor`, where the division is not exact."""

    dividend: SymbolicDim
    divisor: int

    def __str__(self) -> str:
        return f"(({self.dividend}) // {self.divisor})"


Factor: TypeAlias = str | Quotient
Monomial: TypeAlias = tuple[Factor, ...]
Term: TypeAlias = tuple[Monomial, int]


@dataclass(frozen=True, slots=True, repr=False)
class SymbolicDim:
    """A sum of terms that has at least one symbol. Make one with `symbol` and arithmetic."""

    terms: tuple[Term, ...]

    @property
    def name(self) -> str | None:
        """The symbol's name, if this is a bare symbol."""
        match self.terms:
            case (((str(name),), 1),):
                return name
        return None

    def __add__(self, other: Dim) -> Dim:
        return _collect([*self.terms, *terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        return _collect(
            (tuple(sorted(left + right, key=str)), a * b)
            for left, a in self.terms
            for right, b in terms(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __floordiv__(self, divisor: int) -> Dim:
        if divisor < 0:
            return -self // -divisor
        whole = _collect((factors, scale // divisor) for factors, scale in self.terms)
        rest = self - whole * divisor
        if isinstance(rest, int):
            return whole
        return whole + SymbolicDim((((Quotient(rest, divisor),), 1),))

    def __repr__(self) -> str:
        text = ""
        for factors, scale in self.terms:
            parts = [str(abs(scale))] if abs(scale) != 1 or not factors else []
            text += (" - " if scale < 0 else " + ") + "*".join([*parts, *map(str, factors)])
        return text[3:] if text.startswith(" + ") else "-" + text[3:]


Dim: TypeAlias = int | SymbolicDim
Shape: TypeAlias = tuple[Dim, ...]


def symbol(name: str) -> SymbolicDim:
    """The dimension called `name`."""
    if not (name.isascii() and name.isidentifier()) or name in ("None", "True", "False"):
        raise GraphError(f"a dimension's name must be an ASCII identifier, not {name!r}")
    return SymbolicDim((((name,), 1),))


def terms(dim: Dim) -> tuple[Term, ...]:
    return dim.terms if isinstance(dim, SymbolicDim) else (((), dim),)


def _collect(parts: Iterable[Term]) -> Dim:
    scales: dict[Monomial, int] = {}
    for factors, scale in parts:
        scales[factors] = scales.get(factors, 0) + scale
    kept = [term for term in scales.items() if term[1]]
    if not any(factors for factors, _ in kept):
        return scales.get((), 0)
    return SymbolicDim(tuple(sorted(kept, key=lambda t: (-len(t[0]), list(map(str, t[0]))))))


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def total(dims: Iterable[Dim]) -> Dim:
    """As `sum`, whose time would grow with the square of the number of symbols."""
    return _collect(term for dim in dims for term in terms(dim))


def expansion(dims: Shape) -> int:
    """A bound on the number of factors in `product(dims)`, found without multiplying out."""
    return math.prod(len(terms(dim)) for dim in dims) * sum(map(_count_factors, dims))


def _count_factors(dim: Dim) -> int:
    factors = (factor for monomial, _ in terms(dim) for factor in monomial)
    return sum(1 if isinstance(f, str) else 1 + _count_factors(f.dividend) for f in factors)


def divide_exactly(dividend: Dim, divisor: Dim) -> Dim | None:
    """The polynomial `dividend / divisor`, or None if none is found."""
    if divisor == 0:
        return None
    (lead, lead_scale), quotient = terms(divisor)[0], _collect([])
    for _ in range(4 * len(terms(dividend)) + 4):
        if dividend == 0:
            return quotient
        factors, scale = terms(dividend)[0]
        rest = list(factors)
        if scale % lead_scale or any(rest.count(f) < lead.count(f) for f in lead):
            return None
        for factor in lead:
            rest.remove(factor)
        step = _collect([(tuple(rest), scale // lead_scale)])
        quotient, dividend = quotient + step, dividend - step * divisor
    return None


def evaluate(dim: Dim, sizes: Mapping[str, int]) -> int:
    """The value of `dim`, given the value of each symbol."""
    if isinstance(dim, int):
        return dim
    result = 0
    for factors, scale in dim.terms:
        for f in factors:
            scale *= sizes[f] if isinstance(f, str) else evaluate(f.dividend, sizes) // f.divisor
        result += scale
    return result


def symbols_in(item: object) -> set[str]:
    """The symbols in a dimension, or in nested tuples that hold some."""
    if isinstance(item, tuple):
        return set().union(*map(symbols_in, item))
    if isinstance(item, Quotient):
        return symbols_in(item.dividend)
    if not isinstance(item, SymbolicDim):
        return set()
    factors = tuple(f for monomial, _ in item.terms for f in monomial)
    return {f for f in factors if isinstance(f, str)} | symbols_in(factors)
