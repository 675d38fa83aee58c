"""A Jacobian is a backward or a forward pass, applied to every row of an identity matrix."""

import math
from collections.abc import Sequence

from jitinterp_ir import Node, Value
from jitinterp_ir.dims import product

from ..passes.subgraphs import has_op
from ..tracing.recording.recorder import current
from .batching import map_rows
from .forward import push_forward
from .reverse import pull_back
from .terms import Emitter, Term

EXTRA_PASSES = 1  # of forward mode, beside one for each column: see `_with_hidden_nans`


def jacobian_blocks(
    emitter: Emitter, forward: Sequence[Node], output: Value, variables: Sequence[Value]
) -> list[Term]:
    """The derivative of `output` by each variable, with the axes of the one and then the other."""
    if output.dtype.kind != "f":
        return [emitter.constant(0, x.dtype).broadcast(output.shape + x.shape) for x in variables]
    if not output.shape:
        return pull_back(emitter, forward, [(output, emitter.constant(1, output.dtype))], variables)
    if _is_cheaper_by_columns(forward, output, variables):
        blocks = [_by_columns(emitter, forward, output, x) for x in variables]
        totals = pull_back(emitter, forward, [(output, emitter.full(1, output.type))], variables)
        return list(map(_with_hidden_nans, blocks, totals))
    row = _inner(emitter, forward)
    seed = row.placeholder(output.type)
    found = pull_back(row, forward, [(output, seed.masked())], variables)
    stacked = map_rows(emitter, row.nodes, seed.value, [x.value for x in found])
    return [x.reshape(output.shape + x.shape[1:]) for x in stacked]


def _is_cheaper_by_columns(
    forward: Sequence[Node], output: Value, variables: Sequence[Value]
) -> bool:
    """Either mode is right at any size, so sizes that may change are taken as they are now."""
    rows, columns = product(output.shape), sum(product(x.shape) for x in variables)
    # A custom rule need be neither linear nor differentiable.
    return current().hint(rows - columns) > EXTRA_PASSES and not has_op(forward, "custom_gradient")


def _with_hidden_nans(block: Term, total: Term) -> Term:
    """Going forwards, a zero slope hides a later infinite one. The sum of the rows shows that."""
    looks_fine = block.op("isfinite").op("all", axes=tuple(range(block.ndim - total.ndim)))
    return (looks_fine & total.op("isnan")).where(math.nan, block)


def _inner(emitter: Emitter, earlier: Sequence[Node]) -> Emitter:
    inner = emitter.inner(earlier)
    inner.replaced = emitter.replaced
    return inner


def _by_columns(emitter: Emitter, forward: Sequence[Node], output: Value, variable: Value) -> Term:
    column = _inner(emitter, forward)
    unit = column.placeholder(variable.type)
    (pushed,) = push_forward(column, forward, {variable: unit}, [output], in_place=False)
    (stacked,) = map_rows(emitter, column.nodes, unit.value, [pushed.value])
    turned = stacked.transpose([*range(1, stacked.ndim), 0]).cast(variable.dtype)
    return turned.reshape(output.shape + variable.shape)
