"""The source of the kernel for a tiny matrix product. `source` says how a kernel is called."""

from jitinterp_ir import DType

from .expressions import type_name

_SOURCE = """\
def kernel(call, part, begin, end):
    arguments = words(call)
    a = source(arguments[0], {T})
    b = source(arguments[1], {T})
    out = target(arguments[2], {T}, 0)
    terms, columns = arguments[3], arguments[4]
    a_row, a_column, b_row, b_column = arguments[5], arguments[6], arguments[7], arguments[8]
    for i in range(begin, end):
        for j in range(columns):
            total = {T}(0)
            for k in range(terms):
                total += a[i * a_row + k * a_column] * b[k * b_row + j * b_column]
            out[i * columns + j] = total
    return 0
"""


def product_source(dtype: DType) -> str:
    return _SOURCE.format(T=type_name(dtype))
