import html

import numpy as np
from PIL import Image

import pplightning
from pplightning.data.readers import read_sequences
from tests.commands import QUIET, SUPERVISED, infer, metrics, rows, train
from tests.signals import gestures, long_csv

AWKWARD = ["<b>", "=1+1", "$x$ ../a é", "007"]


def test_from_a_csv_to_predictions(experts_run, tmp_path):
    assert metrics(experts_run)["test/accuracy"] == 1
    x, y = gestures(2, seed=5)
    (tmp_path / "new.csv").write_text(long_csv([*x, np.zeros((2, 50))]))
    infer(out := tmp_path / "out", f"model={experts_run}", "input=new.csv").succeeds()
    table = rows(out / "predictions.csv")
    assert [(row["id"], row["label"]) for row in table[:8]] == [(f"s{i}", y[i]) for i in range(8)]
    assert table[8]["unknown"] == "1" and (out / "figures/predictions.png").exists()


def test_restore_fills_a_files_gaps(experts_run, tmp_path):
    x, y = gestures(1, seed=5)
    gappy = [np.where(abs(np.arange(s.shape[1]) - 20) < 6, np.nan, s) for s in x]
    (tmp_path / "gaps.csv").write_text(long_csv(gappy))
    infer(tmp_path / "out", f"model={experts_run}", "task=restore", "input=gaps.csv").succeeds()
    restored = read_sequences(str(tmp_path / "out/restored.csv"))
    assert restored.labels.tolist() == y.tolist()
    assert [row["time"] for row in rows(tmp_path / "out/restored.csv")[:3]] == [
        "0.0",
        "0.02",
        "0.04",
    ]
    for found, whole in zip(restored.x, x, strict=True):
        assert np.sqrt(np.mean((found - whole) ** 2)) < 0.12


def test_extend_adds_a_class_in_a_new_run(experts_run, demo_run, tmp_path):
    still = [np.random.default_rng(seed).normal(0, 0.05, (2, 50)) for seed in range(4)]
    (tmp_path / "more.csv").write_text(long_csv(still[:3], ["still"] * 3))
    train(run := tmp_path / "run", f"extend={experts_run}", "data.train=more.csv").succeeds()
    old, new = pplightning.load(experts_run), pplightning.load(run)
    assert new.predict(still[3:]).tolist() == ["still"] and "still" not in old.classes
    assert len(new.names) == len(old.names) + 3
    x, y = gestures(1, seed=7)
    (tmp_path / "one.csv").write_text(long_csv(x[:1], y[:1]))
    train(tmp_path / "more", f"extend={run}", "data.train=one.csv", "report=false").succeeds()
    assert pplightning.load(tmp_path / "more").owners.bincount().tolist() == [5, 4, 3, 4, 4]
    train(tmp_path / "again", f"extend={demo_run}", "data.train=more.csv").fails(
        "experiment=experts"
    )


def test_labels_stay_text(tmp_path):
    x, _ = gestures(2)
    (tmp_path / "odd.csv").write_text(long_csv(x, np.repeat(AWKWARD, 2)), encoding="utf-8")
    files = ("data.train=odd.csv", "data.test=odd.csv")
    train(run := tmp_path / "run", "experiment=experts", *files).succeeds()
    assert pplightning.load(run).predict(x[::2]).tolist() == AWKWARD
    labels = [row["label"] for row in rows(run / "predictions.csv")[::2]]
    assert labels == ["<b>", "'=1+1", "$x$ ../a é", "007"]
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and html.escape("<b>") in page
    assert {path.name for path in tmp_path.iterdir()} == {"odd.csv", "run"}


def test_a_folder_of_images_trains_experts_and_other_models(tmp_path, digits):
    for number, (image, digit) in enumerate(zip(digits[0][:90], digits[1], strict=False)):
        if digit < 3:
            folder = tmp_path / ("train" if number < 50 else "test") / f"digit {digit}"
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).resize((40 + number, 50)).save(folder / f"{number}.PNG")
    files = ("data=images", "data.train=train", "data.test=test")
    train(tmp_path / "experts", "experiment=experts", *files).succeeds()
    assert metrics(tmp_path / "experts")["test/accuracy"] > 0.9
    settings = [s for s in (*SUPERVISED, *QUIET) if not s.startswith(("data=", "data.val"))]
    train(tmp_path / "encoder", *settings, *files).succeeds()
    assert pplightning.load(tmp_path / "encoder").classes.tolist() == [
        f"digit {d}" for d in range(3)
    ]
    train(tmp_path / "x", "experiment=experts", "data=images", "data.train=train/digit 0").fails(
        "no labels"
    )
    train(tmp_path / "x", "experiment=experts").fails("needs data.train=")


def test_a_run_says_what_it_read_and_reviews_its_examples(tmp_path):
    x, y = gestures(4)
    y[0] = "swipe"
    text = long_csv(x, y).replace("\n", ",7\n").replace("y,7", "y,trial")
    (tmp_path / "a.csv").write_text(text)
    output = train(run := tmp_path / "run", "experiment=experts", "data.train=a.csv").succeeds()
    page = (run / "report.html").read_text(encoding="utf-8")
    for said in ("circle (3)", "Channels: x, y", "Left out the column trial"):
        assert output.count(said) == 1 and said in page
    assert "Held-out accuracy by class" in page and '<th scope="row">s0</th><td>swipe</td>' in page
    assert {"held_out.png", "suspects.png", "accounts.png"} <= {p.name for p in run.rglob("*.png")}

    (tmp_path / "upper.csv").write_text(long_csv(x, np.char.upper(y)))
    output = infer(tmp_path / "out", f"model={run}", "input=upper.csv", "report=false").succeeds()
    assert "No label matches" in output and "'SWIPE'" in output
