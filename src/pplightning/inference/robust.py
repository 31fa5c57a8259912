"""A likelihood for images that are damaged in unknown ways."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.filters import blurred, constant
from pplightning.inference.parts import Likelihood
from pplightning.inference.state import Observation, State
from pplightning.registry import register


@constant
def _intervals(length: int) -> Tensor:
    """(interval, pixel) indicators of the runs of 2 to 7 twelfths of an axis."""
    edges, pixels = (torch.arange(13) * length / 12).round(), torch.arange(length)
    runs = [(edges[a], edges[a + n]) for n in range(2, 8) for a in range(13 - n)]
    return torch.stack([(pixels >= first) & (pixels < end) for first, end in runs])


def _ink(prediction: Tensor, state: State) -> Tensor:
    """From 0 to 1, how far each predicted value stands out from the ground around it."""
    above = prediction - blurred(prediction, 3.0)
    if "polarity" in state.latents:
        above = above * (1 - 2 * state.latents["polarity"][..., None, None])
    return (5 * above).clamp(0, 1)


@register("robust")
class Robust(Likelihood):
    """Each value is the prediction with Gaussian noise, or an outlier of any value in [0, 1].

    The block `noise` holds the noise's level and the outliers' rate. One occluder may also hide a
    box of any place, size and proportions, and has a mean and a variance of its own. It costs
    `occluder` nats, and the boxes are summed over. `floor` is the generator's own error. With
    `grain`, a third value is the share of the ink that may have any brightness, as chalk has.
    """

    def __init__(self, floor: float = 0.18, occluder: float = 5.0, grain: bool = False) -> None:
        self.floor, self.occluder, self.grain = floor, occluder, grain

    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        return {"noise": observed.values.new_zeros(*state.hypotheses.shape, 3 if self.grain else 2)}

    def _appearances(self, observed: Observation) -> Tensor:
        """Each box's log density under its own mean and variance, less its cost."""
        x = observed.values
        down, across = (_intervals(x, side) for side in x.shape[2:])
        seen = torch.ones_like(x) if observed.mask is None else observed.mask.to(x)
        count, total, power = (down @ part @ across.T for part in (seen, x, x * x))
        spread = (power - total.square() / count.clamp(min=1)) / count.clamp(min=1)
        own = spread + self.floor**2
        logs = -0.5 * count * ((2 * math.pi * own).log() + spread / own)
        return logs.sum(1, keepdim=True) - self.occluder

    def _terms(
        self, prediction: Tensor, state: State, observed: Observation
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The variance; each value's chance of being sound, and log density; the boxes' odds."""
        level, rate, *grain = state.latents["noise"][..., None, None, None].unbind(2)
        variance, rate = self.floor**2 + (0.15 * level.exp()).square(), (rate - 3).sigmoid()
        # A box pays what a perfect prediction pays for noise, or it would settle on empty ground.
        perfect = ((1 - rate) * variance.rsqrt() * self.floor).log()
        outlier = rate
        if grain:
            outlier = rate.addcmul(
                _ink(prediction, state), (1 - rate) * (2 * grain[0] - 2).sigmoid()
            )
        squares = (observed.values[:, None] - prediction).square()
        height = (1 - outlier) * (2 * math.pi * variance).rsqrt()
        inlier = (squares * (-0.5 / variance)).clamp(min=-30).exp() * height
        density = inlier + outlier
        logs = observed.masked(density.log())
        down, across = (_intervals(logs, side) for side in logs.shape[3:])
        gains = (observed.masked(perfect.expand_as(logs)) - logs).sum(2)
        odds = observed.once(self, lambda: self._appearances(observed)) + down @ gains @ across.T
        return variance, 1 - rate.detach() / density.detach(), logs, odds

    def energy(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        _, _, logs, odds = self._terms(prediction, state, observed)
        odds = odds.flatten(2)
        top = odds.detach().amax(2, keepdim=True)
        boxes = (odds - top).clamp(min=-30).exp().sum(2).log() + top[..., 0]
        return -logs.sum((2, 3, 4)) - functional.softplus(boxes)

    def precision(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        variance, inlier, _, odds = self._terms(prediction, state, observed)
        down, across = (_intervals(odds, side) for side in prediction.shape[3:])
        boxes = functional.pad(odds.flatten(2), (1, 0)).softmax(2)[..., 1:].view(odds.shape)
        return (1 - down.T @ boxes @ across).clamp(min=1e-6)[:, :, None] * inlier / variance
