"""Few-shot experts of images."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pplightning.inference import Observation, Term
from pplightning.inference.deformations.images import ImageWarp
from pplightning.inference.filters import blurred, unit_norm
from pplightning.inference.likelihoods import Gaussian
from pplightning.inputs.ink import background
from pplightning.methods.fewshot.classifier import FewShotExperts
from pplightning.methods.fewshot.template import Template
from pplightning.registry import Spec, register

_SIDE, _DIRECTIONS = 28, 6  # edges are measured at this size, in this many directions
_VARIANCE = 0.035**2
_MOST_STORED = 20_000  # predictions, which many classes share out


@dataclass(frozen=True)
class Settings:
    """The same for every data set. A weight or spread of 0 removes its part."""

    warp: float = 1.0  # the warp's prior spread, relative to the usual one
    elastic: float = 1.0  # that of its elastic part alone
    steps: int = 3
    bank: int = 512  # stored predictions a class, at most
    survivors: int = 24  # examples that are refined
    refined: int = 6  # at most, in one class
    template: float = 7.0  # the term's usual precision
    edges: float = 0.5  # the edge maps' share of the view
    overlap: float = 0.8  # how far the errors of a class's exemplars count as correlated


@register("image_experts")
class ImageExperts(FewShotExperts):
    """A class explains an image as a mixture of its exemplars, each smoothly warped.

    Errors are measured on a 14 × 14 view of unit norm: blurred colours, and edges by direction.
    `light_ground` says that the examples lie on a light background, which the view then inverts.
    """

    SETTINGS, MOST = Settings, 1024
    chunk = 16  # so that the refined examples stay in a core's cache
    light_ground: Tensor

    def __init__(self, **spec: Any) -> None:
        super().__init__(**spec)
        self.register_buffer("light_ground", torch.tensor(False))

    def survey(self, examples: Observation) -> None:
        lighter = background(examples.values) > examples.values.mean((1, 2, 3))
        self.light_ground = lighter.float().mean() > 0.9

    def usual_precisions(self) -> dict[str, float]:
        return {"template": self.settings.template}

    def updates(self) -> Spec:
        classes = max(1, self.settings.survivors // min(self.shots, self.settings.refined))
        return {"blocks": {"warp": {"update": {"part": "template_step"}}}, "shortlist": classes}

    def terms(self) -> dict[str, Term]:
        settings = self.settings
        spreads = [settings.warp * spread for spread in (0.1, 0.15, 0.08 * settings.elastic)]
        shift, affine, elastic = spreads
        template = Template(
            self.exemplars,
            self.owners,
            self._view,
            Gaussian(_VARIANCE),
            [ImageWarp(shift, affine, elastic, normalised=True)],
            draws=max(1, min(settings.bank, _MOST_STORED // len(self.classes)) // self.shots),
            refined=settings.refined,
            overlap=settings.overlap,
            floor=1e-4 / _VARIANCE,
            redrawn=[ImageWarp(shift, affine, elastic)],
        )
        return {"template": template}

    def _maps(self, images: Tensor) -> Tensor:
        images = (1 - images).where(self.light_ground, images)
        grey = _blurred(images.mean(1, keepdim=True), _SIDE, 0.5)
        down, across = torch.gradient(grey, dim=(2, 3))
        angles = torch.arange(_DIRECTIONS, device=images.device)[:, None, None] * (
            2 * math.pi / _DIRECTIONS
        )
        edges = (across * angles.cos() + down * angles.sin()).relu() ** 3
        edges = edges / (across * across + down * down + 1e-10)
        edges = (_blurred(edges, ImageWarp.GRID, 1.2) + 1e-12) ** 0.7
        colours, share = _blurred(images, ImageWarp.GRID, 1.0), self.settings.edges
        return torch.cat(
            [unit_norm(colours) * (1 - share) ** 0.5, unit_norm(edges) * share**0.5], 1
        )

    def _view(self, observed: Observation) -> Observation:
        if observed.mask is None:
            return Observation(self._maps(observed.values))
        average = self.exemplars.mean(0)
        share = _blurred(observed.mask[:, :1].float(), ImageWarp.GRID, 1.2)
        # The average example stands in for what is hidden, so that the view keeps its usual norm.
        maps = self._maps(observed.values.where(observed.mask, average))
        enough = share.amax((1, 2, 3), keepdim=True).clamp(max=0.8)
        return Observation(maps, (share >= enough).expand_as(maps))


def _blurred(images: Tensor, side: int, width: float) -> Tensor:
    """Resampled to side × side through a Gaussian, whose `width` is in 28ths of the image."""
    return blurred(images, max(width * images.shape[3] / _SIDE, 0.5), (side, side))
