import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score

import pplightning
from pplightning import ExpertClassifier, InputError
from pplightning.data.vision import MNISTSample
from pplightning.inference import Observation, State
from pplightning.methods.fewshot.sequences.motifs import Motifs
from tests.signals import gestures

THREE = ("circle", "eight", "swipe")


@pytest.fixture(scope="module")
def fitted():
    return ExpertClassifier().fit(*gestures(4))


def test_it_works_in_scikit_learn_silently(fitted, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = gestures(4)
    assert cross_val_score(clone(fitted), x, y, cv=2).mean() == 1
    search = GridSearchCV(ExpertClassifier(), {"steps": np.arange(2)}, cv=2).fit(x, y)
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())
    search.best_estimator_.save("best.ckpt")
    for copy in (pickle.loads(pickle.dumps(search.best_estimator_)), pplightning.load("best.ckpt")):
        assert copy.get_params() == search.best_estimator_.get_params()
        np.testing.assert_array_equal(copy.predict_proba(x), search.predict_proba(x))
    with pytest.raises(NotFittedError):
        ExpertClassifier().predict(x)


@pytest.mark.parametrize("counts", [(1, 1, 1, 1), (1, 2, 5, 9)])
def test_classes_may_have_one_example_or_unequal_numbers(counts):
    x, y = gestures(9)
    chosen = [9 * place + i for place, count in enumerate(counts) for i in range(count)]
    model = ExpertClassifier().fit([x[i] for i in chosen], y[chosen])
    assert model.score(*gestures(10, seed=1)) >= 0.95


def test_units_and_padding_do_not_matter(fitted):
    (x, y), (test, _) = gestures(4), gestures(3, seed=1)
    for change in (
        lambda s: 1000 * s + np.array([[5e4], [-3]]),
        lambda s: np.pad(s, ((0, 0), (0, 90 - s.shape[1]))),
        lambda s: np.pad(s, ((0, 0), (0, 90 - s.shape[1])), constant_values=np.nan),
    ):
        found = (
            ExpertClassifier().fit(list(map(change, x)), y).predict_proba(list(map(change, test)))
        )
        np.testing.assert_allclose(found, fitted.predict_proba(test), atol=1e-3)


def test_padded_input_is_read_by_a_model_of_unpadded_examples(fitted):
    x, _ = gestures(2, seed=1)
    padded = np.stack([np.pad(s, ((0, 0), (0, 120 - s.shape[1]))) for s in x])
    np.testing.assert_array_equal(fitted.predict_proba(padded), fitted.predict_proba(x))


def test_rhythms_of_any_phase_are_told_apart():
    random, t = np.random.default_rng(0), np.arange(120)
    y = np.tile([7, 9, 12], 14)
    x = np.sin(2 * np.pi * (t / y[:, None] + random.random((42, 1)))) + random.normal(
        0, 0.2, (42, 120)
    )
    assert ExpertClassifier().fit(x[:12], y[:12]).score(x[12:], y[12:]) == 1


def test_a_new_class_is_unknown_until_it_is_added():
    model, (x, y) = ExpertClassifier().fit(*gestures(4, names=THREE)), gestures(10, seed=1)
    strange = y == "zigzag"
    assert roc_auc_score(strange, model.unknown_score(x)) > 0.99
    assert model.is_unknown(x)[strange].all() and model.is_unknown(x)[~strange].mean() < 0.2

    model.add_class("zigzag", gestures(3, seed=2, names=["zigzag"])[0])
    assert model.score(x, y) == 1 and model.is_unknown(x).mean() < 0.2
    with pytest.raises(InputError, match="already has"):
        model.add_class("circle", x[:2])


def test_labels_come_back_as_they_were_given(tmp_path):
    x, _ = gestures(2)
    model = ExpertClassifier().fit(x[:6], [10, 10, -1, -1, 3, 3]).add_class("q", x[6:])
    model.save(tmp_path / "model")
    assert pplightning.load(tmp_path / "model").predict(x[::2]).tolist() == [10, -1, 3, "q"]


def test_a_gap_is_classified_and_filled_better_than_by_a_line(fitted):
    x, y = gestures(5, seed=1)
    gappy, ours, lines = [sample.copy() for sample in x], [], []
    for sample in gappy:
        sample[:, 15:30] = np.nan
    assert fitted.score(gappy, y) == 1
    for whole, restored in zip(x, fitted.restore(gappy), strict=True):
        np.testing.assert_array_equal(restored[:, :15], whole[:, :15])
        ours.append(np.mean((restored - whole)[:, 15:30] ** 2))
        lines.append(
            np.mean((np.linspace(whole[:, 14], whole[:, 30], 17).T - whole[:, 14:31]) ** 2)
        )
    assert np.mean(ours) < np.mean(lines) / 4
    masked = fitted.explain(x, [~np.isnan(sample) for sample in gappy])
    np.testing.assert_array_equal(masked.probabilities, fitted.predict_proba(gappy))


def test_motifs_redraw_an_example_from_its_own_windows():
    random = torch.Generator().manual_seed(0)
    groups = torch.randn(2, 3, 2, 40, generator=random).cumsum(3)
    observed, state = Observation(groups[1][:1]), State(torch.arange(2)[None], {})
    motifs = Motifs(groups, level=1, floor=0.01)  # a class holds all windows of its own example
    torch.testing.assert_close(motifs.predict(state, observed)[0, 1], observed.values[0])
    assert motifs.energy(state, observed)[0, 1].item() == pytest.approx(np.log(0.01), abs=0.01)


def test_four_digits_a_class_beat_nearest_neighbour_by_far(digits):
    examples, (x, y) = MNISTSample(shots=4).train, (array[:150] for array in digits)
    model = ExpertClassifier("images").fit(examples.x, examples.labels)
    assert model.score(x, y) > 0.85
    inverted = ExpertClassifier("images").fit(255 - examples.x, examples.labels)
    np.testing.assert_allclose(
        inverted.predict_proba(255 - x[:9]), model.predict_proba(x[:9]), atol=0.01
    )
    mask = np.ones((28, 28), bool)
    mask[:, :9] = False
    assert (model.explain(x[:40], mask).probabilities.argmax(1).numpy() == y[:40]).mean() > 0.7


def test_colour_counts_and_sizes_may_differ():
    def square(colour, side):
        return np.pad(np.full((side, side, 3), colour, np.uint8), ((4, 4), (4, 4), (0, 0)))

    model = ExpertClassifier("images").fit(
        [square((200, 0, 0), 20), square((0, 0, 200), 31)], ["r", "b"]
    )
    assert model.predict([square((0, 30, 255), 20), square((255, 30, 0), 31)]).tolist() == [
        "b",
        "r",
    ]


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ([], [], "no sequences"),
        (np.ones((2, 1, 9)), [1], "2 examples need 2 labels"),
        (np.ones((2, 1, 9)), ["a", None], "Sample 1 has no label"),
        ([np.ones((1, 9)), np.ones((2, 9))], [1, 2], "Sample 1 .* shape"),
        ([np.ones((1, 9)), np.full((1, 9), np.inf)], [1, 2], "Sample 1 .* not finite"),
        ([np.ones((1, 9)), np.full((1, 9), np.nan)], [1, 2], "Sample 1 .* no observed value"),
        (np.ones((2, 300, 9)), [1, 2], "over the limit"),
        (np.ones((2, 45, 2)), [1, 2], r"\(n, channels, time\)"),
        (np.ones((2, 1, 9)), ["a", np.nan], "Sample 1 has no label"),
        (np.ones((2, 1, 9)), [0.0, 0.37], "continuous"),
    ],
)
def test_bad_examples_are_named(x, y, cause):
    with pytest.raises(InputError, match=cause):
        ExpertClassifier().fit(x, y)


def test_flat_and_tiny_sequences_give_finite_answers():
    x = [np.zeros((2, 1)), np.zeros((2, 5)), np.ones((2, 2)), np.ones((2, 3000))]
    model = ExpertClassifier().fit(x, list("aabb"))
    assert model.predict(x).tolist() == list("aabb")
