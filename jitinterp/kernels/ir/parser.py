"""Reads the text form of the kernel IR, which is a subset of Python.

It takes a little more than the printer writes, so that code written by hand reads as Python does:
an integer serves as a condition and a boolean as an integer, `and` and `or` give booleans, and
there are `elif`, `+=` and assignments of several names at once. `int` is int64, `bool` is boolean
and `float` is float64.

A name that is not a variable is looked up in a scope of Python objects, and then among the types
and the primitives. A number there is a constant, and a function is called to make an expression.
"""

import ast
import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .builder import Builder
from .expressions import (
    Expr,
    Load,
    Name,
    Operand,
    Prototype,
    apply,
    as_expr,
    c_call,
    cast,
    choice,
    load,
    symbol,
)
from .primitives import SIGNATURES
from .printer import OPERATORS
from .statements import Break, Continue, Function, LoopKind, Return
from .types import (
    BOOLEAN,
    FLOAT64,
    INT64,
    SCALARS,
    VOID,
    KernelError,
    Pointer,
    Scalar,
    Type,
    Vector,
)

_BUILT_IN: dict[str, object] = {
    **{name: partial(apply, name) for name in SIGNATURES},
    **SCALARS,
    "abs": partial(apply, "fabs"),
    **{"int": INT64, "bool": BOOLEAN, "float": FLOAT64, "inf": math.inf, "nan": math.nan},
    **{"Pointer": Pointer, "Vector": Vector, "load": load, "c_call": c_call, "symbol": symbol},
}


def _operator_of(sign: str) -> type[ast.AST]:
    node = ast.parse(f"a {sign} b", mode="eval").body
    assert isinstance(node, ast.Compare | ast.BinOp)
    return type(node.ops[0] if isinstance(node, ast.Compare) else node.op)


_PRIMITIVES = {_operator_of(sign): name for name, (sign, _) in OPERATORS.items()}


def parse(text: str) -> list[Function]:
    """The functions of a module, which may call each other."""
    try:
        nodes = ast.parse(text).body
    except SyntaxError as error:
        raise KernelError(f"line {error.lineno}: {error.msg}") from None
    scope: dict[str, object] = {}
    parsers = []
    for node in nodes:
        if not isinstance(node, ast.FunctionDef):
            raise KernelError(f"line {node.lineno}: a module holds only functions")
        parsers.append(FunctionParser(node, scope))
        scope[node.name] = parsers[-1].prototype
    return [parser.function() for parser in parsers]


class FunctionParser:
    """Reads a function's signature at once, and its body when asked."""

    def __init__(
        self,
        node: ast.FunctionDef,
        scope: Mapping[str, object],
        prototypes: Mapping[object, Prototype] | None = None,
    ) -> None:
        """`prototypes` has the Python functions in `scope` that stand for functions of the IR."""
        self.node, self.line = node, node.lineno
        self.prototypes = {} if prototypes is None else prototypes
        self.variables: dict[str, Name] = {}
        self.scope = ChainMap[str, object](self.variables, scope, _BUILT_IN)  # type: ignore[arg-type]
        self.out = Builder(node.name)
        self._located(self._signature)
        self.prototype: Prototype = self.out.function.prototype

    def function(self) -> Function:
        self._located(lambda: self.block(self.node.body))
        return self.out.function

    def _located(self, read: Callable[[], None]) -> None:
        try:
            read()
        except (KernelError, TypeError, AttributeError) as error:
            raise KernelError(f"line {self.line}: {error}") from None

    def _signature(self) -> None:
        node, function = self.node, self.out.function
        function.result = self.type(node.returns)
        function.is_inlined = "inlined" in map(ast.unparse, node.decorator_list)
        for argument in node.args.args:
            kind = self.type(argument.annotation)
            self.variables[argument.arg] = self.out.parameter(argument.arg, kind)

    def block(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            self.line = node.lineno
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        out = self.out
        match node:
            case ast.Pass() | ast.Expr(ast.Constant(str())):
                pass
            case ast.Expr(value):
                out.do(as_expr(self.operand(value)))
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("local"), [kind, count, *region])):
                element = self.type(kind)
                if not isinstance(element, Scalar):
                    raise KernelError(f"`local` takes a scalar type, not {element}")
                named = "".join(str(self.evaluate(part)) for part in region)
                self.variables[name] = out.allocate(name, element, self.integer(count), named)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                kept = [out.let("_", self.operand(value)) for value in values]
                for target, name_of_value in zip(targets, kept, strict=True):
                    self.assign(target, name_of_value)
            case ast.Assign([target], value):
                self.assign(target, self.operand(value))
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.binary(operator, target, value))
            case ast.If(test, body, orelse):
                is_rare = isinstance(test, ast.Call) and ast.unparse(test.func) == "rarely"
                test = test.args[0] if isinstance(test, ast.Call) and is_rare else test
                with out.when(self.condition(test), is_rare=is_rare):
                    self.block(body)
                with out.otherwise():
                    self.block(orelse)
            case ast.While(test, body, []):
                with out.repeat(self.condition(test)):
                    self.block(body)
            case ast.For(ast.Name(name), ast.Call() as passes, body, []):
                self.loop(name, passes, body)
            case ast.Return(None):
                out.add(Return(None))
            case ast.Return(ast.expr() as value):
                out.give(_widened(self.operand(value), out.function.result))
            case ast.Break():
                out.add(Break())
            case ast.Continue():
                out.add(Continue())
            case _:
                raise KernelError(f"`{ast.unparse(node).splitlines()[0]}` is not kernel IR")

    def loop(self, name: str, passes: ast.Call, body: list[ast.stmt]) -> None:
        kinds, written = {kind.value: kind for kind in LoopKind}, ast.unparse(passes.func)
        options = {keyword.arg: self.integer(keyword.value) for keyword in passes.keywords}
        interleave = options.pop("interleave", 0)
        hints = {name: bool(options.pop(name, False)) for name in ("compact", "masked")}
        if written not in kinds or not 1 <= len(passes.args) <= 3 or options:
            raise KernelError(f"a loop cannot go over `{ast.unparse(passes)}`")
        start, stop = [0, *map(self.operand, passes.args[:2])][-2:]
        step = self.integer(passes.args[2]) if passes.args[2:] else 1
        kind = kinds[written]
        with self.out.loop(name, start, stop, step, kind, interleave, **hints) as index:
            self.variables[name] = index
            self.block(body)

    def assign(self, target: ast.expr, value: Operand) -> None:
        if isinstance(target, ast.Name):
            name = self.variables.setdefault(target.id, Name(as_expr(value).type, target.id))
            self.out.assign(name, _widened(value, name.type))
        elif isinstance(place := self.operand(target), Load):
            self.out.store(place.pointer, place.index, _widened(value, place.type))
        else:
            raise KernelError(f"`{ast.unparse(target)}` cannot be assigned")

    def type(self, node: ast.expr | None) -> Type:
        if node is None:
            raise KernelError("each parameter and the result need a type")
        found = self.evaluate(node)
        if found is not None and not isinstance(found, Type):
            raise KernelError(f"`{ast.unparse(node)}` is not a type")
        return found or VOID

    def integer(self, node: ast.expr) -> int:
        if not isinstance(found := self.evaluate(node), int):
            raise KernelError(f"`{ast.unparse(node)}` is not a constant integer")
        return int(found)

    def operand(self, node: ast.expr) -> Operand:
        if not isinstance(found := self.evaluate(node), Expr | int | float):
            raise KernelError(f"`{ast.unparse(node)}` is not a value")
        return found

    def condition(self, node: ast.expr) -> Expr:
        value = as_expr(self.operand(node))
        return value if value.type is BOOLEAN else value.differs(0)

    def binary(self, operator: ast.AST, left: ast.expr, right: ast.expr) -> Expr:
        if type(operator) not in _PRIMITIVES:
            raise KernelError(f"{type(operator).__name__} is not an operator of the kernel IR")
        a, b = self.operand(left), self.operand(right)
        a, b = _widened(a, as_expr(b).type), _widened(b, as_expr(a).type)
        return apply(_PRIMITIVES[type(operator)], a, b)

    def evaluate(self, node: ast.expr) -> object:
        """An expression of the IR, or a Python object such as a number, a type or a module."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                if name not in self.scope:
                    raise KernelError(f"`{name}` is not defined")
                return self.scope[name]
            case ast.Attribute(owner, attribute):
                return getattr(self.evaluate(owner), attribute)
            case ast.Subscript(owner, index):
                if (generic := self.evaluate(owner)) is Pointer or generic is Vector:
                    items = index.elts if isinstance(index, ast.Tuple) else [index]
                    return generic(*map(self.evaluate, items))  # type: ignore[arg-type]
                if not isinstance(generic, Expr):
                    raise KernelError(f"`{ast.unparse(owner)}` is not a pointer")
                return load(generic, self.operand(index))
            case ast.BinOp(left, operator, right):
                return self.binary(operator, left, right)
            case ast.Compare(left, [comparison], [right]):
                return self.binary(comparison, left, right)
            case ast.UnaryOp(ast.Not(), inner):
                return ~self.condition(inner)
            case ast.UnaryOp(ast.USub(), inner):
                return -self.operand(inner)
            case ast.UnaryOp(ast.Invert(), inner):
                return ~as_expr(self.operand(inner))
            case ast.BoolOp(junction, inners):
                *firsts, rest = map(self.condition, inners)
                for first in reversed(firsts):
                    is_and = isinstance(junction, ast.And)
                    rest = choice(first, rest, False) if is_and else choice(first, True, rest)
                return rest
            case ast.IfExp(test, then, otherwise):
                return choice(self.condition(test), self.operand(then), self.operand(otherwise))
            case ast.Call(function, arguments, []):
                callee = self.evaluate(function)
                if isinstance(callee, Type) and len(arguments) == 1:
                    return cast(self.operand(arguments[0]), callee)
                if callable(callee):
                    make: Any = self.prototypes.get(callee, callee)
                    return make(*map(self.evaluate, arguments))
        raise KernelError(f"`{ast.unparse(node)}` is not kernel IR")


def _widened(value: Operand, wanted: Type) -> Operand:
    """A boolean serves as an int64."""
    is_boolean = isinstance(value, Expr) and value.type is BOOLEAN
    return cast(value, INT64) if is_boolean and wanted is INT64 else value
