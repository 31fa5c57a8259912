"""VGG16's convolutional stack (Simonyan and Zisserman 2015), with batch norm."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pplightning.networks.kinds import Features, image_shape
from pplightning.registry import register

_STAGES = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


class _BatchNorm(nn.BatchNorm2d):
    """A batch of one single pixel has no variance, so the running statistics stand in for it."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.numel() != self.num_features:
            return super().forward(maps)
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(maps, *statistics, self.weight, self.bias, eps=self.eps)


@register("vgg16")
class VGG16(Features):
    """Thirteen 3 × 3 convolutions in five stages, each stage ending in 2 × 2 max pooling."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        channels, height, width = image_shape(shape)
        layers: list[nn.Module] = []
        for stage in _STAGES:
            for filters in stage:
                convolution = nn.Conv2d(channels, filters, 3, padding=1, bias=False)
                if layers:
                    # Starting as the identity lets so deep a stack learn in a few epochs.
                    nn.init.dirac_(convolution.weight[:channels])
                layers += [convolution, _BatchNorm(filters), nn.ReLU(inplace=True)]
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
