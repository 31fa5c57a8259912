"""Statistics of a sequence's stretches: the quantiles of its values, slopes and spectrum.

This follows QUANT (Dempster, Schmidt and Webb 2024).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.filters import constant

_HALVINGS = 4
_VALUES = 1024  # a sample with more than this many gets fewer than one quantile for every four


@constant
def _stretches(steps: int, halvings: int) -> Tensor:
    """The steps of stretches that overlap by half: (stretch, step)."""
    width = max(1, round(steps / 2**halvings))
    starts = torch.linspace(0, steps - width, 2 ** (halvings + 1) - 1).round().unique()
    return starts[:, None] + torch.arange(width)


@constant
def _picker(width: int, every: int) -> Tensor:
    """Turns a sorted stretch into its quantiles, every other one less the stretch's mean."""
    count = 1 + (width - 1) // every
    ranks = np.linspace(0, width - 1, count).round() if count > 1 else [width // 2]
    picker = torch.eye(width)[:, np.array(ranks, int)]
    picker[:, 1::2] -= 1 / width
    return picker


def quantiles(values: Tensor) -> Tensor:
    """(sample, channel, time) → (sample, statistic)."""
    slopes = functional.avg_pool1d(functional.pad(values.diff(), (2, 2), "replicate"), 5, 1)
    every = 4 * -(-values[0].numel() // _VALUES)
    found, whole = [], values.new_zeros((), dtype=torch.long)
    for signal in (values, slopes, torch.fft.rfft(values).abs()):
        for halvings in range(_HALVINGS):
            steps = _stretches(whole, signal.shape[2], halvings)
            stretches = _sorted(signal.flatten(0, 1), steps)
            found.append((stretches @ _picker(values, steps.shape[1], every)).view(len(values), -1))
    return torch.cat(found, 1)


def _sorted(rows: Tensor, steps: Tensor) -> Tensor:
    if not rows.is_cpu:
        return rows[:, steps].sort().values
    stretches = rows.numpy().take(steps.numpy(), 1)
    stretches.sort()  # many times faster than torch's
    return torch.from_numpy(stretches)
