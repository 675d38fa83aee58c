"""Traced values: what the traced program holds in place of arrays and changing numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

from jitinterp_ir import Array, Dim, DType, Shape, Value

from ..stops import Unknown, Unsupported

ACTIVE: ContextVar[Any] = ContextVar("recorder")  # a `recorder.Recorder`, while tracing
current = ACTIVE.get


class Form(Enum):
    """The Python type that a value has in the user's program."""

    ARRAY = auto()
    SCALAR = auto()  # a NumPy scalar
    PYTHON = auto()  # a bool, int, float or complex, which promotes weakly


def in_python_form(array: Array, form: Form) -> Any:
    return array if form is Form.ARRAY else array[()] if form is Form.SCALAR else array.item()


def _recorded(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: current().call(function, *operands)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda right, left: current().call(function, left, right)


class Region(Protocol):
    is_closed: bool
    loop_depth: int


class ViewOf(NamedTuple):
    parent: Traced
    root: Traced
    op: str
    attrs: Mapping[str, Any]
    stops_gradient: bool = False


class Traced:
    """An array or a number of the function's: a graph value, and what it is in this call.

    User code never sees one. Builtins such as `sum` and `max` do, and its operators record them.
    """

    __slots__ = (
        "_example",
        "_fixed",
        "_value",
        "dim",
        "form",
        "guard",
        "region",
        "version",
        "view",
        "why_read_only",
    )
    __array_ufunc__ = None

    def __init__(self, value: Value, example: Array, form: Form, fixed: bool = False) -> None:
        self.set(value, example, fixed)
        self.form = form
        self.dim: Dim | None = None  # for an int that is a symbolic size
        self.guard: int | None = None  # the guard that found it, if it is from outside
        self.view: ViewOf | None = None
        self.region: Region | None = None  # the branch or the loop body that made it
        self.why_read_only = ""
        # A write gives an array a new value and version. Its views catch up when they are used.
        self.version = 0

    def set(self, value: Value, example: Array, fixed: bool) -> None:
        self._value, self._example, self._fixed = value, example, fixed

    def _fresh(self) -> Traced:
        if self.view and self.version != self.view.root.version:
            current().catch_up(self)
        return self

    @property
    def value(self) -> Value:
        return self._fresh()._value

    @property
    def example(self) -> Array:
        layout = self.layout
        if (recorder := current(None)) and recorder.lazy.holds(layout):
            recorder.lazy.settle()
        return layout

    @property
    def layout(self) -> Array:
        """The example, for its shape and layout alone: its values may not be there yet."""
        return self._fresh()._example

    @property
    def fixed(self) -> bool:
        """Whether it depends on no input."""
        return self._fresh()._fixed

    @property
    def root(self) -> Traced:
        """The array that owns the memory."""
        return self.view.root if self.view else self

    @property
    def sizes_behind(self) -> Shape:
        """Its own sizes and those of each array that it is a view of, which its strides follow."""
        return (*self.shape, *self.view.parent.sizes_behind) if self.view else self.shape

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def shape(self) -> Shape:
        return self._value.shape

    @property
    def ndim(self) -> int:
        return len(self._value.shape)

    def in_form(self, form: Form) -> Traced:
        """The present value as a new Python object, which later writes do not change."""
        example, lazy = self.layout, current().lazy
        if not self.ndim:
            is_missing = lazy.holds(example)
            example = lazy.put_off(np.copy, [example], ()) if is_missing else example.copy()
        result = Traced(self.value, example, form, self.fixed)
        result.region = current().region
        return result

    def real(self, *, needs_values: bool = True) -> Any:
        """What the function would hold in this call. An array is read-only."""
        example = self.example if needs_values else self.layout
        if self.form is not Form.ARRAY:
            return in_python_form(example, self.form)
        view = example.view()
        view.flags.writeable = False
        return view

    def __bool__(self) -> bool:
        return bool(current().call(bool, self))

    def __index__(self) -> int:
        return int(current().concrete(current().call(operator.index, self)))

    def __hash__(self) -> int:
        return hash(self.real() if current().is_live else current().concrete(self))

    def __iter__(self) -> Iterator[Traced]:
        items: Iterator[Traced] = current().call(iter, self)
        return items

    def __repr__(self) -> str:
        raise Unknown("it turns a traced value into text")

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
