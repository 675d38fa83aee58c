"""Which blobs a step uses, and what cannot be shared between the workers of a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

from ..errors import PlanError
from .ops import NetOp, OpList
from .step import Step, is_reporter, walk
from .workspace import Workspace

Key = Callable[[str], Any]  # tells which names are one blob


def ops_of(child: OpList | Step) -> Iterator[NetOp]:
    return (op for net in walk(child) if isinstance(net, OpList) for op in net.ops)


def outputs_of(child: OpList | Step) -> set[str]:
    return {name for op in ops_of(child) for name in op.outputs}


def reads_of(child: OpList | Step) -> set[str]:
    stops = (step.should_stop_blob for step in walk(child) if isinstance(step, Step))
    return {name for op in ops_of(child) for name in op.inputs} | {x for x in stops if x}


def shared_writes(child: OpList | Step, visible: Set[str]) -> set[str]:
    """What it writes outside of its own workspaces, if it is entered with these blobs visible."""
    if isinstance(child, OpList):
        return outputs_of(child)
    found = set[str]().union(*(shared_writes(inner, visible) for inner in child.children))
    return found & visible if child.create_workspace else found


def check_plan(root: OpList | Step, workspace: Workspace) -> None:
    _check_step(root, set(workspace), workspace.home, ())


def check_group(
    label: str,
    group: Sequence[OpList | Step],
    visible: Set[str],
    key: Key,
    reporters: Sequence[OpList | Step] = (),
) -> None:
    """`group` runs side by side in the step `label`, and the `reporters` run beside it."""
    writers: dict[Any, tuple[int, OpList | Step]] = {}
    for reporter in reporters:
        writers |= {key(name): (-1, reporter) for name in shared_writes(reporter, visible)}
    for place, child in enumerate(group):
        for name in sorted(shared_writes(child, visible)):
            first, other = writers.setdefault(key(name), (place, child))
            if first != place:
                who = (
                    f"copies of {describe(child)}"
                    if other is child
                    else f"{describe(other)} and {describe(child)}"
                )
                raise PlanError(
                    f"step {label!r}: {who} write the blob {name!r} concurrently, "
                    "which a cluster cannot order"
                )
    for place, child in enumerate(group):
        for loop in filter(_is_endless, walk(child)):
            for name in sorted(reads_of(loop) - outputs_of(child)):
                first, other = writers.get(key(name), (place, child))
                if first != place:
                    raise PlanError(
                        f"step {label!r}: {describe(loop)} loops on the blob {name!r}, which "
                        f"{describe(other)} writes concurrently: a worker would never see it"
                    )


def _check_step(
    step: OpList | Step, visible: Set[str], key: Key, reporters: Sequence[OpList | Step]
) -> None:
    if isinstance(step, OpList):
        return
    reporters = [*reporters, *filter(is_reporter, step.children)]
    substeps = [child for child in step.children if not is_reporter(child)]
    for children in [substeps] if step.concurrent_substeps else [[x] for x in substeps]:
        group = [child for child in children for _ in range(min(step.num_concurrent_instances, 2))]
        if len(group) > 1:
            check_group(step.label, group, visible, key, reporters)
        for child in children:
            _check_step(child, visible, key, reporters if len(group) == 1 else ())
        visible = set(visible).union(*(shared_writes(child, visible) for child in children))


def _is_endless(child: OpList | Step) -> bool:
    return isinstance(child, Step) and child.should_stop_blob is not None and not child.only_once


def describe(child: OpList | Step) -> str:
    return f"net {child.name!r}" if isinstance(child, OpList) else f"step {child.label!r}"
