"""Ops for gradients. The two markers last only while a function is being differentiated."""

from typing import Any

import numpy as np

from jitinterp_ir import Array, Graph, TensorType

from .registry import Function, Kind, Op, broadcast_shapes, check_same_dtype, define, require

# The PythonOps that `autodiff` has rules for. A live call records these, and performs the others.
DIFFERENTIABLE_CALLS: set[str] = set()


def _infer_chain(a: TensorType, b: TensorType, /, *, keeps: str | None = None) -> TensorType:
    """`a * b`, but zero wherever either is zero: the product of the chain rule.

    `keeps` says what a zero in `b` does not hide: "nan" a NaN in `a`, and "all" an infinity too.
    """
    check_same_dtype([a, b])
    require(a.dtype.kind in "fc", f"takes floats, not {a}")
    require(keeps is None or (type(keeps) is str and keeps in ("nan", "all")), "keeps nan or all")
    return TensorType(a.dtype, broadcast_shapes(a.shape, b.shape))


def _chain(*, keeps: str | None = None) -> Function:
    def chain(a: Array, b: Array) -> Array:
        hides = False if keeps == "all" else (b == 0) & (keeps is None or a == a)
        with np.errstate(invalid="ignore"):
            return np.where((a == 0) | hides, 0, a * b)

    return chain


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


define(Op("chain", Kind.POINTWISE, _infer_chain, _chain))
define(Op("stop_gradient", Kind.OTHER, lambda x, /: x, lambda: np.asarray))
define(Op("custom_gradient", Kind.OTHER, _infer_custom, _custom, multiple=True))
