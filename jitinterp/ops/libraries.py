"""Whose implementation of an elementary function a node stands for.

Implementations of `exp`, `log` and the like disagree in their last bits. A node may therefore
carry a `library` attribute:

- With none, any result within 4 ULP will do, and kernels use their own vectorised code.
- "numpy" asks for the bits of the ufunc's own loop. `passes/decisions.py` sets it.
- "math" asks for the bits of scalar code: Python's `math` module, or `**` on NumPy's scalars.
  The tracer sets it.
"""

import math
import sys
from collections.abc import Callable, Sequence

import numpy as np

from jitinterp_ir import Array, Node, TensorType

from .registry import Function, require

# For each op, the function of `math`, which is also its name in the C library.
IN_MATH = {
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt", "hypot")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **dict.fromkeys(["power", "float_power"], "pow"),
}
_FROM_SCIPY = ("erf", "expit", "erfc", "erfcx", "ndtr", "log_ndtr", "gammaln", "xlogy", "xlog1py")
ELEMENTARY = frozenset([*IN_MATH, "logaddexp", "logaddexp2", *_FROM_SCIPY])


def function_name(node: Node) -> str:
    """The op, or which of SciPy's elementary ufuncs it calls. Whoever has one imported SciPy."""
    if node.op == "ufunc":
        function, special = node.attrs["function"].object, sys.modules.get("scipy.special")
        for name in _FROM_SCIPY:
            if function is getattr(special, name, None):
                return name
    return node.op


def c_function(node: Node) -> str | None:
    """The C library's function that a kernel must call for `node`, by its name for doubles."""
    if node.op == "float_power" and not node.outputs[0].shape:
        return "pow"  # Both NumPy's loop and Python's `**` call it, whatever the attribute says.
    if node.attrs.get("library") != "math" or node.op == "hypot":
        return None  # Python has an algorithm of its own for `hypot`.
    return IN_MATH[node.op]


def check_library(op: str, library: object, operands: Sequence[TensorType]) -> None:
    """The type rule of the `library` attribute."""
    if library is None:
        return
    require(type(library) is str and library in ("numpy", "math"), "has an unknown library")
    require(op in ELEMENTARY or op == "ufunc", "takes no library")
    if library == "math":
        dtypes = (np.float32, np.float64) if op == "power" else (np.float64,)
        is_known = op in IN_MATH and all(operand.dtype in dtypes for operand in operands)
        require(is_known, f"is not in the library math for {list(operands)}")


def math_reference(ufunc: np.ufunc) -> Function:
    """What `ufunc` computes with the library "math", one element at a time."""
    scalar = _scalar_power if ufunc is np.power else _from_math(ufunc)

    def run(*inputs: Array) -> Array:
        elements = np.nditer([*inputs, None], flags=["zerosize_ok"])
        for *operands, result in elements:
            result[...] = scalar(*operands)
        return elements.operands[-1]

    return run


def _scalar_power(base: Array, exponent: Array) -> object:
    return base[()] ** exponent[()]


def _from_math(ufunc: np.ufunc) -> Callable[..., object]:
    function = getattr(math, IN_MATH[ufunc.__name__])

    def scalar(*operands: Array) -> object:
        try:
            return function(*operands)
        except (ValueError, OverflowError):
            return ufunc(*operands)  # A guard on this NaN or infinity stands for the exception.

    return scalar
