"""An ONNX graph under construction, as plain data, and tensors whose operators add nodes to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from jitinterp_ir import Array, Dim, DType
from jitinterp_ir.dims import symbol, terms

BOOL, INT64, UINT64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.uint64)
FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
_SHARED_BYTES = 1024  # constants up to this size are merged by their contents


def _operator(name: str, dtype: DType | None = None, swap: bool = False) -> Callable[..., Tensor]:
    def method(x: Tensor, other: Any) -> Tensor:
        return x.program.op(name, *((other, x) if swap else (x, other)), dtype=dtype)

    return method


@dataclass(frozen=True, eq=False)
class Tensor:
    """A named ONNX value. Its operators are ONNX's, so `/` truncates integers."""

    program: OnnxProgram
    name: str
    dtype: DType
    known: Array | None = None  # the value of a constant

    __add__, __radd__ = _operator("Add"), _operator("Add", swap=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swap=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swap=True)
    __lt__, __le__ = _operator("Less", BOOL), _operator("LessOrEqual", BOOL)
    __gt__, __ge__ = _operator("Greater", BOOL), _operator("GreaterOrEqual", BOOL)
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")
    equals = _operator("Equal", BOOL)

    def __truediv__(self, other: Any) -> Tensor:
        if self.dtype.kind == "f" and self.known is not None and self.known.shape == ():
            if self.known == 1:  # onnxruntime would rewrite `1 / x * y` as `y / x`
                return self.program.lift(other, self.dtype).op("Reciprocal")
        return self.op("Div", other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return self.program.lift(other, self.dtype) / self

    def __neg__(self) -> Tensor:
        return self.op("Neg") if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Tensor:
        return self.op("Abs")

    def __invert__(self) -> Tensor:
        # onnxruntime folds a Not into a Where by swapping its sides: see `where`.
        return self ^ True

    def op(self, name: str, /, *others: Any, **attrs: Any) -> Tensor:
        return self.program.op(name, self, *others, **attrs)

    def cast(self, dtype: DTypeLike) -> Tensor:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if self.known is not None and self.known.nbytes <= _SHARED_BYTES:
            with np.errstate(all="ignore"):
                return self.program.constant(self.known.astype(dtype))
        self.program.has_casts |= dtype.kind == "f"
        return self.op("Cast", dtype=dtype, to=dtype)

    def widen(self) -> Tensor:
        """In float32, float64, int64 or uint64: the dtypes for which runtimes have kernels."""
        if self.dtype.kind == "f":
            return self.cast(FLOAT32) if self.dtype == FLOAT16 else self
        return self if self.dtype == UINT64 else self.cast(INT64)

    def is_nan(self) -> Tensor:
        return self.op("IsNaN", dtype=BOOL)

    def shape(self) -> Tensor:
        return self.op("Shape", dtype=INT64)

    def reshape(self, shape: Sequence[Dim | Tensor]) -> Tensor:
        return self.op("Reshape", self.program.vector(shape), allowzero=1)

    def flatten(self) -> Tensor:
        return self.op("Reshape", self.program.vector([-1]))

    def expand(self, shape: Sequence[Dim | Tensor]) -> Tensor:
        is_scalar = self.known is not None and not self.known.shape
        if is_scalar or all(isinstance(dim, int) and dim for dim in shape):
            return self.op("Expand", self.program.vector(shape))
        # onnxruntime drops an Expand from 1 to 0, unless it also adds an axis.
        return self.op("Expand", self.program.vector([1, *shape])).reshape(shape)

    def transpose(self, axes: Sequence[int]) -> Tensor:
        return self if list(axes) == sorted(axes) else self.op("Transpose", perm=list(axes))

    def unsqueeze(self, *axes: int) -> Tensor:
        return self.op("Unsqueeze", self.program.vector(axes))

    def take(self, index: Tensor | Dim, axis: int = 0) -> Tensor:
        return self.op("Gather", self.program.size(index), axis=axis)

    def slice(self, start: Tensor | Dim, stop: Tensor | Dim, axis: int = 0) -> Tensor:
        return self.op("Slice", *(self.program.vector([x]) for x in (start, stop, axis)))

    def proves_positive(self, x: Tensor) -> bool:
        """Whether this mask is `x > c`, for a constant that is not negative."""
        steps = (step for step in reversed(self.program.block.steps) if self.name in step.outputs)
        if (step := next(steps, None)) is None or (step.op, step.inputs[0]) != ("Greater", x.name):
            return False
        bound = self.program.constants.get(step.inputs[1])
        return bound is not None and bool((bound >= 0).all())

    def any(self) -> Tensor:
        """Whether any element of a mask is set, as a scalar."""
        return self.cast(FLOAT32).flatten().op("ReduceSum", keepdims=0) > 0


class OnnxNode(NamedTuple):
    """One ONNX node."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attrs: dict[str, Any]
    name: str


@dataclass
class Block:
    """The main graph, or the body of an If or a Loop."""

    sizes: dict[Dim, Tensor] = field(default_factory=dict)
    steps: list[OnnxNode] = field(default_factory=list)
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    checks: list[Tensor] = field(default_factory=list)


class OnnxProgram:
    """Nodes go to the innermost open block. All constants belong to the main graph."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.block = Block()
        self.constants: dict[str, Array] = {}
        self.scalars: set[str] = set()  # the inputs of bodies that must be declared as scalars
        self.location = ""  # of the node being exported
        self.has_casts = False  # to floats
        self._reserved = set(reserved)
        self._numbers = count()
        self._shared: dict[object, Tensor] = {}

    def fresh(self, hint: str, dtype: DType) -> Tensor:
        while (name := f"{hint}_{next(self._numbers)}") in self._reserved:
            pass
        return Tensor(self, name, dtype)

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Tensor:
        array = np.asarray(value, dtype)
        is_small = array.nbytes <= _SHARED_BYTES
        key = (array.dtype, array.shape, array.tobytes()) if is_small else id(array)
        if key not in self._shared:
            name = self.fresh("constant", array.dtype).name
            self.constants[name] = array
            self._shared[key] = Tensor(self, name, array.dtype, array)
        return self._shared[key]

    def lift(self, x: Any, dtype: DType) -> Tensor:
        return x if isinstance(x, Tensor) else self.constant(x, dtype)

    def node(
        self, op: str, inputs: Sequence[Tensor | None], dtypes: Sequence[DType], **attrs: Any
    ) -> list[Tensor]:
        outputs = [self.fresh(op.lower(), dtype) for dtype in dtypes]
        name = " ".join(filter(None, [outputs[0].name, attrs.pop("note", ""), self.location]))
        names = [x.name if x else "" for x in inputs]
        self.block.steps.append(OnnxNode(op, names, [y.name for y in outputs], attrs, name))
        return outputs

    def op(self, name: str, /, *inputs: Any, dtype: DType | None = None, **attrs: Any) -> Tensor:
        """A node of one output. That and any Python numbers take the first tensor's dtype."""
        first = next(x.dtype for x in inputs if isinstance(x, Tensor))
        tensors = [self.lift(x, first) for x in inputs]
        return self.node(name, tensors, [first if dtype is None else dtype], **attrs)[0]

    # Sizes.

    def size(self, dim: Dim | Tensor) -> Tensor:
        """A dimension as an int64 scalar."""
        if isinstance(dim, Tensor | int):
            return self.lift(dim, INT64)
        if dim not in self.block.sizes:
            assert dim.name is None, f"{dim} is not bound"
            self.block.sizes[dim] = reduce(Tensor.__add__, (self._term(*t) for t in terms(dim)))
        return self.block.sizes[dim]

    def _term(self, factors: Sequence[Any], scale: int) -> Tensor:
        parts = [self.size(scale)] if scale != 1 or not factors else []
        for factor in factors:
            if isinstance(factor, str):
                parts.append(self.size(symbol(factor)))
            else:
                dividend = self.size(factor.dividend)
                parts.append((dividend - dividend.op("Mod", factor.divisor)) / factor.divisor)
        return reduce(Tensor.__mul__, parts)

    def vector(self, dims: Sequence[Dim | Tensor]) -> Tensor:
        if all(isinstance(dim, int) for dim in dims):
            return self.constant(list(dims), INT64)
        parts = [
            self.vector([d]) if isinstance(d, int) else self.size(d).unsqueeze(0) for d in dims
        ]
        return concatenate(parts)

    def iota(self, size: Dim | Tensor) -> Tensor:
        return self.op("Range", 0, self.size(size), 1)

    def full(self, shape: Sequence[Dim | Tensor], value: Any, dtype: DType) -> Tensor:
        return self.constant(value, dtype).expand(shape)

    # Checks. ONNX has no assertion, but an index out of range is an error in every runtime.

    def fail_if(self, failed: Tensor, requirement: str) -> None:
        """Stop the run if a bool scalar is set. The runtime's message has the node's name."""
        note = f"(the model holds only if {requirement})"
        self.block.checks.append(self.vector([0]).op("Gather", failed.cast(INT64), note=note))

    def finish(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """Values that depend on the block's checks, so that no optimiser drops those."""
        if not self.block.checks:
            return list(outputs)
        zero = reduce(Tensor.__add__, self.block.checks)
        return [x.op("Reshape", x.shape() + zero, allowzero=1) for x in outputs]


def concatenate(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return parts[0].op("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


def where(mask: Tensor, yes: Any, no: Any, *, is_nonzero: bool = False) -> Tensor:
    """`np.where`, for every dtype. Two Python numbers give float64.

    `is_nonzero` promises that `yes` is not zero where it is chosen, which saves three nodes.
    """
    program = mask.program
    dtype = next((x.dtype for x in (yes, no) if isinstance(x, Tensor)), FLOAT64)
    a, b = program.lift(yes, dtype), program.lift(no, dtype)
    if dtype == BOOL:
        return (mask & a) | (~mask & b)
    if dtype not in (INT64, FLOAT32, FLOAT64):
        wide = FLOAT32 if dtype == FLOAT16 else INT64
        return where(mask, a.cast(wide), b.cast(wide)).cast(dtype)
    # onnxruntime's Where turns -0.0 into 0.0 on its first side, and keeps it on the second.
    if dtype == INT64 or is_nonzero or _lacks_negative_zero(a):
        return mask.op("Where", a, b, dtype=dtype)
    if _lacks_negative_zero(b):
        return where(~mask, b, a)
    return where(mask, 1, b) * where(~mask, 1, a)


def _lacks_negative_zero(x: Tensor) -> bool:
    return x.known is not None and not np.any(np.signbit(x.known) & (x.known == 0))
