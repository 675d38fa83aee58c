"""A kernel spec: all that a kernel of loop nests knows of its loops and its operands' layout.

Every kernel is a function `kernel(part, begin, end, ...)` of the kernel IR. It runs `begin:end` of
its outermost loop, which is share number `part` of the whole, and returns 0 unless it failed. A
launch has one word for each further parameter. In a kernel of loop nests these are the sources,
the targets, the constants and then the numbers.
"""

from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from jitinterp_ir import DType

from .bodies import Body
from .ir import INT64, Builder

# A size, or a step in elements, of which a complex number has two.
# A small one may be written out, and a name is a parameter.
Number: TypeAlias = int | str


class Role(Enum):
    SOURCE = auto()
    TARGET = auto()  # `detail` is its class: targets of two classes share no element
    CONSTANT = auto()  # one element, which is the word itself
    LOCAL = auto()  # `detail` elements on the stack, which LLVM may keep in registers


class Argument(NamedTuple):
    dtype: DType
    role: Role
    detail: int = 0


class Place(NamedTuple):
    """Where an operand's element is: at `offset + steps · indices + part * part_step`."""

    array: int
    offset: int
    steps: tuple[Number, ...]
    part_step: Number = 0
    indexed: tuple[tuple[Number, Number], ...] = ()  # of a table: each axis's size and step


class Loops(NamedTuple):
    """The loops of one body, and a place for each of its operands."""

    body: Body
    sizes: tuple[Number, ...]  # the range stands for the first, or for its tiles
    places: tuple[Place, ...]
    reduced: range = range(0)
    is_long: bool = True  # the reduced loops, or else the last, may take more than one block
    tile: tuple[int, int] | None = None  # the last two loops go through tiles of this shape
    is_compact: bool = False  # they are neither vectorised nor unrolled
    is_masked: bool = False  # the last loop is so short that its remainder would be most of it
    prefetches: bool = False  # for all the nests that share its rows


class KernelSpec(NamedTuple):
    """The nests run one after another, inside the first `shared` loops, which they all have."""

    arrays: tuple[Argument, ...]
    numbers: tuple[str, ...]
    nests: tuple[Loops, ...]
    shared: int = 0


def new_kernel() -> Builder:
    """A kernel with only the parameters that all kernels have."""
    out = Builder("kernel", INT64)
    for name in ("part", "begin", "end"):
        out.parameter(name, INT64)
    return out
