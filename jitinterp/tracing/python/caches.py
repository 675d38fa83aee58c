"""Calls of functions under `functools.lru_cache` and `functools.cache`.

A cached result is outside state: it can be edited or evicted. So each call's guards look in the
cache, and only if the entry is there do they ask the wrapper for it, which then runs no user code.
"""

import gc
from contextvars import Context
from functools import partial
from typing import Any

from ...calls.guards import MISSING, Check, Read
from ..recording.proxies import Outside
from ..recording.rules import name_of
from ..stops import PythonOnly, Unsupported
from .host import Host


def call_cached(host: Host, found: Outside, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    world, name = host.world, name_of(found.object)
    wrapper = world.pin(found).object
    function, entries, mark = _parts(wrapper)
    parameters = wrapper.cache_parameters()
    real_args, real_kwargs = world.key(args), {k: world.key(v) for k, v in kwargs.items()}
    if parameters["maxsize"] == 0:
        return host.call(world.known(function, found.label), *args, **kwargs)
    key = _key(real_args, real_kwargs, mark, parameters["typed"])
    request = partial(wrapper, *real_args, **real_kwargs)
    label = f"{found.label}({', '.join(map(world.describe_key, [*args, *kwargs.values()]))})"
    place = (Read.ITEM, world.fixed(entries, "a cache").guard, key, f"the cache entry of {label}")

    if key not in entries:
        try:
            _prove_pure(host, world.known(function, found.label), args, kwargs)
        except (Unsupported, Exception) as stop:
            world.check(Check.IS, world.read(*place), MISSING)
            if not isinstance(stop, Unsupported):
                raise
            raise PythonOnly(
                f"{name} has yet to cache its result, and {stop.cause}",
                "Nothing is needed: later calls will find the result",
            ) from None
        Context().run(request)
    guard = world.read(*place)
    if world.objects[guard] is MISSING:
        raise Unsupported(f"the cache of {name} is not laid out as expected")
    world.check(Check.TYPE, guard, type(world.objects[guard]))
    if parameters["maxsize"] is None:
        world.guards[guard] = world.guards[guard]._replace(label=label)
        return world.value(guard)
    # This entry is a link in the order of use. A cache that is full can lose it to the next miss.
    return world.get(Read.RESULT, world.shared((id(wrapper), key), request, label), None, label)


def _parts(wrapper: Any) -> tuple[Any, dict[Any, Any], object]:
    """The function, the table and the marker of keywords, which only the collector can see."""
    parts = gc.get_referents(wrapper)
    for index, part in reversed(list(enumerate(parts))):
        if type(part) is object:
            neighbours = [
                item for item in parts[index - 2 : index + 3] if item is not vars(wrapper)
            ]
            tables = [item for item in neighbours if type(item) is dict]
            if len(tables) == 1 and any(item is wrapper.__wrapped__ for item in neighbours):
                return wrapper.__wrapped__, tables[0], part
    raise Unsupported(f"the cache of {name_of(wrapper)} is not laid out as expected")


def _key(args: tuple[Any, ...], kwargs: dict[str, Any], mark: object, typed: bool) -> Any:
    if not kwargs and not typed:
        return args[0] if len(args) == 1 and type(args[0]) in (int, str) else args
    key = (*args, mark, *(part for pair in kwargs.items() for part in pair)) if kwargs else args
    return (*key, *map(type, (*args, *kwargs.values()))) if typed else key


def _prove_pure(host: Host, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Stop unless filling the cache now is the same as filling it when the function gets here."""
    if host.world.written or host.world.pending:
        raise Unsupported("something outside has been written before it")
    with host.recorder.inner_region():  # which refuses writes and draws, and keeps no node
        host.call(function, *args, **kwargs)
