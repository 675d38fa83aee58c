"""Parts of Python that a live call does by itself, so that derivatives pass through them."""

import contextlib
import copy
from abc import ABCMeta
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from ..python.attributes import class_of
from ..recording.proxies import Bound, Internal, Outside
from ..recording.traced import Form, Traced
from ..tracer import display_name
from .objects import PresentingHost
from .reach import CONTAINERS, is_followed


def is_unusual_class(cls: Any) -> bool:
    """One with an `__init__` to interpret, and a metaclass or a container among its bases."""
    if type(cls.__init__) is not FunctionType or not is_followed(cls.__init__):
        return False
    return not issubclass(cls, Enum) and (
        type(cls) not in (type, ABCMeta) or issubclass(cls, CONTAINERS)
    )


def construct(
    host: PresentingHost, cls: Outside, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """`type.__call__`, for a class of any metaclass."""
    new = cls.object.__new__
    if any(new is base.__new__ for base in (object, *CONTAINERS)):
        item = host.arrange(new, cls)
    else:
        item = host.call(host.world.known(new, "__new__"), cls, *args, **kwargs)
    if issubclass(class_of(item), cls.object):
        host.call(host.attributes.special(item, "__init__"), *args, **kwargs)
    return item


def context_manager(
    host: PresentingHost, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A real manager around an interpreted generator, so that derivatives pass through it."""
    start = Bound(host.world.known(function, display_name(function)), args, kwargs)
    real = host.realise(Internal(lambda: host.call(start)))
    return host.arrange(contextlib.contextmanager(real))


def deep_copy(host: PresentingHost, item: Any, copies: dict[int, Any]) -> Any:
    item = host.present(item)
    if id(item) not in copies:
        is_outside = type(item) is Outside and type(item.object) in (list, dict)
        parts = host.world.contents(item) if is_outside else item
        if isinstance(item, Traced):
            made = host.call(np.copy, item) if item.form is Form.ARRAY else item
        elif type(parts) is dict:
            made = {key: deep_copy(host, part, copies) for key, part in parts.items()}
        elif type(parts) in (list, tuple):
            made = type(parts)(deep_copy(host, part, copies) for part in parts)
        else:
            made = host.perform(copy.deepcopy, item)
        copies[id(item)] = item, made
    return copies[id(item)][1]
