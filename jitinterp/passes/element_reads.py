"""Finds the arrays that a loop carries, but of which a pass reads only some elements or rows.

The gradient of such a loop keeps what each pass has read, and not the whole array.
"""

from jitinterp_ir import Graph, Node
from jitinterp_ir.dims import symbols_in


def reads_by_place(body: Graph) -> dict[int, list[Node]]:
    """For each such place in the carry, the `gather` and `index` nodes that read it."""
    bound = {name for node in body.nodes for name in node.attrs.get("binds", ())}
    owners = {x: k for k, x in enumerate(body.inputs[: len(body.outputs)]) if x.shape}
    reads: dict[int, list[Node]] = {place: [] for place in owners.values()}
    whole = set[int]()
    for node in body.nodes:
        whole.update(owners[value] for value in node.inputs[1:] if value in owners)
        if not node.inputs or (place := owners.get(node.inputs[0])) is None:
            continue
        result = node.outputs[0] if node.outputs else node.inputs[0]
        is_part = len(result.shape) < len(node.inputs[0].shape) and bound.isdisjoint(
            symbols_in(result.shape)
        )
        if node.op == "write" and node.attrs.get("combine") in (None, "add", "subtract"):
            owners[result] = place
        elif node.op in ("gather", "index") and is_part:
            reads[place].append(node)
        else:
            whole.add(place)
    whole.update(owners[x] for k, x in enumerate(body.outputs) if owners.get(x, k) != k)
    return {place: nodes for place, nodes in reads.items() if place not in whole}
