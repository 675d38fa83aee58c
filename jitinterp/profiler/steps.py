"""Describes the steps of a linked program: their names, source lines, bytes and dependencies."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from jitinterp_ir import Location, Node
from jitinterp_ir.dims import product

from ..kernels.expressions import cost
from ..linker.layout import Buffer, View
from ..linker.nests.groups import KernelStep
from ..linker.sizes import Sizes
from ..linker.steps import CallStep, CopyStep, LaunchStep, NativeStep, UndoStep
from ..linker.work import Work
from ..passes.subgraphs import nodes_inside
from ..plan.ordering import must_follow
from .records import OpInfo


class Described(NamedTuple):
    """The bytes are for one call."""

    info: OpInfo
    output_bytes: int
    moved_bytes: int


def is_op(step: NativeStep) -> bool:
    """Guards, sizes and jumps take a few nanoseconds, which count to the op before."""
    return isinstance(step, KernelStep | LaunchStep | CallStep | UndoStep)


def describe(work: Work, steps: Sequence[NativeStep], first: int) -> list[Described]:
    """Of the steps that are ops, which are numbered from `first`."""
    marks = pairwise([*work.marks, (len(work.steps), None)])
    origins = {id(step): node for (a, node), (b, _) in marks for step in work.steps[a:b]}
    filled: set[Buffer] = set()
    found, accesses = [], []
    for step in filter(is_op, steps):
        origin = origins.get(id(step))
        reads, writes = _accesses(step, origin, filled)
        accesses.append(({view.buffer for view in reads}, {view.buffer for view in writes}))
        filled |= accesses[-1][1]
        written = _bytes(writes, work.sizes)
        found.append((_identify(step, origin), written, written + _bytes(reads, work.sizes)))
    return [
        Described(info._replace(follows=tuple(first + k for k in sorted(earlier))), written, moved)
        for (info, written, moved), earlier in zip(found, must_follow(accesses), strict=True)
    ]


def _accesses(
    step: NativeStep, origin: Node | None, filled: Collection[Buffer]
) -> tuple[list[View], list[View]]:
    """What a step reads, and what it writes."""
    if isinstance(step, KernelStep) and step.nests:
        every = [a for s in step.nests for a in s.accesses if a.view.buffer not in step.local]
        reads, writes = ([a.view for a in every if a.is_written is w] for w in (False, True))
        again = {a.view.buffer for a in every if a.is_written and len(step.nests) > 1}
        return [view for view in reads if view.buffer not in again], writes
    used = list(step.used)
    writes = [view for view in used if view.buffer.is_temporary and view.buffer not in filled]
    if isinstance(step, CallStep):
        writes += [view for _, view in step.results]
        writes += used[:1] if origin and origin.op in ("write", "sort") else []
    elif not isinstance(step, UndoStep) and used[-1] not in writes:
        writes.append(used[-1])
    return [view for view in used if view not in writes], writes


def _identify(step: NativeStep, origin: Node | None) -> OpInfo:
    nests = [nest.body for nest in step.nests] if isinstance(step, KernelStep) else []
    nodes = [node for nest in nests for node in (*nest.nodes, *nest.reductions)]
    whole = list(origin.attrs["body"].nodes) if origin and origin.op == "fused" else [origin]
    if origin and origin.op == "while" and isinstance(step, KernelStep):
        work = [
            node for node in nodes_inside(origin) if node.op not in ("constant", "cond", "while")
        ]
        return OpInfo("kernel(loop)", "kernel", _shares(work) or _shares([origin]))
    lines = _shares(nodes) or _shares([node for node in whole if node])
    if isinstance(step, CopyStep | UndoStep):
        kind = "copy" if isinstance(step, CopyStep) else "undo log"
        return OpInfo(kind, kind, lines)
    if isinstance(step, KernelStep) and (nests or origin is None or origin.op == "fused"):
        ops = dict.fromkeys(node.op for node in nodes or whole if node)
        return OpInfo(f"kernel({', '.join(ops) or 'copy'})", "kernel", lines)
    kind = origin.op if origin else "call"
    function = origin.attrs.get("function") if origin else None
    return OpInfo(function.label if function else kind, kind, lines)


def _shares(nodes: Sequence[Node]) -> tuple[tuple[Location, float], ...]:
    """One kernel has one time. Its lines share that by the usual cost of their ops."""
    costs = Counter[Location]()
    for node in nodes:
        if node.location:
            costs[node.location] += cost(node)
    return tuple((line, part / costs.total()) for line, part in sorted(costs.items()))


def _bytes(views: Sequence[View], sizes: Sizes) -> int:
    """Views of one buffer may overlap, as a stencil's do, so they count for at most their span."""
    by_buffer: dict[Buffer, list[tuple[int, int, int]]] = defaultdict(list)
    for view in views:
        axes = [
            (sizes.hint(n), sizes.hint(s)) for n, s in zip(view.shape, view.strides, strict=True)
        ]
        reach, start = [(n - 1) * s for n, s in axes], sizes.hint(view.offset)
        low = start + sum(min(r, 0) for r in reach)
        high = start + sum(max(r, 0) for r in reach) + view.dtype.itemsize
        count = sizes.hint(product(n for n, s in axes if s or not n))
        by_buffer[view.buffer].append((count * view.dtype.itemsize, low, high))
    total = 0
    for buffer, found in by_buffer.items():
        counts, lows, highs = zip(*found, strict=True)
        total += max(
            min(sum(counts), max(highs) - min(lows), sizes.hint(buffer.bytes) or sum(counts)), 0
        )
    return total


def peak_bytes(work: Work, steps: Sequence[NativeStep], outputs: Sequence[View]) -> int:
    """Of the temporaries and results that are live at once."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for place, step in enumerate(steps):
        for view in (*step.used, *(view for _, view in getattr(step, "results", ()))):
            first.setdefault(view.buffer, place)
            last[view.buffer] = place
    last |= {view.buffer: len(steps) - 1 for view in outputs}
    changes = [0] * (len(steps) + 1)
    for buffer, place in first.items():  # those of inputs and constants have no bytes
        changes[place] += work.sizes.hint(buffer.bytes)
        changes[last[buffer] + 1] -= work.sizes.hint(buffer.bytes)
    return max(accumulate(changes))
