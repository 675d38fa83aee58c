"""Hands out `GLOBAL_WORKSPACE_ID`s. The plans that run at once on one workspace share a count."""

import operator
import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import PlanError
from .workspace import Workspace

NODE_ID, GLOBAL_WORKSPACE_ID = "NODE_ID", "GLOBAL_WORKSPACE_ID"
PER_NODE = 1 << 16

_LOCK = threading.Lock()
_SHARED: weakref.WeakKeyDictionary[Workspace, "Identities"] = weakref.WeakKeyDictionary()


class Identities:
    def __init__(self) -> None:
        self.users = 0
        self._counts = Counter[int]()

    def next(self, node_id: Any) -> np.int32:
        try:
            node = operator.index(np.asarray(node_id).item())
        except (TypeError, ValueError):
            raise PlanError(f"{NODE_ID} must be one integer, not {node_id!r}") from None
        if not 0 <= node < 2**31 // PER_NODE:
            raise PlanError(f"{NODE_ID} must be from 0 to {2**31 // PER_NODE - 1}, not {node}")
        with _LOCK:
            count = self._counts[node]
            self._counts[node] += 1
        if count >= PER_NODE:
            raise PlanError(f"{NODE_ID} {node} has used all of its {PER_NODE} workspace ids")
        return np.int32(node * PER_NODE + count)


@contextmanager
def identities_of(workspace: Workspace) -> Iterator[Identities]:
    """The count starts again from 0 once no plan is running."""
    with _LOCK:
        shared = _SHARED.setdefault(workspace.root, Identities())
        shared.users += 1
    try:
        yield shared
    finally:
        with _LOCK:
            shared.users -= 1
            if not shared.users:
                del _SHARED[workspace.root]
