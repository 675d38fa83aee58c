"""A Hypothesis strategy for well-typed graphs, with inputs that they run on.

A graph is a list of steps. Each step takes an earlier value, adapts it to what its op needs, and
adds the op. No step can be refused, and operands are counted back from the newest value, so the
shrinker can delete any step and still have a graph. To add an op, write a step and list it in
`_STEPS`, or name it in `_UNARY` or `_BINARY` if it is a ufunc. Steps that not every consumer of
graphs can take go in further_steps.py.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from jitinterp_ir import Array, Dim, Graph, Value
from jitinterp_ir.dims import product

from ..ops.views import KeyItem, whole
from .draft import DTYPES, MAX_ELEMENTS, SIZES, Draft, DraftStep
from .further_steps import FURTHER_STEPS

_MAX_STEPS = 12  # in each stage
_MAX_RANK = 4

# Each ufunc, with the kinds of dtype that it takes. Those that read the sign of a NaN are left
# out, because nothing defines it, and so is `power`, which can fail on integers.
_UNARY = {
    **dict.fromkeys(["negative", "square", "sign"], "fiu"),
    **dict.fromkeys(["exp", "log", "tanh", "sqrt", "sin", "reciprocal", "floor", "isnan"], "f"),
    **dict.fromkeys(["absolute", "logical_not"], "fiub"),
    "invert": "iub",
}
_BINARY = {
    **dict.fromkeys(["add", "multiply", "maximum", "minimum"], "fiub"),
    **dict.fromkeys(["subtract", "floor_divide", "remainder"], "fiu"),
    "divide": "f",
    **dict.fromkeys(["less", "greater_equal", "equal", "logical_and"], "fiub"),
    **dict.fromkeys(["bitwise_and", "bitwise_xor"], "iub"),
    "left_shift": "iu",
}


def graphs(
    *, max_stages: int = 1, all_ops: bool = False
) -> st.SearchStrategy[tuple[Graph, tuple[Array, ...]]]:
    """Draws `(graph, inputs)`, with one array for each of `graph.inputs`.

    No op fails on these inputs, though they hold NaNs, infinities and extreme integers, so NumPy
    may warn. They come in many layouts, and some are read-only. With one stage,
    `Code(graph)(*inputs)` runs the graph. With more, give each stage its share of `inputs`.

    `all_ops=True` adds every other op that a self-contained graph can hold, even those that cannot
    be saved, exported or differentiated.
    """
    if type(max_stages) is not int or max_stages < 1:
        raise InvalidArgument(f"max_stages must be an integer of at least 1, not {max_stages!r}")
    return _graphs(max_stages, all_ops)


@st.composite
def _graphs(draw: st.DrawFn, max_stages: int, all_ops: bool) -> tuple[Graph, tuple[Array, ...]]:
    draft = Draft(draw)
    weights = _STEPS | FURTHER_STEPS if all_ops else _STEPS
    steps = [step for step, weight in weights.items() for _ in range(weight)]
    draft.values.append(draft.input(draft.choose(DTYPES), draft.shape()))
    for stage in range(draft.integer(1, max_stages)):
        if stage:
            draft.builder.next_stage()
        start = len(draft.values) if stage else 0
        draw(st.lists(_step(draft, steps), max_size=_MAX_STEPS))
        ends = [value for value in draft.values[start:-1] if value not in draft.read]
        draft.builder.output(*(value for value in ends if not draft.one_in(5)), draft.values[-1])
        while draft.one_in(4):
            draft.builder.output(draft.earlier())
    graph = draft.builder.build()
    return graph, tuple(draft.arrays)


@st.composite
def _step(draw: st.DrawFn, draft: Draft, steps: Sequence[DraftStep]) -> None:
    step = steps[draw(st.integers(0, len(steps) - 1))]
    made = step(draft, draft.earlier())
    draft.values += [made] if isinstance(made, Value) else made


# Steps. Each takes the draft and an earlier value, and returns the values that it has made.


def _unary(d: Draft, x: Value) -> Value:
    name = d.choose(list(_UNARY))
    return d.op(name, d.of_kind(x, _UNARY[name]))


def _binary(d: Draft, x: Value) -> Value:
    name = d.choose(list(_BINARY))
    x = d.of_kind(x, _BINARY[name])
    shape = d.narrower(x.shape)
    if len(x.shape) < _MAX_RANK and d.one_in(6):  # so that `x` is stretched too
        shape = (d.choose(SIZES), *x.shape)
    y = d.operand(x.dtype, shape)
    return d.op(name, y, x) if d.one_in(2) else d.op(name, x, y)


def _where(d: Draft, x: Value) -> Value:
    mask = d.operand(np.dtype(bool), d.narrower(x.shape))
    return d.op("where", mask, x, d.operand(x.dtype, d.narrower(x.shape)))


def _cast(d: Draft, x: Value) -> Value:
    return d.op("cast", x, dtype=d.choose(DTYPES))


def _copy(d: Draft, x: Value) -> Value:
    return d.op("copy", x, order=d.choose("CK"))


def _reduce(d: Draft, x: Value) -> Value:
    name = d.choose(["sum", "max", "min", "sum", "prod", "any", "all"])
    axes = [axis for axis in range(len(x.shape)) if not d.one_in(3)]
    if name in ("max", "min"):
        axes = [axis for axis in axes if d.size(x.shape[axis])]
    if name in ("sum", "prod") and d.one_in(3):
        return d.op(name, x, axes=axes, dtype=np.float64 if x.dtype.kind == "f" else np.int64)
    return d.op(name, d.of_kind(x, "b") if name in ("any", "all") else x, axes=axes)


def _index(d: Draft, x: Value) -> Value:
    return d.op("index", x, key=_key(d, x))


def _key(d: Draft, x: Value) -> list[KeyItem]:
    key: list[KeyItem] = []
    for dim in x.shape:
        options: list[KeyItem] = [whole(dim), (dim - 1, -1, dim), (0, 2, (dim + 1) // 2)]
        if d.size(dim):
            options += [0, dim - 1, (1, 1, dim - 1), (0, 1, dim - 1)]
        key.append(d.choose([*options, (0, 1, 0)]))
    if len(key) < _MAX_RANK and d.one_in(3):
        key.insert(d.integer(0, len(key)), None)
    return key


def _positions(d: Draft, x: Value) -> Value:
    """Positions along the first axis, which must not be empty. Some repeat or are negative."""
    size = d.size(x.shape[0])
    chosen = np.array([d.integer(-size, size - 1) for _ in range(d.choose(SIZES))], np.int64)
    return d.input(chosen.dtype, chosen.shape, chosen)


def _gather(d: Draft, x: Value) -> Value:
    x = d.with_axis(x)
    return d.op("gather", x, _positions(d, x)) if d.size(x.shape[0]) else x


def _write(d: Draft, x: Value) -> Value:
    """The value written may be an earlier one, and so a view of `x` itself."""
    key = _key(d, x)
    region, indices = d.op("index", x, key=key), []
    if region.shape and d.size(region.shape[0]) and d.one_in(3):
        indices.append(_positions(d, region))
        region = d.op("gather", region, *indices)
    value = d.operand(x.dtype, d.narrower(region.shape))
    return d.op("write", x, value, *indices, path=[("index", tuple(key))])


def _split(d: Draft, x: Value) -> Sequence[Value]:
    x = d.with_axis(x)
    axis = d.axis(x)
    cuts = sorted(d.integer(0, d.size(x.shape[axis])) for _ in range(d.integer(1, 2)))
    bounds: list[Dim] = [0, *cuts, x.shape[axis]]
    return d.builder.node("split", x, axis=axis, sizes=[b - a for a, b in pairwise(bounds)])


def _reshape(d: Draft, x: Value) -> Value:
    """Regroups the factors of the size."""
    factors: list[Dim] = []
    for dim in x.shape:
        factors += [2, dim // 2] if isinstance(dim, int) and dim % 2 == 0 else [dim]
    shape: list[Dim] = [1] * d.integer(1 if factors else 0, 3)
    for factor in factors:
        shape[d.integer(0, len(shape) - 1)] *= factor
    return d.op("reshape", x, shape=shape)


def _transpose(d: Draft, x: Value) -> Value:
    axes = d.draw(st.permutations(range(len(x.shape))))
    return d.op("transpose", x, axes=axes[::-1])


def _broadcast(d: Draft, x: Value) -> Value:
    shape = [d.choose(SIZES[:5]) if dim == 1 else dim for dim in (1, *x.shape)]
    return d.op("broadcast", x, shape=shape[-_MAX_RANK:])


def _concatenate(d: Draft, x: Value) -> Value:
    x = d.with_axis(x)
    axis, parts = d.axis(x), [x]
    for _ in range(d.choose([1, 2, 0])):
        length = d.dim() if d.one_in(3) else x.shape[axis]
        parts.append(d.operand(x.dtype, (*x.shape[:axis], length, *x.shape[axis + 1 :])))
    return d.op("concatenate", *parts, axis=axis)


def _stack(d: Draft, x: Value) -> Value:
    if len(x.shape) == _MAX_RANK:
        return _concatenate(d, x)
    others = [d.operand(x.dtype, x.shape) for _ in range(d.choose([1, 2, 0]))]
    return d.op("stack", x, *others, axis=d.integer(0, len(x.shape)))


def _matmul(d: Draft, x: Value) -> Value:
    x = d.with_axis(x)
    shape = x.shape[-1:] if d.one_in(3) else (*d.narrower(x.shape[:-2]), x.shape[-1], d.dim())
    return d.op("matmul", x, d.operand(x.dtype, shape))


def _solve(d: Draft, x: Value) -> Value:
    """The matrix is a new input, whose diagonal dominates."""
    x = d.cast(d.with_axis(x), np.dtype(np.float64))
    rows = x.shape[-2:][0]
    if d.size(rows) ** 2 > MAX_ELEMENTS:
        return x
    shape = (*d.narrower(x.shape[:-2]), rows, rows)
    noise = np.random.default_rng(d.integer(0, 255)).uniform(-1, 1, [d.size(dim) for dim in shape])
    matrix = noise + 2 * d.size(rows) * np.eye(d.size(rows))
    return d.op("solve", d.input(x.dtype, shape, matrix), x)


def _size(d: Draft, x: Value) -> Value:
    return d.op("size", dim=product(x.shape))


def _constant(d: Draft, x: Value) -> Value:
    shape = [d.choose(SIZES) for _ in range(d.integer(0, 2))]
    return d.builder.constant(d.elements(d.choose(DTYPES), shape))


# Each step, and how often it is drawn. Kernels are made of runs of the first two.
_STEPS: dict[DraftStep, int] = {
    _unary: 4,
    _binary: 4,
    _where: 1,
    _cast: 1,
    _copy: 1,
    _reduce: 2,
    _index: 1,
    _gather: 1,
    _write: 2,
    _split: 1,
    _reshape: 1,
    _transpose: 1,
    _broadcast: 1,
    _concatenate: 1,
    _stack: 1,
    _matmul: 1,
    _solve: 1,
    _size: 1,
    _constant: 1,
}
