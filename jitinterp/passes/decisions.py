"""Gives NumPy's own bits to each elementary function whose last bit could decide something.

A kernel's `log` and NumPy's may differ by an ULP. That is harmless in a result, but it changes
`floor(log(x) / log(10))` by one. So this pass walks backwards from every decision, which is an op
whose result jumps: a comparison, a rounding, a cast to an integer, a search. The elementary
functions that it reaches get the attribute `library="numpy"`, which keeps them out of kernels.

The walk stops at sums, whose order of addition is not NumPy's in any case.
"""

import platform
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum

import numpy as np

from jitinterp_ir import Array, Graph, Node, Value
from jitinterp_ir.dims import product

from ..ops import OPS, Kind
from ..ops.libraries import ELEMENTARY, c_function, function_name
from .rewrite import rewrite
from .subgraphs import in_subgraphs


class Need(IntEnum):
    """How much of a value must be as NumPy has it. Each level includes those before it."""

    NOTHING = 0
    FINITENESS = 1  # whether it is NaN, an infinity or finite
    SIGN = 2  # whether it is negative, zero or positive
    BITS = 3


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Decisions. Any other op that makes an integer or a bool of floats needs all their bits.
_TESTS_FINITENESS = _names("isnan isinf isfinite")
_TESTS_SIGN = _names("sign signbit nonzero any all logical_and logical_or logical_xor logical_not")
_COMPARISONS = _names("less less_equal greater greater_equal equal not_equal")
_JUMPS = _names(
    "floor ceil trunc rint heaviside floor_divide remainder fmod divmod modf nextafter spacing"
)
_SPECIAL_JUMPS = _names("round gammasgn")  # SciPy's other special functions are continuous

_SUMS = _names("matmul correlate solve det slogdet cholesky fft")
_SUMS |= _names("cho_factor cho_solve solve_triangular multiply_triangular invert_triangular")
_SUMS |= _names("solve_banded expm sparse_matmul")

# The sign of these ops' results follows from their operands' signs, and so does the finiteness
# from their finiteness. Views, joins and assignments are such too.
_KEEPS_BOTH = _names(
    "where copy cast gather compress sort max min maximum minimum fmax fmin clip positive negative"
    " absolute fabs square sinh cosh tanh arcsinh arctan erf expm1 cbrt hypot"
)
_KEEPS_FINITENESS = _KEEPS_BOTH | _names("add subtract exp exp2 expit sin cos logaddexp logaddexp2")
_KEEPS_SIGN = _KEEPS_BOTH | _names("multiply chain divide reciprocal sqrt copysign")

# Implementations disagree on where these underflow or cancel to zero.
_INEXACT_ZERO = _names("exp exp2 expit power float_power logaddexp logaddexp2 arctan2")
_INEXACT_ZERO |= _names("erfc erfcx ndtr log_ndtr gammaln xlogy xlog1py")

_ON_COMPLEXES = _names("exp log sqrt")  # kernels give NumPy's bits for other complex ops
if platform.machine().lower() not in ("x86_64", "amd64"):  # where a C compiler may use FMA unasked
    _ON_COMPLEXES |= _names("divide reciprocal")


def mark_deciding_functions(graph: Graph, is_final: bool = True) -> Graph:
    """Scans must have been expanded, and groups dissolved."""
    analysis = _Analysis()
    stored = (node.inputs[0] for node in graph.nodes if node.op == "store")
    for value in () if is_final else (*graph.outputs, *stored):
        analysis.demand(value, Need.BITS)
    while analysis.has_changed:  # a loop's carry takes a need back to the end of its body
        analysis.has_changed = False
        analysis.walk(graph)

    def visit(node: Node) -> list[Node]:
        if not _is_approximate(node, analysis.of(node.outputs)):
            return [node]
        return [replace(node, attrs={**node.attrs, "library": "numpy"})]

    def mark(part: Graph) -> Graph:
        return in_subgraphs(rewrite(part, visit), mark)

    return mark(graph) if analysis.needs else graph


def _is_approximate(node: Node, need: Need) -> bool:
    """Whether a kernel's version of the node could differ from NumPy's in what is needed."""
    name = function_name(node)
    if name in _ON_COMPLEXES and node.outputs[0].dtype.kind == "c":
        return need > Need.NOTHING
    if name not in ELEMENTARY or node.outputs[0].dtype.kind != "f":
        return False
    if node.attrs.get("library") or c_function(node):
        return False
    return need >= (Need.SIGN if name in _INEXACT_ZERO else Need.BITS)


class _Analysis:
    """What is needed of each floating-point value, in a graph and in its subgraphs."""

    def __init__(self) -> None:
        self.needs: dict[Value, Need] = {}
        self.has_changed = True

    def of(self, values: Iterable[Value]) -> Need:
        return max((self.needs.get(value, Need.NOTHING) for value in values), default=Need.NOTHING)

    def demand(self, value: Value, need: Need) -> None:
        if value.dtype.kind in "fc" and need > self.needs.get(value, Need.NOTHING):
            self.needs[value], self.has_changed = need, True

    def hand_back(self, readers: Iterable[Value], sources: Iterable[Value]) -> None:
        """Each reader is its source under another name, across the boundary of a subgraph."""
        for reader, source in zip(readers, sources, strict=False):
            self.demand(source, self.of([reader]))

    def walk(self, graph: Graph) -> None:
        constants = {n.outputs[0]: n.attrs["value"] for n in graph.nodes if n.op == "constant"}
        for node in reversed(list(graph.nodes)):
            if node.op == "cond":
                for branch in (node.attrs["then"], node.attrs["otherwise"]):
                    self.hand_back(node.outputs, branch.outputs)
                    self.walk(branch)
                    self.hand_back(branch.inputs, node.inputs[1:])
            elif node.op == "while":
                test, body = node.attrs["test"], node.attrs["body"]
                self.walk(test)
                for readers in (node.outputs, test.inputs, body.inputs):
                    self.hand_back(readers, body.outputs)
                self.walk(body)
                for readers in (node.outputs, test.inputs, body.inputs):
                    self.hand_back(readers, node.inputs)
            else:
                need = max(_decides_by(node, constants), _passes_on(node, self.of(node.outputs)))
                for value in node.inputs:
                    self.demand(value, need)
                if node.op == "copysign":
                    self.demand(node.inputs[1], Need.SIGN)


def _decides_by(node: Node, constants: dict[Value, Array]) -> Need:
    """What the node needs of its operands because it is a decision."""
    if not node.attrs.get("decides", True):
        return Need.NOTHING
    if node.op in _TESTS_FINITENESS:
        return Need.FINITENESS
    if node.op in _TESTS_SIGN or (node.op == "cast" and node.outputs[0].dtype == bool):
        return Need.SIGN
    if node.op in _COMPARISONS:
        for bound in (constants[value] for value in node.inputs if value in constants):
            if np.isinf(bound).all():
                return Need.FINITENESS
            if not bound.any():
                return Need.SIGN
    is_discrete = any(value.dtype.kind not in "fc" for value in node.outputs)
    is_decision = is_discrete or node.op in _JUMPS or _is_foreign(node)
    return Need.BITS if is_decision else Need.NOTHING


def _is_foreign(node: Node) -> bool:
    """Code from outside may decide anything."""
    if node.op == "ufunc" and (function := node.attrs["function"]).spelling:
        return function.object.__name__ in _SPECIAL_JUMPS
    return node.op in ("python", "draw", "ufunc")


def _passes_on(node: Node, need: Need) -> Need:
    """What the node needs of its operands, if `need` is needed of its results."""
    name = function_name(node)
    if need is Need.NOTHING or name in _SUMS or (name == "sum" and _may_be_reordered(node)):
        return Need.NOTHING
    is_assignment = name == "write" and not node.attrs.get("combine")
    if is_assignment or OPS[node.op].kind in (Kind.VIEW, Kind.JOIN):
        return need
    if any(value.dtype.kind == "c" for value in node.inputs):
        return Need.BITS  # the parts of a product may cancel
    if need is Need.FINITENESS and name in _KEEPS_FINITENESS:
        return Need.FINITENESS
    return Need.SIGN if need <= Need.SIGN and name in _KEEPS_SIGN else Need.BITS


def _may_be_reordered(total: Node) -> bool:
    terms = product(total.inputs[0].shape[axis] for axis in total.attrs["axes"])
    return not isinstance(terms, int) or terms > 2
