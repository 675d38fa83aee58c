"""Joins kernels that follow one another over the same rows, so that a row passes the cache once.

A softmax is three nests: for the maximum, the sum and the quotient. Joined, each row goes through
all three before the next is read, and a temporary that no one else reads shrinks to one row.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from jitinterp_ir import Dim, Shape
from jitinterp_ir.dims import product, symbols_in

from ..launches import FEW_PARTS, count_parts
from ..layout import Buffer, View
from ..sizes import Sizes
from ..steps import NativeStep
from ..work import Work
from .groups import KernelStep, kernel_step
from .loop_nests import Access, LoopNest
from .specs import CACHE_LINE

MAX_NESTS = 12
MAX_NODES = 160
LONG = 30  # nodes and operands
MAX_ROW_BYTES = 1 << 18  # of one temporary, so that a few stay in the second-level cache
MAX_LOCAL_BYTES = 256


def join_rows(work: Work, steps: Sequence[NativeStep], outputs: Sequence[View]) -> list[NativeStep]:
    uses = count_uses(steps, outputs)
    joined: list[NativeStep] = []
    start = 0
    while start < len(steps):
        chain: list[KernelStep] = []
        best, shared = 1, 0
        for step in steps[start : start + MAX_NESTS]:
            if not (isinstance(step, KernelStep) and step.nests and _follows(chain, step)):
                break
            chain.append(step)
            if len(chain) > 1:
                if not (found := _shared_axes([link.nests[0] for link in chain], work.sizes)):
                    break
                best, shared = len(chain), found
        one = _join(work, chain[:best], shared, uses) if shared else None
        joined += [one] if one else steps[start : start + best]
        start += best
    return joined


def count_uses(steps: Sequence[NativeStep], outputs: Sequence[View]) -> Counter[Buffer]:
    """In how many steps each buffer is used. Being an output counts as one."""
    uses = Counter({view.buffer for view in outputs})
    for step in steps:
        uses.update({view.buffer for view in step.used})
    return uses


def _follows(chain: Sequence[KernelStep], step: KernelStep) -> bool:
    buffers = {view.buffer for link in chain for view in link.views if view.shape}
    nodes = sum(len(link.nests[0].body.nodes) for link in (*chain, step))
    if chain and all(_is_a_long_expression(x.nests[0]) for x in (chain[-1], step)):
        return False  # `tiles` does better, and compiles no more
    return not chain or (nodes <= MAX_NODES and any(view.buffer in buffers for view in step.views))


def _is_a_long_expression(nest: LoopNest) -> bool:
    return not nest.reduced and len(nest.body.nodes) + len(nest.accesses) >= LONG


def _shared_axes(nests: Sequence[LoopNest], sizes: Sizes) -> int:
    """The most outer axes that the nests can share, each keeping to one row of what is written."""
    if any(sizes.is_data_dependent(nest.shape) or 0 in nest.shape for nest in nests):
        return 0
    every = [access for nest in nests for access in nest.accesses]
    written = {access.view.buffer: access.view.dtype for access in every if access.is_written}
    if any(written.get(a.view.buffer, a.view.dtype) != a.view.dtype for a in every):
        return 0  # a part of complex numbers would need a second pointer into the row
    most = min(min(s.free_axes for s in nests), max(len(s.shape) for s in nests) - 1)
    for shared in range(most, 0, -1):
        outer = nests[0].shape[:shared]
        if all(nest.shape[:shared] == outer for nest in nests):
            if all(keeps_to_row(a, outer, sizes) for a in every if a.view.buffer in written):
                is_shareable = sizes.at_least(product(outer), FEW_PARTS)
                return shared if is_shareable or _parts(nests, sizes) == 1 else 0
    return 0


def keeps_to_row(access: Access, outer: Shape, sizes: Sizes) -> bool:
    """If the outer strides tile the whole buffer, a view that is within it is within its row."""
    row = stride = access.strides[len(outer) - 1]
    for axis in reversed(range(len(outer))):
        if access.strides[axis] != stride:
            return False
        stride = stride * outer[axis]
    is_tiled = stride == access.view.buffer.bytes and not access.indexed
    return is_tiled and sizes.at_least(MAX_ROW_BYTES, row)


def _parts(nests: Sequence[LoopNest], sizes: Sizes) -> int:
    work = sum(product(nest.shape) * nest.element_cost for nest in nests)
    return count_parts(work, 1, sizes)


def _join(
    work: Work, chain: Sequence[KernelStep], shared: int, uses: Counter[Buffer]
) -> KernelStep | None:
    nests = [link.nests[0] for link in chain]
    parts, inside = _parts(nests, work.sizes), count_uses(chain, ())
    every = [access for nest in nests for access in nest.accesses]
    rows: dict[Buffer, tuple[Buffer, Dim]] = {}  # for a temporary: its stand-in, and part stride
    for access in every:
        buffer, row = access.view.buffer, access.strides[shared - 1]
        if access.is_written and inside[buffer] == uses[buffer] and buffer not in rows:
            layouts = tuple(
                (a.view.offset, a.strides[shared:]) for a in every if a.view.buffer is buffer
            )
            if isinstance(row, int) and row <= MAX_LOCAL_BYTES and not symbols_in(layouts):
                rows[buffer] = Buffer(row), 0
            else:
                padded = (row + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
                rows[buffer] = Buffer(padded * parts), padded

    def shrink(access: Access) -> Access:
        if access.view.buffer not in rows:
            return access
        buffer, part_stride = rows[access.view.buffer]
        strides = (0,) * shared + access.strides[shared:]
        view = replace(access.view, buffer=buffer)
        return access._replace(view=view, strides=strides, part_stride=part_stride)

    nests = [replace(nest, accesses=tuple(map(shrink, nest.accesses))) for nest in nests]
    local = {buffer for buffer, part_stride in rows.values() if part_stride == 0}
    return kernel_step(work, nests, parts, is_long=parts > 1, shared=shared, local=local)
