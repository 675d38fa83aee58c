"""The native forms of the ops that SciPy's LAPACK and BLAS run. A kernel makes each call."""

import ctypes
import operator
from dataclasses import replace
from functools import cache

import numpy as np

from jitinterp_ir import Dim, DType, Node, Shape
from jitinterp_ir.dims import product

from ..kernels.build import Kernel
from ..kernels.ir import scalar_of
from ..kernels.schedules.exponentials import expm_kernel
from ..kernels.schedules.routines import Passed, fortran_kernel, pivot_order_kernel
from ..ops.lapack import INT32, expm, scipy_linalg
from ..ops.views import whole
from ..vm.opcodes import Mode
from . import launches, layout, placement
from .forms import form, in_python
from .large_products import wakes_blas
from .layout import View
from .nests.groups import launch_kernel
from .steps import Call
from .work import Work

LONG_CALL = 1 << 12  # elements, from which other threads get the GIL meanwhile
LARGEST_INTEGER = 2**31 - 1
_IN_BLAS = ("trmm",)

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _address(name: str) -> int | None:
    """That of a routine that SciPy exports for Cython, unless its integers are not C's `int`."""
    module = scipy_linalg(".cython_blas" if name[1:] in _IN_BLAS else ".cython_lapack")
    capsule = module.__pyx_capi__[name]
    signature = _capsule_name(capsule)
    return _capsule_pointer(capsule, signature) if b" int *" in signature else None


def _call(work: Work, name: str, batch: Shape, *arguments: View | Dim | str | Passed) -> bool:
    """Call a routine for each item of dense stacks. Returns False if there is no way to."""
    views = [item for item in arguments if isinstance(item, View)]
    kinds, integers = list[Passed](), list[Dim]()
    dtype = next(view.dtype for view in views if view.dtype.kind == "f")
    for item in arguments:
        if isinstance(item, View | Passed):
            kinds.append(Passed.ARRAY if isinstance(item, View) else item)
        else:
            kinds.append(Passed.INTEGER)
            integers.append(ord(item) if isinstance(item, str) else item)
    address = _address(("s" if dtype == np.float32 else "d") + name)
    if address is None or not all(work.sizes.at_least(LARGEST_INTEGER, n) for n in integers):
        return False
    count = product(batch)
    work.wakes_blas |= wakes_blas(work, views[0])
    steps = [view.strides[len(batch) - 1] if batch else 0 for view in views]
    is_long = work.sizes.at_least(product(views[0].shape) + product(views[-1].shape), LONG_CALL)
    mode, kernel = Mode.RELEASE_GIL if is_long else Mode.HOLD_GIL, fortran_kernel(dtype, kinds)
    call = (address, *steps, *integers)
    plan = launches.KernelPlan(Kernel.of(kernel), count, 1, mode, call, Passed.INFO in kinds)
    return launch_kernel(work, plan, views, is_needed=True)


def _new_columns(dtype: DType, shape: Shape) -> View:
    rank = len(shape)
    return layout.allocate(dtype, shape, [*range(rank - 2), rank - 1, rank - 2])


def _by_columns(work: Work, x: View) -> View:
    """A copy for LAPACK to work in."""
    result = _new_columns(x.dtype, x.shape)
    work.copy(x, result)
    return result


def _is_empty(work: Work, x: View) -> bool:
    """LAPACK refuses a size of 0, so one that is known only in the run is left to Python."""
    return 0 in x.shape or work.sizes.is_data_dependent(x.shape)


@form("cho_factor", "invert_triangular")
def _in_one_triangle(work: Work, node: Node, inputs: list[View]) -> list[View]:
    if not _is_empty(work, inputs[0]):
        a, half = _by_columns(work, inputs[0]), "L" if node.attrs["lower"] else "U"
        name, options = ("potrf", half) if node.op == "cho_factor" else ("trtri", half + "N")
        n = a.shape[-1]
        if _call(work, name, a.shape[:-2], *options, n, a, n, Passed.INFO):
            return [a]
    return in_python(work, node, inputs)


@form("cho_solve")
def _cho_solve(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (_, factor, b), half = inputs, "L" if node.attrs["lower"] else "U"
    if not _is_empty(work, b):
        if factor.strides != _new_columns(factor.dtype, factor.shape).strides:
            factor = _by_columns(work, factor)
        x, (n, columns) = _by_columns(work, b), b.shape[-2:]
        if _call(work, "potrs", b.shape[:-2], half, n, columns, factor, n, x, n, Passed.INFO):
            return [x]
    return in_python(work, node, inputs)


@form("solve_triangular", "multiply_triangular")
def _triangular(work: Work, node: Node, inputs: list[View]) -> list[View]:
    a, b = inputs
    if _is_empty(work, b):
        return in_python(work, node, inputs)
    n, columns = b.shape[-2:]
    one = replace(a, shape=a.shape[-2:], strides=a.strides[-2:])
    turn = not layout.transpose(one, (1, 0)).is_c_contiguous
    if len(a.shape) > 2 or (turn and not a.is_c_contiguous):
        a = work.dense_copy(a) if turn else _by_columns(work, a)
    half, diagonal = "L" if node.attrs["lower"] != turn else "U", "U" if node.attrs["unit"] else "N"
    x, batch = _by_columns(work, b), b.shape[:-2]
    options = (half, "T" if turn else "N", diagonal, n, columns)
    if node.op == "solve_triangular":
        is_done = _call(work, "trtrs", batch, *options, a, n, x, n, Passed.INFO)
    else:
        is_done = _call(work, "trmm", batch, "L", *options, Passed.ONE, a, n, x, n)
    return [x] if is_done else in_python(work, node, inputs)


@form("lu_factor")
def _lu_factor(work: Work, node: Node, inputs: list[View]) -> list[View]:
    if not _is_empty(work, inputs[0]):
        a = _by_columns(work, inputs[0])
        n, swaps = a.shape[-1], layout.allocate(INT32, a.shape[:-1], range(len(a.shape) - 1))
        if _call(work, "getrf", a.shape[:-2], n, n, a, n, swaps, Passed.INFO):
            work.ufunc(np.subtract, [swaps, layout.of_constant(np.ones((), INT32)), swaps])
            return [a, swaps]
    return in_python(work, node, inputs)


@form("pivot_order")
def _pivot_order(work: Work, node: Node, inputs: list[View]) -> list[View]:
    swaps = inputs[0] if inputs[0].is_c_contiguous else work.dense_copy(inputs[0])
    (order,), kernel = placement.allocate(node, inputs, work.sizes), Kernel.of(pivot_order_kernel())
    count, n = product(order.shape[:-1]), order.shape[-1]
    plan = launches.KernelPlan(kernel, count, 1, Mode.HOLD_GIL, (n,), can_fail=True)
    is_done = 0 in order.shape or launch_kernel(work, plan, [swaps, order], is_needed=True)
    return [order] if is_done else in_python(work, node, inputs)


@form("solve_banded")
def _solve_banded(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (band, b), below, above = inputs, node.attrs["below"], node.attrs["above"]
    if _is_empty(work, b):
        return in_python(work, node, inputs)
    x, batch, (n, columns) = _by_columns(work, b), b.shape[:-2], b.shape[-2:]
    outer = tuple(map(whole, batch))
    if below == above == 1 and n != 1:
        rows = work.dense_copy(band)
        keys = [(2, whole(n)), (1, whole(n)), (0, (1, 1, n - 1))]
        diagonals = [layout.index(rows, (*outer, *key), work.sizes) for key in keys]
        is_done = _call(work, "gtsv", batch, n, columns, *diagonals, x, n, Passed.INFO)
    else:
        height = 2 * below + above + 1  # pivoting fills the rows above the band
        room = _new_columns(b.dtype, (*batch, height, n))
        work.copy(
            band, layout.index(room, (*outer, (below, 1, height - below), whole(n)), work.sizes)
        )
        swaps = layout.allocate(INT32, (*batch, n), range(len(batch) + 1))
        matrix = (n, below, above, columns, room, height, swaps)
        is_done = _call(work, "gbsv", batch, *matrix, x, n, Passed.INFO)
    return [x] if is_done else in_python(work, node, inputs)


@form("expm")
def _expm(work: Work, node: Node, inputs: list[View]) -> list[View]:
    """A kernel takes tiny matrices of a moderate norm, and SciPy the rest."""
    (a,), n = inputs, inputs[0].shape[-1]
    if not node.attrs.get("tiny") or a.dtype.kind != "f" or work.watched or _is_empty(work, a):
        return in_python(work, node, inputs)
    assert isinstance(n, int)
    a = a if a.is_c_contiguous else work.dense_copy(a)
    (result,), doubtful = placement.allocate(node, inputs, work.sizes), work.new_flag()
    kernel = Kernel.of(expm_kernel(scalar_of(a.dtype), n))
    plan = launches.KernelPlan(kernel, product(a.shape[:-2]), 1, Mode.HOLD_GIL, ())
    if not launch_kernel(work, plan, [a, result, doubtful]):
        return in_python(work, node, inputs)
    with work.only_if(doubtful):
        note = f"{node.describe()}, by SciPy if the norm is large"
        work.call(node, Call(operator.setitem, result, ..., Call(expm, a)), note=note)
    return [result]
