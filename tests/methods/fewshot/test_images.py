import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import pplightning as pp
from pplightning import ExpertClassifier
from pplightning.data.user import Files
from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.inference.deformations.images import ImageWarp
from pplightning.inputs.symbols import SymbolInputs
from pplightning.methods.fewshot.images.compiled_warp import CompiledWarp

SHAPES = {
    "ring": [(np.cos(t), np.sin(t)) for t in np.linspace(0, 2 * np.pi, 24)],
    "ell": [(-0.6, -1), (-0.6, 1), (0.7, 1)],
    "zed": [(-1, -1), (1, -1), (-1, 1), (1, 1)],
}


def drawn(random, shape, centre=(40, 40), radius=22, turn=0.0, page=(80, 80)):
    """A shape in an unsteady hand, dark on white."""
    points = np.array(SHAPES[shape]) + random.normal(0, 0.04, (len(SHAPES[shape]), 2))
    points = points @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
    points = points * radius * random.uniform(0.95, 1.05) + centre + random.normal(0, 1, 2)
    image = Image.new("L", page, 255)
    ImageDraw.Draw(image).line([tuple(point) for point in points], 0, max(2, radius // 7))
    return np.asarray(image)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def model():
    random, labels = np.random.default_rng(1), [*SHAPES] * 4
    return ExpertClassifier("images").fit([drawn(random, shape) for shape in labels], labels)


def test_margin_place_and_size_do_not_decide(model, random):
    pages = [drawn(random, shape) for shape in SHAPES]
    moved = [np.pad(page, ((10, 150), (200, 30)), constant_values=255) for page in pages]
    np.testing.assert_allclose(model.predict_proba(moved), model.predict_proba(pages), atol=0.02)
    np.testing.assert_allclose(model.unknown_score(moved), model.unknown_score(pages), atol=0.3)
    small = [drawn(random, shape, (250, 40), 14, page=(300, 120)) for shape in SHAPES]
    assert model.predict(small).tolist() == [*SHAPES]


def test_grey_paper_in_uneven_light_does_not_decide(model, random):
    light = np.linspace(0.5, 0.8, 200) + random.normal(0, 0.01, (150, 200))
    pages = [drawn(random, shape, (60, 90), page=(200, 150)) for shape in SHAPES]
    assert model.predict([light * (0.3 + 0.7 * p / 255) for p in pages]).tolist() == [*SHAPES]


@pytest.mark.parametrize(
    ("measure", "ways"),
    [
        ("size", lambda r: [{"radius": s, "centre": r.uniform(33, 47, 2)} for s in (14, 28)]),
        ("place", lambda r: [{"radius": r.integers(11, 17), "centre": (40, y)} for y in (20, 60)]),
    ],
)
def test_they_decide_where_the_examples_show_it(measure, ways, random):
    def rings(count):
        return [drawn(random, "ring", **way) for _ in range(count) for way in ways(random)]

    model = ExpertClassifier("images").fit(rings(4), [0, 1] * 4)
    assert model.score(rings(10), [0, 1] * 10) == 1
    assert max("place", "size", key=model.model_.inference.precisions.get) == measure


def test_the_explanation_is_drawn_where_the_symbol_is(model, random):
    belief = model.explain([drawn(random, "zed", (22, 56), 14)])
    left_over = belief.best(belief.error).square().sum()
    assert left_over < 0.25 * (1 - belief.observed).square().sum()


def test_a_frame_is_the_inks_centre_and_spread():
    page = np.zeros((1, 100, 100, 1), np.float32)
    page[0, 10:30, 60:80] = 1
    frame = SymbolInputs([1, 28, 28]).observe(page).features["frame"][0]
    reach = 2.85 * 0.4 / 12**0.5  # a uniform's deviation is its width over √12
    np.testing.assert_allclose(frame, [[reach, 0, 0.4], [0, reach, -0.6]], rtol=0.05, atol=1e-4)


def test_turns_free_the_orientation(random, tmp_path):
    labels = [*SHAPES] * 2
    model = ExpertClassifier("images", turns=True).fit([drawn(random, s) for s in labels], labels)
    model.save(tmp_path / "model.ckpt")
    model = pp.load(tmp_path / "model.ckpt")
    turned = [drawn(random, shape, turn=random.uniform(0, 6.3)) for shape in labels * 3]
    assert model.score(turned, labels * 3) == 1
    belief = model.explain(turned[:3])
    matched = belief.best(belief.terms["template"].examples)[:, 0]
    assert model.classes_[model.model_.owners[matched]].tolist() == [*SHAPES]
    with pytest.raises(InputError, match="not for sequences"):
        ExpertClassifier(turns=True).fit(np.ones((2, 1, 9)), [0, 1])


def test_blank_pages_and_noise_are_unknown(model, random):
    nonsense = [np.full((80, 80), level, np.uint8) for level in (0, 128, 255)]
    nonsense += [random.integers(0, 256, (side, side), np.uint8) for side in (28, 80)]
    assert model.is_unknown(nonsense).all()


def test_colour_images_that_go_badly_point_to_photos(random):
    blotches = np.kron(random.random((12, 4, 4, 3)), np.ones((1, 7, 7, 1)))
    with pytest.warns(UserWarning, match='kind="photos"'):
        model = ExpertClassifier("images").fit(blotches, [0, 1, 2] * 4)
    assert not model.model_.framed
    assert model.is_unknown([np.full((28, 28, 3), 0.5), random.random((28, 28, 3))]).all()


def test_files_of_symbols_are_not_shrunk_before_they_are_cut_out(tmp_path, random):
    for shape in SHAPES:
        (tmp_path / shape).mkdir()
        Image.fromarray(drawn(random, shape, page=(300, 100))).save(tmp_path / shape / "0.png")
    assert Files(str(tmp_path), size=28, pages=True).train.x.shape[1:3] == (100, 300)
    assert Files(str(tmp_path), size=28).train.x.shape[1:3] == (28, 28)


def test_the_compiled_warp_is_the_plain_one(random):
    def normal(*shape):
        return torch.tensor(random.normal(size=shape), dtype=torch.float32)

    images, grid, observed = normal(5, 9, 3, 7, 10), normal(45, 7, 10, 2), normal(5, 3, 7, 10)
    grid[0, 0, :3, 0] = torch.tensor([torch.inf, -torch.inf, 1])
    found, expected = (
        (
            warp.sampled(images.flatten(0, 1), grid),
            warp.slope_products(images, Observation(observed)),
        )
        for warp in (CompiledWarp(), ImageWarp())
    )
    torch.testing.assert_close(found, expected)
