"""Writes. The cotangent of the region goes to the value, and is then cleared in place."""

from collections.abc import Sequence
from typing import Any

from jitinterp_ir import TensorType
from jitinterp_ir.dims import product

from ...ops.registry import broadcast_shapes
from ...ops.selection import INT64
from ...ops.updates import PATH_ATTRIBUTES, Path
from ..table import NO_RULE, Contribution, derivative
from ..terms import Term, new_symbol


@derivative("write")
def _write(
    g: Term,
    y: Term,
    base: Term,
    value: Term,
    *indices: Term,
    path: Path = (),
    combine: str | None = None,
    **attrs: Any,
) -> list[Contribution]:
    region = _follow(g, path)
    if (
        not indices
        and region.shape == g.shape
        and all(op not in ("index", "part") for op, _ in path)
    ):
        return [None, region]
    taken = _select(region, indices, value)
    if ("part", True) in path:  # see `complexes.py` for the sign
        taken = -taken
    if combine in ("add", "subtract"):
        return [g, taken if combine == "add" else -taken]
    if combine in ("maximum", "minimum") and indices[0].dtype != bool and not g.is_complex:
        return _shared_by_ties(g, y, base, value, indices, path)
    if combine is not None:
        return [NO_RULE, NO_RULE]
    if indices and indices[0].dtype != bool:
        taken = _only_the_last(taken, region, indices)
    cleared = g.op("write", g.emitter.constant(0, region.dtype), *indices, path=path)
    return [cleared.masked(), taken]


def _follow(x: Term, path: Path) -> Term:
    for op, attribute in path:
        x = x.index(attribute) if op == "index" else x.op(op, **{PATH_ATTRIBUTES[op]: attribute})
    return x


def _select(region: Term, indices: Sequence[Term], value: Term) -> Term:
    if not indices:
        return region
    if indices[0].dtype != bool:
        return region.op("gather", *indices)
    rows = region.op("compress", *indices, binds=(new_symbol(),))
    if value.ndim < rows.ndim or value.shape[0] == 1:
        return rows
    return rows.op("reshape", shape=(value.shape[0], *rows.shape[1:]))


def _only_the_last(taken: Term, region: Term, indices: Sequence[Term]) -> Term:
    """Of the values that were written to one element, only the last is still there."""
    emitter, shape = taken.emitter, broadcast_shapes(*(index.shape for index in indices))
    if product(shape) == 1:
        return taken
    turns = emitter.iota(product(shape)).reshape(shape)
    table = emitter.full(0, TensorType(INT64, region.shape[: len(indices)]))
    is_last = table.op("write", turns, *indices, path=()).op("gather", *indices).equals(turns)
    return is_last.expand(*range(len(shape), taken.ndim)).where(taken, 0).masked()


def _shared_by_ties(
    g: Term, y: Term, base: Term, value: Term, indices: Sequence[Term], path: Path
) -> list[Contribution]:
    stays = base.equals(y).cast(g.dtype)
    wins = value.equals(_follow(y, path).op("gather", *indices)).cast(g.dtype)
    share = g.times(1 / stays.op("write", wins, *indices, path=path, combine="add"))
    return [share.shared(stays), _follow(share, path).op("gather", *indices).shared(wins)]
