"""The tracer's handlers for `cond`, `while_loop` and `scan`.

A loop's carry must keep its types. One that settles after a pass or two, as `0.0` becomes a NumPy
scalar, has those passes run in line first.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..calls import trees
from ..surface.core import BOOL, as_dim, cast, op
from ..tracing.python.host import Host
from ..tracing.recording.rules import handles
from ..tracing.recording.traced import Form, Traced
from ..tracing.stops import Unsupported
from . import plain
from .flags import refuse_messages, refuse_stop_flags
from .regions import Effect, Region, flatten, record, speculating, trace_region

MAX_PASSES_IN_LINE = 3


def _tree(host: Host, structure: trees.Structure, leaves: Sequence[Any]) -> Any:
    return trees.unflatten(structure, leaves, host.recorder.record)


def _copied(host: Host, tree: Any) -> Any:
    leaves, structure = flatten(host, tree)
    return _tree(
        host, structure, [op("copy", x, order="C") if x.form is Form.ARRAY else x for x in leaves]
    )


def _kinds(leaves: Sequence[Traced]) -> list[Any]:
    return [(x.dtype, x.shape, x.form) for x in leaves]


def _like(outputs: Sequence[Traced], models: Sequence[Traced]) -> list[Traced]:
    return [x.in_form(model.form) for x, model in zip(outputs, models, strict=False)]


def _flag(condition: Any) -> Traced:
    return op("reshape", cast(condition, BOOL), shape=())


@handles(plain.cond)
def _cond(host: Host, _: Any, p: Any, then: Any, otherwise: Any, *operands: Any) -> Any:
    """Branches that cannot both be subgraphs of one type are left to an ordinary guard."""
    if isinstance(p, Traced) and not p.fixed:
        depth, handling = len(host.frames), host.handling
        try:
            taken = bool(p.example)
            yes = _trace_branch(host, then, operands, is_taken=taken)
            no = _trace_branch(host, otherwise, operands, is_taken=not taken)
        except Effect:
            raise
        except (Unsupported, Exception):
            del host.frames[depth:]
            host.handling = handling
        else:
            if (yes.structure, _kinds(yes.results)) == (no.structure, _kinds(no.results)):
                if not host.recorder.has_lost_symbols(yes.outputs):
                    host.recorder.builder.location = host.location()
                    outputs = record(host, "cond", [_flag(p)], {"then": yes, "otherwise": no})
                    return _tree(host, yes.structure, _like(outputs, yes.results))
    return _copied(host, _branch(host, then if host.call(bool, p) else otherwise, operands))


def _branch(host: Host, function: Any, operands: Sequence[Any]) -> Any:
    leaves, structure = flatten(host, host.call(function, *operands))
    return _tree(
        host, structure, [x.in_form(Form.SCALAR) if x.form is Form.PYTHON else x for x in leaves]
    )


def _trace_branch(host: Host, function: Any, operands: Sequence[Any], *, is_taken: bool) -> Region:
    with nullcontext() if is_taken else speculating(host):
        return trace_region(
            host, lambda _: _branch(host, function, operands), [], 0, (function, operands)
        )


def _owns(body: Region, results: Sequence[Traced]) -> bool:
    """Whether each array is the body's own, and is there once."""
    arrays = [x for x in results if x.form is Form.ARRAY]
    return len({id(x) for x in arrays if not x.view and x.region is body.token}) == len(arrays)


def _is_steady(body: Region, carry: Sequence[Traced], *, is_private: bool) -> bool:
    """`is_private` says that the passes in line have left the carry sharing no memory."""
    results = body.results[: len(carry)]
    if any(x.version for x in body.parameters) and not (is_private and _owns(body, results)):
        raise Unsupported("a loop body writes to a carry that may share memory", "Copy it first")
    return _kinds(results) == _kinds(carry)


def _unsteady() -> Unsupported:
    return Unsupported("a loop's carry keeps changing its type or shape", "Use a Python loop")


@handles(plain.while_loop)
def _while_loop(host: Host, _: Any, test: Any, body: Any, carry: Any) -> Any:
    carry, is_private = _copied(host, carry), True
    for _ in range(MAX_PASSES_IN_LINE):
        leaves, shape = flatten(host, carry)

        def holds(given: list[Traced], shape: trees.Structure = shape) -> Any:
            (answer,), _ = flatten(host, host.call(test, tree := _tree(host, shape, given)))
            after, found = flatten(host, tree)
            if found != shape or any(a is not b for a, b in zip(after, given, strict=True)):
                raise Unsupported("the test of a loop changes its carry", "Do that in the body")
            return _flag(answer)

        def step(given: list[Traced], shape: trees.Structure = shape) -> Any:
            return host.call(body, _tree(host, shape, given))

        def retrace(
            holds: Any = holds, step: Any = step, leaves: Sequence[Traced] = leaves
        ) -> tuple[Region, Region]:
            with speculating(host):
                tested = trace_region(host, holds, leaves, 0, test)
                return tested, trace_region(host, step, leaves, len(leaves), body)

        start = len(host.world.variables)
        tested = trace_region(host, holds, leaves, 0, test)
        if tested.results[0].example:  # or else the body might fail on these values
            refuse_messages(host, host.world.variables[start:])
            stepped = trace_region(host, step, leaves, len(leaves), body)
            if stepped.structure == shape and _is_steady(stepped, leaves, is_private=is_private):
                refuse_stop_flags(host, host.world.variables[start:], (tested, stepped), retrace)
                host.recorder.builder.location = host.location()
                outputs = record(host, "while", leaves, {"test": tested, "body": stepped})
                return _tree(host, shape, _like(outputs, leaves))
            is_private &= _owns(stepped, stepped.results)
        if not host.call(bool, host.call(test, carry)):
            return _copied(host, carry)
        carry = host.call(body, carry)
    raise _unsteady()


@handles(plain.scan)
def _scan(host: Host, _: Any, body: Any, carry: Any, xs: Any = None, length: Any = None) -> Any:
    recorder, (sequences, layout) = host.recorder, flatten(host, xs)
    count = sequences[0].shape[0] if length is None else as_dim(length)
    if not all(recorder.equal(x.shape[0], count) for x in sequences):
        raise ValueError("the lengths differ")
    sequences = [
        x if x.shape[0] == count else op("reshape", x, shape=(count, *x.shape[1:]))
        for x in sequences
    ]
    carry, columns, structure = _copied(host, carry), list[list[Traced]](), None
    is_private = True
    for done in range(MAX_PASSES_IN_LINE + 1):
        if not recorder.at_least(count, done + 1):
            break
        if done == MAX_PASSES_IN_LINE:
            raise _unsteady()
        (leaves, shape), rows = flatten(host, carry), [x[done] for x in sequences]

        def step(given: list[Traced], shape: trees.Structure = shape, n: int = len(leaves)) -> Any:
            new, y = host.call(body, _tree(host, shape, given[:n]), _tree(host, layout, given[n:]))
            return new, y

        stepped = trace_region(host, step, [*leaves, *rows], len(leaves), body)
        is_alike = stepped.structure.children[0] == shape
        is_steady = is_alike and _is_steady(stepped, leaves, is_private=is_private)
        if is_steady:
            if recorder.has_lost_symbols(stepped.outputs):
                raise Unsupported("the outputs of a scan have sizes that depend on values")
            recorder.builder.location = host.location()
            rest = [x[done:] for x in sequences]
            counts = {"carried": len(leaves), "scanned": len(rest), "length": count - done}
            outputs = record(host, "scan", [*leaves, *rest], {"body": stepped}, **counts)
            carry, ys = _tree(host, shape, _like(outputs, leaves)), outputs[len(leaves) :]
            found = stepped.structure.children[1]
        else:
            carry, y = host.call(body, carry, _tree(host, layout, rows))
            is_private &= _owns(stepped, stepped.results[: len(flatten(host, carry)[0])])
            parts, found = flatten(host, y)
            ys = [op("stack", x, axis=0) for x in parts]
        if structure not in (None, found):
            raise ValueError("the outputs change their structure")
        structure = found
        columns.append(ys)
        if is_steady:
            break
    stacked = [
        parts[0] if len(parts) == 1 else host.call(np.concatenate, parts)
        for parts in zip(*columns, strict=True)
    ]
    return _copied(host, carry), _tree(host, structure, stacked) if structure else None
