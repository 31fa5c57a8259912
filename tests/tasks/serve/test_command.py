import os
import re
import shutil
import signal
import socket
import sys

import pytest

import pplightning
from pplightning.tasks.serve import Serve
from tests import browser, commands

CORNER = "<i>corner</i>"
DROP = """{ const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File(["no picture"], "bad.png"));
  document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true})); }"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the path")
def test_an_empty_page_is_taught_two_shapes_on_a_phones_screen(tmp_path):
    server = commands.infer(tmp_path / "serve", "task=serve", "port=0")
    try:
        server.until(lambda: "Ctrl-C" in server.output)
        address = re.search(r"http://127\.0\.0\.1:\d+/", server.output)[0]
        with browser.tab(tmp_path / "profile") as tab:
            screen = {"width": 400, "height": 800, "deviceScaleFactor": 1, "mobile": False}
            tab.call("Emulation.setDeviceMetricsOverride", **screen)
            tab.call("Page.navigate", url=address)
            tab.shows("#label", "Teach it")
            for count, bend in ((1, 0), (2, 20)):
                corner = [(100, 180 + bend), (100 + bend, 400), (300, 400)]
                for name, points in ((CORNER, corner), ("slash", [(300, 180), (100 + bend, 400)])):
                    tab.drag(points)
                    tab.value("document.querySelector('#name').select()")
                    tab.call("Input.insertText", text=name)
                    tab.press("Enter")
                    tab.shows("#message", f"“{name}” now has {count} example")
            tab.value(DROP)
            tab.shows("#message", "bad.png cannot be used")

            tab.call("Page.navigate", url=f"{address}?again")
            tab.shows("#examples", "slash 2")
            tab.press("Tab", *["ArrowUp", "ArrowLeft"] * 5, " ")
            tab.press(*["ArrowDown"] * 11, *["ArrowRight"] * 10, " ")
            tab.shows("#classes b", CORNER)
            assert tab.value("document.documentElement.scrollWidth") <= 400
    finally:
        os.kill(server.process.pid, signal.SIGINT)
    assert "What was taught is kept" in server.succeeds()
    assert pplightning.load(tmp_path / "serve").classes.tolist() == [CORNER, "slash"]


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        task = Serve(port=taken.getsockname()[1])
        with pytest.raises(pplightning.InputError, match=r"in use.*port="):
            task.run_empty(tmp_path, {})


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(pplightning.InputError, match=r"pplightning\[serve\]"):
        Serve()


def test_other_tasks_still_need_a_model(tmp_path):
    commands.infer(tmp_path / "out", "model=null").fails("needs model=")
