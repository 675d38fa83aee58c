"""Sparse products."""

from jitinterp_ir import Dim

from ..table import Contribution, derivative
from ..terms import Term


@derivative("sparse_matmul")
def _sparse_matmul(
    g: Term,
    y: Term,
    data: Term,
    indices: Term,
    pointers: Term,
    x: Term,
    *,
    rows: Dim,
    by_rows: bool,
) -> list[Contribution]:
    by_x = data.op("sparse_matmul", indices, pointers, g, rows=x.shape[0], by_rows=not by_rows)
    # Entries before the first pointer or from the last one on are not used, and read added zeros.
    entries = g.emitter.iota(data.shape[0]).cast(pointers.dtype)
    major = pointers.op("searchsorted", entries, right=True)
    is_used = (major > 0) & (major < g.emitter.size(pointers.shape[0], major.dtype))
    minor = is_used.where(indices.cast(major.dtype) + 1, 0)
    targets, sources = (major, minor) if by_rows else (minor, major)
    terms = g.pad(0, 1, 1).op("gather", targets).times(x.pad(0, 1, 1).op("gather", sources))
    return [terms.sum(range(1, x.ndim)), None, None, by_x]
