"""The docs are true: blocks marked `<!-- tested -->` run as written, and copies are up to date."""

import dataclasses
import importlib
import inspect
import re
import runpy
import shlex

import pytest

import pplightning as pp
from tests.commands import ROOT, Command, rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED = re.compile(r"<!-- tested -->\n```(\w+)\n(.*?)```", re.DOTALL)
STALE = "Run python benchmarks/refresh_docs.py"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if TESTED.search(page.read_text("utf-8"))], ids=lambda p: p.stem
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, demo_run):
    (place := tmp_path / "clone").mkdir()
    (place / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(place)
    session = {"RUN": demo_run}
    for language, code in TESTED.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, session)
            continue
        for line in code.splitlines():
            _, script, *arguments = shlex.split(line, comments=True)
            if script in ("train.py", "infer.py"):
                Command(script.removesuffix(".py"), *arguments, cwd=place).succeeds()
            else:
                runpy.run_path(script)
    if page.stem == "your-data":
        (predictions,) = place.glob("outputs/classify_*/predictions.csv")
        assert [row["label"] for row in rows(predictions)[:2]] == ["eight", "circle"]
        assert rows(predictions)[2]["unknown"] == "1"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        assert not anchor or anchor in anchors(linked), f"{file}#{anchor}"


def test_the_readme_links_to_every_page():
    for page in PAGES[1:]:
        assert f"(docs/{page.name})" in PAGES[0].read_text("utf-8")


def test_the_reference_names_all_that_is_public():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    assert sorted(re.findall(r"^### `pp\.(\w+)`", text, re.MULTILINE)) == sorted(pp.__all__)
    for name, member in vars(pp.ExpertClassifier).items():
        if inspect.isfunction(member) and not name.startswith(("_", "set_")):
            assert f"| `{name}(" in text
    for field in dataclasses.fields(pp.Belief):
        assert f"`{field.name}`" in text


@pytest.fixture
def refresh(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("refresh_docs")


def test_the_reference_has_the_true_signatures(refresh):
    text = refresh.API.read_text("utf-8")
    assert refresh.with_true_signatures(text) == text, STALE
    for right, wrong in ("pp.register(name)", "pp.register(key)"), ("`save(path)`", "`save()`"):
        assert right in text
        assert refresh.with_true_signatures(text.replace(right, wrong)) == text


def test_the_readmes_results_are_those_of_the_docs(refresh):
    for cells in refresh.headline():
        assert f"| {' | '.join(cells)} |" in PAGES[0].read_text("utf-8"), STALE
    lost = refresh.contest("Task", "9.5 ± 0.1", {"a": "9.9", "b": "10.2 ± 3.0", "c": ""})
    assert lost == ["Task", "9.5", "**10.2**, b"]
