import io
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import pplightning
from pplightning import InputError
from pplightning.tasks.base import Context
from pplightning.tasks.spot import Spot
from tests.commands import ROOT, infer, metrics, rows, train
from tests.recordings import recording
from tests.signals import gestures


def table(x, truth):
    labels = np.full(x.shape[1], "", object)
    for label, start, end in truth:
        labels[start:end] = label
    steps = enumerate(zip(*x.round(4), labels, strict=True))
    return "millis,x,y,label\n" + "".join(
        f"{5000 + 20 * t},{a},{b},{y}\n" for t, (a, b, y) in steps
    )


@pytest.fixture(scope="module")
def long():
    return recording(*gestures(1, seed=1))


@pytest.fixture
def listen(experts_run, tmp_path, monkeypatch):
    model = pplightning.load(experts_run)

    def run(lines, **reading):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=lines))
        findings = Spot().run(Context(model, tmp_path, None, "-", figures=False, reading=reading))
        return findings, rows(tmp_path / "events.csv")

    return run


def test_a_labelled_recording_trains_with_its_background_and_is_scored(tmp_path, long):
    x, truth = recording(*gestures(3))
    (tmp_path / "train.csv").write_text(table(x, truth))
    train(
        run := tmp_path / "run", "experiment=experts", "data.train=train.csv", "report=false"
    ).succeeds()
    assert pplightning.load(run).background.lengths.tolist() == [60] * len(truth)

    x, truth = long
    (tmp_path / "long.csv").write_text(table(x, [("swipe", *truth[0][1:]), *truth[1:3]]))
    infer(out := tmp_path / "out", f"model={run}", "task=spot", "input=long.csv").succeeds()
    found = rows(out / "events.csv")
    assert [(row["label"], row["right"]) for row in found] == [
        (label, right) for (label, *_), right in zip(truth, "0110", strict=True)
    ]
    for row, event in zip(found, pplightning.load(run).spot(x.round(4)), strict=True):
        assert (int(row["start"]), int(row["end"])) == (
            5000 + 20 * event.start,
            5000 + 20 * event.end,
        )
    scores = metrics(out)
    assert (scores["spot/misses"], scores["spot/false_alarms"]) == (1, 2)
    assert scores["spot/f1"] == pytest.approx(4 / 7)
    assert {path.stem for path in (out / "figures").iterdir()} == {"events", "mistakes"}


def test_a_pipe_gets_its_first_event_while_it_is_still_open(experts_run, tmp_path, long):
    command = [sys.executable, ROOT / "infer.py", f"model={experts_run}", "task=spot", "input=-"]
    command += ["report=false", f"hydra.run.dir={tmp_path / 'out'}"]
    lines = table(*long).splitlines(keepends=True)
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, cwd=tmp_path, **pipes) as process:
        process.stdin.writelines(lines[:150])
        process.stdin.flush()
        assert process.stdout.readline().split("\t")[0] == "circle"
        process.communicate("".join(lines[150:]), timeout=60)
    assert process.returncode == 0 and metrics(tmp_path / "out")["spot/f1"] == 1


def test_rows_on_standard_input_give_the_files_events(listen, experts_run, tmp_path, long):
    (path := tmp_path / "long.csv").write_text(table(*long))
    Spot().run(Context(pplightning.load(experts_run), tmp_path, None, str(path), figures=False))
    wanted = [row | {"recording": "standard input"} for row in rows(tmp_path / "events.csv")]
    assert len(wanted) == 4 and listen(io.BytesIO(path.read_bytes()))[1] == wanted


def test_a_serial_ports_chatter_and_ctrl_c_lose_no_event(listen, long):
    def port():
        yield from (b"Sensor ready\r\n", b"\r\n")
        for step, (a, b) in enumerate(long[0].T):
            yield b"0.\xff1,\x002\r\n" if step == 70 else f"{a:.3f},{b:.3f}\r\n".encode()
        raise KeyboardInterrupt

    findings, found = listen(port())
    assert [row["label"] for row in found] == [label for label, *_ in long[1]]
    assert all(row["start"] == row["start_step"] for row in found)
    assert any(note.endswith("count as missing: 1.") for note in findings.notes)


@pytest.mark.parametrize(
    ("text", "cause"), [("", "no rows"), ("x,z\n" + "1,2\n3,1\n" * 20, "channel 'y'")]
)
def test_unusable_rows_are_refused(listen, text, cause):
    with pytest.raises(InputError, match=f"^standard input: .*{cause}"):
        listen(io.BytesIO(text.encode()))
