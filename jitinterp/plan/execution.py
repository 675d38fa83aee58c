"""Runs compiled steps and nets on threads."""

from __future__ import annotations

import inspect
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Protocol

import numpy as np

from ..errors import PlanError
from .compiled import CompiledStep, Slot
from .identities import GLOBAL_WORKSPACE_ID, NODE_ID
from .ops import NetOp, OpList, dependencies
from .scope import Crew, Scope, Stopped
from .workspace import Workspace

Task = tuple[OpList | CompiledStep, Workspace]  # the workspace is the step's own, if it makes one
MAX_OPS_AT_ONCE = 64
_PLAIN_RESULTS = (np.ndarray, tuple, type(None))


class Observer:
    """Hears of a run's progress, from any of its threads. This one ignores it."""

    def enter(self, step: CompiledStep, depth: int) -> Any:
        """Returns a token for the other two methods."""

    def passed(self, token: Any) -> None: ...
    def leave(self, token: Any) -> None: ...

    def for_task(self) -> Any:
        """None, or what unpickles on a worker as the observer of one task."""

    def merge(self, found: Any) -> None:
        """Takes what that observer unpickles as, when it comes back."""

    # If set, this is called with the net, the op and its inputs, in place of the op.
    around_op: Callable[[OpList, NetOp, list[Any]], Any] | None = None


class Placement(Protocol):
    def __call__(self, execution: Execution, tasks: Sequence[Task], path: tuple[str, ...]) -> None:
        """Run the tasks side by side, and return once all have ended."""


@dataclass(frozen=True)
class Execution:
    """A failure goes to the scope, where it happens. After that only `Stopped` is raised."""

    scope: Scope
    crew: Crew
    next_identity: Callable[[Any], Any]
    watch_net: Callable[[OpList], None]  # so that its cancel hooks are known
    should_continue: Callable[[int], Any] | None = None
    observer: Observer = Observer()  # noqa: RUF009
    placement: Placement | None = None

    def prepare(self, slot: Slot, workspace: Workspace) -> Task:
        """A child workspace is made before its thread starts, so ids follow the order."""
        current = slot.current
        if isinstance(current, CompiledStep) and current.step.create_workspace:
            workspace = workspace.child()
            if NODE_ID in workspace:
                workspace.set_local(GLOBAL_WORKSPACE_ID, self.next_identity(workspace[NODE_ID]))
        return current, workspace

    def enter(self, task: Task, path: tuple[str, ...]) -> None:
        """`path` has the labels of the steps around it."""
        current, workspace = task
        if isinstance(current, OpList):
            self.watch_net(current)
            (self._run_dag if current.type == "dag" else self._run_ops)(
                current, current.ops, workspace, path
            )
            return
        path = (*path, current.label)
        try:
            if current.reporters:
                self._run_reported(current, workspace, path)
            else:
                self._run_passes(current, workspace, path)
        except Stopped:
            raise
        except BaseException as error:
            raise self.failure(error, path) from None

    def failure(self, error: BaseException, path: Sequence[str], *inner: str) -> Stopped:
        if not self.scope.is_stopped:
            steps = [f"step {' > '.join(map(repr, path[1:]))}"] if path[1:] else []
            error.add_note(f"in {', '.join([*steps, *inner]) or 'the plan'}")
            self.scope.fail(error)
        return Stopped()

    # Steps.

    def _run_passes(self, step: CompiledStep, workspace: Workspace, path: tuple[str, ...]) -> None:
        blob, token = step.step.should_stop_blob, self.observer.enter(step, len(path) - 1)
        try:
            for index in count() if step.is_endless else range(step.passes):
                if self.scope.is_stopped:
                    raise Stopped
                if self.should_continue and len(path) > 1 and not self.should_continue(index):
                    return
                for group in step.groups:
                    if len(group) == 1:
                        self.enter(self.prepare(group[0], workspace), path)
                    else:
                        tasks = [self.prepare(slot, workspace) for slot in group]
                        (self.placement or on_threads)(self, tasks, path)
                    if blob is not None and _says_stop(workspace, blob):
                        self.observer.passed(token)
                        return
                self.observer.passed(token)
        finally:
            self.observer.leave(token)

    def _run_reported(
        self, step: CompiledStep, workspace: Workspace, path: tuple[str, ...]
    ) -> None:
        ended = threading.Event()
        quiet = replace(self, should_continue=None, placement=None)
        reports = [
            self.crew.submit(quiet._report, slot, workspace, path, ended) for slot in step.reporters
        ]
        try:
            self._run_passes(step, workspace, path)
        except Stopped:
            pass
        except BaseException as error:  # it must be the first, ahead of any from the last reports
            self.failure(error, path)
        ended.set()
        self.join(reports, path)

    def _report(
        self, slot: Slot, workspace: Workspace, path: tuple[str, ...], ended: threading.Event
    ) -> None:
        def interval() -> float:
            assert isinstance(slot.current, CompiledStep) and slot.current.step.run_every_ms
            return min(slot.current.step.run_every_ms / 1000, threading.TIMEOUT_MAX)

        try:
            while not ended.wait(interval()):
                self.enter(self.prepare(slot, workspace), path)
        except Stopped:
            pass
        except BaseException as error:
            self.failure(error, path)
        ended.wait()
        last = replace(self, scope=self.scope.shielded())
        last.enter(last.prepare(slot, workspace), path)

    def join(self, futures: Sequence[Future[Any]], path: tuple[str, ...]) -> None:
        for future in futures:
            if (error := future.exception()) and not isinstance(error, Stopped):
                self.failure(error, path)
        if self.scope.is_stopped:
            raise Stopped

    # Nets.

    def _run_ops(
        self, net: OpList, ops: Sequence[NetOp], workspace: Workspace, path: tuple[str, ...]
    ) -> None:
        scope, around = self.scope, self.observer.around_op
        for op in ops:
            if scope.is_stopped:
                raise Stopped
            try:
                try:
                    inputs = workspace._read(op.inputs)
                except KeyError as missing:
                    raise PlanError(
                        f"the input {missing.args[0]!r} is not in the workspace"
                    ) from None
                result = around(net, op, inputs) if around else op.function(*inputs)
                if type(result) is np.ndarray and len(op.outputs) == 1:  # the usual case
                    workspace._bind(op.outputs, (result,))
                    continue
                if type(result) not in _PLAIN_RESULTS:
                    result = self.awaited(result)
                if len(op.outputs) == 1 and not (op.is_in_place and _is_nothing(op, result)):
                    workspace._bind(op.outputs, (result,))
                elif not (op.is_in_place and (not op.outputs or _is_nothing(op, result))):
                    workspace._bind(op.outputs, _unpacked(op, result))
            except BaseException as error:
                raise self.failure(error, path, f"net {net.name!r}", f"op {op.name!r}") from None

    def awaited(self, result: Any) -> Any:
        if inspect.iscoroutine(result):
            result.close()
            raise PlanError("an op returned a coroutine: return a concurrent.futures.Future for it")
        if not hasattr(type(result), "add_done_callback"):
            return result
        self.scope.listen(key := object(), result.cancel)
        try:
            return result.result()
        finally:
            self.scope.forget(key)

    def _run_dag(
        self, net: OpList, ops: Sequence[NetOp], workspace: Workspace, path: tuple[str, ...]
    ) -> None:
        waiting = dict(enumerate(dependencies(ops, workspace.home)))
        followers: list[list[int]] = [[] for _ in ops]
        for place, earlier in waiting.items():
            for other in earlier:
                followers[other].append(place)
        finished: queue.SimpleQueue[int] = queue.SimpleQueue()

        def run(place: int) -> None:
            try:
                self._run_ops(net, [ops[place]], workspace, path)
            finally:
                finished.put(place)

        ready, running = [place for place, earlier in waiting.items() if not earlier], 0
        while ready or running:
            while ready and running < MAX_OPS_AT_ONCE:
                running += 1
                if running == len(ready) == 1:  # there is nothing to run beside it
                    run(ready.pop())
                else:
                    self.crew.submit(run, ready.pop(0))
            done, running = finished.get(), running - 1
            for place in followers[done]:
                waiting[place].remove(done)
                ready += [] if waiting[place] else [place]
            if self.scope.is_stopped:
                ready.clear()
        if self.scope.is_stopped:
            raise Stopped


def on_threads(execution: Execution, tasks: Sequence[Task], path: tuple[str, ...]) -> None:
    futures = []
    try:
        for task in tasks[1:]:
            futures.append(execution.crew.submit(execution.enter, task, path))
        execution.enter(tasks[0], path)
    except Stopped:
        pass
    except BaseException as error:  # no thread could be started
        execution.failure(error, path)
    execution.join(futures, path)


def _says_stop(workspace: Workspace, blob: str) -> bool:
    value = workspace.get(blob, False)
    if type(value) not in (bool, np.bool):
        value = np.asarray(value)
        if value.dtype != bool or value.size != 1:
            found = f"{value.dtype} of shape {value.shape}"
            raise PlanError(f"the should_stop_blob {blob!r} must be one bool, not {found}")
    return bool(value)


def _is_nothing(op: NetOp, result: Any) -> bool:
    return result is None or (type(result) is tuple and not result and op.function is not op.source)


def _unpacked(op: NetOp, result: Any) -> Sequence[Any]:
    if isinstance(result, tuple | list) and len(result) == len(op.outputs):
        return result
    found = (
        f"{len(result)} values"
        if isinstance(result, tuple | list)
        else f"a {type(result).__name__}"
    )
    raise PlanError(f"it has {len(op.outputs)} outputs, {list(op.outputs)}, but returned {found}")
