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


class _Convolution(nn.Conv2d):
    """3 × 3, with padding. On maps of up to 2 × 2, it skips weights that meet only padding."""

    def forward(self, maps: Tensor) -> Tensor:
        height, width = maps.shape[2:]
        if max(height, width) > 2:
            return super().forward(maps)
        weight = self.weight.permute(0, 2, 3, 1)
        if torch.is_autocast_enabled(maps.device.type):  # once, and not for each window
            weight = weight.to(torch.get_autocast_dtype(maps.device.type))
        windows = [
            weight[:, 1 - row : 1 - row + height, 1 - column : 1 - column + width]
            for row in range(height)
            for column in range(width)
        ]
        found = functional.linear(
            maps.permute(0, 2, 3, 1).flatten(1), torch.cat(windows).flatten(1)
        )
        return found.unflatten(1, (height, width, -1)).permute(0, 3, 1, 2)


@register("vgg16")
class VGG16(Features):
    """Thirteen 3 × 3 convolutions in five stages, each stage ending in 2 × 2 max pooling."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        channels, height, width = image_shape(shape)
        layers: list[nn.Module] = []
        for stage in _STAGES:
            for filters in stage:
                convolution = _Convolution(channels, filters, 3, padding=1, bias=False)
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
