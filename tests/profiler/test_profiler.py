"""What `profile` measures. Times come from an injected clock."""

import gc
import itertools
import threading
import tracemalloc
from concurrent.futures import Future

import numpy as np
import pytest

from jitinterp import Code, GraphBuilder, RunError, grad, jit, profile, python_op, scan, trace
from jitinterp.plan import Net, Plan, Step, Workspace
from jitinterp.profiler.stats import Stats
from oracle import assert_same, normal
from plan_helpers import HANG

X = normal(100, 100)


class Time:
    """A clock that moves only when told to."""

    def __init__(self, *milliseconds):
        self.now, self.steps = 0.0, itertools.cycle(milliseconds)

    def __call__(self):
        return self.now

    def spend(self, x):
        self.now += next(self.steps) / 1000
        return x + 0


def figures(stats):
    """In milliseconds."""
    times = (stats.mean, stats.std, stats.minimum, stats.maximum)
    return (stats.count, *(round(1000 * t, 9) for t in times))


def counting():
    """A clock that moves by a millisecond each time it is read."""
    readings = itertools.count()
    return lambda: next(readings) / 1000


def layer(x):
    y = np.tanh(x) + 1
    z = y @ x
    return np.sort(x), z * 2


FIRST = layer.__code__.co_firstlineno


def test_the_warm_up_is_left_out():
    time = Time(100, 2, 4)
    report = profile(
        Net("n").add(time.spend, ["x"], ["y"]), Workspace({"x": X}), runs=2, clock=time
    )
    for stats in (report.total, report.ops[0].time, report.types["spend"]):
        assert figures(stats) == (2, 3, 1, 2, 4)
    assert report.total.variance == pytest.approx(1e-6)


def test_the_native_loop_reads_the_clock():
    time = Time(0)
    spend = python_op(time.spend)

    def f(x):
        return spend(spend(x) * 2)

    time.steps = iter([0, 0, 50, 50, 1, 1, 1, 3])  # the first two are spent in tracing
    report = profile(f, X, runs=2, clock=time)
    assert [op.info.type for op in report.ops] == ["python", "kernel", "python"]
    assert [figures(op.time) for op in report.ops] == [
        (2, 1, 0, 1, 1),
        (2, 0, 0, 0, 0),
        (2, 2, 1, 1, 3),
    ]
    assert figures(report.types["python"]) == figures(report.total) == (2, 3, 1, 2, 4)
    assert (figures(report.ops[2].start), figures(report.ops[2].end)) == (
        (2, 1, 0, 1, 1),
        (2, 3, 1, 2, 4),
    )
    assert report.type_counts == {"python": 2, "kernel": 1}


def test_ops_lines_bytes_and_dependencies():
    report, size = profile(layer, X, runs=3, clock=counting()), X.nbytes
    names = ["kernel(tanh, add)", "matmul", "copy", "sort", "kernel(multiply)"]
    assert [op.name for op in report.ops] == names
    assert [[line.line - FIRST for line, _ in op.info.lines] for op in report.ops] == [
        [1],
        [2],
        [3],
        [3],
        [3],
    ]
    assert [op.output_bytes.mean for op in report.ops] == [size] * 5
    assert report.ops[1].gigabytes_per_second == pytest.approx(3 * size / 1e-3 / 1e9)
    assert {line.line - FIRST: round(1000 * t.mean) for line, t in report.lines.items()} == {
        1: 1,
        2: 1,
        3: 3,
    }
    assert (report.edges, report.critical_path) == ([(0, 1), (2, 3), (1, 4)], [0, 1, 4])
    assert (report.order, report.peak_bytes) == ([0, 1, 2, 3, 4], 3 * size)


def test_a_kernel_has_all_its_lines():
    def f(x):
        y = np.sin(x)
        return y + 1

    (op,) = profile(f, X, runs=1).ops
    (first, heavy), (second, light) = op.info.lines
    assert second.line == first.line + 1 and heavy > light and heavy + light == pytest.approx(1)


def test_a_compiled_loop_counts_its_calls():
    report = profile(
        lambda x: scan(lambda c, r: (np.sin(c + np.correlate(c[0], r)), None), x[:2], x)[0],
        X,
        runs=2,
    )
    assert {op.calls.mean for op in report.ops if "sin" in op.name} == {100}
    assert 0 < report.timer_cost < sum(op.time.mean for op in report.ops) < report.total.mean


def test_dropped_runs_are_left_out():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    report = profile(
        lambda x: x + 1 if rng.random() > 0.5 else x, X, runs=20, warmup=0, clock=counting()
    )
    paths = twin.random(20) > 0.5
    assert (report.total.count, report.dropped) == (sum(paths == paths[0]), sum(paths != paths[0]))
    assert {figures(op.time) == (report.total.count, 1, 0, 1, 1) for op in report.ops} == {True}
    assert "dropped" in report.notes[0]


def test_merging_equals_one_report_of_all_the_runs():
    time = Time(1, 2, 4, 8, 5)
    ops, ws = Net("n").add(time.spend, ["x"], ["y"]), Workspace({"x": X})
    a, b, whole = (profile(ops, ws, runs=n, warmup=0, clock=time) for n in (2, 3, 5))
    assert figures((a + b).total) == (5, 4, round(6**0.5, 9), 1, 8)
    assert figures((a + b).ops[0].time) == figures(whole.ops[0].time)
    with pytest.raises(ValueError, match="different programs"):
        a + profile(Net("n").add(np.sin, ["x"], ["y"]), ws, runs=1)


def test_the_statistics_survive_a_large_mean():
    stats = sum((Stats.of(1e9 + x) for x in (4, 7, 13, 16)), Stats())
    assert (stats.mean, stats.variance) == (1e9 + 10, 22.5)


def test_memory_does_not_grow_with_the_runs():
    readings, used = itertools.count(), []

    def clock():
        if next(readings) in (400, 4000):  # a run reads it eight times
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
        return 0.0

    profile(layer, X[:3, :3], runs=1)
    tracemalloc.start()
    try:
        profile(layer, X[:3, :3], runs=510, clock=clock)
    finally:
        tracemalloc.stop()
    assert used[1] < used[0] + 20_000  # under 50 bytes for each of the 450 runs between


def update(x):
    x += 1
    x[0] = x[1]


class Holder:
    def __init__(self):
        self.x = X.copy()

    @jit
    def step(self):
        self.x += 1

    def talk(self, nested):
        print("step")
        self.x += 1
        nested["x"][0] += 1


@pytest.mark.parametrize("wrap", [jit, lambda f: trace(f, X.copy())])
def test_the_callers_arrays_are_left_as_they_were(wrap):
    holder, x = Holder(), X.copy()
    assert profile(wrap(update), x, runs=3).total.count == 3
    assert profile(holder.step, runs=3).total.count == 3
    assert_same([x, holder.x], [X, X], exact=True)


def test_a_function_that_falls_back_says_why(capsys):
    holder, x = Holder(), X.copy()
    report = profile(holder.talk, {"x": [x]}, runs=2)
    assert "runs under NumPy" in report.notes[0] and "print" in report.notes[0]
    assert (report.total.count, capsys.readouterr().out) == (2, "step\n" * 3)
    assert_same([x, holder.x], [X, X], exact=True)


def test_profiling_leaves_a_function_as_it_was():
    g = jit(layer)
    profile(g, kwargs={"x": X}, runs=1)
    assert g.stats.calls == g.stats.traces == 0
    assert "tick" not in g.explain(X)


def test_a_gradient():
    report = profile(grad(lambda x: np.sum(layer(x)[1])), X, runs=1)
    assert report.type_counts["matmul"] >= 2 and not report.notes


def test_a_graph_of_two_stages():
    b = GraphBuilder()
    y = b.op("exp", b.input("x", "f8", ["n", "n"]))
    b.next_stage()
    b.output(b.op("matmul", y, b.input("w", "f8", ["n"])))
    report = profile(b.build(), X, X[0], runs=2, clock=counting())
    assert [(op.name, op.calls.mean) for op in report.ops] == [("kernel(exp)", 1), ("matmul", 1)]
    assert "only the whole" in profile(Code(b.build(), native=False), X, X[0], runs=1).notes[0]


def test_errors():
    with pytest.raises(IndexError):
        profile(lambda x: x[999], X)
    with pytest.raises(RunError, match="holds only if"):
        profile(trace(lambda x: x if x > 0 else -x, 1.0), -1.0)
    with pytest.raises(ValueError, match="at least 1"):
        profile(layer, X, runs=0)
    for target in (3, Net("n")):
        with pytest.raises(TypeError):
            profile(target, {})


def test_a_concurrent_plan_records_threads_and_waits_for_futures():
    meet, time = threading.Barrier(2, timeout=HANG).wait, Time(5)

    def later(x):
        future = Future()
        threading.Thread(target=lambda: future.set_result(time.spend(x))).start()
        return future

    sides = [Net(name).add(lambda x: (meet(), x + 1)[1], ["x"], [name], name="f") for name in "ab"]
    last = Net("last").add(later, ["a"], ["y"]).add(update, ["x"], ["x"])
    plan, ws = (
        Plan(Step(*sides, concurrent_substeps=True, num_iter=3), last),
        Workspace({"x": X.copy()}),
    )
    report = profile(plan, ws, runs=2, clock=time)
    assert [op.name for op in report.ops] == ["a/f", "b/f", "last/later", "last/update"]
    assert [op.calls.mean for op in report.ops] == [3, 3, 1, 1]
    assert report.timeline[0].thread != report.timeline[1].thread
    assert (figures(report.ops[2].time), len(report.timeline)) == ((2, 5, 0, 5, 5), 8)
    assert report.ops[0].output_bytes.mean == 3 * X.nbytes and 2 in report.critical_path
    assert_same(dict(ws), {"x": X}, exact=True)


def test_a_plans_copy_keeps_views_and_forwarded_names():
    x, seen = np.zeros((2, 3), order="F"), []
    ws = Workspace({"x": x, "row": x[1, ::-1], "count": 0}).child({"n": "count"})
    net = Net("n").add(lambda row: row.put(0, row[0] + 1), ["row"], ["row"])
    net.add(lambda n: n + 1, ["n"], ["n"])
    net.add(lambda x, count: seen.append((x.tolist(), count)), ["x", "count"])
    profile(net, ws, runs=1)
    assert seen == [([[0, 0, 0], [0, 0, 1]], 1)] * 2
    assert not x.any() and ws["count"] == 0


@pytest.mark.parametrize("option", [{"runs": 1e3}, {"warmup": None}, {"kwargs": [1]}])
def test_a_wrong_option_is_named(option):
    with pytest.raises(TypeError, match=next(iter(option))):
        profile(np.sin, np.ones(1), **option)
