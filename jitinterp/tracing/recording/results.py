"""Turns what a traced function returns into the graph's outputs and a template."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, TypeAlias

from jitinterp_ir import Array
from jitinterp_ir.dims import symbol, symbols_in

from ... import ops
from ...calls.binding import Apply, Commit, Fixed, Found, Output, Pack, Template, apply, rebased
from ...calls.guards import MISSING, Read
from ..stops import PythonOnly, Unsupported
from .pending import Total
from .plain import is_atom
from .proxies import Assembled, Bound, Instance, Outside, Record
from .rules import is_known
from .traced import Form, Traced, ViewOf
from .world import World

Views: TypeAlias = Mapping[int, ViewOf]  # the step that gives an array, by the array's id


def template_for(world: World, result: Any, possible_views: Views) -> Template:
    recorder, builder = world.recorder, _Builder(world, {})
    template = builder.whole(result)
    if retaken := _views_in_doubt(
        builder.outputs, possible_views, set(recorder.data_dependent_symbols())
    ):
        builder = _Builder(world, retaken)
        template = builder.whole(result)
    recorder.builder.output(*(x.value for x in builder.outputs))
    return template


def _views_in_doubt(outputs: Sequence[Traced], possible_views: Views, symbols: set[str]) -> Views:
    """The steps that NumPy must take when the result is built.

    With data-dependent sizes the linker cannot tell whether a reshape is a view, and may copy. The
    caller would see that if the memory is from outside, is also another result's, or is read-only.
    """
    found: list[tuple[Traced, Views]] = []
    for x in outputs:
        steps: dict[int, ViewOf] = {}
        doubtful: Views = {}
        while step := x.view or possible_views.get(id(x)):
            steps[id(x)] = step
            if step.op == "reshape" and symbols & symbols_in((*x.shape, *step.parent.shape)):
                doubtful = dict(steps)
            x = step.parent
        found.append((x, doubtful))
    uses = Counter(id(owner) for owner, _ in found)
    seen = (
        steps
        for owner, steps in found
        if owner.guard is not None or uses[id(owner)] > 1 or any(map(_is_stretched, steps.values()))
    )
    return {key: step for steps in seen for key, step in steps.items()}


def _is_stretched(step: ViewOf | None) -> bool:
    return step is not None and (step.op == "broadcast" or _is_stretched(step.parent.view))


class _Builder:
    def __init__(self, world: World, retaken: Views) -> None:
        self.world, self.recorder, self.retaken = world, world.recorder, retaken
        self.outputs: list[Traced] = []
        self._made: dict[int, tuple[Any, Template | None]] = {}

    def whole(self, result: Any) -> Template:
        template, pending = self.part(result), self.world.pending.effects()
        effects = [apply(function, *map(self.part, arguments)) for function, arguments in pending]
        return Commit(template, tuple(effects), tuple(self._checks())) if effects else template

    def _checks(self) -> Iterator[tuple[Template, Template]]:
        """For the changes that Python makes atomically, such as `pop`."""
        world = self.world
        for owner in (x.owner for x in world.pending.resizings.values() if x.whole is not None):
            if type(owner.object) is deque:
                before: Template = Found(world.read(Read.CALL, owner.guard, (tuple,), owner.label))
            else:
                places = range(world.old_length(owner))
                reads = (world.read(Read.LIST_ITEM, owner.guard, k, owner.label) for k in places)
                before = Pack(tuple(map(Found, reads)))
            items = (
                apply(list.copy, Found(owner.guard)) if type(owner.object) is not deque else None
            )
            yield before, apply(tuple, items or Found(owner.guard))
        for action, owner, key, label in world.pending.claimed:
            now = apply(dict.get, Found(owner.guard), Fixed(key), Fixed(MISSING))
            yield Pack((Found(world.read(action, owner.guard, key, label)),)), Pack((now,))

    def part(self, item: Any) -> Template:
        if id(item) not in self._made:
            self._made[id(item)] = item, None
            self._made[id(item)] = item, self._make(item)
        template = self._made[id(item)][1]
        if template is None:
            raise Unsupported("it returns a container that holds itself")
        return template

    def _make(self, item: Any) -> Template:
        kind = type(item)
        if isinstance(item, Traced | Outside) and item.guard is not None:
            return Found(item.guard)
        if step := self.retaken.get(id(item)):
            names = sorted(symbols_in(tuple(step.attrs.values())))
            sizes = [self.recorder.size(symbol(name)) for name in names]
            view = partial(_view, step.op, step.attrs, names)
            return apply(view, *map(self.part, (step.parent, *sizes)))
        if isinstance(item, Traced):
            if item.fixed and item.form is not Form.ARRAY:
                return Fixed(item.real())
            self.recorder.orders.check_order(item)
            self.outputs.append(item)
            output = Output(len(self.outputs) - 1, scalar=item.form is not Form.ARRAY)
            return apply(type(item.real()), output) if item.form is Form.PYTHON else output
        if kind is tuple and id(item) in self.world.tuples:
            return Found(self.world.tuples[id(item)])
        if kind is tuple:
            return Pack(tuple(map(self.part, item)))
        if kind in (list, set, frozenset):
            return apply(kind, self.part(tuple(item)))
        if kind is dict:
            return apply(dict, self.part(tuple(item.items())))
        if kind is slice:
            return apply(slice, *map(self.part, (item.start, item.stop, item.step)))
        if isinstance(item, Record) and item.origin is not None:
            return Found(item.origin.guard)
        if isinstance(item, Record):
            return apply(tuple.__new__, self.part(item.cls), self.part(item.items))
        if isinstance(item, Instance):
            parts = (item.cls, item.attributes, tuple(item.slots.items()))
            return apply(real_instance, *map(self.part, parts))
        if type(item) is Bound and len(item.args) == 1 and isinstance(item.function, Outside):
            if type(item.function.object) is FunctionType and not item.keywords:
                return apply(MethodType, *map(self.part, (item.function, *item.args)))
        if kind is Total:
            _, owner, key, _ = place = item.place
            now = apply(dict.get, Found(owner.guard), Fixed(key))
            old = Found(self.world.read(place.action, owner.guard, key, place.label))
            return apply(rebased, now, old, self.part(item.value))
        if isinstance(item, Assembled):
            function, arguments = item.recipe()
            return Apply(function, Pack(tuple(map(self.part, arguments))), item.may_fail)
        if is_atom(item) or is_known(item) or kind is object:
            return Fixed(item)
        raise CannotLeave(item)


class CannotLeave(PythonOnly):
    """A value exists only in the tracer."""

    def __init__(self, item: object) -> None:
        super().__init__(
            "it returns or stores a function, an iterator or another object of its own making",
            "Return arrays, numbers and containers of them",
        )
        self.identity = id(item)


def _view(op: str, attrs: Mapping[str, Any], names: Sequence[str], x: Array, *sizes: int) -> Array:
    return ops.apply(op, attrs, [x], dict(zip(names, sizes, strict=True)))[0]


def real_instance(cls: type, attributes: dict[str, Any], slots: Sequence[tuple[str, Any]]) -> Any:
    if cls is SimpleNamespace:
        return SimpleNamespace(**attributes)
    item: Any = object.__new__(cls)
    if cls.__dictoffset__:
        object.__setattr__(item, "__dict__", attributes)
    for name, value in slots:
        object.__setattr__(item, name, value)
    return item
