"""The drawing of a graph: a box for each node, a group for each stage, and types on the arrows."""

from .drawing import Box, Drawing
from .nodes import Structure, Value
from .printer import attr_text


def draw(graph: Structure) -> Drawing:
    drawing, sources = Drawing(graph.name), dict[Value, tuple[int, str]]()

    def add(box: Box, inputs: tuple[Value, ...], outputs: tuple[Value, ...]) -> None:
        number = drawing.add(box, [sources[value] for value in inputs])
        sources.update({value: (number, str(value.type)) for value in outputs})

    for number, stage in enumerate(graph.stages):
        group = f"stage {number}"
        for value in stage.inputs:
            add(Box((value.name or "",), group, is_round=True), (), (value,))
        for node in stage.nodes:
            details = [line for key, item in node.attrs.items() for line in _detail(key, item)]
            box = Box((node.op, *details), group, tip=str(node.location or ""))
            add(box, node.inputs, node.outputs)
        for index, value in enumerate(stage.outputs):
            add(Box((f"output {index}",), group, is_round=True), (value,), ())
    return drawing


def _detail(key: str, item: object) -> list[str]:
    if isinstance(item, Structure):
        return [f"{key}: {', '.join(node.op for node in item.nodes)}"]
    return [f"{key}={attr_text(item, brief=True)}"]
