"""The statistics of sequences, their framing, and what counts as unknown."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from pplightning import ExpertClassifier
from pplightning.inference import Observation
from pplightning.inputs.sequences import resampled
from pplightning.methods.fewshot.sequences import filter_contests
from pplightning.methods.fewshot.sequences.duration import Duration
from pplightning.methods.fewshot.sequences.quantiles import quantiles
from pplightning.methods.fewshot.sequences.statistics import Statistics
from tests.signals import SHAPES, gestures


@pytest.fixture(scope="module")
def fitted():
    return ExpertClassifier().fit(*gestures(3))


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def held_out_score(x, y):
    """Four examples a class, where the classes take turns."""
    count = 4 * len(set(y))
    return ExpertClassifier().fit(x[:count], y[:count]).score(x[count:], y[count:])


@pytest.mark.parametrize(("channels", "steps"), [(1, 16), (3, 33), (11, 130)])
def test_the_compiled_contests_are_those_of_plain_convolutions(channels, steps):
    x = normal(18, channels, steps)
    found, expected = filter_contests.compiled(x, 2), filter_contests.convolved(x, 2)
    assert (
        found.isclose(expected, atol=1e-4).float().mean() > 0.999
    )  # a near tie may fall either way
    assert (found[:, :, filter_contests.FILTERS :].sum(2) >= steps).all()


@pytest.mark.parametrize("contests", [filter_contests.compiled, filter_contests.convolved])
def test_rounding_does_not_decide_the_contests_on_a_flat_stretch(contests):
    x = normal(4, 2, 100)
    x[..., 30:60], x[..., 80:] = 0.7, 0
    nudged = x * (1 + 2e-7 * normal(4, 2, 100).flip(2))
    assert contests(x, 1).isclose(contests(nudged, 1), atol=1e-3).float().mean() > 0.999


def test_the_first_quantiles_are_those_of_the_whole_sequence():
    x = normal(2, 1, 17)
    expected = np.quantile(x[:, 0], [0, 0.25, 0.5, 0.75, 1], axis=1).T
    expected[:, 1::2] -= x.mean(2).numpy()
    np.testing.assert_allclose(quantiles(x)[:, :5], expected, atol=1e-6)


def test_a_class_s_share_is_that_of_kernel_ridge_regression():
    x, owners = normal(14, 1, 30), torch.arange(9) // 3
    term = Statistics(lambda values: values[:, 0], x[:9], owners, bend=0.5)
    z = ((x[:, 0] - x[:9, 0].mean(0)) / x[:9, 0].std(0, correction=0)).tanh()
    z = z / (z[:9].view(3, 3, 30).var(1).mean(0) + 0.1)
    z = z / z[:9].square().sum(1).mean().sqrt()
    kernel = rbf_kernel(z, z[:9], gamma=0.25) / 0.5
    peer = KernelRidge(0.03, kernel="precomputed").fit(kernel[:9], np.eye(3)[owners] - 1 / 3)
    found = term.energies(Observation(x[9:]))
    np.testing.assert_allclose(-found, peer.predict(kernel[9:]), atol=1e-3)


def test_the_duration_costs_what_a_student_s_t_does():
    term = Duration(torch.tensor([40.0, 50, 90, 110]), torch.tensor([0, 0, 1, 1]))
    found = term.energies(Observation(torch.zeros(1), None, {"length": torch.tensor([55.0])}))[0]
    usual = np.log([40 * 50, 90 * 110]) / 2
    expected = -stats.t.logpdf(np.log(55), 3, usual, term.variance.sqrt()) / 2
    assert found.diff().item() == pytest.approx(np.diff(expected).item(), abs=1e-4)


@pytest.mark.parametrize("length", [3, 600, 1000, 1500, 9000])
def test_resampling_keeps_a_line_at_any_length(length):
    found = resampled(np.linspace(0, 1, length)[None], 1000)
    np.testing.assert_allclose(found[0], np.linspace(0, 1, 1000), atol=1e-3)


def test_fine_detail_of_a_long_sequence_tells_classes_apart():
    random, t, y = np.random.default_rng(0), np.arange(900), np.tile([3, 4], 10)
    x = np.sin(t / 80 + random.normal(0, 1, (20, 1))) + 0.1 * np.sin(2 * np.pi * t / y[:, None])
    assert held_out_score(x + random.normal(0, 0.05, x.shape), y) == 1


@pytest.mark.parametrize("cue", ["level", "size", "length"])
def test_the_frame_decides_where_the_examples_show_that_it_does(cue):
    random, x, y = np.random.default_rng(0), [], np.tile([1, 2], 12)
    for value in y:
        frame = {"level": 1, "size": 1, "length": 1} | {cue: value * random.uniform(0.95, 1.05)}
        shape = np.array(SHAPES["circle"](np.linspace(0, 1, int(50 * frame["length"]))))
        x.append(frame["level"] + frame["size"] * (shape + random.normal(0, 0.02, shape.shape)))
    assert held_out_score(x, y) == 1


def test_a_stroke_is_read_and_redrawn_wherever_and_however_large_it_is(fitted):
    x, y = gestures(3, seed=1)
    moved, further = ([size * s + place for s in x] for size, place in ((3, 40), (9, -700)))
    assert fitted.score(moved, y) == 1 and fitted.is_unknown(moved).mean() < 0.2
    np.testing.assert_allclose(
        fitted.predict_proba(further), fitted.predict_proba(moved), atol=1e-3
    )
    belief = fitted.explain(moved[:2])
    assert belief.best(belief.error).square().mean() < 0.05 * belief.observed.var(2).mean()


def test_every_term_but_the_duration_points_to_the_stretch_and_channel_that_decide():
    x = np.sin(np.linspace(0, 9, 64)) + np.random.default_rng(0).normal(0, 0.05, (9, 2, 64))
    x[::2, 1, 41:47] += 1.5
    belief = ExpertClassifier().fit(x[:8], np.arange(8) % 2).explain(x[8:])
    for name in ("template", "motifs", "patterns", "quantiles"):
        own, rival = belief.terms[name].error[0].square()
        channel, step = divmod(int((rival - own).argmax()), 64)
        assert channel == 1 and 40 <= step < 48, name


@pytest.mark.parametrize(("shots", "classes"), [(1, 1), (1, 2), (2, 3), (4, 1)])
def test_few_examples_flag_strangers_and_emptiness_but_not_their_own_kind(shots, classes):
    names, random = list(SHAPES)[:classes], np.random.default_rng(0)
    model, (x, y) = ExpertClassifier().fit(*gestures(shots, names=names)), gestures(10, seed=1)
    flagged, known = model.is_unknown(x), np.isin(y, names)
    assert flagged[known].mean() <= 0.1 and flagged[~known].mean() > 0.8
    empty = [0.3 + random.normal(0, size, (2, 50)) for size in (0, 0.01, 1) for _ in range(4)]
    assert model.is_unknown([*empty, 0.001 * x[0]]).all()


def test_a_missing_stretch_or_channel_is_not_strange(fitted):
    x, _ = gestures(4, seed=1)
    for sample in x[::2]:
        sample[:, 20:30] = np.nan
    for sample in x[1::2]:
        sample[1, 10:35] = np.nan
    assert fitted.is_unknown(x).mean() < 0.2


def test_a_model_without_some_examples_keeps_the_rest_and_leaves_the_original_alone(fitted):
    smaller = fitted.model_.without([0, 1, 2, 4])
    assert smaller.classes.tolist() == ["eight", "swipe", "zigzag"]
    assert smaller.names == ["3", *map(str, range(5, 12))] and len(fitted.model_.names) == 12


def test_format_1_s_gain_is_undone(fitted):
    x = normal(3, 2, 20) * torch.tensor([0.02, 1, 30])[:, None, None]
    stored = x / (x.square().mean((1, 2), keepdim=True) + 0.01) ** 0.25
    torch.testing.assert_close(fitted.model_.from_format_1(stored).values, x)


def test_a_doubtful_input_gets_its_most_probable_class_alone_as_in_a_batch(fitted):
    x = [resampled(sample, 50) for sample in gestures(3, seed=1)[0]]
    x += [(first + second) / 2 for first in x[::3] for second in x[1::3]]
    expected = fitted.classes_[fitted.predict_proba(x).argmax(1)]
    assert [fitted.predict([sample])[0] for sample in x] == expected.tolist()
