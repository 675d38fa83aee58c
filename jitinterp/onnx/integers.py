"""Integer arithmetic with NumPy's results, on int64 or uint64."""

from .blocks import repeat_while
from .program import INT64, UINT64, Tensor, where


def truncated_divmod(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Div never meets 0 or -1: the first is an error, and `INT64_MIN / -1` ends the process."""
    by_zero = b.equals(0)
    if a.dtype == UINT64:
        quotient = a / where(by_zero, 1, b)
    else:
        negates = b.equals(-1)
        quotient = where(negates, -a, a / where(by_zero | negates, 1, b))
    return where(by_zero, 0, quotient), where(by_zero, 0, a - quotient * b)


def floor_divmod(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    quotient, rest = truncated_divmod(a, b)
    wraps = (~rest.equals(0) & ((rest < 0) ^ (b < 0))).cast(a.dtype)
    return quotient - wraps, rest + wraps * b


def power(base: Tensor, exponent: Tensor) -> Tensor:
    """By squaring, because Pow goes through floats."""
    program = base.program
    if exponent.known is not None and exponent.known.shape == () and exponent.known > 0:
        result = base
        for bit in f"{int(exponent.known):b}"[1:]:
            result = result * result * base if bit == "1" else result * result
        return result
    zero = (base + exponent) * 0
    program.fail_if((exponent + zero < 0).any(), "no integer has a negative power")

    def step(total: Tensor, factor: Tensor, left: Tensor) -> list[Tensor]:
        is_even = left.op("BitwiseAnd", 1).equals(0)
        return [where(is_even, total, total * factor), factor * factor, left / 2]

    start = [zero + 1, base, exponent]
    return repeat_while(program, lambda *state: (state[2] > 0).any(), start, step)[0]


def _shift(x: Tensor, count: Tensor, direction: str) -> Tensor:
    count = count.cast(UINT64)
    moved = x.cast(UINT64).op("BitShift", count.op("BitwiseAnd", 63), direction=direction)
    return where(count < 64, moved.cast(x.dtype), 0)


def left_shift(x: Tensor, count: Tensor) -> Tensor:
    return _shift(x, count, "LEFT")


def right_shift(x: Tensor, count: Tensor) -> Tensor:
    """BitShift is unsigned, so a negative number is inverted before and after."""
    sign = -(x < 0).cast(x.dtype)
    return _shift(x.op("BitwiseXor", sign), count, "RIGHT").op("BitwiseXor", sign)


def magnitude(x: Tensor) -> Tensor:
    return where(x < 0, -x, x)


def bitwise_count(x: Tensor) -> Tensor:
    """Counts in ever wider fields, and sums the bytes with one product."""
    bits = magnitude(x).cast(UINT64)
    for width, mask in [(1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)]:
        high = bits.op("BitShift", width, direction="RIGHT")
        bits = bits.op("BitwiseAnd", mask) + high.op("BitwiseAnd", mask)
    return (bits * 0x0101010101010101).op("BitShift", 56, direction="RIGHT")


def gcd(a: Tensor, b: Tensor) -> Tensor:
    def step(x: Tensor, y: Tensor) -> list[Tensor]:
        return [where(y.equals(0), x, y), truncated_divmod(x, y)[1]]

    zero = (a + b) * 0
    start = [magnitude(x + zero).cast(UINT64) for x in (a, b)]
    return repeat_while(a.program, lambda x, y: (y > 0).any(), start, step)[0].cast(a.dtype)


def lcm(a: Tensor, b: Tensor) -> Tensor:
    x, y, divisor = (item.cast(UINT64) for item in (magnitude(a), magnitude(b), gcd(a, b)))
    return truncated_divmod(x, divisor)[0] * y


def ordered(x: Tensor) -> Tensor:
    """Any tensor in a dtype that can be sorted, in the same order. It undoes itself for uint64."""
    return x.cast(INT64).op("BitwiseXor", -(2**63)) if x.dtype == UINT64 else x.widen()
