"""A Hypothesis strategy for well-typed graphs, with inputs that they run on.

A graph is a list of steps. Each step takes an earlier value, adapts it to what its op needs, and
adds the op. No step can be refused, and operands are counted back from the newest value, so the
shrinker can delete any step and still have a graph. To add an op, write a step and list it in
`_STEPS`, or name it in `_UNARY` or `_BINARY` if it is a ufunc.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from jitinterp_ir import Array, Dim, DType, Graph, Shape, Value
from jitinterp_ir.dims import evaluate, product, symbol

from ..graphs import GraphBuilder
from ..ops.views import KeyItem, whole

T = TypeVar("T")

_MAX_STEPS = 12  # in each stage
_MAX_RANK = 4
_MAX_ELEMENTS = 400  # a larger value is not built on, so that sizes cannot run away

# In every list of choices the simplest comes first, because that is what a draw shrinks to.
_DTYPES = [np.dtype(name) for name in ("f8", "f4", "i8", "i4", "i1", "u1", "bool")]
_SIZES = [2, 3, 1, 4, 0, 5, 9]
_SYMBOLS = ["n", "m"]

# Each ufunc, with the kinds of dtype that it takes. Those that read the sign of a NaN are left
# out, because nothing defines it, and so is `power`, which can fail on integers.
_UNARY = {
    **dict.fromkeys(["negative", "square", "sign"], "fiu"),
    **dict.fromkeys(["exp", "log", "tanh", "sqrt", "sin", "reciprocal", "floor", "isnan"], "f"),
    **dict.fromkeys(["absolute", "logical_not"], "fiub"),
    "invert": "iub",
}
_BINARY = {
    **dict.fromkeys(["add", "multiply", "maximum", "minimum"], "fiub"),
    **dict.fromkeys(["subtract", "floor_divide", "remainder"], "fiu"),
    "divide": "f",
    **dict.fromkeys(["less", "greater_equal", "equal", "logical_and"], "fiub"),
    **dict.fromkeys(["bitwise_and", "bitwise_xor"], "iub"),
    "left_shift": "iu",
}


def graphs(*, max_stages: int = 1) -> st.SearchStrategy[tuple[Graph, tuple[Array, ...]]]:
    """Draws `(graph, inputs)`, with one array for each of `graph.inputs`.

    No op fails on these inputs, though they hold NaNs, infinities and extreme integers, so NumPy
    may warn. They come in many layouts, and some are read-only. With one stage,
    `Code(graph)(*inputs)` runs the graph. With more, give each stage its share of `inputs`.
    """
    if type(max_stages) is not int or max_stages < 1:
        raise InvalidArgument(f"max_stages must be an integer of at least 1, not {max_stages!r}")
    return _graphs(max_stages)


@st.composite
def _graphs(draw: st.DrawFn, max_stages: int) -> tuple[Graph, tuple[Array, ...]]:
    draft = _Draft(draw)
    draft.values.append(draft.input(draft.choose(_DTYPES), draft.shape()))
    for stage in range(draft.integer(1, max_stages)):
        if stage:
            draft.builder.next_stage()
        start = len(draft.values) if stage else 0
        draw(st.lists(_step(draft), max_size=_MAX_STEPS))
        ends = [value for value in draft.values[start:-1] if value not in draft.read]
        draft.builder.output(*(value for value in ends if not draft.one_in(5)), draft.values[-1])
        while draft.one_in(4):
            draft.builder.output(draft.earlier())
    graph = draft.builder.build()
    return graph, tuple(draft.arrays)


@st.composite
def _step(draw: st.DrawFn, draft: "_Draft") -> None:
    step = _WEIGHTED_STEPS[draw(st.integers(0, len(_WEIGHTED_STEPS) - 1))]
    made = step(draft, draft.earlier())
    draft.values += [made] if isinstance(made, Value) else made


class _Draft:
    """A graph being drawn, with the arrays for its inputs and the size of each symbol."""

    def __init__(self, draw: st.DrawFn) -> None:
        self.draw = draw
        self.builder = GraphBuilder()
        self.op = self.builder.op
        self.values: list[Value] = []
        self.read: set[Value] = set()
        self.arrays: list[Array] = []
        self.sizes: dict[str, int] = {}

    def integer(self, low: int, high: int) -> int:
        return self.draw(st.integers(low, high))

    def choose(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def one_in(self, n: int) -> bool:
        """Shrinks to False."""
        return self.integer(1, n) == n

    def size(self, *dims: Dim) -> int:
        """The product of these dimensions, for the inputs that are being drawn."""
        return evaluate(product(dims), self.sizes)

    def dim(self) -> Dim:
        """A dimension for an input, which binds it if it is a new symbol."""
        size = self.choose(_SIZES)
        if not self.one_in(3):
            return size
        name = self.choose(_SYMBOLS)
        self.sizes.setdefault(name, size)
        return symbol(name)

    def shape(self) -> Shape:
        rank = self.choose([0, 1, 2, 2, 3, 3])
        return tuple(self.dim() for _ in range(rank))

    def axis(self, x: Value) -> int:
        return self.integer(0, len(x.shape) - 1)

    def input(self, dtype: DType, shape: Shape, array: Array | None = None) -> Value:
        if array is None:
            array = self.elements(dtype, [self.size(dim) for dim in shape])
            array = _stretched(array) if self.one_in(4) else array
        self.arrays.append(array if not array.flags.writeable else self.laid_out(array))
        return self.builder.input(f"x{len(self.arrays) - 1}", dtype, shape)

    def elements(self, dtype: DType, shape: Sequence[int]) -> Array:
        """Elements that differ, so that a misplaced one shows, and a few awkward ones."""
        count, seed = math.prod(shape), self.integer(0, 255)
        numbers = np.random.default_rng(seed).normal(0, 3, count) if seed else np.arange(count)
        if dtype.kind != "f":
            numbers = numbers.astype(np.int64) % 2 if dtype.kind == "b" else numbers.astype(int)
        array: Array = numbers.astype(dtype)
        while self.one_in(3) and count:
            array[self.integer(0, count - 1)] = self.choose(_awkward(dtype))
        return array.reshape(shape)

    def laid_out(self, array: Array) -> Array:
        """The same elements, with the axes in any order in memory, reversed or with gaps."""
        if not self.one_in(2) or not array.ndim:
            return array
        if not self.one_in(2):
            return np.asfortranarray(array)
        order = self.draw(st.permutations(range(array.ndim)))
        steps = [self.choose([1, -1, 2]) for _ in order]
        room = np.zeros([array.shape[axis] * abs(steps[axis]) for axis in order], array.dtype)
        view = room.transpose(np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
        view[...] = array
        return view

    def earlier(self, fits: Callable[[Value], bool] = lambda value: True) -> Value:
        """A value that fits, which the caller knows to exist. Most often it is the newest."""
        found = [value for value in reversed(self.values) if fits(value)]
        small = [value for value in found if self.size(*value.shape) <= _MAX_ELEMENTS] or found[-1:]
        value = self.choose(small[:1] * len(small) + small)
        self.read.add(value)
        return value

    def operand(self, dtype: DType, shape: Shape) -> Value:
        """A value of this type: an earlier one, a new input or a constant."""
        source = self.choose(["earlier", "input", "earlier", "constant"])
        if source == "earlier" and any(value.shape == shape for value in self.values):
            return self.cast(self.earlier(lambda value: value.shape == shape), dtype)
        fixed = [dim for dim in shape if isinstance(dim, int)]
        if source == "constant" and len(fixed) == len(shape):
            return self.builder.constant(self.elements(dtype, fixed))
        return self.input(dtype, shape)

    def narrower(self, shape: Shape) -> Shape:
        """A shape that broadcasts to `shape`."""
        if not self.one_in(3):
            return shape
        return tuple(1 if self.one_in(3) else dim for dim in shape[self.integer(0, len(shape)) :])

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self.op("cast", x, dtype=dtype)

    def of_kind(self, x: Value, kinds: str) -> Value:
        if x.dtype.kind in kinds:
            return x
        return self.cast(x, self.choose([dtype for dtype in _DTYPES if dtype.kind in kinds]))

    def with_axis(self, x: Value) -> Value:
        return x if x.shape else self.op("index", x, key=(None,))


def _awkward(dtype: DType) -> list[Any]:
    if dtype.kind == "b":
        return [False, True]
    if dtype.kind != "f":
        return [0, 1, np.iinfo(dtype).max, np.iinfo(dtype).min]
    limits = np.finfo(dtype)
    return [0, 1, -0.0, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]


def _stretched(array: Array) -> Array:
    """The first row, repeated by a stride of 0."""
    return np.broadcast_to(array[:1], array.shape) if array.ndim else array


# Steps. Each takes the draft and an earlier value, and returns the values that it has made.


def _unary(d: _Draft, x: Value) -> Value:
    name = d.choose(list(_UNARY))
    return d.op(name, d.of_kind(x, _UNARY[name]))


def _binary(d: _Draft, x: Value) -> Value:
    name = d.choose(list(_BINARY))
    x = d.of_kind(x, _BINARY[name])
    shape = d.narrower(x.shape)
    if len(x.shape) < _MAX_RANK and d.one_in(6):  # so that `x` is stretched too
        shape = (d.choose(_SIZES), *x.shape)
    y = d.operand(x.dtype, shape)
    return d.op(name, y, x) if d.one_in(2) else d.op(name, x, y)


def _where(d: _Draft, x: Value) -> Value:
    mask = d.operand(np.dtype(bool), d.narrower(x.shape))
    return d.op("where", mask, x, d.operand(x.dtype, d.narrower(x.shape)))


def _cast(d: _Draft, x: Value) -> Value:
    return d.op("cast", x, dtype=d.choose(_DTYPES))


def _copy(d: _Draft, x: Value) -> Value:
    return d.op("copy", x, order=d.choose("CK"))


def _reduce(d: _Draft, x: Value) -> Value:
    name = d.choose(["sum", "max", "min", "sum", "prod", "any", "all"])
    axes = [axis for axis in range(len(x.shape)) if not d.one_in(3)]
    if name in ("max", "min"):
        axes = [axis for axis in axes if d.size(x.shape[axis])]
    if name in ("sum", "prod") and d.one_in(3):
        return d.op(name, x, axes=axes, dtype=np.float64 if x.dtype.kind == "f" else np.int64)
    return d.op(name, d.of_kind(x, "b") if name in ("any", "all") else x, axes=axes)


def _index(d: _Draft, x: Value) -> Value:
    return d.op("index", x, key=_key(d, x))


def _key(d: _Draft, x: Value) -> list[KeyItem]:
    key: list[KeyItem] = []
    for dim in x.shape:
        options: list[KeyItem] = [whole(dim), (dim - 1, -1, dim), (0, 2, (dim + 1) // 2)]
        if d.size(dim):
            options += [0, dim - 1, (1, 1, dim - 1), (0, 1, dim - 1)]
        key.append(d.choose([*options, (0, 1, 0)]))
    if len(key) < _MAX_RANK and d.one_in(3):
        key.insert(d.integer(0, len(key)), None)
    return key


def _positions(d: _Draft, x: Value) -> Value:
    """Positions along the first axis, which must not be empty. Some repeat or are negative."""
    size = d.size(x.shape[0])
    chosen = np.array([d.integer(-size, size - 1) for _ in range(d.choose(_SIZES))], np.int64)
    return d.input(chosen.dtype, chosen.shape, chosen)


def _gather(d: _Draft, x: Value) -> Value:
    x = d.with_axis(x)
    return d.op("gather", x, _positions(d, x)) if d.size(x.shape[0]) else x


def _write(d: _Draft, x: Value) -> Value:
    """The value written may be an earlier one, and so a view of `x` itself."""
    key = _key(d, x)
    region, indices = d.op("index", x, key=key), []
    if region.shape and d.size(region.shape[0]) and d.one_in(3):
        indices.append(_positions(d, region))
        region = d.op("gather", region, *indices)
    value = d.operand(x.dtype, d.narrower(region.shape))
    return d.op("write", x, value, *indices, path=[("index", tuple(key))])


def _split(d: _Draft, x: Value) -> Sequence[Value]:
    x = d.with_axis(x)
    axis = d.axis(x)
    cuts = sorted(d.integer(0, d.size(x.shape[axis])) for _ in range(d.integer(1, 2)))
    bounds: list[Dim] = [0, *cuts, x.shape[axis]]
    return d.builder.node("split", x, axis=axis, sizes=[b - a for a, b in pairwise(bounds)])


def _reshape(d: _Draft, x: Value) -> Value:
    """Regroups the factors of the size."""
    factors: list[Dim] = []
    for dim in x.shape:
        factors += [2, dim // 2] if isinstance(dim, int) and dim % 2 == 0 else [dim]
    shape: list[Dim] = [1] * d.integer(1 if factors else 0, 3)
    for factor in factors:
        shape[d.integer(0, len(shape) - 1)] *= factor
    return d.op("reshape", x, shape=shape)


def _transpose(d: _Draft, x: Value) -> Value:
    axes = d.draw(st.permutations(range(len(x.shape))))
    return d.op("transpose", x, axes=axes[::-1])


def _broadcast(d: _Draft, x: Value) -> Value:
    shape = [d.choose(_SIZES[:5]) if dim == 1 else dim for dim in (1, *x.shape)]
    return d.op("broadcast", x, shape=shape[-_MAX_RANK:])


def _concatenate(d: _Draft, x: Value) -> Value:
    x = d.with_axis(x)
    axis, parts = d.axis(x), [x]
    for _ in range(d.choose([1, 2, 0])):
        length = d.dim() if d.one_in(3) else x.shape[axis]
        parts.append(d.operand(x.dtype, (*x.shape[:axis], length, *x.shape[axis + 1 :])))
    return d.op("concatenate", *parts, axis=axis)


def _stack(d: _Draft, x: Value) -> Value:
    if len(x.shape) == _MAX_RANK:
        return _concatenate(d, x)
    others = [d.operand(x.dtype, x.shape) for _ in range(d.choose([1, 2, 0]))]
    return d.op("stack", x, *others, axis=d.integer(0, len(x.shape)))


def _matmul(d: _Draft, x: Value) -> Value:
    x = d.with_axis(x)
    shape = x.shape[-1:] if d.one_in(3) else (*d.narrower(x.shape[:-2]), x.shape[-1], d.dim())
    return d.op("matmul", x, d.operand(x.dtype, shape))


def _solve(d: _Draft, x: Value) -> Value:
    """The matrix is a new input, whose diagonal dominates."""
    x = d.cast(d.with_axis(x), np.dtype(np.float64))
    rows = x.shape[-2:][0]
    if d.size(rows) ** 2 > _MAX_ELEMENTS:
        return x
    shape = (*d.narrower(x.shape[:-2]), rows, rows)
    noise = np.random.default_rng(d.integer(0, 255)).uniform(-1, 1, [d.size(dim) for dim in shape])
    matrix = noise + 2 * d.size(rows) * np.eye(d.size(rows))
    return d.op("solve", d.input(x.dtype, shape, matrix), x)


def _size(d: _Draft, x: Value) -> Value:
    return d.op("size", dim=product(x.shape))


def _constant(d: _Draft, x: Value) -> Value:
    shape = [d.choose(_SIZES) for _ in range(d.integer(0, 2))]
    return d.builder.constant(d.elements(d.choose(_DTYPES), shape))


# Each step, and how often it is drawn. Kernels are made of runs of the first two.
_STEPS: dict[Callable[[_Draft, Value], Value | Sequence[Value]], int] = {
    _unary: 4,
    _binary: 4,
    _where: 1,
    _cast: 1,
    _copy: 1,
    _reduce: 2,
    _index: 1,
    _gather: 1,
    _write: 2,
    _split: 1,
    _reshape: 1,
    _transpose: 1,
    _broadcast: 1,
    _concatenate: 1,
    _stack: 1,
    _matmul: 1,
    _solve: 1,
    _size: 1,
    _constant: 1,
}
_WEIGHTED_STEPS = [step for step, weight in _STEPS.items() for _ in range(weight)]
