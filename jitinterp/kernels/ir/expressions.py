"""The expressions of the kernel IR. Each has a type, which is checked when it is made.

Python's operators build them, and a Python number takes the type of the operand beside it. Only
`==` and `!=` keep their usual meaning: use `equals` and `differs`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn, TypeAlias

from .primitives import result_type
from .types import BOOLEAN, FLOAT64, INT64, VOID, KernelError, Pointer, Scalar, Type, Vector


def _operator(name: str) -> Callable[[Expr, Operand], Expr]:
    return lambda self, other: apply(name, self, other)


def _reflected(name: str) -> Callable[[Expr, Operand], Expr]:
    return lambda self, other: apply(name, other, self)


@dataclass(eq=False, slots=True)
class Expr:
    type: Type

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__ = _operator("floor_divide")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    equals, differs = _operator("equal"), _operator("not_equal")

    def __neg__(self) -> Expr:
        return apply("negative", self)

    def __abs__(self) -> Expr:
        return apply("fabs", self)

    def __invert__(self) -> Expr:
        return apply("invert", self)

    def __getitem__(self, index: Operand) -> Load:
        return load(self, index)

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no value until the kernel runs")


Operand: TypeAlias = Expr | float


@dataclass(eq=False, slots=True)
class Const(Expr):
    value: float


@dataclass(eq=False, slots=True)
class Name(Expr):
    """A parameter, a variable or the index of a loop."""

    name: str


@dataclass(eq=False, slots=True)
class Symbol(Expr):
    """The address, as an int64, of a C function or an object that the loader knows by name."""

    name: str


@dataclass(eq=False, slots=True)
class Primitive(Expr):
    name: str
    operands: tuple[Expr, ...]


@dataclass(eq=False, slots=True)
class Cast(Expr):
    """A conversion as in C: a float must be in the range of the integer type that it goes to.

    A float also spreads over a vector, and an int64 converts to a pointer and back.
    """

    operand: Expr


@dataclass(eq=False, slots=True)
class Load(Expr):
    """One element, or a vector of elements that lie `step` apart."""

    pointer: Expr
    index: Expr
    step: int = 1


@dataclass(eq=False, slots=True)
class Choice(Expr):
    """`then if condition else otherwise`. Only the chosen one is computed."""

    condition: Expr
    then: Expr
    otherwise: Expr


class Prototype(NamedTuple):
    """What a caller knows of a function."""

    name: str
    parameters: tuple[Type, ...]
    result: Type

    def __call__(self, *operands: Operand) -> Call:
        if len(operands) != len(self.parameters):
            raise KernelError(f"`{self.name}` takes {len(self.parameters)} arguments")
        return Call(self.result, self.name, tuple(map(as_expr, operands, self.parameters)))


@dataclass(eq=False, slots=True)
class Call(Expr):
    """A call of another function of the same module."""

    function: str
    operands: tuple[Expr, ...]


@dataclass(eq=False, slots=True)
class ForeignCall(Expr):
    """A call of the C function at an address."""

    address: Expr
    operands: tuple[Expr, ...]


def operands_of(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Primitive() | Call():
            return expr.operands
        case Load():
            return expr.pointer, expr.index
        case Cast():
            return (expr.operand,)
        case Choice():
            return expr.condition, expr.then, expr.otherwise
        case ForeignCall():
            return expr.address, *expr.operands
    return ()


def constant(number: float, kind: Type | None = None) -> Const:
    """With no `kind`, a Python bool, int or float becomes a boolean, an int64 or a float64."""
    if kind is None:
        kind = {bool: BOOLEAN, float: FLOAT64}.get(type(number), INT64)
    if isinstance(kind, Scalar):
        if kind.kind == "f":
            return Const(kind, float(number))
        if kind is BOOLEAN and number in (0, 1):
            return Const(kind, bool(number))
        low = -(1 << 8 * kind.bytes - 1) if kind.kind == "i" else 0
        if kind.is_integer and isinstance(number, int) and 0 <= number - low < 256**kind.bytes:
            return Const(kind, int(number))
    raise KernelError(f"{number} is no {kind}")


def as_expr(operand: Operand, kind: Type | None = None) -> Expr:
    """The operand as an expression, which must have the type `kind` if that is given."""
    if not isinstance(operand, Expr):
        return constant(operand, kind)
    if kind is not None and operand.type != kind:
        raise KernelError(f"expected {kind}, not {operand.type}")
    return operand


def _typed_alike(operands: tuple[Operand, ...]) -> tuple[Expr, ...]:
    """Python numbers take the type of the last scalar among the operands."""
    kind = None
    for operand in operands:
        if isinstance(operand, Expr) and isinstance(operand.type, Scalar):
            kind = operand.type
    return tuple([x if isinstance(x, Expr) else constant(x, kind) for x in operands])


def apply(name: str, *operands: Operand) -> Expr:
    if name == "select" and operands:
        typed = (as_expr(operands[0]), *_typed_alike(operands[1:]))
    else:
        typed = _typed_alike(operands)
    return Primitive(result_type(name, [operand.type for operand in typed]), name, typed)


def select(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    return apply("select", condition, then, otherwise)


def choice(condition: Operand, then: Operand, otherwise: Operand) -> Choice:
    first, second = _typed_alike((then, otherwise))
    return Choice(first.type, as_expr(condition, BOOLEAN), first, as_expr(second, first.type))


def cast(operand: Operand, kind: Type) -> Expr:
    if not isinstance(operand, Expr):
        if isinstance(kind, Scalar):
            return constant(operand, kind)
        operand = constant(operand, kind.element if isinstance(kind, Vector) else INT64)
    before = operand.type
    if before == kind:
        return operand
    if isinstance(kind, Vector):
        is_possible = before is kind.element
    elif isinstance(kind, Pointer) or isinstance(before, Pointer):
        is_possible = INT64 in (before, kind)
    else:
        is_possible = isinstance(before, Scalar) and VOID not in (before, kind)
    if not is_possible:
        raise KernelError(f"{before} does not convert to {kind}")
    return Cast(kind, operand)


def element_of(pointer: Expr) -> Scalar:
    if not isinstance(pointer.type, Pointer):
        raise KernelError(f"expected a pointer, not {pointer.type}")
    return pointer.type.element


def load(pointer: Expr, index: Operand, step: int = 1, lanes: int | None = None) -> Load:
    element = element_of(pointer)
    if lanes is not None and (element.kind != "f" or lanes < 1):
        raise KernelError(f"there is no vector of {lanes} {element}s")
    kind = element if lanes is None else Vector(element, lanes)
    return Load(kind, pointer, as_expr(index, INT64), step)


def c_call(result: Type, address: Operand, *operands: Operand) -> ForeignCall:
    return ForeignCall(result, as_expr(address, INT64), tuple(map(as_expr, operands)))


def symbol(name: str) -> Symbol:
    return Symbol(INT64, name)
