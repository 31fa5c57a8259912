"""What every public LightningModule does under a stock Trainer."""

import copy
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import pplightning as pp
from pplightning.data.vision import MNISTSample
from pplightning.models.classifier import Classifier
from pplightning.training.module import Losses, TrainedModel
from tests.commands import rows

pytestmark = pytest.mark.filterwarnings("ignore")

QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
BARE = QUIET | {"logger": False, "enable_checkpointing": False}
IMAGE, SEQUENCE = (1, 12, 12), (2, 20)
MODULES = {
    "VAE": lambda shape=IMAGE, classes=3: pp.VAE(shape=shape, latent_dim=4),
    "LatentClassifier": lambda shape=IMAGE, classes=3: pp.LatentClassifier(pp.VAE(shape), classes),
    "VGG16": lambda shape=IMAGE, classes=3: pp.VGG16(shape=shape, classes=classes),
    "LSTMExperts": lambda shape=SEQUENCE, classes=3: pp.LSTMExperts(shape=shape, classes=classes),
    "PredictiveCoding": lambda shape=IMAGE, classes=3: pp.PredictiveCoding(
        nn.Sequential(
            nn.Flatten(), nn.Linear(math.prod(shape), 8), nn.GELU(), nn.Linear(8, classes)
        )
    ),
}


def examples(shape):
    """Classes of 7, 4 and 2, so that the last batch of four holds one."""
    y = torch.tensor([0] * 7 + [1] * 4 + [2] * 2)
    noise = torch.rand(len(y), *shape, generator=torch.Generator().manual_seed(0))
    return (noise + y.view(-1, *[1] * len(shape))) / 3, y


def loader(*tensors, **settings):
    return DataLoader(TensorDataset(*tensors), 4, generator=torch.Generator(), **settings)


@pytest.fixture(scope="module", params=MODULES)
def fitted(request, tmp_path_factory):
    module, root = MODULES[request.param](), tmp_path_factory.mktemp("fit")
    x, y = examples(module.predictor.inputs.shape or IMAGE)  # or it takes that of its first batch
    stop = EarlyStopping("val/loss", min_delta=1e9, patience=1)
    trainer = Trainer(
        **QUIET,
        logger=CSVLogger(root),
        callbacks=[stop, LearningRateMonitor()],
        gradient_clip_val=1.0,
        accumulate_grad_batches=3,
        log_every_n_steps=1,
    )
    before, random = copy.deepcopy(module), torch.get_rng_state()
    trainer.fit(module, loader(x, y, shuffle=True), loader(x[:5], y[:5]))
    assert torch.equal(random, torch.get_rng_state())
    return module.eval(), trainer, x, y, before


def test_a_fit_with_no_set_end_learns_logs_and_stops_early(fitted):
    module, trainer, _, _, before = fitted
    assert (trainer.current_epoch, trainer.global_step) == (2, 4)
    for old, new in zip(before.parameters(), module.parameters(), strict=True):
        assert torch.equal(old, new) != new.requires_grad
    logged = rows(Path(trainer.logger.log_dir) / "metrics.csv")
    assert {"train/loss", "val/loss"} <= set(logged[0])
    rates = sorted({float(row["lr-AdamW/pg1"]) for row in logged if row["lr-AdamW/pg1"]})
    assert rates == pytest.approx([module.settings.rate * step / 100 for step in (1, 2, 3, 4)])


def test_validating_testing_and_predicting_agree_with_forward(fitted):
    module, _, x, y, _ = fitted
    trainer, batches = Trainer(**BARE), loader(x, y)
    (validated,), (tested,) = trainer.validate(module, batches), trainer.test(module, batches)
    predicted, output = torch.cat(trainer.predict(module, loader(x))), module(x)
    assert validated["val/loss"] == tested["test/loss"]
    if isinstance(module.predictor, Classifier):
        assert validated["val/accuracy"] == (output.argmax(1) == y).float().mean()
        assert tested["test/accuracy"] == (predicted.argmax(1) == y).float().mean()
        torch.testing.assert_close(predicted.sum(1), torch.ones(len(x)))
    else:
        torch.testing.assert_close(predicted, output)


def test_lightnings_checkpoint_opens_as_the_module_and_as_the_model(fitted):
    module, trainer, x, _, _ = fitted
    path = trainer.checkpoint_callback.best_model_path
    assert torch.equal(type(module).load_from_checkpoint(path).eval()(x), module(x))
    model = pp.load(path)
    torch.testing.assert_close(model.state_dict(), module.predictor.state_dict(), rtol=0, atol=0)
    if isinstance(model, Classifier):
        np.testing.assert_allclose(model.predict_proba(x), module.probabilities(x), atol=1e-5)


@pytest.mark.parametrize("name", MODULES)
def test_our_data_modules_serve_every_module_and_stay_as_they_were(name, characters_root):
    sequences = name == "LSTMExperts"
    data = (
        pp.CharacterTrajectories(root=characters_root)
        if sequences
        else MNISTSample(val_size=2, batch_size=2)
    )
    module, settings = MODULES[name](data.shape, len(data.classes)), dict(vars(data))
    limits = {f"limit_{stage}_batches": 1 for stage in ("train", "test", "predict")}
    trainer = Trainer(**BARE, **limits, max_epochs=1)
    trainer.fit(module, data)
    assert math.isfinite(trainer.callback_metrics["val/loss"])
    assert math.isfinite(trainer.test(module, data)[0]["test/loss"])
    assert len(trainer.predict(module, data)[0]) == min(data.batch_size, len(data.test))
    assert [key for key, value in settings.items() if vars(data)[key] is not value] == ["trainer"]


def test_a_vae_needs_no_labels_and_draws_images():
    vae, (x, _) = pp.VAE(np.array(IMAGE), np.int64(4)), examples(IMAGE)
    Trainer(**BARE, max_epochs=1).fit(vae, DataLoader((255 * x).byte(), 5))
    assert torch.equal(vae.decode(vae.encode(x)), vae(x)) and vae(x).shape == x.shape
    code = torch.randn(3, 4, generator=torch.Generator().manual_seed(1))
    assert torch.equal(vae.sample(3, torch.Generator().manual_seed(1)), vae.decode(code))
    pp.LatentClassifier(vae, classes=3)
    assert all(parameter.requires_grad for parameter in vae.parameters())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x, y: (x,), "needs batches"),
        (lambda x, y: (x, y + 3), "from 0 to 2"),
        (lambda x, y: (x - 0.5, y), "Normalize"),
        (lambda x, y: (x[:, 0], y), r"shape \(1, 12, 12\)"),
    ],
)
def test_a_wrong_batch_is_named(spoil, cause):
    with pytest.raises(pp.InputError, match=cause):
        Trainer(**BARE).fit(MODULES["LatentClassifier"](), loader(*spoil(*examples(IMAGE))))


class Probe(TrainedModel):
    """Its loss has the gradient 3 in one weight. It keeps the noise that it draws."""

    def __init__(self, **optimizer):
        super().__init__(pp.VAE(IMAGE, 1).predictor.requires_grad_(False), optimizer)
        self.weight, self.drawn = torch.nn.Parameter(torch.zeros(())), []

    def losses(self, x, y):
        self.drawn += [torch.rand(()).item()] * self.training
        return Losses({"loss": 3 * self.weight, "label": y.float().mean()})


def test_accumulated_batches_differ_in_noise_and_the_sanity_check_does_not_count():
    module, (x, y) = Probe(), examples(IMAGE)
    trainer = Trainer(**BARE, max_epochs=1, accumulate_grad_batches=2)
    trainer.fit(module, loader(x, y), loader(x, y))
    assert len(set(module.drawn)) == 4
    for stage in ("train", "val"):
        assert trainer.callback_metrics[f"{stage}/label"] == pytest.approx(y.float().mean())


@pytest.mark.parametrize("ours", [True, False])
def test_clipping_sees_the_true_gradient_under_a_float16_scaler(ours):
    module, seen = Probe(clip=2.0 if ours else None), []

    class Watch(Callback):
        def on_train_batch_end(self, *_):
            seen.append(module.weight.grad.item())

    plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu"))
    clip = None if ours else 2.0
    trainer = Trainer(
        **BARE, max_steps=1, plugins=plugin, callbacks=Watch(), gradient_clip_val=clip
    )
    trainer.fit(module, loader(*examples(IMAGE)))
    assert seen == pytest.approx([2])


def test_a_stream_of_unknown_length_trains():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(examples(IMAGE)[0])

    module = Probe()
    Trainer(**BARE, max_epochs=2).fit(module, DataLoader(Stream(), 4))
    assert module.weight.item() == pytest.approx(-0.001 * sum(range(9)) / 100, rel=1e-3)
