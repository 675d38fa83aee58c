"""Places concurrent substeps on the workers of a Dask cluster, each as one task."""

from __future__ import annotations

import pickle
import threading
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import cloudpickle
import numpy as np
from distributed import Client, Event, Queue

from ..errors import PlanError
from .compiled import CompiledStep, Slot
from .execution import Execution, Placement, Task
from .identities import NODE_ID
from .ops import OpList
from .parcels import Parcel, pack_error, unpack_error
from .remote import Order, Outcome, Writes, run_substep
from .sharing import check_group, check_plan, ops_of, outputs_of, reads_of, shared_writes
from .step import Step
from .workspace import Workspace

LARGE_BYTES = 1 << 14  # a smaller blob travels with each task
_CHUNK_BYTES = 1 << 23  # Dask warns of a larger task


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


@dataclass
class _Sent:
    value: Any
    digest: bytes
    future: Any


class _Cluster:
    """Only a run's main thread calls it, since all that is concurrent runs on the workers."""

    def __init__(self, client: Any, root: Slot, workspace: Workspace) -> None:
        self._client, self._root, self._workspace = client, root, workspace
        self._name = f"jitinterp-{uuid.uuid4().hex}"
        self._blobs: dict[str, _Sent] = {}
        self._definitions: dict[OpList | CompiledStep, tuple[list[Any], Any]] = {}
        self._written: set[tuple[Workspace, str]] = set()
        self._merging = threading.Lock()
        self._server: Future[None] | None = None

    @contextmanager
    def opened(self) -> Iterator[Placement]:
        self._requests, self._stop = (kind(self._name, self._client) for kind in (Queue, Event))
        self._note_writes()
        try:
            yield self
        finally:
            self._blobs.clear()
            self._definitions.clear()
            with suppress(Exception):  # the client may have been closed
                if self._server:
                    self._requests.put(None)
                    self._server.result()
                self._stop.clear()
                self._requests.close()

    def __call__(self, execution: Execution, tasks: Sequence[Task], path: tuple[str, ...]) -> None:
        self._server = self._server or execution.crew.submit(self._serve, execution)
        self._note_writes()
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
            order, inputs = _order(self._name, execution, source, workspace, exported, path)
            parcels = [self._definition(current, source, where)]
            for names, value in zip(order.inputs, inputs, strict=True):
                if id(value) not in packed:
                    packed[id(value)] = value, self._blob(names, value, workspace, where)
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

    # Sending.

    def _note_writes(self) -> None:
        self._written |= set(map(self._workspace.home, outputs_of(self._root.source())))

    def _definition(
        self, current: OpList | CompiledStep, source: OpList | Step, where: dict[str, Any]
    ) -> Any:
        slots = [] if isinstance(current, OpList) else current.slots
        version = [*(x.current for slot in slots for x in slot.slots()), *ops_of(source)]
        if current not in self._definitions or self._definitions[current][0] != version:
            live = {slot.current for slot in self._root.slots()}
            self._definitions = {key: x for key, x in self._definitions.items() if key in live}
            label = source.name if isinstance(source, OpList) else source.label
            parcel = _parcel(source, f"the ops of {label!r}")
            self._definitions[current] = version, self._send(parcel, where)
        return self._definitions[current][1]

    def _blob(
        self, names: Sequence[str], value: Any, workspace: Workspace, where: dict[str, Any]
    ) -> Any:
        """A blob that no op writes is known by its identity, and any other by its content."""
        sent = self._blobs.get(names[0])
        if sent and sent.value is value:
            if self._written.isdisjoint(map(workspace.home, names)) and not self._is_aliased(
                value, workspace
            ):
                return sent.future
        parcel = _parcel(value, f"the blob {names[0]!r}")
        if sum(parcel.sizes) < LARGE_BYTES:
            self._blobs.pop(names[0], None)
            return parcel.frozen()
        digest = parcel.digest()
        future = sent.future if sent and sent.digest == digest else self._send(parcel, where)
        self._blobs[names[0]] = _Sent(value, digest, future)
        return future

    def _is_aliased(self, value: Any, workspace: Workspace) -> bool:
        """Whether a blob that ops write holds it, or a view of it."""
        for owner, name in self._written:
            for other in (owner.get(name), workspace.get(name)):
                are_arrays = isinstance(other, np.ndarray) and isinstance(value, np.ndarray)
                if other is value or (are_arrays and np.may_share_memory(value, other)):
                    return True
        return False

    def _send(self, parcel: Parcel, where: dict[str, Any]) -> Any:
        """As tasks, which the scheduler can run again. Scattered data dies with its worker."""
        chunks = [self._client.submit(bytes, x, **where) for x in parcel.chunks(_CHUNK_BYTES)]
        return self._client.submit(Parcel.joined, parcel.sizes, *chunks, **where)

    # Receiving.

    def _land(
        self, execution: Execution, task: Any, order: Order, workspace: Workspace, inputs: list[Any]
    ) -> None:
        try:
            outcome: Outcome = task.result()
            if outcome.error:
                execution.scope.fail(unpack_error(outcome.error))
            if outcome.writes:
                _apply(pickle.loads(outcome.writes), order, workspace, inputs)
            if outcome.observer:
                observer: Any = execution.observer
                with self._merging:
                    observer.merge(pickle.loads(outcome.observer))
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


def _parcel(value: Any, what: str) -> Parcel:
    try:
        return Parcel.of(value)
    except Exception as error:
        raise PlanError(f"{what} cannot be sent to a worker: {error}") from error


def _order(
    run: str,
    execution: Execution,
    source: OpList | Step,
    workspace: Workspace,
    exported: set[str],
    path: tuple[str, ...],
) -> tuple[Order, list[Any]]:
    """The order for a substep, and the values of its inputs."""
    blobs, reads = workspace.snapshot(), reads_of(source) | {NODE_ID}
    first_names: dict[Any, str] = {}
    holders: dict[int, list[str]] = {}
    unread, forwarded = [], {}
    for name in (*sorted(reads), *sorted(outputs_of(source) - reads)):
        if name not in blobs:
            continue
        if (first := first_names.setdefault(workspace.home(name), name)) != name:
            forwarded[name] = first
        elif name in reads:
            holders.setdefault(id(blobs[name]), []).append(name)
        else:
            unread.append(name)
    for_task = getattr(execution.observer, "for_task", None)
    order = Order(
        run,
        path,
        list(holders.values()),
        unread,
        forwarded,
        exported,
        execution.should_continue is not None,
        dict(np.geterr()),
        for_task() if for_task else None,
    )
    return order, [blobs[names[0]] for names in order.inputs]


def _apply(writes: Writes, order: Order, workspace: Workspace, inputs: Sequence[Any]) -> None:
    values = list(inputs)
    bound: dict[str, Any] = {}
    for place, new in writes.changed.items():
        if not _overwrite(inputs[place], new):
            values[place] = new
            names = order.inputs[place]
            names = [*names, *(name for name, to in order.forwarded.items() if to in names)]
            bound |= {name: new for name in names if name in order.exported}
    bound |= writes.bound | {name: values[place] for name, place in writes.moved.items()}
    workspace.bind(list(bound), list(bound.values()))


def _overwrite(old: Any, new: Any) -> bool:
    """Repeats a worker's write on the caller's own object, if it is of a kind that allows that."""
    if type(old) is np.ndarray and (old.shape, old.dtype) == (new.shape, new.dtype):
        old[...] = new
    elif type(old) in (list, bytearray):
        old[:] = new
    elif type(old) in (dict, set):
        old.clear()
        old.update(new)
    elif isinstance(old, np.random.Generator):
        old.bit_generator.state = new.bit_generator.state
    else:
        return False
    return True
