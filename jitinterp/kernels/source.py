"""Writes the numba source of one loop nest.

A kernel is `kernel(call, part, begin, end)`. It runs `begin:end` of its outermost loop, which is
share number `part` of the whole. `call` points at words: each operand's address, the sizes of the
inner loops, and then, operand by operand, each step that is not fixed. Steps count elements.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum

import numpy as np

from jitinterp_ir import DType, Node

from .expressions import cast_template, template, type_name
from .nests import Nest

# Floats are summed in blocks of this many, in float64, and the blocks are added with compensation.
SUM_BLOCK = 128


class Step(Enum):
    """How an operand moves along one loop."""

    NONE = 0
    ONE = 1
    GIVEN = 2


@dataclass(frozen=True)
class Loops:
    """All that a kernel knows of its layout.

    `steps[k][d]` is for operand `k` in loop `d`. The loops in `reduced` are adjacent, and at most
    one lies inside them. If they come first, each share writes its own row of the result, and the
    step between rows is the last word of `call`.
    """

    rank: int
    steps: tuple[tuple[Step, ...], ...]
    reduced: range = range(0)


def kernel_source(nest: Nest, loops: Loops) -> str:
    return _Writer(nest, loops).write()


class _Writer:
    def __init__(self, nest: Nest, loops: Loops) -> None:
        self.nest, self.loops = nest, loops
        self.lines = ["def kernel(call, part, begin, end):"]
        self.depth = 1
        self.results = [store.value for store in nest.stores]
        self.results += nest.reduction.outputs if nest.reduction else ()
        self.operands = [f"in{k}" for k in range(len(nest.sources))]
        self.operands += [f"out{k}" for k in range(len(self.results))]
        self.has_rows = nest.reduction is not None and loops.reduced.start == 0

    def write(self) -> str:
        self.read_arguments()
        if self.nest.reduction is None:
            with self.nested(range(self.loops.rank)):
                self.compute()
        else:
            with self.nested(range(self.loops.reduced.start)):
                along_rows = self.loops.reduced.stop == self.loops.rank
                (self.reduce_row if along_rows else self.reduce_columns)(self.nest.reduction)
        self.line("return 0")
        return "\n".join(self.lines) + "\n"

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(header)
        self.depth += 1
        yield
        self.depth -= 1

    @contextmanager
    def nested(self, loops: range) -> Iterator[None]:
        with ExitStack() as stack:
            for loop in loops:
                bounds = "begin, end" if loop == 0 else f"size{loop}"
                stack.enter_context(self.block(f"for i{loop} in range({bounds}):"))
            yield

    def read_arguments(self) -> None:
        self.line("arguments = words(call)")
        for k, value in enumerate(self.nest.sources):
            self.line(f"in{k} = source(arguments[{k}], {type_name(value.dtype)})")
        for k, value in enumerate(self.results):
            word = len(self.nest.sources) + k
            self.line(f"out{k} = target(arguments[{word}], {type_name(value.dtype)}, {k})")
        numbers = [f"size{loop}" for loop in range(1, self.loops.rank)]
        for name, steps in zip(self.operands, self.loops.steps, strict=True):
            numbers += [f"{name}_step{d}" for d, step in enumerate(steps) if step is Step.GIVEN]
        numbers += ["row_step"] if self.has_rows else []
        for word, name in enumerate(numbers, len(self.operands)):
            self.line(f"{name} = arguments[{word}]")

    def element(self, operand: int) -> str:
        name = self.operands[operand]
        terms = ["part * row_step"] if self.has_rows and name == self.operands[-1] else []
        for loop, step in enumerate(self.loops.steps[operand]):
            if step is not Step.NONE:
                terms.append(f"i{loop}" if step is Step.ONE else f"i{loop} * {name}_step{loop}")
        return f"{name}[{' + '.join(terms) or 0}]"

    def compute(self) -> str:
        """Write the work for one element. Returns the term for the reduction, if there is one."""
        names = {}
        for k, value in enumerate(self.nest.sources):
            names[value] = f"x{k}"
            self.line(f"x{k} = {self.element(k)}")
        for k, node in enumerate(self.nest.nodes):
            names[node.outputs[0]] = f"t{k}"
            self.line(f"t{k} = {(template(node) or '').format(*map(names.get, node.inputs))}")
        for k, store in enumerate(self.nest.stores, len(self.nest.sources)):
            self.line(f"{self.element(k)} = {names[store.value]}")
        if self.nest.reduction is None:
            return ""
        (term,), (result,) = self.nest.reduction.inputs, self.nest.reduction.outputs
        return (cast_template(term.dtype, result.dtype) or "").format(names[term])

    def reduce_row(self, node: Node) -> None:
        dtype = node.outputs[0].dtype
        if node.op == "sum" and dtype.kind == "f":
            self.sum_row(dtype)
            return
        self.line(f"total = {_identity(node.op, dtype)}")
        with self.nested(self.loops.reduced):
            self.line(f"total = {_combine(node.op, dtype).format('total', self.compute())}")
        self.line(f"{self.element(-1)} = total")

    def sum_row(self, dtype: DType) -> None:
        last = self.loops.rank - 1
        first, stop = ("begin", "end") if last == 0 else ("0", f"size{last}")
        self.line("total = lost = 0.0")
        with (
            self.nested(self.loops.reduced[:-1]),
            self.block(f"for start in range({first}, {stop}, {SUM_BLOCK}):"),
        ):
            self.line("block = 0.0")
            with self.block(f"for i{last} in range(start, min(start + {SUM_BLOCK}, {stop})):"):
                self.line(f"block = add_in_any_order(block, {self.compute()})")
            self.line("lost += rounding_error(total, block)")
            self.line("total += block")
        self.line(f"{self.element(-1)} = {type_name(dtype)}(total + lost)")

    def reduce_columns(self, node: Node) -> None:
        """Accumulate one row after another in the result, as NumPy does."""
        dtype, result = node.outputs[0].dtype, self.element(-1)
        with self.nested(range(self.loops.reduced.stop, self.loops.rank)):
            self.line(f"{result} = {_identity(node.op, dtype)}")
        with self.nested(range(self.loops.reduced.start, self.loops.rank)):
            self.line(f"{result} = {_combine(node.op, dtype).format(result, self.compute())}")


def _identity(op: str, dtype: DType) -> str:
    if dtype.kind == "b":
        return str(op in ("prod", "min", "all"))
    limits = ("-inf", "inf") if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = {"sum": 0, "prod": 1, "max": limits[0], "min": limits[1]}
    return f"{type_name(dtype)}({values[op]})"


def _combine(op: str, dtype: DType) -> str:
    if dtype.kind == "b":
        return "{0} & ({1})" if op in ("prod", "min", "all") else "{0} | ({1})"
    if dtype.kind == "f":
        forms = {"sum": "{0} + {1}", "prod": "{0} * {1}"}
        return forms.get(op, op + "imum({0}, {1})")
    forms = {"sum": "wrapping_add({0}, {1})", "prod": "wrapping_multiply({0}, {1})"}
    return forms.get(op, op + "({0}, {1})")
