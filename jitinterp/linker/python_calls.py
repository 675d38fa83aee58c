"""The native forms of a PythonOp and a draw. If it can, the VM calls with no wrapper."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any

import numpy as np

from jitinterp_ir import Node

from ..calls import generators
from ..calls.binding import Found
from ..ops.foreign import PlainCall
from .forms import form
from .large_products import wakes_blas
from .layout import View
from .listed_calls import call_of
from .steps import Boxed, Call, CallStep, TypedCall, UndoStep
from .work import Work


@form("python", "draw")
def _python(work: Work, node: Node, inputs: list[View]) -> list[View]:
    function, found = node.attrs["function"], list(map(Found, node.attrs.get("sources", ())))
    if node.op == "draw" and found:
        lease, note = Call(generators.Lease, found[0]), f"the state of {function.label}"
        restore = CallStep(Call(generators.Lease.restore, lease), note)
        work.steps.append(UndoStep(CallStep(lease, note, can_fail=True), restore))
    options: dict[str, Any]
    if direct := node.attrs.get("direct"):
        drawn = Call(direct.object, *found)
        options = {"note": f"{direct.label} at {node.location}", "can_fail": False, "watch": None}
        part = drawn if node.outputs[0].shape else Call(np.asarray, drawn)
        return work.adopt(node, drawn, parts=[part], **options)
    options = {"note": work.note_python(node, function.label), "is_ours": node.op == "draw"}
    if function.spelling and function.spelling[0].startswith("np.linalg."):
        work.wakes_blas |= any(wakes_blas(work, x) for x in inputs if x.shape)
    if function.spelling and (listed := call_of(function.spelling, work.as_arrays(inputs))):
        return work.adopt(node, listed[0], parts=listed[1], is_checked=True, **options)
    if node.op == "draw":
        # One whose arguments never change has worked once. Some check theirs only after drawing.
        options |= {"can_fail": bool(inputs or work.watched), "fails_late": True}
        options["watch"] = work.watched or None
    if plain := node.attrs.get("plain"):
        call, parts = _unwrapped(work, plain.object, inputs, found)
        return work.adopt(node, call, parts=parts, is_checked=True, lends=True, **options)
    call = Call(function.object, *(_lent(work, view) for view in inputs), *found)
    return work.adopt(node, call, lends=True, **options)


def _lent(work: Work, view: View) -> View:
    return replace(work.as_arrays([view])[0], writeable=False)


def _unwrapped(
    work: Work, plain: PlainCall, inputs: Sequence[View], found: Sequence[Found]
) -> tuple[Call, list[Call]]:
    """The call, and what takes each output from its result."""

    def argument(kind: str, place: int) -> Any:
        if kind in ("scalar", "number"):
            return Boxed(inputs[place], is_python=kind == "number")
        if kind == "array":
            return _lent(work, inputs[place])
        return (found if kind == "object" else plain.constants)[place]

    arguments = list(starmap(argument, plain.arguments))
    function = plain.function
    function = functools.partial(function, **plain.keywords) if plain.keywords else function
    if isinstance(plain.result, tuple):
        call = TypedCall(tuple, function, *arguments, length=len(plain.result))
        parts = [TypedCall(kind, operator.getitem, call, k) for k, kind in enumerate(plain.result)]
    else:
        parts = [call := TypedCall(plain.result, function, *arguments)]
    return call, [x if x.kind is np.ndarray else Call(np.asarray, x) for x in parts]
