"""Deformations of sequences (channels, time) and of images (channels, height, width).

Each is defined on the unit interval or square, so one θ means the same at any resolution.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.parts import Deformation
from pplightning.inference.state import Observation, State
from pplightning.registry import register


@lru_cache(32)
def differences(length: int) -> Tensor:
    """x @ differences(length) is the slope of x along its last axis, a step at a time."""
    with torch.inference_mode(False):
        return torch.gradient(torch.eye(length), dim=1)[0]


@register("time_warp")
class TimeWarp(Deformation):
    """g(t) ← g(t + spread · Σₖ θₖ cos(πkt) / √max(k, 1)), for t in [0, 1] and k from 0."""

    block = "warp"

    def __init__(self, cosines: int = 3, spread: float = 0.09) -> None:
        self.cosines, self.spread = cosines, spread
        self._bases: dict[int, Tensor] = {}

    def size(self, shape: torch.Size) -> int:
        return self.cosines

    def _basis(self, like: Tensor) -> Tensor:
        """Each cosine's displacement, in steps: (cosines, time)."""
        if (steps := like.shape[-1]) not in self._bases:
            k = torch.arange(self.cosines)[:, None]
            waves = torch.cos(math.pi * k * torch.linspace(0, 1, steps)) / k.clamp(min=1).sqrt()
            self._bases[steps] = waves * self.spread * (steps - 1)
        return self._bases[steps].to(like)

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
        slope = differences(prediction.shape[-1]).to(prediction)
        # The warped prediction's slope is the original's, times the pace of the warp.
        pace = (self._times(prediction, state) @ slope).clamp(min=0.3)
        return (prediction @ slope / pace)[:, :, None] * self._basis(prediction)[:, None]


@register("channel_map")
class ChannelMap(Deformation):
    """g ← (I + spread · Θ) g: a small linear map of the channels, such as a turned sensor's."""

    block = "channels"

    def __init__(self, spread: float = 0.1) -> None:
        self.spread = spread

    def size(self, shape: torch.Size) -> int:
        return shape[0] ** 2

    def _map(self, like: Tensor, state: State) -> Tensor:
        count = like.shape[2]
        change = state.latents[self.block].unflatten(2, (count, count))
        return torch.eye(count).to(like) + self.spread * change

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        return self._map(prediction, state) @ prediction

    def tangents(self, prediction: Tensor, state: State) -> Tensor:
        original = torch.linalg.solve_ex(self._map(prediction, state), prediction).result
        rows = torch.eye(prediction.shape[2]).to(prediction) * self.spread
        return torch.einsum("ic,shjt->shijct", rows, original).flatten(2, 3)


@register("image_warp")
class ImageWarp(Deformation):
    """g(p) ← g(p + d(p)), where each axis of the displacement d is a Gaussian process.

    Its covariance is shift² + affine² · p·p′ + elastic² · exp(−‖p − p′‖² / 2 reach²), in
    half-widths of the image, and θ weighs its leading `modes`. With `normalised`, the warped
    prediction is scaled to unit norm, so that shrinking an exemplar does not make it cheaper.
    """

    block = "warp"
    GRID = 14

    def __init__(
        self,
        shift: float = 0.1,
        affine: float = 0.15,
        elastic: float = 0.08,
        reach: float = 0.4,
        modes: int = 20,
        normalised: bool = False,
    ) -> None:
        self.modes, self.normalised = modes, normalised
        points = _points(self.GRID, self.GRID).double()
        bumps = (-0.5 * torch.cdist(points, points).square() / reach**2).exp()
        covariance = shift**2 + affine**2 * points @ points.T + elastic**2 * bumps
        variances, vectors = torch.linalg.eigh(covariance)
        self._modes = (vectors * variances.clamp(min=0).sqrt()).T.flip(0)[:modes].float()
        self._bases: dict[torch.Size, tuple[Tensor, Tensor, Tensor]] = {}

    def size(self, shape: torch.Size) -> int:
        return 2 * self.modes

    def draws(self, count: int, shape: torch.Size, random: torch.Generator) -> Tensor:
        """Draws of the first three modes alone, which are nearly the affine ones."""
        theta = super().draws(count, shape, random).unflatten(1, (2, -1))
        theta[..., 3:] = 0
        return theta.flatten(1)

    def _basis(self, like: Tensor) -> list[Tensor]:
        """The pixels' places (pixels, 2), the modes (modes, pixels), and their products."""
        if (size := like.shape[-2:]) not in self._bases:
            grid = self._modes.view(1, -1, self.GRID, self.GRID)
            modes = functional.interpolate(grid, size, mode="bilinear").flatten(2)[0]
            pairs = (modes[:, None] * modes).flatten(0, 1).T.contiguous()
            self._bases[size] = _points(*size), modes, pairs
        return [tensor.to(like) for tensor in self._bases[size]]

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        points, modes, _ = self._basis(prediction)
        theta = state.latents[self.block].flatten(0, 1).unflatten(1, (2, -1))
        places = (points + (theta @ modes).mT).unflatten(1, prediction.shape[-2:])
        warped = functional.grid_sample(
            prediction.flatten(0, 1), places, padding_mode="border", align_corners=False
        )
        return (unit_norm(warped) if self.normalised else warped).view(prediction.shape)

    def normal_equations(
        self,
        prediction: Tensor,
        state: State,
        observed: Observation,
        whiten: Callable[[Tensor, Observation], Tensor],
    ) -> tuple[Tensor, Tensor]:
        """Without forming J, for pixels of independent noise. Slopes are taken halfway between
        prediction and input, which makes the step accurate to second order."""
        _, modes, pairs = self._basis(prediction)
        x, (height, width) = observed.values[:, None], prediction.shape[-2:]
        weight = whiten(torch.ones_like(x), observed).square().view(x.shape).mean(2).flatten(2)
        error = observed.error(prediction)
        middle = prediction.add(error, alpha=0.5)
        across = middle @ (differences(width).to(x) * (width / 2))
        down = (middle.mT @ (differences(height).to(x) * (height / 2))).mT.contiguous()

        def product(first: Tensor, second: Tensor) -> Tensor:
            return (first * second).sum(2).flatten(2) * weight

        xx, xy, yy = (
            (product(first, second) @ pairs).unflatten(2, (self.modes, self.modes))
            for first, second in ((across, across), (across, down), (down, down))
        )
        curvature = torch.cat([torch.cat([xx, xy], 3), torch.cat([xy, yy], 3)], 2)
        pull = torch.stack([product(across, error), product(down, error)], 2) @ modes.T
        return curvature, pull.flatten(2)


def unit_norm(images: Tensor) -> Tensor:
    return images / torch.linalg.vector_norm(images, dim=(1, 2, 3), keepdim=True).clamp(min=1e-6)


def _points(height: int, width: int) -> Tensor:
    """The (x, y) of each pixel's centre, in [−1, 1]: (pixels, 2)."""
    xs, ys = ((torch.arange(side) + 0.5) * 2 / side - 1 for side in (width, height))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), 2).flatten(0, 1)
