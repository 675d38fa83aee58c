"""Roots of sums of squares: norms, distances and standard deviations.

At the origin the root's slope is infinite and the squares' slopes are zero. The gradient is taken
to be zero there. An even power of such a root is smooth, so it is differentiated without the root.
"""

from collections.abc import Collection, Sequence

from jitinterp_ir import Node, Value

from .terms import Emitter, Term

MAX_SEARCHED = 256  # nodes under one root
MAX_DEPTH = 8  # between a root and its even power

POWERS = ("power", "float_power")
_MOVES = ("index", "reshape", "transpose", "broadcast", "copy", "cast", "gather")
_ADDS = (*_MOVES, "add", "sum", "max", "maximum", "where", "concatenate", "stack", "diagonal")
_NOT_NEGATIVE = ("square", "absolute", "fabs")


def squares_under(
    emitter: Emitter, node: Node, active: Collection[Value]
) -> tuple[list[Node], bool]:
    """For a root, the squares in its operand and what scales them, and whether that is all."""
    exponent = emitter.term(node.inputs[-1]).number if node.op in POWERS else None
    if node.op not in ("sqrt", "cbrt", *POWERS) or not (exponent is None or 0 < exponent < 1):
        return [], False
    if node.inputs[0].dtype.kind == "c":
        return [], False
    found, is_all, pending = list[Node](), True, [node.inputs[0]]
    for value in pending:  # the list grows on the way
        maker = emitter.makers.get(value)
        if value not in active:
            continue
        if maker is None or len(pending) > MAX_SEARCHED:
            is_all = False
        elif maker.op == "add" and any((emitter.term(x).number or 0) > 0 for x in maker.inputs):
            continue  # this sum is never zero
        elif maker.op in _ADDS:
            pending += [x for x in maker.inputs if x not in pending]
        elif _is_square(emitter, maker, active):
            found.append(maker)
        elif scaled := _scaled(emitter, maker, active):
            found.append(maker)
            pending += [x for x in scaled if x not in pending]
        else:
            is_all = False
    return found, is_all and bool(found)


def _is_square(emitter: Emitter, node: Node, active: Collection[Value]) -> bool:
    """Whether it is a square, or a product whose slope is zero where all that is in it is."""
    if node.op in POWERS:
        exponent, base = emitter.term(node.inputs[1]).number, emitter.makers.get(node.inputs[0])
        is_even = exponent is not None and exponent > 0 and exponent % 2 == 0
        return is_even or (base is not None and base.op in _NOT_NEGATIVE)
    is_product = node.op in ("multiply", "matmul") and all(x in active for x in node.inputs)
    return node.op in _NOT_NEGATIVE or (is_product and not _scaled(emitter, node, active))


def _scaled(emitter: Emitter, node: Node, active: Collection[Value]) -> Sequence[Value]:
    """The operands of a product or a quotient that may be sums of squares."""
    if node.op == "divide":
        return node.inputs[:1]
    if node.op != "multiply":
        return ()
    if not all(x in active for x in node.inputs):
        return node.inputs
    makers = ((x, emitter.makers.get(x)) for x in node.inputs)
    return [x for x, maker in makers if maker and maker.op == "square"]


def without_even_powers(
    emitter: Emitter, forward: Sequence[Node], active: Collection[Value]
) -> list[Node]:
    """The nodes to differentiate. New ones join the emitter too, in case a rule reads them."""
    nodes = []
    for node in forward:
        start = len(emitter.nodes)
        is_active = bool(node.outputs) and node.outputs[0] in active
        if is_active and (same := _even_power(emitter, node, active)):
            nodes += [*emitter.nodes[start:], Node("positive", (same.value,), node.outputs)]
        else:
            nodes.append(node)
    return nodes


def _even_power(emitter: Emitter, node: Node, active: Collection[Value]) -> Term | None:
    def squared(value: Value) -> Term | None:
        maker = emitter.makers.get(value)
        if maker and maker.op in ("absolute", "fabs") and maker.inputs[0].dtype.kind == "f":
            return emitter.term(maker.inputs[0]).op("square")
        return _squared(emitter, value, active, MAX_DEPTH)

    if node.op == "square":
        return squared(node.inputs[0])
    if node.op in POWERS:
        exponent = emitter.term(node.inputs[1]).number
        if exponent and exponent > 0 and exponent % 2 == 0 and (base := squared(node.inputs[0])):
            power = base if exponent == 2 else base.op("power", exponent / 2)
            return power.broadcast(node.outputs[0].shape)
    if node.op == "matmul" and node.inputs[0] is node.inputs[1] and not node.outputs[0].shape:
        return (terms := squared(node.inputs[0])) and terms.sum([0])
    for a, b in (node.inputs, node.inputs[::-1]) if node.op == "multiply" else ():
        if a is b:
            return squared(a)
        if (inner := emitter.makers.get(a)) and inner.op == "multiply" and b in inner.inputs:
            scale = inner.inputs[inner.inputs[0] is b]  # as in `0.5 * r * r`
            return (square := squared(b)) and square * emitter.term(scale)
    return None


def _squared(emitter: Emitter, value: Value, active: Collection[Value], depth: int) -> Term | None:
    """`value ** 2` with a root less, or None if there is no root to remove."""
    node = emitter.makers.get(value)
    if node is None or value not in active or not depth:
        return None
    operands = list(map(emitter.term, node.inputs))
    if node.op == "absolute" and operands[0].is_complex:
        return operands[0].real.op("square") + operands[0].imag.op("square")
    if operands[0].dtype.kind != "f" or value.dtype.kind != "f":
        return None
    if node.op == "sqrt" or (node.op in POWERS and operands[1].number == 0.5):
        return operands[0] if squares_under(emitter, node, active)[1] else None
    if node.op in ("hypot", "multiply", "divide"):
        found = [_squared(emitter, x, active, depth - 1) for x in node.inputs]
        if node.op != "hypot" and not any(found):
            return None
        a, b = (square or x.op("square") for square, x in zip(found, operands, strict=True))
        return a.op("add" if node.op == "hypot" else node.op, b)
    if node.op in (*_MOVES, "negative"):
        if (inner := _squared(emitter, node.inputs[0], active, depth - 1)) and node.op in _MOVES:
            return emitter.node(node.op, inner, *operands[1:], **node.attrs)[0]
        return inner
    return None
