"""`Plan`: steps that run one after another."""

from __future__ import annotations

import numbers
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from jitinterp_ir.drawing import Box, Drawing

from ..errors import PlanError
from .compiled import CompiledStep, Slot, check_nets, check_stop_blobs
from .execution import Observer, Placement
from .ops import Drawable, OpList, draw_ops
from .progress import bar_class, progress_bars
from .run import Run
from .step import Step, is_reporter
from .workspace import Workspace

EXCEPTION_TIMEOUT = 60.0


class Plan(Drawable):
    """Its steps are compiled once, and serve every run."""

    def __init__(self, *steps: Step | OpList, name: str = "plan") -> None:
        if not isinstance(name, str):
            raise TypeError(f"a plan's name must be a string, not {name!r}")
        self.name, self._root = name, Slot(Step(*steps, name=name))
        self._lock = threading.Lock()
        self._workspaces: weakref.WeakKeyDictionary[Run, Workspace] = weakref.WeakKeyDictionary()
        check_nets(self._root.source())

    @property
    def steps(self) -> tuple[Step | OpList, ...]:
        """The steps as they are now, after any `replace`."""
        root = self._root.source()
        assert isinstance(root, Step)
        return root.children

    def run(
        self,
        workspace: Workspace,
        *,
        should_continue: Callable[[int], Any] | None = None,
        progress: bool = False,
        exception_timeout: float = EXCEPTION_TIMEOUT,
        client: Any = None,
    ) -> None:
        """Run to the end, and raise the first error. The results are in `workspace`.

        `should_continue(pass_index)` is asked before each pass of each step. With a Dask `client`,
        concurrent substeps run on its workers.
        """
        run = self._prepare(
            workspace, _observer(progress), should_continue, exception_timeout, client
        )
        run._begin(wait=True).result()

    def start(
        self,
        workspace: Workspace,
        *,
        should_continue: Callable[[int], Any] | None = None,
        progress: bool = False,
        exception_timeout: float = EXCEPTION_TIMEOUT,
        client: Any = None,
    ) -> Run:
        """As `run`, but in the background."""
        run = self._prepare(
            workspace, _observer(progress), should_continue, exception_timeout, client
        )
        return run._begin(wait=False)

    def _prepare(
        self,
        workspace: Workspace,
        observer: AbstractContextManager[Observer],
        should_continue: Callable[[int], Any] | None = None,
        exception_timeout: float = EXCEPTION_TIMEOUT,
        client: Any = None,
    ) -> Run:
        if not isinstance(workspace, Workspace):
            raise TypeError(f"a plan runs on a Workspace, not on a {type(workspace).__name__}")
        if should_continue is not None and not callable(should_continue):
            raise TypeError(f"should_continue must be a function, not {should_continue!r}")
        if not isinstance(exception_timeout, numbers.Real):
            raise TypeError(f"exception_timeout must be seconds, not {exception_timeout!r}")
        if not exception_timeout >= 0:
            raise PlanError(f"exception_timeout must not be negative, as {exception_timeout} is")
        with self._lock:
            check_stop_blobs(self._root.source(), workspace)
            placement = self._placement(client, workspace)
            run = Run(
                self._root, workspace, exception_timeout, should_continue, observer, placement
            )
            self._workspaces[run] = workspace
        return run

    def _placement(
        self, client: Any, workspace: Workspace
    ) -> AbstractContextManager[Placement | None]:
        if client is None:
            return nullcontext()
        if "distributed" not in sys.modules:
            raise TypeError(f"client must be a distributed.Client, not a {type(client).__name__}")
        from .cluster import on_cluster

        return on_cluster(client, self._root, workspace)

    def replace(self, name: str, step: Step) -> None:
        """Put `step` in the place of the one called `name`, from its next entry on.

        It takes that name, unless it has its own. An entry that is under way ends as it began.
        """
        if not isinstance(step, Step):
            raise TypeError(f"replace takes a Step, not a {type(step).__name__}")
        step = step if step.name else Step(*step.children, **step.options, name=name)  # type: ignore[arg-type]
        with self._lock:
            found = {
                slot: slot.current.step
                for slot in list(self._root.slots())[1:]
                if isinstance(slot.current, CompiledStep) and slot.current.step.name == name
            }
            if len(set(found.values())) != 1:
                raise PlanError(f"{'several steps are' if found else 'no step is'} named {name!r}")
            if is_reporter(step) != is_reporter(next(iter(found.values()))):
                raise PlanError(f"step {name!r}: a reporter and another step cannot swap")
            changed = self._root.source(dict.fromkeys(found, step))
            check_nets(changed)
            for run, workspace in self._workspaces.items():
                if not run.done():
                    check_stop_blobs(changed, workspace)
            for slot in found:
                slot.current = CompiledStep(step)

    def _drawing(self) -> Drawing:
        drawing = Drawing(self.name)
        _draw(drawing, self._root.source(), [])
        return drawing

    def __repr__(self) -> str:
        lines = (line for step in self.steps for line in repr(step).split("\n"))
        return "\n  ".join(["plan" if self.name == "plan" else f"plan {self.name}", *lines])

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.steps, self.name)


def _observer(progress: bool) -> AbstractContextManager[Observer]:
    return progress_bars(bar_class()) if progress else nullcontext(Observer())


def _rebuild(steps: Sequence[Step | OpList], name: str) -> Plan:
    return Plan(*steps, name=name)


def _draw(drawing: Drawing, child: OpList | Step, start: list[int]) -> list[int]:
    """Adds it after the boxes in `start`, and returns those that it ends with."""
    sources = [(box, "") for box in start]
    if isinstance(child, OpList):
        head = drawing.add(Box((f"net {child.name}",), is_round=True), sources)
        return draw_ops(drawing, child.ops, [head])
    options = (f"{key}={value}" for key, value in child.options.items() if key != "name")
    ends = [head := drawing.add(Box((child.name or "step", *options), is_round=True), sources)]
    beside = []
    for inner in child.children:
        if child.concurrent_substeps or is_reporter(inner):
            beside += _draw(drawing, inner, [head])
        else:
            ends = _draw(drawing, inner, ends)
    return beside if beside and ends == [head] else ends + beside
