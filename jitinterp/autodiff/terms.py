"""What derivative rules are written in: graph values with operators, which append nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from jitinterp_ir import Dim, DType, Graph, Location, Node, Shape, Stage, TensorType, Value
from jitinterp_ir.builder import frozen
from jitinterp_ir.dims import symbol

from ..ops import OPS, Kind, infer_types
from ..ops.views import KeyItem, whole
from ..tracing.recording.recorder import current

# A derivative tests the very values that the function computed, and only to choose among slopes.
TESTS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
TESTS |= {"isinf", "isnan", "isfinite", "sign"}


def new_symbol() -> str:
    """A name for a size that depends on values."""
    return f"_g{next(current().symbol_numbers)}"


class Zeros(Enum):
    """What a zero means in a cotangent, or in the slope that multiplies it. See `zeros.py`."""

    NONE_WIN = auto()  # the result depends on every element, so zero times infinity is NaN
    OWN_WIN = auto()  # the cotangent's zeros may stand for elements that are not used
    BOTH_WIN = auto()  # under the root of a sum of squares, whose slope at the origin is NaN


class Emitter:
    """A growing list of nodes. They may read any value of the graph that they will join."""

    def __init__(self, earlier: Iterable[Node] = ()) -> None:
        self.nodes: list[Node] = []
        self.location: Location | None = None
        self.is_nested = False  # these nodes will be differentiated in their turn
        self.zeros_win = True  # where they are structural. A tangent's zeros never are.
        self.replaced: dict[Node, list[Node]] = {}  # earlier nodes that must now give more outputs
        self.makers = {value: node for node in earlier for value in node.outputs}
        self._constants: dict[tuple[DType, bytes], Value] = {}

    def inner(self, earlier: Iterable[Node] = ()) -> Emitter:
        """Another list of nodes for the same source line, such as a subgraph's."""
        inner = Emitter(earlier)
        inner.follow(self)
        return inner

    def follow(self, outer: Emitter) -> None:
        self.location, self.is_nested = outer.location, outer.is_nested
        self.zeros_win = outer.zeros_win

    def term(self, value: Value) -> Term:
        return Term(self, value)

    def placeholder(self, kind: TensorType) -> Term:
        return Term(self, Value(kind))

    def append(self, *nodes: Node) -> None:
        self.nodes += nodes
        self.makers |= {value: node for node in nodes for value in node.outputs}

    def node(self, op: str, /, *operands: Term, **attrs: Any) -> list[Term]:
        inputs = tuple(x.value for x in operands)
        outputs = tuple(map(Value, infer_types(op, [value.type for value in inputs], attrs)))
        self.append(Node(op, inputs, outputs, attrs, self.location))
        return [Term(self, value, any(x.is_masked for x in operands)) for value in outputs]

    def op(self, op: str, /, *operands: Term | float, **attrs: Any) -> Term:
        """A number takes the dtype of the last Term. Pointwise work skips repeated elements."""
        dtype = next((x.dtype for x in operands[::-1] if isinstance(x, Term)), None)
        if op == "where" and not any(isinstance(x, Term) for x in operands[1:]):
            raise TypeError("one choice must be a Term, to give the other a dtype")
        terms = [x if isinstance(x, Term) else self.constant(x, dtype) for x in operands]
        if OPS[op].kind is not Kind.POINTWISE or op == "copy":
            return self.node(op, *terms, **attrs)[0]
        if op in TESTS and terms[0].dtype.kind in "fc":
            attrs["decides"] = False
        shape = infer_types(op, [x.value.type for x in terms], attrs)[0].shape
        return self.node(op, *(x.unstretched() for x in terms), **attrs)[0].broadcast(shape)

    def constant(self, number: float, dtype: Any) -> Term:
        array = frozen(number, dtype)
        key = (array.dtype, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self.node("constant", value=array)[0].value
        return Term(self, self._constants[key])

    def full(self, number: float, kind: TensorType) -> Term:
        return self.constant(number, kind.dtype).broadcast(kind.shape)

    def size(self, dim: Dim, dtype: Any) -> Term:
        """A dimension as a scalar."""
        if isinstance(dim, int):
            return self.constant(dim, dtype)
        return self.node("size", dim=dim)[0].cast(dtype)

    def dimension(self, size: Term) -> Dim:
        """An integer scalar as a dimension."""
        name = new_symbol()
        self.node("dimension", size, binds=(name,))
        return symbol(name)

    def iota(self, size: Dim) -> Term:
        return self.node("iota", size=size)[0]

    def updated(self, nodes: Iterable[Node]) -> list[Node]:
        return [new for node in nodes for new in self.replaced.get(node, [node])]

    def graph(self, name: str, inputs: Sequence[Term], outputs: Sequence[Term]) -> Graph:
        """These nodes as a subgraph. They must read nothing but `inputs`."""
        named = {x.value: Value(x.value.type, f"x{k}") for k, x in enumerate(inputs)}
        nodes = tuple(
            Node(n.op, tuple(named.get(v, v) for v in n.inputs), n.outputs, n.attrs, n.location)
            for n in self.updated(self.nodes)
        )
        results = tuple(named.get(x.value, x.value) for x in outputs)
        return Graph(name, (Stage(tuple(named.values()), nodes, results),))


class Term:
    """A value of the graph.

    `is_masked` marks what comes from the cotangent of a `where`. Its zeros may stand for elements
    that were not selected, and so may meet infinities and NaNs that must not show.
    """

    def __init__(self, emitter: Emitter, value: Value, is_masked: bool = False) -> None:
        self.emitter, self.value, self.is_masked = emitter, value, is_masked
        # The backward walk sets the rest, on what it gives to a rule.
        self.is_active = False  # an operand that depends on the variables
        self.is_singular: Term | None = None  # where an operand's own slope may be infinite
        self.is_norm = False  # a result that is a root of a sum of squares
        self.zeros = Zeros.OWN_WIN  # of a cotangent
        self.support: Callable[[], Term | None] | None = None  # of a cotangent: `reverse._support`

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return len(self.value.shape)

    @property
    def number(self) -> float | None:
        """The value of every element, if that is a known constant and real."""
        maker = self.emitter.makers.get(self.unstretched().value)
        is_scalar = maker and maker.op == "constant" and not maker.outputs[0].shape
        value = maker.attrs["value"].item() if maker and is_scalar else None
        if isinstance(value, complex):
            return None if value.imag else value.real
        return value

    def op(self, op: str, /, *others: Term | float, **attrs: Any) -> Term:
        return self.emitter.op(op, self, *others, **attrs)

    def masked(self, is_masked: bool = True) -> Term:
        return Term(
            self.emitter, self.value, self.is_masked or (is_masked and self.emitter.zeros_win)
        )

    def times(self, factor: Term | float) -> Term:
        """The chain rule's product of a cotangent and a slope. `zeros` says which zeros win."""
        other = factor if isinstance(factor, Term) else self.emitter.constant(factor, self.dtype)
        for a, b in ((self, other), (other, self)):
            if (number := b.number) and math.isfinite(number):
                shape = infer_types("multiply", [a.value.type, b.value.type], {})[0].shape
                return a.broadcast(shape).masked(b.is_masked) if number == 1 else a * b
        if self.zeros is Zeros.NONE_WIN:
            return self * other
        if self.zeros is Zeros.BOTH_WIN:
            return self.op("chain", other)
        return self.op("chain", other, keeps="all")

    def shared(self, share: Term) -> Term:
        """A cotangent's share for one choice. A choice that is not taken gets only a NaN."""
        return self.times(share) if self.number else self.op("chain", share, keeps="nan")

    # Shapes and types.

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def real(self) -> Term:
        return self.op("part", imaginary=False) if self.is_complex else self

    @property
    def imag(self) -> Term:
        return self.op("part", imaginary=True)

    def conjugate(self) -> Term:
        return self.op("conjugate") if self.is_complex else self

    def cast(self, dtype: Any) -> Term:
        """To a real dtype, it takes the real part."""
        if self.is_complex and np.dtype(dtype).kind == "f":
            return self.real.cast(dtype)
        return self if self.dtype == dtype else self.op("cast", dtype=np.dtype(dtype))

    def broadcast(self, shape: Shape) -> Term:
        return self if self.shape == shape else self.unstretched().op("broadcast", shape=shape)

    def unstretched(self) -> Term:
        maker = self.emitter.makers.get(self.value)
        is_stretched = maker and maker.op == "broadcast"
        return (
            Term(self.emitter, maker.inputs[0], self.is_masked) if maker and is_stretched else self
        )

    def reshape(self, shape: Shape) -> Term:
        if (source := self.unstretched()) is not self and not source.shape:
            return source.broadcast(shape)
        return self if self.shape == shape else self.op("reshape", shape=shape)

    def transpose(self, axes: Iterable[int]) -> Term:
        axes = tuple(axes)
        if axes == tuple(range(self.ndim)):
            return self
        if (source := self.unstretched()) is not self and not source.shape:
            return source.broadcast(tuple(self.shape[axis] for axis in axes))
        if (maker := self.emitter.makers.get(self.value)) and maker.op == "transpose":
            source = Term(self.emitter, maker.inputs[0], self.is_masked)
            return source.transpose(maker.attrs["axes"][axis] for axis in axes)
        return self.op("transpose", axes=axes)

    @property
    def mT(self) -> Term:
        return self.transpose([*range(self.ndim - 2), self.ndim - 1, self.ndim - 2])

    def index(self, key: Iterable[KeyItem]) -> Term:
        key = tuple(key)
        if key == tuple(map(whole, self.shape)):
            return self
        if (source := self.unstretched()) is not self and not source.shape:
            return source.broadcast(infer_types("index", [self.value.type], {"key": key})[0].shape)
        return self.op("index", key=key)

    def along(self, axis: int, item: KeyItem) -> Term:
        """Index one axis, with a position or (start, step, count)."""
        return self.index(item if k == axis else whole(dim) for k, dim in enumerate(self.shape))

    def flip(self, axis: int) -> Term:
        size = self.shape[axis]
        return self if size in (0, 1) else self.along(axis, (size - 1, -1, size))

    def pad(self, axis: int, before: Dim, after: Dim, number: float = 0) -> Term:
        def margin(size: Dim) -> list[Term]:
            shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
            return [] if size == 0 else [self.emitter.full(number, TensorType(self.dtype, shape))]

        parts = [*margin(before), self, *margin(after)]
        return self if len(parts) == 1 else self.emitter.op("concatenate", *parts, axis=axis)

    def shift(self, axis: int, first: float) -> Term:
        """With each element one place later. Padding comes first, as the axis may be empty."""
        return self.pad(axis, 1, 0, first).along(axis, (0, 1, self.shape[axis]))

    def expand(self, *axes: int) -> Term:
        """With new axes of size 1 at these places of the result."""
        key: list[KeyItem] = [whole(dim) for dim in self.shape]
        for axis in sorted(axes):
            key.insert(axis, None)
        return self.index(key)

    def sum(self, axes: Iterable[int]) -> Term:
        axes = tuple(axes)
        return self.op("sum", axes=axes) if axes else self

    def sum_to(self, shape: Shape) -> Term:
        """Undo a broadcast from `shape`."""
        extra = self.ndim - len(shape)
        inner = [axis for axis, dim in enumerate(shape) if dim != self.shape[extra + axis]]
        return self.sum([*range(extra), *(extra + axis for axis in inner)]).expand(*inner)

    # Arithmetic. Operands broadcast, and must have one dtype.

    def where(self, yes: Term | float, no: Term | float) -> Term:
        return self.op("where", yes, no)

    def __neg__(self) -> Term:
        return self.op("negative")

    def __add__(self, other: Term | float) -> Term:
        return self.op("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.op("subtract", other)

    def __rsub__(self, other: float) -> Term:
        return self.emitter.op("subtract", other, self)

    def __mul__(self, other: Term | float) -> Term:
        return self.op("multiply", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.op("divide", other)

    def __rtruediv__(self, other: float) -> Term:
        return self.op("reciprocal") if other == 1 else self.emitter.op("divide", other, self)

    def __matmul__(self, other: Term) -> Term:
        return self.op("matmul", other)

    def __lt__(self, other: Term | float) -> Term:
        return self.op("less", other)

    def __gt__(self, other: Term | float) -> Term:
        return self.op("greater", other)

    def __and__(self, other: Term) -> Term:
        return self.op("bitwise_and", other)

    def __invert__(self) -> Term:
        return self.op("invert")

    def __or__(self, other: Term) -> Term:
        return self.op("bitwise_or", other)

    def equals(self, other: Term | float) -> Term:
        return self.op("equal", other)

    __radd__, __rmul__ = __add__, __mul__
