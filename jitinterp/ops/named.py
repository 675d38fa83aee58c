"""Calls of listed functions, spelled in plain attributes so that files and text can hold them.

A ufunc is spelled `(name,)`, and any other call `(name, arguments, keywords, result)`.
docs/files.md gives the parts.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from jitinterp_ir import Array, GraphError, Opaque, TensorType
from jitinterp_ir.builder import frozen
from jitinterp_ir.types import DTYPE_NAMES

from . import listed
from .registry import check_axes, is_dim, require

Spelling = tuple[Any, ...]

_INPUTS: dict[str, Callable[[Array], Any]] = {
    "array": lambda x: x,
    "scalar": lambda x: x[()],
    "number": lambda x: x.item(),
}
_SEQUENCES = {"tuple": tuple, "list": list}
_SPANS = {"slice": slice, "range": range}
_WRITING = ("out", "overwrite_input")


def ufunc_attribute(ufunc: np.ufunc) -> Opaque:
    """The `function` of a `ufunc` node, with a spelling if it is listed."""
    name, module = ufunc.__name__, sys.modules.get("scipy.special")
    is_listed = name in listed.SPECIAL_NAMES and listed.find_special(module, name) is ufunc
    return Opaque(name, ufunc, (listed.SPECIAL + name,) if is_listed else ())


class Input:
    """Stands for a node's input among the arguments that are given to `spell`."""

    def __init__(self, form: str, place: int) -> None:
        self.term = (form, place)


def spell(name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Spelling:
    """The spelling of a call, or () if it has none."""
    try:
        keywords = tuple((key, _spell(item)) for key, item in kwargs.items())
        return resolve((name, tuple(map(_spell, args)), keywords, result)).spelling
    except GraphError:
        return ()


def _spell(item: Any) -> Any:
    kind = type(item)
    if isinstance(item, Input):
        return item.term
    if kind in (tuple, list) or (isinstance(item, tuple) and hasattr(item, "_fields")):
        return ("list" if kind is list else "tuple", *map(_spell, item))
    if kind in (slice, range):
        return (kind.__name__, *map(_spell, (item.start, item.stop, item.step)))
    if kind in (float, complex):
        return ("constant", frozen(item))
    if kind is type and any(item is d.type or item is type(d.type().item()) for d in DTYPE_NAMES):
        return np.dtype(item)
    require(not isinstance(item, tuple), "an argument is not plain")
    return item


def resolve(spelling: Spelling) -> Opaque:
    """The attribute that a spelling stands for. Raises GraphError unless the call is allowed."""
    require(len(spelling) in (1, 4) and type(spelling[0]) is str, "a named call is ill-formed")
    if len(spelling) == 1:
        ufunc = listed.special_ufunc(spelling[0])
        return Opaque(ufunc.__name__, ufunc, spelling)
    return Opaque(spelling[0], _Call(*spelling), spelling)


def check_call(spelling: Spelling, operands: Sequence[TensorType], outputs: list[Any]) -> None:
    """Whether a named call fits the inputs and the outputs of its node."""
    require(len(spelling) == 4, "cannot call a ufunc")
    call = _Call(*spelling)
    for form, place in call.inputs:
        require(place < len(operands), f"{call.name} lacks its input {place}")
        require(form == "array" or not operands[place].ndim, f"input {place} is not a scalar")
    require(len(call.orders) == len(outputs), f"{call.name} has {len(call.orders)} results")
    for order, output in zip(call.orders, outputs, strict=True):
        require(len(order) in (0, output.ndim), f"the axes {order} do not fit {output}")


class _Call:
    """Calls a listed function on read-only inputs. The loops check each result's type."""

    def __init__(self, name: str, arguments: Any, keywords: Any, result: Any) -> None:
        require(name in listed.functions(), f"{name[:60]!r} is not a listed function")
        require(type(arguments) is type(keywords) is tuple, f"the call of {name} is ill-formed")
        for pair in keywords:
            valid = type(pair) is tuple and len(pair) == 2 and type(pair[0]) is str
            require(valid, f"a keyword of {name} is ill-formed")
        self.name, self.arguments, self.keywords = name, arguments, dict(keywords)
        self.inputs = list(_inputs_of(("tuple", *arguments, *self.keywords.values())))
        self.result, self.orders = result, list(orders_of(result))
        self._refuse_writes()

    def _refuse_writes(self) -> None:
        name, function = self.name, listed.functions()[self.name]
        given = [*zip(positional_names(name), self.arguments, strict=False), *self.keywords.items()]
        for key, term in given:
            writes = key in _WRITING and term is not None and term is not False
            require(not writes, f"{name} may not be given `{key}`")
            is_empty = name == "np.pad" and type(term) is str and term == "empty"
            require(not is_empty, "np.pad may not leave elements unset")
        if isinstance(function, np.ufunc):
            require(len(self.arguments) == function.nin, f"{name} takes {function.nin} arguments")
            require("where" not in self.keywords, f"{name} may not leave elements unset")

    def __call__(self, *given: Any) -> tuple[Array, ...]:
        inputs = [np.asarray(item).view() for item in given]
        for array in inputs:
            array.flags.writeable = False
        function = listed.functions()[self.name]
        try:
            args = [_build(term, inputs) for term in self.arguments]
            kwargs = {key: _build(term, inputs) for key, term in self.keywords.items()}
            if self.name.startswith(listed.METHOD) and args and isinstance(args[0], np.generic):
                args[0] = np.asarray(args[0])
            result = function(*args, **kwargs)
        except (ValueError, IndexError, FloatingPointError, MemoryError, Warning):
            raise
        except Exception as error:  # the loops report only the classes above
            raise ValueError(f"{self.name} raised {type(error).__name__}: {error}") from error
        return tuple(_own(array, inputs) for array in _results(self.result, result))


@cache
def positional_names(name: str) -> tuple[str, ...]:
    """The names of a function's positional parameters. Some of `math` have no signature."""
    try:
        found = inspect.signature(listed.functions()[name]).parameters.values()
    except ValueError:
        require(not name.startswith("np."), f"{name} has no signature in this version of NumPy")
        return ()
    return tuple(p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))


def _tagged(term: Any) -> tuple[str, tuple[Any, ...]]:
    require(type(term) is tuple and term and type(term[0]) is str, "a call has an ill-formed part")
    return term[0], term[1:]


def _inputs_of(term: Any) -> Iterator[tuple[str, int]]:
    """Checks an argument on the way."""
    if term is None or type(term) in (bool, str) or (type(term) is int and is_dim(term)):
        return
    if isinstance(term, np.dtype) and term in DTYPE_NAMES:
        return
    tag, parts = _tagged(term)
    if tag in _SEQUENCES or (tag in _SPANS and len(parts) == 3):
        for part in parts:
            yield from _inputs_of(part)
    elif tag == "constant" and len(parts) == 1:
        require(type(parts[0]) is np.ndarray and not parts[0].ndim, "a constant is not a scalar")
    else:
        valid = tag in _INPUTS and len(parts) == 1 and type(parts[0]) is int and parts[0] >= 0
        require(valid, "a call has an ill-formed argument")
        yield tag, parts[0]


def _build(term: Any, inputs: Sequence[Array]) -> Any:
    if type(term) is not tuple:
        return term
    tag, *parts = term
    if tag in _INPUTS:
        return _INPUTS[tag](inputs[parts[0]])
    if tag == "constant":
        return parts[0].item()
    items = [_build(part, inputs) for part in parts]
    return _SEQUENCES[tag](items) if tag in _SEQUENCES else _SPANS[tag](*items)


def orders_of(term: Any) -> Iterator[tuple[int, ...]]:
    """Checks the structure of a result on the way."""
    if term is None:
        return
    tag, parts = _tagged(term)
    require(tag in ("tuple", "output"), "a call has an ill-formed result")
    if tag == "output":
        check_axes(parts, len(parts))
        yield parts
    else:
        for part in parts:
            yield from orders_of(part)


def _results(term: Any, item: Any) -> Iterator[Array]:
    if term is None and item is None:
        return
    tag, *parts = term or ("none",)
    if tag == "tuple" and isinstance(item, tuple | list) and len(item) == len(parts):
        for pair in zip(parts, item, strict=True):
            yield from _results(*pair)
        return
    is_numeric = type(item) in (np.ndarray, bool, int, float, complex)
    if tag == "output" and (is_numeric or isinstance(item, np.generic)):
        if (array := np.asarray(item)).dtype in DTYPE_NAMES:
            yield array.transpose(parts) if parts else array
            return
    raise ValueError("the function has returned other types than it did when traced")


def _own(array: Array, inputs: Sequence[Array]) -> Array:
    """An input's memory may be written again, so no result may lie in it."""
    is_ready = array.flags.carray and not any(np.may_share_memory(array, x) for x in inputs)
    return array if is_ready else array.copy()
