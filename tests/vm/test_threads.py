"""The thread pool: its size, its sleep, forks, and kernels that fail on its threads."""

import os
import subprocess
import sys

import numpy as np
import pytest

import jitinterp
from graph_helpers import graph_of, programs
from jitinterp import Code
from jitinterp.kernels.ir import parse
from jitinterp.linker import linear_algebra
from jitinterp.linker.dispatcher import Outcome
from jitinterp.vm import cgroups, threads

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and CPU affinity")

PRELUDE = """
import os, time, numpy as np, jitinterp
from jitinterp.vm.opcodes import Pool
from jitinterp.vm.threads import POOL
x = np.arange(2_000_000.0)
g = jitinterp.jit(lambda x: x * x + 1, strict=True)
def works():
    return np.array_equal(g(x), x * x + 1)
"""
SIZES = PRELUDE + "assert works(); print(jitinterp.get_num_threads(), POOL[Pool.STARTED])"


def output_of(script, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"} | variables
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@on_linux
def test_the_pool_respects_cpu_affinity():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert output_of(pin + SIZES, OMP_NUM_THREADS="8") == ["1", "0"]


@on_linux
@pytest.mark.parametrize(("value", "limit"), [("1", 1), ("1,4", 1), ("2", 2), ("junk", 64)])
def test_the_pool_respects_omp_num_threads(value, limit):
    size, workers = map(int, output_of(SIZES, OMP_NUM_THREADS=value))
    assert size == min(limit, len(os.sched_getaffinity(0)), *cgroups.cpu_quotas())
    assert min(1, size - 1) <= workers < size


V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw,nsdelegate"
PERIOD = {"cpu.cfs_period_us": "100000"}


@on_linux
@pytest.mark.parametrize(
    ("group", "root", "kind", "files", "expected"),
    [
        ("0::/", "/", V2, {"cpu.max": "150000 100000"}, 2),
        ("0::/", "/", V2, {"cpu.max": "1000 100000"}, 1),
        ("0::/", "/", V2, {"cpu.max": "max 100000"}, 48),
        ("0::/", "/", V2, {"cpu.max": "9900000 100000"}, 48),
        ("0::/", "/", V2, {"cpu.max": "5 0"}, 48),
        ("0::/", "/", V2, {}, 48),
        ("0::/pod/a:b", "/", V2, {"pod/cpu.max": "30 10", "pod/a:b/cpu.max": "max 10"}, 3),
        ("0::/pod/a:b", "/", V2, {"pod/cpu.max": "90 10", "pod/a:b/cpu.max": "40 10"}, 4),
        ("0::/mine", "/other", V2, {"cpu.max": "10 10"}, 48),
        ("2:cpu,cpuacct:/box/1", "/box/1", V1, {"cpu.cfs_quota_us": "500000"} | PERIOD, 5),
        ("2:cpu,cpuacct:/", "/", V1, {"cpu.cfs_quota_us": "-1"} | PERIOD, 48),
        ("2:cpuset:/", "/", V1, {"cpu.cfs_quota_us": "100000"} | PERIOD, 48),
    ],
)
def test_the_pool_respects_a_cpu_quota(tmp_path, monkeypatch, group, root, kind, files, expected):
    (tmp_path / "cgroup").write_text(f"5:memory:/elsewhere\n{group}\n")
    mount = f"31 22 0:27 {root} {tmp_path}/the\\040groups rw,relatime shared:9 - {kind}"
    (tmp_path / "mountinfo").write_text(f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}\n")
    for name, text in files.items():
        (path := tmp_path / "the groups" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(48))
    monkeypatch.setattr(threads, "cpu_quotas", lambda: cgroups.cpu_quotas(tmp_path))
    assert threads._default() == expected


def test_the_pool_respects_threadpoolctl():
    pytest.importorskip("threadpoolctl", "3.2")
    script = """
from threadpoolctl import threadpool_info, threadpool_limits
jitinterp.set_num_threads(3)
with threadpool_limits(1):
    print(works(), POOL[Pool.STARTED])
with threadpool_limits(2, user_api="jitinterp"):
    print(works(), POOL[Pool.STARTED])
with threadpool_limits(1, user_api="blas"):
    print(works(), POOL[Pool.STARTED])
print(*[pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "jitinterp"])
"""
    assert output_of(PRELUDE + script) == ["True", "0", "True", "1", "True", "2", "3"]


@on_linux
def test_idle_workers_sleep_and_wake():
    script = """
def state(thread):
    return open(f"/proc/self/task/{thread}/stat").read().rpartition(")")[2].split()[0]
jitinterp.set_num_threads(1)
assert works()
others = set(os.listdir("/proc/self/task"))
jitinterp.set_num_threads(3)
for _ in range(2):
    assert works()
    workers = set(os.listdir("/proc/self/task")) - others
    while any(state(thread) != "S" for thread in workers):
        time.sleep(0.01)
    print(len(workers))
"""
    assert output_of(PRELUDE + script) == ["2", "2"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_starts_workers_of_its_own():
    script = """
jitinterp.set_num_threads(3)
assert works()
if (child := os.fork()) == 0:
    print(POOL[Pool.STARTED], works(), POOL[Pool.STARTED], flush=True)
    os._exit(0)
print(os.waitpid(child, 0)[1], works())
"""
    assert output_of(PRELUDE + script) == ["0", "True", "2", "0", "True"]


FAILS_ON_A_NEGATIVE = """
def kernel(part: int, begin: int, end: int, a: Pointer[float]) -> int:
    for i in range(begin, end):
        if a[2 * i] < 0:
            return 1
    return 0
"""


@pytest.mark.parametrize(("rows", "threads"), [(10, 1), (200_000, 1), (200_000, 3)])
def test_a_kernel_that_fails_in_any_part_drops_the_run(monkeypatch, rows, threads):
    monkeypatch.setattr(
        linear_algebra, "product_kernel", lambda *_, **__: parse(FAILS_ON_A_NEGATIVE)[0]
    )
    a, b = np.ones((rows, 2)), np.ones((2, 2))
    code = Code(graph_of(lambda builder, a, b: builder.op("matmul", a, b), a, b))
    code(a, b)
    assert ("parts" in programs(code)[0].listing()) == (rows > 10)
    call, before = code._stages[0]._dispatcher.call, jitinterp.get_num_threads()
    jitinterp.set_num_threads(threads)
    try:
        for row in range(0, rows, rows // 10):
            a[row, 0] = -1
            assert call(a, b) is Outcome.DROPPED
            a[row, 0] = 1
            assert call(a, b) is not Outcome.DROPPED
    finally:
        jitinterp.set_num_threads(before)
