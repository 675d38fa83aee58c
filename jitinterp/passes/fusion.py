"""Makes `fused` nodes of pointwise ops and gathers, with the reductions or join that end them.

The walk goes backwards. A group sits where its last node was, and a node may join it only if
nothing before that place reads the node. So work is only ever delayed, and no cycle can form.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeAlias

from jitinterp_ir import Graph, Node, Shape, Stage, Value
from jitinterp_ir.dims import product

from ..ops import OPS, Kind
from ..ops.reductions import reduced_axes
from .rewrite import rename, rewrite, users
from .tied_zeros import may_tie

Fusable: TypeAlias = Callable[[Node], bool]

# These bound a kernel's compile time, and keep its loop within LLVM's will to vectorise.
MAX_NODES = 96
MAX_OPERANDS = 40
MAX_REDUCTIONS = 6
MAX_PIECES = 3  # of a concatenation that a kernel reads in place
LARGE = 1 << 14  # elements; from here on a temporary costs more than the launches that avoid it
WORTH_A_CALL = 1 << 10  # elements


def is_large(shape: Shape, least: int = LARGE) -> bool:
    size = product(shape)
    return not isinstance(size, int) or size >= least


@dataclass(eq=False)
class _Group:
    place: int
    shapes: set[Shape]  # a member has one of these, so that no element is computed twice
    nodes: list[Node] = field(default_factory=list)  # last first
    inputs: set[Value] = field(default_factory=set)
    whole: set[Value] = field(default_factory=set)  # the inputs that must be in memory
    axes: tuple[int, ...] | None = None  # that its reductions are over
    ends: int = 0  # its reductions and joins
    pieces: set[Value] = field(default_factory=set)  # of the concatenations that it reads
    has_ties: bool = False  # so it gets a reduction that looks for them

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        self.inputs = self.inputs.difference(node.outputs).union(node.inputs)
        kind = OPS[node.op].kind
        if kind is Kind.JOIN and len(self.nodes) > 1:
            self.pieces.update(node.inputs)
        self.has_ties |= may_tie(node)
        self.ends += kind in (Kind.REDUCTION, Kind.JOIN)
        if kind is Kind.REDUCTION:
            self.axes = reduced_axes(node)
        elif node.op == "gather":
            takes_rows = len(node.inputs[0].shape) >= len(node.inputs)
            self.whole.update(node.inputs if takes_rows else node.inputs[:1])

    def has_room(self, node: Node) -> bool:
        operands, (result,) = len(self.inputs.union(node.inputs)), node.outputs
        if len(self.nodes) >= MAX_NODES or operands > MAX_OPERANDS or result in self.whole:
            return False
        if node.op == "concatenate":
            is_read = result in self.pieces or result.shape in self.shapes
            reduces = self.axes is not None or self.has_ties
            is_simple = len(node.inputs) <= MAX_PIECES and not (reduces or self.whole)
            return is_read and is_simple and is_large(result.shape)
        if result in self.pieces or (self.pieces and (node.op == "gather" or may_tie(node))):
            return False
        if OPS[node.op].kind is Kind.REDUCTION:
            agrees = not self.ends or self.axes == reduced_axes(node)
            return agrees and self.ends < MAX_REDUCTIONS and _shape(node) in self.shapes
        return _shape(node) in self.shapes


def _shape(node: Node) -> Shape:
    """The shape that a node's loops run over."""
    return (node.inputs if OPS[node.op].kind is Kind.REDUCTION else node.outputs)[0].shape


def fuse(graph: Graph, fusable: Fusable, *, checks_ties: bool = True) -> Graph:
    """With `checks_ties`, groups also hold the `fmax` and `fmin` that `tied_zeros` is for."""

    def joins(node: Node) -> bool:
        is_checked = checks_ties and may_tie(node) and is_large(node.outputs[0].shape, WORTH_A_CALL)
        return is_checked or fusable(node)

    readers = users(graph)
    group_of: dict[Node | None, _Group] = {}
    for stage in graph.stages:
        group_of |= _form_groups(stage, readers, joins)

    def visit(node: Node) -> list[Node]:
        group = group_of.get(node)
        if group is None:
            return [node]
        return [_fused_node(group.nodes[::-1], readers)] if node is group.nodes[0] else []

    return rewrite(graph, visit)


def _form_groups(
    stage: Stage, readers: Mapping[Value, list[Node | None]], fusable: Fusable
) -> dict[Node | None, _Group]:
    end = next_write = len(stage.nodes)
    members = {node.outputs[0]: node for node in stage.nodes if fusable(node)}
    members = {value: node for value, node in members.items() if not _numpy_leads(node, members)}
    runs_at: dict[Node | None, int] = {}
    group_of: dict[Node | None, _Group] = {}
    group_at: dict[int, _Group] = {}
    latest: dict[Shape, _Group] = {}
    for place in reversed(range(end)):
        node = stage.nodes[place]
        runs_at[node], kind = place, OPS[node.op].kind
        next_write = place if node.op == "write" else next_write
        if not (node.outputs and node.outputs[0] in members) or len(node.inputs) > MAX_OPERANDS:
            continue
        group, shapes = None, {value.shape for value in node.inputs}
        if kind is not Kind.JOIN:
            shapes = {_shape(node)}
            needed = min((runs_at.get(user, end) for user in readers[node.outputs[0]]), default=end)
            reader, sibling = group_at.get(needed), latest.get(_shape(node))
            if reader and kind is not Kind.REDUCTION and reader.has_room(node):
                group = reader
            elif sibling and sibling.place < needed and sibling.has_room(node):
                group = sibling if _shares_a_pass(node, sibling, members) else None
            if group and node.op == "gather" and group.place > next_write:
                group = None  # the write would have to save all of the table first
        elif node.op == "concatenate":
            found = {group_of.get(user) for user in readers[node.outputs[0]]}
            if len(found) == 1 and (reader := found.pop()) and reader.has_room(node):
                group = reader
        if group is None:
            group = group_at[place] = _Group(place, shapes)
            latest |= dict.fromkeys(shapes, group)
        group.add(node)
        group_of[node], runs_at[node] = group, group.place
    return group_of


def _numpy_leads(node: Node, members: Mapping[Value, Node]) -> bool:
    """NumPy divides by one integer with a multiplication, and stops at the bool that decides."""
    if not node.inputs or not is_large((x := node.inputs[0]).shape, WORTH_A_CALL):
        return False
    if node.op == "floor_divide":
        return not node.inputs[1].shape
    return stops_early(node) and x not in members


def stops_early(node: Node) -> bool:
    is_search = node.op in ("any", "all", "max", "min", "argmax", "argmin")
    return is_search and node.inputs[0].dtype == bool and not node.outputs[0].shape


def _shares_a_pass(node: Node, group: _Group, members: Mapping[Value, Node]) -> bool:
    """Whether the node, or the pointwise work before it, reads an array that `group` does."""
    shape, found = _shape(node), list(node.inputs)
    for value in islice(found, MAX_NODES):  # the list grows on the way
        if value.shape and value in group.inputs:
            return True
        maker = members.get(value)
        if maker and value.shape == shape and OPS[maker.op].kind is Kind.POINTWISE:
            found += maker.inputs
    return not shape


def _fused_node(nodes: list[Node], readers: Mapping[Value, list[Node | None]]) -> Node:
    members = set(nodes)
    made = [node.outputs[0] for node in nodes]
    inputs = list(dict.fromkeys(v for node in nodes for v in node.inputs if v not in made))
    outputs = [v for v in made if not readers[v] or not members.issuperset(readers[v])]
    inner = {value: Value(value.type, f"x{index}") for index, value in enumerate(inputs)}
    inner |= {value: Value(value.type) for value in made}
    body = Stage(
        tuple(inner[value] for value in inputs),
        tuple(replace(rename(node, inner), outputs=(inner[node.outputs[0]],)) for node in nodes),
        tuple(inner[value] for value in outputs),
    )
    attrs = {"body": Graph("kernel", (body,))}
    return Node("fused", tuple(inputs), tuple(outputs), attrs, nodes[-1].location)


def inline(fused: Node) -> list[Node]:
    """The nodes of a group, in terms of the values around it."""
    body: Graph = fused.attrs["body"]
    outer = {node.outputs[0]: Value(node.outputs[0].type) for node in body.nodes}
    outer |= dict(zip(body.inputs + body.outputs, fused.inputs + fused.outputs, strict=True))
    return [replace(rename(n, outer), outputs=(outer[n.outputs[0]],)) for n in body.nodes]


def unfuse(graph: Graph) -> Graph:
    """Dissolve every group, so that kernels only ever see groups that `fuse` made."""

    def visit(node: Node) -> Iterable[Node]:
        if node.op == "while":
            return [replace(node, attrs={key: node.attrs[key] for key in ("test", "body")})]
        return inline(node) if node.op == "fused" else [node]

    return rewrite(graph, visit)
