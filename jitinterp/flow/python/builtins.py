"""Builtins that go through an iterable, written as loops so that those can be rolled."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...tracing.python.attributes import class_of
from ...tracing.python.decoding import SUM_IS_COMPENSATED
from ...tracing.python.frame import NULL
from ...tracing.python.iterables import Compensated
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


def truth_of(host: FrameHost, item: Any) -> Traced | bool:
    """Of a comparison's result, whose type may depend on the path."""
    if isinstance(item, Variant):
        same = item.as_scalar()
        item = host.split(item, lambda option: truth_of(host, option)) if same is None else same
    return item.in_form(Form.PYTHON) if isinstance(item, Traced) else bool(item)


def pick(flag: Traced | bool, yes: Any, no: Any) -> Any:
    return choose(flag, yes, no) if isinstance(flag, Traced) else yes if flag else no


def extreme(host: FrameHost, function: Callable[..., Any], best: Any, item: Any) -> Any:
    """One step of `min` or `max`, whose result keeps the type of the item that it is."""
    if not (is_number(best) and is_number(item)):
        raise Unsupported(f"a loop takes the {function.__name__} of something other than numbers")
    wins = truth_of(host, host.call(operator.lt if function is min else operator.gt, item, best))
    return pick(wins, item, best)


class _Summing:
    """The steps of `sum`. From Python 3.12, it also keeps the rounding error of Python floats."""

    def __init__(self, host: FrameHost, start: Any) -> None:
        self.host, self.start = host, start
        self.classes: set[type] = set()  # of the items

    @property
    def is_compensated(self) -> bool:
        return SUM_IS_COMPENSATED and bool({float, complex} & {*self.classes, class_of(self.start)})

    def add(self, total: Any, error: Any, item: Any) -> tuple[Any, Any]:
        self.classes |= set(map(class_of, item.options if isinstance(item, Variant) else (item,)))
        if self.is_compensated and not self._leaves_floats():
            starts_exactly = class_of(self.start) is float or (
                type(self.start) is int and self.start == 0
            )
            if self.classes != {float} or not starts_exactly:
                raise Unsupported("a loop takes the sum of Python floats and of other types")
            running = Compensated(self.host, self.host.call(float, total), error)
            running.add(item)
            return running.total, running.error
        return self.host.call(operator.add, total, item), error

    def _leaves_floats(self) -> bool:
        """Whether the first item already makes the total a NumPy value."""
        is_real = class_of(self.start) is not complex
        return is_real and all(issubclass(x, np.generic | np.ndarray) for x in self.classes)

    def result(self, total: Any, error: Any) -> Any:
        def corrected(x: Any) -> Any:
            return Compensated(self.host, x, error).corrected() if class_of(x) is float else x

        if not self.is_compensated:
            return total
        return self.host.split(total, corrected) if isinstance(total, Variant) else corrected(total)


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
            frame.locals[total] = summing.add(old[0], old[1], item)
        elif isinstance(old, Variant) and any(x is NULL for x in old.options):
            place = next(k for k, x in enumerate(old.options) if x is NULL)
            later = extreme(host, function, old.without(place), item)
            frame.locals[total] = choose(old.is_option(place), item, later)
        else:
            frame.locals[total] = item if old is NULL else extreme(host, function, old, item)
        return False

    summing = _Summing(host, start[0] if start else 0)
    firsts = {sum: (summing.start, 0.0), any: False, all: True}
    frame.consumer, frame.locals[total] = take, firsts.get(function, NULL)
    frame.run()
    if (result := frame.bound(frame.locals[total], NULL)) is NULL:
        raise ValueError(f"{function.__name__}() was given nothing")
    return summing.result(*result) if function is sum else result
