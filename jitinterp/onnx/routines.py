"""Forms of NumPy functions that jitinterp runs as PythonOps. Each has the options that export."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jitinterp_ir import Dim, Shape
from jitinterp_ir.dims import product

from .blocks import branch, repeat
from .linalg import solve
from .pointwise import apply_ufunc
from .program import FLOAT64, INT64, OnnxProgram, Tensor, concatenate, where
from .reductions import argsort, as_rows, searchsorted, sort
from .selection import flatnonzero, length

_Function = TypeVar("_Function", bound=Callable[..., Any])
ROUTINES: dict[str, Callable[..., Any]] = {}


class NoForm(Exception):
    """The call has an option or an argument that its form lacks."""


class Operand(NamedTuple):
    tensor: Tensor
    shape: Shape
    is_weak: bool = False  # it is a Python number


def _routine(name: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        ROUTINES[f"np.{name}"] = function
        return function

    return register


def _require(condition: object) -> None:
    if not condition:
        raise NoForm


def _is_plain(item: Any) -> bool:
    return all(map(_is_plain, item)) if type(item) is tuple else not isinstance(item, Operand)


def _operand(program: OnnxProgram, item: Any) -> Operand:
    if isinstance(item, Operand):
        return item
    _require(_is_plain(item) and np.asarray(item).dtype.kind in "biuf")
    return Operand(program.constant(item), np.shape(item), type(item) is not tuple)


def _promoted(program: OnnxProgram, *items: Any) -> list[Tensor]:
    tensors = [_operand(program, item).tensor for item in items]
    return [x.cast(np.result_type(*(t.dtype for t in tensors))) for x in tensors]


def _equal(a: Tensor, b: Tensor) -> Tensor:
    return a.widen().equals(b.widen())


# Order statistics.


def _quantiles(
    program: OnnxProgram, a: Any, q: Operand | None, axis: Any, keepdims: Any, skips_nan: bool
) -> Tensor:
    """Linear interpolation between sorted elements. With no `q` it is the median."""
    _require(_is_plain((axis, keepdims)))
    x, shape, _ = _operand(program, a)
    rank = len(shape)
    axes = range(rank) if axis is None else sorted(int(i) % rank for i in np.atleast_1d(axis))
    dtype = x.dtype if x.dtype.kind == "f" else FLOAT64
    rows, count, rest = as_rows(x.cast(dtype).widen(), shape, axes)
    padding = program.full([1, *rest], math.nan, rows.dtype)  # what a slice with no number gives
    rows = sort(concatenate([rows, padding]), 0)
    numbers = (~rows.is_nan()).cast(FLOAT64).op("ReduceSum", program.vector([0]))
    last = where(numbers > 0, numbers - 1, 0)
    leading = q.shape if q else ()
    fractions = q.tensor.cast(FLOAT64) if q else program.constant(0.5)
    inside = (fractions >= 0) & (fractions <= 1)
    program.fail_if((~inside).any(), "each quantile is in range")
    place = where(inside, fractions, 0).reshape([product(leading), *[1] * len(rest)]) * last
    below = place.op("Floor")
    above = place.op("Ceil") if q is None else where(below < last, below + 1, last)
    low, high = (rows.op("GatherElements", i.cast(INT64)) for i in (below, above))
    if q is None:
        result = where(below.equals(above), low, (low + high) * 0.5)
    else:
        dtype = rows.dtype if q.is_weak else np.result_type(rows.dtype, q.tensor.dtype)
        t, gap = (place - below).cast(dtype), (high - low).cast(dtype)
        result = where(t < 0.5, low.cast(dtype) + gap * t, high.cast(dtype) - gap * (1 - t))
    if not skips_nan:
        result = where(numbers < program.size(count).cast(FLOAT64), math.nan, result)
    kept = [1 if i in axes else dim for i, dim in enumerate(shape)] if keepdims else rest
    return result.reshape([*leading, *kept])


def _define_quantiles(prefix: str) -> None:
    @_routine(f"{prefix}median")
    def median(program: OnnxProgram, a: Any, axis: Any = None, *, keepdims: Any = False) -> Tensor:
        return _quantiles(program, a, None, axis, keepdims, bool(prefix))

    def define(name: str, scale: int) -> None:
        @_routine(prefix + name)
        def quantile(
            program: OnnxProgram, a: Any, q: Any, axis: Any = None, *, keepdims: Any = False
        ) -> Tensor:
            x, shape, is_weak = _operand(program, q)
            fractions = (x if x.dtype.kind == "f" else x.cast(FLOAT64)).widen() / scale
            q = Operand(fractions, shape, is_weak)
            return _quantiles(program, a, q, axis, keepdims, bool(prefix))

    define("quantile", 1)
    define("percentile", 100)


_define_quantiles("")
_define_quantiles("nan")


@_routine("lexsort")
def _lexsort(program: OnnxProgram, keys: Any) -> Tensor:
    if isinstance(keys, Operand):
        count = keys.shape[0]
        rows, shape = keys.tensor, keys.shape[1:]
    else:
        count, shape = len(keys), _operand(program, keys[0]).shape
        _require(len({_operand(program, key).tensor.dtype for key in keys}) == 1)
        rows = concatenate([x.unsqueeze(0) for x in _promoted(program, *keys)])
    _require(shape)
    axis = len(shape) - 1

    def step(i: Tensor, order: Tensor) -> list[Tensor]:
        key = rows.take(i).op("GatherElements", order, axis=axis)
        return [order.op("GatherElements", argsort(key, axis), axis=axis)]

    return repeat(program, count, [program.iota(shape[-1]).expand(shape)], step)[0]


# Sets.


def _distinct(x: Tensor, equal_nan: bool = True) -> list[Tensor]:
    """The sorted values, where each is first found, each element's value, and the counts."""
    program, flat = x.program, x.flatten()
    order = argsort(flat, 0)
    ascending, positions = flat.take(order), program.iota(length(flat))
    before = ascending.take(positions - 1)
    repeats = _equal(ascending, before)
    if equal_nan and x.dtype.kind == "f":
        repeats = repeats | before.widen().is_nan()
    is_first = positions.equals(0) | ~repeats
    starts = flatnonzero(is_first)
    ends = concatenate([starts, length(flat).unsqueeze(0)]).slice(1, length(starts) + 1)
    inverse = (is_first.cast(INT64).op("CumSum", 0) - 1).take(argsort(order, 0))
    inverse = inverse.op("Reshape", x.shape(), allowzero=1)
    return [ascending.take(starts), order.take(starts), inverse, ends - starts]


@_routine("unique")
def _unique(
    program: OnnxProgram,
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    *,
    equal_nan: Any = True,
) -> list[Tensor]:
    wanted = (True, return_index, return_inverse, return_counts)
    _require(_is_plain((*wanted, equal_nan)))
    parts = _distinct(_operand(program, ar).tensor, equal_nan)
    return [part for part, is_wanted in zip(parts, wanted, strict=True) if is_wanted]


_routine("unique_all")(lambda program, x: _unique(program, x, 1, 1, 1, equal_nan=False))
_routine("unique_inverse")(lambda program, x: _unique(program, x, 0, 1, 0, equal_nan=False))
_routine("unique_counts")(lambda program, x: _unique(program, x, 0, 0, 1, equal_nan=False))


def _contains(items: Tensor, x: Tensor) -> Tensor:
    table = sort(items.flatten(), 0)
    found = searchsorted(table, x, right=False) < searchsorted(table, x, right=True)
    return found & _equal(x, x)


def _members(x: Tensor, others: Tensor, *, invert: bool) -> Tensor:
    values = _distinct(x)[0]
    common = np.result_type(x.dtype, others.dtype)
    return values.take(flatnonzero(_contains(others.cast(common), values.cast(common)) ^ invert))


@_routine("isin")
def _isin(program: OnnxProgram, element: Any, test_elements: Any, *, invert: Any = False) -> Tensor:
    _require(type(invert) is bool)
    x, items = _promoted(program, element, test_elements)
    return ~_contains(items, x) if invert else _contains(items, x)


@_routine("union1d")
def _union(program: OnnxProgram, ar1: Any, ar2: Any) -> Tensor:
    return _distinct(concatenate([x.flatten() for x in _promoted(program, ar1, ar2)]))[0]


@_routine("intersect1d")
def _intersection(program: OnnxProgram, ar1: Any, ar2: Any) -> Tensor:
    return _members(*_promoted(program, ar1, ar2), invert=False)


@_routine("setdiff1d")
def _difference(program: OnnxProgram, ar1: Any, ar2: Any) -> Tensor:
    return _members(_operand(program, ar1).tensor, _operand(program, ar2).tensor, invert=True)


@_routine("setxor1d")
def _symmetric_difference(program: OnnxProgram, ar1: Any, ar2: Any) -> Tensor:
    a, b = _promoted(program, ar1, ar2)
    return sort(concatenate([_members(a, b, invert=True), _members(b, a, invert=True)]), 0)


# Others.


@_routine("bincount")
def _bincount(program: OnnxProgram, x: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    _require(type(minlength) is int)
    places = _operand(program, x).tensor.cast(INT64)
    program.fail_if((places < 0).any(), "no index is negative")
    size = concatenate([places + 1, program.vector([minlength])]).op("ReduceMax", keepdims=0)
    values = program.size(1) if weights is None else _operand(program, weights).tensor.cast(FLOAT64)
    values = values.op("Expand", places.shape())
    zeros = program.full([size], 0, values.dtype)
    return zeros.op("ScatterElements", places, values, reduction="add")


def _polynomials(ufunc: str, program: OnnxProgram, a1: Any, a2: Any) -> Any:
    _require(all(len(_operand(program, a).shape) <= 1 for a in (a1, a2)))
    a, b = (x.flatten() for x in _promoted(program, a1, a2))
    size = length(a).op("Max", length(b))
    padded = (concatenate([program.full([size - length(x)], 0, x.dtype), x]) for x in (a, b))
    return apply_ufunc(ufunc, *padded)


_routine("polyadd")(partial(_polynomials, "add"))
_routine("polysub")(partial(_polynomials, "subtract"))


@_routine("resize")
def _resize(program: OnnxProgram, a: Any, new_shape: Any) -> Tensor:
    _require(_is_plain(new_shape))
    shape, flat = np.atleast_1d(new_shape).tolist(), _operand(program, a).tensor.flatten()
    places = program.iota(product(shape)).op("Mod", length(flat).op("Max", 1))
    return concatenate([flat, program.full([1], 0, flat.dtype)]).take(places).reshape(shape)


@_routine("array_equiv")
def _array_equiv(program: OnnxProgram, a1: Any, a2: Any) -> Tensor:
    a, b = _promoted(program, a1, a2)
    fits = program.constant(True)
    for pair in zip(*(_operand(program, x).shape[::-1] for x in (a1, a2)), strict=False):
        if all(type(dim) is int for dim in pair) and len({*pair, 1}) > 2:
            return program.constant(False)
        m, n = map(program.size, pair)
        fits = fits & (m.equals(n) | m.equals(1) | n.equals(1))
    return branch(program, fits, lambda: [~(~_equal(a, b)).any()], lambda: [fits])[0]


@_routine("ravel_multi_index")
def _ravel_multi_index(program: OnnxProgram, multi_index: Any, dims: Any) -> Tensor:
    _require(type(multi_index) is type(dims) is tuple and _is_plain(dims))
    flat = program.size(0)
    for item, dim in zip(multi_index, dims, strict=True):
        index = _operand(program, item).tensor.cast(INT64)
        program.fail_if(((index < 0) | (index >= dim)).any(), "each index is in bounds")
        flat = flat * dim + index
    return flat


@_routine("linalg.tensorsolve")
def _tensorsolve(program: OnnxProgram, a: Any, b: Any) -> Tensor:
    a, b = _operand(program, a), _operand(program, b)
    matrix, vector = a.tensor.cast(FLOAT64), b.tensor.cast(FLOAT64)
    return solve(matrix, vector, (), product(b.shape), 1).reshape(a.shape[len(b.shape) :])


@_routine("linalg.tensorinv")
def _tensorinv(program: OnnxProgram, a: Any, ind: Any = 2) -> Tensor:
    _require(type(ind) is int)
    x, shape, _ = _operand(program, a)
    n: Dim = product(shape[ind:])
    identity = program.iota(n).unsqueeze(1).equals(program.iota(n)).cast(FLOAT64)
    return solve(x.cast(FLOAT64), identity, (), n, n).reshape(shape[ind:] + shape[:ind])
