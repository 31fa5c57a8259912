"""Decoding image files with Pillow."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from pplightning.errors import InputError, missing_extra

MAX_PIXELS = 120_000_000
KEPT_SIDE = 512  # no model's input is larger
# The limit above replaces Pillow's, which warns about the photos of today's phones.
Image.MAX_IMAGE_PIXELS = None


@cache
def _reads_heic() -> bool:
    """Let Pillow open HEIC files, if the optional package for them is installed."""
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
        return True
    return False


@contextmanager
def _opened(path: Path, content: bytes | None = None) -> Iterator[ImageFile.ImageFile]:
    """Open an image, and turn Pillow's errors into an InputError. The content tells the format."""
    heic = _reads_heic()
    try:
        with Image.open(path if content is None else io.BytesIO(content)) as file:
            yield file
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if isinstance(error, UnidentifiedImageError) and not heic and ".hei" in path.suffix.lower():
            raise missing_extra(f"Reading {path}", "photos") from None
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"Cannot read the image {path}: {cause}") from None


def image_size(path: Path) -> tuple[int, int]:
    """The width and height in the file's header."""
    with _opened(path) as file:
        return file.size


def read_pages(path: Path, content: bytes | None = None) -> Iterator[np.ndarray]:
    """Each page or frame, upright, as (height, width, channels), in the type it is stored in.

    If the file's `content` is given, `path` only names it in errors.
    """
    with _opened(path, content) as file:
        # The further pictures in a phone's photo are previews and depth maps.
        pages = 1 if file.format in ("MPO", "HEIF") else getattr(file, "n_frames", 1)
        for page in range(pages):
            if page:
                file.seek(page)
            if file.width * file.height > MAX_PIXELS:
                raise ValueError(f"over the limit of {MAX_PIXELS // 10**6} megapixels")
            file.draft(None, (KEPT_SIDE, KEPT_SIDE))
            # Of 16-bit colour, Pillow keeps only the upper 8 bits. They are scaled back to 16
            # below.
            halved = "RGB;16" in str(file.tile)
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
