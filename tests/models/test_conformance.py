"""What holds for every kind of classifier."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import pplightning
from pplightning import InputError
from pplightning.data.characters import CharacterTrajectories
from pplightning.models import storage
from pplightning.models.generative import GenerativeClassifier
from tests.pretend_device import DEVICE, PretendDevice
from tests.signals import gestures

DIGITS = ("data=mnist_sample", "score=[]", "report=false")


KINDS = ["demo", "supervised", "egem", "experts", "nearest", "images", "objects", "scenes"]
KINDS += ["pcn", "bidirectional"]


@pytest.fixture(scope="module", params=KINDS)
def case(request, trained, digits, characters_root, device):
    x = digits[0][:7]
    if request.param in ("nearest", "images"):
        experiment = "nearest_mnist" if request.param == "nearest" else "experts_mnist"
        run = trained(request.param, f"experiment={experiment}", *DIGITS)
    else:
        run = request.getfixturevalue(f"{request.param}_run")
    if request.param == "egem":
        x = CharacterTrajectories(root=characters_root).test.x[::4]
    elif request.param == "experts":
        x = gestures(2, seed=3)[0]
        x[2][:, 10:20] = np.nan
    elif request.param in ("objects", "scenes"):
        x = x.copy()
        x[1::3, ::3, ::2] = 200  # some need inference, and the others stop at the first pass
    return pplightning.load(run, device), x


def test_probabilities_sum_to_one_and_name_the_prediction(case):
    model, x = case
    probabilities = model.predict_proba(x)
    assert probabilities.shape == (len(x), len(model.classes))
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    np.testing.assert_array_equal(model.predict(x), model.classes[probabilities.argmax(1)])


def test_a_result_does_not_depend_on_the_batch_or_the_chunk(case):
    model, x = case
    together, small = model.predict_proba(x), copy.deepcopy(model)
    small.chunk = 3
    np.testing.assert_allclose(small.predict_proba(x[::-1])[::-1], together, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(x[1:2]), together[1:2], atol=1e-4)


def test_predicting_changes_nothing_and_ignores_the_callers_mode(case):
    model, x = case
    state, given, first = (
        copy.deepcopy(model.state_dict()),
        copy.deepcopy(x),
        model.predict_proba(x),
    )
    fresh = copy.deepcopy(model).train()
    with torch.inference_mode(), torch.autocast(model.device.type):
        np.testing.assert_array_equal(fresh.predict_proba(x), first)
    np.testing.assert_array_equal(fresh.predict_proba(x), first)
    torch.testing.assert_close(fresh.state_dict(), state, rtol=0, atol=0)
    np.testing.assert_equal(x, given)


def test_saving_and_loading_keeps_every_digit(case, tmp_path):
    model, x = case
    storage.save(model, tmp_path / "copy.ckpt")
    found = pplightning.load(tmp_path / "copy.ckpt", model.device).predict_proba(x)
    np.testing.assert_array_equal(found, model.predict_proba(x))


def test_an_explanation_agrees_with_the_prediction(case):
    model, x = case
    if not isinstance(model, GenerativeClassifier):
        with pytest.raises(InputError, match="not generative"):
            model.explain(x)
        return
    belief, readout = model.explain(x, trace=True), model.classify(x)
    torch.testing.assert_close(belief.probabilities, readout.probabilities)
    torch.testing.assert_close(belief.best(belief.free_energy), readout.free_energy)
    seen = belief.precision > 0
    torch.testing.assert_close(belief.error, (belief.observed[:, None] - belief.prediction) * seen)
    torch.testing.assert_close(belief.trace.prediction[:, -1], belief.prediction)
    start, end = belief.trace.free_energy[:, [0, -1]].amin(2).mean(0)
    assert end < start
    parts = sum(account.energy for account in belief.terms.values() if account.energy is not None)
    torch.testing.assert_close(parts, belief.free_energy)
    torch.testing.assert_close(sum(belief.trace.energies.values()), belief.trace.free_energy)


def test_tensors_are_read_as_arrays_are(case):
    model, x = case
    images = isinstance(x, np.ndarray)
    tensors = torch.tensor(x)[:, None] / 255 if images else list(map(torch.tensor, x))
    np.testing.assert_allclose(model.predict_proba(tensors), model.predict_proba(x), atol=1e-4)


def test_threads_can_share_a_model(case):
    model, x = case
    if not isinstance(model, GenerativeClassifier):
        pytest.skip("It has no inference.")
    inference, expected = model.inference, model.predict_proba(x[:2])

    def work(number):
        model.using(steps=number % 2).predict(x[:2])
        return model.explain(x[:2], trace=True).probabilities

    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(work, range(4)):
            np.testing.assert_allclose(found, expected, atol=1e-5)
    assert model.inference == inference


def test_blank_and_noise_are_unknown_and_real_inputs_are_not(case):
    model, x = case
    if not isinstance(model, GenerativeClassifier):
        pytest.skip("It has no unknown score.")
    random, shape = np.random.default_rng(0), np.shape(x[0])
    strange = [np.zeros(shape), np.full(shape, 0.5), random.random(shape), random.random(shape)]
    assert model.is_unknown(strange).all()
    assert model.is_unknown(x).mean() < 0.5


def test_another_device_gives_the_same_answers_without_waiting_for_each_step(case):
    model, x = case
    if model.device.type != "cpu":
        pytest.skip("This is a real device.")
    x, expected = x[:3], model.predict_proba(x[:3])
    with PretendDevice() as pretend:
        moved = copy.deepcopy(model).to(DEVICE)
        np.testing.assert_allclose(moved.classify(x).probabilities, expected, atol=2e-3)
        if not isinstance(model, GenerativeClassifier):
            return
        moved.using(steps=1).explain(x, trace=True)
        counts = []
        for steps, size in ((1, 2), (1, 2), (3, 2), (1, 3), (3, 3)):  # the third may have gaps
            (observed,) = moved.observe(x[:size])
            pretend.counts.clear()  # the first call makes the constants
            moved.using(steps=steps).engine.solve(observed)
            counts.append(+pretend.counts)
    assert counts[1] == counts[2] and counts[3] == counts[4] and not counts[1]["uploads"]
    assert not counts[1] or hasattr(model, "examples")  # few-shot terms sort by class, once


def test_nothing_is_refused(case):
    model, x = case
    with pytest.raises(InputError, match="There are no"):
        model.predict(x[:0])


def test_reading_with_a_trace_gives_the_answers_of_classify(case):
    model, x = case
    if not hasattr(model, "read_with_trace"):
        pytest.skip("The model is not generative.")
    (traced, _), plain = model.read_with_trace(*model.observe(x[:3])), model.classify(x[:3])
    torch.testing.assert_close(vars(traced), vars(plain), atol=1e-4, rtol=1e-3)
