"""Factorisations and solvers that are SciPy's to run, since NumPy exposes no such routines.

Leading axes are batches, and do not broadcast. Each matrix of a result lies column by column, as
LAPACK leaves it. SciPy is imported only when one of these ops runs.
"""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from jitinterp_ir import Array, GraphError, TensorType

from .registry import Function, Kind, Op, always, check_same_dtype, define, require

INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)


def scipy_linalg(part: str = "") -> Any:
    try:
        return importlib.import_module(f"scipy.linalg{part}")
    except ImportError:
        raise GraphError("this graph calls LAPACK through SciPy: pip install scipy") from None


def _check_square(a: TensorType, *flags: object) -> None:
    require(a.dtype in (np.float32, np.float64), "works in float32 or float64")
    require(a.ndim >= 2 and a.shape[-1] == a.shape[-2], f"{a} is not square")
    require(all(type(flag) is bool for flag in flags), "has an option that must be a bool")


def _check_sides(a: TensorType, b: TensorType) -> None:
    check_same_dtype([a, b])
    require(b.shape[:-1] == (*a.shape[:-2], a.shape[-1]), f"{b} does not fit {a}")


def _by_columns(like: Array) -> Array:
    return np.empty(like.mT.shape, like.dtype).mT


def _call(name: str, *args: Any, **kwargs: Any) -> Any:
    """A routine of LAPACK's, in the precision of its last argument."""
    routine = scipy_linalg().get_lapack_funcs(name, dtype=args[-1].dtype)
    *results, info = routine(*args, **kwargs)
    if info:
        flaw = "not positive definite" if name == "potrf" else "singular"
        raise np.linalg.LinAlgError(f"the matrix is {flaw}")
    return results


def _each(function: Callable[..., Array]) -> Function:
    """For a function of single matrices, whose result is like its last operand."""

    def run(*arrays: Array) -> Array:
        result = _by_columns(arrays[-1])
        for index in np.ndindex(result.shape[:-2]) if result.size else ():
            result[index] = function(*(x[index] for x in arrays))
        return result

    return run


def _infer_cho_factor(a: TensorType, /, *, lower: bool) -> TensorType:
    """The Cholesky factor of one triangle, in its place. The other triangle stays as it is."""
    _check_square(a, lower)
    return a


def _cho_factor(*, lower: bool) -> Function:
    return _each(lambda a: _call("potrf", a, lower=lower, clean=False)[0])


def _infer_cho_solve(
    a: TensorType, factor: TensorType, b: TensorType, /, *, lower: bool
) -> TensorType:
    """`factor` must be `cho_factor(a)`. `a` is not read, but it gets the derivative, cheaply."""
    require(a == factor, f"{factor} is not the factor of {a}")
    return _infer_triangular(factor, b, lower=lower, unit=False)


def _cho_solve(*, lower: bool) -> Function:
    return _each(lambda a, factor, b: _call("potrs", factor, b, lower=lower)[0])


def _invert_triangular(*, lower: bool) -> Function:
    """As with `cho_factor`, the other triangle stays as it is."""
    return _each(lambda a: _call("trtri", a, lower=lower)[0])


def _infer_triangular(a: TensorType, b: TensorType, /, *, lower: bool, unit: bool) -> TensorType:
    """Only one triangle of `a` is read. With `unit`, ones stand for its diagonal."""
    _check_square(a, lower, unit)
    _check_sides(a, b)
    return b


def _solve_triangular(*, lower: bool, unit: bool) -> Function:
    def solve(a: Array, b: Array) -> Any:
        turn = is_read_by_rows(a)
        options = {"lower": lower != turn, "trans": turn, "unitdiag": unit}
        return _call("trtrs", a.T if turn else a, b, **options)[0]

    return _each(solve)


def _multiply_triangular(*, lower: bool, unit: bool) -> Function:
    def multiply(a: Array, b: Array) -> Any:
        turn, trmm = is_read_by_rows(a), scipy_linalg().get_blas_funcs("trmm", dtype=a.dtype)
        return trmm(1, a.T if turn else a, b, lower=lower != turn, trans_a=turn, diag=unit)

    return _each(multiply)


def is_read_by_rows(a: Array) -> bool:
    """Whether LAPACK gets the transpose of a triangle, as it does from SciPy."""
    return not a.flags.f_contiguous


def _infer_lu_factor(a: TensorType, /) -> list[TensorType]:
    """Both factors in one matrix, and the row that each row was swapped with in its turn."""
    _check_square(a)
    return [a, TensorType(INT32, a.shape[:-1])]


def _lu_factor(a: Array) -> tuple[Array, Array]:
    factors, swaps = _by_columns(a), np.empty(a.shape[:-1], INT32)
    for index in np.ndindex(a.shape[:-2]) if a.size else ():
        factors[index], swaps[index] = _call("getrf", a[index])
    return factors, swaps


def _infer_pivot_order(swaps: TensorType, /) -> TensorType:
    """The order of the rows after the swaps of `lu_factor`."""
    require(swaps.dtype == INT32 and swaps.ndim, f"takes vectors of int32, not {swaps}")
    return TensorType(INT64, swaps.shape)


def _pivot_order(swaps: Array) -> Array:
    if ((swaps < 0) | (swaps >= swaps.shape[-1])).any():
        raise IndexError("a pivot is out of range")
    orders = np.empty(swaps.shape, INT64)
    for index in np.ndindex(swaps.shape[:-1]):
        order = list(range(swaps.shape[-1]))
        for row, other in enumerate(swaps[index].tolist()):
            order[row], order[other] = order[other], order[row]
        orders[index] = order
    return orders


def _infer_solve_banded(
    band: TensorType, b: TensorType, /, *, below: int, above: int
) -> TensorType:
    """Element `[i, j]` of the matrix is `band[above + i - j, j]`."""
    require(all(type(k) is int and k >= 0 for k in (below, above)), "needs two counts of diagonals")
    require(band.dtype in (np.float32, np.float64), "works in float32 or float64")
    require(band.shape[-2:-1] == (below + above + 1,), f"{band} has other diagonals")
    _check_sides(band, b)
    return b


def _solve_banded(*, below: int, above: int) -> Function:
    def solve(band: Array, b: Array) -> Any:
        if below == above == 1 and len(b) > 1:
            return _call("gtsv", band[2, :-1], band[1], band[0, 1:], b)[-1]
        return _call("gbsv", below, above, np.pad(band, ((below, 0), (0, 0))), b)[-1]

    return _each(solve)


def _infer_expm(a: TensorType, /, *, tiny: bool = False) -> TensorType:
    """The matrix exponential, in C order. `tiny` allows a kernel, and so other rounding."""
    _check_square(a, tiny)
    return a


def expm(a: Array) -> Array:
    return np.ascontiguousarray(scipy_linalg().expm(a))


define(Op("cho_factor", Kind.OTHER, _infer_cho_factor, _cho_factor, can_fail=always))
define(Op("cho_solve", Kind.OTHER, _infer_cho_solve, _cho_solve))
define(Op("invert_triangular", Kind.OTHER, _infer_cho_factor, _invert_triangular, can_fail=always))
define(Op("solve_triangular", Kind.OTHER, _infer_triangular, _solve_triangular, can_fail=always))
define(Op("multiply_triangular", Kind.OTHER, _infer_triangular, _multiply_triangular))
define(Op("lu_factor", Kind.OTHER, _infer_lu_factor, lambda: _lu_factor, True, always))
define(Op("pivot_order", Kind.OTHER, _infer_pivot_order, lambda: _pivot_order, can_fail=always))
define(Op("solve_banded", Kind.OTHER, _infer_solve_banded, _solve_banded, can_fail=always))
define(Op("expm", Kind.OTHER, _infer_expm, lambda tiny=False: expm))
