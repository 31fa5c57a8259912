"""The trained methods on a user's own files."""

import pytest
import torch
from lightning import Trainer
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

import pplightning as pp
from tests import signals
from tests.commands import QUIET, metrics, resume, train

BRIEF = (*QUIET, "trainer.max_epochs=2", "data.epoch_batches=2")


def test_a_vae_learns_from_unlabelled_images_and_serves_a_classifier(tmp_path, digits):
    for number, (image, label) in enumerate(zip(digits[0][:60], digits[1], strict=False)):
        for folder in (tmp_path / "loose", tmp_path / "sorted" / str(label)):
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{number}.png")
    train(vae := tmp_path / "vae", "experiment=vae", "data.train=loose", *BRIEF).succeeds()
    settings = ("experiment=latent", "data.train=sorted", f"vae={vae}", *BRIEF)
    train(run := tmp_path / "run", *settings).succeeds()
    assert "val/kl" in metrics(vae) and "val/accuracy" in metrics(run)
    resume(run, "trainer.max_epochs=1").fails("already trained for 2 epochs")


@pytest.mark.parametrize(
    "experiment", [["experiment=egem"], ["experiment=egem_characters", "data=sequences"]]
)
def test_lstm_experts_learn_all_of_uneven_classes(tmp_path, experiment):
    x, labels = signals.gestures(7)
    (tmp_path / "train.csv").write_text(signals.long_csv(x[4:], labels[4:]))
    settings = ("data.train=train.csv", "report=false", "trainer.max_epochs=1")
    train(run := tmp_path / "run", *experiment, *settings).succeeds()
    model, (unseen, truth) = pp.load(run), signals.gestures(3, seed=1)
    validated = "val/accuracy" in metrics(run)
    assert validated == (len(experiment) == 1) and len(model.exemplars) == 7 - validated
    assert (model.predict(unseen) == truth).mean() > 0.9


@pytest.mark.filterwarnings("ignore")
def test_a_code_learns_the_mean_of_its_cluster():
    levels, y = torch.tensor([0.0, 1, 2, 10, 12, 5]), torch.tensor([0, 0, 0, 0, 0, 1])
    batches = DataLoader(TensorDataset(levels.view(6, 1, 1).expand(6, 1, 3), y), 4, shuffle=True)
    module = pp.LSTMExperts((1, 3), classes=2, exemplars=2)
    Trainer(accelerator="cpu", max_steps=1, barebones=True).fit(module, batches)
    assert module.predictor.exemplars[..., 0, 0].T.sort().values.tolist() == [[1, 11], [5, 5]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"latent_dim": 10**8}, "latent_dim"),
        ({"shape": (3, 50)}, "needs images"),
        ({"shape": 28}, "such as"),
        ({"optimizer": {"betas": [2, 2]}}, "betas"),
        ({"optimizer": {"clip": -1}}, "clip"),
    ],
)
def test_an_impossible_vae_is_refused(settings, cause):
    with pytest.raises(pp.InputError, match=cause):
        pp.VAE(**settings)
