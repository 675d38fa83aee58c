"""Calls a listed function from its spelling, with none of our Python around the call.

The types of such a function's results follow from those of its arguments, apart from the dtypes and
shapes that the VM checks in any case. The inputs are read-only, so a result that is writeable is
no view of one.
"""

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..ops import listed
from ..ops.named import Spelling, positional_names
from .layout import View
from .steps import Boxed, Call

# These never write to an input or give a view of one.
_COPY_WHAT_IS_READ_ONLY = ("np.interp", "np.repeat", "np.bincount", "np.digitize", "np.polymul")
_MAKERS = {"list": list, "slice": slice, "range": range}


def call_of(spelling: Spelling, inputs: Sequence[View]) -> tuple[Call, list[Call]] | None:
    """The call, and what takes each output from its result. None if Python must look after it."""
    name, arguments, keywords, result = spelling
    if name not in _COPY_WHAT_IS_READ_ONLY:
        inputs = [replace(view, writeable=False) for view in inputs]
    function, given = listed.functions()[name], [_argument(term, inputs) for term in arguments]
    named = {key: _argument(term, inputs) for key, term in keywords}
    for key in positional_names(name)[len(given) :] if named else ():
        if key not in named:
            break
        given.append(named.pop(key))
    if name.startswith(listed.METHOD) and not isinstance(given[0], View):
        return None
    if not all(map(_is_constant, named.values())):
        return None
    call = Call(functools.partial(function, **named) if named else function, *given)
    return call, list(_parts(result, call))


def _is_constant(item: Any) -> bool:
    return (
        all(map(_is_constant, item))
        if type(item) is tuple
        else not isinstance(item, View | Call | Boxed)
    )


def _argument(term: Any, inputs: Sequence[View]) -> Any:
    if type(term) is not tuple:
        return term
    match term:
        case "array", place:
            return inputs[place]
        case "scalar", place:
            return Boxed(inputs[place], is_python=False)
        case "number", place:
            return Boxed(inputs[place], is_python=True)
        case "constant", value:
            return value.item()
    tag, items = term[0], tuple(_argument(part, inputs) for part in term[1:])
    return items if tag == "tuple" else Call(_MAKERS[tag], *((items,) if tag == "list" else items))


def _parts(term: Any, item: Call) -> Iterator[Call]:
    if term and term[0] == "tuple":
        for index, part in enumerate(term[1:]):
            yield from _parts(part, Call(operator.getitem, item, index))
    elif term:
        yield Call(
            np.asarray, Call(np.ndarray.transpose, item, term[1:]) if term[1:] else item, None, "C"
        )
