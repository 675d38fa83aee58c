"""`save` and `load`, for graphs, plans and workspaces. Protobuf is imported on first use."""

import os
from typing import Any

from jitinterp_ir import Graph

from ..errors import FormatError
from ..plan import Net, Plan, Step, Workspace
from .atomic import Path

_HINTS = [
    (Net | Step, "put it in a Plan"),
    (dict, "put it in a Workspace"),
    (str | os.PathLike, "the path comes second"),
]


def save(content: Graph | Plan | Workspace, path: Path) -> None:
    """Write `content` to `path`, all at once: after a failure, an older file there is whole.

    Raises FormatError if it holds what no file can, such as a `python_op`, an op that is not a
    Graph, or a blob that is not plain data.
    """
    if not isinstance(content, Graph | Plan | Workspace):
        hint = next((text for kind, text in _HINTS if isinstance(content, kind)), "see trace()")
        raise TypeError(
            f"save takes a Graph, a Plan or a Workspace, not a {type(content).__name__}: {hint}"
        )
    from .container import Contents, write
    from .decode import GraphReader
    from .encode import GraphWriter
    from .plans import read_plan, write_plan
    from .workspaces import write_workspace

    name, contents = os.fsdecode(path), Contents()
    try:
        if isinstance(content, Workspace):
            write_workspace(content, contents)
        elif isinstance(content, Plan):
            write_plan(content, contents)
            read_plan(contents)  # refuses what `load` would
        else:
            contents.message.graph = GraphWriter(contents).add(content)
            GraphReader(contents).graph(contents.message.graph)  # refuses what `load` would
        write(contents, name)
    except FormatError as error:
        raise FormatError(f"cannot save {name}: {error}") from None


def load(path: Path) -> Any:
    """The verified Graph, Plan or Workspace that `save` wrote. No code from the file runs.

    Raises FormatError if the file is damaged, of another format, too new or past a limit.
    """
    from .container import read
    from .decode import GraphReader
    from .plans import read_plan
    from .workspaces import read_workspace

    name = os.fsdecode(path)
    try:
        contents = read(name)
        if contents.message.HasField("workspace"):
            return read_workspace(contents)
        if contents.message.HasField("plan"):
            return read_plan(contents)
        return GraphReader(contents).graph(contents.message.graph)
    except FormatError as error:
        raise FormatError(f"cannot load {name}: {error}") from None
