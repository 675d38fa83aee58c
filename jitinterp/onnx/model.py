"""Turns a graph into a ModelProto: its interface, and the protobuf form of its nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from jitinterp_ir import Array, DType, Graph, SymbolicDim, Value
from jitinterp_ir.dims import symbols_in

from ..errors import ExportError
from ..graphs import verify
from . import calls as calls
from . import control as control
from . import linalg as linalg
from . import pointwise as pointwise
from . import reductions as reductions
from . import scipy as scipy
from . import selection as selection
from . import structure as structure
from .program import Block, OnnxNode, OnnxProgram, Tensor
from .table import COMPLEX, emit_nodes, simplify

OPSET, IR_VERSION = 18, 8
MAX_DEPTH = 30  # protobuf parses messages 100 deep, and each body takes three levels


def build_model(
    graph: Graph, output_names: Sequence[str] | None
) -> tuple[onnx.ModelProto, list[Array]]:
    """A model whose initialisers have no data yet, and the array for each."""
    verify(graph)
    graph = simplify(graph)
    stores = [node for node in graph.nodes if node.op == "store"]
    results = [*graph.outputs, *(node.outputs[0] for node in stores)]
    if not results:
        raise ExportError(f"cannot export {graph.name}: it has no outputs. Return an array.")
    inputs = [str(value.name) for value in graph.inputs]
    count = len(graph.outputs)
    wanted = ["output"] if count == 1 else [f"output_{i}" for i in range(count)]
    if output_names is not None:
        wanted = _checked_names(output_names, count, inputs)
    names = _unique([*wanted, *(f"{node.attrs['input']}_updated" for node in stores)], inputs)

    program = OnnxProgram([*inputs, *names])
    tensors = {value: Tensor(program, str(value.name), value.dtype) for value in graph.inputs}
    free: set[str] = set()
    for stage in graph.stages:
        sizes = program.block.sizes
        program.block.sizes = {dim: sizes[dim] for dim in sizes if symbols_in(dim) <= free}
        _bind_sizes(program, stage.inputs, tensors)
        free |= symbols_in(tuple(value.shape for value in stage.inputs))
        emit_nodes(program, stage.nodes, tensors)
    for name, value in zip([*inputs, *names], [*graph.inputs, *results], strict=True):
        if value.dtype.kind == "c":
            raise ExportError(f"cannot export {name!r} of {graph.name}: {'. '.join(COMPLEX)}.")
    for name, x in zip(names, program.finish([tensors[value] for value in results]), strict=True):
        program.block.steps.append(OnnxNode("Identity", [x.name], [name], {}, name))

    model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="jitinterp")
    model.opset_import.add(domain="", version=OPSET)
    model.graph.name = graph.name or "graph"
    model.graph.input.extend(_declare(str(value.name), value, free) for value in graph.inputs)
    model.graph.output.extend(_declare(n, v, free) for n, v in zip(names, results, strict=True))
    used = _fill(model.graph, program, program.block, set(names), 0)
    constants = {name: array for name, array in program.constants.items() if name in used}
    for name, array in constants.items():
        model.graph.initializer.add(name=name, data_type=_code(array.dtype), dims=array.shape)
    return model, list(constants.values())


def _checked_names(names: Sequence[str], count: int, inputs: Sequence[str]) -> list[str]:
    is_list = isinstance(names, Sequence) and not isinstance(names, str)
    if not is_list or not all(isinstance(name, str) for name in names):
        raise TypeError(f"output_names takes a list of strings, not {names!r}")
    if len(names) != count:
        raise ExportError(f"the graph needs {count} output names, but got {len(names)}")
    for k, name in enumerate(names):
        if not name:
            raise ExportError("an output's name cannot be empty")
        if name in inputs or name in names[:k]:
            owner = "an input" if name in inputs else "another output"
            raise ExportError(f"cannot name an output {name!r}: {owner} has that name")
    return list(names)


def _unique(wanted: Sequence[str], inputs: Sequence[str]) -> list[str]:
    taken, names = set(inputs), []
    for name in wanted:
        while name in taken:
            name += "_"
        taken.add(name)
        names.append(name)
    return names


def _bind_sizes(
    program: OnnxProgram, inputs: Sequence[Value], tensors: dict[Value, Tensor]
) -> None:
    """Runtimes do not compare axes of one name, and would broadcast one of size 1."""
    others = []
    for value in inputs:
        for axis, dim in enumerate(value.shape):
            if isinstance(dim, SymbolicDim):
                size = tensors[value].shape().take(axis)
                if dim.name and dim not in program.block.sizes:
                    program.block.sizes[dim] = size
                else:
                    others.append((size, dim, f"axis {axis} of {value.name} has size {dim}"))
    for size, dim, requirement in others:
        program.fail_if(~size.equals(program.size(dim)), requirement)


def _code(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def _declare(name: str, value: Value, free: set[str]) -> onnx.ValueInfoProto:
    """A size that depends on values has no name."""
    shape = [
        dim if isinstance(dim, int) else str(dim) if symbols_in(dim) <= free else None
        for dim in value.shape
    ]
    return helper.make_tensor_value_info(name, _code(value.dtype), shape)


def _fill(
    proto: onnx.GraphProto, program: OnnxProgram, block: Block, needed: set[str], depth: int
) -> set[str]:
    """Add the steps that the `needed` names depend on. Gives every name that those read."""
    if depth > MAX_DEPTH:
        raise ExportError(
            f"cannot export branches and loops nested over {MAX_DEPTH} deep: protobuf cannot read "
            "them. Replace the inner branches with np.where."
        )
    nodes = []
    for step in reversed(block.steps):
        if needed.isdisjoint(step.outputs):
            continue
        needed.update(step.inputs)
        attrs: dict[str, Any] = dict(step.attrs)
        for key, item in step.attrs.items():
            if isinstance(item, np.dtype):
                attrs[key] = _code(item)
            elif isinstance(item, Block):
                attrs[key] = body = onnx.GraphProto(name=f"{step.outputs[0]}_{key}")
                for declared, values in [(body.input, item.inputs), (body.output, item.outputs)]:
                    for x in values:
                        shape: list[int] | None = [] if x.name in program.scalars else None
                        declared.append(
                            helper.make_tensor_value_info(x.name, _code(x.dtype), shape)
                        )
                needed |= _fill(body, program, item, {x.name for x in item.outputs}, depth + 1)
        nodes.append(helper.make_node(step.op, step.inputs, step.outputs, step.name, **attrs))
    proto.node.extend(reversed(nodes))
    return needed
