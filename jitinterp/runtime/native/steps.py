"""The steps of a scheduled stage. Views cost nothing, so they are not among them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from jitinterp_ir import Dim

from .layout import View
from .opcodes import Mode, Op


@dataclass(frozen=True)
class LaunchStep:
    """A kernel, or one of NumPy's inner loops. `opcodes.Launch` explains the fields."""

    op: Op
    function: int
    views: tuple[View, ...]
    total: Dim
    parts: int
    mode: Mode
    call: tuple[Dim, ...]
    note: str
    watch: int = 0
    owner: object = None  # keeps `function` and its data alive


@dataclass(frozen=True)
class CallbackStep:
    """`function(*views)`, in Python, for an op with no native form."""

    function: Callable[..., None]
    views: tuple[View, ...]
    note: str


@dataclass(frozen=True)
class GuardStep:
    views: tuple[View]
    expect: bool
    note: str


@dataclass(frozen=True)
class SizeStep:
    views: tuple[View]
    dim: Dim


Step: TypeAlias = LaunchStep | CallbackStep | GuardStep | SizeStep
