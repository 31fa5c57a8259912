"""Adding examples to a fitted model, and what its held-out examples show."""

import weakref

import numpy as np
import pytest
import torch
from scipy import optimize, special
from sklearn.metrics import roc_auc_score

import pplightning
from pplightning import ExpertClassifier
from pplightning.inference.starts import Bank
from pplightning.methods.fewshot import fitting, precisions
from tests.signals import gestures


def test_classes_and_columns_stay_sorted_when_a_label_sorts_first():
    model = ExpertClassifier().fit(*gestures(3, names=("eight", "swipe", "zigzag")))
    model.add_class("circle", gestures(3, names=["circle"])[0])
    x, y = gestures(3, seed=1)
    assert model.classes_.tolist() == sorted(set(y))
    assert roc_auc_score(y, model.predict_proba(X=x), multi_class="ovr") == 1


def test_partial_fit_adds_to_old_classes_and_new_and_survives_saving(tmp_path):
    (x, y), model = gestures(3), ExpertClassifier()
    model.partial_fit(X=x[:6:2], y=y[:6:2], names=["a", "b", "c"]).save(tmp_path / "first.ckpt")
    model = pplightning.load(tmp_path / "first.ckpt").partial_fit(x[1::2], y[1::2])
    assert model.model_.owners.bincount().tolist() == [3, 3, 1, 2]
    assert model.model_.names[:2] == ["a", "b"] and model.n_features_in_ == 2
    assert model.score(*gestures(5, seed=1)) == 1


def test_teaching_an_example_again_corrects_its_label():
    x, y = gestures(3)
    model = ExpertClassifier().fit(x, ["eight", *y[1:]])
    (example, _, answer), *_ = model.model_.held_out.mistakes()
    assert (model.model_.names[example], model.classes_[answer]) == ("0", "circle")
    model.partial_fit(x[:1], ["circle"])
    assert model.model_.owners.bincount().tolist() == [3] * 4
    assert not model.model_.held_out.mistakes()


def test_copies_of_an_example_count_once():
    (x, y), test = gestures(3), gestures(2, seed=1)[0]
    once, thrice = (ExpertClassifier().fit(x * n, np.tile(y, n)) for n in (1, 3))
    np.testing.assert_allclose(thrice.predict_proba(test), once.predict_proba(test), atol=1e-4)
    np.testing.assert_array_equal(thrice.is_unknown(test), once.is_unknown(test))


def test_the_precisions_are_the_mode_that_scipy_finds():
    random = np.random.default_rng(0)
    truth, energies = random.integers(3, size=60), random.normal(size=(60, 3, 2))
    energies[np.arange(60), truth, 0] -= 2  # only the first term knows the class
    covariance = precisions._SHARED**2 + 0.3**2 * np.eye(2)

    def surprise(logs):
        answers = special.log_softmax(-energies @ np.exp(logs), 1)
        return -answers[np.arange(60), truth].sum() + logs @ np.linalg.solve(covariance, logs) / 2

    factors, loss = precisions.fitted_factors(torch.tensor(energies), torch.tensor(truth), 0.3)
    expected = optimize.minimize(surprise, np.zeros(2))
    np.testing.assert_allclose(factors.log(), expected.x, atol=1e-2)
    assert loss == pytest.approx(expected.fun, abs=1e-2) and factors[0] > 1.5 * factors[1]


def test_a_fit_holds_one_fold_s_banks_at_a_time(monkeypatch):
    banks, alive, fill = weakref.WeakSet(), [], Bank._fill

    def counted(bank, *arguments):
        banks.add(bank)
        alive.append(len(banks))
        return fill(bank, *arguments)

    monkeypatch.setattr(Bank, "_fill", counted)
    ExpertClassifier().fit(*gestures(4))
    ExpertClassifier("images").fit(np.random.default_rng(0).random((8, 9, 9)), [0, 1] * 4)
    assert alive == [1, 2, 3] * 4 + [1] * 4  # a fold of sequences tries three warps


def test_of_very_many_classes_only_some_are_held_out():
    owners = torch.arange(1500).repeat_interleave(torch.tensor([1, 2, 3] * 500))
    held = owners[torch.stack(fitting._folds(owners)).any(0)]
    assert 300 <= len(held) <= 400 and (held % 3 > 0).all() and held.max() > 1490
