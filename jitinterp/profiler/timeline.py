"""The last run as SVG: time goes to the right, and each thread has its lanes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from jitinterp_ir.svg import shade

from .markup import fraction, remark, text
from .records import Event
from .summary import Summary
from .units import counted, seconds

WIDTH, MARGIN, AXIS, LANE, LETTER = 1100, 14, 28, 24, 6.7  # in pixels
MAX_THREADS, MAX_LANES, MAX_LETTERS = 32, 8, 24
MAX_BARS = 1500  # roughly; past it, short events that are close share a bar


def timeline(summary: Summary) -> str:
    if not summary.timeline:
        return remark("No events were recorded.")
    threads = _lanes(summary.timeline)
    lanes = [lane for own in threads.values() for lane in own]
    count = sum(map(len, lanes))
    span = max(event.end for event in summary.timeline) or 1e-9
    grain = 0.0 if count <= MAX_BARS else 2 * span * len(lanes) / MAX_BARS
    left = 2 * MARGIN + LETTER * min(max(map(len, threads)), MAX_LETTERS)
    scale = (WIDTH - left - MARGIN) / span
    height = AXIS + LANE * len(lanes) + 8 * len(threads)
    most = max(op.time.mean for op in summary.ops)

    parts = []
    for tick in _ticks(span):
        x = left + tick * scale
        parts.append(f'<path class="grid" d="M{x:.1f} {AXIS - 6}V{height}"/>')
        if x < WIDTH - 30:
            label = seconds(tick) if tick else "0"
            parts.append(f'<text class="tick" x="{x:.1f}" y="{AXIS - 11}">{label}</text>')
    y = AXIS
    for thread, own in threads.items():
        parts.append(
            f'<path class="grid" d="M0 {y}H{WIDTH}"/><text x="{MARGIN}" y="{y + 20}">'
            f"<title>{text(thread)}</title>{text(thread, MAX_LETTERS)}</text>"
        )
        for lane in own:
            for events in _bunches(lane, grain):
                start, end, op = events[0].start, events[-1].end, summary.ops[events[0].op]
                name, fill = op.name, shade(0.15 + 0.85 * fraction(op.time.mean, most))
                if len(events) > 1:
                    name, fill = counted(len(events), "short event"), "#d5dae1"
                tip = f"{text(name)}\n{seconds(end - start)}, from {seconds(start)}"
                parts.append(_bar(name, tip, fill, left + start * scale, y, (end - start) * scale))
            y += LANE
        y += 8
    picture = f'<svg class="timeline" viewBox="0 0 {WIDTH} {height}">{"".join(parts)}</svg>'
    hidden = len(summary.timeline) - count
    note = remark(f"Left out for lack of lanes: {counted(hidden, 'event')}.") if hidden else ""
    return f'<div class="card">{picture}</div>{note}'


def _lanes(events: Sequence[Event]) -> dict[str, list[list[Event]]]:
    """An event goes on its thread's first free lane, and is left out if there is none."""
    threads: dict[str, list[list[Event]]] = defaultdict(list)
    for event in sorted(events, key=lambda event: (event.start, -event.end)):
        if event.thread in threads or len(threads) < MAX_THREADS:
            lanes = threads[event.thread]
            # Clock readings that were equal may differ by rounding, once they are in seconds.
            free = next((lane for lane in lanes if lane[-1].end <= event.start + 1e-12), None)
            if free is not None:
                free.append(event)
            elif len(lanes) < MAX_LANES:
                lanes.append([event])
    return threads


def _bunches(lane: Sequence[Event], grain: float) -> Iterator[list[Event]]:
    """Neighbours that together last less than `grain`."""
    bunch = [lane[0]]
    for event in lane[1:]:
        if event.end - bunch[0].start >= grain:
            yield bunch
            bunch = []
        bunch.append(event)
    yield bunch


def _ticks(span: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(span / 10))
    step = next(k * power for k in (1, 2, 5, 10, 20) if span / (k * power) <= 10)
    return [k * step for k in range(int(span / step) + 1)]


def _bar(name: str, tip: str, fill: str, x: float, y: int, width: float) -> str:
    room = int((width - 8) / LETTER)
    if len(name) > room:
        name = name.rpartition("/")[2]  # an op of a plan can do without its net
    label = f'<text x="{x + 4:.1f}" y="{y + 20}">{text(name, room)}</text>'
    return (
        f'<g><title>{tip}</title><rect x="{x:.1f}" y="{y + 5}" width="{max(width, 1):.1f}" '
        f'height="{LANE - 2}" rx="2" fill="{fill}"/>{label * (room >= min(len(name), 5) > 0)}</g>'
    )
