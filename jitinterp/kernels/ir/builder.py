"""Builds a function of the kernel IR one statement after another."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count

from .expressions import Expr, Name, Operand, as_expr, element_of
from .statements import (
    Allocate,
    Assign,
    Block,
    Do,
    For,
    Function,
    If,
    LoopKind,
    Return,
    Statement,
    Store,
    While,
)
from .types import BOOLEAN, INT64, VOID, Pointer, Scalar, Type, Vector


class Builder:
    def __init__(self, name: str, result: Type = VOID) -> None:
        self.function = Function(name, [], result, [])
        self.block = self.function.body  # where the next statement goes
        self._numbers = count()

    def parameter(self, name: str, kind: Type) -> Name:
        self.function.parameters.append(Name(kind, name))
        return self.function.parameters[-1]

    def fresh(self, prefix: str, kind: Type) -> Name:
        """A name that is not yet in use."""
        return Name(kind, f"{prefix}{next(self._numbers)}")

    def add(self, statement: Statement) -> None:
        self.block.append(statement)

    def let(self, prefix: str, value: Operand) -> Name:
        """A new variable that starts with this value."""
        value = as_expr(value)
        name = self.fresh(prefix, value.type)
        self.add(Assign(name, value))
        return name

    def assign(self, name: Name, value: Operand) -> None:
        self.add(Assign(name, as_expr(value, name.type)))

    def allocate(self, name: str, element: Scalar, elements: int, region: str = "local") -> Name:
        pointer = Name(Pointer(element, region), name)
        self.add(Allocate(pointer, elements))
        return pointer

    def store(self, pointer: Expr, index: Operand, value: Operand) -> None:
        kind: Type = element_of(pointer)
        if isinstance(value, Expr) and isinstance(value.type, Vector):
            kind = Vector(element_of(pointer), value.type.lanes)
        self.add(Store(pointer, as_expr(index, INT64), as_expr(value, kind)))

    def do(self, value: Expr) -> None:
        self.add(Do(value))

    def give(self, value: Operand) -> None:
        """Return this value."""
        self.add(Return(as_expr(value, self.function.result)))

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        yield
        self.block = outer

    def when(self, condition: Operand, *, is_rare: bool = False) -> AbstractContextManager[None]:
        branch = If(as_expr(condition, BOOLEAN), [], [], is_rare)
        self.add(branch)
        return self.inside(branch.then)

    def otherwise(self) -> AbstractContextManager[None]:
        """The other branch of the `when` that has just ended."""
        branch = self.block[-1]
        assert isinstance(branch, If)
        return self.inside(branch.otherwise)

    def repeat(self, condition: Operand) -> AbstractContextManager[None]:
        loop = While(as_expr(condition, BOOLEAN), [])
        self.add(loop)
        return self.inside(loop.body)

    @contextmanager
    def loop(
        self,
        name: str,
        start: Operand,
        stop: Operand,
        step: int = 1,
        kind: LoopKind = LoopKind.SERIAL,
        interleave: int = 0,
        *,
        compact: bool = False,
        masked: bool = False,
    ) -> Iterator[Name]:
        bounds = as_expr(start, INT64), as_expr(stop, INT64)
        loop = For(Name(INT64, name), *bounds, step, [], kind, interleave, compact, masked)
        self.add(loop)
        with self.inside(loop.body):
            yield loop.index
