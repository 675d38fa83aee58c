"""Branches and loops, with subgraphs. They have no reference: lowering turns them into jumps."""

from collections.abc import Sequence

import numpy as np

from jitinterp_ir import Dim, Graph, TensorType

from .registry import Kind, Op, always, define, is_dim, require

FLAG = TensorType(np.dtype(bool), ())


def _results(graph: Graph, operands: Sequence[TensorType]) -> list[TensorType]:
    require(isinstance(graph, Graph) and len(graph.stages) == 1, "needs subgraphs of one stage")
    require(all(node.op not in ("store", "draw") for node in graph.nodes), "cannot hold an effect")
    expected = [value.type for value in graph.inputs]
    require(list(operands) == expected, f"{graph.name} takes {expected}, not {list(operands)}")
    return [value.type for value in graph.outputs]


def _infer_cond(
    flag: TensorType, /, *operands: TensorType, then: Graph, otherwise: Graph
) -> list[TensorType]:
    require(flag == FLAG, f"the condition must be bool[], not {flag}")
    results = _results(then, operands)
    require(results == _results(otherwise, operands), "the branches give different types")
    return results


def _infer_while(
    *operands: TensorType, test: Graph, body: Graph, whole: bool = False, filled: int = 0
) -> list[TensorType]:
    """The body gives new values for the first operands, the carry. The others do not change.

    Passes set the other attributes. A `whole` loop is to be one kernel. The last `filled` arrays of
    the carry have every element written, so what they start with does not matter.
    """
    require(_results(test, operands) == [FLAG], "the test must give one bool[]")
    carry = _results(body, operands)
    require(carry == list(operands[: len(carry)]), "the body changes the types of the carry")
    return carry


def _infer_scan(
    *operands: TensorType, body: Graph, carried: int, scanned: int, length: Dim
) -> list[TensorType]:
    """The operands are the carry, the sequences, and values that do not change.

    The body takes one row of each sequence. It gives the carry, and then rows of the other outputs.
    """
    counts = type(carried) is type(scanned) is int and min(carried, scanned) >= 0
    require(counts and carried + scanned <= len(operands), "its counts do not fit its operands")
    sequences = operands[carried : carried + scanned]
    fits = is_dim(length) and all(x.shape[:1] == (length,) for x in sequences)
    require(fits, f"the sequences must have {length} rows")
    rows = [TensorType(x.dtype, x.shape[1:]) for x in sequences]
    results = _results(body, [*operands[:carried], *rows, *operands[carried + scanned :]])
    same = results[:carried] == list(operands[:carried])
    require(same, "the body changes the types of the carry")
    return results[:carried] + [TensorType(y.dtype, (length, *y.shape)) for y in results[carried:]]


for _name, _infer in {"cond": _infer_cond, "while": _infer_while, "scan": _infer_scan}.items():
    define(Op(_name, Kind.OTHER, _infer, None, multiple=True, can_fail=always))  # type: ignore[arg-type]
