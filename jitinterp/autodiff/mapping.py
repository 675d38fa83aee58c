"""`vmap`. It means a Python loop over the rows, which `_map_rows` is.

The tracer records one row as a subgraph. If that has no effect, the rows are independent: they
become a `scan` with no carry, which `batching.py` rewrites as ops on whole arrays where it can.
Otherwise the tracer follows a real loop, which makes the effects in order.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitinterp_ir import Dim, TensorType

from ..flow.python.interpreter import StructuredInterpreter
from ..flow.python.merging import RESULT, Path, Subgraph, record_node, trace_path
from ..flow.python.patterns import ABSENT, Variant
from ..flow.python.state import Snapshot
from ..jitted import Jitted
from ..surface.core import asarray, cast, op, with_shape
from ..tracing.python.attributes import class_of
from ..tracing.python.host import Host
from ..tracing.recording.plain import NUMBERS
from ..tracing.recording.proxies import Internal
from ..tracing.recording.rules import handles
from ..tracing.recording.traced import Form, Traced
from ..tracing.stops import NeedsValues, Raised, Unsupported
from ..tracing.tracer import display_name
from .batching import side_by_side
from .nested import leaves, map_leaves, open_container, refilled

Function = Callable[..., Any]


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Jitted[..., Any]:
    """The compiled function that applies `f` to each row of its arguments, and stacks the results.

    `in_axes` is the axis to map over, or None for an argument that every row gets whole. It may be
    a tuple with one for each argument, and go on into containers. `out_axes` is where the new axis
    goes in the results. Keyword arguments are mapped over their first axis.
    """
    if not callable(f):
        raise TypeError(f"vmap takes a function, not a {type(f).__name__}")
    return Jitted(Mapped(f, _Axes.of(in_axes, out_axes)), strict=False, fuse=True)


@dataclass(frozen=True, eq=False)
class _Axes:
    inputs: Any
    outputs: Any

    @classmethod
    def of(cls, inputs: Any, outputs: Any) -> "_Axes":
        try:
            return cls(*(map_leaves(None, operator.index, axes) for axes in (inputs, outputs)))
        except TypeError:
            raise TypeError("in_axes and out_axes must be made of ints and None") from None


class Mapped:
    def __init__(self, function: Function, axes: _Axes) -> None:
        self.function, self.axes = function, axes
        self.__name__ = self.__qualname__ = f"vmap({display_name(function)})"
        self.__doc__ = f"{display_name(function)}, mapped over in_axes={axes.inputs}."

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _map_rows(self.function, self.axes, args, kwargs)


# The meaning, on real values. With a `host`, the helpers serve the tracer too.


def _map_rows(f: Function, axes: _Axes, args: Any, kwargs: dict[str, Any]) -> Any:
    arguments = _Arguments(None, axes, args, kwargs)
    sequences = [np.moveaxis(np.asanyarray(x), axis, 0) for x, axis in arguments.mapped]
    results, model = [], None
    for row in range(_common_length([len(x) for x in sequences])):
        own, named = arguments.with_rows([x[row] for x in sequences])
        result = f(*own, **named)
        model = _same_structure(None, model if row else result, result)
        results.append([np.array(x) for x in leaves(None, result)])
    columns = (np.array(column) for column in zip(*results, strict=True))
    return _placed(None, axes, model, list(columns))


def _spread(host: Host | None, axes: Any, tree: Any, name: str) -> Iterator[tuple[Any, int | None]]:
    """The parts of `tree` that `axes` speaks of, each with its axis. One with None stays whole."""
    if axes is None or tree is None:
        yield tree, None
    elif (given := open_container(None, axes)) is None:
        yield from ((leaf, axes) for leaf in leaves(host, tree))
    elif (found := open_container(host, tree)) is None or found.parts.keys() != given.parts.keys():
        has = f"has the parts {list(found.parts)}" if found else "is not a container"
        raise ValueError(f"{name} has the parts {list(given.parts)}, but what it is for {has}")
    else:
        for key, part in found.parts.items():
            yield from _spread(host, given.parts[key], part, f"{name}[{key!r}]")


def _gathered(host: Host | None, axes: Any, tree: Any, new: Iterator[Any]) -> Any:
    """`tree`, with `new` for the parts that `_spread` gives an axis."""
    if axes is None or tree is None:
        return tree
    if (given := open_container(None, axes)) is None:
        return refilled(host, tree, new)
    found = open_container(host, tree)
    assert found is not None
    parts = found.parts.items()
    return found.rebuild({key: _gathered(host, given.parts[key], x, new) for key, x in parts})


class _Arguments:
    def __init__(self, host: Host | None, axes: _Axes, args: Any, kwargs: dict[str, Any]) -> None:
        self.host, self.axes, self.args, self.kwargs = host, axes.inputs, tuple(args), kwargs
        parts = [*_spread(host, self.axes, self.args, "in_axes"), *_spread(host, 0, kwargs, "")]
        self.mapped = [(x, axis) for x, axis in parts if axis is not None]
        if not self.mapped:
            raise ValueError("vmap needs an argument to map over")

    def with_rows(self, rows: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        new = iter(rows)
        return _gathered(self.host, self.axes, self.args, new), _gathered(
            self.host, 0, self.kwargs, new
        )


def _common_length(lengths: Sequence[int]) -> int:
    if len(set(lengths)) > 1:
        raise ValueError(f"the mapped axes must have one length, and have {list(lengths)}")
    if not lengths[0]:
        raise ValueError("vmap needs at least one row")
    return lengths[0]


def _same_structure(host: Host | None, model: Any, result: Any) -> Any:
    def outline(tree: Any) -> Any:
        found = None if tree is None else open_container(host, tree)
        return {key: outline(x) for key, x in found.parts.items()} if found else tree is None

    if outline(model) != outline(result):
        raise ValueError("the rows give results of different structures")
    return model


def _placed(host: Host | None, axes: _Axes, model: Any, columns: Sequence[Any]) -> Any:
    """The result, from an array for each leaf that has the rows along its first axis."""
    call = host.call if host else operator.call
    parts = _spread(host, axes.outputs, model, "out_axes")
    places = [axis for part, axis in parts for _ in leaves(host, part)]
    moved = (
        call(operator.getitem, x, 0)
        if axis is None
        else call(np.moveaxis, x, 0, axis)
        if axis
        else x
        for x, axis in zip(columns, places, strict=True)
    )
    return refilled(host, model, moved)


# Tracing.


@handles(vmap)
def _inside_a_trace(host: Host, _: Any, f: Any, in_axes: Any = 0, out_axes: Any = 0) -> Any:
    given = map_leaves(None, host.recorder.concrete, host.operand((in_axes, out_axes)))
    axes = _Axes.of(*given)
    return Internal(lambda *args, **kwargs: _Rows(host, f, axes, args, kwargs).trace(), (f,))


@handles(_map_rows)
def _trace(host: Host, _: Any, f: Any, axes: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return _Rows(host, f, host.world.pin(axes).object, args, kwargs).trace()


# The tracer runs these two. While it does, `step` is a live variable, and so is what it holds.


def _once(step: Callable[[], None]) -> object:
    step()
    return step


def _each_row(step: Callable[[int], None], first: int, count: int) -> None:
    for row in range(first, count):
        step(row)


class _Rows:
    """One call in a trace."""

    def __init__(self, host: Host, f: Any, axes: _Axes, args: Any, kwargs: dict[str, Any]) -> None:
        self.host, self.f, self.axes = host, f, axes
        self.arguments = _Arguments(host, axes, args, kwargs)
        arrays = [(host.call(np.asarray, x), axis) for x, axis in self.arguments.mapped]
        sequences = [host.call(np.moveaxis, x, axis, 0) for x, axis in arrays]
        lengths = [x.shape[0] for x in sequences]
        self.count: Dim = next((n for n in lengths if isinstance(n, int)), lengths[0])
        host.recorder.at_least(self.count, 1)
        for length in lengths:
            host.recorder.equal(length, self.count)
        _common_length([host.recorder.hint(length) for length in lengths])
        self.sequences = [with_shape(x, (self.count, *x.shape[1:])) for x in sequences]
        self.model: Any = None  # the structure of one row's result
        self.kinds: list[TensorType] | None = None  # of what `row` gives

    def trace(self) -> Any:
        host = self.host
        columns = None
        if isinstance(host, StructuredInterpreter) and host.choices.is_enabled:
            columns = self.independent(host) if host.may_structure else None
        columns = self.in_order() if columns is None else columns
        count = len(leaves(host, self.model))
        for flags in columns[count:]:
            reason = "some row gives the widest of the dtypes that the rows may give"
            host.recorder.require(op("any", flags, axes=(0,)), reason)
        return _placed(host, self.axes, self.model, columns[:count])

    def row(self, rows: Sequence[Traced]) -> list[Traced]:
        """The leaves of one result. Then, for each whose dtype varies, if it is the widest."""
        host = self.host
        args, kwargs = self.arguments.with_rows(rows)
        result = host.call(self.f, *args, **kwargs)
        if self.kinds is None:
            self.model = map_leaves(host, lambda _: 0, result)
        _same_structure(host, self.model, result)
        found = [_as_array(host, leaf) for leaf in leaves(host, result)]
        return [x for x, _ in found] + [flag for _, flag in found if flag is not None]

    def independent(self, host: StructuredInterpreter) -> list[Traced] | None:
        """None if a row has an effect, or cannot be a subgraph."""
        recorder, ends, rows = host.recorder, list[Traced](), list[Traced]()
        parameters = [
            recorder.builder.placeholder(TensorType(x.dtype, x.shape[1:])) for x in self.sequences
        ]

        def run() -> None:
            for value, x in zip(parameters, self.sequences, strict=True):
                form = Form.ARRAY if value.shape else Form.SCALAR
                rows.append(Traced(value, x.example[0, ...], form))
                rows[-1].region = recorder.region
                recorder.guesses.add(value)
            ends.extend(op("reshape", x, shape=x.shape) for x in self.row(rows))
            recorder.capture(ends)
            body.outputs += [x.value for x in ends]

        def snapshot() -> Snapshot:
            return Snapshot(list(host.frames), host.world.pending)

        body, paths = Subgraph([], parameters, []), list[Path]()
        depth = len(host.frames)
        recorder.loop_depth += 1
        try:
            self.drive(_once, lambda: paths.append(trace_path(host, snapshot(), run)))
        except NeedsValues:
            raise
        except (Unsupported, Raised):
            del host.frames[depth:]
            return None
        finally:
            recorder.loop_depth -= 1
        (path,) = paths
        body.nodes = path.nodes
        if recorder.has_lost_symbols(body.outputs):
            return None
        self.kinds = [value.type for value in body.outputs]
        generators = {v for node in recorder.prologue if node.op == "draw" for v in node.outputs}
        changes = [slot for slot, x in path.changes.items() if slot != RESULT and x is not ABSENT]
        writes = changes or path.written or any(x.version for x in rows)
        if writes or not generators.isdisjoint(body.outer_values()):
            return None
        counts = {"carried": 0, "scanned": len(rows), "length": self.count}
        columns = record_node(host, "scan", self.sequences, {"body": body}, **counts)
        end = recorder.builder.count
        recorder.builder.splice(end - 1, end, side_by_side(recorder.builder.nodes[-1]))
        return columns

    def in_order(self) -> list[Traced]:
        """Unless the types of the results are known, the first row runs before the loop."""
        host, columns = self.host, list[Traced]()
        count = host.recorder.size(self.count)

        def allocate(kinds: Sequence[TensorType]) -> None:
            self.kinds = list(kinds)
            for kind in kinds:
                shape = (count, *map(host.recorder.size, kind.shape))
                columns.append(host.call(np.zeros, shape, kind.dtype))

        def step(row: Any) -> None:
            found = self.row([host.call(operator.getitem, x, row) for x in self.sequences])
            if self.kinds is None:
                allocate([x.value.type for x in found])
            if [x.value.type for x in found] != self.kinds:
                raise Unsupported("the rows of a vmap give results of different types or shapes")
            for column, x in zip(columns, found, strict=True):
                host.call(operator.setitem, column, row, x)

        first = int(self.kinds is None)
        step(0) if self.kinds is None else allocate(self.kinds)
        self.drive(_each_row, step, first, count, holds=columns)
        return columns

    def drive(self, driver: Function, step: Function, *args: Any, holds: Any = None) -> None:
        """A subgraph's effects are found by looking at all that the running frame can reach."""
        held = (self.f, self.arguments.args, self.arguments.kwargs, self.sequences, holds)
        self.host.call(self.host.world.known(driver, "vmap"), Internal(step, held), *args)


def _as_array(host: Host, leaf: Any) -> tuple[Traced, Traced | None]:
    """A value whose dtype depends on the path gets the widest, and a flag for having had that."""
    options = leaf.options if isinstance(leaf, Variant) else (leaf,)
    if not all(isinstance(x, Traced) or type(x) in NUMBERS for x in options):
        raise Unsupported(f"a row of a vmap gives a {class_of(leaf).__name__}")
    arrays = [asarray(x) for x in options]
    if not isinstance(leaf, Variant):
        return arrays[0], None
    dtype = np.result_type(*(x.dtype for x in arrays))
    widest = [leaf.is_option(k) for k, x in enumerate(arrays) if x.dtype == dtype]
    if not widest:
        raise Unsupported("the rows of a vmap give dtypes of which neither holds the other")
    same = Variant(leaf.tag, tuple(cast(x, dtype).in_form(Form.ARRAY) for x in arrays))
    flag = functools.reduce(functools.partial(op, "logical_or"), widest)
    return same.promoted(), flag if len(widest) < len(arrays) else None
