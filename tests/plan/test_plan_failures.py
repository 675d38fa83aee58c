"""Errors, cancellation and stuck ops."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import Future

import pytest

from jitinterp.plan import Net, Plan, PlanCancelled, PlanTimeout, Step, Workspace
from plan_helpers import HANG, net, noting


class Stuck:
    """An op that goes on until it is cancelled."""

    def __init__(self, *, is_async=False, obeys=True):
        self.started, self.released = threading.Event(), threading.Event()
        self.future, self.obeys, self.cancels = Future() if is_async else None, obeys, 0

    def __call__(self):
        self.started.set()
        return self.future or self.released.wait(HANG)

    def cancel(self):
        self.cancels += 1
        if self.obeys:
            self.released.set()


def failing(after=None, message="first"):
    def fail():
        assert after is None or after.wait(HANG)
        raise ZeroDivisionError(message)

    return net(fail)


def beside(*children):
    return Step(*children, concurrent_substeps=True)


def test_an_error_keeps_its_type_and_says_where_it_was():
    log, ops = [], Net("sums").add(lambda: 1, [], ["a"]).add(lambda: 1 / 0, name="divide")
    plan, ws = Plan(Step(Step(ops, name="inner"), noting(log, "later"), name="outer")), Workspace()
    with pytest.raises(ZeroDivisionError) as caught:
        plan.run(ws)
    assert caught.value.__notes__ == ["in step 'outer' > 'inner', net 'sums', op 'divide'"]
    assert (log, dict(ws)) == ([], {"a": 1})


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("source", ["substep", "reporter", "dag"])
def test_an_error_cancels_a_stuck_op_exactly_once(is_async, source):
    stuck, unreached, log = Stuck(is_async=is_async), Stuck(), []
    waits, fails = net(stuck).add(lambda: log.append("after")), failing(stuck.started)
    step = {
        "substep": beside(waits, fails, fails),
        "reporter": Step(waits, Step(fails, run_every_ms=1)),
        "dag": Net("dag", "dag").add(stuck).add(fails.ops[0].source),
    }[source]
    with pytest.raises(ZeroDivisionError, match="first"):
        Plan(step, net(unreached), waits).run(Workspace())
    assert (stuck.cancels, unreached.cancels, unreached.started.is_set(), log) == (1, 1, False, [])
    assert not is_async or stuck.future.cancelled()


def test_only_the_first_error_is_raised():
    stuck = Stuck()

    def second():
        stuck()
        raise KeyError("second")

    with pytest.raises(ZeroDivisionError, match="first"):
        Plan(beside(net(second, cancel=stuck.cancel), failing(stuck.started))).run(Workspace())


def test_a_failed_future_and_a_failing_hook():
    future = Future()
    future.set_exception(KeyError("late"))
    with pytest.raises(KeyError, match="late") as caught:
        net(lambda: future, cancel=lambda: 1 / 0).run(Workspace())
    assert "cancel hook then raised ZeroDivisionError" in caught.value.__notes__[-1]


def test_an_op_that_ignores_cancel_times_out():
    stuck = Stuck(obeys=False)
    with pytest.raises(PlanTimeout, match="ZeroDivisionError: first") as caught:
        Plan(beside(net(stuck), failing(stuck.started))).run(Workspace(), exception_timeout=0.05)
    stuck.released.set()
    assert type(caught.value.__cause__) is ZeroDivisionError


def test_the_process_can_exit_past_a_stuck_op():
    script = """if True:
        import threading
        from jitinterp.plan import *
        meet = threading.Barrier(2).wait
        stuck = Net("stuck").add(lambda: (meet(), threading.Event().wait()))
        step = Step(stuck, Net("bad").add(lambda: (meet(), 1 / 0)), concurrent_substeps=True)
        Plan(step).run(Workspace(), exception_timeout=0.01)
    """
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=HANG
    )
    assert done.returncode == 1 and "PlanTimeout" in done.stderr


@pytest.mark.parametrize("own_workspace", [False, True])
@pytest.mark.parametrize("instances", [1, 3])
def test_an_error_ends_a_siblings_endless_loop(own_workspace, instances):
    looping = threading.Event()
    never = net(lambda: bool(looping.set()), "", "done")
    endless = Step(never, should_stop_blob="done", create_workspace=own_workspace)
    step = beside(Step(endless, num_concurrent_instances=instances), failing(looping))
    with pytest.raises(ZeroDivisionError):
        Plan(step).start(Workspace()).result(HANG)


def test_a_reporter_runs_once_more_however_its_siblings_end():
    log, stuck = [], Stuck()
    last = Step(noting(log, "report"), failing(message="second"), run_every_ms=1e9)
    with pytest.raises(ZeroDivisionError, match="first"):
        Plan(Step(failing(), last)).run(Workspace())
    run = Plan(Step(net(stuck), last)).start(Workspace())
    assert stuck.started.wait(HANG) and run.cancel()
    with pytest.raises(PlanCancelled):
        run.result(HANG)
    with pytest.raises(ZeroDivisionError, match="second"):
        Plan(Step(Net("none"), last)).run(Workspace())
    assert log == ["report"] * 3


def test_a_run_in_the_background():
    stuck = Stuck()
    run = Plan(net(stuck, "", "x")).start(ws := Workspace())
    with pytest.raises(TimeoutError, match="still running"):
        run.result(0.01)
    assert not run.done()
    stuck.released.set()
    run.result(HANG)
    assert (run.done(), run.cancel(), run.result(), ws["x"], stuck.cancels) == (
        True,
        False,
        None,
        True,
        0,
    )


def test_ctrl_c():
    """The signal may even come before `run` has begun to wait."""
    stuck = Stuck()

    def interrupt():
        assert stuck.started.wait(HANG)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Plan(beside(net(stuck), net(interrupt))).run(Workspace())
    finally:
        signal.signal(signal.SIGINT, before)
    assert stuck.cancels == 1


def test_no_thread_outlives_a_run():
    before = set(threading.enumerate())
    Plan(Step(Net("none"), num_concurrent_instances=8, num_iter=50)).run(Workspace())
    for thread in set(threading.enumerate()) - before:
        thread.join(HANG)
        assert not thread.is_alive()
