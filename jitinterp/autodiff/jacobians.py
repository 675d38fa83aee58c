"""A Jacobian is the backward pass, applied to every row of an identity matrix at once."""

from collections.abc import Callable, Sequence

from jitinterp_ir import Dim, Graph, Node, Shape, Value
from jitinterp_ir.dims import product

from .batching import map_rows
from .reverse import pull_back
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
    row = _inner(emitter, forward)
    seed = row.placeholder(output.type)
    found = pull_back(row, forward, [(output, seed.masked())], variables)
    rows, columns = product(output.shape), sum(product(x.shape) for x in variables)
    is_tall = isinstance(rows, int) and isinstance(columns, int) and rows >= TALL * columns
    if is_tall and not _any(forward, lambda node: node.op == "custom_gradient"):
        return _by_columns(emitter, row, seed, found)
    stacked = map_rows(emitter, row.nodes, seed.value, _identity(emitter, output), found)
    return [x.reshape(output.shape + x.shape[1:]) for x in stacked]


def _inner(emitter: Emitter, earlier: Sequence[Node]) -> Emitter:
    inner = Emitter(earlier)
    inner.location, inner.replaced = emitter.location, emitter.replaced
    return inner


def _by_columns(emitter: Emitter, row: Emitter, seed: Term, found: Sequence[Term]) -> list[Term]:
    """The backward pass is linear in its seed, so its own backward pass is the forward mode."""
    zero = emitter.constant(0, seed.dtype).value
    blocks, shape = [], seed.shape
    columns = []
    for gradient in found:
        column = _inner(emitter, row.nodes)
        unit = column.placeholder(gradient.value.type)
        pushed = pull_back(column, row.nodes, [(gradient.value, unit.masked())], [seed.value])
        columns.append((column, unit, pushed))
    emitter.append(Node("broadcast", (zero,), (seed.value,), {"shape": shape}, emitter.location))
    emitter.append(*emitter.updated(row.nodes))
    for column, unit, pushed in columns:
        (stacked,) = map_rows(
            emitter, column.nodes, unit.value, _identity(emitter, unit.value), pushed
        )
        turned = stacked.transpose([*range(1, stacked.ndim), 0]).cast(unit.dtype)
        blocks.append(turned.reshape(shape + unit.shape))
    return blocks


def _identity(emitter: Emitter, like: Value) -> Term:
    """An array for each element of `like`, with a one in that place."""
    count: Dim = product(like.shape)
    steps = emitter.iota(count)
    shape: Shape = (count, *like.shape)
    return steps.equals(steps.expand(1)).cast(like.dtype).reshape(shape)


def _any(nodes: Sequence[Node], test: Callable[[Node], bool]) -> bool:
    inner = (x for node in nodes for x in node.attrs.values() if isinstance(x, Graph))
    return any(map(test, nodes)) or any(_any(list(graph.nodes), test) for graph in inner)
