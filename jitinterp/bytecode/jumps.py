"""Flattens branches and loops into jumps, unless a loop is to be one kernel.

These are the instructions that are not graph ops:

r... = enter x...       opens a branch or a loop, whose results live in r, starting as x
loop                    the start of each pass
jump_unless[to] flag
c... = carry r...       hands the carry to the body, which may then write to it in place
r... = move x...        all at once
jump[to]
otherwise               the start of the second branch
leave x...              closes it. It reads r and all that the inside reads, to keep them alive
"""

from collections.abc import Iterable, Sequence

from jitinterp_ir import Node, Value

from ..passes.rewrite import instantiate

CONTROL = ("enter", "loop", "jump_unless", "carry", "move", "jump", "otherwise", "leave")


def flatten(nodes: Iterable[Node]) -> list[Node]:
    """Constants come first, and do not count towards a jump's target."""
    constants: list[Node] = []
    flat: list[Node] = []

    def add_all(nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.op == "cond" or (node.op == "while" and not node.attrs.get("whole")):
                (add_cond if node.op == "cond" else add_while)(node)
            else:
                (constants if node.op == "constant" else flat).append(node)

    def add(node: Node, op: str, inputs: Sequence[Value] = (), assigns: bool = False) -> int:
        flat.append(Node(op, tuple(inputs), node.outputs if assigns else (), {}, node.location))
        return len(flat) - 1

    def add_part(node: Node, name: str, operands: Sequence[Value]) -> list[Value]:
        inner, results = instantiate(node.attrs[name], operands)
        add_all(inner)
        return results

    def aim(jump: int, target: int) -> None:
        old = flat[jump]
        flat[jump] = Node(old.op, old.inputs, (), {"to": target}, old.location)

    def leave(node: Node, kept: Sequence[Value]) -> int:
        attrs = {"results": len(node.outputs)}
        flat.append(Node("leave", (*node.outputs, *kept), (), attrs, node.location))
        return len(flat) - 1

    def add_cond(node: Node) -> None:
        flag, *operands = node.inputs
        add(node, "enter", assigns=True)
        skip = add(node, "jump_unless", [flag])
        add(node, "move", add_part(node, "then", operands), assigns=True)
        done = add(node, "jump")
        aim(skip, add(node, "otherwise"))
        add(node, "move", add_part(node, "otherwise", operands), assigns=True)
        aim(done, leave(node, operands))

    def add_while(node: Node) -> None:
        operands = [*node.outputs, *node.inputs[len(node.outputs) :]]
        add(node, "enter", node.inputs[: len(node.outputs)], assigns=True)
        start = add(node, "loop")
        stop = add(node, "jump_unless", add_part(node, "test", operands))
        carry = tuple(Value(value.type) for value in node.outputs)
        flat.append(Node("carry", node.outputs, carry, {}, node.location))
        add(node, "move", add_part(node, "body", [*carry, *operands[len(carry) :]]), assigns=True)
        aim(add(node, "jump"), start)
        aim(stop, leave(node, operands[len(carry) :]))

    add_all(nodes)
    return constants + flat
