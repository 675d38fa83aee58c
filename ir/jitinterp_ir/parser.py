"""Reads the text form of a graph. docs/graphs.md gives the grammar."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .builder import frozen
from .dims import Dim, symbol, terms, total
from .errors import GraphError, ParseError
from .graph import Graph
from .nodes import Location, Node, Opaque, Stage, Value
from .types import DTYPES, Array, DType, TensorType
from .verifier import TypeRules, verify

T = TypeVar("T")
Resolver = Callable[[tuple[Any, ...]], Opaque]  # makes an attribute from its spelling

MAX_NESTING = 64
MAX_TERMS = 64
MAX_DIVISIONS = 64
MAX_FACTORS = 256
MAX_PRODUCT_TEXT = 1 << 17  # characters; a product is copied at each further factor
_KEYWORDS = {"None": None, "True": True, "False": False}
_TOKEN = re.compile(
    r"""(?P<skip>[\s\ufeff]+|\#[^\r\n]*)
      | (?P<number>0x[0-9a-fA-F]+|(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<word>[A-Za-z_][A-Za-z0-9_]*)
      | (?P<string>"(?:[^"\\\r\n]|\\.)*")
      | (?P<unclosed>"[^\r\n]*)
      | (?P<mark>//|[-+*%@:,=(){}\[\]])
      | (?P<stray>.)""",
    re.VERBOSE,
)


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


def parse(text: str, rules: TypeRules, resolve: Resolver | None = None) -> Graph:
    """The verified graph that `text` describes."""
    parser = _Parser(text, rules, resolve)
    start = parser.peek()
    graph = parser.graph()
    parser.take("end")
    with parser.blame(start):
        verify(graph, rules)
    return graph


class _Parser:
    def __init__(self, text: str, rules: TypeRules, resolve: Resolver | None = None) -> None:
        self.text, self.rules, self.resolve = text, rules, resolve
        matches = (m for m in _TOKEN.finditer(text) if m.lastgroup != "skip")
        self.tokens = [_Token(m.lastgroup or "", m.group(), m.start()) for m in matches]
        self.tokens += [_Token("end", "", len(text))] * 2
        self.position = 0
        self.depth = 0

    # Tokens and errors

    def peek(self, ahead: int = 0) -> _Token:
        return self.tokens[self.position + ahead]

    def accept(self, text: str) -> bool:
        found = self.peek().text == text
        self.position += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(repr(text))

    def take(self, *kinds: str) -> _Token:
        token = self.peek()
        if token.kind not in kinds:
            raise self.unexpected("the end" if kinds == ("end",) else "a " + " or a ".join(kinds))
        self.position += 1
        return token

    def unexpected(self, wanted: str) -> ParseError:
        found = repr(self.peek().text[:30]) if self.peek().text else "the end of the text"
        if self.peek().kind == "stray" and self.peek().text.isalpha():
            found += ": a name that is not ASCII needs double quotes"
        if self.peek().kind == "unclosed":
            found += ": a string needs its closing quote on the same line"
        return self.error(f"expected {wanted}, found {found}", self.peek())

    def error(self, reason: str, token: _Token) -> ParseError:
        lines = re.split(r"\r\n|\r|\n", self.text[: token.offset].lstrip("\ufeff"))
        return ParseError(reason, len(lines), len(lines[-1]) + 1)

    @contextmanager
    def blame(self, token: _Token) -> Iterator[None]:
        """Report a bad number, string or type as a ParseError at `token`."""
        try:
            yield
        except ParseError:
            raise
        except (ValueError, ArithmeticError) as error:
            raise self.error(str(error), token) from None

    def items(self, opener: str, closer: str, item: Callable[[], T]) -> list[T]:
        self.expect(opener)
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(f"brackets are nested more than {MAX_NESTING} deep", self.peek())
        found = []
        while not self.accept(closer):
            found.append(item())
            if self.peek().text != closer and not self.accept(","):
                raise self.unexpected(f"',' or {closer!r}")
        self.depth -= 1
        return found

    def name(self, *kinds: str) -> str:
        token = self.take(*kinds)
        try:
            return str(json.loads(token.text)) if token.kind == "string" else token.text
        except json.JSONDecodeError as error:
            reason = "a string is as in JSON, with \\\\ for a backslash and \\t for a tab"
            raise self.error(reason, token._replace(offset=token.offset + error.pos)) from None

    def integer(self) -> int:
        token = self.take("number")
        if not token.text.isdigit() or len(token.text) > 20:
            raise self.error(f"expected an integer, found {token.text[:30]!r}", token)
        return int(token.text)

    # Graphs

    def graph(self) -> Graph:
        self.expect("graph")
        name = self.name("word", "string")
        self.expect("{")
        scope: dict[str, Value] = {}
        stages = [self.stage(scope)]
        while not self.accept("}"):
            stages.append(self.stage(scope))
        return Graph(name, tuple(stages))

    def stage(self, scope: dict[str, Value]) -> Stage:
        self.expect("stage")
        inputs = self.items("(", ")", lambda: self.definition(scope, scope, named=True))
        self.expect("{")
        nodes = []
        while not self.accept("return"):
            nodes.append(self.node(scope))
        outputs = self.items("(", ")", lambda: self.use(scope))
        self.expect("}")
        return Stage(tuple(inputs), tuple(nodes), tuple(outputs))

    def node(self, scope: dict[str, Value]) -> Node:
        results: dict[str, Value] = {}
        if self.peek().text == "%":
            self.definition(scope, results)
            while self.accept(","):
                self.definition(scope, results)
            self.expect("=")
        elif self.peek().kind != "word":
            raise self.unexpected("a node or 'return'")
        op = self.take("word")
        inputs: list[Value] = []
        attrs: dict[str, Any] = {}

        def operand() -> None:
            if self.peek().text == "%":
                inputs.append(self.use(scope))
                return
            key = self.take("word")
            if key.text in attrs:
                raise self.error(f"the attribute {key.text} is given twice", key)
            self.expect("=")
            attrs[key.text] = self.attribute()

        self.items("(", ")", operand)
        with self.blame(op):
            expected = list(self.rules(op.text, [value.type for value in inputs], attrs))
            if expected != (declared := [value.type for value in results.values()]):
                raise GraphError(f"{op.text} gives {expected}, but is declared as {declared}")
        scope.update(results)
        return Node(op.text, tuple(inputs), tuple(results.values()), attrs, self.location())

    def location(self) -> Location | None:
        if not self.accept("@"):
            return None
        file = self.name("string")
        self.expect(":")
        return Location(file, self.integer())

    def label(self) -> tuple[str, str]:
        """A value's name, and its key in a scope, where %0 and %"0" differ."""
        self.expect("%")
        numbered = self.peek().kind == "number"
        name = self.name("word", "number", "string")
        return name, name if numbered else repr(name)

    def definition(
        self, scope: dict[str, Value], into: dict[str, Value], named: bool = False
    ) -> Value:
        token = self.peek()
        name, key = self.label()
        if key in scope or key in into:
            raise self.error(f"%{name} is defined twice", token)
        self.expect(":")
        into[key] = Value(self.tensor_type(), name if named else None)
        return into[key]

    def use(self, scope: dict[str, Value]) -> Value:
        token = self.peek()
        name, key = self.label()
        if key not in scope:
            raise self.error(f"%{name} is not defined", token)
        return scope[key]

    # Types and attributes

    def dtype(self) -> DType:
        if self.peek().text not in DTYPES:
            raise self.unexpected(f"a dtype ({', '.join(DTYPES)})")
        return DTYPES[self.take("word").text]

    def tensor_type(self) -> TensorType:
        with self.blame(self.peek()):
            return TensorType(self.dtype(), tuple(self.items("[", "]", self.dim)))

    def attribute(self) -> Any:
        token, following = self.peek(), self.peek(1)
        if token.kind == "string":
            return self.name("string")
        if token.text in _KEYWORDS:
            return _KEYWORDS[self.take("word").text]
        if token.text == "graph" and following.kind in ("word", "string"):
            return self.graph()
        if token.text in DTYPES and following.text == "[":
            return self.tensor()
        if token.text == "named" and following.text == "(" and self.resolve:
            with self.blame(self.take("word")):
                return self.resolve(tuple(self.items("(", ")", self.attribute)))
        if token.text == "opaque" and following.text == "(":
            raise self.error("this stands for a Python object, which text cannot hold", token)
        if token.text == "dtype" and following.text == "(":
            self.position += 2
            dtype = self.dtype()
            self.expect(")")
            return dtype
        if token.text == "(":
            items = self.items("(", ")", self.attribute)
            if len(items) != 1 or self.tokens[self.position - 2].text == ",":
                return tuple(items)
            if not hasattr(items[0], "__floordiv__") or isinstance(items[0], np.ndarray):
                raise self.error("a tuple of one item needs a comma", token)
            return self.dim(items[0])  # the brackets only grouped a dimension's first factor
        return self.dim()

    def dim(self, first: Dim | None = None) -> Dim:
        parts = [self.term(first)]
        while self.peek().text in ("+", "-"):
            parts.append(self.term() if self.take("mark").text == "+" else -self.term())
        return total(parts)

    def term(self, first: Dim | None = None) -> Dim:
        """Each operator takes time with the size of the product, so that size is limited."""
        value, steps = self.factor() if first is None else first, 0
        while (token := self.peek()).text in ("*", "//"):
            self.position += 1
            steps += 1
            if steps > MAX_FACTORS:
                raise self.error(f"a product has more than {MAX_FACTORS} factors", token)
            with self.blame(token):
                if token.text == "//":
                    value = value // self.integer()
                elif len(terms(value)) * len(terms(other := self.factor())) > MAX_TERMS**2:
                    raise self.error(f"a dimension has more than {MAX_TERMS} terms", token)
                else:
                    value = value * other
                text = str(value)
            if len(terms(value)) > MAX_TERMS:
                raise self.error(f"a dimension has more than {MAX_TERMS} terms", token)
            if text.count("//") > MAX_DIVISIONS:  # they nest with no brackets in the text
                raise self.error(f"a dimension has more than {MAX_DIVISIONS} divisions", token)
            if len(text) > MAX_PRODUCT_TEXT:
                raise self.error(f"a product is over {MAX_PRODUCT_TEXT:,} characters long", token)
        return value

    def factor(self) -> Dim:
        sign = -1 if self.accept("-") else 1
        token = self.peek()
        if token.kind == "number":
            return sign * self.integer()
        if token.kind == "word":
            with self.blame(token):
                return sign * symbol(self.take("word").text)
        if token.text != "(":
            raise self.unexpected("a number or a dimension")
        grouped = self.items("(", ")", self.dim)
        if len(grouped) != 1:
            raise self.error("expected one dimension in the brackets", token)
        return sign * grouped[0]

    def tensor(self) -> Array:
        start = self.peek()
        kind = self.tensor_type()
        part = np.empty(0, kind.dtype).real.dtype
        elements = np.array(self.items("{", "}", lambda: self.element(part)), dtype=part)
        shape = [dim for dim in kind.shape if isinstance(dim, int)]
        if len(shape) < kind.ndim:
            raise self.error("a constant cannot have a symbolic dimension", start)
        wanted = math.prod(shape) * (kind.dtype.itemsize // part.itemsize)
        if elements.size != wanted:
            raise self.error(f"{kind} needs {wanted} numbers, not {elements.size}", start)
        with self.blame(start):
            return frozen(elements.view(kind.dtype).reshape(shape))

    def element(self, dtype: DType) -> Any:
        start = self.peek()
        sign = self.take("mark").text if start.text in ("+", "-") else ""
        if self.peek().kind not in ("number", "word"):
            raise self.unexpected("a number")
        text = sign + self.take("number", "word").text
        try:
            return _element(text, dtype)
        except ArithmeticError:
            raise self.error(f"{text[:30]} would overflow {dtype}", start) from None
        except ValueError:
            wanted = {"b": "True or False", "f": "a number"}.get(dtype.kind, "an integer")
            raise self.error(f"expected {wanted}, found {text[:30]!r}", start) from None


def _element(text: str, dtype: DType) -> Any:
    if dtype.kind == "b":
        return bool(["False", "True"].index(text))
    if dtype.kind != "f":
        return dtype.type(int(text))
    if text.startswith("0x"):
        return np.array(int(text, 16), f"u{dtype.itemsize}").view(dtype)[()]
    with np.errstate(over="ignore"):
        number = dtype.type(text)
    if math.isinf(number) and text[-1] in "0123456789.":
        raise OverflowError
    return number
