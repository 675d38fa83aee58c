"""An exception from a signal handler comes out of a call, whenever it arrives."""

import functools
import signal
import sys
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from jitinterp import grad, jit, python_op, signals, trace
from oracle import assert_same

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs SIGALRM")
X = np.arange(1.0, 5.0)


class Late(ValueError): ...


def on_alarm(number, frame):
    del number, frame
    raise Late


def once(*_):
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    raise Late


class Handler:
    def __call__(self, number, frame):
        raise Late


@contextmanager
def handling(handler=on_alarm):
    before = signal.signal(signal.SIGALRM, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, before)


@contextmanager
def alarm_at(count):
    """The signal arrives as that many Python functions have been entered."""
    fired = []

    def profile(frame, event, _):
        nonlocal count
        if event == "call" and (count := count - 1) == 0:
            sys.setprofile(None)
            fired.append(True)
            signal.raise_signal(signal.SIGALRM)

    sys.setprofile(profile)
    try:
        yield fired
    finally:
        sys.setprofile(None)


def careful(x):
    try:
        scale = float("2") + len({"a": 1})
    except Exception:
        scale = 0
    return np.sum(np.exp(x / np.median(x)) * scale)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("make", [jit, grad, lambda f: functools.partial(trace, f)])
def test_at_any_point_of_a_first_call(make):
    make(careful)(X)
    with handling():
        for count in range(1, 10**6, 173):
            g, outcome = make(careful), None
            try:
                with alarm_at(count) as fired:
                    g(X)
            except Late as error:
                outcome = error
            if not fired:
                break
            assert outcome, count
            assert signal.getsignal(signal.SIGALRM) is on_alarm
    assert count > 1000


@pytest.mark.parametrize("handler", [on_alarm, once, Handler(), functools.partial(on_alarm)])
def test_in_a_python_op_of_a_compiled_call(handler):
    alarms = []

    @python_op
    def slow(x):
        if alarms:
            signal.raise_signal(alarms.pop())
        return x + 1

    g = jit(lambda x: slow(x) * 2, strict=True)
    g(X)
    alarms.append(signal.SIGALRM)
    with handling(handler), pytest.raises(Late):
        g(X)
    assert_same(g(X), (X + 1) * 2)
    assert g.stats.fallbacks == 0


def test_while_a_compiler_swallows_it():
    steps = []

    def compile_something():
        with signals.deferred():
            signal.raise_signal(signal.SIGALRM)
            steps.append("finished")
        steps.append("went on")

    def swallow():
        with suppress(BaseException):
            signal.raise_signal(signal.SIGALRM)

    for function in (compile_something, swallow):
        with handling(), pytest.raises(Late):
            signals.shielded(function)
    assert steps == ["finished"]
