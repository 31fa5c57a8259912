"""Deformations of sequences (channels, time)."""

import math

import torch
from torch import Tensor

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

    def _basis(self, like: Tensor) -> Tensor:
        """Each cosine's displacement, in steps: (cosines, time)."""
        return _cosines(like, self.cosines, self.spread, like.shape[-1])

    def _times(self, like: Tensor, state: State) -> Tensor:
        steps = torch.arange(like.shape[-1], device=like.device)
        return (steps + state.latents[self.block] @ self._basis(like))[:, :, None]

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        last = prediction.shape[-1] - 1
        times = self._times(prediction, state).nan_to_num().clamp(0, last)
        before = times.detach().long().clamp(max=last - 1)
        index = before.expand_as(prediction)
        return prediction.gather(3, index).lerp(
            prediction[..., 1:].gather(3, index), times - before
        )

    def tangents(self, prediction: Tensor, state: State) -> Tensor:
        slope = differences(prediction, prediction.shape[-1])
        # The warped prediction's slope is the original's, times the pace of the warp.
        pace = (self._times(prediction, state) @ slope).clamp(min=0.3)
        return (prediction @ slope / pace)[:, :, None] * self._basis(prediction)[:, None]


@constant
def _cosines(count: int, spread: float, steps: int) -> Tensor:
    k = torch.arange(count)[:, None]
    waves = torch.cos(math.pi * k * torch.linspace(0, 1, steps)) / k.clamp(min=1).sqrt()
    return waves * spread * (steps - 1)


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
