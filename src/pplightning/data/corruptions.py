"""A seeded suite of damage to images (n, channels, height, width). It is for scoring alone."""

import math
from collections.abc import Callable
from zlib import crc32

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.filters import blurred, moved

SEVERITIES = (1, 2, 3)


def _places(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's horizontal and vertical place, in [−1, 1]."""
    height, width = x.shape[2:]
    return torch.linspace(-1, 1, width), torch.linspace(-1, 1, height)[:, None]


def _each(x: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """A uniform draw for each image."""
    return torch.empty(len(x), 1, 1, 1).uniform_(low, high)


def _colour(x: Tensor) -> Tensor:
    return torch.rand(*x.shape[:2], 1, 1)


def _along(x: Tensor) -> Tensor:
    """Each pixel's place along a random direction."""
    (across, down), angle = _places(x), _each(x, 0, 2 * math.pi)
    return across * angle.cos() + down * angle.sin()


def gaussian_noise(x: Tensor, deviation: float) -> Tensor:
    return x + deviation * torch.randn_like(x)


def impulse_noise(x: Tensor, share: float) -> Tensor:
    return torch.where(torch.rand_like(x) < share, torch.rand_like(x).round(), x)


def _region(x: Tensor, side: float) -> Tensor:
    """Rectangles and ellipses near the middle, each covering side² of the image."""
    (across, down), stretch = _places(x), _each(x, -0.35, 0.35).exp()
    u = (across - _each(x, -0.45, 0.45)).abs() / (side * stretch)
    v = (down - _each(x, -0.45, 0.45)).abs() / (side / stretch)
    return torch.where(_each(x) < 0.5, u.maximum(v) < 1, u * u + v * v < 4 / math.pi)


def solid_occluder(x: Tensor, side: float) -> Tensor:
    return torch.where(_region(x, side), _colour(x), x)


def textured_occluder(x: Tensor, side: float) -> Tensor:
    stripes = torch.where((_along(x) * _each(x, 15, 30)).sin() > 0, _colour(x), _colour(x))
    return torch.where(
        _region(x, side), torch.where(_each(x) < 0.5, torch.rand_like(x), stripes), x
    )


def lines(x: Tensor, count: float) -> Tensor:
    for _ in range(int(count)):
        x = torch.where((_along(x) - _each(x, -0.7, 0.7)).abs() < 1 / x.shape[3], _colour(x), x)
    return x


def clutter(x: Tensor, count: float) -> Tensor:
    """Scraps of other images, a sixth of the side across."""
    across, down = _places(x)
    for _ in range(int(count)):
        u, v = _each(x, -0.9, 0.9), _each(x, -0.9, 0.9)
        scrap = (across - u).abs().maximum((down - v).abs()) < 1 / 6
        other = _moved(x[torch.randperm(len(x))], 0 * u, 1 + 0 * u, -u, -v)
        x = torch.where(scrap, other, x)
    return x


def blur(x: Tensor, deviation: float) -> Tensor:
    return blurred(functional.pad(x, [5] * 4, "replicate"), deviation)[..., 5:-5, 5:-5]


def low_contrast(x: Tensor, contrast: float) -> Tensor:
    return contrast * x + (1 - contrast) * _each(x, 0.1, 0.9)


def uneven_light(x: Tensor, strength: float) -> Tensor:
    """A shadow from one side and a glare from another."""
    shadow, glare = ((_along(x) / 2 + 0.5).clamp(0, 1) for _ in range(2))
    return x * (1 - strength * shadow) + 0.6 * strength * glare.square()


def _moved(x: Tensor, angle: Tensor, scale: Tensor, right: Tensor, below: Tensor) -> Tensor:
    return moved(x, torch.cat([right, below, angle, -scale.log()], 1).flatten(1))


def shift(x: Tensor, share: float) -> Tensor:
    """By whole pixels, that share of the side in any direction."""
    way, side = _each(x, 0, 2 * math.pi), x.shape[3]
    right, below = ((share * side * part).round() * 2 / side for part in (way.cos(), way.sin()))
    return _moved(x, 0 * way, 1 + 0 * way, right, below)


def rotation_and_scale(x: Tensor, degrees: float) -> Tensor:
    """Either way round, and larger or smaller by 0.7% a degree."""
    angle = math.radians(degrees) * _each(x, -1).sign()
    return _moved(x, angle, (0.007 * degrees * _each(x, -1).sign()).exp(), 0 * angle, 0 * angle)


SUITE: dict[Callable[[Tensor, float], Tensor], tuple[float, float, float]] = {
    gaussian_noise: (0.1, 0.2, 0.35),
    impulse_noise: (0.05, 0.15, 0.3),
    solid_occluder: (0.25, 0.33, 0.41),
    textured_occluder: (0.25, 0.33, 0.41),
    lines: (2, 4, 6),
    clutter: (3, 6, 9),
    blur: (0.8, 1.3, 1.8),
    low_contrast: (0.4, 0.2, 0.1),
    uneven_light: (0.3, 0.55, 0.8),
    shift: (0.07, 0.14, 0.21),
    rotation_and_scale: (10, 20, 30),
}
NAMES = {damage.__name__: damage for damage in SUITE}


def corrupt(images: Tensor, name: str, severity: int) -> Tensor:
    """The same damage every time, rounded to 8 bits as a file would be."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(crc32(f"{name} {severity}".encode()))
        damaged = NAMES[name](images.contiguous(), SUITE[NAMES[name]][severity - 1])
    return (damaged.clamp(0, 1) * 255).round() / 255
