"""Sums of products. Each comes down to a matrix product, or to a product and a sum that fuse."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Dim
from jitinterp_ir.dims import product

from ...tracing.recording.recorder import current
from ...tracing.recording.rules import method, rule
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from ..core import (
    as_axes,
    as_scalar,
    asarray,
    broadcast_to,
    call,
    cast,
    dense,
    only_default,
    op,
    require,
    ufunc,
    with_shape,
    with_unit_axes,
)
from .joining import stack
from .linalg import matmul
from .shapes import moveaxis, reshape, transpose


def _conjugate(a: Any) -> Traced:
    x = asarray(a)
    return ufunc(np.conjugate, x) if x.dtype.kind == "c" else x


@rule(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Traced:
    x, y = asarray(a), asarray(b)
    if type(axes) not in (list, tuple):
        axes = list(range(-axes.__index__(), 0)), list(range(axes.__index__()))
    left, right = as_axes(axes[0], x.ndim), as_axes(axes[1], y.ndim)
    x = transpose(x, [axis for axis in range(x.ndim) if axis not in left] + list(left))
    y = transpose(y, list(right) + [axis for axis in range(y.ndim) if axis not in right])
    rows, inner = x.shape[: x.ndim - len(left)], x.shape[x.ndim - len(left) :]
    columns = y.shape[len(right) :]
    x = op("reshape", x, shape=(product(rows), product(inner)))
    y = op("reshape", with_shape(y, inner + columns), shape=(product(inner), product(columns)))
    return op("reshape", matmul(x, y), shape=rows + columns)


def _guard_zero_factor(factor: Traced, array: Traced) -> None:
    """`np.dot` scales by one element with BLAS, for which zero times an infinity is zero."""
    is_scaling = factor.layout.size == 1 and product(array.shape) != 1 and array.ndim
    if not is_scaling or array.dtype.kind not in "fc":
        return
    if max(factor.ndim, array.ndim) <= 2 and not (factor.fixed and factor.example.all()):
        is_safe = call(np.all, factor != 0) | call(np.all, ufunc(np.isfinite, array))
        require(is_safe, "a zero factor of np.dot meets only finite numbers")


@rule(np.dot)
@method("dot")
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    only_default(out=out)
    x, y = asarray(a), asarray(b)
    for factor, array in ((x, y), (y, x)):
        _guard_zero_factor(factor, array)
    if not x.ndim or not y.ndim:
        return ufunc(np.multiply, x.in_form(Form.SCALAR), y.in_form(Form.SCALAR))
    return _tensordot(x, y, (-1, -2)) if y.ndim > 2 else matmul(x, y)


@rule(np.inner)
def _inner(a: Any, b: Any, /) -> Any:
    x, y = asarray(a), asarray(b)
    return _dot(x, moveaxis(y, -1, -2) if x.ndim and y.ndim > 1 else y)


@rule(np.vdot)
def _vdot(a: Any, b: Any, /) -> Traced:
    return matmul(_conjugate(reshape(a, -1)), reshape(b, -1))


@rule(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    x, y = moveaxis(_conjugate(x1), axis, -1), moveaxis(x2, axis, -1)
    return matmul(x[..., None, :], y[..., None])[..., 0, 0]


@rule(np.matvec)
def _matvec(x1: Any, x2: Any, /) -> Any:
    return matmul(x1, asarray(x2)[..., None])[..., 0]


@rule(np.vecmat)
def _vecmat(x1: Any, x2: Any, /) -> Any:
    return matmul(_conjugate(x1)[..., None, :], x2)[..., 0, :]


@rule(np.kron)
def _kron(a: Any, b: Any) -> Traced:
    x, y = (asarray(item).in_form(Form.ARRAY) for item in (a, b))
    ndim = max(x.ndim, y.ndim)
    x, y = (with_unit_axes(item, range(ndim - item.ndim)) for item in (x, y))
    blocks = with_unit_axes(x, range(1, 2 * ndim, 2)) * with_unit_axes(y, range(0, 2 * ndim, 2))
    return op("reshape", blocks, shape=tuple(m * n for m, n in zip(x.shape, y.shape, strict=True)))


@rule(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any, *, axis: Any = None) -> Traced:
    axis = -1 if axis is None else axis
    x, y = moveaxis(a, axis, -1), moveaxis(b, axis, -1)
    x, y = (with_shape(item, (*item.shape[:-1], 3)) for item in (x, y))
    parts = [x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return moveaxis(dense(stack(parts, -1)), -1, axis)


# `einsum`. A label is a letter, or for an axis under "..." its place counted from the end.

_Label = str | int


class _Term(NamedTuple):
    array: Traced
    labels: list[_Label]

    def arranged(self, labels: Sequence[_Label]) -> Traced:
        """With its axes in this order, and a unit axis for each label that it lacks."""
        x = transpose(self.array, [self.labels.index(k) for k in labels if k in self.labels])
        return with_unit_axes(x, [i for i, k in enumerate(labels) if k not in self.labels])

    def summed(self, kept: Sequence[_Label]) -> "_Term":
        axes = tuple(i for i, k in enumerate(self.labels) if k not in kept)
        total = op("sum", self.array, axes=axes) if axes else self.array
        return _Term(total, [k for k in self.labels if k in kept])


def _labels(text: str, ndim: int) -> list[_Label]:
    before, dots, after = text.partition("...")
    return [*before, *range(len(before + after) - ndim if dots else 0, 0), *after]


def _without_repeats(x: Traced, labels: list[_Label]) -> _Term:
    for label in dict.fromkeys(labels):
        while len(places := [i for i, k in enumerate(labels) if k == label][:2]) == 2:
            x = moveaxis(x, places, (-2, -1))
            x = op("diagonal", with_shape(x, (*x.shape[:-1], x.shape[-2])))
            labels = [k for i, k in enumerate(labels) if i not in places] + [label]
    return _Term(x, labels)


def _contract(a: _Term, b: _Term, kept: Sequence[_Label], sizes: dict[_Label, Dim]) -> _Term:
    a, b = a.summed([*kept, *b.labels]), b.summed([*kept, *a.labels])
    batch = [k for k in a.labels if k in b.labels and k in kept]
    inner = [k for k in a.labels if k not in kept]
    rows = [k for k in a.labels if k not in b.labels]
    columns = [k for k in b.labels if k not in a.labels]
    labels = batch + rows + columns
    if not inner or not (rows or columns):
        products = ufunc(np.multiply, a.arranged(labels + inner), b.arranged(labels + inner))
        return _Term(products, labels + inner).summed(labels)

    def matrices(term: _Term, *groups: list[_Label]) -> Traced:
        shape = (*(sizes[k] for k in batch), *(product(sizes[k] for k in g) for g in groups))
        return op("reshape", term.arranged(sum(groups, batch)), shape=shape)

    result = matmul(matrices(a, rows, inner), matrices(b, inner, columns))
    return _Term(op("reshape", result, shape=tuple(sizes[k] for k in labels)), labels)


@rule(np.einsum)
def _einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Traced:
    """Operands are contracted in pairs, the smallest result first, whatever `optimize` says."""
    if type(subscripts) is not str:
        raise Unsupported("np.einsum has no rule for lists of axes")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    arrays, hint = list(map(asarray, operands)), current().hint
    dtype = np.result_type(*(x.dtype for x in arrays))
    pairs = zip(arrays, inputs.split(","), strict=True)
    terms = [_without_repeats(cast(x, dtype), _labels(text, x.ndim)) for x, text in pairs]
    sizes: dict[_Label, Dim] = {}
    for x, labels in terms:
        sizes |= {k: n for k, n in zip(labels, x.shape, strict=True) if hint(sizes.get(k, 1)) == 1}
    if len(terms) > 1:
        terms = [_Term(broadcast_to(x, tuple(sizes[k] for k in ks)), ks) for x, ks in terms]
    if not arrow:
        once = (k for k, count in Counter(inputs).items() if count == 1 and k.isalpha())
        output = "..." + "".join(sorted(once))
    wanted = _labels(output, len(output.replace(".", "")) + sum(type(k) is int for k in sizes))

    def needed_without(i: int, j: int) -> list[_Label]:
        return wanted + [k for n, term in enumerate(terms) if n not in (i, j) for k in term.labels]

    def result_size(pair: tuple[int, int]) -> int:
        labels = {k for n in pair for k in terms[n].labels}.intersection(needed_without(*pair))
        return hint(product(sizes[k] for k in labels))

    while len(terms) > 1:
        i, j = min(((i, j) for j in range(len(terms)) for i in range(j)), key=result_size)
        terms[i] = _contract(terms[i], terms[j], needed_without(i, j), sizes)
        del terms[j]
    result = terms[0].summed(wanted).arranged(wanted)
    if len(arrays) > 1 and len(wanted) == len(sizes) and dtype.kind in "fc":
        result = result + 0  # NumPy adds even a single product to 0, which turns -0.0 into 0.0
    return as_scalar(result)
