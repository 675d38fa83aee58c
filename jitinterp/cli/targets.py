"""What a command works on: a saved graph or plan, a text graph, or a name in a Python file."""

import codecs
import importlib.util
import inspect
import json
import sys
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from jitinterp_ir import Graph, ParseError

from ..dispatch.standalone import trace
from ..files.storage import load
from ..graphs import parse
from ..plan import Net, Plan, Workspace
from .inputs import Inputs, UsageError


def open_target(word: str) -> Any:
    """What the file holds, or the function, plan or net."""
    file, _, name = word.rpartition(":")
    if not Path(word).exists() and file.endswith(".py"):
        return _function(Path(file), name)
    if word.endswith(".py"):
        raise UsageError(f"name a function in that file, as in {word}:function")
    path = Path(word)
    if not _is_text(path):
        if isinstance(content := load(path), Workspace):
            raise UsageError(f"{path} holds a workspace: give it as an input, after a plan")
        return content
    data = path.read_bytes()
    try:
        return parse(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is neither a saved file nor text in UTF-8: {error}") from None
    except ParseError as error:
        raise UsageError(f"{path}: {error}") from None


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(256)
    return start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" not in start != b""


def _function(path: Path, name: str) -> Any:
    """The file is imported as a script would be run, but not as `__main__`."""
    module_name = f"{path.stem}_" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))
    try:
        spec.loader.exec_module(module)
    except SystemExit as error:
        error.add_note("on import: put the script's own work under `if __name__ == '__main__':`")
        raise
    try:
        function = reduce(getattr, name.split("."), module)
    except AttributeError:
        raise UsageError(f"{path} has no function {name!r}") from None
    if not (callable(function) or isinstance(function, Plan | Net)):
        kind = type(function).__name__
        raise UsageError(f"{name} in {path} is a {kind}, not a function, a Plan or a Net")
    return function


def function_arguments(function: Callable[..., Any], inputs: Inputs) -> inspect.BoundArguments:
    try:
        signature = inspect.signature(function)
    except ValueError:
        signature = inspect.signature(lambda *args, **kwargs: None)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    named = inputs.matched(list(signature.parameters), takes_any=takes_any)
    try:
        return signature.bind(*inputs.positional, **named)
    except TypeError as error:
        raise UsageError(f"the inputs do not fit the parameters {signature}: {error}") from None


def graph_arguments(graph: Graph, inputs: Inputs) -> list[Any]:
    """For all stages. Positional inputs fill the places that no name has taken."""
    names = [str(value.name) for value in graph.inputs]
    named = inputs.matched(names)
    vacant = [name for name in names if name not in named]
    if len(inputs.positional) < len(vacant):
        missing = vacant[len(inputs.positional)]
        raise UsageError(f"the input {missing!r} is missing: the inputs are {', '.join(names)}")
    if len(inputs.positional) > len(vacant):
        raise UsageError(f"there are too many inputs: the graph takes {', '.join(names) or 'none'}")
    named |= dict(zip(vacant, inputs.positional, strict=True))
    return [named[name] for name in names]


def as_graph(target: Any, inputs: Inputs, dynamic_axes: Mapping[str, Mapping[int, str]]) -> Graph:
    if isinstance(target, Graph):
        if dynamic_axes:
            raise UsageError(
                "--dynamic is for functions: a graph's sizes are set when it is traced"
            )
        return target
    bound = function_arguments(target, inputs)
    return trace(target, *bound.args, kwargs=bound.kwargs, dynamic_axes=dynamic_axes)
