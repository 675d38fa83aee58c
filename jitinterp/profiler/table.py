"""A profile for the terminal: the costliest ops, op types and source lines."""

import os
import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from jitinterp_ir import Location
from jitinterp_ir.drawing import printable

from .sources import source_lines
from .stats import Stats
from .summary import Summary
from .units import counted, seconds, size

K = TypeVar("K")

WIDTH = 100
MAX_OPS, MAX_TYPES, MAX_LINES, MAX_NOTES, MAX_PATH = 25, 10, 15, 10, 12
_TEXT_COLUMNS = ("op", "type", "line", "lines", "threads", "source")
_GAP = "  "


def table(summary: Summary) -> str:
    runs = counted(summary.total.count, "run") if summary.total.count else "no complete run"
    blocks = [[f"Profile of {_cut(printable(summary.title), 70)}: {runs}"]]
    if summary.total.count:
        blocks += [_ops(summary), _types(summary), _lines(summary), _totals(summary)]
    blocks.append(_remarks(summary))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _ops(summary: Summary) -> list[str]:
    has_threads = len({thread for op in summary.ops for thread in op.threads}) > 1

    def row(k: int) -> dict[str, str]:
        op = summary.ops[k]
        speed, threads = op.gigabytes_per_second, sorted(op.threads)
        where = f"{len(threads)} threads" if len(threads) > 1 else "".join(threads)
        return {
            "#": str(k),
            "op": op.name,
            **_cost(summary, op.time),
            "calls": f"{op.calls.mean:.1f}".removesuffix(".0"),
            "output": size(op.output_bytes.mean),
            "GB/s": "" if speed is None else f"{speed:.{2 if speed < 10 else 1}f}",
            "threads": where if has_threads else "",
            "lines": _places(line for line, _ in op.info.lines),
        }

    return _ranking({k: op.time for k, op in enumerate(summary.ops)}, row, MAX_OPS, "op")


def _types(summary: Summary) -> list[str]:
    counts = summary.type_counts

    def row(name: str) -> dict[str, str]:
        return {
            "type": name,
            **_cost(summary, summary.types[name]),
            "ops": str(counts.get(name, 0)),
        }

    return _ranking(summary.types, row, MAX_TYPES, "type")


def _lines(summary: Summary) -> list[str]:
    line_bytes = summary.line_bytes

    def row(line: Location) -> dict[str, str]:
        return {
            "line": _places([line]),
            **_cost(summary, summary.lines[line]),
            "output": size(line_bytes.get(line, 0.0)),
            "source": _source(line),
        }

    return _ranking(summary.lines, row, MAX_LINES, "line")


def _totals(summary: Summary) -> list[str]:
    total, path = summary.total, summary.critical_path
    extremes = f"from {seconds(total.minimum)} to {seconds(total.maximum)}"
    lines = [
        f"Whole run      {seconds(total.mean)} ± {seconds(total.std)}, {extremes}",
        f"Peak memory    {size(summary.peak_bytes)}",
    ]
    if path:
        time = seconds(sum(summary.ops[k].time.mean for k in path))
        numbers = " > ".join(map(str, path[:MAX_PATH])) + " > …" * (len(path) > MAX_PATH)
        lines.append(f"Critical path  {time} in {counted(len(path), 'op')}: {numbers}")
    lines.append(f"Timer          {seconds(summary.timer_cost)}, which is part of each call's time")
    return [_cut(line, WIDTH) for line in lines]


def _remarks(summary: Summary) -> list[str]:
    lines = []
    if summary.dropped:
        lines.append(f"Dropped: {counted(summary.dropped, 'run')} that did not complete")
    for note in summary.notes[:MAX_NOTES]:
        text = printable(" ".join(f"Note: {note}".split()))
        width = WIDTH if _width(text) <= len(text) else WIDTH // 2
        lines += textwrap.wrap(text, width, subsequent_indent=" " * 6, max_lines=10)
    if len(summary.notes) > MAX_NOTES:
        lines.append(f"… and {counted(len(summary.notes) - MAX_NOTES, 'more note')}")
    return lines


def _cost(summary: Summary, time: Stats) -> dict[str, str]:
    return {
        "share": f"{time.mean / summary.total.mean:.1%}" if summary.total.mean else "",
        "mean ± std": f"{seconds(time.mean)} ± {seconds(time.std):>7}",
    }


def _places(lines: Iterable[Location]) -> str:
    numbers = defaultdict(list)
    for file, line in sorted(lines):
        numbers[file].append(str(line))
    return " ".join(f"{os.path.basename(file)}:{','.join(numbers[file])}" for file in numbers)


def _source(line: Location) -> str:
    return " ".join("".join(source_lines(line.file)[line.line - 1 : line.line]).split())


def _ranking(
    times: Mapping[K, Stats], row: Callable[[K], dict[str, str]], limit: int, noun: str
) -> list[str]:
    keys = sorted(times, key=lambda key: -times[key].mean)
    lines = _grid([row(key) for key in keys[:limit]]) if keys else []
    if rest := keys[limit:]:
        time = seconds(sum(times[key].mean for key in rest))
        lines.append(f"… and {counted(len(rest), f'more {noun}')}: {time}")
    return lines


def _grid(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """Leaves out empty columns, and narrows the widest columns of text until all fit."""
    columns = {
        name: [name, *(printable(row[name][:WIDTH]) for row in rows)]
        for name in rows[0]
        if any(row[name] for row in rows)
    }
    widths = {name: max(map(_width, cells)) for name, cells in columns.items()}
    texts = [name for name in columns if name in _TEXT_COLUMNS]
    for _ in range(sum(widths.values()) + len(_GAP) * (len(widths) - 1) - WIDTH):
        if texts and widths[widest := max(texts, key=widths.__getitem__)] > len(widest):
            widths[widest] -= 1

    def fitted(name: str, cell: str) -> str:
        if name in ("line", "lines", "threads"):  # these differ at their ends
            cell = _cut(cell[::-1], widths[name])[::-1]
        cell = _cut(cell, widths[name])
        padding = " " * (widths[name] - _width(cell))
        return cell + padding if name in texts else padding + cell

    cells = [[fitted(name, cell) for cell in column] for name, column in columns.items()]
    return [_GAP.join(line).rstrip() for line in zip(*cells, strict=True)]


def _cut(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    text = text[:width]
    while _width(text) >= width:
        text = text[:-1]
    return text + "…"


def _width(text: str) -> int:
    """In a terminal's cells."""
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )
