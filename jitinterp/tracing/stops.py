"""The two ways in which tracing leaves the straight path."""

from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from jitinterp_ir import Location

MOVE_IT_OUT = "Move that out of the jitted function"
STORE_IT = "Return the new value, and store it in the caller"
MEMO_REMEDY = (
    "Bypass the memo when you differentiate, or if there is none, compare stop_gradient(x) instead"
)


class Position(NamedTuple):
    code: CodeType
    index: int  # type: ignore[assignment]  # among its decoded instructions


class Unsupported(BaseException):
    """The function does something that the tracer cannot vouch for. Nothing has been done yet.

    It is not an Exception, so that no builtin on the way takes it for an error of its own.
    """

    def __init__(self, cause: str, remedy: str = MOVE_IT_OUT) -> None:
        super().__init__(cause)
        self.cause, self.remedy = cause, remedy
        self.location: Location | None = None
        self.frames: tuple[Position, ...] = ()  # the outermost first
        self.before_raise = False  # the function is about to raise in any case

    @property
    def deserves_a_warning(self) -> bool:
        """Whether it is a limit of the compiler's that the user can lift, and no unknown call."""
        return not isinstance(self, PythonOnly) and self.remedy not in (MOVE_IT_OUT, STORE_IT)

    def explain(self, name: str, verdict: str) -> str:
        place = f"{self.location}: " if self.location else ""
        return f"{place}{name} {verdict}, because {self.cause}. {self.remedy}."


class PythonOnly(Unsupported):
    """The step is about objects that only Python can handle."""


class Unknown(PythonOnly):
    """A call that has to be made for real. Unrolling the loops before it would not help."""


class NoRule(Unknown):
    def __init__(self, name: str) -> None:
        super().__init__(f"it calls {name}, which cannot be compiled")
        self.name = name


class LoopInPython(Unknown):
    def __init__(self, cause: str) -> None:
        super().__init__(f"a loop runs in Python, since {cause}")


class NeedsPlainRun(Unsupported):
    """No one instruction is at fault, so the whole function falls back."""


class LeftToNumPy(Unsupported):
    """The caller has asked to hear of errors that only the plain function can report.

    That is no shortcoming of the function, so it gives no warning, and `strict=True` allows it.
    """


class Raised(Exception):
    """An exception that the function would raise on every call that passes the guards so far.

    The function's own handlers may catch it. Any other exception ends the trace, since it may
    depend on the values or be the tracer's own fault.
    """

    def __init__(self, error: BaseException) -> None:
        super().__init__(error)
        self.error = error


def vouched(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a builtin on plain values, whose errors are therefore the function's own."""
    try:
        return function(*args, **kwargs)
    except (MemoryError, RecursionError, Raised):
        raise
    except Exception as error:
        raise Raised(error) from None


class VariesByPass(Unsupported):
    """Code in a compiled loop needs, as a plain value, something that each pass changes."""


class NeedsPeeling(Unsupported):
    """The first pass of a loop does something that later ones do not, so it must be in line."""


class NeedsValues(Unsupported):
    """A decision rests on the result of a loop or a branch that the tracer has not run."""
