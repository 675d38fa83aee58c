"""Writes: to new arrays, to arguments, through views, and in runs that are then dropped."""

import random

import numpy as np
import pytest

from jitinterp import Code, FallbackWarning, TraceError, jit, parse, trace
from jitinterp.vm import entry
from oracle import assert_same, check, normal, python_calls

X, M = normal(6), normal(4, 4)
I = np.array([0, 3, 3, -1])  # noqa: E741


def fills(x):
    y = np.zeros(4)
    y[0], y[-1] = x[0] * 2, x[1]
    y[1:3] = x[2:4] + y[0]
    y[1] -= y[0]
    return y


def swaps(x):
    x[0], x[1] = x[1], x[0]
    before = x[2]
    x[2] = 9
    return before, x[2]


def through_views(m):
    row, column, flat = m[1], m.T[2], m.reshape(-1)
    row += 1
    column[::-1] *= 2
    flat[::5] = row
    left, right = np.split(m, 2, axis=1)
    left[...] = right
    return row, column.sum(), flat


def shifts(x):
    x[1:] = x[:-1]
    x[:-1] += x[1:]
    x[:] = x[::-1]


def spreads(m):
    """NumPy copies a vector in one pass, and here reads elements that it has just written."""
    m[0, ::2] = m[0, :2]
    m[:, 2] = m[1]
    counts = np.arange(8)
    counts[::2] = counts[:4]
    return counts


def twins(x):
    a, b = x + 1, x + 1
    c, d = np.ones(3), np.ones(3)
    a[0], c[1] = 5, 7
    return a, b, c, d


def masks(m):
    m[m > 1] = 1
    m[m < 0] *= -2
    m[m[:, 0] > 0.5] = m[0]
    m[:, np.array([True, False, True, False])] += 1


def scatters(x, i):
    x[i] = x[:4] * 2
    x[i] += 1
    np.add.at(x, i, 1)
    np.maximum.at(x, i[:2], x[2:4])


def outs(m):
    y = np.empty((4, 4), np.float32)
    same = np.add(m, 1, out=y)
    np.multiply(m[0], 2, m)
    np.sqrt(np.abs(m), out=y, where=m > 0)
    np.sum(m, axis=0, out=m[1])
    np.copyto(m[2], 3)
    m[3].fill(m[0, 0])
    m @= m
    return same is y, y


def converts(x):
    counts = np.zeros(3, np.int8)
    counts[0], counts[1:] = 2.9, x[:2] * 10
    z = np.zeros(2, complex)
    z.real[:], z.imag[0] = x[:2], x[2]
    return counts, z


def at_positions(m, i, j):
    m[i, j] = m[j, i] + 1
    m[i] += m[:, j]
    return m[i : i + 1]


PROGRAMS = [(f, (X,)) for f in (fills, swaps, shifts, twins, converts)]
PROGRAMS += [(f, (M,)) for f in (through_views, spreads, masks, outs)]
PROGRAMS += [(scatters, (X, I)), (at_positions, (M, 1, 2))]


@pytest.fixture(params=["fused", "unfused", "reference"])
def options(request, monkeypatch):
    if request.param == "reference":
        monkeypatch.setattr(entry, "is_available", lambda: False)
    return {"fuse": request.param == "fused"}


@pytest.mark.parametrize(("f", "args"), PROGRAMS, ids=lambda item: getattr(item, "__name__", ""))
def test_programs(f, args, options):
    first, *rest = args
    check(f, args, (-first, *rest), (np.asfortranarray(first * 2), *rest), **options)


@pytest.mark.parametrize(("f", "args"), PROGRAMS, ids=lambda item: getattr(item, "__name__", ""))
def test_writes_run_no_python(f, args):
    g, (first, *rest) = jit(f, strict=True), args
    g(first.copy(), *rest)
    assert python_calls(g, first.copy(), *rest) == []


def test_a_changing_position_needs_a_trace_for_each_sign_only():
    calls = [(M, i, j) for i in range(3) for j in range(-4, 4)]
    assert check(at_positions, *calls).stats.traces <= 5


def test_results_are_views_of_the_argument(options):
    g, m = jit(through_views, strict=True, **options), M.copy()
    row, _, flat = g(m)
    assert np.shares_memory(row, m)
    assert np.shares_memory(flat, m)


def test_a_write_touches_only_its_region():
    def f(x, i):
        old = x[i]
        x[i] = old + 1
        return old if old < 100 else -old

    g, x = jit(f, strict=True), np.zeros(100_000)
    g(x, 0), g(x, 1)
    assert int(g.explain(x, 2).split("an arena of ")[1].split()[0]) < 1000


def fails_late(x, i):
    x += 1
    x[0] = 10
    np.add.at(x, i[:1], 1)
    if x[1] > 0:
        x *= 2
    x[i] -= 1


def test_a_dropped_run_leaves_no_trace(options):
    g = jit(fails_late, strict=True, **options)
    for x, i in [(X * 0, I), (X * 0 - 5, I), (X * 0, I), (X * 0, I * [1, 1, 9, 1])] * 2:
        mine, theirs = x.copy(), x.copy()
        if i.max() < len(x):
            g(mine, i), fails_late(theirs, i)
        else:
            for function, array in ((g, mine), (fails_late, theirs)):
                with pytest.raises(IndexError):
                    function(array, i)
        assert_same(mine, theirs)


def test_writes_before_an_unknown_call_happen_once(capsys):
    def f(x):
        x += 1
        if x[0] > 0:
            print("positive")

    g, x = jit(f), np.zeros(2)
    g(x), g(x), g(x)
    assert x.tolist() == [3, 3]


@pytest.mark.parametrize(
    "pick",
    [
        lambda x: (x, x),
        lambda x: (x[1:], x[:-1]),
        lambda x: (x[:-1], x[1:]),
        lambda x: (x[::2], x[1::2]),
        lambda x: (x, x[::-1]),
        lambda x: (x[:3], x[3:]),
    ],
)
def test_arguments_that_overlap(pick):
    def f(a, b):
        first, doubled = b[0], b * 2
        a += b
        a[0] = 5
        b[1] = a[2]
        return first, doubled + b, b[0], a.sum()

    g = jit(f, strict=True)
    for _ in range(2):
        g(*(part.copy() for part in pick(X)))
        mine, theirs = X.copy(), X.copy()
        assert_same(g(*pick(mine)), f(*pick(theirs)))
        assert_same(mine, theirs)
    assert g.stats.fallbacks == 0


def test_a_captured_view_of_a_written_array_sees_the_write():
    data = np.zeros(4)
    tail = data[2:]

    def f(step):
        data[:] += step
        return "high" if tail[0] > 1.5 else "low"

    g = jit(f, strict=True)
    assert [g(1.0), g(1.0), g(-1.0), g(1.0)] == ["low", "high", "low", "high"]
    assert (data.tolist(), g.stats.fallbacks) == ([2] * 4, 0)


def write(key, value):
    def f(x):
        x[key] = value

    return f


def add_in_place(x):
    x += 0.5


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (add_in_place, np.arange(3)),
        (add_in_place, np.broadcast_to(1.0, 3)),
        (write(0, 300), np.zeros(2, np.int8)),
        (write(0, np.float64("nan")), np.zeros(2, int)),
        (write(slice(None), np.ones(2)), X),
        (write(0, np.ones(2)), X),
        (write(9, 1), X),
        (write(X > 0, np.ones(6)), X),
        (write(np.ones(3, bool), 1), X),
        (lambda x: np.add(x, np.ones((2, 6)), out=x), X),
    ],
)
def test_a_bad_write_raises_numpys_error(f, x):
    with pytest.raises(Exception) as expected:
        f(x)
    with pytest.raises(expected.type) as caught:
        jit(f, strict=True)(x)
    assert str(caught.value) == str(expected.value)


def test_an_array_that_has_become_read_only_is_not_written():
    g, x = jit(add_in_place, strict=True), np.zeros(2)
    g(x)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        g(x)
    assert x.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("native", [False, True])
def test_a_traced_graph_writes_to_its_arguments_and_to_nothing_else(native):
    mine, theirs = X.copy(), X.copy()
    code = Code(parse(str(trace(swaps, mine))), native=native)
    assert_same(mine, X)
    assert_same(tuple(x[()] for x in code(mine)), swaps(theirs))
    assert_same(mine, theirs)
    with pytest.raises(TraceError, match="not an argument"):
        trace(lambda: swaps(mine))


def random_program(seed):
    """Statements on square arrays, with views of each other."""
    rng = random.Random(seed)
    names, lines = ["a", "b"], []
    views = ["{}", "{}.T", "{}[::-1]", "{}[:, ::-1]", "{}.reshape(-1).reshape(4, 4)"]
    regions = ["[1]", "[:, 2]", "[I, 1]", "[3, ::-1]", "[I, I]", "[:2, :2].reshape(4)[:]"]

    def array():
        return rng.choice(views).format(rng.choice(names))

    def line():
        return array() + rng.choice(regions)

    for number in range(rng.randint(2, 8)):
        operator, new = rng.choice(["=", "+=", "-="]), f"v{number}"
        statement = rng.choice(
            [
                f"{new} = {array()}",
                f"{new} = {array()} + {array()}",
                f"{new} = np.zeros((4, 4))",
                f"{line()} {operator} {line()}",
                f"{array()}[...] {operator} {array()}",
                f"{array()}[{array()} > 0] {operator} 1",
                f"kept.append({array()}[1, 2])",
                f"{array()}[1, 2] {operator} kept[-1]",
                f"if {array()}[0, 0] > 0: {line()} {operator} 3",
            ]
        )
        names += [new] * statement.startswith(new)
        lines.append(statement)
    return "\n    ".join(["def f(a, b):", "kept = [1]", *lines, f"return kept, {', '.join(names)}"])


@pytest.mark.parametrize("seed", range(120))
def test_random_programs_of_views_and_writes(seed):
    scope = {"np": np, "I": I}
    exec(random_program(seed), scope)
    g = jit(scope["f"], strict=True, fuse=seed % 12 == 0)
    for start, pick in enumerate([lambda x: (x[0], x[1]), lambda x: (x[0].T, x[1])] * 2):
        mine, theirs = normal(2, 4, 4, seed=start), normal(2, 4, 4, seed=start)
        got, want = g(*pick(mine)), scope["f"](*pick(theirs))
        assert_same((got, mine), (want, theirs), exact=True)
        sharing = [[np.shares_memory(x, y) for x in r[1:] for y in r[1:]] for r in (got, want)]
        assert sharing[0] == sharing[1]
    mine, theirs = M.copy(), M.copy()
    assert_same((g(mine, mine.T), mine), (scope["f"](theirs, theirs.T), theirs), exact=True)


TOTAL = np.zeros(2)


def test_augmented_assignment_to_outside_names():
    class Slotted:
        __slots__ = ("v",)

    class Body:
        pass

    body, slotted, table, closed = Body(), Slotted(), {"x": [np.zeros(2)]}, np.zeros(2)
    body.x, slotted.v, TOTAL[:] = np.zeros(2), np.ones(2), 0

    def step(dt):
        global TOTAL
        nonlocal closed
        slotted.v *= 2
        body.x += dt * slotted.v
        table["x"][0] -= dt
        TOTAL += body.x
        closed += 1

    g = jit(step, strict=True)
    g(1.0), g(0.5)
    assert [a[0] for a in (slotted.v, body.x, table["x"][0], TOTAL, closed)] == [4, 4, -1.5, 6, 2]
    Body.x = body.x  # now the assignment makes an attribute of the instance
    del body.x
    g(1.0)
    assert vars(body)["x"] is Body.x and body.x[0] == 12


def test_an_argument_whose_elements_overlap_is_left_to_numpy():
    g, mine, theirs = jit(add_in_place), np.zeros(5), np.zeros(5)
    g(np.zeros((3, 3)))
    with pytest.warns(FallbackWarning, match="elements overlap"):
        for f, x in ((g, mine), (add_in_place, theirs)):
            f(np.lib.stride_tricks.sliding_window_view(x, 3, writeable=True))
    assert_same(mine, theirs)


@pytest.mark.parametrize("function", [np.add, np.subtract, np.multiply])
@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("f4", 3),
        ("f4", 0.375),
        ("f4", np.arange(3.0)),
        ("i1", 300),
        ("u2", [-1, 7, 2**40]),
    ],
)
def test_ufunc_at_with_values_of_a_wider_dtype(function, dtype, value):
    def f(x, at, value):
        function.at(x, at, value)

    x = (normal(4) * 50).clip(1).astype(dtype)
    check(f, (x, np.array([1, 2, 1]), value), exact=True)


def test_ufunc_at_falls_back_for_values_that_would_be_rounded_twice():
    def f(x, value):
        np.add.at(x, [0, 0], value)
        return x

    g = jit(f)
    g(np.ones(1, "f4"), 0.5)
    value = 2.0**-24 + 2.0**-50
    with pytest.warns(FallbackWarning, match="changes dtype"):
        assert g(np.ones(1, "f4"), value) == f(np.ones(1, "f4"), value) > 1


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_a_single_bool_is_a_mask_over_a_new_axis(shape):
    def f(x, limit):
        mask = x.sum() > limit
        x[mask] = np.cos(x[mask])
        x[~mask] += 2
        x[mask,] = 0.5 if shape else x
        return x[mask], x[True], x[False]

    check(f, *((np.array(normal(*shape)), limit) for limit in (-9.0, 9.0)))


def _through_reshape(r):
    r.reshape(-1)[0] = 5
    return r


def _behind_ravel(r):
    flat = r.T.ravel()
    r += 1
    return flat


def _through_a_like(r):
    out = np.zeros_like(r)
    np.ascontiguousarray(out)[0] = 5
    return out


def _through_a_row(r):
    np.exp(r, out=r)[0].ravel()[0] = 5
    return r


@pytest.mark.parametrize(
    "use",
    [_through_reshape, _behind_ravel, _through_a_like, _through_a_row, lambda r: r.flatten("K")],
)
def test_an_order_that_numpy_takes_from_a_temporary(use):
    def f(x, y):
        return use(x.T * 2 + y)

    def in_doubt(x, y):
        return use([x.T * 2].pop() + y)

    small = [(normal(n, n), normal(n, n, seed=1)) for n in (20, 30)]
    large = normal(200, 200), normal(200, 200, seed=1)
    check(f, *small, large)
    with pytest.raises(TraceError, match="order in memory"):
        check(in_doubt, *small)(*large)
    with pytest.warns(FallbackWarning, match="order in memory"):
        assert_same(jit(in_doubt)(*large), in_doubt(*large))
    check(lambda x, y: use(([x.T * 2].pop() + y).copy(order="C")), large)


def test_an_order_in_doubt_does_no_harm_where_it_decides_nothing():
    def f(x, y):
        r = x.T * 2 + y
        r[0] = 1
        out = np.empty_like(r)
        out[...] = r
        y[0] = r.reshape(-1)[:200]
        return out, r.ravel()

    check(f, (normal(200, 200), normal(200, 200, seed=1)))
