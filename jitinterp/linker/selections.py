"""The native forms of the ops that pick elements: kernels for a long dense mask, or else NumPy."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitinterp_ir import Dim, Node
from jitinterp_ir.dims import product

from ..kernels.build import Kernel
from ..kernels.ir import scalar_of
from ..kernels.schedules.selections import WORD, count_kernel, move_kernel, positions_kernel
from ..ops.selection import INT64
from ..passes.fusion import WORTH_A_CALL
from ..vm.opcodes import Mode
from . import launches, layout, placement
from .forms import form
from .layout import View
from .nests.groups import KernelStep, reserve
from .nests.loop_nests import SHORT
from .steps import Call, DefineStep
from .work import Work

ELEMENT_COST = 8  # in tenths of a nanosecond


class Counted(NamedTuple):
    """A mask whose true elements have been counted, and the kernel that is to pick by it."""

    mask: View
    counts: View  # one for each part
    total: View
    plan: launches.KernelPlan

    def pick(
        self, work: Work, operands: Sequence[View], *words: Dim, can_fail: bool = False
    ) -> None:
        plan = self.plan._replace(call=(*self.plan.call, *words), can_fail=can_fail)
        work.steps.append(KernelStep(plan, (self.mask, self.counts, *operands)))

    def define(self, work: Work, node: Node) -> list[View]:
        """Give the node's symbol its value, and allocate its outputs."""
        work.sizes.define(node.attrs["binds"], node.attrs.get("typical", ()))
        work.steps.append(DefineStep((self.total,), node.attrs["binds"][0], 1))
        return placement.allocate(node, [], work.sizes)


def _is_long(work: Work, x: View) -> bool:
    return work.sizes.at_least(product(x.shape), WORTH_A_CALL)


def _count(work: Work, mask: View, picking: Kernel, width: Dim = 1) -> Counted | None:
    counting, size = Kernel.of(count_kernel()), product(mask.shape)
    if not (reserve(work, counting) and reserve(work, picking)):
        return None
    parts = launches.count_parts(size * width, ELEMENT_COST, work.sizes)
    counts, total = layout.allocate(INT64, (parts,), (0,)), work.new_flag()
    mode = Mode.THREADS if parts > 1 else Mode.HOLD_GIL
    plan = launches.KernelPlan(counting, (size + WORD - 1) // WORD, parts, mode, (size,))
    work.steps.append(KernelStep(plan, (mask, counts, total)))
    return Counted(mask, counts, total, plan._replace(kernel=picking))


def _width(x: View, mask: View) -> Dim:
    """Of the row of `x` under one element of the mask. A complex number counts as two."""
    return product(x.shape[len(mask.shape) :]) * (1 + (x.dtype.kind == "c"))


def count_rows(work: Work, x: View, mask: View, *, is_write: bool) -> Counted | None:
    """Prepare for `x[mask]` or for a write to it. None if that is left to NumPy."""
    if not (x.is_c_contiguous and mask.is_c_contiguous and _is_long(work, mask)) or 0 in x.shape:
        return None
    element = scalar_of(np.dtype(f"u{x.dtype.itemsize // (1 + (x.dtype.kind == 'c'))}"))
    width = _width(x, mask)
    fixed = width if isinstance(width, int) and width <= SHORT else None
    return _count(work, mask, Kernel.of(move_kernel(element, fixed, is_write=is_write)), width)


def write_rows(work: Work, counted: Counted, x: View, rows: View) -> None:
    words = (rows.shape[0], _width(x, counted.mask))
    counted.pick(work, [counted.total, rows, x], *words, can_fail=True)


@form("compress")
def _compress(work: Work, node: Node, inputs: list[View]) -> list[View]:
    x, mask = inputs
    if not (counted := count_rows(work, x, mask, is_write=False)):
        return _by_numpys_indexing(work, node, inputs)
    results = counted.define(work, node)
    counted.pick(work, [counted.total, x, *results], 0, _width(x, mask))
    return results


@form("gather")
def _by_numpys_indexing(work: Work, node: Node, inputs: list[View]) -> list[View]:
    x, *indices = work.as_arrays(inputs)
    selected = Call(operator.getitem, x, tuple(indices))
    if not node.attrs.get("is_lookup"):
        return work.adopt(node, selected, watch=None)
    (out,) = placement.allocate(node, inputs, work.sizes)
    work.call(node, Call(operator.setitem, out, ..., selected), watch=None)
    return [out]


@form("nonzero")
def _nonzero(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (x,) = (mask,) = inputs
    if _is_long(work, x):
        if x.dtype != bool or not x.is_c_contiguous:
            mask = layout.allocate(np.dtype(bool), x.shape, range(len(x.shape)))
            work.ufunc(np.not_equal, [x, layout.of_constant(np.zeros((), x.dtype)), mask])
        if counted := _count(work, mask, Kernel.of(positions_kernel(len(x.shape)))):
            results = counted.define(work, node)
            counted.pick(work, results, *x.shape[1:])
            return results
    return work.adopt(node, Call(np.ndarray.nonzero, mask), watch=None, can_fail=False)
