"""Names in the globals of a module, where a `lazy import` may still be waiting for its first use.

That use imports the module, which is the one effect that tracing has. It happens only once.
"""

import importlib.util
import sys
import types
from contextvars import Context
from functools import partial
from typing import Any

from ...calls.guards import MISSING, Read
from ..recording.proxies import Outside
from ..recording.world import World
from ..stops import Unsupported

_LAZY = getattr(types, "LazyImportType", None)
_LOAD_GLOBAL = (lambda: sys).__code__


def load_name(world: World, namespace: Outside, name: str, label: str) -> Any:
    """The value of a global, or MISSING."""
    if type(dict.get(namespace.object, name)) is _LAZY:
        Context().run(types.FunctionType(_LOAD_GLOBAL.replace(co_names=(name,)), namespace.object))
    found = world.get(Read.ITEM, namespace, name, label)
    if isinstance(found, Outside) and type(found.object) is _LAZY:
        raise Unsupported(f"{label} is a lazy import that has not taken effect", "Use it earlier")
    return found


def load_from_module(world: World, module: Outside, name: str) -> Any:
    """Like `load_name`. A package also gives a submodule that any code has imported lazily."""
    entries, label = vars(module.object), f"{module.label}.{name}"
    if _LAZY and name not in entries and "__path__" in entries:
        full = f"{entries.get('__name__')}.{name}"
        is_waiting = partial(vars(sys)["lazy_modules"].__contains__, full)
        if is_waiting() and importlib.util.find_spec(full):
            Context().run(getattr, module.object, name, MISSING)
        if name not in entries:
            question = world.shared(("lazy", full), is_waiting, f"{full!r} in sys.lazy_modules")
            world.get(Read.RESULT, question, None, question.label)
    return load_name(world, world.fixed(entries, module.label), name, label)
