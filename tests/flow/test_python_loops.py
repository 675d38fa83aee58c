"""Python's own loops and branches compile as such, and behave as they do in plain Python."""

import copy
import math
import signal
import threading
import time
import tracemalloc
import warnings
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import jitinterp
import loop_programs
from jitinterp import Code, FallbackWarning, cond, grad, jit, scan, trace, while_loop
from loop_programs import outcome

N = 40
Point = namedtuple("Point", "x y")
CASES = []


def case(function):
    CASES.append(function)
    return function


def data(seed=0, size=N, dtype=float):
    return (np.random.default_rng(seed).integers(-8, 9, size) / 4).astype(dtype)


def check(f, *calls, traces=None, is_one_kernel=True):
    """Each call is compiled, and leaves the result and the arguments that a plain one does."""
    g = jit(f, strict=True)
    for args in calls:
        assert outcome(g, args) == outcome(f, args)
    assert g.stats.fallbacks == 0 and (traces is None or g.stats.traces == traces)
    assert not is_one_kernel or "while[one kernel]" in g.explain(*copy.deepcopy(calls[0]))
    return g


@case
def running_mean(x):
    out, total = np.empty_like(x), 0
    for count, value in enumerate(x, 1):
        total += value
        out[count - 1] = total / count
    return out, total


@case
def first_rise(x):
    for i in range(1, len(x)):
        if x[i - 1] < 1.5 <= x[i]:
            return i
    return None


@case
def search_with_else(x):
    for i, (a, b) in enumerate(zip(x, reversed(x), strict=True)):  # noqa: B007
        if a < 0 or not b:
            continue
        if a == b:
            break
    else:
        i = -1
    return i, a


@case
def best_so_far(x):
    best = where = None
    for i in range(len(x)):
        if best is None or x[i] > best:
            best, where = x[i], i
    return best, where


@case
def clipped_at_zero(x):
    level = 0
    for value in x:
        level = max(0, level + value)
    return level


@case
def collatz(x):
    n, steps = int(abs(x[0]) * 4) + 27, 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@case
def while_with_continue(x):
    i, total = -1, 0.0
    while i < len(x) - 1:
        i += 1
        if x[i] < 0:
            continue
        total += float(x[i])
    return total


@case
def triangle(x):
    table = np.zeros((len(x), len(x)))
    for i in range(len(x)):
        table[i, : i + 1] = x[i::-1] * x[i]
        table[i][i] += x[:i] @ x[:i]
    return table


@case
def changing_steps(x):
    total = 0.0
    for k in range(2, len(x)):
        total += x[k::k].sum() if k % 2 else x[:-k:k][0] if k < 30 else 0
        x[k * k :: k] = k
    return total


@case
def wraps_in_the_first_pass(x):
    out = np.zeros((3, len(x)))
    for row in range(len(x) // 13):
        for i in range(len(x) - row):
            out[row, i] = x[i - 1 + row] - x[len(x) - 1 - i] * (i + row)
    return out


@case
def windows(x):
    return [x[max(0, i - 3) : i + 1].max() - x[i - 2 : i].sum() for i in range(len(x))]


@case
def stack_of_rises(x):
    stack, spans = [], []
    for i in range(len(x)):
        while stack and x[stack[-1]] <= x[i]:
            stack.pop()
        spans.append((i, i - stack[-1] if stack else i + 1))
        stack.append(i)
    return spans, np.array(spans), sum(stack), len(stack)


@case
def list_as_table(x):
    ways = [0] * 30
    ways[0] = 1
    for coin in range(1, len(x) // 2):
        for total in range(coin, 30):
            ways[total] += ways[total - coin]
    return ways


@case
def trajectory(x):
    state, states = x[:3], [x[:3] * 1]
    for value in x:
        state = state * 0.5 + value
        states.append(state)
    return np.array(states), states


@case
def generators(x):
    count = len(x)
    return (
        sum(x[i] * i for i in range(count)),
        min(x),
        any(v > 1.75 for v in x),
        max(abs(v) for v in x),
    )


@case
def sums_of_python_floats(x):
    count = len(x)
    return (
        sum(float(v) * 0.1 + 1e9 * (i % 3 - 1) for i, v in enumerate(x)),
        sum((0.1 * i for i in range(count) if x[i] > 1.75), 0.5),
        sum(float(v) for v in x if v > 5),
        sum((v for v in x), 0.5),
    )


@case
def tuples_and_cells(x):
    point, calls = Point(0.0, 1), 0

    def move(p, by):
        nonlocal calls
        calls += 1
        return Point(p.x + by, -p.y) if by else p

    for value in x:
        point = move(point, value)
    return point, calls


class Filter:
    def __init__(self):
        self.level, self.counts = 0.0, {"up": 0}

    def push(self, value):
        self.counts["up"] += value > self.level
        self.level += 0.5 * (value - self.level)


@case
def own_object(x):
    state = Filter()
    for value in x:
        state.push(value)
    return state.level, state.counts["up"]


@case
def swaps_with_an_argument(x):
    new = x.copy()
    for _ in range(17 + int(x[0] > 0)):
        new[1:-1] = 0.5 * (x[2:] + x[:-2])
        x, new = new, x
    return x


@case
def rotates_three(x):
    old, new = x * 0.5, np.zeros_like(x)
    for _ in range(20):
        for i in range(1, len(x) - 1):
            new[i] = x[i + 1] - old[i]
        old, x, new = x, new, old
    return [x, old]


@case
def writes_and_rebinds(x):
    for _ in range(20):
        x[0] = 1
        x = x + x[::-1] * 0.5
    return x


@case
def escapes(x):
    z, c = 0j, complex(x[0] / 8, 0.25)
    for n in range(100):
        z = z**2 + c
        if abs(z) > 2:
            return n, z
    return -1, z


@case
def without_native_forms(x):
    out = np.zeros(len(x))
    for i in range(3, len(x)):
        window = x[i - 3 : i + 1]
        out[i] = np.sort(window)[1] + len(window[window > 0]) + np.median(window) + x[i] % 0.75
    return out


@case
def checks_that_hold(x):
    total = 0.0
    for value in x:
        assert value < 9, f"{value} is too large"
        if value < -9:
            raise ValueError(value)
        total += math.exp(value) + math.log(abs(value) + 1) + float(value / 3) ** 3
    return total


@case
def elementary_decisions(x):
    count = 0
    for i in range(1, len(x)):
        count += np.floor(np.log(10.0 ** (i % 9) + x[i] * 0) / np.log(10.0))
    return count


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("f", CASES)
def test_one_trace_serves_all_values(f, dtype):
    calls = [(data(seed, dtype=dtype),) for seed in range(6)]
    check(f, *calls, traces=1)


@pytest.mark.parametrize("f", [running_mean, first_rise, best_so_far, clipped_at_zero])
def test_a_second_trace_serves_every_length(f):
    check(f, *[(data(size, size),) for size in (N, 50, 3, 1, 0, 2, 700)], traces=2)


@pytest.mark.parametrize("seed", range(60))
def test_generated_programs(seed):
    loop_programs.check(seed)


def test_branches_outside_loops_merge_after_a_few_traces():
    def score(x):
        total = 0
        for k in range(3):
            if x[k] > 0:
                total += k
            elif x[k + 3] > 0 and x[k + 6] < 1:
                total -= x[k]
        return total

    g = check(score, *[(data(seed),) for seed in range(100)], is_one_kernel=False)
    assert g.stats.traces == 3


def test_an_error_comes_after_the_same_writes():
    def fill(x, places):
        for k, place in enumerate(places):
            x[place] = k

    g, places = jit(fill, strict=True), np.arange(-20, 20)
    for given in (places, places + 25, places, places * 3):
        assert outcome(g, (data(), given)) == outcome(fill, (data(), given))
    assert g.stats.fallbacks == 2


def test_an_int_that_outgrows_64_bits_is_left_to_python():
    def factorial(n):
        product = 1
        for k in range(1, n + 1):
            product *= k
        return product

    g = jit(factorial)
    assert [g(n) for n in (17, 18, 20)] == [math.factorial(n) for n in (17, 18, 20)]
    assert g.stats.fallbacks == 0
    with warnings.catch_warnings(action="ignore"):
        assert [g(n) for n in (25, 500)] == [math.factorial(n) for n in (25, 500)]


def test_an_unbound_variable_raises():
    def last(x, n):
        for i in range(n):
            value = x[i]
        return value

    g = check(last, (data(), 20), (data(), 21))
    with pytest.raises(UnboundLocalError):
        g(data(), 0)


def test_a_result_that_is_the_argument_stays_so():
    def halve(x, n):
        for _ in range(n):
            x = x * 0.5
        return x

    g, x = check(halve, (data(), 20), (data(), 21)), data()
    assert g(x, 0) is x


def test_overlapping_arguments():
    def shift(a, b):
        for i in range(len(a)):
            a[i] += b[i]

    x, y, g = data(), data(), jit(shift, strict=True)
    g(data()[1:], data()[1:])
    g(x[1:], x[:-1]), shift(y[1:], y[:-1])
    assert np.array_equal(x, y)


def test_a_list_that_outgrows_its_room():
    def digits(n):
        found = []
        while n > 0:
            found.append(n % 7)
            n -= 1
        return found

    check(digits, (20,), (30,), (100_000,), (5,))


def test_small_powers_have_the_bits_of_pow():
    def powers(x):
        out = np.empty((len(x), 4))
        for i, value in enumerate(x):
            out[i, 0], out[i, 1], out[i, 2], out[i, 3] = value**2, value**3, value**4, value**7
        return out

    x = np.random.default_rng(0).normal(size=100_000) * 10.0 ** np.arange(-50, 50).repeat(1000)
    x[:5] = 0.0, -0.0, np.inf, np.nan, 1e300
    with np.errstate(all="ignore"):
        assert jit(powers, strict=True)(x).tobytes() == powers(x).tobytes()


def test_memory_does_not_grow_with_the_passes():
    def settle(x, n):
        for i in range(n):
            x = (x[::-1] + x[: i % 500].sum()) * 0.001
        return x

    g, x = jit(settle, strict=True), data(size=1000)
    g(x, 20), g(x, 21)
    tracemalloc.start()
    g(x, 20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def spin(x, n):
    k = 1
    for _ in range(n):
        k = (k * 5 + 1) % 1_000_003
        x[0] = k


def test_a_signal_stops_a_long_loop_and_its_work_is_kept():
    def interrupt(*_):
        raise TimeoutError

    g, x = jit(spin, strict=True), np.zeros(1)
    g(x, 20), g(x, 21)
    x[0], before = -1, signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            g(x, 10**15)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert x[0] >= 0


def test_a_long_loop_releases_the_gil_and_sees_an_array_change():
    def wait(flag):
        count = 0
        while flag[0] == 0:
            count += 1
        return count

    g, flag = jit(wait, strict=True), np.zeros(1)
    timer = threading.Timer(1.5, flag.fill, [1])
    timer.start()
    assert g(flag) > 0 and g.stats.fallbacks == 0


@pytest.mark.parametrize("kind", ["while", "for", "event"])
def test_a_flag_from_another_thread_ends_a_loop(kind):
    state, event = SimpleNamespace(stop=False), threading.Event()

    def f(x):
        if kind == "while":
            while not state.stop:
                x += 1
        for _ in range(10**12 * (kind != "while")):
            x += 1
            if event.is_set() if kind == "event" else state.stop:
                break

    def stop():
        while x[0] == 0:
            time.sleep(0.01)
        state.stop = True
        event.set()

    x = np.zeros(2)
    threading.Thread(target=stop).start()
    with pytest.warns(FallbackWarning, match="another thread could change"):
        jit(f)(x)
    assert x[0] > 0


def test_deep_recursion_is_given_up_early_with_one_warning():
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    g = jit(lambda x: fibonacci(x[0]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [g(np.array([n])) for n in (20, 21, 20)] == [6765, 10946, 6765]
    assert len(caught) == 1


def test_the_control_functions_draw_and_write():
    def f(x, rng):
        def step(carry, row):
            x[0] += cond(row > 0, lambda: rng.normal(), lambda: 0.0)
            return {"total": carry["total"] + (row if row > 0 else -row)}, row * rng.random()

        def halve(c):
            x[1] += c
            return c * rng.uniform(0.9, 1)

        return scan(step, {"total": x[2]}, x[3:] * 1)[1], while_loop(
            lambda c: c > 1e-3, halve, x[0] * 0 + 1
        )

    check(f, *[(data(seed), np.random.default_rng(seed)) for seed in range(3)])


def smooth(x):
    out, level = np.zeros_like(x), x[0]
    for i in range(1, len(x)):
        level = level + 0.25 * (x[i] - level) if x[i] > 0 else level * 0.5
        out[i] = level + out[i - 1] * 0.5
    return out


def test_a_loop_saves_loads_and_exports(tmp_path):
    graph = trace(smooth, data(), dynamic_axes={"x": {0: "n"}})
    assert len(list(graph.nodes)) < 30
    jitinterp.save(graph, tmp_path / "loop.jit")
    x = data(1, 70)
    for loaded in (jitinterp.load(tmp_path / "loop.jit"), jitinterp.parse(str(graph))):
        for native in (True, False):
            assert np.array_equal(Code(loaded, native=native)(x), smooth(x))
    pytest.importorskip("onnxruntime")
    from onnx_helpers import runner

    assert np.array_equal(runner(graph)(x)[0], smooth(x))


def test_a_loop_shows_in_the_profiler_by_line():
    (loop,) = [op for op in jitinterp.profile(smooth, data(), runs=2).ops if "loop" in op.name]
    first = smooth.__code__.co_firstlineno
    assert {place.line - first for place, _ in loop.info.lines} >= {3, 4}


def recurrence(x):
    d = np.ones_like(x)
    for i in range(1, len(x)):
        d[i] = d[i - 1] * x[i] + 1
    return d.sum()


def diffusion(x):
    u = x[:16]
    for _ in range(300):
        u = u + 0.1 * (np.roll(u, 1) - 2 * u + np.roll(u, -1)) - 0.01 * u**3
    return (u * u).sum()


def rows(x):
    path = np.zeros((len(x), 2))
    for t in range(1, len(x)):
        path[t] = np.tanh(path[t - 1][::-1] * 0.9 + x[t] * x[:2])
    return (path**2).sum()


def nested(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i % 5):
            total += x[i] * math.sin(x[j]) if x[i] > x[j] else total * 0.001
    return total


@pytest.mark.parametrize("f", [recurrence, diffusion, rows, nested, lambda x: smooth(x).sum()])
def test_gradients(f):
    x, direction = np.random.default_rng(0).uniform(-1, 1, (2, 250))
    gradient = jit(grad(f), strict=True)
    slope = (f(x + 1e-6 * direction) - f(x - 1e-6 * direction)) / 2e-6
    assert gradient(x) @ direction == pytest.approx(slope, rel=1e-6)
    assert "while[one kernel]" in gradient.explain(x)
    curvature = jit(grad(lambda x: grad(f)(x) @ direction), strict=True)(x)
    difference = (gradient(x + 1e-6 * direction) - gradient(x - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(curvature, difference, rtol=1e-4, atol=1e-6)


def test_the_tape_holds_elements_and_not_arrays():
    gradient, x = jit(grad(recurrence), strict=True), np.full(20_000, 0.5)
    tracemalloc.start()
    gradient(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * x.nbytes + 30e6
