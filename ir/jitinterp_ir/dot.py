"""Draws a graph in Graphviz's DOT language."""

from .graph import Graph, Value
from .printer import attr_text


def to_dot(graph: Graph) -> str:
    """One box for each node, one cluster for each stage, and the types on the edges."""
    lines = [f"digraph {_quote(graph.name)} {{", "  node [shape=box];"]
    sources: dict[Value, str] = {}
    edges: list[tuple[Value, str]] = []

    def vertex(label: str, style: str = "") -> str:
        name = f"n{len(lines)}"
        lines.append(f"    {name} [label={_quote(label)}{style}];")
        return name

    for number, stage in enumerate(graph.stages):
        lines.append(f'  subgraph cluster_{number} {{ label="stage {number}";')
        for value in stage.inputs:
            sources[value] = vertex(value.name or "", ", shape=ellipse")
        for node in stage.nodes:
            details = [_detail(key, item) for key, item in node.attrs.items()]
            name = vertex("\n".join([node.op, *details]))
            edges += [(value, name) for value in node.inputs]
            sources.update(dict.fromkeys(node.outputs, name))
        for index, value in enumerate(stage.outputs):
            edges.append((value, vertex(f"output {index}", ", shape=ellipse")))
        lines.append("  }")
    lines += [f"  {sources[v]} -> {user} [label={_quote(str(v.type))}];" for v, user in edges]
    return "\n".join([*lines, "}"])


def _detail(key: str, item: object) -> str:
    if isinstance(item, Graph):
        return "\n".join(node.op for node in item.nodes)
    return f"{key}={attr_text(item, brief=True)}"


def _quote(text: str) -> str:
    """Graphviz expands backslash escapes and HTML entities even inside quotes."""
    text = text.replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return '"' + "".join(c if c.isprintable() else "\ufffd" for c in text) + '"'
