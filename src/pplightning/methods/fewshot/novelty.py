"""How unlike the examples a sequence is, whatever its class.

None of this depends on the examples' labels, so it means the same in a model of one example a class
as in one of many. That is what lets held-out examples set a threshold for the whole model.
"""

import torch
from torch import Tensor

from pplightning.inference import Observation
from pplightning.methods.fewshot.framing import bridged, level_and_size
from pplightning.methods.fewshot.statistics import Statistics

_NOISES = 4
_SMALLEST = 3  # times smaller than every example that an input may be, at no cost


class Novelty:
    """The log distance from an input's statistics to the nearest example's, and two penalties.

    One is for being nearer to white noise than to any example. The other is for hardly moving,
    which the framing would otherwise hide.
    """

    def __init__(self, statistics: Statistics, exemplars: Tensor) -> None:
        random = torch.Generator().manual_seed(0)
        noise = torch.randn(_NOISES, *exemplars.shape[1:], generator=random).to(exemplars)
        self.statistics, self.noise = statistics, statistics.describe(noise)
        self.least = level_and_size(exemplars)[1].min() / _SMALLEST

    def __call__(self, observed: Observation, framed: Observation) -> Tensor:
        found = self.statistics.described(framed)
        known, noise = (_log_distance(found, them) for them in (self.statistics.found, self.noise))
        stillness = (self.least / level_and_size(bridged(observed))[1].flatten()).log()
        return 0.7 * known + 3 * (known - noise).clamp(min=0) + 2 * stillness.clamp(min=0)


def _log_distance(statistics: Tensor, others: Tensor) -> Tensor:
    """To the nearest of the others, squared, and relative to their size."""
    nearest = torch.cdist(statistics, others, compute_mode="use_mm_for_euclid_dist").amin(1)
    return (nearest.square() / (others.square().sum(1).mean() + 1e-6) + 1e-3).log()
