"""Takes a code object apart into instructions, and assembles CPython bytecode from such a list."""

from __future__ import annotations

import dis
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from types import CodeType
from typing import Any, NamedTuple

_CACHES: Any = dis._inline_cache_entries  # type: ignore[attr-defined]
_NOWHERE = dis.Positions()
_LONG_FORM, _NO_LOCATION, _MAX_RUN = 14, 15, 8  # in the table of locations


class Label:
    """A place in a list of instructions."""


class Handler(NamedTuple):
    target: Label
    depth_and_flag: int


@dataclass
class Instruction:
    name: str
    argument: int | Label = 0
    source: dis.Positions = _NOWHERE
    handler: Handler | None = None

    @property
    def caches(self) -> int:
        is_by_code = isinstance(_CACHES, list)
        return int(_CACHES[dis.opmap[self.name]] if is_by_code else _CACHES.get(self.name, 0))


def disassemble(code: CodeType) -> Iterator[tuple[Label, dis.Instruction, Instruction]]:
    """Each instruction with its label. Its offset is that of its first prefix."""
    items, start = list[dis.Instruction](), None
    for item in dis.get_instructions(code):
        start = item.offset if start is None else start
        if item.opname != "EXTENDED_ARG":
            items.append(item._replace(offset=start))
            start = None
    labels = {item.offset: Label() for item in items}
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    for item in items:
        entry = next((e for e in entries if e.start <= item.offset < e.end), None)
        handler = entry and Handler(labels[entry.target], entry.depth << 1 | entry.lasti)
        argument = labels[item.argval] if item.opcode in dis.hasjrel else item.arg or 0
        own = Instruction(item.opname, argument, item.positions or _NOWHERE, handler)
        yield labels[item.offset], item, own


def assemble(model: CodeType, items: Sequence[Instruction | Label], **changes: Any) -> CodeType:
    instructions = [item for item in items if isinstance(item, Instruction)]
    caches, prefixes = [item.caches for item in instructions], [0] * len(instructions)
    while True:  # a longer jump needs a prefix, which may make others longer
        sizes = [1 + a + b for a, b in zip(prefixes, caches, strict=True)]
        places, ends = _lay_out(items, sizes)
        arguments = [
            abs(places[x.argument] - end) if isinstance(x.argument, Label) else x.argument
            for x, end in zip(instructions, ends, strict=True)
        ]
        needed = [max(n.bit_length() - 1, 0) // 8 for n in arguments]
        if needed == prefixes:
            break
        prefixes = needed
    words = bytearray()
    for item, argument, count, room in zip(instructions, arguments, prefixes, caches, strict=True):
        for shift in range(8 * count, 0, -8):
            words += bytes([dis.EXTENDED_ARG, argument >> shift & 255])
        words += bytes([dis.opmap[item.name], argument & 255, *[0, 0] * room])
    sized = list(zip(instructions, sizes, strict=True))
    return model.replace(
        co_code=bytes(words),
        co_linetable=bytes(_location_table(sized, model.co_firstlineno)),
        co_exceptiontable=bytes(_exception_table(sized, places)),
        **changes,
    )


def _lay_out(
    items: Sequence[Instruction | Label], sizes: list[int]
) -> tuple[dict[Label, int], list[int]]:
    """In code units, the place of each label and the end of each instruction."""
    places, ends = dict[Label, int](), [0]
    for item in items:
        if isinstance(item, Label):
            places[item] = ends[-1]
        else:
            ends.append(ends[-1] + sizes[len(ends) - 1])
    return places, ends[1:]


def _digits(number: int) -> list[int]:
    """In base 64, the lowest first."""
    return [number >> shift & 63 for shift in range(0, max(number.bit_length(), 1), 6)]


def _joined(digits: list[int]) -> list[int]:
    return [digit | 64 for digit in digits[:-1]] + digits[-1:]


def _location_table(sized: list[tuple[Instruction, int]], line: int) -> Iterator[int]:
    for source, group in groupby(sized, lambda pair: pair[0].source):
        for left in range(sum(size for _, size in group), 0, -_MAX_RUN):
            kind = _NO_LOCATION if source.lineno is None else _LONG_FORM
            yield 128 | kind << 3 | min(left, _MAX_RUN) - 1
            if source.lineno is not None:
                step, line = source.lineno - line, source.lineno
                columns = (source.col_offset, source.end_col_offset)
                numbers = [abs(step) << 1 | (step < 0), (source.end_lineno or line) - line]
                for number in (*numbers, *(0 if x is None else x + 1 for x in columns)):
                    yield from _joined(_digits(number))


def _exception_table(
    sized: list[tuple[Instruction, int]], places: dict[Label, int]
) -> Iterator[int]:
    start = 0
    for handler, group in groupby(sized, lambda pair: pair[0].handler):
        size = sum(size for _, size in group)
        if handler:
            numbers = (start, size, places[handler.target], handler.depth_and_flag)
            first, *rest = (byte for n in numbers for byte in _joined(_digits(n)[::-1]))
            yield from (first | 128, *rest)
        start += size
