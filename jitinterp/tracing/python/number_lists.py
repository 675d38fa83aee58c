"""An outside list of numbers of one type, as one array: a trace then serves every length.

That is for a long list, or one whose length has changed. A short one is read item by item, which
lets its numbers be constants.
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import SymbolicDim

from ...calls.guards import Check, Read
from ..recording.counted import Counted
from ..recording.proxies import Outside
from ..recording.rules import Rule
from ..recording.traced import Form, Traced
from .host import Host

MAX_SHORT = 32
_KINDS = (float, int, np.float64, np.int64)
# Elsewhere a list of ints may be a shape, or axes.
_TAKING_INTS = (np.array, np.asarray, np.sum, np.mean, np.max, np.min, np.diff, np.cumsum)


class Numbers(NamedTuple):
    array: Traced
    form: Form  # of each item

    def item(self, index: Any) -> Traced:
        found: Traced = self.array[index].in_form(self.form)
        return found

    def iterator(self, host: Host) -> Counted:
        count = host.recorder.size(self.array.shape[0])
        return Counted(lambda: count, self.item, (self.array,))


def is_numeric_list(host: Host, item: Any) -> bool:
    if not isinstance(item, Outside) or type(item.object) is not list or not item.object:
        return False
    world, kind, length = host.world, type(item.object[0]), len(item.object)
    if not world.keeps_guards or world.recorder.is_live or not any(kind is x for x in _KINDS):
        return False
    is_changed = any(place.owner.object is item.object for place in world.pending.places)
    resizing = world.pending.resizings.get(id(item.object))
    if is_changed or (resizing and (resizing.whole is not None or type(resizing.tail) is not list)):
        return False
    is_worth_it = world.history.varies((item.label, "length"), length) or length > MAX_SHORT
    return is_worth_it and all(type(x) is kind for x in item.object)


def as_numbers(host: Host, item: Any) -> Numbers | None:
    """With what the function has appended so far."""
    if not is_numeric_list(host, item):
        return None
    world, kind = host.world, type(item.object[0])
    resizing = world.pending.resizings.get(id(item.object))
    tail = resizing.tail if resizing else []
    if not _are_all(host, kind, tail):
        return None
    label = f"np.array({item.label})"
    if (item.label, "length") in world.history.changed or item.label in world.history.resized:
        world.history.changed.add((label, 1, 0))  # its one axis
    array = world.get(Read.NUMBERS, item, kind, label)
    return None if array is None else _with_tail(host, array, kind, tail)


def _are_all(host: Host, kind: type, items: list[Any]) -> bool:
    return all(isinstance(x, Traced | kind) and host.call(type, x) is kind for x in items)


def _with_tail(host: Host, array: Traced, kind: type, tail: list[Any], most: int = 0) -> Numbers:
    if tail:
        array = host.call(np.concatenate, (array, host.call(np.array, tail, kind)))
        array = array[-most:] if most else array
    return Numbers(array, Form.SCALAR if issubclass(kind, np.generic) else Form.PYTHON)


def window_of(host: Host, queue: Any) -> Numbers | None:
    """As `as_numbers`, for a deque whose length has changed, as it does while a window fills."""
    world = host.world
    if not isinstance(queue, Outside) or type(queue.object) is not deque or not queue.object:
        return None
    resizing, kind = world.pending.resizings.get(id(queue.object)), type(queue.object[0])
    tail = resizing.tail if resizing else []
    if not world.keeps_guards or world.recorder.is_live or world.recorder.region:
        return None
    if type(tail) is not list or (resizing and resizing.whole is not None):
        return None
    if not world.history.varies((queue.label, "length"), len(queue.object)):
        return None
    if kind not in (float, np.float64) or any(type(x) is not kind for x in queue.object):
        return None
    if not _are_all(host, kind, tail):
        return None
    label = f"np.array({queue.label})"
    world.history.changed.add((label, 1, 0))
    world.pending.writers.append(queue.guard)
    array = world.get(Read.NUMBERS, world.called(list, queue.guard, label=label), kind, label)
    limit = world.read(Read.ATTRIBUTE, queue.guard, "maxlen", f"{queue.label}.maxlen")
    world.check(Check.EQUAL, limit, queue.object.maxlen)
    return _with_tail(host, array, kind, tail, queue.object.maxlen or 0)


def as_operand(host: Host, rule: Rule, item: Any, others: tuple[Any, ...]) -> Any:
    """The array that NumPy would make of a list, where it is sure to make just that."""
    is_a_queue = isinstance(item, Outside) and type(item.object) is deque and bool(item.object)
    if not rule.checked or not (is_a_queue or is_numeric_list(host, item)):
        return item
    is_integer = not isinstance(item.object[0], float)
    has_dtype = any(isinstance(x, type | np.dtype | str) and x is not float for x in others)
    if has_dtype or (is_integer and not any(rule.function is f for f in _TAKING_INTS)):
        return item
    if not rule.name.startswith(("np.", "operator.")):
        return item
    if not (numbers := window_of(host, item) if is_a_queue else as_numbers(host, item)):
        return item
    if isinstance(numbers.array.shape[0], SymbolicDim) and is_integer:
        host.recorder.at_least(numbers.array.shape[0], 1)  # an empty list makes floats
    return host.call(np.copy, numbers.array)
