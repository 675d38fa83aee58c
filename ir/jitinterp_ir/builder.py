"""Builds a graph one node at a time, inferring and checking types on the way."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .dims import Dim, symbol
from .errors import GraphError
from .graph import Graph
from .nodes import Location, Node, Stage, Value
from .types import Array, TensorType
from .verifier import TypeRules, verify


def frozen(value: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A read-only, C-ordered copy: the form in which a graph holds an array."""
    array = np.array(value, dtype=dtype, order="C")
    array.flags.writeable = False
    return array


class Builder:
    """A graph under construction. New nodes take their source line from `location`."""

    def __init__(self, rules: TypeRules, name: str = "graph") -> None:
        self.name = name
        self.location: Location | None = None
        self._rules = rules
        self._stages: list[Stage] = []
        self._inputs: list[Value] = []
        self._nodes: list[Node] = []
        self._outputs: list[Value] = []
        self._defined: set[Value] = set()

    def input(self, name: str, dtype: DTypeLike, shape: Iterable[Dim | str] = ()) -> Value:
        """Add an input to the current stage. A string in `shape` is a symbolic dimension."""
        value = Value(TensorType.of(dtype, shape), name)
        self._inputs.append(value)
        self._defined.add(value)
        return value

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """Add a copy of `value` as a constant."""
        return self.op("constant", value=frozen(value, dtype))

    def node(self, op: str, /, *inputs: Value, **attrs: Any) -> tuple[Value, ...]:
        """Add a node, and return all its outputs."""
        self._check_defined(inputs, op)
        attrs = {key: _normalise(key, item) for key, item in attrs.items()}
        outputs = tuple(map(Value, self._rules(op, [value.type for value in inputs], attrs)))
        self._nodes.append(Node(op, inputs, outputs, attrs, self.location))
        self._defined.update(outputs)
        return outputs

    def op(self, op: str, /, *inputs: Value, **attrs: Any) -> Value:
        """Add a node that has one output, and return that."""
        outputs = self.node(op, *inputs, **attrs)
        if len(outputs) != 1:
            self._nodes.pop()
            raise GraphError(f"{op} has {len(outputs)} outputs here: add it with node()")
        return outputs[0]

    def output(self, *values: Value) -> None:
        """Add outputs to the current stage."""
        self._check_defined(values, "output")
        self._outputs += values

    def next_stage(self) -> None:
        """End the current stage and start another."""
        self._stages.append(self._current_stage())
        self._inputs, self._nodes, self._outputs = [], [], []

    def build(self) -> Graph:
        """The verified graph so far."""
        graph = Graph(self.name, (*self._stages, self._current_stage()))
        verify(graph, self._rules)
        return graph

    def _current_stage(self) -> Stage:
        return Stage(tuple(self._inputs), tuple(self._nodes), tuple(self._outputs))

    def _check_defined(self, values: Iterable[object], user: str) -> None:
        for value in values:
            if not isinstance(value, Value):
                kind = type(value).__name__
                raise GraphError(f"{user} takes values, not a {kind}: wrap it with constant()")
            if value not in self._defined:
                raise GraphError(f"{user} was given a value from another builder")


def _normalise(key: str, item: Any) -> Any:
    """Accept attributes as people write them: lists, NumPy integers, dtype names, symbols."""
    if key == "dtype" and item is not None:
        return np.dtype(item)
    if isinstance(item, list | tuple):
        return tuple(_normalise(key, part) for part in item)
    if isinstance(item, np.integer):
        return int(item)
    if isinstance(item, np.ndarray):
        flags = item.flags  # a read-only view can still change through its base
        is_frozen = flags.owndata and flags.c_contiguous and not flags.writeable
        return item if is_frozen else frozen(item)
    if isinstance(item, str) and key in ("shape", "sizes", "key", "dim", "size", "length"):
        return symbol(item)
    return item
