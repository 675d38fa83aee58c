"""Makes the backward pass a second stage, which no edit of an argument or a result reaches."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jitinterp_ir import Node, Stage, TensorType, Value
from jitinterp_ir.dims import symbol, symbols_in

from ..ops import OPS, Kind
from ..passes.rewrite import rename
from ..tracing.recording.traced import Form, Traced
from .nested import leaves
from .recording import Forward
from .reverse import gradients_of
from .tape import own_arrays, read_from_outside, without_markers
from .terms import Emitter


class Backward(NamedTuple):
    """A size that depends on values lasts for one stage. So the caller passes those on by hand.

    The stage takes an empty array with each of the `symbols` for its length, then what is
    `passed`, and then the cotangents. The other values that it reads are `kept` in registers.
    """

    stage: Stage
    kept: list[Traced]
    passed: list[Traced]
    symbols: list[str]


def backward_stage(forward: Forward) -> Backward:
    tape, recorder = forward.tape, forward.tape.recorder
    emitter, outputs = tape.emitter(), [y for y in tape.outputs if y.dtype.kind in "fc"]
    cotangents = [Value(y.type, f"cotangent {k}") for k, y in enumerate(outputs)]
    seeds = [(y, emitter.term(g).masked()) for y, g in zip(outputs, cotangents, strict=True)]
    gradients = own_arrays(emitter, gradients_of(emitter, tape.nodes, seeds, tape.variables))
    tape.update(emitter)
    nodes = without_markers(emitter.nodes)
    residuals = [value for value in read_from_outside(nodes) if value not in cotangents]
    examples = tape.examples([], residuals)

    makers = {value: node for node in recorder.builder.nodes for value in node.outputs}
    results = (x for x in leaves(tape.host, (forward.result, forward.aux)) if isinstance(x, Traced))
    visible = {_owner(x.value, makers) for x in results}
    copies, renamed = Emitter(), dict[Value, Value]()
    symbols = recorder.data_dependent_symbols()
    kept, passed = list[Traced](), list[Traced]()
    inputs = [Value(TensorType(np.dtype(bool), (symbol(name), 0)), name) for name in symbols]
    for value, example in zip(residuals, examples, strict=True):
        owner = _owner(value, makers)
        is_private = owner in makers and owner not in visible and makers[owner].op != "python"
        safe = value if is_private else copies.term(value).op("copy", order="K").value
        renamed[value] = safe
        if not symbols_in(value.shape).isdisjoint(symbols):
            renamed[value] = Value(value.type, f"residual {len(passed)}")
            inputs.append(renamed[value])
        (kept if renamed[value] is safe else passed).append(Traced(safe, example, Form.ARRAY))
    recorder.builder.splice(recorder.builder.count, recorder.builder.count, copies.nodes)
    body = tuple(rename(node, renamed) for node in nodes)
    return Backward(Stage((*inputs, *cotangents), body, tuple(gradients)), kept, passed, symbols)


def _owner(value: Value, makers: Mapping[Value, Node]) -> Value:
    """The value whose memory this one may lie in."""
    while (node := makers.get(value)) and (OPS[node.op].kind is Kind.VIEW or node.op == "write"):
        value = node.inputs[0]
    return value
