"""PythonOps. A call of a listed function exports if `routines` has a form with its options."""

import inspect
from collections.abc import Sequence
from typing import Any

from jitinterp_ir import Node, SymbolicDim

from .program import OnnxProgram, Tensor
from .routines import ROUTINES, NoForm, Operand
from .table import form, refusal, refuse_complex

_REMEDY = "Compute it outside the function and pass the result in, or write it with simpler ops"


def _argument(term: Any, operands: Sequence[Operand]) -> Any:
    if type(term) is not tuple:
        return term
    tag, *parts = term
    if tag in ("array", "scalar", "number"):
        return operands[parts[0]]._replace(is_weak=tag == "number")
    if tag == "constant":
        return parts[0].item()
    if tag not in ("tuple", "list"):
        raise NoForm
    return tuple(_argument(part, operands) for part in parts)


def _orders(term: Any) -> list[tuple[int, ...]]:
    """For each output, the transposition of the function's result that it is."""
    if term is None:
        return []
    return [term[1:]] if term[0] == "output" else [x for part in term[1:] for x in _orders(part)]


def _call(program: OnnxProgram, node: Node, tensors: Sequence[Tensor]) -> list[Tensor]:
    name, arguments, keywords, result = node.attrs["function"].spelling
    operands = [Operand(x, value.shape) for x, value in zip(tensors, node.inputs, strict=True)]
    args = [program, *(_argument(term, operands) for term in arguments)]
    kwargs = {key: _argument(term, operands) for key, term in keywords}
    try:
        inspect.signature(ROUTINES[name]).bind(*args, **kwargs)
    except TypeError:
        raise NoForm from None
    made = ROUTINES[name](*args, **kwargs)
    results = [made] if isinstance(made, Tensor) else made
    return [x.transpose(order) for x, order in zip(results, _orders(result), strict=True)]


@form("python")
def _python(program: OnnxProgram, node: Node, *tensors: Tensor) -> list[Tensor]:
    function = node.attrs["function"]
    is_constant = all(x.known is not None for x in tensors)
    if not function.spelling or not (is_constant or function.label in ROUTINES):
        raise refusal(node, f"{function.label} runs in Python, and has no ONNX form", _REMEDY)
    refuse_complex(node)
    if is_constant:
        arrays = function.object(*(x.known for x in tensors))
        results = [program.constant(array) for array in arrays]
    else:
        try:
            results = _call(program, node, tensors)
        except NoForm:
            cause = f"ONNX has no form of {function.label} with these options"
            raise refusal(node, cause, "docs/onnx.md lists those that export") from None
    for x, value in zip(results, node.outputs, strict=True):
        for axis, dim in enumerate(value.shape):
            if isinstance(dim, SymbolicDim) and dim.name in node.attrs.get("binds", ()):
                program.block.sizes[dim] = x.shape().take(axis)
    return [x.reshape(value.shape) for x, value in zip(results, node.outputs, strict=True)]
