"""Statistics of a sequence's stretches: the quantiles of its values, slopes and spectrum.

This follows QUANT (Dempster, Schmidt and Webb 2024). Each of the three signals is cut into
stretches of its whole length, a half, a quarter and an eighth. Neighbouring ones overlap by half.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_HALVINGS = 4
_VALUES = 1024  # a sample with more values than this gets fewer than one quantile for every four


class _Plan(NamedTuple):
    """Where everything lies, with a channel's three signals laid end to end."""

    steps: Tensor  # the steps of all stretches, one stretch after another
    blocks: list[tuple[slice, int]]  # the parts of `steps` whose stretches have one width, and that
    averages: Tensor  # (step of the signals, 1 + stretch): gives 0, then each stretch's mean
    ranks: Tensor  # the place of each quantile in `steps`, once every stretch is sorted
    means: Tensor  # the column of `averages` that is subtracted from each quantile


def quantiles(values: Tensor) -> Tensor:
    """(sample, channel, time) → (sample, statistic). Every other one is less its stretch's mean."""
    count, channels, length = values.shape
    plan = _plan(length, 4 * -(-channels * length // _VALUES), values.device)
    rows = values.flatten(0, 1)
    slopes = functional.avg_pool1d(functional.pad(rows.diff(), (2, 2), "replicate"), 5, 1)
    signals = torch.cat([rows, slopes, torch.fft.rfft(rows).abs()], 1)
    stretches = signals.index_select(1, plan.steps)
    _sort(stretches, plan.blocks)
    means = (signals @ plan.averages).index_select(1, plan.means)
    return stretches.index_select(1, plan.ranks).sub_(means).view(count, -1)


def _sort(stretches: Tensor, blocks: list[tuple[slice, int]]) -> None:
    """Sort each stretch in place. On a CPU, NumPy does that many times faster than torch."""
    rows: Any = stretches.numpy() if stretches.is_cpu else stretches
    for part, width in blocks:
        block = rows[:, part].reshape(rows.shape[0], -1, width)
        if isinstance(block, np.ndarray):
            block.sort()
        else:
            block.copy_(block.sort().values)


@lru_cache(16)
def _plan(length: int, every: int, device: torch.device) -> _Plan:
    """For sequences of this length, with a quantile for `every` few steps of a stretch."""
    sizes = length, length - 1, length // 2 + 1  # of the values, the slopes and the spectrum
    steps: list[int] = []
    blocks, averages, ranks, means = [], [torch.zeros(sum(sizes))], [], []
    for signal, size in enumerate(sizes):
        for halvings in range(_HALVINGS):
            width = max(1, round(size / 2**halvings))
            starts = torch.linspace(0, size - width, 2 ** (halvings + 1) - 1).round().unique()
            count = 1 + (width - 1) // every
            picks = np.linspace(0, width - 1, count).round() if count > 1 else [width // 2]
            blocks.append((slice(len(steps), len(steps) + len(starts) * width), width))
            for start in (sum(sizes[:signal]) + starts.long()).tolist():
                ranks += [len(steps) + int(pick) for pick in picks]
                means += [len(averages) * (place % 2) for place in range(count)]
                steps += range(start, start + width)
                averages.append(torch.zeros(sum(sizes)))
                averages[-1][start : start + width] = 1 / width
    places = [torch.tensor(numbers).to(device) for numbers in (steps, ranks, means)]
    return _Plan(places[0], blocks, torch.stack(averages, 1).to(device), *places[1:])
