"""Few-shot models stored in format 2 open and answer as they did. Never regenerate these files."""

import numpy as np
import pytest

import pplightning as pp
from pplightning.models import storage
from tests.commands import ROOT

FORMAT_2 = ROOT / "tests/fixtures/format_2"


@pytest.mark.parametrize("kind", ["sequence", "image", "symbol", "photo"])
def test_a_stored_model_answers_as_it_did(kind):
    path = FORMAT_2 / f"{kind}_experts.ckpt"
    # The backbone computes in bfloat16 on some processors, and in float32 on others.
    tolerance = 0.1 if kind == "photo" else 5e-3
    with np.load(path.with_suffix(".npz")) as before:
        found = storage.restore(storage.read(path)).classify(before["x"])
        for name in ("probabilities", "free_energy", "unknown_score", "unknown"):
            np.testing.assert_allclose(getattr(found, name), before[name], 1e-3, tolerance)


def test_a_stored_model_with_a_background_spots_as_it_did():
    path = FORMAT_2 / "sequence_experts.ckpt"
    with np.load(path.with_suffix(".npz")) as before:
        events = pp.load(path).spot(before["recording"])
        assert [event.label for event in events] == before["labels"].tolist()
        assert [[event.start, event.end] for event in events] == before["spans"].tolist()
        confidences = [event.confidence for event in events]
        np.testing.assert_allclose(confidences, before["confidences"], atol=5e-3)
