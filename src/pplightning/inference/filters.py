"""Small filters and normalisations. The linear ones are matrices that are built once."""

from functools import lru_cache

import torch
from torch import Tensor


@lru_cache(32)
def differences(length: int) -> Tensor:
    """x @ differences(length) is the slope of x along its last axis, a step at a time."""
    with torch.inference_mode(False):
        return torch.gradient(torch.eye(length), dim=1)[0]


def blurred(images: Tensor, width: float, stride: int = 1) -> Tensor:
    down, across = (_blur(side, width, stride).to(images) for side in images.shape[-2:])
    return down @ images @ across.T


@lru_cache
def _blur(length: int, width: float, stride: int) -> Tensor:
    with torch.inference_mode(False):
        places = torch.arange(length)
        centres = places[::stride, None] + (stride - 1) / 2
        weights = (-0.5 * ((places - centres) / width).square()).softmax(1)
        return weights.where(weights > 1e-6, 0)


def unit_norm(images: Tensor) -> Tensor:
    return images / torch.linalg.vector_norm(images, dim=(1, 2, 3), keepdim=True).clamp(min=1e-6)


def levelled(images: Tensor, seen: Tensor | None = None) -> Tensor:
    """Gain and offset, solved for: each image is stretched to span [0, 1]."""
    low = (images if seen is None else images.where(seen, 1)).amin((1, 2, 3), keepdim=True)
    high = (images if seen is None else images.where(seen, 0)).amax((1, 2, 3), keepdim=True)
    return ((images - low) / (high - low).clamp(min=0.01)).clamp(0, 1)
