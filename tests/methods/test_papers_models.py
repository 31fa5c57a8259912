"""What the thesis's and EGEM's models have in common. Never regenerate their stored files."""

import numpy as np
import pytest
import yaml

import pplightning as pp
from pplightning.inference import Inference
from tests.commands import ROOT


@pytest.mark.parametrize("kind", ["latent", "egem"])
def test_a_calibrated_model_stored_in_format_2_answers_as_it_did(kind):
    path = ROOT / f"tests/fixtures/format_2/{kind}.ckpt"
    with np.load(path.with_suffix(".npz")) as before:
        found = pp.load(path).classify(before["x"])
        assert 0 < before["unknown"].sum() < len(before["x"])
        for name in ("probabilities", "free_energy", "unknown_score", "unknown"):
            np.testing.assert_allclose(getattr(found, name), before[name], 2e-3, 2e-3)


def test_python_and_the_commands_have_the_same_default_inference():
    modules = {"thesis": pp.LatentClassifier(pp.VAE((1, 4, 4))), "egem": pp.LSTMExperts((2, 5), 3)}
    for name, module in modules.items():
        written = yaml.safe_load((ROOT / f"conf/inference/{name}.yaml").read_text())
        assert not written.pop("prune", ())
        assert module.predictor.inference == Inference.of(written)
