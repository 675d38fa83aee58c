"""Remembers the paths on which a function keeps raising, so that they are not traced each time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..linker.dispatcher import Outcome
from ..tracing.stops import Unsupported
from ..tracing.tracer import Recording
from .specialisation import Specialisation

PATIENCE = 50  # errors at one line, before its path is remembered
MAX_PATHS = 8


class RaisingPaths:
    """The guards of a path do not prove that a call raises, since an error may depend on values.

    So a path is only a bet, placed after every compiled trace has refused the call. The plain
    function is right either way, and a path is forgotten as soon as a call returns from it.
    """

    def __init__(self) -> None:
        self._paths: list[Specialisation] = []
        self._errors = Counter[object]()

    def note(self, recording: Recording) -> None:
        """The trace has stopped, and the plain function has then raised."""
        assert recording.stop is not None
        place = recording.stop.location
        self._errors[place] += 1
        if self._errors[place] >= PATIENCE:
            del self._errors[place]
            # The first stop's cause has a traceback, which would keep that call's arrays alive.
            path = Specialisation(replace(recording, stop=Unsupported("it raises")), fuse=False)
            self._paths = [path, *self._paths[: MAX_PATHS - 1]]

    def find(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Specialisation | None:
        taken = (path for path in self._paths if path.run(None, args, kwargs) is Outcome.PLAIN)
        return next(taken, None)

    def forget(self, path: Specialisation) -> None:
        self._paths = [other for other in self._paths if other is not path]
