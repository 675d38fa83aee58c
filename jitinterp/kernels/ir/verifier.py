"""Checks what building an expression cannot: the rules that span a function.

A name has one type, and is assigned on every path before it is read. So a renderer may treat a
variable that is assigned once as a plain value. Every path ends in a `return`. A parallel loop
carries no variable from pass to pass, and only a serial loop may be left early.
"""

from collections.abc import Mapping, Sequence

from .expressions import Call, Const, Expr, Name, Prototype, operands_of
from .statements import (
    Allocate,
    Assign,
    Block,
    Break,
    Continue,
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
from .types import BOOLEAN, INT64, VOID, KernelError, Pointer, Type, Vector

Assigned = frozenset[str] | None  # None stands for a place that no path reaches


def verify(*functions: Function) -> None:
    """Raise KernelError unless these functions are a well-formed module."""
    prototypes = {function.name: function.prototype for function in functions}
    if len(prototypes) < len(functions):
        raise KernelError("two functions have one name")
    for function in functions:
        try:
            _Verifier(function, prototypes).check()
        except KernelError as error:
            raise KernelError(f"in `{function.name}`: {error}") from None


def _meet(paths: Sequence[Assigned]) -> Assigned:
    reached = [path for path in paths if path is not None]
    return frozenset.intersection(*reached) if reached else None


class _Verifier:
    def __init__(self, function: Function, prototypes: Mapping[str, Prototype]) -> None:
        self.function, self.prototypes = function, prototypes
        self.types = {name.name: name.type for name in function.parameters}
        self.loops: list[For | While] = []
        self.breaks: list[list[Assigned]] = []  # for each open loop, what is assigned at its breaks
        self.frozen: dict[str, str] = {}  # names that may not be assigned here, and why

    def check(self) -> None:
        if len(self.types) < len(self.function.parameters):
            raise KernelError("two parameters have one name")
        end = self.block(self.function.body, frozenset(self.types))
        if end is not None and self.function.result is not VOID:
            raise KernelError("a path ends without a return")

    def block(self, block: Block, assigned: Assigned) -> Assigned:
        for statement in block:
            if assigned is None:
                raise KernelError("a statement cannot be reached")
            assigned = self.statement(statement, assigned)
        return assigned

    def statement(self, statement: Statement, assigned: frozenset[str]) -> Assigned:
        match statement:
            case Assign(target, value):
                self.read(value, assigned, target.type)
                return self.define(target, assigned)
            case Allocate(target):
                return self.define(target, assigned)
            case Store(pointer, index, value):
                stored = value.type.element if isinstance(value.type, Vector) else value.type
                if not isinstance(pointer.type, Pointer) or pointer.type.element != stored:
                    raise KernelError(f"{value.type} is stored through {pointer.type}")
                for operand, kind in ((pointer, None), (index, INT64), (value, None)):
                    self.read(operand, assigned, kind)
            case Do(value):
                self.read(value, assigned)
            case If(condition, then, otherwise):
                self.read(condition, assigned, BOOLEAN)
                return _meet([self.block(then, assigned), self.block(otherwise, assigned)])
            case For():
                self.counted_loop(statement, assigned)
            case While(condition):
                self.read(condition, assigned, BOOLEAN)
                breaks = self.body(statement, assigned)
                is_endless = isinstance(condition, Const) and condition.value
                return _meet(breaks) if is_endless else assigned
            case Break() | Continue():
                if not self.loops:
                    raise KernelError("`break` or `continue` is outside a loop")
                if isinstance(statement, Break):
                    self.leave(self.loops[-1:])
                    self.breaks[-1].append(assigned)
                return None
            case Return(result):
                self.leave(self.loops)
                if result is not None:
                    self.read(result, assigned, self.function.result)
                elif self.function.result is not VOID:
                    raise KernelError(f"`return` needs a value of type {self.function.result}")
                return None
        return assigned

    def counted_loop(self, loop: For, assigned: frozenset[str]) -> None:
        self.read(loop.start, assigned, INT64)
        self.read(loop.stop, assigned, INT64)
        if loop.step == 0:
            raise KernelError("a loop's step is 0")
        if loop.index.name in assigned:
            raise KernelError(f"the index `{loop.index.name}` hides another name")
        outer, inside = self.frozen, self.define(loop.index, assigned)
        if loop.kind is LoopKind.PARALLEL:
            self.frozen = dict.fromkeys(assigned, "is carried by a parallel loop") | self.frozen
        self.frozen = self.frozen | {loop.index.name: "is the index of a loop"}
        self.body(loop, inside)
        self.frozen = outer

    def body(self, loop: For | While, assigned: frozenset[str]) -> list[Assigned]:
        self.loops.append(loop)
        self.breaks.append([])
        self.block(loop.body, assigned)
        self.loops.pop()
        return self.breaks.pop()

    def leave(self, loops: Sequence[For | While]) -> None:
        for loop in loops:
            if isinstance(loop, For) and loop.kind is not LoopKind.SERIAL:
                raise KernelError(f"a {loop.kind.value} loop is left early")

    def define(self, name: Name, assigned: frozenset[str]) -> frozenset[str]:
        if name.name in self.frozen:
            raise KernelError(f"`{name.name}` is assigned, and {self.frozen[name.name]}")
        if name.type is VOID:
            raise KernelError(f"`{name.name}` is assigned what has no value")
        if (known := self.types.setdefault(name.name, name.type)) != name.type:
            raise KernelError(f"`{name.name}` is both {known} and {name.type}")
        return assigned | {name.name}

    def read(self, expr: Expr, assigned: frozenset[str], expected: Type | None = None) -> None:
        if expected is not None and expr.type != expected:
            raise KernelError(f"expected {expected}, not {expr.type}")
        if isinstance(expr, Name):
            if expr.name not in assigned:
                raise KernelError(f"`{expr.name}` may be read before it is assigned")
            if self.types[expr.name] != expr.type:
                raise KernelError(f"`{expr.name}` is both {self.types[expr.name]} and {expr.type}")
        elif isinstance(expr, Call):
            called = Prototype(expr.function, tuple(x.type for x in expr.operands), expr.type)
            if self.prototypes.get(expr.function) != called:
                raise KernelError(f"the call of `{expr.function}` fits no function")
        for operand in operands_of(expr):
            self.read(operand, assigned)
