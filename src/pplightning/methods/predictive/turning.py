"""How far a photograph is turned, from the directions of its edges.

Upright scenes have more level and plumb edges than slanted ones. The likelihood of a turn is a
von Mises bump around its four axes, averaged over the edges.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.filters import constant, moved, vector

_TURNS = tuple(math.radians(degrees) for degrees in range(-32, 33, 4))
_CONCENTRATION, _FAINT = 4, 0.003


@constant
def _scharr() -> Tensor:
    slope = torch.outer(torch.tensor([3.0, 10, 3]), torch.tensor([-1.0, 0, 1])) / 32
    return torch.stack([slope, slope.T])[:, None]


def turns(images: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest clear turn in radians, and its log odds against a slight one: (n,) each."""
    slopes = _scharr(images)
    across, down = functional.conv2d(images.mean(1, keepdim=True), slopes).flatten(2).unbind(1)
    power, options = across.square() + down.square(), vector(images, *_TURNS)
    misalignment = (4 * (down.atan2(across)[..., None] - options)).cos() - 1
    weights = power / (power + _FAINT**2) + 1e-6
    likelihood = (weights[:, None] @ (_CONCENTRATION * misalignment).exp())[:, 0]
    best, place = (likelihood * (options.abs() > 0.2)).max(1)
    return options[place], (best / (likelihood * (options.abs() < 0.1)).amax(1)).log()


def turned_back(images: Tensor, radians: Tensor) -> Tensor:
    """Bicubic, since the blur of a bilinear warp costs more than a small turn."""
    poses = functional.pad(radians[:, None], (2, 1))
    return moved(images, poses, "bicubic", "reflection").clamp(0, 1)
