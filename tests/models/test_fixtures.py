"""What was stored in format 1 opens and predicts as it did. Never regenerate these files."""

import shutil

import numpy as np
import pytest

import pplightning
from tests.commands import ROOT, resume, rows

FORMAT_1 = ROOT / "tests/fixtures/format_1"


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.ckpt")), ids=lambda path: path.stem)
def test_a_stored_model_predicts_the_same(path):
    with np.load(path.with_suffix(".npz")) as expected:
        found = pplightning.load(path).predict_proba(expected["x"])
        np.testing.assert_allclose(found, expected["probabilities"], atol=5e-3)


def test_a_stored_run_resumes(tmp_path):
    run = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    resume(run, "trainer.max_epochs=2").succeeds()
    assert [row["epoch"] for row in rows(run / "history.csv")] == ["1", "2"]
