"""The examples and the docs' code blocks run."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from jitinterp import parse

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXPECTED = {"shards": r"converged after \d+ passes", "deploy": "matches NumPy in onnxruntime"}


def blocks(language):
    for page in PAGES:
        found = re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        yield from (pytest.param(text, id=f"{page.name}-{n}") for n, text in enumerate(found))


def skip_without_onnxruntime(source):
    if "import onnxruntime" in source:
        pytest.importorskip("onnxruntime")


@pytest.mark.parametrize("source", list(blocks("python")))
def test_code_block_runs(source):
    skip_without_onnxruntime(source)
    exec(compile(source, "<docs>", "exec"), {"__name__": "docs"})


@pytest.mark.parametrize("text", list(blocks("text")))
def test_graph_text_is_as_printed(text):
    assert str(parse(text)) == text.strip()


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs(path, tmp_path):
    skip_without_onnxruntime(path.read_text("utf-8"))
    printed = subprocess.check_output([sys.executable, path], cwd=tmp_path, text=True)
    assert re.search(EXPECTED.get(path.stem, r"speed-up \d+\.\dx"), printed)


@pytest.mark.parametrize("module", ["jitinterp", "jitinterp.plan", "jitinterp.testing"])
def test_the_api_page_has_every_public_name(module):
    section = (ROOT / "docs/api.md").read_text("utf-8").split(f"## `{module}`")[1].split("##")[0]
    listed = {
        name
        for row in section.split("\n| ")[2:]
        for name in re.findall(r"`(\w+)", row.split("|")[0])
    }
    assert listed == set(import_module(module).__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w/.]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
