"""Stores to outside objects: whether one can be pending, and the call that performs it."""

import operator
from collections import OrderedDict
from typing import Any

import numpy as np

from ...calls.guards import MISSING, Read, class_attribute, read_object, same_value
from ..stops import STORE_IT, NeedsPeeling, Unsupported
from .pending import Effect, Place
from .plain import NUMBERS, is_plain
from .proxies import Outside
from .rules import leaves
from .traced import Form, Traced
from .world import World

_RECENT_NODES = 12  # a sum of Python ints is followed by its check for overflow
LISTED = "it writes to an array that a loop has put in a list"


def check_may_write(world: World, label: str) -> None:
    """A standalone graph has no outside, and a live call performs its stores at once."""
    recorder = world.recorder
    if not world.keeps_guards or recorder.is_live:
        raise Unsupported(f"it changes {label}, which lives outside the call", STORE_IT)
    if recorder.region is not None and not recorder.is_structured:
        raise Unsupported(f"a branch or a loop body changes {label}", "Pass it in the carry")


def store(world: World, place: Place, value: Any) -> None:
    action, owner, key, label = place
    is_in_region = world.recorder.region is not None
    is_outside = getattr(value, "guard", None) is not None and type(value) is not Outside
    old = world.get(action, owner, key, label) if is_in_region or is_outside else MISSING
    if old is value:
        return  # the last step of `self.x += y`
    check_may_write(world, label)
    if is_in_region and old is MISSING:
        raise NeedsPeeling(f"a loop or a branch adds {label}", "Give it a value first")
    if any(x.root.why_read_only == LISTED for x in leaves(value)):
        raise Unsupported(f"it stores in {label} an array that a loop has put in a list")
    if class_attribute(type(_real(world, place)), "__del__") is not MISSING:
        raise Unsupported(f"it replaces {label}, which has a finaliser")
    is_same = type(value) in NUMBERS and same_value(value, _real(world, place))
    if not is_same:
        world.expect_change(action, owner.guard, key)
    for copy in world.pending.mirrors(owner.object, is_in_region=is_in_region):
        copy[_own_key(world, key) if action is Read.ITEM else key] = value
    world.pending.writers.append(owner.guard)
    initial, adds = old if is_in_region else MISSING, _adds_to(world, place, value)
    world.pending.store(place, value, _setter(world, place), initial, adds=adds)


def delete(world: World, place: Place) -> None:
    """Of an entry that a dict has."""
    _, owner, key, label = place
    check_may_write(world, label)
    if world.recorder.region is not None:
        raise Unsupported(f"a loop or a branch removes {label}")
    key = _own_key(world, key)
    for copy in world.pending.mirrors(owner.object, is_in_region=False):
        del copy[key]
    world.pending.writers.append(owner.guard)
    world.pending.claimed.append(place)
    world.pending.delete(place, Effect(_dict_kind(owner).__delitem__, (owner, key)))


def _adds_to(world: World, place: Place, value: Any) -> bool:
    """As `self.count += 1` does, which loses nothing in CPython when threads take turns."""
    if place.action is not Read.ITEM or not isinstance(value, Traced) or value.form is Form.ARRAY:
        return False
    if type(_real(world, place)) not in (int, float, np.float64) or value.dtype.kind not in "if":
        return False
    if not world.has_read(place.action, place.owner.guard, place.key):
        return False
    old, recent = world.get(*place), world.recorder.builder.nodes[-_RECENT_NODES:]
    sums = (
        node for node in recent if node.op in ("add", "subtract") and value.value in node.outputs
    )
    return isinstance(old, Traced) and any(node.inputs[0] is old.value for node in sums)


def _real(world: World, place: Place) -> Any:
    return read_object(place.action, place.owner.guard, place.key, world.objects)


def _own_key(world: World, key: Any) -> Any:
    return key if is_plain(key) else world.known(key, "a key")


def _dict_kind(owner: Outside) -> Any:
    return OrderedDict if issubclass(type(owner.object), OrderedDict) else dict


def _setter(world: World, place: Place) -> Effect:
    """A builtin that runs no user code."""
    action, owner, key, _ = place
    if action is Read.CELL:
        return Effect(setattr, (owner, "cell_contents"))
    if action is Read.CLASS_ATTRIBUTE:
        return Effect(type.__setattr__, (owner, key))
    if action is Read.ATTRIBUTE:
        return Effect(class_attribute(type(owner.object), key).__set__, (owner,))
    kind = _dict_kind(owner) if action is Read.ITEM else list
    setter = operator.setitem if type(owner.object) is kind else kind.__setitem__
    return Effect(setter, (owner, _own_key(world, key)))
