"""PythonOps: calls that stay calls, inside the compiled graph."""

import functools
import operator
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import getclosurevars, signature
from typing import Any, ParamSpec, TypeVar

import numpy as np

from jitinterp_ir import Array, Opaque
from jitinterp_ir.dims import symbol, symbols_in
from jitinterp_ir.types import DTYPE_NAMES

from ..calls import trees
from ..machine.lock import unlocked
from ..ops import listed, named
from ..ops.derivatives import DIFFERENTIABLE_CALLS
from ..ops.foreign import PlainCall
from .python.host import Host
from .recording.lazy_examples import order_of
from .recording.plain import NUMBERS, is_plain
from .recording.proxies import Outside, Record
from .recording.rules import METHODS, form_of, is_known
from .recording.traced import Form, Traced, in_python_form
from .stops import PythonOnly, Unsupported

P = ParamSpec("P")
R = TypeVar("R")
Order = tuple[int, ...] | None  # of an array's axes in memory, unless it is C order
MANY_RESULTS, MAX_RESULTS = 256, 4096  # from the first on, an unknown call does better


def python_op(f: Callable[P, R]) -> Callable[P, R]:
    """Mark a pure function, to be called as it is from compiled code.

    It may run more than once for a call. Its arrays are read-only, and it must return arrays and
    numbers, alone or in tuples, lists and dicts.
    """
    if not callable(f):
        raise TypeError(f"python_op takes a function, not a {type(f).__name__}")

    @functools.wraps(f)
    def marked(*args: P.args, **kwargs: P.kwargs) -> R:
        return f(*args, **kwargs)

    return marked


MARKED_CODE = python_op(print).__code__  # every marked function has it, so the tracer knows them


def look_into(host: Host, item: Any) -> tuple[type, Any]:
    """For `trees.flatten`, on the values of the traced program."""
    if isinstance(item, Record):
        return item.cls.object, item.items
    if isinstance(item, Outside) and type(item.object) in (list, dict):
        item = host.world.contents(item)
    return type(item), item


def _look_into_argument(host: Host, label: str, item: Any) -> tuple[type, Any]:
    """A named tuple is made anew from its fields, so it must have no other attributes."""
    if isinstance(item, Record) and item.origin is not None and item.cls.object.__dictoffset__:
        if host.call(len, host.call(vars, item)):
            raise Unsupported(f"it passes {label} a tuple that has attributes", "Pass them apart")
    return look_into(host, item)


def _look_into_result(item: Any) -> tuple[type, Any]:
    """A named tuple that has other attributes than its fields is a leaf, and so is refused."""
    has_attributes = isinstance(item, tuple) and getattr(item, "__dict__", None)
    return object if has_attributes else type(item), item


_ONE_ARRAY = (trees.Structure(None), [(np.ndarray, None)])


@dataclass
class _Caller:
    """Makes the call from the graph's inputs, and gives its result as the graph's outputs."""

    function: Callable[..., Any]
    structure: trees.Structure
    arguments: list[Any]  # the leaves, with gaps at the places in `forms`
    forms: dict[int, Form | None]  # None is for an object
    expected: tuple[trees.Structure, list[tuple[type, Order]]] | None = None

    @functools.cached_property
    def keywords(self) -> tuple[str, ...] | None:
        """The names of the last leaves, if no argument is nested."""
        positional, by_name = self.structure.children
        return None if any(c.kind for c in positional.children + by_name.children) else by_name.keys

    def result(self, *given: Any) -> Any:
        arguments = self.arguments.copy()
        for (place, form), item in zip(self.forms.items(), given, strict=True):
            if form is Form.ARRAY:
                item = _read_only(item)
            elif form is not None:
                item = in_python_form(item, form)
            arguments[place] = item
        if self.keywords is None:
            args, kwargs = trees.unflatten(self.structure, arguments)
        else:
            count = len(arguments) - len(self.keywords)
            args, kwargs = (
                arguments[:count],
                dict(zip(self.keywords, arguments[count:], strict=True)),
            )
        return self.function(*args, **kwargs)

    def __call__(self, *given: Any) -> tuple[Array, ...]:
        result = self.result(*given)
        if type(result) is np.ndarray and self.expected == _ONE_ARRAY and result.flags.carray:
            return (result,)  # the usual case, and being writeable it is no view of an input
        parts, structure = trees.flatten(result, _look_into_result)
        kinds = list(map(_kind, parts))
        if (structure, kinds) != self.expected:
            raise ValueError("the function has returned other types than it did when traced")
        pairs = zip(parts, kinds, strict=True)
        return tuple([_own(_in_c_order(part, order), given) for part, (_, order) in pairs])


def _kind(item: Any) -> tuple[type, Order]:
    if type(item) is not np.ndarray or item.flags.c_contiguous:
        return type(item), None
    order = order_of(item)
    return np.ndarray, None if order == sorted(order) else tuple(order)


def _in_c_order(item: Any, order: Order) -> Array:
    """An op's outputs are in C order, so a result in another is passed on as its transpose."""
    return np.asarray(item if order is None else item.transpose(order), order="C")


def _read_only(array: Any) -> Array:
    array = np.asarray(array)
    if array.flags.writeable:
        array = array.view()
        array.flags.writeable = False
    return array  # type: ignore[no-any-return]


def _shares(array: Array, given: Sequence[Any]) -> bool:
    return any(type(item) is np.ndarray and np.may_share_memory(array, item) for item in given)


def _owner(array: Array) -> Array:
    return _owner(array.base) if isinstance(array.base, np.ndarray) else array


def _own(array: Array, given: Sequence[Any]) -> Array:
    """An input's memory may be written again, so no result may lie in it."""
    is_borrowed = not array.flags.writeable and _shares(array, given)
    return array.copy() if is_borrowed or not array.flags.aligned else array


_PLAIN_KEYS = "Use constant strings or ints as keys"


def _has_plain_keys(part: trees.Structure) -> bool:
    """Keys cross between the trace and the real function as they are."""
    is_plain_here = all(is_plain(key) or is_known(key) for key in part.keys)
    return is_plain_here and all(map(_has_plain_keys, part.children))


def record_opaque(
    host: Host,
    label: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    sized_by_values: bool = False,
    may_return_views: bool = False,
    stand_in: Any = None,
) -> Any:
    """Record a call. For a draw, `stand_in` is a copy of the generator, its first argument."""
    world, recorder = host.world, host.recorder
    if recorder.is_live and label not in DIFFERENTIABLE_CALLS:
        raise Unsupported(f"{label} is to be called for real")
    if recorder.is_speculating and not recorder.loop_depth:
        raise Unsupported(f"{label} would be called in a branch that is not taken")
    look = functools.partial(_look_into_argument, host, label)
    parts, structure = trees.flatten((tuple(args), dict(kwargs)), look)
    if not _has_plain_keys(structure):
        raise Unsupported(f"it passes {label} a dict whose keys are not plain", _PLAIN_KEYS)
    inputs = {k: x for k, x in enumerate(parts) if isinstance(x, Traced)}
    for x in inputs.values() if recorder.region is None and not recorder.loop_depth else ():
        recorder.need_value(x)
    found = {k: x for k, x in enumerate(parts) if isinstance(x, Outside)}
    if world.pending and (may_return_views or (found and not stand_in)):
        raise Unsupported(f"{label} might read what the function has stored before it")
    for place, item in enumerate(parts):
        if place not in inputs | found and not (is_plain(item) or is_known(item)):
            raise Unsupported(f"it passes {label} an object of its own making", "Pass arrays")
    fixed = [None if k in inputs | found else item for k, item in enumerate(parts)]
    fixed = [item.copy() if type(item) is set else item for item in fixed]  # it may change later
    forms: dict[int, Form | None] = {k: x.form for k, x in inputs.items()} | dict.fromkeys(found)
    caller = _Caller(function, structure, fixed, forms)
    examples, objects = [x.example for x in inputs.values()], [x.object for x in found.values()]

    with unlocked():  # the function may wait for other threads, which may need to compile
        real = caller.result(*examples, *([stand_in] if stand_in else objects))
    results, shape = trees.flatten(real, _look_into_result)
    if not _has_plain_keys(shape):
        raise Unsupported(f"{label} returns a dict whose keys are not plain", _PLAIN_KEYS)
    if len(results) >= (MANY_RESULTS if host.budget.may_split else MAX_RESULTS):
        raise PythonOnly(f"{label} returns {len(results):,} separate values", "Return an array")
    arrays = [_checked(label, item) for item in results]
    if not may_return_views and any(_shares(array, examples) for array in arrays):
        raise Unsupported(f"{label} gives a view, and has no rule")
    kinds = list(map(_kind, results))
    caller.expected = (shape, kinds)
    # Writes go to a copy. That differs from NumPy only if somebody else still has the memory.
    owners = [weakref.ref(_owner(array)) for array in arrays]
    borrowed = [x for x in inputs.values() if any(_shares(a, [x.example]) for a in arrays)]
    twins = [_shares(a, arrays[:k] + arrays[k + 1 :]) for k, a in enumerate(arrays)]
    forms_out = list(map(form_of, results))
    arrays = [_in_c_order(a, order).copy() for a, (_, order) in zip(arrays, kinds, strict=True)]
    is_plain_result = all(x.flags.carray for x in results if type(x) is np.ndarray)
    del real, results

    attrs = _result_types(host, label, arrays, [*inputs.values()], sized_by_values)
    call: Callable[..., Any] = caller
    if stand_in and not inputs and shape.kind is None and not kinds[0][1] and world.keeps_guards:
        # A draw of one result from constants has fixed types, so nothing need come between.
        attrs["direct"] = Opaque(
            label, operator.methodcaller(function.__name__, *args[1:], **kwargs)
        )
    spelling = () if found else _spelling(label, caller)
    is_unwrapped = is_plain_result and world.keeps_guards and not (spelling or "direct" in attrs)
    if is_unwrapped and (plain := _plain_call(caller, is_draw=bool(stand_in))):
        attrs["plain"] = Opaque(label, plain)
    if found and world.keeps_guards:
        attrs["sources"] = tuple(x.guard for x in found.values())
    elif found:
        call = lambda *given: caller(*given, *objects)  # noqa: E731
    outputs = recorder.node(
        "draw" if stand_in else "python",
        *inputs.values(),
        examples=arrays,
        function=Opaque(label, call, spelling),
        **attrs,
    )
    values = [
        x.in_form(form)
        if order is None
        else recorder.op("transpose", x, axes=tuple(np.argsort(order).tolist()))
        for x, form, (_, order) in zip(outputs, forms_out, kinds, strict=True)
    ]
    pairs = zip(values, owners, twins, strict=True)
    shared = [x for x, owner, has_twin in pairs if has_twin or owner() is not None]
    for x in shared + borrowed:
        x.root.why_read_only = f"it writes to memory that it shares with the python_op {label}"
    return trees.unflatten(shape, values, recorder.record)


_FORM_NAMES = {Form.ARRAY: "array", Form.SCALAR: "scalar", Form.PYTHON: "number"}


def _plain_call(caller: _Caller, *, is_draw: bool) -> PlainCall | None:
    """None if a result is nested, or an argument that is no constant tuple."""
    assert caller.expected is not None
    structure, kinds = caller.expected
    if structure.kind not in (None, tuple) or any(part.kind for part in structure.children):
        return None
    inputs = {place: form for place, form in caller.forms.items() if form is not None}
    objects = (place for place in caller.forms if place not in inputs)
    leaves = dict(enumerate(caller.arguments))
    leaves |= {at: named.Input(_FORM_NAMES[form], k) for k, (at, form) in enumerate(inputs.items())}
    leaves |= {place: named.Input("object", k) for k, place in enumerate(objects)}
    args, kwargs = trees.unflatten(caller.structure, list(leaves.values()))
    function = caller.function
    if getattr(function, "__code__", None) == MARKED_CODE:
        (function,) = getclosurevars(function).nonlocals.values()
    elif is_draw and kwargs:  # the signature of a generator's method has its very defaults
        with suppress(TypeError, ValueError):
            (bound := signature(function).bind(*args, **kwargs)).apply_defaults()
            args, kwargs = bound.args, bound.kwargs
    constants = tuple(None if isinstance(x, named.Input) else x for x in args)
    if not all(map(_is_constant, (*constants, *kwargs.values()))):
        return None
    terms = (x.term if isinstance(x, named.Input) else ("value", k) for k, x in enumerate(args))
    result = tuple(kind for kind, _ in kinds) if structure.kind else kinds[0][0]
    return PlainCall(function, tuple(terms), constants, kwargs, result)


def _is_constant(item: Any) -> bool:
    """Whether every call may be given this very object."""
    parts, structure = trees.flatten(item)
    is_flat = structure.kind in (None, tuple, type(None))
    is_flat &= not any(part.kind for part in structure.children)
    return is_flat and not any(isinstance(part, named.Input) for part in parts)


def _spelling(name: str, caller: _Caller) -> named.Spelling:
    """How files and text hold the call, if it is of a listed function."""
    is_method = name.startswith(listed.METHOD)
    known = METHODS.get(name.split(".")[-1]) if is_method else listed.functions().get(name)
    if caller.function is not known or caller.expected is None:
        return ()
    arguments = caller.arguments.copy()
    for number, (place, form) in enumerate(caller.forms.items()):
        assert form is not None
        arguments[place] = named.Input(_FORM_NAMES[form], number)
    args, kwargs = trees.unflatten(caller.structure, arguments)
    structure, kinds = caller.expected
    return named.spell(name, args, kwargs, _spell_result(structure, (order for _, order in kinds)))


def _spell_result(part: trees.Structure, orders: Iterator[Order]) -> Any:
    if part.kind is None:
        return ("output", *(next(orders) or ()))
    if part.kind is type(None):
        return None
    return ("tuple", *[_spell_result(child, orders) for child in part.children])


def _result_types(
    host: Host, label: str, arrays: Sequence[Array], inputs: Sequence[Traced], sized_by_values: bool
) -> dict[str, Any]:
    """The attributes that give the outputs' types, with a new symbol for each size that varies."""
    place = (label, host.recorder.builder.location)
    is_suspect = bool(symbols_in(tuple(x.shape for x in inputs)))
    sized_by_values |= is_suspect and host.recorder.is_structured
    varying = {
        (index, axis): size
        for index, array in enumerate(arrays)
        for axis, size in enumerate(array.shape)
        if sized_by_values or host.world.size_varies((*place, index, axis), size, is_suspect)
    }
    attrs = host.recorder.bind_sizes(list(varying.values()), *inputs)
    found = dict(zip(varying, map(symbol, attrs.get("binds", ())), strict=True))
    types = tuple(
        (
            array.dtype,
            tuple(found.get((index, axis), size) for axis, size in enumerate(array.shape)),
        )
        for index, array in enumerate(arrays)
    )
    return {**attrs, "types": types}


def _checked(label: str, item: Any) -> Array:
    if type(item) is np.ndarray or type(item) in NUMBERS or isinstance(item, np.generic):
        if (array := np.asarray(item)).dtype in DTYPE_NAMES:
            return array
    raise Unsupported(f"{label} returns a {type(item).__name__}", "Return arrays and numbers")
