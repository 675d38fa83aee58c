"""Computes this call's values of nodes that were not recorded one by one, as gradients are not."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from jitinterp_ir import Array, Node, Value

from ..flow.regions import run_control
from ..ops import OPS, apply_checked


def evaluate(
    nodes: Sequence[Node],
    given: Mapping[Value, Array],
    wanted: Sequence[Value],
    sizes: dict[str, int],
) -> list[Array]:
    """Runs the nodes that lead from `given` to `wanted`. Symbols that they bind join `sizes`."""
    uses, needed = Counter(wanted), []
    for node in reversed(nodes):
        defines = any(name not in sizes for name in node.attrs.get("binds", ()))
        if defines or any(value in uses and value not in given for value in node.outputs):
            needed.append(node)
            uses.update(node.inputs)
    arrays = dict(given)
    with np.errstate(all="ignore"):
        for node in reversed(needed):
            inputs = [arrays[value] for value in node.inputs]
            uses.subtract(node.inputs)
            for value in {value for value in node.inputs if not uses[value]}:
                del arrays[value]
            if OPS[node.op].reference is None:
                outputs = run_control(node, inputs, sizes)
            else:
                outputs = apply_checked(node, inputs, sizes)
            arrays |= {v: x for v, x in zip(node.outputs, outputs, strict=True) if v not in given}
    return [arrays[value] for value in wanted]
