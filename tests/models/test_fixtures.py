"""What was stored in each format opens and predicts as it did. Never regenerate these files."""

import shutil

import numpy as np
import pytest
import torch
import yaml

import pplightning
from pplightning.models import storage
from pplightning.runs.job import stored_config
from tests.commands import ROOT, assert_same_weights, checkpoint, resume, rows

FORMAT_1 = ROOT / "tests/fixtures/format_1"
FORMAT_2 = ROOT / "tests/fixtures/format_2"


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.ckpt")), ids=lambda path: path.stem)
def test_a_stored_model_predicts_the_same(path):
    with np.load(path.with_suffix(".npz")) as expected:
        found, before = (
            pplightning.load(path).predict_proba(expected["x"]),
            expected["probabilities"],
        )
    if "experts" in path.stem:  # they are fitted again from their examples
        sure = before.max(1) > 0.7
        assert sure.any() and (found.argmax(1) == before.argmax(1))[sure].all()
    else:
        np.testing.assert_allclose(found, before, atol=5e-3)


@pytest.mark.parametrize("kind", ["sequence", "image"])
def test_stored_experts_keep_their_examples_and_settings(kind):
    stored = storage.read(path := FORMAT_1 / f"{kind}_experts.ckpt")
    loaded = pplightning.load(path)
    assert torch.equal(loaded.model_.owners, stored["state_dict"]["predictor.owners"])
    assert loaded.model_.settings.warp == stored["pplightning"]["run"]["estimator"]["warp"]


def test_a_model_and_a_run_stored_with_the_sparse_code_flag_open(tmp_path):
    (tmp_path / "config.yaml").write_text("model: {inference: {sparse_code: true, steps: 30}}")
    today = yaml.safe_load((ROOT / "conf/inference/sparse_code.yaml").read_text())
    assert stored_config(tmp_path)["model"]["inference"] == today

    stored = storage.read(FORMAT_1 / "scenes.ckpt")
    stored["pplightning"]["model"]["inference"] = {"sparse_code": True, "steps": 2}
    belief = storage.restore(stored).explain(np.load(FORMAT_1 / "scenes.npz")["x"])
    assert set(belief.latents) == {"code", "tone"} and (belief.iterations == 2).all()


def test_a_stored_run_resumes(tmp_path):
    run = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    resume(run, "trainer.max_epochs=2").succeeds()
    assert [row["epoch"] for row in rows(run / "history.csv")] == ["1", "2"]


def test_a_stored_run_of_two_stages_opens_and_resumes(tmp_path):
    run = shutil.copytree(stored := FORMAT_2 / "run", tmp_path / "run")
    with np.load(FORMAT_2 / "run.npz") as expected:
        found = pplightning.load(run).predict_proba(expected["x"])
        codes = pplightning.load(run / "vae").encode(expected["x"])
        np.testing.assert_allclose(found, expected["probabilities"], atol=1e-4)
        np.testing.assert_allclose(codes, expected["codes"], atol=1e-4)
    assert "Already finished" in resume(run).succeeds()
    resume(run, "trainer.max_epochs=2").succeeds()
    first, second = rows(run / "history.csv")
    assert [first] == rows(stored / "history.csv") and second["epoch"] == "2"
    assert checkpoint(run)["global_step"] == 2 * checkpoint(stored)["global_step"]
    assert_same_weights(run / "vae", stored / "vae")


def test_stored_image_experts_still_read_their_own_examples():
    examples = storage.read(path := FORMAT_1 / "image_experts.ckpt")["state_dict"]
    assert pplightning.load(path).predict(examples["predictor.exemplars"]).tolist() == list("abc")
