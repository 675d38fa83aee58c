"""Running totals, sorting, windows and correlation."""

from jitinterp_ir import Dim, TensorType

from ...ops.selection import INT64
from ...ops.views import whole
from ..table import RULES, Contribution, Scatter, Slice, derivative
from ..terms import Term
from .masks import nonzero, spared

MAX_STRETCHES = 8


@derivative("accumulate")
def _accumulate(g: Term, y: Term, x: Term, *, combine: str, axis: int) -> list[Term]:
    """`y[i] = combine(y[i - 1], x[i])`, so the ufunc's own rule gives a linear recurrence.

    It divides by nothing, which keeps a product right at zeros, to any order.
    """
    if combine == "add":
        return [g.flip(axis).op("accumulate", combine="add", axis=axis).flip(axis)]
    ones, zeros = (g.emitter.full(number, y.value.type) for number in (1, 0))
    by_previous, by_x = (
        part if isinstance(part, Term) else zeros
        for part in RULES[combine](ones, y, y.shift(axis, 1), x)
    )
    order = [axis, *range(axis), *range(axis + 1, x.ndim)]
    totals = _from_the_end(g.transpose(order), by_previous.transpose(order))
    totals = totals.transpose(map(order.index, range(x.ndim)))
    return [totals.times(_positions(x, axis).equals(0).where(1, by_x))]


def _from_the_end(terms: Term, factors: Term) -> Term:
    """`totals[i] = terms[i] + factors[i + 1] * totals[i + 1]`."""
    emitter, row = terms.emitter, TensorType(terms.dtype, terms.shape[1:])
    inner = emitter.inner()
    carry, term, factor = (inner.placeholder(row) for _ in range(3))
    total = term + carry
    body = inner.graph("body", [carry, term, factor], [total.times(factor), total])
    operands = (emitter.full(0, row), terms.flip(0), factors.flip(0))
    counts = {"carried": 1, "scanned": 2, "length": terms.shape[0]}
    return emitter.node("scan", *operands, body=body, **counts)[1].flip(0)


def _positions(x: Term, axis: int) -> Term:
    """0, 1, ... along one axis of `x`."""
    return x.emitter.iota(x.shape[axis]).expand(*range(1, x.ndim - axis))


@derivative("sort")
def _sort(g: Term, y: Term, x: Term, *, axis: int, stable: bool) -> list[Contribution]:
    """Equal elements keep their order."""
    order = x.op("argsort", axis=axis, stable=True)
    return [Scatter([order if k == axis else _positions(x, k) for k in range(x.ndim)], g)]


@derivative("windows")
def _windows(g: Term, y: Term, x: Term, *, axis: int, size: Dim) -> list[Contribution]:
    """Each place in the window adds to a stretch of `x`."""
    if isinstance(size, int) and size <= MAX_STRETCHES:
        keys = [list(map(whole, x.shape)) for _ in range(size)]
        for start, key in enumerate(keys):
            key[axis] = (start, 1, y.shape[axis])
        return [[Slice(tuple(key), g.along(x.ndim, k)) for k, key in enumerate(keys)]]
    places = [_positions(g, k) for k in range(x.ndim)]
    places[axis] = places[axis] + g.emitter.iota(size)
    return [Scatter(places, g)]


@derivative("correlate")
def _correlate(g: Term, y: Term, x: Term, window: Term, *, mode: str) -> list[Term]:
    """Each mode is the valid one on `x` with zeros at its ends."""
    reach = window.shape[0] - 1
    before = _half(window) if mode == "same" else reach if mode == "full" else 0
    after = reach - before if mode == "same" else before

    def spread(outputs: Term, weights: Term) -> Term:
        padded = outputs.pad(0, reach - before, reach - after)
        return padded.op("correlate", weights.flip(0), mode="valid")

    if g.is_masked:
        uses = spread(nonzero(g).cast(g.dtype), g.emitter.full(1, window.value.type))
        x, window = spared(x, uses > 0), spared(window, nonzero(g, (0,)))
    return [spread(g, window), x.pad(0, before, after).op("correlate", g, mode="valid")]


def _half(vector: Term) -> Dim:
    (size,) = vector.shape
    if isinstance(size, int):
        return size // 2
    return vector.emitter.dimension(vector.emitter.size(size, INT64).op("floor_divide", 2))
