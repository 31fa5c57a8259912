"""Sets of damaged images: an .npz of named arrays, and the folders of MNIST-C and CIFAR-10-C."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pplightning.data.readers.arrays import MAX_ARRAY_BYTES
from pplightning.errors import InputError

CLEAN = "none"  # the damage of undamaged images, whose severity is 0
_CLEAN_NAMES = (CLEAN, "clean", "identity")
_LABELS, _SEVERITY = ("y", "labels"), "severity"
# CIFAR-10-C's folder also has these, for validation. Its published means leave them out.
_EXTRA = ("gaussian_blur", "saturate", "spatter", "speckle_noise")
_LEVELS = 5


@dataclass(frozen=True)
class Damaged:
    """Images with one kind and severity of damage."""

    damage: str
    severity: int
    images: np.ndarray
    labels: np.ndarray


def read_damaged(path: Path) -> list[Damaged]:
    """The clean images first, if there are any. A folder's arrays stay on the disk until used."""
    try:
        found = list(_folder(path) if path.is_dir() else _archive(path))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if not any(part.severity for part in found):
        raise InputError(
            f"{path} holds no damaged images. Give an .npz with the labels y and an array for "
            "each kind of damage, or the folder of MNIST-C or CIFAR-10-C."
        )
    return sorted(found, key=lambda part: part.severity > 0)


def _archive(path: Path) -> Iterator[Damaged]:
    content = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(content, np.ndarray):
        with content:
            if sum(member.file_size for member in content.zip.infolist()) > MAX_ARRAY_BYTES:
                raise ValueError("it is over the limit of 8 GB. Save a folder of .npy files.")
            yield from _parts(dict(content))


def _folder(path: Path) -> Iterator[Damaged]:
    def mapped(file: Path) -> np.ndarray:
        return np.load(file, mmap_mode="r", allow_pickle=False)

    for images in sorted(path.glob("*/test_images.npy")):
        labels = mapped(images.with_name("test_labels.npy"))
        yield from _parts({images.parent.name: mapped(images), "y": labels})
    # A copy from a Mac has a hidden file beside each array.
    if arrays := {file.stem: mapped(file) for file in sorted(path.glob("[!.]*.npy"))}:
        labels = arrays.get("labels", np.zeros(0)).ravel()
        count = len(labels) // _LEVELS
        if count and np.array_equal(labels, np.tile(labels[:count], _LEVELS)):
            arrays.setdefault(_SEVERITY, np.arange(len(labels)) // count + 1)
            if "jpeg_compression" in arrays:
                arrays = {name: x for name, x in arrays.items() if name not in _EXTRA}
        yield from _parts(arrays)


def _parts(arrays: Mapping[str, np.ndarray]) -> Iterator[Damaged]:
    named = {name.lower(): array for name, array in arrays.items()}
    if not (given := [named[name] for name in _LABELS if name in named]):
        raise ValueError(f"it has no labels named y or labels, only: {', '.join(arrays)}")
    labels = np.array(given[0]).ravel()
    if labels.dtype.kind == "f" and (labels == labels.round()).all():
        labels = labels.astype(np.int64)
    levels = np.ravel(named.get(_SEVERITY, np.ones(len(labels))))
    if (
        len(levels) != len(labels)
        or levels.dtype.kind not in "iuf"
        or (levels % 1).any()
        or (levels < 1).any()
    ):
        raise ValueError("severity must hold a whole number from 1 for each label")
    for name, images in arrays.items():
        if name.lower() in (*_LABELS, _SEVERITY):
            continue
        if images.ndim not in (3, 4) or len(images) != len(labels):
            raise ValueError(f"{name} has shape {images.shape}, not that of {len(labels)} images")
        if name.lower() in _CLEAN_NAMES:
            yield Damaged(CLEAN, 0, images, labels)
            continue
        for level in np.unique(levels):
            places = np.flatnonzero(levels == level)
            together = places[-1] - places[0] < len(places)  # a slice reads nothing yet
            rows = slice(places[0], places[-1] + 1) if together else places
            yield Damaged(name, int(level), images[rows], labels[rows])
