"""Finds the outside values by which another thread could end a `while_loop`.

A compiled loop reads outside state once, before its first pass, so it would never see such a flag
change. The function falls back instead.
"""

from collections.abc import Callable, Sequence

from jitinterp_ir import Node, Value

from ..tracing.python.host import Host
from ..tracing.stops import Raised, Unsupported
from .regions import Effect, Region

_FLIPPED: dict[object, object] = {None: True, 0: 1, 1: 0}
_QUEUES = (list, dict, set)
MAX_FLAGS = 16  # each costs a further trace of the loop


class MayBeStopped(Unsupported):
    """Another thread could end the loop."""


def refuse_stop_flags(
    host: Host,
    guards: Sequence[int],
    regions: tuple[Region, Region],
    retrace: Callable[[], tuple[Region, Region]],
) -> None:
    """`guards` are what the test and the body have read. `retrace` traces both again.

    A flag is a bool, None, 0 or 1 that changes how the loop's end is computed when it is flipped.
    """
    world, found = host.world, host.world.objects
    flags = [guard for guard in dict.fromkeys(guards) if _may_be_a_flag(found[guard])]
    before = _ending(*regions)
    for count, guard in enumerate(flags):
        flipped = not found[guard] if type(found[guard]) is bool else _FLIPPED[found[guard]]
        depth, handling = len(host.frames), host.handling
        try:
            with world.pretending(guard, flipped):
                matters = count >= MAX_FLAGS or _ending(*retrace()) != before
        except Effect:
            raise
        except Unsupported as stop:
            matters = stop.before_raise or any(f.is_about_to_raise() for f in host.frames[depth:])
        except Exception as error:
            matters = isinstance(error, Raised) and found[guard] is not None
        del host.frames[depth:]
        host.handling = handling
        if matters:
            raise _may_change(world.guards[guard].label)


def refuse_messages(host: Host, guards: Sequence[int]) -> None:
    """`guards` are what the test has read. It may wait for a string, or for a list to fill."""
    for guard in guards:
        if type(item := host.world.objects[guard]) is str or (type(item) in _QUEUES and not item):
            raise _may_change(host.world.guards[guard].label)


def _may_be_a_flag(item: object) -> bool:
    return item is None or (type(item) in (bool, int) and item in (0, 1))


def _may_change(label: str) -> Unsupported:
    return MayBeStopped(
        f"the end of a while_loop depends on {label}, which another thread could change",
        "If none does, read it into a local variable before the loop",
    )


def _ending(test: Region, body: Region) -> list[object]:
    """The nodes that decide when the loop ends, in a form that compares by content."""
    found, places = _slice(test, test.outputs)
    pending = sorted(places)
    for place in pending:  # the list grows on the way
        nodes, read = _slice(body, body.outputs[place : place + 1])
        found += [place, *nodes]
        pending += sorted(read - set(pending))
    return found


def _slice(region: Region, outputs: Sequence[Value]) -> tuple[list[object], set[int]]:
    """The nodes that lead to `outputs`, and the places in the carry that they read."""
    live, nodes = set(outputs), list[Node]()
    for node in reversed(region.nodes):
        if not live.isdisjoint(node.outputs):
            live.update(node.inputs)
            nodes.append(node)
    made = (value for node in nodes for value in node.outputs)
    names: dict[Value, object] = {v: k for k, v in enumerate([*region.inputs, *made])}
    text: list[object] = [
        (node.op, repr(dict(node.attrs)), [names.get(value, value) for value in node.inputs])
        for node in nodes
    ]
    read = {place for place, value in enumerate(region.inputs) if value in live}
    return [*text, [names.get(value, value) for value in outputs]], read
