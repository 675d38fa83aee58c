"""The user's source, with the cost of each line beside it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from jitinterp_ir import Location
from jitinterp_ir.svg import shade

from .markup import cell, fraction, remark, share_cell, short_path, table, text
from .sources import source_lines
from .summary import Summary
from .units import counted, seconds, size

MAX_LINES = 120  # that have a cost
CONTEXT = 2


def listing(summary: Summary) -> str:
    if not summary.lines:
        return remark("No source lines are known.")
    times = {line: stats.mean for line, stats in summary.lines.items()}
    sizes = summary.line_bytes
    by_time = sorted(times, key=lambda line: -times[line])
    by_size = sorted(times, key=lambda line: -sizes.get(line, 0.0))
    shown = dict.fromkeys(by_time[: MAX_LINES * 3 // 4] + by_size[: MAX_LINES // 4] + by_time)
    files: dict[str, list[int]] = defaultdict(list)  # that of the slowest line is first
    for line in list(shown)[:MAX_LINES]:
        files[line.file].append(line.line)
    whole = sum(op.time.mean for op in summary.ops)
    most_time, most_bytes = times[by_time[0]], sizes.get(by_size[0], 0.0)

    def row(line: Location, source: str) -> str:
        code = cell(str(line.line), "number") + cell(source.rstrip().expandtabs(), "code")
        if line not in times:
            return f'<tr class="context"><td colspan="3"></td>{code}</tr>'
        time, made = times[line], sizes.get(line, 0.0)
        heat = shade(0.75 * fraction(time, most_time))
        return (
            f'<tr class="costly" style="--heat:{heat}">'
            f"{cell(seconds(time))}{share_cell(fraction(time, whole))}"
            f'<td class="share bytes" style="--share:{fraction(made, most_bytes):.1%}">'
            f"{size(made) if made else ''}</td>{code}</tr>"
        )

    rows = []
    for file, numbers in files.items():
        source = _read(file, numbers)
        rows.append(_heading(file, is_missing=not any(source[k] for k in numbers)))
        for number in _with_gaps(source):
            rows.append(
                '<tr class="gap"><td colspan="3"></td><td class="number">⋮</td><td></td></tr>'
                if number is None
                else row(Location(file, number), source[number])
            )
    note = "Each figure is the mean for one run."
    if any(len(op.info.lines) > 1 for op in summary.ops):
        note += " A fused kernel's time and bytes are shared among its lines by estimate."
    if len(times) > MAX_LINES:
        note += f" Left out: {counted(len(times) - MAX_LINES, 'cheaper line')}."
    return table("source", ["Time", "Share", "Output", "Line", "<"], rows) + remark(note)


def _read(file: str, numbers: list[int]) -> dict[int, str]:
    """These lines and those around them. One that cannot be read is empty."""
    lines = source_lines(file)
    near = {k + step for k in numbers for step in range(-CONTEXT, CONTEXT + 1)}
    found = {k: lines[k - 1] for k in near if 1 <= k <= len(lines)}
    for order in sorted(found), sorted(found, reverse=True):
        for k in order:
            is_inside = k - 1 in found and k + 1 in found
            if not (is_inside or found.get(k, "").strip()):
                found.pop(k, None)
    return dict.fromkeys(numbers, "") | found


def _with_gaps(source: Mapping[int, str]) -> Iterator[int | None]:
    for place, number in enumerate(sorted(source)):
        if place and number - 1 not in source:
            yield None
        yield number


def _heading(file: str, is_missing: bool) -> str:
    missing = " <em>The source is not available.</em>" * is_missing
    name = f'<span title="{text(file, 1000)}">{text(short_path(file))}</span>'
    return f'<tr class="file"><td colspan="5">{name}{missing}</td></tr>'
