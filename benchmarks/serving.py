"""How long a stroke waits for its explained answer: python benchmarks/serving.py [RUN ...]

Each run, and then an empty page that is taught ten shapes four times each, gets a server of its own
on loopback. The time is that of the page's request, from sending it to having parsed the reply.
"""

import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import inputs
import numpy as np
from cases import Case
from measuring import ROOT, brief, medians, publish
from PIL import Image, ImageDraw

from pplightning.tasks.serve.pictures import png

STROKES, MOST_SAMPLES = 100, 1000  # the second is the server's limit for a request
random = np.random.default_rng(0)


@contextmanager
def server(*settings: str) -> Iterator[tuple[HTTPConnection, int]]:
    """A connection to a new server, and the id of its process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, ROOT / "infer.py", "task=serve", "port=0", *settings]
        command.append(f"hydra.run.dir={folder}/run")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                port = int(re.search(r":(\d+)/", process.stdout.readline())[1])
                with closing(HTTPConnection("127.0.0.1", port)) as connection:
                    yield connection, process.pid
            finally:
                process.send_signal(signal.SIGTERM)
                process.communicate()


def call(connection: HTTPConnection, path: str, body: dict | str | None = None) -> dict:
    method = "GET" if body is None else "POST"
    content = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method, f"/api/{path}", content, {"Content-Type": "application/json"})
    if "error" in (reply := json.load(connection.getresponse())):
        raise RuntimeError(reply["error"])
    return reply


def batches(folder: Path, run: Path, case: Case, sizes: tuple[int, ...]) -> list[float]:
    """For speed.py: seconds to classify each number of inputs, then the server's peak gigabytes."""
    x = inputs.samples(folder, case.inputs, max(sizes))[0]
    x = [png(one) if one.dtype == np.uint8 else one.astype(float).round(4).tolist() for one in x]
    requests = [
        [
            json.dumps({"x": x[:n][first : first + MOST_SAMPLES]})
            for first in range(0, n, MOST_SAMPLES)
        ]
        for n in sizes
    ]
    with server(f"model={run}") as (connection, process):

        def send(bodies: list[str]) -> None:
            for body in bodies:
                call(connection, "classify", body)

        turns = zip(requests, (5, 1, 1), strict=True)
        times = [medians(partial(send, bodies), repeats=repeats)[0] for bodies, repeats in turns]
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return [*times, int(peak[1]) * 1024 / 1e9]


def drawing(shape: int, as_image: bool) -> str | dict:
    """A zigzag through the shape's five corners, a little off each time, as the page sends it."""
    points = np.random.default_rng(shape).uniform(25, 135, (5, 2)) + random.normal(0, 4, (5, 2))
    if not as_image:
        return {"stroke": points.tolist()}
    image = Image.new("RGB", (160, 160))
    ImageDraw.Draw(image).line(points.ravel().tolist(), "white", 10, "curve")
    return png(np.asarray(image))


def rows(connection: HTTPConnection, name: str) -> Iterator[list[str]]:
    model = call(connection, "model")
    for second_look in (False, True)[: 1 + model["second_look"]]:
        times = []
        for number in range(STROKES):
            x = [drawing(number % 10, model["style"] == "image")]
            began = time.perf_counter()
            call(connection, "explain", {"x": x, "second_look": second_look})
            times.append(time.perf_counter() - began)
        yield [
            name + ", the second look" * second_look,
            *map(brief, np.quantile(times, [0.5, 0.95])),
        ]


def table() -> Iterator[list[str]]:
    for run in sys.argv[1:]:
        with server(f"model={Path(run).absolute()}") as (connection, _):
            yield from rows(connection, f"`{call(connection, 'model')['name']}`")
    for as_image, name in ((True, "pictures"), (False, "pen strokes")):
        with server() as (connection, _):
            shapes = [*range(10)] * 4
            x = [drawing(shape, as_image) for shape in shapes]
            call(connection, "examples", {"x": x, "y": shapes})
            yield from rows(connection, f"Taught 40 {name}")


if __name__ == "__main__":
    publish("serving", ["Model", "Median", "95th percentile"], table())
