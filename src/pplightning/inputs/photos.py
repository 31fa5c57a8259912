"""Photographs of any size and shape."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.inference.belief import concatenate
from pplightning.inputs.base import Samples
from pplightning.inputs.images import ImageInputs, at_most, squared
from pplightning.networks.backbone import PATCH
from pplightning.registry import Spec, register

THUMBNAIL, LARGEST = 96, 518  # sides, in pixels
# The sides that the backbone sees, unless the user chooses one. A model of one class is used to
# find defects, which are often small, so it gets more pixels.
_LEAST_SIDE, _USUAL_SIDE, ONE_CLASS_SIDE = 168, 224, 336


@register("photo_inputs")
class PhotoInputs(ImageInputs):
    """A photograph's values are a thumbnail, padded to a square. A backbone sees more of it.

    For the backbone it keeps its proportions, and is scaled to whole patches that cover about
    `side` × `side` pixels. The feature `grid` has their rows and columns, and `pixels` the scaled
    photograph, flat, so that all shapes fit one batch. The fit chooses a `side` that is None.
    """

    def __init__(self, side: int | None = None) -> None:
        super().__init__([3, THUMBNAIL, THUMBNAIL])
        if side is not None and not 2 * PATCH <= side <= LARGEST:
            raise InputError(f"A photograph's size is from {2 * PATCH} to {LARGEST}, not {side}.")
        self.side = side or _USUAL_SIDE
        self.patches = round(self.side / PATCH) ** 2  # at most

    @classmethod
    def fitted(cls, x: object = None, size: int | None = None) -> Spec:
        return {"part": "photo_inputs", "side": size}

    @property
    def how_seen(self) -> str:
        return f"in their own proportions, at the area of {self.side} × {self.side} pixels"

    def takes_mask(self, size: Sequence[int]) -> bool:
        return True

    def kept(self, image: np.ndarray) -> np.ndarray:
        area = self.side**2
        height, width = image.shape[:2]
        longest = round(max(height, width) * math.sqrt(area / (height * width)))
        return self.as_bytes(at_most(self.pixels(image[None]), longest))

    def grid(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of patches for an image of this size."""
        ratio = max(height, width) / min(height, width)
        short = max(1, round(math.sqrt(self.patches / ratio)))
        while short > 1 and short * round(short * ratio) > self.patches:
            short -= 1
        long = min(round(short * ratio), self.patches)
        return (long, short) if height > width else (short, long)

    def observe(self, x: Samples, mask: Samples | None = None) -> Observation:
        masks = [None] * len(x) if mask is None else mask
        return concatenate([self._one(*pair) for pair in zip(x, masks, strict=True)])

    def _one(self, image: np.ndarray, mask: np.ndarray | None) -> Observation:
        photo, seen = self.pixels(image[None]).expand(-1, 3, -1, -1), None
        if mask is not None:
            shown = torch.tensor(mask).reshape(image.shape).all(-1)[None, None]
            photo = Observation(photo, shown.expand_as(photo)).filled()
            seen = self.thumbnail(shown.float(), torch.ones(1, 1)).expand(-1, 3, -1, -1) > 0.5
        grid = self.grid(*image.shape[:2])
        size = [PATCH * count for count in grid]
        pixels = functional.interpolate(photo, size, mode="bicubic", antialias=True).flatten(1)
        pixels = functional.pad(pixels, (0, 3 * self.patches * PATCH**2 - pixels.shape[1]))
        features = {"pixels": (255 * pixels).round().clamp(0, 255).byte()}
        features |= {"grid": torch.tensor([grid])}
        return Observation(self.thumbnail(photo, photo.mean((2, 3))), seen, features)

    def thumbnail(self, images: Tensor, padding: Tensor) -> Tensor:
        return squared(self.resized(images, _in_thumbnail(*images.shape[2:])), padding)

    @staticmethod
    def cropped(thumbnails: Tensor, height: int, width: int) -> Tensor:
        """Without the padding around a photograph of these proportions."""
        for axis, length in zip((-2, -1), _in_thumbnail(height, width), strict=True):
            thumbnails = thumbnails.narrow(axis, (THUMBNAIL - length) // 2, length)
        return thumbnails


def suitable_side(photos: Samples, classes: int) -> int:
    """The photographs' own side, within what the backbone needs and what is worth its time."""
    own = np.median([math.sqrt(photo.shape[0] * photo.shape[1]) for photo in photos])
    most = _USUAL_SIDE if classes > 1 else ONE_CLASS_SIDE
    return PATCH * round(np.clip(own, _LEAST_SIDE, most) / PATCH)


def _in_thumbnail(height: int, width: int) -> list[int]:
    return [max(1, round(THUMBNAIL * side / max(height, width))) for side in (height, width)]


def unpacked(pixels: Tensor, grid: Tensor) -> Tensor:
    """One sample's features → its photograph (1, 3, height, width)."""
    height, width = (PATCH * int(count) for count in grid)
    return pixels[: 3 * height * width].view(1, 3, height, width) / 255
