"""The nodes that no file holds, and what to do about each."""

from jitinterp_ir import Node, Opaque

from ..errors import FormatError

_MARKER = "only marks a function that is being differentiated. Save what trace() gives"
_OPTIMISED = "is the optimiser's own. Save the graph as it was traced or built"
_OPS = {
    "draw": "draws random numbers. Draw them first, and pass them in as an argument",
    "stop_gradient": _MARKER,
    "custom_gradient": _MARKER,
    "fused": _OPTIMISED,
}
_OF_JIT = "refers to objects in the process that traced it. Save what trace() gives"
_ATTRIBUTES = dict.fromkeys(["sources", "direct", "plain", "in_scipy"], _OF_JIT)
_ATTRIBUTES |= dict.fromkeys(["tiny", "large"], _OPTIMISED)


def admit(node: Node) -> None:
    if node.op in _OPS:
        raise FormatError(f"{node.describe()} {_OPS[node.op]}")
    for key, item in node.attrs.items():
        if isinstance(item, Opaque) and not item.spelling:
            raise FormatError(
                f"{node.describe()} calls {item.label}, and a file holds no code: only listed pure "
                "functions of NumPy, math and scipy.special, with plain arguments and no `out`. "
                "Write it with those, or call it outside the graph and pass its result in"
            )
        if key in _ATTRIBUTES:
            raise FormatError(f"`{key}` of {node.describe()} {_ATTRIBUTES[key]}")
