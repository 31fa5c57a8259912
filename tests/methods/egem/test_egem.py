import numpy as np
import pytest
import torch
from lightning import Trainer
from sklearn.neighbors import KNeighborsClassifier

import pplightning
from pplightning import InputError
from pplightning.data.characters import CharacterTrajectories
from pplightning.data.vision import MNISTSample
from pplightning.inference import Observation
from pplightning.methods.baselines.training import Nearest
from pplightning.methods.egem.training import LSTMExperts
from tests.commands import infer, metrics, rows, train


@pytest.fixture(scope="module")
def characters(characters_root):
    return CharacterTrajectories(root=characters_root).test


def test_experts_learn_their_classes(egem_run):
    assert metrics(egem_run)["test/accuracy"] > 0.7  # chance is 0.25
    assert "test/feedforward_accuracy" in metrics(egem_run)
    figures = {path.name for path in (egem_run / "figures").iterdir()}
    assert {"reconstructions.png", "experts.png", "fit.gif"} <= figures


def test_inference_is_the_papers_rule(egem_run, characters):
    model = pplightning.load(egem_run)
    predicted, (observed,) = model.predict(characters.x[:2]), model.observe(characters.x[:2])
    # In float64, because a hopeless expert's code can magnify rounding errors.
    belief = model.double().believe(Observation(observed.values.double()))
    code = torch.full((2, 4, 2), 0.5, dtype=torch.double)
    mean = square = 0
    for _ in range(50):
        error = model.generator.lstm.reference(code.requires_grad_()) - belief.observed[:, None]
        (gradient,) = torch.autograd.grad(
            error.square().sum() / (2 * model.likelihood.variance), code
        )
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        code = (code.detach() - 0.05 * mean / (square.sqrt() + 1e-8)).clamp(0, 1)
        code = code / code.sum(2, keepdim=True)
    torch.testing.assert_close(belief.latents["code"], code, atol=2e-3, rtol=0)
    lowest_error = belief.error.square().sum((2, 3)).argmin(1)
    assert model.classes[lowest_error].tolist() == predicted.tolist()


@pytest.mark.filterwarnings("ignore")
def test_an_expert_does_not_feel_another_classs_examples():
    weights = []
    for spoil in (False, True):
        data = MNISTSample(rows=True, shots=2, epoch_batches=8)
        if spoil:
            data.train.x[:2] = 255 * np.eye(28)
        torch.manual_seed(0)
        module = LSTMExperts.for_data(data, units=4, output_noise=0.1)
        Trainer(accelerator="cpu", max_epochs=1, limit_val_batches=0, barebones=True).fit(
            module, data
        )
        weights.append(module.predictor.generator.lstm.weight)
    assert [torch.equal(*pair) for pair in zip(*weights, strict=True)] == [False] + [True] * 9


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (np.zeros((3, 0)), "Sample 1 cannot be used: it is empty"),
        (np.full((3, 9), np.nan), "Sample 1 .* not finite"),
        (np.ones((2, 9)), r"Sample 1 .* not \(3 channels"),
        (np.ones((3, 300)), "Sample 1 is longer"),
    ],
)
def test_a_bad_sequence_is_named(egem_run, characters, sample, cause):
    with pytest.raises(InputError, match=cause):
        pplightning.load(egem_run).predict([characters.x[0], sample])


@pytest.mark.parametrize("inference", ["egem_bank", "egem_warp"])
def test_lstm_experts_can_use_the_engines_other_parts(egem_run, tmp_path, inference):
    infer(
        tmp_path / "out", f"model={egem_run}", f"inference={inference}", "report=false"
    ).succeeds()
    assert metrics(tmp_path / "out")["test/accuracy"] > 0.7


def test_explain_ranks_every_expert(egem_run, tmp_path):
    infer(
        tmp_path / "out", f"model={egem_run}", "task=explain", "source=z", "report=false"
    ).succeeds()
    ranking = rows(tmp_path / "out/explain.csv")
    assert (
        ranking[0]["expert"] == "z" and len(ranking) == 4 and len(ranking[0]["code"].split()) == 2
    )


def test_nearest_neighbour_matches_scikit_learn_and_dtw_forgives_a_delay(digits):
    data = MNISTSample(rows=True, shots=3)
    peer = KNeighborsClassifier(1).fit(data.train.x.reshape(30, -1) / 255, data.train.labels)
    x = digits[0][:100]
    found = Nearest(data, "euclidean").predictor.predict(x)
    np.testing.assert_array_equal(found, peer.predict(x.reshape(100, -1) / 255))
    delayed = np.roll(data.train.x, 2, axis=1)
    assert (Nearest(data, "dtw").predictor.predict(delayed) == data.train.labels).mean() > 0.95


def test_the_forward_lstm_learns(tmp_path, characters_root):
    settings = (
        f"data.root={characters_root}",
        "data.val_size=4",
        "data.shots=null",
        "report=false",
    )
    settings += ("model.features.units=24", "model.optimizer.rate=0.02", "trainer.max_epochs=4")
    train(tmp_path / "run", "experiment=lstm_characters", *settings).succeeds()
    assert metrics(tmp_path / "run")["test/accuracy"] > 0.7
