"""What graphs are made of: typed values in SSA form, the nodes that define them, and stages.

Nothing here is mutated once built. A pass makes new nodes and reuses the values.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .dims import Shape
from .types import DType, TensorType


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True, eq=False)
class Opaque:
    """A Python object as an attribute. Text shows its label, and cannot be read back.

    The exception is one with a `spelling`: plain attributes from which the ops can make it again.
    """

    label: str
    object: Any
    spelling: tuple[Any, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    """The result of a node, or an input. Values are compared by identity."""

    type: TensorType
    name: str | None = None

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """One use of an op.

    An attribute is None, a bool, a string, a dimension, a dtype, a read-only C-ordered array,
    a graph, an Opaque, or a tuple of those.
    """

    op: str
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    location: Location | None = None

    def describe(self) -> str:
        """The op and its source line, for messages."""
        return f"{self.op} at {self.location}" if self.location else self.op


@dataclass(frozen=True, slots=True, eq=False)
class Stage:
    """Nodes that run in one call. They may use the values of every earlier stage."""

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Structure:
    """A `Graph` without its methods for text and pictures, whose writers build on this."""

    name: str
    stages: tuple[Stage, ...]

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The inputs of all stages, in order."""
        return tuple(value for stage in self.stages for value in stage.inputs)

    @property
    def outputs(self) -> tuple[Value, ...]:
        """The outputs of all stages, in order."""
        return tuple(value for stage in self.stages for value in stage.outputs)

    @property
    def nodes(self) -> Iterator[Node]:
        """The nodes of all stages, in order, without those of subgraphs."""
        return (node for stage in self.stages for node in stage.nodes)
