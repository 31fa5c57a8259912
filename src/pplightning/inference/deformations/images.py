"""Deformations of images (channels, height, width)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.filters import (
    blurred,
    constant,
    moved,
    places,
    unit_norm,
    vector,
)
from pplightning.inference.parts import Deformation
from pplightning.inference.state import Observation, State
from pplightning.registry import register

_Process = tuple[float, float, float]  # the spreads of the shift, affine and elastic parts


@register("image_warp")
class ImageWarp(Deformation):
    """g(p) ← g(p + d(p)), where each axis of the displacement d is a Gaussian process.

    Its covariance is shift² + affine² · p·p′ + elastic² · exp(−‖p − p′‖² / 2 REACH²), in
    half-widths of the image, and θ weighs its leading `MODES`. With `normalised`, the warped
    prediction is scaled to unit norm, so that shrinking an exemplar does not make it cheaper.
    """

    block, axes = "warp", 3
    REACH, MODES = 0.4, 20
    GRID = 14  # the modes are computed on a grid of this side, and interpolated to the image's

    def __init__(
        self,
        shift: float = 0.1,
        affine: float = 0.15,
        elastic: float = 0.08,
        normalised: bool = False,
    ) -> None:
        self.process, self.normalised = (shift, affine, elastic), normalised

    def size(self, shape: torch.Size) -> int:
        return 2 * self.MODES

    def draws(self, count: int, shape: torch.Size, random: torch.Generator) -> Tensor:
        """Draws of the first three modes alone, which are nearly the affine ones."""
        theta = super().draws(count, shape, random).unflatten(1, (2, -1))
        theta[..., 3:] = 0
        return theta.flatten(1)

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        height, width = prediction.shape[-2:]
        theta = state.latents[self.block].flatten(0, 1)
        points = places(theta, height, width)[:, 1:].flatten()
        grid = torch.addmm(points, theta, _displacements(theta, self.process, height, width))
        warped = self.sampled(prediction.flatten(0, 1), grid.view(-1, height, width, 2))
        return (unit_norm(warped) if self.normalised else warped).view(prediction.shape)

    def sampled(self, images: Tensor, grid: Tensor) -> Tensor:
        """Each image, interpolated at its points (height, width, 2). Its rim goes on outside it."""
        return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)

    def normal_equations(
        self,
        prediction: Tensor,
        state: State,
        observed: Observation,
        whiten: Callable[[Tensor, Observation], Tensor],
    ) -> tuple[Tensor, Tensor]:
        """Without forming J, for pixels of independent noise.

        J is the image's slopes times the modes, so the channels can be summed over first. Slopes
        are taken halfway between prediction and input, which makes a step accurate to second order.
        """
        x, (height, width) = observed.values[:, None], prediction.shape[-2:]
        weight = whiten(torch.ones_like(x), observed).square().view(x.shape).mean(2, keepdim=True)
        products = self.slope_products(prediction, observed)
        # A difference spans two pixels, and the warp's unit is half the image.
        across, down = width / 4, height / 4
        units = vector(x, across**2, across * down, down**2, across, down)[:, None, None]
        products = products.mul_(weight * units).flatten(3)
        pairs = _mode_products(x, self.process, height, width)
        entries = (products[:, :, :3].flatten(0, 2) @ pairs).view(-1, 3 * pairs.shape[1])
        curvature = entries.index_select(1, _entry_places(state.hypotheses, self.MODES))
        pull = products[:, :, 3:].flatten(0, 2) @ _modes(x, self.process, height, width).T
        shape = *prediction.shape[:2], 2 * self.MODES
        return curvature.view(*shape, -1), pull.view(shape)

    def slope_products(self, prediction: Tensor, observed: Observation) -> Tensor:
        """xx, xy, yy, xe and ye, summed over channels: (sample, hypothesis, 5, height, width).

        e is the error. x and y are the differences between a pixel's neighbours, across and down.
        """
        error = observed.error(prediction)
        y, x = torch.gradient(prediction.add(error, alpha=0.5), spacing=0.5, dim=(3, 4))
        pairs = (x, x), (x, y), (y, y), (x, error), (y, error)
        return torch.stack([(first * second).sum(2) for first, second in pairs], 2)


@constant
def _modes(process: _Process, height: int, width: int) -> Tensor:
    """The leading modes of the warp's Gaussian process: (modes, pixels)."""
    shift, affine, elastic = process
    reach, count, side = ImageWarp.REACH, ImageWarp.MODES, ImageWarp.GRID
    # The stretch, and the choice of signs below, make the modes the same on every machine.
    stretch = torch.tensor([1, 0.99]).double()
    points = places(stretch, side, side)[:, 1:] * stretch
    bumps = (-0.5 * torch.cdist(points, points).square() / reach**2).exp()
    covariance = shift**2 + affine**2 * points @ points.T + elastic**2 * bumps
    variances, vectors = torch.linalg.eigh(covariance)
    vectors = vectors * ((points @ points.new_tensor([1, 1.7])).exp() @ vectors).sign()
    grid = (vectors * variances.clamp(min=0).sqrt()).T.flip(0)[:count].view(1, -1, side, side)
    return functional.interpolate(grid.float(), (height, width), mode="bilinear").flatten(2)[0]


@constant
def _displacements(process: _Process, height: int, width: int) -> Tensor:
    """How far each entry of θ moves each pixel's (x, y): (2 × modes, pixels × 2)."""
    modes = _modes(torch.empty(0), process, height, width)
    return torch.einsum("ab,mp->ampb", torch.eye(2), modes).reshape(2 * len(modes), -1)


@constant
def _mode_products(process: _Process, height: int, width: int) -> Tensor:
    """The product of each pair of modes, with each pair once: (pixels, pairs)."""
    modes = _modes(torch.empty(0), process, height, width)
    first, second = torch.triu_indices(len(modes), len(modes))
    return (modes[first] * modes[second]).T.contiguous()


@constant
def _entry_places(modes: int) -> Tensor:
    """Where each entry of the curvature lies among the sums for (xx, xy, yy) × pairs of modes."""
    first, second = torch.triu_indices(modes, modes)
    xx = torch.zeros(modes, modes, dtype=torch.long)
    xx[first, second] = xx[second, first] = torch.arange(len(first))
    xy, yy = xx + len(first), xx + 2 * len(first)
    return torch.cat([torch.cat([xx, xy], 1), torch.cat([xy, yy], 1)]).flatten()


@register("pose")
class Pose(Deformation):
    """Moves, turns and scales an image. The spreads are in half-widths, radians and log size."""

    block, axes = "pose", 3

    def __init__(self, shift: float = 0.22, turn: float = 0.25, size: float = 0.12) -> None:
        self.spreads = shift, shift, turn, size

    def size(self, shape: torch.Size) -> int:
        return 4

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        theta = state.latents[self.block].flatten(0, 1)
        poses = theta * vector(theta, *self.spreads)
        return moved(prediction.flatten(0, 1), poses, corners=True).view(prediction.shape)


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
        basis = _quadratics(prediction, *size)
        gain = (theta[..., :3] @ (self.gain * basis[:3]) + 1).unflatten(2, (1, *size))
        offset = (theta[..., 3:] @ (self.offset * basis)).unflatten(2, (1, *size))
        return torch.addcmul(offset, prediction, gain)


@constant
def _quadratics(height: int, width: int) -> Tensor:
    one, x, y = places(torch.empty(0), height, width, corners=True).T
    return torch.stack([one, x, y, x * y, x * x - 1 / 3, y * y - 1 / 3])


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
