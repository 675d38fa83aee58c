"""Python's attribute lookup, on the values of the traced program."""

from abc import ABCMeta
from collections import OrderedDict, defaultdict, deque, namedtuple
from functools import cached_property, lru_cache
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from ...calls.guards import MISSING, Check, Read, class_attribute
from ..recording.pending import Place
from ..recording.plain import COLLECTIONS, FROZEN_DICTS, ITERATORS, is_atom, is_plain_class
from ..recording.proxies import (
    Bound,
    Emulated,
    Flags,
    Function,
    Instance,
    Internal,
    Manager,
    Outside,
    Partial,
    Proxy,
    Record,
    Super,
    Transparent,
)
from ..recording.recorder import current
from ..recording.rules import ATTRIBUTES, METHODS, adopt, is_known
from ..recording.stores import store
from ..recording.traced import Form, Traced
from ..recording.world import IMMUTABLE_TYPE, World
from ..stops import STORE_IT, PythonOnly, Raised, Unsupported, vouched
from .emulation import emulator_of
from .namespaces import load_from_module

_FIELD = type(namedtuple("_", "field").field)  # type: ignore[attr-defined]
_LOOKUPS = (object, SimpleNamespace, tuple, list, dict, defaultdict, OrderedDict, int, float, str)
_GENERIC = [cls.__getattribute__ for cls in (*_LOOKUPS, deque, MappingProxyType, *FROZEN_DICTS)]
_SETTERS = (object.__setattr__, SimpleNamespace.__setattr__)
_C_METHODS = (WrapperDescriptorType, MethodDescriptorType, ClassMethodDescriptorType)
_C_FIELDS = (GetSetDescriptorType, MemberDescriptorType)
CONSTRUCTORS = ("fromkeys", "from_iterable")  # class methods that only arrange their arguments
CACHED = type(lru_cache(print))
_NAMES = ("__name__", "__qualname__", "__module__")


def class_of(item: Any) -> type:
    """What `type(item)` is in the user's program."""
    if isinstance(item, Traced):
        return np.ndarray if item.form is Form.ARRAY else type(item.real(needs_values=False))
    if isinstance(item, Instance | Record):
        cls: type = item.cls.object
        return cls
    if isinstance(item, Outside):
        return type(item.object)
    if isinstance(item, Emulated):
        return item.cls
    if isinstance(item, Function):
        return FunctionType
    if isinstance(item, Proxy):
        raise Unsupported("it looks into a method, a generator or a traceback")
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
            for base in cls.__mro__[1:] if self.world.pending else ():
                if self.world.pending.find(Read.CLASS_ATTRIBUTE, base, name) is not None:
                    raise Unsupported(f"it sets {base.__name__}.{name}, and reads {label}")
            return self.world.get(
                Read.CLASS_ATTRIBUTE, self.world.fixed(cls, cls.__name__), name, label
            )
        return (
            entry
            if entry is MISSING or entry is None or is_known(entry)
            else self.world.fixed(entry, label)
        )

    def in_metaclass(self, cls: type, name: str) -> Any:
        """The real entry for `name` in the class of a class, or MISSING."""
        if not type(cls).__flags__ & IMMUTABLE_TYPE:
            self.world.check(Check.TYPE, self.world.fixed(cls, cls.__name__).guard, type(cls))
            if isinstance(entry := self.in_class(type(cls), name), Outside):
                self.world.pin(entry)
        return class_attribute(type(cls), name)

    def bases(self, cls: type) -> tuple[type, ...]:
        """`cls.__mro__`, which an assignment to `__bases__` replaces."""
        if not cls.__flags__ & IMMUTABLE_TYPE:
            owner, label = self.world.fixed(cls, cls.__name__), f"{cls.__name__}.__mro__"
            guard = self.world.read(Read.ATTRIBUTE, owner.guard, "__mro__", label)
            self.world.check(Check.IS, guard, self.world.objects[guard])
        return cls.__mro__

    def special(self, item: Any, name: str) -> Any:
        """A special method, bound, or MISSING. Python looks these up on the class alone."""
        if isinstance(item, Manager):
            return Internal(getattr(item, name.strip("_")))
        entry = self.in_class(class_of(item), name)
        return entry if entry is MISSING else self.bind(entry, item, class_of(item), name)

    def get(self, item: Any, name: str) -> Any:
        if name == "__class__":
            if class_attribute(class_of(item), name) is not vars(object)[name]:
                raise Unsupported(f"it asks a {class_of(item).__name__} for the class it feigns")
            return self.class_value(class_of(item))
        if isinstance(item, Traced):
            return self._of_traced(item, name)
        if emulator := emulator_of(self.world, item):
            if (found := emulator.attribute(self.world, item, name)) is not MISSING:
                return found
        if isinstance(item, Super):
            return self._of_super(item, name)
        if isinstance(item, Flags):
            return self._flag(item.array, name)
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
        if isinstance(item, Traced) and not hasattr(class_of(item), name):
            raise Raised(AttributeError(name))
        if not isinstance(item, Instance | Outside):
            raise Unsupported(f"it sets {class_of(item).__name__}.{name}", STORE_IT)
        cls = class_of(item)
        if isinstance(item, Outside) and issubclass(cls, type | ModuleType):
            return self._set_in_namespace(item, name, value)
        entry = self.in_class(cls, name)
        if not directly:
            hook = self.in_class(cls, "__setattr__")
            hook = self.world.pin(hook).object if isinstance(hook, Outside) else hook
            directly = any(hook is setter for setter in _SETTERS)
        if not directly:
            current().call(self.special(item, "__setattr__"), name, value)
        elif class_of(entry) is property:
            current().call(self._part(entry, "fset"), item, value)
        elif is_slot(entry, name) and isinstance(item, Instance):
            item.slots[name] = value
        elif is_slot(entry, name) and isinstance(item, Outside):
            self.world.pin(entry)
            store(self.world, Place(Read.ATTRIBUTE, item, name, f"{item.label}.{name}"), value)
        elif self._has(entry, "__set__"):
            current().call(self.special(entry, "__set__"), item, value)
        elif self._has(entry, "__delete__") or not cls.__dictoffset__:
            raise Unsupported(f"it sets {cls.__name__}.{name} through a descriptor")
        elif isinstance(item, Instance):
            item.attributes[name] = value
        else:
            store(self.world, self._place_in_dict(item, name), value)

    def _place_in_dict(self, item: Outside, name: str) -> Place:
        cls, label = class_of(item), f"vars({item.label})"
        if type(class_attribute(cls, "__dict__")) not in _C_FIELDS:
            raise Unsupported(f"it sets {name} of a {cls.__name__}, which hides its dict")
        guard = self.world.read(Read.ATTRIBUTE, item.guard, "__dict__", label)
        if type(entries := self.world.objects[guard]) is not dict:
            raise Unsupported(f"it sets {name} of a {cls.__name__}, whose dict is of a subclass")
        self.world.check(Check.TYPE, guard, dict)
        return Place(Read.ITEM, Outside(entries, guard, label), name, f"{item.label}.{name}")

    def _set_in_namespace(self, item: Outside, name: str, value: Any) -> None:
        """Of a module or a class."""
        world, kind, label = self.world, class_of(item), f"{item.label}.{name}"
        if kind not in (ModuleType, type, ABCMeta) or class_attribute(kind, name) is not MISSING:
            raise Unsupported(f"it sets {label}", STORE_IT)
        world.check(Check.TYPE, item.guard, kind)
        if kind is ModuleType:
            entries = world.fixed(vars(item.object), item.label)
            return store(world, Place(Read.ITEM, entries, name, label), value)
        if item.object.__flags__ & IMMUTABLE_TYPE or name.startswith("__"):
            raise Unsupported(f"it sets {label}", STORE_IT)
        if world.recorder.region is not None and name not in vars(item.object):
            raise Unsupported(f"a loop or a branch adds {label}", "Give it a value first")
        store(world, Place(Read.CLASS_ATTRIBUTE, world.pin(item), name, label), value)

    def bind(self, entry: Any, receiver: Any, cls: type, name: str) -> Any:
        """The descriptor protocol. `receiver` is MISSING for a lookup on the class itself."""
        if isinstance(entry, Partial) and receiver is not MISSING:
            return entry.as_attribute_of(receiver)
        if not isinstance(entry, Outside):
            is_method = is_known(entry) and hasattr(type(entry), "__get__")
            is_method &= type(entry) is not MethodType
            return Bound(entry, (receiver,)) if is_method and receiver is not MISSING else entry
        kind = type(entry.object)
        if kind is staticmethod:
            return self._part(entry, "__func__")
        if kind is classmethod:
            return Bound(self._part(entry, "__func__"), (self.class_value(cls),))
        if issubclass(kind, Transparent) and not entry.object.binds:
            return entry
        if kind in (FunctionType, CACHED, *_C_METHODS) or issubclass(kind, Transparent):
            return entry if receiver is MISSING else Bound(entry, (receiver,))
        if self.in_class(kind, "__get__") is MISSING:
            return entry
        if kind is property and receiver is not MISSING:
            return current().call(self._part(entry, "fget"), receiver)
        if kind is _FIELD and isinstance(receiver, Record):
            return receiver.items[self.world.pin(entry).object.__reduce__()[1][0]]
        if kind is MemberDescriptorType and isinstance(receiver, Instance) and name != "__dict__":
            return receiver.slots.get(self.world.pin(entry).object.__name__, MISSING)
        if kind is cached_property and isinstance(receiver, Instance) and cls.__dictoffset__:
            value = current().call(self.get(entry, "func"), receiver)
            return receiver.attributes.setdefault(self.get(entry, "attrname"), value)
        if kind is cached_property and isinstance(receiver, Outside) and cls.__dictoffset__:
            if self.get(entry, "attrname") == name and not self.world.recorder.is_live:
                place = self._place_in_dict(receiver, name)
                if (value := self.world.get(*place)) is MISSING:
                    value = current().call(self.get(entry, "func"), receiver)
                    store(self.world, place, value)
                return value
        if kind is MemberDescriptorType and isinstance(receiver, Record) and name != "__dict__":
            assert receiver.origin is not None  # such a tuple is made by C code
            return self._part(receiver.origin, name)
        if name == "__dict__" and kind in _C_FIELDS:
            return self._entries(receiver)
        if kind is MemberDescriptorType and isinstance(receiver, Outside):
            return self._part(receiver, name)
        getter = self.special(entry, "__get__")
        return current().call(
            getter, None if receiver is MISSING else receiver, self.class_value(cls)
        )

    def _part(self, owner: Outside, name: str) -> Any:
        return self.world.get(Read.ATTRIBUTE, owner, name, f"{owner.label}.{name}")

    def _has(self, entry: Any, name: str) -> bool:
        return isinstance(entry, Outside) and self.in_class(type(entry.object), name) is not MISSING

    def _entries(self, item: Any) -> Any:
        """`vars(item)`."""
        item = item.origin if isinstance(item, Record) else item
        if isinstance(item, Instance):
            return item.attributes
        if not isinstance(item, Outside):
            raise Unsupported("it reads the __dict__ of a class or of a new tuple")
        return self.world.get(Read.ATTRIBUTE, item, "__dict__", f"vars({item.label})")

    def _of_instance(self, item: Proxy, cls: type, name: str) -> Any:
        if issubclass(cls, np.ndarray | np.generic):
            raise unusable(item)
        hook = self.in_class(cls, "__getattribute__")
        real = self.world.pin(hook).object if isinstance(hook, Outside) else hook
        try:
            if any(real is generic for generic in _GENERIC):
                return self.generic(item, name)
            if type(real) is not FunctionType:
                raise Unsupported(f"it reads {name} of a {cls.__name__}, which has its own lookup")
            return current().call(hook, item, name)
        except Raised as raised:
            if not isinstance(raised.error, AttributeError):
                raise
            if (hook := self.special(item, "__getattr__")) is MISSING:
                raise
        return current().call(hook, name)

    def generic(self, item: Proxy, name: str) -> Any:
        """`object.__getattribute__`."""
        cls = class_of(item)
        entry, found = self.in_class(cls, name), MISSING
        is_data = self._has(entry, "__set__") or self._has(entry, "__delete__")
        if not (is_data and self._has(entry, "__get__")):
            owner = item.origin if isinstance(item, Record) else item
            if isinstance(owner, Instance):
                found = owner.attributes.get(name, MISSING)
            elif isinstance(owner, Outside) and cls.__dictoffset__:
                if type(class_attribute(cls, "__dict__")) not in _C_FIELDS:
                    raise Unsupported(f"it reads {name} of a {cls.__name__}, which hides its dict")
                label = owner.label
                entries = self.world.read(Read.ATTRIBUTE, owner.guard, "__dict__", f"vars({label})")
                found = self.world.value(
                    self.world.read(Read.ITEM, entries, name, f"{label}.{name}")
                )
        if found is MISSING and entry is not MISSING:
            found = self.bind(entry, item, cls, name)
        if found is MISSING:
            raise Raised(AttributeError(name))
        return found

    def _of_module(self, module: Outside, name: str) -> Any:
        self.world.check(Check.TYPE, module.guard, ModuleType)  # its `__class__` can be assigned
        if (found := load_from_module(self.world, module, name)) is not MISSING:
            return found
        if class_attribute(ModuleType, name) is not MISSING:
            raise Unsupported(f"it reads {module.label}.{name}")
        entries = self.world.fixed(vars(module.object), module.label)
        hook = self.world.get(Read.ITEM, entries, "__getattr__", f"{module.label}.__getattr__")
        return hook if hook is MISSING else current().call(hook, name)

    def _of_class(self, cls: Outside, name: str) -> Any:
        if name in _NAMES[:2]:
            return self._part(cls, name)
        if self.in_metaclass(cls.object, "__getattribute__") is not type.__getattribute__:
            raise Unsupported(f"it reads {name} of {cls.label}, whose metaclass has its own lookup")
        entry = self.in_class(cls.object, name)
        if self.in_metaclass(cls.object, name) is not MISSING or (
            entry is MISSING and self.in_metaclass(cls.object, "__getattr__") is not MISSING
        ):
            if name not in ("__init__", "__new__", "__call__") or entry is MISSING:
                raise Unsupported(f"it reads {name} from the metaclass of {cls.label}")
        return entry if entry is MISSING else self.bind(entry, MISSING, cls.object, name)

    def _of_super(self, item: Super, name: str) -> Any:
        cls, receiver = class_of(item.receiver), item.receiver
        if item.after not in self.bases(cls):
            if not issubclass(cls, type) or not isinstance(receiver, Outside):
                raise TypeError("super() is given an object of another class")
            cls, receiver = receiver.object, MISSING
        for base in self.bases(cls)[cls.__mro__.index(item.after) + 1 :]:
            entry = self.in_class(base, name)  # this guard fails if the base gets an entry later
            if name in vars(base):
                return self.bind(entry, receiver, cls, name)
        raise Raised(AttributeError(name))

    def _of_traced(self, x: Traced, name: str) -> Any:
        if not hasattr(class_of(x), name):
            raise Raised(AttributeError(name))
        if name == "flags":
            return Flags(x)
        if name == "device":
            return "cpu"
        if name == "__array_namespace__":
            real = getattr(x.real(), name)
            return Internal(lambda **options: self.world.fixed(real(**options), "np"))
        if name in ATTRIBUTES:
            return ATTRIBUTES[name](x)
        if name in METHODS:
            return Bound(METHODS[name], (x,))
        raise Unsupported(f"it uses {class_of(x).__name__}.{name}, which has no rule")

    def _flag(self, x: Traced, name: str) -> Any:
        if f"flags.{name}" in ATTRIBUTES:
            return ATTRIBUTES[f"flags.{name}"](x)
        if name != "writeable":
            raise Unsupported(f"it reads flags.{name} of an array")
        while x.view and x.view.op != "broadcast":
            x = x.view.parent
        if x.view or x.form is not Form.ARRAY or x.guard is None:
            return not x.view and x.form is Form.ARRAY
        label = f"{self.world.guards[x.guard].label}.flags"
        flags = self.world.read(Read.ATTRIBUTE, x.guard, "flags", label)
        return self.world.value(self.world.read(Read.ATTRIBUTE, flags, name, f"{label}.{name}"))

    def _of_plain(self, item: Any, name: str) -> Any:
        kind = type(item)
        known = is_atom(item) or kind in COLLECTIONS | ITERATORS | {slice} or is_known(item)
        if not known:  # nor an exception, since the tracer's own have other messages
            raise Unsupported(f"it reads {name} of a {kind.__name__}")
        found = vouched(getattr, item, name)
        is_own = name in CONSTRUCTORS or not is_known(item)
        if type(found) is BuiltinFunctionType and found.__self__ is item and is_own:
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


def is_slot(entry: Any, name: str) -> bool:
    """Whether a class's entry is one of `__slots__`, which takes any object."""
    if not isinstance(entry, Outside) or type(entry.object) is not MemberDescriptorType:
        return False
    return entry.object.__name__ == name and "__slots__" in vars(entry.object.__objclass__)


def unusable(item: Any) -> Unsupported:
    """Why an object cannot take part in an array operation."""
    label = item.label if isinstance(item, Outside) else "an operand"
    if isinstance(item, Outside) and type(item.object) is np.ndarray:
        flaw = f"has dtype {item.object.dtype}" if item.object.flags.aligned else "is unaligned"
        return PythonOnly(f"{label} {flaw}", "Pass an aligned array of a native numeric dtype")
    kind = class_of(item).__name__
    return PythonOnly(f"{label} is a {kind}, not a plain array", "Convert it with np.asarray first")
