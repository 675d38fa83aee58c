"""The profiler's page, read back with a parser."""

from dataclasses import replace
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest

import jitinterp
from jitinterp.profiler.html import MAX_BOXES, notebook, page
from jitinterp.profiler.records import Event, OpInfo, Sample
from jitinterp.profiler.summary import Summary
from jitinterp.profiler.units import seconds, size
from jitinterp_ir import Location


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree, self.open = TreeBuilder(), []

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        self.open.append(tag)
        if tag == "meta":
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)


def parse(markup):
    parser = Parser()
    parser.feed(markup)
    assert not parser.open
    return parser.tree.close()


def words(element):
    return "".join(element.itertext())


def rows(root, kind):
    return [[words(cell) for cell in row] for row in root.find(f".//table[@class='{kind}']")[1:]]


def summary_of(program, events, title="f"):
    samples = {
        op: Sample(start, end, end - start, 1, 4096, 8192, frozenset([thread]))
        for op, start, end, thread in events
    }
    summary = Summary.of_run(title, program, max(event.end for event in events), samples)
    return replace(summary, timeline=tuple(events))


def one_op(name="a", file=None, line=1):
    lines = ((Location(str(file), line), 1.0),) if file else ()
    return summary_of([OpInfo(name, name, lines)], [Event(0, 0, 1e-3, name)], name)


@pytest.fixture
def diamond(tmp_path):
    file = tmp_path / "model.py"
    file.write_text("".join(f"x = {k}\n" for k in range(1, 31)))
    program = [
        OpInfo(name, "kernel", ((Location(str(file), line), 1.0),), follows)
        for name, line, follows in [("a", 1, ()), ("b", 2, (0,)), ("c", 3, (0,)), ("d", 20, (1, 2))]
    ]
    spans = [(0, 1), (1, 3), (1, 7), (7, 8)]
    return summary_of(program, [Event(k, a, b, "main") for k, (a, b) in enumerate(spans)])


def test_lines_show_their_cost_among_their_neighbours(diamond):
    found = rows(parse(page(diamond)), "source")
    assert found[0] == ["model.py"]
    assert found[3] == [seconds(6), "60.0%", size(4096), "3", "x = 3"]
    assert [row[-2] for row in found[1:]] == [*"12345⋮", "18", "19", "20", "21", "22"]


def test_the_page_of_a_real_profile_shows_its_source():
    def f(x):
        y = x @ x
        return np.tanh(y) + 1

    root = parse(page(jitinterp.profile(jitinterp.jit(f), np.eye(64), runs=2)))
    costly = {words(row[-1]).strip() for row in root.findall(".//tr[@class='costly']")}
    assert costly == {"y = x @ x", "return np.tanh(y) + 1"}


def test_a_path_is_relative_to_the_current_folder(diamond, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    assert rows(parse(page(diamond)), "source")[0] == [f"{tmp_path.name}/model.py"]


def test_tables_are_sorted_by_cost(diamond):
    root = parse(page(diamond))
    assert [row[0] for row in rows(root, "ops")] == ["c", "b", "a", "d"]
    assert rows(root, "types") == [["kernel", "4", seconds(10), seconds(0), "100.0%"]]


def test_the_critical_path_is_bold(diamond):
    graph = parse(page(diamond)).find(".//div[@class='card graph']/svg")
    bold = [box.find("text").text for box in graph.findall("g") if box[1].get("stroke-width")]
    assert bold == ["a", "c", "d"]
    assert len(graph.findall("path[@stroke-width]")) == 2


def test_events_that_overlap_get_another_lane(diamond):
    bars = parse(page(diamond)).findall(".//svg[@class='timeline']/g")
    tops = {bar.find("text").text: bar.find("rect").get("y") for bar in bars}
    assert tops["a"] == tops["c"] == tops["d"] != tops["b"]


@pytest.mark.parametrize(
    "name", ["<script>f()</script>", '"><img src=x>', "' onclick='f()", "&lt;<!--", "\0\ud800é"]
)
def test_names_stay_text(name, tmp_path):
    def build(name):
        # From Python 3.14, linecache refuses a file with a null in its first two lines.
        source = "\n\n" + name.encode("ascii", "replace").decode()
        (file := tmp_path / f"{len(name)}.py").write_text(source)
        lines = ((Location(str(file), 3), 0.5), (Location(name, 1), 0.5))
        summary = summary_of([OpInfo(name, name, lines)], [Event(0, 0, 1, name)], name)
        markup = page(replace(summary, notes=(name,)))
        assert markup.isascii()
        return parse(markup)

    root, plain = build(name), build("a")
    assert [(e.tag, e.keys()) for e in root.iter()] == [(e.tag, e.keys()) for e in plain.iter()]
    if name.isprintable():
        assert rows(root, "ops")[0][0] == root.find(".//p[@class='note']").text == name
        assert rows(root, "source")[1][-1] == name


def test_the_page_loads_nothing(diamond):
    root = parse(page(diamond))
    assert not any(e.tag == "script" or {"src", "href"} & set(e.keys()) for e in root.iter())
    assert "url(" not in words(root) and "@import" not in words(root)


def test_a_notebook_gets_the_page_in_a_sandbox(diamond):
    frame = parse(notebook(diamond))
    assert (frame.tag, frame.get("sandbox"), frame.get("srcdoc")) == ("iframe", "", page(diamond))


@pytest.mark.parametrize(
    ("summary", "said"),
    [
        (Summary("f", (), dropped=3), "No run was complete"),
        (Summary.of_run("f", [], 1.0, {}), "No op ran"),
        (Summary.of_run("f", [OpInfo("a", "a")], 0.0, {}), "No events"),
        (summary_of([OpInfo("a", "a")], [Event(0, 0, 0, "")]), "0.0%"),
        (one_op(), "No source lines"),
        (one_op(file="missing.py"), "source is not available"),
        (one_op(file=__file__, line=10**6), "source is not available"),
    ],
)
def test_what_is_missing_is_said(summary, said):
    assert said in words(parse(page(summary)))


@pytest.mark.parametrize("threads", [1, 20, 5000])
@pytest.mark.parametrize("length", [1, 5000])
def test_a_large_profile_gives_a_bounded_page(threads, length):
    program = [
        OpInfo(f"op{k}", f"type{k}", ((Location("f.py", k), 1.0),), (k - 1,) * bool(k))
        for k in range(5000)
    ]
    events = [Event(k, k, k + length - k % 97 / 100, f"t{k % threads}") for k in range(5000)]
    markup = page(summary_of(program, events))
    assert len(markup) < 600_000
    graph = parse(markup).find(".//div[@class='card graph']/svg")
    assert (len(graph.findall("g")), len(graph.findall("path"))) == (MAX_BOXES, MAX_BOXES - 1)
    assert "4,800 cheaper ops" in markup
