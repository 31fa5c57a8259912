"""Parts for images that are damaged in unknown ways."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.objective import FreeEnergy
from pplightning.inference.parts import Deformation, Likelihood, Start
from pplightning.inference.state import Observation, State
from pplightning.registry import register


@lru_cache
def _intervals(length: int) -> Tensor:
    """(interval, pixel) indicators of the runs of 2 to 7 twelfths of an axis."""
    edges, pixels = (torch.arange(13) * length / 12).round(), torch.arange(length)
    with torch.inference_mode(False):
        runs = [(edges[a], edges[a + n]) for n in range(2, 8) for a in range(13 - n)]
        return torch.stack([(pixels >= first) & (pixels < end) for first, end in runs]).float()


@register("robust")
class Robust(Likelihood):
    """Each value is the prediction with Gaussian noise, or an outlier of any value in [0, 1].

    The block `noise` holds the noise's level and the outliers' rate. One occluder may also hide a
    box of any place, size and proportions, and has a mean and a variance of its own. It costs
    `occluder` nats, and the boxes are summed over. `floor` is the generator's own error.
    """

    def __init__(self, floor: float = 0.22, occluder: float = 25.0) -> None:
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
        down, across = (_intervals(side).to(x) for side in x.shape[2:])
        seen = torch.ones_like(x) if observed.mask is None else observed.mask.to(x)
        count, total, power = (down @ part @ across.T for part in (seen, x, x * x))
        spread = (power - total.square() / count.clamp(min=1)) / count.clamp(min=1)
        own = spread + self.floor**2
        appearance = (-0.5 * count * ((2 * math.pi * own).log() + spread / own)).sum(
            1, keepdim=True
        )
        odds = appearance - self.occluder - down @ logs.sum(2) @ across.T
        return variance, inlier / (inlier + rate).detach(), logs, odds

    def energy(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        _, _, logs, odds = self._terms(prediction, state, observed)
        odds = odds.flatten(2)
        top = odds.detach().amax(2, keepdim=True)
        boxes = (odds - top).clamp(min=-30).exp().sum(2).log() + top[..., 0]
        return -logs.sum((2, 3, 4)) - functional.softplus(boxes)

    def precision(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        variance, inlier, _, odds = self._terms(prediction, state, observed)
        down, across = (_intervals(side).to(odds) for side in prediction.shape[3:])
        boxes = functional.pad(odds.flatten(2), (1, 0)).softmax(2)[..., 1:].view(odds.shape)
        return (1 - down.T @ boxes @ across).clamp(min=1e-6)[:, :, None] * inlier / variance


@register("pose")
class Pose(Deformation):
    """Moves, turns and scales an image. The spreads are in half-widths, radians and log size."""

    block = "pose"

    def __init__(self, shift: float = 0.22, turn: float = 0.25, size: float = 0.12) -> None:
        self.spreads = torch.tensor([shift, shift, turn, size])

    def size(self, shape: torch.Size) -> int:
        return 4

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        theta = state.latents[self.block].flatten(0, 1)
        right, below, turn, size = (theta * self.spreads.to(theta)).unbind(1)
        cos, sin = turn.cos() * size.exp(), turn.sin() * size.exp()
        maps = torch.stack([right, below, cos, sin, -sin, cos], 1).view(-1, 3, 2)
        places = _quadratics(*prediction.shape[3:])[:3].T.to(theta) @ maps
        grid = places.unflatten(1, prediction.shape[3:])
        moved = functional.grid_sample(prediction.flatten(0, 1), grid, "bilinear", "border", True)
        return moved.view(prediction.shape)


@register("lighting")
class Lighting(Deformation):
    """g ← g · (1 + a gain that is linear over the image) + an offset that is quadratic."""

    block = "light"

    def __init__(self, gain: float = 0.25, offset: float = 0.12) -> None:
        self.gain, self.offset = gain, offset

    def size(self, shape: torch.Size) -> int:
        return 9

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        theta, size = state.latents[self.block], prediction.shape[3:]
        basis = _quadratics(*size).to(prediction)
        gain = (theta[..., :3] @ (self.gain * basis[:3]) + 1).unflatten(2, (1, *size))
        offset = (theta[..., 3:] @ (self.offset * basis)).unflatten(2, (1, *size))
        return torch.addcmul(offset, prediction, gain)


@lru_cache
def _quadratics(height: int, width: int) -> Tensor:
    with torch.inference_mode(False):
        y, x = torch.meshgrid(*(torch.linspace(-1, 1, n) for n in (height, width)), indexing="ij")
        return torch.stack([x**0, x, y, x * y, x * x - 1 / 3, y * y - 1 / 3]).flatten(1)


@register("defocus")
class Defocus(Deformation):
    """g ← g + spread · θ · (blur(g) − g), for a Gaussian blur of `width` pixels."""

    block = "focus"

    def __init__(self, width: float = 1.6, spread: float = 0.4) -> None:
        self.width, self.spread = width, spread

    def size(self, shape: torch.Size) -> int:
        return 1

    def deform(self, prediction: Tensor, state: State) -> Tensor:
        amount = self.spread * state.latents[self.block][..., None, None]
        return prediction.lerp(blurred(prediction, self.width), amount)


def blurred(images: Tensor, width: float, stride: int = 1) -> Tensor:
    down, across = (_blur(side, width, stride).to(images) for side in images.shape[-2:])
    return down @ images @ across.T


@lru_cache
def _blur(length: int, width: float, stride: int) -> Tensor:
    with torch.inference_mode(False):
        places = torch.arange(length)
        centres = places[::stride, None] + (stride - 1) / 2
        weights = (-0.5 * ((places - centres) / width).square()).softmax(1)
        return weights.where(weights > 1e-6, 0)


@dataclass(frozen=True)
class _Poses:
    latents: dict[str, Tensor]  # each (entry, ...)
    patterns: Tensor  # (values, entry)
    penalty: Tensor  # (entry,)


@register("pose_bank")
class PoseBank(Start):
    """`groups` starts: from each group of a bank, the prediction that correlates best with the input.

    The bank holds `codes` of the generator's draws, each in `poses` draws of the first deformation.
    Only a middle band of frequencies is compared, which noise, uneven light and the inside of an
    occluder hardly reach. The encoder is no help here: it is the first thing that damage breaks.
    """

    def __init__(self, codes: int, poses: int, groups: int, reluctance: float = 0.01) -> None:
        self.codes, self.poses, self.hypotheses = codes - codes % groups, poses, groups
        self.reluctance = reluctance
        self._bank: _Poses | None = None

    @staticmethod
    def _pattern(images: Tensor) -> Tensor:
        band = blurred(images, 0.9, 2) - blurred(images, 2.5, 2)
        return functional.normalize(band.flatten(-3), dim=-1)

    def __call__(self, objective: FreeEnergy, observed: Observation) -> State:
        bank = self._bank = self._bank or self._fill(objective, observed)
        scores = torch.addmm(bank.penalty, self._pattern(observed.values), bank.patterns, beta=-1)
        best = scores.unflatten(1, (self.hypotheses, -1)).argmax(2)
        best += torch.arange(self.hypotheses, device=best.device) * (
            len(bank.penalty) // self.hypotheses
        )
        return State.of(**{name: values[best] for name, values in bank.latents.items()})

    def _fill(self, objective: FreeEnergy, observed: Observation) -> _Poses:
        random, like = torch.Generator().manual_seed(0), observed.values
        blank, pose = Observation(torch.zeros_like(like[:1])), objective.deformations[0]
        drawn = objective.generator.draws(self.codes, random)
        theta = torch.randn(self.codes, self.poses, pose.size(like.shape[1:]), generator=random)
        # The first pose is the code's own, and the others stray ever further from it.
        theta = (theta * (1.3 * torch.linspace(0, 1, self.poses).sqrt())[:, None]).to(like)
        patterns = []
        for rows in torch.arange(self.codes, device=like.device).split(128):
            images = objective.generator.generate(drawn[rows], blank)
            images = images.expand(-1, self.poses, -1, -1, -1)
            patterns.append(
                self._pattern(pose.deform(images, State.of(**{pose.block: theta[rows]})))
            )
        latents = {k: v.expand(-1, self.poses, -1) for k, v in drawn.latents.items()}
        # A third of the groups keep to small poses: an occluder would lure all of them away.
        reluctance = self.reluctance * (1 + 9 * (torch.arange(self.codes) < self.codes // 3)).to(
            like
        )
        return _Poses(
            {k: v.flatten(0, 1) for k, v in (latents | {pose.block: theta}).items()},
            torch.cat(patterns).flatten(0, 1).T.contiguous(),
            (reluctance[:, None] * theta.square().sum(2)).flatten(),
        )
