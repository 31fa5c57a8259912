from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pplightning
from pplightning.models import storage
from pplightning.tasks.serve.pictures import png
from tests import commands, signals


def plain(x):
    return [one.tolist() if isinstance(one, np.ndarray) else one for one in x]


def teach(client, x, y, **more):
    return client.post("/api/examples", json={"x": plain(x), "y": [*map(str, y)], **more})


def labels(client, x):
    return [
        one["label"] for one in client.post("/api/classify", json={"x": plain(x)}).json()["answers"]
    ]


def counts(client):
    model = client.get("/api/model").json()
    return dict(zip(model["classes"], model["counts"], strict=True))


@pytest.mark.parametrize("kind", ["pictures", "strokes", "recordings"])
def test_two_examples_of_two_classes_make_a_classifier(serve, digits, kind):
    x, y = signals.gestures(3, names=("circle", "zigzag"))
    if kind == "strokes":
        x = [{"stroke": one.T.tolist()} for one in x]
    elif kind == "pictures":
        x = [png(image) for digit in (0, 1) for image in digits[0][digits[1] == digit][:3]]
    client = serve()
    for number in (0, 3, 1, 4):
        assert teach(client, [x[number]], [y[number]]).status_code == 200
        assert client.post("/api/explain", json={"x": plain(x[2:3])}).status_code == 200
    assert labels(client, [x[2], x[5]]) == ["circle", "zigzag"]
    for example in client.get("/api/model").json()["examples"]:
        client.delete("/api/examples", params={"name": example["name"]})
    assert client.get("/api/model").json()["style"] is None


def test_a_run_is_taught_corrected_and_saved_as_a_new_one(serve, experts_run, tmp_path):
    original = storage.locate(experts_run).read_bytes()
    client, (x, _) = serve(experts_run), signals.gestures(3, seed=9, names=["eight"])
    x, new = [one[::-1] for one in x], '<b>../"new"</b>'
    teach(client, x[:2], ["swipe", new])
    teach(client, x[:1], [new])  # corrects the first
    for example in client.get("/api/model").json()["examples"]:
        if example["label"] == "circle":
            client.delete("/api/examples", params={"name": example["name"]})
    assert counts(client) == {new: 2, "eight": 4, "swipe": 4, "zigzag": 4}

    run = Path(client.post("/api/save").json()["run"])
    teach(client, x[2:], ["later"])
    assert client.post("/api/save").json()["run"] != str(run)
    assert pplightning.load(run).predict(x[2:]).tolist() == [new]
    assert "later" in pplightning.load(tmp_path / "serve").classes
    assert storage.locate(experts_run).read_bytes() == original

    (more := tmp_path / "more.csv").write_text(
        signals.long_csv(*signals.gestures(2, 3, ["circle"]))
    )
    extended = tmp_path / "extended"
    commands.train(extended, f"extend={run}", f"data.train={more}", "report=false").succeeds()
    assert pplightning.load(extended).classes.tolist() == [
        new,
        "circle",
        "eight",
        "swipe",
        "zigzag",
    ]


def test_a_lesson_that_fails_loses_nothing(serve, digits, monkeypatch):
    client, (x, y) = serve(), signals.gestures(1)
    before = teach(client, x[:2], y[:2]).json()
    failures = [
        teach(client, [x[2], x[3][:1]], y[2:]),
        teach(client, [png(digits[0][0])], ["7"]),
        teach(client, x[2:], y[:1]),
        *(teach(client, x[2:3], [label]) for label in (" ", "a\nb", "a" * 201)),
        client.delete("/api/examples", params={"name": "another"}),
    ]
    assert [failure.status_code for failure in failures] == [400] * 7

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(storage, "write", full)
    assert teach(client, x[2:], y[2:]).json() == {"error": "No space left on device"}
    assert client.get("/api/model").json() == before


def test_several_clients_teach_and_ask_at_once(serve):
    client, (x, y) = serve(), signals.gestures(2)
    teach(client, x[::2], y[::2])

    def visit(number):
        teach(client, [x[number]], [y[number]])
        return labels(client, [x[number - 1]])[0]

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(visit, range(1, 8, 2))] == [*signals.SHAPES]
    assert counts(client) == dict.fromkeys(signals.SHAPES, 2)


def test_other_models_cannot_be_taught(serve, digits):
    client = serve(commands.ROOT / "tests/fixtures/format_1/latent.ckpt")
    assert client.get("/api/model").json()["examples"] is None
    assert "few-shot" in teach(client, digits[0][:1], [7]).json()["error"]
