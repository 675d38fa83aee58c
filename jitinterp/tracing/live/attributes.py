"""Attributes in a live call: what the ordinary tracer cannot read or set is done for real."""

from types import MemberDescriptorType
from typing import Any

from ...calls.guards import MISSING
from ..python.attributes import Attributes, class_of
from ..python.special import python_method
from ..recording.proxies import Function, Instance, Internal, Outside
from ..recording.traced import Traced
from ..stops import Raised, Unsupported
from .frame import LiveGenerator
from .objects import PresentingHost
from .world import is_inexact


class LiveAttributes(Attributes):
    def __init__(self, host: PresentingHost) -> None:
        super().__init__(host.world)
        self.host = host

    def get(self, item: Any, name: str) -> Any:
        host = self.host
        item, steps = host.present(item), host.steps
        if isinstance(item, LiveGenerator) and name in ("send", "throw", "close"):
            return Internal(getattr(item, name))
        if isinstance(item, Traced) and name == "tolist" and is_inexact(item):
            return Internal(lambda: self._as_list(item))
        try:
            return host.present(super().get(item, name))
        except Unsupported:
            if host.steps != steps:
                raise
        except Raised as raised:
            if host.steps != steps or not isinstance(raised.error, AttributeError):
                raise
            return host.arrange(getattr, item, name)  # for Python's own message
        return host.perform(getattr, item, name)

    def _as_list(self, x: Traced) -> Any:
        return list(map(self._as_list, x)) if x.ndim else self.host.call(self.get(x, "item"))

    def set(self, item: Any, name: str, value: Any, *, directly: bool = False) -> None:
        host, setter = self.host, object.__setattr__ if directly else setattr
        if isinstance(item, Instance):
            steps = host.steps
            try:
                return super().set(item, name, value, directly=directly)
            except Unsupported:
                if host.steps != steps:
                    raise
                host.realise(item)
        if isinstance(item, Function):
            host.arrange(setter, item, name, value)
        elif not isinstance(item, Outside):
            host.perform(setter, item, name, value)
        elif not directly and (hook := python_method(host, item, "setattr")) is not MISSING:
            host.call(hook, name, value)
        else:
            entry = self.in_class(class_of(item), name)
            if class_of(entry) is property and entry.object.fset is not None:
                host.call(self._part(entry, "fset"), item, value)
            elif (hook := python_method(host, entry, "set")) is not MISSING:
                host.call(hook, item, value)
            elif self._has(entry, "__set__") and not _is_slot(entry.object):
                host.perform(setter, item, name, value)
            else:
                host.arrange(setter, item, name, value)


def _is_slot(entry: Any) -> bool:
    return type(entry) is MemberDescriptorType and "__slots__" in vars(entry.__objclass__)
