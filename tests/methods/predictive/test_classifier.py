import numpy as np
import pytest
import torch
from scipy import ndimage

import pplightning
from pplightning.data.corruptions import corrupt
from pplightning.inference import Observation, Status
from pplightning.methods.predictive.worlds import Scenes
from tests.commands import PREDICTIVE, checkpoint, infer, metrics, rows, train


@pytest.fixture(scope="module")
def model(objects_run):
    return pplightning.load(objects_run)


def damaged(digits, name, severity, count=80):
    images = torch.tensor(digits[0][:count, None] / 255).float()
    return corrupt(images, name, severity)[:, 0].numpy(), digits[1][:count]


def test_clean_images_stop_at_the_first_pass(model, digits):
    x, y = (array[:60] for array in digits)
    belief = model.explain(x)
    stopped = (belief.iterations == 0).numpy()
    assert stopped.mean() > 0.9 and (belief.status[stopped] == Status.CONVERGED).all()
    first_pass = model.using(steps=0).predict_proba(x)
    np.testing.assert_allclose(first_pass[stopped], belief.probabilities[stopped], atol=1e-5)
    assert (model.predict(x) == y).mean() > 0.9


@pytest.mark.parametrize("world", ["objects", "scenes"])
def test_the_answer_does_not_jump_where_inference_sets_in(request, digits, world):
    model = pplightning.load(request.getfixturevalue(f"{world}_run"))
    x, world = damaged(digits, "lines", 3, count=1)[0], model.perception.world
    first_pass = model.using(steps=0).predict_proba(x)
    misfits = world.misfits(next(model.observe(x)).values)[0].detach()
    for share, near in ((1e-4, True), (0.5, False)):
        world.limits = misfits - share * misfits.abs()
        assert model.explain(x).iterations.all()
        assert np.allclose(model.predict_proba(x), first_pass, atol=2e-3) == near


@pytest.mark.parametrize(
    ("misfit", "limit", "excess"),
    [(3, 2, 0.5), (1, 2, 0), (-1, -2, 0.5), (-3, -2, 0), (0, 0, 0), (3, np.inf, 0)],
)
def test_a_misfit_is_past_a_limit_of_either_sign_by_a_share_of_its_size(misfit, limit, excess):
    world = Scenes({"shape": [1, 16, 16]})
    world.limits, world.misfits = torch.tensor([float(limit)]), lambda _: torch.tensor([[misfit]])
    assert world.excess(torch.zeros(1, 1, 16, 16)).item() == excess


@pytest.mark.parametrize("name", ["impulse_noise", "lines", "shift"])
def test_inference_reads_what_the_feed_forward_pass_cannot(model, digits, name):
    x, y = damaged(digits, name, 3)
    before = (model.using(steps=0).predict(x) == y).mean()
    assert (model.predict(x) == y).mean() > max(0.5, before + 0.1)


def test_polarity_is_inferred_and_bars_at_the_sides_do_not_decide_it(model, digits):
    x = torch.tensor(digits[0][:30, None] / 255).float()
    for shown, inverted in ((1 - x, 1), (x.index_fill(3, torch.arange(-4, 4), 1), 0)):
        belief = model.believe(Observation(shown))  # past the preprocessing, which inverts paper
        assert (belief.best(belief.latents["polarity"]) == inverted).float().mean() > 0.9


def test_an_outline_is_explained_and_not_distrusted(model, digits):
    ink = digits[0][:30] > 100
    outlines = np.stack([ndimage.binary_dilation(one) for one in ink]) & ~ink
    distrust = model.explain(outlines).distrust()[:, 0]
    assert distrust[outlines].mean() < 0.35


def test_the_damage_is_what_gets_distrusted(model, digits):
    x = digits[0][:10].copy()
    x[:, :, 2] = 255
    distrust = model.explain(x).distrust()[:, 0]
    assert distrust[..., 2].mean() > 0.9 and distrust[..., 6:].mean() < 0.15


def test_the_head_leaves_the_features_alone_and_the_control_replaces_them(objects_run, tmp_path):
    key, short = (
        "dictionary.encoder.weight",
        ("trainer.limit_train_batches=1", "trainer.max_epochs=1"),
    )
    first = checkpoint(objects_run / "features", "best")["state_dict"]
    whole = checkpoint(objects_run)["state_dict"]
    for name, value in first.items():
        assert torch.equal(value, whole[name.replace("predictor.", "predictor.perception.")])
    settings = (*PREDICTIVE, *short, f"features={objects_run}", "model.untrained=true")
    train(tmp_path / "control", *settings).succeeds()
    control = checkpoint(tmp_path / "control")["state_dict"]
    assert not torch.equal(control[f"predictor.perception.{key}"], first[f"predictor.{key}"])


def test_robustness_compares_runs_on_the_same_images(objects_run, supervised_run, tmp_path):
    arguments = ("task=robustness", "samples=3", f"others=[{supervised_run}]")
    infer(out := tmp_path / "out", f"model={objects_run}", *arguments).succeeds()
    table = rows(out / "robustness.csv")
    readers = ["predictive_mnist, feed-forward", "predictive_mnist", "supervised_mnist"]
    assert list(table[0])[2:] == [*readers, "supervised_mnist, median filter"] and len(table) == 34
    mean = np.mean([float(row["predictive_mnist"]) for row in table[1:]])
    assert metrics(out)["damaged/predictive_mnist/accuracy"] == pytest.approx(mean)
    assert (out / "figures/robustness.png").exists() and (out / "figures/second_look.png").exists()


@pytest.mark.parametrize("world", ["objects", "scenes"])
def test_the_thesiss_tasks_work_in_both_worlds(request, tmp_path, world):
    run = f"model={request.getfixturevalue(f'{world}_run')}"
    infer(tmp_path / "explain", run, "task=explain", "damage=lines", "inference.steps=2").succeeds()
    assert (tmp_path / "explain/figures/explanation.png").exists()
    assert len({row["free_energy"] for row in rows(tmp_path / "explain/explain.csv")}) == 3
    infer(
        tmp_path / "morph", run, "task=morph", "source=1", "target=0", "steps=30", "report=false"
    ).succeeds()
    course = rows(tmp_path / "morph/morph.csv")
    assert float(course[-1]["free_energy"]) < float(course[0]["free_energy"])
    infer(tmp_path / "restore", run, "task=restore", "steps=10", "report=false").succeeds()
    errors = metrics(tmp_path / "restore")
    assert errors["restore/error_shown_whole"] < errors["restore/error_before"]


def test_the_sparse_code_can_take_the_worlds_place(objects_run, tmp_path):
    arguments = (f"model={objects_run}", "inference=sparse_code", "report=false", "task=morph")
    infer(tmp_path / "out", *arguments, "source=1", "target=0", "steps=80").succeeds()
    first, *_, last = rows(tmp_path / "out/morph.csv")
    assert float(first["p_0"]) < 0.2 and float(last["p_0"]) > 0.8


@pytest.mark.parametrize("world", ["objects", "scenes"])
def test_a_held_belief_is_read_without_looking_at_the_input(request, digits, world):
    model = pplightning.load(request.getfixturevalue(f"{world}_run"))
    held, *shown = (next(model.observe(digits[0][i : i + 1])) for i in range(3))
    model = model.imagining().using(steps=1)
    start = model.first_belief(held)
    first, second = (model.believe(x, start, True).trace.probabilities[0, 0] for x in shown)
    torch.testing.assert_close(first, second)
