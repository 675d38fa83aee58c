"""Runs the kernels of a long expression tile by tile, so that it passes over memory once.

Fusion cuts such an expression into kernels of bounded size, which keeps compile time linear. One
small kernel then calls each of them on a few rows, before it goes on to the next rows. What they
hand to each other shrinks to those rows, and stays in the cache.
"""

from collections import Counter
from collections.abc import Sequence

from jitinterp_ir import Dim, Shape
from jitinterp_ir.dims import product

from ...kernels.build import Kernel
from ...kernels.schedules.chains import Link, chain_kernel
from ...vm.opcodes import Mode
from ..launches import FEW_PARTS, KernelPlan, count_parts, merge_axes
from ..layout import Buffer, View
from ..sizes import Sizes
from ..steps import NativeStep
from ..work import Work
from .groups import KernelStep, reserve
from .loop_nests import LoopNest
from .rows import count_uses, keeps_to_row
from .specs import CACHE_LINE

TILE_ELEMENTS = 256
WORTH_TILING = 1 << 13  # elements
MAX_LINKS = 32


def run_in_tiles(
    work: Work, steps: Sequence[NativeStep], outputs: Sequence[View]
) -> list[NativeStep]:
    """No two inputs may overlap, if one of them is written."""
    uses, done, start = count_uses(steps, outputs), list[NativeStep](), 0
    while start < len(steps):
        chain, outer = list[KernelStep](), None
        for step in steps[start : start + MAX_LINKS]:
            if not (isinstance(step, KernelStep) and _can_be_a_link(step)):
                break
            if chain and not (found := _common_rows([*chain, step], work.sizes)):
                break
            outer = found if chain else None
            chain.append(step)
        tiled = _tiled(work, chain, outer, uses) if outer else None
        count = max(len(chain), 1)
        done += [tiled] if tiled else steps[start : start + count]
        start += count
    return done


def _can_be_a_link(step: KernelStep) -> bool:
    if len(step.nests) != 1 or step.plan.can_fail or not (nest := step.nests[0]).free_axes:
        return False
    return step.plan.total == product(_outermost(nest)) and not any(
        access.part_stride for access in nest.accesses
    )


def _outermost(nest: LoopNest) -> Shape:
    """The axes that the kernel's outermost loop runs over."""
    strides = [access.strides for access in nest.accesses]
    counts = range(nest.free_axes, 0, -1)
    return nest.shape[
        : next(n for n in counts if len(merge_axes(nest.shape, range(n), strides)) < 2)
    ]


def _common_rows(chain: Sequence[KernelStep], sizes: Sizes) -> Shape | None:
    """Outer axes along which each pass has its own elements of all that is written."""
    nests = [link.nests[0] for link in chain]
    earlier = {view.buffer for link in chain[:-1] for view in link.views if view.shape}
    if earlier.isdisjoint(view.buffer for view in chain[-1].views):
        return None
    outer = min(map(_outermost, nests), key=len)
    if any(
        nest.shape[: len(outer)] != outer or sizes.is_data_dependent(nest.shape) for nest in nests
    ):
        return None
    every = [access for nest in nests for access in nest.accesses]
    for buffer in {access.view.buffer for access in every if access.is_written}:
        accesses = [access for access in every if access.view.buffer is buffer]
        places = {(a.view.offset, a.view.dtype, a.view.shape, a.strides) for a in accesses}
        is_in_step = len(places) == 1 and all(accesses[0].strides[: len(outer)])
        if not (is_in_step or all(keeps_to_row(a, outer, sizes) for a in accesses)):
            return None
    is_large = sizes.at_least(product(nests[0].shape), WORTH_TILING)
    return outer if is_large and sizes.at_least(product(outer), FEW_PARTS) else None


def _tiled(
    work: Work, chain: Sequence[KernelStep], outer: Shape, uses: Counter[Buffer]
) -> KernelStep | None:
    sizes, nests = work.sizes, [link.nests[0] for link in chain]
    every = [access for nest in nests for access in nest.accesses]
    inside, rows = count_uses(chain, ()), dict[Buffer, Dim]()  # the bytes of a temporary's row
    for access in every:
        buffer = access.view.buffer
        is_inner = access.is_written and buffer.is_temporary and inside[buffer] == uses[buffer]
        if is_inner and all(
            keeps_to_row(a, outer, sizes) for a in every if a.view.buffer is buffer
        ):
            rows[buffer] = access.strides[len(outer) - 1]
    tile = TILE_ELEMENTS
    while tile > 1 and not sizes.at_least(
        2 * TILE_ELEMENTS, tile * product(nests[0].shape[len(outer) :])
    ):
        tile //= 4
    parts = count_parts(sum(product(n.shape) * n.element_cost for n in nests), 1, sizes)
    starts, share = _place(chain, {buffer: row * tile for buffer, row in rows.items()})
    scratch = View(Buffer(share * parts), every[0].view.dtype, (), ())

    views, links, words = [scratch], list[Link](), [tile, share]
    for link, nest in zip(chain, nests, strict=True):
        views += [view for view in link.views if view.buffer not in rows]
        links.append(Link(tuple(v.buffer in rows for v in link.views), len(link.plan.call)))
        words.append(product(_outermost(nest)[len(outer) :]))
        for view in (view for view in link.views if view.buffer in rows):
            words += [starts[view.buffer] + view.offset, rows[view.buffer]]
        words += link.plan.call
    kernel, mode = Kernel.of(chain_kernel(links)), Mode.THREADS if parts > 1 else Mode.HOLD_GIL
    plan = KernelPlan(kernel, product(outer), parts, mode, tuple(words))
    reached = tuple(access.view for access in every if access.view.buffer not in rows)
    called = tuple(link.plan.kernel for link in chain)
    step = KernelStep(plan, tuple(views), tuple(nests), 0, rows.keys(), reached, called)
    return step if reserve(work, kernel) else None


def _place(chain: Sequence[KernelStep], sizes: dict[Buffer, Dim]) -> tuple[dict[Buffer, Dim], Dim]:
    """Where each temporary's tile is in the scratch memory of a part, and how much that is."""
    last = {view.buffer: link for link in chain for view in link.used}
    starts, vacant = dict[Buffer, Dim](), dict[Dim, list[Dim]]()
    end: Dim = 0
    for link in chain:
        buffers = dict.fromkeys(view.buffer for view in link.used if view.buffer in sizes)
        for buffer in (buffer for buffer in buffers if buffer not in starts):
            if vacant.get(sizes[buffer]):
                starts[buffer] = vacant[sizes[buffer]].pop()
            else:  # one more line keeps tiles from meeting in the same sets of the cache
                starts[buffer], end = end, end + (sizes[buffer] // CACHE_LINE + 1) * CACHE_LINE
        for buffer in (buffer for buffer in buffers if last[buffer] is link):
            vacant.setdefault(sizes[buffer], []).append(starts[buffer])
    return starts, end
