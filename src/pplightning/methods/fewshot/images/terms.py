"""How a class accounts for an image by its pixels: its warped examples, their place and size."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference import Account, Observation, State
from pplightning.inference.filters import moved
from pplightning.inputs.ink import border
from pplightning.inputs.symbols import inverted, sampled
from pplightning.methods.fewshot.class_term import ClassTerm
from pplightning.methods.fewshot.grouping import class_means
from pplightning.methods.fewshot.template import Template

_LEAST_SPREAD = 0.05  # of a class's place, in half-widths of the page, or of its log size


def turned(images: Tensor, count: int) -> Tensor:
    """Each square image at `count` equal steps of a full turn, from none: (n × count, ...)."""
    poses = images.new_zeros(len(images), count, 4)
    poses[..., 2] = torch.arange(count, device=images.device) * (2 * math.pi / count)
    return moved(images.repeat_interleave(count, 0), poses.flatten(0, 1))


class ImageTemplate(Template):
    """A template whose errors cost more where they gather in one spot, as a missing stroke's do.

    `gathering` weighs that cost. The exemplars may be cut-out symbols. Each may be given `turns`
    times in a row, turned by equal angles.
    """

    def __init__(self, *parts: Any, turns: int, gathering: float, **settings: Any) -> None:
        super().__init__(*parts, **settings)
        self.turns, self.gathering = turns, gathering

    def energy(self, state: State, observed: Observation) -> Tensor:
        energy, error = super().energy(state, observed), self.view_error(state, observed)
        local = functional.avg_pool2d(error.square().sum(2), 3, 1, 1).flatten(2) + 1e-7
        unevenness = local.square().mean(2) / local.mean(2).square()
        return energy + self.gathering * unevenness.log()

    def placed(self, prediction: Tensor, observed: Observation) -> Tensor:
        """A cut-out symbol is drawn back onto the input's paper, in the input's own frame."""
        if "frame" not in observed.features:
            return prediction
        page = observed.filled()
        frames, fine = inverted(observed.features["frame"]), [3 * side for side in page.shape[2:]]
        ink = functional.avg_pool2d(sampled(prediction.flatten(1, 2), frames, fine), 3)
        paper = border(page).median(2).values[..., None, None]
        sign = (page - paper).pow(3).sum((1, 2, 3), keepdim=True).sign()
        return (paper[:, None] + (sign * ink).unflatten(1, prediction.shape[1:3])).clamp(0, 1)

    def account(self, state: State, observed: Observation) -> Account:
        account = super().account(state, observed)
        assert account.examples is not None
        return replace(account, examples=account.examples // self.turns)


class Placement(ClassTerm):
    """log(1 + d²), for d a symbol's distance from a class's usual `place` or `size` on the page.

    d is in standard deviations within a class. The tail is heavy, so a symbol far from where any
    class was drawn costs them all about the same.
    """

    def __init__(self, measure: str, examples: Observation, owners: Tensor) -> None:
        super().__init__()
        self.measure = measure
        values = self._measured(examples)
        self.means = class_means(values, owners)
        self.variance = (values - self.means[owners]).square().mean(0) + _LEAST_SPREAD**2

    def _measured(self, observed: Observation) -> Tensor:
        frames = observed.features["frame"]
        if self.measure == "place":
            return frames[:, :, 2]
        return torch.linalg.matrix_norm(frames[:, :, :2]).log()[:, None]

    def energies(self, observed: Observation) -> Tensor:
        offsets = self._measured(observed)[:, None] - self.means
        return (offsets.square() / self.variance).sum(2).log1p()


def smoothness(observed: Observation) -> Tensor:
    """The correlation of neighbouring pixels, at 28 × 28. A blank image has none, nor has noise."""
    grey = functional.adaptive_avg_pool2d(observed.filled().mean(1), 28)
    grey = grey - grey.mean((1, 2), keepdim=True)
    together = (grey[:, 1:] * grey[:, :-1] + (grey[..., 1:] * grey[..., :-1]).mT).mean((1, 2)) / 2
    return together / (grey.square().mean((1, 2)) + 1e-5)
