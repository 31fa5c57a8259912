"""How unlike the examples a sequence is, whatever its class.

None of this depends on the examples' labels, so it means the same in a model of one example a class
as in one of many. That is what lets held-out examples set a threshold for the whole model.
"""

import numpy as np
import torch
from torch import Tensor

from pplightning.inference import Observation
from pplightning.inputs.sequences import resampled
from pplightning.methods.fewshot.framing import Framed, level_and_size
from pplightning.methods.fewshot.statistics import Statistics

_NOISES = 16
_SMALLEST = 2  # times smaller than every example that an input may be, at no cost


class Novelty:
    """The log distance from an input's statistics to the nearest example's, and two penalties.

    One is for being nearer to white noise than to any example. The other is for hardly moving,
    which the framing would otherwise hide.
    """

    def __init__(self, patterns: Framed, examples: Observation) -> None:
        assert isinstance(patterns.term, Statistics)
        self.statistics, self.framing = patterns.term, patterns.framing
        self.noise = self.statistics.described(self.framing(Observation(_noise_like(examples))))
        self.size = self.statistics.found.square().sum(1).mean()
        self.least = level_and_size(examples.values)[1].min() / _SMALLEST

    def __call__(self, observed: Observation) -> Tensor:
        found = self.statistics.described(self.framing(observed))
        known, noise = (
            _log_distance(found, them, self.size) for them in (self.statistics.found, self.noise)
        )
        stillness = (self.least / level_and_size(observed.values)[1].flatten()).log()
        return 0.7 * known + 3 * (known - noise).clamp(min=0) + 1.5 * stillness.clamp(min=0)


def _noise_like(examples: Observation) -> Tensor:
    """White noise of the examples' lengths. Half of it has their channels' levels and spreads."""
    random, steps = np.random.default_rng(0), examples.values.shape[2]
    chosen = random.integers(len(examples), size=_NOISES).tolist()
    like, lengths = examples.values[chosen], examples.features["length"][chosen].tolist()
    shapes = [(like.shape[1], min(steps, int(length) or steps)) for length in lengths]
    noise = like.new_tensor(np.stack([resampled(random.normal(size=s), steps) for s in shapes]))
    noise[::2] = noise[::2] * like[::2].std(2, keepdim=True) + like[::2].mean(2, keepdim=True)
    return noise


def _log_distance(statistics: Tensor, others: Tensor, size: Tensor) -> Tensor:
    """To the nearest of the others, squared, and relative to the examples' squared size."""
    nearest = torch.cdist(statistics, others, compute_mode="use_mm_for_euclid_dist").amin(1)
    return (nearest.square() / (size + 1e-6) + 1e-3).log()
