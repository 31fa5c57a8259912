import itertools

import numpy as np
import pytest
import torch
from scipy import fft, ndimage, stats
from sklearn.linear_model import Lasso

from pplightning.inference import Block, Engine, Inference, Observation, State
from pplightning.inference.deformations.images import Pose
from pplightning.inference.deformations.strokes import Pen, Polarity
from pplightning.inference.filters import blurred
from pplightning.inference.priors import Flat, Normal
from pplightning.inference.robust import Robust
from pplightning.methods.predictive.field import FieldUpdate, GaussianField, Trusted
from pplightning.methods.predictive.format_1 import painted, turned_back, turns
from pplightning.methods.predictive.sparse_code import ISTA, PatchErrors, Patches
from pplightning.networks.sparse import PatchDictionary


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_robust_energy_sums_over_every_occluder():
    x, prediction = torch.rand(2, 1, 1, 12, 12).double()
    x[..., 2:7, 3:9] = 0.9
    likelihood, state = Robust(floor=0.1, occluder=5), State.of(noise=torch.zeros(1, 1, 2).double())
    found = likelihood.energy(prediction[None], state, Observation(x)).item()

    image, rate = x[0, 0].numpy(), 1 / (1 + np.exp(3))
    logs = np.log((1 - rate) * stats.norm(prediction[0, 0], np.hypot(0.1, 0.15)).pdf(image) + rate)
    runs = [slice(a, a + n) for n in range(2, 8) for a in range(13 - n)]
    totals = [logs.sum()]
    for box in itertools.product(runs, runs):
        own = stats.norm(image[box].mean(), np.hypot(image[box].std(), 0.1)).logpdf(image[box])
        own += np.log((1 - rate) * 0.1 / np.hypot(0.1, 0.15))
        totals.append(logs.sum() - logs[box].sum() + own.sum() - 5)
    assert found == pytest.approx(-np.logaddexp.reduce(totals))
    precision = likelihood.precision(prediction[None], state, Observation(x))[0, 0, 0]
    assert precision[2:7, 3:9].max() < 0.05 * precision.max()


def test_a_pose_shifts_and_turns():
    image = torch.rand(1, 1, 1, 9, 9)

    def posed(*theta):
        return Pose(1, 1, 1).deform(image, State.of(pose=torch.tensor([[theta]])))

    torch.testing.assert_close(posed(0.5, 0, 0, 0)[..., :-2], image[..., 2:])
    torch.testing.assert_close(posed(0, 0, torch.pi / 2, 0), image.rot90(1, (3, 4)))


def test_a_pen_moves_a_strokes_edges_or_leaves_only_them():
    across = (3 - (torch.arange(15.0) - 7).abs()).mul(2).sigmoid()  # its edges are at 4 and 10
    stroke = across.expand(1, 1, 1, 15, 15)

    def drawn(*theta):
        return Pen(width=1).deform(stroke, State.of(pen=torch.tensor([[theta]])))[0, 0, 0, 7]

    for wider in (-2.0, 0.0, 2.0):  # the log odds fall by 2 a pixel
        assert drawn(wider, 0.0).sum() == pytest.approx(6 + wider, abs=0.1)
    assert sorted(drawn(0.0, 2.0).topk(2).indices.tolist()) == [4, 10] and drawn(0.0, 2.0)[7] < 0.01


def test_a_polarity_inverts_each_hypothesis_on_its_own():
    x = torch.rand(1, 2, 1, 5, 5)
    found = Polarity().deform(x, State.of(polarity=torch.tensor([[[0.0], [1.0]]])))
    torch.testing.assert_close(found, torch.stack([x[:, 0], 1 - x[:, 1]], 1))


def test_grain_excuses_gaps_in_a_stroke_but_not_marks_beside_it():
    stroke = torch.zeros(1, 1, 24, 24).index_fill(3, torch.arange(10, 13), 1)
    gaps, marks = stroke.clone(), stroke.clone()
    gaps[..., ::2, 10:13], marks[..., ::2, 2:5] = 0, 1

    def saving(x):
        states = (State.of(noise=torch.tensor([[[0, 0, grain]]])) for grain in (-9.0, 1.0))
        plain, grainy = (Robust(grain=True).energy(stroke[None], s, Observation(x)) for s in states)
        return (plain - grainy).item()

    assert saving(gaps) > 0 > saving(marks)


def scenes(count):
    """Smooth colour images with some fine detail."""
    grey = sum(w * blurred(torch.randn(count, 1, 24, 24), w) for w in (0.5, 1.5, 4))
    return (0.5 + 0.2 * grey + 0.5 * blurred(torch.randn(count, 3, 24, 24), 4)).clamp(0, 1)


@pytest.fixture
def field():
    field = GaussianField([3, 24, 24])
    field.fit(scenes(300))
    return field


def test_the_fields_basis_is_the_cosine_transform(field):
    x = scenes(2)
    waves = fft.dctn((x - field.mean).numpy(), axes=(2, 3), norm="ortho")
    expected = np.einsum("ck,nchw->nkhw", field.colours, waves)
    np.testing.assert_allclose(field.analyse(x), expected, atol=1e-4)
    torch.testing.assert_close(field.synthesise(field.analyse(x)), x)


@pytest.mark.parametrize(
    "damage",
    [
        lambda x: x + 0.2 * torch.randn_like(x),
        lambda x: x.where(torch.rand_like(x) > 0.2, torch.rand_like(x).round()),
        lambda x: x.index_fill(3, torch.tensor([5, 11, 17]), 1),
        lambda x: (blurred(x, 1.0) * 255).round() / 255,
    ],
    ids=["noise", "impulses", "lines", "blur"],
)
def test_a_field_undoes_damage_that_it_was_not_told_of(field, damage):
    clean = scenes(6)
    x, update = damage(clean), FieldUpdate()
    blocks = {"code": Block(Normal(), update)} | dict.fromkeys(
        ("noise", "trust"), Block(Flat(), update)
    )
    belief = Engine(field, Trusted(), blocks, 8).explain(Observation(x))
    restored = field.sharpened(belief.prediction[:, 0].lerp(x, belief.latents["trust"][:, 0]))
    assert (restored - clean).square().mean() < 0.7 * (x - clean).square().mean()


def test_paint_is_found_but_a_sky_is_left():
    x = scenes(2)
    x[0, :, 8:15, 6:14], x[1, :, :7] = 0.3, 1
    expected = torch.zeros(2, 1, 24, 24)
    expected[0, :, 8:15, 6:14] = 1
    assert torch.equal(painted(x), expected)


def sparse_engine(dictionary, shape, steps):
    patches = Patches(dictionary, shape)
    return Inference(**ISTA, steps=steps).engine(patches, PatchErrors(patches))


def test_inference_on_a_patch_solves_the_lasso():
    dictionary, image = PatchDictionary([1], 12, sparsity=0.3), torch.rand(1, 1, 6, 6)
    found = sparse_engine(dictionary, [1, 6, 6], 800).solve(Observation(image))
    lasso = Lasso(0.3 / 36, fit_intercept=False, positive=True, tol=1e-8)
    lasso.fit(dictionary.atoms.detach().T, dictionary.normalise(image.flatten())[0])
    np.testing.assert_allclose(found.state.latents["code"].flatten(), lasso.coef_, atol=1e-3)


def test_a_complete_dictionary_redraws_an_image_of_any_size():
    dictionary, images = PatchDictionary([2], 144, sparsity=0), torch.rand(2, 2, 14, 19)
    dictionary.fit_whitener(torch.rand(50, 2, 14, 19))
    dictionary.directions.data = torch.cat([torch.eye(72), -torch.eye(72)])
    belief = sparse_engine(dictionary, [2, 14, 19], 300).explain(Observation(images))
    torch.testing.assert_close(belief.prediction[:, 0], images, atol=1e-3, rtol=0)


@pytest.mark.parametrize("degrees", [-28, 16])
def test_a_turn_is_read_from_the_edges_and_undone(degrees):
    blocks = blurred(torch.rand(3, 1, 8, 8).kron(torch.ones(6, 6)), 0.8)
    slanted = torch.from_numpy(ndimage.rotate(blocks, -degrees, (2, 3), reshape=False))
    middle = (..., slice(10, -10), slice(10, -10))
    radians, odds = turns(slanted[middle])
    assert radians.rad2deg().tolist() == pytest.approx([degrees] * 3)
    assert (odds > 0).all() and (turns(blocks)[1] < 0).all()
    assert (turned_back(slanted, radians) - blocks)[middle].abs().max() < 0.03
