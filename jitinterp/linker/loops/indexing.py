"""Gathers and writes inside a loop's kernel. Each index wraps, and is checked, in line."""

from collections.abc import Sequence

from jitinterp_ir import Node, TensorType, Value

from ...kernels.ir import Expr, Operand, apply, cast
from ...kernels.ir.types import SCALARS
from ...kernels.schedules.elements import wrapped_index
from ...ops.registry import broadcast_shapes
from .. import placement
from ..layout import View
from .callbacks import in_python
from .elementwise import element_function
from .kernel import Element, Indices, Item, Lazy, Read, reads_of, real
from .scope import Scope, form

_UNSIGNED = SCALARS["uint64"]


def _position(scope: Scope, index: Expr, size: Operand) -> Expr:
    """One comparison serves an index that is neither negative nor too large.

    A walk along an array is bound by its branches. With no branch for wrapping, LLVM merges checks.
    """
    kernel, out, limit = scope.kernel, scope.kernel.out, cast(size, _UNSIGNED)
    if scope.is_a_walk:
        position, fits = wrapped_index(out, index, size)
        kernel.fail_if(~fits)
        return position
    position = out.let("p", index)
    with out.when(cast(position, _UNSIGNED) >= limit, is_rare=True):
        out.assign(position, apply("wrapping_add", position, size))
        kernel.fail_if((index >= 0) | (cast(position, _UNSIGNED) >= limit))
    return position


def _positions(
    scope: Scope, node: Node, table: View, keys: Sequence[Item], indices: Indices
) -> list[Operand]:
    """The place in `table` of the element of `table[keys]` that is at `indices`."""
    kernel, split, positions = scope.kernel, len(indices) - (len(table.shape) - len(keys)), []
    for axis, (key, size) in enumerate(zip(keys, table.shape, strict=False)):
        index = real(kernel.element(key, indices[:split]))
        is_proven = (node, axis) in scope.proven
        positions.append(index if is_proven else _position(scope, index, kernel.dim(size)))
    return [*positions, *indices[split:]]


def _steady_keys(scope: Scope, node: Node, table: View, keys: Sequence[Item]) -> list[Item]:
    """A lazy key is computed for each element that it selects, so that had better be one."""
    values = node.inputs[-len(keys) :]
    if len(keys) == len(table.shape) and len({value.shape for value in values} - {()}) < 2:
        return list(keys)
    return [
        scope.copy(x, v) if isinstance(x, Lazy) and not x.is_free else x
        for x, v in zip(keys, values, strict=True)
    ]


@form("gather")
def _gather(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    kernel, (result,) = scope.kernel, node.outputs
    table = scope.view(operands[0], node.inputs[0])
    keys = _steady_keys(scope, node, table, operands[1:])
    shape = kernel.sizes.settle(result.shape)
    if len(keys) < len(table.shape):  # NumPy checks the keys even if there is nothing to read
        front = shape[: len(shape) - len(table.shape) + len(keys)]
        with kernel.each(front) as indices:
            _positions(scope, node, table, keys, [*indices, *[0] * (len(shape) - len(front))])

    def at(indices: Indices) -> Element:
        return kernel.load(table, _positions(scope, node, table, keys, indices))

    reads = tuple(Read(read.view, False) for item in (table, *keys) for read in reads_of(item))
    return [Lazy(result.dtype, shape, at, reads)]


def _is_copied_first(source: Item, region: View | None) -> bool:
    """Or else NumPy assigns the vector in one pass, and may read what it has just written."""
    if not (isinstance(source, View) and region):
        return False
    (a,), (b,) = source.strides, region.strides
    return a == b or (isinstance(a, int) and isinstance(b, int) and a * b < 0)


@form("write")
def _write(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    kernel, (base, value, *keys) = scope.kernel, operands
    if not (isinstance(base, View) and base.buffer in scope.writable and base.writeable):
        base = scope.copy(base, node.inputs[0])
    region: View | None = base
    for op, attribute in node.attrs.get("path", ()):
        region = region and placement.step_into(region, op, attribute, kernel.sizes)
    combine = node.attrs.get("combine")
    element = Value(TensorType(node.inputs[1].dtype, ()))
    step = (
        element_function(kernel, Node(combine, (element, element), (element,), {}), [base, base])
        if combine
        else None
    )
    is_masked = bool(keys) and node.inputs[2].dtype == bool
    is_in_one_pass = "source" in node.attrs and not _is_copied_first(value, region)
    if region is None or is_masked or is_in_one_pass or (combine and step is None):
        return in_python(scope, node, [base, value, *keys])
    if not keys:
        scope.clear(region)
        kernel.assign(region, value)
        return [base]
    keys = _steady_keys(scope, node, region, keys)
    value, *keys = (
        scope.copy(item, source)
        if any(read.view.buffer is base.buffer for read in reads_of(item))
        else item
        for item, source in zip((value, *keys), node.inputs[1:], strict=True)
    )
    scope.clear(region)
    front = broadcast_shapes(*(x.shape for x in keys if isinstance(x, View | Lazy)))
    rest = region.shape[len(keys) :]
    with kernel.each(front) as outer:
        place = _positions(scope, node, region, keys, [*outer, *[0] * len(rest)])[: len(keys)]
        with kernel.each(rest) as inner:
            new = kernel.element(value, [*outer, *inner])
            new = step(kernel.load(region, [*place, *inner]), new) if step else new
            kernel.store(region, [*place, *inner], new)
    return [base]
