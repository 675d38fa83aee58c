"""Steps as a run sees them. Each sits in a slot, so that it can be replaced while others run."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from ..errors import PlanError
from .ops import OpList
from .step import Step, is_reporter, walk
from .workspace import Workspace


class CompiledStep:
    def __init__(self, step: Step) -> None:
        self.step, self.label = step, step.label
        self.slots = [Slot(child) for child in step.children]
        pairs = list(zip(self.slots, map(is_reporter, step.children), strict=True))
        self.substeps = [slot for slot, reports in pairs if not reports]
        self.reporters = [slot for slot, reports in pairs if reports]
        self.passes = 1 if step.num_iter is None else int(step.num_iter)
        self.is_endless = step.should_stop_blob is not None and not step.only_once
        # The substeps of a group run side by side, and the groups one after another.
        copies = [[slot] * step.num_concurrent_instances for slot in self.substeps]
        self.groups = [list(chain(*copies))] if step.concurrent_substeps and copies else copies


class Slot:
    """Whoever enters it reads `current` once, and keeps that until leaving."""

    def __init__(self, child: OpList | Step) -> None:
        self.current = child if isinstance(child, OpList) else CompiledStep(child)

    def slots(self) -> Iterator[Slot]:
        yield self
        for slot in self.current.slots if isinstance(self.current, CompiledStep) else ():
            yield from slot.slots()

    def unplaced_slots(self) -> Iterator[Slot]:
        """Those that run in this process, when concurrent substeps are placed elsewhere."""
        yield self
        if isinstance(current := self.current, CompiledStep):
            for slot in current.reporters:
                yield from slot.slots()
            for group in current.groups:
                yield from group[0].unplaced_slots() if len(group) == 1 else ()

    def source(self, swapped: dict[Slot, Step] | None = None) -> OpList | Step:
        """What it holds now, with every replacement made, and those in `swapped` too."""
        if swapped and self in swapped:
            return swapped[self]
        if isinstance(current := self.current, OpList):
            return current
        children = tuple(slot.source(swapped) for slot in current.slots)
        is_same = children == current.step.children
        return current.step if is_same else Step(*children, **current.step.options)  # type: ignore[arg-type]


def check_nets(root: OpList | Step) -> None:
    nets: dict[str, OpList] = {}
    for step in (x for x in walk(root) if isinstance(x, Step)):
        for net in (x for x in step.children if isinstance(x, OpList)):
            if nets.setdefault(net.name, net) is not net:
                raise PlanError(f"step {step.label!r}: two different nets are named {net.name!r}")


def check_stop_blobs(root: OpList | Step, workspace: Workspace) -> None:
    every = list(walk(root))
    written = {name for x in every if isinstance(x, OpList) for op in x.ops for name in op.outputs}
    for step in (x for x in every if isinstance(x, Step)):
        blob = step.should_stop_blob
        if blob is not None and blob not in written and blob not in workspace:
            raise PlanError(
                f"step {step.label!r}: no op writes its should_stop_blob {blob!r}, "
                "and the workspace does not have it"
            )
