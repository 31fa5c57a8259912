"""How unlike the examples a sequence is, whatever its class.

None of this depends on the examples' labels, so it means the same in a model of one example a class
as in one of many. That is what lets held-out examples set a threshold for the whole model.
"""

import numpy as np
import torch
from torch import Tensor

from pplightning.inference import Observation
from pplightning.inputs.sequences import resampled
from pplightning.methods.fewshot.sequences.filter_contests import contests
from pplightning.methods.fewshot.sequences.framing import level_and_size

_EXAMPLES = 2048  # the most examples that an input is compared with
_NOISES = 16  # samples of white noise that it is compared with too
_SMALLEST = 2  # an input may be this many times smaller than every example, at no cost


class Novelty:
    """The log distance from an input's patterns to the nearest example's, and two penalties.

    One is for being nearer to white noise than to any example. The other is for hardly moving,
    which scaling to one size would otherwise hide.
    """

    def __init__(self, examples: Observation) -> None:
        self.known = _patterns(examples.values[:: -(-len(examples) // _EXAMPLES)])
        self.noise, self.unit = _patterns(_noise_like(examples)), self.known.square().sum(1).mean()
        self.least = level_and_size(examples.values)[1].min() / _SMALLEST

    def __call__(self, values: Tensor) -> Tensor:
        found = _patterns(values)
        known, noise = (self._log_distance(found, them) for them in (self.known, self.noise))
        stillness = (self.least / level_and_size(values)[1].flatten()).log()
        return 0.7 * known + 3 * (known - noise).clamp(min=0) + 1.5 * stillness.clamp(min=0)

    def _log_distance(self, patterns: Tensor, others: Tensor) -> Tensor:
        nearest = torch.cdist(patterns, others, compute_mode="use_mm_for_euclid_dist").amin(1)
        return (nearest.square() / self.unit + 1e-3).log()


def _patterns(values: Tensor) -> Tensor:
    """The statistics of the shape alone, since a stroke that is drawn elsewhere is not novel."""
    level, size = level_and_size(values)
    return contests((values - level) / size)


def _noise_like(examples: Observation) -> Tensor:
    """White noise of the examples' lengths. Half of it has their channels' spreads."""
    random, steps = np.random.default_rng(0), examples.values.shape[2]
    chosen = random.integers(len(examples), size=_NOISES).tolist()
    like, lengths = examples.values[chosen], examples.features["length"][chosen].tolist()
    shapes = [(like.shape[1], min(steps, int(length) or steps)) for length in lengths]
    noise = like.new_tensor(np.stack([resampled(random.normal(size=s), steps) for s in shapes]))
    noise[::2] *= like[::2].std(2, keepdim=True)
    return noise
