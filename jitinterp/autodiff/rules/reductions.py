"""Sums, products and extremes."""

from typing import Any

import numpy as np

from ..table import derivative
from ..terms import Term


def _restored(reduced: Term, axes: tuple[int, ...]) -> Term:
    """So that it broadcasts against the operand."""
    return reduced.expand(*axes) if reduced.ndim else reduced


@derivative("sum")
def _sum(g: Term, y: Term, x: Term, *, axes: tuple[int, ...], **attrs: Any) -> list[Term]:
    return [_restored(g.cast(x.dtype), axes).broadcast(x.shape)]


@derivative("prod")
def _prod(g: Term, y: Term, x: Term, *, axes: tuple[int, ...], **attrs: Any) -> list[Term]:
    """What comes before an element, times what comes after. `y / x` would fail at zeros."""
    g, factors = _restored(g, axes), x.cast(y.dtype)
    for axis in axes:
        before = _product_before(factors, axis)
        after = _product_before(factors.flip(axis), axis).flip(axis)
        g = g.times(before.times(after))
        factors = factors.op("prod", axes=(axis,)).expand(axis)
    return [g.cast(x.dtype)]


def _product_before(x: Term, axis: int) -> Term:
    return x.op("accumulate", combine="multiply", axis=axis).shift(axis, 1)


@derivative("max", "min")
def _extreme(g: Term, y: Term, x: Term, *, axes: tuple[int, ...]) -> list[Term]:
    """The elements that are the result share the gradient equally. Any NaN is the result."""
    wins = x.equals(_restored(y, axes)) | x.op("isnan")
    wide = np.promote_types(g.dtype, np.float32)  # a float16 cannot count past 2048
    share = (g.cast(wide) / wins.cast(wide).sum(axes)).cast(g.dtype)
    return [wins.where(_restored(share, axes), 0)]
