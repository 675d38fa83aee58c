"""The ops for which a loop's kernel calls NumPy's own inner loops."""

from collections.abc import Sequence

import numpy as np

from jitinterp_ir import Dim, Node

from ...kernels.ir import INT32, INT64, Expr, cast
from ...kernels.ir.expressions import c_call
from ...ops import UFUNCS
from ...ops.complexes import transform_routine
from ...vm import abi
from .. import layout
from ..layout import View
from ..transforms import is_odd
from .callbacks import in_python, words_of
from .kernel import Item, LoopKernel, real
from .scope import Scope, form


def _call_loop(
    kernel: LoopKernel,
    loop: abi.InnerLoop,
    addresses: Sequence[Expr],
    sizes: Sequence[Dim],
    strides: Sequence[Dim],
) -> None:
    kernel.owners.append(loop.owner)
    numbers = ([kernel.dim(dim) for dim in dims] for dims in (sizes, strides))
    lists = [cast(words_of(kernel, words), INT64) for words in (addresses, *numbers)]
    function, context, auxiliary = (kernel.address_word(address) for address in loop[:3])
    kernel.fail_if(c_call(INT32, function, context, *lists, auxiliary) < 0)


def by_inner_loop(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    """A pointwise op by NumPy's own loop, along the last axis."""
    kernel = scope.kernel
    ufunc = node.attrs["function"].object if node.op == "ufunc" else UFUNCS.get(node.op)
    # With a stride of 0, these two take short cuts that NumPy might not have taken.
    is_stretched = node.op in ("power", "clip") and any(
        v.shape not in ((), node.outputs[0].shape) for v in node.inputs
    )
    if ufunc is None or is_stretched or node.attrs.get("library") == "math":
        return in_python(scope, node, operands)
    loop = abi.inner_loop(ufunc, tuple(value.dtype for value in node.inputs + node.outputs))
    if loop.needs_gil:
        return in_python(scope, node, operands)
    inputs, outputs = (
        list(map(scope.view, operands, node.inputs)),
        list(map(scope.new, node.outputs)),
    )
    if node.op == "power" and node.inputs[0].dtype.kind == "i":
        with kernel.each(inputs[1].shape) as indices:
            kernel.fail_if(real(kernel.load(inputs[1], indices)) < 0)
    shape = outputs[0].shape or (1,)
    views = [layout.broadcast(view, shape) for view in inputs + outputs]
    with kernel.each(shape[:-1]) as indices:
        addresses = [kernel.address(view, [*indices, 0]) for view in views]
        _call_loop(kernel, loop, addresses, shape[-1:], [view.strides[-1] for view in views])
    return outputs


@form("fft")
def _fft(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    kernel, axis = scope.kernel, node.attrs["axis"]
    x, factor = map(scope.view, operands, node.inputs)
    if (odd := is_odd(node, x, kernel.sizes)) is None:
        return in_python(scope, node, [x, factor])
    result, routine = scope.new(node.outputs[0]), transform_routine(node.attrs["kind"], is_odd=odd)
    loop = abi.inner_loop(routine, (x.dtype, factor.dtype, result.dtype))
    order = [*(k for k in range(len(x.shape)) if k != axis), axis]
    rows, results = (layout.with_unit_axes(layout.transpose(v, order), [0]) for v in (x, result))
    with kernel.each(rows.shape[:-2]) as indices:
        start, to = (kernel.address(view, [*indices, 0, 0]) for view in (rows, results))
        strides = [rows.strides[-2], 0, results.strides[-2], rows.strides[-1], results.strides[-1]]
        sizes = (*rows.shape[-2:], results.shape[-1])
        _call_loop(kernel, loop, [start, kernel.address(factor), to], sizes, strides)
    kernel.spend(1 << 10)
    return [result]


def call_matmul(scope: Scope, node: Node, operands: list[Item], result: View) -> list[Item]:
    kernel, (a, b) = scope.kernel, map(scope.view, operands, node.inputs)
    views = layout.as_matrices(a, b, result)
    batch, loop = views[2].shape[:-2], abi.inner_loop(np.matmul, (result.dtype,) * 3)
    core = [stride for view in views for stride in view.strides[-2:]]
    with kernel.each(batch) as indices:
        stacks = (layout.broadcast(view, batch + view.shape[-2:]) for view in views)
        addresses = [kernel.address(view, [*indices, 0, 0]) for view in stacks]
        _call_loop(
            kernel, loop, addresses, (1, *views[0].shape[-2:], views[1].shape[-1]), [0, 0, 0, *core]
        )
    kernel.spend(1 << 10)
    return [result]
