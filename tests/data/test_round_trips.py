"""Whatever is written in a format that we read comes back as it was."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from pplightning import InputError
from pplightning.data import readers
from pplightning.data.readers.image_files import read_pages
from pplightning.data.readers.ts_file import read_ts

VALUES = st.floats(-1e9, 1e9) | st.just(np.nan)
NAMES = st.text("Aa0é<>=$.?", min_size=1, max_size=4)


@given(
    st.lists(st.tuples(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=VALUES), NAMES),
             min_size=1, max_size=4),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)  # fmt: skip
def test_a_ts_file(samples, newline):
    lines = [
        ":".join(",".join(map(str, row)) for row in x.tolist()).replace("nan", "?") + f":{label}"
        for x, label in samples
    ]
    text = newline.join(["# note", "@ClassLabel TRUE", "@DATA", *lines])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "a.ts")).write_bytes(text.encode())
        split = read_ts(path)
    np.testing.assert_equal(split.x, [x for x, _ in samples])
    assert split.labels.tolist() == [label for _, label in samples]


@given(
    arrays(np.uint8, st.tuples(st.integers(5, 12), st.integers(5, 12), st.sampled_from([1, 3, 4]))),
    st.sampled_from(["png", "TIFF"]),
)
def test_a_lossless_image(pixels, suffix):
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(pixels.squeeze()).save(path := Path(folder, f"a.{suffix}"))
        np.testing.assert_array_equal(list(read_pages(path)), [pixels])


@given(
    st.lists(NAMES, min_size=1) | st.lists(st.integers(-9, 9), min_size=1),
    st.sampled_from(["xy", "XY"]),
    st.booleans(),
)
def test_an_npz(labels, names, column):
    x, y = np.arange(len(labels) * 6.0).reshape(-1, 2, 3), np.array(labels)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.npz")
        np.savez_compressed(path, **{names[0]: x, names[1]: y[:, None] if column else y})
        split = readers.read_sequences(str(path))
    np.testing.assert_array_equal(split.x, x)
    assert split.labels.tolist() == labels


@given(st.binary(max_size=60), st.sampled_from(["csv", "ts", "npz", "npy"]))
def test_junk_is_refused_by_name(content, suffix):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"junk.{suffix}")).write_bytes(content.translate(None, b"0123456789"))
        with pytest.raises(InputError, match="junk"):
            readers.read_sequences(str(path))


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez_compressed)])
def test_arrays_past_the_limit_are_refused_by_their_unpacked_size(
    tmp_path, monkeypatch, name, save
):
    monkeypatch.setattr(readers.arrays, "MAX_ARRAY_BYTES", 10_000)
    save(tmp_path / name, np.zeros((20, 2, 100)))
    with pytest.raises(InputError, match="over the limit"):
        readers.arrays.read_arrays(tmp_path / name)


@pytest.mark.parametrize("arrays", [{"x": 1.0, "y": [0]}, {"x": np.ones((1, 9)), "y": [b"\xff"]}])
def test_an_odd_array_is_refused_by_its_file(tmp_path, arrays):
    np.savez(tmp_path / "odd.npz", **arrays)
    with pytest.raises(InputError, match=r"odd\.npz"):
        readers.read_sequences(tmp_path / "odd.npz")


def test_an_empty_tag_in_a_ts_file_is_ignored(tmp_path):
    (path := tmp_path / "a.ts").write_text("@\n@classLabel true a\n@data\n1,2,3:a\n")
    assert read_ts(path).labels.tolist() == ["a"]
