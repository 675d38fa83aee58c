"""All that a kernel knows of its loops and its operands' layout.

A kernel is `kernel(call, part, begin, end)`. It runs `begin:end` of its outermost loop, which is
share number `part` of the whole, and returns 0 unless it failed. `call` points at words: the
address of each array that has one, then the constants, then the numbers.
"""

from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from jitinterp_ir import DType

from .bodies import Body

# A size or a step, in elements. A small one may be written out, and a name is for one in `call`.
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


class KernelSpec(NamedTuple):
    """The nests run one after another, inside the first `shared` loops, which they all have."""

    arrays: tuple[Argument, ...]
    numbers: tuple[str, ...]
    nests: tuple[Loops, ...]
    shared: int = 0
