"""Refuses to roll a loop that another thread could end.

A compiled loop reads outside state once, before its first pass, and would not see a flag change.
"""

import numpy as np

from ...tracing.recording.world import World
from ..flags import MayBeStopped


class Watch:
    """Looks at the branches of one loop that the tracer decides by itself."""

    def __init__(self, world: World, *, is_counted: bool) -> None:
        self._world, self._is_counted = world, is_counted
        self._first = self._recent = len(world.variables)

    def check(self, way_out: str | None) -> None:
        """`way_out` says how the side that is not taken would leave the loop, if it would."""
        world = self._world
        # An assertion is no way to stop a loop, unless it tests the flag itself.
        start, self._recent = (
            self._recent if way_out == "raise" else self._first,
            len(world.variables),
        )
        for guard in world.variables[start:] if way_out else ():
            if self._may_be_a_flag(world.objects[guard]):
                raise MayBeStopped(
                    f"the end of a loop depends on {world.guards[guard].label}, which another "
                    "thread could change",
                    "If none does, read it into a local variable before the loop",
                )

    def _may_be_a_flag(self, item: object) -> bool:
        """A `while` loop may wait for anything. A `for` loop ends in any case."""
        kind = type(item)
        if item is None or kind is str or (kind in (bool, int) and item in (0, 1)):
            return True
        return not self._is_counted and (
            kind in (int, float, list, dict, set) or isinstance(item, np.generic)
        )
