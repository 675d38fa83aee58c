"""Live calls behave as plain ones do, and never lose the dependence of a value unnoticed."""

import collections
import contextlib
import copy
import dataclasses
import functools
import heapq
import io
import logging
import math
import random
import statistics
import sys
import threading
import time
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.special

from jitinterp import TraceError, cond, python_op, scan, while_loop
from jitinterp.tracing.live import run_live
from oracle import assert_same
from programs import CASES, bowl

Point = collections.namedtuple("Point", "x y")
COUNT = 0
LAST = None


@dataclasses.dataclass
class Box:
    value: object = None


class Refusal(Exception):
    def __init__(self, size):
        super().__init__(f"too large: {size}")
        self.size = size


def live(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        return run_live(function, args, kwargs)

    return call


def vector():
    return np.array([0.5, -1.25, 2.0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__[5:])
def test_behaves_as_the_plain_program(case):
    assert_same(case(lambda f: f if f is bowl else live(f)), case(lambda f: f))


EFFECTS = []


def effect(function):
    EFFECTS.append(function)
    return function


@effect
def text(x, state):
    y = x * 2
    print("y is", y, y[0], float(y[1]), [y, {"a": y.sum()}], Point(y, 1), Box(y), sep="|")
    line = f"{y} {y[0]:.3f} {y!r:>40} {len(y)}" + "%.2f %s" % (y[0], y)  # noqa: UP031
    return line.upper().split(), str(y), repr(y[1]), "{}".format(y), ",".join(map(str, y))  # noqa: UP032


@effect
def counters(x, state):
    global COUNT
    before = COUNT
    COUNT += 1
    state.calls += 1
    state.table["n"] = state.table.get("n", 0) + 1
    state.table.update(m=x.sum())
    state.log.append(x * 2)
    state.log += [1, 2]
    state.log.extend(x)
    del state.log[1], state.spare
    return COUNT - before, state.calls, len(state.log), state.log[0], dict(state.table)


@effect
def stored_array_is_shared(x, state):
    y = x * 2
    state.whole, state.part = y, y[1:]
    y += 1
    state.part[0] = 7
    return y, state.whole is y, state.part.base is y


@effect
def stored_containers_are_shared(x, state):
    items, box = [], Box()
    state.log, state.table = items, {"value": box}
    items.append(x[0])
    state.log.append(2)
    box.value = x + 1
    found, state.table = state.table["value"].value, {}
    return items, len(items), state.log is items, found, [items] == [[0.5, 2]]


@effect
def unknown_code_writes(x, state):
    y = x * 2
    z, view = y + 1, y[1:]
    state.rng.shuffle(y)
    state.rng.shuffle(x)
    np.random.default_rng(1).random(out=state.buffer)
    y.flat[0] = 3
    heap = [3.0, float(x[0]), 1.0]
    heapq.heapify(heap)
    return y * 1, z, view + 0, x + 0, state.buffer * 2, heap[0], heap


@effect
def aliases(x, state):
    x[0] = 9
    first = state.tail[0] + state.same[0]
    state.tail[0] = 4
    strided = np.lib.stride_tricks.as_strided(x, (2,), (16,))
    strided[1] = -1
    return first, x + 0, state.tail + 0


@effect
def draws(x, state):
    np.random.seed(3)
    random.seed(4)
    rng = np.random.default_rng(5)
    return x + state.rng.normal(size=3), np.random.rand(2), rng.normal(x), random.random()


@effect
def managers(x, state):
    @contextlib.contextmanager
    def logged(name):
        state.log.append("in")
        try:
            yield x * 2
        except ZeroDivisionError as error:
            state.log.append(str(error))
        finally:
            state.log.append(name)

    with logged("a") as y, threading.Lock(), contextlib.redirect_stdout(io.StringIO()) as out:
        print(y)
    with logged("b"):
        float(x[0]) / (float(x[0]) - 0.5)
    with contextlib.suppress(IndexError), contextlib.ExitStack() as stack:
        stack.callback(lambda: state.log.append("left"))
        x[int(x[2] * 5)]
    return y, out.getvalue(), logged("c")(lambda: 3)()


@effect
def caught_errors(x, state):
    found = []
    attempts = [
        lambda: np.linalg.cholesky(-np.eye(2) * x[0]),
        lambda: math.log(x[1]),
        lambda: x + np.ones(4),
        lambda: state.table["absent"],
        lambda: state.absent,
        lambda: bool(x),
        lambda: vector(1),
        lambda: {x: 1},
        lambda: [1].index(x[0]),
        lambda: x.__setitem__(7, 1),
        lambda: np.broadcast_to(x, (2, 3)).fill(0),
    ]
    for attempt in attempts:
        try:
            attempt()
        except Exception as error:
            found.append((type(error).__name__, str(error), sys.exc_info()[1] is error))
    try:
        with np.errstate(divide="raise"):
            x / 0
    except FloatingPointError as error:
        found.append(str(error))
    try:
        raise Refusal(x.sum()) from KeyError(1)
    except Refusal as error:
        found.append((error.size, error.args, repr(error.__cause__)))
    return found


@effect
def plain_numbers(x, state):
    table = {float(x[0]): 1, x[1]: 2}
    state.table[x[2]] = 3
    big = int(x[2]) ** 80
    return table[0.5], table[x[1]], table, x.tolist(), x.item(1), x.tobytes(), x.strides, big


@effect
def libraries(x, state):
    curve = scipy.interpolate.interp1d([0, 1, 2], x)
    area = scipy.integrate.quad(lambda t: t * x[0], 0, 1)[0]
    matrix = scipy.linalg.expm(np.outer(x, x))
    others = np.median(x), np.unique(x), np.vectorize(lambda v: v + x[0])(x), statistics.fmean(x)
    return curve(0.5), area, matrix, scipy.special.logsumexp(x), others, math.fsum(v for v in x)


@effect
def python_op_once(x, state):
    return python_op(lambda v: state.log.append(1) or v * 2)(x)


@effect
def loops_that_print(x, state):
    def step(carry, row):
        print(carry)
        return carry + row, Point(carry, row)

    doubled = while_loop(lambda c: c.sum() < 9, lambda c: print(c) or c * 2, x)
    return scan(step, 0.0, x), doubled, cond(x[0] > 0, lambda: print(1) or 1.0, lambda: 2.0)


@effect
def generators(x, state):
    def running():
        total = 0.0
        try:
            while True:
                total += yield total
        finally:
            state.log.append("closed")

    sums = running()
    next(sums)
    totals = [sums.send(v) for v in x]
    sums.close()
    for item in state.log:
        if item == "closed":
            state.log.append("grown")
    return totals, list(state.source), collections.deque((v * 2 for v in x), 2).pop()


@effect
def local_classes_and_caches(x, state):
    class Scaled:
        def __call__(self, v):
            return v * x

    @functools.cache
    def cached(n):
        state.log.append(n)
        return n * 2

    calls = 0

    def key(v):
        nonlocal calls
        calls += 1
        return -v

    state.log.append(heapq.nsmallest(2, x, key=key))
    return Scaled()(2), cached(1), cached(1), calls, copy.deepcopy({"x": [x]}), key.__name__


def run(call, function, capsys):
    x = vector()
    state = SimpleNamespace(calls=0, log=[], table={}, spare=1, buffer=np.zeros(2))
    state.rng, state.source, state.same, state.tail = np.random.default_rng(0), iter("ab"), x, x[1:]
    result = call(function)(x, state)
    state.rng, state.source = state.rng.random(), list(state.source)
    return result, x, vars(state), capsys.readouterr().out


@pytest.mark.parametrize("function", EFFECTS, ids=lambda function: function.__name__)
def test_effects_are_those_of_the_plain_call(function, capsys):
    assert_same(run(live, function, capsys), run(lambda f: f, function, capsys))


def test_warnings_and_logs_name_the_users_line(caplog, tmp_path):
    def f(x):
        warnings.warn(f"at {x[0]}", stacklevel=1)
        logging.getLogger("live").warning("loss %s", x.sum())
        with open(tmp_path / "log", "w") as file:
            file.write(f"{x[0]}")
        return time.time()

    with pytest.warns(UserWarning, match="at 0.5") as caught:
        assert type(live(f)(vector())) is float
    first = f.__code__.co_firstlineno
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, first + 1)]
    assert [(r.getMessage(), r.lineno) for r in caplog.records] == [("loss 1.25", first + 2)]
    assert (tmp_path / "log").read_text() == "0.5"


def test_an_error_comes_out_as_itself_after_the_writes():
    error, x = Refusal(1), vector()

    def f(x):
        x[0] = 3
        raise error

    with pytest.raises(Refusal) as caught:
        live(f)(x)
    assert caught.value is error
    assert x[0] == 3


def test_results_are_fresh_or_the_outside_objects_themselves():
    x, box = vector(), Box()
    same, view, zeros, outside, made = live(lambda: (x, x[1:], np.zeros(2), box, Box(x * 2)))()
    assert same is x
    assert view.base is x
    assert zeros.flags.writeable
    assert outside is box
    assert_same(made, Box(x * 2))


def test_closures_and_generators_outlive_the_call():
    def f(x):
        y = x * 2
        return lambda k=1: y * k, (v + 1 for v in y)

    scaled, items = live(f)(vector())
    assert_same(scaled(2), vector() * 4)
    assert_same(list(items), list(vector() * 2 + 1))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_file_that_is_dropped_is_closed_when_the_call_ends(tmp_path):
    live(lambda x: open(tmp_path / "log", "w").write(str(x)))(1.5)  # noqa: SIM115
    assert (tmp_path / "log").read_text() == "1.5"


def test_calls_nest_about_as_deep_as_in_python():
    def down(x, n):
        return down(x, n - 1) + 1 if n else x

    limit, depth = sys.getrecursionlimit(), 100 if sys.version_info[:2] == (3, 12) else 700
    assert live(down)(np.float64(0), depth) == depth
    with pytest.raises(RecursionError):
        live(down)(0.0, -1)
    assert sys.getrecursionlimit() == limit


def test_what_cannot_be_done_raises_even_if_caught():
    def f(x):
        try:
            return locals()
        except Exception:
            return 0.0

    with pytest.raises(TraceError, match=f"test_live.py:{f.__code__.co_firstlineno + 2}.*locals"):
        live(f)(1.0)
