"""Iteration, and the builtins that go through iterables. The real ones do the work."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...calls.guards import MISSING, class_attribute
from ..recording.counted import Counted
from ..recording.plain import ITERATORS, is_plain
from ..recording.proxies import Bound, Proxy
from ..recording.recorder import current
from ..recording.rules import handles
from ..recording.traced import Form, Traced
from ..stops import PythonOnly, Raised, Unsupported, vouched
from .attributes import class_of, unusable
from .containers import as_entries, followed, with_safe_key
from .decoding import SUM_COMPENSATES_ALL_NUMBERS, SUM_IS_COMPENSATED
from .frame import Generator
from .host import Host
from .number_lists import as_numbers
from .special import python_method, run_builtin, underlying


class Stepper(Generator):
    """Lets a real builtin advance an iterator whose `__next__` is written in Python."""

    def __init__(self, iterator: Any) -> None:
        self.iterator, self.result = iterator, None

    def __next__(self) -> Any:
        try:
            return current().call(next, self.iterator)
        except Raised as raised:
            if isinstance(raised.error, StopIteration):
                self.result = raised.error.value
                raise StopIteration from None
            raise


class _Applied(Bound):
    """The function of an iterator such as `map`. A StopIteration from it ends the iteration."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        except Raised as raised:
            if isinstance(raised.error, StopIteration):
                raise raised.error from None
            raise


@handles(iter)
def _iter(host: Host, _: Any, item: Any) -> Any:
    if (method := python_method(host, item, "iter")) is not MISSING:
        item = host.call(method)
        if python_method(host, item, "next") is not MISSING:
            return Stepper(item)
        if (
            not isinstance(item, Generator)
            and class_attribute(class_of(item), "__next__") is MISSING
        ):
            raise TypeError("iter() returned a non-iterator")
    if isinstance(item, Generator | Counted):
        return item
    if numbers := as_numbers(host, item):
        host.world.pending.iterated.add(id(item.object))
        return numbers.iterator(host)
    if isinstance(item := followed(host, item, "__iter__"), Proxy):
        raise PythonOnly(f"it iterates over a {class_of(item).__name__}", "Make it a list first")
    return MISSING if isinstance(item, Traced) else vouched(iter, item)


@handles(next)
def _next(host: Host, _: Any, iterator: Any, *default: Any) -> Any:
    if (method := python_method(host, iterator, "next")) is not MISSING:
        return next(Stepper(iterator), *default) if default else host.call(method)
    if type(iterator) not in ITERATORS and not isinstance(iterator, Generator):
        raise Unsupported("it advances an iterator that lives outside the call")
    try:
        return next(iterator, *default)
    except StopIteration as error:
        raise Raised(error) from None


@handles(list, tuple, set, frozenset, any, all, sorted, zip, enumerate)
@handles(*(kind for kind in ITERATORS if kind.__module__ == "itertools"))
def _on_iterables(host: Host, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return run_builtin(function, *args, **with_safe_key(kwargs))


@handles(map, filter, functools.reduce, itertools.starmap)
def _with_function(host: Host, function: Any, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    wrap = Bound if function is functools.reduce else _Applied
    return function(None if first is None else wrap(first, ()), *args, **kwargs)


@handles(itertools.accumulate)
def _accumulate(host: Host, function: Any, iterable: Any, func: Any = None, **kwargs: Any) -> Any:
    return function(iterable, _Applied(operator.add if func is None else func, ()), **kwargs)


@handles(dict)
def _dict(host: Host, _: Any, /, *args: Any, **kwargs: Any) -> Any:
    return run_builtin(dict, *(as_entries(host, item) for item in args), **kwargs)


@handles(reversed)
def _reversed(host: Host, _: Any, item: Any) -> Any:
    if (method := python_method(host, item, "reversed")) is not MISSING:
        return host.call(method)
    if python_method(host, item, "getitem") is not MISSING:
        raise PythonOnly(f"it reverses a {class_of(item).__name__}", "Make it a list first")
    if isinstance(item, Traced):
        host.call(len, item)  # which raises for a scalar
        return Counted.over(item).backwards()
    return run_builtin(reversed, followed(host, item, "__reversed__"))


@handles(min, max)
def _extreme(host: Host, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) > 1 and not kwargs and _are_alike(args):
        return MISSING
    return run_builtin(function, *args, **with_safe_key(kwargs))


def _are_alike(items: tuple[Any, ...]) -> bool:
    """Scalars of one type, of which min and max can choose without a branch."""
    traced = [item for item in items if isinstance(item, Traced)]
    if not traced or any(x.form is Form.ARRAY or x.dim is not None for x in traced):
        return False
    return len(set(map(class_of, items))) == 1


@handles(sum)
def _sum(host: Host, _: Any, iterable: Any, /, start: Any = 0) -> Any:
    if is_plain((iterable, start)) or type(start) in (str, bytes):
        return vouched(sum, iterable, start)
    total, items = start, host.call(iter, iterable)
    if SUM_IS_COMPENSATED:
        while class_of(total) is int and (item := next(items, MISSING)) is not MISSING:
            total = host.call(operator.add, total, item)
        if class_of(total) is float:
            total = _compensated_sum(host, total, items)
    if SUM_COMPENSATES_ALL_NUMBERS and class_of(total) is complex:
        total = _compensated_complex_sum(host, total, items)
    return functools.reduce(Bound(operator.add, ()), items, total)


@handles(math.prod)
def _product(host: Host, _: Any, iterable: Any, /, *, start: Any = 1) -> Any:
    return functools.reduce(Bound(operator.mul, ()), iterable, start)


class Compensated:
    """A sum of Python floats, with the rounding error that it has lost, as CPython keeps them."""

    def __init__(self, host: Host, start: Any, error: Any = 0.0) -> None:
        self.host, self.total, self.error = host, start, error

    def add(self, item: Any) -> None:
        total, rounded = self.total, self.total + item
        lost = (total - rounded) + item, (item - rounded) + total
        self.error = self.error + _choose(self.host, abs(total) >= abs(item), *lost)
        self.total = rounded

    def corrected(self) -> Any:
        total, error = self.total, self.error
        return _choose(self.host, (error != 0) & (abs(error) < math.inf), total + error, total)


def _compensated_sum(host: Host, start: Any, items: Iterator[Any]) -> Any:
    """Up to and with the first item that is not a Python float or int."""
    real = Compensated(host, start)
    for item in items:
        if not (class_of(item) is float or issubclass(class_of(item), int)):
            return host.call(operator.add, real.corrected(), item)
        number = host.call(float, _number(host, item))
        if class_of(item) is float or SUM_COMPENSATES_ALL_NUMBERS:
            real.add(number)
        else:
            real.total = real.total + number
    return real.corrected()


def _compensated_complex_sum(host: Host, start: Any, items: Iterator[Any]) -> Any:
    """Likewise. Here CPython also takes an np.float64 for a float."""
    get = host.attributes.get
    real, imaginary = (Compensated(host, get(start, name)) for name in ("real", "imag"))
    other = MISSING
    for item in items:
        if class_of(item) is complex:
            real.add(get(item, "real"))
            imaginary.add(get(item, "imag"))
        elif issubclass(class_of(item), int | float):
            real.add(host.call(float, _number(host, item)))
        else:
            other = item
            break
    total = host.call(complex, real.corrected(), imaginary.corrected())
    return total if other is MISSING else host.call(operator.add, total, other)


def _number(host: Host, item: Any) -> Any:
    """`sum` reads the value of a subclass's instance, and calls none of its methods."""
    if isinstance(number := underlying(host, item), Proxy):
        raise unusable(item)
    return number


def _choose(host: Host, condition: Any, yes: Any, no: Any) -> Any:
    if type(condition) is bool:
        return yes if condition else no
    return host.call(np.where, condition, yes, no).in_form(Form.PYTHON)
