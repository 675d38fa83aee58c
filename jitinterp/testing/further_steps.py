"""The steps that `graphs(all_ops=True)` adds.

A value whose size is found in the run becomes an output, and only its sum is built on: no input
can have such a size, and the size's name lasts for one stage.
"""

import importlib.util
from collections.abc import Sequence

import numpy as np

from jitinterp_ir import Array, Dim, Graph, Opaque, Value
from jitinterp_ir.dims import product, symbol

from ..graphs import GraphBuilder
from ..ops import UFUNCS
from ..ops.sequences import CORRELATION_MODES
from .draft import DTYPES, SIZES, Draft, DraftStep

_UFUNC_GROUPS = 12
_BOOL, _INT, _FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)


def _any_ufunc(d: Draft, x: Value) -> Sequence[Value]:
    """A few at once, since there are many."""
    names = list(UFUNCS)[d.integer(0, _UFUNC_GROUPS - 1) :: _UFUNC_GROUPS]
    return [y for name in names for y in _apply(d, name, x)]


def _apply(d: Draft, name: str, x: Value) -> Sequence[Value]:
    loops = [[np.dtype(code) for code in loop.replace("->", "")] for loop in UFUNCS[name].types]
    usual = {dtype: dtype for dtype in DTYPES}  # `longlong` equals int64, but is another type
    loops = [[usual[t] for t in loop] for loop in loops if all(t in usual for t in loop)]
    if name == "power":  # which can fail on integers
        loops = [loop for loop in loops if loop[0].kind == "f"]
    loop = d.choose([loop for loop in loops if loop[0] == x.dtype] or loops)
    others = (d.operand(dtype, d.narrower(x.shape)) for dtype in loop[1 : UFUNCS[name].nin])
    operands = [d.cast(x, loop[0]), *others]
    if name in ("signbit", "copysign"):  # nothing defines the sign of a NaN
        zero = d.builder.constant(0, loop[0])
        operands = [d.op("where", d.op("isnan", y), zero, y) for y in operands]
    results = d.builder.node(name, *operands)
    if name in ("fmax", "fmin", "clip"):  # nor which zero these take
        return [d.op("add", results[0], d.builder.constant(0, loop[0]))]
    return results


def _derivative(d: Draft, x: Value) -> Value:
    x = d.of_kind(x, "f")
    operands = d.op("stop_gradient", x), d.operand(x.dtype, d.narrower(x.shape))
    return d.op("chain", *operands, keeps=d.choose([None, "nan", "all"]))


def _part(d: Draft, x: Value) -> Value:
    return d.op("part", d.op("cast", x, dtype=np.complex128), imaginary=d.one_in(2))


def _transform(d: Draft, x: Value) -> Value:
    """There and back, by way of complex numbers."""
    x, one = d.cast(d.with_axis(x), _FLOAT), d.builder.constant(1, _FLOAT)
    axis = d.axis(x)
    if not d.size(x.shape[axis]):
        return x
    x = d.op("where", d.op("isfinite", x), x, one)  # the signs of the NaNs would be anyone's guess
    options = {"axis": axis, "points": x.shape[axis]}
    spectrum = d.op("fft", d.op("complex", x, one), one, kind=d.choose(["fft", "ifft"]), **options)
    x = d.op("component", spectrum, imaginary=d.one_in(2))
    return d.op("fft", d.op("fft", x, one, kind="rfft", **options), one, kind="irfft", **options)


def _along_axis(d: Draft, x: Value) -> Value:
    x = d.with_axis(x)
    name, axis = d.choose(["accumulate", "sort", "argsort", "argmax", "argmin"]), d.axis(x)
    if name == "accumulate":
        return d.op(name, x, combine=d.choose(["add", "multiply", "maximum"]), axis=axis)
    if name in ("sort", "argsort"):
        return d.op(name, x, axis=axis, stable=not d.one_in(2))
    return d.op(name, x, axis=axis) if d.size(x.shape[axis]) else x


def _windows(d: Draft, x: Value) -> Value:
    x = d.with_axis(x)
    axis = d.axis(x)
    if not (size := min(d.size(x.shape[axis]), 2)) or len(x.shape) > 3:
        return x
    return d.op("windows", x, axis=axis, size=size)


def _search(d: Draft, x: Value) -> Value:
    table = d.op("sort", d.operand(x.dtype, (d.choose(SIZES),)), axis=0, stable=True)
    return d.op("searchsorted", table, x, right=d.one_in(2))


def _correlate(d: Draft, x: Value) -> Value:
    if not d.size(*x.shape):
        return x
    flat = d.op("reshape", x, shape=[product(x.shape)])
    window = d.operand(x.dtype, (d.integer(1, min(d.size(*x.shape), 4)),))
    return d.op("correlate", flat, window, mode=d.choose(CORRELATION_MODES))


def _matrix(d: Draft, x: Value) -> Sequence[Value]:
    """The matrix is a new input, symmetric and with a diagonal that dominates."""
    rows = d.dim()
    shape = (*[2] * d.one_in(3), rows, rows)
    noise = np.random.default_rng(d.integer(0, 255)).uniform(-1, 1, [d.size(dim) for dim in shape])
    matrix = d.input(_FLOAT, shape, noise + noise.mT + 3 * d.size(rows) * np.eye(d.size(rows)))
    name = d.choose(["diagonal", "det", "slogdet", "cholesky"])
    return d.builder.node(name, matrix, **({"upper": d.one_in(2)} if name == "cholesky" else {}))


def _lapack(d: Draft, x: Value) -> Sequence[Value]:
    """Each of SciPy's routines, on a new matrix whose diagonal dominates."""
    if importlib.util.find_spec("scipy") is None:
        return []
    rows, batch, lower = d.dim(), [2] * d.one_in(3), d.one_in(2)
    n, random = d.size(rows), np.random.default_rng(d.integer(0, 255))

    def new(*shape: Dim, added: Array | float = 0) -> Value:
        noise = random.uniform(-1, 1, [d.size(dim) for dim in (*batch, *shape)])
        return d.input(_FLOAT, (*batch, *shape), noise + added)

    a, b = new(rows, rows, added=2 * n * np.eye(n)), new(rows, d.integer(1, 3))
    lu, swaps = d.builder.node("lu_factor", a)
    band = new(3, rows, added=6 * np.eye(3)[:, 1:2])
    triangular = d.choose(["solve_triangular", "multiply_triangular"])
    results = [
        factor := d.op("cho_factor", a, lower=lower),
        d.op("cho_solve", a, factor, b, lower=lower),
        d.op("invert_triangular", a, lower=lower),
        d.op(triangular, a, b, lower=lower, unit=d.one_in(2)),
        d.op("solve_banded", band, b, below=1, above=1),
        d.op("expm", a),
    ]
    return [*results, lu, d.op("pivot_order", swaps)]


def _sparse(d: Draft, x: Value) -> Value:
    """A square matrix with two entries in each row or column."""
    x = d.cast(d.of_kind(x, "f"), _FLOAT)
    x = x if len(x.shape) in (1, 2) else d.op("reshape", x, shape=[product(x.shape)])
    n = d.size(x.shape[0])
    indices = np.random.default_rng(d.integer(0, 255)).integers(0, max(n, 1), 2 * n)
    data, two = d.operand(_FLOAT, (2 * n,)), d.builder.constant(2, _INT)
    pointers = d.op("multiply", d.op("iota", size=x.shape[0] + 1), two)
    operands = data, d.input(_INT, (2 * n,), indices), pointers, x
    return d.op("sparse_matmul", *operands, rows=x.shape[0], by_rows=d.one_in(2))


def _late_size(d: Draft, x: Value) -> Value:
    x, name = d.with_axis(x), f"late{len(d.values)}"
    op = d.choose(["compress", "nonzero", "dimension"])
    if op == "compress":
        late = d.op(op, x, d.operand(_BOOL, x.shape[: d.axis(x) + 1]), binds=[name])
    elif op == "nonzero":
        late = d.choose(d.builder.node(op, x, binds=[name]))
    else:
        d.builder.node(op, d.input(_INT, (), np.array(d.choose(SIZES), _INT)), binds=[name])
        late = d.op("iota", size=symbol(name))
    d.builder.output(late)
    return d.op("sum", late, axes=[0])


def _guards(d: Draft, x: Value) -> Value:
    """Guards that hold."""
    below_itself = d.op("any", d.op("less", x, x), axes=list(range(len(x.shape))))
    d.builder.node("guard", below_itself, expect=False)
    d.builder.node("assume", dim=product(x.shape) - d.size(*x.shape))
    return x


def _foreign(d: Draft, x: Value) -> Value:
    if d.one_in(2):
        return d.op("ufunc", d.of_kind(x, "f"), function=Opaque("rint", np.rint))
    return d.op("python", x, function=Opaque("flipped", _flipped), types=[(x.dtype, x.shape)])


def _flipped(x: Array) -> tuple[Array]:
    return (np.array(np.flip(x), order="C"),)


class _Region(GraphBuilder):
    """Builds a subgraph. It may use outer symbols, so it is verified with the graph around it."""

    def inputs_like(self, *operands: Value) -> list[Value]:
        return [self.input(f"a{n}", x.dtype, x.shape) for n, x in enumerate(operands)]

    def finished(self, *outputs: Value) -> Graph:
        self.output(*outputs)
        return Graph(self.name, (self._current_stage(),))


def _combined(d: Draft, builder: GraphBuilder, x: Value, y: Value) -> Value:
    name = d.choose(["add", "multiply", "first", "second"])
    return x if name == "first" else y if name == "second" else builder.op(name, x, y)


def _cond(d: Draft, x: Value) -> Value:
    y, branches = d.operand(x.dtype, x.shape), {}
    for name in ("then", "otherwise"):
        builder = _Region(name)
        operands = builder.inputs_like(x, y)
        branches[name] = builder.finished(_combined(d, builder, *operands))
    return d.op("cond", d.operand(_BOOL, ()), x, y, **branches)


def _while(d: Draft, x: Value) -> Sequence[Value]:
    """Counts down, and passes two values round the carry."""
    carry = d.input(_INT, (), np.array(d.integer(0, 3), _INT)), x, d.operand(x.dtype, x.shape)
    builder = _Region("test")
    left, _, _ = builder.inputs_like(*carry)
    test = builder.finished(builder.op("greater", left, builder.constant(0, _INT)))
    builder = _Region("body")
    left, a, b = builder.inputs_like(*carry)
    left = builder.op("subtract", left, builder.constant(1, _INT))
    body = builder.finished(left, b, _combined(d, builder, a, b))
    return d.builder.node("while", *carry, test=test, body=body)


def _scan(d: Draft, x: Value) -> Sequence[Value]:
    x = d.with_axis(x)
    start = d.operand(x.dtype, x.shape[1:])
    builder = _Region("body")
    operands = builder.inputs_like(start, start)
    body = builder.finished(*(_combined(d, builder, *operands) for _ in range(2)))
    return d.builder.node("scan", start, x, body=body, carried=1, scanned=1, length=x.shape[0])


# Each step, and how often it is drawn.
FURTHER_STEPS: dict[DraftStep, int] = {
    _any_ufunc: 5,
    _along_axis: 3,
    _matrix: 3,
    _lapack: 1,
    _sparse: 1,
    _late_size: 2,
    _cond: 1,
    _while: 1,
    _scan: 1,
    _derivative: 1,
    _part: 1,
    _transform: 1,
    _windows: 1,
    _search: 1,
    _correlate: 1,
    _guards: 1,
    _foreign: 1,
}
