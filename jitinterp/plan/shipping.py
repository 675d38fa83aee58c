"""Sends blobs and ops to a cluster once, and again only when they change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import PlanError
from .compiled import CompiledStep, Slot
from .ops import OpList
from .parcels import Parcel
from .sharing import ops_of, outputs_of
from .step import Step
from .workspace import Workspace

LARGE_BYTES = 1 << 14  # a smaller blob travels with each task
_CHUNK_BYTES = 1 << 23  # Dask warns of a larger task


@dataclass
class _Sent:
    value: Any
    digest: bytes
    future: Any


class Shipper:
    """Its methods give what a task takes as an argument: a Parcel, or Dask's future of one."""

    def __init__(self, client: Any, root: Slot, workspace: Workspace) -> None:
        self._client, self._root, self._workspace = client, root, workspace
        self._blobs: dict[str, _Sent] = {}
        self._definitions: dict[OpList | CompiledStep, tuple[list[Any], Any]] = {}
        self._written: set[tuple[Workspace, str]] = set()

    def release(self) -> None:
        self._blobs.clear()
        self._definitions.clear()

    def note_writes(self) -> None:
        """Learn which blobs the plan writes, as it is now."""
        self._written |= set(map(self._workspace.home, outputs_of(self._root.source())))

    def definition(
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

    def blob(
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


def _parcel(value: Any, what: str) -> Parcel:
    try:
        return Parcel.of(value)
    except Exception as error:
        raise PlanError(f"{what} cannot be sent to a worker: {error}") from error
