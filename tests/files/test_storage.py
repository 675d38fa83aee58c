"""`save` and `load` of plans and workspaces."""

import collections
import random
import subprocess
import sys
import threading

import numpy as np
import pytest

from file_helpers import fingerprint, mutate_file, seal, split
from jitinterp import FormatError, jit, load, python_op, save, trace
from jitinterp.plan import Net, Plan, Step, Workspace
from storage_samples import (
    PLAN_SAMPLE,
    WORKSPACE_SAMPLE,
    sample_blobs,
    sample_plan,
    sample_workspace,
)

NEGATE = trace(lambda x: -x, np.ones(2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.jit"


def round_trip(content, path):
    save(content, path)
    return load(path)


def exactly(value):
    if isinstance(value, dict | Workspace):
        return [(key, exactly(item)) for key, item in value.items()], isinstance(value, dict)
    if isinstance(value, tuple | list):
        return type(value), [exactly(item) for item in value]
    if isinstance(value, np.ndarray):
        strides = value.strides if value.size else None
        return value.dtype, value.shape, strides, value.flags.writeable, value.tobytes()
    return type(value), repr(value)


def test_the_samples_always_load():
    """Never write these files again."""
    plan, workspace = load(PLAN_SAMPLE), load(WORKSPACE_SAMPLE)
    assert repr(plan) == repr(sample_plan())
    assert exactly(workspace) == exactly(sample_workspace())
    plan.run(workspace)
    assert workspace["x"].tolist() == [1, 128]
    assert (workspace["n"], workspace["total"], "local" in workspace) == (7, 66, False)
    assert not split(PLAN_SAMPLE.read_bytes())[0].graphs.source_files


def test_a_plan_keeps_its_fields_and_its_sharing(path):
    plan = sample_plan()
    loaded = round_trip(plan, path)
    assert repr(loaded) == repr(plan)
    net = loaded.steps[0].children[0]
    assert net is loaded.steps[2].children[0]
    assert loaded.steps[3].children[0] is loaded.steps[3].children[1]
    for op, original in zip(net.ops, plan.steps[0].children[0].ops, strict=True):
        assert fingerprint(op.source) == fingerprint(original.source)


def test_the_schema_has_every_field_of_a_step():
    step = split(PLAN_SAMPLE.read_bytes())[0].plan.steps[0]
    assert set(step.DESCRIPTOR.fields_by_name) == set(vars(Step()))


def test_a_plan_is_saved_as_it_is_after_replacement(path):
    net = Net("twice").add(NEGATE, ["x"], ["y"]).add(NEGATE, ["y"], ["z"])
    plan = Plan(Step(name="old"), Net("empty"))
    plan.replace("old", Step(net, Step(run_every_ms=0.25), num_iter=np.int8(3)))
    assert repr(round_trip(plan, path)) == repr(plan).replace("np.int8(3)", "3")


def test_empty_ones(path):
    assert round_trip(Plan(name=""), path).steps == ()
    assert not round_trip(Workspace(), path)


@python_op
def opaque(x):
    return x + 1


@pytest.mark.parametrize(
    ("op", "cancel"), [(np.negative, None), (jit(lambda x: -x), None), (NEGATE, print)]
)
def test_code_in_a_plan_is_refused(op, cancel, path):
    net = Net("train").add(op, ["x"], ["x"], name="flip", cancel=cancel)
    with pytest.raises(FormatError, match=r"net 'train', op 'flip': .*trace\(\)"):
        save(Plan(Step(net)), path)
    assert not list(path.parent.iterdir())


def test_a_graph_that_no_file_holds_is_refused_by_its_op(path):
    net = Net("train").add(trace(lambda x: opaque(x), np.ones(2)), ["x"], ["x"], name="flip")
    with pytest.raises(FormatError, match=r"net 'train', op 'flip': .*holds no code"):
        save(Plan(net), path)
    with pytest.raises(TypeError, match="put it in a Plan"):
        save(net, path)


def test_steps_nest_to_the_limit(path):
    step = Net("leaf")
    for _ in range(32):
        step = Step(step)
    assert repr(round_trip(Plan(step), path)) == repr(Plan(step))
    with pytest.raises(FormatError, match="32 levels of steps"):
        save(Plan(Step(step)), path)


def chain(plan, length, width):
    for _ in range(length):
        plan.steps.add(children=[{"step": len(plan.steps) - 1}] * width)


def many_instances(plan):
    plan.steps.add(children=[{"net": 0}] * 17, num_concurrent_instances=4096)


FORGERIES = {
    "counting each use": lambda m: chain(m.plan, 25, 2),
    "limit of 65,536 steps": lambda m: many_instances(m.plan),
    "levels of steps": lambda m: chain(m.plan, 5000, 1),
    "step 0, which is missing": lambda m: m.plan.steps[0].children.add(step=0),
    "net 9, which is missing": lambda m: m.plan.children.add(net=9),
    "neither a net nor a step": lambda m: m.plan.children.add(),
    "graph 0 twice": lambda m: m.plan.nets[0].ops.add(graph=0),
    "no name": lambda m: m.plan.nets.add(),
    "two different nets": lambda m: setattr(m.plan.nets[1], "name", "update"),
    "only_once needs": lambda m: setattr(m.plan.steps[0], "only_once", True),
    "run_every_ms": lambda m: setattr(m.plan.steps[0], "run_every_ms", np.nan),
    "takes 1 inputs": lambda m: m.plan.nets[0].ops[0].inputs.append("y"),
}


@pytest.mark.parametrize("cause", FORGERIES)
def test_a_forged_plan_is_refused(cause, path):
    message, elements = split(PLAN_SAMPLE.read_bytes())
    FORGERIES[cause](message)
    path.write_bytes(seal(message, elements))
    with pytest.raises(FormatError, match=cause):
        load(path)


@pytest.mark.parametrize("sample", [PLAN_SAMPLE, WORKSPACE_SAMPLE])
def test_a_mutant_is_refused_or_can_be_saved_again(sample, path):
    rng, data, loaded = random.Random(0), sample.read_bytes(), 0
    for _ in range(250):
        path.write_bytes(mutate_file(data, rng))
        try:
            content = load(path)
        except FormatError:
            continue
        loaded += 1
        assert repr(round_trip(content, path)) == repr(content)
    assert 10 < loaded < 240


def test_a_workspace_keeps_exact_types(path):
    loaded = round_trip(sample_workspace(), path)
    assert type(loaded) is Workspace
    assert exactly(dict(loaded)) == exactly(sample_blobs())


def test_arrays_come_back_writeable_and_one_array_stays_one(path):
    grid = np.arange(12.0).reshape(3, 4)
    blobs = {
        "a": grid.T,
        "strided": (+grid).T[::2, ::-1],
        "wide": np.broadcast_to(+grid[0], (2, 4)),
    }
    loaded = round_trip(Workspace(blobs | {"b": [blobs["a"]]}), path)
    assert loaded["a"] is loaded["b"][0]
    assert loaded["strided"].flags.f_contiguous and loaded["wide"].flags.c_contiguous
    for name, array in blobs.items():
        assert np.array_equal(loaded[name], array) and loaded[name].flags.writeable
    assert not blobs["wide"].flags.writeable


def test_a_child_is_saved_with_all_that_it_sees(path):
    child = Workspace({"a": 1, "b": 2}).child({"c": "b"})
    child.set_local("b", 3)
    assert dict(round_trip(child, path)) == {"a": 1, "b": 3, "c": 2}


def nested(depth):
    return {"key": nested(depth - 1)} if depth else 1j


CYCLE = []
CYCLE.append(CYCLE)
REFUSED = [
    *(print, {1}, b"bytes", {1: 2}, {"\ud800": 1}, [(object(),)], CYCLE, nested(33)),
    *(collections.OrderedDict(), collections.namedtuple("Pair", "a b")(1, 2), np.ma.ones(2)),
    *(np.array([None]), np.array(["text"]), np.ones(2, ">f8"), np.ones((1,) * 33)),
    *(np.str_("text"), np.datetime64(0, "s")),
]


@pytest.mark.parametrize("place", range(len(REFUSED)))
def test_any_other_blob_is_refused_by_name(place, path):
    save(Workspace({"kept": nested(32)}), path)
    with pytest.raises(FormatError, match="blob 'odd'"):
        save(Workspace({"fine": 1, "odd": REFUSED[place]}), path)
    assert dict(load(path)) == {"kept": nested(32)}
    assert list(path.parent.iterdir()) == [path]


def test_a_list_that_is_shared_without_end_is_refused(path, monkeypatch):
    monkeypatch.setattr("jitinterp.files.limits.BLOB_VALUES", 1000)
    value = []
    for _ in range(30):
        value = [value] * 9
    with pytest.raises(FormatError, match=r"blob 'bomb'.* values"):
        save(Workspace({"bomb": value}), path)


def test_a_checkpoint_of_a_running_plan_is_whole(path):
    started = threading.Event()

    def advance(a, b, noise):
        started.set()
        noise += 1
        return a + 1, b - 1

    workspace = Workspace({"a": 0, "b": 0, "noise": np.zeros(50_000), "done": False})
    net = Net("advance").add(advance, ["a", "b", "noise"], ["a", "b"])
    run = Plan(Step(net, should_stop_blob="done")).start(workspace)
    try:
        assert started.wait(30)
        for _ in range(10):
            loaded = round_trip(workspace, path)
            assert loaded["a"] == -loaded["b"]
    finally:
        workspace["done"] = True
        run.result(30)


@pytest.mark.parametrize("passes", [0, 1, 4])
def test_a_resumed_run_ends_as_an_unbroken_one(passes, path):
    plan = Plan(Step(load(PLAN_SAMPLE).steps[0].children[0], should_stop_blob="done"))
    unbroken, broken = sample_workspace(), sample_workspace()
    plan.run(unbroken)

    def crash(index):
        if index == passes:
            save(broken, path)
            raise InterruptedError
        return True

    with pytest.raises(InterruptedError):
        plan.run(broken, should_continue=crash)
    resumed = load(path)
    assert resumed["n"] == passes
    round_trip(plan, path).run(resumed)
    assert exactly(resumed) == exactly(unbroken)


def test_plans_are_an_attribute_of_the_package():
    subprocess.run([sys.executable, "-c", "import jitinterp; jitinterp.plan.Plan()"], check=True)


@pytest.mark.parametrize(("content", "hint"), [({}, "in a Workspace"), ("a.jit", "comes second")])
def test_a_wrong_thing_to_save_gets_a_hint(content, hint, tmp_path):
    with pytest.raises(TypeError, match=hint):
        save(content, tmp_path / "a.jit")
