"""The docs' commands and code that are marked `<!-- tested -->` run as written."""

import re
import runpy
import shlex

import pytest

from tests.commands import ROOT, Command, rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED = re.compile(r"<!-- tested -->\n```(\w+)\n(.*?)```", re.DOTALL)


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
        for _, script, *arguments in map(shlex.split, code.splitlines()):
            if script in ("train.py", "infer.py"):
                Command(script.removesuffix(".py"), *arguments, cwd=place).succeeds()
            else:
                runpy.run_path(script)
    if page.stem == "your-data":
        (predictions,) = place.glob("outputs/classify_*/predictions.csv")
        assert [row["label"] for row in rows(predictions)[:2]] == ["eight", "circle"]
        assert rows(predictions)[2]["unknown"] == "1"


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
