"""Reverse mode: from the nodes that compute some values to the nodes that compute gradients."""

from collections.abc import Collection, Iterable, Sequence

from jitinterp_ir import Node, Value

from ..ops import OPS
from .cotangents import Cotangents
from .table import NO_RULE, RULES, MissingDerivative
from .terms import Emitter, Term


def active_values(nodes: Iterable[Node], variables: Iterable[Value]) -> set[Value]:
    """The floats that depend on the variables. Integers and bools have no derivative."""
    active = set(variables)
    for node in nodes:
        if node.op != "stop_gradient" and not active.isdisjoint(node.inputs):
            active.update(value for value in node.outputs if value.dtype.kind in "fc")
    return active


def pull_back(
    emitter: Emitter,
    forward: Sequence[Node],
    seeds: Iterable[tuple[Value, Term]],
    variables: Sequence[Value],
) -> list[Term]:
    """Each variable's cotangent, given those of the `seeds`. Raises MissingDerivative."""
    active, cotangents = active_values(forward, variables), Cotangents(emitter)
    start, location, given = len(emitter.nodes), emitter.location, set(variables)
    for value, seed in seeds:
        if value in active:
            cotangents.add(value, seed)
    for node in reversed(forward):
        if active.isdisjoint(node.outputs) or not given.isdisjoint(node.outputs):
            continue
        emitter.location = node.location
        found = [cotangents.take(value) for value in node.outputs]
        if any(found):
            _step(emitter, node, found, active, cotangents)
    emitter.location = location
    results = [cotangents.take(value) or cotangents.zeros(value) for value in variables]
    emitter.nodes[start:] = _needed(emitter.nodes[start:], {x.value for x in results})
    return results


def _step(
    emitter: Emitter,
    node: Node,
    found: Sequence[Term | None],
    active: Collection[Value],
    cotangents: Cotangents,
) -> None:
    inputs, outputs = ([emitter.term(v) for v in values] for values in (node.inputs, node.outputs))
    for x in inputs:
        x.is_active = x.value in active
    if node.op not in RULES:
        raise MissingDerivative(node)
    if any(x.is_active and x.dtype.kind == "c" for x in inputs):
        raise MissingDerivative(node, "takes complex numbers, which have no derivative here")
    is_list = OPS[node.op].multiple
    parts = RULES[node.op](
        *((found, outputs) if is_list else (*found, *outputs)), *inputs, **node.attrs
    )
    for place, (x, part) in enumerate(zip(inputs, parts, strict=False)):
        if x.is_active and part is NO_RULE:
            is_custom = node.op == "custom_gradient"
            what = (
                "a value that it does not take as an argument" if is_custom else f"operand {place}"
            )
            raise MissingDerivative(node, f"has no derivative with respect to {what}")
        if x.is_active and part is not None and part is not NO_RULE:
            for one in part if isinstance(part, list) else [part]:
                cotangents.add(x.value, one)


def _needed(nodes: Sequence[Node], live: set[Value]) -> list[Node]:
    """Unlike the user's own ops, these go even if they can fail. Constants may be used again."""
    kept = []
    for node in reversed(nodes):
        if node.op in ("constant", "dimension") or not live.isdisjoint(node.outputs):
            kept.append(node)
            live.update(node.inputs)
    return kept[::-1]
