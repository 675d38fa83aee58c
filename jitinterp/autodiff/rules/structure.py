"""Views, joins, casts, choices and selections, which only move cotangents about."""

from typing import Any

import numpy as np

from jitinterp_ir import Shape

from ...ops.views import Key, split_keys
from ..table import Contribution, Scatter, Slice, derivative
from ..terms import Term


@derivative("copy", "broadcast")
def _same(g: Term, y: Term, x: Term, **attrs: Any) -> list[Term]:
    return [g]


@derivative("cast")
def _cast(g: Term, y: Term, x: Term, **attrs: Any) -> list[Term]:
    return [g.cast(x.dtype)]


@derivative("where")
def _where(
    g: Term, y: Term, mask: Term, yes: Term, no: Term, keeps_nans: bool = False
) -> list[Contribution]:
    """`keeps_nans` is for one that stands for a `maximum` or a `minimum`."""
    if keeps_nans:
        return [None, g.shared(mask.cast(g.dtype)), g.shared((~mask).cast(g.dtype))]
    return [None, mask.where(g, 0).masked(), mask.where(0, g).masked()]


@derivative("index")
def _index(g: Term, y: Term, x: Term, *, key: Key) -> list[Contribution]:
    return [None if 0 in g.shape else Slice(key, g)]


@derivative("split")
def _split(
    gs: list[Term | None], ys: Any, x: Term, *, axis: int, sizes: Shape
) -> list[Contribution]:
    pairs = zip(split_keys(x.shape, axis, sizes), gs, strict=True)
    return [[Slice(key, g) for key, g in pairs if g and 0 not in g.shape]]


@derivative("reshape")
def _reshape(g: Term, y: Term, x: Term, *, shape: Shape) -> list[Term]:
    return [g.reshape(x.shape)]


@derivative("transpose")
def _transpose(g: Term, y: Term, x: Term, *, axes: tuple[int, ...]) -> list[Term]:
    return [g.transpose(np.argsort(axes).tolist())]


@derivative("diagonal")
def _diagonal(g: Term, y: Term, x: Term) -> list[Term]:
    steps = g.emitter.iota(x.shape[-1])
    return [steps.equals(steps.expand(1)).where(g.expand(g.ndim), 0)]


@derivative("concatenate")
def _concatenate(g: Term, y: Term, *parts: Term, axis: int) -> list[Term]:
    sizes = tuple(part.shape[axis] for part in parts)
    return [g.index(key) for key in split_keys(g.shape, axis, sizes)]


@derivative("stack")
def _stack(g: Term, y: Term, *parts: Term, axis: int) -> list[Term]:
    return [g.along(axis, position) for position in range(len(parts))]


@derivative("gather")
def _gather(g: Term, y: Term, x: Term, *indices: Term) -> list[Contribution]:
    return [Scatter(indices, g.masked())]


@derivative("compress")
def _compress(g: Term, y: Term, x: Term, mask: Term, **attrs: Any) -> list[Term]:
    return [g.emitter.full(0, x.value.type).op("write", g, mask, path=()).masked()]
