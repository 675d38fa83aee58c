"""Has a kernel write straight to where its result would be copied, as in `x += v * dt`."""

from collections.abc import Sequence
from dataclasses import replace

from jitinterp_ir import Dim

from ...vm.opcodes import Mode
from .. import layout
from ..layout import View
from ..steps import CopyStep, LaunchStep, NativeStep, UndoStep
from ..work import Work
from .groups import KernelStep, kernel_step
from .loop_nests import Access, LoopNest
from .rows import count_uses

MAX_DISTANCE = 32  # in steps, from the kernel to the copy


def write_in_place(
    work: Work, steps: Sequence[NativeStep], outputs: Sequence[View]
) -> list[NativeStep]:
    """No two inputs may overlap, if one of them is written."""
    uses = count_uses(steps, outputs)
    done: list[NativeStep] = []
    for step in steps:
        is_only_reader = isinstance(step, CopyStep) and uses[step.views[0].buffer] == 2
        if not (is_only_reader and _absorb(work, done, *step.used)):
            done.append(step)
    return done


def _absorb(work: Work, done: list[NativeStep], source: View, target: View) -> bool:
    """Change the kernel that made `source`, if nothing since could tell."""
    logs: list[int] = []
    for place in range(len(done) - 1, max(len(done) - MAX_DISTANCE, 0) - 1, -1):
        step = done[place]
        if step.may_fail or not isinstance(step, KernelStep | LaunchStep | UndoStep):
            return False
        if any(view.buffer is source.buffer for view in step.used):
            break
        if any(_overlap(work, view, target) for view in step.used):
            if not (isinstance(step, UndoStep) and place == len(done) - 1):
                return False
            logs.append(place)  # the copy's own log, which must now come before the kernel
    else:
        return False
    if not isinstance(step, KernelStep) or not (new := _retarget(work, step, source, target)):
        return False
    done[place : place + 1] = [*map(done.pop, logs), new]
    return True


def _overlap(work: Work, a: View, b: View) -> bool:
    return a.buffer is b.buffer and layout.may_overlap(a, b, work.sizes)


def _retarget(work: Work, step: KernelStep, source: View, target: View) -> KernelStep | None:
    every = [(nest, access) for nest in step.nests for access in nest.accesses]
    made = [(nest, access) for nest, access in every if access.view.buffer is source.buffer]
    if len(made) != 1 or source.shape != target.shape or not source.buffer.is_temporary:
        return None
    nest, old = made[0]
    if not old.is_written or old.part_stride != 0 or source.offset != old.view.offset:
        return None
    if (strides := _strides_in(target, source, nest, old)) is None:
        return None
    new = Access(replace(target, dtype=old.view.dtype), strides, is_written=True)
    # An element may be read only in the very pass of the very loops that then writes it.
    for other, access in every:
        if _overlap(work, access.view, target):
            is_twin = (access.view.offset, access.strides) == (target.offset, strides)
            is_twin &= access.view.dtype == new.view.dtype and not access.is_written
            if not (is_twin and other is nest and all(strides)):
                return None
    changed = replace(nest, accesses=tuple(new if a is old else a for a in nest.accesses))
    nests = [changed if other is nest else other for other in step.nests]
    is_long = step.plan.mode is Mode.THREADS
    return kernel_step(
        work, nests, step.plan.parts, is_long=is_long, shared=step.shared, local=step.local
    )


def _strides_in(target: View, source: View, nest: LoopNest, old: Access) -> tuple[Dim, ...] | None:
    """The target's strides along the nest's axes, if the copy reads just what the nest wrote."""
    axes = zip(source.shape, source.strides, target.strides, strict=True)
    unmatched = {(size, stride): other for size, stride, other in axes if size != 1}
    if len(unmatched) != sum(size != 1 for size in source.shape):
        return None
    strides: list[Dim] = []
    for size, stride in zip(nest.shape, old.strides, strict=True):
        if stride != 0 and (size, stride) not in unmatched:
            return None
        strides.append(0 if stride == 0 else unmatched.pop((size, stride)))
    return None if unmatched or source.dtype.itemsize != old.view.dtype.itemsize else tuple(strides)
