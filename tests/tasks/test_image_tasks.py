import numpy as np
import pytest
from PIL import Image

import pplightning
from pplightning.data.split import Split
from pplightning.inference import Engine
from pplightning.tasks.base import Context
from pplightning.tasks.explain import Explain
from pplightning.tasks.morph import _random_pairs
from tests.commands import infer, metrics, rows


def test_classify_repeats_the_runs_own_test(demo_run, tmp_path, digits):
    infer(out := tmp_path / "out", f"model={demo_run}", "report=false").succeeds()
    table = rows(out / "predictions.csv")
    answers = ["id", "label", "confidence", "free_energy", *(f"p_{d}" for d in range(10))]
    assert list(table[0]) == [*answers, "unknown_score", "unknown"]
    accuracy = np.mean([int(row["label"]) for row in table] == digits[1])
    assert metrics(out)["test/accuracy"] == metrics(demo_run)["test/accuracy"] == accuracy


@pytest.mark.parametrize("name", ["one (é).png", "one.npy", "a, b=c.npy", "labelled.npz", "folder"])
def test_classify_reads_each_kind_of_input_in_order(demo_run, tmp_path, digits, name):
    x, y = (array[: 1 if name.startswith("one") else 12] for array in digits)
    Image.fromarray(x[0]).save(tmp_path / "one (é).png")
    np.save(tmp_path / "one.npy", x[0])
    np.save(tmp_path / "a, b=c.npy", x)
    np.savez(tmp_path / "labelled.npz", x=x, y=y)
    (tmp_path / "folder").mkdir()
    for number, image in enumerate(x):
        Image.fromarray(image).save(tmp_path / "folder" / f"={number}.png")
    infer(out := tmp_path / "out", f"model={demo_run}", f"input={name}", "report=false").succeeds()
    table = rows(out / "predictions.csv")
    found = [[float(row[f"p_{digit}"]) for digit in range(10)] for row in table]
    np.testing.assert_allclose(found, pplightning.load(demo_run).predict_proba(x), atol=1e-5)
    assert ("test/accuracy" in metrics(out)) == (name == "labelled.npz")
    assert not any(row["id"].startswith("=") for row in table)


def test_an_unreadable_image_is_named(demo_run, tmp_path):
    (tmp_path / "broken.png").write_bytes(b"\x89PNG and no more")
    infer(tmp_path / "out", f"model={demo_run}", "input=.").fails("broken.png")


def test_a_morph_ends_at_its_target(demo_run, tmp_path):
    arguments = ("task=morph", "source=9", "target=at:3", "steps=150", "pairs=10")
    infer(out := tmp_path / "out", f"model={demo_run}", *arguments).succeeds()
    course = rows(out / "morph.csv")
    assert len(course) == 151
    assert float(course[0]["p_9"]) > 0.5 and float(course[-1]["p_0"]) > 0.5
    assert float(course[-1]["free_energy"]) < float(course[0]["free_energy"])
    assert Image.open(out / "figures/morph.gif").n_frames == 16
    assert metrics(out)["morph/success"] >= 0.7


def test_restoration_never_sees_the_region_in_its_harder_case(demo_run, tmp_path, digits):
    courses = []
    for name, fill in (("a", digits[0][3, 6:12, 10:20]), ("b", 255)):
        image = digits[0][3].copy()
        image[6:12, 10:20] = fill
        Image.fromarray(image).save(tmp_path / f"{name}.png")
        arguments = (f"input={name}.png", "region=[6,10,6,10]", "steps=20", f"report={name == 'a'}")
        infer(tmp_path / name, f"model={demo_run}", "task=restore", *arguments).succeeds()
        courses.append([rows(tmp_path / name / f"restore_{c}.csv") for c in ("whole", "damaged")])
    assert courses[0][0] != courses[1][0] and courses[0][1] == courses[1][1]
    errors = metrics(tmp_path / "a")
    assert errors["restore/error_shown_whole"] < errors["restore/error_shown_damaged"]
    assert errors["restore/error_shown_damaged"] < errors["restore/error_before"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["task=morph", "source=cat", "target=6"], "'cat' is not"),
        (["task=morph", "source=9"], "target="),
        (["task=restore", "region=[20,20,20,20]"], "region="),
    ],
)
def test_a_wrong_choice_is_named(demo_run, tmp_path, arguments, cause):
    infer(tmp_path / "out", f"model={demo_run}", *arguments).fails(cause)


@pytest.mark.parametrize("stage", [".", "vae"])
def test_a_vae_draws_walks_and_shows_its_codes(demo_run, tmp_path, digits, stage):
    model, vae = f"model={demo_run / stage}", pplightning.load(demo_run / "vae")
    infer(tmp_path / "a", model, "task=sample", "samples=5", "source=9", "target=at:3").succeeds()
    with np.load(tmp_path / "a/samples.npz") as drawn:
        np.testing.assert_allclose(drawn["x"][..., 0], vae.sample(5, seed=0)[:, 0], atol=1e-5)
        ends = vae(digits[0][[digits[1].tolist().index(9), 3]])[:, 0]
        np.testing.assert_allclose(drawn["walk"][[0, -1], ..., 0], ends, atol=1e-5)
    infer(tmp_path / "b", model, "task=latents").succeeds()
    table = rows(tmp_path / "b/latents.csv")
    assert [int(row["label"]) for row in table] == digits[1].tolist()
    assert float(table[7]["z2"]) == pytest.approx(vae.encode(digits[0][7:8])[0, 2].item(), abs=1e-4)
    assert (tmp_path / "a/figures/walk.png").exists() and (
        tmp_path / "b/figures/latents.png"
    ).exists()


@pytest.mark.parametrize("split", ["train", "val"])
def test_any_split_is_classified_into_a_file(supervised_run, tmp_path, split):
    out = tmp_path / "out"
    infer(out, f"model={supervised_run}", f"split={split}", "report=false").succeeds()
    assert len(rows(out / "predictions.csv")) == {"train": 5960, "val": 40}[split]
    assert f"{split}/accuracy" in metrics(out)


def test_a_file_is_explained_by_one_inference_and_without_the_runs_data(
    demo_run, tmp_path, digits, monkeypatch
):
    model, solve, calls = pplightning.load(demo_run), Engine.solve, []
    expected = model.predict_proba(digits[0][:1]).max()
    monkeypatch.setattr(Engine, "solve", lambda *a, **k: calls.append(1) or solve(*a, **k))
    Image.fromarray(digits[0][0]).save(path := tmp_path / "seven.png")
    findings = Explain(str(path)).run(Context(model, tmp_path, open_data=None, figures=False))
    assert findings.notes == [f"Sample seven.png is read as 7 ({expected:.1%})."]
    assert len(calls) == 1


def test_the_pairs_of_a_morph_are_drawn_evenly_from_other_classes():
    labels = np.array(list("abacabba"))
    sources, targets = _random_pairs(Split.numbered(np.arange(8), labels), 50)
    random = np.random.default_rng(0)
    assert sources.ids.tolist() == random.integers(8, size=50).tolist()
    expected = [random.choice(np.flatnonzero(labels != label)) for label in sources.labels]
    assert targets.ids.tolist() == expected


def test_no_file_of_a_tasks_name_is_overwritten(demo_run, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "latents.csv").write_text("mine")
    infer(out, f"model={demo_run}", "task=latents").fails("Choose another folder")
    assert (out / "latents.csv").read_text() == "mine"
