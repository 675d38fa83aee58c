"""The `jitinterp` command, and the pictures that it and notebooks show."""

import itertools
import json
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import jitinterp
from jitinterp import GraphBuilder, trace
from jitinterp.cli import main
from jitinterp.files.schema.profile_pb2 import Profile
from jitinterp.profiler import ProfileReport
from oracle import assert_same, normal
from storage_samples import PLAN_SAMPLE, WORKSPACE_SAMPLE, sample_plan

X, W = normal(4, 3), normal(3, seed=1)
MODEL = """\
import warnings, numpy as np

def model(x, w, scale=2.0):
    return np.tanh(x * w) * scale, x.sum()

def broken(x):
    return x[99]

def chatty(x):
    print("called")
    warnings.warn("mind the gap")
    return x

size = 3

from jitinterp.plan import Net, Plan, Step
net = Net("double").add(lambda x: 2 * x, ["x"], ["x"], name="twice")
plan = Plan(Step(net, name="loop", num_iter=3))
if __name__ == "__main__":
    raise SystemExit("this is not run")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("m.py").write_text(MODEL)
    np.save("x.npy", X), np.save("w.npy", W), np.savez("both.npz", w=W, x=X, notes=[1])
    np.savez("unnamed.npz", X, W)
    graph = trace(lambda x, w: (np.tanh(x * w) * 2, x.sum()), X, W, dynamic_axes={"x": {0: "n"}})
    jitinterp.save(graph, "m.jit")
    Path("m.txt").write_text(str(graph))
    shutil.copy(PLAN_SAMPLE, "plan.jit"), shutil.copy(WORKSPACE_SAMPLE, "state.jit")
    yield
    sys.modules.pop("m", None), sys.modules.pop("m_", None)


def results(*words):
    assert main(["run", *words, "-o", "out.npz"]) == 0
    with np.load("out.npz") as found:
        return [found["output_0"], found["output_1"]]


EXPECTED = [np.tanh(X * W) * 2, np.asarray(X.sum())]


@pytest.mark.parametrize("target", ["m.jit", "m.txt", "m.py:model"])
@pytest.mark.parametrize(
    "inputs", ["x.npy w.npy", "w=w.npy x.npy", "both.npz", "unnamed.npz", "x=both.npz w=both.npz"]
)
def test_run(target, inputs):
    assert_same(results(target, *inputs.split()), EXPECTED)


def test_numbers_and_byte_orders_as_inputs():
    np.save("big.npy", np.asfortranarray(X.astype(">f8")))
    assert_same(results("m.py:model", "big.npy", "w.npy", "-1.5")[0], np.tanh(X * W) * -1.5)


def test_results_are_printed_with_every_digit(capsys):
    assert main(["run", "m.py:model", "x.npy", "w.npy"]) == 0
    assert float(capsys.readouterr().out.split("output_1: float64[] = ")[1]) == pytest.approx(
        X.sum(), 1e-14
    )


def test_every_stage_runs():
    b = GraphBuilder()
    b.output(y := b.op("negative", b.input("x", "f8", X.shape)))
    b.next_stage()
    b.output(b.op("add", y, b.input("k", "f8")))
    jitinterp.save(b.build(), "stages.jit")
    assert_same(results("stages.jit", "k=1", "x.npy"), [-X, 1 - X])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\n\n" + text.replace("  ", "\t").replace("\n", "\n \n")).encode(),
    ],
)
def test_a_text_graph_as_editors_save_it(change):
    Path("edited.txt").write_bytes(change(Path("m.txt").read_text()))
    assert_same(results("edited.txt", "both.npz"), EXPECTED)


@pytest.mark.parametrize(
    ("form", "word"),
    [
        ("text", "stage("),
        ("bytecode", "fused"),
        ("kernels", "def kernel"),
        ("dot", "digraph"),
        ("svg", "<svg"),
    ],
)
@pytest.mark.parametrize("target", ["m.jit", "m.py:model both.npz"])
def test_show(form, word, target, capsys):
    assert main(["show", "--format", form, *target.split()]) == 0
    assert word in capsys.readouterr().out


def test_what_show_writes_can_be_run():
    assert main(["show", "m.py:model", "-o", "shown.txt", "both.npz", "--dynamic", "x:0=n"]) == 0
    np.save("row.npy", X[:1])
    assert_same(results("shown.txt", "row.npy", "w.npy")[0], EXPECTED[0][:1])
    assert main(["show", "shown.txt", "-o", "shown.svg"]) == 0
    assert ElementTree.parse("shown.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("target", ["m.jit", "m.py:model both.npz --dynamic x:0=batch"])
def test_export(target):
    assert main(["export", *target.split(), "-o", "m.onnx"]) == 0
    onnxruntime = pytest.importorskip("onnxruntime")
    found = onnxruntime.InferenceSession("m.onnx").run(None, {"x": X[:2], "w": W})
    assert_same(found[0], EXPECTED[0][:2])


def test_export_names_the_outputs(capsys):
    onnx = pytest.importorskip("onnx")
    names = [f"--output-name={name}" for name in "abcdef"[: len(EXPECTED)]]
    assert main(["export", "m.jit", "-o", "m.onnx", *names]) == 0
    assert [x.name for x in onnx.load("m.onnx").graph.output] == [name[-1] for name in names]
    assert main(["export", "m.jit", "-o", "m.onnx", *names, "--output-name=z"]) == 1
    assert "output names" in capsys.readouterr().err


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"{jitinterp.__version__}\n"
    assert jitinterp.__version__ == metadata.version("jitinterp")


def test_run_a_saved_plan():
    np.savez("start.npz", x=[128.0, 1.0], spare=3)
    assert main(["run", "plan.jit", "start.npz", "n=0", "-o", "out.npz"]) == 0
    with np.load("out.npz") as found:
        blobs = {name: found[name].tolist() for name in found}
    assert blobs == {"x": [1, 128], "spare": 3, "n": 7, "done": True, "total": 66}


@pytest.mark.parametrize(("name", "expected"), [("plan", 24), ("net", 6)])
def test_run_a_plan_or_a_net_in_a_python_file(name, expected, capsys):
    assert main(["run", f"m.py:{name}", "x=3"]) == 0
    assert capsys.readouterr().out == f"x: int64[] = {expected}\n"


def test_a_plan_goes_on_from_a_saved_workspace(capsys):
    assert main(["run", "m.py:plan", "x=1", "state.jit", "-o", "next.jit"]) == 0
    assert jitinterp.load("next.jit")["x"] == 8
    assert main(["run", "m.py:net", "next.jit"]) == 0
    printed = capsys.readouterr().out
    assert "x: int64[] = 16\n" in printed and "nested: dict = {'z': [(), [], {}]" in printed
    assert main(["run", "m.py:net", "x=next.jit", "-o", "x16.npy"]) == 0
    assert np.load("x16.npy") == 16


def test_progress_bars(capsys):
    pytest.importorskip("tqdm")
    assert main(["run", "m.py:plan", "--progress", "x=1"]) == 0
    assert "3/3" in capsys.readouterr().err


def test_show_a_plan(capsys):
    assert main(["show", "plan.jit"]) == 0
    assert capsys.readouterr().out == f"{sample_plan()!r}\n"
    assert main(["show", "m.py:net", "-f", "dot"]) == 0
    assert "digraph" in capsys.readouterr().out
    assert main(["show", "plan.jit", "-o", "plan.svg"]) == 0
    assert ElementTree.parse("plan.svg").getroot().tag.endswith("svg")


ERRORS = {
    "run plan.jit x.npy": "needs the name of its blob",
    "run m.py:plan y=1": "'x' is not in the workspace (in step 'loop', net 'double', op 'twice')",
    "run m.py:plan state.jit -o out.npz": "the blob 'arrays' is not an array",
    "run m.py:plan x=1 -o out.csv": "or a .jit file",
    "run m.py:plan m.jit": "not a Workspace",
    "run m.py:plan z=state.jit": "no blob 'z'",
    "run state.jit": "holds a workspace",
    "run m.jit both.npz --progress": "for plans",
    "show plan.jit -f kernels": "text, dot or svg",
    "show plan.jit -f bytecode": "text, dot or svg",
    "show plan.jit --dynamic x:0=n": "for functions",
    "export plan.jit -o plan.onnx": "no ONNX form",
    "run absent.jit": "absent.jit: No such file",
    "run absent.py:f": "absent.py: No such file",
    "run x.npy": "x.npy",
    "run empty": "empty",
    "run .": "Is a directory",
    "run m.py": "m.py:function",
    "run m.py:absent": "no function 'absent'",
    "run m.py:size": "not a function",
    "run m.py:model x.npy": "missing a required argument: 'w'",
    "run m.py:broken x.npy": "m.py:7: IndexError",
    "run m.jit x.npy": "'w' is missing",
    "run m.jit x.npy w.npy 3": "too many",
    "run m.jit w.npy x.npy": "input 'x' must be",
    "run m.jit both.npz z=1": "no input 'z'",
    "run m.jit both.npz x=x.npy": "twice",
    "run m.jit x.npy m.txt": "not a .npy",
    "run m.jit x.npy absent.npy": "neither a file nor a number",
    "run m.jit x.npy cut.npy": "cannot read cut.npy",
    "run m.jit x.npy objects.npy": "cannot read objects.npy",
    "run m.jit both.npz -o one.npy": "use .npz",
    "run m.jit both.npz -o out.csv": ".npy or a .npz",
    "run m.jit both.npz -o both.npz": "choose another output",
    "run m.jit both.npz -o absent/out.npz": "absent",
    "show wrong.txt": "wrong.txt: line 2, column 3",
    "show m.jit --dynamic x:0=n": "for functions",
    "show m.py:model both.npz --dynamic x": "INPUT:AXIS=NAME",
    "show m.py:model both.npz --dynamic x:0=a --dynamic x:0=b": "two names",
    "show m.jit -o m.png": "cannot write a .png",
    "show latin.txt": "nor text in UTF-8",
    "run m.jit x.npy {[]}": "neither a file nor a number",
    "run m.jit book.xlsx": "'x' is not a .npy file",
    "run m.jit damaged.npz": "cannot read damaged.npz: its array 'x'",
    "run script.py:f": "script.py:1: the target called exit(0) (on import",
    "export m.py:chatty x.npy -o m.onnx": "m.py:10",
}


@pytest.mark.parametrize("command", ERRORS)
def test_an_error_is_one_line_and_changes_no_file(command, capsys):
    Path("empty").touch()
    Path("cut.npy").write_bytes(Path("w.npy").read_bytes()[:-3])
    Path("wrong.txt").write_text("graph g {\n  stag() {} }")
    np.save("objects.npy", np.array([{}]))
    Path("latin.txt").write_text("# größe", "latin-1")
    Path("script.py").write_text("raise SystemExit(0)")
    with zipfile.ZipFile("book.xlsx", "w") as book:
        book.writestr("x", "<sheet/>")
    np.savez_compressed("damaged.npz", x=np.arange(3000))
    with open("damaged.npz", "r+b") as file:
        file.seek(100), file.write(bytes(20))
    before = {path: path.read_bytes() for path in Path().glob("*") if path.is_file()}
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert ERRORS[command] in line
    assert before == {path: path.read_bytes() for path in Path().glob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words", ["-o absent/out.npz", "-o absent/out.jit", "-o one.npy", "notes.jit -o out.npz"]
)
def test_a_plan_does_not_run_if_its_results_cannot_be_written(words, capsys):
    Path("m.py").write_text(MODEL + "net.add(print, ['x'], ['y'])")
    jitinterp.save(jitinterp.plan.Workspace({"notes": "text"}), "notes.jit")
    assert main(["run", "m.py:plan", "x=1", *words.split()]) == 1
    assert not capsys.readouterr().out


@pytest.mark.parametrize("word", ["-2", "-1e-3", "-.5", "-inf"])
def test_a_negative_number_is_not_an_option(word):
    found = results("m.py:model", "x.npy", "w.npy", word)[0]
    np.testing.assert_allclose(found, np.tanh(X * W) * float(word), rtol=1e-14)


@pytest.mark.parametrize("command", ["", "draw", "show", "show m.jit -f png", "export m.jit"])
def test_wrong_usage_is_one_line(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    "words",
    [
        "m.jit both.npz",
        "m.txt x.npy w.npy",
        "m.py:model both.npz scale=3",
        "m.py:net x=x.npy",
        "m.py:plan x=x.npy",
    ],
)
def test_profile(words, capsys):
    assert main(["profile", *words.split(), "--runs", "3", "--warmup", "0", "-f", "json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["total"]["count"] == 3 and json.loads(out)["ops"] and not err


@pytest.mark.parametrize(
    "options, start",
    [
        ("-o p.txt", "profile of"),
        ("-o p.JSON", '{"title"'),
        ("-o p.csv", "kind,"),
        ("-o p.trace.json", '{"traceevents"'),
        ("-o p.html", "<!doctype html"),
        ("-f csv -o p.json", "kind,"),
    ],
)
def test_a_profile_follows_the_suffix(options, start):
    assert main(["profile", "m.jit", "both.npz", "--runs=2", *options.split()]) == 0
    assert Path(options.split()[-1]).read_text("utf-8").lower().startswith(start)


def test_a_profile_as_a_message():
    assert main(["profile", "m.jit", "both.npz", "--runs=2", "-o", "p.pb"]) == 0
    assert Profile.FromString(Path("p.pb").read_bytes()).total.count == 2


def test_what_a_target_prints_stays_out_of_its_profile(capsys):
    assert main(["profile", "m.py:chatty", "x.npy", "--runs=2", "-f", "json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["total"]["count"] == 2 and "called" in err


@pytest.mark.parametrize("is_terminal, has_tqdm", list(itertools.product([False, True], repeat=2)))
def test_a_profile_has_a_bar_on_a_terminal(is_terminal, has_tqdm, monkeypatch):
    asked = []

    def profile(*args, progress, **options):
        asked.append(progress)
        return ProfileReport("empty", ())

    monkeypatch.setattr("jitinterp.cli.profiles.profile", profile)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    if not has_tqdm:
        monkeypatch.setitem(sys.modules, "tqdm", None)
    assert main(["profile", "m.jit", "both.npz"]) == 0
    assert asked == [is_terminal and has_tqdm]


@pytest.mark.parametrize(
    "words, message",
    [
        ("m.py:plan x.npy", "name of its blob"),
        ("m.jit x.npy", "is missing"),
        ("m.jit both.npz -o none/p.csv", "folder that exists"),
        ("m.jit both.npz -o m.jit", "also read"),
        ("m.jit both.npz -f proto", "binary"),
    ],
)
def test_a_profile_is_refused(words, message, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["profile", *words.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--runs=0", "--runs=many", "--warmup=-1", "--format=svg"])
def test_a_wrong_option_of_a_profile(option):
    with pytest.raises(SystemExit, match="2"):
        main(["profile", "m.jit", "both.npz", option])


def test_python_dash_m():
    command = [sys.executable, "-m", "jitinterp", "run", "m.py:chatty", "3"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "called\noutput_0: int64[] = 3\n"
    assert "jitinterp: warning: mind the gap\n" in done.stderr


def test_names_stay_text_in_a_picture():
    name = '<script>&"\x00]]>'
    b = GraphBuilder(name)
    b.output(b.op("negative", b.input(name, "f8", [2])))
    root = ElementTree.fromstring(b.build()._repr_svg_())
    assert {e.tag.split("}")[1] for e in root.iter()} == {
        "svg",
        "title",
        "rect",
        "path",
        "g",
        "text",
    }
    assert name.replace("\0", "\ufffd") in [e.text for e in root.iter()]


def test_no_two_boxes_of_a_picture_overlap():
    graph = trace(jitinterp.grad(lambda x, w: np.sum(np.tanh(x * w)[1:] * x[:-1])), X, W)
    boxes = [g[1].attrib for g in ElementTree.fromstring(graph.to_svg()).findall("{*}g")]
    assert len(boxes) == len([*graph.inputs, *graph.nodes, *graph.outputs])
    spans = sorted([int(box[key]) for key in ("y", "x", "width")] for box in boxes)
    for (y, x, width), (next_y, next_x, _) in itertools.pairwise(spans):
        assert x >= 0 and (y < next_y or x + width < next_x)
