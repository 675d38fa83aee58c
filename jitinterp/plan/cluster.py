"""Places concurrent substeps on the workers of a Dask cluster, each as one task."""

from __future__ import annotations

import pickle
import threading
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import cycle
from typing import Any

import cloudpickle
from distributed import Client, Event, Queue

from ..errors import PlanError
from .compiled import CompiledStep, Slot
from .execution import Execution, Placement, Task
from .ops import OpList
from .orders import Order, TaskResult, apply_writes, make_order
from .parcels import pack_error, unpack_error
from .remote import run_substep
from .sharing import check_group, check_plan, shared_writes
from .shipping import Shipper
from .step import Step
from .workspace import Workspace


def on_cluster(client: Any, root: Slot, workspace: Workspace) -> AbstractContextManager[Placement]:
    """Refuses at once what the cluster cannot run."""
    if not isinstance(client, Client):
        raise TypeError(f"client must be a distributed.Client, not a {type(client).__name__}")
    if client.asynchronous:
        raise PlanError("the client is asynchronous, and a plan needs a blocking one")
    if client.status != "running":
        raise PlanError(f"the client is {client.status}")
    check_plan(root.source(), workspace)
    return _Cluster(client, root, workspace).opened()


class _Cluster:
    """Only a run's main thread calls it, since all that is concurrent runs on the workers."""

    def __init__(self, client: Any, root: Slot, workspace: Workspace) -> None:
        self._client, self._root, self._shipper = client, root, Shipper(client, root, workspace)
        self._name = f"jitinterp-{uuid.uuid4().hex}"
        self._merging = threading.Lock()
        self._server: Future[None] | None = None

    @contextmanager
    def opened(self) -> Iterator[Placement]:
        self._requests, self._stop = (kind(self._name, self._client) for kind in (Queue, Event))
        self._shipper.note_writes()
        try:
            yield self
        finally:
            self._shipper.release()
            with suppress(Exception):  # the client may have been closed
                if self._server:
                    self._requests.put(None)
                    self._server.result()
                    self._stop.set()  # a scheduler that closes on waiting workers logs errors
                self._stop.clear()
                self._requests.close()

    def __call__(self, execution: Execution, tasks: Sequence[Task], path: tuple[str, ...]) -> None:
        self._server = self._server or execution.crew.submit(self._serve, execution)
        self._shipper.note_writes()
        defined = {current: _source(current) for current, _ in tasks}
        outer = tasks[0][1].parent if _has_workspace(defined[tasks[0][0]]) else tasks[0][1]
        assert outer is not None
        visible = set(outer)
        group = [defined[current] for current, _ in tasks]
        reporters = _reporters_around(self._root, tasks[0][0], path) or ()
        check_group(path[-1], group, visible, outer.home, reporters)
        for source in defined.values():
            check_plan(source, outer)

        # A substep keeps its worker, and so its blobs. Left alone, Dask sends all to one blob.
        workers = cycle([*sorted(self._client.nthreads())] or [None])
        packed: dict[int, tuple[Any, Any]] = {}
        calls = []
        for (current, workspace), worker in zip(tasks, workers, strict=False):
            source = defined[current]
            where = {"workers": worker, "allow_other_workers": bool(worker), "pure": False}
            exported = shared_writes(source, visible)
            order, inputs = make_order(self._name, execution, source, workspace, exported, path)
            parcels = [self._shipper.definition(current, source, where)]
            for names, value in zip(order.inputs, inputs, strict=True):
                if id(value) not in packed:
                    packed[id(value)] = value, self._shipper.blob(names, value, workspace, where)
                parcels.append(packed[id(value)][1])
            calls.append((order, parcels, where, workspace, inputs))

        signals: list[Future[Any]] = []
        execution.scope.listen(self, lambda: signals.append(execution.crew.submit(self._stop.set)))
        landings = []
        try:
            for order, parcels, where, workspace, inputs in calls:
                if not execution.scope.is_stopped:
                    task = self._client.submit(
                        run_substep, cloudpickle.dumps(order), *parcels, **where
                    )
                    landings.append(
                        execution.crew.submit(self._land, execution, task, order, workspace, inputs)
                    )
        except Exception as error:
            execution.failure(error, path)
        try:
            execution.join(landings, path)
        finally:
            execution.scope.forget(self)
            for signal in signals:
                signal.exception()

    def _land(
        self, execution: Execution, task: Any, order: Order, workspace: Workspace, inputs: list[Any]
    ) -> None:
        try:
            outcome: TaskResult = task.result()
            if outcome.error:
                execution.scope.fail(unpack_error(outcome.error))
            if outcome.writes:
                apply_writes(pickle.loads(outcome.writes), order, workspace, inputs)
            if outcome.observer:
                with self._merging:
                    execution.observer.merge(pickle.loads(outcome.observer))
            for note in outcome.notes:
                if execution.scope.error:
                    execution.scope.error.add_note(note)
        except BaseException as error:
            execution.failure(error, order.path)
        finally:
            task.release()

    def _serve(self, execution: Execution) -> None:
        try:
            while request := self._requests.get():
                question, packed, reply_to = request
                if question == "fail":
                    execution.scope.fail(unpack_error(packed))
                else:
                    execution.crew.submit(self._answer, execution, question, packed, reply_to)
        except BaseException as error:
            execution.scope.fail(error)

    def _answer(self, execution: Execution, question: str, packed: bytes, reply_to: str) -> None:
        try:
            if question == "identity":
                answer = execution.next_identity(pickle.loads(packed))
            else:
                assert execution.should_continue
                answer = bool(execution.should_continue(pickle.loads(packed)))
            reply = [True, pickle.dumps(answer)]
        except BaseException as error:
            reply = [False, pack_error(error)]
        replies = Queue(reply_to, self._client)
        replies.put(reply)
        replies.close()


def _source(current: OpList | CompiledStep) -> OpList | Step:
    if isinstance(current, OpList):
        return current
    return Step(*(slot.source() for slot in current.slots), **current.step.options)  # type: ignore[arg-type]


def _reporters_around(
    slot: Slot, inner: OpList | CompiledStep, path: Sequence[str]
) -> list[OpList | Step] | None:
    """Those of the steps on the way from `slot` to `inner`, or None if there is no way."""
    if not path:
        return [] if slot.current is inner else None
    if isinstance(step := slot.current, CompiledStep) and step.label == path[0]:
        for substep in step.substeps:
            if (found := _reporters_around(substep, inner, path[1:])) is not None:
                return [*found, *(reporter.source() for reporter in step.reporters)]
    return None


def _has_workspace(source: OpList | Step) -> bool:
    return isinstance(source, Step) and source.create_workspace
