"""Plans on a real cluster of two processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import jitinterp
from jitinterp.plan import Net, Plan, PlanCancelled, PlanError, PlanTimeout, Step, Workspace
from jitinterp.plan.execution import Observer

distributed = pytest.importorskip("distributed")
cloudpickle = pytest.importorskip("cloudpickle")
WAIT = 60


@pytest.fixture(scope="module")
def client():
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        yield client
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def net(name, op, inputs="", outputs="", **options):
    return Net(name).add(op, inputs.split(), outputs.split(), name="op", **options)


def beside(*children, **options):
    return Step(*children, concurrent_substeps=True, name="both", **options)


def idle():
    return net("idle", lambda: None)


def endless(op):
    return Step(net("spin", op, "", "never"), should_stop_blob="never")


def increment(x):
    x += 1


class Blocker:
    """An op that blocks until its hook is called, and records each call in a file."""

    def __init__(self, log):
        self.log, self.name = log, str(log)

    def __call__(self):
        distributed.Event(self.name + "started").set()
        assert distributed.Event(self.name + "released").wait(WAIT)

    def cancel(self):
        with self.log.open("a") as file:
            print(os.getpid(), file=file)
        distributed.Event(self.name + "released").set()

    def wait(self):
        assert distributed.Event(self.name + "started").wait(WAIT)

    def check(self):
        (caller,) = self.log.read_text().split()
        assert int(caller) != os.getpid()


def test_substeps_run_on_workers_with_one_kernel_thread(client):
    def where():
        return os.getpid(), jitinterp.get_num_threads()

    ws = Workspace({"unsendable": threading.Lock()})
    Plan(beside(net("a", where, "", "a"), net("b", where, "", "b"))).run(ws, client=client)
    assert os.getpid() not in (ws["a"][0], ws["b"][0])
    assert ws["a"][1] == ws["b"][1] == 1


def test_results_and_writes_in_place_are_as_local(client):
    graph = jitinterp.trace(lambda x: x + x, np.zeros(5000))

    def run(client):
        big, small, log = np.zeros(5000), np.zeros(2), []
        ws = Workspace({"big": big, "small": small, "log": log, "own": np.zeros(5000)})
        reader = net("read", graph, "big", "twice").add(lambda x: x, ["big"], ["same"])
        writer = net("write", increment, "own", "own").add(increment, ["small"], ["small"])
        writer.add(lambda x: x * 2, ["small"], ["small"])
        writer.add(lambda log, x: log.append(x[0]), ["log", "big"], ["log"])
        own = ws["own"]
        step = Step(beside(reader, writer), net("local", increment, "big", "big"), num_iter=3)
        Plan(step).run(ws, client=client)
        assert ws["same"] is big and ws["own"] is own and ws["log"] is log
        return ws.snapshot(), small

    np.testing.assert_equal(run(client), run(None))


def test_unchanged_blobs_and_ops_are_sent_once(client, monkeypatch):
    from jitinterp.plan.shipping import Shipper

    sent, send = [], Shipper._send
    monkeypatch.setattr(Shipper, "_send", lambda *args: sent.append(args) or send(*args))
    ws = Workspace({"x": np.ones(1_500_000), "y": np.ones(5000)})
    step = beside(net("a", np.sum, "x", "a"), net("b", lambda y: None, "y", "y"), num_iter=4)
    Plan(step).run(ws, client=client)
    assert len(sent) == 4 and ws["a"] == 1_500_000


@pytest.mark.parametrize("stride", [1, 2])
def test_an_unlisted_write_fails(client, stride):
    with pytest.raises(ValueError, match="read-only"):
        Plan(beside(net("a", increment, "x"), idle())).run(
            Workspace({"x": np.zeros(4)[::stride]}), client=client
        )


class Model:
    def __init__(self):
        self.weights, self.strided, self.calls = np.ones(5000), np.zeros(4)[::2], 0

    def total(self):
        return self.weights.sum()


@pytest.mark.parametrize(
    ("blob", "change"),
    [
        ([], lambda x: x.append(1)),
        ({"a": np.zeros(2), "b": np.ones(2)}, lambda x: x.update(a=x["b"], b=x["a"])),
        (np.random.default_rng(0), lambda x: x.random()),
        (Model(), lambda x: setattr(x, "calls", 1)),
        (Model(), lambda x: setattr(x, "lock", threading.Lock())),
        (Model(), lambda x: increment(x.strided)),
    ],
)
def test_an_unlisted_change_to_an_object_fails(client, blob, change):
    ws = Workspace({"x": blob})
    with pytest.raises(PlanError, match="blob 'x' was changed in place") as caught:
        Plan(beside(net("a", change, "x", "y"), idle())).run(ws, client=client)
    assert caught.value.__notes__ == ["in step 'both', net 'a'"] and "y" in ws


def test_objects_that_are_only_read_can_be_shared(client):
    def read(model, f, names):
        return f(model.total()) + len(sorted(names))

    ws = Workspace({"model": Model(), "f": lambda x: x / 2, "names": {"a", "b"}})
    step = beside(*(net(name, read, "model f names", name) for name in "abcd"), num_iter=2)
    Plan(step).run(ws, client=client)
    assert ws.read(list("abcd")) == [2502] * 4


def test_a_written_blob_may_not_overlap_another_of_its_substep(client):
    x, plan = np.zeros(4), Plan(beside(net("a", lambda u, v: increment(u), "u v", "u"), idle()))
    with pytest.raises(PlanError, match="'u' and reads 'v', which share memory"):
        plan.run(Workspace({"u": x[:2], "v": x}), client=client)
    plan.run(Workspace({"u": x[::2], "v": x[1::2]}), client=client)
    assert x.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("op", [lambda x: threading.Lock(), lambda x: x.append(threading.Lock())])
def test_a_blob_that_cannot_come_back_is_named_and_the_others_land(client, op):
    ws, both = Workspace({"x": []}), net("a", lambda: 1, "", "kept").add(op, ["x"], ["x"])
    with pytest.raises(PlanError, match="blob 'x' cannot be sent back"):
        Plan(beside(both, idle())).run(ws, client=client)
    assert ws == {"x": [], "kept": 1}


def test_refusals(client):
    a, b = net("a", lambda: True, "", "x"), net("b", lambda: True, "", "x")
    private = Step(Step(a, create_workspace=True), num_concurrent_instances=2, name="both")
    for step, blobs in [
        (beside(a, b), {}),
        (Step(a, num_concurrent_instances=2, name="both"), {}),
        (private, {"x": 0}),
        (beside(a, Step(idle(), should_stop_blob="x")), {}),
        (beside(a, idle(), Step(b, run_every_ms=1)), {}),
    ]:
        with pytest.raises(PlanError, match=r"step 'both'.*blob 'x'"):
            Plan(step).start(Workspace(blobs), client=client)
    Plan(private).run(ws := Workspace(), client=client)
    assert not ws
    with pytest.raises(TypeError, match="Client"):
        Plan(a).start(ws, client="cluster")
    with pytest.raises(PlanError, match="'x' cannot be sent"):
        Plan(beside(net("c", id, "x"), idle())).run(
            Workspace({"x": threading.Lock()}), client=client
        )


def test_a_replaced_step_is_sent_and_checked(client):
    swaps = [Step(net("new", lambda: 2, "", "y")), Step(net("clash", lambda: 3, "", "x"))]
    inner = Step(Step(net("old", lambda: 1, "", "y"), name="inner"))
    swap = net("swap", lambda: plan.replace("inner", swaps.pop(0)))
    plan = Plan(Step(beside(net("a", lambda: 0, "", "x"), inner), swap, num_iter=3))
    with pytest.raises(PlanError, match="blob 'x'"):
        plan.run(ws := Workspace(), client=client)
    assert ws["y"] == 2


def test_a_replaced_reporter_is_checked(client):
    clash = Step(net("clash", lambda: 3, "", "x"), run_every_ms=1e6)
    swap = net("swap", lambda: plan.replace("report", clash))
    report = Step(net("quiet", lambda: None), run_every_ms=1e6, name="report")
    plan = Plan(Step(swap, beside(net("a", lambda: 0, "", "x"), idle()), report))
    with pytest.raises(PlanError, match="blob 'x'"):
        plan.run(Workspace(), client=client)


def test_ids_and_should_continue_are_the_callers(client):
    def collector(name):
        record = net(name, lambda ids, one: [*ids, one], f"{name} GLOBAL_WORKSPACE_ID", name)
        return Step(Step(record, create_workspace=True), num_iter=9, create_workspace=True)

    asked, ws = [], Workspace({"NODE_ID": 1, "a": [], "b": []})
    plan = Plan(beside(collector("a"), collector("b")))
    plan.run(ws, client=client, should_continue=lambda k: asked.append(k) or k < 2)
    assert sorted(ws["a"] + ws["b"]) == [65536 + k for k in range(2, 6)]
    assert asked.count(2) == 2


class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")
        self.lock = threading.Lock()


def test_an_error_stops_its_siblings_and_keeps_earlier_writes(client, tmp_path):
    blocker = Blocker(tmp_path / "log")

    def fail():
        blocker.wait()
        raise Awkward("went", "wrong")

    failing = net("bad", lambda: 1, "", "early").add(fail, [], ["late"])
    plan = Plan(beside(failing, net("stuck", blocker), endless(lambda: False)))
    with pytest.raises(Awkward, match="went wrong") as caught:
        plan.run(ws := Workspace(), client=client)
    assert caught.value.__notes__ == [f"in step 'both', net 'bad', op {failing.ops[1].name!r}"]
    assert ws["early"] == 1 and "late" not in ws
    blocker.check()


def test_cancel(client, tmp_path):
    blocker = Blocker(tmp_path / "log")
    plan = Plan(beside(net("stuck", blocker), endless(lambda: False)))
    run = plan.start(Workspace(), client=client)
    blocker.wait()
    run.cancel()
    with pytest.raises(PlanCancelled):
        run.result(WAIT)
    blocker.check()


def test_a_stuck_task_times_out_with_its_own_first_error(client, tmp_path):
    blocker = Blocker(tmp_path / "log")
    inner = beside(net("deaf", lambda: blocker()), net("bad", lambda: blocker.wait() or 1 / 0))
    with pytest.raises(PlanTimeout, match="ZeroDivisionError"):
        Plan(beside(inner, idle())).run(Workspace(), client=client, exception_timeout=0.05)
    blocker.cancel()


class Names(Observer):
    def __init__(self):
        self.names = []

    def for_task(self):
        return Names()

    def merge(self, other):
        self.names += other.names

    def around_op(self, net, op, inputs):
        self.names.append(net.name)
        return op.function(*inputs)


def test_observers_come_back(client):
    plan, seen = Plan(beside(net("a", lambda: None), idle())), Names()
    plan._prepare(Workspace(), nullcontext(seen), client=client)._begin(wait=False).result(WAIT)
    assert sorted(seen.names) == ["a", "idle"]


def test_reports_from_workers_merge(client):
    sides = [Net(name).add(np.sin, ["x"], [name]) for name in "ab"]
    plan, ws = (
        Plan(Step(*sides, concurrent_substeps=True, num_iter=2)),
        Workspace({"x": np.ones(4)}),
    )
    report = jitinterp.profile(plan, ws, runs=2, warmup=0, client=client)
    assert [(op.calls.count, op.calls.mean, op.output_bytes.mean) for op in report.ops] == [
        (2, 2, 64)
    ] * 2
    assert [event.thread.startswith("worker ") for event in report.timeline] == [True] * 4


def test_map_blocks_on_workers(client):
    array = pytest.importorskip("dask.array")
    x = array.ones(4, chunks=2).map_blocks(jitinterp.jit(lambda x: x + x), meta=np.ones(0))
    np.testing.assert_array_equal(client.compute(x).result(), 2)


def test_a_killed_workers_writes_land_once(client, tmp_path):
    marker = tmp_path / "killed"

    def die_once(x, data):
        x += data
        if x[0] == 2 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    x, y = np.zeros(5000), np.zeros(5000)
    ws = Workspace({"x": x, "y": y, "data": np.ones(5000)})
    step = beside(net("a", die_once, "x data", "x"), net("b", increment, "y", "y"), num_iter=3)
    Plan(step).start(ws, client=client).result(WAIT)
    assert marker.exists()
    np.testing.assert_array_equal([x, y], 3)


def test_the_example_gives_one_result():
    command = [sys.executable, Path(__file__).parents[2] / "examples" / "shards.py"]
    local, remote = (subprocess.check_output(command + more) for more in ([], ["--dask"]))
    assert local.splitlines()[-1] == remote.splitlines()[-1]


def test_importing_plans_loads_no_dask():
    script = "import sys, jitinterp.plan; assert not {'dask', 'distributed'} & set(sys.modules)"
    subprocess.check_call([sys.executable, "-c", script])


ABANDONED = """
import os, pathlib, sys, time
from distributed import Client
from jitinterp.plan import Net, Plan, Step, Workspace

address, log, ending = sys.argv[1], pathlib.Path(sys.argv[2]), sys.argv[3]
hook = lambda: log.write_text("x")
spin = Net("spin").add(lambda: log.touch() or False, [], ["never"], cancel=hook)
both = Step(Step(spin, should_stop_blob="never"), Net("idle"), concurrent_substeps=True)
client = Client(address)
Plan(both).start(Workspace(), client=client)
while not log.exists():
    time.sleep(0.01)
if ending == "closes":
    client.close()
os._exit(0)
"""


@pytest.mark.parametrize("ending", ["dies", "closes"])
def test_a_loop_ends_with_its_client(client, tmp_path, ending):
    def is_busy(dask_worker):
        return bool(dask_worker.state.long_running)

    log = tmp_path / "log"
    command = [sys.executable, "-c", ABANDONED, client.scheduler.address, str(log), ending]
    subprocess.run(command, check=True, timeout=WAIT)
    deadline = time.monotonic() + WAIT
    while any(client.run(is_busy).values()) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not any(client.run(is_busy).values())
    assert log.read_text() == "x"


def test_a_view_from_a_worker_is_a_view_of_the_callers_array(client):
    plan = Plan(beside(net("view", lambda x: x[::-1, 1], "x", "column"), idle()))
    workspace = Workspace({"x": (x := np.arange(6.0).reshape(3, 2))})
    plan.run(workspace, client=client)
    workspace["column"][0] = -1
    assert workspace["column"].tolist() == [-1, 3, 1] and x[2, 1] == -1
    with pytest.raises(PlanError, match="Return a copy"):
        plan.run(Workspace({"x": np.ones((6, 2))[::2]}), client=client)
