"""`cond`, `while_loop` and `scan`, and Python's own loops."""

import itertools
from collections import namedtuple

import numpy as np
import pytest

from jitinterp import Code, FallbackWarning, cond, jit, parse, python_op, scan, trace, while_loop
from oracle import assert_same, check, normal, python_calls
from workloads import kalman_arguments, kalman_step

X = normal(5)
Pair = namedtuple("Pair", "a b")


def test_they_work_outside_jit():
    assert cond(False, abs, lambda x: 2 * x, -3) == -6
    assert while_loop(lambda n: n < 100, lambda n: 3 * n, 1) == 243
    total, ys = scan(lambda c, x: (c + x["v"], Pair(c, None)), 0, {"v": np.arange(4)})
    assert (total, ys.a.tolist(), ys.b) == (6, [0, 0, 1, 3], None)
    assert scan(lambda c, _: (c + 1, None), 0, length=3) == (3, None)
    with pytest.raises(ValueError, match=r"lengths \[2, 5\] differ"):
        scan(lambda c, x: (c, x), 0, (X, X[:2]))


def branches(x):
    y = x * 2
    return cond(x[0] > 0, lambda v: (v + y, v[0]), lambda v: (y[::-1], y.sum()), x)


def newton(x):
    target = x * x + 1
    root, steps = while_loop(
        lambda s: np.abs(s[0] ** 2 - target).max() > 1e-9,
        lambda s: ((s[0] + target / s[0]) / 2, s[1] + 1),
        (target, 0),
    )
    return root, steps


def fibonacci(x):
    return while_loop(lambda s: s.a[0] < 50, lambda s: Pair(s.b, s.a + s.b), Pair(x * 0, x * x + 1))


def swapping(x):
    return scan(lambda c, _: ((c[1], c[0][::-1]), c[0]), (x, -x), length=3)


def running(x):
    return scan(lambda total, v: (0.5 * total + v, {"seen": total, "v": x * v}), 0.0, x)


def histogram(x):
    def body(counts, v):
        counts[int(abs(v) * 7) % 3] += 1
        return counts, counts

    start = np.zeros(3)
    return scan(body, start, x), start


def nested(x):
    def outer(c, v):
        inner = while_loop(lambda k: k < abs(v) * 3, lambda k: k + 1, np.float64(0))
        return cond(
            v > 0, lambda: c + inner, lambda: c - scan(lambda t, w: (t + w, None), v, x)[0]
        ), c

    return scan(outer, x[0], x)


def selecting(x):
    return scan(lambda c, v: (c + x[x > v].sum(), None), x[0], x)[0]


PROGRAMS = [branches, newton, fibonacci, swapping, running, histogram, nested, selecting]


@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize("f", PROGRAMS)
def test_one_trace_serves_every_path(f, fuse):
    g = check(f, (X,), (-X,), (X * 9,), fuse=fuse)
    assert g.stats.traces == 1
    assert python_calls(g, X + 1) == []
    assert any(word in g.explain(X) for word in ("jump", "while[one kernel]"))


@pytest.mark.parametrize("f", PROGRAMS)
def test_both_loops_agree_after_a_round_trip_through_text(f):
    graph = parse(str(trace(f, X)))
    results = [Code(graph, fuse=False, native=native)(-X) for native in (False, True)]
    assert_same(*results, exact=True)
    assert_same(Code(trace(f, -X), fuse=False)(-X), results[0], exact=True)


def test_a_scan_serves_other_lengths():
    x, p, _, *model = kalman_arguments()

    def f(zs):
        return scan(lambda state, z: (kalman_step(*state, z, *model), state[0]), (x, p), zs)

    assert check(f, *((normal(n, 2),) for n in (9, 30, 2, 1, 300))).stats.traces == 2
    check(f, (normal(0, 2),))


def test_a_loop_may_not_run_at_all():
    check(lambda x: while_loop(lambda v: v < 1, lambda v: v + 1, x[0]), (X - 3,), (X + 3,))
    check(
        lambda x: while_loop(lambda v: v < x[0], lambda v: v + x[1], 0.0),
        (X * 0 - 1,),
        (X * 0 + 1,),
    )


def test_branches_that_differ_in_type_or_write_become_guards():
    def f(x):
        cond(x[0] > 0, lambda: x.fill(2), lambda: None)
        return cond(x[1] > 1, lambda: x[:2], lambda: 0)

    assert check(f, (X * 0 + 1,), (X * 0,)).stats.traces == 2


def test_the_branch_that_is_not_taken_does_not_raise():
    def f(a):
        return cond(a[0, 0] != 0, lambda: np.linalg.solve(a, a[0]), lambda: a[0])

    check(f, (np.eye(2),), (np.zeros((2, 2)),))
    check(f, (np.zeros((2, 2)),), (np.eye(2),))


def test_an_error_in_a_late_pass_comes_out():
    g = check(lambda x, at: scan(lambda c, i: (c + x[i], None), x[0], at), (X, np.array([0, 1, 2])))
    with pytest.raises(IndexError):
        g(X, np.array([0, 1, 7]))


def logs(x):
    seen = []
    scan(lambda c, v: (c, seen.append(v)), 0, x)
    return seen


def logs_by_a_bound_method(x):
    seen = []
    note = seen.append
    scan(lambda c, v: (c, note(1)), 0, x)
    return seen


def branches_in_python(x):
    return scan(lambda c, v: (c + v if v > 0 else c, None), x[0], x)


def writes_outside(x):
    y = x.copy()
    return scan(lambda c, v: (c, y.fill(y[0] + v)), 0, x), y


@pytest.mark.parametrize("f", [logs, logs_by_a_bound_method, branches_in_python, writes_outside])
def test_a_body_with_effects_or_branches_is_traced_as_python(f):
    check(f, (X,), (-X,))


def checked(v):
    if v < 0:
        raise ValueError
    return v


@pytest.mark.parametrize(
    "loop",
    [
        lambda x: scan(lambda c, v: (c + checked(v), None), x[0], x)[0],
        lambda x: while_loop(lambda c: c < 9, lambda c: checked(c) + 4, x[0]),
        lambda x: while_loop(lambda c: checked(c) < 9, lambda c: c + 4, x[0]),
    ],
)
def test_an_error_that_is_caught_around_a_loop_is_not_assumed_for_later_calls(loop):
    def f(x):
        try:
            return loop(x)
        except ValueError:
            return None

    g = jit(f)
    with pytest.warns(FallbackWarning, match="ValueError"):
        assert g(-np.ones(3)) is None
    assert_same(g(np.ones(3)), f(np.ones(3)))
    assert g(-np.ones(3)) is None
    assert g.stats.fallbacks == 2


def scans_into_its_first_row(x):
    def body(c, row):
        return row if c is None else np.add(c, row, out=c), None

    return scan(body, None, x)[0]


def loops_into_its_argument(x):
    def body(c):
        return c[0] + 1, x if c[1] is None else np.add(c[1], 1, out=c[1])

    return while_loop(lambda c: c[0] < 3, body, (0, None))


@pytest.mark.parametrize("f", [scans_into_its_first_row, loops_into_its_argument])
def test_a_carry_that_the_first_pass_takes_from_outside_is_written_there(f):
    mine, theirs = np.ones((3, 2)), np.ones((3, 2))
    with pytest.warns(FallbackWarning, match="may share memory"):
        assert_same((jit(f)(mine), mine), (f(theirs), theirs))


def test_a_carry_that_the_first_pass_makes_may_be_written():
    def body(c, row):
        return row.copy() if c is None else np.add(c, row, out=c), None

    check(lambda x: scan(body, None, x), (np.ones((3, 2)),))


def test_a_test_that_changes_the_carry_falls_back():
    def counts(c):
        c["tests"] += 1
        return c["x"] < 9

    def f(x):
        return while_loop(counts, lambda c: {**c, "x": c["x"] * 2}, {"tests": 0, "x": x})

    with pytest.warns(FallbackWarning, match="changes its carry"):
        assert jit(f)(1.0) == {"tests": 5, "x": 16.0}


def test_an_unrolled_loop_compiles_its_kernels_once():
    def f(x, a):
        for _ in range(16):
            x = np.tanh(a @ x) + 1
        return x

    assert check(f, (X, normal(5, 5) / 9)).explain(X, normal(5, 5)).count("def kernel") == 2


def test_a_loop_that_is_too_long_falls_back_before_it_is_unrolled():
    def f(x):
        for _ in itertools.repeat(None, 30_000):
            x = -(-x)  # noqa: B002
        return x

    def converges(x):
        for _ in range(10**9):
            x = x * 0.9
            if abs(x[0]) < 1e-7:
                return x

    with pytest.warns(FallbackWarning, match="too long to unroll"):
        assert_same(jit(f)(X), X)
    check(converges, (X,))


def test_the_branch_that_is_not_taken_does_not_run():
    def f(x):
        grown = cond(x > 0, lambda: while_loop(lambda v: v < 1, lambda v: v * 2, x), lambda: x)
        return cond(x > 0, lambda: python_log(x), lambda: grown)

    seen = []
    python_log = python_op(lambda x: seen.append(x) or np.log(x))
    check(f, (np.float64(0),), (np.float64(0.1),))
    assert min(seen) > 0


def test_a_python_number_matches_a_numpy_scalar_in_the_other_branch():
    def cusum(x):
        return scan(lambda c, v: (cond(v > 0, lambda: c + v, lambda: 0.0), c), 0.0, x)

    assert check(cusum, (X,), (-X,)).stats.traces == 1


def test_a_branch_that_stops_in_a_handler_leaves_the_outer_error_current():
    def stops():
        try:
            raise IndexError
        except IndexError:
            print()

    def f(x):
        try:
            raise KeyError
        except KeyError:
            cond(x > 0, stops, lambda: x)
            try:
                raise
            except LookupError as error:
                return isinstance(error, KeyError)

    assert jit(f, strict=True)(-1.0) is True
