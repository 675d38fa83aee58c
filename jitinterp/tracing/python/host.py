"""What frames and handlers need of the interpreter, which imports them."""

from typing import Any, Protocol

from jitinterp_ir import Location

from ..recording.budget import Budget
from ..recording.pending import Resizing
from ..recording.proxies import Function, Outside
from ..recording.recorder import Recorder
from ..recording.rules import Rule
from ..recording.world import World
from ..stops import Position
from .attributes import Attributes


class Host(Protocol):
    recorder: Recorder
    budget: Budget
    attributes: Attributes
    frames: list[Any]
    handling: BaseException | None

    @property
    def world(self) -> World: ...
    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...
    def apply_rule(self, rule: Rule, /, *args: Any, **kwargs: Any) -> Any: ...
    def location(self) -> Location | None: ...
    def positions(self) -> tuple[Position, ...]: ...

    def operand(self, item: Any) -> Any: ...
    def append_to(self, resizing: Resizing, item: Any) -> None: ...

    def load_global(self, function: Function, name: str) -> Any: ...
    def load_cell(self, cell: Outside, name: str) -> Any: ...
    def import_from(self, module: Outside, name: str) -> Any: ...
    def import_module(self, function: Function, name: str, names: Any, level: int) -> Any: ...
