import numpy as np
import pytest
from PIL import Image

from pplightning import InputError
from pplightning.data.readers import image_files
from pplightning.data.user import Files, Images, Sequences
from pplightning.inputs.images import ImageInputs

PIXELS = np.arange(256, dtype=np.uint8).reshape(16, 16)


def save(folder, *names, pixels=PIXELS, **options):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name, **options)
    return str(folder)


@pytest.mark.parametrize(
    "names",
    [
        ("cat/1.png", "cat/2.png", "dog/1.png"),
        ("zip/photos/cat/1.png", "zip/photos/cat/more/2.png", "zip/photos/dog/1.png"),
        ("cat.1.png", "cat.2.png", "dog.1.png"),
        ("cat/1.jfif", "cat/2.HEIC", "dog/1.avif"),
    ],
)
def test_classes_come_from_folders_or_names(tmp_path, names):
    train = Files(save(tmp_path, *names, format="PNG")).train
    assert train.labels.tolist() == ["cat", "cat", "dog"] and train.ids.tolist() == list(names)
    assert (train.x == PIXELS[..., None]).all()


def test_splits_links_and_what_is_left_out(tmp_path):
    save(
        tmp_path, "all/train/a/1.png", "all/train/cover.png", "all/test/a/2.png", "all/val/a/3.png"
    )
    (tmp_path / "all/train/b").symlink_to(save(tmp_path / "elsewhere", "1.png", "2.png"))
    (tmp_path / "all/train/a/loop").symlink_to(tmp_path / "all/train")
    (tmp_path / "all/train/a/raw.cr2").touch()
    (tmp_path / "all/train/empty").mkdir()
    data = Files(str(tmp_path / "all"))
    assert data.train.labels.tolist() == ["a", "b", "b"] and data.test.ids.tolist() == ["a/2.png"]
    assert all(name in " ".join(data.train.notes) for name in ("cover", "raw.cr2", "empty", "val,"))


@pytest.mark.parametrize(
    ("top", "kind"), [(1, "f4"), (255, "f4"), (255, "i4"), (255, "u2"), (4095, "u2"), (65535, "u2")]
)
def test_deep_images_read_as_in_8_bits_on_one_scale(tmp_path, top, kind):
    for name, pixels in (("bright", PIXELS), ("dark", PIXELS // 20)):
        values = pixels / 255 * top
        save(tmp_path, f"{name}.tif", pixels=(values.round() if top > 1 else values).astype(kind))
    x = Files(str(tmp_path), labelled=False).train.x
    np.testing.assert_array_equal(x[..., 0], [PIXELS, PIXELS // 20])


def test_each_type_of_image_has_its_own_white(tmp_path):
    drawing = PIXELS > 100
    for name, (top, kind) in enumerate([(1, "u1"), (1, "f4"), (255, "f4"), (4095, ">u2")]):
        save(tmp_path, f"{name}.tif", pixels=(drawing * top).astype(kind))
    assert (Files(str(tmp_path), labelled=False).train.x[..., 0] == 255 * drawing).all()


def test_every_page_is_an_image(tmp_path):
    pages = [Image.fromarray(PIXELS // n) for n in (2, 3)]
    train = Files(save(tmp_path, "a/s.tif", save_all=True, append_images=pages)).train
    np.testing.assert_array_equal(train.x[..., 0], [PIXELS // n for n in (1, 2, 3)])
    assert train.ids.tolist() == ["a/s.tif#1", "a/s.tif#2", "a/s.tif#3"]


def test_heic_is_read_or_names_its_extra(tmp_path, monkeypatch):
    pytest.importorskip("pillow_heif").register_heif_opener()
    x = Files(save(tmp_path, "a/1.heic", quality=100)).train.x
    assert np.abs(x[0, ..., 0] - PIXELS.astype(int)).max() < 4
    monkeypatch.setattr(image_files, "_reads_heic", lambda: False)
    (tmp_path / "a/1.heic").write_bytes(b"not known to Pillow")
    with pytest.raises(InputError, match=r"1\.heic.*pplightning\[photos\]"):
        _ = Files(str(tmp_path)).train


@pytest.mark.parametrize(("side", "asked", "used"), [(16, None, 16), (90, None, 64), (64, 28, 28)])
def test_the_size_is_said_with_its_setting(tmp_path, side, asked, used):
    np.savez(path := tmp_path / "a.npz", x=np.eye(side, dtype=int)[None], y=[0])
    data = Files(str(path), size=asked)
    assert data.inputs["shape"] == [1, used, used] and data.train.x.max() == 255
    assert f"{side} × {side}" in data.train.notes[-1] and f"size={used}" in data.train.notes[-1]
    with pytest.raises(InputError, match=r"data\.size=100000"):
        Files(str(path), size=100_000)


def test_an_array_that_could_be_either_kind_is_refused(tmp_path):
    path, x = str(tmp_path / "a.npz"), np.random.default_rng(0).random((2, 20, 30))
    np.savez(path, x=x - 0.5, y=[0, 1])
    assert Files(path).kind == "sequences"
    np.savez(path, x=x, y=[0, 1])
    with pytest.raises(InputError, match="data=images or data=sequences"):
        _ = Files(path).train
    assert Images(path).train.x[0].shape == (20, 30, 1)
    assert Sequences(path).train.x[0].shape == (20, 30)


@pytest.mark.parametrize("form", ["tif", "npy"])
def test_a_nearly_black_image_of_a_set_reaches_the_model_nearly_black(tmp_path, form):
    images = np.stack([PIXELS, PIXELS > 100]).astype(np.uint16) * 16
    if form == "npy":
        np.save(tmp_path / "a.npy", images)
    for number, image in enumerate(images if form == "tif" else []):
        save(tmp_path, f"{number}.tif", pixels=image)
    inputs = ImageInputs([1, 16, 16])
    seen = inputs.observe(*inputs.check(Images(str(tmp_path), labelled=False).train.x)).values
    np.testing.assert_allclose(seen[:, 0], images / 4095, atol=0.005)
