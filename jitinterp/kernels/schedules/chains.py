"""The kernel that calls a chain of other kernels on one tile of rows after another."""

from collections.abc import Sequence
from typing import NamedTuple

from ..ir import INT64, Expr, Function, Name, apply, cast
from ..ir.expressions import c_call
from ..spec import new_kernel


class Link(NamedTuple):
    is_scratch: tuple[bool, ...]  # for each operand: whether only one tile of it is kept
    words: int  # that follow the operands


def chain_kernel(links: Sequence[Link]) -> Function:
    """The operands are the scratch memory, and each link's other operands.

    The words are the rows in a tile and the bytes of scratch for a part. Then each link has its
    passes for a row, a start and a row's bytes for each operand in scratch, and its own words. Last
    are the links' addresses.
    """
    out = new_kernel()
    part, begin, end = out.function.parameters

    def given(prefix: str) -> Name:
        return out.parameter(out.fresh(prefix, INT64).name, INT64)

    scratch = given("scratch")
    operands = [[None if kept else given("array") for kept in link.is_scratch] for link in links]
    tile, own = given("tile"), out.let("own", scratch + part * given("share"))
    calls: list[tuple[Name, Name, list[tuple[int, Expr, Name]]]] = []
    for link, arrays in zip(links, operands, strict=True):
        block = out.allocate(out.fresh("call", INT64).name, INT64, len(arrays) + link.words)
        passes, moving = given("passes"), []
        for k, array in enumerate(arrays):
            if array is None:
                moving.append((k, own + given("start"), given("row")))
            else:
                out.store(block, k, array)
        for k in range(link.words):
            out.store(block, len(arrays) + k, given("word"))
        calls.append((block, passes, moving))
    addresses = [given("kernel") for _ in links]
    first = out.let("first", begin)
    with out.repeat(first < end):
        last = out.let("last", apply("min", first + tile, end))
        for address, (block, passes, moving) in zip(addresses, calls, strict=True):
            for k, start, row in moving:  # so that row `first` is at `start`
                out.store(block, k, start - first * row)
            out.do(c_call(INT64, address, cast(block, INT64), 0, first * passes, last * passes))
        out.assign(first, last)
    out.give(0)
    return out.function
