"""Symbols on plain paper, cut out so that their place, size and margin no longer show."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference import Observation
from pplightning.inference.belief import concatenate
from pplightning.inference.filters import blurred, places, vector
from pplightning.inputs.base import Samples
from pplightning.inputs.images import ImageInputs, at_most, squared
from pplightning.inputs.ink import border
from pplightning.registry import register

SIDE = 36  # the side, in pixels, of a symbol that has been cut out
_WORKING_SIDE = 384  # a larger page is shrunk to this before anything is measured
_SPAN = 2.85  # half the cut-out's width, in standard deviations of the ink
_ASPECT, _SLANT = 0.5, 0.5  # the share of each that is removed; the rest may tell classes apart
_REACH = 2.8  # ink further than this many radii from the centre is left out of the frame
_ROUNDS = 4  # times that the centre and radius are measured again without such ink
_FAINT = 0.05  # a mark of less contrast than this is no ink


@register("symbol_inputs")
class SymbolInputs(ImageInputs):
    """Pages, padded to a square. Each has two features, measured before the page is shrunk.

    `symbol` is its ink, light on black, centred and of a standard size: (channels, SIDE, SIDE).
    `frame` maps a point (x, y, 1) of that to the page, both of them spanning ±1: (2, 3).
    Unless symbols may be turned, they are also partly straightened and made as wide as tall.
    With `shrunk`, a page is brought to `shape` first, as any image would be.
    """

    def __init__(
        self, shape: Sequence[int], strokes: bool = False, turns: bool = False, shrunk: bool = False
    ) -> None:
        super().__init__(shape, strokes)
        self.turns, self.shrunk = turns, shrunk or strokes

    @property
    def how_seen(self) -> str:
        return f"cut out of their paper, at {SIDE} × {SIDE} pixels"

    def kept(self, image: np.ndarray) -> np.ndarray:
        if self.shrunk:
            return super().kept(image)
        return self.as_bytes(at_most(self.pixels(image[None]), _WORKING_SIDE))

    def _pages(self, images: np.ndarray) -> Tensor:
        pages = at_most(self.pixels(images), _WORKING_SIDE).expand(-1, self.channels, -1, -1)
        return squared(pages, border(pages).median(2).values)

    def observe(self, x: Samples, mask: Samples | None = None) -> Observation:
        if isinstance(x, list):
            return concatenate([self.observe(image[None]) for image in x])
        if self.shrunk or x.shape[1:3] == self.shape[1:]:
            observed = super().observe(x, mask)
            return replace(observed, features=self.cut_out(observed.values))
        # One at a time, since they may be large.
        pages = (self._pages(image[None]) for image in x)
        return concatenate([Observation(self.resized(p), None, self.cut_out(p)) for p in pages])

    def cut_out(self, pages: Tensor) -> dict[str, Tensor]:
        ink = ink_on(pages)
        frame = _frame(ink.mean(1), *((0, 0) if self.turns else (_ASPECT, _SLANT)))
        # Several samples a pixel, so that a fine line is not missed.
        fine = math.ceil(1.5 * max(pages.shape[2:]) / SIDE)
        symbol = functional.avg_pool2d(sampled(ink, frame, (fine * SIDE,) * 2), fine)
        return {"symbol": symbol, "frame": frame}


def are_symbols(pages: Sequence[Tensor]) -> bool:
    """Whether nearly all of these (1, channels, height, width) are marks on one plain paper."""
    kinds, tints = [], []
    for page in pages:
        departure = _departure(page).mean(1, keepdim=True)
        darker, lighter = (side.relu().pow(4).sum() for side in (-departure, departure))
        peak = departure.abs().max()
        plain = peak > _FAINT and border(departure).abs().quantile(0.6) < 0.08 * peak
        kinds.append([plain and darker > 20 * lighter, plain and lighter > 20 * darker])
        paper = border(page)[0].median(1).values
        tints.append(paper - paper.mean())
    alike = torch.stack(tints).std(0, correction=0).max() < 0.06
    return bool(alike and np.mean(np.array(kinds, bool), 0).max() >= 0.85)


def _departure(pages: Tensor) -> Tensor:
    """Each pixel less the paper's brightness, which may slope across the page and down it."""
    level = border(pages).median(2).values[..., None, None]
    departure = pages - level
    sign = departure.pow(3).sum((1, 2, 3), keepdim=True).sign()
    marks = sign * departure
    # The slopes are measured on strips, so that a line along one edge is not taken for one.
    high, wide = (max(2, side // 12) for side in pages.shape[2:])
    strips = marks[..., :wide], marks[..., -wide:], marks[..., :high, :], marks[..., -high:, :]
    left, right, top, bottom = (strip.flatten(2).quantile(0.2, dim=2) for strip in strips)
    slopes = torch.stack([right - left, bottom - top], 2) / (2 - 1 / 6)
    return departure - sign * (slopes @ places(pages, *pages.shape[2:])[:, 1:].T).view(pages.shape)


def ink_on(pages: Tensor) -> Tensor:
    """How far each pixel is darker than light paper or lighter than dark, beyond its grain."""
    departure = _departure(pages)
    ink = departure * departure.pow(3).sum((1, 2, 3), keepdim=True).sign()
    grain = border(ink).flatten(1).abs().median(1).values.view(-1, 1, 1, 1)
    peak = ink.amax((1, 2, 3), keepdim=True)
    return (ink - (4 * grain).minimum(0.4 * peak)).relu() * (peak > _FAINT)


def _frame(ink: Tensor, aspect: float, slant: float) -> Tensor:
    """The frames (n, 2, 3) that the centre and spread of ink (n, height, width) call for."""
    points, pixel = places(ink, *ink.shape[1:])[:, 1:], 1 / (3 * max(ink.shape[1:]) ** 2)
    # After a blur, noise and the smallest specks are too faint to count.
    marks = blurred(ink, 0.8)
    marks = (marks - border(marks[:, None]).quantile(0.3, dim=2)[..., None]).flatten(1)
    marks = mass = (marks - 0.3 * marks.amax(1, keepdim=True)).relu() + 1e-12
    for _ in range(_ROUNDS):
        mass = mass / mass.sum(1, keepdim=True)
        centre = mass @ points
        offsets = points - centre[:, None]
        (xx, xy), (_, yy) = ((offsets * mass[..., None]).mT @ offsets).permute(1, 2, 0)
        # A stray mark far from the rest would stretch the frame.
        far = offsets.square().sum(2) / (_REACH**2 * (xx + yy + pixel)[:, None])
        mass = marks / (1 + far.square().square())
    # A nearly level line has no slant to speak of.
    shear = slant * xy / (yy + 0.1 * xx + pixel)
    variances = torch.stack([xx - 2 * shear * xy + shear**2 * yy, yy]) + pixel
    wide, tall = _SPAN * variances.mean(0).lerp(variances, aspect).sqrt()
    rows = [wide, shear * tall, centre[:, 0], torch.zeros_like(wide), tall, centre[:, 1]]
    return torch.stack(rows, 1).view(-1, 2, 3)


def sampled(images: Tensor, frames: Tensor, size: Sequence[int], padding: str = "zeros") -> Tensor:
    """What each frame holds of its image, at that size."""
    grid = functional.affine_grid(frames, [len(frames), 1, *size], align_corners=False)
    return functional.grid_sample(images, grid, padding_mode=padding, align_corners=False)


def inverted(frames: Tensor) -> Tensor:
    """The frames that map a point of the page to the symbol."""
    last = vector(frames, 0, 0, 1).expand(len(frames), 1, 3)
    return torch.linalg.inv_ex(torch.cat([frames, last], 1)).inverse[:, :2]
