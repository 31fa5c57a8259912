import hashlib
import zipfile

import numpy as np
import pytest

from pplightning import InputError
from pplightning.data.characters import CharacterTrajectories
from pplightning.data.download import Remote
from pplightning.data.vision import MNISTSample
from pplightning.inputs.base import Inputs
from pplightning.registry import build
from tests import commands

MAT = "CharacterTrajectories/mixoutALL_shifted.mat"


def test_the_archive_is_downloaded_and_halved_by_class(
    mirror, characters_root, monkeypatch, tmp_path
):
    served, address = mirror
    with zipfile.ZipFile(served / "c.zip", "w") as archive:
        archive.write(characters_root / MAT, "mixoutALL_shifted.mat")
    digest = hashlib.sha256((served / "c.zip").read_bytes()).hexdigest()
    monkeypatch.setattr(
        CharacterTrajectories, "remote", Remote([address], "c.zip", f"sha256:{digest}")
    )
    data = CharacterTrajectories(root=tmp_path)
    assert np.unique(data.test.labels, return_counts=True)[1].tolist() == [6] * 4
    assert data.classes.tolist() == list("cesz") and not set(data.train.ids) & set(data.test.ids)
    np.testing.assert_array_equal(
        CharacterTrajectories(root=tmp_path, seed=5).test.ids, data.test.ids
    )

    (tmp_path / MAT).write_bytes(b"not MATLAB")
    with pytest.raises(InputError, match="is damaged"):
        CharacterTrajectories(root=tmp_path).read_train()


@pytest.mark.parametrize("positions", [False, True])
def test_the_stored_length_does_not_reach_the_model(characters_root, positions):
    data = CharacterTrajectories(root=characters_root, positions=positions)
    inputs, sample = build(data.inputs, Inputs), data.test.x[0]
    first, second = inputs.observe([sample, np.pad(sample, ((0, 0), (0, 40)))]).values
    np.testing.assert_array_equal(first, second)


def test_positions_are_standardised_on_the_examples_alone(characters_root):
    data = CharacterTrajectories(root=characters_root, positions=True, shots=2)
    x, _ = data.tensors(data.train)
    assert x.shape == (8, 2, 205)
    np.testing.assert_allclose([x.mean((0, 2)), x.std((0, 2))], [[0, 0], [1, 1]], atol=1e-4)


def test_random_examples_follow_the_seed_and_come_from_the_training_split():
    first, again, other = (MNISTSample(seed=seed, shots=3, val_size=500) for seed in (0, 0, 1))
    assert first.train.ids.tolist() == again.train.ids.tolist() != other.train.ids.tolist()
    assert np.bincount(first.train.labels).tolist() == [3] * 10
    assert not set(first.train.ids) & set(first.val.ids)
    with pytest.raises(InputError, match=r"Class 0 has \d+ examples, fewer than data.shots=700"):
        _ = MNISTSample(shots=700).train


def test_one_centre_is_the_mean_of_its_class(characters_root):
    pool, centres = MNISTSample().train, MNISTSample(shots=1, selection="clustered").train
    np.testing.assert_allclose(centres.x[7], pool.x[pool.labels == 7].mean(0), atol=0.51)


@pytest.mark.parametrize("positions", [False, True])
def test_dtw_centres_find_the_two_kinds_in_a_class(characters_root, positions):
    data, t = (
        CharacterTrajectories(root=characters_root, positions=positions),
        np.linspace(0.1, 3, 50),
    )
    group = [np.stack([s * np.sin(t * pace), t, t]) for s in (1, -1) for pace in (0.95, 1, 1.05)]
    # Compiling aeon's clustering would take a minute.
    centres = commands.apart(data.centres, group, 2, 0, env={"NUMBA_DISABLE_JIT": "1"})
    found = sorted(centre[0, :50].mean() for centre in centres)
    np.testing.assert_allclose(found, np.array([-1, 1]) * np.sin(t).mean(), atol=0.05)
