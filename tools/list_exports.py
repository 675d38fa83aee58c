"""Rewrites the last section of docs/onnx.md, by exporting each row of the table of cases."""

import sys
import textwrap
from pathlib import Path

from jitinterp import ExportError, TraceError, export_onnx, trace

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests" / "support"))
from function_cases import CASES  # noqa: E402

PAGE = ROOT / "docs" / "onnx.md"
HEADING = "## Functions that do not export\n"
REASONS = {
    "complex": "Their complex arguments or results have no arithmetic in ONNX",
    "runs in Python": "They are PythonOps with no ONNX form",
    "with these options": "They are PythonOps whose form lacks an option",
    "ONNX has no form of": "They call a routine of SciPy's that has no ONNX form",
    "took a branch": "They branch on a value",
    "other than arrays": "They give no array, and so can be used only on the way to one",
}


def reason_of(case):
    """Why the row does not export, or None if it does."""
    try:
        export_onnx(trace(case.function, *case.arguments()))
    except (ExportError, TraceError) as error:
        return next(reason for key, reason in REASONS.items() if key in str(error))
    return None


def refusals():
    """A function counts as exporting only if all of its rows do."""
    return {case.name: reason for case in CASES if (reason := reason_of(case))}


def page(refused):
    total = len({case.name for case in CASES})
    count = total - len(refused)
    summary = (
        f"Of the {total} [supported functions](functions.md), PythonOps included, {count} export "
        f"({count / total:.0%}). A function counts if each of its rows in "
        "`tests/support/function_cases.py` does. `python tools/list_exports.py` "
        "writes this section."
    )
    lines = [textwrap.fill(summary, 100), ""]
    for reason in REASONS.values():
        if names := sorted(f"`{name}`" for name in refused if refused[name] == reason):
            line = f"- **{reason}** ({len(names)}): {', '.join(names)}"
            lines.append(textwrap.fill(line, 100, subsequent_indent="  "))
    return PAGE.read_text("utf-8").partition(HEADING)[0] + "\n".join([HEADING, *lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page(refusals()), "utf-8")
