"""The predictive models that checkpoints of format 1 hold.

Their heads were trained on clean images alone. To stay as accurate as they were, they keep two
detectors that a head trained on dreams does without: one of turns, and one of painted regions.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference import Observation, State
from pplightning.inference.filters import constant, moved, vector
from pplightning.methods.predictive.field import GaussianField
from pplightning.methods.predictive.sparse_code import ISTA
from pplightning.methods.predictive.worlds import Scenes
from pplightning.models import storage
from pplightning.models.stored import Stored
from pplightning.registry import Spec, register

_TURNED_SHARE = 2 / 3  # of the logits; the rest allows for a slanted object in an upright image
_TURNS = tuple(math.radians(degrees) for degrees in range(-32, 33, 4))
_CONCENTRATION, _FAINT = 4, 0.003


@storage.opens_format_1("predictive_readout")
def _without_the_flag(spec: Spec, tensors: dict[str, Tensor]) -> Stored:
    if spec["inference"].get("sparse_code"):
        spec = spec | {"inference": ISTA | {"steps": spec["inference"]["steps"]}}
    return storage.filled(spec, tensors)


class _PaintedField(GaussianField):
    def guess(self, observed: Observation) -> State:
        clear = (painted(observed.values) == 0).expand_as(observed.values)
        seen = clear if observed.mask is None else clear & observed.mask
        return super().guess(replace(observed, mask=seen))


@register("scenes")
class DetectingScenes(Scenes):
    """Painted regions count as unobserved. With `turning`, a turned image is also read upright."""

    def __init__(self, inputs: Spec, turning: bool = False) -> None:
        super().__init__(inputs)
        self.generator, self.turning = _PaintedField(inputs["shape"]), turning
        self.limits = torch.full((len(self.limits) + 1 + turning,), torch.inf)

    def misfits(self, images: Tensor) -> Tensor:
        measures = [super().misfits(images), painted(images).mean((2, 3))]
        return torch.cat([*measures, turns(images)[1][:, None]] if self.turning else measures, 1)

    def reading(self, restored: Tensor, read: Callable[[Tensor], Tensor]) -> Tensor:
        logits = read(restored)
        if self.turning:
            radians, odds = turns(restored)
            if (turned := odds > self.limits[-1]).any():
                upright = turned_back(restored[turned], radians[turned])
                logits[turned] = logits[turned].lerp(read(upright), _TURNED_SHARE)
        return logits


def painted(images: Tensor) -> Tensor:
    """Regions of exactly one colour within the image, unlike a sky: (n, 1, height, width)."""
    spread = functional.max_pool2d(images, 3, 1) + functional.max_pool2d(-images, 3, 1)
    flat = (spread.amax(1, keepdim=True) == 0).to(images)
    area, inner = (part.sum((1, 2, 3), keepdim=True) for part in (flat, flat[..., 1:-1, 1:-1]))
    flat = flat * ((area >= 12) & (inner >= 0.8 * area))
    return functional.max_pool2d(functional.pad(flat, [1] * 4), 3, 1, 1)


@constant
def _scharr() -> Tensor:
    slope = torch.outer(torch.tensor([3.0, 10, 3]), torch.tensor([-1.0, 0, 1])) / 32
    return torch.stack([slope, slope.T])[:, None]


def turns(images: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest clear turn in radians, and its log odds against a slight one: (n,) each.

    Upright scenes have more level and plumb edges than slanted ones. The likelihood of a turn is a
    von Mises bump around its four axes, averaged over the edges.
    """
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
