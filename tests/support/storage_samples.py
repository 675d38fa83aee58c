"""What the sample files of a plan and a workspace hold."""

from pathlib import Path

import numpy as np

from jitinterp import parse, trace
from jitinterp.plan import Net, Plan, Step, Workspace

PLAN_SAMPLE = Path(__file__).parents[1] / "samples" / "plan1.jit"
WORKSPACE_SAMPLE = PLAN_SAMPLE.with_name("workspace1.jit")


def sample_plan():
    """It uses every field of a step, and shares a net and a step."""
    x, n = np.ones(2), np.zeros((), np.int64)

    def graph(function, *arguments):
        lines = str(trace(function, *arguments)).split("\n")
        return parse("\n".join(line.partition(" @ ")[0].partition(" //")[0] for line in lines))

    update = Net("update", "dag")
    update.add(graph(lambda x: x * np.array([0.5, 2]), x), ["x"], ["x"], name="scale")
    update.add(graph(lambda n: (n + 1, n >= 5), n), ["n"], ["n", "done"], name="count")
    total = Net("total").add(graph(lambda x: x.sum(), x), ["x"], ["total"], name="sum")
    scratch = Net("scratch").add(graph(lambda x: -x, x), ["x"], ["local"], name="negate")
    private = Step(scratch, name="private", create_workspace=True)
    report = Step(total, name="report", run_every_ms=500)
    return Plan(
        Step(update, num_iter=2),
        Step(update, num_iter=0),
        Step(update, report, name="loop", should_stop_blob="done"),
        Step(private, private, concurrent_substeps=True, num_concurrent_instances=2),
        Step(update, update, should_stop_blob="done", only_once=True),
        name="sample",
    )


def sample_blobs():
    return {
        "x": np.array([128.0, 1.0]),
        "n": np.int64(0),
        "fortran": np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)),
        "permuted": np.arange(24, dtype=np.int16).reshape(2, 3, 4).transpose(1, 2, 0),
        "arrays": [np.array(True), np.zeros((0, 3), np.uint8), np.array([1j, np.nan])],
        "scalars": (np.True_, np.float16(1.5), np.float64(-0.0), np.complex64(1j), np.uint64(7)),
        "numbers": (True, False, 0, -128, 128, -(2**70), 0.0, -0.0, np.inf, complex(-0.0, -0.0)),
        "nested": {"z": [(), [], {}], "": (None, "", "é\0\ud800")},
    }


def sample_workspace():
    return Workspace(sample_blobs())
