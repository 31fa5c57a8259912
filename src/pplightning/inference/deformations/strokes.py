"""Deformations of an image of light strokes on a dark ground, such as a digit."""

import torch
from torch import Tensor

from pplightning.inference.filters import differences
from pplightning.inference.parts import Deformation, Update
from pplightning.inference.state import State
from pplightning.registry import register


@register("pen")
class Pen(Deformation):
    """How the strokes are drawn: θ₁ thins or thickens them, and θ₂ leaves only their outlines.

    A stroke has soft edges, so adding `width` · θ₁ to the log odds of ink moves its edge, and
    cannot erase it. The outline is the size of the slope, and takes over wholly at θ₂ = 2.
    """

    block, axes = "pen", 3

    def __init__(self, width: float = 0.8) -> None:
        self.width = width

    def size(self, shape: torch.Size) -> int:
        return 2

    def draws(self, count: int, shape: torch.Size, random: torch.Generator) -> Tensor:
        """One in five is a broad outline, which no gradient would lead to from a solid stroke."""
        return (torch.arange(count)[:, None] % 5 == 4) * torch.tensor([0.7, 2.0])

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        wider, hollower = state.latents[self.block][..., None, None, None].unbind(2)
        ink = prediction / (prediction + (1 - prediction) * (-self.width * wider).exp())
        height, width = ink.shape[-2:]
        across, down = ink @ differences(ink, width), differences(ink, height).T @ ink
        outline = 1.8 * (across.square() + down.square() + 1e-6).sqrt()
        return ink.lerp(outline, (hollower / 2).clamp(0, 1))


@register("polarity")
class Polarity(Deformation):
    """g ← 1 − g where θ is 1: dark strokes on a light ground.

    It is `held`: a start, such as `pose_bank`, offers hypotheses of both kinds.
    """

    block, axes = "polarity", 3

    def size(self, shape: torch.Size) -> int:
        return 1

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        inverted = state.latents[self.block][..., None, None]
        return inverted.addcmul(prediction, 1 - 2 * inverted)


@register("held")
class Held(Update):
    """The update of a block that keeps its starting value, so that the block can have a prior."""
