"""The two loops over pixels that take most of an image's time, compiled for the CPU."""

# mypy: allow-untyped-decorators

import numpy as np
from torch import Tensor

from pplightning.inference import Observation
from pplightning.inference.deformations.images import ImageWarp
from pplightning.networks.kernels import aligned, compiled
from pplightning.networks.lanes import LANES, fma, load, splat, store
from pplightning.networks.threads import share_rows

_IMAGES = 64  # a thread takes this many at a time


class CompiledWarp(ImageWarp):
    """An `ImageWarp` that gives the same results several times faster, where it can."""

    def sampled(self, images: Tensor, grid: Tensor) -> Tensor:
        differentiated = images.requires_grad or grid.requires_grad
        if not images.is_cpu or differentiated or images.shape[1] > LANES:
            return super().sampled(images, grid)
        found = images.new_empty(images.shape)
        source, out = images.flatten(2).contiguous().numpy(), found.flatten(2).numpy()
        points, width = grid.flatten(1, 2).numpy(), images.shape[3]

        def work(rows: slice) -> None:
            room = aligned(2 * out.shape[2] * LANES).reshape(2, -1, LANES)
            _sample(source[rows], points[rows], width, room, out[rows])

        share_rows(work, len(out), _IMAGES)
        return found

    def slope_products(self, prediction: Tensor, observed: Observation) -> Tensor:
        if not prediction.is_cpu or observed.mask is not None:
            return super().slope_products(prediction, observed)
        found = prediction.new_zeros(*prediction.shape[:2], 5, *prediction.shape[3:])
        ours, x = (t.flatten(-2).contiguous().numpy() for t in (prediction, observed.values))
        out, width = found.flatten(-2).numpy(), prediction.shape[-1]

        def work(rows: slice) -> None:
            room = np.zeros((4, x.shape[-1]), np.float32)
            _add_products(ours[rows], x[rows], width, room, out[rows])

        share_rows(work, len(out), max(1, _IMAGES // out.shape[1]))
        return found


@compiled
def _sample(
    images: np.ndarray, grid: np.ndarray, width: int, room: np.ndarray, out: np.ndarray
) -> None:
    """The images are flat. Each is turned to (pixel, channel), so that a channel has a lane."""
    count, channels, pixels = images.shape
    source, target = room[0], room[1]
    for n in range(count):
        for c in range(channels):
            for p in range(pixels):
                source[p, c] = images[n, c, p]
        for p in range(pixels):
            column, across = _between(grid[n, p, 0], width)
            row, down = _between(grid[n, p, 1], pixels // width)
            first = row * width + column
            upper, lower = load(source, first), load(source, first + width)
            upper = fma(splat(across), load(source, first + 1) - upper, upper)
            lower = fma(splat(across), load(source, first + width + 1) - lower, lower)
            store(target, p, fma(splat(down), lower - upper, upper))
        for c in range(channels):
            for p in range(pixels):
                out[n, c, p] = target[p, c]


@compiled
def _between(place: np.float32, side: int) -> tuple[int, np.float32]:
    """The first of the two pixels around a place from −1 to 1, and the second one's weight."""
    pixel = place * np.float32(side / 2) + np.float32((side - 1) / 2)
    pixel = min(pixel, np.float32(side - 1)) if pixel > 0 else np.float32(0)  # a NaN becomes 0
    first = min(int(pixel), side - 2)
    return first, pixel - np.float32(first)


@compiled
def _add_products(
    predictions: np.ndarray, inputs: np.ndarray, width: int, room: np.ndarray, out: np.ndarray
) -> None:
    """The images are flat, so that the loops are long enough to be vectorised."""
    middle, error, across, down = room[0], room[1], room[2], room[3]
    samples, hypotheses, channels, pixels = predictions.shape
    two, last = np.float32(2), pixels - width
    for s, h, c in np.ndindex(samples, hypotheses, channels):
        ours, theirs, sums = predictions[s, h, c], inputs[s, c], out[s, h]
        for p in range(pixels):
            middle[p], error[p] = (ours[p] + theirs[p]) / two, theirs[p] - ours[p]
        _subtract(middle[2:], middle, across[1:])
        _subtract(middle[2 * width :], middle, down[width:])
        for left in range(0, pixels, width):
            right = left + width - 1
            across[left] = two * (middle[left + 1] - middle[left])
            across[right] = two * (middle[right] - middle[right - 1])
        for p in range(width):
            down[p] = two * (middle[width + p] - middle[p])
            down[last + p] = two * (middle[last + p] - middle[last - width + p])
        _add_product(across, across, sums[0])
        _add_product(across, down, sums[1])
        _add_product(down, down, sums[2])
        _add_product(across, error, sums[3])
        _add_product(down, error, sums[4])


@compiled
def _subtract(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    for p in range(len(first)):
        out[p] = first[p] - second[p]


@compiled
def _add_product(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    for p in range(len(first)):
        out[p] += first[p] * second[p]
