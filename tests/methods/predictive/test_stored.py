"""What was stored in format 2 opens and predicts as it did. Never regenerate these files."""

import numpy as np
import pytest

import pplightning
from tests.commands import ROOT


@pytest.mark.parametrize("kind", ["predictive_objects", "predictive_scenes", "predictive_dinov2"])
def test_a_stored_model_predicts_as_it_did(kind):
    path = ROOT / f"tests/fixtures/format_2/{kind}.ckpt"
    with np.load(path.with_suffix(".npz")) as before:
        found = pplightning.load(path).predict_proba(before["x"])
        # The backbone computes in bfloat16 on some processors only.
        np.testing.assert_allclose(
            found, before["probabilities"], atol=0.05 if "dino" in kind else 5e-3
        )
