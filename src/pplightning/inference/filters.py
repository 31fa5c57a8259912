"""Blurs, movements and normalisations of images, and the constants that they are made of."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Concatenate, ParamSpec

import torch
from torch import Tensor
from torch.nn import functional

P = ParamSpec("P")


def constant(make: Callable[P, Tensor]) -> Callable[Concatenate[Tensor, P], Tensor]:
    """Make a tensor once for each device. The function gains a first argument, a tensor there."""

    @lru_cache(128)
    def made(device: torch.device, dtype: torch.dtype, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            return make(*args, **kwargs).to(device, dtype)

    def beside(like: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        return made(like.device, like.dtype, *args, **kwargs)  # type: ignore[arg-type]

    return beside


@constant
def vector(*values: float) -> Tensor:
    return torch.tensor(values)


@constant
def differences(length: int) -> Tensor:
    """x @ differences(x, length) is the slope of x along its last axis, a step at a time."""
    return torch.gradient(torch.eye(length), dim=1)[0]


@constant
def _gaussians(length: int, count: int, width: float) -> Tensor:
    centres = (torch.arange(count)[:, None] + 0.5) * (length / count) - 0.5
    weights = (-0.5 * ((torch.arange(length) - centres) / width).square()).softmax(1)
    return weights.where(weights > 1e-6, 0)  # tiny products would be slow


def blurred(images: Tensor, width: float, size: Sequence[int] | None = None) -> Tensor:
    """Under a Gaussian of `width` pixels, and sampled at `size` if that is given."""
    sides = zip(images.shape[-2:], size or images.shape[-2:], strict=True)
    down, across = (_gaussians(images, length, count, width) for length, count in sides)
    return down @ images @ across.T


@constant
def places(height: int, width: int, corners: bool = False) -> Tensor:
    """(1, x, y) of each pixel: (pixels, 3). ±1 is at the rim or, with `corners`, the last pixel."""
    ends = ((1 if corners else 1 - 1 / side, side) for side in (height, width))
    y, x = torch.meshgrid(*(torch.linspace(-end, end, side) for end, side in ends), indexing="ij")
    return torch.stack([torch.ones_like(x), x, y], 2).flatten(0, 1)


def moved(
    images: Tensor,
    poses: Tensor,
    mode: str = "bilinear",
    padding: str = "border",
    corners: bool = False,
) -> Tensor:
    """Each image as seen from its pose: a shift right and down, a turn in radians, a log size."""
    right, below, turn, size = poses.unbind(1)
    cos, sin = turn.cos() * size.exp(), turn.sin() * size.exp()
    maps = torch.stack([right, below, cos, sin, -sin, cos], 1).view(-1, 3, 2)
    height, width = images.shape[2:]
    grid = (places(poses, height, width, corners) @ maps).unflatten(1, (height, width))
    return functional.grid_sample(images, grid, mode, padding, corners)


def unit_norm(images: Tensor) -> Tensor:
    return images / torch.linalg.vector_norm(images, dim=(1, 2, 3), keepdim=True).clamp(min=1e-6)


def levelled(images: Tensor, seen: Tensor | None = None) -> Tensor:
    """Gain and offset, solved for: each image is stretched to span [0, 1]."""
    low = (images if seen is None else images.where(seen, 1)).amin((1, 2, 3), keepdim=True)
    high = (images if seen is None else images.where(seen, 0)).amax((1, 2, 3), keepdim=True)
    return ((images - low) / (high - low).clamp(min=0.01)).clamp(0, 1)
