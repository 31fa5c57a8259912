"""Driving headless Chromium with real input events, through its DevTools protocol."""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from itertools import count

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
FLAGS += ["--disable-background-networking", "--disable-component-update"]
FLAGS += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)


def eventually(find):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextmanager
def tab(profile):
    from websockets.sync.client import connect

    command = ["chromium", *FLAGS, "--remote-debugging-port=0", f"--user-data-dir={profile}"]
    with subprocess.Popen([*command, "about:blank"], stderr=subprocess.DEVNULL) as process:
        try:
            note = profile / "DevToolsActivePort"
            port, path = eventually(lambda: note.exists() and note.read_text().split())
            with connect(f"ws://127.0.0.1:{port}{path}", proxy=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()


class Tab:
    def __init__(self, socket):
        self.socket, self.numbers, self.session = socket, count(), {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)

    def call(self, method, **params):
        number = next(self.numbers)
        self.socket.send(
            json.dumps({"id": number, "method": method, "params": params} | self.session)
        )
        while (reply := json.loads(self.socket.recv(60))).get("id") != number:
            pass
        return reply["result"]

    def value(self, script):
        found = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return found["result"].get("value")

    def shows(self, selector, text):
        script = f"document.querySelector({selector!r}).textContent"
        eventually(lambda: text in (self.value(script) or ""))

    def press(self, *keys):
        for key in keys:
            text = {"Enter": "\r", " ": " "}.get(key, "")
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def drag(self, points):
        kinds = ["mousePressed", *["mouseMoved"] * (len(points) - 1), "mouseReleased"]
        for kind, (x, y) in zip(kinds, [*points, points[-1]], strict=True):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
