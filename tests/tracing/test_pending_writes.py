"""Writes to outside objects compile, and leave what the plain function would."""

import collections
import copy
import signal
import threading
import types
from dataclasses import dataclass, field

import numpy as np
import pytest

from effect_programs import frozen
from jitinterp import TraceError, grad, jit, python_op, trace
from oracle import assert_same, python_calls

X = np.arange(4.0)
COUNT = 0


@dataclass
class Body:
    x: np.ndarray = field(default_factory=X.copy)
    t: float = 0.0
    steps: int = 0
    log: list = field(default_factory=list)
    table: dict = field(default_factory=lambda: {"a": 1.0, "b": 2.0})
    window: collections.deque = field(default_factory=lambda: collections.deque([0.0] * 3, 3))

    def advance(self, dt):
        self.x = self.x * 0.5 + dt
        self.t += dt
        self.steps += 1
        self.log.append(self.x.max())
        return self.t


def same_effects(f, *args, calls=4):
    g, mine, theirs = jit(f, strict=True), copy.deepcopy(args), copy.deepcopy(args)
    for _ in range(calls):
        assert frozen(g(*mine)) == frozen(f(*theirs))
        assert frozen(mine) == frozen(theirs)
    assert g.stats.fallbacks == 0
    return g, mine


def test_a_method_compiles_once_and_runs_no_python():
    g, (body, _) = same_effects(Body.advance, Body(), 0.25, calls=30)
    assert g.stats.traces == 1
    assert python_calls(g, body, 0.25) == []


def test_a_growing_list_is_read_at_any_length():
    def f(body):
        body.log.append(len(body.log) + (body.log[-1] if body.log else 0.5))
        return body.log[0], body.log[-1], len(body.log)

    assert same_effects(f, Body(), calls=30)[0].stats.traces <= 3


@pytest.mark.parametrize(
    "change",
    [
        "b.table['c'] = b.table.pop('a', 0.0) + 1; b.table['a'] = b.table['b']",
        "del b.table['a']; b.table.setdefault('a', 3.0); b.table.update(b=b.t, z=1.0)",
        "v = b.table.values(); b.table['b'] += 1; b.t = sum(v)",
        "for k, v in b.table.items(): b.table['b'] = v + 1",
        "b.table.clear(); b.table['n'] = [b.x]; b.table['n'].append(b.x + 1)",
        "b.log += [1.0, b.t]; b.log.insert(0, 2.0); b.t = b.log.pop(); b.log.reverse()",
        "b.log.extend(b.x); del b.log[:-3]; b.log[0] = b.t; b.t += sum(b.log)",
        "b.log[:] = [1.0, 2.0, 3.0]\n    for i, v in enumerate(b.log): b.log[-1 - i] = v",
        "b.log.clear(); b.log.append(3)\n    for v in b.log: b.log.extend([v - 1] * (v > 0))",
        "b.log[0] = b.t = b.t + 1; b.log.reverse()",
        "b.log[-1] = b.t = b.t + 1; b.log.pop(); b.log.insert(0, 9.0)",
        "b.window.append(b.x.max()); b.x = b.x + 1; b.t = np.mean(b.window) + len(b.window)",
        "b.window.appendleft(b.t); b.t += b.window.pop() + 1; b.window.append(b.window[0])",
        "b.other = b.x; b.x = b.x + 1; b.x[0] = b.other[1]",
        "setattr(b, 'name', 'text'); vars(b)['t'] = 2; b.steps = b.t + len(b.name)",
    ],
)
def test_containers(change):
    scope = {"np": np}
    exec(f"def f(b):\n    {change}\n    return list(b.table), b.t", scope)
    same_effects(scope["f"], Body(log=[1.0, 2.0] if change.startswith("b.log[") else []))


def test_slots_classes_modules_globals_and_cells():
    class Slotted:
        __slots__ = ("value",)
        made = 0

    item, module, total = Slotted(), types.ModuleType("settings"), 0.0

    def f(x):
        global COUNT
        nonlocal total
        COUNT, Slotted.made, total = COUNT + 1, Slotted.made + 2, total + x.sum()
        item.value = module.last = x * total
        return item.value + module.last + item.made

    g, before = jit(f, strict=True), COUNT
    for _ in range(5):
        result = g(X)
    assert (COUNT - before, Slotted.made, total, g.stats.traces) == (5, 10, 30, 2)
    assert item.value is module.last
    assert_same(result, X * 60 + 10)
    assert python_calls(g, X) == []


def test_subclasses_of_dict():
    def f(counts, groups, ordered, x):
        counts["seen"] += 1
        groups["all"].append(x[0])
        ordered["last"] = x[1]

    makers = collections.Counter(), collections.defaultdict(list), collections.OrderedDict()
    same_effects(f, *makers, X)


def test_aliases_are_guarded():
    def f(a, b):
        a.t += 1
        a.log.append(1.0)
        return b.t, len(b.log)

    g, one, two, three = jit(f, strict=True), Body(), Body(), Body()
    three.log = one.log
    assert [g(one, x) for x in (two, one, three, two)] == [(0, 0), (2, 2), (0, 3), (0, 0)]


def test_an_exception_leaves_the_writes_before_it():
    def f(body, i):
        body.t += 1
        body.x += 1
        body.log.append(body.x[i])
        body.steps += 1

    g, body = jit(f, strict=True), Body()
    g(body, 0), g(body, 1)
    with pytest.raises(IndexError):
        g(body, 9)
    assert (body.t, body.x[0], body.log, body.steps) == (3, 3, [1, 3], 2)


def test_a_loop_carries_the_writes():
    def run(body, n):
        for i in range(n):
            if body.advance(0.25) > 3:
                body.table["a"] += i

    g, _ = same_effects(run, Body(), 500)
    assert g._traces.kept[-1].has_structure and g.stats.traces == 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer")
def test_an_interrupted_loop_leaves_a_state_that_the_function_had():
    def run(body, n):
        for _ in range(n):
            body.x += 1
            body.steps += 1

    g, body = jit(run, strict=True), Body()
    g(body, 100), g(body, 200)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            g(body, 10**12)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert body.x[0] == body.steps >= 300


def test_a_loop_may_add_an_attribute():
    def run(body):
        for _ in range(100):
            body.x = body.x * 0.5
            body.peak = body.x.max()

    assert same_effects(run, Body())[0]._traces.kept[0].has_structure


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("place", ["x", "b.x"])
def test_an_array_in_a_list_is_still_that_array(place):
    source = f"""def f(b, x):
        for _ in range(40):
            {place} = {place} * 0.5 + 1
            b.log.append({place})
        {place} += 1
        return {place} is b.log[-1]"""
    exec(source, scope := {})
    mine, theirs = Body(), Body()
    assert jit(scope["f"])(mine, X) is scope["f"](theirs, X) is True
    assert frozen(mine) == frozen(theirs)


def test_what_keeps_changing_is_left_to_python():
    def f(body):
        body.advance(0.5)
        return np.median(body.log) + body.x * body.x + 1

    g, mine, theirs = jit(f), Body(), Body()
    for _ in range(40):
        assert_same(g(mine), f(theirs))
    traces = g.stats.traces
    assert_same(g(mine), f(theirs))
    assert 0 < traces == g.stats.traces and not g.stats.fallbacks


def test_a_python_op_sees_the_writes_before_it():
    read = python_op(lambda body: np.float64(body.t))

    def f(body):
        body.t += 1
        return read(body)

    with pytest.raises(TraceError, match="stored before it"):
        jit(f, strict=True)(Body())
    assert jit(f)(Body()) == 1


def test_trace_refuses_them():
    with pytest.raises(TraceError, match="lives outside"):
        trace(Body.advance, Body(), 0.5)


def test_a_gradient_that_keeps_a_history_compiles():
    history = []

    def loss(w):
        history.append(value := np.sum(w * w))
        return value

    g = grad(loss)
    for k in range(1, 4):
        assert_same(g(X * k), 2 * X * k)
    assert history == [14, 56, 126] and (g.stats.traces, g.stats.fallbacks) == (1, 0)


@pytest.mark.parametrize("kind", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64", "legacy"])
def test_a_dropped_run_gives_its_draws_back_with_no_python(kind):
    def f(rng, body):
        step = rng.standard_normal(3)
        if step[0] > 0:
            body.steps += 1
        return step

    is_legacy = kind == "legacy"
    rng = np.random.RandomState(0) if is_legacy else np.random.Generator(vars(np.random)[kind](0))
    g, args = same_effects(lambda pair: f(*pair.both), _Pair(rng, Body()), calls=30)
    assert not any(python_calls(g, *args) for _ in range(10))
    other = threading.Thread(target=args[0].both[0].random, daemon=True)
    other.start(), other.join(5)
    assert not other.is_alive()


class _Pair:
    def __init__(self, *both):
        self.both = both

    def __repr__(self):
        return repr((copy.deepcopy(self.both[0]).standard_normal(), self.both[1].steps))


def in_threads(function, *args, calls):
    def work():
        for _ in range(calls):
            function(*args)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)


def test_threads_lose_no_count_and_no_job():
    large = np.ones(400_000)

    def count(body):
        body.steps += 1
        body.t += np.sin(large).max() // 0.5

    def take(jobs, table, done):
        job = jobs.pop()
        done.append((job, table.pop("token", 0), (np.sin(large) * job).sum()))

    in_threads(jit(count, strict=True), body := Body(), calls=20)
    assert (body.steps, body.t) == (60, 60)
    g = jit(take)
    for kind in (list, collections.deque) * 3:
        in_threads(g, kind(map(float, range(6))), {"token": 1}, done := [], calls=2)
        assert sorted(x[0] for x in done) == list(range(6)) and sum(x[1] for x in done) == 1


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_a_list_that_a_loop_fills_holds_views_and_not_copies():
    def f(rows, n):
        a = np.ones((n, 2)) * 2
        for i in range(n):
            rows.append(a[i])
        return a

    def merged(kept, x):
        y = x * 2
        for limit in (1, 2, 3):
            if x[0] > limit:
                kept.append(y)
        return y

    assert np.shares_memory(jit(f)(rows := [], 20), rows[-1])
    g = jit(merged)
    for k in (0, 2, 3, 4, 2, 3):
        result = g(kept := [], X + k)
        assert len(kept) == max(k - 1, 0) and all(item is result for item in kept)


def test_a_finaliser_runs_in_its_turn():
    class Lease:
        def __init__(self, body):
            self.body = body

        def __del__(self):
            self.body.t += 1

    def f(body):
        lease = body.other = Lease(body)
        body.other = None
        x = body.x * 2 + body.t
        lease = None  # noqa: F841
        return x * 2 + body.t

    g, mine, theirs = jit(f), Body(), Body()
    for _ in range(3):
        assert_same(g(mine), f(theirs))
