"""Forward mode: from the nodes that compute some values to the nodes that compute their tangents.

A backward pass is linear in its seed, and the backward pass of *that* runs forwards. So a stretch
of straight-line code gets its tangents from the reverse rules, applied twice, and hardly any op
needs a second rule. A branch or a loop cannot be done so without a tape. It carries its tangents
instead, beside its values, which takes the same memory however many passes it makes.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jitinterp_ir import Graph, Node, Value

from ..ops import OPS, Kind, infer_types
from .batching import needed
from .reverse import active_values, pull_back
from .subgraphs import Body, active_operands, pick
from .table import RULES, MissingDerivative
from .tape import read_from_outside
from .terms import Emitter, Term

# Tangents, as `rule(t, y, x)`, of the ops whose reverse rule is linear as a whole but not op by op.
_DIRECT: dict[str, Callable[[Term, Term, Term], Any]] = {
    "expm": lambda t, y, a: RULES["expm"](t, y, a.mT)[0],
}
_APART = ("cond", "while", "scan", *_DIRECT)  # these end a stretch
_LINEAR = {"add", "subtract", "negative", "positive", "conjugate", "copy", "cast", "where", "sum"}
_LINEAR |= {"gather", "compress", "fft", "complex", "component"}
_PRODUCTS = ("multiply", "matmul", "correlate", "chain")  # linear in either operand, but not both


def push_forward(
    emitter: Emitter,
    forward: Sequence[Node],
    given: Mapping[Value, Term],
    results: Sequence[Value],
    *,
    in_place: bool,
) -> list[Term]:
    """The tangents of `results`, given those of some values. Raises MissingDerivative.

    With `in_place`, each branch and loop is replaced by one that gives its tangents too: see
    `Emitter.replaced`. Without, it is run a second time.
    """
    forward = [node for node in forward if given.keys().isdisjoint(node.outputs)]
    walk = _Walk(emitter, forward, given, results)
    for node in forward:
        if node.op in _APART and not walk.wanted.isdisjoint(node.outputs):
            walk.reach(node.inputs)
            emitter.location = node.location
            if node.op in _DIRECT:
                (x,), (y,) = node.inputs, node.outputs
                walk.tangents[y] = _DIRECT[node.op](walk.tangent(x), *map(emitter.term, (y, x)))
            else:
                walk.control(node, in_place=in_place)
    walk.reach(results)
    return [walk.tangent(value) for value in results]


class _Walk:
    def __init__(
        self,
        emitter: Emitter,
        forward: Sequence[Node],
        given: Mapping[Value, Term],
        results: Sequence[Value],
    ) -> None:
        self.emitter, self.tangents, self.results = emitter, dict(given), results
        self.active, self.wanted = active_values(forward, given), set[Value]()
        self.wanted.update(self.active.intersection(results))
        for node in reversed(forward):
            if not self.wanted.isdisjoint(node.outputs):
                self.wanted.update(self.active.intersection(node.inputs))
        self.waiting = list(forward)
        # A rule may look at how its operands were made, but not past the start of its stretch.
        self.fixed = [
            node for node in emitter.makers.values() if self.active.isdisjoint(node.outputs)
        ]

    def tangent(self, value: Value) -> Term:
        return self.tangents.get(value) or self.emitter.full(0, value.type)

    def reach(self, values: Iterable[Value]) -> None:
        """Find these tangents, from those that are known, through code with no branch or loop."""
        live, stretch = set(values), list[Node]()
        for node in reversed(self.waiting):
            is_taken = node.op == "guard" or not live.isdisjoint(node.outputs)
            if is_taken and (node.op not in _APART or self.active.isdisjoint(node.outputs)):
                stretch.append(node)
                live.update(node.inputs if node.outputs else ())
        inside = {node for node in stretch if not self.wanted.isdisjoint(node.outputs)}
        self.waiting = [node for node in self.waiting if node not in inside]
        read = {*self.results, *(value for node in self.waiting for value in node.inputs)}
        made = (value for node in stretch if node in inside for value in node.outputs)
        ends = [value for value in made if value in read and value in self.wanted]
        starts = [value for value in read_from_outside(stretch[::-1]) if value in self.tangents]
        if ends and starts:
            for node in inside:
                _check_custom_rule(node)
            self.tangents |= zip(ends, self._straight(stretch[::-1], starts, ends), strict=True)

    def _straight(self, nodes: list[Node], starts: list[Value], ends: list[Value]) -> list[Term]:
        emitter = self.emitter
        backward = emitter.inner([*self.fixed, *nodes])
        seeds = [backward.placeholder(value.type) for value in ends]
        backward.replaced = emitter.replaced
        found = pull_back(backward, nodes, zip(ends, seeds, strict=True), starts)

        onward = emitter.inner(backward.nodes)
        given = [
            (x.value, onward.term(self.tangents[start].value).masked())
            for x, start in zip(found, starts, strict=True)
        ]
        pushed = pull_back(onward, backward.nodes, given, [seed.value for seed in seeds])
        # A seed of zero would make the rules hide infinite slopes, and a NaN never does.
        filled = [
            Node(
                "broadcast",
                (emitter.constant(math.nan, x.dtype).value,),
                (x.value,),
                {"shape": x.shape},
            )
            for x in seeds
        ]
        slopes = [*filled, *onward.updated(backward.nodes)]
        read = [*read_from_outside(onward.nodes), *(x.value for x in pushed)]
        emitter.append(*needed(slopes, read), *onward.nodes)
        return [emitter.term(x.value) for x in pushed]

    def control(self, node: Node, *, in_place: bool) -> None:
        """Each group of operands and of results is followed by its tangents."""
        emitter, attrs, count = self.emitter, dict(node.attrs), len(node.inputs)
        moving = [k for k, value in enumerate(node.inputs) if value in self.tangents]
        ends = [k for k, value in enumerate(node.outputs) if value in self.wanted]
        if node.op == "cond":
            inputs, outputs = (
                _with_tangents([count], moving),
                _with_tangents([len(node.outputs)], ends),
            )
            own = [(k - 1, is_tangent) for k, is_tangent in inputs[1:]]
            attrs = {name: _extended(emitter, graph, own, outputs) for name, graph in attrs.items()}
        else:
            carried = attrs.get("carried", len(node.outputs))
            scanned = carried + attrs.get("scanned", 0)
            moving = active_operands(attrs["body"], moving, carried)
            ends = [k for k in moving if k < carried] + [k for k in ends if k >= carried]
            inputs = _with_tangents([carried, scanned, count], moving)
            outputs = _with_tangents([carried, len(node.outputs)], ends)
            attrs["body"] = _extended(emitter, attrs["body"], inputs, outputs)
            if node.op == "while":
                attrs["test"] = _extended(emitter, attrs["test"], inputs, [(0, False)])
            else:
                attrs["carried"] = sum(k < carried for k, _ in inputs)
                attrs["scanned"] = sum(carried <= k < scanned for k, _ in inputs)
        operands = tuple(
            self.tangent(node.inputs[k]).value if is_tangent else node.inputs[k]
            for k, is_tangent in inputs
        )
        kinds = infer_types(node.op, [value.type for value in operands], attrs)
        results = tuple(
            node.outputs[k] if in_place and not is_tangent else Value(kind)
            for (k, is_tangent), kind in zip(outputs, kinds, strict=True)
        )
        emitter.append(replace(node, inputs=operands, outputs=results, attrs=attrs))
        for (k, is_tangent), value in zip(outputs, results, strict=True):
            if is_tangent:
                self.tangents[node.outputs[k]] = emitter.term(value)
        if in_place:
            emitter.replaced[node], emitter.nodes = emitter.nodes, []


Slots = Sequence[tuple[int, bool]]  # each a place among the old values, and whether its tangent


def _with_tangents(stops: Sequence[int], moving: Collection[int]) -> Slots:
    slots: list[tuple[int, bool]] = []
    for group in map(range, [0, *stops], stops):
        slots += [(k, False) for k in group] + [(k, True) for k in group if k in moving]
    return slots


def _extended(outer: Emitter, graph: Graph, inputs: Slots, outputs: Slots) -> Graph:
    body = Body(outer)
    taken = {slot: body.placeholder(graph.inputs[slot[0]].type) for slot in inputs}
    values = body.run(graph, [x for (_, is_tangent), x in taken.items() if not is_tangent])
    given = {taken[k, False].value: x for (k, is_tangent), x in taken.items() if is_tangent}
    ends = [x.value for x in pick(values, [k for k, is_tangent in outputs if is_tangent])]
    forward, body.nodes = body.nodes, []
    found = iter(push_forward(body, forward, given, ends, in_place=True))
    body.nodes[:0] = forward
    results = [next(found) if is_tangent else values[k] for k, is_tangent in outputs]
    return body.graph(graph.name, list(taken.values()), results)


def _check_custom_rule(node: Node) -> None:
    """Only a rule that is linear in its cotangent can be run the other way."""
    if node.op != "custom_gradient":
        return
    backward: Graph = node.attrs["backward"]
    seeded = set(backward.inputs[: node.attrs["results"]])
    for inner in backward.nodes:
        if places := [k for k, value in enumerate(inner.inputs) if value in seeded]:
            if not _is_linear(inner, places):
                cause = "has no forward mode, as its bwd may not be linear in its cotangent"
                raise MissingDerivative(node, cause)
            seeded.update(inner.outputs)


def _is_linear(node: Node, places: Sequence[int]) -> bool:
    if any(value.dtype.kind not in "fc" for value in node.outputs):
        return False
    if node.op in ("write", "accumulate"):
        return node.attrs.get("combine") in (None, "add", "subtract")
    if node.op in ("divide", "solve"):
        return list(places) == [int(node.op == "solve")]
    is_move = OPS[node.op].kind in (Kind.VIEW, Kind.JOIN)
    return is_move or node.op in _LINEAR or (node.op in _PRODUCTS and len(places) == 1)
