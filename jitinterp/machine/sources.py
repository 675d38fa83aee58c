"""The source text of this package's modules, for the keys of the disk cache.

Call these while `jitinterp` is being imported. The files may be replaced later, by an upgrade, and
a key must describe the code that this process runs.
"""

import hashlib
import sys
from types import ModuleType

_PACKAGE = __name__.split(".")[0]


def text_of(module: ModuleType) -> str:
    """It is empty if the package was installed without its source."""
    return module.__loader__.get_source(module.__name__) or ""  # type: ignore[union-attr]


def digest(*names: str) -> str:
    """Of the imported modules that have these names in the package, or lie under them."""
    prefixes = tuple(f"{_PACKAGE}.{name}." for name in names)
    found = sorted(name for name in list(sys.modules) if f"{name}.".startswith(prefixes))
    return hashlib.sha256(repr([text_of(sys.modules[name]) for name in found]).encode()).hexdigest()
