"""Has IPython's %autoreload update jitted functions, as it does plain ones.

After a reload it copies each new function's code into the old function, which names from
`from module import f` still hold. It has a list of rules for what to copy, and this adds one.
Guards then see the new code.
"""

import sys
from types import FunctionType

from ..tracing.recording.proxies import Transparent

_EXTENSION = "IPython.extensions.autoreload"


def register() -> None:
    """Called whenever a function is jitted, which includes each reload of its module."""
    rules = getattr(sys.modules.get(_EXTENSION), "UPDATE_RULES", None)
    if isinstance(rules, list) and (_applies, _update) not in rules:
        rules.append((_applies, _update))


def _applies(old: object, new: object) -> bool:
    """The edit may have added or removed the decorator. Other objects are not ours to update."""
    kinds = (Transparent, FunctionType)
    return isinstance(old, kinds) and isinstance(new, kinds)


def _update(old: object, new: object) -> None:
    inner = (item.__wrapped__ if isinstance(item, Transparent) else item for item in (old, new))
    sys.modules[_EXTENSION].update_generic(*inner)
