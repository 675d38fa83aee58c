"""Graphs in files. docs/files.md gives the format. Protobuf is imported on first use."""

import os

from jitinterp_ir import Graph

from ..errors import FormatError
from .atomic import Path


def save(graph: Graph, path: Path) -> None:
    """Write `graph` to `path`, all at once: after a failure, an older file there is whole.

    Raises FormatError if the graph holds what no file can, such as a `python_op`.
    """
    if not isinstance(graph, Graph):
        raise TypeError(f"save takes a Graph, not a {type(graph).__name__}: see trace()")
    from .container import Contents, write
    from .decode import GraphReader
    from .encode import GraphWriter

    name, contents = os.fspath(path), Contents()
    try:
        contents.message.graph = GraphWriter(contents).add(graph)
        GraphReader(contents).graph(contents.message.graph)  # refuses what `load` would
        write(contents, name)
    except FormatError as error:
        raise FormatError(f"cannot save {name}: {error}") from None


def load(path: Path) -> Graph:
    """The verified graph in a file that `save` wrote. No code from the file runs.

    Raises FormatError if the file is damaged, of another format, too new or past a limit.
    """
    from .container import read
    from .decode import GraphReader

    name = os.fspath(path)
    try:
        contents = read(name)
        return GraphReader(contents).graph(contents.message.graph)
    except FormatError as error:
        raise FormatError(f"cannot load {name}: {error}") from None
