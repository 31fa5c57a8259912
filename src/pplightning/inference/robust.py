"""A likelihood for images that are damaged in unknown ways."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.filters import constant
from pplightning.inference.parts import Likelihood
from pplightning.inference.state import Observation, State
from pplightning.registry import register


@constant
def _intervals(length: int) -> Tensor:
    """(interval, pixel) indicators of the runs of 2 to 7 twelfths of an axis."""
    edges, pixels = (torch.arange(13) * length / 12).round(), torch.arange(length)
    runs = [(edges[a], edges[a + n]) for n in range(2, 8) for a in range(13 - n)]
    return torch.stack([(pixels >= first) & (pixels < end) for first, end in runs])


@register("robust")
class Robust(Likelihood):
    """Each value is the prediction with Gaussian noise, or an outlier of any value in [0, 1].

    The block `noise` holds the noise's level and the outliers' rate. One occluder may also hide a
    box of any place, size and proportions, and has a mean and a variance of its own. It costs
    `occluder` nats, and the boxes are summed over. `floor` is the generator's own error.
    """

    def __init__(self, floor: float = 0.18, occluder: float = 5.0) -> None:
        self.floor, self.occluder = floor, occluder

    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        return {"noise": observed.values.new_zeros(*state.hypotheses.shape, 2)}

    def _terms(
        self, prediction: Tensor, state: State, observed: Observation
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The variance; each value's density as an inlier, and in all; each box's log odds."""
        level, rate = state.latents["noise"][..., None, None, None].unbind(2)
        variance, rate = self.floor**2 + (0.15 * level.exp()).square(), (rate - 3).sigmoid()
        squares = (observed.values[:, None] - prediction).square()
        height = (1 - rate) * (2 * math.pi * variance).rsqrt()
        inlier = (squares * (-0.5 / variance)).clamp(min=-30).exp() * height
        logs = observed.masked((inlier + rate).log())

        x = observed.values
        down, across = (_intervals(x, side) for side in x.shape[2:])
        seen = torch.ones_like(x) if observed.mask is None else observed.mask.to(x)
        count, total, power = (down @ part @ across.T for part in (seen, x, x * x))
        spread = (power - total.square() / count.clamp(min=1)) / count.clamp(min=1)
        own = spread + self.floor**2
        appearance = (-0.5 * count * ((2 * math.pi * own).log() + spread / own)).sum(
            1, keepdim=True
        )
        # A box pays what a perfect prediction pays for noise, or it would settle on empty ground.
        perfect = observed.masked(
            (height * (2 * math.pi) ** 0.5 * self.floor).log().expand_as(logs)
        )
        odds = appearance - self.occluder + down @ (perfect - logs).sum(2) @ across.T
        return variance, inlier / (inlier + rate).detach(), logs, odds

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
