"""Reading the inputs that a user points at."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pplightning.data.readers import image_files
from pplightning.data.readers.ts_file import read_ts
from pplightning.data.split import Split
from pplightning.errors import InputError
from pplightning.inputs.base import Inputs
from pplightning.inputs.images import ImageInputs, check_images

MAX_TEXT_BYTES, MAX_ARRAY_BYTES = 500_000_000, 8_000_000_000


def existing(path: str) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"There is no file or folder at {found}.")
    return found


def _require_small(size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise ValueError("it is over the limit of 8 GB of arrays. Split it.")


def read_arrays(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """An .npy, or the `x` and optional `y` of an .npz. Pickled objects are refused."""
    try:
        _require_small(path.stat().st_size)
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content, None
        with content:
            _require_small(sum(member.file_size for member in content.zip.infolist()))
            arrays = {name.lower(): name for name in content.files}
            if "x" not in arrays and len(arrays) != 1:
                raise ValueError(f"it has no array x, only: {', '.join(content.files)}")
            x = content[arrays.get("x", content.files[0])]
            y = content[arrays["y"]] if {"x", "y"} <= set(arrays) else None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if y is None:
        return x, None
    if y.size != len(x) or y.shape[:1] != x.shape[:1]:
        raise InputError(f"{path} needs one label a sample, but x is {x.shape} and y {y.shape}.")
    y = y.ravel()
    if y.dtype.kind == "S":
        y = np.char.decode(y)
    if y.dtype.kind == "f":
        if not np.isfinite(y).all():
            raise InputError(f"{path}: sample {np.argmin(np.isfinite(y))} has no label.")
        y = y.astype(np.int64) if (y == y.round()).all() else y
    return x, y


def read_images(path: str, inputs: ImageInputs) -> Split:
    """An image, a folder of images, an .npy or an .npz. Sub-folders' names are the labels."""
    source = existing(path)
    if source.is_file() and source.suffix.lower() in (".npy", ".npz"):
        x, y = read_arrays(source)
        flattened = x.ndim == 2 and x.shape[1] in (inputs.height * inputs.width, 784, 3072)
        alone = (x.ndim == 2 and not flattened) or (x.ndim == 3 and x.shape[2] <= 4)
        try:
            return Split.numbered(check_images(x[None] if alone and y is None else x), y)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    folder = source if source.is_dir() else source.parent
    files = image_files.find_images(source) if source.is_dir() else [source]
    # Each is brought to the model's size as it is read, so a folder of photos stays small.
    images = np.stack([_shrunk(image_files.read_image(file), inputs) for file in files])
    names = [file.relative_to(folder) for file in files]
    labelled = all(len(name.parts) > 1 for name in names)
    labels = np.array([name.parts[0] for name in names]) if labelled else None
    return Split(images, labels, np.array([name.as_posix() for name in names]))


def _shrunk(image: np.ndarray, inputs: ImageInputs) -> np.ndarray:
    pixels = inputs.conform(image[None])[0].permute(1, 2, 0)
    return (pixels * 255).round().clamp(0, 255).byte().numpy()


def read_sequences(path: str, channels: Sequence[str] | None = None) -> Split:
    """A .ts file, an .npy, an .npz or a long CSV, of which `channels` picks the columns."""
    source = existing(path)
    suffix = source.suffix.lower()
    if source.is_dir() or suffix not in (".npy", ".npz", ".ts", ".csv", ".tsv", ".txt"):
        raise InputError(f"{source} is not a .csv, .ts, .npy or .npz file of sequences.")
    if suffix in (".npy", ".npz"):
        x, y = read_arrays(source)
        split = Split.numbered(np.atleast_2d(x), y)
    else:
        if source.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{source} is over the limit of 500 MB for text. Use an .npz.")
        try:
            text = source.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        if suffix == ".ts":
            split = read_ts(source, text)
        else:
            from pplightning.data.readers.long_csv import read_long_csv

            split = read_long_csv(source, text, channels)
    return split if isinstance(split.x, list) else replace(split, x=list(split.x))


def read_samples(path: str, inputs: Inputs) -> Split:
    """Whatever kind of file a model with these inputs takes."""
    if isinstance(inputs, ImageInputs):
        return read_images(path, inputs)
    split = read_sequences(path, getattr(inputs, "names", None))
    if inputs.shape[0] > 1 and split.labels is None and split.x[0].ndim == 1:
        return Split.numbered([np.stack(list(split.x))], None)  # one (channels, time) array
    return split
