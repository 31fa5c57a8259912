"""The samples that clients send, in JSON or as files."""

import base64
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from pplightning.data import readers
from pplightning.data.readers.arrays import holds_images
from pplightning.data.readers.image_files import read_pages
from pplightning.data.readers.options import Options
from pplightning.data.readers.paths import FORMAT_OF
from pplightning.data.split import Split
from pplightning.errors import InputError
from pplightning.inputs.base import Inputs, Style
from pplightning.inputs.white import in_8_bits, kept_dark, white_level
from pplightning.models.abilities import FillsGaps
from pplightning.models.classifier import Classifier
from pplightning.registry import Spec
from pplightning.tasks.serve import pen
from pplightning.tasks.serve.pictures import numbers, png

MAX_SAMPLES = 1000
_MAX_UNPACKED_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Sample:
    """Raw values. `style` and `channels` are needed if the page has no model yet."""

    x: np.ndarray
    style: Style
    channels: Sequence[str] | None = None


def parsed(
    given: list[Any], model: Classifier | None, channels: list[str] | None = None
) -> list[Sample]:
    """A request's samples. Each is nested numbers, an image's data URL, or {"stroke": points}."""
    require_few(len(given))
    samples, size, inputs = [], 0, model.inputs if model else None
    for one in given:
        sample = _parsed(one, inputs, channels)
        _require_small(size := size + (x := sample.x).nbytes)
        if sample.style == "handwriting" and isinstance(model, FillsGaps) and np.isnan(x).any():
            (x,) = model.restore([x])  # the pad does not measure the pen's force
        samples.append(Sample(x, inputs.style, inputs.names) if inputs else sample)
    return samples


def _parsed(given: Any, inputs: Inputs | None, channels: list[str] | None) -> Sample:
    if isinstance(given, dict) and given.keys() == {"stroke"}:
        written = pen.sequence(array(given["stroke"]).astype(float), inputs)
        return Sample(written, "handwriting", pen.CHANNELS)
    if isinstance(given, list):
        x = array(given)
        if channels is not None and len(channels) != len(np.atleast_2d(x)):
            raise InputError("channels needs one name for each channel.")
        return Sample(x, "series", channels)
    if not (isinstance(given, str) and given.startswith("data:image/")):
        raise InputError('A sample is an array, an image\'s data URL, or {"stroke": points}.')
    if inputs is not None and inputs.style != "image":
        raise InputError("This model takes recordings, not images.")
    try:
        content = base64.b64decode(given.partition(",")[2], validate=True)
    except ValueError:
        raise InputError("The image's data URL is not in base64.") from None
    page, *others = islice(read_pages(Path("in the data URL"), content), 2)
    require_few(1 + len(others), most=1)
    return Sample(kept_dark(in_8_bits(page, white_level(page))[None])[0], "image")


def array(given: Any) -> np.ndarray:
    """Nested lists as an array, with NaN for null. Integers stay so, as pixels may be 0 to 255."""
    with suppress(TypeError, ValueError, OverflowError):
        values = np.array(given)
        values = values.astype(float) if values.dtype == object else values
        if values.dtype.kind in "buif":
            return values
    raise InputError("An array holds only numbers, in rows of one length.")


def require_few(samples: int, most: int = MAX_SAMPLES) -> None:
    if samples > most:
        raise InputError(f"That is over the limit of {most:,} at once. Use infer.py input=PATH.")


def _require_small(size: int) -> None:
    if size > _MAX_UNPACKED_BYTES:
        limit = _MAX_UNPACKED_BYTES // 2**20
        raise InputError(f"Unpacked, that is over {limit} MB. Use infer.py input=PATH.")


@contextmanager
def uploaded(content: bytes, suffix: str) -> Iterator[Path]:
    """The content as a temporary file. The client chooses only its suffix, among known ones."""
    if (suffix := f".{suffix.lower()}") not in FORMAT_OF:
        raise InputError("That is no image, table (.csv), array (.npy, .npz) or .ts file.")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / f"upload{suffix}").write_bytes(content)
        try:
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                _require_small(sum(member.file_size for member in archive.infolist()))
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), path.name)) from None


def of_images(path: Path, inputs: Inputs | None) -> bool:
    """Whether to read a file as images, which it must suit if there is a model."""
    kind = FORMAT_OF[path.suffix]
    if inputs is None:
        return kind == "images" or (kind == "arrays" and holds_images(path))
    wanted = inputs.style == "image"
    if kind != "arrays" and wanted != (kind == "images"):
        raise InputError(f"This model takes {'images' if wanted else 'recordings, not images'}.")
    return wanted


def read(path: Path, inputs: Inputs | None, reading: Spec) -> Split:
    if of_images(path, inputs):
        return _images(path)
    if inputs is None:
        return readers.read_sequences(path, Options(**reading))
    return readers.read_samples(path, inputs, **reading)


def _images(path: Path) -> Split:
    pages, size = count(1), 0

    def counted(image: np.ndarray) -> np.ndarray:
        nonlocal size
        require_few(next(pages))
        _require_small(size := size + image.nbytes)
        return image

    return readers.read_images(path, counted)


def described(split: Split, images: bool) -> list[Spec]:
    """Samples as a client may send them back."""
    labels = [None] * len(split) if split.labels is None else split.labels.tolist()
    return [
        {
            "id": str(name),
            "truth": None if label == "" else label,
            "x": png(x) if images else numbers(np.atleast_2d(x)),
        }
        for name, label, x in zip(split.ids, labels, split.x, strict=True)
    ]
