"""Traces both sides of a branch on a value, and merges the states that they leave."""

from collections.abc import Callable, Iterator
from typing import Any

from jitinterp_ir import TensorType

from ...tracing.recording.traced import Traced
from ...tracing.stops import NeedsValues, Raised, Unsupported, VariesByPass
from .merging import (
    RESULT,
    Path,
    StructuredHost,
    Subgraph,
    arrays_in,
    at_end_of,
    contents,
    give_contents,
    record_node,
    surviving,
    trace_path,
)
from .packing import has_packed, packed
from .patterns import (
    ABSENT,
    Origins,
    Pattern,
    filled,
    flatten,
    join,
    pattern_of,
    select,
    types_of,
    unflatten,
)
from .state import Loan, Resized, Slot, Snapshot

Side = Callable[[], Any]
_NOT_TAKEN = "a path that raises, or that does not compile, is not taken"


def fork(host: StructuredHost, flag: Traced, then: Side, otherwise: Side) -> Any:
    """The result of `then()` if the flag is set, and else of `otherwise()`.

    A side that cannot be traced becomes a guard, which leaves such a call to the plain function.
    """
    snapshot = Snapshot(host.frames, host.world.pending)
    if (first := _attempt(host, snapshot, then)) is None:
        _exclude(host, flag, expect=False)
        return otherwise()
    if (second := _attempt(host, snapshot, otherwise)) is None:
        _exclude(host, flag, expect=True)
        second = Path(first.region, first.ownership, [], dict.fromkeys(first.changes, ABSENT))
    return _merge(host, snapshot, flag, [first, second])


def _exclude(host: StructuredHost, flag: Traced, *, expect: bool) -> None:
    """This very call may break the guard, as it may one in a region."""
    host.recorder.node("guard", flag, examples=[], expect=expect, reason=_NOT_TAKEN)
    host.recorder.has_structure |= host.recorder.is_guess(flag) or bool(flag.example) != expect


def _attempt(host: StructuredHost, snapshot: Snapshot, side: Side) -> Path | None:
    try:
        return trace_path(host, snapshot, side)
    except (VariesByPass, NeedsValues, Resized):
        raise  # the loop around this has a way to compile it
    except Unsupported as stop:
        if stop.before_raise or host.recorder.loop_depth:
            host.skipped = host.skipped if stop.before_raise else stop
            return None
        raise
    except (Raised, ArithmeticError, LookupError, NameError, TypeError, ValueError):
        return None


def _merge(host: StructuredHost, snapshot: Snapshot, flag: Traced, paths: list[Path]) -> Any:
    def held(path: Path, slot: Slot) -> Any:
        if slot in path.changes:
            return path.changes[slot]
        is_replaced = any(has_packed(other.changes.get(slot)) for other in paths)
        return packed(snapshot.before(slot), lambda x: is_replaced and path.may_move(x))

    final: dict[Slot, Any] = {}
    patterns: dict[Slot, Pattern] = {}
    for slot in dict.fromkeys(slot for path in paths for slot in path.changes):
        a, b = (held(path, slot) for path in paths)
        if (a is b or b is ABSENT) and snapshot.is_old(a):
            final[slot] = a
        elif a is ABSENT and snapshot.is_old(b):
            final[slot] = b
        else:
            patterns[slot] = joined(snapshot, [(a, paths[0]), (b, paths[1])])

    def arrays(path: Path) -> Iterator[Traced]:
        return (x for slot in patterns for x in arrays_in(held(path, slot)))

    def is_moved(path: Path, root: Traced) -> bool:
        is_kept = any(holds(pattern, root) for pattern in patterns.values())
        return not is_kept and any(x is root and path.ownership.is_owned(x) for x in arrays(path))

    roots = surviving(paths, is_moved)
    kinds = [kind for pattern in patterns.values() for kind in types_of(pattern)]

    def values(path: Path) -> list[Traced | None]:
        origins = path.origins(snapshot)
        return [x for slot in patterns for x in flatten(held(path, slot), patterns[slot], origins)]

    if not roots and _is_a_choice(paths, kinds):
        for path in paths:
            host.recorder.builder.splice(
                host.recorder.builder.count, host.recorder.builder.count, path.nodes
            )
        results = filled(
            [select(flag, *pair) for pair in zip(*map(values, paths), strict=True)], kinds
        )
    else:
        parts = {}
        for name, path in zip(("then", "otherwise"), paths, strict=True):
            with at_end_of(host, path):
                ends = [*filled(values(path), kinds), *map(contents, roots)]
                parts[name] = Subgraph.ending(host, path.nodes, [], ends)
        results = record_node(host, "cond", [flag], parts)
    sources = {
        k: x for path in paths for y in arrays(path) for k, x in path.ownership.sources(y).items()
    }
    remaining = iter(results)
    for slot, pattern in patterns.items():
        final[slot] = unflatten(
            pattern, remaining, lambda x, flag: host.loans.append(Loan(x, flag, sources))
        )
    for root, crossed in zip(roots, remaining, strict=True):
        give_contents(host, root, crossed)
    result = final.pop(RESULT)
    for slot, item in final.items():
        snapshot.assign(slot, item)
    return result


def joined(snapshot: Snapshot, held: list[tuple[Any, Path]], known: Pattern = ()) -> Pattern:
    """The pattern for a slot, which each of these paths leaves with an item."""

    def shared(x: Traced) -> bool:
        paths = (path for item, path in held if any(x is y for y in arrays_in(item)))
        return any(path.ownership.shared(x) is not False for path in paths)

    origins = Origins(snapshot.is_old, shared)
    return join(origins, known, *(pattern_of(item, origins) for item, _ in held))


def holds(pattern: Pattern, x: Traced) -> bool:
    """Whether the pattern has this very array as an option."""
    return any(
        getattr(option, "item", None) is x
        or any(holds(part, x) for part in getattr(option, "parts", ()))
        for option in pattern
    )


def _is_a_choice(paths: list[Path], kinds: list[TensorType]) -> bool:
    """Whether the sides only pick among scalars, so that `where` serves."""
    is_idle = all(node.op == "constant" for path in paths for node in path.nodes)
    return is_idle and not any(kind.shape for kind in kinds)


def choose(flag: Traced, yes: Any, no: Any) -> Any:
    """One of two numbers, each with its own type."""
    origins = Origins(lambda item: not isinstance(item, Traced), lambda x: False)
    pattern = join(origins, pattern_of(yes, origins), pattern_of(no, origins))
    pairs = zip(flatten(yes, pattern, origins), flatten(no, pattern, origins), strict=True)
    values = filled([select(flag, *pair) for pair in pairs], types_of(pattern))
    return unflatten(pattern, iter(values), lambda *_: None)
