"""Constants, sizes, guards, and the joining of arrays."""

import numpy as np

from jitinterp_ir import Array, Dim, TensorType
from jitinterp_ir.dims import total

from .registry import (
    Function,
    Kind,
    Op,
    always,
    check_axis,
    check_same_dtype,
    define,
    is_dim,
    require,
)


class GuardFailed(ValueError):
    """The inputs take another path than the one that the graph records."""


def _infer_constant(*, value: Array) -> TensorType:
    require(type(value) is np.ndarray, "the value must be an array")
    require(value.flags.c_contiguous and not value.flags.writeable, "must be read-only, in C order")
    return TensorType(value.dtype, value.shape)


def _infer_size(*, dim: Dim) -> TensorType:
    require(is_dim(dim), f"{dim!r} is not a dimension")
    return TensorType(np.dtype(np.int64), ())


def _size(*, dim: int) -> Function:
    def size() -> np.int64:
        if not is_dim(dim):
            raise ValueError(f"{dim} does not fit in 64 bits")
        return np.int64(dim)

    return size


def _infer_guard(
    condition: TensorType,
    /,
    *,
    expect: bool,
    reason: str = "",
    is_branch: bool = False,
    is_overflow: bool = False,
) -> list[TensorType]:
    """`is_branch` marks a decision of the user's code, as against what an op takes for granted.

    `is_overflow` marks a test of a sum or a product, which holds for any operands below 2**31.
    """
    require(type(is_branch) is type(is_overflow) is bool, "its marks must be bools")
    require(condition == TensorType(np.dtype(bool), ()), f"takes bool[], not {condition}")
    require(type(expect) is bool and type(reason) is str, "takes a bool and a text as attributes")
    return []


def _guard(*, expect: bool, reason: str = "", **marks: bool) -> Function:
    def guard(condition: Array) -> tuple[()]:
        if bool(condition) is not expect:
            raise GuardFailed(f"the graph holds only if {reason or f'this is {expect}'}")
        return ()

    return guard


def _infer_assume(*, dim: Dim, reason: str = "") -> list[TensorType]:
    require(is_dim(dim) and type(reason) is str, "takes a dimension and a text as attributes")
    return []


def _assume(*, dim: int, reason: str = "") -> Function:
    """A guard on sizes alone: `dim` is not negative."""
    return lambda: _guard(expect=True, reason=reason)(dim >= 0)


def _infer_watch(*, flags: int) -> list[TensorType]:
    """From here on, the floating-point errors in `flags` make an op fail, and no others do."""
    require(type(flags) is int and 0 <= flags < 16, "takes four bits of flags")
    return []


def _infer_concatenate(*parts: TensorType, axis: int) -> TensorType:
    require(parts, "needs at least one input")
    check_same_dtype(parts)
    check_axis(axis, parts[0].ndim)
    before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
    for part in parts:
        fits = part.ndim > axis and (part.shape[:axis], part.shape[axis + 1 :]) == (before, after)
        require(fits, f"{part} does not fit {parts[0]} along axis {axis}")
    return TensorType(parts[0].dtype, (*before, total(part.shape[axis] for part in parts), *after))


def _concatenate(*, axis: int) -> Function:
    return lambda *parts: np.concatenate(parts, axis)


def _infer_stack(*parts: TensorType, axis: int) -> TensorType:
    require(len(set(parts)) == 1, f"needs inputs of one type, not {list(parts)}")
    shape = parts[0].shape
    check_axis(axis, len(shape) + 1)
    return TensorType(parts[0].dtype, (*shape[:axis], len(parts), *shape[axis:]))


def _stack(*, axis: int) -> Function:
    key = (slice(None),) * axis + (None,)
    return lambda *parts: np.concatenate([part[key] for part in parts], axis)


define(Op("constant", Kind.OTHER, _infer_constant, lambda value: lambda: value))
define(Op("size", Kind.OTHER, _infer_size, _size))
define(Op("guard", Kind.OTHER, _infer_guard, _guard, multiple=True, can_fail=always))
define(Op("assume", Kind.OTHER, _infer_assume, _assume, multiple=True, can_fail=always))
define(Op("watch", Kind.OTHER, _infer_watch, None, multiple=True, can_fail=always))
define(Op("concatenate", Kind.JOIN, _infer_concatenate, _concatenate))
define(Op("stack", Kind.JOIN, _infer_stack, _stack))
