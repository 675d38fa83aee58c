"""The statements and functions of the kernel IR. Control flow is structured, as in Python."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

from .expressions import Expr, Name, Prototype
from .types import Type


class LoopKind(Enum):
    """What one pass of a loop may take from the passes before it. The value is its text form."""

    SERIAL = "range"  # anything
    PARALLEL = "parallel"  # nothing, so the passes may run in any order or at once
    REDUCING = "reducing"  # only running totals


@dataclass(eq=False, slots=True)
class Assign:
    """A variable may be assigned many times, and keeps one type."""

    target: Name
    value: Expr


@dataclass(eq=False, slots=True)
class Allocate:
    """Room for `count` elements, which are undefined each time that this statement has run."""

    target: Name
    count: int


@dataclass(eq=False, slots=True)
class Store:
    """A vector is stored to adjacent elements."""

    pointer: Expr
    index: Expr
    value: Expr


@dataclass(eq=False, slots=True)
class Do:
    """Computes an expression for its effect."""

    value: Expr


@dataclass(eq=False, slots=True)
class If:
    condition: Expr
    then: "Block"
    otherwise: "Block"
    is_rare: bool = False  # the condition hardly ever holds


@dataclass(eq=False, slots=True)
class For:
    """A loop over `range(start, stop, step)`. The index exists only in the body.

    `interleave` asks for that many vectors in each pass, so that their latencies overlap.
    `is_compact` asks for neither vectors nor unrolling, which saves time in compiling a rare path.
    `is_masked` asks for a last vector that is partly used, in place of a scalar remainder.
    """

    index: Name
    start: Expr
    stop: Expr
    step: int
    body: "Block"
    kind: LoopKind = LoopKind.SERIAL
    interleave: int = 0
    is_compact: bool = False
    is_masked: bool = False


@dataclass(eq=False, slots=True)
class While:
    condition: Expr
    body: "Block"


class Break:
    pass


class Continue:
    pass


@dataclass(eq=False, slots=True)
class Return:
    value: Expr | None


Statement: TypeAlias = Assign | Allocate | Store | Do | If | For | While | Break | Continue | Return
Block: TypeAlias = list[Statement]


@dataclass(eq=False)
class Function:
    name: str
    parameters: list[Name]
    result: Type
    body: Block
    is_inlined: bool = False  # into every caller

    @property
    def prototype(self) -> Prototype:
        return Prototype(self.name, tuple(name.type for name in self.parameters), self.result)


def walk(block: Block) -> Iterator[Statement]:
    """Every statement, however deeply nested, in the order of the text."""
    for statement in block:
        yield statement
        if isinstance(statement, If):
            yield from walk(statement.then)
            yield from walk(statement.otherwise)
        elif isinstance(statement, For | While):
            yield from walk(statement.body)
