"""NumPy's .npy and .npz files."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from pplightning.errors import InputError

MAX_ARRAY_BYTES = 8_000_000_000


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
        if y is not None and y.dtype.kind == "S":
            y = np.char.decode(y)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if y is None:
        return x, None
    if not x.ndim or y.size != len(x) or y.shape[:1] != x.shape[:1]:
        raise InputError(f"{path} needs one label a sample, but x is {x.shape} and y {y.shape}.")
    y = y.ravel()
    if y.dtype.kind == "f":
        if not np.isfinite(y).all():
            raise InputError(f"{path}: sample {np.argmin(np.isfinite(y))} has no label.")
        y = y.astype(np.int64) if (y == y.round()).all() else y
    return x, y


def holds_images(path: Path) -> bool:
    """Whether an array is a stack of images and not of sequences, by its shape and its values.

    Images have sides of at least 8, and values from 0 to 1, or whole ones up to 255 or of 16 bits.
    If the shape could be either, the user is asked.
    """
    x = read_arrays(path)[0]
    if x.ndim != 3:
        return x.ndim == 4 or (x.dtype == np.uint8 and x.shape[1:] in ((784,), (3072,)))
    if min(x.shape[1:]) < 8 or x.dtype.kind not in "buif" or not x.size:
        return False
    whole = x.dtype.kind != "f" or (x[:10] % 1 == 0).all()
    if not ((x.min() >= 0 and x.max() <= (255 if whole else 1)) or x.dtype == np.uint16):
        return False
    if x.shape[1] == x.shape[2] or x.dtype == np.uint8:
        return True
    if x.shape[2] > 2 * x.shape[1]:
        return False
    raise InputError(
        f"{path} has shape {x.shape}, which could be images or sequences. "
        "Add data=images or data=sequences."
    )
