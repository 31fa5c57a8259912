"""Bringing images of any size and colour to a model's input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.inputs import ink
from pplightning.inputs.base import Inputs, Samples, plain
from pplightning.inputs.white import WHITES, in_unit_range
from pplightning.registry import Spec, register

_LUMA = (0.299, 0.587, 0.114)
_LAYOUT = "(n, height, width) or (n, height, width, channels)"


@register("image_inputs")
class ImageInputs(Inputs):
    """Images as (channels, height, width) in [0, 1].

    `strokes` is for a model of light strokes on black, such as MNIST's. Dark ink on paper is then
    inverted, and an image of another size is cropped to its ink and centred, as MNIST's were.
    """

    style = "image"

    def __init__(self, shape: Sequence[int], strokes: bool = False) -> None:
        self.channels, self.height, self.width = self.shape = tuple(shape)
        self.strokes = strokes

    @classmethod
    def fitted(cls, x: Any, size: int = 28) -> Spec:
        """The spec for images like these: square, and grey unless one of them has colour."""
        images, _ = cls([3, size, size]).check(x)
        colour = any(
            image.shape[2] >= 3 and (image[..., 1:3] != image[..., :1]).any() for image in images
        )
        return {"part": "image_inputs", "shape": [3 if colour else 1, size, size]}

    def check(self, x: Any, mask: Any = None) -> tuple[Samples, Samples | None]:
        x = [_array(image) for image in x] if isinstance(x, list | tuple) else _array(x)
        mask = None if mask is None else _array(mask)
        if isinstance(x, list) and len({(image.shape, image.dtype) for image in x}) > 1:
            if mask is not None:
                raise InputError("A mask needs images that are all of one size and type.")
            return [check_images(np.asarray(one)[None], i)[0] for i, one in enumerate(x)], None
        images = np.asarray(x)
        if mask is None:
            return check_images(images), None
        seen = self._check_mask(np.asarray(mask), images)
        return check_images(np.where(seen, images, 0).astype(images.dtype)), np.atleast_3d(seen)

    @property
    def how_seen(self) -> str:
        """The end of the sentence "The model sees them …"."""
        return f"at {self.width} × {self.height} pixels"

    def takes_mask(self, size: Sequence[int]) -> bool:
        """Whether images of this (height, width) can have a mask: they must need no resizing."""
        return tuple(size) == (self.height, self.width)

    def _check_mask(self, mask: np.ndarray, images: np.ndarray) -> np.ndarray:
        size = images.shape[1:3]
        if not self.takes_mask(size):
            raise InputError(
                f"A mask needs images of the model's size, {self.height, self.width}, as {_LAYOUT}."
            )
        if mask.shape not in (size, images.shape[:3], images.shape):
            raise InputError(f"The mask has shape {mask.shape}, but the images {images.shape}.")
        if mask.shape != images.shape and images.ndim == 4:
            mask = mask[..., None]
        return np.broadcast_to(mask.astype(bool), images.shape)

    def observe(self, x: Samples, mask: Samples | None = None) -> Observation:
        if isinstance(x, list):
            return Observation(torch.cat([self.conform(image[None]) for image in x]))
        if mask is None:
            return Observation(self.conform(x))
        seen = torch.tensor(np.asarray(mask)).reshape(x.shape).all(-1)[:, None]
        values = self.conform(x, seen)
        return Observation(values, seen.expand_as(values))

    def pixels(self, images: np.ndarray) -> Tensor:
        """Checked images as opaque floats (n, 1 or `channels`, their height, their width)."""
        values = torch.from_numpy(images.astype(np.float32)).permute(0, 3, 1, 2)
        values = _opaque(values / 255 if images.dtype == np.uint8 else values)
        if values.shape[1] > self.channels:
            values = torch.einsum("nchw,c->nhw", values, torch.tensor(_LUMA))[:, None]
        return values

    def conform(self, images: np.ndarray, seen: Tensor | None = None) -> Tensor:
        """(n, any height, any width, 1 to 4 channels) → (n, channels, height, width)."""
        values, size = self.pixels(images), (self.height, self.width)
        if values.shape[2:] == size:
            values = ink.light_on_dark(values, seen) if self.strokes else values
        elif self.strokes:
            values = torch.stack([ink.centred(image[0], size)[None] for image in values])
        else:
            values = self.resized(values)
        return values.expand(-1, self.channels, -1, -1)

    def resized(self, images: Tensor, size: Sequence[int] | None = None) -> Tensor:
        size = size or (self.height, self.width)
        return functional.interpolate(images, size, mode="bilinear", antialias=True)

    def kept(self, image: np.ndarray) -> np.ndarray:
        """One image reduced to what the model needs of it, to save memory: uint8, channels last."""
        return self.as_bytes(self.conform(image[None]))

    @staticmethod
    def as_bytes(image: Tensor) -> np.ndarray:
        """(1, channels, height, width) in [0, 1] → uint8 (height, width, channels)."""
        return (image[0].permute(1, 2, 0) * 255).round().clamp(0, 255).byte().numpy()

    def drawable(self, values: Tensor) -> np.ndarray:
        return values.movedim(-3, -1).cpu().numpy()


@register("row_inputs")
class RowInputs(ImageInputs):
    """A grey image as a sequence of its rows: (channels = width, time = height)."""

    def __init__(self, shape: Sequence[int], strokes: bool = False) -> None:
        super().__init__(shape, strokes)
        self.shape = (self.width, self.height)

    def observe(self, x: Samples, mask: Samples | None = None) -> Observation:
        image = super().observe(x, mask)
        seen = None if image.mask is None else image.mask[:, 0].mT
        return Observation(image.values[:, 0].mT.contiguous(), seen)

    def drawable(self, values: Tensor) -> np.ndarray:
        return values.mT[..., None].cpu().numpy()


def _array(images: Any) -> np.ndarray:
    """An array, a tensor or a Pillow image as an array. A tensor's channels are moved last."""
    if isinstance(images, Image.Image) and images.mode not in ("L", "RGB", "I;16", "I", "F"):
        images = images.convert("RGBA" if images.has_transparency_data else "RGB")
    if isinstance(images, Image.Image) and images.mode == "F":
        return in_unit_range(np.asarray(images)[None])[0]
    if not isinstance(images, Tensor):
        return np.asarray(images)
    values = plain(images)
    first = values.ndim > 2 and values.shape[-3] <= 4 < values.shape[-1]
    return np.moveaxis(values, -3, -1) if first else values


def check_images(images: np.ndarray, first: int = 0) -> np.ndarray:
    """The images as (n, height, width, channels): uint8, bool, or floats from 0 to 1.

    `first` is the number by which an error names the first image.
    """
    if images.dtype.kind not in "buif":
        raise InputError(f"Images must be arrays of numbers, not of {images.dtype}.")
    if images.ndim not in (3, 4) or images.shape[3:] > (4,) or min(images.shape[1:3]) <= 4:
        raise InputError(
            f"Images must be {_LAYOUT}, with at most 4 channels, last, and sides of over 4 pixels; "
            f"these have shape {images.shape}. For one image, pass x[None]."
        )
    if not images.size:
        raise InputError("There are no images.")
    images = images if images.ndim == 4 else images[..., None]
    # A uint8 image that reaches only 1 is black and white, and is scaled below.
    if images.dtype.kind == "b" or (images.dtype == np.uint8 and 1 not in images.max((1, 2, 3))):
        return images
    top = 1 if images.dtype.kind == "f" else WHITES[-1]
    low, high = images.min((1, 2, 3)), images.max((1, 2, 3))
    # The slack admits the rounding left by a resize or a filter.
    for bad in np.flatnonzero(~((low >= -1e-3) & (high <= top + 1e-3)))[:1]:
        if not np.isfinite(images[bad]).all():
            raise InputError(f"Image {first + bad} has a value that is not finite.")
        raise InputError(
            f"Image {first + bad} has values from {low[bad]:.4g} to {high[bad]:.4g}. "
            "Images must be integers of up to 16 bits, such as 0 to 255, or floats from 0 to 1."
        )
    return images if images.dtype.kind == "f" else in_unit_range(images)


def at_most(images: Tensor, side: int) -> Tensor:
    """Shrink (n, channels, height, width) in proportion, until no side is longer than `side`."""
    if (longest := max(images.shape[2:])) <= side:
        return images
    size = [max(5, round(length * side / longest)) for length in images.shape[2:]]
    return functional.interpolate(images, size, mode="bilinear", antialias=True)


def squared(images: Tensor, colours: Tensor) -> Tensor:
    """Pad each image to a square, with its own one of `colours`, which are (n, channels)."""
    height, width = images.shape[2:]
    side = max(height, width)
    top, left = (side - height) // 2, (side - width) // 2
    squares = colours[..., None, None].repeat(1, 1, side, side)
    squares[..., top : top + height, left : left + width] = images
    return squares


def _opaque(values: Tensor) -> Tensor:
    """Lay transparent images on white, or on black where what is visible is itself light."""
    if values.shape[1] in (1, 3):
        return values
    colour, alpha = values[:, :-1], values[:, -1:]
    axes = (1, 2, 3)
    visible = (colour.mean(1, keepdim=True) * alpha).sum(axes, keepdim=True)
    backdrop = (visible <= 0.8 * alpha.sum(axes, keepdim=True)).float()
    return colour * alpha + backdrop * (1 - alpha)
