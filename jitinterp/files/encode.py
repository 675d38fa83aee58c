"""From graphs to messages. Only the limits that bound this work are checked here."""

from typing import Any

import numpy as np

from jitinterp_ir import Dim, Graph, Node, Opaque, SymbolicDim, TensorType, Value
from jitinterp_ir.dims import terms

from ..errors import FormatError
from . import limits
from .container import Contents
from .limits import require, within
from .refusals import admit
from .schema import graph_pb2 as pb
from .tensors import dtype_number


class GraphWriter:
    """Adds graphs to the table of one file."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._table = contents, contents.message.graphs
        self._files: dict[str, int] = {}
        self._nodes = 0

    def add(self, graph: Graph) -> int:
        """The graph's position in the table."""
        try:
            return self._graph(graph, 0)
        except FormatError:
            raise
        except ValueError as error:  # a number out of range, or text that is not Unicode
            raise FormatError(f"it has a number or a name that no file can hold: {error}") from None

    def _graph(self, graph: Graph, depth: int) -> int:
        within(depth, limits.GRAPH_DEPTH, "levels of subgraphs")
        message = pb.Graph(name=graph.name)
        numbers: dict[Value, int] = {}
        for stage in graph.stages:
            out = message.stages.add()
            for value in stage.inputs:
                _type(value.type, out.inputs.add(name=value.name).type)
            _define(stage.inputs, numbers)
            for node in stage.nodes:
                self._node(node, out.nodes.add(inputs=_use(node.inputs, numbers)), depth)
                _define(node.outputs, numbers)
            out.outputs.extend(_use(stage.outputs, numbers))
        self._table.graphs.add().CopyFrom(message)
        within(len(self._table.graphs), limits.GRAPHS, "graphs")
        return len(self._table.graphs) - 1

    def _node(self, node: Node, out: pb.Node, depth: int) -> None:
        self._nodes += 1
        within(self._nodes, limits.NODES, "nodes")
        admit(node)
        out.op = node.op
        for value in node.outputs:
            _type(value.type, out.outputs.add())
        for key, item in node.attrs.items():
            target = out.attributes.add(name=key).value
            if isinstance(item, Graph):
                target.graph = self._graph(item, depth + 1)
            else:
                self._attribute(item, target, 0)
        if node.location:
            file, out.location.line = node.location
            if file not in self._files:
                self._files[file] = len(self._files)
                # A file's name need not be Unicode.
                self._table.source_files.append(file.encode(errors="backslashreplace").decode())
            out.location.file = self._files[file]

    def _attribute(self, item: Any, out: pb.Attribute, depth: int) -> None:
        within(depth, limits.TUPLE_DEPTH, "levels of tuples")
        if item is None:
            out.none.SetInParent()
        elif isinstance(item, bool):
            out.flag = item
        elif isinstance(item, int | SymbolicDim):
            _dim(item, out.dim, 0)
        elif isinstance(item, str):
            out.text = item
        elif isinstance(item, np.dtype):
            out.dtype = dtype_number(item)
        elif isinstance(item, np.ndarray):
            out.tensor = self._contents.add_tensor(item)
        elif isinstance(item, tuple):
            out.tuple.SetInParent()
            for part in item:
                self._attribute(part, out.tuple.items.add(), depth + 1)
        elif isinstance(item, Opaque) and item.spelling:
            out.function.name, *call = item.spelling
            for part in call:
                self._attribute(part, out.function.call.add(), depth + 1)
        else:
            raise FormatError(f"an attribute holds a {type(item).__name__}")


def _define(values: tuple[Value, ...], numbers: dict[Value, int]) -> None:
    for value in values:
        require(value not in numbers, "its graph defines a value a second time")
        numbers[value] = len(numbers)


def _use(values: tuple[Value, ...], numbers: dict[Value, int]) -> list[int]:
    require(all(value in numbers for value in values), "it uses a value that is not yet defined")
    return [numbers[value] for value in values]


def _type(kind: TensorType, out: pb.Type) -> None:
    out.dtype = dtype_number(kind.dtype)
    for dim in kind.shape:
        _dim(dim, out.shape.add(), 0)


def _dim(dim: Dim, out: pb.Dim, depth: int) -> None:
    within(depth, limits.DIVISION_DEPTH, "levels of divisions")
    out.SetInParent()
    for factors, scale in terms(dim):
        if not factors:
            out.constant = scale
            continue
        term = out.terms.add(scale=scale)
        for factor in factors:
            if isinstance(factor, str):
                term.factors.add(symbol=factor)
            else:
                quotient = term.factors.add().quotient
                quotient.divisor = factor.divisor
                _dim(factor.dividend, quotient.dividend, depth + 1)
