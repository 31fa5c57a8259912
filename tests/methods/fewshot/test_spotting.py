import copy
import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

import pplightning
from pplightning import Event, ExpertClassifier, InputError
from pplightning.inputs.sequences import resampled
from pplightning.methods.fewshot.spotting import kernels
from pplightning.methods.fewshot.spotting.metric import aligned
from pplightning.models.events import matches
from tests.commands import ROOT
from tests.recordings import all_right, recording
from tests.signals import gestures


@pytest.fixture(scope="module")
def model():
    return ExpertClassifier().fit(*gestures(4))


def shuffled(each, seed=1):
    x, y = gestures(each, seed)
    order = np.random.default_rng(seed).permutation(len(x))
    return [x[i] for i in order], y[order]


def curves(count, channels, steps, seed):
    """Smooth random movements that start and end at rest."""
    noise = np.random.default_rng(seed).normal(size=(count, channels, 120))
    smooth = gaussian_filter1d(noise, 5) * np.hanning(120) ** 0.5
    return [resampled(x / x.std(), steps) for x in smooth]


def repeated(shapes, times, seed):
    random = np.random.default_rng(seed)
    x = [resampled(s, int(s.shape[1] * random.uniform(0.85, 1.15))) for s in shapes * times]
    varied = [v * random.uniform(0.8, 1.2) + random.normal(0, 0.05, v.shape) for v in x]
    return varied, [f"c{number}" for number in range(len(shapes))] * times


@pytest.mark.parametrize("rest", [60, 0])
def test_each_gesture_gives_one_event_at_its_place(model, rest):
    x, truth = recording(*shuffled(3), rest=rest)
    events = model.spot(x)
    assert all_right(events, truth)
    errors = np.abs([(e.start - t[1], e.end - t[2]) for e, t in zip(events, truth, strict=True)])
    assert np.median(errors) <= 5
    assert all(a.end <= b.start for a, b in pairwise(events))
    assert all(0.5 < event.confidence <= 1 for event in events)
    assert tuple(map(type, events[0])) == (str, int, int, float)


@given(st.lists(st.integers(0, 90), min_size=1, max_size=8).filter(any), st.integers(0, 5))
def test_a_stream_gives_the_events_of_spot_however_it_is_cut(model, sizes, seed):
    x, _ = recording(*shuffled(1, seed), rest=25 * seed)
    x[np.random.default_rng(seed).random(x.shape) < 0.02 * seed] = np.nan
    stream, edges = model.stream(), np.cumsum(np.resize(sizes, 8 * x.shape[1]))
    pieces = np.split(x, edges[edges < x.shape[1]], axis=1)
    events = [event for piece in pieces for event in stream.push(piece)] + stream.close()
    assert events and events == model.spot(x)


def test_events_come_soon_after_the_gesture_in_constant_memory(model):
    x, truth = recording(*shuffled(2))
    stream = model.stream()
    decided = [t + 1 for t, step in enumerate(x.T) for _ in stream.push(step)]
    delays = [(t - end) / (end - start) for t, (_, start, end) in zip(decided, truth, strict=True)]
    assert np.median(delays) < 1 / 3
    tracemalloc.start()
    sizes = []
    for _ in range(4):
        assert len(stream.push(x)) == len(truth)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[1] < x.nbytes / 2


def test_rest_gives_no_event_at_any_level(model):
    random = np.random.default_rng(0)
    noise = random.normal(0, 0.05, (2, 3000))
    drift = random.normal(0, 0.004, noise.shape).cumsum(1)
    for x in (
        0 * noise,
        noise,
        noise + 9.8,
        noise + drift,
        10 * noise,
        np.nan * noise,
        noise[:, :0],
    ):
        assert model.spot(x) == []


def test_gaps_and_another_offset_lose_no_gesture(model):
    x, truth = recording(*shuffled(2))
    assert all_right(model.spot(x + np.array([[2], [-1]])), truth)
    for _, start, end in truth:
        x[:, start + 20 : start + 26] = x[:, end + 15 : end + 45] = np.nan
    assert all_right(model.spot(x), truth)


@pytest.mark.parametrize(("channels", "steps"), [(1, 1000), (12, 20)])
def test_any_length_and_units_will_do(channels, steps):
    shapes, units = curves(3, channels, steps, 0), np.logspace(-3, 3, channels)[:, None]
    x, y = repeated(shapes, 3, 1)
    classifier = ExpertClassifier().fit([(take + 50) * units for take in x], y)
    signal, truth = recording(*repeated(shapes, 2, 2), rest=steps)
    assert all_right(classifier.spot((signal + 50) * units), truth)


def test_the_rest_around_the_examples_is_not_needed_between_gestures():
    shapes, random = curves(3, 3, 50, 3), np.random.default_rng(0)
    x, y = repeated(shapes, 3, 1)
    padded = [np.pad(take, [(0, 0), random.integers(30, 120, 2)]) for take in x]
    classifier = ExpertClassifier().fit([v + random.normal(0, 0.02, v.shape) for v in padded], y)
    signal, truth = recording(*repeated(shapes, 2, 2), rest=5)
    assert all_right(classifier.spot(signal), truth)


def test_a_gesture_that_begins_like_another_is_awaited():
    first, second = curves(2, 3, 40, 4)
    shapes = [first, np.hstack([first, second])]
    signal, truth = recording(*repeated(shapes, 3, 2))
    assert all_right(ExpertClassifier().fit(*repeated(shapes, 3, 1)).spot(signal), truth)


def test_background_silences_a_look_alike_and_outlasts_saving_and_teaching(tmp_path):
    one, other, later, twist = curves(4, 3, 60, 5)
    look_alikes = repeated([one + 0.4 * twist], 4, 3)[0]
    x, y = repeated([one, other], 1, 2)
    signal, truth = recording([*x, look_alikes[0]], [*y, ""])
    examples = repeated([one, other], 3, 1)
    assert len(ExpertClassifier().fit(*examples).spot(signal)) == 3

    classifier = ExpertClassifier().fit(*examples, background=look_alikes[1:])
    assert all_right(events := classifier.spot(signal), truth)
    classifier.save(tmp_path / "model.ckpt")
    for twin in (pplightning.load(tmp_path / "model.ckpt"), pickle.loads(pickle.dumps(classifier))):
        assert twin.spot(signal) == events

    stream = classifier.stream()
    classifier.add_class("a", repeated([later], 3, 4)[0])
    assert stream.push(signal) + stream.close() == events
    assert all_right(
        classifier.spot(np.hstack([signal, later])),
        [*truth, ("a", signal.shape[1], signal.shape[1] + 60)],
    )


def test_one_example_of_one_class_is_enough():
    shape, *others = curves(4, 3, 50, 6)
    signal, truth = recording([*repeated([shape], 2, 2)[0], *others], [7, 7, "", "", ""])
    events = ExpertClassifier().fit([shape], [7]).spot(signal)
    assert all_right(events, truth) and events[0].label == 7


def test_a_model_without_its_examples_lengths_still_spots():
    old = pplightning.load(ROOT / "tests/fixtures/format_1/sequence_experts.ckpt")
    old = getattr(old, "model_", old)
    events = old.spot(np.pad(old.raw_examples()[0], [(0, 0), (40, 40)], "edge"))
    assert matches(events, [(old.classes[0], 40, 56)])

    shapes = curves(2, 2, 128, 7)
    x, y = repeated(shapes, 3, 1)
    model = ExpertClassifier().fit([resampled(take, 128) for take in x], y).model_
    model.features.length.zero_()  # as format 1 has all examples of 128 steps or more
    signal, truth = recording(*repeated([resampled(s, 600) for s in shapes], 2, 2), rest=300)
    assert all_right(model.spot(signal), truth)


def test_bad_input_is_named_and_leaves_the_stream_as_it_was(model):
    x, _ = recording(*shuffled(1))
    stream = model.stream()
    events = stream.push(x[:, :30])
    for bad, cause in ((x.T, "Transpose"), (x + np.inf, "finite"), ([["a"], ["b"]], "numbers")):
        with pytest.raises(InputError, match=cause):
            stream.push(bad)
    assert events + stream.push(x[:, 30:]) + stream.close() == model.spot(x)
    with pytest.raises(InputError, match="closed"):
        stream.push(x)
    with pytest.raises(InputError, match="Background 1"):
        copy.deepcopy(model).partial_fit(*gestures(1), background=[x, x[:1]])
    with pytest.raises(InputError, match="for sequences"):
        ExpertClassifier("images").fit(np.eye(8)[None], [0]).spot(x)


def test_bins_hold_a_ramps_values_across_a_gap():
    ramp = np.arange(480.0)[:, None]
    ramp[200:300] = np.nan
    (bins,) = kernels.binned(ramp, np.array([0]), np.array([480]))
    whole = np.r_[1:9, 16:23]
    np.testing.assert_allclose(bins[whole, 0], 20 * whole + 9.5)
    np.testing.assert_allclose(bins[whole, 1], np.arange(30).std(), rtol=1e-5)
    np.testing.assert_allclose(bins[9:16, 0], 20 * np.arange(9, 16) + 9.5, atol=13)


def test_a_warp_costs_only_the_bins_that_it_holds():
    early, late = (np.eye(kernels.BINS, dtype=np.float32)[[place], :, None] for place in (9, 12))
    errors = kernels.warped_errors(early, np.concatenate([early, late]).transpose(1, 2, 0).copy())
    np.testing.assert_allclose(errors, [[0, 6 * kernels.HOLD]], atol=1e-6)
    np.testing.assert_allclose(aligned(late, early), early)


def test_an_event_needs_the_label_and_a_quarter_of_the_union():
    spans = [("a", 0, 25), ("a", 25, 100), ("b", 100, 200), ("a", 276, 300)]
    truth = [("a", 0, 100), ("a", 100, 200), ("a", 200, 300)]
    assert matches([Event(*span, 1.0) for span in spans], truth) == {0: 0}
