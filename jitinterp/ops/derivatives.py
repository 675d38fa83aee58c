"""Ops for gradients. The two markers last only while a function is being differentiated."""

from typing import Any

import numpy as np

from jitinterp_ir import Array, Graph, TensorType

from .registry import Function, Kind, Op, broadcast_shapes, check_same_dtype, define, require

# The PythonOps that `autodiff` has rules for. A live call records these, and performs the others.
DIFFERENTIABLE_CALLS: set[str] = set()


def _infer_chain(a: TensorType, b: TensorType, /) -> TensorType:
    """`a * b`, but zero wherever either is zero: the product of the chain rule."""
    check_same_dtype([a, b])
    require(a.dtype.kind == "f", f"takes floats, not {a}")
    return TensorType(a.dtype, broadcast_shapes(a.shape, b.shape))


def _chain(a: Array, b: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.where((a == 0) | (b == 0), 0, a * b)


def _infer_custom(
    *operands: TensorType, backward: Graph, results: int, hidden: int, label: str
) -> list[TensorType]:
    """Gives its first operands, the `results` of a `custom_vjp` function, as they are.

    Then come the arguments, `hidden` other values that the function read, and what `backward`
    takes after the cotangents. That graph gives a cotangent for each argument.
    """
    require(isinstance(backward, Graph) and type(results) is type(hidden) is int, "is ill-formed")
    return list(operands[:results])


def _custom(*, results: int, **attrs: Any) -> Function:
    return lambda *operands: operands[:results]


define(Op("chain", Kind.POINTWISE, _infer_chain, lambda: _chain))
define(Op("stop_gradient", Kind.OTHER, lambda x, /: x, lambda: np.asarray))
define(Op("custom_gradient", Kind.OTHER, _infer_custom, _custom, multiple=True))
