import copy

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import Ridge

import pplightning as pp
from pplightning import ExpertClassifier
from pplightning.data.photos import Photos
from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.inputs.photos import PhotoInputs
from pplightning.methods.fewshot.photos.terms import Share
from pplightning.methods.fewshot.training import FewShot
from pplightning.networks import backbone
from pplightning.report.content import Look
from tests.backbones import tiny_weights
from tests.pretend_device import DEVICE, PretendDevice

COLOURS = {"moss": (0.2, 0.6, 0.2), "rust": (0.7, 0.3, 0.1), "sky": (0.3, 0.5, 0.8)}
LABELS = [*COLOURS] * 3


def photo(random, label, size=(60, 80)):
    """A cloudy surface of the label's colour."""
    clouds = Image.fromarray(random.random((5, 5), np.float32))
    shade = np.asarray(clouds.resize(size[::-1], Image.Resampling.BILINEAR))[..., None]
    return (255 * (0.7 + 0.5 * shade) * COLOURS[label]).astype(np.uint8)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return tiny_weights(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="module")
def examples():
    random = np.random.default_rng(1)
    return [photo(random, label, random.integers(40, 120, 2)) for label in LABELS]


@pytest.fixture(scope="module")
def model(weights, examples):
    names = [f"{label}/{number}.jpg" for number, label in enumerate(LABELS)]
    return ExpertClassifier("photos", weights=weights).fit(examples, LABELS, names)


def test_a_result_does_not_depend_on_the_batch_or_the_shape(model, random):
    photos = [
        photo(random, *pair) for pair in zip(COLOURS, [(30, 200), (90, 90), (300, 70)], strict=True)
    ]
    assert model.predict(photos).tolist() == [*COLOURS]
    alone = [model.unknown_score([one])[0] for one in photos]
    np.testing.assert_allclose(model.unknown_score(photos), alone, atol=1e-3)


@pytest.mark.parametrize("size", [(100, 100), (300, 400), (1000, 250), (9, 5000)])
def test_a_photograph_keeps_its_proportions(size):
    rows, columns = PhotoInputs(224).grid(*size)
    assert 180 < rows * columns <= 256
    assert rows / columns == pytest.approx(size[0] / size[1], rel=0.05, abs=0.01)


def test_a_saved_model_needs_no_other_file(weights, examples, tmp_path, monkeypatch, random):
    monkeypatch.setattr(backbone, "download", lambda: weights)
    model = ExpertClassifier("photos").fit(examples[:2] + examples[3:5], LABELS[:2] * 2)
    model.save(tmp_path / "model.ckpt")
    monkeypatch.delattr(backbone.Backbone, "pretrained")
    loaded = pp.load(tmp_path / "model.ckpt")
    np.testing.assert_allclose(loaded.unknown_score(examples), model.unknown_score(examples), 1e-4)
    loaded.add_class("sky", examples[2::3])
    assert loaded.predict([photo(random, label) for label in COLOURS]).tolist() == [*COLOURS]


def test_the_explanation_names_the_photograph_that_matched(model, examples):
    belief, inner = model.explain([examples[4]]), model.model_
    matches, unexplained = inner.reasons(belief, Look("image", inner.inputs.drawable))
    assert "best: rust/4.jpg" in matches.caption
    assert unexplained.name == "unexplained"
    assert belief.terms["patches"].error.max() < 0.01


def test_good_parts_alone_find_a_defect_and_a_mask_hides_it(weights, random):
    good = [photo(random, "moss", (84, 168)) for _ in range(9)]
    model = ExpertClassifier("photos", weights=weights).fit(good[:8], ["good"] * 8)
    flawed = good[8].copy()
    flawed[20:36, 120:140] = (200, 0, 200)
    assert model.is_unknown([flawed])[0]
    (errors,) = model.unexplained([flawed])
    row, column = np.unravel_index(errors.argmax(), (84, 168))
    assert errors.shape == (84, 168) and 20 <= row < 36 and 120 <= column < 140

    mask = np.ones((84, 168), bool)
    mask[12:44, 112:148] = False
    hidden = [model.explain([one], mask) for one in (flawed, good[8])]
    torch.testing.assert_close(hidden[0].free_energy, hidden[1].free_energy)
    assert hidden[0].terms["patches"].error.max() < 0.2 * errors.max()


def test_blank_images_and_noise_are_unknown(model, random):
    blank = np.full((60, 80, 3), COLOURS["sky"])
    assert model.is_unknown([blank, random.random((60, 80, 3))]).all()


def test_with_turns_a_turned_example_is_still_itself(weights, examples):
    model = ExpertClassifier("photos", turns=True, weights=weights).fit(examples[:6], LABELS[:6])
    turned = np.rot90(examples[3])
    belief = model.explain([turned])
    assert model.model_.names[belief.best(belief.terms["layout"].examples)[0, 0]] == "3"
    assert model.unexplained([turned])[0].max() < 0.01


def test_another_device_gives_the_same_answers(model, examples):
    expected = model.unknown_score(examples[:2])
    with PretendDevice():
        moved = copy.deepcopy(model.model_).to(DEVICE)
        np.testing.assert_allclose(moved.unknown_score(examples[:2]), expected, atol=0.05)
        assert moved.explain(examples[:2]).terms["layout"].error.shape == (2, 3, 3, 96, 96)


def test_too_many_photographs_are_refused(model, examples, monkeypatch):
    monkeypatch.setattr("pplightning.methods.fewshot.photos.experts._MOST_VIEWS", 10)
    with pytest.raises(InputError, match="11 photographs are over the limit of 10"):
        model.partial_fit(examples[:2], LABELS[:2])


def test_shares_are_those_of_ridge_regression():
    gists = torch.randn(14, 1, 20, generator=torch.Generator().manual_seed(0))
    observed, owners = Observation(gists, None, {"gist": gists}), torch.arange(9) // 3
    unit = torch.nn.functional.normalize(gists[:, 0], dim=1).numpy()
    ridge = Ridge(0.3 * unit[:9].var(0).sum()).fit(unit[:9], np.eye(3)[owners])
    found = Share("gist", observed[:9], owners, ridge=0.3).energies(observed[9:])
    np.testing.assert_allclose(1 - found, ridge.predict(unit[9:]) - 1 / 3, atol=1e-4)


def test_a_folder_of_photographs_is_fitted_unsquashed(weights, examples, tmp_path):
    for number, (image, label) in enumerate(zip(examples, LABELS, strict=True)):
        (tmp_path / label).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / label / f"{number}.png")
    data = Photos(str(tmp_path), size=56)
    assert data.train.x[0].shape[0] != data.train.x[0].shape[1]
    run = FewShot(data, {"weights": weights})
    assert run.findings.metrics["train/held_out_accuracy"] == 1
    assert any("data.size=56" in note for note in run.findings.notes)
