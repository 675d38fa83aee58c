"""Takes the checks out of an innermost counted loop, so that it can vectorise.

An index such as `n - 2 * i` is linear in the counter. If it is in bounds in the first pass and in
the last, it is in every pass. The kernel tests that before the loop, and then runs a copy of the
loop without those checks. If the test fails, as it does for an index that wraps, a copy with all
its checks runs.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from jitinterp_ir import Dim, Graph, Node, Stage, TensorType, Value
from jitinterp_ir.dims import symbols_in

from ...kernels.ir import Expr, cast
from ...kernels.ir.types import SCALARS
from .kernel import Item, real
from .scope import GUARD, Check, Scope

SMALL = 1 << 31  # sums and products of integers below this do not overflow
_INTEGER = TensorType(np.dtype(np.int64), ())
_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")


class Hoisted(NamedTuple):
    checks: set[Check]
    graph: Graph  # on the body's inputs, it gives the values below, in this order
    indices: list[tuple[Value, Dim]]  # each with the size of its axis
    conditions: list[tuple[Value, bool]]  # each with what it must be
    terms: list[Value]  # of the linear values, which must be small


def hoistable(body: Graph, carried: int) -> Hoisted | None:
    degrees = {x: 0 for x in body.inputs[carried:] if x.type == _INTEGER} | {body.inputs[0]: 1}
    makers = {value: node for node in body.nodes for value in node.outputs}
    bound = {name for node in body.nodes for name in node.attrs.get("binds", ())}
    checks, indices, conditions, operands = set[Check](), [], [], list[Value]()
    for node in body.nodes:
        known = [degrees[x] for x in node.inputs if x in degrees]
        if node.op in ("gather", "write"):
            table, keys = node.inputs[0], node.inputs[1 + (node.op == "write") :]
            sizes = (
                ()
                if node.attrs.get("path") or not bound.isdisjoint(symbols_in(table.shape))
                else table.shape
            )
            for axis, (key, size) in enumerate(zip(keys, sizes, strict=False)):
                if key in degrees:
                    checks.add((node, axis))
                    indices.append((key, size))
        elif node.op == "guard" and (test := makers.get(node.inputs[0])):
            if test.op in _ORDERINGS and all(x in degrees for x in test.inputs):
                checks.add((node, GUARD))
                conditions.append((node.inputs[0], node.attrs["expect"]))
            elif node.attrs.get("is_overflow") and (
                found := _leaves(node.inputs[0], makers, degrees)
            ):
                checks.add((node, GUARD))
                operands += found
        elif len(known) == len(node.inputs) and [x.type for x in node.outputs] == [_INTEGER]:
            if node.op in ("constant", "add", "subtract", "negative"):
                degrees[node.outputs[0]] = max(known, default=0)
            elif node.op == "multiply" and sum(known) <= 1:
                degrees[node.outputs[0]] = sum(known)
            elif node.op == "size" and bound.isdisjoint(symbols_in(node.attrs["dim"])):
                degrees[node.outputs[0]] = 0
    if not any(degrees[key] for key, _ in indices):
        return None
    wanted = [value for value, _ in (*indices, *conditions)]
    nodes, live = [], {*wanted, *operands}
    for node in reversed(list(body.nodes)):
        if not live.isdisjoint(node.outputs):
            nodes.append(node)
            live.update(node.inputs)
    sums = (node for node in reversed(nodes) if node.op not in _ORDERINGS)
    terms = list(dict.fromkeys([*operands, *(x for node in sums for x in node.inputs)]))
    graph = Graph("checks", (Stage(tuple(body.inputs), tuple(nodes[::-1]), (*wanted, *terms)),))
    return Hoisted(checks, graph, indices, conditions, terms)


def _leaves(
    value: Value, makers: dict[Value, Node], linear: dict[Value, int]
) -> list[Value] | None:
    """The linear values that a scalar is computed from, or None if it reads anything else."""
    node = makers.get(value)
    if node is not None and node.op == "constant":
        return []
    if value in linear or node is None or not node.inputs or any(x.shape for x in node.inputs):
        return [value] if value in linear else None
    parts = [_leaves(x, makers, linear) for x in node.inputs]
    return None if None in parts else [x for part in parts for x in part or ()]


def holds_throughout(
    scope: Scope, hoisted: Hoisted, ends: Sequence[Expr], rest: Sequence[Item]
) -> Expr:
    """`ends` are the counter's first and last values, and `rest` the body's other inputs."""
    kernel, unsigned, tests = scope.kernel, SCALARS["uint64"], list[Expr]()
    for counter in ends:
        values = map(real, scope.inner(hoisted.graph, [counter, *rest], ()).run())
        tests += [
            cast(next(values), unsigned) < cast(kernel.dim(size), unsigned)
            for _, size in hoisted.indices
        ]
        tests += [next(values).equals(expect) for _, expect in hoisted.conditions]
        tests += [(x > -SMALL) & (x < SMALL) for x in values]
    return reduce(Expr.__and__, tests)
