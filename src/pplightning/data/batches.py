"""Batches (x, y) cut from tensors in memory, the same on any number of devices."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

Batch = tuple[Tensor, Tensor]


def as_float(x: Tensor) -> Tensor:
    """A batch as the networks take it: uint8 pixels become floats in [0, 1]."""
    return x / 255 if x.dtype == torch.uint8 else x


def derive_seed(*keys: int) -> int:
    """A seed for one use of randomness, so that no random state has to be stored."""
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


@dataclass(frozen=True)
class Batches:
    """Every sample once and in order. Each rank gets its part of each batch, without padding."""

    x: Tensor
    y: Tensor
    size: int
    rank: int = 0
    ranks: int = 1

    def __len__(self) -> int:
        return math.ceil(len(self.x) / self.size)

    def __iter__(self) -> Iterator[Batch]:
        for indices in torch.arange(len(self.x), device=self.x.device).split(self.size):
            own = indices[self.rank :: self.ranks]
            yield as_float(self.x[own]), self.y[own]


@dataclass(frozen=True)
class TrainingBatches(Batches):
    """Full batches in an order, and with flips and shifts, that depend on seed and epoch alone."""

    seed: int = 0
    epoch: Callable[[], int] = int
    flip: bool = False
    shift: int = 0
    least: int = 1  # batches an epoch: a small data set is gone through several times

    @property
    def share(self) -> float:
        """This rank's part of a batch, times the number of ranks.

        A loss scaled by it averages over the ranks to the whole batch's, also with uneven parts.
        """
        size = min(self.size, len(self.x))
        return len(range(self.rank, size, self.ranks)) * self.ranks / size

    @property
    def _batches(self) -> int:
        return max(1, len(self.x) // self.size)

    def __len__(self) -> int:
        return self._batches * math.ceil(self.least / self._batches)

    def __iter__(self) -> Iterator[Batch]:
        passes = len(self) // self._batches
        first = self.epoch() * passes
        for number in range(first, first + passes):
            yield from self._pass(number)

    def _pass(self, epoch: int) -> Iterator[Batch]:
        count, device = len(self.x), self.x.device
        if count <= self.size and self.ranks == 1 and not (self.flip or self.shift):
            yield as_float(self.x), self.y  # nothing to shuffle
            return
        random = torch.Generator().manual_seed(derive_seed(self.seed, epoch))
        order = torch.randperm(count, generator=random).to(device)
        offsets = torch.randint(-self.shift, self.shift + 1, (count, 2), generator=random)
        offsets = offsets.to(device)
        for indices in order.split(self.size)[: self._batches]:
            own = indices[self.rank :: self.ranks]
            x = self.x[own]
            if self.flip or self.shift:
                # Each image is flipped in every other epoch, which repeats less than chance does.
                x = _moved(x, offsets[own], ((own + epoch) % 2 == 1) & self.flip)
            yield as_float(x), self.y[own]


def _moved(images: Tensor, offsets: Tensor, flipped: Tensor) -> Tensor:
    """Shift and mirror each of (n, channels, height, width) in one gather, repeating the edges."""
    count, _, height, width = images.shape
    samples, rows, columns = (torch.arange(n, device=images.device) for n in (count, height, width))
    rows = (rows + offsets[:, :1]).clamp(0, height - 1)
    columns = torch.where(flipped[:, None], columns.flip(0), columns)
    columns = (columns + offsets[:, 1:]).clamp(0, width - 1)
    pixels = images.permute(0, 2, 3, 1)[samples[:, None, None], rows[..., None], columns[:, None]]
    return pixels.permute(0, 3, 1, 2)
