"""Sorts, searches and selections by a mask, inside a loop's kernel."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from jitinterp_ir import Array, Node

from ...kernels.ir import BOOLEAN, INT32, Expr, Name, Operand, apply, as_expr, cast, select
from ...kernels.ir.expressions import c_call
from ...vm import abi
from .. import layout
from .callbacks import in_python
from .kernel import Item, LoopKernel, real
from .scope import Scope, form


@form("sort", "argsort")
def _sort(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    """NumPy's own function sorts each row, and so decides the order of equal items."""
    kernel, (x,), has_indices = scope.kernel, node.inputs, node.op == "argsort"
    address = abi.sort_function(x.dtype, gives_indices=has_indices, is_stable=node.attrs["stable"])
    if not address or node.attrs["axis"] != len(x.shape) - 1:
        return in_python(scope, node, operands)
    views = [scope.copy(operands[0], x), *map(scope.new, node.outputs[:has_indices])]
    *rows, length = views[0].shape
    if has_indices:
        with kernel.each(views[1].shape) as indices:
            kernel.store(views[1], indices, as_expr(indices[-1]))
    count, function = as_expr(kernel.dim(length)), kernel.address_word(address)
    with kernel.each(tuple(rows)) as indices, kernel.out.when(count > 1):
        starts = [kernel.address(view, [*indices, 0]) for view in views]
        kernel.fail_if(c_call(INT32, function, *starts, count, 0) < 0)
        kernel.out.assign(kernel.fuel, kernel.fuel - 16 * count)
    return views[-1:]


def _is_before(a: Expr, b: Expr) -> Expr:
    """NaN comes last."""
    return (a < b) | (b.differs(b) & a.equals(a))


def _narrows(table: Array, keys: Array) -> Iterator[int]:
    """NumPy's search before 2.5. Each starts from what the one before has found."""
    low, high, last = 0, len(table), keys[0]
    for key in keys:
        low, high = (low, len(table)) if last < key else (0, min(high + 1, len(table)))
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if table[middle] < key else (low, middle)
        last = key
        yield low


def _halves(table: Array, keys: Array) -> Iterator[int]:
    """NumPy's search from 2.5 on."""
    for key in keys:
        low, count = 0, len(table)
        while half := count // 2:
            low, count = low + half * (table[low + half] < key), count - half
        yield low + (table[low] < key)


@cache
def _numpys_search() -> Callable[[Array, Array], Iterator[int]] | None:
    """Its steps show where a table is out of order."""
    table, keys = np.arange(37) * 11 % 37, np.arange(37) * 5 % 37
    found = table.searchsorted(keys).tolist()
    return next((way for way in (_narrows, _halves) if list(way(table, keys)) == found), None)


@form("searchsorted")
def _searchsorted(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    kernel, out = scope.kernel, scope.kernel.out
    if node.inputs[0].dtype.kind not in "iuf" or _numpys_search() is None:
        return in_python(scope, node, operands)
    table, result = scope.view(operands[0], node.inputs[0]), scope.new(node.outputs[0])

    def goes_right(item: Expr, key: Expr) -> Expr:
        return ~_is_before(key, item) if node.attrs["right"] else _is_before(item, key)

    def is_left_of(place: Expr, key: Expr) -> Expr:
        return out.let("is_left", goes_right(real(kernel.load(table, [place])), key))

    length = out.let("length", kernel.dim(table.shape[0]))
    low, high = out.let("low", 0), out.let("high", length)
    last = out.let("last", real(kernel.number(0, table.dtype)))

    def narrow(key: Expr) -> None:
        with out.when(goes_right(last, key)):
            out.assign(high, length)
        with out.otherwise():
            out.assign(low, 0)
            out.assign(high, apply("min", high + 1, length))
        out.assign(last, key)
        with out.repeat(low < high):
            middle = out.let("middle", apply("right_shift", low + high, 1))
            is_left = is_left_of(middle, key)
            out.assign(low, select(is_left, middle + 1, low))
            out.assign(high, select(is_left, high, middle))

    def halve(key: Expr) -> None:
        out.assign(low, 0)
        count = out.let("count", length)
        with out.repeat(count > 1):
            half = out.let("half", apply("right_shift", count, 1))
            out.assign(low, select(is_left_of(low + half, key), low + half, low))
            out.assign(count, count - half)
        with out.when(count > 0):
            out.assign(low, low + cast(is_left_of(low, key), low.type))

    with kernel.each(result.shape, compact=True) as indices:
        key = real(kernel.element(operands[1], indices))
        (narrow if _numpys_search() is _narrows else halve)(key)
        kernel.store(result, indices, low)
    return [result]


def _for_each_true(
    kernel: LoopKernel, mask: layout.View, take: Callable[[Name, list[Operand]], None]
) -> None:
    place = kernel.out.let("place", 0)
    with kernel.each(mask.shape, compact=True) as indices:
        is_set = cast(real(kernel.load(mask, indices)), BOOLEAN)
        with kernel.out.when(is_set):
            take(place, indices)
            kernel.out.assign(place, place + 1)


def _bind_count(kernel: LoopKernel, node: Node, mask: layout.View) -> None:
    count = kernel.out.let("count", 0)
    with kernel.each(mask.shape) as indices:
        is_set = cast(real(kernel.load(mask, indices)), BOOLEAN)
        kernel.out.assign(count, count + cast(is_set, count.type))
    kernel.bind(node.attrs["binds"][0], count, node.attrs.get("typical", ()))


@form("nonzero")
def _nonzero(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    if node.inputs[0].dtype.kind == "c":
        return in_python(scope, node, operands)
    kernel, mask = scope.kernel, scope.view(operands[0], node.inputs[0])
    _bind_count(kernel, node, mask)
    results = list(map(scope.new, node.outputs))

    def take(place: Name, indices: list[Operand]) -> None:
        for result, index in zip(results, indices, strict=True):
            kernel.store(result, [place], as_expr(index))

    _for_each_true(kernel, mask, take)
    return results


@form("compress")
def _compress(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    kernel, (x, mask) = scope.kernel, map(scope.view, operands, node.inputs)
    _bind_count(kernel, node, mask)
    result = scope.new(node.outputs[0])

    def take(place: Name, indices: list[Operand]) -> None:
        with kernel.each(result.shape[1:]) as rest:
            kernel.store(result, [place, *rest], kernel.load(x, [*indices, *rest]))

    _for_each_true(kernel, mask, take)
    return [result]
