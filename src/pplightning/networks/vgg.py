"""VGG16's convolutional stack (Simonyan and Zisserman 2015), with batch norm."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pplightning.networks.kinds import Features
from pplightning.registry import register

_STAGES = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


@register("vgg16")
class VGG16(Features):
    """Thirteen 3 × 3 convolutions in five stages, each stage ending in 2 × 2 max pooling."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        channels, height, width = shape
        layers: list[nn.Module] = []
        for stage in _STAGES:
            for filters in stage:
                convolution = nn.Conv2d(channels, filters, 3, padding=1, bias=False)
                if layers:
                    # Starting as the identity lets so deep a stack learn in a few epochs.
                    nn.init.dirac_(convolution.weight[:channels])
                layers += [convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
                channels = filters
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        self.layers = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.grid = math.ceil(height / 32), math.ceil(width / 32)
        self.width = channels * math.prod(self.grid)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.layers(2 * images - 1)
        if maps.shape[2:] != self.grid:  # the images were shrunk for training
            maps = functional.interpolate(maps, self.grid)
        return maps.flatten(1)
