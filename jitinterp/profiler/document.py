"""A whole profile for programs to read: JSON and protobuf, which have the same fields."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any

from .records import OpProfile
from .stats import Stats
from .summary import Summary

if TYPE_CHECKING:
    from ..files.schema.profile_pb2 import Profile


def json_text(summary: Summary) -> str:
    return json.dumps(_document(summary), allow_nan=False)


def message(summary: Summary) -> Profile:
    from ..files.schema.profile_pb2 import Profile

    return Profile(**_document(summary))


def strict(value: Any) -> Any:
    """Without what JSON or protobuf cannot hold: infinities, NaNs and lone surrogates."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _document(summary: Summary) -> Any:
    counts, line_bytes = summary.type_counts, summary.line_bytes
    document = {
        "title": summary.title,
        "total": _stats(summary.total),
        "ops": [_op(op) for op in summary.ops],
        "types": [
            {"name": name, "ops": counts.get(name, 0), "time": _stats(time)}
            for name, time in summary.types.items()
        ],
        "lines": [
            {**line._asdict(), "time": _stats(time), "output_bytes": line_bytes.get(line, 0.0)}
            for line, time in summary.lines.items()
        ],
        "peak_bytes": int(summary.peak_bytes),
        "dropped": summary.dropped,
        "timer_cost": float(summary.timer_cost),
        "timeline": [
            {"op": int(op), "start": float(start), "end": float(end), "thread": thread}
            for op, start, end, thread in summary.timeline
        ],
        "notes": summary.notes,
        "order": summary.order,
        "edges": [{"source": source, "target": target} for source, target in summary.edges],
        "critical_path": summary.critical_path,
    }
    return strict(document)


def _op(op: OpProfile) -> dict[str, Any]:
    series = ("time", "start", "end", "calls", "output_bytes", "moved_bytes")
    return {
        "name": op.name,
        "type": op.info.type,
        "lines": [{**line._asdict(), "share": share} for line, share in op.info.lines],
        "follows": op.info.follows,
        **{name: _stats(getattr(op, name)) for name in series},
        "gigabytes_per_second": op.gigabytes_per_second,
        "threads": sorted(op.threads),
    }


def _stats(stats: Stats) -> dict[str, float]:
    figures = ("mean", "std", "variance", "minimum", "maximum")
    return {"count": stats.count, **{name: float(getattr(stats, name)) for name in figures}}
