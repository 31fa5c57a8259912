"""Both directions, the tasks, and the commands."""

import numpy as np
import pytest
import torch

import pplightning
from pplightning.data.vision import MNISTSample
from pplightning.registry import build
from pplightning.tasks.base import Context, Task
from tests.commands import PCN, checkpoint, rows, train

SMALL = ("experiment=pcn_mnist", *PCN, "model.network.hidden=[8,8]", "model.rule=ipc")
SMALL += ("trainer.limit_train_batches=2", "trainer.accelerator=cpu", "data.batch_size=15")


def run_task(run, folder, figures=False, **task):
    context = Context(pplightning.load(run), folder, MNISTSample, figures=figures)
    return build(task, Task).run(context)


def test_inference_fills_in_missing_pixels_and_never_sees_them(bidirectional_run, digits):
    model, x = pplightning.load(bidirectional_run), digits[0][:100]
    seen = np.random.default_rng(0).random(x.shape) < 0.5
    before, after = (model.using(steps=steps).explain(x, seen) for steps in (0, 20))
    whole = model.explain(x).observed
    errors = [(belief.prediction[:, 0] - whole).square().mean() for belief in (before, after)]
    assert errors[1] < 0.9 * errors[0]
    spoilt = model.explain(np.where(seen, x, 255).astype(np.uint8), seen)
    assert torch.equal(spoilt.prediction, after.prediction)


def test_a_drawn_class_is_nearest_to_that_classs_mean(bidirectional_run, digits, tmp_path):
    run_task(bidirectional_run, tmp_path, part="sample", source=3, target=8)
    means = np.stack([digits[0][digits[1] == label].mean(0) / 255 for label in range(10)])
    with np.load(tmp_path / "samples.npz") as drawn:
        nearest = np.corrcoef(drawn["x"].reshape(10, -1), means.reshape(10, -1))[:10, 10:].argmax(1)
        np.testing.assert_array_equal(nearest, drawn["y"])
        assert len(drawn["walk"]) == 10


def test_it_changes_its_mind_and_restores_a_region(bidirectional_run, tmp_path):
    morph = {"part": "morph", "source": None, "target": None, "steps": 20, "pairs": 20}
    assert run_task(bidirectional_run, tmp_path, **morph).metrics["morph/success"] > 0.9
    restore = {"part": "restore", "source": 0, "region": [12, 4, 4, 20], "steps": 20}
    errors = run_task(bidirectional_run, tmp_path, **restore).metrics
    assert errors["restore/error_shown_damaged"] < errors["restore/error_before"]


def test_explaining_shows_each_layers_energy_and_image(pcn_run, bidirectional_run, tmp_path):
    found = run_task(pcn_run, tmp_path, figures=True, part="explain")
    assert [picture.name for picture in found.pictures] == ["layer_energies", "layer_images"]
    first, *_, last = rows(tmp_path / "layers.csv")
    assert float(first["up_1"]) == 0 < float(last["up_1"])
    assert float(last["up_3"]) < float(first["up_3"])
    run_task(bidirectional_run, tmp_path, part="explain")
    assert {"down_1", "up_3"} < set(rows(tmp_path / "layers.csv")[0])


@pytest.mark.parametrize("name", ["pcn_run", "bidirectional_run"])
def test_the_first_layers_image_resembles_the_input(name, request, digits):
    x = digits[0][:1]
    image = pplightning.load(request.getfixturevalue(name)).layer_images(x)["layer 1"]
    assert np.corrcoef(image.flatten(), x.flatten())[0, 1] > 0.6


def test_a_drawn_digit_has_strokes_where_a_mean_digit_has_a_blur(bidirectional_run, digits):
    drawn = pplightning.load(bidirectional_run).draw(torch.eye(10))[:, 0].numpy()
    means = np.stack([digits[0][digits[1] == digit].mean(0) / 255 for digit in range(10)])
    ours, theirs = ((abs(x - 0.5) < 0.3).mean() for x in (drawn, means))
    assert ours < 0.7 * theirs and (drawn.max((1, 2)) == 1).all()


def test_two_processes_learn_what_one_does(tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    train(one, *SMALL, "trainer.accelerator=cpu").succeeds()
    train(two, *SMALL, "trainer=ddp", "trainer.devices=2", "trainer.accelerator=cpu").succeeds()
    ours, theirs = (checkpoint(run)["state_dict"] for run in (one, two))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)
