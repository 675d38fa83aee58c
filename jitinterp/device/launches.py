"""Turns loop nests into a launch: which facts go into the kernel, and which are passed to it."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from jitinterp_ir import Node

from .. import settings
from ..kernels.bodies import Body
from ..kernels.complexes import component, component_dtype
from ..kernels.cuda.renderer import Source, render
from ..kernels.cuda.schedule import build
from ..kernels.cuda.spec import Nest, Place, Spec
from ..kernels.ir import BOOLEAN, INT32, INT64, Pointer, Type, verify
from ..kernels.spec import Number
from ..linker.layout import View
from . import driver, memory
from .driver import Position

VECTOR_BYTES = 16
MAX_WORDS = 480  # a kernel's arguments must fit in 4 kB
# Up to here an index stays in 32 bits, even after a step of the whole grid or of all lanes.
NARROW = 1 << 30


class Operand(NamedTuple):
    """Its strides are in bytes, along the `sizes` and then the `reduced` of its loops."""

    view: View
    strides: tuple[int, ...]
    indexed: tuple[tuple[int, int], ...] = ()
    shift: int = 0  # bytes past the view's first element


class Loops(NamedTuple):
    """A `Nest` with numbers and views."""

    body: Body
    sizes: tuple[int, ...]
    operands: tuple[Operand, ...]
    reduced: tuple[int, ...] = ()
    lane_axis: int = 0
    is_partial: bool = False
    width: int = 1

    @property
    def gathers(self) -> list[Node]:
        return [node for node in self.body.nodes if node.op == "gather"]

    @property
    def words(self) -> int:
        """At most how many arguments it takes."""
        axes = len(self.sizes) + len(self.reduced)
        return 3 + axes + sum(1 + axes + 2 * len(x.indexed) for x in self.operands)


def in_vectors(loops: Loops) -> list[Loops]:
    """The same work with vector loads and stores, if the layout allows. A row's tail goes apart."""
    moving = [x for x in loops.operands if x.view.dtype.kind == "f" and x.strides[-1]]
    dense = [x for x in moving if x.strides[-1] == x.view.dtype.itemsize]
    if not dense or loops.body.reductions or loops.gathers:
        return [loops]
    width = VECTOR_BYTES // max(x.view.dtype.itemsize for x in dense)
    *outer, last = loops.sizes
    for x in dense:
        size = width * x.view.dtype.itemsize
        if any(n % size for n in (memory.address(x.view), *x.strides[:-1])):
            return [loops]
    if last < width or (outer and last % width):
        return [loops]
    whole = loops._replace(sizes=(*outer, last // width), width=width)
    if outer:
        return [whole]
    # The tail is there even if it is empty, so that one kernel serves every length.
    rest = tuple(x._replace(shift=(last - last % width) * x.strides[0]) for x in loops.operands)
    return [whole, loops._replace(sizes=(last % width,), operands=rest)]


def launch(nests: Sequence[Loops]) -> None:
    """Run independent nests as one kernel, or as a few if their arguments would not fit in one."""
    if len(nests) > 1 and sum(loops.words for loops in nests) > MAX_WORDS:
        launch(nests[: len(nests) // 2])
        launch(nests[len(nests) // 2 :])
    elif nests:
        _Launch(nests).run()


@lru_cache(driver.MAX_KERNELS)
def _source(spec: Spec) -> Source:
    function = build(spec)
    verify(function)
    source = render(function)
    settings.debug("kernels", "CUDA kernel", lambda: source.text)
    return source


def _reach(loops: Loops) -> int:
    """No position, size or step is larger."""
    spans = [(memory.span(x.view), component_dtype(x.view.dtype)) for x in loops.operands]
    lengths = [(high - low) // dtype.itemsize for (low, high), dtype in spans]
    lengths += [size for x in loops.operands for size, _ in x.indexed]
    return max(prod(loops.sizes) * loops.width, prod(loops.reduced), *lengths)


class _Launch:
    def __init__(self, nests: Sequence[Loops]) -> None:
        self.index = INT32 if max(map(_reach, nests)) <= NARROW else INT64
        self.parameters: list[tuple[str, Type]] = []
        self.arguments: list[Position | np.generic] = []
        self.flags: list[tuple[View, list[Node]]] = []
        self.nests = tuple(map(self.nest, nests))
        self.passes = max(prod(loops.sizes) for loops in nests)

    def run(self) -> None:
        source = _source(Spec(self.index, tuple(self.parameters), self.nests))
        driver.current().launch(source, self.passes, self.arguments)
        for flags, gathers in self.flags:
            for failed, node in zip(memory.download(flags), gathers, strict=True):
                if failed:
                    error = IndexError("an index is out of bounds")
                    vars(error)["failed_node"] = node
                    raise error

    def parameter(self, prefix: str, kind: Type, argument: Position | np.generic) -> str:
        self.parameters.append((f"{prefix}{len(self.parameters)}", kind))
        self.arguments.append(argument)
        return self.parameters[-1][0]

    def size(self, value: int) -> str:
        return self.parameter("size", self.index, np.dtype(self.index.name).type(value))

    def step(self, stride: int, view: View) -> Number:
        step = stride // component_dtype(view.dtype).itemsize
        if step in (0, 1):
            return step
        return self.parameter("step", self.index, np.dtype(self.index.name).type(step))

    def place(self, operand: Operand) -> Place:
        view, kind = operand.view, component(operand.view.dtype)
        if view.buffer.constant is not None and not view.shape and view.dtype.kind != "c":
            name = self.parameter("value", kind, memory.download(view).flat[0])
            return Place(name, view.dtype, is_value=True)
        block, offset = memory.position(view)
        name = self.parameter("array", Pointer(kind), Position(block, offset + operand.shift))
        steps = tuple(self.step(stride, view) for stride in operand.strides)
        indexed = tuple((self.size(n), self.step(stride, view)) for n, stride in operand.indexed)
        return Place(name, view.dtype, steps, indexed)

    def nest(self, loops: Loops) -> Nest:
        count, places = self.size(prod(loops.sizes)), tuple(map(self.place, loops.operands))
        # The outermost size follows from the count.
        first = self.size(loops.sizes[0]) if loops.reduced and not loops.lane_axis else 0
        nest = Nest(
            loops.body, count, (first, *map(self.size, loops.sizes[1:])), places, loops.width
        )
        if loops.reduced:
            nest = nest._replace(
                reduced=(0, *map(self.size, loops.reduced[1:])),
                terms=self.size(prod(loops.reduced)),
                lane_axis=loops.lane_axis,
                is_partial=loops.is_partial,
            )
        if gathers := loops.gathers:
            flags = memory.upload(np.zeros(len(gathers), bool))
            self.flags.append((flags, gathers))
            name = self.parameter("failed", Pointer(BOOLEAN), memory.position(flags))
            nest = nest._replace(failures=name)
        return nest
