"""Reductions."""

from typing import Any

from ..table import derivative
from ..terms import Term


@derivative("sum")
def _sum(g: Term, y: Term, x: Term, *, axes: tuple[int, ...], **attrs: Any) -> list[Term]:
    g = g.cast(x.dtype)
    return [(g.expand(*axes) if g.ndim else g).broadcast(x.shape)]
