"""Writes a drawing in Graphviz's DOT language."""

from itertools import groupby

from .drawing import Drawing, printable


def to_dot(drawing: Drawing) -> str:
    lines = [f"digraph {_quote(drawing.title)} {{", "  node [shape=box];"]
    groups = groupby(enumerate(drawing.boxes), lambda item: item[1].group)
    for cluster, (group, members) in enumerate(groups):
        lines.append(f"  subgraph cluster_{cluster} {{ label={_quote(group)};" if group else "  {")
        for number, box in members:
            label = _quote("\n".join(box.lines))
            lines.append(f"    n{number} [label={label}{', shape=ellipse' * box.is_round}];")
        lines.append("  }")
    lines += [f"  n{a} -> n{b} [label={_quote(label)}];" for a, b, label in drawing.arrows]
    return "\n".join([*lines, "}"])


def _quote(text: str) -> str:
    """Graphviz expands backslash escapes and HTML entities even inside quotes."""
    text = text.replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{printable(text)}"'
