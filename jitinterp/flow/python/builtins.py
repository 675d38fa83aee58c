"""Builtins that go through an iterable, written as loops so that those can be rolled."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from ...tracing.python.attributes import class_of
from ...tracing.python.decoding import SUM_IS_COMPENSATED
from ...tracing.python.frame import NULL
from ...tracing.recording.plain import NUMBERS
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from .branches import choose
from .frame import FrameHost, StructuredFrame
from .patterns import Variant

CONSUMERS = (sum, min, max, any, all)


def each(items: Iterable[Any]) -> Iterable[Any]:
    """The tracer runs this, to drain an array or a list as it does a generator."""
    for item in items:  # noqa: UP028 (`yield from` is not a loop that can be rolled)
        yield item


def is_number(item: Any) -> bool:
    if isinstance(item, Variant):
        return all(map(is_number, item.options))
    return type(item) in NUMBERS or (isinstance(item, Traced) and item.form is not Form.ARRAY)


def extreme(host: FrameHost, function: Callable[..., Any], best: Any, item: Any) -> Any:
    """One step of `min` or `max`, whose result keeps the type of the item that it is."""
    wins = host.call(operator.lt if function is min else operator.gt, item, best)
    wins = wins.as_scalar() if isinstance(wins, Variant) else wins
    if not (is_number(best) and is_number(item)) or wins is None:
        raise Unsupported(f"a loop takes the {function.__name__} of something other than numbers")
    return choose(wins, item, best) if isinstance(wins, Traced) else item if wins else best


def drain(
    host: FrameHost, function: Callable[..., Any], frame: StructuredFrame, *start: Any
) -> Any:
    """`function(generator, *start)`. The frame runs to its end, with the total in a local."""
    total = len(frame.names)

    def take(item: Any) -> Any:
        if function is any or function is all:
            flag = (
                frame.traced_truth(item)
                if not isinstance(item, Variant)
                else host.split(item, frame.traced_truth)
            )
            frame.locals[total] = flag
            return flag if function is any else flag ^ True
        old = frame.locals[total]
        if function is sum:
            options = item.options if isinstance(item, Variant) else (item,)
            if SUM_IS_COMPENSATED and any(class_of(x) in (float, complex) for x in options):
                raise Unsupported("a loop takes the sum of Python floats, which Python compensates")
            frame.locals[total] = host.call(operator.add, old, item)
        elif isinstance(old, Variant) and any(x is NULL for x in old.options):
            place = next(k for k, x in enumerate(old.options) if x is NULL)
            later = extreme(host, function, old.without(place), item)
            frame.locals[total] = choose(old.is_option(place), item, later)
        else:
            frame.locals[total] = item if old is NULL else extreme(host, function, old, item)
        return False

    firsts = {sum: start[0] if start else 0, any: False, all: True}
    frame.consumer, frame.locals[total] = take, firsts.get(function, NULL)
    frame.run()
    if (result := frame.bound(frame.locals[total], NULL)) is NULL:
        raise ValueError(f"{function.__name__}() was given nothing")
    return result
