"""What branches and loops share: tracing a region from a snapshot, and making a node of regions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from jitinterp_ir import Array, Dim, Graph, Node, Stage, Value

from ...interpreter.code import try_to_run
from ...ops import infer_types
from ...passes.rewrite import rename
from ...tracing.python.host import Host
from ...tracing.recording.region import Contents, Region
from ...tracing.recording.shadows import private_copy
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from ..regions import compiled
from .choices import Choices
from .packing import packed, sole_references
from .patterns import Origins, in_c_order, in_own_order, leaf_of
from .state import Loan, Ownership, Slot, Snapshot

RESULT: Slot = (-1, 0)  # stands for the value that the traced code itself gives


class StructuredHost(Host, Protocol):
    choices: Choices
    loans: list[Loan]
    skipped: Unsupported | None  # why the last path that became a guard does not compile

    def ownership(self, *more: Any) -> Ownership: ...


class RegionFailed(Unsupported):
    """A check in a loop has failed when it was run on this call's values."""


@dataclass
class Path:
    """One way through a region, with the state at its end."""

    region: Region
    ownership: Ownership
    nodes: list[Node] = field(default_factory=list)
    changes: dict[Slot, Any] = field(default_factory=dict)
    written: dict[int, Contents] = field(default_factory=dict)  # as the path leaves them
    may_move: Callable[[Any], bool] = lambda item: False  # for `packed`

    def origins(self, snapshot: Snapshot) -> Origins:
        return Origins(snapshot.is_old, self.ownership.shared)


def trace_path(host: StructuredHost, snapshot: Snapshot, run: Callable[[], Any]) -> Path:
    """Record what `run` does, and put the state back. Its result counts as the slot RESULT."""
    recorder, frame, region = host.recorder, host.frames[-1], Region({})
    depth, handling, position, loans = (
        len(host.frames),
        host.handling,
        frame.mark(),
        len(host.loans),
    )
    was_speculating, recorder.is_speculating = recorder.is_speculating, True
    assert region.written is not None
    try:
        with recorder.inner_region(region) as nodes:
            result = run()
            path = Path(region, host.ownership(result), nodes)
            changes = snapshot.changes(path.ownership) | {RESULT: result}
            is_sole = sole_references(path.ownership, host.frames)
            path.may_move = lambda x: is_sole(x) and not snapshot.is_changed(x, changes)
            path.changes = {slot: packed(x, path.may_move) for slot, x in changes.items()}
            path.written = {key: Contents.of(old.root) for key, old in region.written.items()}
            for x in path.ownership.references.objects.values():
                if isinstance(x, Traced) and x.region is region:
                    x.layout  # noqa: B018 (a view catches up while its symbols are still bound)
                    x.version = x.root.version
        return path
    except Unsupported as stop:
        stop.location = stop.location or host.location()
        stop.frames = stop.frames or host.positions()
        stop.before_raise |= any(each.is_about_to_raise() for each in host.frames[depth - 1 :])
        raise
    finally:
        for old in region.written.values():
            old.restore()
        snapshot.restore()
        frame.go_back(position)
        del host.frames[depth:], host.loans[loans:]
        host.handling, recorder.is_speculating = handling, was_speculating


@contextmanager
def at_end_of(host: StructuredHost, path: Path) -> Iterator[None]:
    """Record more nodes at the end of a path, with the arrays as it left them."""
    before = [Contents.of(last.root) for last in path.written.values()]
    try:
        with host.recorder.inner_region(Region({})) as nodes:
            for last in path.written.values():
                last.restore()
            yield
        path.nodes += nodes
    finally:
        for old in before:
            old.restore()


def surviving(paths: Sequence[Path], is_moved: Callable[[Path, Traced], bool]) -> list[Traced]:
    """The outer arrays that some path writes, apart from those that nothing will refer to."""
    roots = {key: last.root for path in paths for key, last in path.written.items()}

    def is_gone(path: Path, root: Traced) -> bool:
        return id(root) not in path.ownership.references.objects or is_moved(path, root)

    return [
        x for x in roots.values() if x.guard is not None or not all(is_gone(p, x) for p in paths)
    ]


def arrays_in(item: Any) -> Iterator[Traced]:
    """In a slot's value, the arrays that a pattern could make leaves of."""
    if isinstance(item, Traced):
        yield from [item] if item.form is Form.ARRAY else []
    for part in item if type(item) is tuple else getattr(item, "options", ()):
        yield from arrays_in(part)
    if type(getattr(item, "items", None)) is tuple:
        yield from arrays_in(item.items)


def contents(root: Traced) -> Traced:
    """An array that is written in place, as it crosses the boundary of a region."""
    return in_c_order(root, leaf_of(root))


def give_contents(host: StructuredHost, root: Traced, crossed: Traced) -> None:
    """The array keeps its example's layout, which is that of the caller's array if it is one."""
    recorder, example = host.recorder, root.layout
    new = in_own_order(crossed, leaf_of(root))
    if not recorder.is_guess(new):
        recorder.lazy.settle()
        example = private_copy(example)
        example[...] = new.example
    recorder.note_write(root)
    recorder.orders.pass_on([root], new)
    recorder.replace(root, Traced(new.value, example, Form.ARRAY))


@dataclass
class Subgraph:
    nodes: list[Node]
    parameters: list[Value]
    outputs: list[Value]

    @classmethod
    def ending(
        cls, host: StructuredHost, nodes: list[Node], parameters: list[Value], results: list[Traced]
    ) -> Subgraph:
        """Call this inside the region, whose list of nodes is filled when it closes."""
        host.recorder.capture(results)
        return cls(nodes, parameters, [x.value for x in results])

    def outer_values(self) -> list[Value]:
        own = {*self.parameters, *(value for node in self.nodes for value in node.outputs)}
        read = [*(value for node in self.nodes for value in node.inputs), *self.outputs]
        return [value for value in read if value not in own]

    def graph(self, name: str, outer: list[Value]) -> Graph:
        inner = {
            value: Value(value.type, f"x{k}") for k, value in enumerate(self.parameters + outer)
        }
        if any("sources" in node.attrs for node in self.nodes):
            raise Unsupported("a loop or a branch passes an object to a python_op", "Pass arrays")
        nodes = tuple(rename(node, inner) for node in self.nodes)
        outputs = tuple(inner.get(value, value) for value in self.outputs)
        return Graph(name, (Stage(tuple(inner.values()), nodes, outputs),))


def record_node(
    host: StructuredHost,
    op: str,
    leading: Sequence[Traced],
    parts: dict[str, Subgraph],
    **counts: Dim,
) -> list[Traced]:
    """Record `op` on `leading`, and on whatever its subgraphs read from around them."""
    recorder = host.recorder
    outer = list(dict.fromkeys(value for part in parts.values() for value in part.outer_values()))
    last = list(parts.values())[-1].outputs
    if recorder.has_lost_symbols(last):
        raise Unsupported("an array that outlives a pass or a branch has a size that depends on it")
    attrs: dict[str, Any] = {name: part.graph(name, outer) for name, part in parts.items()}
    attrs |= counts
    operands = [*leading, *(recorder.captured[value] for value in outer)]
    recorder.builder.location, recorder.has_structure = host.location(), True
    recorder.budget.regions += recorder.region is None
    if is_run := host.choices.runs_regions and recorder.region is None:
        examples = _run(host, op, operands, attrs)
    elif op == "scan":
        kinds = infer_types(op, [x.value.type for x in operands], attrs)
        examples = list(map(recorder.any_example, kinds))
    else:
        models = leading if op == "while" else [recorder.captured[value] for value in last]
        examples = [dense_example(x) for x in models]
    results = recorder.node(op, *operands, examples=examples, **attrs)
    for x in results:
        x.set(x.value, x.layout, False)
        (recorder.guesses.discard if is_run else recorder.guesses.add)(x.value)
    return results


def dense_example(x: Traced) -> Array:
    """Only a guess, so the values of a large array need not be there."""
    return x.layout if x.layout.flags.c_contiguous else np.ones(x.layout.shape, x.dtype)


def _run(host: StructuredHost, op: str, operands: list[Traced], attrs: dict[str, Graph]) -> Any:
    recorder, inputs = host.recorder, tuple(x.value for x in operands)
    if any(map(recorder.is_guess, operands)):
        raise Unsupported("it needs, as a plain value, the result of a loop that cannot be run yet")
    outputs = tuple(map(Value, infer_types(op, [value.type for value in inputs], attrs)))
    node = Node(op, inputs, outputs, attrs, recorder.builder.location)
    code, given = compiled(node, [x.example for x in operands], recorder.known_sizes(), fuse=True)
    if (results := try_to_run(code, given)) is None:
        stop = RegionFailed("a loop takes a path that does not compile")
        stop.before_raise = True  # that path may be an index out of range
        raise stop
    return results
