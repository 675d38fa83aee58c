"""What the commands do with a plan."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jitinterp_ir.drawing import printable

from ..files.storage import save
from ..plan import Net, Plan, Step, Workspace
from ..plan.sharing import shared_writes
from .inputs import Inputs, UsageError, check_results_path, write_results


def show_plan(plan: Plan | Net, form: str) -> str:
    if form == "text":
        return "\n".join(map(printable, repr(plan).split("\n")))
    if form not in ("dot", "svg"):
        raise UsageError(f"a plan is shown as text, dot or svg: only a graph has {form}")
    return plan.to_dot() if form == "dot" else plan.to_svg()


def as_workspace(inputs: Inputs) -> Workspace:
    if inputs.positional:
        raise UsageError("each input of a plan needs the name of its blob, as in x=x.npy")
    return Workspace(inputs.named)


def run_plan(plan: Plan | Net, inputs: Inputs, output: Path | None, *, progress: bool) -> None:
    workspace = as_workspace(inputs)
    plan = Plan(plan) if isinstance(plan, Net) else plan
    if output and output.suffix.lower() != ".jit":
        _check_arrays_path(output, plan, workspace)
    plan.run(workspace, progress=progress)
    blobs = workspace.snapshot()
    if output is None:
        for name, value in blobs.items():
            if _is_numeric(value):
                write_results({printable(name): value}, None)
            else:
                sys.stdout.write(f"{printable(name)}: {type(value).__name__} = {value!r}\n")
    elif output.suffix.lower() == ".jit":
        save(workspace, output)
    else:
        _check_numeric(blobs)
        write_results(blobs, output)


def _check_arrays_path(output: Path, plan: Plan, workspace: Workspace) -> None:
    """As far as it is known before the run, whose results would be lost."""
    if output.suffix.lower() not in (".npy", ".npz"):
        raise UsageError(f"blobs go to a .npy, a .npz or a .jit file, not to {output}")
    written = shared_writes(Step(*plan.steps), set(workspace))
    check_results_path(output, len(written | set(workspace)))
    _check_numeric({name: value for name, value in workspace.items() if name not in written})


def _check_numeric(blobs: Mapping[str, Any]) -> None:
    if others := [name for name, value in blobs.items() if not _is_numeric(value)]:
        raise UsageError(f"the blob {others[0]!r} is not an array or a number: use a .jit file")


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | int | float | complex)
