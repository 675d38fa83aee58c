"""A workspace for one profiled run, which behaves as the caller's does and leaves that alone."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from jitinterp_ir import Array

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
    """By their ids, copies of the arrays that have a base in common, over one copy of it."""
    families: dict[int, list[Array]] = defaultdict(list)
    for value in values:
        if type(value) is np.ndarray and value.size and not value.dtype.hasobject:
            families[id(_base(value))].append(value)
    found = {}
    for views in families.values():
        if len(views) > 1 and (base := _base(views[0])).flags.forc:
            memory = base.flatten("K")
            for x in views:
                offset = x.ctypes.data - base.ctypes.data
                found[id(x)] = np.ndarray(x.shape, x.dtype, memory, offset, x.strides)
                found[id(x)].flags.writeable = x.flags.writeable
    return found


def _base(array: Array) -> Array:
    return array.base if isinstance(array.base, np.ndarray) else array
