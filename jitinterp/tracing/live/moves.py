"""Which real calls only move objects about, and so lose no derivative."""

import operator
from collections import deque
from typing import Any

from .reach import CONTAINERS

_INSPECTING = {id(function) for function in (operator.is_, id, isinstance, type, callable)}
ON_ITEMS = {id(f) for f in (operator.getitem, operator.setitem, operator.delitem, iter, len)}
_MOVERS = {"append", "appendleft", "insert", "add", "pop", "popleft", "get", "setdefault", "clear"}
_MOVERS |= {"extend", "update", "__setitem__", "__getitem__", "__delitem__", "__missing__"}
_PLAIN_ITERATORS = {type(iter(items)) for items in ([], {}, set(), deque())}  # type: ignore[var-annotated]


def only_moves(callee: Any, target: Any, args: tuple[Any, ...]) -> bool:
    if id(callee) in _INSPECTING or (callee is next and type(target) in _PLAIN_ITERATORS):
        return True
    if type(target) not in CONTAINERS or any(type(item) is slice for item in args):
        return False
    if getattr(callee, "__objclass__", None) in CONTAINERS:
        if callee.__name__ == "extend":
            return len(args) == 2
        return callee.__name__ in _MOVERS and (
            callee.__name__ != "update" or isinstance(target, dict)
        )
    return id(callee) in ON_ITEMS
