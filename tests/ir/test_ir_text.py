"""The text form of a graph, and its drawing."""

import pickle
import re

import numpy as np
import pytest

from graph_helpers import graph_of, ops_of
from jitinterp import GraphBuilder, ParseError, parse
from jitinterp.kernels.expressions import fusable
from jitinterp.passes import optimise
from jitinterp_ir import Location
from jitinterp_ir.parser import _TOKEN
from jitinterp_ir.types import DTYPES

TEXT = """\
graph model {
  stage(%x: f32[n, 4]) {
    %0: f32[n, 1], %1: f32[n, 3] = split(%x, axis=1, sizes=(1, 3)) @ "model.py":7
    %2: f32[((n + 1) // 2), 1] = index(%1, key=((0, 2, ((n + 1) // 2)), 0, None))
    %3: f32[2] = constant(value=f32[2]{0.1, -inf})
    %4: f32[((n + 1) // 2), 2] = add(%2, %3)
    assume(dim=n - 1, reason="x is not \\"empty\\"")
    return(%4, %4)
  }
  stage(%"not plain": bool[]) {
    guard(%"not plain", expect=False)
    %5: f64[n] = sum(%0, axes=(1,), dtype=dtype(f64))
    return(%5)
  }
}"""

ODD_NAMES = ["0", "a b", 'q"uote', "back\\slash", "new\nline", "ñ€😀", "\ud800", "#", "return"]


def read_back(array):
    return next(parse(str(graph_of(lambda b: b.constant(array)))).nodes).attrs["value"]


def test_text_parses_and_prints_back():
    graph = parse(TEXT)
    assert str(graph) == TEXT
    assert ops_of(graph) == ["split", "index", "constant", "add", "assume", "guard", "sum"]
    assert next(graph.nodes).location == Location("model.py", 7)


def test_a_subgraph_parses_and_prints_back():
    text = str(optimise(parse(TEXT), fusable))
    assert "body=graph kernel" in text
    assert str(parse(text)) == text


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", " # a remark\r"),
        "\ufeff" + TEXT + "\n",
        TEXT.replace("\n", " "),
        TEXT.replace("%3", "%bias"),
    ],
    ids=["CRLF", "comments and CR", "BOM", "one line", "named result"],
)
def test_spelling_does_not_matter(text):
    assert str(parse(text)) == TEXT


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (20, 10)])
def test_constants_keep_every_bit(dtype, shape):
    raw = np.random.default_rng(0).integers(0, 256, (*shape, dtype.itemsize), np.uint8)
    array = (raw % 2 if dtype.kind == "b" else raw).view(dtype)[..., 0]
    found = read_back(array)
    assert (found.dtype, found.shape, found.tobytes()) == (dtype, shape, array.tobytes())


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_special_floats_keep_every_bit(dtype):
    limits = np.finfo(dtype)
    plain = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1 / 3]
    array = np.array([*plain, limits.max, limits.smallest_subnormal], dtype)
    bits = array.view(f"u{array.itemsize}")
    array = np.concatenate([bits, bits[2:6] | 5]).view(dtype)  # signalling and quiet payloads
    with np.printoptions(precision=2, threshold=3, legacy="1.13"):
        assert read_back(array).tobytes() == array.tobytes()


@pytest.mark.parametrize("name", ODD_NAMES, ids=ascii)
def test_odd_names_survive(name):
    b = GraphBuilder(name)
    b.location = Location(name, 1)
    x = b.input(name, "f8")
    b.output(b.op("exp", x), x)
    graph = parse(str(b.build()))
    assert (graph.name, graph.inputs[0].name, next(graph.nodes).location.file) == (name,) * 3
    assert graph.outputs[1] is graph.inputs[0]


@pytest.mark.parametrize("name", ["graph", "dtype", "f32", "inf"])
def test_a_symbol_may_be_named_like_a_keyword(name):
    b = GraphBuilder()
    b.output(b.op("reshape", b.input("x", "f8", [name]), shape=[name]), b.op("size", dim=name))
    assert str(parse(str(b.build()))) == str(b.build())


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize(
    ("old", "new", "line", "column", "complaint"),
    [
        ("graph model", "grape model", 1, 1, "expected 'graph', found 'grape'"),
        ("%x: f32", "%x: f33", 2, 13, "expected a dtype"),
        ("[n, 4]", "[n 4]", 2, 19, "expected ',' or ']'"),
        ("[n, 4]", "[n, -4]", 2, 13, "not a valid dimension"),
        ("[n, 4]", "[n // 0, 4]", 2, 19, "by zero"),
        ("axis=1,", "axis=1, axis=1,", 3, 54, "given twice"),
        ("0.1, -inf", "0.1", 5, 33, "needs 2 numbers, not 1"),
        ("0.1, -inf", "0.1, 1e99", 5, 45, "overflow"),
        ("%4: f32", "%3: f32", 6, 5, "%3 is defined twice"),
        ("%4: f32", "%4: f64", 6, 34, "but is declared as"),
        ("add(%2, %3)", "add(%2, %9)", 6, 42, "%9 is not defined"),
        ("add(%2, %3)", "plus(%2, %3)", 6, 34, "no op called 'plus'"),
        ("return(%5)", "$", 13, 5, "found '$'"),
        ("  }\n}", "  }\n} }", 15, 3, "expected the end"),
    ],
)
def test_a_mistake_is_reported_at_its_line_and_column(old, new, line, column, complaint, newline):
    with pytest.raises(ParseError, match=re.escape(complaint)) as caught:
        parse("\ufeff" + TEXT.replace(old, new).replace("\n", newline))
    assert (caught.value.line, caught.value.column) == (line, column)
    assert str(pickle.loads(pickle.dumps(caught.value))).startswith(f"line {line}, column {column}")


def test_every_truncation_is_a_parse_error():
    for length in range(len(TEXT)):
        with pytest.raises(ParseError):
            parse(TEXT[:length])


def test_a_damaged_text_is_a_graph_or_a_parse_error():
    rng, tokens, refused = np.random.default_rng(0), re.findall(r"\w+|\S", TEXT), 0
    spans = [match.span() for match in re.finditer(r"\w+|\S", TEXT)]
    for start, stop in spans * 3:
        try:
            printed = str(parse(TEXT[:start] + rng.choice(tokens) + TEXT[stop:]))
        except ParseError:
            refused += 1
        else:
            assert str(parse(printed)) == printed
    assert refused > len(spans)


def test_deep_brackets_are_a_parse_error():
    with pytest.raises(ParseError, match="nested"):
        parse(TEXT.replace("[n, 4]", "[" + "(" * 5000))


def test_parse_takes_text():
    with pytest.raises(TypeError, match="not a bytes"):
        parse(TEXT.encode())


def test_a_drawing_has_each_stage_and_each_use():
    graph = parse(TEXT)
    dot = graph.to_dot()
    assert dot.count("subgraph cluster_") == 2
    assert dot.count(" -> ") == sum(len(node.inputs) for node in graph.nodes) + len(graph.outputs)
    assert '[label="f32[n, 4]"]' in dot


@pytest.mark.parametrize(
    ("name", "quoted"),
    [
        ('a"]; b', r'"a\"]; b"'),
        ("ends\\", r'"ends\\"'),
        ("\\N", r'"\\N"'),
        ("a\nb", r'"a\nb"'),
        ("&lt;", '"&amp;lt;"'),
        ("\0\r\ud800", '"\ufffd\ufffd\ufffd"'),
    ],
    ids=ascii,
)
def test_a_drawing_escapes_names(name, quoted):
    b = GraphBuilder(name)
    b.output(b.input(name, "f8"))
    dot = b.build().to_dot()
    assert dot.startswith(f"digraph {quoted} {{\n")
    assert f"[label={quoted}, shape=ellipse]" in dot


@pytest.mark.parametrize("link", ["//2", "//2*n", "//2*(n + 1)"])
def test_a_long_chain_of_divisions_is_a_parse_error(link):
    with pytest.raises(ParseError, match="divisions"):
        parse(TEXT.replace("[n, 4]", f"[n{link * (12 if '+' in link else 1000)}, 4]"))


def constant_text(kind, element):
    return (
        f"graph g {{ stage() {{ %0: {kind}[] = constant(value={kind}[]{{{element}}}) return() }} }}"
    )


@pytest.mark.parametrize("element", [".5", "+0.5", "5E-1", "+.05e+1"])
def test_numbers_as_people_type_them(element):
    (node,) = parse(constant_text("f32", element)).nodes
    assert node.attrs["value"] == 0.5


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (constant_text("f64", "1e999"), "1e999 would overflow float64"),
        (constant_text("f16", "-70000."), "would overflow float16"),
        (constant_text("u8", "300"), "300 would overflow uint8"),
        (constant_text("i8", "1.5"), "expected an integer, found '1.5'"),
        (constant_text("bool", "true"), "expected True or False, found 'true'"),
        ("graph größe {", "needs double quotes"),
        (r'graph "C:\models" {', "column 10: .* for a backslash"),
    ],
)
def test_a_mistyped_value_is_explained(text, complaint):
    with pytest.raises(ParseError, match=complaint):
        parse(text)


def test_an_unclosed_string_is_read_once():
    """Trying each of its escaped quotes as the start of a string would take quadratic time."""
    text = 'graph "' + '\\"' * 200_000
    assert len(list(_TOKEN.finditer(text[:2007]))) == 3
    with pytest.raises(ParseError, match=r"column 7: .* closing quote"):
        parse(text)


@pytest.mark.parametrize(
    ("dim", "complaint"),
    [
        ("n" + "*n" * 50_000, "factors"),
        ("9" + "*99999999999999999999" * 50_000, "factors|digits"),
        ("*".join(["(" + "+".join(f"n{k}" for k in range(5000)) + ")"] * 2), "terms"),
        ("n" * 100_000 + "*" + "m" * 100_000, "characters"),
    ],
    ids=["symbols", "numbers", "sums", "names"],
)
def test_a_huge_product_is_a_parse_error(dim, complaint):
    with pytest.raises(ParseError, match=complaint):
        parse(TEXT.replace("[n, 4]", f"[{dim}, 4]"))
