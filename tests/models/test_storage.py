import copy
import os
import shutil
import tempfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pplightning
from pplightning import InputError
from pplightning.models import storage


@pytest.fixture
def edited(demo_run, tmp_path):
    """Writes the demo's checkpoint again after a change."""

    def edit(change):
        checkpoint = copy.deepcopy(storage.read(demo_run))
        change(checkpoint)
        torch.save(checkpoint, tmp_path / "edited.ckpt")
        return tmp_path / "edited.ckpt"

    return edit


@pytest.mark.parametrize("name", ["best.ckpt", "last.ckpt"])
def test_a_checkpoint_stands_alone(demo_run, tmp_path, digits, name):
    alone = shutil.copy(demo_run / "checkpoints" / name, tmp_path)
    assert torch.load(alone, weights_only=True)["pplightning"]["format"] == 2
    assert (pplightning.load(alone).predict(digits[0][:100]) == digits[1][:100]).mean() > 0.8


def test_loading_leaves_the_random_stream_alone_and_works_in_inference_mode(demo_run, digits):
    state = torch.get_rng_state()
    with torch.inference_mode():
        inside = pplightning.load(demo_run).predict_proba(digits[0][:3])
    assert torch.equal(torch.get_rng_state(), state)
    np.testing.assert_array_equal(inside, pplightning.load(demo_run).predict_proba(digits[0][:3]))


def test_a_pickle_that_would_run_code_is_refused(edited, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="more than data"):
        pplightning.load(edited(lambda checkpoint: checkpoint.update(extra=Trap())))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["os.mkdir", "pplightning.files.write_text", "gaussian", "mnist"])
def test_only_a_registered_part_of_the_right_kind_is_built(edited, name):
    path = edited(lambda c: c["pplightning"]["model"]["vae"].update(decoder={"part": name}))
    with pytest.raises(InputError, match=f"No Decoder is registered as '{name}'"):
        pplightning.load(path)


def test_interpolations_stay_text(edited):
    names = [f"${{oc.env:HOME}}{digit}" for digit in range(10)]
    model = pplightning.load(edited(lambda c: c["pplightning"]["model"].update(classes=names)))
    assert model.classes.tolist() == names


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c["pplightning"].update(format=99), "format 99"),
        (lambda c: c.pop("pplightning"), "not a pplightning checkpoint"),
        (lambda c: c["state_dict"].popitem(), "Missing key"),
    ],
)
def test_a_wrong_checkpoint_is_named(edited, change, cause):
    with pytest.raises(InputError, match=cause):
        pplightning.load(edited(change))


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped"])
def test_damage_is_noticed(demo_run, tmp_path, damage):
    content = bytearray(storage.locate(demo_run).read_bytes())
    content[len(content) // 2] ^= damage == "flipped"
    size = {"empty": 0, "cut": len(content) // 2}.get(damage)
    (tmp_path / "model.ckpt").write_bytes(content[:size])
    with pytest.raises(InputError, match="damaged"):
        pplightning.load(tmp_path / "model.ckpt")


@settings(max_examples=12)
@given(
    st.sets(st.text(st.characters(min_codepoint=1, codec="utf-8")), min_size=2, max_size=3)
    | st.sets(st.integers(-(2**40), 2**40), min_size=2, max_size=3),
    st.sampled_from([("sequences", 1), ("sequences", 3), ("images", 17)]),
    st.integers(9, 30),
)
def test_any_classifier_comes_back_from_its_file(labels, kind, length):
    y = sorted(labels)
    x = np.random.default_rng(length).random((len(y), kind[1], length))
    fitted = pplightning.ExpertClassifier(kind[0], warp=length / 20).fit(x, y)
    with tempfile.TemporaryDirectory() as folder:
        fitted.save(f"{folder}/a.ckpt")
        loaded = pplightning.load(f"{folder}/a.ckpt")
    assert loaded.get_params() == fitted.get_params() and loaded.predict(x).tolist() == y
    np.testing.assert_array_equal(loaded.predict_proba(1 - x), fitted.predict_proba(1 - x))


def test_a_vaes_run_opens(demo_run, digits):
    vae, x = pplightning.load(demo_run / "vae"), digits[0][:5]
    assert (vae.decode(vae.encode(x))[:, 0].numpy() - x / 255).std() < 0.2
    assert torch.equal(vae.sample(3, seed=1), vae.sample(3, seed=1))
