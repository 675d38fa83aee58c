"""Schedules writes in place, so that one costs the region written and not the whole array.

A value that is still needed, and that a write would overwrite, is first copied out of the way.
A write to the caller's array is logged, in case the run is dropped afterwards.
"""

import operator
from collections.abc import Collection, Sequence

from jitinterp_ir import Node
from jitinterp_ir.dims import product

from ..bytecode.instructions import Register
from ..ops import UFUNCS
from ..ops.updates import Path
from ..passes.fusion import WORTH_A_CALL
from . import layout, placement
from .layout import Buffer, View
from .selections import count_rows, write_rows
from .sparse import add_at
from .steps import Call, CallStep, NativeStep, UndoStep
from .work import Work


class Writer:
    """`stored` are the inputs that may be written. With `aliased`, inputs overlap in memory.

    The graph does not know of that overlap. But run op by op and in order, with views left to see
    every write, it does just what NumPy does.
    """

    def __init__(
        self, work: Work, live: dict[Register, View], stored: Collection[Buffer], aliased: bool
    ) -> None:
        self.work, self.live, self.stored, self.aliased = work, live, stored, aliased
        # What a write must copy first: in a branch or a loop, the buffers from outside.
        self.frozen: list[set[Buffer]] = [set()]

    def write(self, node: Node, inputs: Sequence[View]) -> View:
        base, *operands = inputs
        if not self.may_write(base):
            base = self.work.dense_copy(base, keep_order=True)
        if (source := node.attrs.get("source")) is not None:
            view: View | None = base
            for op, attribute in source:
                view = view and placement.step_into(view, op, attribute, self.work.sizes)
            operands = [view] if view else operands
        self._write(node, base, node.attrs.get("path", ()), operands)
        return base

    def store(self, node: Node, value: View, target: View) -> None:
        if not layout.is_same(value, target):
            self._write(node, target, (), [value])

    def may_write(self, view: View) -> bool:
        buffer = view.buffer
        if not view.writeable or buffer in self.frozen[-1]:
            return False
        return buffer in self.stored or not (buffer.is_shared or buffer.constant is not None)

    def _write(self, node: Node, x: View, path: Path, operands: Sequence[View]) -> None:
        work = self.work
        if path:
            inner = placement.step_into(x, *path[0], work.sizes)
            if inner is not None:
                self._write(node, inner, path[1:], operands)
                return
            copy = work.dense_copy(x)
            self._write(node, copy, path, operands)
            path, operands = (), [copy]
        elif len(operands) == 1 and layout.is_same(operands[0], x):
            return
        in_one_pass = self._is_assigned_in_one_pass(node, x, operands)
        value, *indices = operands
        is_masked = bool(indices) and indices[0].dtype == bool
        if not (in_one_pass or (self.aliased and is_masked)):  # NumPy reads these as it writes
            value = self._clear_of(x, value)
        indices = [self._clear_of(x, index) for index in indices]
        moved: dict[View, View] = {}
        for register, view in self.live.items():
            # In order, every array sees the write. Only scalars hold a value from before it.
            if not (self.aliased and view.shape) and self._overlap(view, x):
                if view not in moved:
                    moved[view] = work.dense_copy(view, keep_order=True)
                self.live[register] = moved[view]
        if indices:
            self._scatter(node, x, *work.as_arrays([value, *indices]))
            return
        if x.buffer in self.stored and 0 not in x.shape:
            saved = layout.allocate(x.dtype, x.shape, layout.kept_order(x, work.sizes))
            work.steps.append(UndoStep(work.copying(x, saved), work.copying(saved, x)))
        if in_one_pass:
            work.call(node, Call(operator.setitem, x, ..., value), watch=None)
        elif _is_a_fill(work, value, x):
            fill = Call(operator.setitem, x, ..., *work.as_arrays([value]))
            work.call(node, fill, watch=None, can_fail=False)
        else:
            work.copy(value, x)

    def _is_assigned_in_one_pass(self, node: Node, x: View, operands: Sequence[View]) -> bool:
        """See `source` in the op's rule. Only NumPy's own assignment is sure to do the same."""
        value = operands[0]
        if len(operands) > 1 or not len(x.shape) == len(value.shape) == 1:
            return False
        is_meant = self.aliased or node.attrs.get("source") is not None
        return is_meant and x.strides != value.strides and self._overlap(value, x)

    def _scatter(self, node: Node, x: View, value: View, *indices: View) -> None:
        combine, counted, mask = node.attrs.get("combine"), None, indices[0]
        has_rows = bool(value.shape) and value.shape[1:] == x.shape[len(mask.shape) :]
        if mask.dtype == bool and has_rows and value.is_c_contiguous:
            is_plain = not (combine or self.aliased)
            counted = count_rows(self.work, x, mask, is_write=True) if is_plain else None
        if x.buffer in self.stored:
            saved, note = Call(operator.getitem, x, indices), node.describe()
            restore = CallStep(Call(operator.setitem, x, indices, saved), note)
            self.work.steps.append(UndoStep(CallStep(saved, note, can_fail=True), restore))
            # The log needs these indices as they are now. An input's are restored before it.
            self.frozen[-1].update(i.buffer for i in indices if i.buffer not in self.stored)
        if counted:
            write_rows(self.work, counted, x, value)
            return
        if combine == "add" and len(indices) == 1 and x.buffer not in self.stored:
            if add_at(self.work, x, value, indices[0]):
                return
        function = UFUNCS[combine].at if combine else operator.setitem
        watch = self.work.watched if combine else None
        call = Call(function, x, indices, value)
        self.work.call(node, call, watch=watch, fails_late=combine == "power")

    def _clear_of(self, region: View, view: View) -> View:
        return self.work.dense_copy(view, keep_order=True) if self._overlap(view, region) else view

    def _overlap(self, a: View, b: View) -> bool:
        if a.buffer is not b.buffer:
            return self.aliased and b.buffer in self.stored and a.buffer.is_shared
        return layout.may_overlap(a, b, self.work.sizes)


def _is_a_fill(work: Work, value: View, x: View) -> bool:
    """NumPy's assignment of one number is vectorised, and its copying loop is not."""
    if value.shape or work.sizes.is_data_dependent(x.shape):
        return False
    return work.sizes.at_least(product(x.shape), WORTH_A_CALL)


def without_needless_undo(steps: Sequence[NativeStep]) -> list[NativeStep]:
    """After the last step that can fail, nothing is logged.

    That step needs no log of its own either: NumPy checks indices and arguments before it acts.
    """
    last = max((index for index, step in enumerate(steps) if step.may_fail), default=0)
    if steps and steps[last].may_fail_late:
        last += 1  # but it sees a floating-point error, and a few others, only afterwards
    return [s for k, s in enumerate(steps) if not isinstance(s, UndoStep) or k < last - 1]
