"""A Jacobian is the backward pass, applied to every row of an identity matrix at once."""

import math
from collections.abc import Sequence

from jitinterp_ir import Node, Value
from jitinterp_ir.dims import product

from ..passes.subgraphs import has_op
from .batching import map_rows, needed
from .reverse import pull_back
from .tape import read_from_outside
from .terms import Emitter, Term

TALL = 4  # with this many outputs for each input, it is taken column by column


def jacobian_blocks(
    emitter: Emitter, forward: Sequence[Node], output: Value, variables: Sequence[Value]
) -> list[Term]:
    """The derivative of `output` by each variable, with the axes of the one and then the other."""
    if output.dtype.kind != "f":
        return [emitter.constant(0, x.dtype).broadcast(output.shape + x.shape) for x in variables]
    if not output.shape:
        return pull_back(emitter, forward, [(output, emitter.constant(1, output.dtype))], variables)
    rows, columns = product(output.shape), sum(product(x.shape) for x in variables)
    is_tall = isinstance(rows, int) and isinstance(columns, int) and rows >= TALL * columns
    # A custom rule need be neither linear nor differentiable.
    by_columns = is_tall and not has_op(forward, "custom_gradient")
    row = _inner(emitter, forward)
    seed = row.placeholder(output.type)
    found = pull_back(row, forward, [(output, seed.masked(not by_columns))], variables)
    if by_columns:
        blocks = _by_columns(emitter, row, seed, found)
        totals = pull_back(emitter, forward, [(output, emitter.full(1, output.type))], variables)
        return list(map(_with_hidden_nans, blocks, totals))
    stacked = map_rows(emitter, row.nodes, seed.value, [x.value for x in found])
    return [x.reshape(output.shape + x.shape[1:]) for x in stacked]


def _with_hidden_nans(block: Term, total: Term) -> Term:
    """Going forwards, a zero slope hides a later infinite one. The sum of the rows shows that."""
    looks_fine = block.op("isfinite").op("all", axes=tuple(range(block.ndim - total.ndim)))
    return (looks_fine & total.op("isnan")).where(math.nan, block)


def _inner(emitter: Emitter, earlier: Sequence[Node]) -> Emitter:
    inner = emitter.inner(earlier)
    inner.replaced = emitter.replaced
    return inner


def _by_columns(emitter: Emitter, row: Emitter, seed: Term, found: Sequence[Term]) -> list[Term]:
    """The backward pass is linear in its seed, so its own backward pass is the forward mode."""
    columns = []
    for gradient in found:
        column = _inner(emitter, row.nodes)
        unit = column.placeholder(gradient.value.type)
        (pushed,) = pull_back(column, row.nodes, [(gradient.value, unit.masked())], [seed.value])
        columns.append((column.nodes, unit.value, pushed.value))
    # Any seed would do, but that a zero makes the rules hide infinite slopes. NaNs never cancel.
    nan = emitter.constant(math.nan, seed.dtype).value
    start = Node("broadcast", (nan,), (seed.value,), {"shape": seed.shape}, emitter.location)
    backward = [start, *emitter.updated(row.nodes)]
    for node in row.nodes:
        emitter.replaced.pop(node, None)
    wanted = {value for nodes, _, _ in columns for value in read_from_outside(nodes)}
    emitter.append(*needed(backward, wanted))
    blocks = []
    for nodes, variable, result in columns:
        (stacked,) = map_rows(emitter, nodes, variable, [result])
        turned = stacked.transpose([*range(1, stacked.ndim), 0]).cast(variable.dtype)
        blocks.append(turned.reshape(seed.shape + variable.shape))
    return blocks
