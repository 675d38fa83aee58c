"""Pointwise ops, views, guards and sizes inside a loop's kernel."""

from collections.abc import Callable, Sequence

from jitinterp_ir import Node

from ...kernels.complexes import involves_complex, scalar_product
from ...kernels.exact_powers import small_power
from ...kernels.expressions import element_form, fusable
from ...kernels.ir import Const, Expr, apply, as_expr
from ...ops import OPS, Kind
from ...ops.updates import PATH_ATTRIBUTES
from ...ops.views import split_keys
from .. import layout, placement
from ..layout import View
from .kernel import Complex, Element, Indices, Item, Lazy, LoopKernel, Read, reads_of
from .outside import by_inner_loop
from .scope import GUARD, Scope, form

Function = Callable[..., Element]


def element_function(kernel: LoopKernel, node: Node, operands: Sequence[Item]) -> Function | None:
    """How to compute one element in line, if that gives NumPy's result."""
    if not fusable(node):
        return None
    if node.op == "multiply" and involves_complex(node) and not node.outputs[0].shape:
        return scalar_product
    if node.op == "float_power" and not node.outputs[0].shape and isinstance(operands[1], Const):
        if (power := small_power(kernel.out, operands[1].value)) is not None:
            return lambda x, _: power(x)
    return element_form(kernel.out, node)


@form(*(name for name, op in OPS.items() if op.kind is Kind.POINTWISE))
def pointwise(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    if "room" in node.attrs:
        return [scope.new(node.outputs[0])]
    kernel, function = scope.kernel, element_function(scope.kernel, node, operands)
    if function is None:
        return by_inner_loop(scope, node, operands)
    (result,) = node.outputs
    shape = kernel.sizes.settle(result.shape)
    for place, (item, value) in enumerate(zip(operands, node.inputs, strict=True)):
        if isinstance(item, Lazy) and not item.is_free and item.shape != shape:
            operands[place] = scope.copy(item, value)  # or each element would be computed again

    def at(indices: Indices) -> Element:
        return kernel.variable("t", function(*(kernel.element(item, indices) for item in operands)))

    reads = tuple(
        Read(read.view, read.is_aligned and item.shape == shape)  # type: ignore[union-attr]
        for item in operands
        for read in reads_of(item)
    )
    is_free = node.op == "copy" and isinstance(operands[0], Lazy) and operands[0].is_free
    return [Lazy(result.dtype, shape, at, reads, is_free)]


@form("constant")
def _constant(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    return [layout.of_constant(node.attrs["value"])]


@form("iota")
def _iota(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    (result,) = node.outputs
    shape = scope.kernel.sizes.settle(result.shape)
    return [Lazy(result.dtype, shape, lambda indices: as_expr(indices[0]), is_free=True)]


@form("broadcast")
def _broadcast(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    (item,), shape = operands, scope.kernel.sizes.settle(node.attrs["shape"])
    if isinstance(item, View | Lazy):
        return [layout.broadcast(scope.view(item, node.inputs[0]), shape)]
    return [Lazy(node.inputs[0].dtype, shape, lambda indices: item, is_free=True)]


@form(*PATH_ATTRIBUTES, "split", "diagonal", "windows")
def _view(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    (item,), sizes = operands, scope.kernel.sizes
    if isinstance(item, Complex) and node.op == "part":
        return [item.imag if node.attrs["imaginary"] else item.real]
    x = scope.view(item, node.inputs[0])
    if node.op == "split":
        keys = split_keys(x.shape, node.attrs["axis"], node.attrs["sizes"])
        return [layout.index(x, key, sizes) for key in keys]
    if node.op == "diagonal":
        return [layout.diagonal(x)]
    if node.op == "windows":
        return [layout.windows(x, node.attrs["axis"], node.attrs["size"], sizes)]
    step = (node.op, node.attrs[PATH_ATTRIBUTES[node.op]], sizes)
    result = placement.step_into(x, *step) or placement.step_into(
        scope.copy(x, node.inputs[0]), *step
    )
    assert result is not None
    return [result]


@form("concatenate", "stack")
def _join(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    result = scope.new(node.outputs[0])
    for piece, item in zip(
        placement.pieces(node, result, scope.kernel.sizes), operands, strict=True
    ):
        scope.kernel.fill(piece, item)
    return [result]


@form("guard")
def _guard(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    (flag,) = operands
    assert isinstance(flag, Expr)
    if (node, GUARD) not in scope.proven:
        scope.kernel.fail_if(~flag if node.attrs["expect"] else flag)
    return []


@form("assume")
def _assume(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    scope.kernel.sizes.require(node.attrs["dim"])
    return []


@form("size")
def _size(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    return [as_expr(scope.kernel.dim(node.attrs["dim"]))]


@form("dimension")
def _dimension(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    (size,) = operands
    assert isinstance(size, Expr)
    size = size if node.attrs.get("sign", 1) > 0 else apply("wrapping_subtract", 0, size)
    scope.kernel.bind(node.attrs["binds"][0], size, node.attrs.get("typical", ()))
    return []
