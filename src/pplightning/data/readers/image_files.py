"""Reading images as people have them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pplightning.data.readers.options import Options
from pplightning.data.readers.paths import Listing, labels_in_names
from pplightning.data.split import Split
from pplightning.errors import InputError

MAX_PIXELS = 120_000_000
KEPT_SIDE = 512  # no model's input is larger
# The limit above replaces Pillow's, which warns about the photos of today's phones.
Image.MAX_IMAGE_PIXELS = None

Sized = Callable[[np.ndarray], np.ndarray]


@cache
def _reads_heic() -> bool:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
        return True
    return False


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """The format is told from the content, whatever the suffix says."""
    heic = _reads_heic()
    try:
        with Image.open(path) as file:
            yield file
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if isinstance(error, UnidentifiedImageError) and not heic and ".hei" in path.suffix.lower():
            raise InputError(f"{path} is a HEIC: pip install 'pplightning[photos]'") from None
        raise InputError(f"Cannot read the image {path}: {error}") from None


def image_size(path: Path) -> tuple[int, int]:
    """The width and height in the file's header."""
    with _opened(path) as file:
        return file.size


def read_pages(path: Path) -> Iterator[np.ndarray]:
    """Each page or frame, upright, as (height, width, channels): uint8, or floats as stored."""
    with _opened(path) as file:
        # The further pictures in a phone's photo are previews and depth maps.
        pages = 1 if file.format in ("MPO", "HEIF") else getattr(file, "n_frames", 1)
        for page in range(pages):
            if page:
                file.seek(page)
            if file.width * file.height > MAX_PIXELS:
                raise ValueError(f"over the limit of {MAX_PIXELS // 10**6} megapixels")
            file.draft(None, (KEPT_SIDE, KEPT_SIDE))
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith(("I", "F")):
                image = Image.fromarray(np.asarray(image, np.float32))
            elif image.has_transparency_data:
                image = image.convert("RGBA")
            else:
                image = image.convert("L" if image.mode in ("1", "L") else "RGB")
            image.thumbnail((KEPT_SIDE, KEPT_SIDE), Image.Resampling.BOX)
            if min(image.size) <= 4:
                raise ValueError("it is too small or too narrow: a side has 4 pixels or fewer")
            yield np.atleast_3d(np.asarray(image))


def white_level(low: float, high: float, whole: bool = False) -> float:
    """The value that stands for white: that of the fewest usual bits which hold `high`."""
    if not -0.01 * max(high, 1) <= low <= high < 65536:
        raise InputError(
            f"its values run from {low:.4g} to {high:.4g}, so it is unclear what is black and what "
            "is white. Save it with values from 0 to 1, to 255 or to 65535."
        )
    # Fractions may overshoot a little after a resize or a filter.
    return next(
        top for top in (1, 255, 1023, 4095, 16383, 65535) if high <= top * (1 if whole else 1.02)
    )


def in_8_bits(images: np.ndarray, white: float) -> np.ndarray:
    return (images * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)


def read_image_files(listing: Listing, sized: Sized, options: Options) -> Split:
    """Each image is `sized` as it is read, so a folder of photos stays small."""
    images, ids, files, notes = [], [], [], []
    deep: dict[int, list[tuple[float, float]]] = {}
    for place, (path, name) in enumerate(zip(listing.paths, listing.names, strict=True)):
        first = len(images)
        for page in read_pages(path):
            if page.dtype != np.uint8:
                deep.setdefault(place, []).append((page.min(), page.max()))
            images.append(sized(page) if page.dtype == np.uint8 else page[:0, :0].copy())
        pages = len(images) - first
        ids += [name] if pages == 1 else [f"{name}#{page + 1}" for page in range(pages)]
        files += [place] * pages
    if deep:
        # Deep images share one scale, so that a dark one stays darker than the others.
        whites = {place: _white_of(listing.paths[place], ranges) for place, ranges in deep.items()}
        white = max(whites.values())
        for place in deep:
            for page, image in enumerate(read_pages(listing.paths[place]), files.index(place)):
                images[page] = sized(image if image.dtype == np.uint8 else in_8_bits(image, white))
        notes.append(f"In the images of over 8 bits, {white} counts as white.")
    if len(images) > len(listing.paths):
        notes.append("Each page or frame of a file counts as an image.")
    named = labels_in_names(listing, options)
    labels = None if named is None else np.array(named)[files]
    alike = len({image.shape for image in images}) == 1
    return Split(np.stack(images) if alike else images, labels, np.array(ids), notes=notes)


def _white_of(path: Path, ranges: list[tuple[float, float]]) -> float:
    try:
        return white_level(np.min(ranges), np.max(ranges))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
