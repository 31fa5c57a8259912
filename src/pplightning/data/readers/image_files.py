"""Reading images as people have them."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pplightning.errors import InputError

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
MAX_PIXELS = 120_000_000
_KEPT_SIDE = 384  # far above any model's input, and small enough to hold
# The limit above replaces Pillow's, which warns about the photos of today's phones.
Image.MAX_IMAGE_PIXELS = None


def find_images(folder: Path) -> list[Path]:
    """The images in and below a folder, with 2 before 10. Hidden and other files are left out."""

    def natural(path: Path) -> list[list[str | int]]:
        parts = (re.split(r"([0-9]+)", part.casefold()) for part in path.relative_to(folder).parts)
        return [[int(run) if i % 2 else run for i, run in enumerate(part)] for part in parts]

    def wanted(path: Path) -> bool:
        hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        return path.suffix.lower() in SUFFIXES and not hidden and path.is_file()

    found = sorted(sorted(filter(wanted, folder.rglob("*"))), key=natural)
    if not found:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(SUFFIXES))}).")
    return found


def read_image(path: Path) -> np.ndarray:
    """(height, width, channels), upright: uint8 or, for deeper grey images, floats in [0, 1]."""
    try:
        with Image.open(path) as file:
            if file.width * file.height > MAX_PIXELS:
                raise ValueError(f"over the limit of {MAX_PIXELS // 10**6} megapixels")
            file.draft(None, (_KEPT_SIDE, _KEPT_SIDE))
            image = ImageOps.exif_transpose(file)
        if image.mode.startswith(("I", "F")):
            top = 1 if image.mode == "F" else 65535
            image = Image.fromarray(np.asarray(image, np.float32) / top)
        elif image.has_transparency_data:
            image = image.convert("RGBA")
        else:
            image = image.convert("L" if image.mode in ("1", "L") else "RGB")
        image.thumbnail((_KEPT_SIDE, _KEPT_SIDE), Image.Resampling.BOX)
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read the image {path}: {error}") from None
    if min(image.size) <= 4:
        raise InputError(f"{path} is too small or too narrow: a side has 4 pixels or fewer.")
    return np.atleast_3d(np.asarray(image))
