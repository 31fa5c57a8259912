"""The small maps of colour and edges on which images are compared."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from pplightning.inference import Observation
from pplightning.inference.filters import blurred, constant, places, unit_norm
from pplightning.inputs.symbols import SIDE, sampled

_MAP = 18  # the maps' side, in pixels
_DIRECTIONS = 8  # there is a map of edges for each


@dataclass(frozen=True)
class View:
    """Images, or their cut-out symbols, as maps of blurred colour and of edges in each direction.

    Together the maps have unit norm. A pixel of them that is partly hidden counts as unobserved.
    """

    usual: Tensor  # the mean example
    inverts: Tensor  # true if the examples lie on a light background
    rounds: bool  # whether to fade the corners, which a turn would change
    edges: float  # the edge maps' share of the squared norm

    def filled(self, observed: Observation) -> Tensor:
        """The images with the mean example in their hidden parts, so that the norm stays usual."""
        if observed.mask is None:
            return observed.values
        return observed.values.where(observed.mask, self.usual)

    def __call__(self, observed: Observation) -> Observation:
        features = observed.features
        images = features["symbol"] if "symbol" in features else self.filled(observed)
        images = (1 - images).where(self.inverts, images)
        maps = _maps(_rounded(images) if self.rounds else images, self.edges)
        if observed.mask is None:
            return Observation(maps)
        seen = observed.mask[:, :1].float()
        if "frame" in features:
            seen = sampled(seen, features["frame"], (SIDE, SIDE), "border")
        share = _softened(seen, _MAP, 1.2)
        enough = share.amax((1, 2, 3), keepdim=True).clamp(max=0.8)
        return Observation(maps, (share >= enough).expand_as(maps))


def _softened(images: Tensor, side: int, width: float) -> Tensor:
    """Resampled to side × side through a Gaussian, whose `width` is in 28ths of the image."""
    return blurred(images, max(width * images.shape[3] / 28, 0.5), (side, side))


def _maps(images: Tensor, edges: float) -> Tensor:
    grey = _softened(images.mean(1, keepdim=True), 2 * _MAP, 0.7)
    down, across = torch.gradient(grey, dim=(2, 3))
    cos, sin = _directions(images)
    strength = (across * across + down * down + 1e-10).sqrt()
    along = ((across * cos + down * sin) / strength).relu()
    maps = (_softened(along.square().square() * along * strength, _MAP, 1.1) + 1e-12) ** 0.7
    colours = _softened(images, _MAP, 0.7)
    return torch.cat([unit_norm(colours) * (1 - edges) ** 0.5, unit_norm(maps) * edges**0.5], 1)


@constant
def _directions() -> Tensor:
    angles = torch.arange(_DIRECTIONS)[:, None, None] * (2 * math.pi / _DIRECTIONS)
    return torch.stack([angles.cos(), angles.sin()])


def _rounded(images: Tensor) -> Tensor:
    """With the corners faded to the image's mean."""
    radii = places(images, *images.shape[2:])[:, 1:].norm(dim=1).view(images.shape[2:])
    inside = (5 * (1 - radii)).clamp(0, 1)
    mean = (images * inside).sum((2, 3), keepdim=True) / inside.sum()
    return mean.lerp(images, inside)
