"""Changing dicts, lists and deques. For those from outside, each change is a pending write."""

import operator
from collections import OrderedDict, defaultdict, deque
from typing import Any

from ...calls.guards import MISSING, Read
from ..recording.pending import Place
from ..recording.proxies import Outside, Proxy
from ..recording.rules import handles, substitute
from ..recording.stores import check_may_write, delete, store
from ..recording.traced import Traced
from ..stops import STORE_IT, Raised, Unsupported, vouched
from .attributes import class_of, unusable
from .containers import as_entries, call_plain_method, inherits, is_deque
from .host import Host
from .special import python_method


@handles(operator.setitem, operator.delitem)
def _change_item(host: Host, function: Any, container: Any, *args: Any) -> Any:
    if isinstance(container, Traced):
        return MISSING
    if (method := python_method(host, container, function.__name__)) is not MISSING:
        return host.call(method, *args)
    if not isinstance(container, Proxy):
        return function(container, *args)
    name = f"__{function.__name__}__"
    for kind in (OrderedDict, dict, list):
        if inherits(host, container, name, kind):
            return host.call(getattr(kind, name), container, *args)
    raise Unsupported(f"it changes {getattr(container, 'label', 'an object')}", STORE_IT)


def _is_own(function: Any, container: Any) -> bool:
    """Whether the function has made the container. Otherwise it is an outside one that fits."""
    kind = function.__objclass__
    if not issubclass(class_of(container), kind):
        raise TypeError(f"{function.__name__} needs a {kind.__name__}")
    if not isinstance(container, Proxy):
        return True
    is_ordered = issubclass(class_of(container), OrderedDict)
    if not isinstance(container, Outside) or (kind is dict and is_ordered):
        raise unusable(container)
    return False


# Dicts.


def _place(host: Host, mapping: Outside, key: Any) -> Place:
    real = host.world.key(key)
    return Place(Read.ITEM, mapping, real, f"{mapping.label}[{host.world.describe_key(real)}]")


@handles(dict.__setitem__, dict.__delitem__, OrderedDict.__setitem__, OrderedDict.__delitem__)
def _change_entry(host: Host, function: Any, mapping: Any, key: Any, *value: Any) -> Any:
    if _is_own(function, mapping):
        return function(mapping, key, *value)
    place = _place(host, mapping, key)
    if function.__name__ == "__setitem__":
        return store(host.world, place, *value)
    if host.world.get(*place) is MISSING:
        raise Raised(KeyError())
    return delete(host.world, place)


@handles(dict.setdefault, dict.pop)
def _get_and_change(host: Host, function: Any, mapping: Any, key: Any, /, *default: Any) -> Any:
    if _is_own(function, mapping):
        return function(mapping, key, *default)
    place = _place(host, mapping, key)
    if (found := host.world.get(*place)) is MISSING:
        found = vouched(function, {}, None, *default)
        if function is dict.setdefault:
            host.world.pending.claimed.append(place)
            store(host.world, place, found)
    elif function({None: found}, None, *default) is found and function is dict.pop:
        delete(host.world, place)
    return found


@handles(dict.update, dict.clear)
def _change_all(host: Host, function: Any, mapping: Any, /, *args: Any, **kwargs: Any) -> None:
    entries = mapping if _is_own(function, mapping) else {}
    function(entries, *(as_entries(host, item) for item in args), **kwargs)
    if entries is mapping:
        return
    for key in host.world.keys(mapping) if function is dict.clear else ():
        delete(host.world, Place(Read.ITEM, mapping, key, f"an entry of {mapping.label}"))
    for key, value in entries.items():
        store(host.world, _place(host, mapping, key), value)


@handles(defaultdict.__missing__)
def _make_default(host: Host, function: Any, mapping: Any, key: Any) -> Any:
    _is_own(function, mapping)
    label = f"{mapping.label}.default_factory"
    if (factory := host.world.get(Read.ATTRIBUTE, mapping, "default_factory", label)) is None:
        raise Raised(KeyError())
    host.call(operator.setitem, mapping, key, value := host.call(factory))
    return value


# Lists and deques.


@handles(list.append, list.extend, deque.append, deque.extend)
def _append(host: Host, function: Any, sequence: Any, given: Any, /) -> Any:
    if _is_own(function, sequence):
        return function(sequence, given)
    world = host.world
    check_may_write(world, sequence.label)
    if function.__objclass__ is deque and not is_deque(sequence):
        raise unusable(sequence)
    if function.__name__ == "append":
        items = [given]
    elif isinstance(given, Traced) or class_of(given) in (list, tuple, deque, range):
        items = list(host.call(iter, given))
    else:  # which may look at the list as it grows
        for item in host.call(iter, given):
            host.call(function.__objclass__.append, sequence, item)
        return None
    resizing = world.pending.resizing(sequence)
    if resizing.whole is not None or _followers(host, sequence):
        return _rearrange(host, function.__objclass__.extend, sequence, items)
    world.expect_resizing(sequence)
    world.pending.writers.append(sequence.guard)
    for item in items:
        host.append_to(resizing, item)
    return None


def _followers(host: Host, sequence: Outside) -> list[Any]:
    is_in_region = host.recorder.region is not None
    copies = host.world.pending.mirrors(sequence.object, is_in_region=is_in_region)
    if copies and is_deque(sequence):
        raise Unsupported(f"it changes {sequence.label} while it goes through it")
    return copies


@handles(list.__setitem__)
def _set_item(host: Host, function: Any, sequence: Any, index: Any, value: Any) -> Any:
    if _is_own(function, sequence):
        return function(sequence, index, value)
    if type(index) is slice or id(sequence.object) in host.world.pending.resizings:
        return _rearrange(host, function, sequence, index, value)
    index = vouched(range(host.world.length(sequence)).__getitem__, operator.index(index))
    place = Place(Read.LIST_ITEM, sequence, index, f"{sequence.label}[{index}]")
    return store(host.world, place, value)


@handles(list.pop, list.insert, list.clear, list.reverse, list.remove, list.sort, list.__delitem__)
@handles(deque.pop, deque.popleft, deque.appendleft, deque.extendleft, deque.clear, deque.rotate)
def _rearrange(host: Host, function: Any, sequence: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Any other change is made to a copy, which then stands for the original."""
    world, name = host.world, function.__name__
    if _is_own(function, sequence):
        whole, followers = sequence, []
    else:
        check_may_write(world, sequence.label)
        if host.recorder.region is not None:
            raise Unsupported(f"a loop or a branch rearranges {sequence.label}")
        if function.__objclass__ is deque and not is_deque(sequence):
            raise unusable(sequence)
        whole, followers = world.contents(sequence), _followers(host, sequence)
        world.pending.resizing(sequence).whole = whole
        world.pending.writers.append(sequence.guard)
    if name.startswith("__"):
        args = (substitute(args[0], host.recorder.concrete), *args[1:])
        result = function(whole, *args)
    else:
        method = getattr(whole, name)
        is_list = type(whole) is list
        result = call_plain_method(host, method, args, kwargs) if is_list else method(*args)
    for copy in followers:
        copy[:] = whole
    return result
