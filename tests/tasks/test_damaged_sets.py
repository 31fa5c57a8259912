import numpy as np
import pytest

import pplightning
from pplightning import InputError
from pplightning.data.readers.damaged_sets import read_damaged
from tests.commands import infer, metrics, rows

X, Y = np.arange(10 * 36, dtype=np.uint8).reshape(10, 6, 6), np.tile([3, 7], 5)


def found(path):
    return [
        (p.damage, p.severity, p.images.tolist(), p.labels.tolist()) for p in read_damaged(path)
    ]


def test_an_archive_is_split_by_severity_with_clean_images_first(tmp_path):
    np.savez(path := tmp_path / "a.npz", fog=X, Clean=X, Y=Y.astype(float), severity=[1, 2] * 5)
    assert found(path) == [
        ("none", 0, X.tolist(), Y.tolist()),
        ("fog", 1, X[::2].tolist(), [3] * 5),
        ("fog", 2, X[1::2].tolist(), [7] * 5),
    ]


def test_cifars_folder_has_five_severities_in_turn_and_extras_that_do_not_count(tmp_path):
    for name, array in {"jpeg_compression": X, "spatter": X, "labels": Y}.items():
        np.save(tmp_path / name, array)
    (tmp_path / "._labels.npy").write_bytes(b"\0\5\26\7")
    expected = [
        ("jpeg_compression", n + 1, X[2 * n : 2 * n + 2].tolist(), [3, 7]) for n in range(5)
    ]
    assert found(tmp_path) == expected
    assert all(isinstance(part.images, np.memmap) for part in read_damaged(tmp_path))


def test_mnists_folder_has_a_folder_for_each_kind(tmp_path):
    for name in ("fog", "identity"):
        (tmp_path / name).mkdir()
        for stem, array in {"test_images": X, "test_labels": Y, "train_images": 0 * X}.items():
            np.save(tmp_path / name / stem, array)
    assert found(tmp_path) == [
        (*kind, X.tolist(), Y.tolist()) for kind in (("none", 0), ("fog", 1))
    ]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"fog": X}, "no labels"),
        ({"fog": X[:4], "y": Y}, "fog has shape"),
        ({"clean": X, "y": Y}, "no damaged images"),
        ({"fog": X, "y": Y, "severity": np.zeros(10)}, "severity must"),
        ({"fog": np.array([print]), "y": Y}, "allow_pickle"),
    ],
)
def test_a_wrong_archive_is_refused_with_its_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read_damaged(tmp_path / "a.npz")


def test_the_task_scores_each_named_array_as_predict_does(supervised_run, digits, tmp_path):
    x, y = (array[:30] for array in digits)
    kinds = {"dim": x // 4, "upside_down": x[:, ::-1]}
    np.savez(path := tmp_path / "a.npz", y=y, clean=x, **kinds)
    arguments = f"model={supervised_run}", "task=robustness", f"corruptions={path}", "report=false"
    infer(out := tmp_path / "out", *arguments).succeeds()
    model = pplightning.load(supervised_run)
    expected = [(model.predict(images) == y).mean() for images in (x, *kinds.values())]
    assert [float(r["supervised_mnist"]) for r in rows(out / "robustness.csv")] == pytest.approx(
        expected
    )
    assert metrics(out)["damaged/supervised_mnist/accuracy"] == pytest.approx(np.mean(expected[1:]))
