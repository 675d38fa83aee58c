"""The steps of a scheduled stage. Views cost nothing, so they are not among them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jitinterp_ir import Dim

from ..vm.opcodes import Mode, Opcode
from .layout import View


class NativeStep:
    @property
    def used(self) -> tuple[View, ...]:
        """The memory that the step reads or writes."""
        return ()

    @property
    def may_fail(self) -> bool:
        return False

    @property
    def may_fail_late(self) -> bool:
        """Whether it may fail after it has had an effect."""
        return False


class _OnViews(NativeStep):
    views: tuple[View, ...]

    @property
    def used(self) -> tuple[View, ...]:
        return self.views


class _Check(NativeStep):
    @property
    def may_fail(self) -> bool:
        return True


@dataclass(frozen=True)
class LaunchStep(_OnViews):
    """A kernel, or one of NumPy's inner loops. `opcodes.Launch` explains the fields."""

    op: Opcode
    function: int
    views: tuple[View, ...]
    total: Dim
    parts: int
    mode: Mode
    call: tuple[Dim, ...]
    note: str
    watch: int = 0
    owner: object = None  # keeps `function` and its data alive
    can_fail: bool = False
    fails_late: bool = False

    @property
    def may_fail(self) -> bool:
        return self.can_fail or bool(self.watch)

    @property
    def may_fail_late(self) -> bool:
        return self.fails_late or bool(self.watch)


class CopyStep(LaunchStep):
    """A launch that copies the first of its views to the second."""


class Call:
    """A call of a Python object, which runs no Python if that is a builtin.

    An argument is a View, which becomes an array; a `Boxed`; the `Found` object of a guard; the
    result of another Call, which is made only once; a tuple of arguments; or a constant.
    """

    def __init__(self, function: Any, *arguments: Any) -> None:
        self.function, self.arguments = function, arguments


class TypedCall(Call):
    """A call that drops the run unless its result is of just this class, and of this length."""

    def __init__(
        self, kind: type, function: Any, *arguments: Any, length: int | None = None
    ) -> None:
        super().__init__(function, *arguments)
        self.kind, self.length = kind, length


@dataclass(frozen=True)
class Boxed:
    """An argument that is a view's one element, as a new NumPy scalar or Python number."""

    view: View
    is_python: bool


def views_in(argument: Any, *, boxed: bool = True) -> Iterator[View]:
    if isinstance(argument, View):
        yield argument
    elif isinstance(argument, Boxed):
        yield from [argument.view] if boxed else []
    elif isinstance(argument, Call | tuple):
        for part in argument.arguments if isinstance(argument, Call) else argument:
            yield from views_in(part, boxed=boxed)


@dataclass(frozen=True)
class CallStep(NativeStep):
    """`results` are the C-ordered arrays that the call returns, each taken by a Call of its own.

    `binds` lists the symbols that are read off their shapes. Unless `watch` is None, NumPy raises
    on those floating-point errors during the call, and says nothing of others.
    """

    call: Call
    note: str
    results: tuple[tuple[Call, View], ...] = ()
    binds: tuple[str, ...] = ()
    can_fail: bool = False
    watch: int | None = None
    lends: bool = False  # the callee may keep its arguments, so none may be in the arena
    fails_late: bool = False
    is_checked: bool = False  # a result that is missing or read-only drops the run

    @property
    def may_fail(self) -> bool:
        return self.can_fail or bool(self.watch)

    @property
    def may_fail_late(self) -> bool:
        return self.fails_late or bool(self.watch)

    @property
    def used(self) -> tuple[View, ...]:
        return tuple(views_in(self.call))


@dataclass(frozen=True)
class UndoStep(NativeStep):
    """Runs `save` now, and `restore` if the run is dropped later."""

    save: LaunchStep | CallStep
    restore: LaunchStep | CallStep

    @property
    def used(self) -> tuple[View, ...]:
        return self.save.used


@dataclass(frozen=True)
class GuardStep(_OnViews, _Check):
    views: tuple[View]
    expect: bool
    note: str


@dataclass(frozen=True)
class CheckStep(_Check):
    """A size that is known only now must not be negative."""

    dim: Dim


@dataclass(frozen=True)
class SizeStep(_OnViews):
    """Arithmetic on data-dependent sizes can overflow here. Any other is done before the steps."""

    views: tuple[View]
    dim: Dim
    can_fail: bool = False

    @property
    def may_fail(self) -> bool:
        return self.can_fail


@dataclass(frozen=True)
class DefineStep(_OnViews, _Check):
    views: tuple[View]
    name: str
    sign: int


@dataclass(frozen=True)
class ControlStep(_OnViews):
    """An instruction of `jumps`. `label` is its place in the bytecode, and `to` another's."""

    op: str
    label: int
    views: tuple[View, ...] = ()
    to: int = 0
