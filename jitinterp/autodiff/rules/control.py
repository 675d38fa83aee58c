"""Branches, loops and custom rules. A branch or a pass of a loop is computed again on the way back.

So a loop stores its carry for each pass, and nothing else. Of an array that a pass only indexes, it
stores just the elements that were read.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jitinterp_ir import Dim, Graph, Node, TensorType, Value
from jitinterp_ir.builder import frozen

from ...ops import infer_types
from ...ops.selection import INT64
from ...passes.element_reads import reads_by_place
from ...passes.rewrite import instantiate, rename
from ..subgraphs import Body, active_operands, pick
from ..table import NO_RULE, Contribution, derivative
from ..terms import Emitter, Term

Cotangents = Sequence[Term | None]
Reads = Mapping[int, Sequence[Node]]  # as `reads_by_place` gives them


def _spread(results: Sequence[Term], places: Sequence[int], count: int) -> list[Contribution]:
    """What has been through a subgraph may have been through a `where`."""
    found = dict(zip(places, results, strict=True))
    return [found[place].masked() if place in found else None for place in range(count)]


def _with_more_outputs(
    y: Term, operands: Sequence[Term], *before: Node, **attrs: Any
) -> list[Term]:
    """Change the node that makes `y`, and return the outputs that this adds."""
    emitter = y.emitter
    old = emitter.makers[y.value]
    if old not in emitter.replaced:
        attrs, inputs = {**old.attrs, **attrs}, tuple(x.value for x in operands)
        kinds = infer_types(old.op, [value.type for value in inputs], attrs)
        outputs = (*old.outputs, *map(Value, kinds[len(old.outputs) :]))
        emitter.replaced[old] = [*before, replace(old, inputs=inputs, outputs=outputs, attrs=attrs)]
    return [emitter.term(value) for value in emitter.replaced[old][-1].outputs[len(old.outputs) :]]


@derivative("cond")
def _cond(
    gs: Cotangents, ys: list[Term], flag: Term, *xs: Term, **branches: Graph
) -> list[Contribution]:
    seeded = [k for k, g in enumerate(gs) if g]
    wanted = [k for k, x in enumerate(xs) if x.is_active]

    def backward(name: str) -> Graph:
        body = Body(flag.emitter)
        operands, seeds = body.take(xs), body.take(pick(gs, seeded))
        results = pick(body.run(branches[name], operands), seeded)
        found = body.back(list(zip(results, seeds, strict=True)), pick(operands, wanted))
        return body.graph(name, operands + seeds, found)

    graphs = {name: backward(name) for name in branches}
    results = flag.emitter.node("cond", flag, *xs, *pick(gs, seeded), **graphs)
    return [None, *_spread(results, wanted, len(xs))]


def _saving_carries(outer: Emitter, body: Graph, carried: int, reads: Reads) -> Graph:
    """The body of a scan that also gives each pass's carry, or what is read of a place in it."""
    inner = Body(outer)
    operands = [inner.placeholder(value.type) for value in body.inputs]
    results = inner.run(body, operands)
    kept = [x for place, x in enumerate(operands[:carried]) if place not in reads]
    return inner.graph("body", operands, [*results, *kept, *_read_in(inner, body, reads)])


def _read_in(inner: Body, body: Graph, reads: Reads) -> list[Term]:
    """The results of those nodes, in the copy of the body that `inner` begins with."""
    copies = dict(zip(body.nodes, inner.nodes, strict=False))
    return [inner.term(copies[node].outputs[0]) for nodes in reads.values() for node in nodes]


@derivative("scan")
def _scan(
    gs: Cotangents, ys: list[Term], *xs: Term, body: Graph, carried: int, scanned: int, length: Dim
) -> list[Contribution]:
    saved = _with_more_outputs(ys[0], xs, body=_saving_carries(ys[0].emitter, body, carried, {}))
    found = _scan_back(gs, xs, lambda: saved, body, carried, scanned, length, {})
    assert found is not None
    return found


@derivative("while")
def _while(
    gs: Cotangents, ys: list[Term], *xs: Term, test: Graph, body: Graph
) -> list[Contribution]:
    """The loop counts its passes, and is then run again as a scan."""
    emitter, carried = ys[0].emitter, len(ys)

    def counting(graph: Graph) -> Graph:
        inner = Body(emitter)
        operands, counter = inner.take(xs), inner.placeholder(TensorType(INT64, ()))
        results = inner.run(graph, operands) + ([counter + 1] if graph is body else [])
        return inner.graph(graph.name, [*operands[:carried], counter, *operands[carried:]], results)

    zero = Node("constant", (), (Value(TensorType(INT64, ())),), {"value": frozen(0, INT64)})
    operands = [*xs[:carried], emitter.term(zero.outputs[0]), *xs[carried:]]
    (passes,) = _with_more_outputs(ys[0], operands, zero, test=counting(test), body=counting(body))
    length = emitter.dimension(passes)
    counts = {"carried": carried, "scanned": 0, "length": length}

    def back(reads: Reads) -> list[Contribution] | None:
        def saved() -> list[Term]:
            saving = _saving_carries(emitter, body, carried, reads)
            return emitter.node("scan", *xs, body=saving, **counts)[carried:]

        return _scan_back(gs, xs, saved, body, carried, 0, length, reads)

    found = back(reads_by_place(body)) or back({})
    assert found is not None
    return found


def _scan_back(
    gs: Cotangents,
    xs: Sequence[Term],
    save: Callable[[], Sequence[Term]],
    body: Graph,
    carried: int,
    scanned: int,
    length: Dim,
    reads: Reads,
) -> list[Contribution] | None:
    """A scan from the last pass to the first. It carries the totals for the fixed operands too.

    Returns None if it turns out to need more of an array than the `reads`.
    """
    emitter = xs[0].emitter
    active = active_operands(body, (k for k, x in enumerate(xs) if x.is_active), carried)
    carries = [k for k in active if k < carried]
    rows = [k for k in active if carried <= k < carried + scanned]
    fixed = [k for k in active if k >= carried + scanned]
    seeded = [k for k in range(carried, len(gs)) if gs[k]]
    start = [(k < carried and gs[k]) or emitter.full(0, xs[k].value.type) for k in carries + fixed]
    sequences = [*xs[carried : carried + scanned], *pick(gs, seeded)]

    inner = Body(emitter)
    totals, given = inner.take(start), inner.take(sequences, rows=True)
    carry, rest = (
        [inner.placeholder(x.value.type) for x in xs[:carried]],
        inner.take(xs[carried + scanned :]),
    )
    operands = carry + given[:scanned] + rest
    results = inner.run(body, operands)
    read = _read_in(inner, body, reads)
    has_choices = any(node.op in ("where", "cond") for node in body.nodes)
    seeded_terms = pick(results, carries) + pick(operands, fixed) + pick(results, seeded)
    cotangents = [x.masked(has_choices) for x in totals] + given[scanned:]
    places = carries + fixed + rows
    found = inner.back(list(zip(seeded_terms, cotangents, strict=True)), pick(operands, places))
    kept = [x for place, x in enumerate(carry) if place not in reads]
    if reads:
        taped = [inner.placeholder(x.value.type) for x in read]
        renamed = {x.value: y.value for x, y in zip(read, taped, strict=True)}
        found = [inner.term(renamed.get(x.value, x.value)) for x in found]
        live = _keep_needed(inner, renamed, found)
        if any(carry[place].value in live for place in reads):
            return None
        kept += taped
    sequences = [*save(), *sequences]
    outputs = emitter.node(
        "scan",
        *start,
        *(x.flip(0) for x in sequences),
        *xs[carried + scanned :],
        body=inner.graph("body", totals + kept + given + rest, found),
        carried=len(start),
        scanned=len(sequences),
        length=length,
    )
    outputs[len(start) :] = [x.flip(0) for x in outputs[len(start) :]]
    return _spread(outputs, places, len(xs))


def _keep_needed(
    inner: Body, renamed: Mapping[Value, Value], results: Sequence[Term]
) -> set[Value]:
    """Drop the nodes that only check what the first run has checked. Returns the values in use."""
    live, kept = {x.value for x in results}, []
    for node in reversed(inner.updated(inner.nodes)):
        if "binds" in node.attrs or not live.isdisjoint(node.outputs):
            kept.append(rename(node, renamed))
            live.update(kept[-1].inputs)
    inner.nodes, inner.replaced = kept[::-1], {}
    return live


@derivative("custom_gradient")
def _custom(
    gs: Cotangents, ys: list[Term], *xs: Term, backward: Graph, hidden: int, **attrs: Any
) -> list[Contribution]:
    emitter, count = ys[0].emitter, len(ys)
    pairs = zip(gs, ys, strict=True)
    seeds = [g.conjugate() if g else emitter.full(0, y.value.type) for g, y in pairs]
    kept = xs[len(xs) - (len(backward.inputs) - count) :]
    nodes, results = instantiate(backward, [x.value for x in (*seeds, *kept)])
    emitter.append(*nodes)
    found = [emitter.term(value).masked(any(g.is_masked for g in seeds)) for value in results]
    return [*[None] * count, *(x.conjugate() for x in found), *[NO_RULE] * hidden]
