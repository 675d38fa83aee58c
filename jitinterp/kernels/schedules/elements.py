"""The part of a kernel that every schedule shares: its parameters, and one element's work."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from operator import add

from ..bodies import BodyInput, reads_of
from ..complexes import Complex, Element, component, named, parts_of
from ..expressions import element_form
from ..ir import (
    FLOAT32,
    FLOAT64,
    INT64,
    Builder,
    Expr,
    Load,
    LoopKind,
    Name,
    Operand,
    Pointer,
    apply,
    as_expr,
    cast,
    select,
)
from ..ir.types import SCALARS
from ..spec import KernelSpec, Loops, Number, Place, Role, new_kernel

BYTES_AHEAD = 2048
_FLOATS = (FLOAT32, FLOAT64)
_PREFIXES = {Role.SOURCE: "in", Role.TARGET: "out", Role.CONSTANT: "c", Role.LOCAL: "kept"}


def number(value: Number) -> Operand:
    return Name(INT64, value) if isinstance(value, str) else value


def total(terms: Sequence[Operand]) -> Expr:
    return as_expr(reduce(add, terms) if terms else 0)


def times(index: Expr, step: Number) -> list[Expr]:
    """The term of a position, or none if the step is 0."""
    return [] if step == 0 else [index if step == 1 else index * number(step)]


class Elements:
    def __init__(self, spec: KernelSpec) -> None:
        self.spec = spec
        self.out: Builder = new_kernel()
        self.arrays: dict[int, Name] = {}
        self.indices: dict[int, Expr] = {}  # of the loops that are open
        self.staged: dict[Place, Load] = {}  # the operands that are read from a tile
        for role in Role:
            for k, argument in enumerate(spec.arrays):
                if argument.role is role:
                    self.arrays[k] = self._declare(k)
        for name in spec.numbers:
            self.out.parameter(name, INT64)
        can_fail = any(place.indexed for loops in spec.nests for place in loops.places)
        self.failed = self.out.let("failed", False) if can_fail else None

    def _declare(self, k: int) -> Name:
        dtype, role, detail = self.spec.arrays[k]
        name, element = f"{_PREFIXES[role]}{k}", component(dtype)
        if role is Role.LOCAL:
            return self.out.allocate(name, element, detail)
        region = "source" if role is Role.SOURCE else f"target {detail}"
        return self.out.parameter(
            name, element if role is Role.CONSTANT else Pointer(element, region)
        )

    def bounds(self, loops: Loops, loop: int) -> tuple[Operand, Operand]:
        return (number("begin"), number("end")) if loop == 0 else (0, number(loops.sizes[loop]))

    def kind(self, loops: Loops, loop: int) -> LoopKind:
        if loop < self.spec.shared or any(array.role is Role.LOCAL for array in self.spec.arrays):
            return LoopKind.SERIAL  # one pass uses the same temporaries as the next
        is_reducing = self.failed is not None or loop in loops.reduced
        return LoopKind.REDUCING if is_reducing else LoopKind.PARALLEL

    @contextmanager
    def loop(self, loops: Loops, loop: int, start: Operand, stop: Operand) -> Iterator[None]:
        # LLVM takes a long body one vector at a time, and the processor then waits on each result.
        is_innermost = loop == len(loops.sizes) - 1 and loop >= self.spec.shared
        is_long = is_innermost and loops.is_long and isinstance(loops.sizes[loop], str)
        interleave = 2 if is_long and loops.body.is_heavy else 0
        kind, name = self.kind(loops, loop), f"i{loop}"
        hints = {"compact": loops.is_compact, "masked": is_innermost and loops.is_masked}
        with self.out.loop(name, start, stop, 1, kind, interleave, **hints) as index:
            self.indices[loop] = index
            yield

    @contextmanager
    def nested(self, loops: Loops, which: range) -> Iterator[None]:
        with ExitStack() as stack:
            for loop in which:
                stack.enter_context(self.loop(loops, loop, *self.bounds(loops, loop)))
            yield

    def position(self, place: Place, extra: Sequence[Expr] = ()) -> Expr:
        terms: list[Operand] = [*times(Name(INT64, "part"), place.part_step)]
        for loop, step in enumerate(place.steps):
            terms += times(self.indices[loop], step) if step else []
        return total([*terms, *extra, *([place.offset] if place.offset else [])])

    def read(self, place: Place, extra: Sequence[Expr] = ()) -> Element:
        if place in self.staged:
            return self.staged[place]
        array, position = self.arrays[place.array], self.position(place, extra)
        if self.spec.arrays[place.array].dtype.kind == "c":
            return Complex(array[position], array[position + 1])
        return array[position]

    def write(self, place: Place, value: Element) -> None:
        position = self.position(place)
        for k, part in enumerate(parts_of(value)):
            self.out.store(self.arrays[place.array], position + k if k else position, part)

    def compute(self, loops: Loops, known: Mapping[BodyInput, Element] = {}) -> list[Element]:
        """Add the work for one element. Returns the input of each reduction."""
        body, values = loops.body, dict[BodyInput, Element]()
        places = dict(zip(body.reads, loops.places, strict=False))
        for read, place in places.items():
            if read in known:
                values[read] = known[read]
            elif self.spec.arrays[place.array].role is Role.CONSTANT:
                values[read] = self.arrays[place.array]
            elif not read.indexed:
                values[read] = named(self.out, "x", self.read(place))
        if loops.prefetches:
            self._prefetch(loops, values)
        for node in body.nodes:
            first, *others = reads_of(node)
            operands = [values[read] for read in others]
            if first.indexed:
                result = self._gather(places[first], [parts_of(x)[0] for x in operands])
            else:
                form = element_form(self.out, node)
                assert form is not None
                result = form(values[first], *operands)
            values[BodyInput(node.outputs[0])] = named(self.out, "t", result)
        for store, place in zip(body.stores, loops.places[len(places) :], strict=False):
            self.write(place, values[BodyInput(store.value)])
        return [values[BodyInput(node.inputs[0])] for node in body.reductions]

    def _prefetch(self, loops: Loops, values: dict[BodyInput, Element]) -> None:
        """The processor's own prefetching stops at each page, and keeps too few lines in flight."""
        last = len(loops.sizes) - 1
        reads = zip(loops.body.reads, loops.places, strict=False)
        carrier = next(
            (x for x, place in reads if x in values and self._streams(place, last)), None
        )
        if carrier is None or not isinstance(x := values[carrier], Expr) or x.type not in _FLOATS:
            return
        nests = self.spec.nests if self.spec.shared else [loops]
        for place in dict.fromkeys(place for nest in nests for place in nest.places):
            if self._streams(place, last):
                array = self.spec.arrays[place.array]
                ahead: Operand = BYTES_AHEAD // array.dtype.itemsize
                if self.spec.shared:
                    ahead = number(place.steps[-2]) if array.role is Role.SOURCE else 0
                start = self.position(place._replace(steps=place.steps[:-1])) + ahead
                row = apply("offset", self.arrays[place.array], start)
                x = self.out.let("x", apply("with_prefetch", x, row, self.indices[last]))
        values[carrier] = x

    def _streams(self, place: Place, last: int) -> bool:
        is_dense = len(place.steps) == last + 1 and place.steps[last] == 1 and all(place.steps)
        return is_dense and not place.indexed and self.spec.arrays[place.array].dtype.kind == "f"

    def _gather(self, table: Place, indices: Sequence[Expr]) -> Element:
        """An index that is out of bounds reads the first element, and fails the kernel."""
        assert self.failed is not None
        terms = []
        for index, (size, step) in zip(indices, table.indexed, strict=True):
            position, fits = wrapped_index(self.out, cast(index, INT64), number(size))
            self.out.assign(self.failed, self.failed | ~fits)
            terms += times(select(fits, position, 0), step)
        return self.read(table, terms)


def wrapped_index(out: Builder, index: Expr, size: Operand) -> tuple[Expr, Expr]:
    """The position that a possibly negative index stands for, and whether it is in bounds."""
    position = out.let("p", select(index < 0, apply("wrapping_add", index, size), index))
    unsigned = SCALARS["uint64"]
    return position, out.let("fits", cast(position, unsigned) < cast(size, unsigned))
