"""A workspace for one profiled run, which behaves as the caller's does and leaves that alone."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from jitinterp_ir import Array

from ..files.overlaps import pack, sharing_groups
from ..plan import Workspace


def copied(workspace: Workspace) -> Workspace:
    """Views and forwarded names stay so. What cannot be copied, as a file, is shared."""
    blobs, first_names = workspace.snapshot(), dict[Any, str]()
    memo, own, forwarded = _copied_views(blobs.values()), {}, {}
    for name, value in blobs.items():
        if (first := first_names.setdefault(workspace.home(name), name)) != name:
            forwarded[name] = first
            continue
        own[name] = value
        with suppress(Exception):
            own[name] = copy.deepcopy(value, memo)
    return Workspace(own).child(forwarded) if forwarded else Workspace(own)


def _copied_views(values: Iterable[Any]) -> dict[int, Any]:
    """By their ids, copies of the arrays that share memory, which share it in the same way."""
    arrays = {id(x): x for x in _arrays_in(values, set()) if not x.dtype.hasobject}
    found = {}
    for group in sharing_groups(arrays.values()):
        buffer, layouts = pack(group)
        memory = buffer.copy()
        for array, layout in zip(group, layouts, strict=True):
            found[id(array)] = layout.over(memory)
            found[id(array)].flags.writeable = array.flags.writeable
    return found


def _arrays_in(values: Iterable[Any], seen: set[int]) -> Iterator[Array]:
    for value in values:
        if type(value) is np.ndarray:
            yield value
        elif isinstance(value, tuple | list | dict) and id(value) not in seen:
            seen.add(id(value))
            yield from _arrays_in(value.values() if isinstance(value, dict) else value, seen)
