"""The long checks: leaks, and an array of more than 2^31 elements. Linux only.

usage: python timings/endurance.py [leaks] [errors] [shapes] [huge]
"""

import gc
import mmap
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import workloads
from answers import check
from jitinterp import TraceError, grad, jit, python_op, while_loop
from tables import print_table

CALLS, TRACED_CALLS, SHAPES = 10_000_000, 20_000, 10_000
Row = tuple[str, str]
Function = Callable[..., Any]


def snapshot(watched: list[Any]) -> tuple[list[int], int]:
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return [sys.getrefcount(item) for item in watched], pages * mmap.PAGESIZE // 1024


def growth(warm_up: Callable[[], None], run: Callable[[], None], watched: list[Any]) -> str:
    warm_up()
    counts, resident = snapshot(watched)
    run()
    later_counts, later_resident = snapshot(watched)
    change = sum(abs(b - a) for a, b in zip(counts, later_counts, strict=True))
    return f"{change} references, {later_resident - resident:+,} KiB"


def repeated(name: str, g: Function, args: tuple[Any, ...], calls: int, error: Any = ()) -> Row:
    def run(count: int) -> None:
        raised = 0
        for _ in range(count):
            try:
                g(*args)
            except error:
                raised += 1
        assert raised == (count if error else 0)

    watched = [g, *args, np.dtype(float), np.dtype(int), np.dtype(np.uint8), np.float64]
    return f"{name}, {calls:,} calls", growth(lambda: run(5000), lambda: run(calls), watched)


def leaks() -> Iterator[Row]:
    def branches(x: Any, i: int) -> Any:
        x[i] += 1
        return (x[1:], x.sum()) if x[0] >= 0 else -x

    def loops(x: Any) -> Any:
        return while_loop(lambda v: v[0] < 3, lambda v: v + 1, x)

    def stores(x: Any) -> None:
        last[0] = x

    def calls_out(x: Any) -> Any:
        return id(y := x * 2 + 1) and y * y - 1

    x, last = np.ones(8), [None]
    paths = jit(branches, strict=True)
    paths(x.copy(), 1)
    yield repeated("lorenz", jit(workloads.lorenz, strict=True), (0.5, np.ones(3)), CALLS)
    yield repeated("A gradient", grad(workloads.rosenbrock), (x,), CALLS)
    yield repeated("A write, a view and a scalar", paths, (x.copy(), 1), CALLS)
    yield repeated("A dropped run, undone, then another path", paths, (-x, 1), CALLS)
    yield repeated("A `while_loop`", jit(loops, strict=True), (x,), CALLS)
    yield repeated("A write to an object", jit(stores), (x,), CALLS)
    yield repeated("An unknown call", jit(calls_out), (x,), CALLS)


def errors() -> Iterator[Row]:
    @python_op
    def positive(x: Any) -> Any:
        if x[0] < 0:
            raise ValueError("negative")
        return x + x

    x, gather = np.ones(8), jit(lambda x, at: x[at] + 1)
    solve, calls_out = jit(lambda a, b: np.linalg.solve(a, b)), jit(lambda x: positive(x) + 1)
    gather(x, np.array([1])), solve(np.eye(8), x), calls_out(x)
    yield repeated("A PythonOp", calls_out, (x,), CALLS)
    failures = {
        "A bad index": (gather, (x, np.array([9])), IndexError),
        "A singular matrix": (solve, (np.zeros((8, 8)), x), np.linalg.LinAlgError),
        "A PythonOp that raises": (calls_out, (-x,), ValueError),
        "Shapes that do not fit": (jit(workloads.add), (x, x[:3]), ValueError),
    }
    for name, (g, args, error) in failures.items():
        yield repeated(name, g, args, CALLS // len(failures), error)
    refusing = jit(lambda x: print(x + 1), strict=True)
    yield repeated("A TraceError, traced each time", refusing, (x,), TRACED_CALLS, TraceError)


def shapes() -> Iterator[Row]:
    data = np.random.default_rng(0).uniform(size=3 * SHAPES)
    lengths = [(n,) for n in range(3, 3 + SHAPES)]
    grids = [(m, n) for m in range(2, 102) for n in range(2, 102)]
    for f, all_shapes in ((workloads.rosenbrock, lengths), (workloads.softmax, grids)):
        g = jit(f, strict=True)

        def run(some: list[Any], f: Function = f, g: Function = g) -> None:
            for shape in some:
                x = data[: np.prod(shape)].reshape(shape)
                check(g(x), f(x), same_types=True)

        sample, watched = (
            all_shapes[:100] + all_shapes[::99] + all_shapes[::100],
            [data, data.dtype],
        )
        result = growth(lambda s=sample: run(s), lambda s=all_shapes: run(s), watched)
        yield f"{f.__name__} on {len(all_shapes):,} shapes, {g.stats.traces} traces", result


def huge() -> Iterator[Row]:
    def write(x: Any) -> None:
        x[5:] += 1

    size = 2**31 + 1001
    x = np.ones(size, np.int8)
    x[-3] = 7
    y = jit(lambda x: x * x + x, strict=True)(x)
    assert y[-3] == 56 and y[-1] == 2 and np.count_nonzero(y == 2) == size - 1
    del y
    assert jit(lambda x: x.sum(), strict=True)(x) == size + 6
    assert jit(lambda x: x.argmax(), strict=True)(x) == size - 3
    assert jit(lambda x: (x + x).argmax(), strict=True)(x) == size - 3
    jit(write, strict=True)(x)
    assert x[4] == 1 and x[-3] == 8 and np.count_nonzero(x == 2) == size - 6
    yield f"{size:,} int8: pointwise, sum, argmax, slice write", "right"


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (leaks, errors, shapes, huge)}
    rows = []
    for name in sys.argv[1:] or measures:
        for row in measures[name]():
            print(*row, sep=": ", file=sys.stderr)
            rows.append(row)
    print_table("Endurance", [("Check", "Result"), *rows])
