"""Workspaces, nets and steps. Threads meet at events and barriers, never after a sleep."""

import pickle
import sys
import threading
from concurrent.futures import Future
from xml.etree import ElementTree

import numpy as np
import pytest

from jitinterp import jit, trace
from jitinterp.plan import Net, Plan, PlanError, Step, Workspace
from oracle import assert_same
from plan_helpers import HANG, counter, net, noting


def ran(*steps, **blobs):
    Plan(*steps).run(ws := Workspace(blobs))
    return ws


def test_a_child_workspace():
    parent = Workspace({"shared": 1, "hidden": 2, "far": 3})
    child = parent.child(forward={"near": "far"})
    child.set_local("hidden", 20)
    child.update(shared=10, own=4, near=30, hidden=21)
    assert parent == {"shared": 10, "hidden": 2, "far": 30}
    assert child == {"shared": 10, "hidden": 21, "far": 30, "near": 30, "own": 4}
    child.child().update(shared=100, own=40, near=300, deep=0)
    assert (parent["shared"], child["own"], parent["far"], "deep" in child) == (100, 40, 300, False)
    del child["hidden"]
    assert child["hidden"] == 2
    with pytest.raises(KeyError, match="parent's"):
        del child["shared"]
    with pytest.raises(KeyError, match="absent"):
        parent.child(forward={"x": "absent"})
    with pytest.raises(TypeError, match="string"):
        parent[3] = 1


def test_outputs_are_bound_together():
    unequal, old = [], sys.getswitchinterval()
    writer = Step(net(lambda a: (a + 1, a + 1), "a", "a b"), num_iter=3000)
    reader = Step(net(lambda a, b: a == b or unequal.append(a), "a b"), num_iter=3000)
    sys.setswitchinterval(1e-6)
    try:
        ws = ran(Step(writer, reader, concurrent_substeps=True), a=0, b=0)
    finally:
        sys.setswitchinterval(old)
    assert (unequal, ws["b"]) == ([], 3000)


@pytest.mark.parametrize("result", [(1,), (1, 2, 3), np.ones(2), None])
def test_a_wrong_number_of_results_binds_none(result):
    ws = Workspace({"a": 0})
    with pytest.raises(PlanError, match="2 outputs"):
        net(lambda: result, "", "a b").run(ws)
    assert ws == {"a": 0}


@pytest.mark.parametrize("kind", ["simple", "dag"])
def test_each_kind_of_op(kind):
    def double(x):
        x *= 2

    def later(x):
        future = Future()
        threading.Thread(target=future.set_result, args=(x + 1,)).start()
        return future

    x, ops = np.ones(2), Net("ops", type=kind)
    ops.add(jit(lambda x: (x + 1, x + 2)), ["x"], ["a", "b"])
    ops.add(double, ["x"], ["x"]).add(trace(double, np.ones(2)), ["x"], ["x"])
    ops.add(trace(lambda a, b: a * b, x, x), ["x", "b"], ["c"]).add(later, ["c"], ["a"])
    ops.run(ws := Workspace({"x": x}))
    assert ws["x"] is x
    assert_same(
        dict(ws),
        {"x": np.full(2, 4.0), "a": np.full(2, 13.0), "b": np.full(2, 3.0), "c": np.full(2, 12.0)},
    )


def test_a_dag_net_runs_independent_ops_side_by_side():
    meet, ops = threading.Barrier(3, timeout=HANG).wait, Net("ops", type="dag")
    for name in "abc":
        ops.add(lambda x: meet() + x, ["x"], [name])
    ops.add(lambda *found: sorted(found), list("abc"), ["x"])
    assert ran(ops, x=1)["x"] == [1, 2, 3]


def test_a_dag_net_orders_two_names_of_one_blob():
    parent, ops = Workspace({"x": 0}), Net("ops", type="dag")
    for name in "xy" * 20:
        ops.add(lambda x: x + 1, [name], [name])
    ops.run(parent.child(forward={"y": "x"}))
    assert parent["x"] == 40


def test_a_missing_input_is_refused_by_name():
    with pytest.raises(PlanError, match="'absent'"):
        ran(net(print, "absent"))


def test_an_empty_plan_succeeds():
    assert dict(ran(Step(), Net("none", "dag"), Step(concurrent_substeps=True, num_iter=3))) == {}


def test_passes():
    log = []
    ran(
        Step(
            noting(log, "a"),
            Step(noting(log, "b"), num_iter=2),
            Step(noting(log, "c"), num_iter=0),
            num_iter=2,
        )
    )
    assert "".join(log) == "abbabb"


def test_a_stop_blob_is_read_after_each_child_and_never_before_the_first():
    log = []
    step = Step(noting(log, "a"), counter(2), noting(log, "b"), should_stop_blob="done")
    ws = ran(step, n=0)
    assert "".join(log) == "aba"
    Plan(step).run(ws)  # it is not reset
    assert ("".join(log), ws["n"]) == ("abaa", 2)


def test_a_stop_blob_ends_only_its_own_step():
    log = []
    inner = Step(counter(1), noting(log, "inner"))
    ran(Step(Step(inner, should_stop_blob="done"), noting(log, "outer"), num_iter=2), n=0)
    assert log == ["inner", "outer"] * 2


def test_a_stop_blob_is_read_after_each_concurrent_pass():
    log = []
    ran(Step(counter(3), noting(log, "b"), should_stop_blob="done", concurrent_substeps=True), n=0)
    assert log == ["b"] * 3


@pytest.mark.parametrize("value", [1, "yes", np.ones(2, bool), None])
def test_a_stop_blob_is_one_bool(value):
    assert ran(Step(Net("none"), should_stop_blob="done"), done=np.ones((1, 1), bool))
    with pytest.raises(PlanError, match="'done' must be one bool"):
        ran(Step(Net("none"), should_stop_blob="done"), done=value)


def test_only_once_makes_an_if():
    log = []
    odd = net(lambda n: (n + 1, n % 2 == 1), "n", "n skip")
    ran(
        Step(Step(odd, net(log.append, "n"), should_stop_blob="skip", only_once=True), num_iter=5),
        n=0,
    )
    assert log == [1, 3, 5]


def test_concurrent_substeps_and_instances_meet_and_join_in_each_pass():
    log, meet = [], threading.Barrier(6, timeout=HANG).wait
    a, b = (net(lambda name=name: (meet(), log.append(name))) for name in "ab")
    ran(Step(a, b, concurrent_substeps=True, num_concurrent_instances=3, num_iter=2))
    assert sorted(log[:6]) == sorted(log[6:]) == list("aaabbb")


def test_instances_alone_keep_the_substeps_in_order():
    log, meet = [], threading.Barrier(2, timeout=HANG).wait
    ran(Step(*(net(lambda k=k: (meet(), log.append(k))) for k in "ab"), num_concurrent_instances=2))
    assert "".join(log) == "aabb"


def test_each_entry_and_instance_gets_a_fresh_workspace():
    log, meet = [], threading.Barrier(3, timeout=HANG).wait
    own = Step(net(meet, "", "mine"), net(meet), net(log.append, "mine"), create_workspace=True)
    assert ran(Step(own, num_concurrent_instances=3)) == {}
    assert sorted(log) == [0, 1, 2]
    first = Step(
        noting(log, "a"),
        net(lambda: True, "", "done"),
        should_stop_blob="done",
        create_workspace=True,
    )
    assert ran(Step(first, num_iter=2)) == {}


def with_ids(log):
    return Step(net(log.append, "GLOBAL_WORKSPACE_ID"), create_workspace=True)


def test_workspace_ids():
    log, ws = [], Workspace({"NODE_ID": np.array([3])})
    for _ in range(2):
        Plan(Step(with_ids(log), num_iter=2)).run(ws)
    assert_same(log, [np.int32(3 * 65536 + n) for n in (0, 1, 0, 1)])
    assert list(ws) == ["NODE_ID"]
    with pytest.raises(PlanError, match="GLOBAL_WORKSPACE_ID"):
        ran(with_ids(log))
    with pytest.raises(PlanError, match="NODE_ID must be from"):
        ran(with_ids(log), NODE_ID=2**15)


def test_plans_that_run_at_once_share_no_id():
    log, meet, ws = [], threading.Barrier(2, timeout=HANG).wait, Workspace({"NODE_ID": 0})
    plan = Plan(net(meet), Step(with_ids(log), num_iter=50))
    for run in [plan.start(ws), plan.start(ws)]:
        run.result(HANG)
    assert sorted(log) == list(range(100))


def test_the_ids_run_out():
    log = []
    with pytest.raises(PlanError, match="all of its 65536"):
        ran(Step(with_ids(log), num_iter=70_000), NODE_ID=1)
    assert (len(log), log[-1]) == (65536, 2 * 65536 - 1)


def test_should_continue_ends_a_step_well():
    log, asked = [], []
    plan = Plan(Step(noting(log, "a"), num_iter=9), Step(noting(log, "b")))
    plan.run(Workspace(), should_continue=lambda index: asked.append(index) or index < 2)
    assert ("".join(log), asked) == ("aab", [0, 1, 2, 0])


def test_a_reporter_waits_one_interval_and_runs_once_more_at_the_end():
    log = []
    ran(Step(Step(noting(log, "report"), run_every_ms=1e9), Step(noting(log, "work"), num_iter=2)))
    assert log == ["work", "work", "report"]


def test_a_reporter_runs_beside_its_siblings_and_never_overlaps_itself():
    enough, inside, log = threading.Event(), threading.Lock(), []

    def report():
        assert inside.acquire(blocking=False)
        log.append("report")
        if len(log) == 5:
            enough.set()
        inside.release()

    ran(Step(net(lambda: log.append(enough.wait(HANG))), Step(net(report), run_every_ms=0.01)))
    assert log.index(True) >= 5 and log[-1] == "report"


def test_replacing_a_step_during_a_run():
    log = []

    def swap():
        log.append("old")
        plan.replace("inner", Step(noting(log, "new")))

    plan = Plan(Step(Step(net(swap), noting(log, "old's end"), name="inner"), num_iter=3))
    plan.run(Workspace())
    assert log == ["old", "old's end", "new", "new"]
    assert plan.steps[0].children[0].name == "inner"


def test_a_step_is_compiled_once():
    ops = net(trace(np.negative, np.ones(1)), "x", "x")
    plan = Plan(Step(ops, num_iter=3))
    plan.run(ws := Workspace({"x": np.ones(1)}))
    before = plan._root.current, ops.ops[0].function
    plan.run(ws)
    assert (plan._root.current, ops.ops[0].function) == before and ws["x"] == 1


def test_a_wrong_replacement_changes_nothing():
    plan = Plan(Net("a"), Step(name="one"), Step(name="two"), Step(name="two"))
    before = repr(plan)
    for name, step, words in [
        ("none", Step(), "no step"),
        ("two", Step(), "several"),
        ("one", Step(Net("a")), "two different nets"),
        ("one", Step(run_every_ms=1), "reporter"),
    ]:
        with pytest.raises(PlanError, match=words):
            plan.replace(name, step)
    assert repr(plan) == before


@pytest.mark.parametrize(
    "options",
    [
        {"should_stop_blob": "x", "num_iter": 1},
        {"only_once": True},
        {"should_stop_blob": "unprovided"},
        *({"num_iter": n} for n in (-1, 1.5, True, 2**63)),
        *({"num_concurrent_instances": n} for n in (0, 10**6, "2")),
        *({"run_every_ms": t} for t in (0, -1, np.nan, np.inf, "1")),
    ],
    ids=str,
)
def test_refused_before_anything_runs(options):
    log = []
    with pytest.raises(PlanError, match="step 'bad'"):
        ran(noting(log, "a"), Step(Net("n"), name="bad", **options), x=True)
    assert log == []


@pytest.mark.parametrize(
    "make",
    [
        lambda: Step(name="bad", should_stop_blob="x"),
        lambda: Step(Step(run_every_ms=1), name="bad", should_stop_blob="x"),
        lambda: Plan(Net("twin"), Step(Net("twin"), name="bad")),
    ],
)
def test_refused_for_its_children(make):
    with pytest.raises(PlanError, match="step 'bad'"):
        make()


def test_wrong_ops():
    graph = trace(np.negative, np.ones(1))
    for arguments, error in [
        ((3,), TypeError),
        ((print, "xy"), TypeError),
        ((print, [], ["x", "x"]), PlanError),
        ((graph, [], ["y"]), PlanError),
        ((graph, ["x"], ["y", "z"]), PlanError),
    ]:
        with pytest.raises(error):
            Net("n").add(*arguments)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda ws: ws.bind(["a", "b"], [1]), "2 names"),
        (lambda ws: ws.bind(["a", 2], [1, 2]), "must be a string"),
        (lambda ws: ws.read("ab"), r"write \['ab'\]"),
        (lambda ws: Net("n").add(np.subtract, {"a", "b"}, ["c"]), "inputs must be a list"),
        (lambda ws: Net("n").add(print, ["a"], None), "outputs must be a list"),
        (lambda ws: Net("n").add(print, name=3), "name must be a string"),
        (lambda ws: Step(concurrent_substeps="False"), "True or False"),
        (lambda ws: Step(run_every_ms=True), "positive number"),
        (lambda ws: Plan().run(ws, exception_timeout=None), "must be seconds"),
    ],
)
def test_a_mistake_is_named_and_changes_no_blob(mistake, complaint):
    ws = Workspace({"a": 0, "b": 0})
    with pytest.raises((TypeError, ValueError), match=complaint):
        mistake(ws)
    assert ws == {"a": 0, "b": 0}


def test_ops_see_the_callers_errstate():
    divide = net(lambda: np.ones(1) / 0)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        ran(Step(Net("none"), divide, concurrent_substeps=True))


def test_printing_drawing_and_pickling():
    train = Net("<train>", "dag").add(np.add, ["w", "x"], ["w"]).add(np.any, ["w"], ["done"])
    plan = Plan(Step(train, Step(Net("log"), run_every_ms=5), name="fit", should_stop_blob="done"))
    assert repr(pickle.loads(pickle.dumps(plan))).split("\n") == [
        "plan",
        "  step fit (should_stop_blob='done')",
        "    net <train> (dag)",
        "      w = add(w, x)",
        "      done = any(w)",
        "    step (run_every_ms=5)",
        "      net log",
    ]
    assert "net <train>" in [e.text for e in ElementTree.fromstring(plan._repr_svg_()).iter()]
    assert (plan.to_dot().count(" -> "), train.to_dot().count(" -> ")) == (6, 1)


def test_progress_bars(capsys, monkeypatch):
    plan = Plan(Step(Step(Net("n"), name="inner", num_iter=4), name="outer", num_iter=3))
    plan.run(Workspace(), progress=True)
    shown = capsys.readouterr().err
    assert "outer: 100%" in shown and "12/12" in shown
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="progress"):
        plan.run(Workspace(), progress=True)
