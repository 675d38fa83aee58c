"""Reductions, running totals, sorts and searches."""

import math
from collections.abc import Sequence

from jitinterp_ir import Dim, Node, Shape
from jitinterp_ir.dims import product

from ..ops.reductions import reduced_axes
from .blocks import branch, repeat, repeat_while
from .integers import ordered
from .pointwise import apply_ufunc, convert
from .program import BOOL, FLOAT32, FLOAT64, INT64, UINT64, OnnxProgram, Tensor, concatenate, where
from .selection import length
from .table import form

_SHORT_SUM = 128  # NumPy too adds so many terms without pairing them


def _reduce(op: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.op(op, x.program.vector(axes), keepdims=0) if axes else x


def _any(mask: Tensor, axes: Sequence[int]) -> Tensor:
    return _reduce("ReduceSum", mask.cast(FLOAT32), axes) > 0


def _has_nan(x: Tensor, axes: Sequence[int]) -> Tensor:
    """A sum of magnitudes is NaN only if one of them is. It runs faster than a mask."""
    return _reduce("ReduceSum", abs(x.widen()), axes).is_nan()


def as_rows(x: Tensor, shape: Shape, axes: Sequence[int]) -> tuple[Tensor, Dim, Shape]:
    """The tensor with `axes` merged into its first axis, that axis's size, and the rest."""
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    count, rest = product(shape[axis] for axis in axes), tuple(shape[axis] for axis in kept)
    return x.transpose([*axes, *kept]).reshape([count, *rest]), count, rest


@form("sum", "prod")
def _total(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    axes, dtype, is_sum = node.attrs["axes"], node.outputs[0].dtype, node.op == "sum"
    x = convert(x, dtype)
    if dtype == BOOL:
        return _any(x, axes) if is_sum else ~_any(~x, axes)
    if dtype.kind == "f":  # onnxruntime adds in a row, which in float32 soon loses digits
        count = product(node.inputs[0].shape[axis] for axis in axes)
        is_short = isinstance(count, int) and count <= _SHORT_SUM
        wide = x.cast(FLOAT64) if is_sum and not is_short else x.widen()
        return _reduce("ReduceSum" if is_sum else "ReduceProd", wide, axes)
    # Its ReduceSum and ReduceProd take integers through floats.
    rows, count, rest = as_rows(x.cast(INT64), node.inputs[0].shape, axes)
    if is_sum:
        rows = concatenate([program.full([1, *rest], 0, INT64), rows])
        return rows.op("CumSum", 0).take(count)
    ones = program.full(rest, 1, INT64)
    return repeat(program, count, [ones], lambda i, total: [total * rows.take(i)])[0]


@form("any", "all")
def _logical(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    return _any(x, node.attrs["axes"]) if node.op == "any" else ~_any(~x, node.attrs["axes"])


def _refuse_empty(program: OnnxProgram, node: Node) -> None:
    count = product(node.inputs[0].shape[axis] for axis in reduced_axes(node))
    if not isinstance(count, int):
        program.fail_if(program.size(count).equals(0), f"{node.op} has elements to choose from")


@form("max", "min")
def _extreme(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    _refuse_empty(program, node)
    axes = node.attrs["axes"]
    best = _reduce(f"Reduce{node.op.title()}", ordered(x), axes)
    if x.dtype.kind == "f":
        return where(_has_nan(x, axes), math.nan, best)
    return ordered(best.cast(UINT64)) if x.dtype == UINT64 else best


@form("argmax", "argmin")
def _position(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    def search(op: str, keys: Tensor) -> Tensor:
        return keys.op(op, dtype=INT64, axis=node.attrs["axis"], keepdims=0)

    _refuse_empty(program, node)
    best = search("ArgMax" if node.op == "argmax" else "ArgMin", ordered(x))
    if x.dtype.kind != "f":
        return best
    is_nan = x.widen().is_nan()
    return where(_any(is_nan, [node.attrs["axis"]]), search("ArgMax", is_nan.cast(FLOAT32)), best)


@form("accumulate")
def _accumulate(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    combine, axis, shape = node.attrs["combine"], node.attrs["axis"], node.inputs[0].shape
    if combine == "add" and (x.dtype.kind != "f" or x.dtype.itemsize > 2):
        return (x if x.dtype.kind == "f" else x.cast(INT64)).op("CumSum", program.size(axis))
    rows, count, rest = as_rows(x, shape, [axis])

    def step(i: Tensor, total: Tensor) -> list[Tensor]:
        return [apply_ufunc(combine, total, rows.slice(i + 1, i + 2)).cast(x.dtype)] * 2

    first, steps = rows.slice(0, 1), program.size(count - 1).op("Max", 0)
    later = repeat(program, steps, [first], step)[1].reshape([steps, *rest])
    order = [*range(1, axis + 1), 0, *range(axis + 1, len(shape))]
    return concatenate([first, later]).transpose(order)


def argsort(x: Tensor, axis: int) -> Tensor:
    """Stable, since TopK breaks ties by position. A second pass moves the NaNs past infinity."""
    program = x.program
    count = x.shape().slice(axis, axis + 1)

    def order(keys: Tensor) -> Tensor:
        return program.node("TopK", [keys, count], [keys.dtype, INT64], axis=axis, largest=0)[1]

    def run() -> list[Tensor]:
        keys = ordered(x)
        if keys.dtype.kind != "f":
            return [order(keys)]
        first = order(where(keys.is_nan(), math.inf, keys))
        is_nan = keys.is_nan().cast(FLOAT32).op("GatherElements", first, axis=axis)
        return [first.op("GatherElements", order(is_nan), axis=axis)]

    return branch(program, length(x) > 0, run, lambda: [x.cast(INT64)])[0]


def sort(x: Tensor, axis: int) -> Tensor:
    return x.op("GatherElements", argsort(x, axis), axis=axis)


@form("sort", "argsort")
def _sort(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    return (sort if node.op == "sort" else argsort)(x, node.attrs["axis"])


def searchsorted(table: Tensor, keys: Tensor, *, right: bool) -> Tensor:
    """Bisects for all keys at once."""
    program, table, keys = table.program, ordered(table), ordered(keys)

    def precedes(a: Tensor, b: Tensor) -> Tensor:
        return (a < b) | (b.is_nan() & ~a.is_nan()) if a.dtype.kind == "f" else a < b

    def step(low: Tensor, high: Tensor) -> list[Tensor]:
        is_open = low < high
        middle = where(is_open, (low + high) / 2, 0)
        entry = table.take(middle)
        is_later = ~precedes(keys, entry) if right else precedes(entry, keys)
        return [where(is_open & is_later, middle + 1, low), where(is_later, high, middle)]

    start = [end.op("Expand", keys.shape()) for end in (program.size(0), length(table))]
    return repeat_while(program, lambda low, high: (low < high).any(), start, step)[0]


@form("searchsorted")
def _searchsorted(program: OnnxProgram, node: Node, table: Tensor, keys: Tensor) -> Tensor:
    return searchsorted(table, keys, right=node.attrs["right"])


def correlate(x: Tensor, window: Tensor, margin: Dim, size: Dim) -> Tensor:
    """`size` sums, of which the first has the window start `margin` places before the vector."""
    program, x, window = x.program, x.widen(), window.widen()
    starts = program.iota(size) - program.size(margin)

    def step(i: Tensor, total: Tensor) -> list[Tensor]:
        places = starts + i
        inside = (places >= 0) & (places < length(x))  # padding would make 0 * inf
        return [total + where(inside, x.take(where(inside, places, 0)) * window.take(i), 0)]

    return repeat(program, length(window), [program.full([size], 0, x.dtype)], step)[0]


@form("correlate")
def _correlate(program: OnnxProgram, node: Node, x: Tensor, window: Tensor) -> Tensor:
    (width,), (size,) = node.inputs[1].shape, node.outputs[0].shape
    misfits = (length(window) > length(x)) | length(window).equals(0)
    program.fail_if(misfits, "the window is neither empty nor the longer")
    margins: dict[str, Dim] = {"valid": 0, "same": width // 2, "full": width - 1}
    return correlate(x, window, margins[node.attrs["mode"]], size)
