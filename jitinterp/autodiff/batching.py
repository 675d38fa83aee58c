"""Applies nodes that were written for one row to many: those of a `vmap`, or of an identity matrix.

The rows go side by side, in ops with one more axis, where those have `batched_forms` and their
temporaries stay small. Otherwise they take turns, in a `scan`.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from jitinterp_ir import Dim, Node, TensorType, Value
from jitinterp_ir.dims import product, symbols_in

from ..ops import OPS, Kind
from ..ops.selection import INT64
from ..passes.rewrite import instantiate
from ..passes.subgraphs import nodes_inside
from ..tracing.recording.recorder import current
from .batched_forms import Operand, batched
from .sparse_rows import SparseRows
from .tape import own_arrays, read_from_outside
from .terms import Emitter, Term

MAX_ELEMENTS = 1 << 24  # of a temporary, unless a result is as large
MAX_SCANS = 2  # for the nodes that have no batched form. With more, one loop around all is better
MAX_BOTH_SIDES = 40  # nodes in a branch


def side_by_side(scan: Node) -> list[Node]:
    """Nodes with the same outputs as a `scan` that has no carry. They may be just that scan."""
    scanned, count, emitter = scan.attrs["scanned"], scan.attrs["length"], Emitter()
    rows = [Value(value.type) for value in scan.attrs["body"].inputs[:scanned]]
    nodes, results = instantiate(scan.attrs["body"], [*rows, *scan.inputs[scanned:]])
    nodes = _with_both_sides(nodes, _varying(nodes, *rows))
    stacks = {row: emitter.term(value) for row, value in zip(rows, scan.inputs, strict=False)}
    stacked = _vectorised(emitter, nodes, _varying(nodes, *rows), stacks, results, count)
    if stacked is None or sum(n.op == "scan" and n not in nodes for n in emitter.nodes) > MAX_SCANS:
        return [scan]
    if not _has_small_temporaries(emitter, nodes, [*scan.inputs, *stacked], current().hint):
        return [scan]
    ends = zip(stacked, scan.outputs, strict=True)
    return [
        *emitter.nodes,
        *(Node("copy", (x,), (y,), {"order": "C"}, scan.location) for x, y in ends),
    ]


def _with_both_sides(nodes: Sequence[Node], varying: set[Value]) -> list[Node]:
    """A short branch that cannot fail becomes a `where`, so that each row can take its own side."""
    emitter = Emitter()
    for node in nodes:
        if node.op != "cond" or varying.isdisjoint(node.inputs) or not _is_short_and_safe(node):
            emitter.append(node)
            continue
        flag, *operands = node.inputs
        sides = [instantiate(node.attrs[name], operands) for name in ("then", "otherwise")]
        for inner, _ in sides:
            emitter.append(*_with_both_sides(inner, _varying(inner, *operands)))
        for *choices, y in zip(sides[0][1], sides[1][1], node.outputs, strict=True):
            emitter.append(Node("where", (flag, *choices), (y,), {}, node.location))
    return emitter.nodes


def _is_short_and_safe(cond: Node) -> bool:
    inside = [node for node in nodes_inside(cond) if node.op not in ("constant", "cond")]
    return len(inside) <= MAX_BOTH_SIDES and all(
        OPS[node.op].kind is not Kind.OTHER
        and not OPS[node.op].can_fail(node)
        and not (OPS[node.op].kind is not Kind.POINTWISE and _depends_on_sizes(node))
        for node in inside
    )


def _depends_on_sizes(node: Node) -> bool:
    """A view or a reduction fails at some sizes, which the other side may be there to avoid."""
    shapes = tuple(value.shape for value in node.inputs)
    return bool(symbols_in((shapes, tuple(node.attrs.values())))) or any(0 in s for s in shapes)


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


def _varying(nodes: Sequence[Node], *rows: Value) -> set[Value]:
    varying = set(rows)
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
    sparse = SparseRows(trial, seed)
    stacked = _vectorised(trial, nodes, varying, {}, results, sparse.count, sparse)
    if stacked is not None and _has_small_temporaries(trial, nodes, stacked):
        emitter.append(*trial.nodes)
        return list(map(emitter.term, stacked))
    return _one_by_one(emitter, nodes, varying, seed, results)


def _has_small_temporaries(
    emitter: Emitter,
    before: Sequence[Node],
    needed_anyway: Iterable[Value],
    hint: Callable[[Dim], Dim] = lambda size: size,
) -> bool:
    """Without a `hint` of what they are, sizes that may change count as small."""

    def largest(values: Iterable[Value]) -> int:
        sizes = (product(value.shape) for value in values)
        known = (hint(n) for n in sizes if symbols_in(n) <= current().sizes.keys())
        return max((size for size in known if isinstance(size, int)), default=0)

    added = set(emitter.nodes).difference(before)
    made = (x for node in added if OPS[node.op].kind is not Kind.VIEW for x in node.outputs)
    return largest(made) <= max(MAX_ELEMENTS, largest(needed_anyway))


def _vectorised(
    emitter: Emitter,
    nodes: Sequence[Node],
    varying: set[Value],
    stacks: dict[Value, Term],
    results: Sequence[Value],
    count: Dim,
    sparse: SparseRows | None = None,
) -> list[Value] | None:
    """None if the rows cannot go side by side, because a node defines a size for each."""

    def operand(value: Value) -> Operand:
        if sparse and value in sparse.layers and value not in stacks:
            stacks[value] = sparse.dense(value)
        return Operand(stacks.get(value) or emitter.term(value), value in varying)

    for node in nodes:
        if varying.isdisjoint(node.inputs):
            emitter.append(node)
            continue
        emitter.location = node.location
        if sparse and all(value in sparse.layers for value in node.inputs if value in varying):
            if sparse.follow(node):
                continue
            if total := sparse.contract(node):
                stacks[node.outputs[0]] = total
                continue
        operands = list(map(operand, node.inputs))
        found = batched(node, count, operands)
        if found is None:
            if _decides(node):
                return None
            rows = {v: x.term for v, x in zip(node.inputs, operands, strict=True) if x.has_rows}
            found = _scan(emitter, [node], rows, node.outputs, count)
        stacks.update(zip(node.outputs, found, strict=True))
    return [operand(value).stacked(count).value for value in results]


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
