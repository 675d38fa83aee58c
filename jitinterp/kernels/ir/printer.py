"""Writes the kernel IR in its text form, which `parser` reads back."""

from collections.abc import Iterable, Iterator

from .expressions import Call, Cast, Choice, Const, Expr, ForeignCall, Load, Name, Primitive, Symbol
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
    Return,
    Store,
    While,
)
from .types import BOOLEAN, FLOAT64, INT64, Pointer, Vector

# How tightly each form binds, as in Python.
_CHOICE, _NOT, _COMPARISON, _UNARY, _ATOM = 1, 2, 3, 10, 11
OPERATORS = {
    "less": ("<", _COMPARISON),
    "less_equal": ("<=", _COMPARISON),
    "greater": (">", _COMPARISON),
    "greater_equal": (">=", _COMPARISON),
    "equal": ("==", _COMPARISON),
    "not_equal": ("!=", _COMPARISON),
    "or": ("|", 4),
    "xor": ("^", 5),
    "and": ("&", 6),
    "left_shift": ("<<", 7),
    "right_shift": (">>", 7),
    "add": ("+", 8),
    "subtract": ("-", 8),
    "multiply": ("*", 9),
    "divide": ("/", 9),
    "floor_divide": ("//", 9),
    "remainder": ("%", 9),
}
_WIDTH = 100


def text_of(*functions: Function) -> str:
    return "\n\n".join("\n".join(_function(function)) + "\n" for function in functions)


def _function(function: Function) -> Iterator[str]:
    if function.is_inlined:
        yield "@inlined"
    parameters = [f"{name.name}: {name.type}" for name in function.parameters]
    start, end = f"def {function.name}(", f") -> {function.result}:"
    if len(line := start + ", ".join(parameters) + end) <= _WIDTH:
        yield line
    else:
        yield from (start, *(f"    {parameter}," for parameter in parameters), end)
    yield from _block(function.body, "    ")


def _block(block: Block, indent: str) -> Iterator[str]:
    inner = indent + "    "
    if not block:
        yield f"{indent}pass"
    for statement in block:
        match statement:
            case Assign(target, value):
                yield f"{indent}{target.name} = {_text(value)}"
            case Store(pointer, index, value):
                yield f"{indent}{_text(pointer, _ATOM)}[{_text(index)}] = {_text(value)}"
            case For():
                yield f"{indent}for {statement.index.name} in {_range(statement)}:"
                yield from _block(statement.body, inner)
            case If(condition, then, otherwise, is_rare):
                test = f"rarely({_text(condition)})" if is_rare else _text(condition)
                yield f"{indent}if {test}:"
                yield from _block(then, inner)
                if otherwise:
                    yield f"{indent}else:"
                    yield from _block(otherwise, inner)
            case While(condition, body):
                yield f"{indent}while {_text(condition)}:"
                yield from _block(body, inner)
            case Allocate(Name(Pointer(element, region), name), count):
                named = f', "{region}"' if region else ""
                yield f"{indent}{name} = local({element}, {count}{named})"
            case Do(value):
                yield indent + _text(value)
            case Return(result):
                yield f"{indent}return" + ("" if result is None else f" {_text(result)}")
            case Break():
                yield f"{indent}break"
            case Continue():
                yield f"{indent}continue"


def _range(loop: For) -> str:
    words = [_text(loop.start), _text(loop.stop)]
    if loop.step != 1:
        words.append(str(loop.step))
    elif words[0] == "0":
        del words[0]
    if loop.interleave:
        words.append(f"interleave={loop.interleave}")
    if loop.is_compact:
        words.append("compact=True")
    if loop.is_masked:
        words.append("masked=True")
    return f"{loop.kind.value}({', '.join(words)})"


def _text(expr: Expr, at_least: int = 0) -> str:
    """The expression, in brackets if it binds less tightly than `at_least`."""
    if isinstance(expr, Name):
        return expr.name
    text, binding = _form(expr)
    return f"({text})" if binding < at_least else text


def _listed(operands: Iterable[Expr]) -> str:
    return ", ".join([_text(operand) for operand in operands])


def _form(expr: Expr) -> tuple[str, int]:
    match expr:
        case Primitive(_, name, operands):
            if name in OPERATORS:
                sign, binding = OPERATORS[name]
                left = _text(operands[0], binding + (binding == _COMPARISON))
                return f"{left} {sign} {_text(operands[1], binding + 1)}", binding
            if name == "invert" and expr.type is BOOLEAN:
                return f"not {_text(operands[0], _NOT)}", _NOT
            if name in ("negative", "invert"):
                return "-~"[name == "invert"] + _text(operands[0], _ATOM), _UNARY
            return f"{name}({_listed(operands)})", _ATOM
        case Const(kind, value):
            if kind in (INT64, FLOAT64, BOOLEAN):
                return repr(value), _UNARY
            return f"{kind}({value!r})", _ATOM
        case Load(Vector(_, lanes), pointer, index, step):
            return f"load({_listed((pointer, index))}, {step}, {lanes})", _ATOM
        case Load(_, pointer, index):
            return f"{_text(pointer, _ATOM)}[{_text(index)}]", _ATOM
        case Cast(kind, operand):
            return f"{kind}({_text(operand)})", _ATOM
        case Choice(_, condition, then, otherwise):
            return (
                f"{_text(then, _NOT)} if {_text(condition, _NOT)} else {_text(otherwise)}",
                _CHOICE,
            )
        case Call(_, function, operands):
            return f"{function}({_listed(operands)})", _ATOM
        case ForeignCall(kind, address, operands):
            return f"c_call({kind}, {_listed((address, *operands))})", _ATOM
        case Symbol(_, name):
            return f'symbol("{name}")', _ATOM
    raise TypeError(f"{expr!r} is no expression")
