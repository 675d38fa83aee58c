"""Says why a trace has stopped in the user's words, and not in those of a library's insides."""

import ast
import linecache
from contextlib import suppress

from .python.decoding import decode
from .python.interpreter import LIBRARY_FOLDERS
from .stops import MOVE_IT_OUT, NoRule, Position, Unsupported

MAX_QUOTED = 60  # characters


def blame_the_users_call(stop: Unsupported) -> None:
    """Name what the innermost line of the user's has asked for."""
    own = [k for k, (code, _) in enumerate(stop.frames) if not _is_library(code.co_filename)]
    if not own or not (isinstance(stop, NoRule) or own[-1] + 1 < len(stop.frames)):
        return
    inner = [code.co_qualname for code, _ in stop.frames[own[-1] + 1 :]]
    written = _expression(stop.frames[own[-1]])
    if isinstance(written, ast.Call):
        name = _quoted(written.func)
        # In `max(items, key=f)` it is `f` that has no rule.
        if inner or not isinstance(stop, NoRule) or name.split(".")[-1] == stop.name.split(".")[-1]:
            stop.cause, stop.remedy = f"it calls {name}, which cannot be compiled", MOVE_IT_OUT
    elif written is not None:
        stop.cause, stop.remedy = f"`{_quoted(written)}` cannot be compiled", MOVE_IT_OUT
    elif inner:
        stop.cause, stop.remedy = f"it calls {inner[0]}, which cannot be compiled", MOVE_IT_OUT


def _is_library(file: str) -> bool:
    return file.startswith((*LIBRARY_FOLDERS, "<frozen "))


def _quoted(expression: ast.expr) -> str:
    text = ast.unparse(expression)
    return text if len(text) <= MAX_QUOTED else f"...{text[3 - MAX_QUOTED :]}"


def _expression(position: Position) -> ast.expr | None:
    """That an instruction evaluates, if the source is at hand."""
    code, index = position
    offset = max((at for at, first in decode(code).positions.items() if first <= index), default=0)
    line, last, start, end = list(code.co_positions())[offset // 2]
    if line is None or last is None:
        return None
    rows = [row.encode() for row in linecache.getlines(code.co_filename)[line - 1 : last]]
    with suppress(IndexError, SyntaxError, ValueError):
        rows[-1] = rows[-1][:end]
        return ast.parse(f"({b''.join(rows)[start:].decode()})", mode="eval").body
    return None
