"""Unknown calls are made for real, by a real frame, and the code around them is compiled."""

import contextlib
import functools
import gc
import io
import logging
import os
import sys
import time
import traceback
import warnings
import weakref

import numpy as np
import pytest
import scipy.interpolate
import scipy.ndimage
import tqdm

import effect_programs
from jitinterp import TraceError, grad, jit, python_op, trace, value_and_grad
from oracle import assert_same, python_calls

X = np.arange(4.0)


def segments(g):
    return sorted(x.location.line for x in g._traces.split.segments() if x.is_compiled)


def agree(f, *args, count):
    """`count` segments are compiled."""
    g = jit(f)
    for _ in range(3):
        assert_same(g(*args), f(*args))
    assert (len(segments(g)), g.stats.fallbacks) == (count, 0)
    return g


def noisy(x):
    y = np.sin(x) * 2
    print("y is", y[0])
    time.time()
    return y * y + x


def test_the_code_on_both_sides_is_compiled(capsys):
    g = agree(noisy, X, count=2)
    assert capsys.readouterr().out == "y is 0.0\n" * 6
    with contextlib.redirect_stdout(io.StringIO()):
        assert python_calls(g, X) == ["noisy"]


def test_strict_and_trace_refuse_it(capsys):
    for attempt in (jit(noisy, strict=True), functools.partial(trace, noisy)):
        with pytest.raises(TraceError, match="calls print"):
            attempt(X)
    assert not capsys.readouterr().out


def test_explain_lists_each_with_its_line(capsys):
    g, first = jit(noisy), noisy.__code__.co_firstlineno
    for _ in range(2):
        text = g.explain(X)
        assert text.startswith("Verdict:")
        assert (
            f":{first + 2}: it calls print" in text and f":{first + 3}: it calls time.time" in text
        )
        g(X)
    assert "2 compiled segments" in text and "sin" in text


def test_a_message_names_what_the_user_wrote():
    spline = scipy.interpolate.CubicSpline(X, X * X)
    with pytest.raises(TraceError, match="it calls spline, which"):
        jit(lambda x: spline(x), strict=True)(X)
    with pytest.raises(TraceError, match=r"it calls os\.path\.exists, which"):
        jit(lambda x: os.path.exists("."), strict=True)(X)


def test_in_the_middle_of_an_expression():
    spline = scipy.interpolate.CubicSpline(X, X * X)

    def f(x):
        return np.clip(x * 2 + scipy.ndimage.maximum_filter(x * x + 1, 2), 0, spline(x)) * 3 + x

    agree(f, X, count=2)


def test_it_sees_the_callers_frame():
    seen = []

    def look():
        frame = sys._getframe(1)
        code = frame.f_code
        seen.append((code.co_filename, code.co_name, frame.f_lineno, repr(frame.f_locals)))
        assert frame.f_globals is globals()

    def f(x, n=2):
        unused = x * n + 1  # noqa: F841
        look()
        return x

    agree(f, X, count=1)
    assert len(set(seen)) == 1 and "unused" in seen[0][3]


def test_eval_sees_the_variables_of_a_compiled_loop():
    def f(x):
        for i in range(100):
            last = x[i % 4] * 2  # noqa: F841
        return eval("last + i")

    agree(f, X, count=1)


def test_logs_and_warnings_name_the_users_line(caplog):
    def helper(y):
        warnings.warn("careful", stacklevel=2)
        return y * y + 1

    def f(x):
        logging.getLogger("model").warning("peak %.1f", (x * 2 + 1).max())
        return helper(x)

    with pytest.warns(UserWarning, match="careful") as heard:
        agree(f, X, count=2)
    first = f.__code__.co_firstlineno
    assert {(x.funcName, x.lineno, x.message) for x in caplog.records} == {
        ("f", first + 1, "peak 7.0")
    }
    assert {(x.filename, x.lineno) for x in heard} == {(__file__, first + 2)}


def test_a_traceback_shows_the_users_lines():
    def helper(y):
        return int(str(y[0] * 2 + (y * y).sum()))

    def f(x):
        return helper(x * 2 + 1)

    def lines(function):
        with pytest.raises(ValueError, match="invalid literal") as caught:
            function(X)
        entries = traceback.extract_tb(caught.tb)
        return [(x.name, x.lineno, x.colno) for x in entries if x.filename == __file__][1:]

    g = jit(f)
    assert lines(g) == lines(g) == lines(g) == lines(f)


def test_with_blocks_and_handlers():
    def f(x):
        with contextlib.closing(io.StringIO()) as out, np.errstate(all="ignore"):
            y = x * 2 + 1
            out.write("a")
            text = out.getvalue()
        try:
            float(text)
        except ValueError as error:
            text += str(sys.exc_info()[1] is error)
        finally:
            y = y * y + 1
        return y * 2 + x, text

    agree(f, X, count=2)


def test_in_a_loop_with_a_progress_bar():
    def f(x):
        total = 0.0
        for step in tqdm.trange(50, file=io.StringIO()):
            for _ in range(100):
                x = x * 0.9 + 1
            total += x.sum() * step
            if step % 10 == 0:
                os.getpid()
        return x, total

    assert agree(f, X, count=1).stats.traces <= 3


def test_text_that_changes_does_not_retrace(capsys):
    def f(x, step):
        label = f"step {step}"
        print(label, (x * 2 + 1).sum(), label.upper())
        return x * x + 1, label

    g = jit(f)
    for step in range(30):
        assert_same(g(X, step), f(X, step))
    assert g.stats.traces <= 3


def test_no_work_is_done_twice():
    runs = []
    costly = python_op(lambda x: runs.append(1) or x + 1)

    def f(x):
        y = costly(x) * 2 + 1
        if y[0] > 4:
            os.getpid()
        return y * y + 1

    g = jit(f)
    for _ in range(2):
        runs.clear()
        for x in (X, X + 9) * 4:
            assert_same(g(x), (2 * x + 3) ** 2 + 1)
    assert len(runs) == 8


def test_callbacks_into_jitted_code():
    square = jit(lambda u: u * u + 1)

    def f(x, depth):
        parts = list(map(os.fspath, ["a"])), *map(square, [x + 1 + x])
        return parts[1] + (g(x * 2 + 1, depth - 1) if depth else 0)

    g = f
    want, g = f(X, 3), jit(f)
    for _ in range(3):
        assert_same(g(X, 3), want)


def test_a_function_of_unknown_calls_runs_as_itself():
    def f(x):
        return sys._getframe().f_code, os.getpid() and x + 1

    g = jit(f)
    jit(lambda x: -x)(X)
    assert sum(g(X)[0] is f.__code__ for _ in range(200)) > 190
    assert (g.stats.traces, g.stats.fallbacks) == (0, 0)


@pytest.mark.parametrize("wrap", ["method", "partial", "instance"])
def test_other_callables(wrap):
    class Base:
        def scale(self):
            return 2

    class Model(Base):
        def __call__(self, x, *, shift=1):
            os.getpid()
            return x * super().scale() + shift

    model = Model()
    agree(
        {"method": model.__call__, "partial": functools.partial(model, shift=3)}.get(wrap, model),
        X,
        count=1,
    )


def test_new_code_and_defaults_are_seen():
    def f(x, k=1):
        return os.getpid() and x * k + 1

    g = agree(f, X, count=1)
    f.__defaults__ = (5,)
    assert_same(g(X), X * 5 + 1)
    f.__code__ = (lambda x, k: os.getpid() and x * k - 1).__code__
    assert_same(g(X), X * 5 - 1)


def test_a_long_function_needs_long_jumps():
    lines = "".join(f"    v{k} = v{k - 1} * 0.5 + 1\n    x[0] and id(0)\n" for k in range(1, 140))
    exec(f"def f(x):\n    v0 = x\n{lines}    return v139 + v70 * 2", scope := {})
    g = jit(scope["f"], fuse=False)
    assert_same(g(X + 1), scope["f"](X + 1))
    assert len(segments(g)) > 100


def test_a_split_function_is_freed():
    def make():
        def f(x):
            return os.getpid() and x * 2 + 1 + (g is None)

        g = jit(f)
        g(X), g(X), g(X)
        return weakref.ref(g._traces.split)

    split = make()
    gc.collect(), gc.collect()
    assert split() is None


def test_a_gradient_that_prints_and_logs_is_compiled(capsys, caplog):
    log, texts = logging.getLogger("fit"), []

    def loss(w):
        residual = w - 1
        print("residual", residual, end="; ")
        residual *= 2
        value = np.sum(residual**2)
        log.warning("loss %.1f", value)
        log.debug("hidden %s", value)
        texts.append(f"{value:.0f}" + "!")
        print(f"loss {value:.2f}", "of %d" % len(w), "{}".format(w[0]))  # noqa: UP031, UP032
        return value

    g = value_and_grad(loss)
    for function in (g, g, loss):
        result = function(X)
    assert_same(g(X), (result, 8 * (X - 1)))
    assert capsys.readouterr().out == "residual [-1.  0.  1.  2.]; loss 24.00 of 4 0.0\n" * 4
    assert len({(x.funcName, x.lineno, x.message) for x in caplog.records}) == 1
    assert (len(caplog.records), texts, g.stats.fallbacks) == (4, ["24!"] * 4, 0)
    with pytest.raises(TraceError, match="calls print"):
        jit(grad(loss), strict=True)(X)


def test_a_gradient_whose_text_fails_raises_in_its_turn():
    losses = []

    def loss(w):
        losses.append(value := np.sum(w * w))
        text = "%d" % value  # noqa: UP031
        losses.append(text)
        return value

    g = grad(loss)
    g(X)
    with pytest.raises(ValueError, match="NaN"):
        g(X * np.nan)
    assert losses[:2] == [14, "14"] and len(losses) == 3


def test_a_constructor_gets_segments():
    class Fit:
        def __init__(self, x):
            os.getpid()
            self.y = x * x + 1

    agree(lambda x: Fit(x).y, X, count=1)


def test_an_error_keeps_no_argument_alive():
    def f(x, i):
        os.getpid()
        return (x * 2 + 1)[i]

    g, references = jit(f), []
    for _ in range(6):
        with pytest.raises(IndexError):
            g(x := X.copy(), 9)
        references.append(weakref.ref(x))
    del x
    gc.collect()
    assert not any(reference() is not None for reference in references)


@pytest.mark.parametrize("seed", [*range(60), 4146, 12310])
def test_generated_programs(seed):
    effect_programs.check(seed)


def test_a_large_tolist_and_a_sort_in_place_are_left_to_python():
    def f(x):
        y = np.sqrt(x * x + 1)
        y.sort()
        total = 0.0
        for value in y.tolist():
            total = 0.5 * total + value
        return total

    g = agree(f, np.linspace(-9, 5, 300_000), count=2)
    assert g.stats.traces == 2
