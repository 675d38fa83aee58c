"""Traces a branch or a loop body once, as a subgraph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from jitinterp_ir import Array, Graph, Node, Stage, TensorType, Value
from jitinterp_ir.dims import symbol

from ..calls import trees
from ..errors import RunError
from ..interpreter.code import Code
from ..interpreter.state import InterpreterState
from ..ops import infer_types
from ..ops.structure import GuardFailed
from ..passes.rewrite import rename
from ..tracing.foreign import look_into
from ..tracing.python.frame import Generator
from ..tracing.python.host import Host
from ..tracing.recording.plain import COLLECTIONS, ITERATORS, NUMBERS
from ..tracing.recording.proxies import Bound, Cell, Function, Instance, Record
from ..tracing.recording.traced import Form, Traced
from ..tracing.stops import Unsupported


def flatten(host: Host, tree: Any) -> tuple[list[Traced], trees.Structure]:
    leaves, structure = trees.flatten(tree, lambda item: look_into(host, item))
    if not all(isinstance(leaf, Traced) or type(leaf) in NUMBERS for leaf in leaves):
        raise Unsupported("a branch or a loop carries something other than arrays and numbers")
    constant = host.recorder.constant
    return [
        x if isinstance(x, Traced) else constant(np.array(x), Form.PYTHON) for x in leaves
    ], structure


@dataclass
class Region:
    nodes: list[Node]
    parameters: list[Traced]
    inputs: list[Value]  # the parameters' values, from before any write
    results: list[Traced]
    outputs: list[Value]
    structure: trees.Structure
    token: object  # the `region` of the arrays that it may write to


def trace_region(
    host: Host, run: Callable[[list[Traced]], Any], like: Sequence[Traced], writable: int, code: Any
) -> Region:
    """`run` gets a parameter for each of `like`. `code` is what it calls, to check for effects."""
    recorder, depth, before = host.recorder, len(host.frames), list(_state(code, set()))
    recorder.loop_depth += bool(like)
    try:
        with recorder.inner_region() as nodes:
            parameters, token = [], recorder.region
            for index, x in enumerate(like):
                parameters.append(
                    Traced(recorder.builder.placeholder(x.value.type), x.example, x.form)
                )
                parameters[-1].region = token if index < writable else None
            inputs = [x.value for x in parameters]
            # In its own context, so that an np.errstate block that is cut short leaves nothing.
            results, structure = flatten(host, copy_context().run(run, parameters))
            outputs = [x.value for x in results]
            recorder.capture(results)
    finally:
        recorder.loop_depth -= bool(like)
        after = list(_state(code, set()))
        if len(before) != len(after) or any(a is not b for a, b in zip(before, after, strict=True)):
            raise Effect("a branch or a loop body changes a variable from outside it", "Return it")
    del host.frames[depth:]
    return Region(nodes, parameters, inputs, results, outputs, structure, token)


@contextmanager
def speculating(host: Host) -> Iterator[None]:
    """Around code that this call does not run."""
    before, host.recorder.is_speculating = host.recorder.is_speculating, True
    try:
        yield
    finally:
        host.recorder.is_speculating = before


class Effect(Unsupported):
    """The region has changed the tracer's own state, so the trace cannot go on in another way."""


def _state(item: Any, seen: set[int]) -> Iterator[Any]:
    """Every object of the function's own making that can be reached from `item`."""
    yield item
    if id(item) in seen:
        return
    seen.add(id(item))
    parts: Any = ()
    if isinstance(item, Generator) or type(item) in ITERATORS:
        yield object()  # there is no telling whether it has moved
    elif type(item) in COLLECTIONS:
        parts = [*item, *item.values()] if type(item) is dict else item
    elif isinstance(item, Function):
        parts = (item.closure, item.defaults, item.keyword_defaults)
    elif isinstance(item, Bound):
        parts = (item.function, item.args, item.keywords)
    elif type(item) is BuiltinFunctionType:  # such as the `append` of a list
        parts = (item.__self__,)
    elif isinstance(item, Cell | Instance | Record):
        parts = vars(item).values()
    for part in parts:
        yield from _state(part, seen)


def record(
    host: Host, op: str, leading: Sequence[Traced], regions: dict[str, Region], **attrs: Any
) -> list[Traced]:
    """Record `op` on `leading`, and on whatever the regions read from around them."""
    recorder, outer = host.recorder, dict[Value, None]()
    for region in regions.values():
        own = {*region.inputs, *(value for node in region.nodes for value in node.outputs)}
        read = [*(value for node in region.nodes for value in node.inputs), *region.outputs]
        outer |= dict.fromkeys(value for value in read if value not in own)
    attrs |= {name: _subgraph(name, region, list(outer)) for name, region in regions.items()}
    operands = [*leading, *(recorder.captured[value] for value in outer)]
    results = recorder.node(op, *operands, examples=_run(host, op, operands, attrs), **attrs)
    if recorder.is_structured:
        recorder.guesses.update(x.value for x in results)
    return results


def _subgraph(name: str, region: Region, outer: list[Value]) -> Graph:
    inner = {value: Value(value.type, f"x{k}") for k, value in enumerate(region.inputs + outer)}
    nodes = tuple(rename(node, inner) for node in region.nodes)
    if any("sources" in node.attrs for node in nodes):
        raise Unsupported("a branch or a loop body passes an object to a python_op", "Pass arrays")
    outputs = tuple(inner.get(value, value) for value in region.outputs)
    return Graph(name, (Stage(tuple(inner.values()), nodes, outputs),))


def _run(host: Host, op: str, operands: Sequence[Traced], attrs: dict[str, Any]) -> list[Any]:
    """This call's results."""
    inputs = tuple(x.value for x in operands)
    outputs = tuple(map(Value, infer_types(op, [value.type for value in inputs], attrs)))
    if host.recorder.is_speculating or any(map(host.recorder.is_guess, operands)):
        # On these values a loop might never end, so anything will do.
        return [host.recorder.any_example(value.type) for value in outputs]
    node = Node(op, inputs, outputs, attrs, host.recorder.builder.location)
    try:
        return run_control(node, [x.example for x in operands], host.recorder.known_sizes())
    except RunError as error:
        if not isinstance(error.__cause__, GuardFailed):
            raise
        stop = Unsupported(
            "Python code in a loop body takes another path on a later pass",
            "Use jitinterp.cond or np.where there",
        )
        stop.before_raise = True  # that path may be an index out of range
        raise stop from None


def compiled(
    node: Node, arrays: Sequence[Array], sizes: Mapping[str, int], *, fuse: bool
) -> tuple[Code, list[Array]]:
    """A loop may be long, so the tracer runs it as a Code. This gives that, and its inputs."""
    carriers = [Value(TensorType(np.dtype(bool), (symbol(name), 0)), name) for name in sizes]
    inputs = tuple(Value(value.type, f"x {k}") for k, value in enumerate(node.inputs))
    stage = Stage((*carriers, *inputs), (replace(node, inputs=inputs),), node.outputs)
    given = [*(np.empty((size, 0), bool) for size in sizes.values()), *arrays]
    return Code(Graph(node.op, (stage,)), fuse=fuse), given


def run_control(node: Node, arrays: Sequence[Array], sizes: Mapping[str, int]) -> list[Array]:
    code, given = compiled(node, arrays, sizes, fuse=False)
    return InterpreterState(code).run_stage(*given)
