"""Renders kernel IR as Python source, which numba-cuda compiles and numba's simulator runs.

numba widens integers, and NumPy does not, so each result is cast to its type. Float arithmetic
calls libdevice's functions with an explicit rounding, which neither NVVM nor the assembler
contracts to an FMA.
"""

from collections.abc import Callable, Mapping
from math import inf, log, nan, sqrt
from typing import Any, NamedTuple

import numpy as np

from ..ir import (
    BOOLEAN,
    FLOAT32,
    FLOAT64,
    Allocate,
    Assign,
    Cast,
    Choice,
    Const,
    Expr,
    ForeignCall,
    Function,
    If,
    KernelError,
    Load,
    Name,
    Pointer,
    Primitive,
    Scalar,
    Statement,
    Store,
    Symbol,
    Type,
    Vector,
    While,
    apply,
    cast,
    choice,
    select,
)
from ..ir.expressions import c_call, symbol
from ..ir.primitives import COMPARISONS
from ..ir.printer import OPERATORS
from ..ir.types import SCALARS


class Source(NamedTuple):
    text: str
    argument_types: tuple[str, ...]

    def define(self, names: Mapping[str, object]) -> Callable[..., None]:
        """The Python function. `names` has `cuda`, `libdevice`, and the functions on pointers."""
        scope: dict[str, Any] = {name: getattr(np, name) for name in SCALARS if name != "boolean"}
        scope |= {"__name__": __name__, "inf": inf, "nan": nan, **names}
        exec(compile(self.text, "<CUDA kernel>", "exec"), scope)
        kernel: Callable[..., None] = scope["kernel"]
        return kernel


_ROUNDED = {"add": "add", "multiply": "mul", "divide": "div", "sqrt": "sqrt"}
_IN_LIBDEVICE = {"power": "pow", "ndtr": "normcdf", "multiply_add": "fma"}

# `T` is the type of the result. numba assumes that signed arithmetic does not overflow.
_TEMPLATES = {
    **{name: f"{{T}}({{0}} {sign} {{1}})" for name, (sign, _) in OPERATORS.items()},
    **{name: f"({{0}} {OPERATORS[name][0]} {{1}})" for name in COMPARISONS},
    **{
        f"wrapping_{name}": f"{{T}}(uint64({{0}}) {OPERATORS[name][0]} uint64({{1}}))"
        for name in ("add", "subtract", "multiply")
    },
    "negative": "(-{0})",
    "invert": "{T}(~{0})",
    "select": "({1} if {0} else {2})",
    "min": "({0} if {0} < {1} else {1})",
    "max": "({0} if {0} > {1} else {1})",
    "floor_divide": "({T}({0} // {1}) if {1} else {T}(0))",
    "remainder": "({T}({0} % {1}) if {1} else {T}(0))",
    "left_shift": "({T}(uint64({0}) << uint64({1})) if uint64({1}) < uint64(64) else {T}(0))",
    "right_shift": "({T}(uint64({0}) >> uint64({1})) if uint64({1}) < uint64(64) else {T}(0))",
}
_SIGNED = {
    "floor_divide": "({T}(uint64(0) - uint64({0})) if {1} == -1 else "
    + _TEMPLATES["floor_divide"][1:],
    "remainder": "({T}(0) if {1} == -1 else " + _TEMPLATES["remainder"][1:],
    "right_shift": "{T}(int64({0}) >> (int64({1}) if uint64({1}) < uint64(64) else 63))",
}
_ON_BOOLEANS = {
    **{name: f"(uint8({{0}}) {OPERATORS[name][0]} uint8({{1}}))" for name in COMPARISONS},
    **{name: f"({{0}} {OPERATORS[name][0]} {{1}})" for name in ("and", "or", "xor")},
    "invert": "(not {0})",
}


def _log_of_sum(x: Expr, y: Expr, power: str, scale: float) -> Expr:
    rest = select(x.equals(y), log(2) * scale, apply("log1p", apply(power, -abs(x - y))) * scale)
    return select(x > y, x, y) + rest


def _log_ndtr(x: Expr) -> Expr:
    left = apply("log", apply("erfcx", x * -sqrt(0.5)) / 2) - x * (x / 2)
    return choice(x < -1, left, apply("log1p", -apply("ndtr", -x)))


def _in_double(function: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda *xs: cast(function(*(cast(x, FLOAT64) for x in xs)), xs[0].type)


def _times(name: str) -> Callable[..., Expr]:
    return _in_double(lambda x, y: select(x.equals(0) & y.equals(y), 0, x * apply(name, y)))


# The primitives on floats that libdevice lacks, in terms of others.
_DERIVED: dict[str, Callable[..., Expr]] = {
    "subtract": lambda x, y: x + -y,
    "maximum": lambda x, y: select((x > y) | x.differs(x) | x.equals(y) & (1 / x > 0), x, y),
    "minimum": lambda x, y: select((x < y) | x.differs(x) | x.equals(y) & (1 / x < 0), x, y),
    "expit": lambda x: 1 / (1 + apply("exp", -x)),
    "logaddexp": lambda x, y: _log_of_sum(x, y, "exp", 1),
    "logaddexp2": lambda x, y: _log_of_sum(x, y, "exp2", 1 / log(2)),
    "gammaln": lambda x: select(x.equals(-inf), x, c_call(x.type, symbol("lgamma"), x)),
    "log_ndtr": _in_double(_log_ndtr),
    "xlogy": _times("log"),
    "xlog1py": _times("log1p"),
}


def _stored_as(kind: Scalar) -> str:
    """The name of the type that holds such an element in memory."""
    return "uint8" if kind is BOOLEAN else kind.name


def render(function: Function) -> Source:
    """The grid gives the first two parameters. A launch passes the others, pointers as int64."""
    thread, threads, *passed = function.parameters
    text = _Writer(f"def kernel({', '.join(name.name for name in passed)}):")
    text.line(f"{thread.name} = {thread.type}(cuda.grid(1))")
    text.line(f"{threads.name} = {threads.type}(cuda.gridsize(1))")
    for name in passed:
        if isinstance(name.type, Pointer):
            text.line(f"{name.name}_ = pointer({name.name}, {_stored_as(name.type.element)}(0))")
    text.block(function.body, 0)
    types = [name.type.name if isinstance(name.type, Scalar) else "int64" for name in passed]
    return Source("\n".join(text.lines) + "\n", tuple(types))


class _Writer:
    """A local array becomes one variable for each element, so its indices must be constants."""

    def __init__(self, header: str) -> None:
        self.lines, self.depth = [header], 1
        self.locals: set[str] = set()

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def block(self, statements: list[Statement], indent: int = 1) -> None:
        self.depth += indent
        for statement in statements:
            self.statement(statement)
        self.depth -= indent

    def statement(self, statement: Statement) -> None:
        match statement:
            case Assign(target, value):
                self.line(f"{target.name} = {self.expr(value)}")
            case Allocate(target):
                self.locals.add(target.name)
            case Store(Name(_, name), Const(_, at), value) if name in self.locals:
                self.line(f"{_variables(name, at, value.type)} = {self.expr(value)}")
            case Store(Name(_, name), index, value) if isinstance(value.type, Vector):
                self.line(f"store_vector({name}_, {self.expr(index)}, ({self.expr(value)}))")
            case Store(Name(Pointer(element), name), index, value):
                self.line(
                    f"{name}_[{self.expr(index)}] = {_stored_as(element)}({self.expr(value)})"
                )
            case If(condition, then, otherwise):
                self.line(f"if {self.expr(condition)}:")
                self.block(then)
                if otherwise:
                    self.line("else:")
                    self.block(otherwise)
            case While(Primitive(_, "less", (Name() | Const(), Name() | Const())) as test, body):
                self.line(f"while {self.expr(test)}:")
                self.block(body)
            case _:
                raise KernelError(f"a CUDA kernel cannot hold this {type(statement).__name__}")

    def expr(self, expr: Expr) -> str:
        match expr:
            case Name(_, name):
                return name
            case Const(kind, value):
                return repr(value) if kind is BOOLEAN else f"{kind}({value!r})"
            case Load(kind, Name(_, name), Const(_, at)) if name in self.locals:
                return _variables(name, at, kind)
            case Load(Vector(_, lanes), Name(_, name), index, 1):
                return f"load{lanes}({name}_, {self.expr(index)})"
            case Load(Scalar() as kind, Name(_, name), index):
                element = f"{name}_[{self.expr(index)}]"
                return f"({element} != 0)" if kind is BOOLEAN else element
            case Cast(kind, operand) if kind is BOOLEAN:
                return self.expr(operand.differs(0))
            case Cast(Scalar() as kind, operand):
                return f"{kind}({self.expr(operand)})"
            case Choice(kind, condition, then, otherwise):
                result = Name(kind, f"e{len(self.lines)}")
                self.statement(If(condition, [Assign(result, then)], [Assign(result, otherwise)]))
                return result.name
            case ForeignCall(kind, Symbol(_, name), operands):
                return self.call(name + "f" * (kind is FLOAT32), operands)
            case Primitive(kind, name, operands):
                return self.primitive(kind, name, operands)
        raise KernelError(f"a CUDA kernel cannot hold this {type(expr).__name__}")

    def named(self, expr: Expr) -> Expr:
        if isinstance(expr, Name | Const):
            return expr
        text = self.expr(expr)
        name = Name(expr.type, f"n{len(self.lines)}")
        self.line(f"{name.name} = {text}")
        return name

    def call(self, function: str, operands: tuple[Expr, ...]) -> str:
        return f"libdevice.{function}({', '.join(map(self.expr, operands))})"

    def primitive(self, result: Type, name: str, operands: tuple[Expr, ...]) -> str:
        kind = operands[-1].type
        assert isinstance(kind, Scalar)
        if kind.kind == "f" and name in _DERIVED:
            return self.expr(_DERIVED[name](*map(self.named, operands)))
        if kind.kind == "f" and name in _ROUNDED:
            return self.call(f"{'f' if kind is FLOAT32 else 'd'}{_ROUNDED[name]}_rn", operands)
        if name not in _TEMPLATES:
            function = _IN_LIBDEVICE.get(name, name.removeprefix("libm_").replace("arc", "a"))
            return self.call(function + "f" * (kind is FLOAT32), operands)
        special = {"i": _SIGNED, "b": _ON_BOOLEANS}.get(kind.kind, {})
        template = special.get(name, _TEMPLATES[name])
        once = [
            self.named(x) if template.count(f"{{{k}}}") > 1 else x for k, x in enumerate(operands)
        ]
        return template.format(*map(self.expr, once), T=result)


def _variables(array: str, first: float, kind: Type) -> str:
    count = kind.lanes if isinstance(kind, Vector) else 1
    return ", ".join(f"{array}_{first + k}" for k in range(count))
