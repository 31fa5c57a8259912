"""Deformations of images (channels, height, width)."""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.filters import blurred, differences, unit_norm
from pplightning.inference.parts import Deformation
from pplightning.inference.state import Observation, State
from pplightning.registry import register


@register("image_warp")
class ImageWarp(Deformation):
    """g(p) ← g(p + d(p)), where each axis of the displacement d is a Gaussian process.

    Its covariance is shift² + affine² · p·p′ + elastic² · exp(−‖p − p′‖² / 2 reach²), in
    half-widths of the image, and θ weighs its leading `modes`. With `normalised`, the warped
    prediction is scaled to unit norm, so that shrinking an exemplar does not make it cheaper.
    """

    block, axes = "warp", 3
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
        # The stretch, and the choice of signs below, make the modes the same on every machine.
        points = _points(self.GRID, self.GRID).double() * torch.tensor([1, 0.99])
        bumps = (-0.5 * torch.cdist(points, points).square() / reach**2).exp()
        covariance = shift**2 + affine**2 * points @ points.T + elastic**2 * bumps
        variances, vectors = torch.linalg.eigh(covariance)
        vectors = vectors * ((points @ points.new_tensor([1, 1.7])).exp() @ vectors).sign()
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


@register("pose")
class Pose(Deformation):
    """Moves, turns and scales an image. The spreads are in half-widths, radians and log size."""

    block, axes = "pose", 3

    def __init__(self, shift: float = 0.22, turn: float = 0.25, size: float = 0.12) -> None:
        self.spreads = torch.tensor([shift, shift, turn, size])

    def size(self, shape: torch.Size) -> int:
        return 4

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        theta = state.latents[self.block].flatten(0, 1)
        right, below, turn, size = (theta * self.spreads.to(theta)).unbind(1)
        cos, sin = turn.cos() * size.exp(), turn.sin() * size.exp()
        maps = torch.stack([right, below, cos, sin, -sin, cos], 1).view(-1, 3, 2)
        places = _quadratics(*prediction.shape[3:])[:3].T.to(theta) @ maps
        grid = places.unflatten(1, prediction.shape[3:])
        moved = functional.grid_sample(prediction.flatten(0, 1), grid, "bilinear", "border", True)
        return moved.view(prediction.shape)


@register("lighting")
class Lighting(Deformation):
    """g ← g · (1 + a gain that is linear over the image) + an offset that is quadratic."""

    block, axes = "light", 3

    def __init__(self, gain: float = 0.25, offset: float = 0.12) -> None:
        self.gain, self.offset = gain, offset

    def size(self, shape: torch.Size) -> int:
        return 9

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        theta, size = state.latents[self.block], prediction.shape[3:]
        basis = _quadratics(*size).to(prediction)
        gain = (theta[..., :3] @ (self.gain * basis[:3]) + 1).unflatten(2, (1, *size))
        offset = (theta[..., 3:] @ (self.offset * basis)).unflatten(2, (1, *size))
        return torch.addcmul(offset, prediction, gain)


@lru_cache
def _quadratics(height: int, width: int) -> Tensor:
    with torch.inference_mode(False):
        y, x = torch.meshgrid(*(torch.linspace(-1, 1, n) for n in (height, width)), indexing="ij")
        return torch.stack([x**0, x, y, x * y, x * x - 1 / 3, y * y - 1 / 3]).flatten(1)


@register("defocus")
class Defocus(Deformation):
    """g ← g + spread · θ · (blur(g) − g), for a Gaussian blur of `width` pixels."""

    block, axes = "focus", 3

    def __init__(self, width: float = 1.6, spread: float = 0.4) -> None:
        self.width, self.spread = width, spread

    def size(self, shape: torch.Size) -> int:
        return 1

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        amount = self.spread * state.latents[self.block][..., None, None]
        return prediction.lerp(blurred(prediction, self.width), amount)


def _points(height: int, width: int) -> Tensor:
    """The (x, y) of each pixel's centre, in [−1, 1]: (pixels, 2)."""
    xs, ys = ((torch.arange(side) + 0.5) * 2 / side - 1 for side in (width, height))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), 2).flatten(0, 1)
