"""Random draws inside a loop's kernel, by NumPy's own C functions."""

from collections.abc import Sequence

from jitinterp_ir import Node

from ...calls.samplers import BINOMIAL, SAMPLERS, UNIFORM, Sampler, address_of, spare_normal_offset
from ...kernels.ir import (
    FLOAT64,
    INT32,
    INT64,
    VOID,
    Break,
    Expr,
    Pointer,
    apply,
    as_expr,
    cast,
    constant,
)
from ...kernels.ir.expressions import Const, c_call
from ..layout import View
from .callbacks import in_python, words_of
from .kernel import Item, LoopKernel, real
from .scope import Scope, form

SETUP_WORDS = 32  # more than a `binomial_t` has


@form("python")
def _python(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    """A draw takes the generator, its `bitgen_t`, an array of its shape, and parameters."""
    if (sampler := SAMPLERS.get(node.attrs.get("sampler", ""))) is None:
        return in_python(scope, node, operands)
    kernel, result = scope.kernel, scope.new(node.outputs[0])
    generator, bits, *parameters = map(real, operands[:2] + operands[3:])
    if sampler.is_permutation:
        _permute(kernel, sampler, bits, result)
        return [result]
    with kernel.each(result.shape, compact=True) as indices:
        if sampler.is_polar:
            number = _polar(kernel, generator, bits)
            number = parameters[0] + parameters[1] * number if parameters else number
        else:
            number = _call(kernel, sampler, bits, parameters)
        kernel.store(result, indices, kernel.out.let("drawn", number))
    return [result]


def _uniform(bits: Expr) -> Expr:
    """A `bitgen_t` has the generator's state as its first word, and `next_double` as its fourth."""
    words = cast(bits, Pointer(INT64))
    return c_call(FLOAT64, words[3], words[0])


def _call(kernel: LoopKernel, sampler: Sampler, bits: Expr, parameters: list[Expr]) -> Expr:
    if sampler.is_inverted:
        return parameters[0] * -apply("libm_log", 1 - _uniform(bits))
    if sampler.symbol == UNIFORM:
        return _uniform(bits)
    if sampler.symbol == "random_normal" and _is_one(parameters[1]):  # which saves a call
        standard = kernel.address_word(address_of("random_standard_normal"))
        return parameters[0] + c_call(FLOAT64, standard, bits)
    function = kernel.address_word(address_of(sampler.symbol))
    if sampler.is_integer:
        (low, high), room = parameters, words_of(kernel, [0])
        span, is_masked = (
            apply("wrapping_subtract", high - 1, low),
            constant(sampler.is_masked, INT32),
        )
        kernel.out.do(c_call(VOID, function, bits, low, span, 1, is_masked, cast(room, INT64)))
        return room[0]
    if sampler.symbol == BINOMIAL:  # a first word of 0 says that nothing is set up in the others
        setup = kernel.out.allocate(kernel.out.fresh("setup", INT64).name, INT64, SETUP_WORDS, "")
        kernel.out.store(setup, 0, 0)
        parameters = [parameters[1], cast(parameters[0], INT64), cast(setup, INT64)]
    if sampler.symbol == "random_uniform":  # which takes the width of the interval
        parameters = [parameters[0], parameters[1] - parameters[0]]
    return c_call(INT64 if sampler.gives_counts else FLOAT64, function, bits, *parameters)


def _permute(kernel: LoopKernel, sampler: Sampler, bits: Expr, result: View) -> None:
    """From the end, each item changes places with itself or with one before it."""
    out, function = kernel.out, kernel.address_word(address_of(sampler.symbol))
    with kernel.each(result.shape) as (k,):
        kernel.store(result, [k], as_expr(k))
    last = out.let("last", kernel.dim(result.shape[0] - 1))
    with out.repeat(last > 0):
        other = out.let("other", c_call(INT64, function, bits, last))
        items = [kernel.load(result, [place]) for place in (last, other)]
        kernel.store(result, [other], items[0])
        kernel.store(result, [last], items[1])
        out.assign(last, last - 1)


def _is_one(number: Expr) -> bool:
    return isinstance(number, Const) and number.value == 1


def _polar(kernel: LoopKernel, generator: Expr, bits: Expr) -> Expr:
    """Marsaglia's polar method makes two draws at a time. The RandomState keeps the spare one."""
    out, at = kernel.out, generator + spare_normal_offset()
    has_spare, spare = cast(at, Pointer(INT32)), cast(at + 8, Pointer(FLOAT64))
    number = out.let("normal", spare[0])
    with out.when(has_spare[0].differs(0)):
        out.store(has_spare, 0, 0)
        out.store(spare, 0, 0)
    with out.otherwise(), out.repeat(True):
        x, y = (out.let("x", 2 * _uniform(bits) - 1) for _ in range(2))
        square = out.let("square", x * x + y * y)
        with out.when((square < 1) & square.differs(0)):
            factor = out.let("factor", apply("sqrt", -2 * apply("libm_log", square) / square))
            out.store(has_spare, 0, 1)
            out.store(spare, 0, factor * x)
            out.assign(number, factor * y)
            out.add(Break())
    return number
