"""Skips the costly side of a `where` in each block of elements for which its mask is all false."""

from ..bodies import HEAVY, BodyInput
from ..expressions import cost
from ..ir import BOOLEAN, Expr, LoopKind, apply, constant
from ..spec import Loops
from .elements import Elements

BLOCK = 128


def sparing_mask(loops: Loops) -> BodyInput | None:
    """An operand that is dense along the last loop, and that chooses a costly op's result."""
    body = loops.body
    if not (loops.is_long and loops.sizes and isinstance(loops.sizes[-1], str)):
        return None
    costly = {node.outputs[0] for node in body.nodes if cost(node) >= HEAVY}
    for node in body.nodes:
        if node.op != "where" and not costly.isdisjoint(node.inputs):
            costly.add(node.outputs[0])
        elif node.op == "where" and node.inputs[1] in costly and node.inputs[2] not in costly:
            mask = BodyInput(node.inputs[0])
            if mask in body.reads and loops.places[body.reads.index(mask)].steps[-1] == 1:
                return mask
    return None


def in_masked_blocks(kernel: Elements, loops: Loops, mask: BodyInput) -> None:
    out, last = kernel.out, len(loops.sizes) - 1
    begin, end = kernel.bounds(loops, last)
    with out.loop("start", begin, end, BLOCK) as start:
        stop, found = out.let("stop", apply("min", end, start + BLOCK)), out.let("found", False)
        with out.loop(f"i{last}", start, stop, 1, LoopKind.REDUCING) as kernel.indices[last]:
            flag = kernel.read(loops.places[loops.body.reads.index(mask)])
            assert isinstance(flag, Expr)
            out.assign(found, found | flag)
        with out.when(found), kernel.loop(loops, last, start, stop):
            kernel.compute(loops)
        with out.otherwise(), kernel.loop(loops, last, start, stop):
            kernel.compute(loops, {mask: constant(False, BOOLEAN)})
