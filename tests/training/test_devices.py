"""Every module's training step, on a pretend device and on the one that `--device` names."""

import math

import pytest
import torch
from lightning import Trainer

from tests.pretend_device import DEVICE, PretendDevice
from tests.training.test_stock_lightning import BARE, IMAGE, MODULES, examples, loader

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", MODULES)
def test_a_loss_keeps_to_its_device(name):
    module = MODULES[name]()
    x, y = examples(module.predictor.inputs.shape or IMAGE)
    if name in ("LSTMExperts", "PredictiveCoding"):  # they look at the data when a fit begins
        Trainer(**BARE, max_steps=1).fit(module, loader(x, y))
    with PretendDevice():
        loss = module.to(DEVICE).losses(x.to(DEVICE), y.to(DEVICE)).terms["loss"]
        assert loss.device == DEVICE and loss.isfinite()


@pytest.mark.parametrize("name", MODULES)
def test_a_module_trains_and_predicts_on_the_chosen_device(name, device):
    if device == "cpu":
        pytest.skip("The other tests run on the CPU.")
    module = MODULES[name]()
    x, y = examples(module.predictor.inputs.shape or IMAGE)
    trainer = Trainer(**BARE | {"accelerator": device}, devices=1, max_epochs=2)
    trainer.fit(module, loader(x, y), loader(x, y))
    assert math.isfinite(trainer.callback_metrics["val/loss"])
    there = torch.cat(trainer.predict(module, loader(x)))
    here = torch.cat(Trainer(**BARE).predict(module, loader(x)))
    torch.testing.assert_close(there.cpu(), here, atol=1e-2, rtol=0)
