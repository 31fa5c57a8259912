"""Which value of an image stands for white. Its type does not say: 16 bits often hold only 12.

There is one rule, `white_level`. Images that are read from files together share a level, so that
a dark one stays darker than the others. An array that is passed to a model gets a level for each
image, because a sample's result must not depend on its batch.
"""

import numpy as np

from pplightning.errors import InputError

WHITES = np.array([1, 255, 1023, 4095, 16383, 65535])  # of 1, 8, 10, 12, 14 and 16 bits
_OVERSHOOT = 1.02  # a resize or a filter may leave floats a little above white


def white_level(images: np.ndarray) -> int:
    """The first of `WHITES` that no value exceeds."""
    low, high = float(images.min()), float(images.max())
    if not -0.01 * max(high, 1) <= low <= high <= WHITES[-1]:
        raise InputError(
            f"its values run from {low:.4g} to {high:.4g}, so it is unclear what is black and what "
            "is white. Save it with values from 0 to 1, to 255 or to 65535."
        )
    return int(_levels(np.array(high), images.dtype))


def in_unit_range(images: np.ndarray) -> np.ndarray:
    """Images (n, ...) as floats from 0 to 1, each by a white level of its own."""
    highest = images.max(tuple(range(1, images.ndim)), keepdims=True)
    return images.astype(np.float32) / _levels(highest, images.dtype).astype(np.float32)


def in_8_bits(images: np.ndarray, white: float) -> np.ndarray:
    return (images * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)


def kept_dark(images: np.ndarray) -> np.ndarray:
    """Images (n, ...) that share a level, with those of 8 bits that reach only 1 made black.

    A model, which judges each image alone, would otherwise take those ones for white.
    """
    if images.dtype != np.uint8:
        return images
    faint = images.max(tuple(range(1, images.ndim)), keepdims=True, initial=0) == 1
    return images * ~faint if faint.any() else images


def _levels(highest: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return WHITES[WHITES[:-1].searchsorted(highest / (_OVERSHOOT if dtype.kind == "f" else 1))]
