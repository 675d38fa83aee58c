"""The slow path of gradients: effects happen once, and a lost derivative is an error."""

import array
import collections
import contextlib
import copy
import ctypes
import decimal
import fractions
import functools
import io
import json
import logging
import mimetypes
import operator
import os
import pickle
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import scipy.integrate
import scipy.special

from jitinterp import FallbackWarning, TraceError, grad, python_op, scan, value_and_grad
from jitinterp.tracing.recording import budget

X = np.array([0.5, -1.25, 2.0])
LAST = None


@contextlib.contextmanager
def one_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert [w.category for w in caught] == [FallbackWarning]


def test_effects_happen_once_for_each_call(capsys, caplog):
    state, calls = SimpleNamespace(history=[], rng=np.random.default_rng(0)), 0

    def f(x):
        nonlocal calls
        calls += 1
        loss = np.sum(x**2 * state.rng.normal(size=3))
        print(f"{calls}: {loss:.3f}")
        logging.getLogger("live").warning("loss %s", loss)
        state.history.append(loss)
        return loss

    g, rng = value_and_grad(f), np.random.default_rng(0)
    with one_warning():
        results = [g(X) for _ in range(3)]
    for _, gradient in results:
        np.testing.assert_allclose(gradient, 2 * X * rng.normal(size=3))
    assert state.history == [value for value, _ in results]
    assert calls == len(caplog.records) == len(capsys.readouterr().out.splitlines()) == 3


def test_a_loop_past_the_budget(monkeypatch):
    def f(x):
        for factor in [1.01] * 300:
            x = x * factor
        return x.sum()

    monkeypatch.setattr(budget, "MAX_OPS", 100)
    g = grad(f)
    with one_warning():
        for _ in range(2):
            np.testing.assert_allclose(g(X), np.full(3, 1.01**300))


def test_more_paths_than_are_kept():
    def f(x):
        return sum(v * v if v > 0 else -v for v in x)

    g = grad(f)
    with one_warning():
        for path in range(100):
            x = np.where(path >> np.arange(7) & 1, 1.5, -1.5)
            np.testing.assert_allclose(g(x), np.where(x > 0, 2 * x, -1))


@contextlib.contextmanager
def doubled(x):
    try:
        yield x * 2
    finally:
        print("left")


class Layers(list):
    def __init__(self, x):
        super().__init__([x * 2])


class Registered(type):
    def __call__(cls, *args):
        return super().__call__(*args)


class Model(metaclass=Registered):
    def __init__(self, x):
        self.recent = collections.deque(x * 2, 3)


def through_a_metaclass(x, state):
    return np.sum(Model(x).recent)


def through_a_list(x, state):
    state.log.append(x * 2)
    state.log.extend(x)
    return state.log[-4].sum() + state.log.pop() - x[2]


def through_a_global(x, state):
    global LAST
    LAST = state.last = float(x.sum())
    return LAST + state.last


def through_a_write(x, state):
    state.buffer[:] = x
    print(state.buffer)
    state.buffer *= 2
    return state.buffer.sum()


def through_a_defaultdict(x, state):
    totals = collections.defaultdict(float)
    for index, v in enumerate(x.tolist()):
        totals[index] += 2 * v
    return sum(totals.values())


def through_a_manager(x, state):
    with doubled(x) as y:
        return y.sum()


def through_a_scan(x, state):
    return scan(lambda total, v: (print(v) or total + 2 * v, None), 0.0, x)[0]


def through_copies(x, state):
    return copy.deepcopy({"x": Layers(x)[0]})["x"].sum()


def through_a_caught_error(x, state):
    try:
        return np.linalg.cholesky(-np.outer(x, x)).sum()
    except np.linalg.LinAlgError:
        return 2 * x.sum()


def beside_escapes(x, state):
    print(state, np.unwrap(x), f"{x[0]:.2f}", {float(x[0]): 1})
    state.log.append(statistics.fmean(x))
    scale = state.rate * np.median([4.0, 4.0]) * float("1.0") + 0 * time.time()
    return scale * x[np.argpartition(x, 1)].sum() + state.buffer.sum()


def through_traced_keys(x, state):
    totals = collections.defaultdict(float)
    for v in x.tolist() * 2:
        totals[v] += v
    return sum(totals.values())


FLOWS = [
    *(through_a_list, through_a_global, through_a_write, through_a_defaultdict, through_a_manager),
    *(through_a_scan, through_copies, through_a_caught_error, beside_escapes),
    *(through_a_metaclass, through_traced_keys),
]


def gradient_of(function):
    state = SimpleNamespace(log=[], buffer=np.zeros(3), rate=0.5)

    def f(x):
        print("live")
        return function(x, state)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FallbackWarning)
        return grad(f)(X)


@pytest.mark.parametrize("function", FLOWS, ids=lambda function: function.__name__)
def test_derivatives_flow(function):
    np.testing.assert_allclose(gradient_of(function), [2, 2, 2])


@python_op
def twice(x):
    return x * 2


def shuffled(x, state):
    np.random.default_rng(0).shuffle(y := x * 2)
    return y[0]


def written_by_unknown_code(x, state):
    struct.pack_into("d", state.buffer, 0, x[0])
    return state.buffer.sum()


def kept_by_an_object(x, state):
    (numbers := array.array("d")).append(x[0])
    return numbers[0]


def kept_by_a_field(x, state):
    (number := ctypes.c_double()).value = x[0]
    return number.value


def kept_by_a_stream(x, state):
    print(x[0], file=(stream := io.StringIO()))
    return float(stream.getvalue().strip())


def stored_and_averaged(x, state):
    state.log.append(x[0])
    return statistics.stdev([*state.log, 0.0])


def on_a_thread(x, state):
    thread = threading.Thread(target=lambda: time.sleep(0.01) or state.log.append(x[0] * 2))
    thread.start()
    thread.join()
    return state.log[0]


def on_a_pool(x, state):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(np.sum, x)
    return future.result()


ESCAPES = {
    "unwrap": lambda x, _: np.unwrap(x).sum(),
    "fmean": lambda x, _: statistics.fmean(v for v in x),
    "float": lambda x, _: float(f"{x[0]}" + "0"),
    "array": lambda x, _: np.array(f"{x[0]} {x[1]}".split(), float).sum(),
    "json.loads": lambda x, _: json.loads(json.dumps({"x": x.tolist()}))["x"][0],
    "pickle.loads": lambda x, _: pickle.loads(pickle.dumps(x)).sum(),
    "frombuffer": lambda x, _: np.frombuffer(x.tobytes()).sum(),
    "as_strided": lambda x, _: np.lib.stride_tricks.as_strided(x, (2,), (8,)).sum(),
    "_qagse": lambda x, _: scipy.integrate.quad(lambda t: t * x[0], 0, 1)[0],
    "twice": lambda x, _: twice(x).sum(),
    "normal": lambda x, _: np.random.default_rng(0).normal(x).sum(),
    "negative": lambda x, _: functools.cache(np.negative)(x[0]),
    "masked_less": lambda x, _: np.ma.masked_less(x, 0).data.sum(),
    "Decimal": lambda x, _: float(decimal.Decimal(float(x[0])) * 2),
    "shuffle": shuffled,
    "pack_into": written_by_unknown_code,
    "array.append": kept_by_an_object,
    "setattr": kept_by_a_field,
    "float .after print": kept_by_a_stream,
    "statistics.stdev": stored_and_averaged,
    "Thread": on_a_thread,
    "submit": on_a_pool,
}


@pytest.mark.parametrize("callee", ESCAPES)
def test_a_value_that_escapes_and_returns_raises(callee):
    with pytest.raises(TraceError, match=callee) as caught:
        gradient_of(ESCAPES[callee])
    lines = {line for *_, line in ESCAPES[callee].__code__.co_lines()}
    assert any(f"{__file__}:{line}" in str(caught.value) for line in lines)


def test_a_value_that_returns_through_a_file_raises(tmp_path):
    path = str(tmp_path / "x")

    def as_text(x, state):
        with open(path, "w") as file:
            print(x[0], file=file)
        with open(path) as file:
            return float(file.read())

    def as_array(x, state):
        np.save(path, x)
        return np.load(path + ".npy").sum()

    for function, callee in ((as_text, "print"), (as_array, "np.save")):
        with pytest.raises(TraceError, match=callee):
            gradient_of(function)


class Settings:
    scale = 1.0

    def __call__(self, t):
        return t * Settings.scale


CONFIGURATION = ModuleType("configuration")


def in_a_class(x, state):
    Settings.scale = x[0]
    return scipy.integrate.quad(Settings(), 0, 1)[0]


def into_a_class(x, state):
    np.ma.apply_along_axis(remember, 0, x)
    return Settings.last


def remember(x):
    Settings.last = x[0] * 2
    return 0


def configured(t):
    return t * CONFIGURATION.scale


def in_a_module(x, state):
    CONFIGURATION.scale = x[0]
    return scipy.integrate.quad(configured, 0, 1)[0]


def in_a_c_library(x, state):
    library = ctypes.CDLL(None)
    library.getenv.restype = ctypes.c_char_p
    library.setenv(b"JITINTERP_TEST", str(x[0]).encode(), 1)
    return float(library.getenv(b"JITINTERP_TEST"))


def in_the_environment(x, state):
    os.environ["JITINTERP_TEST"] = str(x[0])
    return float(os.getenv("JITINTERP_TEST"))


def in_redirected_output(x, state):
    with contextlib.redirect_stdout(stream := io.StringIO()):
        print(x[0])
    return float(stream.getvalue())


def in_a_log(x, state):
    logger = logging.Logger("private")
    logger.addHandler(logging.StreamHandler(stream := io.StringIO()))
    logger.warning("%s", x[0])
    return float(stream.getvalue())


def as_a_fraction(x, state):
    fraction = fractions.Fraction(x[0])
    return fraction.numerator / fraction.denominator


HIDDEN = {
    "as bits": lambda x, _: (x.view(np.int64) + 0).view(float).sum(),
    "as bytes": lambda x, _: np.frombuffer(bytes(list(x.tobytes()))).sum(),
    "as a ratio": lambda x, _: operator.truediv(*x[0].as_integer_ratio()),
    "as letters": lambda x, _: float("".join(c for c in f"{x[0]:,}" if c != ",")),
    **{f.__name__: f for f in (in_a_class, into_a_class, in_a_module, in_a_c_library)},
    **{f.__name__: f for f in (in_the_environment, in_redirected_output, in_a_log, as_a_fraction)},
}


@pytest.mark.parametrize("way", HIDDEN)
def test_a_value_that_returns_by_a_hidden_way_raises(way, monkeypatch):
    monkeypatch.setenv("JITINTERP_TEST", "")
    with pytest.raises(TraceError, match="has no derivative"):
        gradient_of(HIDDEN[way])


@pytest.mark.parametrize("key", [lambda x: x.tobytes(), tuple, lambda x: x[0]])
def test_a_result_that_an_earlier_call_remembered_raises(key):
    memo = {}

    def f(x, state):
        if key(x) not in memo:
            memo[key(x)] = x * x
        return memo[key(x)].sum()

    np.testing.assert_allclose(gradient_of(f), 2 * X)
    for again in (f, lambda x, _: memo.get(key(x)).sum()):
        with pytest.raises(TraceError, match="look-up by value"):
            gradient_of(again)


def test_a_hit_in_an_lru_cache_raises():
    square = functools.cache(lambda v: v * v)
    square(X[0])
    with pytest.raises(TraceError, match="has no derivative"):
        gradient_of(lambda x, _: square(x[0]))


def in_the_interpreter(x, state):
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(float(x[0]))
    found = socket.getdefaulttimeout()
    socket.setdefaulttimeout(before)
    return found


def in_a_library_table(x, state):
    mimetypes.add_type(f"{x[0]}", ".jitinterp")
    return float(mimetypes.types_map.pop(".jitinterp"))


def from_a_ratio(x, state):
    top, bottom = float(x[0]).as_integer_ratio()
    return 1.0 * top / bottom


def from_bits(x, state):
    bits = int(x[:1].view(np.int64)[0])
    return (bits % 2**52 + 2**52) * 2.0 ** ((bits >> 52) - 1075)


def from_digits(x, state):
    return sum(int(c) * 10.0**-k for k, c in enumerate(f"{x[0]:.3f}".replace(".", "")))


@pytest.mark.parametrize(
    "f", [in_the_interpreter, in_a_library_table, from_a_ratio, from_bits, from_digits]
)
def test_a_value_in_a_librarys_state_or_in_integers_raises(f):
    mimetypes.init()
    with pytest.raises(TraceError, match="has no derivative"):
        gradient_of(f)


def test_a_value_that_returns_through_another_process_raises(tmp_path):
    def f(x, state):
        code = f"import sys; open({str(tmp_path / 'x')!r}, 'w').write(sys.argv[1])"
        subprocess.run([sys.executable, "-c", code, str(x[0])], check=True)
        return float((tmp_path / "x").read_text())

    with pytest.raises(TraceError, match="has no derivative"):
        gradient_of(f)


@pytest.mark.parametrize(
    ("key", "is_same"),
    [
        (np.copy, np.array_equal),
        (np.copy, np.allclose),
        (np.copy, lambda a, b: not (a != b).any()),
        (np.copy, lambda a, b: np.linalg.norm(a - b) < 1e-12),
        (lambda x: 2 * x, np.array_equal),
        (lambda x: float(x[0]), operator.eq),
        (lambda x: x.tolist(), operator.eq),
        (lambda x: x.tobytes(), operator.eq),
        (lambda x: (x.tobytes(), 3), lambda a, b: not a != b),  # noqa: SIM202
        (lambda x: hash(x.tobytes()), operator.eq),
    ],
)
@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_a_memo_that_compares_its_arguments_raises_on_a_hit(key, is_same):
    memo = SimpleNamespace(key=None, value=None)

    def loss(x):
        if memo.key is None or not is_same(key(x), memo.key):
            memo.key, memo.value = key(x), x * x
        return memo.value.sum() + x.sum()

    g = grad(loss)
    for x in (X, X + 1):
        np.testing.assert_allclose(g(x), 2 * x + 1)
        for again in (g, grad(loss)):
            with pytest.raises(TraceError, match="memo"):
                again(x)


def test_other_comparisons_with_outside_values_do_no_harm():
    start, total = X.copy(), float(X.sum())

    def loss(x, other):
        if not np.allclose(x.sum(), total):
            raise ValueError("the weights have another sum")
        if np.linalg.norm(x - start) < 0.5 and np.array_equal(x, other) and x[0] == 0.5:
            return np.sum(x * x)
        return 0.0

    np.testing.assert_allclose(grad(loss)(X, X.copy()), 2 * X)
