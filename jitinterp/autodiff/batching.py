"""Applies nodes that were written for one seed to every row of an identity matrix."""

from collections.abc import Iterable, Sequence
from functools import reduce

from jitinterp_ir import Dim, Node, TensorType, Value
from jitinterp_ir.dims import product

from ..ops import OPS, Kind
from ..ops.selection import INT64
from .batched_forms import Operand, batched
from .sparse_rows import SparseRows
from .tape import own_arrays, read_from_outside
from .terms import Emitter, Term

MAX_ELEMENTS = 1 << 24  # of a temporary, unless a result is as large


def map_rows(
    emitter: Emitter, nodes: Sequence[Node], seed: Value, results: Sequence[Value]
) -> list[Term]:
    """The `results` of `nodes`, stacked, where `seed` has a one in each of its places in turn.

    A rule hides the infinities of a matrix from the zeros of a cotangent, which gives each row a
    matrix of its own. So the rows share their products if there is nothing to hide, and else take
    turns.
    """
    varying = _varying(nodes, seed)
    exemptions = _exemptions(nodes, varying)
    if not exemptions or any(map(_decides, nodes)):
        return _side_by_side(emitter, nodes, seed, results)
    masks = list(dict.fromkeys(exemptions.values()))
    tests = needed(nodes, masks)
    emitter.append(*tests)
    done = set(tests)
    rest = [node for node in nodes if node not in done]
    plain = needed([_first_choice(node) if node in exemptions else node for node in rest], results)
    fast, slow = _branch(emitter), _branch(emitter)
    outputs = [
        own_arrays(fast, _side_by_side(fast, plain, seed, results)),
        own_arrays(slow, _one_by_one(slow, rest, varying, seed, results)),
    ]
    operands = list(map(emitter.term, read_from_outside(fast.nodes + slow.nodes)))
    graphs = {
        name: branch.graph(name, operands, list(map(branch.term, values)))
        for name, branch, values in zip(("then", "otherwise"), (fast, slow), outputs, strict=True)
    }
    flags = (emitter.term(x).op("all", axes=tuple(range(len(x.shape)))) for x in masks)
    return emitter.node("cond", reduce(Term.__and__, flags), *operands, **graphs)


def needed(nodes: Sequence[Node], values: Iterable[Value]) -> list[Node]:
    """The nodes that give these values, or define sizes. No later pass drops one that can fail."""
    kept, live = [], set(values)
    for node in reversed(nodes):
        if "binds" in node.attrs or not live.isdisjoint(node.outputs):
            kept.append(node)
            live.update(node.inputs)
    return kept[::-1]


def _varying(nodes: Sequence[Node], seed: Value) -> set[Value]:
    varying = {seed}
    for node in nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    return varying


def _exemptions(nodes: Sequence[Node], varying: set[Value]) -> dict[Node, Value]:
    """Each `where(exempt | used, x, y)` in which only `used` varies, and its `exempt`."""
    makers, found = {value: node for node in nodes for value in node.outputs}, {}
    for node in nodes:
        if node.op != "where" or node.inputs[0] not in varying or node.inputs[1] in varying:
            continue
        either = makers[node.inputs[0]]
        if either.op == "bitwise_or" and either.inputs[0] not in varying:
            source = makers.get(either.inputs[0])
            while source and source.op in ("index", "all"):
                source = makers.get(source.inputs[0])
            if source and source.op == "isfinite":
                found[node] = either.inputs[0]
    return found


def _first_choice(where: Node) -> Node:
    x, shape = where.inputs[1], where.outputs[0].shape
    op = "reshape" if x.shape == shape else "broadcast"
    return Node(op, (x,), where.outputs, {"shape": shape}, where.location)


def _branch(emitter: Emitter) -> Emitter:
    return emitter.inner(emitter.makers.values())


def _side_by_side(
    emitter: Emitter, nodes: Sequence[Node], seed: Value, results: Sequence[Value]
) -> list[Term]:
    trial, varying = _branch(emitter), _varying(nodes, seed)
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
