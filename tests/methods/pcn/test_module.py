"""A user's own network: taking it in, storing it, and saying what is wrong with it."""

import copy
from collections import OrderedDict

import numpy as np
import pytest
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

import pplightning as pp
from pplightning.networks import described
from pplightning.networks.stacks import Residual, ScaledLinear, Stack
from pplightning.registry import build
from tests.commands import ROOT
from tests.training.test_stock_lightning import BARE, IMAGE, QUIET, examples, loader

pytestmark = pytest.mark.filterwarnings("ignore")


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(144, 16)

    def forward(self, x):
        return nn.functional.glu(self.linear(x.view(len(x), -1)))


@pp.register("test_gated")
class GatedStack(Stack):
    def network(self, inputs, outputs):
        return nn.Sequential(Gated(), nn.Linear(8, *outputs))


def mlp(*more):
    return nn.Sequential(nn.Flatten(), nn.Linear(144, 8), nn.ReLU(), nn.Linear(8, 3), *more)


def fitted(module, path=None, x=None, epochs=1, **settings):
    images, y = examples(IMAGE)
    trainer = Trainer(**BARE, max_epochs=epochs, **settings)
    trainer.fit(module, loader(images[:12] if x is None else x, y[:12]))
    if path:
        trainer.save_checkpoint(path)
    return module.eval()


def test_every_ordinary_layer_is_built_again_as_it_was():
    needed = {"in_features": 4, "out_features": 2, "scale": 0.5, "in_channels": 4, "dim": 1}
    needed |= {"out_channels": 2, "kernel_size": 2, "output_size": 1, "num_features": 4, "p": 0.3}
    needed |= {
        "normalized_shape": 4,
        "num_groups": 2,
        "num_channels": 4,
        "unflattened_size": (2, 2),
    }
    needed |= {"upscale_factor": 2, "padding": 1, "scale_factor": 2, "bias": False, "eps": 0.1}
    layers = OrderedDict(inner=Residual(nn.Sequential(ScaledLinear(2, 2, 0.1))))
    for name, layer in described._LAYERS.items():
        if not issubclass(layer, nn.Sequential):
            layers[name] = layer(
                **{k: needed[k] for k in described._arguments(layer) if k in needed}
            )
    again = build(described.describe(network := nn.Sequential(layers)), Stack).network([], [])
    again.load_state_dict(network.state_dict())
    for ours, theirs in zip(again.modules(), network.modules(), strict=True):
        settings = [{k: v for k, v in vars(m).items() if k[0] != "_"} for m in (ours, theirs)]
        assert type(ours) is type(theirs) and settings[0] == settings[1]


def test_a_network_with_code_of_its_own_is_passed_again_or_registered(tmp_path):
    x, path = examples(IMAGE)[0], tmp_path / "own.ckpt"
    module = fitted(pp.PredictiveCoding(GatedStack().network(IMAGE, [3])), path)
    for load in (pp.load, pp.PredictiveCoding.load_from_checkpoint):
        with pytest.raises(pp.InputError, match=r"Gated has code of its own.*network="):
            load(path)
    again = pp.PredictiveCoding.load_from_checkpoint(path, network=GatedStack().network(IMAGE, [3]))
    assert torch.equal(again(x), module(x))
    module = fitted(pp.PredictiveCoding({"part": "test_gated"}, shape=IMAGE, classes=3), path)
    np.testing.assert_allclose(pp.load(path).predict_proba(x), module(x).detach().softmax(1))


@pytest.mark.parametrize("layer", [{"layer": "os.system"}, {"layer": "Linear", "device": "cuda"}])
def test_only_listed_layers_and_their_settings_are_built(layer):
    with pytest.raises(pp.InputError, match=r"is not one|no setting device"):
        pp.PredictiveCoding({"part": "described_stack", "layers": [layer]})


def test_normalised_batches_are_taken_as_they_are_and_a_checkpoint_keeps_their_shape(tmp_path):
    x, path, network = examples(IMAGE)[0][:12] * 4 - 2, tmp_path / "own.ckpt", mlp()
    module = fitted(pp.PredictiveCoding(network), path, x)
    assert torch.equal(module(x), network(x))
    np.testing.assert_allclose(pp.load(path).predict_proba(x), network(x).detach().softmax(1))
    resumed, trainer = pp.PredictiveCoding(mlp()), Trainer(**BARE, max_epochs=1)
    trainer.fit(resumed, loader(x, examples(IMAGE)[1][:12]), ckpt_path=path)
    assert resumed.predictor.spec == module.predictor.spec


@pytest.mark.parametrize("rule", ["pc", "ipc", "nudging", "epc", "backprop"])
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_every_rule_trains_every_block(rule, precision):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1), nn.MaxPool2d(2), nn.Conv2d(2, 4, 1), *mlp()
    )
    before, (x, y) = copy.deepcopy(network), examples(IMAGE)
    module = pp.PredictiveCoding(network, rule, 3, 0.2, optimizer={"rate": 0.003})
    fitted(module, epochs=2, precision=precision)
    assert not any(map(torch.equal, before.parameters(), network.parameters()))
    assert nn.functional.cross_entropy(network(x), y) < nn.functional.cross_entropy(before(x), y)


@pytest.mark.parametrize(
    ("network", "settings", "cause"),
    [
        (mlp(nn.Linear(4, 3)), {}, r"Block 3 of the network \(Linear\) cannot take .* \(3,\)"),
        (nn.Sequential(nn.Conv2d(1, 2, 3)), {}, r"Block 1, the last, .* \(2, 10, 10\)"),
        (mlp(), {"classes": 4}, "each of the 4 classes"),
        (nn.Linear(144, 3), {}, "must be an nn.Sequential, not a Linear"),
        (nn.Sequential(nn.ReLU()), {}, "no block with weights"),
        ({"part": "dense_stack", "hidden": [4]}, {}, "needs shape and classes"),
        (mlp(), {"rule": "hebb"}, "known: backprop, epc, ipc, nudging, pc"),
        (mlp(), {"rule": {"part": "nudging", "beta": 0}}, "beta"),
        (mlp(), {"precisions": [1]}, "needs 2 numbers"),
        (mlp(), {"output": "hinge"}, "model.output"),
        (mlp(), {"state_rate": 4}, "diverged.*state_rate under 4"),
        (mlp(), {"state_rate": 1e9, "rule": "epc"}, "diverged.*state_rate"),
        (mlp(), {"down": nn.Sequential(nn.Linear(3, 8))}, "2 blocks, and down has 1"),
        (mlp(), {"down": nn.Sequential(nn.Linear(3, 9), nn.Linear(9, 4))}, "Block 1 of down"),
        (mlp(), {"down": mlp(), "rule": "epc"}, "pc or ipc"),
    ],
)
def test_a_mistake_is_named(network, settings, cause):
    with pytest.raises(pp.InputError, match=cause):
        fitted(pp.PredictiveCoding(network, **settings))


def test_too_few_steps_to_reach_the_first_block_are_pointed_out():
    with pytest.warns(UserWarning, match="Take 2 steps"):
        pp.PredictiveCoding(mlp(nn.Linear(3, 3)), steps=1)


@pytest.mark.parametrize("kind", ["pcn_upward", "pcn_bidirectional"])
def test_a_stored_network_predicts_as_it_did(kind):
    path = ROOT / f"tests/fixtures/format_2/{kind}.ckpt"
    with np.load(path.with_suffix(".npz")) as before:
        found = pp.load(path).predict_proba(before["x"])
        np.testing.assert_allclose(found, before["probabilities"], atol=1e-4)


def test_a_resumed_fit_ends_with_the_same_weights(tmp_path):
    def fit(seed, path=None):
        torch.manual_seed(seed)
        module = pp.PredictiveCoding(mlp(nn.BatchNorm1d(3), nn.Dropout(0.2)), "ipc", steps=2)
        saving = ModelCheckpoint(tmp_path / str(seed), "{epoch}", save_top_k=-1)
        trainer = Trainer(**QUIET, logger=False, callbacks=saving, max_epochs=2)
        trainer.fit(module, loader(*(part[:12] for part in examples(IMAGE))), ckpt_path=path)
        return module.state_dict()

    torch.testing.assert_close(fit(0), fit(1, tmp_path / "0/epoch=0.ckpt"), rtol=0, atol=0)


@pytest.mark.parametrize("rule", ["pc", "ipc"])
def test_downward_blocks_learn_flat_inputs_under_a_frozen_network(rule, tmp_path):
    torch.manual_seed(0)
    x, up = examples(IMAGE)[0][:12].flatten(1), mlp().requires_grad_(False)
    down = nn.Sequential(nn.Linear(3, 8), nn.Linear(8, 144))
    before = (down[1](up[:3](x)) - x).square().mean()
    module = pp.PredictiveCoding(up, rule, down=down, optimizer={"rate": 0.02})
    fitted(module, tmp_path / "both.ckpt", x, epochs=6)
    model = pp.load(tmp_path / "both.ckpt")
    error = model.explain(x).error[:, 0].square().mean(1)
    assert error.mean() < before / 2
    np.testing.assert_allclose(model.unknown_score(x), error / x.var(1, correction=0), rtol=1e-4)


def test_a_rate_that_was_not_given_falls_until_inference_is_stable(tmp_path):
    def stiff(**settings):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Flatten(), nn.Linear(144, 3), nn.Linear(3, 3, bias=False))
        network[2].weight.data = 11 * torch.eye(3)
        # The curvature is 1 + 11², so plain steps diverge at any rate above 2 / 122.
        return pp.PredictiveCoding(
            network, steps=1, state_momentum=0, output="squared_error", **settings
        )

    with pytest.raises(pp.InputError, match="diverged"):
        fitted(stiff(state_rate=0.02), epochs=2)
    assert fitted(stiff(), tmp_path / "run.ckpt").how.rate == pytest.approx(0.014)
    resumed = pp.PredictiveCoding.load_from_checkpoint(tmp_path / "run.ckpt")
    assert resumed.how.rate == pp.load(tmp_path / "run.ckpt").relaxation.rate == 0.02 * 0.7
