"""Reading images as people have them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from pplightning.data.readers.options import Options
from pplightning.data.readers.paths import Listing, labels_in_names
from pplightning.data.split import Split
from pplightning.errors import InputError, missing_extra
from pplightning.inputs.white import in_8_bits, kept_dark, white_level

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
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    """The format is told from the content, whatever the suffix says."""
    heic = _reads_heic()
    try:
        with Image.open(path) as file:
            yield file
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if isinstance(error, UnidentifiedImageError) and not heic and ".hei" in path.suffix.lower():
            raise missing_extra(f"Reading {path}", "photos") from None
        raise InputError(f"Cannot read the image {path}: {error}") from None


def image_size(path: Path) -> tuple[int, int]:
    """The width and height in the file's header."""
    with _opened(path) as file:
        return file.size


def read_pages(path: Path) -> Iterator[np.ndarray]:
    """Each page or frame, upright, as (height, width, channels), in the type it is stored in."""
    with _opened(path) as file:
        # The further pictures in a phone's photo are previews and depth maps.
        pages = 1 if file.format in ("MPO", "HEIF") else getattr(file, "n_frames", 1)
        for page in range(pages):
            if page:
                file.seek(page)
            if file.width * file.height > MAX_PIXELS:
                raise ValueError(f"over the limit of {MAX_PIXELS // 10**6} megapixels")
            file.draft(None, (KEPT_SIDE, KEPT_SIDE))
            halved = "RGB;16" in str(file.tile)  # Pillow keeps the upper 8 of these 16 bits
            image, kind = ImageOps.exif_transpose(file), np.dtype(np.uint8)
            if image.mode.startswith(("I", "F")):
                kind = np.asarray(image).dtype.newbyteorder("=")
                image = Image.fromarray(np.asarray(image, np.float32))
            elif image.has_transparency_data:
                image = image.convert("RGBA")
            else:
                image = image.convert("L" if image.mode in ("1", "L") else "RGB")
            image.thumbnail((KEPT_SIDE, KEPT_SIDE), Image.Resampling.BOX)
            if min(image.size) <= 4:
                raise ValueError("it is too small or too narrow: a side has 4 pixels or fewer")
            pixels = np.atleast_3d(np.asarray(image)).astype(kind, copy=False)
            yield pixels * np.uint16(257) if halved else pixels


def read_image_files(listing: Listing, sized: Sized, options: Options) -> Split:
    """Each image is `sized` as it is read, so a folder of photos stays small.

    Images of one type share a white level, so that a dark one stays darker than the others.
    """
    whites: dict[str, int] = {}
    first: list[list[tuple[str, np.ndarray | None]]] = []
    for path in listing.paths:
        first.append([])
        for page in read_pages(path):
            try:
                white = white_level(page)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            kind = "fractions" if page.dtype.kind == "f" and white == 1 else page.dtype.name
            whites[kind] = max(white, whites.get(kind, 1))
            first[-1].append((kind, sized(page) if (kind, white) == ("uint8", 255) else None))
    images, ids = [], []
    for path, name, pages in zip(listing.paths, listing.names, first, strict=True):
        done = [image for _, image in pages if image is not None]
        if len(done) < len(pages):  # read again, now that the white level is known
            again = zip(read_pages(path), pages, strict=True)
            done = [sized(in_8_bits(page, whites[kind])) for page, (kind, _) in again]
        images += [kept_dark(image[None])[0] for image in done]
        ids += [f"{name}#{page + 1}" for page in range(len(done))] if done[1:] else [name]
    notes = [
        f"In the images of {kind}, {white} counts as white."
        for kind, white in whites.items()
        if (kind, white) != ("uint8", 255)
    ]
    if len(images) > len(listing.paths):
        notes.append("Each page or frame of a file counts as an image.")
    named = labels_in_names(listing, options)
    labels = None if named is None else np.repeat(named, list(map(len, first)))
    alike = len({image.shape for image in images}) == 1
    return Split(np.stack(images) if alike else images, labels, np.array(ids), notes=notes)
