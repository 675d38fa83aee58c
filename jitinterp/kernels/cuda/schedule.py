"""Builds the kernel IR of a spec: grid-stride loops around the scalar code of `forms.py`.

A kernel is `kernel(thread, threads, ...)`. No thread reads what another writes, and no result
depends on how many threads there are.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from math import inf
from operator import add

import numpy as np

from jitinterp_ir import DType, Node

from ...ops.reductions import REDUCTIONS, SEARCHES
from ..bodies import BodyInput, reads_of
from ..complexes import Element, component, count_parts, from_parts, named, parts_of
from ..ir import INT64, Builder, Expr, Function, Name, apply, cast, constant, load, select
from ..ir.types import SCALARS
from ..spec import Number
from .forms import form, form_of_op
from .spec import Nest, Place, Spec

_INDEX = np.dtype(np.int64)


def build(spec: Spec) -> Function:
    kernel = _Kernel(spec)
    for nest in spec.nests:
        with kernel.strided(kernel.thread, kernel.number(nest.passes), kernel.threads) as position:
            indices = kernel.unravel(position, nest.sizes)
            if nest.body.reductions:
                kernel.reduce(nest, indices)
            elif nest.width > 1:
                kernel.compute_vector(nest, indices)
            else:
                kernel.compute(nest, indices)
    return kernel.out.function


class _Kernel:
    def __init__(self, spec: Spec) -> None:
        self.out, self.index = Builder("kernel"), spec.index_type
        self.thread = self.out.parameter("thread", spec.index_type)
        self.threads = self.out.parameter("threads", spec.index_type)
        self.names = {name: self.out.parameter(name, kind) for name, kind in spec.parameters}
        self.staged: dict[Place, Name] = {}  # the operands that move as vectors
        self.lane = 0  # of those vectors

    def number(self, value: Number) -> Expr:
        return self.names[value] if isinstance(value, str) else constant(value, self.index)

    @contextmanager
    def strided(self, start: Expr, stop: Expr, step: Expr) -> Iterator[Name]:
        position = self.out.let("i", start)
        with self.out.repeat(position < stop):
            yield position
            self.out.assign(position, position + step)

    def unravel(self, position: Expr, sizes: Sequence[Number]) -> list[Expr]:
        """The index along each axis. One axis takes no division."""
        unsigned, indices = SCALARS[f"u{self.index.name}"], list[Expr]()
        for size in map(self.number, reversed(sizes[1:])):
            quotient = cast(position, unsigned) // cast(size, unsigned)
            outer = self.out.let("i", cast(quotient, self.index))
            indices.insert(0, self.out.let("i", position - outer * size))
            position = outer
        return [position, *indices]

    def position(self, place: Place, indices: Sequence[Expr], extra: Sequence[Expr] = ()) -> Expr:
        pairs = zip(indices, place.steps, strict=False)
        terms = [i if step == 1 else i * self.number(step) for i, step in pairs if step != 0]
        terms += extra
        return cast(reduce(add, terms), INT64) if terms else constant(0)

    def read(self, place: Place, indices: Sequence[Expr], extra: Sequence[Expr] = ()) -> Element:
        array = self.names[place.name]
        if place.is_value:
            return array
        if place in self.staged:
            return self.staged[place][self.lane]
        at = self.position(place, indices, extra)
        parts = [array[at + k if k else at] for k in range(count_parts(place.dtype))]
        return named(self.out, "x", from_parts(parts))

    def write(self, place: Place, indices: Sequence[Expr], value: Element) -> None:
        if place in self.staged:
            array, at = self.staged[place], cast(self.lane, INT64)
        else:
            array, at = self.names[place.name], self.position(place, indices)
        for k, part in enumerate(parts_of(value)):
            self.out.store(array, at + k if k else at, part)

    def compute(self, nest: Nest, indices: Sequence[Expr]) -> dict[BodyInput, Element]:
        """Add the work for one element, and return all its values."""
        body, gathers = nest.body, 0
        places = dict(zip(body.reads, nest.places, strict=False))
        values = {r: self.read(place, indices) for r, place in places.items() if not r.indexed}
        for node in body.nodes:
            first, *others = reads_of(node)
            operands = [values[read] for read in others]
            if first.indexed:
                offsets = self.offsets(places[first], operands, self.names[nest.failures], gathers)
                result, gathers = self.read(places[first], indices, offsets), gathers + 1
            else:
                result = form(self.out, node)(values[first], *operands)
            values[BodyInput(node.outputs[0])] = named(self.out, "t", result)
        for store, place in zip(body.stores, nest.places[len(places) :], strict=False):
            self.write(place, indices, values[BodyInput(store.value)])
        return values

    def offsets(self, table: Place, keys: Sequence[Element], flags: Expr, flag: int) -> list[Expr]:
        """An index that is out of bounds reads the first element, and sets the flag."""
        found = []
        for element, (size, step) in zip(keys, table.indexed, strict=True):
            (key,), count = parts_of(element), cast(self.number(size), INT64)
            at = self.out.let("p", select(key < 0, key + count, key))
            with self.out.when((at < 0) | (at >= count), is_rare=True):
                self.out.store(flags, flag, True)
                self.out.assign(at, 0)
            found.append(cast(at, self.index) * self.number(step))
        return found

    def compute_vector(self, nest: Nest, indices: Sequence[Expr]) -> None:
        """Floats that lie side by side are loaded and stored at once, through local arrays."""
        *outer, last = indices
        first, reads = self.out.let("i", last * nest.width), len(nest.body.reads)
        for k, place in enumerate(nest.places):
            if place.dtype.kind == "f" and not place.is_value and place.steps[-1] == 1:
                name = self.out.fresh("v", INT64).name
                self.staged[place] = self.out.allocate(name, component(place.dtype), nest.width)
                if k < reads:
                    at = self.position(place, [*outer, first])
                    vector = load(self.names[place.name], at, 1, nest.width)
                    self.out.store(self.staged[place], 0, vector)
        for lane in range(nest.width):
            self.lane = lane
            self.compute(nest, [*outer, first + lane])
        for place in nest.places[reads:]:
            if place in self.staged:
                vector = load(self.staged[place], 0, 1, nest.width)
                self.out.store(
                    self.names[place.name], self.position(place, [*outer, first]), vector
                )
        self.staged.clear()

    def reduce(self, nest: Nest, indices: Sequence[Expr]) -> None:
        out, body = self.out, nest.body
        totals = [[named(out, "total", x) for x in _starts(node)] for node in body.reductions]
        lane, lanes = indices[nest.lane_axis], self.number(nest.sizes[nest.lane_axis])
        with self.strided(lane, self.number(nest.terms), lanes) as term:
            values = self.compute(nest, [*indices, *self.unravel(term, nest.reduced)])
            for node, state in zip(body.reductions, totals, strict=True):
                operands = [values[BodyInput(value)] for value in node.inputs]
                if node.op in SEARCHES:
                    exprs = [parts_of(x)[0] for x in (*state, *operands, cast(term, INT64))]
                    _search(out, node.op, *exprs[:4])
                else:
                    _accumulate(out, node, state[0], operands[0])
        results = [x for state in totals for x in state[: 2 if nest.is_partial else 1]]
        for place, x in zip(nest.places[-len(results) :], results, strict=True):
            self.write(place, indices, x)


def _starts(node: Node) -> list[Element]:
    """A reduction's identity. A search has a position, and the best value so far."""
    if node.op in SEARCHES:
        worst = _extreme(node.inputs[0].dtype, is_low=node.op == "argmax")
        return [_extreme(_INDEX, is_low=False), worst]
    dtype, identity = node.outputs[0].dtype, REDUCTIONS[node.op].identity
    if identity is None:
        return [_extreme(dtype, is_low=node.op == "max")]
    parts = [int(identity), 0][: count_parts(dtype)]
    return [from_parts([constant(part, component(dtype)) for part in parts])]


def _extreme(dtype: DType, *, is_low: bool) -> Expr:
    low, high = (0.0, 1.0) if dtype.kind == "b" else (-inf, inf)
    if dtype.kind in "iu":
        low, high = int(np.iinfo(dtype.name).min), int(np.iinfo(dtype.name).max)
    return constant(low if is_low else high, component(dtype))


def _accumulate(out: Builder, node: Node, total: Element, term: Element) -> None:
    before, dtype = node.inputs[0].dtype, node.outputs[0].dtype
    if before != dtype:
        term = named(out, "t", form_of_op(out, "cast", (before,), dtype)(term))
    combined = form_of_op(out, REDUCTIONS[node.op].__name__, (dtype, dtype), dtype)(total, term)
    for name, part in zip(parts_of(total), parts_of(combined), strict=True):
        assert isinstance(name, Name)
        out.assign(name, part)


def _search(out: Builder, op: str, where: Expr, best: Expr, x: Expr, at: Expr) -> None:
    """A NaN beats any number, and the first of equals wins."""
    assert isinstance(where, Name) and isinstance(best, Name)
    beats = apply("greater" if op == "argmax" else "less", x, best) | x.differs(x) & best.equals(
        best
    )
    ties = x.equals(best) | x.differs(x) & best.differs(best)
    with out.when(beats | ties & (at < where)):
        out.assign(best, x)
        out.assign(where, at)
