"""The scalar expression of each op that a CUDA kernel can hold.

These are the CPU's, with two differences. A GPU has no NumPy loop to leave an op to, so a few more
ops have a form. And every elementary function is CUDA's own, whichever library the node asks for.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from jitinterp_ir import DType, Node, TensorType, Value

from ...ops import OPS, Kind
from .. import expressions
from ..complexes import Element, has_element
from ..ir import Builder, Expr, apply, select


def _clip(out: Builder, x: Expr, low: Expr, high: Expr) -> Expr:
    raised = out.let("raised", select((x > low) | x.differs(x), x, low))
    return select((raised < high) | raised.differs(raised), raised, high)


_FURTHER_FLOAT: dict[str, Callable[..., Expr]] = {
    "clip": _clip,
    "power": lambda out, x, y: apply("power", x, y),
    "fmax": lambda out, x, y: select((x >= y) | y.differs(y), x, y),
    "fmin": lambda out, x, y: select((x <= y) | y.differs(y), x, y),
}


def _in_any_library(node: Node) -> Node:
    return replace(node, attrs={key: item for key, item in node.attrs.items() if key != "library"})


def _further_form(node: Node) -> Callable[..., Expr] | None:
    if node.op not in _FURTHER_FLOAT:
        return None
    dtype = node.outputs[0].dtype
    return _FURTHER_FLOAT[node.op] if dtype.kind == "f" and has_element(dtype) else None


def fusable(node: Node) -> bool:
    """Whether a CUDA kernel can hold `node`."""
    if OPS[node.op].kind is Kind.OTHER and node.op != "gather":
        return False
    return _further_form(node) is not None or expressions.fusable(_in_any_library(node))


def form(out: Builder, node: Node) -> Callable[..., Element]:
    """How to compute a pointwise node that is `fusable`."""
    if found := expressions.element_form(out, _in_any_library(node)):
        return found
    further = _further_form(node)
    assert further is not None, node.op
    return partial(further, out)


def form_of_op(
    out: Builder, op: str, operands: tuple[DType, ...], result: DType
) -> Callable[..., Element]:
    """The form of an op that no node stands for, such as the addition within a sum."""
    *inputs, output = (Value(TensorType(dtype, ())) for dtype in (*operands, result))
    return form(out, Node(op, tuple(inputs), (output,)))
