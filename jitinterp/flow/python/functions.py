"""`cond`, `while_loop` and `scan` as Python's own branch and loops.

The tracer takes this way when their functions draw, write to arrays from outside, or branch in
Python, none of which their own nodes can hold.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...calls import trees
from ...surface.core import op
from ...tracing.foreign import look_into
from ...tracing.recording.proxies import Internal
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from .. import plain
from .branches import fork
from .frame import FrameHost
from .patterns import Variant

Leaves = tuple[Any, ...]


class _Trees:
    """Nested containers of one structure, as tuples of their leaves."""

    def __init__(self, host: FrameHost) -> None:
        self.host = host
        self.structure: trees.Structure | None = None

    def pack(self, tree: Any) -> Leaves:
        leaves, structure = trees.flatten(tree, lambda item: look_into(self.host, item))
        if self.structure not in (None, structure):
            raise Unsupported("a branch or a loop body gives containers of changing structure")
        self.structure = structure
        return tuple(leaves)

    def unpack(self, leaves: Leaves) -> Any:
        assert self.structure is not None
        return trees.unflatten(self.structure, leaves, self.host.recorder.record)

    def copied(self, leaves: Leaves) -> Leaves:
        def copy(x: Any) -> Any:
            return op("copy", x, order="C") if isinstance(x, Traced) and x.form is Form.ARRAY else x

        return tuple(self.host.split(x, copy) if _has_arrays(x) else x for x in leaves)


def _has_arrays(item: Any) -> bool:
    options = item.options if isinstance(item, Variant) else (item,)
    return any(isinstance(x, Traced) and x.form is Form.ARRAY for x in options)


# The tracer runs these two.


def _while_loop(goes_on: Callable[..., Any], step: Callable[..., Leaves], carry: Leaves) -> Leaves:
    while goes_on(carry):
        carry = step(carry)
    return carry


def _scan(step: Callable[..., Leaves], carry: Leaves, count: int, columns: Leaves) -> Leaves:
    for row in range(1, count):
        carry = step(carry, row, columns)
    return carry


def as_python(host: FrameHost, function: Any, *args: Any, **kwargs: Any) -> Any:
    forms = {plain.cond: cond, plain.while_loop: while_loop, plain.scan: scan}
    return forms[function](host, *args, **kwargs)  # type: ignore[operator]


def cond(host: FrameHost, p: Any, then: Any, otherwise: Any, *operands: Any) -> Any:
    results = _Trees(host)

    def as_scalar(x: Any) -> Any:
        is_number = (
            type(x) in (bool, int, float, complex) or getattr(x, "form", None) is Form.PYTHON
        )
        return host.call(np.asarray, x).in_form(Form.SCALAR) if is_number else x

    def side(function: Any) -> Leaves:
        leaves = results.pack(host.call(function, *operands))
        return results.copied(tuple(host.split(x, as_scalar) for x in leaves))

    frame = host.frames[-1]
    flag = frame.traced_truth(host.split(p, frame.traced_truth))
    if isinstance(flag, Traced):
        return results.unpack(fork(host, flag, lambda: side(then), lambda: side(otherwise)))
    return results.unpack(side(then if flag else otherwise))


def while_loop(host: FrameHost, test: Any, body: Any, carry: Any) -> Any:
    carries = _Trees(host)

    def holds(leaves: Leaves) -> Any:
        answer = host.call(test, tree := carries.unpack(leaves))
        if any(a is not b for a, b in zip(carries.pack(tree), leaves, strict=True)):
            raise Unsupported("the test of a loop changes its carry", "Do that in the body")
        return answer

    goes_on = Internal(holds, (test,))
    step = Internal(lambda leaves: carries.pack(host.call(body, carries.unpack(leaves))), (body,))
    start = carries.copied(carries.pack(carry))
    loop = host.world.known(_while_loop, "while_loop")
    return carries.unpack(carries.copied(host.call(loop, goes_on, step, start)))


def scan(host: FrameHost, body: Any, carry: Any, xs: Any = None, length: Any = None) -> Any:
    """The first pass runs before the loop, to learn the shapes of the outputs."""
    carries, inputs, outputs = _Trees(host), _Trees(host), _Trees(host)
    sequences = inputs.pack(xs)
    count, *others = [*(host.call(len, x) for x in sequences), *[length] * (length is not None)]
    if not count > 0 or any(other != count for other in others):
        raise Unsupported("a scan has no rows, or lengths that differ")

    def run(leaves: Leaves, row: Any) -> tuple[Leaves, Leaves]:
        new, y = host.call(
            body, carries.unpack(leaves), inputs.unpack(tuple(x[row] for x in sequences))
        )
        values = (x.as_scalar() if isinstance(x, Variant) else x for x in outputs.pack(y))
        return carries.pack(new), tuple(host.call(np.asarray, x) for x in values)

    def put(columns: Leaves, row: Any, ys: Leaves) -> None:
        for column, y in zip(columns, ys, strict=True):
            if (y.dtype, y.shape) != (column.dtype, column.shape[1:]):
                raise Unsupported("the outputs of a scan change their type or their shape")
            host.call(operator.setitem, column, row, y)

    def step(leaves: Leaves, row: Any, columns: Leaves) -> Leaves:
        leaves, ys = run(leaves, row)
        put(columns, row, ys)
        return leaves

    leaves, ys = run(carries.copied(carries.pack(carry)), 0)
    columns = tuple(host.call(np.empty, (count, *host.call(np.shape, y)), y.dtype) for y in ys)
    put(columns, 0, ys)
    loop = host.world.known(_scan, "scan")
    leaves = host.call(loop, Internal(step, (body, sequences)), leaves, count, columns)
    return carries.unpack(carries.copied(leaves)), outputs.unpack(columns)
