import base64
import io
import zipfile

import numpy as np
import pytest
import yaml
from PIL import Image
from starlette.websockets import WebSocketDisconnect

import pplightning
from pplightning.tasks.serve.pictures import png
from tests import signals
from tests.commands import ROOT

FORMAT_1 = ROOT / "tests/fixtures/format_1"
STREAM = "ws://localhost:8000/api/stream"


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))) / 255


def refused(response, cause, status=400):
    assert (response.status_code, cause in response.json()["error"]) == (status, True), (
        response.text
    )


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.ckpt")), ids=lambda path: path.stem)
def test_every_kind_of_model_answers_as_it_does_in_python(serve, path):
    x, client = np.load(path.with_suffix(".npz"))["x"][:1], serve(path)
    model = pplightning.load(path)
    classified = client.post("/api/classify", json={"x": x.tolist()}).json()
    explained = client.post("/api/explain", json={"x": x.tolist()}).json()
    assert classified["classes"] == client.get("/api/model").json()["classes"] == [*model.classes]
    expected = model.predict_proba(x)[0]
    for answer in (classified["answers"][0], explained):
        assert answer["label"] == model.classes[expected.argmax()]
        assert answer["probabilities"] == pytest.approx(expected, abs=1e-4)
    assert explained["unknown"] == classified["answers"][0]["unknown"]
    assert explained["iterations"][-1]["classes"][0]["label"] == explained["label"]


def test_an_explanation_shows_the_first_pass_and_the_second_look(serve, demo_run, digits):
    robust = yaml.safe_load((ROOT / "conf/inference/robust.yaml").read_text())
    robust["start"]["codes"], x = 48, digits[0][:1]
    client, model = serve(demo_run, robust), pplightning.load(demo_run)
    answer = client.post("/api/explain", json={"x": [png(x[0])], "second_look": True}).json()
    belief, first = model.using(robust).explain(x), model.using(steps=0).predict_proba(x)
    assert answer["first_pass"]["confidence"] == pytest.approx(first.max(), abs=1e-4)
    assert answer["confidence"] == pytest.approx(belief.probabilities.max().item(), abs=1e-4)
    assert [frame["iteration"] for frame in answer["iterations"]] == [*range(0, 21, 2)]
    last = answer["iterations"][-1]
    expected = belief.best(belief.prediction)[0, 0].clamp(0, 1)
    np.testing.assert_allclose(pixels(last["prediction"]), expected, atol=0.003)
    sketches = {one["label"]: pixels(one["sketch"]) for one in last["classes"] if "sketch" in one}
    own = model.predict_proba([*sketches.values()])[range(len(sketches)), [*sketches]]
    rivals = np.array([*sketches]) != answer["label"]
    assert rivals.sum() > 5 and (own > model.predict_proba(x)[0, [*sketches]])[rivals].all()


def test_a_files_samples_come_back_with_their_labels_and_answers(serve, experts_run):
    x, labels = signals.gestures(1, seed=5)
    found = (
        serve(experts_run).post("/api/file?format=CSV", content=signals.long_csv(x, labels)).json()
    )
    assert [(one["truth"], one["label"]) for one in found["samples"]] == [(y, y) for y in labels]
    np.testing.assert_allclose(found["samples"][2]["x"], x[2], atol=1e-4)
    assert "recording" not in found


def test_a_stroke_is_read_wherever_and_however_large_it_is_drawn(serve, experts_run):
    x, labels = signals.gestures(1, seed=5)
    strokes = [{"stroke": (300 + one.T * [40, -40]).tolist()} for one in x]
    answers = serve(experts_run).post("/api/classify", json={"x": strokes}).json()["answers"]
    assert [answer["label"] for answer in answers] == [*labels]


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ("/etc/hosts", "A sample is an array"),
        ("data:image/png;base64,AAAA", "takes recordings"),
        ([[1, 2], [3]], "rows of one length"),
        ([["1", "2"]], "only numbers"),
        ([[1, 2, 3]], "2 channels"),
        ({"stroke": [[0, 0], [0, 0]]}, "no length"),
        ({"stroke": [[0, None], [1, 1]]}, "list of points"),
    ],
)
def test_a_bad_sample_is_refused_with_its_cause(serve, experts_run, x, cause):
    refused(serve(experts_run).post("/api/explain", json={"x": [x]}), cause)


def test_a_data_url_is_read_as_its_file_would_be(serve, supervised_run, digits):
    def asked(*frames, kind="png"):
        first, *others = map(Image.fromarray, frames)
        first.save(file := io.BytesIO(), kind, save_all=True, append_images=others)
        url = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
        return client.post("/api/classify", json={"x": [url]})

    client, (x, other) = serve(supervised_run), digits[0][:2]
    expected = pplightning.load(supervised_run).predict_proba(x[None])[0]
    for image in x, x * np.uint16(257):
        (answer,) = asked(image).json()["answers"]
        assert answer["probabilities"] == pytest.approx(expected, abs=1e-5)
    refused(asked(x, other, kind="gif"), "limit of 1")
    broken = client.post("/api/classify", json={"x": ["data:image/png;base64,AAAA"]})
    refused(broken, "Cannot read the image in the data URL")


def test_a_bad_file_is_refused_with_its_cause(serve, tmp_path):
    def upload(suffix, content):
        return serve().post("/api/file", params={"format": suffix}, content=content)

    refused(upload("../../run.png", b"x"), "That is no image")
    refused(upload("png", b"no picture"), "Cannot read the image upload.png")
    np.savez(content := io.BytesIO(), x=np.zeros((1001, 8, 8), np.uint8))
    refused(upload("npz", content.getvalue()), "limit of 1,000")
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", b"")
        archive.getinfo("x.npy").file_size = 2**30
    refused(upload("npz", content.getvalue()), "over 256 MB")
    refused(serve().post("/api/classify", json={"x": [[1, 2]]}), "no model yet")
    refused(serve().post("/api/classify", json={"path": "x"}), "body.x: Field required")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:8000"},
        {"Host": "localhost.other.example", "Origin": "http://localhost.other.example"},
        {"Host": "192.0.2.1:8000"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:9000"},
        {"Origin": "null"},
    ],
)
def test_other_sites_are_refused(serve, headers):
    client = serve()
    for response in (client.get("/", headers=headers), client.post("/api/save", headers=headers)):
        assert response.status_code == 403
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(STREAM, headers=headers):
        pass


def test_the_servers_own_names_are_let_in(serve):
    def status(host, **guard):
        headers = {"Host": host, "Origin": f"http://{host}"}
        return serve(**guard).get("/", headers=headers).status_code

    assert status("127.0.0.1:9000") == status("[::1]:8000") == status("LAB", names=["lab"]) == 200
    assert (status("192.0.2.1", public=True), status("other.example", public=True)) == (200, 403)
    assert "default-src 'self'" in serve().get("/").headers["Content-Security-Policy"]


def test_a_requests_size_is_limited(serve):
    refused(serve().post("/api/file?format=csv", content=bytes(2**25 + 1)), "32 MB", 413)
    refused(serve().post("/api/file?format=csv", content=iter([b"1"])), "Content-Length", 411)


def running(names):
    """The gestures, with rest around each."""
    random, parts = np.random.default_rng(0), []
    for gesture in signals.gestures(1, seed=7, names=names)[0]:
        parts += [random.normal(0, 0.02, (2, 150)), gesture]
    return np.concatenate([*parts, random.normal(0, 0.02, (2, 150))], 1).round(4)


def test_a_long_recording_gives_its_events_in_a_file_and_in_a_stream(serve, experts_run):
    x, client = running(("eight", "zigzag", "circle")), serve(experts_run)
    events = [event._asdict() for event in pplightning.load(experts_run).spot(x)]
    assert [event["label"] for event in events] == ["eight", "zigzag", "circle"]

    found = client.post("/api/file?format=csv", content=signals.long_csv([x])).json()
    assert found["recording"]["steps"] == x.shape[1]
    for sample, event in zip(found["samples"], events, strict=True):
        assert {key: sample[key] for key in event} == pytest.approx(event, abs=1e-4)

    streamed = []
    with client.websocket_connect(STREAM, headers={"Origin": "http://localhost:8000"}) as stream:
        for steps in np.array_split(x, 7, axis=1):
            stream.send_json({"steps": steps.tolist()})
            streamed += stream.receive_json()["events"]
            for bad in ("{", '{"steps": [[1], [2], [3]]}'):
                stream.send_text(bad)
                assert "error" in stream.receive_json()
        stream.send_json({"close": True})
        assert streamed + stream.receive_json()["events"] == events
