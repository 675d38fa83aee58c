"""A graph while it is being drawn, and the inputs that it will run on."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st

from jitinterp_ir import Array, Dim, DType, Shape, Value
from jitinterp_ir.dims import evaluate, product, symbol

from ..graphs import GraphBuilder

T = TypeVar("T")

DraftStep = Callable[["Draft", Value], Value | Sequence[Value]]

MAX_ELEMENTS = 400  # a larger value is not built on, so that sizes cannot run away

# In every list of choices the simplest comes first, because that is what a draw shrinks to.
DTYPES = [np.dtype(name) for name in ("f8", "f4", "i8", "i4", "i1", "u1", "bool")]
SIZES = [2, 3, 1, 4, 0, 5, 9]
_SYMBOLS = ["n", "m"]


class Draft:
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
        size = self.choose(SIZES)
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
            array[self.integer(0, count - 1)] = self.choose(awkward(dtype))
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
        small = [value for value in found if self.size(*value.shape) <= MAX_ELEMENTS] or found[-1:]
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
        return self.cast(x, self.choose([dtype for dtype in DTYPES if dtype.kind in kinds]))

    def with_axis(self, x: Value) -> Value:
        return x if x.shape else self.op("index", x, key=(None,))


def awkward(dtype: DType) -> list[Any]:
    if dtype.kind == "b":
        return [False, True]
    if dtype.kind != "f":
        return [0, 1, np.iinfo(dtype).max, np.iinfo(dtype).min]
    limits = np.finfo(dtype)
    return [0, 1, -0.0, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]


def _stretched(array: Array) -> Array:
    """The first row, repeated by a stride of 0."""
    return np.broadcast_to(array[:1], array.shape) if array.ndim else array
