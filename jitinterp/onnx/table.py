"""The table of ONNX forms, and the walk that applies them to a graph."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from jitinterp_ir import Graph, Node, Value
from jitinterp_ir.drawing import printable

from ..errors import ExportError
from ..passes.common_subexpressions import merge_common_subexpressions
from ..passes.constant_folding import fold_constants
from ..passes.dead_code import remove_dead_code
from ..passes.fusion import unfuse
from .program import OnnxProgram, Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

# `form(program, node, *operands)` gives the node's output, or a sequence of them.
FORMS: dict[str, Callable[..., Any]] = {}

EXEMPT = {
    **dict.fromkeys(["part", "component", "complex", "fft"], "ONNX has no complex arithmetic"),
    "fused": "groups are taken apart first",
    "watch": "the ops that it watches are refused",
}


def form(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        FORMS.update(dict.fromkeys(names, function))
        return function

    return register


def refusal(node: Node, cause: str, remedy: str) -> ExportError:
    return ExportError(f"cannot export {node.describe()}: {cause}. {remedy}.")


COMPLEX = "ONNX has no complex arithmetic", "Keep real and imaginary parts in separate arrays"


def refuse_complex(node: Node) -> None:
    if any(value.dtype.kind == "c" for value in (*node.inputs, *node.outputs)):
        raise refusal(node, *COMPLEX)


def simplify(graph: Graph) -> Graph:
    return remove_dead_code(merge_common_subexpressions(fold_constants(unfuse(graph))))


def emit_nodes(program: OnnxProgram, nodes: Sequence[Node], tensors: dict[Value, Tensor]) -> None:
    """Export the nodes, and add their outputs to `tensors`."""
    outer, is_watched = program.location, False
    for node in nodes:
        if node.op == "watch":
            is_watched = bool(node.attrs["flags"])
            continue
        if is_watched and node.inputs:
            cause = "np.errstate is set to raise or to call, and ONNX has no floating-point errors"
            raise refusal(node, cause, "Set it to 'ignore', and check the results instead")
        if node.op not in ("constant", "python"):  # a PythonOp may have no form for any dtype
            refuse_complex(node)
        # A model is shared, so it names the user's file without the folders.
        file, line = node.location or ("", 0)
        name = printable(file.replace("\\", "/").rpartition("/")[2])
        program.location = f"at {name}:{line}" if node.location else outer
        made = FORMS[node.op](program, node, *(tensors[value] for value in node.inputs))
        results = [made] if isinstance(made, Tensor) else made or []
        for value, result in zip(node.outputs, results, strict=True):
            tensors[value] = result.cast(value.dtype)
    program.location = outer


def inline(program: OnnxProgram, graph: Graph, operands: Sequence[Tensor]) -> list[Tensor]:
    """Export a subgraph into the open block."""
    graph = simplify(graph)
    tensors = dict(zip(graph.inputs, operands, strict=True))
    sizes = dict(program.block.sizes)
    emit_nodes(program, list(graph.nodes), tensors)
    program.block.sizes = sizes  # the symbols that it binds end with it
    return [tensors[value] for value in graph.outputs]
