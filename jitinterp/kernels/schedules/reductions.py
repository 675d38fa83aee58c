"""The schedules for a nest that reduces: along its innermost loops, or down its outer ones."""

from contextlib import ExitStack
from math import inf, nan

import numpy as np

from jitinterp_ir import Node

from ..bodies import Body
from ..complexes import component, count_parts, from_parts, parts_of
from ..expressions import conversion
from ..ir import (
    BOOLEAN,
    FLOAT32,
    FLOAT64,
    Break,
    Builder,
    Expr,
    Name,
    Scalar,
    apply,
    cast,
    constant,
    scalar_of,
    select,
)
from ..spec import Loops
from .elements import Elements

BLOCK = 128
SCALAR_BLOCK = 16  # as many terms as each of NumPy's eight totals takes


def block_size(body: Body) -> int:
    """A long row is taken in blocks. Without vectors, a block of a sum has only one total."""
    sums = (component(node.outputs[0].dtype) for node in body.reductions if node.op == "sum")
    if body.may_stay_scalar and FLOAT64 in sums:
        return SCALAR_BLOCK
    return BLOCK << all(node.inputs[0].dtype == np.float32 for node in body.reductions)


def reduce_row(kernel: Elements, loops: Loops) -> None:
    """Each result is finished in variables, and then stored."""
    out, last, reductions = kernel.out, len(loops.sizes) - 1, loops.body.reductions
    is_short = len(loops.reduced) == 1 and isinstance(loops.sizes[last], int)
    is_dense = all(p.steps[last] in (0, 1) and not p.indexed for p in loops.places)
    is_dense &= (len(loops.reduced) == 1 or loops.is_long) and not loops.body.may_stay_scalar
    is_dense &= not loops.is_compact
    reducers = [  # a complex sum has one for each part
        [
            row_reducer(out, node, is_long=loops.is_long, is_short=is_short, is_dense=is_dense)
            for _ in range(count_parts(node.outputs[0].dtype))
        ]
        for node in reductions
    ]
    blocked = [reducer for own in reducers for reducer in own if isinstance(reducer, Blocked)]
    with ExitStack() as stack:
        stack.enter_context(kernel.nested(loops, loops.reduced[:-1]))
        start, stop = kernel.bounds(loops, last)
        if blocked:
            size = block_size(loops.body)
            start = stack.enter_context(out.loop("start", start, stop, size))
            stop = out.let("stop", apply("min", stop, start + size))
            for each in blocked:
                each.begin_block(start, stop)
        with kernel.loop(loops, last, start, stop):
            for own, node, x in zip(reducers, reductions, kernel.compute(loops), strict=True):
                for reducer, part in zip(own, parts_of(x), strict=True):
                    reducer.take(term(out, node, part), kernel.indices[last])
        for each in blocked:
            each.end_block()
    for own, place in zip(reducers, loops.places[-len(reductions) :], strict=True):
        kernel.write(place, from_parts([reducer.result() for reducer in own]))


def reduce_columns(kernel: Elements, loops: Loops) -> None:
    """Accumulate one row after another in the result, as NumPy does."""
    reductions, rank = loops.body.reductions, len(loops.sizes)
    results = list(zip(reductions, loops.places[-len(reductions) :], strict=True))
    with kernel.nested(loops, range(loops.reduced.stop, rank)):
        for node, place in results:
            start = identity(node.op, component(node.outputs[0].dtype))
            kernel.write(place, from_parts([start] * count_parts(node.outputs[0].dtype)))
    with kernel.nested(loops, range(loops.reduced.start, rank)):
        for (node, place), x in zip(results, kernel.compute(loops), strict=True):
            pairs = zip(parts_of(kernel.read(place)), parts_of(x), strict=True)
            totals = [combine(node.op, old, term(kernel.out, node, new)) for old, new in pairs]
            kernel.write(place, from_parts(totals))


def term(out: Builder, node: Node, x: Expr) -> Expr:
    """An element of the input, as the reduction takes it."""
    before, after = node.inputs[0].dtype, node.outputs[0].dtype
    if node.op.startswith("arg") or before == after:
        return x
    convert = conversion(before, after)
    assert convert is not None
    return out.let("t", convert(x))


def identity(op: str, kind: Scalar) -> Expr:
    if kind is BOOLEAN:
        return constant(op in ("prod", "min", "all"))
    limits = (-inf, inf) if kind.kind == "f" else (np.iinfo(kind.name).min, np.iinfo(kind.name).max)
    return constant({"sum": 0, "prod": 1, "max": limits[0], "min": limits[1]}[op], kind)


def combine(op: str, total: Expr, x: Expr, *, in_order: bool = False) -> Expr:
    assert isinstance(total.type, Scalar)
    if total.type is BOOLEAN:
        return total & x if op in ("prod", "min", "all") else total | x
    if total.type.kind == "f":
        names = {"sum": "add" if in_order else "add_in_any_order", "prod": "multiply"}
        return apply(names.get(op, op + "imum"), total, x)
    return apply({"sum": "wrapping_add", "prod": "wrapping_multiply"}.get(op, op), total, x)


class Reducer:
    """Takes the terms of one row in order. Making one adds the code that goes before the row."""

    def __init__(self, out: Builder, op: str, kind: Scalar) -> None:
        self.out, self.op, self.kind = out, op, kind
        self.total = out.let("total", identity(op, kind))

    def take(self, x: Expr, position: Expr) -> None:
        self.out.assign(self.total, combine(self.op, self.total, x, in_order=True))

    def result(self) -> Expr:
        return self.total


class Blocked(Reducer):
    """A reducer that needs a long row cut into blocks."""

    def begin_block(self, start: Expr, stop: Expr) -> None:
        raise NotImplementedError

    def end_block(self) -> None:
        raise NotImplementedError


def row_reducer(
    out: Builder, node: Node, *, is_long: bool, is_short: bool, is_dense: bool
) -> Reducer:
    """A short row is unrolled. A dense one is sure to be vectorised, so to have many totals."""
    if node.op.startswith("arg"):
        search = _BlockedSearch if is_long else _Search
        return search(out, node.op[3:], scalar_of(node.inputs[0].dtype))
    kind = component(node.outputs[0].dtype)
    if kind.kind == "f" and node.op == "sum" and not is_short:
        return (_BlockedSum if is_long else _Sum)(out, kind, kind if is_dense else FLOAT64)
    if kind.kind == "f" and node.op in ("max", "min") and not is_short:
        return _Extreme(out, node.op, kind)
    return Reducer(out, node.op, kind)


class _Extreme(Reducer):
    """Leaving NaNs to a flag of their own makes the comparison one instruction."""

    def __init__(self, out: Builder, op: str, kind: Scalar) -> None:
        super().__init__(out, op, kind)
        self.has_nan = out.let("has_nan", False)

    def take(self, x: Expr, position: Expr) -> None:
        self.out.assign(self.total, apply(self.op, self.total, x))
        self.out.assign(self.has_nan, self.has_nan | x.differs(x))

    def result(self) -> Expr:
        return select(self.has_nan, nan, self.total)


class _Sum(Reducer):
    def __init__(self, out: Builder, kind: Scalar, inner: Scalar) -> None:
        super().__init__(out, "sum", inner)
        self.result_kind = kind

    def take(self, x: Expr, position: Expr) -> None:
        self.out.assign(self.total, combine("sum", self.total, cast(x, self.kind)))

    def result(self) -> Expr:
        return cast(self.total, self.result_kind)


class _BlockedSum(Blocked):
    """Blocks are added up in float64, and with compensation if that is the result's own type."""

    def __init__(self, out: Builder, kind: Scalar, inner: Scalar) -> None:
        super().__init__(out, "sum", FLOAT64)
        self.lost = None if kind is FLOAT32 else out.let("lost", 0.0)
        self.block: Name = out.fresh("block", inner)

    def begin_block(self, start: Expr, stop: Expr) -> None:
        self.out.assign(self.block, 0)

    def take(self, x: Expr, position: Expr) -> None:
        self.out.assign(self.block, combine("sum", self.block, cast(x, self.block.type)))

    def end_block(self) -> None:
        out, a, b = self.out, self.total, cast(self.block, FLOAT64)
        both = out.let("both", a + b)
        if self.lost is not None:  # Knuth's two-sum gives the rounding error, if that is finite
            b_part = out.let("part_of_block", both - a)
            error = out.let("error", (a - (both - b_part)) + (b - b_part))
            out.assign(self.lost, self.lost + select(error.equals(error), error, 0))
        out.assign(self.total, both)

    def result(self) -> Expr:
        return cast(self.total, FLOAT32) if self.lost is None else self.total + self.lost


class _Search(Reducer):
    """`argmax` or `argmin`. The total is the best element so far."""

    def __init__(self, out: Builder, op: str, kind: Scalar) -> None:
        super().__init__(out, op, kind)
        self.found = out.let("found", 0)

    def beats(self, x: Expr) -> Expr:
        """The first of equal elements wins, and a NaN beats any number."""
        best = self.total
        plain = x > best if self.op == "max" else x < best
        return plain | x.differs(x) & best.equals(best) if self.kind.kind == "f" else plain

    def take(self, x: Expr, position: Expr) -> None:
        wins = self.out.let("wins", self.beats(x))
        self.out.assign(self.total, select(wins, x, self.total))
        self.out.assign(self.found, select(wins, position, self.found))

    def result(self) -> Expr:
        return self.found


class _BlockedSearch(_Search, Blocked):
    """Finding a block's extreme vectorises. Only a block that holds a new best is searched."""

    def begin_block(self, start: Expr, stop: Expr) -> None:
        self.start, self.stop = start, stop
        self.terms = self.out.allocate(
            self.out.fresh("terms", self.kind).name, self.kind, 2 * BLOCK
        )
        self.top = self.out.let("top", identity(self.op, self.kind))

    def take(self, x: Expr, position: Expr) -> None:
        self.out.store(self.terms, position - self.start, x)
        self.out.assign(self.top, combine(self.op, self.top, x))

    def end_block(self) -> None:
        out = self.out
        with out.when(self.beats(self.top)):
            out.assign(self.total, self.top)
            with out.loop("k", 0, self.stop - self.start) as k:
                x = out.let("x", self.terms[k])
                with out.when(x.equals(self.top) | x.differs(x)):
                    out.assign(self.found, self.start + k)
                    out.add(Break())
