"""Writes a graph as text that `parser` reads back exactly. docs/graphs.md gives the grammar."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from .nodes import Node, Opaque, Structure, Value
from .types import DTYPE_NAMES, Array, TensorType

PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
BRIEF_ELEMENTS = 8


def to_text(graph: Structure, *, brief: bool = False) -> str:
    """The text form. `brief` leaves out the elements of large constants, for reading only."""
    return "\n".join(_graph_lines(graph, brief))


def value_names(graph: Structure) -> dict[Value, str]:
    """Inputs keep their names, and the other values are numbered in order."""
    names = {value: "%" + _name(value.name or "") for value in graph.inputs}
    results = (value for node in graph.nodes for value in node.outputs)
    return names | {value: f"%{number}" for number, value in enumerate(results)}


def attr_text(item: Any, *, brief: bool = False) -> str:
    if isinstance(item, tuple):
        parts = [attr_text(part, brief=brief) for part in item]
        return f"({', '.join(parts)}{',' if len(parts) == 1 else ''})"
    if isinstance(item, str):
        return json.dumps(item)
    if isinstance(item, np.dtype):
        return f"dtype({DTYPE_NAMES[item]})"
    if isinstance(item, np.ndarray):
        elements = "..." if brief and item.size > BRIEF_ELEMENTS else _elements(item)
        return f"{TensorType(item.dtype, item.shape)}{{{elements}}}"
    if isinstance(item, Opaque) and item.spelling:
        return f"named({', '.join(attr_text(part) for part in item.spelling)})"
    if isinstance(item, Opaque):
        return f"opaque({json.dumps(item.label)})"
    if isinstance(item, Structure):
        return "\n    ".join(_graph_lines(item, brief))
    return str(item)


def _name(name: str) -> str:
    return name if PLAIN_NAME.fullmatch(name) else json.dumps(name)


def _graph_lines(graph: Structure, brief: bool) -> Iterator[str]:
    names = value_names(graph)
    yield f"graph {_name(graph.name)} {{"
    for stage in graph.stages:
        yield f"  stage({', '.join(f'{names[v]}: {v.type}' for v in stage.inputs)}) {{"
        for node in stage.nodes:
            yield from f"    {_node_text(node, names, brief)}".split("\n")
        yield f"    return({', '.join(names[value] for value in stage.outputs)})"
        yield "  }"
    yield "}"


def _node_text(node: Node, names: dict[Value, str], brief: bool) -> str:
    operands = [names[value] for value in node.inputs]
    operands += [f"{key}={attr_text(item, brief=brief)}" for key, item in node.attrs.items()]
    text = f"{node.op}({', '.join(operands)})"
    if node.outputs:
        text = ", ".join(f"{names[v]}: {v.type}" for v in node.outputs) + " = " + text
    if node.location:
        text += f" @ {json.dumps(node.location.file)}:{node.location.line}"
    return text


def _elements(array: Array) -> str:
    flat = array.ravel()
    if flat.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    if flat.dtype.kind != "f":
        return ", ".join(map(str, flat.tolist()))
    return ", ".join(map(_float_text, flat))


def _float_text(number: np.floating[Any]) -> str:
    """The shortest decimal that reads back exactly, or else the bits, as for an unusual NaN."""
    # Not str(number): that obeys the print options, which may round.
    text = repr(float(np.format_float_scientific(number)))
    if number.dtype.type(text).tobytes() == number.tobytes():
        return text
    return hex(int(number.view(f"u{number.itemsize}")))
