import base64
from xml.etree import ElementTree

import numpy as np
import pytest

from pplightning.report import charts
from pplightning.report.content import Findings, Picture
from pplightning.report.page import write_report
from pplightning.report.samples import Cell, grid


@pytest.mark.parametrize("suffix", ["pdf", "svg"])
def test_figures_are_vector_files_and_the_page_keeps_its_images(tmp_path, suffix):
    chart = charts.confusion(np.eye(2, dtype=int), ["$x$", "<b>"])
    frames = [grid("series", [[Cell(np.arange(5.0)[None] ** power)]]) for power in (1, 2)]
    shown = {"chart": [chart], "moving": frames, "bitmap": [bytes(chart)]}
    findings = Findings(pictures=[Picture(name, name, "", f) for name, f in shown.items()])
    write_report(tmp_path, "", findings, {}, "", {}, suffix)

    files = {path.name: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    assert set(files) == {f"chart.{suffix}", f"moving.{suffix}", "moving.gif", "bitmap.png"}
    if suffix == "pdf":
        assert files["chart.pdf"].startswith(b"%PDF") and b"/Type3" not in files["chart.pdf"]
        assert b"/Subtype /Image" not in files["moving.pdf"]
    else:
        tags = {part.tag.split("}")[1] for part in ElementTree.XML(files["moving.svg"]).iter()}
        assert "path" in tags and "image" not in tags
    assert base64.b64encode(chart).decode() in (tmp_path / "report.html").read_text()
