"""Python's attribute lookup, on the values of the traced program."""

from collections import namedtuple
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from ..calls.guards import MISSING, Read, class_attribute
from .plain import COLLECTIONS, ITERATORS, is_atom, is_plain_class
from .proxies import (
    Bound,
    Function,
    Instance,
    Internal,
    Manager,
    Outside,
    Proxy,
    Record,
    Super,
    Transparent,
)
from .recorder import current
from .rules import ATTRIBUTES, METHODS, adopt, is_known
from .stops import Raised, Unsupported, vouched
from .traced import Form, Traced
from .world import IMMUTABLE_TYPE, World

_FIELD = type(namedtuple("_", "field").field)  # type: ignore[attr-defined]
_GENERIC = [cls.__getattribute__ for cls in (object, SimpleNamespace, tuple, list, dict)]
_C_METHODS = (WrapperDescriptorType, MethodDescriptorType, ClassMethodDescriptorType)
_NAMES = ("__name__", "__qualname__", "__module__")


def class_of(item: Any) -> type:
    """What `type(item)` is in the user's program."""
    if isinstance(item, Traced):
        return np.ndarray if item.form is Form.ARRAY else type(item.real())
    if isinstance(item, Instance | Record):
        cls: type = item.cls.object
        return cls
    if isinstance(item, Outside):
        return type(item.object)
    if isinstance(item, Function):
        return FunctionType
    if isinstance(item, Proxy):
        raise Unsupported("it asks for the type of a method or of a generator")
    return type(item)


class Attributes:
    def __init__(self, world: World) -> None:
        self.world = world

    def class_value(self, cls: type) -> Any:
        return cls if is_plain_class(cls) or is_known(cls) else self.world.fixed(cls, cls.__name__)

    def in_class(self, cls: type, name: str) -> Any:
        """The raw entry for `name` in a class or its bases, or MISSING."""
        entry, label = class_attribute(cls, name), f"{cls.__name__}.{name}"
        if not cls.__flags__ & IMMUTABLE_TYPE:
            return self.world.get(
                Read.CLASS_ATTRIBUTE, self.world.fixed(cls, cls.__name__), name, label
            )
        return (
            entry
            if entry is MISSING or entry is None or is_known(entry)
            else self.world.fixed(entry, label)
        )

    def special(self, item: Any, name: str) -> Any:
        """A special method, bound, or MISSING. Python looks these up on the class alone."""
        if isinstance(item, Manager):
            return Internal(getattr(item, name.strip("_")))
        entry = self.in_class(class_of(item), name)
        return entry if entry is MISSING else self.bind(entry, item, class_of(item), name)

    def get(self, item: Any, name: str) -> Any:
        if name == "__class__":
            return self.class_value(class_of(item))
        if isinstance(item, Traced):
            return self._of_traced(item, name)
        if isinstance(item, Super):
            return self._of_super(item, name)
        if not isinstance(item, Proxy):
            return self._of_plain(item, name)
        cls = class_of(item)
        if isinstance(item, Outside) and issubclass(cls, type):
            found = self._of_class(item, name)
        elif isinstance(item, Outside) and cls is ModuleType:
            found = self._of_module(item, name)
        elif isinstance(item, Outside) and cls is FunctionType and name in _NAMES:
            found = self.world.get(Read.ATTRIBUTE, item, name, f"{item.label}.{name}")
        elif isinstance(item, Function):
            raise Unsupported(f"it reads {name} of a local function")
        else:
            found = self._of_instance(item, cls, name)
        if found is MISSING:
            raise Raised(AttributeError(name))
        return found

    def set(self, item: Any, name: str, value: Any, *, directly: bool = False) -> None:
        """`directly` is `object.__setattr__`."""
        if not isinstance(item, Instance):
            label = item.label if isinstance(item, Outside) else class_of(item).__name__
            raise Unsupported(
                f"it sets {label}.{name}", "Return the new value, and store it in the caller"
            )
        cls = class_of(item)
        entry = self.in_class(cls, name)
        if not directly:
            current().call(self.special(item, "__setattr__"), name, value)
        elif class_of(entry) is property:
            current().call(self._part(entry, "fset"), item, value)
        elif class_of(entry) is not MemberDescriptorType and (
            self._is_data_descriptor(entry) or not cls.__dictoffset__
        ):
            raise Unsupported(f"it sets {cls.__name__}.{name} through a descriptor")
        else:
            item.attributes[name] = value

    def bind(self, entry: Any, receiver: Any, cls: type, name: str) -> Any:
        """The descriptor protocol. `receiver` is MISSING for a lookup on the class itself."""
        if not isinstance(entry, Outside):
            is_method = is_known(entry) and hasattr(type(entry), "__get__")
            return Bound(entry, (receiver,)) if is_method and receiver is not MISSING else entry
        kind = type(entry.object)
        if kind is staticmethod:
            return self._part(entry, "__func__")
        if kind is classmethod:
            return Bound(self._part(entry, "__func__"), (self.class_value(cls),))
        if issubclass(kind, Transparent) and not entry.object.binds:
            return entry
        if kind is FunctionType or kind in _C_METHODS or issubclass(kind, Transparent):
            return entry if receiver is MISSING else Bound(entry, (receiver,))
        if self.in_class(kind, "__get__") is MISSING:
            return entry
        if kind is property and receiver is not MISSING:
            return current().call(self._part(entry, "fget"), receiver)
        if kind is _FIELD and isinstance(receiver, Record):
            return receiver.items[self.world.pin(entry).object.__reduce__()[1][0]]
        if kind is MemberDescriptorType and isinstance(receiver, Instance):
            return receiver.attributes.get(name, MISSING)
        if kind is MemberDescriptorType and isinstance(receiver, Outside):
            return self._part(receiver, name)
        getter = self.special(entry, "__get__")
        return current().call(
            getter, None if receiver is MISSING else receiver, self.class_value(cls)
        )

    def _part(self, owner: Outside, name: str) -> Any:
        return self.world.get(Read.ATTRIBUTE, owner, name, f"{owner.label}.{name}")

    def _is_data_descriptor(self, entry: Any) -> bool:
        return (
            isinstance(entry, Outside)
            and self.in_class(type(entry.object), "__set__") is not MISSING
        )

    def _of_instance(self, item: Proxy, cls: type, name: str) -> Any:
        if issubclass(cls, np.ndarray | np.generic):
            raise unusable(item)
        hook = self.in_class(cls, "__getattribute__")
        if not any(self.world.pin(hook).object is generic for generic in _GENERIC):
            raise Unsupported(f"it reads {name} of a {cls.__name__}, which has its own lookup")
        entry, found = self.in_class(cls, name), MISSING
        if not self._is_data_descriptor(entry):
            if isinstance(item, Instance):
                found = item.attributes.get(name, MISSING)
            elif isinstance(item, Outside) and cls.__dictoffset__:
                entries = self.world.read(
                    Read.ATTRIBUTE, item.row, "__dict__", f"vars({item.label})"
                )
                found = self.world.value(
                    self.world.read(Read.ITEM, entries, name, f"{item.label}.{name}")
                )
        if found is MISSING and entry is not MISSING:
            found = self.bind(entry, item, cls, name)
        if found is MISSING and (hook := self.special(item, "__getattr__")) is not MISSING:
            return current().call(hook, name)
        return found

    def _of_module(self, module: Outside, name: str) -> Any:
        entries = self.world.fixed(vars(module.object), module.label)
        found = self.world.get(Read.ITEM, entries, name, f"{module.label}.{name}")
        if found is not MISSING:
            return found
        hook = self.world.get(Read.ITEM, entries, "__getattr__", f"{module.label}.__getattr__")
        return hook if hook is MISSING else current().call(hook, name)

    def _of_class(self, cls: Outside, name: str) -> Any:
        if name in _NAMES[:2]:
            return self._part(cls, name)
        entry = self.in_class(cls.object, name)
        if class_attribute(type(cls.object), name) is not MISSING or (
            entry is MISSING and class_attribute(type(cls.object), "__getattr__") is not MISSING
        ):
            if name not in ("__init__", "__new__", "__call__") or entry is MISSING:
                raise Unsupported(f"it reads {name} from the metaclass of {cls.label}")
        return entry if entry is MISSING else self.bind(entry, MISSING, cls.object, name)

    def _of_super(self, item: Super, name: str) -> Any:
        cls = class_of(item.receiver)
        if item.after not in cls.__mro__:
            raise Unsupported("it calls super() outside an instance method")
        for base in cls.__mro__[cls.__mro__.index(item.after) + 1 :]:
            if name in vars(base):
                return self.bind(self.in_class(base, name), item.receiver, cls, name)
        raise Raised(AttributeError(name))

    def _of_traced(self, x: Traced, name: str) -> Any:
        if not hasattr(class_of(x), name):
            raise Raised(AttributeError(name))
        if name in ATTRIBUTES:
            return ATTRIBUTES[name](x)
        if name in METHODS:
            return Bound(METHODS[name], (x,))
        raise Unsupported(f"it uses {class_of(x).__name__}.{name}, which has no rule")

    def _of_plain(self, item: Any, name: str) -> Any:
        kind = type(item)
        known = is_atom(item) or kind in COLLECTIONS | ITERATORS | {slice} or is_known(item)
        if not known and not isinstance(item, BaseException):
            raise Unsupported(f"it reads {name} of a {kind.__name__}")
        found = vouched(getattr, item, name)
        if type(found) is BuiltinFunctionType and found.__self__ is item and not is_known(item):
            if name.startswith("_"):
                raise Unsupported(f"it uses {kind.__name__}.{name}")
            return found
        if kind is slice or is_known(found):
            return found
        unbound = class_attribute(kind, name)
        if is_known(unbound):
            return Bound(unbound, (item,))
        if callable(found) and not is_plain_class(found):
            raise Unsupported(f"it uses {getattr(item, '__name__', kind.__name__)}.{name}")
        return adopt(found)


def unusable(item: Any) -> Unsupported:
    """Why an object cannot take part in an array operation."""
    label = item.label if isinstance(item, Outside) else "an operand"
    if isinstance(item, Outside) and type(item.object) is np.ndarray:
        flaw = f"has dtype {item.object.dtype}" if item.object.flags.aligned else "is unaligned"
        return Unsupported(f"{label} {flaw}", "Pass an aligned array of a native numeric dtype")
    kind = class_of(item).__name__
    return Unsupported(
        f"{label} is a {kind}, not a plain array", "Convert it with np.asarray first"
    )
