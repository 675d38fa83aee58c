"""Complex numbers in kernels. The kernel IR has no complex type: an element is a pair of floats.

Arithmetic and `absolute` take the same steps as NumPy's loops, and so give its bits. `exp`, `log`
and `sqrt` are built on the real elementary functions, with the special values of C99's Annex G.
Every form is free of branches, so that the loop around it vectorises.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, nan
from typing import NamedTuple, TypeAlias

import numpy as np

from jitinterp_ir import DType, Node

from ..machine.target import has_fma
from .ir import Builder, Expr, Operand, Scalar, apply, cast, constant, scalar_of, select
from .ir.types import has_scalar


class Complex(NamedTuple):
    real: Expr
    imag: Expr


Element: TypeAlias = Expr | Complex
# It takes the builder and the operands, and may add statements before it gives the result.
Form: TypeAlias = Callable[..., Element]

# What each op costs, in the units of `expressions.cost`. The others are as cheap as an addition.
COSTS = {"multiply": 3, "square": 3, "chain": 4, "absolute": 12, "divide": 15, "reciprocal": 15}
COSTS |= {"exp": 30, "log": 50, "sqrt": 30}

# NumPy multiplies with FMA where it was built to. Only then does this product keep its last bit.
_NEAR_ONE = np.full(8, complex(1 + 2.0**-30, 1 + 2.0**-30))
_NUMPY_HAS_FMA = bool((_NEAR_ONE * _NEAR_ONE).real[0])


def component_dtype(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def component(dtype: DType) -> Scalar:
    """What a pointer to elements of this dtype points to."""
    return scalar_of(component_dtype(dtype))


def has_element(dtype: DType) -> bool:
    """Whether kernels can compute with elements of this dtype."""
    return has_scalar(component_dtype(dtype))


def involves_complex(node: Node) -> bool:
    return any(value.dtype.kind == "c" for value in (*node.inputs, *node.outputs))


def parts_of(element: Element) -> tuple[Expr, ...]:
    return element if isinstance(element, Complex) else (element,)


def from_parts(parts: Sequence[Expr]) -> Element:
    return Complex(*parts) if parts[1:] else parts[0]


def count_parts(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def named(out: Builder, prefix: str, element: Element) -> Element:
    """The element, in new variables."""
    if isinstance(element, Complex):
        return Complex(*(out.let(prefix, part) for part in element))
    return out.let(prefix, element)


def _multiply_add(a: Expr, b: Expr, c: Operand) -> Expr:
    return apply("multiply_add", a, b, c) if _NUMPY_HAS_FMA else a * b + c


def _either(test: Callable[[Expr], Expr], z: Complex) -> Expr:
    return test(z.real) | test(z.imag)


def _is_nan(z: Complex) -> Expr:
    return _either(lambda x: x.differs(x), z)


def _is_infinite(z: Complex) -> Expr:
    return _either(lambda x: abs(x).equals(inf), z)


def _is_nonzero(z: Complex) -> Expr:
    return _either(lambda x: x.differs(0), z)


def _select(out: Builder, mask: Expr, a: Complex, b: Complex) -> Complex:
    return Complex(select(mask, a.real, b.real), select(mask, a.imag, b.imag))


def _multiply(out: Builder, a: Complex, b: Complex) -> Complex:
    return Complex(
        _multiply_add(a.real, b.real, -(a.imag * b.imag)),
        _multiply_add(a.real, b.imag, a.imag * b.real),
    )


def scalar_product(a: Complex, b: Complex) -> Complex:
    """As Python's numbers and NumPy's scalars multiply, which is with no FMA."""
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _chain(keeps: str | None, out: Builder, a: Complex, b: Complex) -> Complex:
    is_zero = ~_is_nonzero(a)
    if keeps != "all":
        is_zero |= ~_is_nonzero(b) & ~_is_nan(a) if keeps else ~_is_nonzero(b)
    is_zero = out.let("is_zero", is_zero)
    return Complex(*(select(is_zero, 0, part) for part in _multiply(out, a, b)))


def _by_size(out: Builder, z: Complex) -> tuple[Expr, Expr, Expr]:
    """Whether the real part is the larger, the larger part, and the other."""
    is_wide = out.let("is_wide", abs(z.real) >= abs(z.imag))
    large = out.let("large", select(is_wide, z.real, z.imag))
    return is_wide, large, out.let("small", select(is_wide, z.imag, z.real))


def _divide(out: Builder, a: Complex, b: Complex) -> Complex:
    """Smith's method, which squares neither part of the divisor."""
    is_wide, large, small = _by_size(out, b)
    ratio = out.let("ratio", small / large)
    scale = out.let("scale", 1 / (large + small * ratio))
    real = select(is_wide, a.real + a.imag * ratio, a.real * ratio + a.imag)
    imag = select(is_wide, a.imag - a.real * ratio, a.imag * ratio - a.real)
    by_zero = Complex(a.real * inf, a.imag * inf)
    return _select(out, _is_nonzero(b), Complex(real * scale, imag * scale), by_zero)


def _reciprocal(out: Builder, z: Complex) -> Complex:
    is_wide, large, small = _by_size(out, z)
    ratio = out.let("ratio", small / large)
    divisor = out.let("divisor", large + small * ratio)
    return Complex(select(is_wide, 1, ratio) / divisor, select(is_wide, -ratio, -1) / divisor)


def _proportions(out: Builder, z: Complex) -> tuple[Expr, Expr, Expr]:
    """The sizes of the larger and the smaller part, and their ratio, which is 0 at the origin."""
    _, large, small = _by_size(out, Complex(abs(z.real), abs(z.imag)))
    return large, small, out.let("ratio", select(_is_nonzero(z), small / large, 0))


def _absolute(out: Builder, z: Complex) -> Expr:
    large, _, ratio = _proportions(out, z)
    return select(_is_infinite(z), inf, apply("sqrt", _multiply_add(ratio, ratio, 1)) * large)


def _exp(out: Builder, z: Complex) -> Complex:
    """Where `exp(x)` would overflow, up to two factors of it go into the sine and cosine first."""
    (x, y), limit = z, 709.0 if z.real.type.bytes == 8 else 88.0  # type: ignore[union-attr]
    is_finite = out.let("is_finite", abs(y) < inf)
    turn = Complex(out.let("cos", apply("cos", y)), out.let("sin", apply("sin", y)))
    rest = x
    for _ in range(2):
        is_large = out.let("is_large", rest > limit)
        factor = out.let("factor", select(is_large, np.exp(limit), constant(1, x.type)))
        rest = out.let("rest", select(is_large, rest - limit, rest))
        turn = Complex(turn.real * factor, turn.imag * factor)
    size = out.let("size", apply("exp", rest))
    real = select(x.equals(-inf), 0, select(x.equals(inf), x, nan))
    imag = select(x.equals(-inf), apply("copysign", 0, y), nan)
    return Complex(
        select(is_finite, turn.real * size, real),
        select(y.equals(0), y, select(is_finite, turn.imag * size, imag)),
    )


def _log(out: Builder, z: Complex) -> Complex:
    """Near the unit circle, `log1p` of `|z|**2 - 1` keeps the digits of a small real part."""
    large, small, ratio = _proportions(out, z)
    is_near = out.let("is_near", (large > 0.5) & (large < 2))
    excess = select(is_near, (large - 1) * (large + 1) + small * small, ratio * ratio)
    size = apply("log", select(is_near, 1, large)) + 0.5 * apply("log1p", excess)
    size = select(_is_infinite(z), inf, size)
    return Complex(size, apply("arctan2", z.imag, z.real))


def _sqrt(out: Builder, z: Complex) -> Complex:
    """The larger part is a root of a sum, scaled to stay in range. The other follows from it."""
    (x, y), limits = z, np.finfo(str(z.real.type))
    size, one = out.let("size", abs(x) + abs(y)), constant(1, x.type)
    is_huge = out.let("is_huge", size > float(limits.max) / 4)
    is_tiny = out.let("is_tiny", size < float(limits.tiny) * 2.0**54)
    scale = out.let("scale", select(is_huge, 0.25, select(is_tiny, 2.0**60, one)))
    mean = 0.5 * (abs(x) * scale + apply("hypot", x * scale, y * scale))
    back = select(is_huge, 2, select(is_tiny, 2.0**-30, one))
    large = out.let("large", apply("sqrt", mean) * back)
    small = out.let("small", select(size.equals(0), 0, abs(y) / (2 * large)))
    is_steep = out.let("is_steep", abs(y).equals(inf))
    real = select(is_steep, inf, select(x < 0, small, large))
    return Complex(real, apply("copysign", select(is_steep, inf, select(x < 0, large, small)), y))


def _cast(dtype: DType, out: Builder, x: Element) -> Element:
    kind = component(dtype)
    if not isinstance(x, Complex):
        return Complex(cast(x, kind), constant(0, kind))
    return _is_nonzero(x) if dtype.kind == "b" else Complex(cast(x.real, kind), cast(x.imag, kind))


_FORMS: dict[str, Form] = {
    "add": lambda out, a, b: Complex(a.real + b.real, a.imag + b.imag),
    "subtract": lambda out, a, b: Complex(a.real - b.real, a.imag - b.imag),
    "multiply": _multiply,
    "square": lambda out, z: _multiply(out, z, z),
    "divide": _divide,
    "reciprocal": _reciprocal,
    "negative": lambda out, z: Complex(-z.real, -z.imag),
    "conjugate": lambda out, z: Complex(z.real, -z.imag),
    **dict.fromkeys(["positive", "copy"], lambda out, z: z),
    "absolute": _absolute,
    "exp": _exp,
    "log": _log,
    "sqrt": _sqrt,
    "equal": lambda out, a, b: a.real.equals(b.real) & a.imag.equals(b.imag),
    "not_equal": lambda out, a, b: a.real.differs(b.real) | a.imag.differs(b.imag),
    "isnan": lambda out, z: _is_nan(z),
    "isinf": lambda out, z: _is_infinite(z),
    "isfinite": lambda out, z: (abs(z.real) < inf) & (abs(z.imag) < inf),
    "where": _select,
    "complex": lambda out, x, y: Complex(x, y),
}


def complex_form(node: Node) -> Form | None:
    """How a kernel computes a pointwise node that involves complex numbers, if it can."""
    if node.attrs.get("library"):
        return None
    if node.op in ("multiply", "square", "absolute") and _NUMPY_HAS_FMA and not has_fma():
        return None
    match node.op:
        case "cast":
            return partial(_cast, node.outputs[0].dtype)
        case "chain":
            return partial(_chain, node.attrs.get("keeps"))
        case "component":
            return lambda out, z: z.imag if node.attrs["imaginary"] else z.real
    return _FORMS.get(node.op)
