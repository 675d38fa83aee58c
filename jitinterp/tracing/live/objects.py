"""Makes real objects of the values of a live call."""

import gc
import operator
from collections import abc
from collections.abc import Callable
from functools import partial, reduce, update_wrapper
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any, Protocol

from ...calls.guards import MISSING
from ...ops import apply
from ..python.frame import Generator
from ..python.iterables import Stepper
from ..recording.plain import ITERATORS
from ..recording.proxies import (
    Bound,
    Cell,
    Either,
    Flags,
    Function,
    Instance,
    Internal,
    Outside,
    Proxy,
    Record,
    Super,
)
from ..recording.traced import Form, Traced
from ..stops import Unsupported
from .frame import LiveGenerator, LiveHost
from .world import LiveWorld, is_inexact

_VIEWS = {type(getattr({}, name)()): name for name in ("keys", "values", "items")}


class PresentingHost(LiveHost, Protocol):
    def present(self, item: Any) -> Any: ...


class _RealGenerator(abc.Generator[Any, Any, Any]):
    """Advances an iterator of the traced program's for real code."""

    def __init__(self, iterator: Any, call_back: Callable[..., Any]) -> None:
        self._iterator, self._call_back = iterator, call_back

    def send(self, value: Any) -> Any:
        if isinstance(self._iterator, LiveGenerator):
            return self._call_back(Internal(self._iterator.send), value)
        return self._call_back(Bound(next, (self._iterator,)))

    def throw(self, *args: Any) -> Any:
        if isinstance(self._iterator, LiveGenerator):
            return self._call_back(Internal(self._iterator.throw), *args)
        return super().throw(*args)


class Realiser:
    """Each value is realised once, and reading the real object gives that value back.

    Real code may keep a mutable object. So an instance or a cell turns into an `Outside`, and a
    list, a dict or a set is `moved`: the interpreter uses the real one in its place.
    """

    def __init__(
        self, world: LiveWorld, call_back: Callable[..., Any], is_running: Callable[[], bool]
    ) -> None:
        self.world, self._call_back, self._is_running = world, call_back, is_running
        self.moved: dict[int, Outside] = {}  # by the id of the program's container
        self.originals: dict[int, Any] = {}  # those containers, by the id of the real one
        self.natives: dict[int, Any] = {}  # what each real callable runs when it cannot re-enter
        self.may_reenter = False  # real code has something that runs only in the interpreter
        self._made: dict[int, tuple[Any, Any]] = {}

    def realise(self, item: Any) -> Any:
        kind = type(item)
        if kind is Outside:
            return item.object
        if kind is Traced:
            self.world.refresh(item)
        if id(item) in self._made:
            return self._made[id(item)][1]
        if kind is Traced:
            return self._traced(item)
        if kind in (tuple, frozenset):
            parts = list(map(self.realise, item))
            return item if all(map(operator.is_, parts, item)) else kind(parts)
        if kind in (list, dict, set):
            return self._container(item)
        if kind is slice:
            return slice(*self.realise((item.start, item.stop, item.step)))
        if kind in _VIEWS:
            return getattr(self.realise(gc.get_referents(item)[0]), _VIEWS[kind])()
        if kind is Stepper:
            return self.realise(item.iterator)
        if kind in ITERATORS or isinstance(item, Generator):
            self.may_reenter = True
            return self._keep(item, _RealGenerator(item, self._call_back))
        if isinstance(item, Proxy | Cell):
            return self._proxy(item)
        owner = getattr(item, "__self__", None) if kind is type(len) else None
        return getattr(self.realise(owner), item.__name__) if type(owner) in _OWN else item

    def was_realised(self, item: Any) -> bool:
        return id(item) in self._made

    def _keep(self, item: Any, real: Any) -> Any:
        self._made[id(item)] = item, real
        self.world.pair(real, item)
        return real

    def _traced(self, x: Traced) -> Any:
        if x.guard is not None:
            return self.world.objects[x.guard]
        if x.form is not Form.ARRAY:
            return self._keep(x, x.real()) if is_inexact(x) else x.real()
        if x.view:
            parent = self.realise(x.view.parent)
            real = apply(x.view.op, dict(x.view.attrs), [parent], self.world.recorder.sizes)[0]
            return self._keep(x, real.view() if real is parent else real)
        real = self._keep(x, x.example.copy(order="K"))
        self.world.link(real, x, is_pristine=False)
        return real

    def _container(self, item: Any) -> Any:
        real = type(item)()
        self._made[id(item)], self.originals[id(real)] = (item, real), item
        self.moved[id(item)] = self.world.fixed(real, f"a {type(item).__name__}")
        parts = list(map(self.realise, item.items() if type(item) is dict else item))
        (real.extend if type(item) is list else real.update)(parts)
        return real

    def copy_back(self, real: Any, change: Any = None, args: tuple[Any, ...] = ()) -> None:
        """Update a moved container, for the builtins and iterators that still see it."""
        if (own := self.originals.get(id(real))) is None:
            return
        known = partial(self.world.known, label="an item")
        if change in (list.append, set.add, operator.setitem):  # the usual ones, in constant time
            change(own, *map(known, args))
        elif type(own) is list:
            own[:] = map(known, real)
        else:
            keys = list(map(known, real))
            if len(keys) != len(own) or not all(map(operator.is_, keys, own)):
                own.clear()
            own.update(
                keys if type(own) is set else zip(keys, map(known, real.values()), strict=True)
            )

    def _proxy(self, item: Any) -> Any:
        if isinstance(item, Cell):
            contents, cell = item.contents, self._turn_outside(item, CellType())
            if contents is not MISSING:
                cell.cell_contents = self.realise(contents)
            return cell
        if isinstance(item, Instance):
            cls, attributes, slots = item.cls.object, item.attributes, item.slots
            real = self._turn_outside(
                item, SimpleNamespace() if cls is SimpleNamespace else object.__new__(cls)
            )
            for name, value in attributes.items():
                vars(real)[name] = self.realise(value)
            for name, value in slots.items():
                object.__setattr__(real, name, self.realise(value))
            return real
        if isinstance(item, Record):
            if item.origin is not None:
                return item.origin.object
            return self._keep(item, tuple.__new__(item.cls.object, self.realise(item.items)))
        if isinstance(item, Function):
            return item.origin.object if item.origin is not None else self._function(item)
        if isinstance(item, Bound):
            function, args = self.realise((item.function, item.args))
            if len(args) == 1 and args[0] is not None and not item.keywords:
                return self._keep(item, MethodType(function, args[0]))
            keywords = {name: self.realise(value) for name, value in item.keywords.items()}
            return self._keep(item, partial(function, *args, **keywords))
        if isinstance(item, Flags):
            return self.realise(item.array).flags
        if isinstance(item, Super):
            return super(item.after, self.realise(item.receiver))
        if isinstance(item, Either):
            return reduce(operator.or_, self.realise(item.options))
        if isinstance(item, Internal):
            real = self._keep(item, partial(self._call_back, item))
            self.natives[id(real)], self.may_reenter = None, True
            return real
        raise Unsupported("it passes on an object that only the tracer has")

    def _turn_outside(self, item: Any, real: Any) -> Any:
        found = self.world.fixed(real, type(real).__name__)
        item.__class__, item.__dict__ = Outside, vars(found)
        return real

    def _function(self, item: Function) -> Any:
        """It is interpreted during the call, and is an ordinary function after it."""

        def function(*args: Any, **kwargs: Any) -> Any:
            if self._is_running():
                return self._call_back(item, *args, **kwargs)
            return native(*args, **kwargs)

        self._keep(item, function)  # first, since its closure may hold it
        closure = tuple(map(self.realise, item.closure))
        native = FunctionType(item.code, item.globals.object, None, None, closure)
        native.__defaults__ = self.realise(item.defaults)
        native.__kwdefaults__ = self.realise(item.keyword_defaults)
        self.natives[id(function)] = native
        return update_wrapper(function, native)


_OWN = (list, dict, set, tuple, frozenset)
