"""Export to ONNX. Only `model` and `storage` import the `onnx` package, and they load late."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from jitinterp_ir import Graph

from ..errors import ExportError

if TYPE_CHECKING:
    from onnx import ModelProto


def export_onnx(
    graph: Graph,
    path: str | os.PathLike[str] | None = None,
    *,
    output_names: Sequence[str] | None = None,
) -> ModelProto:
    """The graph as an ONNX model of opset 18, which is also written to `path` if that is given.

    `output_names` has a name for each output of the graph.

    Raises ExportError for an op with no ONNX form, and for a trace that branched on a value.
    """
    if not isinstance(graph, Graph):
        raise TypeError(
            f"export_onnx takes a Graph, not a {type(graph).__name__}: use trace(f, *args)"
        )
    try:
        import_module("onnx")
    except ImportError as error:
        raise ExportError("export_onnx needs the onnx package: pip install onnx") from error
    from .model import build_model
    from .storage import embed, write

    try:
        model, arrays = build_model(graph, output_names)
    except UnicodeEncodeError as error:
        raise ExportError(f"cannot export the name {error.object!r}: it is not Unicode") from None
    if path is None:
        embed(model, arrays)
    else:
        write(model, arrays, path)
    return model
