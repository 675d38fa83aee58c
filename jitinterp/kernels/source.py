"""Writes the numba source of a kernel from its spec."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

import numpy as np

from jitinterp_ir import Node

from .bodies import BodyInput, reads_of
from .expressions import template, type_name
from .reducers import block_size, combination, identity, row_reducer, term_template
from .spec import KernelSpec, Loops, Number, Place, Role

_PREFIXES = {Role.SOURCE: "in", Role.TARGET: "out", Role.CONSTANT: "c", Role.LOCAL: "kept"}

ROWS_AHEAD = 3
MAX_STAGED = 4  # they share the room of one tile
_TRANSPOSE = """\
for c in range(0, width, 8):
    for r in range(0, height, 8):
        at = {corner} + r + c * {step}
        for column in range(8, 16):
            prefetch({x}, at + column * {step})
        if (r + 8 <= height) & (c + 8 <= width):
            transpose_block({tile}, r * {width} + c, {width}, {x}, at, {step})
        else:
            for column in range(min_of_numbers(8, width - c)):
                for row in range(min_of_numbers(8, height - r)):
                    {tile}[(r + row) * {width} + c + column] = {x}[at + row + column * {step}]"""


def kernel_source(spec: KernelSpec) -> str:
    return _Writer(spec).write()


def _times(index: str, step: Number) -> list[str]:
    return [] if step == 0 else [index if step == 1 else f"{index} * {step}"]


class _Writer:
    def __init__(self, spec: KernelSpec) -> None:
        self.spec = spec
        self.lines = ["def kernel(call, part, begin, end):"]
        self.depth = 1
        self.staged: dict[Place, str] = {}
        self.tiles: list[str] = []  # the lines that make them, which go before every loop
        self.borrowed: list[str] = []
        self.counter = count()  # no name is used twice, so each keeps one type
        self.arrays = [f"{_PREFIXES[array.role]}{k}" for k, array in enumerate(spec.arrays)]

    def write(self) -> str:
        nests, shared = self.spec.nests, self.spec.shared
        can_fail = any(place.indexed for loops in nests for place in loops.places)
        self.read_arguments()
        self.emit(["failed = False"] * can_fail)
        with self.nested(nests[0], range(shared)):
            for loops in nests:
                if loops.body.reductions:
                    with self.nested(loops, range(shared, loops.reduced.start)):
                        along_rows = loops.reduced.stop == len(loops.sizes)
                        (self.reduce_row if along_rows else self.reduce_columns)(loops)
                elif loops.tile:
                    self.in_tiles(loops, *loops.tile)
                else:
                    with self.nested(loops, range(shared, len(loops.sizes))):
                        self.compute(loops)
                        self.end_pass(loops)
        self.lines[1:1] = [f"    {text}" for text in self.tiles]
        self.emit(f"give_back({block})" for block in self.borrowed)
        self.line("return int64(failed)" if can_fail else "return 0")
        return "\n".join(self.lines) + "\n"

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def emit(self, lines: Iterable[str], **names: object) -> None:
        for text in lines:
            self.line(text.format(**names))

    def let(self, prefix: str, expression: str) -> str:
        name = f"{prefix}{next(self.counter)}"
        self.line(f"{name} = {expression}")
        return name

    @contextmanager
    def blocks(self, *headers: str) -> Iterator[None]:
        for header in headers:
            self.line(header)
            self.depth += 1
        yield
        self.depth -= len(headers)

    def bounds(self, loops: Loops, loop: int) -> tuple[Number, Number]:
        return ("begin", "end") if loop == 0 else (0, loops.sizes[loop])

    @contextmanager
    def nested(self, loops: Loops, which: range) -> Iterator[None]:
        ranges = ["begin, end" if loop == 0 else loops.sizes[loop] for loop in which]
        with self.blocks(*map("for i{} in range({}):".format, which, ranges)):
            yield

    def read_arguments(self) -> None:
        self.line("arguments = words(call)")
        words = count()
        for role in Role:
            for name, (dtype, own, detail) in zip(self.arrays, self.spec.arrays, strict=True):
                if own is role:
                    word = None if role is Role.LOCAL else next(words)
                    kind = type_name(dtype)
                    text = {
                        Role.SOURCE: f"source(arguments[{word}], {kind})",
                        Role.TARGET: f"target(arguments[{word}], {kind}, {detail})",
                        Role.CONSTANT: f"source(call + {8 * (word or 0)}, {kind})[0]",
                        Role.LOCAL: f"local({kind}, {detail})",
                    }
                    self.line(f"{name} = {text[role]}")
        for name in self.spec.numbers:
            self.line(f"{name} = arguments[{next(words)}]")

    def position(self, place: Place, extra: Sequence[str] = ()) -> str:
        terms = _times("part", place.part_step)
        for loop, step in enumerate(place.steps):
            terms += _times(f"i{loop}", step)
        terms += [*extra, str(place.offset)] if place.offset else extra
        return " + ".join(terms) or "0"

    def element(self, place: Place, extra: Sequence[str] = ()) -> str:
        return (
            self.staged.get(place) or f"{self.arrays[place.array]}[{self.position(place, extra)}]"
        )

    def compute(self, loops: Loops) -> list[str]:
        """Write the work for one element. Returns the term for each reduction."""
        body, names = loops.body, dict[BodyInput, str]()
        places = dict(zip(body.reads, loops.places, strict=False))
        for read, place in places.items():
            if self.spec.arrays[place.array].role is Role.CONSTANT:
                names[read] = self.arrays[place.array]
            elif not read.indexed:
                names[read] = self.let("x", self.element(place))
        for node in body.nodes:
            first, *others = reads_of(node)
            if first.indexed:
                text = self.gather(places[first], [names[read] for read in others])
            else:
                text = (template(node) or "").format(*(names[read] for read in (first, *others)))
            names[BodyInput(node.outputs[0])] = self.let("t", text)
        for store, place in zip(body.stores, loops.places[len(places) :], strict=False):
            self.line(f"{self.element(place)} = {names[BodyInput(store.value)]}")
        terms = [term_template(n).format(names[BodyInput(n.inputs[0])]) for n in body.reductions]
        return [term if term.isidentifier() else self.let("t", term) for term in terms]

    def end_pass(self, loops: Loops) -> None:
        """LLVM takes a long body one vector at a time, and the processor waits on each result."""
        is_long = loops.is_long and loops.sizes and isinstance(loops.sizes[-1], str)
        if is_long and loops.body.is_heavy:
            self.line("two_vectors_a_pass()")

    def gather(self, table: Place, indices: Sequence[str]) -> str:
        """An index that is out of bounds reads the first element, and fails the kernel."""
        terms = []
        for index, (size, step) in zip(indices, table.indexed, strict=True):
            position = self.let("p", f"position({index}, {size})")
            self.line(f"failed |= {position} < 0")
            terms += _times(f"max_of_numbers({position}, 0)", step)
        return self.element(table, terms)

    def in_tiles(self, loops: Loops, height: int, width: int) -> None:
        """A source that is dense down the columns is first transposed into a local tile."""
        down, across = len(loops.sizes) - 2, len(loops.sizes) - 1
        rows, columns = loops.sizes[down:]
        staged = [
            place
            for place in loops.places
            if self.spec.arrays[place.array].role is Role.SOURCE and not place.indexed
            if place.steps[down] == 1 and place.steps[across] != 0
        ][:MAX_STAGED]
        width = width // max(len(staged), 1) // 8 * 8
        bands = "begin, end" if down == 0 else f"({rows} + {height - 1}) // {height}"
        with self.nested(loops, range(down)), self.blocks(f"for band in range({bands}):"):
            self.line(f"top = band * {height}")
            self.line(f"height = min_of_numbers({rows} - top, {height})")
            with self.blocks(f"for left in range(0, {columns}, {width}):"):
                self.line(f"width = min_of_numbers({columns} - left, {width})")
                for place in staged:
                    self.stage(place, height, width)
                with self.blocks("for row in range(height):"):
                    # The processor does not foresee the jump from one short row to the next.
                    with self.blocks("for column in range(0, width, 8):"):
                        self.line(f"i{down}, i{across} = top + row + {ROWS_AHEAD}, left + column")
                        for place in (p for p in loops.places if p.steps[across] == 1):
                            self.line(
                                f"prefetch({self.arrays[place.array]}, {self.position(place)})"
                            )
                    with self.blocks("for column in range(width):"):
                        self.line(f"i{down}, i{across} = top + row, left + column")
                        self.compute(loops)

    def stage(self, place: Place, height: int, width: int) -> None:
        dtype, step = self.spec.arrays[place.array].dtype, place.steps[-1]
        tile = self.new_tile(dtype, height * width)
        outer = self.position(place._replace(steps=place.steps[:-2]))
        corner = self.let("corner", f"{outer} + top + left * {step}")
        names = {"x": self.arrays[place.array], "step": step, "width": width}
        self.emit(_TRANSPOSE.splitlines(), tile=tile, corner=corner, **names)
        self.staged[place] = f"{tile}[row * {width} + column]"

    def new_tile(self, dtype: np.dtype[Any], elements: int) -> str:
        """It lies on the heap, since a thread's whole stack may be smaller."""
        number = next(self.counter)
        block, tile = f"block{number}", f"tile{number}"
        self.tiles.append(f"{block} = borrow({elements * dtype.itemsize})")
        self.tiles.append(f"{tile} = local_in({block}, {type_name(dtype)}, {elements})")
        self.borrowed.append(block)
        return tile

    def results(self, loops: Loops) -> list[tuple[Node, str]]:
        reductions = loops.body.reductions
        places = loops.places[len(loops.places) - len(reductions) :]
        return list(zip(reductions, map(self.element, places), strict=True))

    def reduce_row(self, loops: Loops) -> None:
        last, reductions = len(loops.sizes) - 1, loops.body.reductions
        is_short = len(loops.reduced) == 1 and isinstance(loops.sizes[last], int)
        is_dense = all(p.steps[last] in (0, 1) and not p.indexed for p in loops.places)
        is_dense &= (len(loops.reduced) == 1 or loops.is_long) and not loops.body.may_stay_scalar
        reducers = {
            next(self.counter): row_reducer(
                node, is_long=loops.is_long, is_short=is_short, is_dense=is_dense
            )
            for node in reductions
        }

        def write(part: str, terms: Sequence[str] = ("",) * len(reductions)) -> None:
            for (suffix, reducer), term in zip(reducers.items(), terms, strict=True):
                self.emit(getattr(reducer, part), v=suffix, x=term, i=f"i{last}")

        write("before")
        with ExitStack() as stack:
            stack.enter_context(self.nested(loops, loops.reduced[:-1]))
            inner = self.nested(loops, loops.reduced[-1:])
            if any(reducer.after_block for reducer in reducers.values()):
                first, stop = self.bounds(loops, last)
                size = block_size(loops.body)
                stack.enter_context(self.blocks(f"for start in range({first}, {stop}, {size}):"))
                self.line(f"stop = min_of_numbers({stop}, start + {size})")
                write("before_block")
                inner = self.blocks(f"for i{last} in range(start, stop):")
            with inner:
                write("each", self.compute(loops))
                self.end_pass(loops)
            write("after_block")
        for (suffix, reducer), (_, result) in zip(
            reducers.items(), self.results(loops), strict=True
        ):
            self.line(f"{result} = {reducer.result.format(v=suffix)}")

    def reduce_columns(self, loops: Loops) -> None:
        """Accumulate one row after another in the result, as NumPy does."""
        results, rank = self.results(loops), len(loops.sizes)
        with self.nested(loops, range(loops.reduced.stop, rank)):
            for node, result in results:
                self.line(f"{result} = {identity(node.op, node.outputs[0].dtype)}")
        with self.nested(loops, range(loops.reduced.start, rank)):
            for (node, result), term in zip(results, self.compute(loops), strict=True):
                step = combination(node.op, node.outputs[0].dtype)
                self.line(f"{result} = {step.format(result, term)}")
