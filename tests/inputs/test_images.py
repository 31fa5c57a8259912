import numpy as np
import pytest
from PIL import Image, ImageDraw

import pplightning
from pplightning import InputError
from pplightning.data.readers import read_samples
from pplightning.inputs.images import ImageInputs


@pytest.fixture(scope="module")
def model(demo_run):
    return pplightning.load(demo_run)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x / 255,
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x[..., None].repeat(3, 3),
        lambda x: list(x),
        lambda x: x.astype(np.uint16) * 16 + x // 16,  # 12 bits
        lambda x: [Image.fromarray(image).convert("P") for image in x],
        lambda x: [Image.fromarray(image.astype(np.float32)) for image in x],
        lambda x: np.asfortranarray(x[:, ::-1])[:, ::-1],
    ],
)
def test_every_spelling_of_an_array_gives_the_same_result(model, digits, convert):
    x = digits[0][:8]
    np.testing.assert_allclose(model.predict_proba(convert(x)), model.predict_proba(x), atol=1e-3)


@pytest.mark.parametrize("kind", [np.uint8, np.int64])
def test_integers_of_0_and_1_are_black_and_white(model, digits, kind):
    ink = digits[0][:8] > 127
    np.testing.assert_array_equal(model.predict_proba(ink.astype(kind)), model.predict_proba(ink))


def test_dark_digits_on_paper_are_read_like_light_ones(model, digits):
    x = digits[0][:100]
    for paper in (255 - x, 0.45 - 0.3 * x / 255):
        assert (model.predict(paper) == model.predict(x)).mean() >= 0.99


def test_no_mnist_digit_is_taken_for_paper(model, digits):
    seen = np.concatenate([chunk.values[:, 0] for chunk in model.observe(digits[0])])
    np.testing.assert_allclose(seen, digits[0] / 255, atol=1e-6)


def _photo(digit):
    """Small, off centre, on unevenly lit paper, with sensor noise."""
    page = Image.new("L", (400, 300))
    page.paste(Image.fromarray(digit).resize((150, 150), Image.Resampling.BICUBIC), (190, 40))
    light = np.linspace(0.65, 0.9, 400) * (1 - 0.8 * np.asarray(page) / 255)
    noisy = light + np.random.default_rng(0).normal(0, 0.02, light.shape)
    return Image.fromarray((noisy.clip(0, 1) * 255).astype(np.uint8)).convert("RGB")


def _transparent(digit, colour):
    return Image.fromarray(np.dstack([np.full((28, 28, 3), colour, np.uint8), digit]))


def _save_turned(digit, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(digit).rotate(90).save(path.with_suffix(".JPG"), exif=exif, quality=98)


WRITERS = {
    "large": lambda d, p: Image.fromarray(d).resize((560, 560), Image.Resampling.BILINEAR).save(p),
    "photo": lambda d, p: _photo(d).save(p.with_suffix(".jpeg")),
    "black on transparent": lambda d, p: _transparent(d, 0).save(p),
    "white on transparent": lambda d, p: _transparent(d, 255).save(p),
    "16-bit": lambda d, p: Image.fromarray(d.astype(np.uint16) * 257).save(p),
    "large 16-bit": lambda d, p: Image.fromarray(np.kron(d, np.full((15, 15), 257, "u2"))).save(p),
    "palette": lambda d, p: Image.fromarray(d).convert("P").save(p),
    "cmyk": lambda d, p: Image.fromarray(d).convert("CMYK").save(p.with_suffix(".jpg"), quality=98),
    "turned": _save_turned,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_image_files_as_people_have_them(model, digits, tmp_path, kind):
    x = digits[0][:30]
    for number, digit in enumerate(x):
        WRITERS[kind](digit, tmp_path / f"{number}.png")
    for stray in ("notes.txt", ".DS_Store", "._0.png"):
        (tmp_path / stray).write_text("not an image")
    samples = read_samples(str(tmp_path), model.inputs)
    assert [name.split(".")[0] for name in samples.ids] == [str(n) for n in range(30)]
    assert (model.predict(samples.x) == model.predict(x)).mean() >= 0.9


def test_a_fine_pen_on_a_large_page(model):
    page = Image.new("L", (900, 700), 255)
    ImageDraw.Draw(page).ellipse((300, 150, 560, 550), outline=0, width=5)
    assert model.predict(np.asarray(page)[None]).tolist() == [0]


def test_colour_models_keep_colour_and_polarity():
    inputs = ImageInputs([3, 32, 32])
    picture = np.full((1, 50, 80, 3), (250, 200, 100), np.uint8)
    values = inputs.observe(*inputs.check(picture)).values
    np.testing.assert_allclose(values.mean((0, 2, 3)) * 255, [250, 200, 100], atol=1e-3)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.zeros((28, 28)), r"x\[None\]"),
        (np.zeros((2, 3, 28, 28)), "channels, last"),
        (np.zeros((0, 28, 28)), "no images"),
        (np.stack([np.zeros((28, 28)), np.full((28, 28), 255.0)]), "Image 1 has values from"),
        (np.full((1, 28, 28), np.nan), "Image 0 has a value that is not finite"),
        (np.full((1, 28, 28), "a"), "numbers"),
    ],
)
def test_a_bad_array_is_refused_by_its_cause(model, x, cause):
    with pytest.raises(InputError, match=cause):
        model.predict(x)


def test_masked_pixels_are_never_seen(model, digits):
    x, mask = digits[0][:4] / 255, np.ones((28, 28), bool)
    mask[5:15] = False
    first, second = (model.explain(np.where(mask, x, fill), mask) for fill in (1.0, np.nan))
    np.testing.assert_array_equal(first.prediction, second.prediction)
    assert (first.precision[..., 5:15, :] == 0).all()


def test_light_bars_at_the_sides_do_not_make_an_image_paper(digits):
    x = digits[0][:50].copy()
    x[..., :7], x[..., -7:] = 255, 255
    inputs = ImageInputs([1, 28, 28], strokes=True)
    np.testing.assert_allclose(inputs.observe(inputs.check(x)[0]).values[:, 0], x / 255, atol=1e-6)


@pytest.mark.parametrize("side", [28, 40, 100, 500])
def test_noise_of_any_size_is_unknown(model, side):
    random, shape = np.random.default_rng(0), (side, side)
    noise = [random.random(shape), random.normal(0.5, 0.1, shape), random.random(shape) < 0.1]
    assert model.is_unknown([np.clip(image, 0, 1).astype(float) for image in noise]).all()
