import gzip
import hashlib
import io
import os
import pickle
import tarfile

import numpy as np
import pytest

from pplightning import InputError
from pplightning.data.download import Remote
from pplightning.data.vision import CIFAR10, MNIST, MNISTSample


def md5(path):
    return f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}"


@pytest.fixture
def served_mnist(mirror, monkeypatch, digits):
    served, address = mirror
    sums = {}
    for name in MNIST.checksums:
        array = digits["labels" in name][:50]
        header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
        (served / f"{name}.gz").write_bytes(gzip.compress(header + array.tobytes()))
        sums[name] = md5(served / f"{name}.gz")
    monkeypatch.setattr(MNIST, "checksums", sums)
    monkeypatch.setattr(MNIST, "mirrors", (address + "gone/", address))
    return served


def test_mnist_comes_from_the_first_mirror_that_works_and_only_once(served_mnist, tmp_path, digits):
    MNIST(root=tmp_path).prepare_data()
    for file in served_mnist.iterdir():
        file.unlink()
    data = MNIST(root=tmp_path, val_size=10)
    data.prepare_data()
    np.testing.assert_array_equal(data.test.x, digits[0][:50])
    assert (len(data.train), len(data.val)) == (40, 10)


def test_a_wrong_checksum_leaves_nothing_and_says_where_the_file_goes(served_mnist, tmp_path):
    (served_mnist / "train-images-idx3-ubyte.gz").write_bytes(b"an error page")
    with pytest.raises(InputError, match="wrong checksum") as caught:
        MNIST(root=tmp_path).prepare_data()
    assert str(tmp_path / "MNIST/raw/train-images-idx3-ubyte.gz") in str(caught.value)
    assert not list((tmp_path / "MNIST/raw").glob("train*"))


def test_a_damaged_file_in_place_is_named(served_mnist, tmp_path):
    MNIST(root=tmp_path).prepare_data()
    (tmp_path / "MNIST/raw/t10k-images-idx3-ubyte").write_bytes(b"\0\0\x08\x03short")
    with pytest.raises(InputError, match="t10k-images-idx3-ubyte is damaged"):
        MNIST(root=tmp_path).read_test()


def test_cifar_is_unpacked_and_its_pickles_run_no_code(mirror, monkeypatch, tmp_path):
    served, address = mirror
    planes = np.arange(2 * 3072).reshape(2, 3072).astype(np.uint8)
    content = pickle.dumps({"data": planes, "labels": [1, 9]}, protocol=4)
    with tarfile.open(served / "c.tar.gz", "w:gz") as archive:
        for name in (*(f"data_batch_{n}" for n in range(1, 6)), "test_batch", "../../escape"):
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    monkeypatch.setattr(CIFAR10, "remote", Remote([address], "c.tar.gz", md5(served / "c.tar.gz")))
    data = CIFAR10(root=tmp_path / "data", val_size=0)
    assert data.test.labels.tolist() == ["automobile", "truck"] and len(data.train) == 10
    assert data.test.x[1, 0, 5].tolist() == planes[1, 5::1024].tolist()
    assert not (tmp_path / "escape").exists()

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "data/cifar-10-batches-py/test_batch").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match="test_batch is damaged"):
        data.read_test()
    assert not (tmp_path / "ran").exists()


def test_the_validation_split_is_fixed_and_apart():
    first, second = (MNISTSample(seed=seed, val_size=500) for seed in (0, 1))
    np.testing.assert_array_equal(first.val.ids, second.val.ids)
    assert sorted([*first.train.ids, *first.val.ids]) == list(range(6000))
    assert first.train_dataloader().x.numpy().dtype == np.uint8
