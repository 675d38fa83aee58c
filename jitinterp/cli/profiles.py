"""What `jitinterp profile` does with a target, and the forms of its report."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jitinterp_ir import Graph

from ..plan import Net, Plan
from ..profiler import ProfileReport, profile
from .inputs import Inputs, UsageError
from .plans import as_workspace
from .targets import function_arguments, graph_arguments

PROFILE_FORMATS = ("table", "json", "csv", "trace", "html", "proto")
_ENDINGS = {  # the first that fits counts
    (".trace.json", ".trace"): "trace",
    (".json",): "json",
    (".csv",): "csv",
    (".html", ".htm"): "html",
    (".pb", ".binpb"): "proto",
}


def choose_format(form: str | None, output: Path | None) -> str:
    if output is None:
        if form == "proto" and sys.stdout.isatty():
            raise UsageError("proto is binary: give a file with -o, or a pipe")
        return form or "table"
    fitting = (name for ends, name in _ENDINGS.items() if output.name.lower().endswith(ends))
    return form or next(fitting, "table")


def profile_target(target: Any, inputs: Inputs, *, runs: int, warmup: int) -> ProfileReport:
    args: list[Any]
    kwargs = None
    if isinstance(target, Plan | Net):
        args = [as_workspace(inputs)]
    elif isinstance(target, Graph):
        args = graph_arguments(target, inputs)
    else:
        bound = function_arguments(target, inputs)
        args, kwargs = list(bound.args), bound.kwargs or None
    progress = sys.stderr.isatty() and find_spec("tqdm") is not None
    return profile(target, *args, kwargs=kwargs, runs=runs, warmup=warmup, progress=progress)


def render(report: ProfileReport, form: str) -> str | bytes:
    if form == "proto":
        return bytes(report.to_proto().SerializeToString())
    return {
        "table": report.__repr__,
        "json": report.to_json,
        "csv": report.to_csv,
        "trace": report.to_chrome_trace,
        "html": report.to_html,
    }[form]()
