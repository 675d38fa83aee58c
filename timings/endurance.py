"""The long checks: leaks, an array of more than 2^31 elements, and guard pages. Linux only.

usage: python timings/endurance.py [leaks] [errors] [shapes] [huge] [guard_pages]
"""

import ctypes
import gc
import mmap
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fields
import workloads
from answers import check
from jitinterp import grad, jit, python_op, while_loop
from tables import print_table

CALLS, SLOW_CALLS, SHAPES = 10_000_000, 10_000, 10_000
Row = tuple[str, str]
Function = Callable[..., Any]
Case = tuple[Function, tuple[Any, ...]]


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

    def falls_back(x: Any) -> None:
        last[0] = x

    x, last = np.ones(8), [None]
    paths = jit(branches, strict=True)
    paths(x.copy(), 1)
    yield repeated("lorenz", jit(workloads.lorenz, strict=True), (0.5, np.ones(3)), CALLS)
    yield repeated("A gradient", grad(workloads.rosenbrock), (x,), CALLS)
    yield repeated("A write, a view and a scalar", paths, (x.copy(), 1), CALLS)
    yield repeated("A dropped run, undone, then another path", paths, (-x, 1), CALLS)
    yield repeated("A `while_loop`", jit(loops, strict=True), (x,), CALLS)
    with warnings.catch_warnings(action="ignore"):
        yield repeated("A fallback", jit(falls_back), (x,), CALLS)


def errors() -> Iterator[Row]:
    """A call that raises is traced again before the plain function runs, so there are fewer."""

    @python_op
    def positive(x: Any) -> Any:
        if x[0] < 0:
            raise ValueError("negative")
        return x + x

    x, gather = np.ones(8), jit(lambda x, at: x[at] + 1)
    solve, calls_out = jit(lambda a, b: np.linalg.solve(a, b)), jit(lambda x: positive(x) + 1)
    gather(x, np.array([1])), solve(np.eye(8), x), calls_out(x)
    yield repeated("A PythonOp", calls_out, (x,), CALLS // 10)
    yield repeated("A bad index", gather, (x, np.array([9])), SLOW_CALLS, IndexError)
    singular = (np.zeros((8, 8)), x)
    yield repeated("A singular matrix", solve, singular, SLOW_CALLS, np.linalg.LinAlgError)
    yield repeated("A PythonOp that raises", calls_out, (-x,), SLOW_CALLS, ValueError)
    yield repeated(
        "Shapes that do not fit", jit(workloads.add), (x, x[:3]), CALLS // 10, ValueError
    )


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


def guarded(x: Any, *, at_end: bool) -> Any:
    """A copy whose first or last byte touches an inaccessible page."""
    if not isinstance(x, np.ndarray):
        return x
    page = mmap.PAGESIZE
    room = -(-x.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        start = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(page), 0) == 0
    copy = np.ndarray(x.shape, x.dtype, memory, page + (room - x.nbytes) * at_end)
    copy[...] = x
    return copy


def odd_cases() -> Iterator[Case]:
    def shift(x: Any) -> Any:
        x[1:] += x[:-1]
        x[::-2] *= 2
        return x

    def reductions(a: Any) -> Any:
        return a.sum(axis=0), a.max(axis=1), (a * a).sum(), a.argmax(axis=1)

    def rolls(a: Any) -> Any:
        return np.roll(a, 1, 0) + np.roll(a, -1, 1) + a[::-1, ::-1]

    def gathers(x: Any, at: Any) -> Any:
        return x[at] + 1

    def product(a: Any, b: Any) -> Any:
        return a @ b

    def solve(a: Any, b: Any) -> Any:
        return np.linalg.solve(a, b)

    for dtype in (np.float32, np.float64):

        def make(*shapes: Any, dtype: Any = dtype) -> tuple[Any, ...]:
            return workloads.uniform(*shapes, dtype=dtype)()

        for n in (3, 7, 17, 65, 1023, 300_007):
            yield from ((f, make(n)) for f in (workloads.gelu, workloads.rosenbrock, shift))
            yield gathers, (*make(n), np.arange(-n, n))
        for m, n in ((3, 5), (17, 9), (67, 131), (1201, 1003)):
            yield workloads.transposed, make((m, n), (n, m))
            yield gathers, (*make((m, n)), np.array([0, m - 1, -m, -1]))
            for f in (workloads.softmax, workloads.diffuse, reductions, rolls):
                yield f, make((m, n))
        for m, k, n in ((1, 3, 1), (3, 5, 7), (2, 9, 17)):
            yield product, make((m, k), (k, n))
        yield product, make((11, 3, 3), (11, 3, 3))
        yield product, make((5, 7), 7)
        a, b = make((3, 3), 3)
        yield solve, (a + 3 * np.eye(3, dtype=dtype), b)


def guard_pages() -> Iterator[Row]:
    """An access past either end of an input ends the process."""
    groups = (workloads.SMALL, workloads.LARGE, fields.SMALL, fields.LARGE)
    named = ((f, make()) for group in groups for f, make in group.values())
    for title, cases in (("workloads", named), ("cases of odd sizes", odd_cases())):
        count, wrappers = 0, dict[Function, Function]()
        for f, args in cases:
            if f not in wrappers:
                wrappers[f] = jit(f, strict=True)
            expected = f(*(guarded(x, at_end=False) for x in args))
            for at_end in (False, True):
                answer = wrappers[f](*(guarded(x, at_end=at_end) for x in args))
                check(answer, expected, same_types=True)
            count += 1
        yield f"Guard pages before and after the inputs, {count} {title}", "no fault"


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (leaks, errors, shapes, huge, guard_pages)}
    rows = []
    for name in sys.argv[1:] or measures:
        for row in measures[name]():
            print(*row, sep=": ", file=sys.stderr)
            rows.append(row)
    print_table("Endurance", [("Check", "Result"), *rows])
