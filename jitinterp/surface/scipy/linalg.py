"""scipy.linalg's factorisations and solvers, for real matrices.

Leave to overwrite an argument is never taken. Where SciPy would raise, a guard or an op fails, and
the call is left to SciPy.
"""

import operator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jitinterp_ir import Value

from ...calls import filters
from ...tracing.recording.recorder import Recorder, current
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import LeftToNumPy, Unsupported
from ..core import broadcast_to, call, cast, only_default, op, suits_numpy, where, with_shape
from ..numpy.linalg import solve
from ..numpy.ranges import offsets
from .core import fixed, real_array, release, require_finite, scipy_rule, test

CHOLESKY, BASIC, LU = (
    f"scipy.linalg._{name}" for name in ("decomp_cholesky", "basic", "decomp_lu")
)
LARGE_MATRIX = 1 << 12  # elements


def _operands(*items: Any, check_finite: Any) -> list[Traced]:
    """The arrays, in the precision of the LAPACK routine that SciPy would choose."""
    arrays = list(map(real_array, items))
    if not all(current().at_least(dim, 1) for x in arrays for dim in x.shape):
        raise Unsupported("it passes an empty array to scipy.linalg")
    dtype = np.result_type(np.float32, *(x.dtype for x in arrays))
    if check_finite:
        require_finite(*(x for x in arrays if x.dtype.kind == "f"))
    return [cast(x, dtype) for x in arrays]


def _square(a: Traced) -> Traced:
    if a.ndim < 2:
        raise Unsupported("it passes scipy.linalg a matrix with fewer than two axes")
    return with_shape(a, (*a.shape[:-2], a.shape[-1], a.shape[-1]))


def _turned(a: Traced) -> Traced:
    return op("transpose", a, axes=(*range(a.ndim - 2), a.ndim - 1, a.ndim - 2))


def _system(a: Traced, b: Traced) -> tuple[Traced, Traced]:
    """With `b` as columns, and both in the same stack."""
    b = b[:, None] if b.ndim == 1 else b
    b = with_shape(b, (*b.shape[:-2], a.shape[-1], b.shape[-1]))
    if a.ndim == b.ndim == 2:
        return a, b
    batch = call(np.broadcast_arrays, a[..., 0, 0], b[..., 0, 0])[0].shape
    return broadcast_to(a, (*batch, *a.shape[-2:])), broadcast_to(b, (*batch, *b.shape[-2:]))


def _like(b: Traced, x: Traced) -> Any:
    return x[..., 0] if b.ndim == 1 else x


def _substitute(a: Traced, b: Traced, *, lower: bool, unit: bool = False) -> Traced:
    return op("solve_triangular", a, b, lower=lower, unit=unit)


def _is_transposed(trans: Any) -> bool:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise Unsupported("it passes a value of `trans` that has no rule")
    return trans not in (0, "N")


def _triangle(a: Traced, *, lower: bool) -> Any:
    """Which elements lie in that triangle or on the diagonal."""
    return offsets(*a.shape[-2:]) <= 0 if lower else offsets(*a.shape[-2:]) >= 0


# Cholesky factors.


class _Origin(NamedTuple):
    """What a factor was made of. A system with it is differentiated by that matrix directly."""

    matrix: Traced
    factor: Traced  # as the op gave it
    lower: bool
    is_finite: bool


_ORIGINS: WeakKeyDictionary[Recorder, dict[Value, _Origin]] = WeakKeyDictionary()


def _factor(a: Any, lower: Any, *, check_finite: Any, clears: bool) -> Traced:
    """If it `clears`, the other triangle is zero. Otherwise that is as in `a`."""
    (x,) = _operands(a, check_finite=check_finite)
    x, lower = _square(x), bool(lower)
    factor = result = op("cho_factor", x, lower=lower)
    if clears and _has_new_cholesky():
        result = op("copy", where(_triangle(x, lower=lower), factor, 0), order="C")
    elif clears:
        result = _turned(where(_triangle(x, lower=not lower), _turned(factor), 0))
    origin = _Origin(x.in_form(Form.ARRAY), factor.in_form(Form.ARRAY), lower, bool(check_finite))
    _ORIGINS.setdefault(current(), {})[result.value] = origin
    return result


def _origin(c: Traced) -> _Origin | None:
    return _ORIGINS.get(current(), {}).get(c.value)


def _has_new_cholesky() -> bool:
    """From 1.18 a factor is always cleared and in C order, and `lower` comes back as an array."""
    return release() not in ("1.16", "1.17")


@scipy_rule(CHOLESKY, "cho_factor")
def _cho_factor(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> tuple[Traced, Any]:
    only_default(overwrite_a=overwrite_a)
    factor = _factor(a, lower, check_finite=check_finite, clears=_has_new_cholesky())
    return factor, real_array(lower) if _has_new_cholesky() else lower


@scipy_rule(CHOLESKY, "cholesky")
def _cholesky(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> Any:
    only_default(overwrite_a=overwrite_a)
    return _factor(a, lower, check_finite=check_finite, clears=True)


def _by_factor(c: Traced, b: Traced, *, lower: bool) -> Traced:
    if (origin := _origin(c)) and origin.lower == lower:
        matrix = origin.matrix if current().tapes else origin.factor
        return op("cho_solve", matrix, origin.factor, b, lower=lower)
    factor = c if lower else _turned(c)
    return _substitute(_turned(factor), _substitute(factor, b, lower=True), lower=False)


@scipy_rule(CHOLESKY, "cho_solve")
def _cho_solve(c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    only_default(overwrite_b=overwrite_b)
    c, y = _operands(c_and_lower[0], b, check_finite=False)
    if check_finite:
        require_finite(*([y] if (origin := _origin(c)) and origin.is_finite else [c, y]))
    return _like(y, _by_factor(*_system(_square(c), y), lower=bool(c_and_lower[1])))


# LU factors.


@scipy_rule(LU, "lu_factor")
def _lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> list[Traced]:
    only_default(overwrite_a=overwrite_a)
    (x,) = _operands(a, check_finite=check_finite)
    return current().node("lu_factor", _square(x))


@scipy_rule(LU, "lu_solve")
def _lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    only_default(overwrite_b=overwrite_b)
    lu, y = _operands(lu_and_piv[0], b, check_finite=False)
    if lu.ndim != 2 or y.ndim > 2:
        raise Unsupported("lu_solve has no rule for stacks of matrices")
    if check_finite:
        require_finite(y)
    lu, x = _system(_square(lu), y)
    swaps = with_shape(cast(real_array(lu_and_piv[1]), np.dtype(np.int32)), lu.shape[:1])
    if not _is_transposed(trans):
        return _like(y, _by_lu(lu, swaps, x))
    lu, order = _turned(lu), op("pivot_order", swaps)
    x = _substitute(lu, _substitute(lu, x, lower=True), lower=False, unit=True)
    return _like(y, x[call(np.argsort, order)])


def _by_lu(lu: Traced, swaps: Traced, b: Traced) -> Traced:
    x = _substitute(lu, b[op("pivot_order", swaps)], lower=True, unit=True)
    return _substitute(lu, x, lower=False)


# Other systems.


@scipy_rule(BASIC, "solve_triangular")
def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    only_default(overwrite_b=overwrite_b)
    x, y = _operands(a, b, check_finite=check_finite)
    x, lower = (_turned(x), not lower) if _is_transposed(trans) else (x, bool(lower))
    return _like(y, _substitute(*_system(_square(x), y), lower=lower, unit=bool(unit_diagonal)))


@scipy_rule(BASIC, "solve_banded")
def _solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    only_default(overwrite_ab=overwrite_ab, overwrite_b=overwrite_b)
    below, above = map(operator.index, l_and_u)
    band, y = _operands(ab, b, check_finite=check_finite)
    band = with_shape(band, (*band.shape[:-2], below + above + 1, band.shape[-1]))
    return _like(y, op("solve_banded", *_system(band, y), below=below, above=above))


@scipy_rule(BASIC, "solve")
def _solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: Any = None,
    transposed: Any = False,
) -> Any:
    only_default(overwrite_a=overwrite_a, overwrite_b=overwrite_b)
    recorder = current()
    if recorder.filtered & filters.STATISTICS and not recorder.is_live:
        raise LeftToNumPy("scipy.linalg.solve may give a warning that is an error")
    x, y = _operands(a, b, check_finite=check_finite)
    if transposed and assume_a not in (None, "gen", "general"):
        raise Unsupported("it solves a transposed system that has a structure")
    x, sides = _system(_turned(_square(x)) if transposed else _square(x), y)
    match assume_a:
        case None | "gen" | "general" if _suits_single_precision(x, sides):
            lu, swaps = recorder.node("lu_factor", x)
            result = _by_lu(lu, swaps, sides)
        case None | "gen" | "general":
            result = solve(x, sides)
        case "pos" | "positive definite":
            factor = _factor(x, lower, check_finite=False, clears=False)
            result = _by_factor(factor, sides, lower=bool(lower))
        case "sym" | "symmetric" | "her" | "hermitian":
            result = solve(where(_triangle(x, lower=bool(lower)), x, _turned(x)), sides)
        case "lower triangular" | "upper triangular":
            result = _substitute(x, sides, lower=assume_a.startswith("lower"))
        case _:
            raise Unsupported(f"it solves with assume_a={assume_a!r}, which has no rule")
    if not recorder.tapes:
        _require_moderate(x, sides, result)
    return _like(y, result)


def _suits_single_precision(a: Traced, b: Traced) -> bool:
    """NumPy's solver works in float64, which takes a large matrix twice as long."""
    return a.dtype == np.float32 and a.ndim == b.ndim == 2 and suits_numpy(LARGE_MATRIX, a)


def _require_moderate(a: Traced, b: Traced, x: Traced) -> None:
    """A solution so large shows a matrix that SciPy warns of, or may find singular."""
    size_a, size_b, size_x = (call(np.max, abs(fixed(y))) for y in (a, b, x))
    is_moderate = test("less_equal", size_a * size_x * float(np.finfo(x.dtype).eps), size_b)
    current().require(is_moderate, "the matrix is not singular to working precision")


@scipy_rule("scipy.linalg._matfuncs", "expm")
def _expm(A: Any) -> Traced:
    x = real_array(A)
    (x,) = _operands(x if x.dtype.kind == "f" else cast(x, np.dtype(float)), check_finite=False)
    return op("expm", _square(x))
