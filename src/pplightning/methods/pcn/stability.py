"""Noticing that inference raises the energy, as it does once the weights outgrow its rate."""

import math

from torch import Tensor

_LEAST_ENERGY = 0.1  # nats; relative to a lower energy, a rise would be mostly rounding
_RECENT = 10  # the number of batches that the rise is averaged over


class Stability:
    """Follows the rise of the energy during inference, as a share of the energy before it.

    Inference has `diverged` if recent batches rose by `most_rise` on average. One batch that rises
    by a tenth of that is a warning. Both are tensors, since reading them waits for the device.
    """

    def __init__(self, most_rise: float) -> None:
        self.most_rise = most_rise
        self.recent: Tensor | float = 0.0
        self.warned: Tensor | bool = False
        self.diverged: Tensor | bool = False

    def note(self, began: Tensor, ended: Tensor, nudge: float) -> None:
        """Record a batch's energy before and after inference, both divided by `nudge`.

        If it was NaN before, the weights are at fault, and inference does not count as diverged.
        """
        rise = ((ended - began) * math.copysign(1, nudge) / (began + _LEAST_ENERGY)).clamp(min=0)
        self.recent = self.recent + (rise - self.recent) / _RECENT
        self.warned = rise > self.most_rise / _RECENT
        self.diverged |= began.isfinite() & ~(self.recent < self.most_rise)
