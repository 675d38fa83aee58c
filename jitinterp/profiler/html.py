"""A profile as one page, which has no script and loads nothing."""

from collections.abc import Iterator
from html import escape
from importlib.resources import files

from jitinterp_ir.drawing import Box, Drawing
from jitinterp_ir.svg import to_svg

from .listing import listing
from .markup import cell, fraction, remark, share_cell, short_path, table, text
from .records import OpProfile
from .summary import Summary
from .timeline import timeline
from .units import counted, seconds, size

MAX_BOXES, MAX_ROWS, MAX_NOTES = 60, 200, 50
POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(summary: Summary) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    body = [_header(summary)]
    if summary.total.count and summary.ops:
        body += [
            _section("Source", listing(summary)),
            _section("Timeline of the last run", timeline(summary)),
            '<div class="columns">',
            _section("Graph", _graph(summary)),
            _section("Types of op", _types(summary)),
            "</div>",
            _section("Ops", _ops(summary)),
        ]
    else:
        body.append(remark("No op ran." if summary.total.count else "No run was complete."))
    markup = "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Profile of {text(summary.title)}</title>",
            f"<style>\n{style}</style></head><body>",
            *body,
            "</body></html>\n",
        ]
    )
    # As ASCII, it survives whatever encoding it is saved in.
    return markup.encode("ascii", "xmlcharrefreplace").decode()


def notebook(summary: Summary) -> str:
    """The page in a frame, so that its styles and the notebook's stay apart."""
    return (
        f'<iframe sandbox="" title="Profile" srcdoc="{escape(page(summary))}" '
        'style="width:100%;height:720px;border:0;resize:vertical"></iframe>'
    )


def _section(title: str, markup: str) -> str:
    return f"<section><h2>{text(title)}</h2>\n{markup}</section>"


def _header(summary: Summary) -> str:
    total = summary.total
    figures = {"Runs": f"{total.count:,}", "Dropped": f"{summary.dropped:,}"}
    if total.count:
        figures = {
            "Whole run": f"{seconds(total.mean)} ± {seconds(total.std)}",
            "Minimum": seconds(total.minimum),
            "Maximum": seconds(total.maximum),
            **figures,
            "Peak memory": size(summary.peak_bytes),
            "Timer, each call": seconds(summary.timer_cost),
        }
    cards = "".join(
        f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items()
    )
    notes = list(summary.notes[:MAX_NOTES])
    if len(summary.notes) > MAX_NOTES:
        notes.append(f"Left out: {counted(len(summary.notes) - MAX_NOTES, 'note')}.")
    return (
        f"<header><h1><span>Profile of</span> {text(summary.title)}</h1><dl>{cards}</dl>"
        + "".join(f'<p class="note">{text(note, 2000)}</p>' for note in notes)
        + "</header>"
    )


def _by_cost(summary: Summary) -> list[int]:
    return sorted(range(len(summary.ops)), key=lambda k: -summary.ops[k].time.mean)


def _places(op: OpProfile) -> str:
    """Such as "model.py:3, 4; util.py:9"."""
    numbers: dict[str, list[str]] = {}
    for line in sorted({line for line, _ in op.info.lines}):
        numbers.setdefault(line.file, []).append(str(line.line))
    return "; ".join(f"{short_path(file)}:{', '.join(own)}" for file, own in numbers.items())


def _graph(summary: Summary) -> str:
    ops, path = summary.ops, set(summary.critical_path)
    shown = set(_by_cost(summary)[:MAX_BOXES])
    times = [op.time.mean for op in ops]
    whole, most = sum(times), max(times)
    drawing = Drawing(summary.title[:200])
    for k, sources in _links(summary, shown):
        cost = f"{seconds(times[k])}, {fraction(times[k], whole):.0%}"
        heat, tip = fraction(times[k], most), _places(ops[k])[:200]
        box = Box((ops[k].name[:200], cost), heat=heat, tip=tip, is_on_path=k in path)
        drawing.add(box, ((source, "") for source in sources))
    note = f"The critical path, in bold, takes {seconds(sum(times[k] for k in path))}."
    if len(ops) > MAX_BOXES:
        note += f" These are the slowest {MAX_BOXES} of {len(ops):,} ops."
    return f'<div class="card graph">{to_svg(drawing)}</div>{remark(note)}'


def _links(summary: Summary, shown: set[int]) -> Iterator[tuple[int, list[int]]]:
    """Each op that is shown, and the boxes that it depends on, directly or through hidden ops.

    Where ops are hidden, an arrow that others imply is left out. A set of boxes is a bit mask.
    """
    nearest: list[int] = []  # for each op, the boxes that stand for it
    ancestors: list[int] = []  # for each box
    for k, op in enumerate(summary.ops):
        mask = 0
        for earlier in op.info.follows:
            mask |= nearest[earlier]
        if k not in shown:
            nearest.append(mask)
            continue
        sources, implied = [box for box in range(len(ancestors)) if mask >> box & 1], 0
        for box in sources:
            implied |= ancestors[box]
        nearest.append(1 << len(ancestors))
        ancestors.append(mask | implied)
        yield k, [box for box in sources if len(shown) == len(summary.ops) or ~implied >> box & 1]


def _ops(summary: Summary) -> str:
    whole, rows = sum(op.time.mean for op in summary.ops), []
    for k in _by_cost(summary)[:MAX_ROWS]:
        op = summary.ops[k]
        speed, places = op.gigabytes_per_second, _places(op)
        cells = [
            cell(op.name, "name", tip=op.name),
            cell(seconds(op.time.mean)),
            cell(seconds(op.time.std), "quiet"),
            share_cell(fraction(op.time.mean, whole)),
            cell(f"{op.calls.mean:,.1f}".removesuffix(".0")),
            cell(size(op.output_bytes.mean) if op.output_bytes.mean else ""),
            cell("" if speed is None else f"{speed:,.1f}"),
            cell(places, "name quiet", tip=places),
        ]
        rows.append(f"<tr>{''.join(cells)}</tr>")
    headings = ["<Op", "Time", "±", "Share", "Calls", "Output", "GB/s", "<Lines"]
    return table("ops", headings, rows) + _rest(len(summary.ops), "cheaper op")


def _types(summary: Summary) -> str:
    whole, counts = sum(op.time.mean for op in summary.ops), summary.type_counts
    rows = (
        f"<tr>{cell(name, 'name', tip=name)}{cell(f'{counts.get(name, 0):,}')}"
        f"{cell(seconds(time.mean))}{cell(seconds(time.std), 'quiet')}"
        f"{share_cell(fraction(time.mean, whole))}</tr>"
        for name, time in sorted(summary.types.items(), key=lambda item: -item[1].mean)[:MAX_ROWS]
    )
    headings = ["<Type", "Ops", "Time", "±", "Share"]
    return table("types", headings, rows) + _rest(len(summary.types), "cheaper type")


def _rest(count: int, noun: str) -> str:
    return remark(f"Left out: {counted(count - MAX_ROWS, noun)}.") if count > MAX_ROWS else ""
