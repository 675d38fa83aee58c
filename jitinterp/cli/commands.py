"""The subcommands, and how their errors are shown."""

import argparse
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from jitinterp_ir import Graph, JitError
from jitinterp_ir.drawing import printable

from ..calls import trees
from ..files.atomic import replacing
from ..interpreter.code import Code, kernel_sources
from ..interpreter.state import InterpreterState
from ..jitted import Jitted, jit
from ..onnx import export_onnx
from ..plan import Net, Plan
from ..version import __version__
from .inputs import UsageError, check_results_path, read_inputs, write_results
from .plans import run_plan, show_plan
from .profiles import PROFILE_FORMATS, choose_format, profile_target, render
from .targets import as_graph, function_arguments, graph_arguments, open_target

FORMATS = ("text", "bytecode", "kernels", "dot", "svg")
_NOT_SHOWN = ("png", "jpg", "jpeg", "pdf", "jit", "onnx", "npy", "npz")  # text is no such file
_PACKAGE = str(Path(__file__).parent.parent)


def _show(options: argparse.Namespace) -> None:
    inputs, target = read_inputs(options.inputs), open_target(options.target)
    chosen = options.format or _format_for(options.output)
    if isinstance(target, Plan | Net):
        if options.dynamic:
            raise UsageError("--dynamic is for functions, not for a plan")
        write_text(show_plan(target, chosen), options.output)
        return
    graph = as_graph(target, inputs, _dynamic_axes(options.dynamic))
    if chosen == "kernels":
        sources = enumerate(kernel_sources(Code(graph)))
        text = "\n".join(f"# kernel {k}\n{source}" for k, source in sources) or "# no kernels"
    elif chosen == "bytecode":
        text = Code(graph, native=False).disassemble()
    else:
        text = {"text": graph.__str__, "dot": graph.to_dot, "svg": graph.to_svg}[chosen]()
    write_text(text, options.output)


def _format_for(output: Path | None) -> str:
    suffix = output.suffix[1:].lower() if output else ""
    if suffix in _NOT_SHOWN:
        raise UsageError(f"show cannot write a .{suffix} file: use .txt, .dot or .svg")
    return suffix if suffix in FORMATS else "dot" if suffix == "gv" else "text"


def write_text(text: str, path: Path | None) -> None:
    _write_bytes((text.rstrip("\n") + "\n").encode("utf-8", "replace"), path)


def _write_bytes(data: bytes, path: Path | None) -> None:
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
    else:
        with replacing(path) as file:
            file.write(data)


def _run(options: argparse.Namespace) -> None:
    target, inputs = open_target(options.target), read_inputs(options.inputs)
    if isinstance(target, Plan | Net):
        run_plan(target, inputs, options.output, progress=options.progress)
        return
    if options.progress:
        raise UsageError("--progress is for plans")
    if options.output:
        check_results_path(options.output, len(target.outputs) if isinstance(target, Graph) else 1)
    results: list[Any] = []
    if isinstance(target, Graph):
        state, arguments = InterpreterState(Code(target)), graph_arguments(target, inputs)
        for stage in target.stages:
            results += state.run_stage(*arguments[: len(stage.inputs)])
            del arguments[: len(stage.inputs)]
    else:
        bound = function_arguments(target, inputs)
        function = target if isinstance(target, Jitted) else jit(target)
        results = trees.flatten(function(*bound.args, **bound.kwargs))[0]
    write_results({f"output_{k}": x for k, x in enumerate(results)}, options.output)


def _export(options: argparse.Namespace) -> None:
    inputs, target = read_inputs(options.inputs), open_target(options.target)
    if isinstance(target, Plan | Net):
        raise UsageError("a plan has no ONNX form: export the graph of each op by itself")
    graph = as_graph(target, inputs, _dynamic_axes(options.dynamic))
    export_onnx(graph, options.output, output_names=options.output_name)


def _profile(options: argparse.Namespace) -> None:
    chosen = choose_format(options.format, options.output)
    with redirect_stdout(sys.stderr):  # what the target prints must not get into the report
        target, inputs = open_target(options.target), read_inputs(options.inputs)
        report = profile_target(target, inputs, runs=options.runs, warmup=options.warmup)
    if isinstance(content := render(report, chosen), bytes):
        _write_bytes(content, options.output)
    else:
        write_text(content, options.output)


def _at_least(least: int) -> Callable[[str], int]:
    def count(word: str) -> int:
        if int(word) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {word}")
        return int(word)

    return count


def _dynamic_axes(words: Sequence[str]) -> dict[str, dict[int, str]]:
    axes: dict[str, dict[int, str]] = {}
    for word in words:
        if not (found := re.fullmatch(r"(.+):(-?[0-9]+)=(.+)", word)):
            raise UsageError(f"--dynamic takes INPUT:AXIS=NAME, such as x:0=batch, not {word!r}")
        if axes.setdefault(found[1], {}).setdefault(int(found[2]), found[3]) != found[3]:
            raise UsageError(f"--dynamic gives axis {found[2]} of {found[1]} two names")
    return axes


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf$)")  # its own misses -1e-3

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(prog="jitinterp", description="Show, run, profile and export NumPy code.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, run: Any, summary: str, output: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=run)
        command.add_argument("target", help="a saved graph or plan, a text graph, or file.py:name")
        command.add_argument(
            "inputs",
            nargs="*",
            help="a .npy or .npz file, a saved workspace or a number, with an optional NAME=",
        )
        command.add_argument("-o", "--output", type=Path, required=name == "export", help=output)
        return command

    show = add(
        "show", _show, "print a plan, or a graph, its bytecode or its kernels", "write to this file"
    )
    show.add_argument(
        "-f", "--format", choices=FORMATS, help="text, or as the output's suffix says"
    )
    summary = "write them to this .npy or .npz file, or a plan's workspace to this .jit file"
    run = add("run", _run, "run it, and print the results", summary)
    run.add_argument("--progress", action="store_true", help="show a bar for each loop of a plan")
    profile = add(
        "profile", _profile, "show what costs the time and the memory", "the report's file"
    )
    profile.add_argument(
        "--runs", type=_at_least(1), default=100, metavar="N", help="runs to measure (100)"
    )
    profile.add_argument(
        "--warmup", type=_at_least(0), default=1, metavar="N", help="runs to leave out first (1)"
    )
    profile.add_argument(
        "-f", "--format", choices=PROFILE_FORMATS, help="table, or as the output's suffix says"
    )
    export = add("export", _export, "write an ONNX model", "the model's file")
    summary = "name the model's next output; give it once for each"
    export.add_argument("--output-name", action="append", metavar="NAME", help=summary)
    for command in (show, export):
        summary = "let an axis of a function's input have any size"
        command.add_argument(
            "--dynamic", action="append", default=[], metavar="INPUT:AXIS=NAME", help=summary
        )
    return parser, dict(commands.choices)


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    parser, commands = _parsers()
    # Only a parser with no subcommands lets options come between the inputs.
    is_known = words and words[0] in commands
    options = (
        commands[words[0]].parse_intermixed_args(words[1:])
        if is_known
        else parser.parse_args(words)
    )
    try:
        _check_output(options)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _complain("warning", str(message))
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        _complain("error", "interrupted")
        return 130
    except (Exception, SystemExit) as error:  # a target's exit leaves the command undone
        if os.environ.get("JITINTERP_DEBUG"):
            raise
        _complain("error", _explain(error))
        return 1
    return 0


def _check_output(options: argparse.Namespace) -> None:
    """Before any time goes into a result that would then be lost."""
    if (output := options.output) is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise UsageError(f"{output} is not a file in a folder that exists")
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise UsageError(f"there is no permission to write {output}")
    words = [options.target, options.target.rpartition(":")[0], *options.inputs]
    words += [word.partition("=")[2] for word in options.inputs]
    if output.exists() and any(os.path.isfile(word) and output.samefile(word) for word in words):
        raise UsageError(f"{output} is also read by this command: choose another output")


def _explain(error: BaseException) -> str:
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    if isinstance(error, UsageError | JitError | ImportError):
        return f"{error}{notes}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        f for f in frames if not f.filename.startswith((_PACKAGE, "<", sys.prefix, sys.base_prefix))
    ]
    place = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
    if isinstance(error, SystemExit):
        return f"{place}the target called exit({error.code!r}){notes}"
    return f"{place}{type(error).__name__}: {error}{notes}"


def _complain(kind: str, message: str) -> None:
    print(f"jitinterp: {kind}: {printable(' '.join(message.split()))}", file=sys.stderr)
