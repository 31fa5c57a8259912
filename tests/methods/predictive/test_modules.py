import numpy as np
import pytest
import torch
import yaml
from lightning import Trainer
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import pplightning as pp
from pplightning.inference.filters import blurred
from pplightning.methods.predictive.field import FIELD_INFERENCE
from pplightning.networks.sparse import PatchDictionary
from tests.backbones import tiny_weights
from tests.commands import ROOT, checkpoint, train
from tests.training.test_stock_lightning import BARE

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def photographs(count, height=24, width=24):
    """Smooth colour images that span [0, 1]."""
    x = sum(w * blurred(torch.randn(count, 3, height, width), w) for w in (0.7, 1.5, 4))
    low, high = x.amin((1, 2, 3), keepdim=True), x.amax((1, 2, 3), keepdim=True)
    return (x - low) / (high - low)


def specked(x):
    return x.where(torch.rand_like(x) > 0.1, torch.rand_like(x).round())


def test_the_maps_are_the_codes_of_every_other_patch():
    dictionary, x = PatchDictionary([3], 7, 0.4), photographs(20, 16, 18)
    dictionary.fit_whitener(x)
    patches = functional.unfold(functional.pad(x, [2] * 4, "replicate"), 6, stride=2).mT
    normalised, mean, contrast = dictionary.normalise(patches)
    codes = dictionary.encode(dictionary.whiten(normalised))
    expected = torch.cat([codes, mean - 0.5, 4 * contrast - 0.5], 2).mT.unflatten(2, (8, 9))
    with torch.no_grad():
        torch.testing.assert_close(dictionary.maps(x), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("size", [(24, 24), (50, 90)])
def test_a_restoration_mends_damaged_images_and_passes_clean_ones_on(size):
    restoration, clean = pp.Restoration.fit(photographs(200, *size)), photographs(20, *size)
    assert (restoration(clean) == clean).flatten(1).all(1).float().mean() >= 0.8
    for damaged in specked(clean), 0.4 + 0.2 * clean:
        with torch.inference_mode():
            mended = nn.Sequential(restoration, nn.Identity())(damaged)
        assert (mended - clean).square().mean() < 0.4 * (damaged - clean).square().mean()


def test_a_restoration_is_stored_with_the_users_own_model():
    first, second = (pp.Restoration.fit(photographs(count)) for count in (50, 3))
    second.load_state_dict(first.state_dict())
    assert torch.equal(first(x := specked(photographs(2))), second(x))


@pytest.mark.parametrize(
    ("x", "cause"),
    [(torch.rand(2, 3, 20, 24), "takes images"), (torch.randn(2, 3, 24, 24), "Normalize after")],
)
def test_a_restoration_refuses_other_images(x, cause):
    with pytest.raises(pp.InputError, match=cause):
        pp.Restoration.fit(photographs(5))(x)


def test_a_runs_restoration_takes_lines_off_digits(objects_run, digits):
    clean = torch.tensor(digits[0][:20, None] / 255).float()
    mended = pp.load(objects_run).restoration()(clean.index_fill(3, torch.tensor([2, 25]), 1))
    assert mended[..., [2, 25]].mean() < 0.05 < mended[..., 8:20].mean()


def test_the_default_inference_is_the_configs():
    assert (
        yaml.safe_load((ROOT / "conf/inference/robust_field.yaml").read_text()) == FIELD_INFERENCE
    )


@pytest.mark.parametrize("reader", [None, {"part": "convolved_code", "stages": [[8], [16]]}])
def test_both_stages_fit_under_a_stock_trainer_and_load_again(tmp_path, reader):
    y = torch.arange(64) % 2
    x = photographs(64, 16, 16).where(y.view(-1, 1, 1, 1) == 0, torch.rand(64, 3, 1, 16))
    loader = DataLoader(TensorDataset(x, y), 16)
    first = pp.Perception((3, 16, 16), units=8)
    Trainer(**BARE, max_epochs=1).fit(first, loader)
    module = pp.Predictive(first, 2, reader, {"hidden": [8]}, optimizer={"rate": 0.02})
    (trainer := Trainer(**BARE, max_epochs=10)).fit(module, loader)
    trainer.save_checkpoint(path := tmp_path / "model.ckpt")
    expected = module.probabilities(x)
    assert (expected.argmax(1) == y).float().mean() > 0.9
    torch.testing.assert_close(pp.Predictive.load_from_checkpoint(path).probabilities(x), expected)
    np.testing.assert_allclose(pp.load(path).predict_proba(x), expected, atol=1e-5)


def test_dreams_take_their_shares_of_a_batch():
    first = pp.Perception((3, 24, 24), units=4)
    first.predictor.world.settle(photographs(100))
    module, x = pp.Predictive(first, dreams={"restored": 0.25, "raw": 0.25}), photographs(80)
    assert (module.dreaming(x) != x).flatten(1).any(1).sum() == 40


def test_a_frozen_backbone_reads_the_restored_image_and_is_stored_with_the_run(
    scenes_run, digits, tmp_path
):
    weights = tiny_weights(tmp_path)
    settings = ("experiment=predictive_mnist", "data=mnist_sample", "world=scenes", "reader=dinov2")
    settings += (f"features={scenes_run}", f"model.weights={weights}", "+model.reader.least=28")
    settings += (
        "+model.views=300",
        "data.val_size=40",
        "data.batch_size=50",
        "trainer.max_epochs=1",
    )
    train(run := tmp_path / "run", *settings, "score=[]", "report=false").succeeds()
    from safetensors.torch import load_file

    stored = checkpoint(run)["state_dict"]
    for name, value in load_file(weights).items():
        kept = stored[f"predictor.reader.backbone.transformer.{name}"]
        assert torch.equal(kept, value.to(kept))
    (tmp_path / "tiny.safetensors").unlink()
    assert (pp.load(run).predict(digits[0][:200]) == digits[1][:200]).mean() > 0.2
