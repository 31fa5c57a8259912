"""Dreams: images (n, channels, height, width) with random damage, to train on.

All of it comes from one source, a Gaussian field with a random spectrum. A field may be anything
from fine grain to streaks to one smooth slope, and is put to five uses: it moves the pixels, blurs
them, changes their light, covers some of them, and is added to them.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.filters import places

_CHANCE = 0.35  # of each use, in each image
_FILTER = 7  # pixels a side
_WAVES = 3  # in a tone curve


def dreamt(images: Tensor, strength: float = 1.0) -> Tensor:
    """Each image with one or more of the five uses, in amounts of up to `strength`."""
    count = len(images)
    chosen = torch.rand(len(_USES), count) < _CHANCE
    chosen[torch.randint(len(_USES), (count,)), torch.arange(count)] |= ~chosen.any(0)
    with torch.autocast(images.device.type, enabled=False):
        dreams = images.clone(memory_format=torch.contiguous_format)
        for use, picked in zip(_USES, chosen, strict=True):
            if len(rows := picked.nonzero()[:, 0].to(images.device)):
                x = dreams[rows]
                dreams[rows] = use(x, _uniform(x, 0.1, strength)).clamp(0, 1)
    return (dreams * 255).round() / 255


def field(like: Tensor, channels: int, slopes: tuple[float, float] = (-0.5, 2.5)) -> Tensor:
    """Noise of variance 1, whose amplitude falls as frequency ^ −slope: (n, channels, *size).

    Each image has its own slope, its own direction of streaks, and its own likeness of channels.
    """
    count, size = len(like), like.shape[2:]
    down = torch.fft.fftfreq(size[0], 1 / size[0], device=like.device)[:, None]
    across = torch.fft.rfftfreq(size[1], 1 / size[1], device=like.device)
    angle, stretch = _uniform(like, 0, math.pi), _normal(like, 1, 1, 1).exp()
    along, athwart = (down * a.sin() + across * a.cos() for a in (angle, angle + math.pi / 2))
    squares = 1 + (along * stretch).square() + (athwart / stretch).square()
    amplitude = (squares.log() * _uniform(like, *slopes) / -2).exp()
    white = _normal(like, channels, *size)
    white = white.lerp(white[:, :1], _uniform(like, -1, 2).clamp(0, 1))
    noise = torch.fft.irfft2(torch.fft.rfft2(white) * amplitude, size)
    return noise * noise.square().mean((1, 2, 3)).rsqrt().view(count, 1, 1, 1)


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One draw for each image."""
    return low + (high - low) * torch.rand_like(like[:, :1, :1, :1])


def _normal(like: Tensor, *shape: int) -> Tensor:
    return torch.randn(len(like), *shape, device=like.device, dtype=like.dtype)


def _warped(x: Tensor, amount: Tensor) -> Tensor:
    """By an affine map, with turns likelier than shears, or by a field."""
    pixels, share = places(x, *x.shape[2:]), _uniform(x, -0.5, 1.5).clamp(0, 1)
    turn = _normal(x, 1, 1) * (pixels[:, [2, 1]] * x.new_tensor([1, -1]))
    affine = (0.12 * pixels @ _normal(x, 3, 2) + 0.28 * turn).unflatten(1, x.shape[2:])
    elastic = 0.07 * torch.stack([field(x, 1, (0, 3))[:, 0] for _ in range(2)], 3)
    grid = pixels[:, 1:].view(*x.shape[2:], 2) + amount * elastic.lerp(affine, share)
    return functional.grid_sample(x, grid, padding_mode="border", align_corners=False)


def _filtered(x: Tensor, amount: Tensor) -> Tensor:
    """By a lumpy kernel of any width and direction. One time in five it sharpens."""
    offsets = places(x, _FILTER, _FILTER, True)[:, 1:]
    distances = (offsets @ _normal(x, 2, 2)).square().sum(2) / amount.flatten(1).square()
    kernels = (0.7 * _normal(x, _FILTER**2) - 0.7 * distances).softmax(1)
    kernels = kernels.view(-1, 1, _FILTER, _FILTER)
    padded = functional.pad(x, [_FILTER // 2] * 4, "replicate").transpose(0, 1)
    blurred = functional.conv2d(padded, kernels, groups=len(x)).transpose(0, 1)
    return x.lerp(blurred, 1 - 2.5 * (_uniform(x, 0, 1) < 0.2).to(x))


def _toned(x: Tensor, amount: Tensor) -> Tensor:
    """By a random tone curve for each channel, a smooth field of light, and less contrast."""
    weights = _normal(x, _WAVES, 1, 1, 1) + 0.3 * _normal(x, _WAVES, x.shape[1], 1, 1)
    curve = sum(weights[:, k] * (x * (k + 1) * math.pi / 2).sin() for k in range(_WAVES))
    light = field(x, 1, (1.5, 3)) * _uniform(x, -0.1, 0.3).clamp(min=0)
    toned = x + amount * (0.22 * amount * curve + light)
    low, high = toned.amin((1, 2, 3), keepdim=True), toned.amax((1, 2, 3), keepdim=True)
    # Half of what leaves the range is brought back into it, and the rest is cut off.
    low, high = low.clamp(max=0) / 2, (high.clamp(min=1) + 1) / 2
    contrast = 1 - amount.clamp(max=1) * _uniform(x, -1, 0.9).clamp(min=0)
    return _uniform(x, 0.2, 0.8).lerp((toned - low) / (high - low), contrast)


def _covered(x: Tensor, amount: Tensor) -> Tensor:
    """Where a field is highest or nearest to zero, which gives specks, blots and lines."""
    heights, share = field(x, 1, (0, 3.5)), 0.2 * amount
    heights = (heights - heights.mean((2, 3), keepdim=True)) / heights.std((2, 3), keepdim=True)
    ranks = torch.special.ndtr(heights)
    hidden = (ranks - (_uniform(x, 0, 1) < 0.6).to(x) / 2 - 0.5).abs() < share / 2
    colour = (_uniform(x, -0.2, 1.4) + 0.2 * _normal(x, x.shape[1], 1, 1)).clamp(0, 1)
    return x.where(~hidden, colour + field(x, x.shape[1]) * _uniform(x, -0.3, 0.6).clamp(min=0))


def _noisy(x: Tensor, amount: Tensor) -> Tensor:
    """More or less in proportion to the brightness."""
    level = torch.ones_like(x).lerp(2 * x, _uniform(x, -1, 1.5).clamp(0, 1))
    return x + 0.14 * amount * level * field(x, x.shape[1], (-0.5, 1.2))


_USES: tuple[Callable[[Tensor, Tensor], Tensor], ...] = (
    _warped,
    _filtered,
    _toned,
    _covered,
    _noisy,
)
