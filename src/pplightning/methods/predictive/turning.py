"""How far a photograph is turned, from the directions of its edges.

Upright scenes have more level and plumb edges than slanted ones. The likelihood of a turn is a
von Mises bump around its four axes, averaged over the edges.
"""

import torch
from torch import Tensor
from torch.nn import functional

_TURNS = torch.arange(-32, 33, 4.0).deg2rad()
_SLIGHT, _CLEAR = _TURNS.abs() < 0.1, _TURNS.abs() > 0.2
_CONCENTRATION, _FAINT = 4, 0.003
_SCHARR = torch.outer(torch.tensor([3.0, 10, 3]), torch.tensor([-1.0, 0, 1])) / 32


def turns(images: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest clear turn in radians, and its log odds against a slight one: (n,) each."""
    slopes = torch.stack([_SCHARR, _SCHARR.T])[:, None].to(images)
    across, down = functional.conv2d(images.mean(1, keepdim=True), slopes).flatten(2).unbind(1)
    power, options = across.square() + down.square(), _TURNS.to(images)
    misalignment = (4 * (down.atan2(across)[..., None] - options)).cos() - 1
    weights = power / (power + _FAINT**2) + 1e-6
    likelihood = (weights[:, None] @ (_CONCENTRATION * misalignment).exp())[:, 0]
    best, place = likelihood[:, _CLEAR].max(1)
    return options[_CLEAR][place], (best / likelihood[:, _SLIGHT].amax(1)).log()


def turned_back(images: Tensor, radians: Tensor) -> Tensor:
    """Bicubic, since the blur of a bilinear warp costs more than a small turn."""
    cos, sin, none = radians.cos(), radians.sin(), torch.zeros_like(radians)
    maps = torch.stack([cos, -sin, none, sin, cos, none], 1).view(-1, 2, 3)
    grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, "bicubic", "reflection", False).clamp(0, 1)
