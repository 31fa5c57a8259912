import bz2
import gzip
import hashlib

import numpy as np
import pytest
from PIL import Image
from torchvision import datasets

from pplightning import InputError
from pplightning.data.torchvision_sets import _PARTS, Torchvision
from tests.commands import QUIET, TWO_STAGES, infer, metrics, train


@pytest.fixture
def served_kmnist(mirror, monkeypatch, digits):
    """Fifty digits, served as KMNIST's files."""
    (served, address), files = mirror, []
    for name, _ in datasets.KMNIST.resources:
        array = digits["labels" in name][:50]
        header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
        (served / name).write_bytes(gzip.compress(header + array.tobytes()))
        files.append((name, hashlib.md5((served / name).read_bytes()).hexdigest()))
    monkeypatch.setattr(datasets.KMNIST, "resources", files)
    monkeypatch.setattr(datasets.KMNIST, "mirrors", [address])
    return served


def test_every_listed_set_is_one_of_torchvisions():
    assert set(_PARTS) <= set(datasets.__all__)


def test_a_set_is_downloaded_once_and_trains_an_mnist_experiment(served_kmnist, tmp_path, digits):
    data = Torchvision("kmnist", root=tmp_path / "data")
    np.testing.assert_array_equal(data.test.x[..., 0], digits[0][:50])
    assert data.test.labels.tolist() == [datasets.KMNIST.classes[y] for y in digits[1][:50]]
    assert data.shape == (1, 28, 28) and len(data.val) > 0

    chosen = ("data=torchvision", "data.name=KMNIST", f"data.root={tmp_path / 'data'}")
    settings = ("experiment=latent_mnist", *chosen, *TWO_STAGES, "data.val_size=0.2", *QUIET)
    train(run := tmp_path / "run", *settings, "report=true", "show.0.steps=2").succeeds()
    infer(tmp_path / "out", f"model={run}", "report=false").succeeds()
    assert metrics(tmp_path / "out")["test/accuracy"] == metrics(run)["test/accuracy"]


def test_a_failed_download_and_wrong_settings_are_named(served_kmnist, tmp_path):
    (served_kmnist / "train-images-idx3-ubyte.gz").unlink()
    with pytest.raises(InputError, match="Cannot open KMNIST"):
        Torchvision("KMNIST", root=tmp_path).prepare_data()
    with pytest.raises(InputError, match=r"data\.options for EMNIST.*split"):
        Torchvision("EMNIST", root=tmp_path).prepare_data()
    with pytest.raises(InputError, match="one of CIFAR10, "):
        Torchvision("os")


def test_a_set_without_names_keeps_its_numbers(tmp_path):
    pixels = " ".join(f"{place}:0" for place in range(1, 257))
    for name in ("usps.bz2", "usps.t.bz2"):
        (tmp_path / name).write_bytes(bz2.compress(f"1 {pixels}\n3 {pixels}\n".encode()))
    data = Torchvision("USPS", root=tmp_path, rows=True)
    assert data.classes.tolist() == [0, 2] and data.shape == (16, 16)


def test_a_set_in_one_part_is_split_and_sized(tmp_path):
    for name, colour in (("Forest", "green"), ("River", "blue")):
        (folder := tmp_path / "eurosat/2750" / name).mkdir(parents=True)
        for number in range(10):
            Image.new("RGB", (80 + number, 70), colour).save(folder / f"{number}.png")
    data = Torchvision("EuroSAT", root=tmp_path)
    assert sorted([*data.train.ids, *data.val.ids, *data.test.ids]) == list(range(20))
    assert data.test.labels.tolist() == ["Forest"] * 2 + ["River"] * 2
    assert data.shape == (3, 64, 64) and data.test.x[-1, 0, 0].tolist() == [0, 0, 255]
