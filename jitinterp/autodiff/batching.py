"""Applies nodes that were written for one row to a stack of rows."""

from collections.abc import Sequence

from jitinterp_ir import Node, Value

from .tape import read_from_outside
from .terms import Emitter, Term


def map_rows(
    emitter: Emitter, nodes: Sequence[Node], row: Value, rows: Term, results: Sequence[Term]
) -> list[Term]:
    """The `results` of `nodes`, stacked, where `row` stands for each row of `rows` in turn."""
    body = Emitter()
    body.append(*nodes)
    outputs = [body.term(x.value).op("copy", order="C") for x in results]
    outer = [emitter.term(value) for value in read_from_outside(body.nodes) if value is not row]
    graph = body.graph("body", [body.term(row), *outer], outputs)
    counts = {"carried": 0, "scanned": 1, "length": rows.shape[0]}
    return emitter.node("scan", rows, *outer, body=graph, **counts)
