"""The steps of a `match` statement. Each gives a tuple of the parts that it finds, or None."""

from typing import Any

from ...calls.guards import MISSING
from ..recording.proxies import Outside
from .attributes import class_of
from .host import Host

_MATCHES_ITSELF = 1 << 22  # as in `case float(value)`


def has_flag(host: Host, subject: Any, flag: int) -> bool:
    """Whether it counts as a sequence, or as a mapping. `ABC.register` can change that."""
    if isinstance(subject, Outside):
        host.world.note_registrations()
    return bool(class_of(subject).__flags__ & flag)


def match_keys(host: Host, subject: Any, keys: tuple[Any, ...]) -> tuple[Any, ...] | None:
    if len(set(keys)) != len(keys):
        raise ValueError("a pattern has a key twice")
    absent: list[Any] = []
    values = []
    for key in keys:
        values.append(host.call(host.attributes.get(subject, "get"), key, absent))
        if values[-1] is absent:
            return None
    return tuple(values)


def match_class(
    host: Host, subject: Any, cls: Any, names: tuple[str, ...], count: int
) -> tuple[Any, ...] | None:
    real = cls.object if isinstance(cls, Outside) else cls
    if not issubclass(type(real), type):
        raise TypeError("a pattern calls something that is not a class")
    if not host.call(isinstance, subject, cls):
        return None
    values = []
    if count:
        positional = host.attributes.in_class(real, "__match_args__")
        if positional is MISSING and count == 1 and real.__flags__ & _MATCHES_ITSELF:
            values.append(subject)
        elif type(positional) is tuple and count <= len(positional):
            names = positional[:count] + names
        else:
            raise TypeError("a pattern has too many parts")
    if len(set(names)) != len(names):
        raise TypeError("a pattern has an attribute twice")
    absent: list[Any] = []
    for name in names:
        values.append(host.call(getattr, subject, name, absent))
        if values[-1] is absent:
            return None
    return tuple(values)
