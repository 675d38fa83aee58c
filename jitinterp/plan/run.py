"""`Run`: a plan that is under way."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from ..errors import PlanCancelled, PlanTimeout
from .compiled import Slot
from .execution import Execution, Observer, Placement
from .identities import identities_of
from .ops import OpList
from .scope import Crew, Scope, Stopped
from .workspace import Workspace

_WAKE_SECONDS = 0.2  # on Windows, Ctrl-C does not end a wait


class Run:
    """`Plan.start` makes one."""

    def __init__(
        self,
        root: Slot,
        workspace: Workspace,
        exception_timeout: float,
        should_continue: Callable[[int], Any] | None,
        observer: AbstractContextManager[Observer],
        placement: AbstractContextManager[Placement | None],
    ) -> None:
        self._root, self._workspace, self._timeout = root, workspace, exception_timeout
        self._scope, self._crew = Scope(), Crew()
        self._changed = threading.Condition()
        self._busy = 1  # the plan itself, and later each cancel hook
        self._deadline: float | None = None
        self._nets: set[OpList] = set()
        self._slots = root.slots if isinstance(placement, nullcontext) else root.unplaced_slots
        self._scope.listen(self, self._call_hooks)
        self._arguments = (should_continue, observer, placement)

    def _begin(self, *, wait: bool) -> Run:
        """If it is to `wait`, a Ctrl-C that comes as the first thread starts stops the run too."""
        try:
            self._crew.submit(self._main, *self._arguments)
            if wait:
                self._wait(None)
        except KeyboardInterrupt as interrupt:
            self._interrupt(interrupt)
        return self

    def cancel(self) -> bool:
        """Stop the run, without waiting for that. Returns False if it had already ended."""
        with self._changed:
            if is_running := self._busy > 0:
                self._scope.fail(PlanCancelled("the plan was cancelled"))
        return is_running

    def done(self) -> bool:
        """Whether `result` would return or raise at once."""
        return not self._busy or self._left() <= 0

    def result(self, timeout: float | None = None) -> None:
        """Wait for the end, and raise the first error. After `timeout`, the run goes on."""
        try:
            self._wait(timeout)
        except KeyboardInterrupt as interrupt:
            self._interrupt(interrupt)
        error = self._scope.error
        if self._busy:
            raise PlanTimeout(
                f"ops were still running {self._timeout:g} s after the plan was stopped "
                f"by {type(error).__name__}: {error}"
            ) from error
        if error:
            raise error

    def _interrupt(self, interrupt: KeyboardInterrupt) -> None:
        with self._changed:
            if self._busy:
                self._scope.fail(interrupt)
        self._wait(None)
        if not self._busy:
            raise interrupt

    def _left(self) -> float:
        return _WAKE_SECONDS if self._deadline is None else self._deadline - time.monotonic()

    def _wait(self, timeout: float | None) -> None:
        start = time.monotonic()
        with self._changed:
            while not self.done():
                patience = _WAKE_SECONDS if timeout is None else start + timeout - time.monotonic()
                if patience <= 0:
                    raise TimeoutError(f"the plan is still running after {timeout:g} s")
                self._changed.wait(min(patience, self._left(), _WAKE_SECONDS))

    def _main(
        self,
        should_continue: Callable[[int], Any] | None,
        observer: AbstractContextManager[Observer],
        placement: AbstractContextManager[Placement | None],
    ) -> None:
        try:
            with identities_of(self._workspace) as identities, observer as told, placement as place:
                execution = Execution(
                    self._scope,
                    self._crew,
                    identities.next,
                    self._nets.add,
                    should_continue,
                    told,
                    place,
                )
                with suppress(Stopped):
                    execution.enter((self._root.current, self._workspace), ())
        except BaseException as error:
            self._scope.fail(error)
        finally:
            self._finish()

    def _finish(self) -> None:
        with self._changed:
            self._busy -= 1
            if not self._busy:
                self._crew.dismiss()
            self._changed.notify_all()

    def _call_hooks(self) -> None:
        """Each on its own thread, since one may block until another has run."""
        nets = {*self._nets.copy(), *(slot.current for slot in self._slots())}
        hooks: list[Callable[[], Any]] = []
        for op in (op for net in nets if isinstance(net, OpList) for op in net.ops):
            hooks += [op.cancel] if op.cancel and op.cancel not in hooks else []
        with self._changed:
            self._deadline = time.monotonic() + self._timeout
            self._busy += len(hooks)
            self._changed.notify_all()
        for hook in hooks:
            self._crew.submit(self._call_hook, hook)

    def _call_hook(self, hook: Callable[[], Any]) -> None:
        try:
            hook()
        except BaseException as error:
            assert self._scope.error is not None
            self._scope.error.add_note(f"a cancel hook then raised {error!r}")
        finally:
            self._finish()
