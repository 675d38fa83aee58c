"""What a worker is told of a substep, what it answers, and how its writes land."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ..errors import PlanError
from .execution import Execution, Observer
from .identities import NODE_ID
from .ops import OpList
from .sharing import describe, outputs_of, reads_of
from .step import Step
from .workspace import Workspace


@dataclass(frozen=True)
class Order:
    """All of a task but its parcels."""

    run: str  # names the run's stop event, and its queue of requests to the client
    path: tuple[str, ...]
    inputs: list[list[str]]  # for each parcel, the blobs that hold its value
    unread: list[str]  # blobs that exist, and that the substep only writes
    forwarded: dict[str, str]
    exported: set[str]  # the blobs whose writes outlive the substep
    asks_to_continue: bool
    errstate: dict[str, Any]
    observer: Observer | None

    def writable(self, source: OpList | Step) -> list[bool]:
        """For each input, whether the substep lists one of its blobs as an output."""
        listed = {self.forwarded.get(name, name) for name in outputs_of(source)}
        return [not listed.isdisjoint(names) for names in self.inputs]


@dataclass
class TaskResult:
    writes: bytes | None = None  # pickled `Writes`
    error: bytes | None = None
    notes: list[str] = field(default_factory=list)
    observer: bytes | None = None


class ViewOfInput(NamedTuple):
    """Where a result lies in an input's memory, so that the client can take the same view."""

    place: int
    input_strides: tuple[int, ...]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def find(cls, result: Any, inputs: Sequence[Any]) -> ViewOfInput | None:
        for place, x in enumerate(inputs):
            if type(result) is type(x) is np.ndarray and np.may_share_memory(result, x):
                offset = result.ctypes.data - x.ctypes.data
                return cls(place, x.strides, offset, result.shape, result.strides, result.dtype)
        return None

    def of(self, x: np.ndarray[Any, Any], name: str) -> np.ndarray[Any, Any]:
        if x.strides != self.input_strides or not x.flags.forc or x.dtype.hasobject:
            raise PlanError(
                f"the blob {name!r} is a view of an array that lies otherwise in a worker's "
                "memory. Return a copy"
            )
        return np.ndarray(self.shape, self.dtype, x.ravel("K"), self.offset, self.strides)


@dataclass
class Writes:
    changed: dict[int, Any]  # inputs that were written in place, by their place in the order
    moved: dict[str, int]  # blobs that now hold one of the inputs
    bound: dict[str, Any]
    views: dict[str, ViewOfInput] = field(default_factory=dict)


def make_order(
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
    order = Order(
        run,
        path,
        list(holders.values()),
        unread,
        forwarded,
        exported,
        execution.should_continue is not None,
        dict(np.geterr()),
        execution.observer.for_task(),
    )
    inputs = [blobs[names[0]] for names in order.inputs]
    _refuse_views(order, source, inputs)
    return order, inputs


def _refuse_views(order: Order, source: OpList | Step, inputs: Sequence[Any]) -> None:
    """Each input travels by itself, so a write into one would not show in a view of it."""
    arrays = {k: x for k, x in enumerate(inputs) if isinstance(x, np.ndarray)}
    for k in compress(range(len(inputs)), order.writable(source)):
        for other in arrays.keys() - {k} if k in arrays else ():
            if np.shares_memory(arrays[k], arrays[other]):
                raise PlanError(
                    f"{describe(source)} writes the blob {order.inputs[k][0]!r} and reads "
                    f"{order.inputs[other][0]!r}, which share memory: on a worker they would not. "
                    "Copy one, or take the view inside the op"
                )


def apply_writes(writes: Writes, order: Order, workspace: Workspace, inputs: Sequence[Any]) -> None:
    values = list(inputs)
    bound: dict[str, Any] = {}
    for place, new in writes.changed.items():
        if not _overwrite(inputs[place], new):
            values[place] = new
            names = order.inputs[place]
            names = [*names, *(name for name, to in order.forwarded.items() if to in names)]
            bound |= {name: new for name in names if name in order.exported}
    bound |= writes.bound | {name: values[place] for name, place in writes.moved.items()}
    bound |= {name: view.of(values[view.place], name) for name, view in writes.views.items()}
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
