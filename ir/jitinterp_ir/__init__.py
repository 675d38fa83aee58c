"""The graph IR of jitinterp. It knows no op: the caller supplies the type rules.

Programs should import these names from `jitinterp`, which binds them to its ops.
"""

from .dims import Dim, Shape, SymbolicDim
from .errors import GraphError, JitError, ParseError
from .graph import Graph
from .nodes import Location, Node, Opaque, Stage, Value
from .types import Array, DType, TensorType

__all__ = [
    "Array",
    "DType",
    "Dim",
    "Graph",
    "GraphError",
    "JitError",
    "Location",
    "Node",
    "Opaque",
    "ParseError",
    "Shape",
    "Stage",
    "SymbolicDim",
    "TensorType",
    "Value",
]
