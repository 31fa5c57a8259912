"""Sequences of blocks that a config can name, for predictive coding."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pplightning.errors import InputError, require_count
from pplightning.networks.kinds import MAX_WEIGHTS, image_shape, linear
from pplightning.registry import register

_DEEPEST = 1024


class Stack(ABC):
    """A recipe for a network. Subclass and register it, and a checkpoint can name your blocks."""

    @abstractmethod
    def network(self, inputs: Sequence[int], outputs: Sequence[int]) -> nn.Sequential:
        """New blocks that lead from one sample's shape to the other."""


class Residual(nn.Sequential):
    """x + layers(x)."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class ScaledLinear(nn.Linear):
    """scale · W x, with W drawn from a unit normal and no bias."""

    def __init__(self, in_features: int, out_features: int, scale: float) -> None:
        super().__init__(in_features, out_features, bias=False)
        self.scale = scale
        nn.init.normal_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.scale * super().forward(x)


@register("dense_stack")
class DenseStack(Stack):
    """An MLP of GELUs, with `hidden` units in each hidden layer."""

    def __init__(self, hidden: Sequence[int]) -> None:
        self.hidden = hidden

    def network(self, inputs: Sequence[int], outputs: Sequence[int]) -> nn.Sequential:
        layers: list[nn.Module] = [nn.Flatten()]
        for below, above in pairwise([math.prod(inputs), *self.hidden, math.prod(outputs)]):
            layers += [linear(below, above, "the network's hidden"), nn.GELU()]
        shaping = [nn.Unflatten(1, tuple(outputs))] * (len(outputs) > 1)
        return nn.Sequential(*layers[:-1], *shaping)


@register("mupc_stack")
class MuPCStack(Stack):
    """μPC's residual MLP (Innocenti et al. 2025): `depth` layers of `width` units.

    Its scales keep the states and their gradients the same size at any depth. The weights are of
    order 1, so they need a far higher rate than usual.
    """

    def __init__(self, depth: int, width: int = 128) -> None:
        require_count("The network's depth", depth, least=2)
        require_count("The network's width", width)
        if depth > _DEEPEST or depth * width**2 > MAX_WEIGHTS:
            raise InputError(
                f"The network's depth is at most {_DEEPEST}, and depth × width² {MAX_WEIGHTS:,}."
            )
        self.depth, self.width = depth, width

    def network(self, inputs: Sequence[int], outputs: Sequence[int]) -> nn.Sequential:
        size, width, scale = math.prod(inputs), self.width, (self.width * self.depth) ** -0.5
        return nn.Sequential(
            nn.Sequential(nn.Flatten(), ScaledLinear(size, width, size**-0.5)),
            *(
                Residual(nn.ReLU(), ScaledLinear(width, width, scale))
                for _ in range(self.depth - 2)
            ),
            nn.Sequential(nn.ReLU(), ScaledLinear(width, math.prod(outputs), 1 / width)),
        )


@register("conv_stack")
class ConvStack(Stack):
    """Stages of 3 × 3 convolutions, and then a linear layer.

    `stages` lists each convolution's filters. The first one of a stage is pooled to half the size.
    """

    def __init__(self, stages: Sequence[Sequence[int]], norm: bool = False) -> None:
        if not (stages and all(stages)):
            raise InputError("The network's stages list their filters, as in [[32],[64,64]].")
        self.stages, self.norm = stages, norm

    def network(self, inputs: Sequence[int], outputs: Sequence[int]) -> nn.Sequential:
        (channels, height, width), blocks = image_shape(inputs), []
        for stage in self.stages:
            height, width = math.ceil(height / 2), math.ceil(width / 2)
            for place, filters in enumerate(stage):
                if not 0 < 9 * channels * filters <= MAX_WEIGHTS:
                    raise InputError(f"The network's stages cannot have {filters:,} filters.")
                block = nn.Sequential(
                    nn.Conv2d(channels, filters, 3, padding=1, bias=not self.norm),
                    *[nn.MaxPool2d(2, ceil_mode=True)] * (place == 0),
                    *[nn.BatchNorm2d(filters)] * self.norm,
                    nn.GELU(),
                )
                blocks.append(block)
                channels = filters
        last = linear(channels * height * width, math.prod(outputs), "the network's stages")
        return channels_last(nn.Sequential(*blocks, nn.Sequential(nn.Flatten(), last)))


def channels_last(network: nn.Sequential) -> nn.Sequential:
    """The same network, with its filters in the layout that convolves and pools fastest."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d:
            layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network
