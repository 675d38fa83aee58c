"""`profile`."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

from jitinterp_ir import Graph

from ..interpreter.code import Code
from ..jitted import Jitted, jit
from ..plan import Net, Plan, Workspace
from ..plan.progress import bar_class
from .plans import plan_runs
from .report import ProfileReport
from .targets import Finding, OneRun, code_runs, function_runs
from .ticks import Clock

BATCH = 25
BAR_DELAY = 1.0  # seconds


def profile(
    target: Any,
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    runs: int = 100,
    warmup: int = 1,
    progress: bool = False,
    client: Any = None,
    clock: Callable[[], float] | None = None,
) -> ProfileReport:
    """Run `target` `warmup + runs` times, and report on all but the warm-up.

    `target` is a function or a gradient with its arguments, a Graph or a Code with the inputs of
    all its stages, or a Net or a Plan with its Workspace and perhaps a Dask `client`. Each run
    starts from the same arrays, which are left as they were. `clock` gives the time in seconds.
    """
    if not (isinstance(runs, Integral) and isinstance(warmup, Integral)):
        raise TypeError(f"runs and warmup must be whole numbers, not {runs!r} and {warmup!r}")
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"kwargs must be a dict, not a {type(kwargs).__name__}")
    if runs < 1 or warmup < 0:
        raise ValueError(f"runs must be at least 1 and warmup at least 0, not {runs} and {warmup}")
    run = _one_run(target, args, kwargs or {}, Clock(clock), client)
    for _ in range(warmup):
        run()
    counted: Iterable[int] = range(runs)
    if progress:
        counted = bar_class()(counted, desc="profiling", unit=" runs", delay=BAR_DELAY, leave=False)
    return functools.reduce(operator.add, _reports(run() for _ in counted))


def _reports(findings: Iterator[Finding]) -> Iterator[ProfileReport]:
    """Runs come in batches. Book-keeping after each would let the kernels' threads fall asleep."""
    while batch := list(islice(findings, BATCH)):
        yield from (finding() for finding in batch)


def _one_run(
    target: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], clock: Clock, client: Any
) -> OneRun:
    if isinstance(target, Net | Plan):
        if kwargs or len(args) != 1 or not isinstance(args[0], Workspace):
            raise TypeError("a net or a plan is profiled on one Workspace: profile(plan, ws)")
        return plan_runs(target, args[0], clock, client)
    if client is not None:
        raise TypeError("only a plan can be profiled on a client")
    if isinstance(target, Graph | Code):
        if kwargs:
            raise TypeError("a graph takes its inputs by position")
        return code_runs(Code(target) if isinstance(target, Graph) else target, args, clock)
    if isinstance(getattr(target, "__func__", None), Jitted):
        target, args = target.__func__, (target.__self__, *args)
    if not callable(target):
        raise TypeError(
            f"profile takes a function, a graph or a plan, not a {type(target).__name__}"
        )
    jitted = target if isinstance(target, Jitted) else jit(target)
    return function_runs(jitted._traces, args, kwargs, clock)
