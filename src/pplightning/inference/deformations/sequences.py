"""Deformations of sequences (channels, time)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.filters import constant, differences
from pplightning.inference.parts import Deformation
from pplightning.inference.state import State
from pplightning.registry import register


@register("time_warp")
class TimeWarp(Deformation):
    """g(t) ← g(t + spread · Σₖ θₖ cos(πkt) / √max(k, 1)), for t in [0, 1] and k from 0."""

    block, axes = "warp", 2

    def __init__(self, cosines: int = 3, spread: float = 0.09) -> None:
        self.cosines, self.spread = cosines, spread

    def size(self, shape: torch.Size) -> int:
        return self.cosines

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        """Each sequence is sampled as an image of one row, which takes a single operation."""
        channels, steps = prediction.shape[2:]
        theta = state.latents[self.block].flatten(0, 1)
        shifts = _shifts(prediction, self.cosines, self.spread, steps)
        grid = torch.addmm(_times(prediction, steps), theta, shifts).view(-1, 1, steps, 2)
        rows = prediction.reshape(-1, channels, 1, steps)
        warped = functional.grid_sample(rows, grid, padding_mode="border", align_corners=True)
        return warped.view(prediction.shape)

    def tangents(self, prediction: Tensor, state: State) -> Tensor:
        slope = differences(prediction, prediction.shape[-1])
        waves = _cosines(prediction, self.cosines, self.spread, prediction.shape[-1])
        # The warped prediction's slope is the original's, times the pace of the warp.
        pace = (state.latents[self.block] @ (waves @ slope)).add_(1).clamp_(min=0.3)
        return (prediction @ slope)[:, :, None] * (waves / pace[:, :, None])[:, :, :, None]


@constant
def _cosines(count: int, spread: float, steps: int) -> Tensor:
    """Each cosine's displacement, in steps: (cosine, time)."""
    k = torch.arange(count)[:, None]
    waves = torch.cos(math.pi * k * torch.linspace(0, 1, steps)) / k.clamp(min=1).sqrt()
    return waves * spread * (steps - 1)


@constant
def _times(steps: int) -> Tensor:
    """Each step as a point (x, 0) of a row that runs from x = −1 to 1: (time × 2,)."""
    return functional.pad(torch.linspace(-1, 1, steps)[:, None], (0, 1)).flatten()


@constant
def _shifts(count: int, spread: float, steps: int) -> Tensor:
    """How far each cosine moves those points: (cosine, time × 2)."""
    waves = _cosines(torch.empty(0), count, spread, steps) * (2 / (steps - 1))
    return functional.pad(waves[..., None], (0, 1)).flatten(1)


@register("channel_map")
class ChannelMap(Deformation):
    """g ← (I + spread · Θ) g: a small linear map of the channels, such as a turned sensor's."""

    block, axes = "channels", 2

    def __init__(self, spread: float = 0.1) -> None:
        self.spread = spread

    def size(self, shape: torch.Size) -> int:
        return shape[0] ** 2

    def _map(self, like: Tensor, state: State) -> Tensor:
        count = like.shape[2]
        change = state.latents[self.block].unflatten(2, (count, count))
        return torch.eye(count, dtype=like.dtype, device=like.device) + self.spread * change

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        return self._map(prediction, state) @ prediction

    def tangents(self, prediction: Tensor, state: State) -> Tensor:
        original = torch.linalg.solve_ex(self._map(prediction, state), prediction).result
        rows = prediction.new_full(prediction.shape[2:3], self.spread).diag()
        return torch.einsum("ic,shjt->shijct", rows, original).flatten(2, 3)
