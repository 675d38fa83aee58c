"""Pieces of the page. What they take is plain text, unless it is said to be markup."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from jitinterp_ir.drawing import printable


def text(plain: str, limit: int = 200) -> str:
    return escape(printable(plain if len(plain) <= limit else plain[: limit - 1] + "…"))


def remark(plain: str) -> str:
    return f'<p class="remark">{text(plain, 2000)}</p>'


def fraction(part: float, whole: float) -> float:
    """From 0 to 1."""
    return min(max(part / whole, 0.0), 1.0) if whole > 0 else 0.0


def short_path(file: str) -> str:
    """Relative to the current folder, or else the file's name."""
    try:
        return str(Path(file).relative_to(Path.cwd()))
    except (ValueError, OSError):
        return Path(file).name


def cell(plain: str, kind: str = "", tip: str = "") -> str:
    attributes = f' class="{kind}"' * bool(kind) + f' title="{text(tip, 1000)}"' * bool(tip)
    return f"<td{attributes}>{text(plain)}</td>"


def share_cell(share: float) -> str:
    return f'<td class="share" style="--share:{share:.1%}">{share:.1%}</td>'


def table(kind: str, headings: Sequence[str], rows: Iterable[str]) -> str:
    """The rows are markup. A heading that starts with "<" is of a column of words."""
    head = "".join(
        f'<th class="words">{text(name[1:])}</th>' if name[:1] == "<" else f"<th>{text(name)}</th>"
        for name in headings
    )
    body = "\n".join(rows)
    return f'<div class="card"><table class="{kind}"><tr>{head}</tr>\n{body}</table></div>'
