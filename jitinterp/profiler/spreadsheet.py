"""A profile as CSV: one table, whose column `kind` is `run`, `op`, `type` or `line`."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from jitinterp_ir.drawing import printable

from .document import strict
from .stats import Stats
from .summary import Summary

_COLUMNS = (
    *("kind", "op", "name", "type", "ops"),
    *("runs", "share", "mean_s", "std_s", "variance_s2", "minimum_s", "maximum_s"),
    *("start_s", "end_s", "calls", "output_bytes", "moved_bytes", "gigabytes_per_second"),
    *("critical", "follows", "threads", "lines", "peak_bytes", "dropped", "timer_cost_s", "notes"),
)
# In many locales a spreadsheet starts a cell at each semicolon. Some take the full-width signs too.
_FORMULA = re.compile(r'(^|;)(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def csv_text(summary: Summary) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in _rows(summary))
    return text.getvalue()


def _cell(value: Any) -> Any:
    return _FORMULA.sub(r"\1'", printable(value)) if isinstance(value, str) else strict(value)


def _rows(summary: Summary) -> Iterator[dict[str, Any]]:
    def row(kind: str, name: str, time: Stats, **others: Any) -> dict[str, Any]:
        cells = {"kind": kind, "name": name, "runs": time.count, **others}
        if time.count:
            cells |= {
                "share": time.mean / summary.total.mean if summary.total.mean else None,
                "mean_s": time.mean,
                "std_s": time.std,
                "variance_s2": time.variance,
                "minimum_s": time.minimum,
                "maximum_s": time.maximum,
            }
        return cells

    yield row(
        "run",
        summary.title,
        summary.total,
        ops=len(summary.ops),
        peak_bytes=summary.peak_bytes,
        dropped=summary.dropped,
        timer_cost_s=summary.timer_cost,
        notes=" | ".join(summary.notes),
    )
    critical, counts, line_bytes = (
        set(summary.critical_path),
        summary.type_counts,
        summary.line_bytes,
    )
    for k, op in enumerate(summary.ops):
        yield row(
            "op",
            op.name,
            op.time,
            op=k,
            type=op.info.type,
            start_s=op.start.mean if op.start.count else None,
            end_s=op.end.mean if op.end.count else None,
            calls=op.calls.mean,
            output_bytes=op.output_bytes.mean,
            moved_bytes=op.moved_bytes.mean,
            gigabytes_per_second=op.gigabytes_per_second,
            critical=int(k in critical),
            follows=" ".join(map(str, op.info.follows)),
            threads=" | ".join(sorted(op.threads)),
            lines=" | ".join(str(line) for line, _ in op.info.lines),
        )
    for name, time in summary.types.items():
        yield row("type", name, time, ops=counts.get(name, 0))
    for line, time in summary.lines.items():
        yield row("line", str(line), time, output_bytes=line_bytes.get(line, 0.0))
