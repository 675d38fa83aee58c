"""Reverse mode: from the nodes that compute some values to the nodes that compute gradients."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from jitinterp_ir import Node, Value

from ..ops import OPS, Kind
from .cotangents import Cotangents
from .kinks import with_sides
from .roots import without_even_powers
from .table import NO_RULE, ON_COMPLEXES, RULES, Contribution, MissingDerivative
from .terms import Emitter, Term
from .zeros import ZeroRules

# The rules of these ops only move cotangents about.
_MOVING = {"index", "split", "reshape", "transpose", "broadcast", "diagonal", "gather", "where"}
_MOVING |= {"concatenate", "stack", "sum", "max", "min", "sort"}


def active_values(nodes: Iterable[Node], variables: Iterable[Value]) -> set[Value]:
    """The floats that depend on the variables. Integers and bools have no derivative."""
    active = set(variables)
    for node in nodes:
        if node.op != "stop_gradient" and not active.isdisjoint(node.inputs):
            active.update(value for value in node.outputs if value.dtype.kind in "fc")
    return active


def gradients_of(
    emitter: Emitter,
    forward: Sequence[Node],
    seeds: Iterable[tuple[Value, Term]],
    variables: Sequence[Value],
) -> list[Term]:
    """As `pull_back`, in the user's convention for complex numbers: see `rules/complexes.py`."""
    seeds = [(value, seed.conjugate()) for value, seed in seeds]
    return [x.conjugate() for x in pull_back(emitter, forward, seeds, variables)]


def pull_back(
    emitter: Emitter,
    forward: Sequence[Node],
    seeds: Iterable[tuple[Value, Term]],
    variables: Sequence[Value],
) -> list[Term]:
    """Each variable's cotangent, given those of the `seeds`. Raises MissingDerivative."""
    start, location, given = len(emitter.nodes), emitter.location, set(variables)
    seeds, forward = list(seeds), [node for node in forward if given.isdisjoint(node.outputs)]
    results = [value for value, _ in seeds]
    forward = without_even_powers(emitter, forward, active_values(forward, variables))
    forward, originals = with_sides(emitter, forward, active_values(forward, variables), results)
    walk = _Walk(emitter, active_values(forward, variables), originals, results)
    for value, seed in seeds:
        if value in walk.active:
            walk.cotangents.add(value, seed)
            walk.zeros.all_used.update([value] if seed.number else [])
    for node in reversed(forward):
        if not walk.active.isdisjoint(node.outputs):
            emitter.location = node.location
            walk.step(node)
    emitter.location = location
    found = [walk.cotangents.take(value) or walk.cotangents.zeros(value) for value in variables]
    emitter.nodes[start:] = _needed(emitter.nodes[start:], {x.value for x in found})
    return found


class _Walk:
    """`originals` are equal values that rules read in place of those of `kinks.with_sides`."""

    def __init__(
        self,
        emitter: Emitter,
        active: set[Value],
        originals: Mapping[Value, Value],
        results: Collection[Value],
    ) -> None:
        self.emitter, self.active, self.originals, self.results = (
            emitter,
            active,
            originals,
            results,
        )
        self.cotangents, self.zeros = Cotangents(emitter), ZeroRules(emitter, active)
        self._visited: list[Node] = []

    def step(self, node: Node) -> None:
        found = [self.cotangents.take(value) for value in node.outputs]
        if not any(found):
            return
        inputs, outputs = self._terms(node.inputs), self._terms(node.outputs)
        if node.op not in RULES:
            raise MissingDerivative(node)
        if node.op not in ON_COMPLEXES and any(x.is_active and x.is_complex for x in inputs):
            raise MissingDerivative(node, "has no derivative for complex numbers")
        gs = [g and g.masked(False) for g in found]  # new terms, since these get annotations
        self.zeros.prepare(node, gs, outputs[0], inputs)
        for g, value in zip(gs, node.outputs, strict=True):
            if g:
                g.support = partial(self._support, value)
        for place, part in enumerate(_apply(node, gs, outputs, inputs)):
            if inputs[place].is_active and part is NO_RULE:
                is_custom = node.op == "custom_gradient"
                what = "a value that it does not take as an argument"
                what = what if is_custom else f"operand {place}"
                raise MissingDerivative(node, f"has no derivative with respect to {what}")
            if inputs[place].is_active:
                _add(self.cotangents, node.inputs[place], part)
        self._visited.append(node)

    def _terms(self, values: Sequence[Value]) -> list[Term]:
        terms = [self.emitter.term(self.originals.get(value, value)) for value in values]
        for x, value in zip(terms, values, strict=True):
            x.is_active = value in self.active
        return terms

    def _support(self, value: Value) -> Term | None:
        """Which elements of `value` are used at all, or None if all are."""
        counts, reached, followed = Cotangents(self.emitter), {value}, list[Node]()
        used = list(self.results)
        for node in reversed(self._visited):
            is_pointwise = OPS[node.op].kind is Kind.POINTWISE and len(node.outputs) == 1
            if not (is_pointwise or node.op in _MOVING):
                used += node.inputs
            elif not reached.isdisjoint(node.inputs):
                followed.append(node)
                reached.update(node.outputs)
        if value in used:
            return None
        for x in dict.fromkeys(x for x in used if x in reached):
            counts.add(x, self.emitter.full(1, x.type))
        for node in reversed(followed):
            if any(gs := [counts.take(x) for x in node.outputs]):
                inputs = self._terms(node.inputs)
                parts: Sequence[Contribution] = [gs[0] and gs[0].cast(x.dtype) for x in inputs]
                if node.op in _MOVING:
                    parts = _apply(node, gs, self._terms(node.outputs), inputs)
                for x, part in zip(node.inputs, parts, strict=False):
                    _add(counts, x, part if x in reached else None)
        total = counts.take(value)
        return None if total is None or total.number else total > 0


def _apply(
    node: Node, gs: Sequence[Term | None], ys: Sequence[Term], xs: Sequence[Term]
) -> Sequence[Contribution]:
    leading = (gs, ys) if OPS[node.op].multiple else (*gs, *ys)
    return RULES[node.op](*leading, *xs, **node.attrs)[: len(xs)]


def _add(cotangents: Cotangents, value: Value, part: Contribution) -> None:
    if part is not None and part is not NO_RULE:
        for one in part if isinstance(part, list) else [part]:
            cotangents.add(value, one)


def _needed(nodes: Sequence[Node], live: set[Value]) -> list[Node]:
    """Unlike the user's own ops, these go even if they can fail. Constants may be used again."""
    kept = []
    for node in reversed(nodes):
        if node.op in ("constant", "dimension") or not live.isdisjoint(node.outputs):
            kept.append(node)
            live.update(node.inputs)
    return kept[::-1]
