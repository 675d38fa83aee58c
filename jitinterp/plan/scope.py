"""What the threads of one run share: its first error, and the means to stop them all."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class Stopped(BaseException):
    """Unwinds a thread of a run that has failed or been cancelled."""


class Scope:
    def __init__(self) -> None:
        self.error: BaseException | None = None
        self.is_stopped = False
        self._lock = threading.Lock()
        self._on_stop: dict[object, Callable[[], Any]] = {}

    def fail(self, error: BaseException) -> None:
        """Keep the first error, and tell everyone who listens."""
        with self._lock:
            if self.is_stopped:
                return
            self.error, self.is_stopped = error, True
            listeners = list(self._on_stop.values())
        for listener in listeners:
            listener()

    def shielded(self) -> Scope:
        """For a reporter's last run, which an earlier failure must not stop."""
        return Scope() if self.is_stopped else self

    def listen(self, key: object, listener: Callable[[], Any]) -> None:
        """Call `listener` once when the scope stops, or now if it has. It must not block."""
        with self._lock:
            if not self.is_stopped:
                self._on_stop[key] = listener
                return
        listener()

    def forget(self, key: object) -> None:
        with self._lock:
            self._on_stop.pop(key, None)


class Crew:
    """Threads that are made as they are needed, and reused.

    The standard pool has a limit, which nested steps could deadlock on, and is joined at exit,
    which a stuck op would hang.
    """

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._context = contextvars.copy_context()  # so that ops see the caller's np.errstate

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        future: Future[Any] = Future()
        task = [(future, function, args)]
        if self._idle.acquire(blocking=False):
            self._tasks.put(task)
        else:
            threading.Thread(
                target=self._work, args=(task,), name="jitinterp plan", daemon=True
            ).start()
        return future

    def dismiss(self) -> None:
        """Each thread ends once it has nothing to do."""
        self._tasks.put(None)

    def _work(self, task: list[Any] | None) -> None:
        while task:
            self._perform(*task.pop())  # so that an idle thread keeps no workspace alive
            task = self._tasks.get()
        self._tasks.put(None)

    def _perform(self, future: Future[Any], function: Callable[..., Any], args: Any) -> None:
        try:
            result = self._context.copy().run(function, *args)
        except BaseException as error:
            self._idle.release()
            future.set_exception(error)
        else:
            self._idle.release()
            future.set_result(result)
