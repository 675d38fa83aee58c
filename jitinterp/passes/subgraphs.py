"""Applies a pass inside branches and loops, and turns each `scan` into a `while`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jitinterp_ir import Graph, Node, Value
from jitinterp_ir.builder import frozen
from jitinterp_ir.dims import symbol

from ..ops.views import whole
from .rewrite import Nodes, instantiate, rewrite


def _height(node: Node) -> int:
    """How deeply subgraphs nest in it."""
    graphs = (item for item in node.attrs.values() if isinstance(item, Graph))
    return max((1 + max(map(_height, graph.nodes), default=0) for graph in graphs), default=0)


def has_op(nodes: Iterable[Node], op: str) -> bool:
    """Whether one of the nodes is this op, or has it in a subgraph at any depth."""
    return any(
        node.op == op
        or any(isinstance(x, Graph) and has_op(x.nodes, op) for x in node.attrs.values())
        for node in nodes
    )


def nodes_inside(node: Node) -> Iterator[Node]:
    """Those of its subgraphs, at any depth."""
    for graph in (item for item in node.attrs.values() if isinstance(item, Graph)):
        for inner in graph.nodes:
            yield inner
            yield from nodes_inside(inner)


def in_subgraphs(graph: Graph, run: Callable[[Graph], Graph]) -> Graph:
    """A loop that is to be one kernel stays as it is."""

    def visit(node: Node) -> list[Node]:
        if node.attrs.get("whole"):
            return [node]
        parts = {key: run(item) for key, item in node.attrs.items() if isinstance(item, Graph)}
        return [replace(node, attrs={**node.attrs, **parts}) if parts else node]

    return rewrite(graph, visit)


def expand_scans(graph: Graph) -> Graph:
    return rewrite(graph, lambda node: _as_while(node) if node.op == "scan" else [node])


def _as_while(scan: Node) -> list[Node]:
    """The loop carries a counter, the scan's own carry, and the outputs, filled row by row."""
    carried, scanned = scan.attrs["carried"], scan.attrs["scanned"]
    outer, test, body = Nodes(scan), Nodes(scan), Nodes(scan)
    start = [outer.add("constant", value=frozen(np.int64(0))), *scan.inputs[:carried]]
    for output in scan.outputs[carried:]:
        zero = outer.add("constant", value=frozen(0, output.dtype))
        start.append(outer.add("broadcast", zero, shape=output.shape))
    operands = (*start, *scan.inputs[carried:])
    seen, held = ([Value(v.type, f"x{k}") for k, v in enumerate(operands)] for _ in range(2))
    goes_on = test.add("less", seen[0], test.add("size", dim=scan.attrs["length"]))

    step = f"_pass{_height(scan)}"  # which no loop around it or inside it has
    body.add("dimension", held[0], binds=(step,))

    def row(x: Value) -> tuple[Any, ...]:
        return (symbol(step), *map(whole, x.shape[1:]))

    filling, rest = held[1 + carried : len(start)], held[len(start) :]
    rows = [body.add("index", x, key=row(x)) for x in rest[:scanned]]
    nodes, results = instantiate(
        scan.attrs["body"], [*held[1 : 1 + carried], *rows, *rest[scanned:]]
    )
    body += nodes
    following = [body.add("add", held[0], body.add("constant", value=frozen(np.int64(1))))]
    following += results[:carried]
    for x, y in zip(filling, results[carried:], strict=True):
        following.append(body.add("write", x, y, path=(("index", row(x)),)))
    attrs = {
        "test": test.graph("test", seen, [goes_on]),
        "body": body.graph("body", held, following),
        "filled": len(filling),
    }
    return [
        *outer,
        Node("while", operands, (Value(start[0].type), *scan.outputs), attrs, scan.location),
    ]
