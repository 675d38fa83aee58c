"""Tuples' comparisons, a short `sorted` and `heapq`, on numbers that a loop changes.

Python takes a NaN for equal to that very object, and sorts around one in a way of its own. So a
guard leaves a call that meets one to the plain function.
"""

import heapq
import operator
from collections.abc import Callable
from typing import Any

from ...calls.guards import MISSING
from ...tracing.recording.rules import handles
from ...tracing.recording.traced import Traced
from ...tracing.stops import NoRule
from .builtins import is_number, pick, truth_of
from .elements import COMPARISONS
from .frame import FrameHost
from .lists import GrowingList
from .patterns import Variant

MAX_SORTED = 8


def call(host: FrameHost, function: Any, args: tuple[Any, ...]) -> Any:
    """The result, or MISSING if this module has no better way than the general one."""
    first = args[0]
    if any(function is f for f in _ON_HEAPS):
        if type(first) is list or type(first) is GrowingList:
            written = _ON_HEAPS[function]
            return host.call(host.world.known(written, written.__name__), *args)
    elif any(function is f for f in COMPARISONS):
        if all(type(x) is tuple for x in args) and _are_changing(host, sum(args, ())):
            return _compare(host, function, *args)
    elif function is sorted and len(args) == 1 and host.recorder.loop_depth:
        is_short = isinstance(first, Traced) and first.shape in _SHORT_SHAPES
        if is_short or (type(first) in (tuple, list) and len(first) <= MAX_SORTED):
            if _are_changing(host, items := tuple(host.call(iter, first))):
                return _sorted(host, items)
    return MISSING


_SHORT_SHAPES = [(size,) for size in range(MAX_SORTED + 1)]


def _are_changing(host: FrameHost, items: tuple[Any, ...]) -> bool:
    unsure = (
        isinstance(x, Variant) or (isinstance(x, Traced) and host.recorder.is_unsure(x))
        for x in items
    )
    return any(unsure) and all(map(is_number, items))


def _refuse_nans(host: FrameHost, items: tuple[Any, ...]) -> None:
    for x in items:
        options = x.options if isinstance(x, Variant) else (x,)
        if any(y.dtype.kind in "fc" if isinstance(y, Traced) else y != y for y in options):
            is_equal = truth_of(host, host.call(operator.eq, x, x))
            if not isinstance(is_equal, Traced):
                raise NoRule("a comparison of tuples that hold a NaN")
            host.recorder.require(is_equal, "an item is not NaN")


def _compare(host: FrameHost, function: Any, a: tuple[Any, ...], b: tuple[Any, ...]) -> Any:
    """The first items that differ decide, and else the lengths."""
    _refuse_nans(host, a + b)
    result = function(len(a), len(b))
    for x, y in reversed(list(zip(a, b, strict=False))):
        is_a_test = function is operator.eq or function is operator.ne
        decided = function is operator.ne if is_a_test else host.call(function, x, y)
        result = pick(truth_of(host, host.call(operator.eq, x, y)), result, decided)
    return result


def _sorted(host: FrameHost, given: tuple[Any, ...]) -> list[Any]:
    """By exchanges of neighbours, which keep equal items in their order."""
    _refuse_nans(host, given)
    items = list(given)
    for end in range(1, len(items)):
        for k in range(end, 0, -1):
            left, right = items[k - 1 : k + 1]
            swaps = truth_of(host, host.call(operator.lt, right, left))
            items[k - 1 : k + 1] = pick(swaps, right, left), pick(swaps, left, right)
    return items


# The tracer runs these. They leave the items just where `heapq` does.


def _rise(heap: list[Any], place: int, item: Any) -> None:
    while place > 0:
        above = heap[(place - 1) >> 1]
        if not item < above:
            break
        heap[place] = above
        place = (place - 1) >> 1
    heap[place] = item


def _push(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, item)


def _pop(heap: list[Any], /) -> Any:
    """The gap at the top sinks to a leaf, and the last item rises from there."""
    least, last = heap[0], heap.pop()
    count, gap = len(heap), 0
    if count > 0:
        while (below := 2 * gap + 1) < count:
            if below + 1 < count and not heap[below] < heap[below + 1]:
                below += 1
            heap[gap] = heap[below]
            gap = below
        _rise(heap, gap, last)
    return least


_ON_HEAPS: dict[Any, Callable[..., Any]] = {heapq.heappush: _push, heapq.heappop: _pop}


@handles(*_ON_HEAPS)
def _on_another_heap(host: Any, function: Any, /, *args: Any) -> Any:
    raise NoRule(f"heapq.{function.__name__}")
