"""The op that the fuser makes: a group of nodes, held as a subgraph."""

from typing import Any

from jitinterp_ir import Array, Graph, Node, TensorType, Value

from .registry import OPS, Function, Kind, Op, define, require

_MEMBERS = (Kind.POINTWISE, Kind.REDUCTION, Kind.JOIN)


def _infer(*operands: TensorType, body: Graph) -> list[TensorType]:
    require(isinstance(body, Graph) and len(body.stages) == 1, "needs a body of one stage")
    for node in body.nodes:
        op = OPS.get(node.op)
        is_member = node.op == "gather" or (op and op.kind in _MEMBERS and len(node.outputs) == 1)
        require(is_member, f"cannot hold {node.op}")
    made = {value for node in body.nodes for value in node.outputs}
    distinct = len(made.intersection(body.outputs)) == len(body.outputs)
    require(distinct, "its body must return each output once, and compute it")
    expected = [value.type for value in body.inputs]
    require(list(operands) == expected, f"its body takes {expected}, not {list(operands)}")
    return [value.type for value in body.outputs]


def _single(node: Node) -> Function:
    """The node's function, giving its one result even where the op gives a sequence."""
    function = OPS[node.op].function(node.attrs)
    return (lambda *inputs: function(*inputs)[0]) if OPS[node.op].multiple else function


def _places(body: Graph) -> dict[Value, int]:
    """A result takes the place of a value that is not read again, and so frees it."""
    last = {value: node for node in body.nodes for value in node.inputs}
    places, vacant = {value: k for k, value in enumerate(body.inputs)}, list[int]()
    for node in body.nodes:
        done = (x for x in dict.fromkeys(node.inputs) if last[x] is node and x not in body.outputs)
        vacant += map(places.__getitem__, done)
        places[node.outputs[0]] = vacant.pop() if vacant else len(places)
    return places


def _reference(*, body: Graph) -> Function:
    places = _places(body)
    steps = [
        (node, _single(node), [places[value] for value in node.inputs], places[node.outputs[0]])
        for node in body.nodes
    ]
    results = [places[value] for value in body.outputs]
    blank = [None] * (len(places) - len(body.inputs))

    def run(*inputs: Array) -> list[Array]:
        values: list[Any] = [*inputs, *blank]
        for node, function, operands, target in steps:
            try:
                if len(operands) == 2:  # the usual case, which this spares a `map`
                    values[target] = function(values[operands[0]], values[operands[1]])
                else:
                    values[target] = function(*map(values.__getitem__, operands))
            except Exception as error:
                vars(error)["failed_node"] = node
                raise
        return [values[place] for place in results]

    return run


def _can_fail(node: Node) -> bool:
    return any(OPS[inner.op].can_fail(inner) for inner in node.attrs["body"].nodes)


define(Op("fused", Kind.OTHER, _infer, _reference, multiple=True, can_fail=_can_fail))
