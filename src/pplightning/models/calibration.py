"""What is fitted on held-out samples once a classifier is trained."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_TINY = 1e-30


@dataclass(frozen=True)
class Calibration:
    sharpness: float = 1.0  # multiplies the logits
    threshold: float | None = None  # of the unknown score; by default the model's usual one

    def sharpened(self, probabilities: Tensor) -> Tensor:
        """The probabilities after their logits are multiplied by `sharpness`."""
        if self.sharpness == 1:
            return probabilities
        return (self.sharpness * probabilities.log()).softmax(-1)


def fitted_sharpness(probabilities: Tensor, targets: Tensor) -> float:
    """The most probable factor on the logits, under a log-normal prior around 1."""
    logits, logs = probabilities.clamp(min=_TINY).log(), torch.linspace(-3, 3, 121)
    losses = [functional.cross_entropy(s * logits, targets, reduction="sum") for s in logs.exp()]
    return logs[(torch.stack(losses) + 2 * logs.square()).argmin()].exp().item()
