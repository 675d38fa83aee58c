"""The timeline in the trace-event format, which Perfetto and chrome://tracing open."""

import json
from collections import defaultdict
from collections.abc import Iterable
from heapq import heappop, heappush
from typing import Any

from .document import strict
from .records import Event
from .summary import Summary


def chrome_trace(summary: Summary) -> str:
    threads: dict[str, list[Event]] = defaultdict(list)
    for event in sorted(summary.timeline, key=lambda event: (event.start, event.end)):
        threads[event.thread].append(event)
    tracks = [
        (f"{thread} ({k + 1})" if k else thread, track)
        for thread, events in threads.items()
        for k, track in enumerate(_tracks(events))
    ]
    records = [_metadata("process_name", 0, name=summary.title)]
    for tid, (name, track) in enumerate(tracks, 1):
        records.append(_metadata("thread_name", tid, name=name))
        records.append(_metadata("thread_sort_index", tid, sort_index=tid))
        records += [_complete(summary, event, tid) for event in track]
    return json.dumps(strict({"traceEvents": records, "displayTimeUnit": "ns"}), allow_nan=False)


def _tracks(events: Iterable[Event]) -> list[list[Event]]:
    """Deals events, sorted by their start, to the fewest tracks on which none overlap.

    A viewer takes two events that overlap on a track for a caller and its callee, and drops one if
    they do not nest. The ops of a compiled loop overlap, and none calls another.
    """
    tracks: list[list[Event]] = []
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for event in events:
        while busy and busy[0][0] <= event.start:
            heappush(free, heappop(busy)[1])
        if not free:
            free.append(len(tracks))
            tracks.append([])
        tracks[k := heappop(free)].append(event)
        heappush(busy, (event.end, k))
    return tracks


def _metadata(kind: str, tid: int, **args: Any) -> dict[str, Any]:
    return {"ph": "M", "name": kind, "pid": 1, "tid": tid, "args": args}


def _complete(summary: Summary, event: Event, tid: int) -> dict[str, Any]:
    op = summary.ops[event.op]
    # Viewers round to nanoseconds. Rounding the ends here keeps that from making an overlap.
    start, end = round(event.start * 1e9), round(event.end * 1e9)
    return {
        "ph": "X",
        "name": op.name,
        "cat": op.info.type,
        "pid": 1,
        "tid": tid,
        "ts": start / 1000,
        "dur": max(end - start, 0) / 1000,
        "args": {
            "op": int(event.op),
            "mean_time_us": op.time.mean * 1e6,
            "mean_calls": float(op.calls.mean),
            "mean_output_bytes": float(op.output_bytes.mean),
            "lines": ", ".join(str(line) for line, _ in op.info.lines),
        },
    }
