"""The IR's builder, parser and verifier, bound to jitinterp's ops."""

from jitinterp_ir import Graph, parser, verifier
from jitinterp_ir.builder import Builder

from .ops import infer_types, named


class GraphBuilder(Builder):
    """Builds a Graph by hand. docs/graphs.md lists the ops and their attributes."""

    def __init__(self, name: str = "graph") -> None:
        super().__init__(infer_types, name)


def parse(text: str) -> Graph:
    """Read back `str(graph)`. A ParseError gives the line and the column of a mistake."""
    if not isinstance(text, str):
        raise TypeError(f"parse takes the text of a graph, not a {type(text).__name__}")
    return parser.parse(text, infer_types, named.resolve)


def verify(graph: Graph) -> None:
    """Raise GraphError unless `graph` is well formed and well typed."""
    verifier.verify(graph, infer_types)
