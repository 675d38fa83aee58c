"""Checks the invariants that every consumer of a graph relies on.

1. A graph has a name, and at least one stage.
2. Each value is defined once, and before each use. A subgraph uses no value of its parent.
3. Inputs have names, and no two have the same one.
4. A node's output types are those that its op's type rule gives for its inputs and attributes.
5. A symbol is bound where it first stands alone as a dimension of an input, and is not used
   before that. A subgraph sees the symbols of its parent. A node may bind new symbols, which it
   lists in its `binds` attribute; those are for the rest of its stage only.
6. A `store` names an input of its own stage and type, and no input is stored twice.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from .dims import SymbolicDim, symbols_in
from .errors import GraphError
from .graph import Graph
from .nodes import Node, Value
from .types import TensorType

# Given an op's name, input types and attributes: its output types, or a GraphError.
TypeRules: TypeAlias = Callable[
    [str, Sequence[TensorType], Mapping[str, Any]], Sequence[TensorType]
]


def verify(graph: Graph, rules: TypeRules, outer_symbols: Iterable[str] = ()) -> None:
    """Raise GraphError for the first invariant that `graph` breaks."""
    if not isinstance(graph.name, str):
        raise GraphError(f"a graph's name must be a string, not {graph.name!r}")
    if not graph.stages:
        raise GraphError("a graph needs at least one stage")
    _check_names(graph.inputs)
    defined: set[Value] = set()
    bound = set(outer_symbols)

    def define(values: Sequence[Value], where: str) -> None:
        for value in values:
            if value in defined:
                raise GraphError(f"{where} defines a value a second time")
            defined.add(value)
            _check_bound(value.shape, bound, where)

    for number, stage in enumerate(graph.stages):
        for value in stage.inputs:
            bound.update(d.name for d in value.shape if isinstance(d, SymbolicDim) and d.name)
        define(stage.inputs, f"an input of stage {number}")
        lasting, storable = set(bound), {value.name: value.type for value in stage.inputs}
        for node in stage.nodes:
            if not defined.issuperset(node.inputs):
                raise GraphError(f"{node.describe()} uses a value that is not defined before it")
            _check_node(node, rules, bound)
            if (
                node.op == "store"
                and storable.pop(node.attrs["input"], None) != node.inputs[0].type
            ):
                raise GraphError(f"{node.describe()} needs an input of its stage and type, once")
            define(node.outputs, node.describe())
        if not defined.issuperset(stage.outputs):
            raise GraphError(f"stage {number} returns a value that is not defined")
        if bound != lasting:
            defined = {value for value in defined if symbols_in(value.shape) <= lasting}
            bound.intersection_update(lasting)


def _check_names(inputs: Sequence[Value]) -> None:
    seen = set()
    for value in inputs:
        if not isinstance(value.name, str) or not value.name:
            raise GraphError("an input needs a name")
        if value.name in seen:
            raise GraphError(f"two inputs are named {value.name!r}")
        seen.add(value.name)


def _check_node(node: Node, rules: TypeRules, bound: set[str]) -> None:
    binds = node.attrs.get("binds", ())
    for name in binds if isinstance(binds, tuple) else ():
        if not isinstance(name, str):
            raise GraphError(f"{node.describe()} binds something other than a name")
        if name in bound:
            raise GraphError(f"{node.describe()} binds {name!r} a second time")
        bound.add(name)
    for item in node.attrs.values():
        _check_bound(item, bound, node.describe())
        if isinstance(item, Graph):
            verify(item, rules, bound)
    try:
        expected = list(rules(node.op, [value.type for value in node.inputs], node.attrs))
    except GraphError as error:
        raise GraphError(f"{error} (at {node.location})" if node.location else error) from None
    declared = [value.type for value in node.outputs]
    if declared != expected:
        raise GraphError(f"{node.describe()} gives {expected}, but is declared as {declared}")


def _check_bound(item: object, bound: set[str], where: str) -> None:
    if unknown := symbols_in(item) - bound:
        raise GraphError(f"{where} uses the dimension {min(unknown)!r}, which no input binds")
