"""Traced values, and the recorder that adds their ops to a graph and runs them on examples."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any

from jitinterp_ir import Array, Dim, DType, Shape, Value
from jitinterp_ir.builder import Builder, frozen
from jitinterp_ir.dims import evaluate, terms

from ..ops import apply, infer_types
from .stops import Unsupported

MAX_OPS = 50_000


class Form(Enum):
    """The Python type that a value has in the user's program."""

    ARRAY = auto()
    SCALAR = auto()  # a NumPy scalar
    PYTHON = auto()  # a bool, int, float or complex, which promotes weakly


def _recorded(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: current().call(function, *operands)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda right, left: current().call(function, left, right)


class Traced:
    """An array or a number of the function's: a graph value, and what it is in this call.

    User code never sees one. Builtins such as `sum` and `max` do, and its operators record them.
    """

    __slots__ = ("dim", "example", "fixed", "form", "row", "value")
    __array_ufunc__ = None

    def __init__(self, value: Value, example: Array, form: Form, fixed: bool = False) -> None:
        self.value, self.example, self.form = value, example, form
        self.fixed = fixed  # it depends on no input
        self.dim: Dim | None = None  # for an int that is a symbolic size
        self.row: int | None = None  # the guard row that found it, if it is from outside

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return len(self.value.shape)

    def in_form(self, form: Form) -> Traced:
        """The same value as a new Python object."""
        return Traced(self.value, self.example, form, self.fixed)

    def real(self) -> Any:
        """What the function would hold in this call. An array is read-only."""
        if self.form is not Form.ARRAY:
            return self.example[()] if self.form is Form.SCALAR else self.example.item()
        view = self.example.view()
        view.flags.writeable = False
        return view

    def __bool__(self) -> bool:
        return bool(current().call(bool, self))

    def __index__(self) -> int:
        return int(current().concrete(current().call(operator.index, self)))

    def __hash__(self) -> int:
        return hash(current().concrete(self))

    def __iter__(self) -> Iterator[Traced]:
        items: Iterator[Traced] = current().call(iter, self)
        return items

    def __repr__(self) -> str:
        raise Unsupported("it turns a traced value into text")

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise Unsupported("it passes a traced value to code that has no rule for it")

    __add__, __radd__ = _recorded(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _recorded(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _recorded(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _recorded(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _recorded(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _recorded(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _recorded(operator.pow), _reflected(operator.pow)
    __matmul__, __rmatmul__ = _recorded(operator.matmul), _reflected(operator.matmul)
    __and__, __rand__ = _recorded(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _recorded(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _recorded(operator.xor), _reflected(operator.xor)
    __lt__, __le__ = _recorded(operator.lt), _recorded(operator.le)
    __gt__, __ge__ = _recorded(operator.gt), _recorded(operator.ge)
    __eq__, __ne__ = _recorded(operator.eq), _recorded(operator.ne)
    __neg__, __invert__ = _recorded(operator.neg), _recorded(operator.invert)
    __abs__, __getitem__ = _recorded(abs), _recorded(operator.getitem)


class Recorder:
    def __init__(self, name: str, call: Callable[..., Any], *, may_fix_sizes: bool) -> None:
        self.builder = Builder(infer_types, name)
        self.call = call  # calls a function as the traced program would
        self.sizes: dict[str, int] = {}  # the value of each symbol in this call
        self.reads_layout = False  # the trace holds only for inputs with these strides
        self.watched = 0  # the floating-point errors that must drop a run
        self._may_fix_sizes = may_fix_sizes
        self._assumed: set[Dim] = set()
        self._ops = 0

    def node(self, op: str, /, *operands: Traced, **attrs: Any) -> list[Traced]:
        self._ops += 1
        if self._ops > MAX_OPS:
            raise Unsupported(
                f"it unrolls to more than {MAX_OPS:,} array operations",
                "Jit the body of the loop, or work on whole arrays",
            )
        values = self.builder.node(op, *(x.value for x in operands), **attrs)
        examples = apply(op, attrs, [x.example for x in operands], self.sizes)
        fixed = op != "size" and all(x.fixed for x in operands)
        return [
            Traced(value, example, Form.ARRAY, fixed and example.shape == value.shape)
            for value, example in zip(values, examples, strict=True)
        ]

    def op(self, op: str, /, *operands: Traced, **attrs: Any) -> Traced:
        (result,) = self.node(op, *operands, **attrs)
        return result

    def constant(self, array: Array, form: Form = Form.ARRAY) -> Traced:
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return self.op("transpose", self.constant(array.T), axes=tuple(range(array.ndim))[::-1])
        return self.op("constant", value=frozen(array)).in_form(form)

    def size(self, dim: Dim) -> int | Traced:
        """A dimension as the function sees it: a Python int."""
        if isinstance(dim, int):
            return dim
        result = self.op("size", dim=dim).in_form(Form.PYTHON)
        result.dim = dim
        return result

    # Decisions. Each is taken as in this call, and a guard holds later calls to it.

    def branch(self, condition: Traced, reason: str = "") -> bool:
        taken = bool(condition.example)
        if not condition.fixed:
            reason = reason or f"this condition is {taken}"
            self.node("guard", condition, expect=taken, reason=reason)
        return taken

    def concrete(self, x: Any) -> Any:
        """The plain value of a scalar."""
        if not isinstance(x, Traced):
            return x
        if x.dim is not None:
            return self.fix(x.dim)
        if not x.fixed:
            if x.ndim or x.dtype.kind not in "biu":
                raise Unsupported("it needs a traced array or float as a plain Python value")
            same = self.op("equal", x, self.constant(x.example))
            self.branch(same, f"this value is {x.example}")
        return x.real()

    def hint(self, dim: Dim) -> int:
        return evaluate(dim, self.sizes)

    def at_least(self, a: Dim, b: Dim) -> bool:
        holds = self.hint(a - b) >= 0
        margin = a - b if holds else b - a - 1
        if margin not in self._assumed and any(scale < 0 for _, scale in terms(margin)):
            self._assumed.add(margin)
            self.node("assume", dim=margin, reason=f"{a} {'>=' if holds else '<'} {b}")
        return holds

    def equal(self, a: Dim, b: Dim) -> bool:
        if self.hint(a - b) > 0:
            return self.at_least(b, a)
        return self.at_least(a, b) and self.at_least(b, a)

    def fix(self, dim: Dim) -> int:
        value = self.hint(dim)
        if not isinstance(dim, int) and not self._may_fix_sizes:
            raise Unsupported(
                f"it works only if the dynamic size {dim} is {value}",
                "Name every axis of that size in dynamic_axes, and do not loop over it",
            )
        self.equal(dim, value)
        return value


ACTIVE: ContextVar[Recorder] = ContextVar("recorder")


def current() -> Recorder:
    return ACTIVE.get()
