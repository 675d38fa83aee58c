"""Applies nodes that were written for one seed to every row of an identity matrix."""

from collections.abc import Iterable, Sequence

from jitinterp_ir import Dim, Node, TensorType, Value
from jitinterp_ir.dims import product

from ..ops import OPS, Kind
from ..ops.selection import INT64
from .batched_forms import Operand, batched
from .sparse_rows import SparseRows
from .tape import read_from_outside
from .terms import Emitter, Term

MAX_ELEMENTS = 1 << 24  # of a temporary, unless a result is as large


def map_rows(
    emitter: Emitter, nodes: Sequence[Node], seed: Value, results: Sequence[Value]
) -> list[Term]:
    """The `results` of `nodes`, stacked, where `seed` has a one in each of its places in turn."""
    varying = {seed}
    for node in nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    trial = Emitter(emitter.makers.values())
    trial.location = emitter.location
    stacked = _vectorised(trial, nodes, varying, seed, results)
    added = set(trial.nodes).difference(nodes)
    allowed = max(MAX_ELEMENTS, _largest(stacked or ()))
    made = (x for node in added if OPS[node.op].kind is not Kind.VIEW for x in node.outputs)
    if stacked is not None and _largest(made) <= allowed:
        emitter.append(*trial.nodes)
        return list(map(emitter.term, stacked))
    return _one_by_one(emitter, nodes, varying, seed, results)


def _largest(values: Iterable[Value]) -> int:
    sizes = (product(value.shape) for value in values)
    return max((size for size in sizes if isinstance(size, int)), default=0)


def _vectorised(
    emitter: Emitter,
    nodes: Sequence[Node],
    varying: set[Value],
    seed: Value,
    results: Sequence[Value],
) -> list[Value] | None:
    """None if the rows cannot go side by side, because a node defines a size for each."""
    sparse, stacks = SparseRows(emitter, seed), dict[Value, Term]()

    def operand(value: Value) -> Operand:
        if value in sparse.layers and value not in stacks:
            stacks[value] = sparse.dense(value)
        return Operand(stacks.get(value) or emitter.term(value), value in varying)

    for node in nodes:
        if varying.isdisjoint(node.inputs):
            emitter.append(node)
            continue
        emitter.location = node.location
        if all(value in sparse.layers for value in node.inputs if value in varying):
            if sparse.follow(node):
                continue
            if total := sparse.contract(node):
                stacks[node.outputs[0]] = total
                continue
        operands = list(map(operand, node.inputs))
        found = batched(node, sparse.count, operands)
        if found is None:
            if _decides(node):
                return None
            rows = {v: x.term for v, x in zip(node.inputs, operands, strict=True) if x.has_rows}
            found = _scan(emitter, [node], rows, node.outputs, sparse.count)
        stacks.update(zip(node.outputs, found, strict=True))
    return [operand(value).stacked(sparse.count).value for value in results]


def _decides(node: Node) -> bool:
    return "binds" in node.attrs or not node.outputs


def _one_by_one(
    emitter: Emitter,
    nodes: Sequence[Node],
    varying: set[Value],
    seed: Value,
    results: Sequence[Value],
) -> list[Term]:
    """One loop over the rows, which makes each seed as it goes."""
    count, looped, inside = product(seed.shape), Emitter(), set(varying)
    places, place = emitter.iota(count), looped.placeholder(TensorType(INT64, ()))
    unit = place.equals(looped.term(places.value)).cast(seed.dtype)
    looped.append(Node("reshape", (unit.value,), (seed,), {"shape": seed.shape}, emitter.location))
    has_own_sizes = False  # any node after that may mention one
    for node in nodes:
        if (has_own_sizes and node.op != "constant") or not inside.isdisjoint(node.inputs):
            looped.append(node)
            inside.update(node.outputs)
            has_own_sizes |= _decides(node)
        else:
            emitter.append(node)
    return _scan(emitter, looped.nodes, {place.value: places}, results, count)


def _scan(
    emitter: Emitter,
    nodes: Sequence[Node],
    rows: dict[Value, Term],
    results: Sequence[Value],
    count: Dim,
) -> list[Term]:
    body = Emitter()
    body.append(*nodes)
    outputs = [body.term(value).op("copy", order="C") for value in results]
    outer = [emitter.term(value) for value in read_from_outside(body.nodes) if value not in rows]
    graph = body.graph("body", [*map(body.term, rows), *outer], outputs)
    counts = {"carried": 0, "scanned": len(rows), "length": count}
    return emitter.node("scan", *rows.values(), *outer, body=graph, **counts)
