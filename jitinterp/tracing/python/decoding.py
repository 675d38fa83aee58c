"""Decodes CPython's bytecode into one small instruction set, which is the same in each version."""

import dis
import operator
import sys
from collections.abc import Iterator
from functools import lru_cache
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import CodeType
from typing import Any, NamedTuple

from ..stops import NeedsPlainRun, Unsupported

VERSION = sys.version_info[:2]
VERSIONS = ((3, 11), (3, 12), (3, 13), (3, 14), (3, 15))

SUM_IS_COMPENSATED = VERSION >= (3, 12)
SUM_COMPENSATES_ALL_NUMBERS = VERSION >= (3, 14)  # ints among floats, and complex numbers
# A real operand gets no imaginary zero, and a result of two NaNs may be made an infinity or a zero.
COMPLEX_FOLLOWS_C = VERSION >= (3, 14)
PARTIAL_BINDS = VERSION >= (3, 14)  # as a function does, in a class
UNPACKING_TELLS_LENGTH = VERSION >= (3, 14)  # in its error, for too long a list, tuple or dict

# The places on the stack of a running iterator, and of a `with` block's `__exit__`. In each case
# the first is the object, and the tracer leaves a null in the second.
ITERATOR_SLOTS = 2 if VERSION >= (3, 15) else 1
_EXIT_SLOTS = 2 if VERSION >= (3, 14) else 1

_BINARY = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip
_COMPARISONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}
_OPERATORS = {symbol: getattr(operator, f"__{name}__") for symbol, name in _BINARY.items()}
_OPERATORS |= {f"{symbol}=": getattr(operator, f"i{name}") for symbol, name in _BINARY.items()}
_OPERATORS |= {symbol: getattr(operator, name) for symbol, name in _COMPARISONS.items()}
_OPERATORS["[]"] = operator.getitem
_CONVERSIONS = (None, str, repr, ascii)
_FUNCTION_PARTS = {
    16: "annotate", 8: "closure", 4: "annotations", 2: "keyword_defaults", 1: "defaults",
}  # fmt: skip
# CPython compares a callee with `all` or `any`, to choose between a loop in line and a call. With a
# stand-in for those two the tracer takes the call, which it can roll.
_COMMON_CONSTANTS = (AssertionError, NotImplementedError, tuple, object(), object(), list, set)
_COMMON_LITERALS = (None, "", True, False, -1)

Step = tuple[str, Any]

# Instructions that translate the same way whatever their argument.
_FIXED: dict[str, list[Step]] = {
    **{name: [] for name in ("NOP", "RESUME", "PRECALL", "EXTENDED_ARG", "COPY_FREE_VARS")},
    "NOT_TAKEN": [],
    "RETURN_GENERATOR": [("constant", None)],
    "POP_TOP": [("pop", None)],
    "END_FOR": [("pop", None)] * (2 if VERSION == (3, 12) else 1),
    "POP_ITER": [("pop", None)] * ITERATOR_SLOTS,
    "PUSH_NULL": [("null", None)],
    "RETURN_VALUE": [("return", None)],
    "YIELD_VALUE": [("yield", None)],
    "UNARY_NEGATIVE": [("unary", operator.neg)],
    "UNARY_POSITIVE": [("unary", operator.pos)],
    "INTRINSIC_UNARY_POSITIVE": [("unary", operator.pos)],
    "UNARY_INVERT": [("unary", operator.invert)],
    "UNARY_NOT": [("unary", operator.not_)],
    "TO_BOOL": [("unary", bool)],
    "GET_ITER": [("unary", iter)] + [("null", None)] * (ITERATOR_SLOTS - 1),
    "LIST_TO_TUPLE": [("unary", tuple)],
    "INTRINSIC_LIST_TO_TUPLE": [("unary", tuple)],
    "INTRINSIC_STOPITERATION_ERROR": [],
    "BINARY_SUBSCR": [("binary", operator.getitem)],
    "BINARY_SLICE": [("slice", 2), ("binary", operator.getitem)],
    "STORE_SUBSCR": [("set_item", None)],
    "STORE_SLICE": [("slice", 2), ("set_item", None)],
    "DELETE_SUBSCR": [("binary", operator.delitem), ("pop", None)],
    "LOAD_ASSERTION_ERROR": [("constant", AssertionError)],
    "FORMAT_SIMPLE": [("unary", format)],
    "FORMAT_WITH_SPEC": [("binary", format)],
    "BEFORE_WITH": [
        *(("copy", 1), ("special", "__enter__"), ("swap", 2), ("special", "__exit__")),
        *(("swap", 2), ("null", None), ("call", 0)),
    ],
    "WITH_EXCEPT_START": [("exit_with_error", 3 + _EXIT_SLOTS)],
    "PUSH_EXC_INFO": [("begin_handler", None)],
    "POP_EXCEPT": [("end_handler", None)],
    "CHECK_EXC_MATCH": [("match_error", None)],
    "GET_YIELD_FROM_ITER": [("unary", iter)],
    "END_SEND": [("swap", 1 + ITERATOR_SLOTS)] + [("pop", None)] * ITERATOR_SLOTS,
    "GET_LEN": [("copy", 1), ("unary", len)],
    "MATCH_SEQUENCE": [("match_kind", 1 << 5)],
    "MATCH_MAPPING": [("match_kind", 1 << 6)],
    "MATCH_KEYS": [("match_keys", None)],
    "RERAISE": [("raise", 1)],
}

# Instructions that keep their numeric argument.
_NUMBERED = {
    "COPY": "copy", "SWAP": "swap", "LOAD_FAST": "load", "LOAD_FAST_CHECK": "load",
    "LOAD_CLOSURE": "load", "LOAD_FAST_AND_CLEAR": "take", "STORE_FAST": "store",
    "DELETE_FAST": "delete", "MAKE_CELL": "make_cell", "LOAD_DEREF": "load_cell",
    "STORE_DEREF": "store_cell", "IS_OP": "is", "CONTAINS_OP": "contains", "BUILD_SLICE": "slice",
    "BUILD_MAP": "dict", "BUILD_CONST_KEY_MAP": "dict_of_keys", "MAP_ADD": "dict_add",
    "UNPACK_SEQUENCE": "unpack", "CALL": "call", "LOAD_FAST_BORROW": "load",
    "RAISE_VARARGS": "raise", "DICT_MERGE": "merge_keywords", "MATCH_CLASS": "match_class",
    "DICT_UPDATE": "merge",
    "LOAD_SMALL_INT": "constant",
}  # fmt: skip
_NAMED = {"STORE_ATTR": "set_attribute", "STORE_GLOBAL": "set_global", "IMPORT_NAME": "import"}
_NAMED |= {"IMPORT_FROM": "import_from", "LOAD_CONST": "constant"}
_COLLECTIONS = {"BUILD_TUPLE": tuple, "BUILD_LIST": list, "BUILD_SET": set, "BUILD_STRING": "".join}
_ADDERS = {"LIST_APPEND": "append", "LIST_EXTEND": "extend", "SET_ADD": "add"}
_ADDERS |= {"SET_UPDATE": "update"}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("load", "load"), "STORE_FAST_LOAD_FAST": ("store", "load"),
    "STORE_FAST_STORE_FAST": ("store", "store"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("load", "load"),
}  # fmt: skip

# The syntax behind each instruction at which a trace stops. A live frame performs some of these.
REFUSED = {
    name: syntax
    for syntax, names in {
        "`del` of an attribute": "DELETE_ATTR",
        "`del` of a global": "DELETE_GLOBAL",
        "`del` of a closure variable": "DELETE_DEREF",
        "a `class` statement": "LOAD_BUILD_CLASS",
        "`throw` into a `yield from`": "CLEANUP_THROW",
        "`except*`": "CHECK_EG_MATCH PREP_RERAISE_STAR INTRINSIC_PREP_RERAISE_STAR",
        "a template string": "BUILD_INTERPOLATION BUILD_TEMPLATE",
        "a `type` statement": "INTRINSIC_TYPEALIAS",
        "type parameters": """
            INTRINSIC_TYPEVAR INTRINSIC_PARAMSPEC INTRINSIC_TYPEVARTUPLE INTRINSIC_SUBSCRIPT_GENERIC
            INTRINSIC_TYPEVAR_WITH_BOUND INTRINSIC_TYPEVAR_WITH_CONSTRAINTS
            INTRINSIC_SET_FUNCTION_TYPE_PARAMS INTRINSIC_SET_TYPEPARAM_DEFAULT""",
        "the scope of a class or a module": """
            LOAD_NAME STORE_NAME DELETE_NAME LOAD_LOCALS LOAD_CLASSDEREF LOAD_FROM_DICT_OR_DEREF
            LOAD_FROM_DICT_OR_GLOBALS SETUP_ANNOTATIONS IMPORT_STAR INTRINSIC_IMPORT_STAR
            PRINT_EXPR INTRINSIC_PRINT""",
        "`async` or `await`": """
            GET_AITER GET_ANEXT GET_AWAITABLE END_ASYNC_FOR BEFORE_ASYNC_WITH ASYNC_GEN_WRAP
            INTRINSIC_ASYNC_GEN_WRAP""",
    }.items()
    for name in names.split()
}


class Advance(NamedTuple):
    """One step of a `for` or of a `yield from`."""

    end: int  # where to jump when the iterator has no more
    depth: int = ITERATOR_SLOTS  # of the iterator, below any value that is sent to it
    is_popped_there: bool = VERSION >= (3, 12)


class Handler(NamedTuple):
    target: int
    depth: int
    wants_position: bool


class PythonInstruction(NamedTuple):
    name: str
    argument: Any
    line: int
    handler: Handler | None


class Decoded(NamedTuple):
    instructions: list[PythonInstruction]
    positions: dict[int, int]  # from a byte offset, which jumps give, to an instruction
    local_names: tuple[str, ...]
    iterates_at_once: bool  # a generator expression whose call takes `iter` of its argument


@lru_cache(maxsize=1024)
def _decode(code: CodeType, identity: int) -> Decoded:
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    lines = {offset: line for a, b, line in code.co_lines() for offset in range(a, b, 2)}
    instructions: list[PythonInstruction] = []
    positions = {}
    items = list(dis.get_instructions(code))
    start = next((item.offset for item in items if item.opname == "RETURN_GENERATOR"), 0)
    early = [item.offset for item in items if item.opname == "GET_ITER" and item.offset < start]
    for item in items:
        positions[item.offset] = len(instructions)
        covering = (e for e in entries if e.start <= item.offset < e.end)
        handler = next((Handler(e.target, e.depth, e.lasti) for e in covering), None)
        line = lines.get(item.offset) or code.co_firstlineno
        steps = list(translate(item, code))
        if item.offset in early:
            steps.remove(("unary", iter))
        instructions += [PythonInstruction(*step, line, handler) for step in steps]
    cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
    names = code.co_varnames + cells + code.co_freevars
    return Decoded(instructions, positions, names, bool(early))


def decode(code: CodeType, *, closes_generators: bool = False) -> Decoded:
    if VERSION not in VERSIONS:
        this, first, last = (".".join(map(str, v)) for v in (VERSION, VERSIONS[0], VERSIONS[-1]))
        raise NeedsPlainRun(
            f"the bytecode of this Python, {this}, is not known",
            f"Use Python {first} to {last}, or a newer jitinterp",
        )
    if code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR):
        raise Unsupported(f"{code.co_name} is asynchronous", "Jit the function that it calls")
    decoded = _decode(code, id(code))  # equal code objects may differ in their line numbers
    names = (instruction.name for instruction in decoded.instructions)
    if code.co_flags & CO_GENERATOR and not closes_generators and "begin_handler" in names:
        raise Unsupported(f"the generator {code.co_name} has a `try` or a `with`")
    return decoded


def translate(item: dis.Instruction, code: CodeType) -> Iterator[Step]:
    """A callable goes on the stack beside a null. Their order varies, so `call` accepts either."""
    name, number, value = item.opname, item.arg or 0, item.argval
    if name in ("CALL_INTRINSIC_1", "CALL_INTRINSIC_2"):
        name = item.argrepr
    if name in _FIXED:
        yield from _FIXED[name]
    elif name in _NUMBERED:
        yield _NUMBERED[name], number
    elif name in _NAMED:
        yield _NAMED[name], value
    elif name in _COLLECTIONS:
        yield "collect", (_COLLECTIONS[name], number)
    elif name in _ADDERS:
        yield "add_to", (_ADDERS[name], number)
    elif name == "LOAD_GLOBAL":
        yield from [("null", None)] * (number & 1) + [("load_global", value)]
    elif name in ("LOAD_ATTR", "LOAD_METHOD"):
        is_method = name == "LOAD_METHOD" or (VERSION >= (3, 12) and number & 1)
        yield from [("attribute", value)] + [("null", None)] * is_method
    elif name == "LOAD_SUPER_ATTR":
        yield from [("call_super", None), ("attribute", value)] + [("null", None)] * (number & 1)
    elif name == "LOAD_SPECIAL":
        yield from [("special", item.argrepr), ("null", None)]
    elif name in _PAIRS:
        yield from zip(_PAIRS[name], (number >> 4, number & 15), strict=True)
    elif name == "LOAD_COMMON_CONSTANT":
        yield "constant", (*_COMMON_CONSTANTS, *_COMMON_LITERALS)[number]
    elif name == "RETURN_CONST":
        yield from [("constant", value), ("return", None)]
    elif name == "BINARY_OP":
        yield "binary", _OPERATORS[item.argrepr]
    elif name == "COMPARE_OP":
        yield "binary", _OPERATORS[value]
        yield from [("unary", bool)] * (VERSION >= (3, 13) and bool(number & 16))
    elif name == "KW_NAMES":
        yield from [("constant", code.co_consts[number]), ("keywords", None)]
    elif name == "CALL_KW":
        yield from [("keywords", None), ("call", number)]
    elif name == "CALL_FUNCTION_EX":  # with a null for no keywords
        yield from [("null", None)] * (VERSION < (3, 14) and not number & 1)
        yield "call_unpacked", None
    elif name == "UNPACK_EX":
        yield "unpack_starred", (number & 255, number >> 8)
    elif name == "FOR_ITER":
        yield "next", Advance(value)
    elif name == "SEND":
        yield "delegate", Advance(value)
    elif name.startswith(("JUMP", "POP_JUMP")):
        yield from _jump(name, value)
    elif name in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
        yield from [("function", None)] * (name == "MAKE_FUNCTION")
        yield from [
            ("function_part", part) for bit, part in _FUNCTION_PARTS.items() if number & bit
        ]
    elif name in ("FORMAT_VALUE", "CONVERT_VALUE"):
        if convert := _CONVERSIONS[number & 3]:
            swap = [("swap", 2)] * bool(number & 4)
            yield from [*swap, ("unary", convert), *swap]
        if name == "FORMAT_VALUE":
            yield "binary" if number & 4 else "unary", format
    else:
        yield from [("constant", value), ("unknown", name)]


def _jump(name: str, target: int) -> list[Step]:
    if "_IF_" not in name:
        return [("jump", target)]
    if name.endswith("_OR_POP"):
        return [("copy", 1), ("jump_if", ("TRUE" in name, target)), ("pop", None)]
    if name.endswith("NONE"):
        return [("constant", None), ("is", 0), ("jump_if", ("NOT" not in name, target))]
    return [("jump_if", (name.endswith("TRUE"), target))]
