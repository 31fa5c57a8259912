import json
import os
import re
import shutil
import subprocess

import pytest

# Loads the report in a frame of each width, drags its slider, and writes down what it sees.
PROBE = """<iframe width=360 src=report.html></iframe><iframe width=1400 src=report.html></iframe>
<script>onload = () => { document.body.textContent = JSON.stringify(Array.from(frames, frame => {
  const page = frame.document, slider = page.querySelector("input[type=range]");
  const shown = () => [...slider.closest("figure").querySelectorAll("img")]
    .filter(image => image.offsetWidth).map(image => image.alt);
  const before = shown();
  slider.value = 1;
  slider.dispatchEvent(new Event("input"));
  return {before, after: shown(), label: page.querySelector("output").textContent,
          overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
          broken: [...page.images].filter(image => !image.naturalWidth).length};
})) }</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the path")
def test_the_report_fits_any_window_and_its_slider_works(demo_run, tmp_path):
    shutil.copy(demo_run / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout
    seen = {"before": ["iteration 100"], "after": ["iteration 10"], "label": "iteration 10"}
    expected = seen | {"overflows": False, "broken": 0}
    assert json.loads(re.search(r"<body>(.*)</body>", page, re.DOTALL)[1]) == [expected] * 2
