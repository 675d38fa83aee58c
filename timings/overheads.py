"""What jitinterp costs apart from a steady call's time: interpretation, memory and start-up."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import jitinterp
import jitinterp_ir
import workloads
from answers import check
from timer import Call, interleave

FIRST_ANSWER = """
import jitinterp, workloads
function, make_arguments = workloads.SMALL["lstm_cell"]
arguments = make_arguments()
answer = jitinterp.jit(function, strict=True)(*arguments)
print("answered", flush=True)
import answers
answers.check(answer, function(*arguments), same_types=True)
"""


def reference_loop(rounds: int) -> tuple[float, float]:
    """The reference loop's time over the plain function's on lstm_cell: unfused, then fused."""
    function, make_arguments = workloads.SMALL["lstm_cell"]
    arguments = make_arguments()
    calls = {"plain": Call(function, arguments)}
    for name, fuse in (("unfused", False), ("fused", True)):
        code = jitinterp.Code(jitinterp.trace(function, *arguments), fuse=fuse, native=False)
        calls[name] = Call(code, arguments)
        check(calls[name](), function(*arguments), same_types=True)
    seconds = interleave(calls, rounds=rounds, sample=0.04)
    return seconds["unfused"] / seconds["plain"], seconds["fused"] / seconds["plain"]


def peak_over_result(call: Call) -> float:
    tracemalloc.start()
    try:
        result = call()
        return tracemalloc.get_traced_memory()[1] / int(result.nbytes)
    finally:
        tracemalloc.stop()


def peak_memory() -> tuple[float, float]:
    """polynomial's peak allocation over its result's size: the call after tracing, then steady."""
    function, make_arguments = workloads.LARGE["polynomial"]
    call = Call(jitinterp.jit(function, strict=True), make_arguments())
    check(call(), function(*call.arguments), same_types=True)
    first = peak_over_result(call)
    for _ in range(5):
        call()
    return first, peak_over_result(call)


def compile_as_installed() -> None:
    """Write the .pyc files, as pip does. Without them each new process parses the package."""
    for package in (jitinterp, jitinterp_ir):
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)


def seconds_to_first_answer(cache: str) -> float:
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", FIRST_ANSWER],
        cwd=Path(__file__).parent,
        env={**os.environ, "JITINTERP_CACHE_DIR": cache},
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout is not None
        # Stop the clock at the answer, to leave out the check and the interpreter's shutdown.
        process.stdout.readline()
        seconds = time.perf_counter() - start
        process.stdout.read()
    if process.returncode:
        raise SystemExit(f"the new process failed with status {process.returncode}")
    return seconds


def start_up() -> tuple[float, float]:
    """Seconds from a new process to its first lstm_cell answer: cache empty, then full."""
    compile_as_installed()
    with tempfile.TemporaryDirectory() as cache:
        return seconds_to_first_answer(cache), seconds_to_first_answer(cache)
