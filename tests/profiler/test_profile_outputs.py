"""The outputs of a profile, on reports with known values."""

import csv
import io
import itertools
import json
import linecache
import re
from dataclasses import fields, replace

import pytest

from jitinterp.files.schema.profile_pb2 import Profile
from jitinterp.profiler import ProfileReport
from jitinterp.profiler.records import Event, OpInfo, OpProfile, Sample
from jitinterp.profiler.units import seconds, size
from jitinterp_ir import Location

HOSTILE = [
    *("=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a\n=1", 'a",=1', "a;=1", "\uff1d1"),
    *("\x1b[2J\x00\x9b", "\u202eabc", "\udc80", "<script>", "x" * 5000, "漢" * 200, ""),
]


def one_run(program, times, threads=("main",), title="model"):
    ends = list(itertools.accumulate(times))
    events = [
        Event(k, end - time, end, thread)
        for k, (time, end, thread) in enumerate(zip(times, ends, itertools.cycle(threads)))
    ]
    samples = {
        k: Sample(start, end, times[k], 2, 1500, 6_000_000, frozenset([thread]))
        for k, start, end, thread in events
    }
    return replace(ProfileReport.of_run(title, program, ends[-1], samples), timeline=tuple(events))


@pytest.fixture
def report(tmp_path):
    (file := tmp_path / "m.py").write_text("y = x + 1\n    z = y @ w\n")
    first, second = Location(str(file), 1), Location(str(file), 2)
    program = [
        OpInfo("add", "kernel", ((first, 1.0),)),
        OpInfo("product", "matmul", ((second, 1.0),), (0,)),
        OpInfo("skipped", "kernel", (), (0,)),
    ]
    both = one_run(program, [1e-3, 2e-3]) + one_run(program, [1e-3, 4e-3])
    return replace(both, peak_bytes=2_500_000, dropped=1, timer_cost=2e-8, notes=("it fell back",))


def load(text):
    return json.loads(text, parse_constant=pytest.fail)


def rows(report):
    return list(csv.DictReader(io.StringIO(report.to_csv())))


def test_units():
    times = [0, 8.5e-7, 9.996e-7, 1.25e-5, 9.999e-3, 4000]
    assert list(map(seconds, times)) == ["0 s", "850 ns", "1.00 µs", "12.5 µs", "10.0 ms", "4000 s"]
    assert list(map(size, [0, 999, 1500, 2e12])) == ["0 B", "999 B", "1.50 kB", "2.00 TB"]


def test_table(report):
    assert str(report) == repr(report)
    assert [" ".join(line.split()) for line in str(report).splitlines() if line] == [
        "Profile of model: 2 runs",
        "# op share mean ± std calls output GB/s lines",
        "1 product 75.0% 3.00 ms ± 1.00 ms 2 1.50 kB 2.00 m.py:2",
        "0 add 25.0% 1.00 ms ± 0 s 2 1.50 kB 6.00 m.py:1",
        "2 skipped 0.0% 0 s ± 0 s 0 0 B",
        "type share mean ± std ops",
        "matmul 75.0% 3.00 ms ± 1.00 ms 1",
        "kernel 25.0% 1.00 ms ± 0 s 2",
        "line share mean ± std output source",
        "m.py:2 75.0% 3.00 ms ± 1.00 ms 1.50 kB z = y @ w",
        "m.py:1 25.0% 1.00 ms ± 0 s 1.50 kB y = x + 1",
        "Whole run 4.00 ms ± 1.00 ms, from 3.00 ms to 5.00 ms",
        "Peak memory 2.50 MB",
        "Critical path 4.00 ms in 2 ops: 0 > 1",
        "Timer 20 ns, which is part of each call's time",
        "Dropped: 1 run that did not complete",
        "Note: it fell back",
    ]


def test_a_table_of_thousands_of_ops_is_short():
    program = [
        OpInfo(f"op{k}", f"type{k}", ((Location("f", k), 1.0),), (k - 1,) * (k > 0))
        for k in range(3000)
    ]
    text = str(one_run(program, [k * 1e-6 for k in range(3000)], ["left", "right"]))
    assert len(text.splitlines()) < 70 and max(map(len, text.splitlines())) <= 100
    assert re.search("op2999 .* right", text) and "2,975 more ops" in text


def test_only_python_files_are_quoted(tmp_path):
    (file := tmp_path / "private.txt").write_text("contents")
    program = [OpInfo("a", "b", ((Location(str(file), 1), 1.0),))]
    report = one_run(program, [1.0])
    assert linecache.getline(str(file), 1) == "contents\n"
    assert "contents" not in report.to_html() + str(report)


def test_json(report):
    found = load(report.to_json())
    assert set(found) == {f.name for f in fields(report)} | {"order", "edges", "critical_path"}
    assert found["ops"][1]["time"] == pytest.approx(
        {"count": 2, "mean": 3e-3, "std": 1e-3, "variance": 1e-6, "minimum": 2e-3, "maximum": 4e-3}
    )
    assert found["ops"][2]["start"]["minimum"] is None
    assert found["order"] == found["critical_path"] == [0, 1]
    assert found["edges"] == [{"source": 0, "target": 1}, {"source": 0, "target": 2}]


def test_the_message_has_the_fields_of_the_json(report):
    def check(message, value):
        if isinstance(value, dict):
            assert set(value) == {field.name for field in message.DESCRIPTOR.fields}
            for name, item in value.items():
                if item is None:
                    assert not message.HasField(name)
                else:
                    check(getattr(message, name), item)
        elif isinstance(value, list):
            for pair in zip(message, value, strict=True):
                check(*pair)
        else:
            assert message == value

    check(Profile.FromString(report.to_proto().SerializeToString()), load(report.to_json()))


def test_csv(report):
    found = rows(report)
    assert [row["kind"] for row in found] == ["run", *["op"] * 3, *["type"] * 2, *["line"] * 2]
    figures = [float(found[2][name]) for name in ("mean_s", "share", "gigabytes_per_second")]
    assert figures == pytest.approx([3e-3, 0.75, 2])
    assert (found[0]["peak_bytes"], found[3]["start_s"]) == ("2500000", "")


def test_events_that_overlap_get_tracks_of_their_own(report):
    spans = [(0, 0, 5, "a"), (1, 1, 6, "a"), (2, 5, 7, "a"), (0, 2, 3, "b")]
    timeline = tuple(Event(k, start / 1e6, end / 1e6, thread) for k, start, end, thread in spans)
    events = load(replace(report, timeline=timeline).to_chrome_trace())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert [(names[e["tid"]], e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"] == [
        ("a", "add", 0, 5),
        ("a", "skipped", 5, 2),
        ("a (2)", "product", 1, 5),
        ("b", "add", 2, 1),
    ]


@pytest.mark.parametrize("name", HOSTILE, ids=lambda name: ascii(name[:10]))
def test_names_stay_text(name):
    program = [OpInfo(name, name, ((Location(name, 1), 1.0),))] * 2
    report = replace(one_run(program, [1.0, 2.0], [name, "other"], name), notes=(name,))
    for line in str(report).split("\n"):
        assert line.isprintable() and len(line) + line.count("漢") <= 100
    for delimiter in ",;":
        for row in csv.reader(io.StringIO(report.to_csv()), delimiter=delimiter):
            assert not any(cell.strip().startswith(tuple("=+-@\uff1d")) for cell in row)
    kept = name.replace("\udc80", "\\udc80")
    assert load(report.to_json())["ops"][0]["name"] == report.to_proto().ops[0].name == kept
    assert load(report.to_chrome_trace())["traceEvents"][-1]["name"] == kept


@pytest.mark.parametrize("ops", [(), (OpProfile(OpInfo("a", "b")),)])
def test_no_complete_run(ops):
    report = ProfileReport("model", ops, dropped=3)
    assert "no complete run" in str(report) and "3 runs" in str(report)
    assert load(report.to_json())["total"]["maximum"] is None
    assert rows(report)[0]["mean_s"] == "" and report.to_proto().dropped == 3
    assert [e["ph"] for e in load(report.to_chrome_trace())["traceEvents"]] == ["M"]


def test_a_run_that_took_no_time():
    report = one_run([OpInfo("a", "b")], [0.0])
    assert "%" not in str(report) and rows(report)[1]["share"] == ""
