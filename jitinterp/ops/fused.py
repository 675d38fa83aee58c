"""The op that the fuser makes: a group of nodes, held as a subgraph."""

from jitinterp_ir import Array, Graph, Node, TensorType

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


def _reference(*, body: Graph) -> Function:
    order = [*body.inputs, *(node.outputs[0] for node in body.nodes)]
    place = {value: index for index, value in enumerate(order)}
    steps = [(_single(node), [place[value] for value in node.inputs]) for node in body.nodes]
    results = [place[value] for value in body.outputs]

    def run(*inputs: Array) -> list[Array]:
        values = list(inputs)
        read = values.__getitem__
        try:
            for function, operands in steps:
                values.append(function(*map(read, operands)))
        except Exception as error:
            vars(error)["failed_node"] = body.stages[0].nodes[len(values) - len(inputs)]
            raise
        return list(map(read, results))

    return run


def _can_fail(node: Node) -> bool:
    return any(OPS[inner.op].can_fail(inner) for inner in node.attrs["body"].nodes)


define(Op("fused", Kind.OTHER, _infer, _reference, multiple=True, can_fail=_can_fail))
