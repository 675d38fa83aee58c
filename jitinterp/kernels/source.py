"""Writes the numba source of a kernel from its outline."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count

import numpy as np

from jitinterp_ir import Node

from .expressions import template, type_name
from .nests import Read, reads_of
from .outline import Loops, Number, Outline, Place, Role
from .reducers import BLOCK, combination, identity, row_reducer, term_template

_PREFIXES = {Role.SOURCE: "in", Role.TARGET: "out", Role.CONSTANT: "c", Role.LOCAL: "kept"}


def kernel_source(outline: Outline) -> str:
    return _Writer(outline).write()


def _times(index: str, step: Number) -> list[str]:
    return [] if step == 0 else [index if step == 1 else f"{index} * {step}"]


class _Writer:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.lines = ["def kernel(call, part, begin, end):"]
        self.depth = 1
        self.counter = count()  # no name is used twice, so each keeps one type
        self.arrays = [f"{_PREFIXES[array.role]}{k}" for k, array in enumerate(outline.arrays)]

    def write(self) -> str:
        nests, shared = self.outline.nests, self.outline.shared
        can_fail = any(place.indexed for loops in nests for place in loops.places)
        self.read_arguments()
        self.emit(["failed = False"] * can_fail)
        with self.nested(nests[0], range(shared)):
            for loops in nests:
                if loops.nest.reductions:
                    with self.nested(loops, range(shared, loops.reduced.start)):
                        along_rows = loops.reduced.stop == len(loops.sizes)
                        (self.reduce_row if along_rows else self.reduce_columns)(loops)
                elif loops.tile:
                    self.in_tiles(loops, *loops.tile)
                else:
                    with self.nested(loops, range(shared, len(loops.sizes))):
                        self.compute(loops)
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
            for name, (dtype, own, detail) in zip(self.arrays, self.outline.arrays, strict=True):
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
        for name in self.outline.numbers:
            self.line(f"{name} = arguments[{next(words)}]")

    def element(self, place: Place, extra: Sequence[str] = ()) -> str:
        terms = _times("part", place.part_step)
        for loop, step in enumerate(place.steps):
            terms += _times(f"i{loop}", step)
        terms += [*extra, str(place.offset)] if place.offset else extra
        return f"{self.arrays[place.array]}[{' + '.join(terms) or 0}]"

    def compute(self, loops: Loops) -> list[str]:
        """Write the work for one element. Returns the term for each reduction."""
        nest, names = loops.nest, dict[Read, str]()
        places = dict(zip(nest.reads, loops.places, strict=False))
        for read, place in places.items():
            if self.outline.arrays[place.array].role is Role.CONSTANT:
                names[read] = self.arrays[place.array]
            elif not read.indexed:
                names[read] = self.let("x", self.element(place))
        for node in nest.nodes:
            first, *others = reads_of(node)
            if first.indexed:
                text = self.gather(places[first], [names[read] for read in others])
            else:
                text = (template(node) or "").format(*(names[read] for read in (first, *others)))
            names[Read(node.outputs[0])] = self.let("t", text)
        for store, place in zip(nest.stores, loops.places[len(places) :], strict=False):
            self.line(f"{self.element(place)} = {names[Read(store.value)]}")
        terms = [term_template(n).format(names[Read(n.inputs[0])]) for n in nest.reductions]
        return [term if term.isidentifier() else self.let("t", term) for term in terms]

    def gather(self, table: Place, indices: Sequence[str]) -> str:
        """An index that is out of bounds reads the first element, and fails the kernel."""
        terms = []
        for index, (size, step) in zip(indices, table.indexed, strict=True):
            position = self.let("p", f"position({index}, {size})")
            self.line(f"failed |= {position} < 0")
            terms += _times(f"max_of_numbers({position}, 0)", step)
        return self.element(table, terms)

    def in_tiles(self, loops: Loops, *shape: int) -> None:
        rank = len(loops.sizes)
        tiles, inside = [], []
        for loop, size in enumerate(shape, rank - 2):
            first, stop = self.bounds(loops, loop)
            tiles.append(f"for tile{loop} in range({first}, {stop}, {size}):")
            last = f"min_of_numbers({stop}, tile{loop} + {size})"
            inside.append(f"for i{loop} in range(tile{loop}, {last}):")
        with self.nested(loops, range(rank - 2)), self.blocks(*tiles, *inside):
            self.compute(loops)

    def results(self, loops: Loops) -> list[tuple[Node, str]]:
        reductions = loops.nest.reductions
        places = loops.places[len(loops.places) - len(reductions) :]
        return list(zip(reductions, map(self.element, places), strict=True))

    def reduce_row(self, loops: Loops) -> None:
        last, reductions = len(loops.sizes) - 1, loops.nest.reductions
        is_short = len(loops.reduced) == 1 and isinstance(loops.sizes[last], int)
        is_dense = all(p.steps[last] in (0, 1) and not p.indexed for p in loops.places)
        is_dense &= len(loops.reduced) == 1 or loops.is_long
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
                size = BLOCK << all(node.inputs[0].dtype == np.float32 for node in reductions)
                stack.enter_context(self.blocks(f"for start in range({first}, {stop}, {size}):"))
                self.line(f"stop = min_of_numbers({stop}, start + {size})")
                write("before_block")
                inner = self.blocks(f"for i{last} in range(start, stop):")
            with inner:
                write("each", self.compute(loops))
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
