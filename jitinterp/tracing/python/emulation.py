"""Classes whose operations have rules of their own, so the tracer does not follow their code."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..recording.proxies import Emulated, Outside
from ..recording.world import World


class Emulator(NamedTuple):
    """Either function gives MISSING to leave the matter to the tracer."""

    call: Callable[..., Any]  # takes the host, a builtin, and its arguments as a tuple and a dict
    attribute: Callable[[World, Any, str], Any]


# By the package and the name of the class, so that its library need not be imported.
EMULATORS: dict[tuple[str, str], Emulator] = {}


def emulator_of(world: World, item: Any) -> Emulator | None:
    """They read through guards, which a standalone graph and a live call do not have."""
    if not isinstance(item, Outside | Emulated) or not world.keeps_guards or world.recorder.is_live:
        return None
    cls = item.cls if isinstance(item, Emulated) else type(item.object)
    if type(cls) is not type:
        return None
    return EMULATORS.get((str(cls.__module__).partition(".")[0], cls.__name__))
