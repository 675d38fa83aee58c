"""Pure parts of the standard library, and np.errstate, whose own code the tracer cannot follow."""

import copy
import copyreg
import functools
import operator
import sys
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ...calls import errstate
from ...calls.guards import MISSING, Check, Read
from ..recording.plain import COLLECTIONS, is_plain
from ..recording.proxies import Function, Instance, Internal, Manager, Outside
from ..recording.rules import handles, is_known
from ..recording.traced import Form, Traced
from ..stops import LeftToNumPy, PythonOnly, Unsupported, vouched
from .attributes import class_of
from .containers import is_container
from .host import Host
from .special import python_method

GETTERS = (operator.itemgetter, operator.attrgetter)


@handles(*GETTERS)
def _getter(host: Host, kind: Any, first: Any, /, *rest: Any) -> Internal:
    def one(item: Any, key: Any) -> Any:
        if kind is operator.itemgetter:
            return host.call(operator.getitem, item, key)
        return functools.reduce(host.attributes.get, key.split("."), item)

    return Internal(
        lambda item: tuple(one(item, key) for key in (first, *rest)) if rest else one(item, first)
    )


def open_getter(host: Host, getter: Outside) -> Any:
    """An itemgetter or an attrgetter from outside. Its keys never change."""
    kind, keys = host.world.pin(getter).object.__reduce__()
    return host.call(kind, *(host.world.known(key, getter.label) for key in keys))


_GENERIC: Any = functools.singledispatch(print)
DISPATCHER = _GENERIC.__code__  # every generic function has it


def call_generic(host: Host, generic: Outside, /, *args: Any, **kwargs: Any) -> Any:
    """Call a `functools.singledispatch` function. Each call's guards ask it for its choice."""
    world, cls = host.world, class_of(args[0])
    host.attributes.get(args[0], "__class__")  # which stops if that is another class
    cell = world.pin(generic).object.__closure__[DISPATCHER.co_freevars.index("dispatch")]
    label, choose = f"{generic.label}.dispatch({cls.__name__})", cell.cell_contents
    request = world.shared((choose, cls), functools.partial(choose, cls), label)
    return host.call(world.get(Read.RESULT, request, None, label), *args, **kwargs)


def member_of(host: Host, cls: Outside, value: Any) -> Any:
    """`Colour(value)`, for a value that has a member already."""
    if class_of(value) is cls.object:
        return value
    members = host.attributes.in_class(cls.object, "_value2member_map_")
    if (member := host.world.entry(members, value)) is MISSING:
        raise Unsupported(f"it looks for a value that {cls.label} does not list")
    return member


@handles(functools.wraps)
def _wraps(host: Host, _: Any, wrapped: Any) -> Internal:
    """The names that it copies do not matter: reading one from a local function stops the trace."""

    is_function = is_known(wrapped) or class_of(wrapped) is FunctionType

    def decorate(wrapper: Any) -> Any:
        if not isinstance(wrapper, Function) or not is_function:
            raise Unsupported("it applies functools.wraps to something other than a local function")
        return wrapper

    return Internal(decorate)


@handles(SimpleNamespace)
def _namespace(host: Host, _: Any, /, **attributes: Any) -> Instance:
    return Instance(host.world.fixed(SimpleNamespace, "SimpleNamespace"), attributes)


@handles(copy.copy, copy.deepcopy)
def _copy(host: Host, function: Any, item: Any) -> Any:
    if isinstance(item, Traced):
        return host.call(np.copy, item) if item.form is Form.ARRAY else item
    if is_plain(item):
        return function(item)
    if function is copy.deepcopy:
        raise PythonOnly(f"it makes a deep copy of a {class_of(item).__name__}", "Copy the arrays")
    if type(item) in COLLECTIONS:
        return copy.copy(item)
    if is_container(item):
        return host.world.contents(item)
    if (method := python_method(host, item, "copy")) is not MISSING:
        return host.call(method)
    cls = host.attributes.class_value(class_of(item))
    if not isinstance(item, Outside | Instance) or not _is_copied_by_default(host, class_of(item)):
        raise Unsupported(f"it copies a {class_of(item).__name__}")
    result = host.call(object.__new__, cls)
    result.attributes.update(host.call(dict, host.call(vars, item)))
    return result


def _is_copied_by_default(host: Host, cls: type) -> bool:
    if any(vars(base).get("__slots__") for base in cls.__mro__):
        return False
    table = host.world.fixed(copyreg.dispatch_table, "copyreg.dispatch_table")
    hooks = "copy new reduce reduce_ex getstate setstate getnewargs getnewargs_ex getattr"
    for name in (f"__{hook}__" for hook in hooks.split()):
        entry = host.attributes.in_class(cls, name)
        entry = host.world.pin(entry).object if isinstance(entry, Outside) else entry
        if entry is not vars(object).get(name, MISSING):
            return False
    return host.world.item(table, cls, cls.__name__) is MISSING


# np.errstate.

ERRSTATE_WRAPPER = np.errstate()(print).__code__  # every function that it decorates has it
_MODES = ("all", "divide", "over", "under", "invalid")


@handles(np.errstate)
def _errstate(host: Host, _: Any, **modes: Any) -> Manager:
    if "call" in modes or not is_plain(modes):
        raise Unsupported("it sets an np.errstate callback")
    blocks: list[Any] = []

    def enter() -> None:
        if blocks:
            raise TypeError("an np.errstate is entered twice")
        with vouched(np.errstate, **modes):
            watched = errstate.watched(host.recorder.filtered)
        blocks.extend([errstate.raising(watched), host.recorder.watched])
        host.recorder.watch(watched)
        blocks[0].__enter__()

    def leave(*_: Any) -> None:
        block, outside = blocks
        block.__exit__(None, None, None)
        host.recorder.watch(outside)

    return Manager(enter, leave)


def call_under_errstate(host: Host, wrapper: Outside, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that has np.errstate as its decorator."""
    world, label = host.world, wrapper.label
    cells = zip(ERRSTATE_WRAPPER.co_freevars, world.pin(wrapper).object.__closure__, strict=True)
    closure = {name: cell.cell_contents for name, cell in cells}
    if closure["self"]._call is not np.errstate()._call:  # type: ignore[attr-defined]
        raise Unsupported("it sets an np.errstate callback")
    state = world.fixed(closure["self"], f"the np.errstate of {label}")
    modes = {name: world.get(Read.ATTRIBUTE, state, f"_{name}", state.label) for name in _MODES}
    block = _errstate(host, None, **modes)
    block.enter()
    try:
        return host.call(world.known(closure["func"], label), *args, **kwargs)
    finally:
        block.exit()


def heed_special_errors(host: Host, ufunc: Outside) -> None:
    """Guard `scipy.special.errstate`, which holds for the caller's thread and for no kernel."""
    world, module = host.world, sys.modules.get("scipy.special._ufuncs")
    if module is None or not world.keeps_guards or host.recorder.is_live:
        return
    if any(ufunc.object is item for item in vars(module).values()):
        getter = world.fixed(module.geterr, "scipy.special.geterr")
        guard = world.read(Read.RESULT, getter.guard, None, "scipy.special.geterr()")
        world.check(Check.EQUAL, guard, modes := world.objects[guard])
        if any(mode != "ignore" for kind, mode in modes.items() if kind != "memory"):
            raise LeftToNumPy("scipy.special.errstate is set")
