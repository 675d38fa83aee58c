"""How a kernel reduces a row: the lines that go before, inside and after its loops."""

from typing import NamedTuple

import numpy as np

from jitinterp_ir import DType, Node

from .bodies import Body
from .expressions import cast_template, type_name

BLOCK = 128
SCALAR_BLOCK = 16  # as many terms as each of NumPy's eight totals takes


class Reducer(NamedTuple):
    """Lines of source. `{v}` is the reducer's own suffix for names, and `{x}` is the term.

    `{i}` is the term's position in the row. A block runs from `start` to `stop`.
    """

    before: tuple[str, ...]
    each: tuple[str, ...]
    result: str
    before_block: tuple[str, ...] = ()
    after_block: tuple[str, ...] = ()


def block_size(body: Body) -> int:
    """A long row is taken in blocks. Without vectors, a block of a sum has only one total."""
    sums = (node.outputs[0].dtype for node in body.reductions if node.op == "sum")
    if body.may_stay_scalar and np.dtype(np.float64) in sums:
        return SCALAR_BLOCK
    return BLOCK << all(node.inputs[0].dtype == np.float32 for node in body.reductions)


def term_template(node: Node) -> str:
    """An element of the input, as the reducer takes it."""
    before, after = node.inputs[0].dtype, node.outputs[0].dtype
    return "{0}" if node.op.startswith("arg") else cast_template(before, after) or ""


def row_reducer(node: Node, *, is_long: bool, is_short: bool, is_dense: bool) -> Reducer:
    """A short row is unrolled. A dense one is sure to be vectorised, so to have many totals."""
    dtype = node.inputs[0].dtype if node.op.startswith("arg") else node.outputs[0].dtype
    if node.op.startswith("arg"):
        return (_blocked_search if is_long else _search)(node.op[3:], dtype)
    if dtype.kind == "f" and node.op == "sum" and not is_short:
        return _float_sum(dtype, dtype if is_dense else np.dtype(np.float64), is_long)
    if dtype.kind == "f" and node.op in ("max", "min") and not is_short:
        # Leaving NaNs to a flag of their own makes the comparison one instruction.
        return Reducer(
            (f"total{{v}} = {identity(node.op, dtype)}", "has_nan{v} = False"),
            (f"total{{v}} = {node.op}_of_numbers(total{{v}}, {{x}})", "has_nan{v} |= {x} != {x}"),
            f"choose(has_nan{{v}}, {type_name(dtype)}(nan), total{{v}})",
        )
    step = combination(node.op, dtype, in_order=True).format("total{v}", "{x}")
    return Reducer(
        (f"total{{v}} = {identity(node.op, dtype)}",), (f"total{{v}} = {step}",), "total{v}"
    )


def _float_sum(dtype: DType, inner: DType, is_long: bool) -> Reducer:
    """Blocks are added up in float64, and with compensation if that is the result's own type."""
    zero, name = f"block{{v}} = {type_name(inner)}(0)", type_name(dtype)
    each = ("block{v} = add_in_any_order(block{v}, {x})",)
    if not is_long:
        return Reducer((zero,), each, f"{name}(block{{v}})")
    if dtype == np.float32:
        return Reducer(
            ("total{v} = 0.0",), each, "float32(total{v})", (zero,), ("total{v} += block{v}",)
        )
    after = ("lost{v} += rounding_error(total{v}, block{v})", "total{v} += block{v}")
    return Reducer(("total{v} = lost{v} = 0.0",), each, "total{v} + lost{v}", (zero,), after)


def _beats(op: str, dtype: DType, x: str) -> str:
    """The first of equal elements wins, and a NaN beats any number."""
    plain = f"{x} {'>' if op == 'max' else '<'} best{{v}}"
    return f"({plain}) | ({x} != {x}) & (best{{v}} == best{{v}})" if dtype.kind == "f" else plain


def _search(op: str, dtype: DType) -> Reducer:
    each = (
        f"wins{{v}} = {_beats(op, dtype, '{x}')}",
        "best{v} = choose(wins{v}, {x}, best{v})",
        "found{v} = choose(wins{v}, {i}, found{v})",
    )
    return Reducer((f"best{{v}} = {identity(op, dtype)}", "found{v} = 0"), each, "found{v}")


def _blocked_search(op: str, dtype: DType) -> Reducer:
    """Finding a block's extreme vectorises. Only a block that holds a new best is searched."""
    plain = _search(op, dtype)
    kept = f"terms{{v}} = local({type_name(dtype)}, {2 * BLOCK})"
    each = (
        "terms{v}[{i} - start] = {x}",
        f"top{{v}} = {combination(op, dtype).format('top{v}', '{x}')}",
    )
    after = (
        f"if {_beats(op, dtype, 'top{v}')}:",
        "    best{v} = top{v}",
        "    for k in range(stop - start):",
        "        if (terms{v}[k] == top{v}) | (terms{v}[k] != terms{v}[k]):",
        "            found{v} = start + k",
        "            break",
    )
    start = (f"top{{v}} = {identity(op, dtype)}",)
    return Reducer((*plain.before, kept), each, plain.result, start, after)


def identity(op: str, dtype: DType) -> str:
    if dtype.kind == "b":
        return f"boolean({op in ('prod', 'min', 'all')})"
    limits = ("-inf", "inf") if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = {"sum": 0, "prod": 1, "max": limits[0], "min": limits[1]}
    return f"{type_name(dtype)}({values[op]})"


def combination(op: str, dtype: DType, *, in_order: bool = False) -> str:
    """The expression that takes the term `{1}` into the total `{0}`."""
    if dtype.kind == "b":
        return "{0} & {1}" if op in ("prod", "min", "all") else "{0} | {1}"
    if dtype.kind == "f":
        forms = {
            "sum": "{0} + {1}" if in_order else "add_in_any_order({0}, {1})",
            "prod": "{0} * {1}",
        }
        return forms.get(op, op + "imum({0}, {1})")
    forms = {"sum": "wrapping_add({0}, {1})", "prod": "wrapping_multiply({0}, {1})"}
    return forms.get(op, op + "_of_numbers({0}, {1})")
