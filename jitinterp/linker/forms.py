"""The native form of each op that computes new arrays.

A form takes the node and its inputs' views, adds steps, and returns the outputs' views. Best is a
kernel or one of NumPy's inner loops. Next is a `Call` of a builtin of NumPy's, which costs what
NumPy does but runs no Python. An op with no form has its reference called, in Python.
"""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from jitinterp_ir import Array, Graph, Node
from jitinterp_ir.dims import product

from ..kernels.expressions import fusable
from ..machine.target import has_feature
from ..ops import OPS, REDUCTIONS, UFUNCS, apply
from ..ops.libraries import ELEMENTARY, function_name
from ..passes.fusion import WORTH_A_CALL, fuse, stops_early
from ..passes.tied_zeros import may_tie, reporting_ties
from . import layout, placement
from .layout import View
from .nests.groups import schedule_alone, schedule_group
from .steps import Call, DefineStep, GuardStep
from .work import Work

Form: TypeAlias = Callable[[Work, Node, list[View]], list[View]]
FORMS: dict[str, Form] = {}
FRESH_PAGES = 1 << 25  # bytes, from which the C library never reuses a freed block


def form(*ops: str) -> Callable[[Form], Form]:
    def register(function: Form) -> Form:
        FORMS.update(dict.fromkeys(ops, function))
        return function

    return register


def schedule_node(work: Work, node: Node, inputs: list[View]) -> list[View]:
    return FORMS.get(node.op, in_python)(work, node, inputs)


def in_python(work: Work, node: Node, inputs: list[View]) -> list[View]:
    def run(*arrays: Array) -> Any:
        results = [  # an operand's memory may be in the arena, which later steps reuse
            np.array(result) if any(np.may_share_memory(result, x) for x in arrays) else result
            for result in apply(node.op, node.attrs, arrays, {})
        ]
        return results if OPS[node.op].multiple else results[0]

    call = Call(run, *work.as_arrays(inputs))
    return work.adopt(node, call, note=work.note_python(node))


@form("fused")
def _fused(work: Work, node: Node, inputs: list[View]) -> list[View]:
    body = node.attrs["body"]
    if len(nodes := list(body.nodes)) == 1 and (zeros := _untouched_zeros(work, nodes[0], inputs)):
        return zeros
    if len(nodes) == 1 and _is_better_in_numpy(nodes[0]):
        return _one_by_one(work, body, inputs)
    if any(map(may_tie, nodes)):
        return _unless_zeros_tie(work, body, inputs)
    return schedule_group(work, body, inputs) or _one_by_one(work, body, inputs)


def _is_better_in_numpy(node: Node) -> bool:
    """With nothing to fuse it with. On Linux with AVX-512, NumPy's `power` is Intel's."""
    if node.op == "power" and node.outputs[0].dtype == np.float64 and node.inputs[1].shape:
        return sys.platform == "linux" and has_feature("avx512f") and "library" not in node.attrs
    return function_name(node) == "gammaln" or may_tie(node)


def _one_by_one(work: Work, graph: Graph, inputs: list[View]) -> list[View]:
    views = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        results = schedule_node(work, node, [views[value] for value in node.inputs])
        views.update(zip(node.outputs, results, strict=True))
    return [views[value] for value in graph.outputs]


def _unless_zeros_tie(work: Work, group: Graph, inputs: list[View]) -> list[View]:
    (checked, to_flag), count = reporting_ties(group), len(group.outputs)
    careful = fuse(group, fusable, checks_ties=False)
    if (outputs := schedule_group(work, checked, inputs)) is None:
        return _one_by_one(work, careful, inputs)
    with work.only_if(*_one_by_one(work, to_flag, outputs[count:])):
        for result, output in zip(_one_by_one(work, careful, inputs), outputs, strict=False):
            work.copy(result, output)
    return outputs[:count]


# Ops that were not fused. These give NumPy's very bits.


@form(*UFUNCS, "ufunc")
def _ufunc(work: Work, node: Node, inputs: list[View]) -> list[View]:
    if node.attrs.get("library") == "math":
        return _scalar_function(work, node, inputs)
    outputs = placement.allocate(node, inputs, work.sizes)
    ufunc = node.attrs["function"].object if node.op == "ufunc" else UFUNCS[node.op]
    if _may_take_a_shortcut(work, node, inputs, outputs[0]) or _runs_backwards(work, node, inputs):
        work.call(node, Call(ufunc, *work.as_arrays(inputs), *outputs))
    else:
        work.ufunc(ufunc, inputs + outputs, OPS[node.op].can_fail(node))
    return outputs


def _scalar_function(work: Work, node: Node, inputs: list[View]) -> list[View]:
    """A function of `math`, or `**` on NumPy's scalars. The ufunc's loop would give other bits."""
    (out,) = placement.allocate(node, inputs, work.sizes)
    if node.op == "hypot" and not out.shape:
        length = Call(math.hypot, *work.as_arrays(inputs))
        work.call(node, Call(operator.setitem, out, ..., length), watch=None)
        return [out]
    must_report = work.watched and node.op == "power"  # `math` does not heed np.errstate
    is_done = not must_report and fusable(node) and schedule_alone(work, node, inputs, out)
    return [out] if is_done else in_python(work, node, inputs)


def _may_take_a_shortcut(work: Work, node: Node, inputs: list[View], out: View) -> bool:
    """Whether an array would reach the loop of `power` or `clip` with a stride of 0.

    Those then compute otherwise: `(-inf) ** 0.5` is NaN. Whether NumPy would pass that stride
    depends on its buffering, so only a call to NumPy is sure to give its result. So it is with
    the zero that `fmax` and `fmin` take of 0.0 and -0.0, which depends on where a loop starts.
    """
    if node.op in ("fmax", "fmin") and out.dtype.kind == "f":
        return bool(out.shape)
    if node.op not in ("power", "clip") or out.dtype.kind != "f":
        return False
    order = layout.pointwise_order(out.shape, [out], work.sizes)
    loops = [axis for axis in order if out.shape[axis] != 1]
    arrays = [view for view in inputs[1:] if view.shape]
    return any(not loops or view.steps_over(out.shape)[loops[-1]] == 0 for view in arrays)


def _runs_backwards(work: Work, node: Node, inputs: list[View]) -> bool:
    """Whether an elementary function reads an array that has a negative stride.

    NumPy's vector loops hand such arrays to the C library, which rounds otherwise. Whether they
    get to see the stride depends on buffering too.
    """
    strides = (stride for view in inputs for stride in view.strides)
    return node.op in ELEMENTARY and any(work.sizes.hint(stride) < 0 for stride in strides)


@form("copy", "concatenate", "stack")
def _copy(work: Work, node: Node, inputs: list[View]) -> list[View]:
    if zeros := _untouched_zeros(work, node, inputs):
        return zeros
    (out,) = placement.allocate(node, inputs, work.sizes)
    if "room" in node.attrs:
        return [out]
    places = [out] if node.op == "copy" else placement.pieces(node, out, work.sizes)
    for part, place in zip(inputs, places, strict=True):
        work.copy(part, place)
    return [out]


def _untouched_zeros(work: Work, node: Node, inputs: list[View]) -> list[View]:
    """The system gives a large block as zeros, and only the pages that are used take memory."""
    if node.op != "copy" or (value := inputs[0].buffer.constant) is None or value.size != 1:
        return []
    (out,) = placement.allocate(node, inputs, work.sizes)
    if any(value.tobytes()) or not out.is_c_contiguous or work.sizes.is_data_dependent(out.shape):
        return []
    if not work.sizes.at_least(out.buffer.bytes, FRESH_PAGES):
        return []
    sizes = [layout.allocate(np.dtype(np.int64), (), ()) for _ in out.shape]
    for dim, size in zip(out.shape, sizes, strict=True):
        work.put_size(dim, size)
    zeros = Call(np.zeros, tuple(Call(int, size) for size in sizes), out.dtype)
    return work.adopt(node, zeros, watch=None)


@form("cast")
def _cast(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (x,), (out,) = inputs, placement.allocate(node, inputs, work.sizes)
    if x.dtype.kind == "f" and out.dtype.kind == "c" and out.dtype.itemsize == 2 * x.dtype.itemsize:
        work.copy(x, layout.part(out, imaginary=False))
        work.copy(layout.of_constant(np.zeros((), x.dtype)), layout.part(out, imaginary=True))
    elif not _in_kernel(work, node, inputs, out):
        work.call(node, Call(operator.setitem, out, ..., *work.as_arrays(inputs)))
    return [out]


@form("where")
def _where(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (out,) = placement.allocate(node, inputs, work.sizes)
    if not (fusable(node) and schedule_alone(work, node, inputs, out)):
        chosen = Call(builtin(np.where), *work.as_arrays(inputs))
        work.call(node, Call(operator.setitem, out, ..., chosen))
    return [out]


@form("chain")
def _chain(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (out,) = placement.allocate(node, inputs, work.sizes)
    is_done = fusable(node) and schedule_alone(work, node, inputs, out)
    return [out] if is_done else in_python(work, node, inputs)


@form(*REDUCTIONS)
def _reduction(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (out,) = placement.allocate(node, inputs, work.sizes)
    may_stop = stops_early(node) and work.sizes.at_least(product(inputs[0].shape), WORTH_A_CALL)
    if out.dtype.kind == "f" or may_stop or not _in_kernel(work, node, inputs, out):
        reduce, axes = REDUCTIONS[node.op].reduce, node.attrs["axes"]
        work.call(node, Call(reduce, *work.as_arrays(inputs), axes, out.dtype.type, out))
    return [out]


def _in_kernel(work: Work, node: Node, inputs: list[View], out: View) -> bool:
    """A kernel would miss the errors of a narrowing cast, which matters if they are watched."""
    is_quiet = not work.watched or np.can_cast(inputs[0].dtype, out.dtype)
    return bool(is_quiet) and fusable(node) and schedule_alone(work, node, inputs, out)


def builtin(function: Any) -> Any:
    """The C function behind one of NumPy's, without the Python that dispatches to it."""
    return getattr(function, "__wrapped__", function)


# Guards and sizes.


@form("guard")
def _guard(work: Work, node: Node, inputs: list[View]) -> list[View]:
    work.steps.append(GuardStep((inputs[0],), node.attrs["expect"], node.describe()))
    return []


@form("assume")
def _assume(work: Work, node: Node, inputs: list[View]) -> list[View]:
    work.sizes.require(node.attrs["dim"])
    return []


@form("watch")
def _watch(work: Work, node: Node, inputs: list[View]) -> list[View]:
    work.watched = node.attrs["flags"]
    return []


@form("size")
def _size(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (out,) = placement.allocate(node, inputs, work.sizes)
    work.put_size(node.attrs["dim"], out)
    return [out]


@form("dimension")
def _dimension(work: Work, node: Node, inputs: list[View]) -> list[View]:
    work.sizes.define(node.attrs["binds"], node.attrs.get("typical", ()))
    work.steps.append(DefineStep((inputs[0],), node.attrs["binds"][0], node.attrs.get("sign", 1)))
    return []
