"""What a Dask worker does with a substep."""

from __future__ import annotations

import pickle
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
from distributed import Event, Queue, get_client, get_worker, secede

from ..errors import PlanCancelled, PlanError
from .compiled import Slot
from .execution import Execution, Observer
from .imprints import Imprint
from .orders import Order, TaskResult, ViewOfInput, Writes
from .parcels import Parcel, pack_error, unpack_error
from .scope import Crew, Scope, Stopped
from .sharing import describe, ops_of
from .workspace import Workspace

_WAIT_SECONDS = 2.0  # a stop or a reply ends the wait at once


class _Visit:
    """What the tasks of one run share in one process."""

    def __init__(self, run: str) -> None:
        self.run, self.client = run, get_client()
        self.tasks: list[Any] = []  # Dask's state of each one that is under way
        self.scope, self.stop = Scope(), Event(run, self.client)
        self.stopped_by_client = PlanCancelled("the plan was stopped")
        self._requests = Queue(run, self.client)
        self._lock = threading.Lock()
        self._hooks: list[tuple[Callable[[], Any], Future[Any]]] = []
        self.notes: list[str] = []
        self.scope.listen(self, lambda: _in_background(self._report))
        _in_background(self._watch)

    @property
    def error(self) -> bytes | None:
        error = self.scope.error
        return None if error is None or error is self.stopped_by_client else pack_error(error)

    def ask(self, question: str, argument: Any) -> Any:
        """The client's answer, since it alone has `should_continue` and the count of ids."""
        replies = Queue(f"{self.run}-{uuid.uuid4().hex}", self.client)
        try:
            self._requests.put([question, cloudpickle.dumps(argument), replies.name])
            while True:
                try:
                    is_answer, packed = replies.get(timeout=_WAIT_SECONDS)
                    break
                except TimeoutError:
                    if self.scope.is_stopped:
                        raise Stopped from None
        finally:
            replies.close()
        if not is_answer:
            raise unpack_error(packed)
        return pickle.loads(packed)

    def call_hooks(self, hooks: Sequence[Callable[[], Any]], crew: Crew) -> list[Future[Any]]:
        """Starts those that no task here has called."""
        with self._lock:
            for hook in hooks:
                if all(hook != called for called, _ in self._hooks):
                    self._hooks.append((hook, crew.submit(self._call_hook, hook)))
            return [future for hook, future in self._hooks if hook in hooks]

    def _call_hook(self, hook: Callable[[], Any]) -> None:
        try:
            hook()
        except BaseException as error:
            self.notes.append(f"a cancel hook then raised {error!r}")

    def _report(self) -> None:
        """At once, since a stuck op may keep the task from returning its error."""
        if error := self.error:
            with suppress(Exception):
                self._requests.put(["fail", error, None])

    def _watch(self) -> None:
        while True:
            try:
                is_set = self.stop.wait(_WAIT_SECONDS)
            except Exception as error:  # the scheduler is gone
                self.scope.fail(error)
                is_set = True
            # Dask cancels the tasks of a client that has died or closed, but cannot stop them.
            is_set = is_set or any(task.state == "cancelled" for task in self.tasks.copy())
            if is_set:
                self.scope.fail(self.stopped_by_client)
            with _LOCK:
                if is_set or not self.tasks:
                    del _VISITS[self.run]
                    break
        with suppress(Exception):
            self._requests.close()


_LOCK = threading.Lock()
_VISITS: dict[str, _Visit] = {}


def _in_background(function: Callable[[], None]) -> None:
    threading.Thread(target=function, name="jitinterp plan", daemon=True).start()


@contextmanager
def _visiting(run: str) -> Iterator[_Visit]:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    with _LOCK:
        visit = _VISITS[run] = _VISITS.get(run) or _Visit(run)
        visit.tasks.append(task)
    try:
        yield visit
    finally:
        with _LOCK:
            visit.tasks.remove(task)


def run_substep(packed: bytes, definition: Parcel, *parcels: Parcel) -> TaskResult:
    secede()  # concurrent substeps all run at once, however few threads the workers have
    order: Order = pickle.loads(packed)
    with _visiting(order.run) as visit, np.errstate(**order.errstate):
        if visit.scope.is_stopped or visit.stop.is_set():
            return TaskResult(error=visit.error)
        return _perform(visit, order, definition, parcels)


def _perform(
    visit: _Visit, order: Order, definition: Parcel, parcels: Sequence[Parcel]
) -> TaskResult:
    source = definition.shared()
    writable = order.writable(source)
    inputs = [x.open(writable=flag) for x, flag in zip(parcels, writable, strict=True)]
    digests = {k: _digest(x) for k, x in enumerate(inputs) if writable[k]}
    imprints = {
        k: Imprint(x) for k, x in enumerate(inputs) if not writable[k] and type(x) is not np.ndarray
    }
    blobs = {name: x for names, x in zip(order.inputs, inputs, strict=True) for name in names}
    workspace = Workspace(blobs | dict.fromkeys(order.unread, object())).child(order.forwarded)
    before = workspace.snapshot()

    scope, crew, outcome = visit.scope, Crew(), TaskResult()
    execution = Execution(
        scope,
        crew,
        partial(visit.ask, "identity"),
        lambda net: None,
        partial(visit.ask, "continue") if order.asks_to_continue else None,
        Observer() if order.observer is None else order.observer,
    )
    call_hooks = partial(visit.call_hooks, [op.cancel for op in ops_of(source) if op.cancel], crew)
    scope.listen(crew, call_hooks)
    try:
        with suppress(Stopped):
            execution.enter((Slot(source).current, workspace), order.path)
    finally:
        scope.forget(crew)
        for future in call_hooks() if scope.is_stopped else ():
            future.result()
        crew.dismiss()

    for place in (k for k, imprint in imprints.items() if not imprint.is_intact()):
        lost = PlanError(
            f"the blob {order.inputs[place][0]!r} was changed in place on a worker, where that "
            "would be lost. List it as an output, or if it only filled a cache, fill that first"
        )
        execution.failure(lost, order.path, describe(source))
    changed = {k: inputs[k] for k, old in digests.items() if _digest(inputs[k]) != old}
    writes, places = Writes(changed, {}, {}), {id(x): k for k, x in enumerate(inputs)}
    for name, value in workspace.snapshot().items():
        if name in order.exported and not (name in before and value is before[name]):
            if id(value) in places:
                writes.moved[name] = places[id(value)]
            elif view := ViewOfInput.find(value, inputs):
                writes.views[name] = view
            else:
                writes.bound[name] = value
    try:
        outcome.writes = cloudpickle.dumps(writes, protocol=4)  # 5 keeps arrays read-only
    except Exception as error:
        names = ", ".join(map(repr, _drop_unsendable(writes, order)))
        unsent = PlanError(f"the blob {names} cannot be sent back from a worker: {error}")
        execution.failure(unsent, order.path, describe(source))
        outcome.writes = cloudpickle.dumps(writes, protocol=4)
    if order.observer is not None:
        outcome.observer = cloudpickle.dumps(order.observer)
    outcome.error = visit.error
    with _LOCK:
        outcome.notes = [visit.notes.pop(0) for _ in range(len(visit.notes))]
    return outcome


def _digest(value: Any) -> bytes | None:
    """None if it cannot be pickled."""
    with suppress(Exception):
        return Parcel.of(value).digest()
    return None


def _drop_unsendable(writes: Writes, order: Order) -> list[str]:
    """So that the other writes land. Returns the names of those that do not."""
    places = [place for place, value in writes.changed.items() if _digest(value) is None]
    names = [name for name, value in writes.bound.items() if _digest(value) is None]
    writes.changed = {place: x for place, x in writes.changed.items() if place not in places}
    writes.bound = {name: x for name, x in writes.bound.items() if name not in names}
    return [*(order.inputs[place][0] for place in places), *names]
