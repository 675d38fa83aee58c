"""The kernel of a loop in the making: its parameters, its sizes, its checks and its memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from operator import add, mul
from typing import NamedTuple, TypeAlias

from jitinterp_ir import Dim, DType, Shape
from jitinterp_ir.dims import Factor, product, symbols_in, terms
from jitinterp_ir.dims import symbol as named

from ...kernels.complexes import Complex as Complex
from ...kernels.complexes import Element as Element
from ...kernels.complexes import component as component
from ...kernels.ir import (
    FLOAT64,
    INT64,
    Expr,
    Function,
    Name,
    Operand,
    Pointer,
    Statement,
    apply,
    as_expr,
    cast,
    constant,
)
from ...kernels.ir.expressions import c_call, symbol
from ...kernels.spec import new_kernel
from .. import layout
from ..layout import Buffer, View
from ..sizes import Sizes

LARGEST_SYMBOL = 1 << 48  # so that sums of small multiples of symbols cannot overflow
_SMALL_MULTIPLES = 1 << 14
MAX_STACK_BYTES, MAX_STACK_BYTES_IN_ALL = 1 << 11, 1 << 15
FIRST_FUEL = 1 << 14  # passes or elements, before the loop first releases the GIL
UNROLLED = 8


Indices: TypeAlias = Sequence[Operand]


class Read(NamedTuple):
    view: View
    is_aligned: bool  # each element of the result reads only the element at its own place


@dataclass(frozen=True)
class Lazy:
    """`at` adds the code for one element."""

    dtype: DType
    shape: Shape
    at: Callable[[Indices], Element]
    reads: tuple[Read, ...] = ()
    is_free: bool = False  # it costs next to nothing, reads no memory and cannot fail


Item: TypeAlias = Element | View | Lazy


def real(item: Item) -> Expr:
    """An item that is known to be a scalar, and not complex."""
    assert isinstance(item, Expr)
    return item


def parts_of(item: Item) -> Sequence[Expr]:
    return item if isinstance(item, Complex) else [real(item)]


def reads_of(item: Item) -> tuple[Read, ...]:
    if isinstance(item, View):
        return (Read(item, True),)
    return item.reads if isinstance(item, Lazy) else ()


class _InnerSizes(Sizes):
    """What a path requires of the sizes is checked on that path, since it may not be taken."""

    def __init__(self, outer: Sizes, check: Callable[[Dim], None]) -> None:
        super().__init__(dict(outer.values))
        self.assumptions, self.found, self.check_later = outer.assumptions, set(outer.found), check

    def require(self, margin: Dim) -> None:
        if any(scale < 0 for _, scale in terms(margin)):
            self.check_later(margin)


class LoopKernel:
    """The VM passes its state for the run as `part`: see `vm/long_loops.py`."""

    def __init__(self, sizes: Sizes) -> None:
        self.out, self.sizes = new_kernel(), _InnerSizes(sizes, self.require)
        self.state = self.out.function.parameters[0]
        self.symbols: dict[str, Expr] = {}  # those that the loop binds
        self.owners: list[object] = []  # of the addresses among the words
        self.calls_python = False
        self.copied: set[tuple[Buffer, Dim]] = set()  # each source of a copy, and its elements
        self._pointers: dict[Buffer, Name] = {}
        self._operands: list[tuple[Name, View]] = []
        self._words: dict[Dim, Name] = {}
        self._addresses: list[tuple[Name, int]] = []
        self._prologue: list[Statement] = []
        self._stack_bytes = 0
        self.fuel = self.at_start("fuel", FIRST_FUEL)

    def finish(self) -> tuple[Function, list[View], tuple[Dim, ...]]:
        """The kernel, and the operands and the further words of its launch."""
        self.out.give(0)
        function = self.out.function
        function.parameters += [*(name for name, _ in self._operands), *self._words.values()]
        function.parameters += [name for name, _ in self._addresses]
        function.body[:0] = self._prologue
        return (
            function,
            [view for _, view in self._operands],
            (*self._words, *(address for _, address in self._addresses)),
        )

    def at_start(self, prefix: str, value: Operand) -> Name:
        with self.out.inside(self._prologue):
            return self.out.let(prefix, value)

    def word(self, value: Dim) -> Name:
        """A number that the launch passes."""
        if value not in self._words:
            self._words[value] = self.out.fresh("size", INT64)
        return self._words[value]

    def address_word(self, address: int) -> Name:
        """Each use has a word of its own, so that the text does not depend on which are equal."""
        self._addresses.append((self.out.fresh("address", INT64), address))
        return self._addresses[-1][0]

    def call_vm(self, name: str, *words: Operand) -> Expr:
        self.calls_python |= name == "call_python"
        return c_call(INT64, self.at_start(name, symbol(name)), self.state, *words)

    # Checks.

    def fail_if(self, condition: Operand) -> None:
        with self.out.when(condition, is_rare=True):
            self.out.give(1)

    def require(self, margin: Dim) -> None:
        self.fail_if(as_expr(self.dim(margin)) < 0)

    def spend(self, work: Operand) -> None:
        """Count work, and now and then let signal handlers and other threads run."""
        self.out.assign(self.fuel, self.fuel - work)
        with self.out.when(self.fuel < 0, is_rare=True):
            self.out.assign(self.fuel, self.call_vm("poll"))
            self.fail_if(self.fuel < 0)

    # Sizes.

    def dim(self, dim: Dim, *, is_checked: bool = True) -> Operand:
        """Without the check, the caller knows that it fits, as an offset into an array does."""
        if isinstance(dim, int):
            return dim
        if self.symbols.keys().isdisjoint(symbols_in(dim)):
            return self.word(dim)
        is_small = sum(abs(scale) for factors, scale in dim.terms if factors) <= _SMALL_MULTIPLES
        parts = [
            [*map(self._factor, factors), *[scale] * (scale != 1 or not factors)]
            for factors, scale in dim.terms
        ]
        if is_checked and not (
            is_small and all(len(f) < 2 and abs(s) < 2**60 for f, s in dim.terms)
        ):
            sizes = (abs(as_expr(reduce(mul, (cast(x, FLOAT64) for x in part)))) for part in parts)
            self.fail_if(reduce(add, sizes) >= 2.0**61)
        return as_expr(reduce(add, (reduce(mul, part) for part in parts)))

    def _factor(self, factor: Factor) -> Operand:
        if not isinstance(factor, str):
            return as_expr(self.dim(factor.dividend)) // factor.divisor
        return self.symbols[factor] if factor in self.symbols else self.word(named(factor))

    def bind(self, name: str, size: Expr, typical: Sequence[int]) -> None:
        self.symbols[name] = self.out.let("k", size)
        self.fail_if((size < 0) | (size >= LARGEST_SYMBOL))
        self.sizes.define([name], typical)

    # Memory.

    def take(self, view: View, *, is_written: bool = False) -> None:
        """Make memory from outside the loop a parameter."""
        if view.buffer not in self._pointers:
            region = f"array {len(self._pointers)}" if is_written else "source"
            name = self.out.fresh(
                "out" if is_written else "in", Pointer(component(view.dtype), region)
            )
            self._pointers[view.buffer] = name
            self._operands.append((name, replace(view, offset=0)))

    def allocate(self, dtype: DType, shape: Shape) -> View:
        """Room for an array in C order, which lasts until this code runs again."""
        view = layout.allocate(dtype, self.sizes.settle(shape), range(len(shape)))
        element, size, out = component(dtype), view.buffer.bytes, self.out
        region = f"array {len(self._pointers)}"
        room = min(MAX_STACK_BYTES, max(MAX_STACK_BYTES_IN_ALL - self._stack_bytes, 16))
        if isinstance(size, int) and size <= room:
            self._stack_bytes += size
            name = out.fresh("kept", INT64).name
            self._pointers[view.buffer] = out.allocate(
                name, element, max(size // element.bytes, 1), region
            )
            return view
        pointer = self._pointers[view.buffer] = self.at_start(
            "kept", cast(0, Pointer(element, region))
        )
        capacity, needed = self.at_start("room", -1), out.let("bytes", self.dim(size))
        with out.when(needed > capacity, is_rare=True):
            out.assign(capacity, apply("max", needed, 2 * capacity))
            address = out.let("block", self.call_vm("reserve", capacity))
            self.fail_if(address.equals(0))
            out.assign(pointer, cast(address, pointer.type))
        return view

    def _place(self, view: View, indices: Indices) -> tuple[Name, Operand]:
        self.take(view)
        unit = component(view.dtype).bytes
        parts: list[Operand] = (
            [self.dim(view.offset // unit, is_checked=False)] if view.offset != 0 else []
        )
        for index, stride in zip(indices, view.steps_over(view.shape), strict=True):
            if stride != 0 and not (isinstance(index, int) and index == 0):
                parts.append(
                    index
                    if stride == unit
                    else as_expr(index) * self.dim(stride // unit, is_checked=False)
                )
        return self._pointers[view.buffer], reduce(add, parts) if parts else 0

    def address(self, view: View, indices: Indices | None = None) -> Expr:
        pointer, index = self._place(view, [0] * len(view.shape) if indices is None else indices)
        return cast(apply("offset", pointer, as_expr(index)), INT64)

    def load(self, view: View, indices: Indices = ()) -> Element:
        if (
            (known := view.buffer.constant) is not None
            and known.size == 1
            and known.dtype == view.dtype
        ):
            return self.number(known.item(), view.dtype)
        pointer, index = self._place(view, indices)
        if view.dtype.kind == "c":
            return Complex(self.out.let("x", pointer[index]), self.out.let("x", pointer[index + 1]))
        return self.out.let("x", pointer[index])

    def store(self, view: View, indices: Indices, value: Item) -> None:
        pointer, index = self._place(view, indices)
        for k, part in enumerate(parts_of(value)):
            self.out.store(pointer, index + k if k else index, part)

    def number(self, value: complex, dtype: DType) -> Element:
        if dtype.kind == "c":
            return Complex(*(constant(part, component(dtype)) for part in (value.real, value.imag)))
        return constant(value.real if dtype.kind == "f" else int(value.real), component(dtype))

    def variable(self, prefix: str, value: Item) -> Element:
        if isinstance(value, Complex):
            return Complex(*(self.out.let(prefix, part) for part in value))
        return self.out.let(prefix, real(value))

    def set(self, variable: Item, value: Item) -> None:
        for name, part in zip(parts_of(variable), parts_of(value), strict=True):
            assert isinstance(name, Name)
            self.out.assign(name, part)

    # Loops over elements.

    @contextmanager
    def each(
        self, shape: Shape, order: Sequence[int] | None = None, *, compact: bool = False
    ) -> Iterator[list[Operand]]:
        indices: list[Operand] = [0] * len(shape)
        if not isinstance(count := product(shape), int) or count > UNROLLED**2:
            self.out.assign(self.fuel, self.fuel - self.dim(count))
        with ExitStack() as stack:
            for axis in (axis for axis in order or range(len(shape)) if shape[axis] != 1):
                name, size = self.out.fresh("i", INT64).name, self.dim(shape[axis])
                indices[axis] = stack.enter_context(self.out.loop(name, 0, size, compact=compact))
            yield indices

    def element(self, item: Item, indices: Indices) -> Element:
        """The element of `item` that broadcasts to this place."""
        if not isinstance(item, View | Lazy):
            return item
        own = indices[len(indices) - len(item.shape) :]
        own = [0 if size == 1 else index for size, index in zip(item.shape, own, strict=True)]
        return self.load(item, own) if isinstance(item, View) else item.at(own)

    def fill(self, target: View, item: Item, *, compact: bool = False) -> None:
        """The caller knows that this overwrites no element before it has been read."""
        order = layout.kept_order(target, self.sizes)
        if isinstance(item, View):
            self.copied.add((item.buffer, product(item.shape)))
        with self.each(target.shape, order, compact=compact) as indices:
            self.store(target, indices, self.element(item, indices))

    def copy(self, item: Item, dtype: DType, *, compact: bool = False) -> View:
        view = self.allocate(dtype, item.shape if isinstance(item, View | Lazy) else ())
        self.fill(view, item, compact=compact)
        return view

    def in_memory(self, item: Item, dtype: DType) -> View:
        return item if isinstance(item, View) else self.copy(item, dtype)

    def assign(self, target: View, item: Item) -> None:
        """`target[...] = item`, which may read the memory that it writes."""
        gaps: list[tuple[Dim, Dim]] = []
        for view, is_aligned in (
            read for read in reads_of(item) if read.view.buffer is target.buffer
        ):
            if not (is_aligned and layout.is_same(view, target)):
                (low, high), (start, end) = (layout.extent(x, self.sizes) for x in (view, target))
                if not any(isinstance(gap, int) and gap >= 0 for gap in (start - high, low - end)):
                    gaps.append((start - high, low - end))
        if not gaps:
            return self.fill(target, item)
        if not all(self.sizes.is_data_dependent(pair) for pair in gaps):
            return self.fill(target, self.copy(item, target.dtype))
        tests = (
            (as_expr(self.dim(a, is_checked=False)) >= 0)
            | (as_expr(self.dim(b, is_checked=False)) >= 0)
            for a, b in gaps
        )
        with self.out.when(reduce(Expr.__and__, tests)):
            self.fill(target, item)
        with self.out.otherwise():
            self.fill(target, self.copy(item, target.dtype))
